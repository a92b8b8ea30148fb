//! Turns an entry with a URL into one that starts the proxy, and back.
//!
//! Keys are renamed where they stand, so comments and layout survive. Headers become environment
//! variables, which other users can't see in the process list. What the new entry would not
//! otherwise say about the old one goes into the proxy's `--was` flag.

use std::collections::BTreeSet;

use super::Guard;
use super::edit::{Editor, list, quoted};
use super::entry::{Entry, Launch, Refusal, URL_KEYS};
use super::tree::{Member, Node};
use crate::config::is_header_name;

const TYPES: [&str; 6] =
    ["http", "sse", "remote", "streamable-http", "streamable_http", "streamableHttp"];
const HEADER_KEYS: [&str; 2] = ["headers", "http_headers"];
const BEARER_KEY: &str = "bearer_token_env_var";
const PASSED_VARIABLES_KEY: &str = "env_vars";

/// Keys that mean the same for a local server. Any other may be about HTTP or signing in.
const NEUTRAL_KEYS: &str = "alwaysAllow alwaysLoad autoApprove codemode default_tools_approval_mode \
    description disabled disabledTools disabled_tools enabled enabled_tools env excludeTools gallery \
    includeTools name required source startup_timeout_ms startup_timeout_sec \
    supports_parallel_tool_calls timeout tool_timeout_sec tools trust type version";

pub(super) fn wrap(
    editor: &mut Editor,
    entry: &Entry,
    url: &Member,
    guard: &Guard,
) -> Result<(), Refusal> {
    check(entry, url)?;
    let table = entry.table;
    let mut words = guard.literals(entry.name);
    let mut was = vec![url.key.as_str()];
    let mut tail = vec![quoted("--url"), editor.literal(&url.node)];

    let kind = table.get("type");
    let is_one_list = kind.and_then(Node::text) == Some("remote");
    if let Some(kind) = kind {
        let known = kind.text().filter(|kind| TYPES.contains(kind));
        was.push(known.ok_or_else(|| format!("the proxy can't speak {}", editor.literal(kind)))?);
        editor.respell(&kind.span, if is_one_list { "local" } else { "stdio" });
    }
    if let Some(headers) = HEADER_KEYS.iter().find_map(|key| table.member(key)) {
        let env_key = if is_one_list { "environment" } else { "env" };
        if table.member(env_key).is_none() {
            was.push(&headers.key);
            editor.respell(&headers.key_span, env_key);
            tail.extend(headers_to_variables(editor, &headers.node)?);
        } else if !headers.node.members().is_empty() {
            return Err("it has both headers and `env`; remove `env`, which a URL can't use".into());
        }
    }
    if let Some(bearer) = table.member(BEARER_KEY) {
        let variable = editor.literal(&bearer.node);
        editor.respell(&bearer.key_span, PASSED_VARIABLES_KEY);
        editor.replace(&bearer.node, format!("[{variable}]"));
        tail.extend([quoted("--bearer-from-env"), variable]);
    }
    words.extend(tail);
    words.extend([quoted("--was"), quoted(&was.join(","))]);

    editor.respell(&url.key_span, "command");
    if is_one_list {
        editor.replace(&url.node, list(&words));
    } else {
        editor.replace(&url.node, words.remove(0));
        editor.add_after(table, url, "args", &list(&words));
    }
    Ok(())
}

fn check(entry: &Entry, url: &Member) -> Result<(), Refusal> {
    let address = url.node.text().unwrap_or_default().to_lowercase();
    // The client fills in variables, in arguments as in a URL.
    if !["http://", "https://", "$", "{"].iter().any(|start| address.starts_with(start)) {
        return Err(format!("its `{}` is no http:// or https:// address", url.key));
    }
    let header_key = HEADER_KEYS.into_iter().find(|key| entry.table.member(key).is_some());
    let is_known = |key: &str| {
        [Some(&*url.key), header_key, Some(BEARER_KEY)].contains(&Some(key))
            || NEUTRAL_KEYS.split_whitespace().any(|neutral| neutral == key)
    };
    match entry.table.members().iter().find(|member| !is_known(&member.key)) {
        Some(member) => Err(format!("the proxy can't carry over its `{}` setting", member.key)),
        None => Ok(()),
    }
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

pub(super) fn unwrap(editor: &mut Editor, launch: &Launch) -> Result<(), Refusal> {
    let table = launch.table;
    let was: Vec<_> = launch.value("--was").unwrap_or_default().split(',').collect();
    let former = |choices: &[&'static str]| choices.iter().copied().find(|word| was.contains(word));
    let url_key = former(&URL_KEYS).ok_or("`wrap` did not write it, so its old form is unknown")?;
    let (url, word) = launch.values("--url").pop().ok_or("it names no server")?;
    if launch.value("--header").is_some() {
        return Err(changed_since("a `--header`"));
    }

    let literal = if word.text() == Some(url) { editor.literal(word) } else { quoted(url) };
    editor.respell(&launch.command.key_span, url_key);
    editor.replace(&launch.command.node, literal);
    if let Some(args) = launch.args {
        editor.remove(table, args);
    }
    match (table.get("type"), former(&TYPES)) {
        (Some(kind), Some(former)) => editor.respell(&kind.span, former),
        // Clients add `"type": "stdio"` when they save.
        (Some(kind), None) => editor.respell(&kind.span, "http"),
        (None, Some(former)) => editor.add_after(table, launch.command, "type", &quoted(former)),
        (None, None) => {}
    }
    variables_to_headers(editor, launch, former(&HEADER_KEYS))?;
    match (table.member(PASSED_VARIABLES_KEY), launch.value("--bearer-from-env")) {
        (None, None) => Ok(()),
        (Some(passed), Some(bearer))
            if let Some([variable]) = passed.node.list()
                && variable.text() == Some(bearer) =>
        {
            editor.respell(&passed.key_span, BEARER_KEY);
            editor.replace(&passed.node, editor.literal(variable));
            Ok(())
        }
        _ => Err(changed_since("a change to `env_vars`")),
    }
}

fn variables_to_headers(
    editor: &mut Editor,
    launch: &Launch,
    headers_key: Option<&str>,
) -> Result<(), Refusal> {
    let flags = launch.values("--header-from-env");
    let env = launch.table.member("env").or(launch.table.member("environment"));
    let Some((env, headers_key)) = env.zip(headers_key) else {
        return if flags.is_empty() { Ok(()) } else { Err(changed_since("a header")) };
    };
    if flags.len() > env.node.members().len() {
        return Err(changed_since("a header"));
    }
    editor.respell(&env.key_span, headers_key);
    for variable in env.node.members() {
        let mut pairs = flags.iter().filter_map(|(flag, _)| flag.split_once('='));
        match pairs.find(|(header, name)| *name == variable.key && is_header_name(header)) {
            Some((header, _)) => editor.respell(&variable.key_span, header),
            None => return Err(changed_since(&format!("the variable `{}`", variable.key))),
        }
    }
    Ok(())
}

fn changed_since(what: &str) -> Refusal {
    format!("it has gained {what} that a URL entry can't hold; remove that and unwrap again")
}
