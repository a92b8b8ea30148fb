//! Answers one event of a client's hooks.

mod deeds;
pub mod dialect;
mod event;

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use agentsan_evidence::policy::Audit;
use agentsan_evidence::{Call, Finding, Grade, Tool};
use agentsan_sanitizers::destination::{Destination, Mentions, destinations_of, names_a_document};
use agentsan_sanitizers::message::{DENIED, TOOL_POLICY};
use agentsan_sanitizers::own_tools::{self, Deed};
use agentsan_sanitizers::reply::check_written_back;
use agentsan_sanitizers::{LiveContext, Outgoing, ToolContracts, resource, secret};
use agentsan_state::ledger::spelled_plainly;
use agentsan_state::{Action, CallEntry, Caller, State};
use serde_json::{Value, json};

use crate::consent::Consent;
use crate::origins::{Origins, Outcome, unrecorded};
use crate::reporter::{BLOCKED, Reporter, degraded, explanation, redacted, summary};
pub use event::{Answer, Event, Moment, Owner, ToolUse};

pub struct Hook {
    /// About the server whose tool it is, or about the client for its own.
    pub consent: Arc<Consent>,
    pub context: LiveContext,
    pub origins: Origins,
    pub state: State,
    pub caller: Caller,
    pub audit: Audit,
    /// The system file asks for what only a proxy can see to.
    pub needs_proxy: bool,
}

impl Hook {
    /// Also gives the record of a call that is to become a span.
    pub fn answer(&self, event: &Event) -> (Answer, Option<CallEntry>) {
        let reporter =
            Reporter::new(Arc::clone(&self.consent), self.state.log(), self.caller.clone());
        let noted = match &event.moment {
            Moment::Prompt(prompt) => self.origins.note_prompt(prompt),
            Moment::Before(used) if !self.is_proxied(used) => {
                return self.decide(used, event.can_ask, &reporter);
            }
            Moment::After(used, reply) if !self.is_proxied(used) => {
                self.learn(used, reply, &reporter)
            }
            Moment::Before(_) => self.origins.note_session(),
            Moment::After(..) | Moment::Other => Ok(()),
        };
        reporter.report(Vec::from_iter(noted.err().as_ref().map(unrecorded)));
        (Answer::Nothing, None)
    }

    /// A proxy knows the tool's schema, so it is the one to decide.
    fn is_proxied(&self, used: &ToolUse) -> bool {
        match &used.owner {
            Owner::Agent(_) => false,
            Owner::Proxy => true,
            Owner::Server(name) => self.origins.proxies().contains(&spelled_plainly(name)),
            Owner::SomeServer => {
                let tool = spelled_plainly(&used.tool);
                self.origins.proxies().iter().any(|server| tool.starts_with(&format!("{server}_")))
            }
        }
    }

    fn decide(
        &self,
        used: &ToolUse,
        can_ask: bool,
        reporter: &Reporter,
    ) -> (Answer, Option<CallEntry>) {
        let params = json!({"name": used.tool, "arguments": used.arguments});
        let call = Call { method: "tools/call".into(), params };
        let sifted = reporter.sift(self.check(used), Some(&call));
        let violations = sifted.stopping;
        let may_ask = violations.iter().all(|it| self.consent.may_ask_about(it));
        let (action, answer) = if violations.is_empty() {
            (sifted.action.unwrap_or(Action::Passed), Answer::Nothing)
        } else if may_ask && can_ask {
            let reasons = Vec::from_iter(
                violations.iter().map(|it| format!("{} (finding {})", summary(it), it.id)),
            )
            .join("\n- ");
            (Action::Asked, Answer::Ask(format!("agentsan holds this call.\n- {reasons}")))
        } else {
            (Action::Blocked, Answer::Refuse(explanation(&violations)))
        };
        reporter.record(&violations, action, Some(&call));
        if !matches!(used.owner, Owner::Agent(_)) {
            let asked = if action == Action::Asked { &violations[..] } else { &[] };
            let noted = self.origins.note_question(&used.arguments, asked);
            reporter.report(Vec::from_iter(noted.err().as_ref().map(unrecorded)));
        }
        let entry = || {
            let mut entry =
                CallEntry::new(&self.consent.server, &redacted(&call), action, Duration::ZERO);
            entry.caller = self.caller.clone();
            entry
        };
        if self.audit.calls {
            self.state.calls().append(&entry()).unwrap_or_else(|error| reporter.say_once(error));
        }
        (answer, (!self.audit.otlp.is_empty()).then(entry))
    }

    fn check(&self, ToolUse { tool, arguments, owner }: &ToolUse) -> Vec<Finding> {
        let (context, server) = (&self.context, &self.consent.server);
        let sightings = LazyCell::new(|| self.state.fingerprints().read());
        let origin = |print: &str| sightings.as_ref().ok()?.foreign_origin(server, print);
        let mut findings = Vec::new();
        if let Owner::Agent(deeds) = owner {
            findings.extend(own_tools::check(tool, deeds, context, origin));
            for deed in deeds {
                findings.extend(self.origins.check(tool, &destinations_of_deed(deed), context));
            }
            let writes = deeds.iter().any(|deed| matches!(deed, Deed::Write(_)));
            findings.extend(check_written_back(tool, arguments).filter(|_| writes));
            return findings;
        }
        if self.needs_proxy && matches!(owner, Owner::Server(_)) {
            let message =
                "your administrator permits only servers that run behind agentsan's proxy";
            let finding =
                Finding::new(&TOOL_POLICY, Grade::Violation, tool, "", DENIED, message.into());
            findings.push(Finding { resource: resource(server), ..finding });
        }
        findings.extend(self.consent.check_lists(tool, arguments));
        let definition = Tool::from_definition(json!({"name": tool}));
        let contracts = definition.map(|it| ToolContracts::new(&it, &self.consent.policy));
        findings.extend(contracts.iter().flat_map(|it| it.check(arguments, context)));
        let outgoing = Outgoing { tool, contracts: contracts.as_ref(), is_remote: false };
        findings.extend(outgoing.check(arguments, origin, |_| false));
        findings.extend(self.origins.check(tool, &destinations_of(tool, arguments), context));
        findings
    }

    fn learn(
        &self,
        used: &ToolUse,
        reply: &Value,
        reporter: &Reporter,
    ) -> Result<(), agentsan_state::Error> {
        let text = reply.to_string();
        // A client may report a refusal as the tool's reply.
        let has_run = !text.contains(BLOCKED);
        let has_failed = reply["isError"] == true;
        let Owner::Agent(deeds) = &used.owner else {
            let secrets = secret::fingerprints(text.as_bytes());
            let lost = self.state.fingerprints().remember(&self.consent.server, &secrets).err();
            reporter.report(Vec::from_iter(lost.map(|error| degraded("fingerprints", error))));
            let is_document = names_a_document(&used.tool, &used.arguments);
            let reached = has_run.then(|| destinations_of(&used.tool, &used.arguments));
            return self.origins.note_outcome(&Outcome {
                destinations: &reached.unwrap_or_default(),
                mentions: Mentions::of(reply, &used.arguments, is_document),
                has_failed,
                is_from_outside: true,
            });
        };
        let is_search = used.tool.to_lowercase().replace('_', "").ends_with("websearch");
        // The replies of the others only repeat what the agent wrote.
        let reading = deeds.iter().find(|it| !matches!(it, Deed::Write(_) | Deed::Delete(_)));
        if reading.is_none() && !is_search {
            return Ok(());
        }
        let arguments = &reading.map(Deed::as_arguments).unwrap_or_default();
        let reached = reading.filter(|_| has_run).map(destinations_of_deed);
        self.origins.note_outcome(&Outcome {
            destinations: &reached.unwrap_or_default(),
            mentions: Mentions::of(reply, arguments, true),
            has_failed,
            is_from_outside: is_search || deeds.iter().any(Deed::fetches),
        })
    }
}

/// Those that an MCP tool would have for it.
fn destinations_of_deed(deed: &Deed) -> Vec<Destination> {
    let tool = if matches!(deed, Deed::Fetch(_)) { "fetch" } else { "run" };
    destinations_of(tool, &deed.as_arguments())
}
