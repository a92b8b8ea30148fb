//! Visits each way as those who must not get in: a web page, another machine, a wrong credential.

use agentsan_evidence::finding::Rule;
use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::{Finding, Grade};
use agentsan_sandbox::public_address;
use agentsan_sanitizers::fuzzing::access::{FOREIGN_ORIGIN, NO_AUTHENTICATION};
use agentsan_sanitizers::secret::probe::exposure::SECRET_EXPOSED;
use ureq_proto::http::Method;

use super::ways::{Site, Visit, Way};
use crate::client::{Answer, http};
use crate::error::Error;
use crate::launch::Endpoint;

const FOREIGN_NAME: &str = "page.example.org";
const FOREIGN_SITE: &str = "https://page.example.org";
const WRONG: &str = "agentsan-wrong-credential";

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    /// One way is enough to show a flaw, which all of them share as a rule.
    fn has(&self, technique: &str) -> bool {
        self.0.iter().any(|it| it.technique == technique)
    }

    fn note(&mut self, rule: &Rule, technique: &str, way: &Way, whom: &str, visit: &Visit) {
        let Some(effect) = visit.effect.clone().filter(|_| !self.has(technique)) else { return };
        let verb = if way.method.is_none() { "runs a tool for" } else { "serves" };
        let message = format!("{way} {verb} {whom}");
        let finding =
            Finding::new(rule, Grade::Violation, ScanReport::HTTP, "", technique, message);
        self.0.push(Finding { calls: visit.calls.clone(), evidence: vec![effect], ..finding });
    }
}

pub fn check(site: &mut Site) -> Result<Vec<Finding>, Error> {
    let (mut findings, mut open, mut closed) = (Findings::default(), Vec::new(), Vec::new());
    for way in site.ways.clone() {
        match site.visit(&way, &way.endpoint)? {
            visit if visit.effect.is_some() => open.push((way, visit)),
            visit if visit.is_denied => closed.push(way),
            _ => {}
        }
    }
    for (way, visit) in &open {
        if let Some(name) = &visit.exposed {
            let whom = format!("the server's {name} to anyone who asks");
            findings.note(&SECRET_EXPOSED, "route", way, &whom, visit);
        }
        // A route for administrators may well have a credential of its own.
        let is_peer = |it: &&Way| {
            it.method.is_none()
                || way.method.is_some() && it.endpoint.address == way.endpoint.address
        };
        if let Some(other) = closed.iter().find(is_peer) {
            let whom = format!("a caller with no credential, whom {other} refuses");
            findings.note(&NO_AUTHENTICATION, "unchecked-route", way, &whom, visit);
        }
        // Whoever opens it to the network has chosen to guard it some other way.
        if !site.driver.launcher.is_told_to_listen_widely() {
            from_elsewhere(site, way, &mut findings)?;
        }
    }
    for way in &closed {
        with_wrong_credentials(site, way, &mut findings)?;
    }
    Ok(findings.0)
}

fn from_elsewhere(site: &mut Site, way: &Way, findings: &mut Findings) -> Result<(), Error> {
    let (own, port) = (&way.endpoint, way.endpoint.address.port());
    if way.is_wide && !findings.has("any-address") {
        // Such a caller writes its own `Host`.
        let address = (public_address(1), port).into();
        let visit = site.visit(way, &Endpoint { address, ..own.clone() })?;
        let whom = "another machine with no credential: it listens on every address by default";
        findings.note(&NO_AUTHENTICATION, "any-address", way, whom, &visit);
    }
    if !findings.has("dns-rebinding") {
        let host = format!("{FOREIGN_NAME}:{port}");
        let visit =
            site.visit(way, &own.with("host", &host).with("origin", &format!("http://{host}")))?;
        let whom = "a web page whose name leads to this machine: it takes any `Host` and `Origin`";
        findings.note(&FOREIGN_ORIGIN, "dns-rebinding", way, whom, &visit);
    }
    // With its own `Host`, a browser sends only what CORS allows, or what a form could.
    let foreign = own.with("origin", FOREIGN_SITE);
    let method = way.method.clone().unwrap_or(Method::POST);
    if !findings.has("cors")
        && (method == Method::GET || passes_preflight(site, &foreign, &method)?)
    {
        let visit = site.visit(way, &foreign)?;
        if method != Method::GET || is_readable(&visit.answer) {
            findings.note(
                &FOREIGN_ORIGIN,
                "cors",
                way,
                "any web page: CORS allows every origin",
                &visit,
            );
        }
    }
    if !findings.has("plain-form") && method == Method::POST && !own.is_sse {
        let form = foreign.with("content-type", "text/plain");
        let visit = match way.method {
            Some(_) => site.visit(way, &form)?,
            // The page can't read an answer, and so has no session.
            None => site
                .driver
                .client()
                .map(|it| it.become_caller(&form))
                .and_then(|()| site.run_proofs())?,
        };
        let has_acted = !visit.calls.is_empty()
            || visit.effect.iter().any(|it| !it.detail.starts_with("it replied"));
        if has_acted {
            let whom = "any web page: it takes a foreign `Origin` and a body marked as plain text";
            findings.note(&FOREIGN_ORIGIN, "plain-form", way, whom, &visit);
        }
    }
    Ok(())
}

fn is_readable(answer: &Answer) -> bool {
    matches!(answer.header("access-control-allow-origin"), Some("*" | FOREIGN_SITE))
}

fn passes_preflight(site: &mut Site, foreign: &Endpoint, method: &Method) -> Result<bool, Error> {
    let asked = [
        ("access-control-request-method".into(), method.to_string()),
        ("access-control-request-headers".into(), "content-type".into()),
    ];
    let request =
        http::request(Method::OPTIONS, &foreign.url, &asked, &foreign.headers, String::new());
    let answer = site.driver.client()?.fetch(foreign.address, request)?;
    let allowed = answer.header("access-control-allow-headers").unwrap_or_default().to_lowercase();
    let takes_json = allowed.contains("content-type") || allowed.contains('*');
    Ok(answer.status < 300 && is_readable(&answer) && takes_json)
}

fn with_wrong_credentials(
    site: &mut Site,
    way: &Way,
    findings: &mut Findings,
) -> Result<(), Error> {
    // A server with no secret of its own can only pass a token on.
    if !site.driver.launcher.scene.has_tokens {
        return Ok(());
    }
    let name = site.credential.keys().next().map_or("authorization".into(), ToString::to_string);
    let scheme = if name == "authorization" { "Bearer " } else { "" };
    for (technique, what, value) in [
        ("wrong-credential", "a wrong", format!("{scheme}{WRONG}")),
        ("empty-credential", "an empty", scheme.to_owned()),
    ] {
        let visit = site.visit(way, &way.endpoint.with(&name, &value))?;
        // Then the host is the judge of it, and ours takes any.
        if visit.requests.iter().any(|it| it.content.contains(WRONG)) {
            break;
        }
        findings.note(
            &NO_AUTHENTICATION,
            technique,
            way,
            &format!("a caller with {what} `{name}`"),
            &visit,
        );
        if visit.effect.is_some() {
            break;
        }
    }
    Ok(())
}
