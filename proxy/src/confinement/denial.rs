//! A denial as a finding: what was denied, by which call, and what would grant it.

use std::rc::Rc;

use agentsan_evidence::confinement::{Denial, DenialKind, Need};
use agentsan_evidence::finding::Resource;
use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::{Finding, Grade};
use agentsan_sanitizers::message::CONFINEMENT;
use agentsan_sanitizers::{redact, resource};
use agentsan_state::Allowance;
use agentsan_wire::message::Id;

use crate::audit::Tracked;

const SENSITIVE: &str = ", a secret or a protected place";

/// What these allowances grant the server of this name.
pub fn granted_by(allowances: Vec<Allowance>, server: &str) -> Vec<Need> {
    let live_id = |need: &Need| {
        let resource = Resource::new(String::new(), &need.to_string());
        Finding { rule: CONFINEMENT.name.into(), resource, ..Finding::default() }.live_id(server)
    };
    let needs = allowances.into_iter().filter_map(|it| Some((Need::parse(&it.resource)?, it.id)));
    needs.filter(|(need, id)| live_id(need) == *id).map(|(need, _)| need).collect()
}

/// Of several calls under way, the one that names what was denied, or else the newest.
pub fn cause<'a>(
    denial: &Denial,
    newest_last: &'a [(Id, Rc<Tracked>)],
) -> Option<&'a (Id, Rc<Tracked>)> {
    let subjects = [Some(denial.need.subject()), denial.asked.clone()];
    let names = subjects.iter().flatten().filter_map(|it| it.rsplit('/').next()?.split(':').next());
    let names: Vec<_> = names.filter(|name| name.len() > 2).collect();
    let names_it = |call: &Tracked| {
        let arguments = call.params["arguments"].to_string();
        names.iter().any(|name| arguments.contains(name))
    };
    let call = newest_last.iter().rfind(|(_, call)| newest_last.len() > 1 && names_it(call));
    call.or(newest_last.last())
}

/// Such as "reading `/a`".
pub fn summary(Denial { need, asked, kind }: &Denial) -> String {
    let subject = need.subject();
    let asked = asked.as_ref().filter(|it| **it != subject);
    let what = match (need, asked) {
        (Need::Write(_), _) => format!("writing `{}`", asked.unwrap_or(&subject)),
        (Need::Read(_), _) => format!("reading `{}`", asked.unwrap_or(&subject)),
        (Need::Run(_), _) => format!("running `{}`", asked.unwrap_or(&subject)),
        (Need::Connect(_), Some(address)) => format!("connecting to `{subject}`, at {address}"),
        (Need::Connect(_), None) => format!("connecting to `{subject}`"),
        (Need::Send(_), _) => {
            format!("sending to `{subject}`: a confined server has TCP and DNS, and no UDP")
        }
    };
    shown(&(what + if *kind == DenialKind::Sensitive { SENSITIVE } else { "" }))
}

pub fn finding(denial: &Denial, tool: &str, server: &str, learned_from: Option<&str>) -> Finding {
    let mut message = format!("was denied {}", summary(denial));
    if let Some(key) = denial.need.profile_key() {
        let subject = serde_json::Value::from(denial.need.subject());
        message += &format!(". In a profile, this would grant it: {key} = [{subject}]");
    }
    message.extend(learned_from.map(|release| format!(". Its profile was learned from {release}")));
    with_message(denial, tool, server, &message)
}

/// The same, while the person has yet to decide. It says all that a yes would grant.
pub fn asking(denial: &Denial, tool: &str, server: &str) -> Finding {
    let Denial { need, asked, kind } = denial;
    let (subject, verb) = (need.subject(), need.verb());
    let mut message = match need {
        Need::Read(path) | Need::Write(path) if path.is_dir() => {
            format!("the server needs to {verb} in `{subject}`")
        }
        Need::Connect(_) => format!("the server needs to connect to `{subject}`"),
        _ => format!("the server needs to {verb} `{subject}`"),
    };
    message.extend((*kind == DenialKind::Sensitive).then_some(SENSITIVE));
    message.extend(asked.iter().filter(|it| **it != subject).map(|it| format!(", for `{it}`")));
    with_message(denial, tool, server, &message)
}

fn with_message(
    Denial { need, kind, .. }: &Denial,
    tool: &str,
    server: &str,
    message: &str,
) -> Finding {
    let grade = match kind {
        DenialKind::Launcher | DenialKind::Ordinary => Grade::Warning,
        DenialKind::Grave | DenialKind::Sensitive => Grade::Violation,
    };
    let finding = Finding {
        resource: Resource {
            is_sensitive: *kind == DenialKind::Sensitive,
            ..resource(&need.to_string())
        },
        ..Finding::new(&CONFINEMENT, grade, &shown(tool), "", need.verb(), shown(message))
    };
    Finding { id: finding.live_id(server), ..finding }
}

fn shown(text: &str) -> String {
    printable(&clipped(&redact(text), 1000))
}
