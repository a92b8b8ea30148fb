//! The variables and flags that a server takes, and the values that its code and its texts name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use agentsan_evidence::words::Words;
use regex::Regex;

use super::hints::{LOOKUP, NAME, pattern};

/// A larger file is a bundle, and most of what it looks up is its libraries' business.
const LARGEST_OWN: usize = 300 << 10;
const NEAR: usize = 240;
/// What `typeof` gives.
const TYPES: Words = Words("string number boolean object function undefined");

#[derive(Debug, Default)]
pub struct Setting {
    /// In the order in which they were found.
    pub values: Vec<String>,
    /// What the code compares it with, or a list offers.
    pub choices: BTreeSet<String>,
    /// The lines of prose that name it.
    pub said: String,
    /// A flag that was seen with a value after it.
    pub takes_value: bool,
    is_in_code: bool,
}

static LITERAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u)["'`]([A-Za-z01][\w-]{0,24})["'`]"#));
const AGAINST: &str = r#"[\w.?()"'\]]{0,40}\s*(?:[=!]==?\s*(?<one>["'][\w-]+["'])|(?:not )?in\s*(?<many>[(\[{][\w"', -]+[)\]}]))"#;
static COMPARED: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?-u)\b(?<name>[A-Za-z_]\w{{3,}}){AGAINST}")));
static COMPARED_HERE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r#"(?-u)^[\w"', |?-]{{0,30}}{AGAINST}"#)));
static SWITCHED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)\b(?:switch ?\(|match )(?:\w+\.)*(\w{4,})"));
static CASE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?-u)\bcase ["']([\w-]+)["']"#));
static ASSIGNED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?-u)(\w{4,})(?:: ?[\w\[\]| ]+)? ?[=:] ?[\w.( !]*$"));
/// A variable's name as the last argument of the server's own helper.
static ASKED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?-u)(?i:config|setting|bool|flag)\w*\((?:["'][\w-]+["'], ?)?["']([A-Z][A-Z0-9_]{2,})"#,
    )
});
static FLAG: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u)["'](?:-\w, )?(--[a-z][\w-]+)(=| [<\[][\w.|-]+[>\]])?["']"#));
static DECLARING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)(option|argument|arg\w*\.|arg\w* ?==|case |flag)[ -~\s]{0,40}$")
});
static LISTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i-u)(?:choices?|literal|enum)[ =:(\[]{1,4}((?:["'][\w-]+["'],?\s*)+)"#)
});
static OFFERED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[{\[<(]([a-z][\w-]*(?: ?\\?[|,] ?[a-z][\w-]*)+)[}\]>)]"));
static GIVEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:=|": ?|", ?| )["']?([a-zA-Z01][\w-]*)(?:["'`]|\s*\\?$|\s+[-A-Z#]|\s+(?:npx|node|uvx?|python))"#,
    )
});
static METAVARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"^(?:=|", ?"[^-]| {1,2}[<\[{A-Z\d]+[^a-z]| <)"#));

fn near(text: &str, start: usize) -> &str {
    &text[start..text.floor_char_boundary(start + NEAR)]
}

fn literals(text: &str) -> impl Iterator<Item = String> {
    LITERAL.captures_iter(text).map(|it| it[1].to_owned()).filter(|it| !TYPES.has(it))
}

/// `readme` may name the flags of other programs too, and `usage` only the server's own.
pub fn settings(
    code: impl Iterator<Item = String>,
    readme: &str,
    usage: &str,
) -> BTreeMap<String, Setting> {
    let mut all = BTreeMap::<String, Setting>::new();
    let (mut compared, mut aliases) = (HashMap::<String, BTreeSet<String>>::new(), Vec::new());
    let (mut words, mut has_code) = (BTreeSet::new(), false);
    for text in code {
        has_code = true;
        read_code(&text, &mut all, &mut aliases);
        for found in COMPARED.captures_iter(&text) {
            let against = found.name("one").or(found.name("many")).map_or("", |it| it.as_str());
            // `args.transport` is known by its last part, and `mode.lower()` by its first.
            let names = found[0].split(['=', '!', ' ']).next().unwrap_or_default().split('.');
            names.for_each(|name| {
                compared.entry(plain(name)).or_default().extend(literals(against))
            });
        }
        for found in SWITCHED.captures_iter(&text) {
            let start = found.get_match().end();
            let cases =
                CASE.captures_iter(&text[start..text.floor_char_boundary(start + 4 * NEAR)]);
            compared.entry(plain(&found[1])).or_default().extend(cases.map(|it| it[1].to_owned()));
        }
        // A class of settings has a field where others have a look-up.
        if text.contains("BaseSettings") {
            words.extend(
                text.split(|it: char| !it.is_alphanumeric() && it != '_').map(str::to_uppercase),
            );
        }
    }
    let flags = all.keys().filter(|it| it.starts_with('-')).map(|it| (it.clone(), it.clone()));
    for (name, alias) in aliases.into_iter().chain(flags.collect::<Vec<_>>()) {
        let choices = compared.get(&plain(&alias)).into_iter().flatten();
        all.entry(name).or_default().choices.extend(choices.cloned());
    }
    read_prose(usage, &mut all, |_| true);
    let is_field = |name: &str| {
        let mut endings = name.match_indices('_').map(|(at, _)| &name[at + 1..]).chain([name]);
        !name.starts_with('-') && (!has_code || endings.any(|it| words.contains(it)))
    };
    read_prose(readme, &mut all, is_field);
    all.retain(|_, it| it.is_in_code || !it.said.is_empty());
    all
}

fn plain(name: &str) -> String {
    name.replace(['-', '_'], "").to_lowercase()
}

fn read_code(text: &str, all: &mut BTreeMap<String, Setting>, aliases: &mut Vec<(String, String)>) {
    let before = |end: usize| &text[text.ceil_char_boundary(end.saturating_sub(60))..end];
    let mut note = |name: &str, values: Vec<String>, choices: Vec<String>, takes_value| {
        let setting = all.entry(name.to_owned()).or_default();
        setting.is_in_code |= text.len() <= LARGEST_OWN;
        setting.takes_value |= takes_value;
        setting.values.extend(values);
        setting.choices.extend(choices);
    };
    for found in LOOKUP.captures_iter(text).chain(ASKED.captures_iter(text)) {
        let (whole, rest) = (found.get_match(), near(text, found.get_match().end()));
        let line =
            rest.trim_start_matches(['"', '\'']).split(['\n', ';']).next().unwrap_or_default();
        let against = COMPARED_HERE.captures(line);
        let against = against.as_ref().and_then(|it| it.name("one").or(it.name("many")));
        let choices = literals(against.map_or("", |it| it.as_str())).collect();
        note(&found[1], literals(line).take(1).collect(), choices, true);
        let alias = ASSIGNED.captures(before(whole.start())).filter(|_| against.is_none());
        aliases.extend(alias.map(|it| (found[1].to_owned(), it[1].to_owned())));
    }
    for found in FLAG.captures_iter(text) {
        let (whole, rest) = (found.get_match(), near(text, found.get_match().end()));
        // Any other is one that it gives to some program.
        if DECLARING.is_match(before(whole.start())) && !before(whole.start()).contains("push") {
            let rest = &rest[..FLAG.find(rest).map_or(rest.len(), |it| it.start())];
            let listed = LISTED.captures(rest).map(|it| literals(&it[1]).collect::<Vec<_>>());
            let is_parsed = before(whole.start()).contains("add_argument");
            let takes_value =
                found.get(2).is_some() || listed.is_some() || is_parsed && !rest.contains("action");
            note(&found[1], Vec::new(), listed.unwrap_or_default(), takes_value);
        }
    }
}

/// A name that the code lacks counts only if it `is_own`.
fn read_prose(text: &str, all: &mut BTreeMap<String, Setting>, is_own: impl Fn(&str) -> bool) {
    for line in text.lines().filter(|line| line.len() < 2000) {
        let plain_names = line.split(|it: char| !it.is_ascii_uppercase() && it != '_');
        let plain_names = plain_names.filter(|it| !it.contains('_') && all.contains_key(*it));
        let names: Vec<_> = NAME.find_iter(line).map(|it| it.as_str()).chain(plain_names).collect();
        for name in &names {
            if !all.contains_key(*name) && !is_own(name) {
                continue;
            }
            let setting = all.entry((*name).to_owned()).or_default();
            let rest = line.split_once(name).map_or("", |(_, rest)| rest);
            let given = GIVEN.captures(rest).map(|it| it[1].to_owned());
            setting.takes_value |= METAVARIABLE.is_match(rest) || given.is_some();
            setting.values.extend(given);
            if names.iter().all(|other| other == name)
                || rest.starts_with([' ', '=']) && rest[1..].starts_with(['{', '[', '<'])
            {
                let offered = OFFERED.captures(rest).map(|it| it[1].to_owned()).unwrap_or_default();
                let offered = offered.split(['|', ',', ' ', '\\']).filter(|it| !it.is_empty());
                setting.choices.extend(offered.map(str::to_owned));
            }
            if names.len() <= 3 {
                setting.values.extend(literals(rest));
                setting.said += &format!("{line}\n");
            } else {
                setting.said += "\n";
            }
        }
    }
}
