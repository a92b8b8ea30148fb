//! The settings by which a client leaves a hook that is in its file unused.

use std::path::{Path, PathBuf};

use agentsan_evidence::hooks::HookClient;
use agentsan_evidence::text::digest;
use agentsan_evidence::words;
use serde_json::{Value, json};

use crate::known::{Base, CLAUDE_SYSTEM, CODEX_SYSTEM, GEMINI_SYSTEM};
use crate::policies::settings_in;

/// Why `client` would not run the hooks at `path`, when it is started in the working folder.
pub(super) fn against(
    client: HookClient,
    path: &Path,
    is_ours: impl Fn(&Value) -> bool,
) -> Option<String> {
    let set = |files: &[Vec<PathBuf>], pointer: &str, value: bool| {
        let file = files
            .iter()
            .flatten()
            .find(|it| settings_in(it).pointer(pointer) == Some(&value.into()))?;
        Some(format!(
            "`{}` in {} switches its hooks off",
            pointer[1..].replace('/', "."),
            file.display()
        ))
    };
    let own = vec![path.to_owned()];
    match client {
        HookClient::ClaudeCode => {
            let managed = ["managed-settings.json", "managed-settings.d/*.json"]
                .map(|it| CLAUDE_SYSTEM.files(it));
            let project = Base::Project.files(".claude/{settings,settings.local}.json");
            let managed = managed.concat();
            set(std::slice::from_ref(&managed), "/allowManagedHooksOnly", true)
                .or_else(|| set(&[own, project, managed], "/disableAllHooks", true))
        }
        HookClient::Gemini => {
            let files = [
                own,
                Base::Project.files(".gemini/settings.json"),
                GEMINI_SYSTEM.files("settings.json"),
            ];
            let is_disabled = |file: &&PathBuf| {
                settings_in(file)["hooksConfig"]["disabled"].to_string().contains("agentsan")
            };
            set(&files, "/hooksConfig/enabled", false).or_else(|| {
                Some(format!(
                    "`hooksConfig.disabled` in {} names its hook",
                    files.iter().flatten().find(is_disabled)?.display()
                ))
            })
        }
        HookClient::Codex => {
            let config = path.with_file_name("config.toml");
            let files = [
                vec![config.clone()],
                Base::Project.files(".codex/config.toml"),
                CODEX_SYSTEM.files("*.toml"),
            ];
            let approval = "Codex runs no hook that you have not approved; type /hooks in it";
            set(&files, "/features/hooks", false)
                .or_else(|| set(&files, "/features/codex_hooks", false))
                .or_else(|| set(&files, "/allow_managed_hooks_only", true))
                .or_else(|| {
                    (!is_approved(path, &settings_in(&config), is_ours)).then(|| approval.into())
                })
        }
        HookClient::Cursor | HookClient::Opencode => None,
    }
}

/// Codex keeps a digest of each hook that its user approved, under the hook's place.
fn is_approved(path: &Path, config: &Value, is_ours: impl Fn(&Value) -> bool) -> bool {
    let hooks = settings_in(path);
    hooks["hooks"].as_object().into_iter().flatten().all(|(event, entries)| {
        let event = words::of_name(event).join("_");
        let entries = entries.as_array().into_iter().flatten().enumerate();
        entries.filter(|(_, entry)| is_ours(entry)).all(|(at, entry)| {
            let command = &entry["hooks"][0]["command"];
            let hook =
                json!({"async": false, "command": command, "timeout": 600, "type": "command"});
            let whole = json!({"event_name": event, "hooks": [hook]}).to_string();
            let state = &config["hooks"]["state"][format!("{}:{event}:{at}:0", path.display())];
            state["enabled"] != false
                && state["trusted_hash"] == format!("sha256:{}", digest(whole.as_bytes()))
        })
    })
}
