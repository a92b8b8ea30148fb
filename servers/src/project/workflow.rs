//! A GitHub workflow that builds a project and scans its servers.

use std::path::Path;

use super::files::Change;

pub const WORKFLOW_FILE: &str = ".github/workflows/agentsan.yml";

/// How to build a project that has this file. The first that fits is used.
const BUILDS: [(&str, &str); 6] = [
    ("pnpm-lock.yaml", "corepack enable && pnpm install && pnpm run --if-present build"),
    ("package-lock.json", "npm ci && npm run build --if-present"),
    ("package.json", "npm install && npm run build --if-present"),
    ("pyproject.toml", "python3 -m venv .venv && .venv/bin/pip install ."),
    ("requirements.txt", "pip install -r requirements.txt"),
    ("src/main.rs", "cargo build"),
];

pub fn build_line(folder: &Path) -> Option<&'static str> {
    BUILDS.iter().find(|(file, _)| folder.join(file).exists()).map(|(_, line)| *line)
}

/// The manual's example, with this project's build and the servers that have these `names`.
pub fn workflow(folder: &Path, names: &[&str]) -> Change {
    let build = build_line(folder).unwrap_or("echo Build the server here");
    let target = format!("target: '{}'", names.join(" "));
    let text = include_str!("../../../packaging/github/one-server.yml")
        .replace("npm ci && npm run build", build)
        .replace("command: node dist/index.js {workspace}", &target);
    Change { path: folder.join(WORKFLOW_FILE), text }
}
