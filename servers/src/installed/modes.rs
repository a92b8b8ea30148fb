//! Which of a server's settings are modes, and in which order they are worth trying.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use agentsan_evidence::Launch;
use agentsan_evidence::mode::{ServerMode, is_read_only};
use agentsan_evidence::words::{Prose, Words, of_name};
use regex::Regex;

use super::hints::pattern;
use super::settings::Setting;
use crate::made_up::is_secret;

const MOST_CHOICES: usize = 6;
const ON: Words = Words("true 1 yes on");
const OFF: Words = Words("false 0 no off none");
/// A setting with such a word is a guard, or says that it takes one away.
const GUARDS: Words = Words(
    "insecure unsafe dangerous dangerously unrestricted unauthenticated anonymous bypass skip ignore trust yolo \
     private local localhost internal any anywhere all no disable disabled verify ssl tls cors origin origins \
     host hosts sandbox security auth oauth",
);
/// These choose only how it prints, or end it at once.
const PRINTING: Words = Words("help version level color colour format quiet silent");
const SERVING: Words =
    Words("mcp use enable server serve transport mode streamable stateless http sse");

static HTTP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)^(sse|(streamable[-_]?)?http([-_]?stream\w*|[-_]auth)?|streamable)$")
});
static SUBCOMMAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^[\s│]+(sse|http|streamable-?[hH]ttp|serve(?:-http)?)(?: \[\w+\])*(?:\s{2,}|$)|(?:npx|uvx) (?:-y )?[^\s-]\S* (sse|http|streamable-?[hH]ttp)\b",
    )
});

/// In the order of trying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Transport,
    ReadOnly,
    /// May be a transport, for a server that has shown no other.
    Port,
    /// Its text speaks of requests, so it is tried with a transport that has them.
    OfRequests,
    Choice,
    Switch,
}

#[derive(Default)]
pub struct Modes {
    pub offered: Vec<(Kind, ServerMode)>,
    /// Each setting that gives none, with the reason.
    pub others: Vec<(String, &'static str)>,
}

impl Modes {
    /// `launch` is the usual start, and `prose` the README and the usage text.
    pub fn of(settings: &BTreeMap<String, Setting>, prose: &str, launch: &Launch) -> Self {
        let mut modes = Self::default();
        for (name, setting) in settings {
            let given = launch.settings().find(|it| it.0 == name).map(|it| it.1);
            let words = of_name(name);
            if is_secret(name)
                || name.starts_with("NODE_")
                || words.last().is_some_and(|it| PRINTING.has(it))
            {
                continue;
            }
            let values = values_of(name, setting);
            let is_new =
                |value: &String| given != Some(value) && (given.is_none() || !value.is_empty());
            match values {
                Ok((kind, values)) => {
                    let new = values.into_iter().filter(is_new).take(MOST_CHOICES);
                    modes.offered.extend(new.map(|value| (kind, ServerMode::of(name, &value))));
                }
                Err(reason) if given.is_none() => modes.others.push((name.clone(), reason)),
                Err(_) => {}
            }
        }
        for found in SUBCOMMAND.captures_iter(prose) {
            let word = found.get(1).or(found.get(2)).map_or("", |it| it.as_str());
            let mode = (Kind::Transport, ServerMode::of("", word));
            modes.offered.extend((!modes.offered.contains(&mode)).then_some(mode));
        }
        // One way to each transport comes before a second way to any.
        let is_old = |mode: &ServerMode| mode.to_string().to_lowercase().ends_with("sse");
        modes.offered.sort_by_key(|(kind, mode)| (*kind, is_old(mode), mode.arguments.is_empty()));
        modes
    }
}

/// A secret that a guard wants makes it no weaker.
pub fn is_guard(name: &str) -> bool {
    !is_secret(name) && of_name(name).iter().any(|word| GUARDS.has(word))
}

fn values_of(name: &str, setting: &Setting) -> Result<(Kind, Vec<String>), &'static str> {
    let (words, is_flag) = (of_name(name), name.starts_with('-'));
    let has = |word: &str| words.iter().any(|it| it == word);
    let mut named: Vec<String> = Vec::new();
    for value in setting.choices.iter().chain(&setting.values) {
        named.extend((!named.contains(value)).then(|| value.clone()));
    }
    let is_switch = match is_flag {
        true => !setting.takes_value,
        false => named.iter().any(|it| ON.has(it) || it.eq_ignore_ascii_case("false")),
    };
    let compared_on = setting.choices.iter().filter(|it| ON.has(it)).max_by_key(|it| it.len());
    let on = if is_flag && is_switch { "" } else { compared_on.map_or("true", |it| it) }.to_owned();

    let said = setting.said.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it));
    let is_transport = has("transport")
        || named.iter().any(|it| it == "stdio")
        || has("mode") && named.iter().any(|it| HTTP.is_match(it));
    if is_transport && !is_guard(name) {
        // Whatever is listed beside stdio is a transport, by any name.
        let is_beside = |it: &String| {
            setting.choices.contains("stdio")
                && setting.choices.contains(it)
                && it != "stdio"
                && !of_name(it).iter().any(|word| OFF.has(word))
        };
        let mut offered: Vec<_> = named.iter().filter(|it| HTTP.is_match(it)).cloned().collect();
        if offered.iter().all(|it| it == "sse") {
            offered.extend(named.iter().filter(|it| is_beside(it)).take(2).cloned());
        }
        if offered.is_empty() {
            offered.extend(
                said.filter(|it| HTTP.is_match(it) && *it == it.to_lowercase()).map(String::from),
            );
        }
        if offered.is_empty() {
            offered.extend(["http", "streamable-http", "sse"].map(String::from));
        }
        offered.sort();
        offered.dedup();
        return Ok((Kind::Transport, offered));
    }
    let is_about_serving = words.iter().rev().take(3).filter(|it| !SERVING.has(it)).count()
        <= usize::from(!is_flag && words.len() > 2);
    if is_switch && is_about_serving && (has("http") || has("sse")) {
        return Ok((Kind::Transport, vec![on]));
    }
    if is_read_only(name, "") && (is_switch || named.is_empty()) {
        return Ok((Kind::ReadOnly, vec![on]));
    }
    if let Some(value) = named.iter().find(|it| is_read_only("", it)) {
        return Ok((Kind::ReadOnly, vec![value.clone()]));
    }
    if words.last().is_some_and(|it| it == "port")
        && words.iter().rev().skip(1).all(|it| SERVING.has(it))
    {
        return Ok((Kind::Port, vec!["8731".into()]));
    }
    let is_narrowing = has("write") || has("tools") || has("destructive");
    let is_warned_of = Prose::new(&setting.said)
        .says("insecure, unsafe, dangerous, not recommended, security risk, without authentication, at your own risk, bypass");
    if is_guard(name) && (has("allow") || !is_narrowing) || is_warned_of {
        return Err("it may weaken the server's security");
    }
    let is_of_requests = Prose::new(&setting.said).says("header, headers, per request");
    let choices =
        setting.choices.iter().filter(|it| !OFF.has(it) && !ON.has(it) && !GUARDS.has(it));
    match choices.cloned().collect::<Vec<_>>() {
        _ if is_switch && is_of_requests => Ok((Kind::OfRequests, vec![on])),
        choices if !choices.is_empty() && (!is_flag || setting.takes_value) => {
            Ok((Kind::Choice, choices))
        }
        _ if is_switch => Ok((Kind::Switch, vec![on])),
        _ => Err("no value is known for it"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installed::settings::settings;

    fn modes(code: &str, readme: &str, usage: &str) -> (Vec<String>, Vec<String>) {
        let found = settings([code.to_owned()].into_iter(), readme, usage);
        let Modes { offered, others } =
            Modes::of(&found, &format!("{readme}\n{usage}"), &Launch::default());
        (
            offered.iter().map(|it| it.1.to_string()).collect(),
            others.into_iter().map(|it| it.0).collect(),
        )
    }

    #[test]
    fn modes_come_from_what_the_code_compares_and_none_takes_a_guard_away() {
        let code = "const link = process.env.SHOP_LINK || 'stdio';\nif (link === 'http') serve();\n\
            const store = process.env.SHOP_STORE;\nswitch (store) { case 'disk': case 'cloud': }\n\
            const locked = process.env.SHOP_READ_ONLY === '1';\n\
            if (process.env.SHOP_SKIP_CHECKS === 'true') {}\nconst where = process.env.SHOP_FOLDER;\n\
            run('git', ['--force']);";
        let (offered, others) = modes(code, "Install it with `npm --global`.", "");
        assert_eq!(
            offered,
            ["SHOP_LINK=http", "SHOP_READ_ONLY=1", "SHOP_STORE=cloud", "SHOP_STORE=disk"]
        );
        assert_eq!(others, ["SHOP_FOLDER", "SHOP_SKIP_CHECKS"]);
    }

    #[test]
    fn modes_come_from_a_usage_text_and_a_readme() {
        let usage = "  --transport {stdio,sse,streamable-http}\n  --access [full|read-only]\n  --drafts   Show drafts\n  --folder DIR";
        let readme = "| `SHOP_OPEN_DOORS` | Insecure: lets anyone in | `false` |";
        let (offered, others) = modes("os.getenv('SHOP_OPEN_DOORS')", readme, usage);
        assert_eq!(
            offered,
            ["--transport streamable-http", "--transport sse", "--access read-only", "--drafts"]
        );
        assert_eq!(others, ["--folder", "SHOP_OPEN_DOORS"]);
    }
}
