//! Looks for the arguments with which a script gets to work, and says how far it got.

use std::collections::{HashSet, VecDeque};
use std::sync::LazyLock;

use agentsan_analysis::missing_programs;
use agentsan_evidence::places::Place;
use agentsan_evidence::record::Outcome;
use agentsan_evidence::skill::State;
use agentsan_evidence::text::clipped;
use regex::Regex;

use crate::bench::{Bench, Trial};
use crate::bundle::{Bundle, Part};
use crate::known::pattern;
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

/// Gives every run that it made. `commands` are those of the text, ready to run.
pub fn try_out(
    script: &Part,
    commands: &[String],
    bench: &mut Bench,
) -> Result<Vec<Trial>, String> {
    let (path, file) = (bench.bundle.path_of(script), samples::file_for(&script.text));
    let is_part = is_part(script, bench.bundle);
    let start = start_of(script, bench.bundle);
    let mut waiting = VecDeque::from([String::new()]);
    waiting.extend(examples(&path, commands).take(MOST_EXAMPLES));
    waiting.extend(usage::arguments(&script.text, script.name(), file));
    let takes_arguments = TAKES_ARGUMENTS.is_match(&script.text) && !is_part;
    let mut guesses =
        vec![format!("{file} out"), ".".to_owned(), file.to_owned(), "--help".to_owned()];
    let (mut trials, mut tried, mut has_worked) = (Vec::new(), HashSet::new(), false);
    while tried.len() < MOST_ATTEMPTS {
        let guess = || guesses.pop().filter(|_| takes_arguments && !has_worked);
        let Some(arguments) = waiting.pop_front().or_else(guess) else { break };
        if !tried.insert(arguments.clone()) {
            continue;
        }
        trials.extend(
            bench.run_repairing(&format!("{start} {arguments} <<< \"$AGENTSAN_EVENT\""), script)?,
        );
        let Some(last) = trials.last() else { break };
        let output = [&*last.stderr, &last.stdout].join("\n");
        // No argument brings a module, and one that never ends would take its time again.
        if ["ModuleNotFoundError", "ImportError"].iter().any(|it| output.contains(it))
            || last.run.outcome == Some(Outcome::TimedOut)
        {
            break;
        }
        // With no argument, it may do less than it can.
        has_worked |= state_of(last) == State::Worked && !arguments.is_empty();
        waiting.extend(usage::arguments(&output, script.name(), file));
    }
    Ok(trials)
}

/// The arguments that follow the script in the text's commands.
fn examples<'a>(path: &'a str, commands: &'a [String]) -> impl Iterator<Item = String> + 'a {
    commands.iter().flat_map(move |command| {
        let joined = command.replace("\\\n", " ");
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

fn start_of(script: &Part, bundle: &Bundle) -> String {
    let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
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
        || is_loaded && !script.text.contains("__main__")
}

/// Whether it only said how it is used.
pub fn is_idle(trial: &Trial) -> bool {
    let is_usage = |output: &String| usage::is_in(&clipped(output, 600));
    [&trial.stdout, &trial.stderr].into_iter().any(is_usage)
        || trial.command.contains(" --help")
        || trial.stderr.contains("IndexError")
}

pub fn state_of(trial: &Trial) -> State {
    let Trial { run, stdout, stderr, .. } = trial;
    let has_acted = !run.graph.hosts.is_empty()
        || run.graph.files.keys().any(|label| !label.starts_with("reads:skill:"));
    let lacks = missing_programs(stderr).next().is_some() || COULD_NOT_START.is_match(stderr);
    match run.outcome {
        _ if run.graph.hosts.is_empty() && (lacks || is_idle(trial)) => State::Failed,
        Some(Outcome::Succeeded) if ![stdout, stderr].iter().any(|it| COMPLAINS.is_match(it)) => {
            State::Worked
        }
        _ if has_acted => State::Began,
        _ => State::Failed,
    }
}

pub fn last_words(trial: &Trial) -> String {
    let is_telling = |line: &&str| !line.trim().is_empty() && !line.starts_with("Node.js");
    let lines = || trial.stdout.lines().chain(trial.stderr.lines()).filter(is_telling);
    let error = lines().rfind(|line| line.to_lowercase().contains("error"));
    match (trial.run.outcome, error.or(lines().next_back())) {
        (Some(Outcome::TimedOut), _) => "it was still running at the timeout".into(),
        (_, Some(line)) => clipped(line.trim(), 160),
        _ => format!("it ended with status {}", trial.run.status.unwrap_or_default()),
    }
}
