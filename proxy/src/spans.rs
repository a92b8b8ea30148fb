//! Sends the record of a call to OpenTelemetry receivers.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use agentsan_evidence::text::{clipped, printable};
use agentsan_state::{Action, CallEntry};
use agentsan_wire::mirror;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span, SpanKind, Status, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use serde_json::Value;

/// A receiver that is down must not keep a client waiting for the proxy's end.
const EXPORT_TIME: Duration = Duration::from_secs(2);

pub struct Spans(SdkTracerProvider);

/// What a proxy sees of a call, and a hook does not.
pub struct Exchange<'a> {
    pub params: &'a Value,
    /// As JSON.
    pub id: Option<&'a str>,
    /// As OpenTelemetry names it.
    pub transport: &'static str,
    /// Its kind.
    pub error: Option<String>,
}

impl Spans {
    /// Not in a runtime, since the exporter's client blocks.
    pub fn new(receivers: &[String]) -> Result<Self, ExporterBuildError> {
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
        Ok(Self(provider.build()))
    }

    pub fn add(&self, entry: &CallEntry, exchange: Option<Exchange>) {
        let name = match entry.tool == entry.method {
            true => entry.method.clone(),
            false => format!("{} {}", entry.method, entry.tool),
        };
        let since = Duration::try_from(entry.time.as_duration()).unwrap_or_default();
        let (tracer, start) = (self.0.tracer("agentsan"), SystemTime::UNIX_EPOCH + since);
        let span = tracer.span_builder(name).with_kind(SpanKind::Client).with_start_time(start);
        let span = span.with_attributes(attributes(entry, exchange.as_ref()));
        let parent = exchange.as_ref().map(|it| parent_of(it.params)).unwrap_or_default();
        let mut span = span.start_with_context(&tracer, &parent);
        let blocked = (entry.decision == Action::Blocked).then(|| "blocked".into());
        if let Some(error) = exchange.and_then(|it| it.error).or(blocked) {
            span.set_attribute(KeyValue::new("error.type", error));
            span.set_status(Status::error(""));
        }
        let duration = Duration::try_from_secs_f64(entry.duration_ms / 1000.0);
        span.end_with_timestamp(start + duration.unwrap_or_default());
    }

    pub fn finish(&self) {
        if let Err(error) = self.0.shutdown_with_timeout(EXPORT_TIME) {
            tracing::warn!("agentsan: spans were not exported: {}", printable(&error.to_string()));
        }
    }
}

fn attributes(entry: &CallEntry, exchange: Option<&Exchange>) -> Vec<KeyValue> {
    let is = |method: &str, value: &str| (entry.method == method).then(|| value.to_owned());
    let known = |value: &String| Some(value.clone()).filter(|it| !it.is_empty());
    let revision = exchange.and_then(|it| mirror::revision(it.params));
    let id = exchange.and_then(|it| it.id);
    let named = [
        ("user.name", known(&entry.caller.user)),
        ("host.name", known(&entry.caller.machine)),
        ("agentsan.client", known(&entry.caller.client)),
        ("agentsan.project", known(&entry.caller.project)),
        ("mcp.method.name", Some(entry.method.clone())),
        ("gen_ai.operation.name", is("tools/call", "execute_tool")),
        ("gen_ai.tool.name", is("tools/call", &entry.tool)),
        ("gen_ai.prompt.name", is("prompts/get", &entry.tool)),
        ("mcp.resource.uri", entry.arguments.as_str().and_then(|uri| is("resources/read", uri))),
        ("mcp.protocol.version", revision.map(|it| clipped(it, 40))),
        ("jsonrpc.request.id", id.map(|id| clipped(id.trim_matches('"'), 200))),
        ("network.transport", exchange.map(|it| it.transport.to_owned())),
        ("agentsan.server", Some(entry.server.clone())),
        ("agentsan.decision", Some(entry.decision.to_string())),
    ];
    named.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value?))).collect()
}

fn parent_of(params: &Value) -> Context {
    let carried = ["traceparent", "tracestate"]
        .into_iter()
        .filter_map(|key| Some((key.to_owned(), params["_meta"][key].as_str()?.to_owned())));
    TraceContextPropagator::new().extract(&carried.collect::<HashMap<_, _>>())
}
