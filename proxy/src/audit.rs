//! Keeps a record of every call: a line in the audit log, and an OpenTelemetry span.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::{Call, Finding, policy};
use agentsan_guard::reporter::redacted;
use agentsan_seedbank::{Action, CallEntry, Caller, Log};
use agentsan_wire::message::{Id, Message};
use agentsan_wire::{json, mirror};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanKind, Status, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};

/// A receiver that is down must not keep a client waiting for the proxy's end.
const EXPORT_TIME: Duration = Duration::from_secs(2);

pub struct Audit {
    server: String,
    /// As OpenTelemetry names it.
    transport: &'static str,
    caller: RefCell<Caller>,
    log: Option<Log>,
    traces: Option<SdkTracerProvider>,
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
        let traces = (!wanted.otlp.is_empty()).then(|| provider(&wanted.otlp)).transpose()?;
        let (log, transport) =
            (wanted.calls.then_some(log), if is_remote { "tcp" } else { "pipe" });
        let audit = Self {
            server: server.to_owned(),
            transport,
            caller: RefCell::new(caller),
            log,
            traces,
            has_failed: Cell::new(false),
        };
        Ok((audit.log.is_some() || audit.traces.is_some()).then(|| Rc::new(audit)))
    }

    pub fn name_client(&self, client: &str) {
        client.clone_into(&mut self.caller.borrow_mut().client);
    }

    pub fn finish(&self) {
        if let Some(Err(error)) =
            self.traces.as_ref().map(|it| it.shutdown_with_timeout(EXPORT_TIME))
        {
            tracing::warn!("agentsan: spans were not exported: {}", printable(&error.to_string()));
        }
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
        let Some(traces) = &self.traces else { return };
        let error = error.clone().or((entry.decision == Action::Blocked).then(|| "blocked".into()));
        let name = match call.params["name"].is_string() {
            true => format!("{} {}", call.method, entry.tool),
            false => call.method.clone(),
        };
        let (tracer, start) =
            (traces.tracer("agentsan"), SystemTime::now() - call.arrived.elapsed());
        let span = tracer.span_builder(name).with_kind(SpanKind::Client).with_start_time(start);
        let span = span.with_attributes(self.attributes(call, &entry));
        let mut span = span.start_with_context(&tracer, &parent_of(call));
        if let Some(error) = error {
            span.set_attribute(KeyValue::new("error.type", error));
            span.set_status(Status::error(""));
        }
        span.end_with_timestamp(start + *duration);
    }

    fn attributes(&self, call: &Tracked, entry: &CallEntry) -> Vec<KeyValue> {
        let is = |method: &str, value: &str| (call.method == method).then(|| value.to_owned());
        let id = call.id.as_ref().map(|id| clipped(id.as_json().trim_matches('"'), 200));
        let known = |value: &String| Some(value.clone()).filter(|it| !it.is_empty());
        let named = [
            ("user.name", known(&entry.caller.user)),
            ("host.name", known(&entry.caller.machine)),
            ("agentsan.client", known(&entry.caller.client)),
            ("agentsan.project", known(&entry.caller.project)),
            ("mcp.method.name", Some(call.method.clone())),
            ("gen_ai.operation.name", is("tools/call", "execute_tool")),
            ("gen_ai.tool.name", is("tools/call", &entry.tool)),
            ("gen_ai.prompt.name", is("prompts/get", &entry.tool)),
            (
                "mcp.resource.uri",
                entry.arguments.as_str().and_then(|uri| is("resources/read", uri)),
            ),
            ("mcp.protocol.version", mirror::revision(&call.params).map(|it| clipped(it, 40))),
            ("jsonrpc.request.id", id),
            ("network.transport", Some(self.transport.to_owned())),
            ("agentsan.server", Some(self.server.clone())),
            ("agentsan.decision", Some(entry.decision.to_string())),
        ];
        named.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value?))).collect()
    }
}

fn provider(receivers: &[String]) -> Result<SdkTracerProvider, ExporterBuildError> {
    agentsan_wire::http::choose_cryptography();
    let service = Resource::builder().with_service_name("agentsan").build();
    // An audit has no gaps, whatever the caller samples.
    let mut provider =
        SdkTracerProvider::builder().with_resource(service).with_sampler(Sampler::AlwaysOn);
    for receiver in receivers {
        let base = receiver.trim_end_matches('/').trim_end_matches("/v1/traces");
        let exporter = SpanExporter::builder().with_http().with_timeout(EXPORT_TIME);
        provider = provider
            .with_batch_exporter(exporter.with_endpoint(format!("{base}/v1/traces")).build()?);
    }
    Ok(provider.build())
}

fn parent_of(call: &Call) -> Context {
    let carried = ["traceparent", "tracestate"]
        .into_iter()
        .filter_map(|key| Some((key.to_owned(), call.params["_meta"][key].as_str()?.to_owned())));
    TraceContextPropagator::new().extract(&carried.collect::<HashMap<_, _>>())
}

impl Tracked {
    pub fn new(call: Call, id: Option<Id>) -> Self {
        let (approved, granted, denials, answer, audit) = Default::default();
        let (arrived, decision) = (Instant::now(), Cell::new(Action::Passed));
        Self { call, id, arrived, decision, approved, granted, denials, answer, audit }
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
