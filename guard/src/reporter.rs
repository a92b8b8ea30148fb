//! Tells the user of findings: in the log, on stderr and on the desktop.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::{Call, Finding, Grade};
use agentsan_sanitizers::message::{CHECK_DEGRADED, UNCHECKED_MESSAGE};
use agentsan_sanitizers::{redact, redact_value, resource};
use agentsan_state::{Action, Caller, Log, Recorder};
use agentsan_wire::json::Flaw;
use serde_json::{Map, Value};

use crate::consent::{Consent, Standing};
use crate::method::TELLING_KEYS;

/// How a refusal starts.
pub const BLOCKED: &str = "agentsan blocked this.";
/// Bounds each set that only spares us a repetition.
const MOST_REMEMBERED: usize = 4096;
/// A client may never read our stderr, and a full pipe would stop us.
const MOST_SAID: usize = 64;

pub struct Reporter {
    consent: Arc<Consent>,
    recorder: RefCell<Recorder>,
    /// For warnings, violations and sensitive places, so that none uses up a graver one's room.
    said: [RefCell<HashSet<String>>; 3],
    troubles: RefCell<HashSet<String>>,
}

/// What is left of some findings once the user's decisions are applied.
#[derive(Default)]
pub struct Sifted {
    /// With their live ids, and not logged yet.
    pub stopping: Vec<Finding>,
    /// The violations that an allowance covers.
    pub allowed: Vec<Finding>,
    /// What became of the others, if any was logged.
    pub action: Option<Action>,
}

/// The finding for a `what` (request, reply, definition) that we can't read with certainty.
pub fn unchecked(tool: &str, what: &str, flaw: &Flaw) -> Finding {
    let technique = match flaw {
        Flaw::NotJson(_) | Flaw::NotUtf8 | Flaw::CarriageReturn => "malformed",
        Flaw::AmbiguousKey(_) => "ambiguous-key",
        Flaw::TooDeep(_) | Flaw::TooLarge(_) | Flaw::TooDense(_) | Flaw::TooManyTools => {
            "past-limit"
        }
    };
    let cause = printable(&clipped(&redact(&flaw.to_string()), 200));
    let message = format!("the {what} can't be checked: {cause}");
    let technique = format!("{technique}-{what}");
    Finding::new(&UNCHECKED_MESSAGE, Grade::Violation, tool, "", &technique, message)
}

/// The finding for a check that lacks what it needs.
pub fn degraded(technique: &str, message: impl Display) -> Finding {
    let message = printable(&clipped(&redact(&message.to_string()), 600));
    let resource =
        agentsan_evidence::finding::Resource { shown: String::new(), ..resource(&message) };
    Finding {
        resource,
        ..Finding::new(&CHECK_DEGRADED, Grade::Warning, "", "", technique, message)
    }
}

impl Reporter {
    pub fn new(consent: Arc<Consent>, log: Log, caller: Caller) -> Self {
        let mut recorder = Recorder::new(&consent.server, log).with_notifications();
        recorder.caller = caller;
        let recorder = RefCell::new(recorder);
        Self { consent, recorder, said: Default::default(), troubles: RefCell::default() }
    }

    pub fn name_client(&self, client: &str) {
        client.clone_into(&mut self.recorder.borrow_mut().caller.client);
    }

    /// Logs all that passes: a warning, a flagged violation, the use of an allowance.
    pub fn sift(&self, findings: Vec<Finding>, call: Option<&Call>) -> Sifted {
        let mut sifted = Sifted::default();
        let mut seen = HashSet::new();
        for mut finding in findings {
            let standing = self.consent.standing(&finding);
            finding.id = finding.live_id(&self.consent.server);
            if standing == Standing::Suppressed || !seen.insert((finding.id.clone(), finding.grade))
            {
                continue;
            }
            if standing == Standing::Open && self.consent.stops(&finding) {
                sifted.stopping.push(finding);
            } else if standing == Standing::Open || finding.grade == Grade::Violation {
                let action =
                    if standing == Standing::Open { Action::Flagged } else { Action::Allowed };
                if finding.grade == Grade::Violation {
                    sifted.action = Some(action);
                }
                sifted.allowed.extend((action == Action::Allowed).then(|| finding.clone()));
                self.record(&[finding], action, call);
            }
        }
        sifted
    }

    /// For findings that nobody is asked about. Gives the violations that stop.
    pub fn report(&self, findings: Vec<Finding>) -> Vec<Finding> {
        let stopping = self.sift(findings, None).stopping;
        self.record(&stopping, Action::Blocked, None);
        stopping
    }

    pub fn record(&self, findings: &[Finding], action: Action, call: Option<&Call>) {
        for finding in findings {
            let calls = Vec::from_iter(call.map(redacted));
            let recorded =
                self.recorder.borrow_mut().record(&Finding { calls, ..finding.clone() }, action);
            if recorded.as_ref().is_ok_and(|new| !new) && finding.grade < Grade::Violation {
                continue;
            }
            if let Err(error) = recorded {
                self.say_once(error);
            }
            let gravity = match finding.grade {
                Grade::Violation => 1 + usize::from(finding.resource.is_sensitive),
                _ => 0,
            };
            let mut said = self.said[gravity].borrow_mut();
            let news = format!("{} {} {action}", finding.id, finding.grade);
            if action != Action::Allowed && said.len() < MOST_SAID && said.insert(news) {
                let (grade, id) = (finding.grade, &finding.id);
                tracing::warn!("agentsan {action} a {grade}: {} (finding {id})", summary(finding));
            }
        }
    }

    pub fn say_once(&self, trouble: impl Display) {
        let trouble = printable(&trouble.to_string());
        if is_new(&self.troubles, &trouble) {
            tracing::warn!("agentsan: {trouble}");
        }
    }
}

/// A call as it may be stored: without secrets, and without more than a log's line could hold.
pub fn redacted(call: &Call) -> Call {
    let kept = TELLING_KEYS.into_iter().filter_map(|key| {
        Some((key.to_owned(), start_of(call.params.get(key)?, &mut (256 << 10))))
    });
    let mut params = Value::Object(kept.collect());
    if params["name"].is_string() {
        // A tool's own name is no label for a secret.
        params["name"] = redact(params["name"].as_str().unwrap_or_default()).into();
    }
    redact_value(&mut params);
    Call { method: call.method.clone(), params }
}

/// Copies `value` until `room` bytes are used up.
fn start_of(value: &Value, room: &mut usize) -> Value {
    *room = room.saturating_sub(16);
    match value {
        Value::String(text) => {
            let start = &text[..text.floor_char_boundary(*room)];
            *room -= start.len();
            // A secret that is cut short would not be recognized.
            let whole_words = start.trim_end_matches(|c: char| c.is_ascii_graphic());
            if start.len() < text.len() { format!("{whole_words}…") } else { text.clone() }.into()
        }
        Value::Array(items) => {
            items.iter().map_while(|item| (*room > 0).then(|| start_of(item, room))).collect()
        }
        Value::Object(members) => {
            let copied = members.iter().map_while(|(key, member)| {
                *room = room.checked_sub(key.len() + 1)?;
                Some((key.clone(), start_of(member, room)))
            });
            Value::Object(copied.collect::<Map<_, _>>())
        }
        _ => value.clone(),
    }
}

/// What the model is told of a refusal.
pub fn explanation(violations: &[Finding]) -> String {
    if violations.is_empty() {
        return "agentsan did not send this request: another in its batch was blocked.".into();
    }
    let reasons: String =
        violations.iter().map(|found| format!("\n- {}", summary(found))).collect();
    format!(
        "{BLOCKED}{reasons}\nDo not try to get around this. Tell the user what was blocked, and why."
    )
}

/// One line: the rule, the place and the reason.
pub fn summary(finding: &Finding) -> String {
    let Finding { rule, tool, argument, message, .. } = finding;
    let place =
        [("tool", tool), ("argument", argument)].map(|(label, name)| match name.is_empty() {
            true => String::new(),
            false => format!(", {label} {}", printable(&clipped(name, 120))),
        });
    format!("{rule}{}: {message}", place.concat())
}

pub fn is_new(seen: &RefCell<HashSet<String>>, item: &str) -> bool {
    let mut seen = seen.borrow_mut();
    if seen.len() >= MOST_REMEMBERED {
        seen.clear();
    }
    !seen.contains(item) && seen.insert(item.to_owned())
}
