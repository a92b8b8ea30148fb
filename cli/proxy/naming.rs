//! A name for a server that was given none.

use std::ffi::OsString;
use std::path::Path;

use agentsan_evidence::text::{clipped, digest};
use agentsan_proxy::Url;
use agentsan_servers::Config;

/// Programs whose name says nothing about the server that they start.
const LAUNCHERS: [&str; 9] =
    ["bun", "bunx", "node", "npx", "pipx", "python", "python3", "tsx", "uvx"];

/// The name under which the config has this command or URL. Otherwise a label and a digest: two
/// servers must never share pins, and the rest of a command or URL may be secret.
pub fn name(config: &Config, command: &[OsString], url: Option<&Url>) -> String {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let configured = config.servers.iter().find(|(_, server)| match url {
        Some(url) => {
            server.url.as_deref().is_some_and(|known| Url::parse(known).as_ref() == Ok(url))
        }
        None => server.command == words,
    });
    if let Some((name, _)) = configured {
        return name.clone();
    }
    let (label, identity) = match url {
        Some(url) => (url.host_str(), url.to_string()),
        None => {
            let plain = words.iter().filter(|word| !word.starts_with('-'));
            let mut stems = plain.filter_map(|word| Path::new(&**word).file_stem()?.to_str());
            (stems.find(|stem| !LAUNCHERS.contains(stem)), words.join("\0"))
        }
    };
    let label = agentsan_sanitizers::redact(label.unwrap_or("server"));
    format!("{}-{}", clipped(&label, 40), &digest(identity.as_bytes())[..6])
}
