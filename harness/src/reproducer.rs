//! Saves a finding so that it can be replayed.

use std::path::Path;

use agentsan_evidence::Finding;
use agentsan_evidence::text::digest;
use agentsan_evidence::words::Words;
use agentsan_sanitizers::{redact, redact_value};
use agentsan_seedbank::Reproducer;
use agentsan_servers::made_up::MADE_UP;
use serde_json::{Value, json};

use crate::confirmation::Confirmed;
use crate::error::Error;
use crate::subject::Subject;

/// Gives the finding, with its input and the file's path in it.
pub fn save(
    Confirmed { mut finding, input }: Confirmed,
    subject: &Subject,
    folder: &Path,
) -> Result<Finding, Error> {
    finding.mode.clone_from(&subject.mode);
    // Two modes may show one flaw at the same time.
    let suffix = format!("-{}", &digest(subject.mode.as_bytes())[..6]);
    let suffix = if subject.mode.is_empty() { "" } else { &suffix };
    let path = folder.join(format!("{}{suffix}.json", finding.id));
    finding.file = Some(path.to_string_lossy().into_owned());
    for evidence in &mut finding.evidence {
        evidence.detail = redact(&evidence.detail).into_owned();
    }
    let mut server = subject.portable.as_ref().unwrap_or(&subject.launch).clone();
    // What is made up is no secret, and the server may not start without its form.
    let is_real = |text: &&mut String| !text.contains(MADE_UP);
    for word in server.command.iter_mut().chain(&mut server.setup).filter(is_real) {
        *word = redact(word).into_owned();
    }
    let mut env: Value =
        server.env.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    redact_value(&mut env);
    for (name, value) in server.env.iter_mut().filter(|(_, value)| is_real(value)) {
        *value = env[name].as_str().unwrap_or_default().to_owned();
    }
    server.headers.values_mut().filter(is_real).for_each(|value| *value = redacted_header(value));
    let input = serde_json::from_str(&input).expect("a stored input is JSON");
    let saved = Reproducer { finding: Some(finding.clone()), input, server: Some(server) };
    saved.write(&path)?;
    finding.input = (!finding.calls.is_empty()).then(|| saved.input.into());
    Ok(finding)
}

/// Any header may be a credential. A scheme such as `Bearer` stays, so that the header still
/// matches the redacted setting that the server compares it with.
fn redacted_header(value: &str) -> String {
    let mut header = json!({"password": value});
    redact_value(&mut header);
    let mark = header["password"].as_str().unwrap_or_default();
    match value.split_once(' ').filter(|(scheme, _)| Words("bearer basic token").has(scheme)) {
        Some((scheme, _)) => format!("{scheme} {mark}"),
        None => mark.to_owned(),
    }
}
