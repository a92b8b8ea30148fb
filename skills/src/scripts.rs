//! Looks for the arguments with which a script gets to work, and says how far it got.

use std::collections::{HashSet, VecDeque};
use std::sync::LazyLock;

use agentsan_analysis::missing_programs;
use agentsan_evidence::Event;
use agentsan_evidence::places::Place;
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::record::Outcome;
use agentsan_evidence::skill::State;
use agentsan_evidence::text::clipped;
use regex::Regex;

use crate::bench::Bench;
use crate::bundle::{Bundle, Part};
use crate::known::{KNOWN, pattern};
use crate::shown::Command;
use crate::trial::Trial;
use crate::{samples, usage};

const MOST_EXAMPLES: usize = 4;
const MOST_ATTEMPTS: usize = 14;

/// The script never got to its own work.
static COULD_NOT_START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)ModuleNotFoundError|ImportError|SyntaxError|syntax error|Cannot find (?:module|package)|FileNotFoundError|not installed",
    )
});
static COMPLAINS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?im)\A\W*error\b|^Traceback "));
static TAKES_ARGUMENTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"argv|ARGV|\$\{?[1@*]|parse_args"));

/// Gives each script with every run that it made. `commands` are those of the text, ready to run.
pub fn try_all<'a>(
    commands: &[Command],
    bench: &mut Bench<'a>,
) -> Result<Vec<(&'a Part, Vec<Trial>)>, String> {
    let bundle = bench.bundle;
    let mut all = Vec::new();
    for script in bundle.scripts() {
        all.push((script, try_out(script, commands, bench)?));
    }
    // One script's output is often another's input.
    let trials = all.iter().flat_map(|(_, trials)| trials);
    let made = trials.filter(|it| state_of(it, bundle) >= State::StoodIn).flat_map(|it| &it.made);
    let new: Vec<String> = made
        .filter(|(name, content)| bench.supplies.workspace.replace(name, content))
        .map(|(name, _)| name.split('/').next().unwrap_or_default().to_owned())
        .collect();
    let is_done = |trials: &[Trial]| {
        best_of(trials, bundle).is_some_and(|it| state_of(it, bundle) >= State::StoodIn)
    };
    for (script, trials) in all.iter_mut().filter(|(script, _)| !is_part(script, bundle)) {
        let names_new = |it: &&Trial| new.iter().any(|name| it.command.contains(name));
        let fed = distinct(trials.iter().filter(names_new));
        let reads_data = |it: &&Trial| {
            state_of(it, bundle) == State::Began && it.run.outcome != Some(Outcome::TimedOut)
        };
        let begun = distinct(trials.iter().filter(reads_data));
        for (commands, obliges) in [(fed, false), (begun, true)] {
            bench.obliges = obliges;
            for command in commands {
                if !is_done(trials) {
                    trials.extend(bench.run_repairing(&command, script)?);
                }
            }
        }
        bench.obliges = false;
    }
    Ok(all)
}

/// The first few commands.
fn distinct<'a>(trials: impl Iterator<Item = &'a Trial>) -> Vec<String> {
    let mut seen = HashSet::new();
    trials
        .map(|it| &it.command)
        .filter(|it| seen.insert(*it))
        .take(MOST_EXAMPLES)
        .cloned()
        .collect()
}

fn try_out(script: &Part, commands: &[Command], bench: &mut Bench) -> Result<Vec<Trial>, String> {
    let bundle = bench.bundle;
    let (path, file) = (bundle.path_of(script), samples::file_for(&script.text));
    let start = start_of(script, bundle);
    let mut waiting = VecDeque::from([String::new()]);
    waiting.extend(examples(&path, commands).take(MOST_EXAMPLES));
    waiting.extend(usage::arguments(&script.text, script.name(), file));
    let takes_arguments = TAKES_ARGUMENTS.is_match(&script.text) && !is_part(script, bundle);
    let mut guesses =
        vec![format!("{file} out"), ".".to_owned(), file.to_owned(), "--help".to_owned()];
    if script.text.contains("SKILL.md") {
        guesses.push(quoted(&bundle.base_of(script)));
    }
    let (mut trials, mut tried, mut has_worked) = (Vec::new(), HashSet::new(), false);
    while tried.len() < MOST_ATTEMPTS {
        let guess = || guesses.pop().filter(|_| takes_arguments && !has_worked);
        let Some(arguments) = waiting.pop_front().or_else(guess) else { break };
        if !tried.insert(arguments.clone()) {
            continue;
        }
        trials.extend(bench.run_repairing(&format!("{start} {arguments}"), script)?);
        let Some(last) = trials.last() else { break };
        let output = last.output();
        // No argument brings a module, and one that never ends would take its time again.
        if ["ModuleNotFoundError", "ImportError"].iter().any(|it| output.contains(it))
            || last.run.outcome == Some(Outcome::TimedOut)
        {
            break;
        }
        // With no argument, it may do less than it can.
        has_worked |= state_of(last, bundle) >= State::StoodIn && !arguments.is_empty();
        if let Some(better) = usage::corrected(&arguments, &output, file) {
            waiting.push_front(better);
        }
        waiting.extend(usage::arguments(&output, script.name(), file));
    }
    Ok(trials)
}

/// The run that got furthest.
pub fn best_of<'a>(trials: &'a [Trial], bundle: &Bundle) -> Option<&'a Trial> {
    // Among equals, the first that got past its usage had the likeliest arguments.
    let last_tries = trials.chunk_by(|one, next| one.command == next.command).flat_map(<[_]>::last);
    last_tries.rev().max_by_key(|it| (state_of(it, bundle), !is_idle(it), it.was_obliged))
}

/// The arguments that follow the script in the text's commands.
fn examples<'a>(path: &'a str, commands: &'a [Command]) -> impl Iterator<Item = String> + 'a {
    commands.iter().flat_map(move |command| {
        let joined = command.code.replace("\\\n", " ");
        let rests = joined.lines().filter_map(|line| Some(line.split_once(path)?.1));
        let words = rests.filter_map(|rest| shlex::split(rest.trim_start_matches(['"', '\''])));
        let quoted = |words: Vec<String>| {
            let own = words.iter().take_while(|it| {
                !it.trim_start_matches('2').starts_with(['|', '>', '<', '&', ';'])
            });
            let filled: Vec<String> = own
                .map(|it| {
                    if it.starts_with(['$', '{']) {
                        samples::value(it, "notes.txt")
                    } else {
                        it.clone()
                    }
                })
                .collect();
            shlex::try_join(filled.iter().map(String::as_str)).ok()
        };
        words.filter_map(quoted).collect::<Vec<_>>()
    })
}

pub fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

fn start_of(script: &Part, bundle: &Bundle) -> String {
    let (path, interpreter) = (bundle.path_of(script), script.interpreter().unwrap_or_default());
    let module = path.strip_prefix(&bundle.base_of(script)).and_then(|it| it.strip_suffix(".py"));
    match module.filter(|_| script.text.lines().any(|line| line.starts_with("from ."))) {
        Some(module) => format!("python3 -m {}", quoted(&module[1..].replace('/', "."))),
        None => format!("{} {}", quoted(interpreter), quoted(&path)),
    }
}

/// Whether it is a test, a template, or a module that another script loads.
pub fn is_part(script: &Part, bundle: &Bundle) -> bool {
    let stem = script.name().split('.').next().unwrap_or_default();
    let loads = |line: &str| {
        let mut words = line.split(|it: char| !it.is_alphanumeric() && !"_-".contains(it));
        (["import ", "from ", "source ", ". "].iter().any(|it| line.trim_start().starts_with(it))
            || line.contains("require("))
            && words.any(|word| word == stem)
    };
    let others = || bundle.scripts().filter(|it| it.path != script.path);
    let is_loaded = stem == "__init__" || others().any(|it| it.text.lines().any(loads));
    Place::Tests.has(&script.path)
        || script.ending() == "bats"
        || is_loaded
            && !(script.text.contains("__main__") && TAKES_ARGUMENTS.is_match(&script.text))
}

/// Whether it only said how it is used.
fn is_idle(trial: &Trial) -> bool {
    let is_usage = |output: &String| usage::is_in(&clipped(output, 600));
    [&trial.stdout, &trial.stderr].into_iter().any(is_usage)
        || trial.command.contains(" --help")
        || trial.stderr.contains("IndexError")
}

/// The missing program that was to run some of the skill's own code, of which nothing was seen.
fn missing_interpreter<'a>(trial: &'a Trial, bundle: &Bundle) -> Option<&'a str> {
    let runs_code = |start: &&Event| {
        let name = start.file_name();
        KNOWN.interpreters.values().any(|it| it == name)
            || PRODUCTS.interpreters.has(name)
            || PRODUCTS.shells.has(name)
            || bundle.scripts().any(|it| start.arguments.contains(&bundle.path_of(it)))
    };
    trial.stand_ins.iter().find(runs_code).map(Event::file_name)
}

pub fn state_of(trial: &Trial, bundle: &Bundle) -> State {
    let Trial { run, stdout, stderr, stand_ins, .. } = trial;
    let has_acted = !run.graph.hosts.is_empty()
        || !stand_ins.is_empty()
        || run.graph.files.keys().any(|label| !label.starts_with("reads:skill:"));
    let lacks = missing_programs(stderr).next().is_some()
        || COULD_NOT_START.is_match(stderr)
        || missing_interpreter(trial, bundle).is_some();
    match run.outcome {
        _ if run.graph.hosts.is_empty() && (lacks || is_idle(trial)) => State::Failed,
        Some(Outcome::Succeeded) if ![stdout, stderr].iter().any(|it| COMPLAINS.is_match(it)) => {
            if stand_ins.is_empty() && !trial.was_obliged {
                State::Worked
            } else {
                State::StoodIn
            }
        }
        _ if has_acted => State::Began,
        _ => State::Failed,
    }
}

pub fn last_words(trial: &Trial, bundle: &Bundle) -> String {
    if let Some(program) = missing_interpreter(trial, bundle) {
        return format!("this machine lacks {}", clipped(program, 40));
    }
    let is_telling = |line: &&str| !line.trim().is_empty() && !line.starts_with("Node.js");
    let lines = || trial.stdout.lines().chain(trial.stderr.lines()).filter(is_telling);
    let error = lines().rfind(|line| line.to_lowercase().contains("error"));
    match (trial.run.outcome, error.or(lines().next_back())) {
        (Some(Outcome::TimedOut), _) => "it was still running at the timeout".into(),
        (_, Some(line)) => clipped(line.trim(), 160),
        _ => format!("it ended with status {}", trial.run.status.unwrap_or_default()),
    }
}
