//! Where each client keeps its servers. A new client is a line or two in [`PLACES`].

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use etcetera::BaseStrategy;

#[derive(Clone, Copy)]
enum Base {
    Home,
    /// The working folder, and those above it up to the root of its repository.
    Project,
    /// `$XDG_CONFIG_HOME` or `~/.config`, on every system.
    DotConfig,
    /// As `DotConfig` on Linux; `~/Library/Application Support` on macOS; `%APPDATA%` on Windows.
    Apps,
    Variable(&'static str),
}
use Base::{Apps, DotConfig, Home, Project, Variable};

/// A `*` stands for every entry of a folder.
const PLACES: &[(&str, Base, &[&str])] = &[
    ("Claude Code", Home, &[".claude.json"]),
    ("Claude Code", Variable("CLAUDE_CONFIG_DIR"), &[".claude.json"]),
    ("Claude Code", Project, &[".mcp.json"]),
    ("Claude Desktop", Apps, &["Claude/claude_desktop_config.json"]),
    ("Cursor", Home, &[".cursor/mcp.json"]),
    ("Cursor", Project, &[".cursor/mcp.json"]),
    ("VS Code", Apps, &["Code/User/mcp.json", "Code/User/profiles/*/mcp.json"]),
    (
        "VS Code",
        Apps,
        &["Code - Insiders/User/mcp.json", "Code - Insiders/User/profiles/*/mcp.json"],
    ),
    ("VS Code", Project, &[".vscode/mcp.json"]),
    ("Codex", Home, &[".codex/config.toml"]),
    ("Codex", Variable("CODEX_HOME"), &["config.toml"]),
    ("Codex", Project, &[".codex/config.toml"]),
    ("Gemini CLI", Home, &[".gemini/settings.json"]),
    ("Gemini CLI", Project, &[".gemini/settings.json"]),
    ("Windsurf", Home, &[".codeium/windsurf/mcp_config.json"]),
    ("Windsurf", DotConfig, &["devin/mcp_config.json"]),
    ("Windsurf", Apps, &["devin/mcp_config.json"]),
    ("Windsurf", Project, &[".devin/mcp_config.json"]),
    ("Zed", DotConfig, &["zed/settings.json"]),
    ("Zed", Apps, &["Zed/settings.json"]),
    ("Zed", Project, &[".zed/settings.json"]),
    ("opencode", DotConfig, &["opencode/opencode.json", "opencode/opencode.jsonc"]),
    ("opencode", Project, &["opencode.json", "opencode.jsonc"]),
    ("opencode", Project, &[".opencode/opencode.json", ".opencode/opencode.jsonc"]),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// `None` for a file that the user named.
    pub client: Option<&'static str>,
    pub path: PathBuf,
}

/// The configs of this user and this project that exist, then those of `also`; each file once.
pub fn find(also: impl IntoIterator<Item = PathBuf>) -> Vec<Found> {
    let mut found = Vec::new();
    for (client, base, patterns) in PLACES {
        for folder in base.folders() {
            let paths = patterns.iter().flat_map(|pattern| expand(&folder, pattern));
            found.extend(paths.map(|path| Found { client: Some(client), path }));
        }
    }
    found.extend(also.into_iter().map(|path| Found { client: None, path }));
    let mut seen = HashSet::new();
    found.retain(|Found { path, .. }| {
        path.canonicalize().is_ok_and(|file| file.is_file() && seen.insert(file))
    });
    found
}

impl Base {
    fn folders(self) -> Vec<PathBuf> {
        let folder = match self {
            Home => etcetera::home_dir().ok(),
            Project => return env::current_dir().map(|here| project(&here)).unwrap_or_default(),
            DotConfig => etcetera::base_strategy::Xdg::new().ok().map(|xdg| xdg.config_dir()),
            Apps if cfg!(target_os = "macos") => {
                etcetera::base_strategy::Apple::new().ok().map(|apple| apple.data_dir())
            }
            Apps => etcetera::choose_base_strategy().ok().map(|folders| folders.config_dir()),
            Variable(name) => env::var_os(name).and_then(|folder| std::path::absolute(folder).ok()),
        };
        Vec::from_iter(folder)
    }
}

fn project(here: &Path) -> Vec<PathBuf> {
    let root = here.ancestors().position(|folder| folder.join(".git").exists());
    here.ancestors().take(root.unwrap_or(0) + 1).map(Path::to_owned).collect()
}

fn expand(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some((before, after)) = pattern.split_once("/*/") else {
        return vec![folder.join(pattern).components().collect()];
    };
    let entries = fs::read_dir(folder.join(before)).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path().join(after)).collect();
    paths.sort();
    paths
}
