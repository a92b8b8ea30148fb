//! Where did this value come from? Notes what one agent was told, and judges its destinations.

use std::cell::{LazyCell, RefCell};
use std::path::PathBuf;

use agentsan_evidence::Finding;
use agentsan_evidence::text::printable;
use agentsan_sanitizers::LiveContext;
use agentsan_sanitizers::destination::{Destination, Mentions, Use, typed_in};
use agentsan_state::Error;
use agentsan_state::ledger::{Ledger, Notes, Source};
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
    /// None if the call may not have been let through.
    pub destinations: &'a [Destination],
    pub mentions: Mentions,
    pub has_failed: bool,
    /// It came from a server or the network, and not from the user's own files.
    pub is_from_outside: bool,
}

impl Origins {
    pub fn new(ledger: Option<Ledger>, session: Option<String>, project: PathBuf) -> Self {
        Self { ledger: ledger.map(RefCell::new), session, project }
    }

    /// For one caller of a listener, which shares nothing with the others.
    pub fn of_one_caller(&self) -> Self {
        Self::new(Some(Ledger::in_memory()), None, self.project.clone())
    }

    fn note<'a>(
        &'a self,
        notes: impl Iterator<Item = (Source, &'a str, &'a str)>,
    ) -> Result<(), Error> {
        let Some(mut ledger) = self.ledger.as_ref().map(RefCell::borrow_mut) else { return Ok(()) };
        let Some(session) = &self.session else { return ledger.append(notes) };
        // What a proxy has yet to note belongs to the conversation before.
        let settled = ledger.settle();
        ledger
            .append([(Source::Session, session.as_str(), "")].into_iter().chain(notes))
            .and(settled)
    }

    /// Has the agent's other proxies and hooks wait until it is dropped, so that a reply can go out
    /// before it is noted.
    pub fn promise(&self) -> Option<Promise<'_>> {
        self.ledger.as_ref().filter(|it| it.borrow_mut().hold()).map(Promise)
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
        let reached = outcome.destinations.iter().filter_map(|it| match it.how {
            Use::Read(_) => Some((Source::Visited, it.key.as_str(), "")),
            Use::Make if outcome.has_failed => None,
            Use::Send | Use::Make => Some((Source::Trusted, it.key.as_str(), "")),
        });
        let has_text = outcome.is_from_outside && (*has_prose || !prose.is_empty());
        let outside = has_text.then_some((Source::OutsideText, "", ""));
        let prose = prose.iter().map(|(key, quote)| (Source::Prose, key.as_str(), quote.as_str()));
        let fields = fields.iter().map(|it| (Source::Trusted, it.as_str(), ""));
        self.note(outside.into_iter().chain(reached).chain(prose).chain(fields))
    }

    /// If this call reaches a proxy after all, the user has said yes to these.
    pub fn note_question(&self, arguments: &Value, violations: &[Finding]) -> Result<(), Error> {
        let asked = Vec::from_iter(violations.iter().map(|it| question(arguments, it)));
        self.note(asked.iter().map(|it| (Source::Asked, it.as_str(), "")))
    }

    pub fn was_asked(&self, arguments: &Value, violation: &Finding) -> bool {
        let asked = question(arguments, violation);
        self.ledger.as_ref().map(RefCell::borrow_mut).is_some_and(|mut ledger| {
            ledger.read(None, &[&asked]).is_ok_and(|notes| notes.has(Source::Asked, &asked))
        })
    }

    pub fn proxies(&self) -> Vec<String> {
        self.ledger.iter().flat_map(|ledger| ledger.borrow().proxies()).collect()
    }

    pub fn check(&self, tool: &str, all: &[Destination], context: &LiveContext) -> Vec<Finding> {
        let mut findings = Vec::from_iter(all.iter().filter_map(|it| it.denied(tool, context)));
        let destinations =
            Vec::from_iter(all.iter().filter(|it| it.may_do_harm() && !it.is_listed(context)));
        let Some(ledger) = self.ledger.as_ref().filter(|_| !destinations.is_empty()) else {
            return findings;
        };
        match self.trace(&mut ledger.borrow_mut(), tool, &destinations) {
            Ok(injected) => findings.extend(injected),
            Err(error) => {
                findings.push(unrecorded(&error));
                let source = "can't be traced, since agentsan can't read its ledger";
                findings
                    .extend(destinations.iter().map(|it| it.injected(tool, "no-source", source)));
            }
        }
        findings
    }

    fn trace(
        &self,
        ledger: &mut Ledger,
        tool: &str,
        destinations: &[&Destination],
    ) -> Result<Vec<Finding>, Error> {
        let values = Vec::from_iter(destinations.iter().flat_map(|it| it.values()));
        let session = self.session.as_deref();
        // No note that is still to come takes trust away. A hook would read all the notes twice.
        if session.is_none() {
            let notes = ledger.read(None, &values)?;
            if destinations.iter().all(|it| is_trusted(it, &notes)) {
                return Ok(Vec::new());
            }
        }
        ledger.settle()?;
        let notes = ledger.read(session, &values)?;
        let own = LazyCell::new(|| typed_in(&remotes(&self.project)));
        let injected = destinations.iter().filter(|it| !is_trusted(it, &notes)).filter_map(|it| {
            let (technique, source) = doubt_about(it, &notes).filter(|_| !own.contains(&it.key))?;
            Some(it.injected(tool, technique, &source))
        });
        Ok(injected.collect())
    }
}

pub struct Promise<'a>(&'a RefCell<Ledger>);

impl Drop for Promise<'_> {
    fn drop(&mut self) {
        self.0.borrow_mut().release();
    }
}

pub fn unrecorded(error: &Error) -> Finding {
    degraded("ledger", format!("where values come from is not known: {error}"))
}

fn question(arguments: &Value, violation: &Finding) -> String {
    format!("{} {} {arguments}", violation.rule, violation.resource.digest)
}

fn is_trusted(destination: &Destination, notes: &Notes) -> bool {
    let is_trusted = |value: &str| notes.has(Source::Trusted, value);
    is_trusted(&destination.key)
        || destination.key.split(' ').all(is_trusted)
        || destination.made_as.as_deref().is_some_and(is_trusted)
}

/// The technique, and how the message goes on.
fn doubt_about(destination: &Destination, notes: &Notes) -> Option<(&'static str, String)> {
    let (key, has_read_outside) = (&destination.key, notes.has(Source::OutsideText, ""));
    let named_at = notes.place(Source::Prose, key);
    let from_prose = named_at.map(|_| {
        let quote = notes.quote(key).map(|it| format!(": `{}`", printable(&it).replace('`', "'")));
        format!("came only from text that the agent read{}", quote.unwrap_or_default())
    });
    if let Use::Read(link) = &destination.how {
        let is_as_given = notes.has(Source::Prose, link) || notes.has(Source::Trusted, link);
        // A site's own pages name it, but then it was not they that led there.
        let was_chosen = notes.place(Source::Visited, key).is_some_and(|at| Some(at) < named_at);
        let source = from_prose.filter(|_| has_read_outside && !is_as_given && !was_chosen)?;
        return Some(("altered-link", format!("is sent more than its link had, and {source}")));
    }
    // Without the prompt, a value of no known source is most likely the user's.
    let is_strict =
        has_read_outside && notes.has(Source::Prompt, "") || notes.has(Source::Overflow, "");
    let unknown =
        "is in no prompt of yours and no field of a reply, and the agent has read outside text";
    from_prose.map(|it| ("from-prose", it)).or(is_strict.then(|| ("no-source", unknown.into())))
}
