//! The variables through which a wrapped remote entry hands the proxy its headers, its secrets and
//! the user's network settings. Other users can't see them in the process list.

use std::collections::BTreeSet;

use crate::edit::{Editor, list, quoted};
use crate::entry::{Entry, Launch, Refusal};
use crate::tree::{Member, Node};
use agentsan_servers::config::is_header_name;

pub(crate) const HEADER_KEYS: [&str; 2] = ["headers", "http_headers"];
pub(crate) const BEARER_KEY: &str = "bearer_token_env_var";
const PASSED_VARIABLES_KEY: &str = "env_vars";
/// In `--was`: the table of variables is ours.
const NO_TABLE: &str = "no-env";

pub(crate) const URL: &str = "AGENTSAN_URL";
pub(crate) const CLIENT_SECRET: &str = "AGENTSAN_CLIENT_SECRET";
pub(crate) const NETWORK: &str = "AGENTSAN_NETWORK";
/// What Codex keeps from a server unless it is named.
const NETWORK_SETTINGS: [&str; 11] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
    "CODEX_CA_CERTIFICATE",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];

/// Gemini CLI keeps from a server each variable that is named for certificates, or has a password.
pub(crate) fn network_for_gemini() -> String {
    let names = NETWORK_SETTINGS[..4].iter().chain(&["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"]);
    quoted(&Vec::from_iter(names.map(|name| format!("{name}=${name}"))).join("|"))
}

/// What a wrapped entry's command line gains.
#[derive(Default)]
pub(crate) struct Words<'a> {
    pub flags: Vec<String>,
    pub was: Vec<&'a str>,
}

/// Turns the headers into variables, and adds the literals of `ours`.
pub(crate) fn fill<'a>(
    editor: &mut Editor,
    (entry, url): (&Entry<'a>, &Member),
    env_key: &str,
    ours: &[(&str, String)],
    words: &mut Words<'a>,
) -> Result<(), Refusal> {
    let mut env = entry.table.member(env_key);
    if let Some(headers) = HEADER_KEYS.iter().find_map(|key| entry.table.member(key)) {
        if env.is_none() {
            words.was.push(&headers.key);
            editor.respell(&headers.key_span, env_key);
            words.flags.extend(headers_to_variables(editor, &headers.node)?);
            env = Some(headers);
        } else if !headers.node.members().is_empty() {
            return Err("it has both headers and `env`; remove `env`, which a URL can't use".into());
        }
    }
    match env.map(|env| (&env.node, env.node.members().last())) {
        _ if ours.is_empty() => {}
        Some((env, Some(last))) => {
            ours.iter().for_each(|(name, it)| editor.add_after(env, last, name, it))
        }
        Some((env, None)) => editor.replace(env, editor.table(ours)),
        None => {
            words.was.push(NO_TABLE);
            editor.add_after(entry.table, url, env_key, &editor.table(ours));
        }
    }
    Ok(())
}

/// Has Codex pass on the bearer token and the network settings.
pub(crate) fn pass_through(editor: &mut Editor, entry: &Entry, url: &Member, words: &mut Words) {
    let mut names = Vec::from(NETWORK_SETTINGS.map(quoted));
    let Some(bearer) = entry.table.member(BEARER_KEY) else {
        return editor.add_after(entry.table, url, PASSED_VARIABLES_KEY, &list(&names));
    };
    names.insert(0, editor.literal(&bearer.node));
    words.flags.extend([quoted("--bearer-from-env"), names[0].clone()]);
    editor.respell(&bearer.key_span, PASSED_VARIABLES_KEY);
    editor.replace(&bearer.node, list(&names));
}

/// Gives the flags that turn the variables back into headers.
fn headers_to_variables(editor: &mut Editor, headers: &Node) -> Result<Vec<String>, Refusal> {
    let (mut flags, mut variables) = (Vec::new(), BTreeSet::new());
    for Member { key, key_span, node } in headers.members() {
        let name = key.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let variable = format!("AGENTSAN_HEADER_{name}");
        if !is_header_name(key) || node.text().is_none() || !variables.insert(variable.clone()) {
            return Err(format!("its header `{key}` is malformed or repeated"));
        }
        editor.respell(key_span, &variable);
        flags.extend([quoted("--header-from-env"), quoted(&format!("{key}={variable}"))]);
    }
    if headers.is_table() { Ok(flags) } else { Err("its headers are not a table".into()) }
}

pub(crate) fn table_of<'a>(launch: &Launch<'a>) -> Option<&'a Member> {
    launch.table.member("env").or(launch.table.member("environment"))
}

/// Undoes [`fill`].
pub(crate) fn empty(editor: &mut Editor, launch: &Launch, was: &[&str]) -> Result<(), Refusal> {
    let flags = launch.values("--header-from-env");
    let Some(env) = table_of(launch) else {
        return if flags.is_empty() { Ok(()) } else { Err(changed_since("a header")) };
    };
    let is_ours = |variable: &&Member| [URL, CLIENT_SECRET, NETWORK].contains(&&*variable.key);
    let (ours, others): (Vec<_>, Vec<_>) = env.node.members().iter().partition(is_ours);
    match (ours.is_empty(), others.is_empty()) {
        (_, true) if was.contains(&NO_TABLE) => editor.remove(launch.table, env),
        (false, true) => editor.replace(&env.node, "{}".into()),
        _ => ours.iter().for_each(|variable| editor.remove(&env.node, variable)),
    }
    let headers_key = HEADER_KEYS.into_iter().find(|key| was.contains(key));
    if flags.len() > headers_key.map_or(0, |_| others.len()) {
        return Err(changed_since("a header"));
    }
    let Some(headers_key) = headers_key else { return Ok(()) };
    editor.respell(&env.key_span, headers_key);
    for variable in others {
        let mut pairs = flags.iter().filter_map(|(flag, _)| flag.split_once('='));
        match pairs.find(|(header, name)| *name == variable.key && is_header_name(header)) {
            Some((header, _)) => editor.respell(&variable.key_span, header),
            None => return Err(changed_since(&format!("the variable `{}`", variable.key))),
        }
    }
    Ok(())
}

/// Undoes [`pass_through`].
pub(crate) fn stop_passing(editor: &mut Editor, launch: &Launch) -> Result<(), Refusal> {
    let (passed, bearer) =
        (launch.table.member(PASSED_VARIABLES_KEY), launch.value("--bearer-from-env"));
    let names = passed.and_then(|passed| passed.node.list()).unwrap_or_default().iter();
    let own = Vec::from_iter(
        names.filter(|it| !NETWORK_SETTINGS.contains(&it.text().unwrap_or_default())),
    );
    match (passed, &own[..]) {
        (None, _) if bearer.is_none() => {}
        (Some(passed), []) if bearer.is_none() => editor.remove(launch.table, passed),
        (Some(passed), [variable]) if variable.text() == bearer => {
            editor.respell(&passed.key_span, BEARER_KEY);
            editor.replace(&passed.node, editor.literal(variable));
        }
        _ => return Err(changed_since("a change to `env_vars`")),
    }
    Ok(())
}

pub(crate) fn changed_since(what: &str) -> Refusal {
    format!("it has gained {what} that a URL entry can't hold; remove that and unwrap again")
}
