//! The descriptions of APIs that a server has: the botocore models that it reads, and the OpenAPI
//! documents in its package.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use agentsan_evidence::{Action, Event};
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::driver::{Driver, StepRun};
use crate::error::Error;

const SERVICE_FILES: [&str; 2] = ["service-2.json", "service-2.json.gz"];
const PAGINATORS_FILE: &str = "paginators-1.json";
const MOST_SERVICES: usize = 64;
const MOST_DOCUMENTS: usize = 16;
const MOST_UNPACKED_BYTES: u64 = 32 << 20;
const MOST_ENTRIES: usize = 5000;
const HEAD_BYTES: u64 = 2048;

pub struct Service {
    pub model: Value,
    /// Names the fields of each reply that lead to another page.
    pub paginators: Value,
}

#[derive(Default)]
pub struct ApiModels {
    pub services: Vec<Service>,
    pub documents: Vec<Value>,
    service_files: Vec<PathBuf>,
    /// Kept until the package has been searched.
    first_start: Option<Vec<Event>>,
    has_searched: bool,
}

impl ApiModels {
    pub fn is_empty(&self) -> bool {
        self.services.is_empty() && self.documents.is_empty()
    }

    /// Nothing is loaded until a call has asked a host.
    pub fn follow(&mut self, driver: &mut Driver, runs: &[StepRun]) -> Result<(), Error> {
        let started = std::mem::take(&mut driver.start_events);
        let events = started.iter().chain(runs.iter().flat_map(|run| &run.outcome.events));
        for event in events.filter(|it| it.action == Action::Read && it.succeeded()) {
            let file = Path::new(&event.resource);
            if SERVICE_FILES.contains(&event.file_name())
                && self.service_files.len() < MOST_SERVICES
                && self.service_files.iter().all(|it| it != file)
            {
                self.service_files.push(file.into());
            }
        }
        if !self.has_searched {
            self.first_start.get_or_insert(started);
        }
        if driver.running().is_none() || !runs.iter().any(|it| it.outcome.tried(Action::Request)) {
            return Ok(());
        }
        while let Some(file) = self.service_files.get(self.services.len()) {
            let paginators = read(driver, &file.with_file_name(PAGINATORS_FILE))?;
            self.services.push(Service { model: read(driver, file)?, paginators });
        }
        if let Some(events) = self.first_start.take() {
            self.has_searched = true;
            driver.launcher.note_code(&events);
            for file in likely_documents(&driver.launcher.own_code) {
                self.documents
                    .extend(Some(read(driver, &file)?).filter(|it| it["paths"].is_object()));
            }
        }
        Ok(())
    }
}

/// From inside the sandbox, since the server chose the path. Null if it can't be used.
fn read(driver: &mut Driver, file: &Path) -> Result<Value, Error> {
    let Some(client) = driver.running() else { return Ok(Value::Null) };
    let bytes = client.session.read_file(file, 0)?;
    let parsed = match file.extension().and_then(|it| it.to_str()) {
        Some("gz") => {
            let mut text = Vec::new();
            let unpacked = GzDecoder::new(&*bytes).take(MOST_UNPACKED_BYTES).read_to_end(&mut text);
            unpacked.ok().and_then(|_| serde_json::from_slice(&text).ok())
        }
        Some("json") => serde_json::from_slice(&bytes).ok(),
        _ => serde_saphyr::from_str(&String::from_utf8_lossy(&bytes)).ok(),
    };
    Ok(parsed.unwrap_or_default())
}

/// In the packages of `own_code`, less their dependencies and what is hidden.
fn likely_documents(own_code: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let packages: BTreeSet<&Path> = own_code.iter().filter_map(|it| package_of(it)).collect();
    let outermost = |it: &&&Path| !it.ancestors().skip(1).any(|above| packages.contains(above));
    let mut folders: VecDeque<PathBuf> =
        packages.iter().filter(outermost).map(Into::into).collect();
    let (mut found, mut room) = (Vec::new(), MOST_ENTRIES);
    while let Some(folder) = folders.pop_front().filter(|_| room > 0) {
        let mut entries: Vec<_> =
            folder.read_dir().into_iter().flatten().flatten().take(room).collect();
        entries.sort_by_key(|it| it.file_name());
        room -= entries.len();
        for entry in entries {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            match entry.file_type() {
                _ if name.starts_with('.') || ["node_modules", "venv"].contains(&&*name) => {}
                Ok(kind) if kind.is_dir() => folders.push_back(entry.path()),
                Ok(kind) if kind.is_file() && is_likely(&name, &entry.path()) => {
                    found.push(entry.path())
                }
                _ => {}
            }
        }
    }
    found.truncate(MOST_DOCUMENTS);
    found
}

fn package_of(file: &Path) -> Option<&Path> {
    let is_top = |folder: &&Path| {
        folder.parent().is_some_and(|it| it.ends_with("site-packages"))
            || ["package.json", "pyproject.toml"].iter().any(|it| folder.join(it).is_file())
    };
    let folder = file.parent().filter(|it| !it.ends_with("site-packages"))?;
    folder.ancestors().find(is_top).or(Some(folder))
}

fn is_likely(name: &str, file: &Path) -> bool {
    let says = |text: &str| ["openapi", "swagger"].iter().any(|word| text.contains(word));
    let head = || {
        let mut head = Vec::new();
        let _ = File::open(file).and_then(|it| it.take(HEAD_BYTES).read_to_end(&mut head));
        String::from_utf8_lossy(&head).into_owned()
    };
    [".json", ".yaml", ".yml"].iter().any(|it| name.ends_with(it)) && (says(name) || says(&head()))
}
