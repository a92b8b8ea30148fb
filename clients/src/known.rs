//! Where each client keeps its servers. A new client is a line or two in [`PLACES`].

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use etcetera::BaseStrategy;

pub const CLAUDE_CODE: &str = "Claude Code";
pub const CLAUDE_DESKTOP: &str = "Claude Desktop";
pub const CODEX: &str = "Codex";
pub const COPILOT: &str = "Copilot";
pub const GEMINI: &str = "Gemini CLI";
pub const OPENCODE: &str = "opencode";

/// Whose file it is. Where a client merges files, a later scope overrides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// An administrator's, for users to override.
    Defaults,
    User,
    Project,
    /// Of a project other than the working folder's.
    Elsewhere,
    /// An administrator's.
    Managed,
    /// Part of a plugin or an extension, which an update replaces.
    Plugin,
}
use Scope::{Defaults, Managed, Plugin, User};

#[derive(Clone, Copy)]
pub(crate) enum Base {
    Home,
    /// The working folder, and those above it up to the root of its repository.
    Project,
    /// As `Project`, but outside a repository all the folders above.
    ProjectOrAbove,
    /// The working folder, and all those above it.
    Above,
    /// `$XDG_CONFIG_HOME` or `~/.config`, on every system.
    DotConfig,
    /// As `DotConfig` on Linux; `~/Library/Application Support` on macOS; `%APPDATA%` on Windows.
    Apps,
    /// The variable's folder or file, and also this folder of the home.
    Variable(&'static str, Option<&'static str>),
    /// On Linux, on macOS and on Windows.
    System([&'static str; 3]),
}
use Base::{Above, Apps, DotConfig, Home, Project, ProjectOrAbove, System, Variable};

pub(crate) const CLAUDE_HOME: Base = Variable("CLAUDE_CONFIG_DIR", Some(".claude"));
pub(crate) const CLAUDE_SYSTEM: Base = System([
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    r"C:\Program Files\ClaudeCode",
]);
pub(crate) const CODEX_HOME: Base = Variable("CODEX_HOME", Some(".codex"));
pub(crate) const CODEX_SYSTEM: Base =
    System(["/etc/codex", "/etc/codex", r"C:\ProgramData\OpenAI\Codex"]);
pub(crate) const COPILOT_HOME: Base = Variable("COPILOT_HOME", Some(".copilot"));
pub(crate) const COPILOT_SYSTEM: Base = System([
    "/etc/github-copilot",
    "/Library/Application Support/GitHubCopilot",
    r"C:\Program Files\GitHubCopilot",
]);
pub(crate) const GEMINI_HOME: Base = Variable("GEMINI_CLI_HOME", Some(""));
pub(crate) const GEMINI_SYSTEM_FILE: Base = Variable("GEMINI_CLI_SYSTEM_SETTINGS_PATH", None);
pub(crate) const GEMINI_SYSTEM: Base = System([
    "/etc/gemini-cli",
    "/Library/Application Support/GeminiCli",
    r"C:\ProgramData\gemini-cli",
]);
const OPENCODE_SYSTEM: Base =
    System(["/etc/opencode", "/Library/Application Support/opencode", r"C:\ProgramData\opencode"]);
/// Moves `~/.vscode-server`: the settings of a machine that is reached over SSH, WSL or a container.
const VS_CODE_SERVER: Base = Variable("VSCODE_AGENT_FOLDER", None);
const HERE: Scope = Scope::Project;

/// Each pattern is a glob, step by step. A client's files are in the order that it reads them.
const PLACES: &[(&str, Scope, Base, &str)] = &[
    (CLAUDE_CODE, User, Variable("CLAUDE_CONFIG_DIR", Some("")), ".claude.json"),
    (CLAUDE_CODE, HERE, Above, ".mcp.json"),
    (CLAUDE_CODE, Managed, CLAUDE_SYSTEM, "managed-mcp.json"),
    (CLAUDE_CODE, Plugin, CLAUDE_HOME, "plugins/cache/*/*/*/.mcp.json"),
    (CLAUDE_CODE, Plugin, CLAUDE_HOME, "plugins/cache/*/*/*/.claude-plugin/plugin.json"),
    (CLAUDE_DESKTOP, User, Apps, "Claude/claude_desktop_config.json"),
    (
        CLAUDE_DESKTOP,
        User,
        Variable("LOCALAPPDATA", Some("AppData/Local")),
        "Packages/*Claude*/LocalCache/Roaming/Claude/claude_desktop_config.json",
    ),
    (CLAUDE_DESKTOP, Plugin, Apps, "Claude/Claude Extensions/*/manifest.json"),
    (
        "Cline",
        User,
        Apps,
        "*/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
    ),
    (
        "Cline",
        User,
        Home,
        ".*-server*/data/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
    ),
    ("Cline", User, Variable("CLINE_DIR", Some(".cline")), "data/settings/cline_mcp_settings.json"),
    ("Cursor", User, Home, ".cursor/mcp.json"),
    ("Cursor", HERE, Project, ".cursor/mcp.json"),
    ("VS Code", User, Apps, "{Code,Code - Insiders}/User/mcp.json"),
    ("VS Code", User, Apps, "{Code,Code - Insiders}/User/profiles/*/mcp.json"),
    ("VS Code", User, Home, ".vscode-{server,server-insiders,remote}/data/User/mcp.json"),
    (
        "VS Code",
        User,
        Home,
        ".vscode-{server,server-insiders,remote}/data/User/profiles/*/mcp.json",
    ),
    ("VS Code", User, VS_CODE_SERVER, "data/User/mcp.json"),
    ("VS Code", User, VS_CODE_SERVER, "data/User/profiles/*/mcp.json"),
    ("VS Code", HERE, Project, ".vscode/mcp.json"),
    (COPILOT, User, COPILOT_HOME, "mcp-config.json"),
    (COPILOT, HERE, Project, ".github/mcp.json"),
    (COPILOT, Plugin, COPILOT_HOME, "installed-plugins/*/*/.mcp.json"),
    (CODEX, Defaults, CODEX_SYSTEM, "config.toml"),
    (CODEX, User, CODEX_HOME, "config.toml"),
    (CODEX, HERE, Project, ".codex/config.toml"),
    (CODEX, Managed, CODEX_SYSTEM, "managed_config.toml"),
    (CODEX, Plugin, CODEX_HOME, "plugins/cache/*/*/*/.mcp.json"),
    (GEMINI, Defaults, GEMINI_SYSTEM, "system-defaults.json"),
    (GEMINI, User, GEMINI_HOME, ".gemini/settings.json"),
    (GEMINI, HERE, Project, ".gemini/settings.json"),
    (GEMINI, Managed, GEMINI_SYSTEM, "settings.json"),
    (GEMINI, Managed, GEMINI_SYSTEM_FILE, ""),
    (GEMINI, Plugin, GEMINI_HOME, ".gemini/extensions/*/gemini-extension.json"),
    ("Windsurf", User, Home, ".codeium/windsurf/mcp_config.json"),
    ("Windsurf", User, DotConfig, "devin/mcp_config.json"),
    ("Windsurf", User, Apps, "devin/mcp_config.json"),
    ("Windsurf", HERE, Project, ".devin/mcp_config.json"),
    ("Zed", User, DotConfig, "zed/settings.json"),
    ("Zed", User, Apps, "Zed/settings.json"),
    ("Zed", HERE, Project, ".zed/settings.json"),
    (OPENCODE, User, DotConfig, "opencode/{config.json,opencode.json,opencode.jsonc}"),
    (OPENCODE, User, Variable("OPENCODE_CONFIG", None), ""),
    (OPENCODE, HERE, ProjectOrAbove, "opencode.{json,jsonc}"),
    (OPENCODE, HERE, ProjectOrAbove, ".opencode/opencode.{json,jsonc}"),
    // These are the user's, but are read after the project's.
    (OPENCODE, HERE, Home, ".opencode/opencode.{json,jsonc}"),
    (OPENCODE, HERE, Variable("OPENCODE_CONFIG_DIR", None), "opencode.{json,jsonc}"),
    (OPENCODE, Managed, OPENCODE_SYSTEM, "opencode.{json,jsonc}"),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// `None` for a file whose name says nothing.
    pub client: Option<&'static str>,
    pub scope: Scope,
    pub path: PathBuf,
}

/// The configs of this user and this project that exist, then those of `also`; each file once.
pub fn find(also: impl IntoIterator<Item = PathBuf>) -> Vec<Found> {
    let mut found = Vec::new();
    for &(client, scope, base, pattern) in PLACES {
        found.extend(base.files(pattern).into_iter().map(|path| Found {
            client: Some(client),
            scope,
            path,
        }));
    }
    found.extend(also.into_iter().map(Found::elsewhere));
    let mut seen = HashSet::new();
    found.retain(|Found { path, .. }| {
        path.canonicalize().is_ok_and(|file| file.is_file() && seen.insert(file))
    });
    found
}

impl Found {
    /// Copilot also reads the project file that is named for Claude Code here.
    pub(crate) fn is_read_by(&self, client: &str) -> bool {
        let is_shared = self.path.ends_with(".mcp.json") && self.scope != Plugin;
        self.client == Some(client) || client == COPILOT && is_shared
    }

    /// Takes the client from the file's name.
    pub fn elsewhere(path: PathBuf) -> Self {
        let has_name = |pattern: &str| {
            let glob = globset::Glob::new(&format!("**/{pattern}"));
            glob.is_ok_and(|glob| glob.compile_matcher().is_match(&path))
        };
        let mut named =
            PLACES.iter().filter(|(_, scope, ..)| matches!(scope, User | Scope::Project));
        let client =
            named.find(|(.., pattern)| !pattern.is_empty() && has_name(pattern)).map(|it| it.0);
        Self { client, scope: Scope::Elsewhere, path }
    }
}

impl Base {
    pub(crate) fn files(self, pattern: &str) -> Vec<PathBuf> {
        let steps = pattern.split('/').filter(|step| !step.is_empty());
        steps.fold(self.folders(), |folders, step| {
            folders.iter().flat_map(|it| entries(it, step)).collect()
        })
    }

    /// Outermost first.
    pub(crate) fn folders(self) -> Vec<PathBuf> {
        let home = || etcetera::home_dir().ok();
        let folder = match self {
            Home => home(),
            Project | ProjectOrAbove | Above => {
                return self.above(&env::current_dir().unwrap_or_default());
            }
            DotConfig => etcetera::base_strategy::Xdg::new().ok().map(|xdg| xdg.config_dir()),
            Apps if cfg!(target_os = "macos") => {
                etcetera::base_strategy::Apple::new().ok().map(|apple| apple.data_dir())
            }
            Apps => etcetera::choose_base_strategy().ok().map(|folders| folders.config_dir()),
            Variable(name, usual) => {
                let moved = env::var_os(name).and_then(|folder| std::path::absolute(folder).ok());
                let usual = home().zip(usual).map(|(home, usual)| home.join(usual));
                return usual.into_iter().chain(moved).collect();
            }
            System(folders) => Some(
                folders[usize::from(cfg!(target_os = "macos")) + 2 * usize::from(cfg!(windows))]
                    .into(),
            ),
        };
        Vec::from_iter(folder)
    }

    fn above(self, here: &Path) -> Vec<PathBuf> {
        let root = here.ancestors().position(|folder| folder.join(".git").exists());
        let count = match (self, root) {
            (Above, _) | (ProjectOrAbove, None) => usize::MAX,
            _ => root.unwrap_or(0) + 1,
        };
        let mut folders: Vec<_> = here.ancestors().take(count).map(Path::to_owned).collect();
        folders.reverse();
        folders
    }
}

fn entries(folder: &Path, step: &str) -> Vec<PathBuf> {
    let Some(glob) = globset::Glob::new(step).ok().filter(|_| step.contains(['*', '{'])) else {
        return vec![folder.join(step)];
    };
    let (glob, all) =
        (glob.compile_matcher(), fs::read_dir(folder).into_iter().flatten().flatten());
    let mut paths: Vec<_> =
        all.filter(|it| glob.is_match(it.file_name())).map(|it| it.path()).collect();
    paths.sort();
    paths
}
