//! Learns a confined server's profile, from its real use and by exercising a copy of it in the sandbox.

mod needs;
mod text;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use agentsan_confinement::{Grant, Terms};
use agentsan_evidence::confinement::Usage;
use agentsan_evidence::proof::Package;
use agentsan_evidence::text::counted;
use agentsan_evidence::{Launch, Policy};
use agentsan_harness::exercise::exercise;
use agentsan_harness::{Error, ProxyFiles, Subject};
use agentsan_packages::{Installer, Vetted};
use agentsan_sanitizers::LiveContext;
use agentsan_servers::package;
use agentsan_state::State;

use crate::server::ListedServer;
use needs::Needs;

pub struct Learned {
    pub text: String,
    /// Of its tools, and of those that have ever succeeded.
    pub tools: usize,
    pub succeeded: usize,
}

impl Learned {
    fn of(release: &Package, mut needs: Needs, usage: Usage, source: &str) -> Self {
        needs.add_used(usage.needs);
        needs.conclude();
        let succeeded = usage.tools.values().filter(|it| **it).count();
        Self {
            text: text::of(release, &needs, &usage.tools, source),
            tools: usage.tools.len(),
            succeeded,
        }
    }

    /// With less than half, it says little about what the server needs. A scan asks as much.
    pub fn is_telling(&self) -> bool {
        self.succeeded > 0 && 2 * self.succeeded >= self.tools
    }
}

pub fn learn_from_use(server: &ListedServer, usage: Usage) -> Learned {
    let launch = &server.subject.launch;
    let release = package::identify(&launch.command, &launch.folder);
    Learned::of(&release, Needs::new(launch), usage, "real use")
}

/// `usage` adds to what the sandbox shows.
pub fn learn(
    server: &ListedServer,
    time: Duration,
    mut usage: Usage,
    state: &State,
) -> Result<Learned, Error> {
    if let Some(refusal) = &server.refusal {
        return Err(Error::Usage(refusal.clone()));
    }
    let mut subject = server.subject.clone();
    if subject.launch.roots.is_empty() {
        // The sandbox has sample files in their place, and never the user's own.
        let mut context =
            LiveContext::new(&Policy::default()).map_err(|it| Error::Usage(it.to_string()))?;
        context.set_command(&subject.launch.command);
        subject.launch.roots = context.root_names().into_iter().map(Into::into).collect();
    }
    subject.launch.setup.splice(..0, data_folders(&subject.launch));
    let installer = Installer { limits: subject.limits, stop: &AtomicBool::new(false), out: None };
    let vetted = match &server.request {
        Some(request) => Vetted::package(&subject, request, &installer),
        None => Vetted { subject, ..Vetted::default() },
    };
    vetted.error.map_or(Ok(()), Err)?;
    let launch = &vetted.subject.launch;
    let release =
        vetted.package.unwrap_or_else(|| package::identify(&launch.command, &launch.folder));
    let subject =
        Subject { proxy_files: Some(ProxyFiles::of(launch, state)), ..vetted.subject.clone() };

    let mut needs = Needs::new(launch);
    let exercised = exercise(&subject, time, &mut needs)?;
    let also = if usage.tools.is_empty() { "" } else { " and real use" };
    let source = format!("honest calls ({} replayed){also}", counted(exercised.replayed, "input"));
    let tools = exercised.tools.into_iter().filter(|it| it.is_tool());
    let tools: BTreeMap<_, _> = tools.map(|it| (it.name, it.succeeded > 0)).collect();
    // An earlier release may have had others.
    usage.tools.retain(|name, _| tools.contains_key(name));
    usage.add(Usage { tools, ..Usage::default() });
    Ok(Learned::of(&release, needs, usage, &source))
}

/// The set-up step that makes the folders where the server keeps its data, empty.
fn data_folders(launch: &Launch) -> Option<String> {
    let named = launch.env.keys().cloned().collect();
    let grant =
        Grant::of(&Terms { launch: launch.clone(), named, is_preview: true, ..Terms::default() });
    let folders = grant
        .writes()
        .into_iter()
        .filter_map(|it| if it.is_dir() { Some(it) } else { it.parent() });
    let folders: Vec<_> = folders.filter_map(|it| it.to_str()).collect();
    let words = shlex::try_join(folders.iter().copied()).ok().filter(|_| !folders.is_empty())?;
    Some(format!("mkdir -p {words} || true"))
}
