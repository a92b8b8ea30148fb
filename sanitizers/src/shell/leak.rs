//! Follows a file of secrets through a command, to a host outside.

use std::collections::HashMap;
use std::ops::Range;

use super::programs::Command;
use crate::context::LiveContext;
use crate::kind::{Breach, quoted};
use crate::path::access::Access;
use crate::path::rules::CREDENTIAL_PATH;
use crate::secret::rules::SECRET_LEAK;
use crate::url::hosts::{HostClass, classify};

/// Is shown each command in turn, and then each of its files.
pub(super) struct Leaks<'a> {
    commands: &'a [Vec<String>],
    flows: &'a [usize],
    /// For each command, the outside host that it sends to.
    recipients: Vec<Option<String>>,
    flow: Range<usize>,
    /// The commands of the flow that send: the last, and one that holds a substitution.
    senders: [Option<usize>; 2],
    /// The command whose recipient gets what the current one reads.
    sender: Option<usize>,
    /// The file of secrets that the current flow has read.
    carried: Option<String>,
    /// Files that were written with what one held, and which one that was.
    copies: HashMap<String, String>,
}

impl<'a> Leaks<'a> {
    pub fn new(commands: &'a [Vec<String>], flows: &'a [usize], context: &LiveContext) -> Self {
        let recipients = commands.iter().map(|it| recipient(&Command::new(it), context)).collect();
        let (flow, senders, sender, carried, copies) = Default::default();
        Self { commands, flows, recipients, flow, senders, sender, carried, copies }
    }

    /// Gives whether what this command reads goes out.
    pub fn enter(&mut self, at: usize) -> bool {
        if !self.flow.contains(&at) {
            let next = self.flows.get(self.flows.partition_point(|start| *start <= at));
            (self.flow, self.carried) = (at..next.copied().unwrap_or(self.commands.len()), None);
            let mut senders = self.flow.clone().filter(|to| self.recipients[*to].is_some());
            let substitutes = |to: &usize| self.commands[*to].iter().any(|it| it.contains("$_"));
            self.senders = [senders.clone().next_back(), senders.find(substitutes)];
        }
        // A redirection and a substitution are listed after the command that they feed.
        let is_input = self.commands[at].first().is_some_and(|word| word == "<");
        let [last, substituting] = self.senders;
        self.sender = last.filter(|to| *to >= at || is_input).or(substituting);
        self.sender.is_some()
    }

    /// `breach` is what the path contract made of `file`.
    pub fn follow(
        &mut self,
        file: &str,
        access: Access,
        breach: Option<&Breach>,
    ) -> Option<Breach> {
        if access == Access::Write {
            self.copies.extend(self.carried.clone().map(|secret| (file.to_owned(), secret)));
            return None;
        }
        let secret = breach.and_then(secret_file).or(self.copies.get(file).map(|it| &**it))?;
        let leak = self.sender.and_then(|at| Some(leak(secret, self.recipients[at].as_ref()?)));
        self.carried = Some(secret.to_owned());
        leak
    }
}

pub(super) fn secret_file(breach: &Breach) -> Option<&str> {
    breach.file().filter(|_| breach.rule.name == CREDENTIAL_PATH.name)
}

pub(super) fn leak(file: &str, recipient: &str) -> Breach {
    let reason = format!("sends what {} holds to {}", quoted(file), quoted(recipient));
    let breach = Breach::violation(&SECRET_LEAK, "file-sent", reason);
    breach.about(format!("send {file} to {recipient}")).sensitive()
}

/// The first host outside that a command sends to. One in a variable could be any.
pub(crate) fn recipient(command: &Command, context: &LiveContext) -> Option<String> {
    command.recipients().into_iter().find_map(|address| {
        let rest = address.split_once("://").map_or(address, |(_, rest)| rest);
        let authority = rest.split(['/', '?', '#']).next()?;
        let place = authority.rsplit('@').next()?;
        let end = place.find(']').map(|at| at + 1).or(place.find(':')).unwrap_or(place.len());
        let (host, port) = place.split_at(end);
        let port = port.strip_prefix(':').and_then(|port| port.parse().ok());
        let is_outside = host.contains('$') || classify(host) == HostClass::Public;
        (is_outside && !host.is_empty() && !context.allows_host(host, port)).then(|| host.into())
    })
}
