//! Decides what becomes of each change.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use agentsan_analysis::records::Found;
use agentsan_analysis::{Run, and_above};
use agentsan_evidence::Grade;
use agentsan_evidence::record::{Change, Entry, EntryKind, Record};
use agentsan_evidence::text::digest;
use agentsan_sanitizers::secret::decoys;

use crate::conflict::Reason;
use crate::content::{Secrets, relocate};
use crate::edit::{Edit, Wanted};
use crate::error::Error;
use crate::index;
use crate::mark::Mark;
use crate::present::Present;
use crate::system::mode_of;

const INDEX: &str = ".git/index";

pub struct Plan {
    pub(crate) edits: Vec<Edit>,
    /// See [`identity`].
    pub(crate) record: String,
    pub left_out: BTreeMap<String, Reason>,
}

struct Planner<'a> {
    found: &'a Found,
    record: &'a Record,
    workspace: &'a Path,
    present: BTreeMap<&'a str, Present>,
    takes_all: bool,
    settled: &'a [String],
}

impl Plan {
    /// `takes_all` takes what raised a violation too. The `settled` paths have had their change,
    /// whatever they hold now.
    pub fn new(
        found: &Found,
        record: &Record,
        run: &Run,
        workspace: &Path,
        takes_all: bool,
        settled: &[String],
    ) -> Result<Self, Error> {
        let present =
            record.changes.iter().map(|it| Ok((&*it.path, Present::at(workspace, &it.path)?)));
        let present = present.collect::<Result<_, Error>>()?;
        Planner { found, record, workspace, present, takes_all, settled }.plan(run)
    }

    /// The files and links that it changes.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.edits.iter().filter(|edit| !edit.is_only_a_folder()).map(|edit| edit.name.as_str())
    }

    /// Those of them that it deletes.
    pub fn deletions(&self) -> impl Iterator<Item = &str> {
        let gone = self.edits.iter().filter(|it| matches!(it.wanted, Wanted::Nothing));
        gone.filter(|edit| !edit.is_only_a_folder()).map(|edit| edit.name.as_str())
    }
}

/// The same for two records that make the same changes.
pub(crate) fn identity(record: &Record) -> String {
    let parts = record.changes.iter().flat_map(|Change { path, after, .. }| {
        let content = after.as_ref().and_then(|it| it.digest.as_ref().or(it.target.as_ref()));
        [path.as_str(), content.map_or("", String::as_str)]
    });
    digest(Vec::from_iter(parts).join("\0").as_bytes())
}

impl Planner<'_> {
    fn plan(&self, run: &Run) -> Result<Plan, Error> {
        let files = self.present.iter().filter_map(|(name, it)| Some((*name, it.file()?)));
        let (secrets, by_digest) = (
            Secrets::new(self.record, files.clone()),
            files.map(|(name, it)| (&*it.digest, name)).collect(),
        );
        let violations =
            run.alerts.iter().filter(|it| it.grade == Grade::Violation && !self.takes_all);
        let broken: HashMap<&str, &str> =
            violations.flat_map(|it| it.files.iter().map(|file| (&**file, &*it.rule))).collect();

        let (mut wanted, mut left_out) = (Vec::new(), BTreeMap::new());
        for change in self.record.changes.iter().filter(|it| self.is_work(it)) {
            let rule = and_above(&change.path).find_map(|path| broken.get(path));
            match rule.map_or_else(
                || self.wanted(change, &secrets, &by_digest),
                |it| Err(Reason::Violation((*it).into())),
            ) {
                Ok(it) => wanted.push((change, it)),
                Err(reason) => drop(left_out.insert(change.path.clone(), reason)),
            }
        }
        let has_stray_decoy = left_out.values().any(|reason| *reason == Reason::Decoy);
        for (change, _) in wanted.iter().filter(|_| !self.takes_all) {
            // Taking a token out of source code may be the task.
            let is_guarded =
                has_stray_decoy || change.after.is_none() || decoys::is_for_secrets(&change.path);
            if is_guarded
                && secrets
                    .would_lose(&change.path, wanted.iter().filter_map(|(_, it)| it.content()))
            {
                left_out.insert(change.path.clone(), Reason::LosesSecret);
            }
        }
        // Refs without their objects would be a broken repository.
        let history = left_out
            .iter()
            .find(|(path, _)| path.starts_with(".git/objects/"))
            .map(|(_, it)| it.clone());
        if let Some(reason) = history {
            left_out.retain(|path, _| !path.starts_with(".git/"));
            left_out.insert(".git".into(), reason);
        }
        let is_left_out = |path: &str| and_above(path).any(|it| left_out.contains_key(it));
        wanted.retain(|(change, _)| !is_left_out(&change.path));
        let in_use: HashSet<&str> = wanted
            .iter()
            .filter(|(_, it)| it.is_leaf())
            .flat_map(|(it, _)| and_above(&it.path))
            .collect();
        let abandoned: HashSet<&str> = left_out
            .keys()
            .flat_map(|it| and_above(it))
            .filter(|it| !in_use.contains(it))
            .collect();
        wanted.retain(|(change, _)| !abandoned.contains(&*change.path));
        let edits = self.edits(wanted)?;
        Ok(Plan { edits, record: identity(self.record), left_out })
    }

    /// Git rewrites its index whenever it is asked for the status, inside and outside alike.
    fn is_work(&self, change: &Change) -> bool {
        let is_special =
            change.after.iter().chain(&change.before).any(|it| it.kind == EntryKind::Special);
        let is_alone = || {
            !self.record.changes.iter().any(|it| it.path.starts_with(".git/") && it.path != INDEX)
        };
        !is_special && (change.path != INDEX || !is_alone() || self.is_as_found(change))
    }

    fn is_as_found(&self, change: &Change) -> bool {
        let (present, before) = (&self.present[&*change.path], change.before.as_ref());
        let is_refreshed = || {
            let earlier = before.and_then(|it| self.found.content(it));
            present.file().is_some()
                && earlier.is_some_and(|it| index::stages_the_same(self.workspace, &it))
        };
        present.is(before, |entry| self.found.content(entry))
            || change.path == INDEX && is_refreshed()
    }

    fn wanted(
        &self,
        change: &Change,
        secrets: &Secrets,
        by_digest: &HashMap<&str, &str>,
    ) -> Result<Wanted, Reason> {
        let present = &self.present[&*change.path];
        let has_secret = present.file().is_some_and(|file| file.mask.is_some());
        // Version 1 put one decoy in place of the whole file.
        if has_secret
            && self.record.version == 1
            && change.before.is_some()
            && !self.is_as_found(change)
        {
            return Err(Reason::Decoy);
        }
        let Some(after) = &change.after else { return Ok(Wanted::Nothing) };
        let is_mode_kept = change.before.as_ref().is_some_and(|before| before.mode == after.mode);
        let mode = present
            .file()
            .filter(|_| is_mode_kept)
            .map_or(after.mode & 0o777, |it| mode_of(&it.about));
        Ok(match after.kind {
            EntryKind::Folder | EntryKind::Special => Wanted::Folder(mode | 0o700),
            EntryKind::Link => Wanted::Link(self.target(after)),
            EntryKind::File => match self.found.content(after) {
                Some(saved) => {
                    let is_harmless = self.takes_all
                        && change.before.is_none()
                        && !change.path.starts_with(".git/");
                    let content = secrets.restore(&change.path, after, saved, is_harmless)?;
                    let before = change.before.as_ref().and_then(|it| self.found.content(it));
                    let inside = &self.record.workspace;
                    Wanted::File(relocate(content, before.as_deref(), inside, self.workspace), mode)
                }
                None => {
                    let source = after.digest.as_deref().and_then(|it| by_digest.get(it));
                    Wanted::Copy(self.workspace.join(source.ok_or(Reason::NotSaved)?), mode)
                }
            },
        })
    }

    fn target(&self, link: &Entry) -> PathBuf {
        let target = Path::new(link.target.as_deref().unwrap_or_default());
        target
            .strip_prefix(&self.record.workspace)
            .map_or(target.into(), |it| self.workspace.join(it))
    }

    fn edits(&self, wanted: Vec<(&Change, Wanted)>) -> Result<Vec<Edit>, Error> {
        let becomes_leaf: HashSet<&str> =
            wanted.iter().filter(|(_, it)| it.is_leaf()).map(|(it, _)| &*it.path).collect();
        let planned: HashSet<&str> = wanted.iter().map(|(it, _)| &*it.path).collect();
        let (mut edits, mut conflicts) = (Vec::new(), Vec::new());
        for (change, wanted) in wanted {
            let (name, present) = (&change.path, &self.present[&*change.path]);
            let folders = || and_above(name).skip(1);
            if !matches!(wanted, Wanted::Nothing) && folders().any(|it| becomes_leaf.contains(it)) {
                return Err(Error::Escapes(name.clone()));
            }
            // The run put a folder where a link was.
            let is_freed = change.before.is_none()
                && folders()
                    .any(|it| planned.contains(it) && matches!(self.present[it], Present::Link(_)));
            let is_new_folder = matches!(wanted, Wanted::Folder(_)) && !self.is_as_found(change);
            if and_above(name).any(|it| self.settled.iter().any(|settled| settled == it)) {
                continue;
            }
            if wanted.is(present) || is_new_folder && matches!(present, Present::Folder) {
                continue;
            }
            let is_staged = |it| index::stages_the_same(self.workspace, it);
            if name == INDEX && !self.is_as_found(change) && wanted.content().is_some_and(is_staged)
            {
                continue;
            }
            if !self.is_as_found(change) && !is_freed {
                conflicts.push(name.clone());
            }
            let was_folder = matches!(present, Present::Folder);
            edits.push(Edit { name: name.clone(), wanted, was_folder, found: Mark::of(present) });
        }
        if conflicts.is_empty() { Ok(edits) } else { Err(Error::Conflict(conflicts)) }
    }
}
