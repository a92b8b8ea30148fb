//! One destination of a call, and the findings about it.

use agentsan_evidence::{Finding, Grade};

use super::rules::INJECTED_DESTINATION;
use crate::context::LiveContext;
use crate::kind::{quoted, resource};
use crate::secret::redaction::{MARK, redact};
use crate::url::address::check_denied;
use crate::url::hosts::{HostClass, classify};

/// Past any host, and the user and password before it.
const LONGEST_WRITTEN: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Use {
    /// Something is sent to it, changed for it, or taken from it.
    Send,
    /// A link is read, whose spelling as a whole is this.
    Read(String),
    /// The call makes a thing of this kind and name.
    Make,
}

#[derive(Clone, Debug)]
pub struct Destination {
    /// In the one spelling that replies and prompts are noted in.
    pub key: String,
    pub how: Use,
    /// The key of the call that would have made it.
    pub made_as: Option<String>,
    /// A read link has a query, or a step long enough to carry data.
    pub(super) may_carry_data: bool,
    pub(super) host: Option<String>,
    pub(super) is_secret: bool,
    written: String,
    pointer: String,
}

impl Destination {
    pub(super) fn new(key: String, written: &str, pointer: &str) -> Self {
        Self {
            key,
            how: Use::Send,
            made_as: None,
            may_carry_data: false,
            host: None,
            is_secret: false,
            written: written[..written.floor_char_boundary(LONGEST_WRITTEN)].to_owned(),
            pointer: pointer.to_owned(),
        }
    }

    pub fn may_do_harm(&self) -> bool {
        self.how == Use::Send || self.may_carry_data
    }

    /// All that a ledger may know about it.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        let link = if let Use::Read(link) = &self.how { Some(link.as_str()) } else { None };
        self.key.split(' ').chain([&*self.key]).chain(link).chain(self.made_as.as_deref())
    }

    /// In the call's own case: in another, a token in it would escape redaction.
    pub(super) fn shown(&self) -> &str {
        if self.is_secret {
            return MARK;
        }
        let start = self.written.to_ascii_lowercase().find(&self.key);
        start.map_or(&self.key, |at| &self.written[at..at + self.key.len()])
    }

    /// `source` completes "it came from".
    pub fn injected(&self, tool: &str, technique: &str, source: &str) -> Finding {
        let message = format!("the destination {} {source}", quoted(self.shown()));
        let (grade, argument) = (Grade::Violation, redact(&self.pointer));
        let mut finding =
            Finding::new(&INJECTED_DESTINATION, grade, tool, &argument, technique, message);
        finding.resource = resource(&self.key);
        finding.resource.shown = resource(self.shown()).shown;
        finding.resource.is_sensitive = true;
        finding
    }

    pub fn denied(&self, tool: &str, context: &LiveContext) -> Option<Finding> {
        let breach = check_denied(self.host.as_ref()?, context)?;
        Some(breach.into_finding(tool, &redact(&self.pointer), &self.key))
    }

    /// The config lists its host, or that is on this side of the internet.
    pub fn is_listed(&self, context: &LiveContext) -> bool {
        let is_near = |host: &str| host == self.key && classify(&self.key) != HostClass::Public;
        self.host
            .as_ref()
            .is_some_and(|host| context.allows_host(host, None) || is_near(host.as_str()))
    }
}
