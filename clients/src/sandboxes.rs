//! Whether a client starts its servers in a sandbox of its own, which holds neither agentsan nor
//! its state.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::known::{
    Base, COPILOT, COPILOT_HOME, COPILOT_SYSTEM, Found, GEMINI, GEMINI_HOME, GEMINI_SYSTEM,
    GEMINI_SYSTEM_FILE, Scope,
};
use crate::merging::merge;
use crate::policies::settings_in;
use crate::variables::filled_in;
use agentsan_servers::text_file;

const VARIABLE: &str = "GEMINI_SANDBOX";

/// Says which setting puts this file's servers in a sandbox, if one does.
pub(crate) fn around(file: &Found) -> Option<String> {
    match file.client? {
        GEMINI => gemini_projects(file).iter().find_map(|it| gemini_container(it)).map(|source| {
            format!("Gemini CLI starts it in a container that has no agentsan ({source})")
        }),
        COPILOT => copilot_sandbox().map(|file| {
            let source = file.display();
            format!("Copilot would start the proxy in its sandbox (`sandbox.enabled` in {source})")
        }),
        _ => None,
    }
}

/// The folders in which Gemini CLI reads this file.
fn gemini_projects(file: &Found) -> Vec<PathBuf> {
    if matches!(file.scope, Scope::Project | Scope::Elsewhere) {
        return Vec::from_iter(file.path.ancestors().nth(2).map(Path::to_owned));
    }
    let used = GEMINI_HOME.files(".gemini/projects.json").into_iter().flat_map(|registry| {
        let projects = settings_in(&registry)["projects"].as_object().cloned().unwrap_or_default();
        projects.into_iter().map(|(folder, _)| PathBuf::from(folder))
    });
    Base::Project.folders().into_iter().chain(used).collect()
}

/// The variable stands above the settings.
fn gemini_container(project: &Path) -> Option<String> {
    let exported = std::env::var(VARIABLE).ok().map(|value| (value, VARIABLE.to_owned()));
    let variable = exported.or_else(|| in_env_file(project)).filter(|it| !it.0.trim().is_empty());
    let (value, source) = variable.or_else(|| in_settings(project))?;
    let is_container = match value.trim().to_lowercase().as_str() {
        "" | "0" | "false" | "sandbox-exec" | "windows-native" => false,
        // macOS has a sandbox that shows the machine's own programs.
        "1" | "true" => !cfg!(target_os = "macos"),
        _ => true,
    };
    is_container.then_some(source)
}

/// Only the nearest file is read.
fn in_env_file(project: &Path) -> Option<(String, String)> {
    let folders = project.ancestors().map(Path::to_owned).chain(GEMINI_HOME.folders());
    let mut files = folders.flat_map(|it| [it.join(".gemini/.env"), it.join(".env")]);
    let file = files.find(|it| it.is_file())?;
    let text = text_file::read(&file).ok()?;
    let value = text.lines().rev().find_map(|line| {
        let (name, value) = line.split_once('=')?;
        (name.trim().trim_start_matches("export ") == VARIABLE).then_some(value)
    })?;
    let value = value.split('#').next()?.trim().trim_matches(['"', '\'']);
    Some((value.to_owned(), format!("{VARIABLE} in {}", file.display())))
}

fn in_settings(project: &Path) -> Option<(String, String)> {
    let files = [
        GEMINI_SYSTEM.files("system-defaults.json"),
        GEMINI_HOME.files(".gemini/settings.json"),
        vec![project.join(".gemini/settings.json")],
        GEMINI_SYSTEM.files("settings.json"),
        GEMINI_SYSTEM_FILE.folders(),
    ];
    let (sandbox, file) = layered(files.concat(), "/tools/sandbox")?;
    let value = match &sandbox {
        Value::Object(table) if sandbox["enabled"] == true => {
            table.get("command").unwrap_or(&Value::Bool(true))
        }
        Value::Object(_) => return None,
        value => value,
    };
    let value = value.as_str().map_or_else(|| (*value == true).to_string(), filled_in);
    Some((value, format!("`tools.sandbox` in {}", file.display())))
}

fn copilot_sandbox() -> Option<PathBuf> {
    let files =
        [COPILOT_HOME.files("settings.json"), COPILOT_SYSTEM.files("managed-settings.json")];
    let (sandbox, file) = layered(files.concat(), "/sandbox")?;
    (sandbox["enabled"] == true && sandbox["sandboxMcpServers"] != false).then_some(file)
}

/// A setting as `files` give it together, and the last of them that has it.
fn layered(files: Vec<PathBuf>, pointer: &str) -> Option<(Value, PathBuf)> {
    let (mut whole, mut last) = (Value::Null, None);
    for file in files {
        if let Some(layer) = settings_in(&file).pointer(pointer) {
            merge(&mut whole, layer);
            last = Some(file);
        }
    }
    Some((whole, last?))
}
