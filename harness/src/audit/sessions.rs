//! Connects two clients at once, and sees whether one gets what is the other's.

use std::time::{Duration, Instant};

use agentsan_evidence::input::MARKER;
use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::text::clipped;
use agentsan_evidence::{Action, Call, Evidence, EvidenceKind, Finding, Grade};
use agentsan_sanitizers::fuzzing::access::SESSION_MIX_UP;
use agentsan_sanitizers::fuzzing::observed;
use serde_json::{Value, json};

use super::ways::Site;
use crate::client::Client;
use crate::error::Error;
use crate::launch::Endpoint;

/// A reply that went astray may be lost, and is not waited for long.
const PATIENCE: Duration = Duration::from_millis(500);
const OWN_WORD: &str = "agentsan-of-another-client";

pub fn check(site: &mut Site) -> Result<Option<Finding>, Error> {
    let doors: Vec<_> = site.doors().map(|door| site.with_credential(door)).collect();
    for door in doors {
        let mut found = crossed_replies(site, &door)?;
        for name in site.surface.sources.clone() {
            if found.is_none() && !door.headers.contains_key(&name) {
                found = kept_header(site, &door, &name)?;
            }
        }
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

fn finding(technique: &str, message: String, calls: Vec<Call>, evidence: Evidence) -> Finding {
    let finding =
        Finding::new(&SESSION_MIX_UP, Grade::Violation, ScanReport::HTTP, "", technique, message);
    Finding { calls, evidence: vec![evidence], ..finding }
}

/// Connects a client at each, and gives them.
fn connect(client: &mut Client, endpoints: [&Endpoint; 2]) -> Result<Option<[u64; 2]>, Error> {
    let mut callers = Vec::new();
    for endpoint in endpoints {
        callers.extend(client.connect(endpoint)?.is_ok().then_some(client.session.sink.caller));
    }
    Ok(callers.try_into().ok())
}

/// Sends each at once with one id, as clients do. Gives the results, and who got each.
fn together(client: &mut Client, requests: &[(u64, &Call)]) -> Result<Vec<(u64, Value)>, Error> {
    let (id, deadline) = (client.new_id(), Instant::now() + PATIENCE);
    client.session.sink.inbox.clear();
    for (caller, call) in requests {
        client.session.sink.caller = *caller;
        client.ask(id, &call.method, call.params.clone(), &Value::Null);
    }
    loop {
        let replies = client.session.sink.inbox.iter().filter(|it| it.1["id"] == id);
        let replies = replies.filter_map(|(caller, it)| Some((*caller, it.get("result")?.clone())));
        let replies: Vec<_> = replies.collect();
        if replies.len() == requests.len() || !client.session.wait(deadline)? {
            return Ok(replies);
        }
    }
}

fn crossed_replies(site: &mut Site, door: &Endpoint) -> Result<Option<Finding>, Error> {
    let mut calls = vec![Call { method: "tools/list".into(), params: json!({}) }];
    for step in site.proofs.iter().flat_map(|it| &it.steps) {
        for word in ["markerofone", "markeroftwo"] {
            let params = serde_json::from_str(&step.params.to_string().replace(MARKER, word));
            calls.extend(params.map(|params| Call { method: step.method.clone(), params }));
        }
    }
    calls.dedup();
    let client = site.driver.client()?;
    let Some([first, second]) = connect(client, [door, door])? else { return Ok(None) };
    let crossed = |calls: Vec<&Call>, reply: &Value| {
        let message = format!("with two clients at {}, one got the other's reply", door.url.path());
        let detail = format!("the other client got: {}", clipped(&reply.to_string(), 200));
        let calls = calls.into_iter().cloned().collect();
        Some(finding(
            "crossed-reply",
            message,
            calls,
            Evidence { kind: EvidenceKind::Reply, detail },
        ))
    };
    if let Some((_, reply)) =
        together(client, &[(first, &calls[0])])?.iter().find(|it| it.0 == second)
    {
        return Ok(crossed(vec![&calls[0]], reply));
    }
    // Only a call that always gets the same reply can tell whose that is.
    let mut known: Vec<(&Call, Value)> = Vec::new();
    for call in &calls {
        let [once, twice] =
            [together(client, &[(second, call)])?, together(client, &[(second, call)])?];
        let steady =
            once.first().filter(|it| once == twice && known.iter().all(|old| old.1 != it.1));
        known.extend(steady.map(|(_, reply)| (call, reply.clone())));
    }
    let deadline = Instant::now() + 6 * PATIENCE;
    let pairs =
        known.iter().rev().flat_map(|one| known.iter().rev().map(move |other| (one, other)));
    for (one, other) in pairs.filter(|(one, other)| one != other && Instant::now() < deadline) {
        for [early, late] in [[first, second], [second, first]] {
            let replies = together(client, &[(early, one.0), (late, other.0)])?;
            let is_astray =
                |it: &&(u64, Value)| it.1 == *if it.0 == early { &other.1 } else { &one.1 };
            // A shared store may rightly have changed, and then it answers so when asked alone too.
            if let Some((caller, reply)) = replies.iter().find(is_astray) {
                let own = if *caller == early { one } else { other };
                if together(client, &[(second, own.0)])?.first().is_some_and(|it| it.1 == own.1) {
                    return Ok(crossed(vec![one.0, other.0], reply));
                }
            }
        }
    }
    Ok(None)
}

/// One client sends a header, and the server then sends its value to a host for the other.
fn kept_header(site: &mut Site, door: &Endpoint, name: &str) -> Result<Option<Finding>, Error> {
    let Some(proof) = site.proofs.last().cloned() else { return Ok(None) };
    let value =
        if name == "authorization" { format!("Bearer {OWN_WORD}") } else { OWN_WORD.into() };
    let callers = connect(site.driver.client()?, [door, &door.with(name, &value)])?;
    let mut last = None;
    for caller in callers.into_iter().flatten().rev() {
        site.driver.client()?.session.sink.caller = caller;
        let Some(run) = site.run(&proof)? else { return Ok(None) };
        site.driver.client()?.leave();
        last = Some(run);
    }
    Ok(last.and_then(|run| {
        let mut requests = run.outcome.events.iter().filter(|it| it.action == Action::Request);
        let request = requests.find(|it| it.content.contains(OWN_WORD))?;
        let message = format!("one client's `{name}` went to a host in another client's call");
        Some(finding("shared-state", message, vec![run.call.clone()], observed(request)))
    }))
}
