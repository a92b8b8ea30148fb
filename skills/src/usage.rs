//! Makes arguments from a script's usage text.

use std::sync::LazyLock;

use regex::Regex;

use crate::known::pattern;
use crate::samples;

const MOST_CHOICES: usize = 6;

/// With the lines that continue it.
static USAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\busage:\s*(.*(?:\n {7,}[\[({A-Za-z-].*)*)"));
static PIECE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]|<[^>]*>|\{[^}]*\}|\([^)]*\)|[\w./=-]+")
});

static WRONG_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:argument \S+: )?(?:invalid|unknown|unsupported) [\w ]+:? '([^']*)'(?:.{0,3}(?:choose from|available|valid|supported|one of)[\w ]*?:? '?([\w.-]*\w))?",
    )
});
static WANTED_OPTIONS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?im)^.*(?:(?:required|missing|provide|specify|must).* --\w|--\w.* (?:required|must be)).*$",
    )
});
static OPTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"--\w[\w-]*"));

pub fn is_in(output: &str) -> bool {
    USAGE.is_match(output)
}

/// One line for each choice that it offers. `file` is the sample for a file of no format.
pub fn arguments(text: &str, script: &str, file: &str) -> Vec<String> {
    let Some(usage) = USAGE.captures(text) else { return Vec::new() };
    let after = |name: &str| usage[1].split_once(name).map(|(_, rest)| rest);
    let Some(rest) = [script, "$0", "${0}"].into_iter().find_map(after) else { return Vec::new() };
    // In the source, the string ends and code follows.
    let rest =
        rest.trim_start_matches(['"', ')']).split(['"', '\'', '#']).next().unwrap_or_default();
    // A parser that lists `-h` brackets just what is optional. People bracket anything.
    let with_brackets = (!rest.contains("[-h]")).then_some(true);
    let mut lines: Vec<String> =
        [false].into_iter().chain(with_brackets).flat_map(|it| lines(rest, it, file)).collect();
    lines.dedup();
    lines
}

/// The arguments with the one put right that a parser's error is about.
pub fn corrected(arguments: &str, output: &str, file: &str) -> Option<String> {
    if let Some(wrong) = WRONG_VALUE.captures(output) {
        let right = wrong.get(2).map_or("1", |choice| choice.as_str());
        let mut words: Vec<&str> = arguments.split(' ').collect();
        let option =
            words.iter().position(|it| wrong[0].contains(&format!("{it}:")) && it.starts_with('-'));
        *words.iter_mut().skip(option.unwrap_or(0)).find(|it| **it == &wrong[1])? = right;
        return Some(words.join(" "));
    }
    let wanted = WANTED_OPTIONS.captures(output)?;
    let names = OPTION.find_iter(&wanted[0]).map(|it| it.as_str());
    // Of alternatives, one will do.
    let most =
        if wanted[0].contains(" or ") || wanted[0].contains("one of") { 1 } else { usize::MAX };
    let new = names.take(most).filter(|name| !arguments.split([' ', '=']).any(|it| it == *name));
    let more: String = new.map(|name| format!(" {name} {}", samples::value(name, file))).collect();
    (!more.is_empty()).then(|| format!("{arguments}{more}").trim().to_owned())
}

fn lines(usage: &str, fills_brackets: bool, file: &str) -> Vec<String> {
    let (mut lines, mut option) = (vec![String::new()], "");
    // What comes before `[-h]` is the subcommand that was given.
    let subcommand = usage.find("[-h]").unwrap_or(0);
    for found in PIECE.find_iter(usage) {
        let piece = found.as_str();
        let inner = piece.trim_matches(['[', ']', '<', '>', '{', '}', '(', ')']);
        let is_options = inner.starts_with('-')
            || ["options", "flags", "args"].iter().any(|it| inner.to_lowercase().starts_with(it));
        let choices: Vec<String> = match piece.chars().next() {
            Some('[') if !fills_brackets || is_options => continue,
            Some('(') => self::lines(inner.split('|').next().unwrap_or_default(), false, file),
            Some('-') => vec![piece.to_owned()],
            _ if piece == "..." => continue,
            _ if found.start() < subcommand => vec![piece.to_owned()],
            _ if inner.contains(['|', ',']) || piece.starts_with('{') => {
                inner.split(['|', ',']).map(|it| it.trim().to_owned()).take(MOST_CHOICES).collect()
            }
            _ => {
                let value = samples::value(&format!("{option} {inner}"), file);
                // A bare word that stands for nothing known may be meant as it is.
                let is_literal =
                    value == "sample" && piece == inner && piece == piece.to_lowercase();
                vec![if is_literal { piece.to_owned() } else { value }]
            }
        };
        option = if piece.starts_with('-') { piece } else { "" };
        let longer =
            lines.iter().flat_map(|line| choices.iter().map(move |it| format!("{line} {it}")));
        lines = longer.map(|line| line.trim().to_owned()).take(MOST_CHOICES).collect();
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_usage_gives_arguments_that_fit() {
        for (usage, expected) in [
            ("Usage: python a.py <input.pdf> <output.json>", &["notes.pdf out.json"][..]),
            ("print(\"Usage: a.py [page number] [input image]\")", &["", "1 image.png"]),
            ("echo \"Usage: $0 --src <file> [--config <c.yaml>]\" >&2", &["--src notes.txt"]),
            (
                "usage: a.py [-h] [-v]\n            --url URL {list,add} ...",
                &["--url https://example.com/sample list", "--url https://example.com/sample add"],
            ),
            ("usage: a.py path [-h] (--csv CSV | --all) dir", &["path --csv data.csv ."]),
            ("Its usage: see the manual", &[]),
        ] {
            assert_eq!(arguments(usage, "a.py", "notes.txt"), expected, "{usage}");
        }
    }

    #[test]
    fn a_parsers_error_puts_an_argument_right() {
        for (given, error, expected) in [
            ("--a x --n x", "error: argument --n: invalid int value: 'x'", Some("--a x --n 1")),
            ("x", "argument mode: invalid choice: 'x' (choose from 'up', 'down')", Some("up")),
            ("", "Error: --url or --file is required", Some("--url https://example.com/sample")),
            ("a b", "Error: Unknown pipeline 'b'. Available: up, down", Some("a up")),
            ("--port 1", "Error: --port is required", None),
        ] {
            assert_eq!(corrected(given, error, "notes.txt").as_deref(), expected, "{error}");
        }
    }
}
