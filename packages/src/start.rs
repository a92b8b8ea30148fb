//! From a package's name to a command that starts it, with what it wants made up.

use std::path::PathBuf;

use crate::download::Pip;
use agentsan_evidence::Finding;
use agentsan_evidence::proof::Package;
use agentsan_harness::{Error, StartProblem, Subject};
use agentsan_servers::source::bundle::is_bundle;
use agentsan_servers::source::{Ecosystem, Origin, Request};

use crate::bundle;
use crate::first_start::{FirstStart, Offer};
use crate::job::{Installation, Installer};
use crate::manual::Manual;
use crate::pypi::BUILD_OF;
use crate::search::Search;
use crate::vetting::Observation;

/// A server that is ready to be fuzzed, or as much as was seen until it failed.
#[derive(Default)]
pub struct Vetted {
    pub subject: Subject,
    pub package: Option<Package>,
    pub digest: Option<String>,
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

impl Vetted {
    /// Installs the package, and finds out how it starts.
    pub fn package(subject: &Subject, request: &Request, installer: &Installer) -> Self {
        let (mut vetted, starts) = Self::starting(subject, request, installer);
        match FirstStart::end_all(starts, installer) {
            Ok(started) => (vetted.start_up, vetted.offer) = (started.seen, started.offer),
            Err(error) => vetted.error = Some(error),
        }
        vetted
    }

    /// The same, as soon as the server has answered. `start_up` and `offer` are still to come from
    /// the starts.
    pub fn starting(
        subject: &Subject,
        request: &Request,
        installer: &Installer,
    ) -> (Self, Vec<FirstStart>) {
        let (install, mut starts) = (Some(Observation::default()), Vec::new());
        let mut vetted = Self { subject: subject.clone(), install, ..Self::default() };
        vetted.error = vetted.find_start(subject, request, installer, &mut starts).err();
        (vetted, starts)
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
        starts: &mut Vec<FirstStart>,
    ) -> Result<(), Error> {
        let mut request = installer.pin(request)?;
        loop {
            let installed = self.install(&mut request, installer)?;
            let Installation { package, root, failures, .. } = &installed;
            self.package =
                Some(Package { name: request.source.package(), version: package.version.clone() });
            self.digest.clone_from(&installed.digest);
            self.copy = installed.interpreter.is_some().then(|| package.folder.clone());
            self.manual = Manual::of(package);
            request.words = package.settle(request.words);
            let may_go_back = self.may_go_back(&request);
            let mut search = Search::new(given, &installed, installer);
            let tried = search.run(&request, may_go_back)?;
            starts.append(&mut search.starts);
            let is_broken = tried.problem() == Some(StartProblem::Dependency);
            (self.subject, self.assumed) = (tried.subject, tried.assumed);
            let Some(error) = tried.failure else { return Ok(()) };
            if is_broken && may_go_back {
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
                .then(|| format!("\nnote: it was started as `{}`", self.assumed.join(" ")));
            return Err(Error::Start(error.to_string() + &notes.chain(tried).collect::<String>()));
        }
    }

    /// To the dependencies of its release day.
    fn may_go_back(&self, request: &Request) -> bool {
        let has_day = matches!(request.source.origin, Origin::Registry(_) | Origin::Git(_));
        has_day && !self.has_release_day_dependencies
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
        let may_choose =
            request.source.ecosystem == Ecosystem::Pypi && request.selection.python.is_none();
        match outcome.as_ref().err().and_then(|error| Pip::python_wanted_by(&error.to_string())) {
            Some(range) if may_choose => {
                tracing::info!("it asks for Python {range}");
                request.selection.python = Some(range);
                self.install(request, installer)
            }
            // A dependency's newest release may have no wheel for this machine.
            _ if is_build_failure && self.may_go_back(request) => {
                tracing::warn!("it does not install with today's dependencies");
                self.has_release_day_dependencies = true;
                self.install(request, installer).or(outcome)
            }
            _ => outcome,
        }
    }
}
