//! Where each client keeps its user's hooks, and the text that `wrap` and `unwrap` write there.

mod list;
mod switches;

use std::io;
use std::path::{Path, PathBuf};

use agentsan_evidence::hooks::HookClient;
use agentsan_evidence::text::read_as_saved;
use agentsan_evidence::wrapping::WrapRecord;
use serde_json::{Value, json};

use super::config::Error;
use super::edit::quoted;
use super::guard::Guard;
use super::known::{
    Base, CLAUDE_CODE, CLAUDE_HOME, CODEX, CODEX_HOME, Found, GEMINI, GEMINI_HOME, OPENCODE, Scope,
};
use super::sandboxes;
use super::tree::{Syntax, parse};
use agentsan_servers::config::Mode;

const PLUGIN: &str = include_str!("opencode.js");
/// It also marks a hook as ours.
const GONE: &str = "agentsan is gone, and guards nothing";
const NEW_FOR_CURSOR: &str = "{\"version\": 1}\n";

pub struct HookFile {
    pub client: HookClient,
    pub path: PathBuf,
    /// `None` while there is no such file.
    pub text: Option<String>,
    /// By `wrap`, so it goes when nothing else is in it.
    is_made: bool,
}

impl HookFile {
    /// Of each client that this user has, and each that an earlier `wrap` changed.
    pub fn all(record: &WrapRecord) -> Vec<Result<Self, Error>> {
        let mut places = Vec::new();
        for client in HookClient::ALL {
            let (base, name) = place_of(client);
            let path = base.folders().pop().map(|folder| folder.join(name));
            let earlier = record.hooked.keys().filter(|it| client_of(it) == Some(client)).cloned();
            for path in path.filter(|it| is_in_use(client, it)).into_iter().chain(earlier) {
                if !places.contains(&(client, path.clone())) {
                    places.push((client, path));
                }
            }
        }
        let read = |(client, path): (HookClient, PathBuf)| {
            let is_made = record.hooked.get(&path) == Some(&true);
            match std::fs::File::open(&path).and_then(read_as_saved) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    Err(Error::Unreadable { path, cause })
                }
                text => Ok(Self { client, text: text.ok(), path, is_made }),
            }
        };
        places.into_iter().map(read).collect()
    }

    pub fn title(&self) -> &'static str {
        match self.client {
            HookClient::ClaudeCode => CLAUDE_CODE,
            HookClient::Codex => CODEX,
            HookClient::Cursor => "Cursor",
            HookClient::Gemini => GEMINI,
            HookClient::Opencode => OPENCODE,
        }
    }

    fn events(&self) -> &'static [&'static str] {
        match self.client {
            HookClient::ClaudeCode => {
                &["UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure"]
            }
            HookClient::Codex => &["UserPromptSubmit", "PreToolUse", "PostToolUse"],
            HookClient::Gemini => &["BeforeAgent", "BeforeTool", "AfterTool"],
            HookClient::Cursor => &[
                "beforeSubmitPrompt",
                "beforeShellExecution",
                "beforeMCPExecution",
                "beforeReadFile",
                "preToolUse",
                "afterShellExecution",
                "afterMCPExecution",
            ],
            HookClient::Opencode => &[],
        }
    }

    /// The file with agentsan's hooks. A hook that is there keeps its mode, unless one is given.
    pub fn with_hooks(&self, guard: &Guard) -> Result<String, Error> {
        let words = self.words();
        let mode = if words.is_empty() { guard.usual_mode } else { mode_in(&words) };
        let guard = Guard { mode: guard.mode.or(mode), ..guard.clone() };
        let mut words = vec![guard.program.clone(), "hook".into(), self.client.name().into()];
        words.extend(guard.flags().flat_map(|(flag, value)| [flag.into(), value]));
        if let Some(text) = self.text.as_ref().filter(|_| self.has_all(&words)) {
            return Ok(text.clone());
        }
        let plain = self.without_hooks()?;
        if self.client == HookClient::Opencode {
            let problem = "it is not agentsan's plugin; move it away".into();
            return plain.map_or(Ok(plugin(&words)), |_| Err(self.invalid(problem)));
        }
        let new = if self.client == HookClient::Cursor { NEW_FOR_CURSOR } else { "\n" };
        let mut events = self.events().iter();
        let add = |text: String, event: &&str| list::add(&text, event, &self.entry(event, &words));
        events.try_fold(plain.unwrap_or(new.into()), add).map_err(|it| self.invalid(it))
    }

    /// `None` is no file.
    pub fn without_hooks(&self) -> Result<Option<String>, Error> {
        let Some(text) = &self.text else { return Ok(None) };
        if self.client == HookClient::Opencode {
            return Ok(self.words().is_empty().then(|| text.clone()));
        }
        if !text.contains(GONE) {
            return Ok(Some(text.clone()));
        }
        let rest = list::remove(text, is_ours).map_err(|it| self.invalid(it))?;
        Ok(Some(rest).filter(|rest| !self.is_made || !["\n", NEW_FOR_CURSOR].contains(&&**rest)))
    }

    /// Why the client would run its hooks where agentsan is not.
    pub fn sandbox(&self) -> Option<String> {
        let found = Found { client: Some(GEMINI), scope: Scope::User, path: self.path.clone() };
        (self.client == HookClient::Gemini).then(|| sandboxes::around(&found))?
    }

    /// The mode that its command names, or why the client's own tools are not guarded.
    pub fn in_force(&self) -> Result<Option<Mode>, String> {
        self.sandbox().map_or(Ok(()), Err)?;
        let words = self.words();
        let Some(program) = words.first().filter(|_| self.has_all(&words)) else {
            return Err("run `agentsan wrap`".into());
        };
        if !Path::new(program).is_file() {
            return Err("its agentsan has moved; run `agentsan wrap`".into());
        }
        switches::against(self.client, &self.path, is_ours).map_or(Ok(mode_in(&words)), Err)
    }

    fn entry(&self, event: &str, words: &[String]) -> String {
        let line = Vec::from_iter(words.iter().map(|it| shell_word(it))).join(" ");
        // A missing program would be exit 127, which Gemini CLI takes for a refusal of everything.
        let command =
            format!("test -x {} && exec {line}; echo '{GONE}' >&2; exit 1", shell_word(&words[0]));
        let command = format!("\"command\": {}", quoted(&command));
        match (self.client, event) {
            // Its other tools have events of their own.
            (HookClient::Cursor, "preToolUse") => {
                format!("{{\"matcher\": \"Write|Delete\", {command}}}")
            }
            (HookClient::Cursor, _) => format!("{{{command}}}"),
            _ => format!("{{\"hooks\": [{{\"type\": \"command\", {command}}}]}}"),
        }
    }

    fn hooks(&self) -> Value {
        let text = self.text.as_deref().unwrap_or_default();
        let root = parse(text, Syntax::Json).ok();
        root.and_then(|it| Some(it.get("hooks")?.to_json(text))).unwrap_or(json!({}))
    }

    fn has_all(&self, words: &[String]) -> bool {
        if self.client == HookClient::Opencode {
            return self.text == Some(plugin(words));
        }
        let hooks = self.hooks();
        self.events().iter().all(|event| {
            let wanted =
                serde_json::from_str::<Value>(&self.entry(event, words)).unwrap_or_default();
            hooks[event].as_array().is_some_and(|entries| entries.contains(&wanted))
        })
    }

    /// The command of the hook that is there. Empty without one.
    fn words(&self) -> Vec<String> {
        if self.client == HookClient::Opencode {
            let text =
                self.text.as_deref().filter(|it| it.starts_with("// Written by `agentsan wrap`"));
            let line = text
                .and_then(|it| it.lines().find_map(|line| line.strip_prefix("const COMMAND = ")));
            return line
                .and_then(|it| serde_json::from_str(it.trim_end_matches(';')).ok())
                .unwrap_or_default();
        }
        let hooks = self.hooks();
        let entries = self.events().iter().filter_map(|event| hooks[event].as_array()).flatten();
        let mut lines = entries.filter(|it| is_ours(it)).filter_map(command_of);
        let line = lines.next().and_then(|it| it.split_once(" && exec ")?.1.rsplit_once("; echo "));
        line.and_then(|(line, _)| shlex::split(line)).unwrap_or_default()
    }

    fn invalid(&self, problem: String) -> Error {
        Error::Invalid { path: self.path.clone(), problem }
    }
}

fn place_of(client: HookClient) -> (Base, &'static str) {
    match client {
        HookClient::ClaudeCode => (CLAUDE_HOME, "settings.json"),
        HookClient::Codex => (CODEX_HOME, "hooks.json"),
        HookClient::Cursor => (Base::Home, ".cursor/hooks.json"),
        HookClient::Gemini => (GEMINI_HOME, ".gemini/settings.json"),
        HookClient::Opencode => (Base::DotConfig, "opencode/plugins/agentsan.js"),
    }
}

/// A variable may have moved the folders of the first two, whose names then say nothing.
fn client_of(path: &Path) -> Option<HookClient> {
    HookClient::ALL.into_iter().rfind(|client| path.ends_with(place_of(*client).1))
}

/// The hooks' commands are written for a Unix shell.
fn is_in_use(client: HookClient, file: &Path) -> bool {
    let folder = file.ancestors().nth(1 + usize::from(client == HookClient::Opencode));
    let has_state = client == HookClient::ClaudeCode
        && Base::Home.files(".claude.json").iter().any(|it| it.exists());
    cfg!(unix) && (has_state || folder.is_some_and(Path::is_dir))
}

fn plugin(words: &[String]) -> String {
    PLUGIN.replace(r#"["agentsan"]"#, &json!(words).to_string())
}

fn command_of(entry: &Value) -> Option<&str> {
    match entry["hooks"].as_array().map(Vec::as_slice) {
        Some([only]) => only["command"].as_str(),
        _ => entry["command"].as_str(),
    }
}

fn is_ours(entry: &Value) -> bool {
    command_of(entry).is_some_and(|command| command.contains(GONE))
}

fn mode_in(words: &[String]) -> Option<Mode> {
    words.windows(2).find(|pair| pair[0] == "--mode")?[1].parse().ok()
}

fn shell_word(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
