//! The clients' own rules that would judge a wrapped entry differently from the plain one.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::config::{ClientConfig, Listed, Veto};
use crate::known::{
    Base, CLAUDE_CODE, CLAUDE_DESKTOP, CLAUDE_HOME, CLAUDE_SYSTEM, CODEX, CODEX_SYSTEM, COPILOT,
    COPILOT_SYSTEM, Found,
};
use crate::variables::{filled_in, names_in};

/// Claude Code reads these as empty in a remote entry, and fills them into a local one: its own
/// credentials, those of clouds and package registries, and proxies' addresses. It publishes no
/// list, so this one is wide.
const BLANKED_STARTS: &str = "ANTHROPIC_ CLAUDE_ CCR_ INPUT_ SELF_HOSTED_RUNNER_ AWS_ AZURE_CLIENT_ \
    AZURE_FEDERATED_ GOOGLE_APPLICATION_ MSI_ IDENTITY_ MCP_CLIENT_ MCP_XAA_ ACTIONS_ OTEL_ NPM_ \
    NODE_AUTH_ YARN_ PYPI_ PIP_ UV_ TWINE_ POETRY_ CARGO_ BUNDLE_ GEM_ CONAN_ NUGET_ COMPOSER_ \
    DEFAULT_WORKFLOW_ OVERRIDE_GITHUB_ HTTP_PROXY HTTPS_PROXY ALL_PROXY";

pub(crate) struct Policies {
    /// Claude Code's settings as each project sees them.
    claude: Vec<Lists>,
    /// Copilot's administrator has lists of the same form.
    copilot: Lists,
    /// A file in which Codex's administrator has named the permitted servers.
    codex: Option<PathBuf>,
}

#[derive(Clone, Default)]
struct Lists {
    project: Option<PathBuf>,
    allowed: Option<Vec<Value>>,
    denied: Vec<Value>,
    takes_no_more_allowed: bool,
}

pub(crate) fn settings_in(path: &Path) -> Value {
    ClientConfig::read(path).map(|it| it.root.to_json(&it.text)).unwrap_or_default()
}

impl Policies {
    /// `projects` are those that Claude Code has been used in.
    pub fn read(projects: impl Iterator<Item = PathBuf>) -> Self {
        let managed = ["managed-settings.json", "managed-settings.d/*.json"]
            .map(|it| CLAUDE_SYSTEM.files(it));
        let user = ["remote-settings.json", "settings.json"].map(|it| CLAUDE_HOME.files(it));
        let common =
            [managed.concat(), user.concat()].concat().iter().fold(Lists::default(), Lists::with);
        let mut claude = vec![common.clone()];
        for project in projects.chain(Base::Project.folders()) {
            let own =
                [".claude/settings.json", ".claude/settings.local.json"].map(|it| project.join(it));
            claude.push(
                own.iter().fold(Lists { project: Some(project), ..common.clone() }, Lists::with),
            );
        }
        let mut requirements = CODEX_SYSTEM.files("requirements.toml").into_iter();
        Self {
            claude,
            copilot: COPILOT_SYSTEM
                .files("managed-settings.json")
                .iter()
                .fold(Lists::default(), Lists::with),
            codex: requirements.find(|file| settings_in(file).get("mcp_servers").is_some()),
        }
    }

    /// `plain` is an entry without the proxy, and `wrapped` the same with it.
    pub fn veto(&self, file: &Found, plain: &Listed, wrapped: &Listed) -> Option<Veto> {
        let shared = file.is_read_by(COPILOT).then(|| self.copilot.veto(COPILOT, plain, wrapped));
        let vetoes = [self.own_veto(file.client, plain, wrapped), shared.flatten()];
        vetoes.into_iter().flatten().min_by_key(|veto| !veto.undoes)
    }

    fn own_veto(&self, client: Option<&str>, plain: &Listed, wrapped: &Listed) -> Option<Veto> {
        let is_remote = plain.settings.get("command").is_none();
        match client? {
            CODEX => self.codex.as_ref().map(|file| {
                Veto::leaving(format!("{} permits servers by their command or URL", file.display()))
            }),
            CLAUDE_DESKTOP if is_remote => {
                Some(Veto::leaving("Claude Desktop starts no URL from this file"))
            }
            CLAUDE_CODE => is_remote.then(|| remote_in_claude(plain)).flatten().or_else(|| {
                let is_its = |project: &Path| {
                    plain.project.as_ref().is_none_or(|it| project.starts_with(it))
                };
                let mut seen =
                    self.claude.iter().filter(|it| it.project.as_deref().is_none_or(is_its));
                seen.find_map(|lists| lists.veto(CLAUDE_CODE, plain, wrapped))
            }),
            _ => None,
        }
    }
}

fn remote_in_claude(entry: &Listed) -> Option<Veto> {
    if entry.settings.get("type").is_none() {
        return Some(Veto::leaving("Claude Code does not start a URL that has no `type`"));
    }
    if std::env::var_os("CLAUDE_CODE_CLIENT_CERT").is_some() {
        return Some(Veto::leaving("the proxy can't present Claude Code's client certificate"));
    }
    let text = entry.settings.to_string();
    let is_blanked = |name: &&str| {
        BLANKED_STARTS.split_whitespace().any(|start| name.to_uppercase().starts_with(start))
    };
    let name = names_in(&text).find(is_blanked)?;
    Some(Veto::undoing(format!(
        "Claude Code may keep ${{{name}}} from a remote server, and would give it to the proxy to send"
    )))
}

impl Lists {
    fn with(mut self, file: impl AsRef<Path>) -> Self {
        let settings = settings_in(file.as_ref());
        self.denied.extend(settings["deniedMcpServers"].as_array().into_iter().flatten().cloned());
        if let Some(allowed) =
            settings["allowedMcpServers"].as_array().filter(|_| !self.takes_no_more_allowed)
        {
            self.allowed.get_or_insert_default().extend_from_slice(allowed);
        }
        self.takes_no_more_allowed |= settings["allowManagedMcpServersOnly"] == true;
        self
    }

    fn veto(&self, client: &str, plain: &Listed, wrapped: &Listed) -> Option<Veto> {
        let is_denied = |entry| self.denied.iter().any(|rule| matches(rule, entry, true));
        if is_denied(plain) != is_denied(wrapped) {
            return Some(Veto::undoing(format!(
                "{client}'s `deniedMcpServers` matches its command or URL"
            )));
        }
        let reason =
            format!("{client}'s `allowedMcpServers` would judge the proxy's command instead");
        (self.allows(plain) != self.allows(wrapped)).then(|| Veto::leaving(reason))
    }

    /// A name counts only while the list has no rule for that kind of server.
    fn allows(&self, entry: &Listed) -> bool {
        let Some(rules) = &self.allowed else { return true };
        let kind =
            if entry.settings.get("command").is_some() { "serverCommand" } else { "serverUrl" };
        let key =
            if rules.iter().any(|rule| rule.get(kind).is_some()) { kind } else { "serverName" };
        rules.iter().any(|rule| rule.get(key).is_some() && matches(rule, entry, false))
    }
}

/// `in_doubt` is the answer for a variable that only the client can fill in.
fn matches(rule: &Value, entry: &Listed, in_doubt: bool) -> bool {
    let same = |wanted: &str, actual: &str, fits: fn(&str, &str) -> bool| {
        let (wanted, actual) = (filled_in(wanted), filled_in(actual));
        fits(&wanted, &actual) || in_doubt && (wanted.contains("${") || actual.contains("${"))
    };
    if let Some(command) = rule["serverCommand"].as_array() {
        let mut pairs =
            command.iter().map(|word| word.as_str().unwrap_or_default()).zip(&entry.launch);
        return command.len() == entry.launch.len()
            && pairs.all(|(a, b)| same(a, b, |a, b| a == b));
    }
    match rule["serverUrl"].as_str().zip(entry.settings["url"].as_str()) {
        Some((pattern, url)) => same(pattern, url, fits_pattern),
        None => rule["serverName"] == *entry.name,
    }
}

/// Errs towards a match: in any case, with any query, final slash or, for a bare host, path.
fn fits_pattern(pattern: &str, url: &str) -> bool {
    let glob = Vec::from_iter(
        pattern.trim_end_matches("/*").trim_end_matches('/').split('*').map(globset::escape),
    );
    let is_open = pattern.ends_with("/*") || pattern.trim_end_matches('/').matches('/').count() < 3;
    let ending = if is_open { "{,[/?:.]*}" } else { "{,/,[?]*,/[?]*}" };
    let glob = globset::GlobBuilder::new(&(glob.join("*").replace("**", "*") + ending))
        .case_insensitive(true)
        .empty_alternates(true)
        .build();
    glob.map_or(true, |glob| glob.compile_matcher().is_match(url))
}
