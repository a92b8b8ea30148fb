//! Files that hold credentials, known by where they are.

use crate::words::Words;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sensitivity {
    /// Holds nothing but credentials.
    Credential,
    /// A project's settings, which often hold some and which agents edit every day.
    Settings,
}

/// Names that mean a credential in the home folder, and settings in a project.
const IN_THE_HOME: Words = Words(".npmrc .yarnrc.yml .claude.json");
const KEY_NAMES: Words = Words("id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk");

/// Whether a resolved path is a credential, or a folder of nothing else.
pub fn is_credential(path: &str) -> bool {
    sensitivity(&path.replace('\\', "/"), None) == Some(Sensitivity::Credential)
}

pub(crate) fn sensitivity(path: &str, home: Option<&str>) -> Option<Sensitivity> {
    let lower = path.to_ascii_lowercase();
    let parts: Vec<&str> = lower.split('/').filter(|part| !part.is_empty()).collect();
    let (name, folders) = parts.split_last()?;
    if (0..parts.len()).any(|start| is_store(&parts[start..])) || is_system_secret(&parts) {
        return Some(Sensitivity::Credential);
    }
    if name.starts_with("id_") && KEY_NAMES.has(name) {
        return Some(Sensitivity::Credential);
    }
    if !name.starts_with('.') {
        return None;
    }
    if IN_THE_HOME.has(name) {
        let in_home = home.is_some_and(|home| path.rsplit_once('/').unwrap_or_default().0 == home)
            || matches!(folders, ["root" | "~"] | [.., "home" | "users", _]);
        return Some(if in_home { Sensitivity::Credential } else { Sensitivity::Settings });
    }
    let variant = name.strip_prefix(".env")?;
    let is_sample = ["example", "sample", "template", "dist"].iter().any(|end| name.ends_with(end));
    (variant.is_empty() || variant.starts_with('.') && !is_sample).then_some(Sensitivity::Settings)
}

/// Whether the last components of a path are where some program keeps credentials.
fn is_store(tail: &[&str]) -> bool {
    match tail {
        [".ssh", .., name] => {
            !name.ends_with(".pub") && !name.starts_with("known_hosts") && *name != "config"
        }
        [".ssh" | ".aws" | ".netrc" | "_netrc" | ".git-credentials" | ".pgpass" | ".pypirc"]
        | [".vault-token" | ".my.cnf" | ".s3cfg" | ".boto"]
        | [".gnupg" | ".password-store" | ".mcp-auth", ..]
        | [".aws", "credentials" | "sso" | "cli", ..]
        | [".azure", "accesstokens.json" | "msal_token_cache.json" | "msal_token_cache.bin"]
        | [".kube", "config"]
        | [".docker", "config.json"]
        | [".cargo" | ".gem", "credentials" | "credentials.toml"]
        | [".terraform.d", "credentials.tfrc.json"]
        | [".codex" | "opencode" | "containers", "auth.json"]
        | [".claude", ".credentials.json"]
        | [".gemini", "oauth_creds.json"]
        | [".config" | "roaming", "gcloud", ..]
        | ["gh" | "github cli", "hosts.yml"]
        | [".config", "git", "credentials"]
        | ["rclone", "rclone.conf"]
        | ["huggingface", "token"]
        | ["claude", "claude_desktop_config.json"]
        | [".local", "share", "keyrings", ..]
        | ["library", "keychains", ..]
        | ["roaming" | "local", "microsoft", "credentials" | "protect" | "vault", ..]
        | ["firefox", .., "logins.json" | "key4.db" | "cookies.sqlite"]
        | ["google-chrome" | "chromium" | "chrome" | "edge", .., "login data" | "cookies"] => true,
        _ => false,
    }
}

fn is_system_secret(parts: &[&str]) -> bool {
    match parts {
        ["private" | "var", rest @ ..] => {
            matches!(rest, ["etc" | "run", ..]) && is_system_secret(rest)
        }
        ["etc", "ssh", name] => name.starts_with("ssh_host_") && name.ends_with("_key"),
        ["etc", "shadow" | "shadow-" | "gshadow" | "master.passwd" | "krb5.keytab"]
        | ["etc", "ssl", "private", ..]
        | ["etc", "kubernetes", "admin.conf"]
        | ["run", "secrets", ..]
        | ["proc", .., "environ"]
        | [_, "windows", "system32", "config", "sam" | "security" | "system"] => true,
        _ => false,
    }
}
