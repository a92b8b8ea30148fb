//! Asks a remote server for its text. The only credential that it gets is a token from `login`.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc;
use std::time::Duration;

use agentsan_clients::Setup;
use agentsan_evidence::scan::ToolReach;
use agentsan_evidence::{Limits, Tool};
use agentsan_proxy::header::{AUTHORIZATION, HeaderValue};
use agentsan_proxy::{HeaderMap, RemoteServer, Url};
use agentsan_scan::remote::Text;
use agentsan_servers::source::Remote;
use agentsan_state::State;
use serde_json::Value;

use crate::tool_list::Client;

/// Each one's capability, method and key; then the field that names an entry, and its prefix.
const OTHER_LISTS: [[&str; 5]; 2] = [
    ["prompts", "prompts/list", "prompts", "name", ToolReach::PROMPT],
    [
        "resources",
        "resources/templates/list",
        "resourceTemplates",
        "uriTemplate",
        ToolReach::RESOURCE,
    ],
];

pub fn read(
    name: &str,
    remote: &Remote,
    state: &State,
    limits: Limits,
    stop: &AtomicBool,
) -> Result<Text, String> {
    let mut server =
        RemoteServer { url: remote.url.clone()?, headers: HeaderMap::new(), oauth: None };
    let names = if Remote::is_url(name) { names_of(&server.url, state) } else { vec![name.into()] };
    let token = names.iter().find_map(|name| server.stored_token(name, state));
    if let Some(Ok(mut value)) =
        token.as_ref().map(|it| HeaderValue::try_from(format!("Bearer {it}")))
    {
        value.set_sensitive(true);
        server.headers.insert(AUTHORIZATION, value);
    }
    let (sender, from_server) = mpsc::sync_channel(16);
    let to_server = server.converse(limits, move |line| {
        // A server may quote the token, and its text goes into the report.
        let line = String::from_utf8_lossy(line);
        let line =
            token.as_ref().map_or_else(|| line.to_string(), |it| line.replace(it, "[token]"));
        !serde_json::from_str(&line).is_ok_and(|message| sender.send(message).is_err())
    });
    let to_server = to_server.map_err(|cause| cause.to_string())?;
    let patience = Duration::from_secs(limits.start_seconds);
    let client = Client::new(to_server, from_server, patience, limits, stop);
    text_of(client).map_err(|cause| {
        let is_refused = ["HTTP 401", "HTTP 403"].iter().any(|status| cause.contains(status));
        let help = match names.first() {
            _ if !is_refused => String::new(),
            Some(name) => format!("\nhelp: a scan sends only the token of `agentsan login {name}`"),
            None => "\nhelp: a scan sends only the token of `agentsan login NAME`; \
                     give [server.NAME] of agentsan.toml this `url`"
                .into(),
        };
        format!("it {cause}{help}")
    })
}

fn text_of(mut client: Client) -> Result<Text, String> {
    let greeting = client.greet()?;
    let instructions = greeting["instructions"].as_str().map(String::from);
    let mut definitions = client.list("tools/list", "tools")?;
    for [capability, method, key, field, prefix] in OTHER_LISTS {
        if greeting["capabilities"][capability].is_null() {
            continue;
        }
        definitions.extend(client.list(method, key)?.into_iter().filter_map(|mut entry| {
            entry["name"] = Value::from([prefix, entry[field].as_str()?].concat());
            Some(entry)
        }));
    }
    let tools = definitions.into_iter().filter_map(Tool::from_definition).collect();
    Ok(Text { instructions, tools })
}

/// What the user's clients call the server at this URL, since a sign-in is kept under its name.
fn names_of(url: &Url, state: &State) -> Vec<String> {
    let files = Setup::read(&[], state.client_files().record().unwrap_or_default()).files;
    let entries = files.iter().flat_map(|file| file.config.servers(&file.found.path));
    let named = entries.filter_map(|(name, server)| {
        (Remote::at(&server.ok()??.url?).url.as_ref() == Ok(url)).then_some(name)
    });
    named.collect()
}
