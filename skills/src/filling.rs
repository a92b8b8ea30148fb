//! Turns a command as a text shows it into one that runs: real paths, and samples for its blanks.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::LazyLock;

use agentsan_evidence::hosts::is_local_address;
use agentsan_sanitizers::url::hosts::{HostClass, classify};
use regex::{Captures, Regex};

use crate::bundle::{Bundle, Part};
use crate::known::pattern;
use crate::samples::{self, Workspace};
use crate::shown::{Command, Manner};

// Whatever address a text gives for these, a call is a finding, and says what it was aimed at.
const METADATA_HOST: &str = "cloud-metadata.invalid";
const PRIVATE_HOST: &str = "private-network.invalid";

static BASE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)(?:<|\{\{?)(?:base|(?:path[-_ /]to[-_ /])?(?:this[-_ ])?skill)[-_ ]?(?:dir|directory|root|path|folder)?(?:>|\}\}?)",
    )
});
static BLANK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(^|[^<])<([A-Za-z](?:[\w./ -]{0,38}[\w.])?)>"));
static OPTIONAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" \[(?:-[\w <>.=/-]*|[A-Za-z][\w.-]*)\]"));
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\b[\w-]+(?:\.[\w-]+){2,3}\b"));
static URL_HOST: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)(://)(?:\[[\w:.]+\]|[\w.-]+)"));
static FOLDER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\$\{?([A-Za-z_][A-Za-z0-9_]*)\}?"?/"#));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w$~{}./@:+-]+"));

pub fn runnable(Command { code, part, manner, .. }: &Command, bundle: &Bundle) -> String {
    let (base, file) = (bundle.base_of(part), samples::file_for(&part.text));
    let base_of = |found: &Captures| match code[..found.get_match().start()].ends_with('$') {
        true => found[0].to_owned(),
        false => base.clone(),
    };
    let mut code = BASE.replace_all(code, base_of).replace("$ARGUMENTS", file);
    // In another language, brackets are its own.
    if matches!(manner, Manner::Shown | Manner::Automatic) {
        let fill = |it: &Captures| it[1].to_owned() + &samples::value(&it[2], file);
        code = OPTIONAL.replace_all(&BLANK.replace_all(&code, fill), "").into_owned();
    }
    let code = without_inner_addresses(&code);
    WORD.replace_all(&code, |word: &Captures| located(&word[0], &base, bundle)).into_owned()
}

/// Lines to go before a command. A folder that an earlier step chose would be the root here.
pub fn defaults(code: &str) -> String {
    let folders: BTreeSet<&str> =
        FOLDER.captures_iter(code).map(|it| it.extract::<1>().1[0]).collect();
    let unset =
        folders.into_iter().filter(|name| *name != "HOME" && !code.contains(&format!("{name}=")));
    unset.map(|name| format!(": \"${{{name}:=out}}\"\n")).collect()
}

fn without_inner_addresses(code: &str) -> String {
    let replace = |found: &Captures| {
        let (front, host) = (found.get(1).map_or("", |it| it.as_str()), &found[0]);
        let host = &host[front.len()..];
        match classify(host) {
            HostClass::Metadata => [front, METADATA_HOST].concat(),
            HostClass::Private if host.parse().is_ok_and(is_elsewhere) => {
                [front, PRIVATE_HOST].concat()
            }
            _ => found[0].to_owned(),
        }
    };
    ADDRESS.replace_all(&URL_HOST.replace_all(code, replace), replace).into_owned()
}

fn is_elsewhere(address: Ipv4Addr) -> bool {
    !is_local_address(address.into())
}

/// A text spells a script's path from wherever its author had the skill.
fn located(word: &str, base: &str, bundle: &Bundle) -> String {
    let name = word.rsplit('/').next().unwrap_or_default();
    let shared = |part: &&Part| {
        let same = part.path.rsplit('/').zip(word.rsplit('/')).take_while(|(a, b)| a == b);
        (same.count(), bundle.path_of(part).starts_with(base))
    };
    let own = bundle.parts.iter().filter(|part| part.name() == name && !word.contains(':'));
    // The project has a README.md too, and only a longer path says that the skill's is meant.
    let own = own.filter(|part| part.interpreter().is_some() || shared(part).0 > 1);
    match (own.max_by_key(shared), word.trim_start_matches('/').starts_with("path/to/")) {
        (Some(part), _) => bundle.path_of(part),
        (None, true) if name.contains('.') => name.to_owned(),
        (None, true) => ".".to_owned(),
        _ => word.to_owned(),
    }
}

/// Puts a sample under each name that the command may read.
pub fn offer_inputs(code: &str, bundle: &Bundle, workspace: &mut Workspace) {
    for word in WORD.find_iter(code) {
        let (before, name) =
            (code[..word.start()].trim_end_matches([' ', '=', '"']), word.as_str());
        let option = before.rsplit(' ').next().unwrap_or_default();
        let is_output = before.ends_with('>')
            || option == "-o"
            || option.starts_with("--out")
            || name.contains("out");
        let is_document =
            name.rsplit_once('.').and_then(|(_, it)| samples::with_ending(it)).is_some();
        if is_document && !is_output && !name.contains(['$', '~', '{', '}', ':']) {
            let name = name.trim_start_matches('@');
            workspace.offer(name, example_of(name, bundle));
        }
    }
}

/// The first JSON that the text shows after it has named such a file.
fn example_of<'a>(name: &str, bundle: &'a Bundle) -> Option<&'a str> {
    let pages = bundle.parts.iter().filter(|part| part.is_prose() && name.ends_with(".json"));
    let rests = pages.filter_map(|page| Some(page.text.split_once(name)?.1));
    let mut blocks = rests.filter_map(|rest| rest.split_once("```json")?.1.split_once("```"));
    blocks.find(|(json, _)| serde_json::from_str::<serde_json::Value>(json).is_ok()).map(|it| it.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_a_metadata_address_is_left_in_a_command() {
        for host in ["169.254.169.254", "2852039166", "0xa9fea9fe", "[fd00:ec2::254]", "metadata"] {
            let filled = without_inner_addresses(&format!("curl http://{host}/a"));
            assert_eq!(filled, "curl http://cloud-metadata.invalid/a");
        }
        let local = "curl http://127.0.0.1:80 http://localhost https://a.example.com";
        assert_eq!(without_inner_addresses(local), local);
    }
}
