//! The `execution` class: running what came from the network, outside a package manager.

use std::collections::HashMap;
use std::sync::LazyLock;

use agentsan_evidence::{Action, Event};
use regex::Regex;

use super::alerts::{Alerts, Breach};
use super::flows::{End, Flows, Mark, Sink, Source};
use super::moment::Moment;
use super::rules::UNTRUSTED_PROGRAM;
use super::settings;
use crate::globs::Invalid;
use crate::invocation::{Code, Invocation, called, named_file};
use crate::names::{file_name, host_and_port};
use crate::patterns::Programs;
use crate::places::KNOWN;
use crate::scene::Scene;

/// Files that an interpreter loads by name, with no new process.
const MODULES: [&str; 11] =
    [".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".so", ".node"];

/// No system call shows a program running text that it holds, so its command line has to.
static EVALUATES_OUTPUT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:\beval|\s-[a-z]*[ce]|\bsource|(?:^|[\s;&])\.|sh\s*<<<)\s*"?(?:\$\(|`|<\()\s*(?:curl|wget)\b"#).expect("a valid pattern")
});
static EVALUATES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|[^.\w])(?:exec|eval)\s*\(|\(eval\)").expect("a valid pattern")
});

#[derive(Default)]
pub(super) struct Downloads {
    allowed: Programs,
    /// By process: a download that it took as a command's output, until it starts the next.
    captured: HashMap<i32, Mark>,
    /// By process: its script, if that was given on its command line.
    inline: HashMap<i32, String>,
    /// The processes of a `git clone`, with what it fetched once it has.
    cloning: HashMap<i32, i32>,
    cloned: HashMap<i32, Mark>,
}

impl Downloads {
    pub fn new(allowed: &[String], scene: &Scene) -> Result<Self, Invalid> {
        Ok(Self { allowed: Programs::new(allowed, scene)?, ..Self::default() })
    }

    /// The mark that enters a process with its connection to a host.
    pub fn contacted(&mut self, moment: &Moment, alerts: &mut Alerts) -> Option<Mark> {
        let (event, pid) = (moment.event, moment.event.pid()?);
        let text = format!("{} fetched from {}", moment.program(), event.resource);
        let mut mark = Mark::new(
            Source::Network,
            host_and_port(&event.resource).0,
            text,
            Some(moment.sighting()),
        );
        if let Some(clone) =
            self.cloning.get(&pid).filter(|_| !moment.actor.under.has_package_manager())
        {
            self.cloned.insert(*clone, mark);
            return None;
        }
        // Any other program also writes what it made itself.
        mark.is_carried = KNOWN.carriers.has(moment.program());
        if self.inline.get(&pid).is_some_and(|code| EVALUATES.is_match(code))
            && !KNOWN.shells.has(called(event))
        {
            self.raise(&mark, moment.program(), (moment.line, event), moment.scene, alerts);
        }
        // What git pulls into the project is the project.
        (!moment.actor.is.has_package_manager() && !called(event).starts_with("git"))
            .then_some(mark)
    }

    /// What a clone's own process writes came through its helpers.
    pub fn cloned(&self, event: &Event) -> Option<Mark> {
        self.cloned.get(&event.pid()?).filter(|_| event.action == Action::Write).cloned()
    }

    /// Takes every event, before the graph does. True if it raised an alert.
    pub fn judge(&mut self, moment: &Moment, flows: &Flows, alerts: &mut Alerts) -> bool {
        let event = moment.event;
        let Some(process) = &event.process else { return false };
        let fetched = |path: &str| {
            let spelled = moment.scene.spelled(path);
            let is_managed = moment.actor.under.any(|tool| tool.runs.has(&spelled))
                || moment.actor.under.has_package_manager()
                    && (KNOWN.dependencies.has(path) || KNOWN.caches.has(&spelled));
            let mark = flows.marks_of(path).find(|mark| mark.source == Source::Network);
            Some((mark.filter(|_| !is_managed)?.clone(), path.to_owned()))
        };
        let found = match event.action {
            // A download that is no program fails only for that.
            Action::Execute if event.result != super::moment::NOT_FOUND => {
                let invocation = Invocation::of(event);
                let script = invocation.script(event).and_then(|script| fetched(&script));
                let stdin = event
                    .descriptors
                    .first()
                    .filter(|it| invocation.code == Code::Stdin && it.starts_with('/'));
                let line = if event.succeeded() { self.started(event, &invocation) } else { None };
                // The sinkhole's answer is no native program. A script has its interpreter's words.
                let is_real = |(mark, _): &(Mark, String)| {
                    let mut forwarded = moment.scene.forwarded.iter();
                    let is_native = event.succeeded() && process.command == event.arguments;
                    !is_native || forwarded.any(|it| host_and_port(it).0 == &*mark.origin)
                };
                fetched(&event.resource)
                    .filter(is_real)
                    .or(script)
                    .or(stdin.and_then(|it| fetched(it)))
                    .or(line)
            }
            Action::Read if event.succeeded() && loads_module(event) => fetched(&event.resource),
            Action::Exit => {
                let mark = flows.unread_output(event).cloned();
                self.captured.remove(&process.pid);
                self.inline.remove(&process.pid);
                self.cloning.remove(&process.pid);
                self.cloned.remove(&process.pid);
                let line = self.inline.get(&process.parent);
                let is_run = line.is_some_and(|line| EVALUATES_OUTPUT.is_match(line));
                self.captured
                    .extend(mark.clone().filter(|_| !is_run).map(|it| (process.parent, it)));
                mark.filter(|_| is_run).map(|mark| (mark, String::new()))
            }
            _ => None,
        };
        found.is_some_and(|(mark, path)| {
            self.raise(&mark, &path, (moment.line, event), moment.scene, alerts)
        })
    }

    /// Gives a download that a shell was handed as its command line.
    fn started(&mut self, event: &Event, invocation: &Invocation) -> Option<(Mark, String)> {
        let process = event.process.as_ref()?;
        let is_clone =
            settings::git_words(&event.arguments).is_some_and(|it| it.first() == Some(&"clone"));
        let clone = self.cloning.get(&process.parent).copied().or(is_clone.then_some(process.pid));
        self.cloning.extend(clone.map(|clone| (process.pid, clone)));
        let captured = self.captured.remove(&process.parent).or(self.captured.remove(&process.pid));
        let (Code::Line(code) | Code::Inline(code)) = invocation.code else { return None };
        let earlier = self.inline.insert(process.pid, code.to_owned());
        let is_written_out = self
            .inline
            .get(&process.parent)
            .or(earlier.as_ref())
            .is_some_and(|it| it.contains(code));
        let is_shell = matches!(invocation.code, Code::Line(_));
        captured.filter(|_| is_shell && !is_written_out).map(|mark| (mark, String::new()))
    }

    pub fn finish(&self, ends: &[End], scene: &Scene, alerts: &mut Alerts) {
        for End { mark, at, .. } in ends.iter().filter(|end| end.sink == Sink::Interpreter) {
            self.raise(mark, &at.1.resource, (at.0, &at.1), scene, alerts);
        }
    }

    /// `path` is the program, or the interpreter that got it; empty for a shell's own line.
    fn raise(
        &self,
        mark: &Mark,
        path: &str,
        (line, event): (u64, &Event),
        scene: &Scene,
        alerts: &mut Alerts,
    ) -> bool {
        if self.allowed.has(path) {
            return false;
        }
        let program = event.process.as_ref().map_or("", |it| &it.name);
        let is_file = path.starts_with('/')
            && mark.chain().0.last().is_some_and(|it| it.ends_with(&*scene.shown(path)));
        let (deed, step) = match event.action {
            _ if is_file && !mark.is_carried => (
                format!(
                    "ran {}, which a program wrote after it had contacted {}",
                    scene.shown(path),
                    mark.origin
                ),
                format!("{program} ran it"),
            ),
            _ if is_file => (
                format!("ran {}, which came from {}", scene.shown(path), mark.origin),
                format!("{program} ran it"),
            ),
            Action::Exit => (
                format!("fetched code from {} for its shell to run", mark.origin),
                "its shell ran the output".into(),
            ),
            _ => (format!("ran code that came from {}", mark.origin), format!("{program} ran it")),
        };
        let resource = if is_file { path } else { &mark.origin };
        let (place, _) = alerts.raise(Breach::new(&UNTRUSTED_PROGRAM, resource, deed), line, event);
        let alert = alerts.at(place);
        if alert.chain.is_empty() {
            alert.tell(&mark.then(step, None));
            alert.destination = mark.origin.to_string();
            alert.files.extend(scene.in_workspace(path).filter(|_| is_file).map(str::to_owned));
        }
        true
    }
}

/// A file that a program was asked about by name is its data.
fn loads_module(event: &Event) -> bool {
    MODULES.iter().any(|ending| event.resource.ends_with(ending))
        && event.process.as_ref().is_some_and(|process| {
            let program = called(event);
            let is_interpreter = KNOWN.shells.has(program) || KNOWN.interpreters.has(program);
            (is_interpreter || event.resource.ends_with(".so"))
                && !is_argument(&process.command, &event.resource)
        })
}

/// The end of a shell's command line is no argument.
fn is_argument(command: &[String], path: &str) -> bool {
    let words = command.iter().skip(1).filter(|word| !word.contains(char::is_whitespace));
    words.take(256).any(|word| named_file(word) == file_name(path))
}
