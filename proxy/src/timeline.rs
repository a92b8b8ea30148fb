//! Inside `agentsan run`, tells the record when each tool call starts and ends.

use agentsan_evidence::Call;
use agentsan_evidence::record::{ToolCall, ToolNote};
use agentsan_evidence::text::clipped;
#[cfg(unix)]
use agentsan_evidence::world::MAILBOX;
use agentsan_sanitizers::redact;
use agentsan_wire::json;
use agentsan_wire::message::Message;

const MOST_CHARACTERS: usize = 1000;

pub struct Timeline {
    server: String,
    #[cfg(unix)]
    mailbox: std::os::unix::net::UnixDatagram,
}

impl Timeline {
    /// Found by its path, since agents clear the environment of their servers.
    #[cfg(unix)]
    pub fn of_run(server: &str) -> Option<Self> {
        let mailbox = std::os::unix::net::UnixDatagram::unbound().ok()?;
        mailbox.connect(MAILBOX).ok()?;
        Some(Self { server: clipped(server, 200), mailbox })
    }

    #[cfg(not(unix))]
    pub fn of_run(_: &str) -> Option<Self> {
        None
    }

    pub fn called(&self, sent: &Call) {
        let Some(tool) = sent.params["name"].as_str().filter(|_| sent.method == "tools/call")
        else {
            return;
        };
        let call = ToolCall {
            server: self.server.clone(),
            tool: clipped(tool, 200),
            arguments: clipped(&redact(&sent.params["arguments"].to_string()), MOST_CHARACTERS),
            proxy_pid: std::process::id() as i32,
            ..ToolCall::default()
        };
        self.tell(&ToolNote::Called { number: number_of(sent), call });
    }

    pub fn answered(&self, sent: &Call, reply: &Message) {
        let failed =
            reply.result.is_none_or(|result| json::at(result, &["isError"]) == Some("true"));
        let proxy_pid = std::process::id() as i32;
        self.tell(&ToolNote::Answered { number: number_of(sent), proxy_pid, failed });
    }

    #[cfg_attr(not(unix), expect(unused_variables))]
    fn tell(&self, note: &ToolNote) {
        // The call matters more than its place on the timeline.
        // The observer stops a call that names an address, and so puts the note in its place.
        #[cfg(unix)]
        let _ = serde_json::to_vec(note).map(|note| self.mailbox.send_to(&note, MAILBOX));
    }
}

/// No two calls that await an answer are at one address.
fn number_of(call: &Call) -> u64 {
    std::ptr::from_ref(call).addr() as u64
}
