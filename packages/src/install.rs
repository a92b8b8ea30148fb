//! Finds a release, and installs it unless the cache has it.

use std::fs;
use std::path::Path;

use agentsan_evidence::text::{digest, printable};
use agentsan_servers::download::{Npm, Pip};
use agentsan_servers::source::{Ecosystem, Origin, Request, Selection, Source, unpacked_bytes};
use serde::{Deserialize, Serialize};

use crate::cache::{self, Entry, unusable};
use crate::job::{Installation, Installer};
use crate::tree::{self, Project};
use crate::vetting::Observation;
use crate::{npm, pypi};
use agentsan_harness::Error;
use agentsan_sandbox::tree::remove_tree;

#[derive(Default, Serialize, Deserialize)]
struct Record {
    observation: Observation,
    failures: Vec<String>,
    #[serde(default)]
    bytes: u64,
}

enum Tools {
    Npm(Npm),
    Pip(Pip),
}

impl Installer<'_> {
    /// The same request, for the release that it means today.
    pub fn pin(&self, request: &Request) -> Result<Request, Error> {
        let source = &request.source;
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
        if entry.record::<Record>().is_none() {
            entry.take(|| self.unless_stopped())?;
        }
        let record = match entry.record() {
            Some(record) => record,
            None => {
                cache::remove_unused(&cache);
                self.fill(&entry, &tools, request, as_released, seen)?
            }
        };
        seen.add(record.observation);
        let root = entry.folder.join("root");
        let package = match source.ecosystem {
            Ecosystem::Npm => npm::read(source, &root)?,
            Ecosystem::Pypi => pypi::read(source, &root),
        };
        Ok(Installation {
            package,
            root,
            interpreter: Some(interpreter.clone()),
            failures: record.failures,
        })
    }

    /// Tells apart two sources that would install differently.
    pub fn content(&self, source: &Source) -> Result<String, Error> {
        let most = self.limits.package_bytes;
        match &source.origin {
            Origin::Registry(_) => Ok(source.to_string()),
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
        tracing::info!("installing {}{when}", printable(&request.source.to_string()));
        entry.start_afresh()?;
        let mut job = self.job(&entry.folder, &request.selection);
        let outcome = match tools {
            Tools::Npm(npm) => npm::install(&mut job, entry, npm, request, as_released),
            Tools::Pip(pip) => pypi::install(&mut job, entry, pip, request, as_released),
        };
        let record = Record {
            observation: job.vetting.finish(""),
            failures: job.failures,
            bytes: tree::bytes(&entry.folder),
        };
        if let Err(error) = outcome {
            seen.add(record.observation);
            // The next attempt starts afresh in any case.
            let _ = remove_tree(&entry.folder);
            return Err(error);
        }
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
