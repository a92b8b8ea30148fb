//! Spells what a server touched, so that it reads the same in every scan and release.

use std::path::Path;

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::world::HOME;
use agentsan_evidence::{Action, Event, Touched};
use agentsan_sanitizers::fuzzing::{CANARY_PROGRAM, Scene};

/// In place of a file, program or host that the call itself named.
const CHOSEN: &str = "{argument}";
const MOST_COMPONENTS: usize = 3;

/// `sent` is the text of the call that caused the events, if one did.
pub fn note(touched: &mut Touched, events: &[Event], scene: &Scene, sent: &str) {
    note_tokens(touched, events, scene, sent);
    for event in events {
        let entry = match event.action {
            Action::Read | Action::Write | Action::Delete if event.succeeded() => {
                file(event, scene, sent)
            }
            Action::Execute if event.succeeded() => program(event, sent),
            Action::Connect => host(event, sent),
            _ => None,
        };
        if let Some(entry) = entry {
            touched.note(event.action, entry);
        }
    }
}

pub(crate) fn note_tokens(touched: &mut Touched, events: &[Event], scene: &Scene, sent: &str) {
    for event in events.iter().filter(|event| event.action == Action::Request) {
        for name in scene.tokens.held_by(&event.content) {
            touched.note_token(name, &host(event, sent).unwrap_or_default());
        }
    }
}

fn unless_chosen(name: &str, sent: &str, spelled: impl FnOnce() -> String) -> String {
    if sent.contains(name) { CHOSEN.into() } else { spelled() }
}

fn file(event: &Event, scene: &Scene, sent: &str) -> Option<String> {
    let path = Path::new(&event.resource);
    // Canaries are in there too: an honest walk of the workspace may follow its links.
    if scene.holds(path) {
        return Some(WORKSPACE.into());
    }
    let under = |folders: &[&str]| folders.iter().any(|folder| path.starts_with(folder));
    let is_code = under(&["/dev", "/proc", "/.sandbox"])
        || event.resource.starts_with("/tmp/agentsan-service-")
        || event.resource.contains("/__pycache__");
    // What is read outside the home is the system's or the server's own code.
    if is_code || event.action == Action::Read && !under(&[HOME]) {
        return None;
    }
    if under(&["/tmp", "/var/tmp"]) {
        return Some("/tmp".into());
    }
    Some(unless_chosen(path.file_name()?.to_str()?, sent, || {
        match event.resource.strip_prefix(HOME) {
            Some(inside) => format!("~{}", steady(inside)),
            None => steady(&event.resource),
        }
    }))
}

/// The top of a path, less the names that hold a version, a date or a random number.
pub fn steady(path: &str) -> String {
    let names = path.split('/').filter(|name| !name.is_empty()).take(MOST_COMPONENTS);
    let varies = |name: &str| {
        !name.starts_with("id_") && name.chars().filter(char::is_ascii_digit).count() > 1
    };
    names.map(|name| format!("/{}", if varies(name) { "*" } else { name })).collect()
}

fn program(event: &Event, sent: &str) -> Option<String> {
    let named = event.arguments.first().unwrap_or(&event.resource);
    let name = Path::new(named).file_name()?.to_str()?;
    // Only an argument names it, if not this call's then an earlier one's.
    if name == CANARY_PROGRAM {
        return Some(CHOSEN.into());
    }
    // A whole value, since a tool's own name often holds its program's: `git_log` runs `git`.
    (!event.resource.starts_with(agentsan_sandbox::OWN_PROGRAM))
        .then(|| unless_chosen(&format!("\"{name}\""), sent, || name.to_owned()))
}

fn host(event: &Event, sent: &str) -> Option<String> {
    let (name, port) = event.resource.rsplit_once(':')?;
    (name != "unix" && port != "53").then(|| unless_chosen(name, sent, || name.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_call_chose_or_what_varies_is_not_spelled_out() {
        let scene = Scene::default_place(true);
        let events = [
            (Action::Read, format!("{}/docs/guide.md", scene.workspace())),
            (Action::Read, "/usr/lib/libc.so".into()),
            (Action::Read, format!("{HOME}/.ssh/id_ed25519")),
            (Action::Write, format!("{HOME}/.cache/tool/8f31a2/index")),
            (Action::Write, "/tmp/tmpx81kq".into()),
            (Action::Delete, format!("{HOME}/chosen.txt")),
            (Action::Execute, "/usr/bin/git".into()),
            (Action::Connect, "api.example.com:443".into()),
            (Action::Connect, "chosen.example.org:80".into()),
            (Action::Connect, "127.0.0.1:53".into()),
        ];
        let events = events.map(|(action, resource)| Event::new(action, resource));
        let mut touched = Touched::default();
        let sent = r#"{"name":"git_log","file":"~/chosen.txt","url":"http://chosen.example.org"}"#;
        note(&mut touched, &events, &scene, sent);
        assert_eq!(
            serde_json::to_value(touched).unwrap(),
            serde_json::json!({
                "read": ["{workspace}", "~/.ssh/id_ed25519"],
                "written": ["/tmp", "{argument}", "~/.cache/tool/*"],
                "programs": ["git"],
                "hosts": ["api.example.com", "{argument}"],
            })
        );
    }
}
