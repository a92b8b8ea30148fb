//! Starts the databases that a server dials, inside its sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use agentsan_evidence::products::{PRODUCTS, Service};
use agentsan_evidence::words::{Words, of_name};
use agentsan_evidence::{Action, Event, Launch};
use agentsan_sandbox::tree::entries;
use url::Url;

/// The last word of a variable's name, when its value is a user's or a database's.
const NAMES: Words = Words("user username pguser db database pgdatabase dbname name");
const PASSWORDS: Words = Words("password pass pwd");

#[derive(Clone, Default)]
pub struct Services {
    /// By port: the usual ones, and those that the server's settings give a database.
    known: BTreeMap<u16, &'static Service>,
    /// By port, with the program if it is installed.
    needed: BTreeMap<u16, Option<PathBuf>>,
    names: BTreeSet<String>,
    password: String,
}

impl Services {
    pub fn of(launch: &Launch) -> Self {
        // The user's own set-up may start one, and the host's can't run in an image.
        if !launch.setup.is_empty() || launch.image.is_some() {
            return Self::default();
        }
        let mut services = Self {
            known: PRODUCTS.services.iter().map(|it| (it.port, it)).collect(),
            names: ["sample", "root"].map(String::from).into(),
            ..Self::default()
        };
        let words = launch.command.iter().map(|word| word.split_once('=').unwrap_or(("", word)));
        for (name, value) in launch.env.iter().map(|it| (&**it.0, &**it.1)).chain(words) {
            services.read_setting(name, value);
        }
        services.names.retain(|name| {
            !name.is_empty()
                && name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it))
        });
        services
    }

    fn read_setting(&mut self, name: &str, value: &str) {
        let last = of_name(name).pop().unwrap_or_default();
        if let Ok(url) = Url::parse(value)
            && let Some(service) = PRODUCTS.service_in(url.scheme())
        {
            let port = url.port().unwrap_or(service.port);
            self.known.insert(port, service);
            self.need(port);
            self.names.extend([url.username(), url.path().trim_matches('/')].map(String::from));
            self.password = url.password().unwrap_or(&self.password).to_owned();
        } else if NAMES.has(&last) {
            self.names.insert(value.to_owned());
        } else if let Some(service) = PRODUCTS.service_in(name) {
            self.known
                .extend(value.parse().ok().filter(|_| last == "port").map(|it| (it, service)));
            if PASSWORDS.has(&last) {
                self.password = value.to_owned();
            }
        }
    }

    /// True if one was dialled that the next sandbox will have, and this one lacks.
    pub fn note_dialled(&mut self, events: &[Event]) -> bool {
        let dialled = events.iter().filter(|event| event.action == Action::Connect);
        let ports = dialled.filter_map(|event| event.resource.rsplit_once(':')?.1.parse().ok());
        ports.filter(|port| self.need(*port)).count() > 0
    }

    pub fn knows(&self, port: u16) -> bool {
        self.known.contains_key(&port)
    }

    fn need(&mut self, port: u16) -> bool {
        let service = self.known.get(&port).filter(|_| !self.needed.contains_key(&port));
        service.is_some_and(|it| self.needed.entry(port).or_insert(installed(it)).is_some())
    }

    /// What to install, if the server needs a database that this machine lacks.
    pub fn advice(&self) -> Option<String> {
        let (port, _) = self.needed.iter().find(|(_, program)| program.is_none())?;
        let Service { name, install, .. } = self.known[port];
        Some(format!(
            "it dials {name}, which a scan starts once it is on the PATH: install {install}"
        ))
    }

    pub fn programs(&self) -> impl Iterator<Item = &Path> {
        self.needed.values().flatten().map(PathBuf::as_path)
    }

    /// For each: its name, the command that makes its files, and the one that starts it.
    pub fn commands(&self) -> impl Iterator<Item = (&str, [Vec<String>; 2])> {
        self.needed.iter().filter_map(|(port, program)| {
            let (program, number) = (program.as_ref()?.to_str()?, port.to_string());
            let command = |step| {
                let script = ["bash", "-c", include_str!("services.sh"), "services.sh", step];
                let words = script.into_iter().chain([program, &number, &self.password]);
                words.map(String::from).chain(self.names.iter().cloned()).collect()
            };
            Some((self.known[port].name.as_str(), ["prepare", "serve"].map(command)))
        })
    }
}

fn installed(service: &Service) -> Option<PathBuf> {
    let folders = service.folders.iter().flat_map(|folder| match folder.split_once('*') {
        Some((start, end)) => {
            let above = Path::new(start.rsplit_once('/').map_or("/", |it| it.0));
            let fitting = entries(above).filter(|it| it.to_string_lossy().starts_with(start));
            fitting.map(|it| it.join(end.trim_start_matches('/'))).collect()
        }
        None => vec![PathBuf::from(folder)],
    });
    let folders: Vec<PathBuf> = folders.collect();
    service.programs.iter().find_map(|name| {
        let elsewhere = || folders.iter().map(|it| it.join(name)).find(|it| it.is_file());
        let found = which::which(name).ok().or_else(elsewhere)?;
        // Its other programs are beside the real one, unless that serves many names.
        Some(found.canonicalize().ok().filter(|real| real.ends_with(name)).unwrap_or(found))
    })
}
