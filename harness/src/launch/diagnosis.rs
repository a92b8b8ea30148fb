//! Explains a failed start in terms of what the sandbox kept from the server.

use std::collections::BTreeSet;
use std::path::Path;

use agentsan_evidence::hosts::split_port;
use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::{Action, Event};
use agentsan_sandbox::view::View;
use rustix::io::Errno;

use super::launcher::Launcher;
use crate::start_problem::StartProblem;

const STDERR_LINES: usize = 15;
const MOST_PATHS: usize = 3;

pub fn explain_failure(launcher: &Launcher, cause: &str, stderr: &str, events: &[Event]) -> String {
    let mut text = cause.to_owned();
    text += &match last_lines(stderr) {
        lines if lines.is_empty() => "\nit wrote nothing to stderr".into(),
        lines => format!("\nthe end of its stderr:{lines}"),
    };
    let mentioned = stderr.split(|c: char| c.is_whitespace() || "'\"`,()".contains(c));
    let mentioned = mentioned.filter(|word| !word.contains("://")).flat_map(|word| word.split(':'));
    let is_hidden = |path: &&str| hides(launcher, Path::new(path));
    let help = launcher.advice().or_else(|| lacking_program(launcher, stderr)).or_else(|| {
        match StartProblem::of(stderr) {
            // It has its argument, and can't see what that names.
            StartProblem::Argument if mentioned.clone().any(|path| is_hidden(&path)) => None,
            // What it was seen to ask for outweighs the words of its error.
            StartProblem::Argument if hosts(events).any(|host| stderr.contains(host)) => None,
            problem => problem.help(),
        }
    });
    let help = help.or_else(|| lacking_host(events));
    text.extend(help.map(|help| format!("\nhelp: {help}")));

    let failed_with = |errno: Errno| {
        let failed = events
            .iter()
            .rev()
            .filter(move |event| event.result == -i64::from(errno.raw_os_error()));
        failed
            .filter(|event| matches!(event.action, Action::Read | Action::Execute))
            .map(|event| event.resource.as_str())
    };
    for path in first_few(mentioned.chain(failed_with(Errno::NOENT)).filter(is_hidden)) {
        text +=
            &format!("\nnote: {path} exists, but the sandbox hides it; `--mount` shows a folder");
    }
    for path in
        first_few(failed_with(Errno::ACCESS).filter(|path| launcher.view.shows(Path::new(path))))
    {
        text += &format!(
            "\nnote: the sandbox's user may not open {path}; under root that user is `nobody`"
        );
    }
    text
}

fn lacking_program(launcher: &Launcher, stderr: &str) -> Option<String> {
    let name = launcher.lacks_at_start.iter().rfind(|it| stderr.contains(it.as_str()))?;
    let step = which::which(name).map_or("install it".into(), |program| {
        // A script needs its libraries and its interpreter too.
        let mut needed = View::new();
        needed.add_program(&program);
        let is_top = |it: &Path| !it.ancestors().skip(1).any(|up| needed.shown().contains(up));
        let hidden = needed.shown().iter().filter(|it| is_top(it) && !launcher.view.shows(it));
        let folders = hidden.map(|it| if it.is_dir() { &**it } else { it.parent().unwrap_or(it) });
        let flags = BTreeSet::from_iter(folders.map(|it| format!("--mount {}", it.display())));
        format!("add `{}`", Vec::from_iter(flags).join(" "))
    });
    Some(printable(&format!("it needs the real `{name}` to start: {step}")))
}

/// Those that it sent a request to, without their ports.
fn hosts(events: &[Event]) -> impl Iterator<Item = &str> {
    let requests = events.iter().filter(|it| it.action == Action::Request);
    requests.filter_map(|it| Some(split_port(&it.resource)?.0))
}

fn lacking_host(events: &[Event]) -> Option<String> {
    let host = hosts(events).last()?;
    Some(printable(&format!(
        "it asked {host}, and the sandbox has no network. Fetch what it needs beforehand and show that \
         with `--mount`, or start a mock with `setup` in agentsan.toml"
    )))
}

fn hides(launcher: &Launcher, path: &Path) -> bool {
    let is_kernel =
        ["/proc", "/sys", "/dev", "/run", "/var"].iter().any(|folder| path.starts_with(folder));
    path.is_absolute()
        && !is_kernel
        && launcher.image.is_none()
        && path.exists()
        && !launcher.view.overlaps(path)
        && !launcher.scene.holds(path)
}

/// The end of a program's output, quoted, each line after a line break.
pub fn last_lines(output: &str) -> String {
    let lines: Vec<&str> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(STDERR_LINES)..];
    last.iter().map(|line| format!("\n  | {}", printable(&clipped(line, 300)))).collect()
}

fn first_few<'a>(paths: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    paths.filter(|path| seen.insert(*path)).take(MOST_PATHS).map(printable).collect()
}
