//! Starts a server as it was shipped, and watches what it does before any call.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use agentsan_evidence::Grade;
use agentsan_evidence::scan::ScanReport;
use agentsan_harness::client::Client;
use agentsan_harness::launch::{Launcher, Options};
use agentsan_harness::{Error, Subject};
use agentsan_sanitizers::secret::SECRET_LEAK;
use serde_json::Value;

use crate::job::{Installation, Installer};
use crate::vetting::{Observation, Vetting};

/// A server has started when nothing has happened for this long.
const QUIET: Duration = Duration::from_secs(1);
const LONGEST_SETTLING: Duration = Duration::from_secs(5);

const LOOK_FOR_STOP_EVERY: Duration = Duration::from_millis(10);

/// It is watched until it is quiet, and the scan need not wait for that.
pub struct FirstStart {
    /// Gets the tools once they are listed, and closes when the watch is over.
    listed: Receiver<Vec<Value>>,
    watch: Option<JoinHandle<Started>>,
    started: Started,
    /// It tried a guess that was dropped, so only what is grave counts.
    pub(crate) is_dropped: bool,
}

#[derive(Default)]
pub struct Started {
    pub seen: Observation,
    pub failure: Option<Error>,
    pub offer: Offer,
}

/// What a server that has started shows of itself.
#[derive(Clone, Default)]
pub struct Offer {
    pub tools: Vec<Value>,
    pub own_code: BTreeSet<PathBuf>,
    pub listens: bool,
    pub has_tokens: bool,
}

impl FirstStart {
    pub fn of_command(subject: &Subject) -> Self {
        Self::begin(subject.clone(), None, Vec::new())
    }

    pub(crate) fn of_package(subject: &Subject, installed: &Installation) -> Self {
        Self::begin(
            subject.clone(),
            Some(installed.root.clone()),
            installed.package.sources.clone(),
        )
    }

    fn begin(subject: Subject, own: Option<PathBuf>, own_code: Vec<PathBuf>) -> Self {
        let (tell, listed) = mpsc::channel();
        let watch = Some(thread::spawn(move || watch_start(&subject, own, &own_code, tell)));
        Self { listed, watch, started: Started::default(), is_dropped: false }
    }

    /// Its tools, or why it did not start.
    pub(crate) fn tools(
        &mut self,
        installer: &Installer,
    ) -> Result<Result<Vec<Value>, Error>, Error> {
        loop {
            installer.unless_stopped()?;
            match self.listed.recv_timeout(LOOK_FOR_STOP_EVERY) {
                Ok(tools) => return Ok(Ok(tools)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        if let Some(watch) = self.watch.take() {
            let lost = |_| Error::Worker("the start-up could not be judged".into());
            self.started = watch.join().map_err(lost)?;
        }
        match self.started.failure.take() {
            Some(error @ (Error::Start(_) | Error::Failed(_))) => Ok(Err(error)),
            Some(error) => Err(error),
            None => Ok(Ok(Vec::new())),
        }
    }

    /// All that the starts showed, with the offer and the failure of the last that counts.
    pub fn end_all(starts: Vec<Self>, installer: &Installer) -> Result<Started, Error> {
        let mut all = Started::default();
        for mut start in starts {
            let mut failure = None;
            while start.watch.is_some() {
                failure = start.tools(installer)?.err();
            }
            let Started { seen, offer, .. } = start.started;
            if start.is_dropped {
                all.seen.add_violations(seen);
            } else {
                all.seen.add(seen);
                (all.offer, all.failure) = (offer, failure);
            }
        }
        Ok(all)
    }
}

fn watch_start(
    subject: &Subject,
    own: Option<PathBuf>,
    own_code: &[PathBuf],
    listed: Sender<Vec<Value>>,
) -> Started {
    let mut launcher = match Launcher::new(&subject.launch, subject.limits) {
        Ok(launcher) => launcher,
        Err(error) => return Started { failure: Some(error), ..Started::default() },
    };
    // What the user's command names may lie anywhere, a temporary folder included.
    let named = launcher
        .spec(Options::AS_SHIPPED)
        .visible
        .into_iter()
        .filter(|it| it.starts_with("/tmp") || it.starts_with("/var/tmp"));
    let mut vetting =
        Vetting::new(ScanReport::START_UP, launcher.scene.clone(), own.as_deref(), named.collect());
    let (mut offer, mut exposed) = (Offer::default(), Vec::new());
    let outcome = Client::start(&mut launcher, Options::AS_SHIPPED).and_then(|mut client| {
        let tools = client.list("tools", "tools/list", "tools", &launcher.limits)?;
        offer.tools = tools.map_err(|cause| client.failure(&launcher, &cause))?;
        launcher.note_code(client.events());
        exposed = client.exposed_at_start(&launcher.scene)?;
        // A scan that was stopped no longer listens.
        let _ = listed.send(offer.tools.clone());
        let (began, quiet) = (Instant::now(), if own.is_some() { QUIET } else { QUIET / 3 });
        while !client.events().is_empty() && began.elapsed() < LONGEST_SETTLING {
            client.events().drain(..).for_each(|event| vetting.see(&event));
            client.session.idle(quiet)?;
        }
        client.events().iter().for_each(|event| vetting.see(event));
        (offer.own_code, offer.has_tokens) = (launcher.own_code.clone(), launcher.scene.has_tokens);
        offer.listens = !client.listeners()?.is_empty();
        Ok(())
    });
    if let Err(Error::Failed(failed)) = &outcome {
        failed.events.iter().for_each(|event| vetting.see(event));
    }

    let urls = subject.launch.command.iter().chain(subject.launch.env.values());
    let urls: Vec<&str> = urls.filter(|it| it.contains("://")).map(String::as_str).collect();
    vetting.disown(own_code);
    let mut seen = vetting.finish(&urls.join(" "));
    // A plain command says nothing of what it is for, and may be a launcher of the user's own.
    for finding in
        seen.findings.iter_mut().filter(|it| own.is_none() && it.rule != SECRET_LEAK.name)
    {
        finding.grade = finding.grade.min(Grade::Warning);
    }
    seen.findings.extend(exposed);
    Started { seen, failure: outcome.err(), offer }
}
