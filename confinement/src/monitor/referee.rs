//! Who is told of a denial, and can lift it.

use agentsan_evidence::confinement::{Denial, Need};

use crate::walls::Tier;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    /// Nobody could be asked, or nobody answered.
    None,
    No,
    /// Until the calls that are under way have ended.
    Once,
    Always,
}

/// Called on the monitor's threads, while the server waits.
pub trait Referee: Send + Sync {
    /// What the user allows by now.
    fn allowed(&self) -> Vec<Need>;
    /// For a denial during a call, and in place of [`Self::denied`]. It may take minutes.
    fn ask(&self, denial: Denial) -> Reply;
    fn denied(&self, denial: Denial);
    /// The first time that the server uses a program or a host, or writes in a root.
    fn used(&self, need: Need);
    /// Comes before the server's first instruction, with the variables that it does not get.
    fn started(&self, tier: Tier, withheld: &[String]);
}
