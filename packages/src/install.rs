//! Finds a release, and installs it unless the cache has it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::download::{Npm, Pip};
use agentsan_evidence::text::{digest, printable};
use agentsan_sanitizers::redact;
use agentsan_servers::source::{
    Ecosystem, Origin, Repository, Request, Selection, Source, unpacked_bytes,
};
use serde::{Deserialize, Serialize};

use crate::cache::{self, Entry, unusable};
use crate::job::{Installation, Installer};
use crate::tree::Project;
use crate::vetting::Observation;
use crate::{git, node, npm, pypi, sharing};
use agentsan_harness::Error;
use agentsan_sandbox::tree::remove_tree;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    observation: Observation,
    failures: Vec<String>,
    #[serde(default)]
    digest: Option<String>,
    /// The Node that its add-ons were built for.
    #[serde(default)]
    node: Option<PathBuf>,
}

enum Tools {
    Npm(Npm),
    Pip(Pip),
}

impl Installer<'_> {
    /// The same request, for the release that it means today.
    pub fn pin(&self, request: &Request) -> Result<Request, Error> {
        let source = &request.source;
        if let Origin::Git(repository) = &source.origin {
            let (project, commit) = git::fetch(self, source, repository)?;
            let origin = Origin::Git(Repository { revision: commit.id, ..repository.clone() });
            return Ok(Request { source: Source { origin, ..project }, ..request.clone() });
        }
        if !matches!(source.origin, Origin::Registry(_)) || source.exact_version().is_some() {
            return Ok(request.clone());
        }
        #[derive(Serialize, Deserialize)]
        struct Latest {
            release: String,
        }
        let cache = cache::folder()?;
        let tools = Tools::find(request, &cache)?;
        let entry = Entry::open(&cache, "latest", &(source, &request.selection))?;
        entry.take(|| self.unless_stopped())?;
        let known: Option<Latest> = entry.record();
        let scratch = entry.folder.join("scratch");
        (remove_tree(&scratch).and_then(|()| fs::create_dir_all(&scratch)))
            .map_err(unusable(&scratch))?;
        let resolved =
            self.job(&scratch, &request.selection).download(&entry, |download| match &tools {
                Tools::Npm(npm) => npm.resolve(source, download),
                Tools::Pip(pip) => pip.resolve(source, download),
            });
        remove_tree(&scratch).map_err(unusable(&scratch))?;
        self.unless_stopped()?;
        let latest = match (resolved, known) {
            (Ok(release), _) => Latest { release },
            (Err(_), Some(known)) => {
                let release = printable(&known.release);
                tracing::warn!(
                    "the registry does not answer for {source}, so this is {release}, as last time"
                );
                known
            }
            (Err(error), None) => return Err(error),
        };
        entry.keep(&latest)?;
        Ok(Request {
            source: source.with_version(&latest.release).map_err(Error::Start)?,
            ..request.clone()
        })
    }

    /// `seen` gets what its scripts did, also when it fails. With `as_released`, its dependencies
    /// are those of the day that it came out.
    pub fn install(
        &self,
        request: &Request,
        as_released: bool,
        seen: &mut Observation,
    ) -> Result<Installation, Error> {
        let source = &request.source;
        if let Origin::Folder(project) = &source.origin
            && let Some(installation) = match source.ecosystem {
                Ecosystem::Npm => npm::in_place(self, project, &request.words, seen)?,
                Ecosystem::Pypi => pypi::in_place(project, request),
            }
        {
            return Ok(installation);
        }
        let Origin::Git(repository) = &source.origin else {
            return self.install_in_cache(request, as_released, seen);
        };
        let (source, commit) = git::fetch(self, source, repository)?;
        let mut request = Request { source, ..request.clone() };
        if as_released {
            request.selection.before = Some(format!("{}T23:59:59Z", commit.day));
        }
        let installation = self.install_in_cache(&request, false, seen)?;
        Ok(Installation { digest: Some(format!("commit {}", commit.id)), ..installation })
    }

    fn install_in_cache(
        &self,
        request: &Request,
        as_released: bool,
        seen: &mut Observation,
    ) -> Result<Installation, Error> {
        let source = &request.source;
        let cache = cache::folder()?;
        let tools = Tools::find(request, &cache)?;
        let (interpreter, runtime) = match &tools {
            Tools::Npm(npm) => (&npm.node, &npm.runtime),
            Tools::Pip(pip) => (&pip.python, &pip.runtime),
        };
        let key = (
            source.ecosystem,
            self.content(source)?,
            &request.beside,
            as_released,
            interpreter,
            runtime,
        );
        // The interpreter is in the key already.
        let selection = Selection { python: None, ..request.selection.clone() };
        let entry = match selection == Selection::default() {
            true => Entry::open(&cache, &source.name, &key)?,
            false => Entry::open(&cache, &source.name, &(key, selection))?,
        };
        entry.hold()?;
        let root = entry.folder.join("root");
        let mut fill = || {
            cache::remove_unused(&cache, cache::MOST_BYTES);
            self.fill(&entry, &tools, request, as_released, seen)
        };
        let mut record =
            entry.kept_or_taken(|| self.unless_stopped())?.map_or_else(&mut fill, Ok)?;
        let (package, interpreter, advice) = match &tools {
            Tools::Npm(npm) => {
                let package = npm::read(source, &root)?;
                let (node, advice) = node::for_package(self, npm, &package)?;
                if node != *record.node.as_ref().unwrap_or(&npm.node) {
                    entry.take(|| self.unless_stopped())?;
                    record = fill()?;
                }
                (package, node, advice)
            }
            Tools::Pip(pip) => (pypi::read(source, &root), pip.python.clone(), None),
        };
        seen.add(record.observation);
        Ok(Installation {
            package,
            root,
            interpreter: Some(interpreter),
            failures: advice.into_iter().chain(record.failures).collect(),
            digest: self.digest_of_archive(source)?.or(record.digest),
        })
    }

    pub(crate) fn digest_of_archive(&self, source: &Source) -> Result<Option<String>, Error> {
        let is_archive = matches!(source.origin, Origin::Archive(_));
        is_archive.then(|| Ok(format!("sha256:{}", self.content(source)?))).transpose()
    }

    /// Tells apart two sources that would install differently.
    pub fn content(&self, source: &Source) -> Result<String, Error> {
        let most = self.limits.package_bytes;
        match &source.origin {
            Origin::Registry(_) | Origin::Git(_) => Ok(source.to_string()),
            Origin::Archive(file)
                if unpacked_bytes(file, most).map_err(unusable(file))? <= most =>
            {
                fs::read(file).map(|bytes| digest(&bytes)).map_err(unusable(file))
            }
            Origin::Archive(_) => Err(self.too_large()),
            Origin::Folder(folder) => match Project::list(folder, self.out) {
                Ok(project) if project.bytes > most => Err(self.too_large()),
                listed => listed.and_then(|project| project.digest()).map_err(unusable(folder)),
            },
        }
    }

    fn fill(
        &self,
        entry: &Entry,
        tools: &Tools,
        request: &Request,
        as_released: bool,
        seen: &mut Observation,
    ) -> Result<Record, Error> {
        let when = if as_released { ", with the dependencies of its release day" } else { "" };
        tracing::info!("installing {}{when}", printable(&redact(&request.source.to_string())));
        entry.start_afresh()?;
        let mut job = self.job(&entry.folder, &request.selection);
        let outcome = match tools {
            Tools::Npm(npm) => npm::install(&mut job, entry, npm, request, as_released),
            Tools::Pip(pip) => pypi::install(&mut job, entry, pip, request, as_released),
        };
        let record = Record {
            observation: job.vetting.finish(""),
            failures: job.failures,
            digest: job.digest,
            node: job.node,
        };
        if let Err(error) = outcome {
            seen.add(record.observation);
            // The next attempt starts afresh in any case.
            let _ = remove_tree(&entry.folder);
            return Err(error);
        }
        let (cache, root) = (cache::folder()?, entry.folder.join("root"));
        sharing::share(&cache, &root).map_err(unusable(&root))?;
        entry.keep(&record)?;
        Ok(record)
    }
}

impl Tools {
    fn find(request: &Request, cache: &Path) -> Result<Self, Error> {
        match request.source.ecosystem {
            Ecosystem::Npm => Npm::find(cache).map(Self::Npm),
            Ecosystem::Pypi => Pip::find(cache, request.selection.python.as_deref()).map(Self::Pip),
        }
        .map_err(Error::Start)
    }
}
