//! Gathers what several machines left: the folders of scans, and the records of runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use agentsan_evidence::record::{self, RUN_FILE, Record};
use agentsan_evidence::scan::{ScanReport, ServerScan};
use agentsan_evidence::skill::{self, SkillReport};
use agentsan_state::file::{Error, failed, read_versioned};
use serde_json::Value;

use crate::reproducer::Reproducer;
use crate::scan_folder::{SavedScan, ScanFolder, copy_corpus};

const MOST_DEPTH: usize = 8;

#[derive(Default)]
pub struct Gathered {
    pub scans: Vec<SavedScan>,
    pub skills: Option<SkillReport>,
    pub records: Vec<(PathBuf, Record)>,
    /// Scans that were killed, or are still running.
    unfinished: Vec<ScanFolder>,
}

impl Gathered {
    /// `path` is a JSON report, or a folder to search, but for `skipped`. False if it holds nothing.
    pub fn add(&mut self, path: &Path, skipped: Option<&Path>) -> Result<bool, Error> {
        if !path.is_dir() {
            match read_versioned(path, skill::VERSION) {
                Ok(Some(report)) => self.add_skills(report),
                _ => self.add_scan(SavedScan::read(path)?),
            }
            return Ok(true);
        }
        self.search(path, skipped, 0)
    }

    fn add_scan(&mut self, scan: SavedScan) {
        // A report that was both printed and saved counts once.
        if self.scans.iter().all(|known| known.report != scan.report) {
            self.scans.push(scan);
        }
    }

    fn add_skills(&mut self, report: SkillReport) {
        match &mut self.skills {
            Some(known) => known.absorb(report),
            None => self.skills = Some(report),
        }
    }

    fn search(
        &mut self,
        folder: &Path,
        skipped: Option<&Path>,
        depth: usize,
    ) -> Result<bool, Error> {
        if let Some(record) = read_versioned(&folder.join(RUN_FILE), record::VERSION)? {
            if self.records.iter().all(|(_, known)| *known != record) {
                self.records.push((folder.to_owned(), record));
            }
            return Ok(true);
        }
        let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut paths: Vec<_> =
            entries.map_err(failed("read", folder))?.iter().map(|it| it.path()).collect();
        paths.sort();
        let mut found = false;
        for path in paths {
            if let Some(scan) = ScanFolder::holding(&path) {
                found = true;
                // Its report, if it has one, is of the scan before.
                match scan.is_unfinished() {
                    true => self.unfinished.push(scan),
                    false => self.add_scan(SavedScan::read(&path)?),
                }
            } else if path.ends_with(skill::REPORT_FILE) && !is_another_program_s(&path) {
                found = true;
                read_versioned(&path, skill::VERSION)?
                    .into_iter()
                    .for_each(|it| self.add_skills(it));
            } else if depth < MOST_DEPTH
                && !path.ends_with(skill::RECORDS_FOLDER)
                && path.is_dir()
                && !path.is_symlink()
                && path.canonicalize().ok().as_deref() != skipped
            {
                found |= self.search(&path, skipped, depth + 1)?;
            }
        }
        Ok(found)
    }

    /// What is known to be missing, apart from the shards that the reports tell of.
    pub fn gaps(&self) -> BTreeSet<String> {
        let is_redone = |folder: &ScanFolder| {
            folder.shard.is_some() && self.scans.iter().any(|it| it.report.shard == folder.shard)
        };
        let unfinished = self.unfinished.iter().filter(|folder| !is_redone(folder));
        let mut gaps: BTreeSet<String> = unfinished
            .map(|folder| format!("the scan for {} did not finish", folder.report_file().display()))
            .collect();
        let mut batches: BTreeMap<_, BTreeSet<usize>> = BTreeMap::new();
        for (_, Record { batch, finished, error, kind, .. }) in &self.records {
            let done = batches.entry((kind, batch.planned, batch.shard.map(|it| it.count())));
            done.or_default().extend((*finished && error.is_none()).then_some(batch.index));
        }
        for ((_, planned, _), done) in batches.into_iter().filter(|(key, done)| done.len() < key.1)
        {
            let lost = planned - done.len();
            gaps.insert(format!("{lost} of {planned} runs are missing, or did not finish"));
        }
        gaps
    }

    /// With `out`, also copies the reproducers and the corpora there.
    pub fn merge_scans(&self, out: Option<&ScanFolder>) -> Result<ScanReport, Error> {
        let located = self.scans.iter().map(|scan| {
            let mut report = scan.report.clone();
            for finding in &mut report.findings {
                finding.file = scan.reproducer(finding).map(|file| file.display().to_string());
            }
            report
        });
        let mut whole = ScanReport::merged(located.collect());
        if let Some(error) =
            Some(Vec::from_iter(self.gaps()).join("; ")).filter(|it| !it.is_empty())
            && whole.servers.iter().all(|server| server.error.is_none())
        {
            whole.servers.push(ServerScan {
                name: "(missing)".into(),
                error: Some(error),
                ..ServerScan::default()
            });
        }
        let Some(out) = out else { return Ok(whole) };
        let is_many = whole.servers.len() > 1;
        for finding in &mut whole.findings {
            let copy = out.of_server(&finding.server, is_many).reproducer(finding);
            if let (Some(file), Some(copy)) = (&finding.file, copy)
                && let Some(reproducer) = Reproducer::read(Path::new(file))?
            {
                reproducer.write(&copy)?;
                finding.file = Some(copy.display().to_string());
            }
        }
        for scan in &self.scans {
            for name in scan.report.servers.iter().map(|server| &server.name) {
                copy_corpus(&scan.of_server(name).corpus, &out.of_server(name, is_many).corpus)?;
            }
        }
        Ok(whole)
    }

    /// Copies each finished record under its own name, or a like one if another has that.
    pub fn copy_records(&self, out: &Path) -> Result<usize, Error> {
        let finished: Vec<_> = self.records.iter().filter(|(_, it)| it.finished).collect();
        for (folder, record) in &finished {
            let real = folder.canonicalize().map_err(failed("read", folder))?;
            let name = real.file_name().unwrap_or_default().to_string_lossy();
            for attempt in 1.. {
                let copy = out.join(if attempt == 1 {
                    name.to_string()
                } else {
                    format!("{name}.{attempt}")
                });
                if !copy.exists() {
                    copy_whole(folder, &copy).map_err(failed("write", &copy))?;
                    break;
                }
                if read_versioned(&copy.join(RUN_FILE), record::VERSION)?.as_ref() == Some(record) {
                    break;
                }
            }
        }
        Ok(finished.len())
    }
}

/// The copy appears whole or not at all. [`RUN_FILE`] comes last, since it makes a folder a record.
fn copy_whole(from: &Path, to: &Path) -> io::Result<()> {
    let out = to.parent().unwrap_or(to);
    fs::create_dir_all(out)?;
    let draft = tempfile::Builder::new().prefix(".agentsan-").tempdir_in(out)?;
    let mut waiting = vec![PathBuf::new()];
    while let Some(inner) = waiting.pop() {
        for entry in fs::read_dir(from.join(&inner))? {
            let entry = entry?;
            let (path, kind) = (inner.join(entry.file_name()), entry.file_type()?);
            if kind.is_dir() {
                fs::create_dir(draft.path().join(&path))?;
                waiting.push(path);
            } else if kind.is_file() && path != Path::new(RUN_FILE) {
                fs::copy(entry.path(), draft.path().join(path))?;
            }
        }
    }
    fs::copy(from.join(RUN_FILE), draft.path().join(RUN_FILE))?;
    fs::rename(draft.path(), to)
}

/// `skills.json` is a common name. One that is no JSON may be ours and cut off, which is an error.
fn is_another_program_s(file: &Path) -> bool {
    let json = fs::read(file).ok().and_then(|it| serde_json::from_slice::<Value>(&it).ok());
    json.is_some_and(|it| it.get("verdict").is_none())
}
