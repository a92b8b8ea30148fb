//! What the user has decided about one server: the mode, the tool lists, and each finding.

use agentsan_evidence::finding::Resource;
use agentsan_evidence::{Finding, Grade, Mode, Policy};
use agentsan_sanitizers::message::{DENIED, TOOL_POLICY, UNCHECKED_MESSAGE};
use agentsan_sanitizers::{BadGlob, resource};
use agentsan_state::Allowed;
use globset::{GlobBuilder, GlobSet};
use serde_json::Value;

pub struct Consent {
    pub server: String,
    pub mode: Mode,
    pub policy: Policy,
    /// `None` where the system file forbids them.
    pub allowed: Option<Allowed>,
    allow_tools: Vec<GlobSet>,
    deny_tools: GlobSet,
    ask_tools: GlobSet,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Open,
    Suppressed,
    Allowed,
}

pub fn glob_set(patterns: &[String]) -> Result<GlobSet, BadGlob> {
    let globs = patterns.iter().map(|it| GlobBuilder::new(it).case_insensitive(true).build());
    Ok(globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new)?)
}

impl Consent {
    pub fn new(
        server: String,
        mode: Mode,
        policy: Policy,
        allowed: Option<Allowed>,
    ) -> Result<Self, BadGlob> {
        let tools = &policy.tools;
        let allow_tools =
            tools.allow.iter().map(|list| glob_set(list)).collect::<Result<_, _>>()?;
        let (deny_tools, ask_tools) = (glob_set(&tools.deny)?, glob_set(&tools.ask)?);
        Ok(Self { server, mode, policy, allowed, allow_tools, deny_tools, ask_tools })
    }

    /// Whether violations are stopped, and not only logged.
    pub fn holds(&self) -> bool {
        self.mode > Mode::Flag
    }

    /// Whether a message may be stopped, and so must be checked before it goes on.
    pub fn checks_first(&self) -> bool {
        self.holds()
            || !self.allow_tools.is_empty()
            || !self.deny_tools.is_empty()
            || !self.ask_tools.is_empty()
            || !self.policy.deny_paths.is_empty()
            || !self.policy.deny_hosts.is_empty()
    }

    /// The tool lists hold in every mode, so no call may get past them unread.
    pub fn stops(&self, finding: &Finding) -> bool {
        let is_unread =
            finding.rule == UNCHECKED_MESSAGE.name && finding.technique.ends_with("request");
        finding.grade == Grade::Violation
            && (self.holds()
                || finding.rule == TOOL_POLICY.name
                || is_unread && self.checks_first())
    }

    pub fn may_ask_about(&self, violation: &Finding) -> bool {
        match violation.rule == TOOL_POLICY.name {
            true => violation.technique != DENIED,
            false => self.mode == Mode::Ask,
        }
    }

    pub fn denies(&self, tool: &str) -> bool {
        self.deny_tools.is_match(tool) || !self.allow_tools.iter().all(|list| list.is_match(tool))
    }

    pub fn check_lists(&self, tool: &str, arguments: &Value) -> Option<Finding> {
        let finding = |technique, message: &str, resource| Finding {
            resource,
            ..Finding::new(&TOOL_POLICY, Grade::Violation, tool, "", technique, message.into())
        };
        if self.denies(tool) {
            return Some(finding(DENIED, "this tool is not permitted here", resource(tool)));
        }
        self.ask_tools.is_match(tool).then(|| {
            let mut shown = arguments.clone();
            agentsan_sanitizers::redact_value(&mut shown);
            let shown = resource(&format!("{tool} {shown}")).shown;
            let call = Resource::new(shown, &format!("{tool} {arguments}"));
            finding("asked", "each call of this tool needs the user's consent", call)
        })
    }

    /// `finding` has the id of its kind, which older allowances name, and not yet its live one.
    pub fn standing(&self, finding: &Finding) -> Standing {
        let (live_id, is_listed) =
            (finding.live_id(&self.server), finding.rule == TOOL_POLICY.name);
        // Stored decisions about a warning may name its whole kind on this server.
        let kind_id = (finding.grade < Grade::Violation).then(|| {
            Finding { resource: Resource::default(), ..finding.clone() }.live_id(&self.server)
        });
        let ids = || [&live_id].into_iter().chain(&kind_id);
        if !is_listed && ids().any(|id| self.policy.suppresses_as(finding, id)) {
            return Standing::Suppressed;
        }
        let is_narrow = is_listed || finding.resource.is_sensitive;
        let covers = |id: &str| ids().any(|own| own == id) || id == finding.id && !is_narrow;
        match finding.technique != DENIED && self.allows(covers) {
            true => Standing::Allowed,
            false => Standing::Open,
        }
    }

    /// A file that can't be read allows nothing.
    pub fn allows(&self, covers: impl Fn(&str) -> bool) -> bool {
        let all = self.allowed.iter().flat_map(|allowed| allowed.all().unwrap_or_default());
        all.into_iter().any(|allowance| covers(&allowance.id))
    }
}
