//! What a client's own tool does, by its arguments. A tool that is new to us has the same ones.

use agentsan_evidence::words::{self, Words};
use agentsan_sanitizers::own_tools::Deed;
use serde_json::Value;

const PATH_KEYS: [&str; 7] =
    ["file_path", "filePath", "path", "absolute_path", "notebook_path", "dir_path", "include"];

pub(super) fn deeds_of(tool: &str, arguments: &Value) -> Vec<Deed> {
    let name = words::of_name(tool);
    let is = |verbs: &'static str| name.iter().any(|word| Words(verbs).has(word));
    let text = |keys: &[&str]| keys.iter().find_map(|key| arguments[key].as_str());
    let patch = text(&["command", "patchText", "patch", "input"]).or(arguments.as_str());
    let mut deeds = patch.map(patched).unwrap_or_default();
    if is("patch") {
        return deeds;
    }
    if let Some(command) = command_in(arguments) {
        let folder = text(&["workdir", "dir_path", "cwd"]).filter(|it| !it.is_empty());
        let entry = folder.map(|it| format!("cd {}\n", quoted(it))).unwrap_or_default();
        deeds.push(Deed::Run(entry + &command));
        return deeds;
    }
    // Gemini CLI has the links in the prompt for its fetch.
    let links = text(&["url"]).or(text(&["prompt"]).filter(|_| is("fetch"))).unwrap_or_default();
    let links = links.split_whitespace().filter(|it| it.contains("://") || *it == links);
    deeds.extend(links.map(|it| Deed::Fetch(it.into())));
    if is("glob ls list") {
        return deeds;
    }
    let paths = PATH_KEYS.iter().flat_map(|key| match &arguments[key] {
        Value::Array(items) => items.as_slice(),
        one => std::slice::from_ref(one),
    });
    let writes = is("write edit replace create") || text(&["content", "new_string"]).is_some();
    deeds.extend(paths.filter_map(Value::as_str).map(|path| match path.to_owned() {
        path if is("delete remove") => Deed::Delete(path),
        path if writes => Deed::Write(path),
        path => Deed::Show(path, text(&["pattern"]).map(Into::into)),
    }));
    deeds
}

fn command_in(arguments: &Value) -> Option<String> {
    match arguments.get("command").or(arguments.get("cmd"))? {
        Value::Array(words) => {
            Some(Vec::from_iter(words.iter().filter_map(Value::as_str).map(quoted)).join(" "))
        }
        line => line.as_str().map(Into::into),
    }
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// The files of a patch in the form that Codex and opencode write.
fn patched(patch: &str) -> Vec<Deed> {
    let headers =
        patch.lines().filter_map(|line| line.trim().strip_prefix("*** ")?.split_once(": "));
    let deeds = headers.filter_map(|(what, path)| match what {
        "Delete File" => Some(Deed::Delete(path.into())),
        "Add File" | "Update File" | "Move to" => Some(Deed::Write(path.into())),
        _ => None,
    });
    deeds.collect()
}
