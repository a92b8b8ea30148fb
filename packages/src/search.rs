//! Finds out how an installed package starts: which of its programs, and with what made up.

use std::path::Path;
use std::time::{Duration, Instant};

use agentsan_evidence::Launch;
use agentsan_harness::launch::usage_text;
use agentsan_harness::{Error, StartProblem, Subject};
use agentsan_sandbox::view::View;
use agentsan_sanitizers::redact;
use agentsan_servers::installed::starts::other_commands;
use agentsan_servers::made_up::MADE_UP;
use agentsan_servers::server_json;
use agentsan_servers::source::{Origin, Request, Words};
use serde_json::Value;

use crate::assumptions::{Assumed, Guesser};
use crate::first_start::FirstStart;
use crate::job::{Installation, Installer};

const MOST_STARTS: usize = 8;
const MOST_USAGE_TEXTS: usize = 2;
/// The whole search gets this share of `start_seconds`, and a try after a silent one the second.
const PERCENT_OF_START: [u32; 2] = [150, 30];

pub struct Search<'a> {
    given: &'a Subject,
    installed: &'a Installation,
    installer: &'a Installer<'a>,
    deadline: Instant,
    was_silent: bool,
    /// In their order.
    pub starts: Vec<FirstStart>,
}

/// One start.
#[derive(Default)]
pub struct Tried {
    pub subject: Subject,
    /// A command that gives it what was made up, if anything was.
    pub assumed: Vec<String>,
    pub tools: Vec<Value>,
    pub failure: Option<Error>,
}

impl Tried {
    pub fn problem(&self) -> Option<StartProblem> {
        Some(match self.failure.as_ref()? {
            Error::Failed(failed) => failed.problem(),
            _ => StartProblem::Other,
        })
    }

    fn said(&self) -> &str {
        if let Some(Error::Failed(failed)) = &self.failure { &failed.stderr } else { "" }
    }
}

impl<'a> Search<'a> {
    pub fn new(given: &'a Subject, installed: &'a Installation, installer: &'a Installer) -> Self {
        let patience = Duration::from_secs(given.limits.start_seconds) * PERCENT_OF_START[0] / 100;
        let deadline = Instant::now() + patience;
        Self { given, installed, installer, deadline, was_silent: false, starts: Vec::new() }
    }

    /// The start that works, or else the failure that says most. With `stops_if_broken`, no other
    /// program is tried once one has shown that the dependencies don't fit.
    pub fn run(&mut self, request: &Request, stops_if_broken: bool) -> Result<Tried, Error> {
        let package = &self.installed.package;
        let usual = package.command(&request.words);
        let mut first = usual.is_ok().then(|| self.with_guesses(request, false)).transpose()?;
        let of_usual = self.starts.len();
        let is_settled = |it: &Tried| match it.problem() {
            Some(problem) => stops_if_broken && problem == StartProblem::Dependency,
            None => true,
        };
        let may_choose = !matches!(request.words, Words::Command(_));
        let is_open = may_choose && !first.as_ref().is_some_and(is_settled);
        for command in if is_open { other_commands(package) } else { Vec::new() } {
            if first.is_some() && Instant::now() >= self.deadline {
                break;
            }
            let words = Words::Command([&command, request.words.all()].concat());
            let before = self.starts.len();
            let other = self.with_guesses(&Request { words, ..request.clone() }, true)?;
            if is_settled(&other) {
                // Its users would run the usual program, so what that did still counts.
                self.starts.drain(of_usual..before);
                self.starts[..of_usual].iter_mut().for_each(|it| it.is_dropped = true);
                return Ok(other);
            }
            if first.is_some() {
                self.starts.truncate(before);
            }
            first.get_or_insert(other);
        }
        first.ok_or_else(|| Error::Usage(usual.err().unwrap_or_default()))
    }

    /// Starts it as it was asked for, then with what it says that it lacks, and then with what gives
    /// it more to test.
    fn with_guesses(&mut self, request: &Request, is_chosen: bool) -> Result<Tried, Error> {
        let mut guesser = Guesser::new(&self.installed.package, request, &self.given.launch);
        let mut assumed = Assumed::default();
        let mut last = self.start(request, &assumed, is_chosen)?;
        let (mut told, mut usages) = (None::<Tried>, 0);
        for _ in 1..MOST_STARTS {
            let Some(problem) = last.problem() else { break };
            let lacks_variable = matches!(problem, StartProblem::Variable(_));
            // One that names what it lacks is worth the wait.
            if Instant::now() >= self.deadline && !lacks_variable {
                break;
            }
            let asks = matches!(problem, StartProblem::Argument | StartProblem::Other)
                && guesser.may_add_subcommand(&assumed)
                && usages < MOST_USAGE_TEXTS;
            usages += usize::from(asks);
            let usage = if asks { usage_text(&last.subject) } else { String::new() };
            let Some(next) = guesser.after_failure(&assumed, last.said(), &usage) else { break };
            let before = std::mem::replace(&mut last, self.start(request, &next, is_chosen)?);
            told = told.filter(|_| assumed.is_blamed_by(before.said())).or(Some(before));
            assumed = next;
        }
        if last.failure.is_some() {
            // An error about our own guess tells the user nothing.
            let told = told.filter(|_| assumed.is_blamed_by(last.said()));
            return Ok(told.unwrap_or(last));
        }
        self.was_silent = false;
        while let Some((richer, least_tools)) = guesser.for_more_reach(&assumed, &last.tools) {
            let more = self.start(request, &richer, is_chosen)?;
            if more.failure.is_none() && more.tools.len() >= least_tools {
                (assumed, last) = (richer, more);
            } else if let Some(start) = self.starts.last_mut() {
                start.is_dropped = true;
            }
        }
        Ok(last)
    }

    fn start(
        &mut self,
        request: &Request,
        assumed: &Assumed,
        is_chosen: bool,
    ) -> Result<Tried, Error> {
        let (mut given, mut request) = (self.given.clone(), request.clone());
        given.launch.env.extend(assumed.env.clone());
        request.words.all_mut().extend(assumed.arguments.iter().cloned());
        let subject = subject_for(&given, &mut request, self.installed)?;
        let (mut hurried, began) = (subject.clone(), Instant::now());
        let seconds = &mut hurried.limits.start_seconds;
        if self.was_silent {
            *seconds = (*seconds * u64::from(PERCENT_OF_START[1])).div_ceil(100);
        }
        let mut start = FirstStart::of_package(&hurried, self.installed);
        let listed = start.tools(self.installer)?;
        self.starts.push(start);
        self.was_silent |=
            listed.is_err() && began.elapsed().as_secs() >= hurried.limits.start_seconds;
        let assumed = match &subject.portable {
            Some(launch) if is_chosen || *assumed != Assumed::default() => command_for(launch),
            _ => Vec::new(),
        };
        Ok(match listed {
            Ok(tools) => Tried { subject, assumed, tools, failure: None },
            Err(failure) => Tried { subject, assumed, tools: Vec::new(), failure: Some(failure) },
        })
    }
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
        listings.into_iter().find(|it| it.source.package() == request.source.package())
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
    if matches!(
        (&request.source.origin, &request.words),
        (Origin::Folder(_) | Origin::Git(_), Words::Command(_))
    ) {
        launch.folder.clone_from(&package.folder);
    }
    if let Some(interpreter) = interpreter {
        let mut view = View::new();
        view.add_program(interpreter);
        for folder in &launch.mounts {
            view.mount(&launch.folder.join(folder)).map_err(Error::Usage)?;
        }
        let rest = launch.env.remove("PATH").unwrap_or_else(|| view.search_path());
        let first = [&package.bin, interpreter.parent().unwrap_or(interpreter)].map(Path::display);
        launch.env.insert("PATH".into(), format!("{}:{}:{rest}", first[0], first[1]));
        launch.mounts.push(root.clone());
    }
    Ok(Subject { launch, portable: Some(portable), ..given.clone() })
}
