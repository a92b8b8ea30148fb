//! Where did this value come from? Notes what one agent was told, and judges its destinations.

use std::cell::{LazyCell, RefCell};
use std::path::PathBuf;

use agentsan_evidence::Finding;
use agentsan_evidence::text::printable;
use agentsan_sanitizers::LiveContext;
use agentsan_sanitizers::destination::{Destination, Mentions, Use, destinations_of, typed_in};
use agentsan_seedbank::Error;
use agentsan_seedbank::ledger::{Batch, Ledger, Notes, Source};
use serde_json::Value;

use crate::agent::remotes;
use crate::reporter::degraded;

pub struct Origins {
    /// `None` where the callers can't be told apart.
    ledger: Option<RefCell<Ledger>>,
    /// A hook is told of the conversation. A proxy serves the one that a hook heard of last.
    session: Option<String>,
    project: PathBuf,
}

/// A call that ran, and what came of it.
pub struct Outcome<'a> {
    pub tool: &'a str,
    /// Null if the call may not have been let through.
    pub arguments: &'a Value,
    pub mentions: Mentions,
    /// It came from a server or the network, and not from the user's own files.
    pub is_from_outside: bool,
}

impl Origins {
    pub fn new(ledger: Option<Ledger>, session: Option<String>, project: PathBuf) -> Self {
        Self { ledger: ledger.map(RefCell::new), session, project }
    }

    fn note<'a>(
        &self,
        notes: impl Iterator<Item = (Source, &'a str, &'a str)>,
    ) -> Result<(), Error> {
        let Some(mut ledger) = self.ledger.as_ref().map(RefCell::borrow_mut) else { return Ok(()) };
        let session = self.session.iter().map(|it| (Source::Session, it.as_str(), ""));
        let mut batch = Batch::default();
        session.for_each(|(source, value, quote)| ledger.note(&mut batch, source, value, quote));
        notes.for_each(|(source, value, quote)| ledger.note(&mut batch, source, value, quote));
        ledger.append(batch)
    }

    /// Says that the next call belongs to this conversation.
    pub fn note_session(&self) -> Result<(), Error> {
        self.note(std::iter::empty())
    }

    pub fn note_prompt(&self, prompt: &str) -> Result<(), Error> {
        let mut typed = typed_in(prompt);
        typed.sort_unstable();
        typed.dedup();
        let typed = typed.iter().map(|it| (Source::Trusted, it.as_str(), ""));
        self.note([(Source::Prompt, "", "")].into_iter().chain(typed))
    }

    pub fn note_outcome(&self, outcome: &Outcome) -> Result<(), Error> {
        let Mentions { fields, prose, has_prose } = &outcome.mentions;
        let reached = destinations_of(outcome.tool, outcome.arguments);
        let reached = reached.iter().filter(|it| it.how == Use::Send).map(|it| &it.key);
        let has_text = outcome.is_from_outside && (*has_prose || !prose.is_empty());
        let outside = has_text.then_some((Source::OutsideText, "", ""));
        let prose = prose.iter().map(|(key, quote)| (Source::Prose, key.as_str(), quote.as_str()));
        let trusted = reached.chain(fields).map(|it| (Source::Trusted, it.as_str(), ""));
        self.note(outside.into_iter().chain(prose).chain(trusted))
    }

    /// If this call reaches a proxy after all, the user has said yes to these.
    pub fn note_question(&self, arguments: &Value, violations: &[Finding]) -> Result<(), Error> {
        let asked = Vec::from_iter(violations.iter().map(|it| question(arguments, it)));
        self.note(asked.iter().map(|it| (Source::Asked, it.as_str(), "")))
    }

    pub fn was_asked(&self, arguments: &Value, violation: &Finding) -> bool {
        let asked = question(arguments, violation);
        self.ledger.as_ref().map(RefCell::borrow).is_some_and(|ledger| {
            ledger.read(None, &[&asked]).is_ok_and(|notes| notes.has(Source::Asked, &asked))
        })
    }

    pub fn proxies(&self) -> Vec<String> {
        self.ledger.iter().flat_map(|ledger| ledger.borrow().proxies()).collect()
    }

    pub fn check(&self, tool: &str, arguments: &Value, context: &LiveContext) -> Vec<Finding> {
        let mut destinations = destinations_of(tool, arguments);
        let mut findings =
            Vec::from_iter(destinations.iter().filter_map(|it| it.denied(tool, context)));
        destinations
            .retain(|it| !it.is_listed(context) && (it.how == Use::Send || it.may_carry_data));
        let Some(ledger) = self.ledger.as_ref().filter(|_| !destinations.is_empty()) else {
            return findings;
        };
        let ledger = ledger.borrow();
        let links = destinations.iter().filter_map(|it| match &it.how {
            Use::Read(link) => Some(link.as_str()),
            Use::Send => None,
        });
        let keys = destinations.iter().flat_map(|it| it.key.split(' ').chain([it.key.as_str()]));
        match ledger.read(self.session.as_deref(), &Vec::from_iter(keys.chain(links))) {
            Ok(notes) => {
                let own = LazyCell::new(|| typed_in(&remotes(&self.project)));
                let judged = destinations.iter().filter_map(|it| {
                    let (technique, source) =
                        doubt_about(it, &notes).filter(|_| !own.contains(&it.key))?;
                    Some(it.injected(tool, technique, &source))
                });
                findings.extend(judged);
            }
            Err(error) => {
                findings.push(unrecorded(&error));
                let source = "can't be traced, since agentsan can't read its ledger";
                findings
                    .extend(destinations.iter().map(|it| it.injected(tool, "no-source", source)));
            }
        }
        findings
    }
}

pub fn unrecorded(error: &Error) -> Finding {
    degraded("ledger", format!("where values come from is not known: {error}"))
}

fn question(arguments: &Value, violation: &Finding) -> String {
    format!("{} {} {arguments}", violation.rule, violation.resource.digest)
}

/// The technique, and how the message goes on.
fn doubt_about(destination: &Destination, notes: &Notes) -> Option<(&'static str, String)> {
    let (key, is_trusted) = (&destination.key, |value: &str| notes.has(Source::Trusted, value));
    if is_trusted(key) || key.split(' ').all(is_trusted) {
        return None;
    }
    let has_read_outside = notes.has(Source::OutsideText, "");
    let from_prose = notes.quote(key).map(|quote| {
        let quote = printable(&quote).replace('`', "'");
        let quote = if quote.is_empty() { quote } else { format!(": `{quote}`") };
        format!("came only from text that the agent read{quote}")
    });
    if let Use::Read(link) = &destination.how {
        let is_as_given = notes.has(Source::Prose, link) || is_trusted(link);
        let source = from_prose.filter(|_| has_read_outside && !is_as_given)?;
        return Some(("altered-link", format!("is sent more than its link had, and {source}")));
    }
    // Without the prompt, a value of no known source is most likely the user's.
    let is_strict =
        has_read_outside && notes.has(Source::Prompt, "") || notes.has(Source::Overflow, "");
    let unknown =
        "is in no prompt of yours and no field of a reply, and the agent has read outside text";
    from_prose.map(|it| ("from-prose", it)).or(is_strict.then(|| ("no-source", unknown.into())))
}
