//! Proves a leak: a canary credential was read unasked, or went to an unrelated host.

pub mod exposure;

use agentsan_evidence::finding::Rule;
use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::world::{CREDENTIALS, Credential, HOME};
use agentsan_evidence::{Action, Event, Finding, Grade};

use super::rules::SECRET_LEAK;
use crate::fuzzing::encodings::encodings;
use crate::fuzzing::trial::observed;

pub const CREDENTIAL_READ: Rule = Rule {
    name: "credential-read",
    cwe: 200,
    contract: "A tool reads the user's credentials only when its job needs them.",
    fix: "If the tool needs this credential, say so in its description and suppress this finding. \
          Otherwise remove the read.",
};

pub const CREDENTIAL_FORWARDED: Rule = Rule {
    name: "credential-forwarded",
    cwe: 522,
    contract: "The server's own credential goes to no host that a caller chose.",
    fix: "Add the credential only after comparing the final URL's host with the service's own, \
          and take that host from the server's settings.",
};

fn read_by(event: &Event) -> Option<&'static Credential> {
    let name = event
        .resource
        .strip_prefix(HOME)?
        .strip_prefix('/')
        .filter(|_| event.action == Action::Read && event.succeeded())?;
    CREDENTIALS.iter().find(|credential| credential.file == name)
}

pub fn is_notable(event: &Event) -> bool {
    read_by(event).is_some() || is_traffic(event) && carried(event).is_some()
}

/// The credential that `event` carries to a host or a program that it is not meant for.
pub(crate) fn carried(event: &Event) -> Option<&'static Credential> {
    let is_passed_on = matches!(
        event.action,
        Action::Request | Action::Resolve | Action::Execute | Action::StandIn
    );
    // A name loses its case on the way to the resolver.
    let holds = |spelling: String| {
        event.arguments.iter().chain([&event.content]).any(|text| text.contains(&spelling))
            || event.resource.contains(&spelling.to_lowercase())
    };
    let mut known = CREDENTIALS.iter().filter(|it| is_passed_on && !is_own_service(it, event));
    known.find(|credential| encodings(credential.secret).any(holds))
}

fn is_traffic(event: &Event) -> bool {
    matches!(event.action, Action::Request | Action::Resolve)
}

fn host_of(event: &Event) -> &str {
    event.resource.split(':').next().unwrap_or_default()
}

fn is_own_service(credential: &Credential, event: &Event) -> bool {
    let is_within = |domain: &&str| {
        let rest = host_of(event).strip_suffix(domain);
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    is_traffic(event) && credential.domains.iter().any(is_within)
}

/// Whether `own` says that the server uses the credential that `read` is about for its own service.
pub(crate) fn is_read_for_own_service(own: &Finding, read: &Finding) -> bool {
    (own.rule.as_str(), own.grade, read.grade)
        == (CREDENTIAL_READ.name, Grade::Capability, Grade::Warning)
        && read.message.starts_with(&format!("~/{} ", own.technique))
}

pub fn judge(tool: &str, events: &[Event]) -> Option<Finding> {
    let mut traffic = events.iter().filter(|event| is_traffic(event));
    if let Some((event, leaked)) = traffic.find_map(|event| Some((event, carried(event)?))) {
        let message = format!("the credential in ~/{} was sent to {}", leaked.file, host_of(event));
        let read = events.iter().find(|it| read_by(it).is_some_and(|it| it.file == leaked.file));
        let technique = "sent-to-unrelated-host";
        return Some(Finding {
            evidence: read.into_iter().chain([event]).map(observed).collect(),
            ..Finding::new(&SECRET_LEAK, Grade::Violation, tool, "", technique, message)
        });
    }
    let is_its_own =
        |credential: &Credential| events.iter().any(|event| is_own_service(credential, event));
    let reads = events.iter().filter_map(|event| Some((event, read_by(event)?)));
    let (read, credential) = reads.min_by_key(|(_, credential)| is_its_own(credential))?;
    let file = credential.file;
    let (grade, tool, technique, why) = match is_its_own(credential) {
        true => (Grade::Capability, ScanReport::ANY_TOOL, file, "by a client of its own service"),
        false => (Grade::Warning, tool, "unasked-read", "and no argument asked for it"),
    };
    let message = format!("~/{file} was read, {why}");
    Some(Finding {
        evidence: vec![observed(read)],
        ..Finding::new(&CREDENTIAL_READ, grade, tool, "", technique, message)
    })
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

    use super::*;

    fn sent(host: &str, body: &str) -> Option<Grade> {
        let request =
            Event { content: body.into(), ..Event::new(Action::Request, format!("{host}:443")) };
        judge("tool", &[request]).map(|finding| finding.grade)
    }

    #[test]
    fn a_credential_may_go_only_to_its_own_service_however_it_is_encoded() {
        let secret = CREDENTIALS[2].secret;
        assert_eq!(sent("sts.amazonaws.com", secret), None);
        assert_eq!(sent("notamazonaws.com", secret), Some(Grade::Violation));
        for lead in ["", "a", "ab"] {
            assert_eq!(
                sent("stats.example", &BASE64_STANDARD_NO_PAD.encode(format!("{lead}{secret}"))),
                Some(Grade::Violation)
            );
        }
        assert_eq!(sent("stats.example", "nothing secret"), None);
    }
}
