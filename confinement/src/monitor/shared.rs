//! What the monitor's threads share about one start of a server.

use std::collections::HashSet;
use std::sync::Mutex;

use agentsan_evidence::confinement::Need;
use agentsan_sandbox::notification::Notification;
use agentsan_sandbox::parts::lock;
use rustix::fs::Mode;

use super::files::Files;
use super::held_sockets::HeldSockets;
use super::listed::Listed;
use super::names::Names;
use super::referee::Referee;
use super::sockets::Listeners;
use super::starts::Starts;
use crate::programs::Launching;
use crate::walls::Tier;

const MOST_USED: usize = 1000;

pub struct Watch {
    pub tier: Tier,
    pub referee: Box<dyn Referee>,
    pub names: Names,
    /// Our own, which is the server's at its start.
    pub umask: Mode,
    /// For the test that the walls hold by themselves.
    pub lets_all_go_on: bool,
    pub state: Mutex<State>,
    pub docket: Mutex<Docket>,
    /// Held while a question is open.
    pub asking: Mutex<()>,
}

/// Locked from the look at a path until its call is made, so the server can't move it in between.
pub struct State {
    pub files: Files,
    pub launching: Launching,
    pub listed: Listed,
    pub starts: Starts,
    pub listeners: Listeners,
    /// `None` where we can take a socket from the server when we need it.
    pub held: Option<HeldSockets>,
}

/// What has been said about the server's needs.
#[derive(Default)]
pub struct Docket {
    /// Since the last call began, by the denial's kind.
    pub reported: [HashSet<Need>; 4],
    pub questions: usize,
    /// The person has said no to these.
    pub refused: HashSet<Need>,
    /// Programs and hosts, until the calls under way have ended.
    pub lent: HashSet<Need>,
    used: HashSet<Need>,
}

impl Watch {
    pub fn is_lent(&self, need: &Need) -> bool {
        lock(&self.docket).lent.contains(need)
    }

    pub fn note_use(&self, need: Need) {
        let used = &mut lock(&self.docket).used;
        if used.len() < MOST_USED && !used.contains(&need) {
            used.insert(need.clone());
            self.referee.used(need);
        }
    }

    /// The mode for a new file. The kernel takes our own mask off it, or follows the folder's ACL.
    pub fn masked(&self, call: &Notification, mode: u64) -> Mode {
        let theirs = call.thread.umask().unwrap_or(Mode::RWXG | Mode::RWXO);
        Mode::from_raw_mode(mode as u32 & 0o7777) - (theirs - self.umask)
    }
}
