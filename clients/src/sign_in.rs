//! Carries an entry's OAuth settings over to the proxy's flags.

use agentsan_evidence::hosts;
use serde_json::{Map, Value, json};

use crate::config::ClientConfig;
use crate::entry::{Entry, Refusal};
use crate::known::{GEMINI, OPENCODE};

pub(crate) const KEYS: [&str; 2] = ["oauth", "scopes"];

#[derive(Default)]
pub(crate) struct Carried {
    pub flags: Vec<String>,
    pub secret: Option<String>,
}

pub(crate) fn carry(entry: &Entry, config: &ClientConfig) -> Result<Carried, Refusal> {
    let mut settings = match entry.table.get("oauth").map(|it| it.to_json(&config.text)) {
        Some(Value::Bool(false)) => {
            return Ok(Carried { flags: vec!["--no-sign-in".into()], secret: None });
        }
        Some(Value::Object(settings)) => settings,
        Some(_) => return Err("its `oauth` is not a table".into()),
        None => Map::new(),
    };
    settings
        .extend(entry.table.get("scopes").map(|it| ("scopes".into(), it.to_json(&config.text))));
    let is_opencode_2 = config.client == Some(OPENCODE) && settings.contains_key("client_id");
    let (mut carried, mut id, mut redirect, mut port) = (Carried::default(), None, None, None);
    for (key, value) in settings {
        match (&*key, value) {
            ("enabled", _) => {}
            ("clientId" | "client_id", Value::String(text)) => id = Some(text),
            ("clientSecret" | "client_secret", Value::String(text)) => carried.secret = Some(text),
            ("redirectUri" | "redirect_uri" | "callback_url", Value::String(text))
                if is_local(&text) =>
            {
                redirect = Some(text)
            }
            ("callbackPort" | "callback_port", Value::Number(number)) => port = number.as_u64(),
            ("scope" | "scopes", scopes) => {
                let lists = scopes.as_array().cloned().unwrap_or_else(|| vec![json!(scopes)]);
                let each = lists.iter().filter_map(Value::as_str).flat_map(str::split_whitespace);
                carried.flags.extend(each.map(|scope| format!("--scope={scope}")));
            }
            _ => return Err(format!("the proxy can't carry over its `oauth.{key}` setting")),
        }
    }
    // A client that was registered beforehand may come back only to the address that it gave.
    if let Some(id) = id {
        let redirect = redirect.or_else(|| match is_opencode_2 {
            true => port.map(|port| format!("http://127.0.0.1:{port}/callback")),
            false => usual_redirect(config, port),
        });
        carried.flags.push(format!("--client-id={id}"));
        carried.flags.extend(redirect.map(|address| format!("--redirect-uri={address}")));
    }
    Ok(carried)
}

fn is_local(address: &str) -> bool {
    let authority = address.strip_prefix("http://").and_then(|it| it.split(['/', '?', '#']).next());
    authority.and_then(hosts::split_port).is_some_and(|(host, _)| hosts::is_local(host))
}

fn usual_redirect(config: &ClientConfig, port: Option<u64>) -> Option<String> {
    let codex_setting = |key| config.root.get(key).map(|it| it.to_json(&config.text));
    Some(match config.client {
        Some(OPENCODE) => format!("http://127.0.0.1:{}/mcp/oauth/callback", port.unwrap_or(19876)),
        Some(GEMINI) => "http://localhost:7777/oauth/callback".into(),
        _ if config.is_toml() => match codex_setting("mcp_oauth_callback_url") {
            Some(Value::String(address)) => address,
            _ => {
                let port = port.or_else(|| codex_setting("mcp_oauth_callback_port")?.as_u64())?;
                format!("http://127.0.0.1:{port}/callback")
            }
        },
        _ => format!(
            "http://localhost{}/callback",
            port.map(|port| format!(":{port}")).unwrap_or_default()
        ),
    })
}
