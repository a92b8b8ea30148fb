//! Keeps a repository's files at one commit. They are then installed as a project is.

use std::path::Path;

use crate::download::git::{Commit, check_out};
use agentsan_harness::Error;
use agentsan_sandbox::tree::remove_tree;
use agentsan_servers::source::{Repository, Selection, Source};

use crate::cache::{self, Entry, unusable};
use crate::job::Installer;
use crate::tree;

/// The project that `source` names, and its commit. A branch or a tag is looked up each time.
pub fn fetch(
    installer: &Installer,
    source: &Source,
    repository: &Repository,
) -> Result<(Source, Commit), Error> {
    let cache = cache::folder()?;
    let open =
        |revision: &str| Entry::open(&cache, repository.name(), &(&repository.url, revision));
    let mut entry = open(&repository.revision)?;
    let commit = match entry.record().filter(|_| repository.is_at_commit()) {
        Some(commit) => commit,
        None => {
            let draft = Entry::open(&cache, "fetching", &repository.url)?;
            draft.take(|| installer.unless_stopped())?;
            draft.start_afresh()?;
            let files = draft.folder.join("files");
            let job = installer.job(&draft.folder, &Selection::default());
            let commit = job.download(&draft, |it| check_out(repository, &files, it))?;
            entry = open(&commit.id)?;
            if entry.record::<Commit>().is_none() {
                entry.start_afresh()?;
                (tree::hand_over(&files, Path::new("")))
                    .and_then(|()| std::fs::rename(&files, entry.folder.join("files")))
                    .map_err(unusable(&files))?;
                entry.keep(&commit)?;
            }
            remove_tree(&draft.folder).map_err(unusable(&draft.folder))?;
            commit
        }
    };
    let folder = entry.folder.join("files").join(&repository.folder);
    let folder = folder.canonicalize().unwrap_or(folder);
    Ok((source.checked_out(&folder).map_err(Error::Usage)?, commit))
}
