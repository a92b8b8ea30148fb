//! Finds a download that a command runs before anyone could read it.

use super::leak::recipient;
use super::programs::Command;
use super::rules::DOWNLOAD_RUN;
use crate::context::LiveContext;
use crate::kind::{Breach, quoted};

/// `flow` is a pipeline, with its substitutions after the command that takes them.
pub(super) fn check(flow: &[Vec<String>], context: &LiveContext) -> Option<Breach> {
    let commands = || flow.iter().map(|words| Command::new(words));
    let (at, host) = commands().enumerate().find_map(|(at, command)| {
        Some((at, recipient(&command, context).filter(|_| command.is_network_client())?))
    })?;
    let is_run = commands().skip(at + 1).any(|it| it.takes_its_program_from_input())
        || commands().take(at).any(|it| it.runs_a_substitution());
    is_run.then(|| {
        let reason = format!("runs what {} sends, unread", quoted(&host));
        Breach::violation(&DOWNLOAD_RUN, "piped", reason).about(format!("run from {host}"))
    })
}
