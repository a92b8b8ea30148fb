//! How a client starts each of its servers, for a scan to start them the same way.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::config::ClientConfig;
use crate::entry::{Entry, Launch, entries};
use crate::environment;
use agentsan_servers::config::Server;
use agentsan_servers::made_up::{MADE_UP, fitting};
use agentsan_servers::server_json::SEARCH_PATHS;
use agentsan_servers::text_file;

impl ClientConfig {
    /// By name, less those that are turned off. A remote one has only its `url`, as it is written.
    /// `None` for an entry with neither that nor a command. `path` is the config's own, and absolute.
    pub fn servers(&self, path: &Path) -> Vec<(String, Result<Option<Server>, String>)> {
        // `.vscode/mcp.json` belongs to the project around it.
        let is_hidden =
            |it: &&Path| it.file_name().is_some_and(|it| it.as_encoded_bytes()[0] == b'.');
        let folder = path.parent().unwrap_or(path);
        let folder = Some(folder).filter(is_hidden).and_then(Path::parent).unwrap_or(folder);
        let read = |entry: &Entry| {
            (entry.name.to_owned(), self.server(entry, entry.project.map_or(folder, Path::new)))
        };
        let is_off = |entry: &Entry| {
            let flag = |key| entry.table.get(key).map(|it| it.to_json(&self.text));
            flag("disabled") == Some(true.into()) || flag("enabled") == Some(false.into())
        };
        entries(&self.root).iter().filter(|it| !is_off(it)).map(read).collect()
    }

    fn server(&self, entry: &Entry, folder: &Path) -> Result<Option<Server>, String> {
        let remote = |url: &str| Server { url: Some(url.into()), ..Server::default() };
        let Some(launch) = entry.launch()? else {
            return Ok(entry.url().and_then(|url| url.node.text()).map(remote));
        };
        let setting = |key: &str, node: &super::tree::Node| {
            expand(node.text().unwrap_or(&self.text[node.span.clone()]), key, folder)
        };
        let text = |node: &super::tree::Node| setting("", node);
        let is_guarded = launch.proxy_position("").is_some();
        if is_guarded && launch.is_remote() {
            return Ok(Some(remote(guarded_url(&launch))));
        }
        let skipped = if is_guarded { launch.own_words().len() + 1 } else { 0 };
        let mut command: Vec<String> =
            launch.words.iter().skip(skipped).map(|it| text(it)).collect();
        // Some clients take a whole command line there.
        if let [line] = &command[..]
            && !folder.join(line).exists()
        {
            command = shlex::split(line).unwrap_or(command);
        }
        if command.len() > 2 && command[..2] == ["cmd", "/c"] {
            command.drain(..2);
        }
        let tables = ["env", "environment"].map(|key| launch.table.get(key));
        let variables = tables.into_iter().flatten().flat_map(|table| table.members());
        let variables = variables.map(|it| (it.key.clone(), setting(&it.key, &it.node)));
        // These come from the user's shell, or from a file of secrets, so only their names are used.
        let file = entry.table.get("envFile").map(|it| text_file::read(&folder.join(text(it))));
        let file = file.and_then(Result::ok).unwrap_or_default();
        let in_file = file
            .lines()
            .filter_map(|it| Some(it.split_once('=')?.0.trim_start_matches("export ").trim()));
        let passed = entry.table.get("env_vars").and_then(|it| it.list()).unwrap_or_default();
        let names = in_file
            .filter(|it| !it.starts_with('#'))
            .chain(passed.iter().filter_map(|it| it.text()));
        let named = names
            .filter(|it| !SEARCH_PATHS.contains(it))
            .map(|it| (it.to_owned(), fitting(it, "", "")));
        Ok((!command.is_empty()).then(|| Server {
            folder: folder.join(entry.table.get("cwd").map(text).unwrap_or_default()),
            command,
            env: named.chain(variables).collect(),
            ..Server::default()
        }))
    }
}

/// The one that `wrap` found in the entry. A variable of the user's own stays a variable.
fn guarded_url<'a>(launch: &Launch<'a>) -> &'a str {
    let is_ours = launch.value("--url-from-env") == Some(environment::URL);
    let moved = || environment::table_of(launch)?.node.get(environment::URL)?.text();
    launch.value("--url").or_else(|| moved().filter(|_| is_ours)).unwrap_or("${URL}")
}

/// Fills in variables as a client would, but never from the user's environment or files. `key` is
/// the name of the setting that the text is for.
fn expand(text: &str, key: &str, folder: &Path) -> String {
    let home = || etcetera::home_dir().unwrap_or_default().display().to_string();
    let text = text.strip_prefix("~/").map_or(text.to_owned(), |rest| format!("{}/{rest}", home()));
    let is_whole = |found: &Captures| found[0].len() == text.len();
    let value = |found: &Captures| {
        let name = found.iter().skip(1).flatten().next().map_or("", |it| it.as_str());
        match name.strip_prefix("env:").unwrap_or(name) {
            "workspaceFolder" | "workspaceRoot" | "workspacePath" | "CLAUDE_PROJECT_DIR"
            | "CLAUDE_PLUGIN_ROOT" | "extensionPath" | "PWD" => folder.display().to_string(),
            "workspaceFolderBasename" => {
                folder.file_name().unwrap_or_default().display().to_string()
            }
            "pathSeparator" | "/" => "/".into(),
            "HOME" | "userHome" => home(),
            name => match name.split_once(":-") {
                Some((_, default)) => default.to_owned(),
                None if is_whole(found) => fitting(if key.is_empty() { name } else { key }, "", ""),
                None => MADE_UP.into(),
            },
        }
    };
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"\$\{([^}]*)\}|\{((?:env|file):[^}]*)\}|^\$([A-Z_][A-Z0-9_]*)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    REFERENCE.replace_all(&text, value).into_owned()
}
