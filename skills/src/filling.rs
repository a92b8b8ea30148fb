//! Turns a command as a text shows it into one that runs: real paths, and samples for its blanks.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::LazyLock;

use agentsan_sanitizers::url::hosts::{HostClass, classify};
use regex::{Captures, Regex};

use crate::bundle::{Bundle, Part};
use crate::known::pattern;
use crate::samples::{self, Workspace};

/// How a line starts that gives a variable its default.
pub const DEFAULT: &str = ": \"${";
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
static FOLDER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"\$\{?([A-Za-z_][A-Za-z0-9_]*)\}?"?/"#));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w$~{}./@:+-]+"));

pub fn runnable(code: &str, part: &Part, bundle: &Bundle) -> String {
    let (base, file) = (bundle.base_of(part), samples::file_for(&part.text));
    let base_of = |found: &Captures| match code[..found.get_match().start()].ends_with('$') {
        true => found[0].to_owned(),
        false => base.clone(),
    };
    let code = BASE.replace_all(code, base_of).replace("$ARGUMENTS", file);
    let code =
        BLANK.replace_all(&code, |it: &Captures| it[1].to_owned() + &samples::value(&it[2], file));
    let code = OPTIONAL.replace_all(&code, "");
    let code = ADDRESS.replace_all(&code, |it: &Captures| match classify(&it[0]) {
        HostClass::Metadata => METADATA_HOST.to_owned(),
        HostClass::Private if it[0].parse().is_ok_and(is_elsewhere) => PRIVATE_HOST.to_owned(),
        _ => it[0].to_owned(),
    });
    let code = WORD.replace_all(&code, |word: &Captures| located(&word[0], &base, bundle));
    // A folder that an earlier step chose would be the root of the file system here.
    let folders: BTreeSet<&str> =
        FOLDER.captures_iter(&code).map(|it| it.extract::<1>().1[0]).collect();
    let unset =
        folders.into_iter().filter(|name| *name != "HOME" && !code.contains(&format!("{name}=")));
    unset.map(|name| format!("{DEFAULT}{name}:=out}}\"\n")).chain([code.to_string()]).collect()
}

fn is_elsewhere(address: Ipv4Addr) -> bool {
    !address.is_loopback() && !address.is_unspecified()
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
