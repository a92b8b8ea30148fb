//! Keeps a record of every call: a line in the audit log, and an OpenTelemetry span.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Deref;
use std::rc::Rc;
use std::time::{Duration, Instant};

use agentsan_evidence::text::clipped;
use agentsan_evidence::{Call, Finding, policy};
use agentsan_guard::reporter::redacted;
use agentsan_sanitizers::destination::{Destination, destinations_of};
use agentsan_state::{Action, CallEntry, Caller, Log};
use agentsan_wire::json;
use agentsan_wire::message::{Id, Message};
use opentelemetry_otlp::ExporterBuildError;

use crate::spans::{Exchange, Spans};

pub struct Audit {
    server: String,
    /// As OpenTelemetry names it.
    transport: &'static str,
    caller: RefCell<Caller>,
    log: Option<Log>,
    spans: Option<Spans>,
    has_failed: Cell<bool>,
}

/// A call on its way. Its record is written when the last holder lets go of it.
pub struct Tracked {
    call: Call,
    id: Option<Id>,
    pub arrived: Instant,
    pub decision: Cell<Action>,
    /// The ids of the violations that the user let through this once.
    pub approved: RefCell<Vec<String>>,
    /// The violations that the user has said yes to, now or earlier.
    pub granted: RefCell<Vec<Finding>>,
    /// What a confined server was denied in it, in words, and as a question if it is one.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "nothing is confined there"))]
    pub denials: RefCell<Vec<(String, Option<Finding>)>>,
    destinations: OnceCell<Vec<Destination>>,
    /// How long the answer took, and its kind of error.
    answer: OnceCell<(Duration, Option<String>)>,
    audit: OnceCell<Rc<Audit>>,
}

impl Audit {
    /// Not in a runtime, since the exporter's client blocks. `None` when nothing is to be kept.
    pub fn start(
        wanted: &policy::Audit,
        server: &str,
        is_remote: bool,
        log: Log,
        caller: Caller,
    ) -> Result<Option<Rc<Self>>, ExporterBuildError> {
        let spans = (!wanted.otlp.is_empty()).then(|| Spans::new(&wanted.otlp)).transpose()?;
        let (log, transport) =
            (wanted.calls.then_some(log), if is_remote { "tcp" } else { "pipe" });
        let audit = Self {
            server: server.to_owned(),
            transport,
            caller: RefCell::new(caller),
            log,
            spans,
            has_failed: Cell::new(false),
        };
        Ok((audit.log.is_some() || audit.spans.is_some()).then(|| Rc::new(audit)))
    }

    pub fn name_client(&self, client: &str) {
        client.clone_into(&mut self.caller.borrow_mut().client);
    }

    pub fn finish(&self) {
        self.spans.iter().for_each(Spans::finish);
    }

    fn record(&self, call: &Tracked) {
        let unanswered = (call.arrived.elapsed(), None);
        let (duration, error) = call.answer.get().unwrap_or(&unanswered);
        let mut entry =
            CallEntry::new(&self.server, &redacted(call), call.decision.get(), *duration);
        entry.caller = self.caller.borrow().clone();
        if let Some(Err(error)) = self.log.as_ref().map(|log| log.append(&entry))
            && !self.has_failed.replace(true)
        {
            tracing::warn!("agentsan: {error}");
        }
        let Some(spans) = &self.spans else { return };
        let (id, transport) = (call.id.as_ref().map(Id::as_json), self.transport);
        spans.add(
            &entry,
            Some(Exchange { params: &call.params, id, transport, error: error.clone() }),
        );
    }
}

impl Tracked {
    pub fn new(call: Call, id: Option<Id>) -> Self {
        let (approved, granted, denials, destinations, answer, audit) = Default::default();
        let (arrived, decision) = (Instant::now(), Cell::new(Action::Passed));
        Self {
            call,
            id,
            arrived,
            decision,
            approved,
            granted,
            denials,
            destinations,
            answer,
            audit,
        }
    }

    /// Only a tool's call has any.
    pub fn destinations(&self) -> &[Destination] {
        let Call { method, params } = &self.call;
        let tool = params["name"].as_str().filter(|_| method == "tools/call");
        let find = || tool.map(|it| destinations_of(it, &params["arguments"])).unwrap_or_default();
        self.destinations.get_or_init(find)
    }

    pub fn audit_with(&self, audit: Option<&Rc<Audit>>) {
        audit.map(|audit| self.audit.set(Rc::clone(audit)));
    }

    pub fn note_answer(&self, reply: &Message) {
        if self.audit.get().is_some() {
            let code = reply.error.and_then(|error| json::at(error, &["code"]));
            let failed = reply.result.and_then(|it| json::at(it, &["isError"])) == Some("true");
            let error = code.map(|code| clipped(code, 20)).or(failed.then(|| "tool_error".into()));
            self.answer.get_or_init(|| (self.arrived.elapsed(), error));
        }
    }
}

impl Deref for Tracked {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.audit.get().inspect(|audit| audit.record(self));
    }
}
