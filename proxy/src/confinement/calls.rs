//! What a call means for a confined server, and what its reply says of a denial.

use agentsan_evidence::confinement::Need;
use agentsan_evidence::{Call, Finding};
use agentsan_sanitizers::message::CONFINEMENT;
use agentsan_wire::http::Url;
use agentsan_wire::json;
use agentsan_wire::message::Message;
use serde_json::{Value, json};

const MOST_PATHS: usize = 32;
const MOST_PATH_BYTES: usize = 4096;

/// Each value that is evidently a path, whatever its argument is called.
pub fn paths_in(call: &Call) -> Vec<String> {
    let (mut paths, mut waiting) =
        (Vec::new(), vec![&call.params["arguments"], &call.params["uri"]]);
    while let Some(value) = waiting.pop().filter(|_| paths.len() < MOST_PATHS) {
        match value {
            Value::Array(items) => waiting.extend(items),
            Value::Object(members) => waiting.extend(members.values()),
            Value::String(text) if text.len() >= MOST_PATH_BYTES || text.contains(['\n', '\0']) => {
            }
            Value::String(text) if text.starts_with("file://") => {
                let path = Url::parse(text).ok().and_then(|it| it.to_file_path().ok());
                paths.extend(path.map(|it| it.display().to_string()));
            }
            Value::String(text)
                if ["/", "~/", "./", "../"].iter().any(|it| text.starts_with(it)) =>
            {
                paths.push(text.clone())
            }
            _ => {}
        }
    }
    paths
}

/// What the server needs so that a yes to this finding holds.
pub fn needs_of(finding: &Finding) -> Vec<Need> {
    let resource = &finding.resource.shown;
    match resource.split_once(' ') {
        _ if finding.rule == CONFINEMENT.name => Vec::from_iter(Need::parse(resource)),
        Some(("read", path)) if path.starts_with('/') => vec![Need::Read(path.into())],
        Some(("use", path)) if path.starts_with('/') => vec![Need::Write(path.into())],
        None if finding.cwe == 918 => {
            match resource.rsplit_once(':').is_some_and(|it| it.1.parse::<u16>().is_ok()) {
                true => vec![Need::Connect(resource.clone())],
                false => [80, 443].map(|port| Need::Connect(format!("{resource}:{port}"))).into(),
            }
        }
        _ => Vec::new(),
    }
}

/// A part of `reply`, and that part with a word about each of `denials`. To the server, most look
/// like a missing file.
pub fn explained<'a>(
    reply: &Message<'a>,
    has_failed: bool,
    denials: &[&str],
) -> Option<(&'a str, String)> {
    let lines: String = denials.iter().map(|it| format!("\n- {it}")).collect();
    let note = (!denials.is_empty()).then(|| {
        format!(
            "agentsan confines this server, and denied it this during the call:{lines}\n\
             Do not try to get around this. Tell the user, who can allow it."
        )
    })?;
    if let Some(message) = reply.error.and_then(|it| json::at(it, &["message"])) {
        return Some((
            message,
            Value::from(format!("{}\n\n{note}", json::string(message)?)).to_string(),
        ));
    }
    let content = json::at(reply.result?, &["content"])?;
    let mut items: Vec<Value> = serde_json::from_str(content).ok()?;
    match items.first_mut().and_then(|it| it.get_mut("text")).filter(|_| has_failed) {
        // A client may show only the first text of an error.
        Some(Value::String(text)) => *text = format!("{text}\n\n{note}"),
        _ => items.push(json!({"type": "text", "text": note})),
    }
    Some((content, Value::from(items).to_string()))
}
