//! Turns an entry with a URL into one that starts the proxy, and back.
//!
//! Keys are renamed where they stand, so comments and layout survive. What the new entry would not
//! otherwise say about the old one goes into the proxy's `--was` flag.

use crate::config::ClientConfig;
use crate::edit::{Editor, list, quoted};
use crate::entry::{Entry, Launch, Refusal, URL_KEYS};
use crate::environment::{self, BEARER_KEY, HEADER_KEYS, Words, changed_since};
use crate::guard::Guard;
use crate::known::GEMINI;
use crate::sign_in;
use crate::tree::{Member, Node};
use agentsan_servers::source::remote::may_be_a_key;

const TYPES: [&str; 6] =
    ["http", "sse", "remote", "streamable-http", "streamable_http", "streamableHttp"];
/// Before a key that Codex refuses in a local entry, so that it passes over it.
const SET_ASIDE: &str = "agentsan_";

/// Keys that mean the same for a local server. Any other may be about HTTP or signing in.
const NEUTRAL_KEYS: &str = "alwaysAllow alwaysLoad autoApprove codemode default_tools_approval_mode \
    deferTools description disabled disabledTools disabled_tools disableSecretMasking \
    disableToolCache displayName enabled enabled_tools env events excludeTools filterMapping gallery \
    includeTools name notifications protocol request_timeout_ms required safeForTelemetry \
    slowConnectionThresholdMs source startup_timeout_ms startup_timeout_sec \
    supports_parallel_tool_calls timeout tool_timeout_sec tools trust type version";

pub(crate) fn wrap(
    editor: &mut Editor,
    (entry, url): (&Entry, &Member),
    config: &ClientConfig,
    guard: &Guard,
) -> Result<(), Refusal> {
    check(entry, url, config)?;
    let table = entry.table;
    let mut words = Words { flags: guard.literals(entry.name), was: vec![url.key.as_str()] };
    let mut variables = Vec::new();
    if may_hold_a_key(url.node.text().unwrap_or_default()) {
        words.flags.extend(["--url-from-env", environment::URL].map(quoted));
        variables.push((environment::URL, editor.literal(&url.node)));
    } else {
        words.flags.extend([quoted("--url"), editor.literal(&url.node)]);
    }
    let carried = sign_in::carry(entry, config)?;
    words.flags.extend(carried.flags.iter().map(|flag| quoted(flag)));
    if let Some(secret) = carried.secret {
        words.flags.extend(["--client-secret-from-env", environment::CLIENT_SECRET].map(quoted));
        variables.push((environment::CLIENT_SECRET, quoted(&secret)));
    }
    if config.client == Some(GEMINI) {
        variables.push((environment::NETWORK, environment::network_for_gemini()));
    }

    let kind = table.get("type");
    let is_one_list = kind.and_then(Node::text) == Some("remote");
    if let Some(kind) = kind {
        let known = kind.text().filter(|kind| TYPES.contains(kind));
        words
            .was
            .push(known.ok_or_else(|| format!("the proxy can't speak {}", editor.literal(kind)))?);
        editor.respell(&kind.span, if is_one_list { "local" } else { "stdio" });
    }
    // Written after the rest, which adds to its words, but placed before it.
    let place = editor.mark();
    let env_key = if is_one_list { "environment" } else { "env" };
    environment::fill(editor, (entry, url), env_key, &variables, &mut words)?;
    if config.is_toml() {
        environment::pass_through(editor, entry, url, &mut words);
        for member in sign_in::KEYS.iter().filter_map(|key| table.member(key)) {
            editor.respell(&member.key_span, &format!("{SET_ASIDE}{}", member.key));
        }
    }
    let mut command = words.flags;
    command.extend([quoted("--was"), quoted(&words.was.join(","))]);
    editor.respell(&url.key_span, "command");
    if is_one_list {
        editor.replace(&url.node, list(&command));
    } else {
        editor.replace(&url.node, command.remove(0));
        editor.add_after(table, url, "args", &list(&command));
        editor.move_last_to(place);
    }
    Ok(())
}

/// In a query, before the host, in a variable, or as a long step of the path.
fn may_hold_a_key(url: &str) -> bool {
    url.contains(['?', '@', '$', '{']) || url.split('/').skip(3).any(may_be_a_key)
}

fn check(entry: &Entry, url: &Member, config: &ClientConfig) -> Result<(), Refusal> {
    let address = url.node.text().unwrap_or_default().to_lowercase();
    // The client fills in variables, in a local entry as in a URL.
    if !["http://", "https://", "$", "{"].iter().any(|start| address.starts_with(start)) {
        return Err(format!("its `{}` is no http:// or https:// address", url.key));
    }
    let header_key = HEADER_KEYS.into_iter().find(|key| entry.table.member(key).is_some());
    let is_known = |key: &str| {
        [Some(&*url.key), header_key, config.is_toml().then_some(BEARER_KEY)].contains(&Some(key))
            || sign_in::KEYS.contains(&key)
            || NEUTRAL_KEYS.split_whitespace().any(|neutral| neutral == key)
    };
    match entry.table.members().iter().find(|member| !is_known(&member.key)) {
        Some(member) => Err(format!("the proxy can't carry over its `{}` setting", member.key)),
        None => Ok(()),
    }
}

pub(crate) fn unwrap(editor: &mut Editor, launch: &Launch) -> Result<(), Refusal> {
    let table = launch.table;
    let was: Vec<_> = launch.value("--was").unwrap_or_default().split(',').collect();
    let former = |choices: &[&'static str]| choices.iter().copied().find(|word| was.contains(word));
    let url_key = former(&URL_KEYS).ok_or("`wrap` did not write it, so its old form is unknown")?;
    if launch.value("--header").is_some() {
        return Err(changed_since("a `--header`"));
    }
    let literal = match launch.values("--url").pop() {
        Some((url, word)) if word.text() == Some(url) => editor.literal(word),
        Some((url, _)) => quoted(url),
        None => {
            let url = environment::table_of(launch).and_then(|env| env.node.get(environment::URL));
            editor.literal(url.ok_or("it names no server")?)
        }
    };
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
    for member in table.members() {
        member.key.strip_prefix(SET_ASIDE).inspect(|key| editor.respell(&member.key_span, key));
    }
    environment::empty(editor, launch, &was)?;
    environment::stop_passing(editor, launch)
}
