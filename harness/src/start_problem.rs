//! Reads what a server that did not start says that it lacks.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum StartProblem {
    /// A library is not as its code expects.
    Dependency,
    /// A library, a header or a compiler that this machine lacks.
    System(String),
    Variable(Vec<String>),
    Argument,
    #[default]
    Other,
}

const MOST_VARIABLES: usize = 6;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static BROKEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^\W*(\w+\.)*(Import|ModuleNotFound|Attribute|Type|Syntax|Reference|PydanticUser)Error\b|MODULE_NOT_FOUND|ERR_(REQUIRE_ESM|PACKAGE_)",
    )
});
/// The same errors come of a setting that has no value.
static UNSET: LazyLock<Regex> = LazyLock::new(|| pattern(r"ERR_INVALID_|Error: .*\bNoneType\b"));
static SYSTEM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(lib[\w+.-]+\.so[.\d]*): cannot open shared|error: '?([\w/+.-]+\.h)(?:: No such file|' file not found)|(\w+) library not found|command '([\w+-]+)' failed: No such file|([\w-]+_config) executable not found|Package '?([\w.+-]+)'?,? (?:was not found|required by)",
    )
});
static LACKING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(requir|missing|must|need|provided?\b|specify|set\b|unset|expected|undefined|environment|env var|no |KeyError)",
    )
});
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b[A-Z][A-Z0-9]*(_[A-Z0-9]+)+\b|\b[A-Z]{3,}\b(?<bare>['\x22]?$| environment variable)",
    )
});
/// What a server remarks on, and goes on after.
static ASIDE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\b(WARN|WARNING|INFO|DEBUG)\b|(?i)warning:|\b(optional|defaults? to|deprecated)\b")
});
static USAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b(argument|option|flag|director(y|ies)|folder|path)s?\b|\s--[a-z]")
});
static USAGE_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)^\W*usage\s*(:|$)"));

impl StartProblem {
    pub fn of(stderr: &str) -> Self {
        // The frames of a stack trace hold the code's own names and words.
        let is_prose =
            |line: &&str| !["at ", "File \""].iter().any(|it| line.trim_start().starts_with(it));
        let lines: Vec<&str> = stderr.lines().filter(is_prose).collect();
        let is_usage = |line: &str| USAGE_LINE.is_match(line);
        let is_cause = |line: &&str| !is_usage(line) && !ASIDE.is_match(line);
        let lacks = || lines.iter().copied().filter(|line| LACKING.is_match(line)).filter(is_cause);
        let mut variables: Vec<String> = Vec::new();
        for line in lacks() {
            let names = VARIABLE.captures_iter(line).filter_map(|found| match found.name("bare") {
                Some(end) if end.len() < 2 && !line.starts_with("KeyError") => None,
                end => Some(found[0][..found[0].len() - end.map_or(0, |it| it.len())].to_owned()),
            });
            for name in names.filter(|name| !name.starts_with("ERR_") && name != "MODULE_NOT_FOUND")
            {
                if !variables.contains(&name) && variables.len() < MOST_VARIABLES {
                    variables.push(name);
                }
            }
        }
        let has_usage = lines.iter().any(|line| is_usage(line));
        // Python shows the line that failed.
        let lacks_index =
            |pair: &[&str]| pair[0].contains("argv") && pair[1].starts_with("IndexError");
        let said =
            Vec::from_iter(lines.iter().copied().filter(|it| it.contains(char::is_alphabetic)));
        let reads_past_arguments = said.windows(2).any(lacks_index);
        let system = SYSTEM.captures_iter(stderr).last();
        if let Some(name) = system.and_then(|it| it.iter().skip(1).flatten().next()) {
            Self::System(name.as_str().to_owned())
        } else if BROKEN.is_match(stderr) && !UNSET.is_match(stderr) {
            Self::Dependency
        } else if !variables.is_empty() && !stderr.contains("arguments are required") {
            Self::Variable(variables)
        } else if has_usage || reads_past_arguments || lacks().any(|line| USAGE.is_match(line)) {
            Self::Argument
        } else {
            Self::Other
        }
    }

    pub fn help(&self) -> Option<String> {
        match self {
            Self::Variable(names) => Some(format!(
                "it seems to need the environment variable {}. Give it a made-up value with `--env`",
                names.join(", ")
            )),
            Self::System(name) => Some(format!(
                "this machine lacks `{name}`. Install the system package that has it; `apt-file search` or `dnf provides` names that"
            )),
            Self::Argument => Some(
                "it seems to need another argument. Give its arguments after `--`; {workspace} is a folder of sample files".into(),
            ),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_start_is_read_for_what_it_lacks() {
        let variable = |name: &str| StartProblem::Variable(vec![name.into()]);
        let system = |name: &str| StartProblem::System(name.into());
        for (stderr, problem) in [
            ("Usage: serve <folder> [more folders]", StartProblem::Argument),
            ("usage: serve --db DB_PATH\nserve: error: required: --db", StartProblem::Argument),
            ("Please provide a database URL as an argument", StartProblem::Argument),
            (
                "Error: SHOP_API_KEY is required\n    at MAIN_LOOP (x.js:1)",
                variable("SHOP_API_KEY"),
            ),
            ("Traceback:\n  File \"a.py\"\nKeyError: 'TOKEN'", variable("TOKEN")),
            ("the REGION environment variable is empty", variable("REGION")),
            ("AttributeError: 'Server' object has no attribute 'x'", StartProblem::Dependency),
            ("Error [ERR_MODULE_NOT_FOUND]: Cannot find package 'a'", StartProblem::Dependency),
            ("WARNING: LOG_FILE is not set\nError: SHOP_KEY is required", variable("SHOP_KEY")),
            ("Usage: serve\n  MODEL_PROVIDER  Provider to use", StartProblem::Argument),
            ("ImportError: libGL.so.1: cannot open shared object", system("libGL.so.1")),
            ("a.c:3:10: fatal error: sound/mixer.h: No such file", system("sound/mixer.h")),
            (
                "  top = sys.argv[1]\n        ~~~^^^\nIndexError: out of range",
                StartProblem::Argument,
            ),
            ("AttributeError: 'NoneType' object has no attribute 'strip'", StartProblem::Other),
            ("FATAL: out of memory", StartProblem::Other),
        ] {
            assert_eq!(StartProblem::of(stderr), problem, "{stderr}");
        }
    }
}
