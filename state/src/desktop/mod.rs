//! Desktop notifications, through the system's own program.
//!
//! The text comes from a server, so it travels as an argument or a variable, never as script.

use std::env;
use std::process::{Command, Stdio};

use agentsan_evidence::text::{clipped, printable};

use crate::entry::Entry;

/// Starts the notifier and does not wait for it. The log has the finding, so failure is silent.
pub(crate) fn notify(entry: &Entry) {
    if env::var_os("AGENTSAN_NOTIFY").is_some_and(|setting| setting == "off") {
        return;
    }
    let shown = |text: &str, most| printable(&clipped(text, most));
    let title = format!("agentsan {} {}", entry.action, shown(&entry.server, 40));
    let body = format!(
        "{}: {} (details: agentsan log)",
        shown(&entry.finding.tool, 60),
        shown(&entry.finding.message, 200)
    );
    let Some(mut notifier) = notifier(&title, &body) else { return };
    // Our stdin and stdout carry the protocol.
    notifier.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if let Ok(mut child) = notifier.spawn() {
        let _ = std::thread::Builder::new().spawn(move || child.wait());
    }
}

#[cfg(target_os = "macos")]
fn notifier(title: &str, body: &str) -> Option<Command> {
    let mut command = Command::new("/usr/bin/osascript");
    command.args(["-e", include_str!("notify.applescript"), title, body]);
    Some(command)
}

#[cfg(windows)]
fn notifier(title: &str, body: &str) -> Option<Command> {
    use std::os::windows::process::CommandExt;
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;

    let mut command = Command::new("powershell.exe");
    command.args(["-NoProfile", "-NonInteractive", "-Command", include_str!("notify.ps1")]);
    command.env("AGENTSAN_TITLE", title).env("AGENTSAN_BODY", body);
    command.creation_flags(CREATE_NO_WINDOW);
    Some(command)
}

#[cfg(all(unix, not(target_os = "macos")))]
fn notifier(title: &str, body: &str) -> Option<Command> {
    use std::os::unix::fs::MetadataExt;

    let mut command = Command::new("notify-send");
    let signs = ["DBUS_SESSION_BUS_ADDRESS", "WAYLAND_DISPLAY", "DISPLAY"];
    if !signs.iter().filter_map(env::var_os).any(|value| !value.is_empty()) {
        // Most clients start a server with a nearly empty environment, desktop or not.
        let bus = format!("/run/user/{}/bus", std::fs::metadata("/proc/self").ok()?.uid());
        std::fs::metadata(&bus).ok()?;
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={bus}"));
    }
    // notify-send expands backslash escapes in the body, and the desktop then reads it as markup.
    let body =
        body.replace('\\', "\\\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    command.args(["--app-name=agentsan", "--", title, &body]);
    Some(command)
}
