//! From a package's name to a command that starts it, with what it wants made up.

use std::path::{Path, PathBuf};

use agentsan_evidence::proof::Package;
use agentsan_evidence::{Finding, Launch};
use agentsan_harness::StartProblem;
use agentsan_harness::{Error, Subject};
use agentsan_sandbox::view::View;
use agentsan_sanitizers::redact;
use agentsan_servers::download::Pip;
use agentsan_servers::made_up::MADE_UP;
use agentsan_servers::server_json;
use agentsan_servers::source::bundle::is_bundle;
use agentsan_servers::source::{Ecosystem, Origin, Request, Words};

use crate::assumptions::{Assumed, Guesser};
use crate::bundle;
use crate::first_start::{FirstStart, Offer};
use crate::job::{Installation, Installer};
use crate::manual::Manual;
use crate::pypi::BUILD_OF;
use crate::vetting::Observation;

const MOST_STARTS: usize = 8;

/// A server that is ready to be fuzzed, or as much as was seen until it failed.
#[derive(Default)]
pub struct Vetted {
    pub subject: Subject,
    pub package: Option<Package>,
    /// Where we installed the package.
    pub copy: Option<PathBuf>,
    pub install: Option<Observation>,
    pub start_up: Observation,
    /// A command that gives it what was made up, if anything was.
    pub assumed: Vec<String>,
    pub has_release_day_dependencies: bool,
    pub offer: Offer,
    pub manual: Manual,
    pub error: Option<Error>,
}

/// One installation, and what the user said of how it starts.
struct Trial<'a> {
    given: &'a Subject,
    request: &'a Request,
    installed: &'a Installation,
    installer: &'a Installer<'a>,
}

impl Vetted {
    /// Installs the package, and finds out how it starts.
    pub fn package(subject: &Subject, request: &Request, installer: &Installer) -> Self {
        let install = Some(Observation::default());
        let mut vetted = Self { subject: subject.clone(), install, ..Self::default() };
        vetted.error = vetted.find_start(subject, request, installer).err();
        vetted
    }

    /// The same for a subject whose command asks for a package, as a stored one may.
    pub fn stored(subject: &mut Subject, installer: &Installer) -> Result<Option<Self>, Error> {
        let request =
            Request::unless_installed(&mut subject.launch.command, &subject.launch.folder);
        Ok(request.map_err(Error::Usage)?.map(|it| Self::package(subject, &it, installer)))
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        let all = self.install.iter().chain([&self.start_up]).flat_map(|it| &it.findings);
        all.filter(|finding| !self.subject.policy.suppresses(finding))
    }

    fn find_start(
        &mut self,
        given: &Subject,
        request: &Request,
        installer: &Installer,
    ) -> Result<(), Error> {
        let mut request = installer.pin(request)?;
        loop {
            let installed = self.install(&mut request, installer)?;
            let Installation { package, root, failures, .. } = &installed;
            self.package =
                Some(Package { name: request.source.label(), version: package.version.clone() });
            self.copy = installed.interpreter.is_some().then(|| package.folder.clone());
            self.manual = Manual::of(package);
            request.words = package.settle(request.words);
            let trial = Trial { given, request: &request, installed: &installed, installer };
            let Err(error) = self.search(&trial)? else { return Ok(()) };
            let is_release = matches!(request.source.origin, Origin::Registry(_));
            if problem_of(&error) == StartProblem::Dependency
                && is_release
                && !self.has_release_day_dependencies
            {
                tracing::warn!("it does not start with today's dependencies");
                self.has_release_day_dependencies = true;
                continue;
            }
            let again = format!(
                "\nnote: to install it again, delete {}",
                root.parent().unwrap_or(root).display()
            );
            let notes = failures.iter().take(3).map(|failure| format!("\nnote: {failure}"));
            let notes = notes.chain((!failures.is_empty()).then_some(again));
            let tried = (!self.assumed.is_empty())
                .then(|| format!("\nnote: the last try was `{}`", self.assumed.join(" ")));
            return Err(Error::Start(error.to_string() + &notes.chain(tried).collect::<String>()));
        }
    }

    /// With the Python that the package asks for, unless the command names one.
    fn install(
        &mut self,
        request: &mut Request,
        installer: &Installer,
    ) -> Result<Installation, Error> {
        let seen = self.install.get_or_insert_default();
        if let Origin::Archive(file) = &request.source.origin
            && is_bundle(file)
        {
            return bundle::install(installer, file, request, seen);
        }
        let outcome = installer.install(request, self.has_release_day_dependencies, seen);
        let is_build_failure =
            matches!(&outcome, Err(Error::Start(why)) if why.starts_with(BUILD_OF));
        let is_release = matches!(request.source.origin, Origin::Registry(_));
        let may_choose =
            request.source.ecosystem == Ecosystem::Pypi && request.selection.python.is_none();
        match outcome.as_ref().err().and_then(|error| Pip::python_wanted_by(&error.to_string())) {
            Some(range) if may_choose => {
                tracing::info!("it asks for Python {range}");
                request.selection.python = Some(range);
                self.install(request, installer)
            }
            // A dependency's newest release may have no wheel for this machine.
            _ if is_build_failure && is_release && !self.has_release_day_dependencies => {
                tracing::warn!("it does not install with today's dependencies");
                self.has_release_day_dependencies = true;
                self.install(request, installer).or(outcome)
            }
            _ => outcome,
        }
    }

    /// Starts it as it was asked for, then with what it says that it lacks, and then with what gives
    /// it more to test. The inner error is why it does not start.
    fn search(&mut self, trial: &Trial) -> Result<Result<(), Error>, Error> {
        let mut guesser =
            Guesser::new(&trial.installed.package, trial.request, &trial.given.launch);
        let mut assumed = Assumed::default();
        let mut outcome = self.start(trial, &assumed)?;
        for _ in 1..MOST_STARTS {
            let Err(error) = &outcome else { break };
            let said = if let Error::Failed(failed) = error { failed.stderr.as_str() } else { "" };
            let Some(next) = guesser.after_failure(&assumed, said) else { break };
            assumed = next;
            outcome = self.start(trial, &assumed)?;
        }
        self.offer = match outcome {
            Ok(offer) => offer,
            Err(error) => return Ok(Err(error)),
        };
        while let Some((richer, least_tools)) = guesser.for_more_reach(&assumed, &self.offer.tools)
        {
            let before = self.start_up.clone();
            match self.start(trial, &richer)? {
                Ok(more) if more.tools.len() >= least_tools => {
                    (assumed, self.offer) = (richer, more)
                }
                // What a guess that we drop made it do is a finding only if it is grave.
                _ => self.start_up.keep_only_violations_since(before),
            }
        }
        self.settle(trial, &assumed).map(Ok)
    }

    fn start(&mut self, trial: &Trial, assumed: &Assumed) -> Result<Result<Offer, Error>, Error> {
        self.settle(trial, assumed)?;
        let started =
            FirstStart::of_package(&self.subject, trial.installed).end(trial.installer)?;
        self.start_up.add(started.seen);
        Ok(started.failure.map_or(Ok(started.offer), Err))
    }

    fn settle(&mut self, trial: &Trial, assumed: &Assumed) -> Result<(), Error> {
        let (mut given, mut request) = (trial.given.clone(), trial.request.clone());
        given.launch.env.extend(assumed.env.clone());
        request.words.all_mut().extend(assumed.arguments.iter().cloned());
        self.subject = subject_for(&given, &mut request, trial.installed)?;
        self.assumed = match &self.subject.portable {
            Some(launch) if *assumed != Assumed::default() => command_for(launch),
            _ => Vec::new(),
        };
        Ok(())
    }
}

fn problem_of(error: &Error) -> StartProblem {
    if let Error::Failed(failed) = error { failed.problem() } else { StartProblem::Other }
}

fn command_for(launch: &Launch) -> Vec<String> {
    let env =
        launch.env.iter().flat_map(|(name, value)| ["--env".into(), format!("{name}={value}")]);
    let url = launch.url.iter().flat_map(|url| ["--url".into(), url.clone()]);
    let words =
        ["agentsan".into(), "scan".into()].into_iter().chain(env).chain(url).chain(["--".into()]);
    let shown =
        |word: String| if word.contains(MADE_UP) { word } else { redact(&word).into_owned() };
    words.chain(launch.command.iter().cloned()).map(shown).collect()
}

/// Fills in the request's arguments from the package's `server.json`, if it has none.
fn subject_for(
    given: &Subject,
    request: &mut Request,
    installed: &Installation,
) -> Result<Subject, Error> {
    let Installation { package, root, interpreter, .. } = installed;
    let mut portable = given.launch.clone();
    // A broken file is no reason not to scan.
    let listings =
        server_json::read(&package.folder.join(server_json::FILE_NAME)).unwrap_or_default();
    if let Some(listing) =
        listings.into_iter().find(|it| it.source.label() == request.source.label())
    {
        portable.env = listing.env.into_iter().chain(portable.env).collect();
        if request.words.all().is_empty() {
            request.words = Words::Arguments(listing.arguments);
            portable.url = portable.url.or(listing.url);
        }
    }
    portable.command = request.to_command();

    let command = package.command(&request.words).map_err(Error::Usage)?;
    let mut launch = Launch { command, ..portable.clone() };
    launch.env = package.env.clone().into_iter().chain(launch.env).collect();
    if matches!((&request.source.origin, &request.words), (Origin::Folder(_), Words::Command(_))) {
        launch.folder.clone_from(&package.folder);
    }
    if let Some(interpreter) = interpreter {
        let mut view = View::new();
        view.add_program(interpreter);
        let rest = launch.env.remove("PATH").unwrap_or_else(|| view.search_path());
        let first = [&package.bin, interpreter.parent().unwrap_or(interpreter)].map(Path::display);
        launch.env.insert("PATH".into(), format!("{}:{}:{rest}", first[0], first[1]));
        launch.mounts.push(root.clone());
    }
    Ok(Subject { launch, portable: Some(portable), ..given.clone() })
}
