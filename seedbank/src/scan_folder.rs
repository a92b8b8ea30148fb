//! What `scan --out` leaves: a report, and each server's reproducers and corpus.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::{Finding, Shard};
use serde::{Deserialize, Serialize};

use agentsan_state::file::{
    Error, failed, file_stem, read_versioned, write_atomically, write_versioned,
};

const PROGRESS_VERSION: u32 = 1;
const REPORT: &str = "report";
const PROGRESS: &str = "unfinished";
const SERVERS: &str = "servers";

/// Shards may share one, since each has its own report.
#[derive(Clone, Debug)]
pub struct ScanFolder {
    pub path: PathBuf,
    pub shard: Option<Shard>,
}

/// One server's part of a [`ScanFolder`].
#[derive(Clone, Debug)]
pub struct ServerFolder {
    pub findings: PathBuf,
    pub corpus: PathBuf,
}

/// Exists from the start of a scan until its report is written.
#[derive(Default, Serialize, Deserialize)]
pub struct Progress {
    /// For each server that is done: a digest of all that its result depends on, and the result.
    pub done: Vec<(String, ScanReport)>,
}

/// A report that was read back.
pub struct SavedScan {
    pub report: ScanReport,
    /// The folder that it was in.
    pub folder: ScanFolder,
}

impl ScanFolder {
    pub fn of_server(&self, name: &str, is_one_of_many: bool) -> ServerFolder {
        let folder = match is_one_of_many {
            true => self.path.join(SERVERS).join(file_stem(name)),
            false => self.path.clone(),
        };
        ServerFolder { findings: folder.join("findings"), corpus: folder.join("corpus") }
    }

    fn file(&self, stem: &str) -> PathBuf {
        let share = self.shard.map(|shard| format!("-{}-of-{}", shard.number(), shard.count()));
        self.path.join(format!("{stem}{}.json", share.unwrap_or_default()))
    }

    pub fn report_file(&self) -> PathBuf {
        self.file(REPORT)
    }

    /// The folder whose report or progress `file` is, if it is named like one.
    pub fn holding(file: &Path) -> Option<Self> {
        let stem = file.file_name()?.to_str()?.strip_suffix(".json")?;
        let shard = match stem.strip_prefix(REPORT).or(stem.strip_prefix(PROGRESS))? {
            "" => None,
            share => Some(share.strip_prefix('-')?.replace("-of-", "/").parse().ok()?),
        };
        Some(Self { path: file.parent()?.to_owned(), shard })
    }

    /// Whether a scan wrote `path`, which is then no part of the project around it.
    pub fn is_at(path: &Path) -> bool {
        let folder = Self { path: path.to_owned(), shard: None };
        let has_results = [folder.of_server("", false).corpus, path.join(SERVERS)];
        has_results.iter().any(|it| it.is_dir()) && folder.report_file().is_file()
    }

    pub fn is_unfinished(&self) -> bool {
        self.file(PROGRESS).exists()
    }

    /// Gives what a scan that did not finish had done.
    pub fn begin(&self) -> Result<Progress, Error> {
        fs::create_dir_all(&self.path).map_err(failed("create", &self.path))?;
        let progress = read_versioned(&self.file(PROGRESS), PROGRESS_VERSION)?.unwrap_or_default();
        self.note(&progress)?;
        Ok(progress)
    }

    pub fn note(&self, progress: &Progress) -> Result<(), Error> {
        write_versioned(&self.file(PROGRESS), PROGRESS_VERSION, progress)
    }

    pub fn finish(&self, report: &ScanReport) -> Result<(), Error> {
        let path = self.report_file();
        if let Err(newer @ Error::Newer { .. }) =
            read_versioned::<ScanReport>(&path, ScanReport::VERSION)
        {
            return Err(newer);
        }
        let text =
            serde_json::to_vec_pretty(report).map_err(|it| failed("write", &path)(it.into()))?;
        write_atomically(&path, &text)?;
        match fs::remove_file(self.file(PROGRESS)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                Err(failed("remove", &self.file(PROGRESS))(cause))
            }
            _ => Ok(()),
        }
    }
}

impl ServerFolder {
    /// In the order of their names.
    pub fn reproducers(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(&self.findings).into_iter().flatten().flatten();
        let mut files: Vec<_> = files.map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
        files.sort();
        files
    }

    /// `None` for an id that could lead out of the folder.
    pub fn reproducer(&self, finding: &Finding) -> Option<PathBuf> {
        let is_plain = finding.id.chars().all(|c| c.is_ascii_alphanumeric());
        is_plain.then(|| self.findings.join(format!("{}.json", finding.id)))
    }
}

impl SavedScan {
    /// `path` is a JSON report, or the folder of a scan.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let file = match path.is_dir() {
            true => ScanFolder { path: path.to_owned(), shard: None }.report_file(),
            false => path.to_owned(),
        };
        let report: Option<ScanReport> = read_versioned(&file, ScanReport::VERSION)?;
        let report = report.ok_or_else(|| failed("read", &file)(ErrorKind::NotFound.into()))?;
        let path = file.parent().unwrap_or(&file).to_owned();
        Ok(Self { folder: ScanFolder { path, shard: report.shard }, report })
    }

    pub fn of_server(&self, name: &str) -> ServerFolder {
        self.folder.of_server(name, self.report.planned_servers() > 1)
    }

    /// Beside the report, which may have been moved, or else where the scan left it.
    pub fn reproducer(&self, finding: &Finding) -> Option<PathBuf> {
        let beside = self.of_server(&finding.server).reproducer(finding)?;
        let named = finding.file.as_ref().map(PathBuf::from)?;
        let named = Some(named).filter(|it| it.file_name() == beside.file_name());
        [beside].into_iter().chain(named).find(|file| file.is_file())
    }
}

/// An input is named by its content, so one that `to` has already is left as it is.
pub fn copy_corpus(from: &Path, to: &Path) -> Result<(), Error> {
    fs::create_dir_all(to).map_err(failed("create", to))?;
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        let (input, copy) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type().is_ok_and(|kind| kind.is_file()) && !copy.exists() {
            write_atomically(&copy, &fs::read(&input).map_err(failed("read", &input))?)?;
        }
    }
    Ok(())
}
