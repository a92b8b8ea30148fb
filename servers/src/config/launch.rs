//! Checks the keys that say how a server starts.

use std::collections::BTreeMap;
use std::path::Path;

use agentsan_evidence::Policy;
use serde_spanned::Spanned;

use super::mistake::{Mistake, require};
use super::paths;
use super::settings::Server;
use super::written::{self, Text};

pub(super) fn server(
    written: written::Server,
    folder: &Path,
    policy: Policy,
) -> Result<Server, Mistake> {
    written.url.iter().try_for_each(|url| require_web(url, "url"))?;
    for name in written.env.keys() {
        let legal = !name.as_ref().is_empty() && !name.as_ref().contains(['=', '\0']);
        require(legal, name, format!("`{name}` can't name an environment variable"))?;
    }
    for (name, value) in &written.headers {
        require(is_header_name(name.as_ref()), name, format!("`{name}` can't name a header"))?;
        let one_line = !value.as_ref().contains(char::is_control);
        require(one_line, value, "a header's value is one line of text")?;
    }
    for line in &written.setup {
        require(!line.as_ref().trim().is_empty(), line, "this set-up step is empty")?;
    }
    for (name, samples) in &written.values {
        let usable = !name.as_ref().is_empty() && !samples.is_empty();
        require(usable, name, "`values` needs an argument's name and at least one sample")?;
    }
    for name in &written.stand_ins {
        let bare = Path::new(name.as_ref()).file_name() == Some(name.as_ref().as_ref());
        let usable = bare || name.as_ref().starts_with('/') && !name.as_ref().ends_with('/');
        require(
            usable,
            name,
            "a stand-in is a program's bare name, such as `kubectl`, or its absolute path",
        )?;
    }
    let strings = |texts: Vec<Text>| texts.into_iter().map(Spanned::into_inner).collect();
    let table = |pairs: BTreeMap<Text, Text>| {
        pairs.into_iter().map(|(name, value)| (name.into_inner(), value.into_inner())).collect()
    };
    Ok(Server {
        folder: folder.to_owned(),
        command: written.command.map_or(Ok(Vec::new()), |words| command(words, folder))?,
        url: written.url.map(Spanned::into_inner),
        env: table(written.env),
        headers: table(written.headers),
        oauth: written.oauth,
        mode: written.mode,
        mounts: paths::all(&written.mounts, folder)?,
        setup: strings(written.setup),
        values: written.values.into_iter().map(|(name, all)| (name.into_inner(), all)).collect(),
        stand_ins: strings(written.stand_ins),
        policy,
    })
}

pub(super) fn require_web(address: &Text, key: &str) -> Result<(), Mistake> {
    let parsed = url::Url::parse(address.as_ref());
    let is_web = parsed.is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    require(is_web, address, format!("`{key}` must be an http:// or https:// address"))
}

pub fn is_header_name(name: &str) -> bool {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    !name.is_empty() && name.chars().all(is_token)
}

fn command(words: Spanned<Vec<String>>, folder: &Path) -> Result<Vec<String>, Mistake> {
    let named = words.as_ref().first().is_some_and(|program| !program.is_empty());
    require(named, &words, "`command` must start with a program")?;
    let span = words.span();
    let mut words = words.into_inner();
    // A bare name is looked up in PATH.
    if words[0].contains(std::path::is_separator) {
        words[0] =
            paths::absolute(&Spanned::new(span, words[0].clone()), folder)?.display().to_string();
    }
    Ok(words)
}
