//! One installation while it is made, and its limits.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::download::Download;
use agentsan_evidence::Limits;
use agentsan_evidence::scan::ScanReport;
use agentsan_harness::Error;
use agentsan_sanitizers::fuzzing::Scene;
use agentsan_servers::installed::Installed;
use agentsan_servers::source::Selection;

use crate::cache::{self, Entry, unusable};
use crate::tree::{self, Project};
use crate::vetting::Vetting;

/// Walking a tree of downloads is slow.
const MEASURE_EVERY: Duration = Duration::from_secs(2);

pub struct Installer<'a> {
    pub limits: Limits,
    pub stop: &'a AtomicBool,
    /// Where the scan writes, which is no part of a project.
    pub out: Option<&'a Path>,
}

pub struct Installation {
    pub package: Installed,
    /// Holds all of it.
    pub root: PathBuf,
    /// `None` for a project that the user has installed.
    pub interpreter: Option<PathBuf>,
    /// Scripts that failed. A server often starts all the same.
    pub failures: Vec<String>,
    /// Of the package's own archive, as its registry spells one, or else its commit.
    pub digest: Option<String>,
}

/// One installation while it is made.
pub(crate) struct Job<'a> {
    pub(crate) installer: &'a Installer<'a>,
    pub(crate) folder: PathBuf,
    began: Instant,
    selection: Selection,
    pub(crate) vetting: Vetting,
    pub(crate) failures: Vec<String>,
    pub(crate) digest: Option<String>,
    pub(crate) node: Option<PathBuf>,
}

impl Job<'_> {
    pub(crate) fn may_go_on(&self) -> Result<(), Error> {
        let seconds = self.installer.limits.install_seconds;
        if self.began.elapsed().as_secs() >= seconds {
            return Err(Error::Start(format!(
                "the install took longer than {seconds} s, the limit (`install_seconds` in [limits])"
            )));
        }
        self.installer.unless_stopped()
    }

    fn fits(&self) -> Result<(), Error> {
        let fits = tree::bytes(&self.folder) <= self.installer.limits.package_bytes;
        if fits { Ok(()) } else { Err(self.installer.too_large()) }
    }

    pub(crate) fn download<T>(
        &self,
        entry: &Entry,
        fetch: impl FnOnce(&Download) -> Result<T, String>,
    ) -> Result<T, Error> {
        let measured = Cell::new(Instant::now());
        let may_go_on = || {
            if measured.get().elapsed() >= MEASURE_EVERY {
                self.fits().map_err(|error| error.to_string())?;
                measured.set(Instant::now());
            }
            self.may_go_on().map_err(|error| error.to_string())
        };
        let fetched = fetch(&Download {
            folder: &self.folder,
            lock: &entry.lock,
            selection: &self.selection,
            may_go_on: &may_go_on,
        });
        self.installer.unless_stopped()?;
        self.fits()?;
        fetched.map_err(|cause| Error::Start(agentsan_sanitizers::redact(&cause).into_owned()))
    }

    pub(crate) fn copy_project(&self, project: &Path, copy: &Path) -> Result<(), Error> {
        let listed = Project::list(project, self.installer.out);
        listed.and_then(|listed| listed.copy_to(copy)).map_err(unusable(project))
    }
}

impl Installer<'_> {
    pub(crate) fn job(&self, folder: &Path, selection: &Selection) -> Job<'_> {
        Job {
            installer: self,
            folder: folder.to_owned(),
            began: Instant::now(),
            selection: selection.clone(),
            vetting: Vetting::new(
                ScanReport::INSTALL,
                Scene::default_place(false),
                Some(folder),
                // A Node that we fetched is no dropped program, wherever the cache is.
                Vec::from_iter(cache::folder()),
            ),
            failures: Vec::new(),
            digest: None,
            node: None,
        }
    }

    pub fn unless_stopped(&self) -> Result<(), Error> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn too_large(&self) -> Error {
        Error::Start(format!(
            "the package unpacks to more than {} bytes, the limit (`package_bytes` in [limits])",
            self.limits.package_bytes
        ))
    }
}
