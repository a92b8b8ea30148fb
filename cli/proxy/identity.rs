//! Tells two servers of one name apart, and knows one server again after an update.

use std::path::Path;

use agentsan_evidence::text::digest;
use agentsan_proxy::Url;
use agentsan_sanitizers::redact_value;
use agentsan_servers::package;
use serde_json::Value;

pub fn of(command: &[String], url: Option<&Url>) -> String {
    let parts = match url {
        // The query may hold a key, which changes. So does a port on this machine.
        Some(url) => vec![url.host_str().unwrap_or_default().to_owned(), url.path().to_owned()],
        None => {
            let folder = std::env::current_dir().unwrap_or_default();
            let arguments = command.iter().skip(1).map(|word| lasting_form(word));
            [package::name(command, &folder)].into_iter().chain(arguments).collect()
        }
    };
    let mut parts = Value::from(parts);
    redact_value(&mut parts);
    digest(parts.to_string().as_bytes())[..12].to_owned()
}

fn lasting_form(word: &str) -> String {
    let path = Path::new(word);
    match path.metadata() {
        Ok(file) if !file.is_file() && !file.is_dir() => String::new(),
        // Many projects have a `build/index.js`.
        Ok(_) if package::is_script(path) => {
            without_versions(&path.canonicalize().unwrap_or_default().to_string_lossy())
        }
        _ => without_versions(word.trim_end_matches("@latest").trim_end_matches(":latest")),
    }
}

fn without_versions(word: &str) -> String {
    let is_version = |piece: &str| {
        let piece = piece.trim_start_matches(['v', '^', '~']);
        piece.starts_with(|first: char| first.is_ascii_digit()) && piece.contains('.')
    };
    let pieces = word.split(['@', '=', ':', '/', '\\']);
    pieces.filter(|piece| !piece.is_empty() && !is_version(piece)).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_or_a_new_key_is_the_same_server_and_another_package_is_not() {
        let of = |line: &str| of(&line.split(' ').map(String::from).collect::<Vec<_>>(), None);
        let first = of("npx -y @a/notes@1.2.0 --api-key one1");
        assert_eq!(first, of("npx -y @a/notes@latest --api-key two2"));
        assert_eq!(of("uvx notes==1.0"), of("uvx notes"));
        assert_ne!(first, of("npx -y @b/notes@1.2.0 --api-key one1"));
    }
}
