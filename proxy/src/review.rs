//! Checks tool definitions, and holds them to their pins. Slow enough for a thread of its own.

use std::cell::LazyCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agentsan_evidence::finding::Resource;
use agentsan_evidence::text::{clipped, digest, printable};
use agentsan_evidence::{EvidenceKind, Finding, Grade, Limits, Mode, Tool, cores};
use agentsan_guard::consent::{Consent, Standing};
use agentsan_guard::reporter::unchecked;
use agentsan_sanitizers::definition::{
    OtherTools, TOOL_CHANGED, changed_lines, check_among, with_pinned_wording,
};
use agentsan_sanitizers::secret::{has_secret_texts, redact_texts};
use agentsan_sanitizers::{judge_change, redact, redact_value};
use agentsan_state::{PendingChange, PinFile};
use serde_json::Value;

use crate::catalog::{Definition, Verdict};
use crate::failure::{or_unchecked, or_withheld};
use crate::pin::Pin;

pub struct Reviewer {
    consent: Arc<Consent>,
    limits: Limits,
    pin: Mutex<Pin>,
}

pub struct Page {
    pub definitions: Vec<Definition>,
    pub is_last: bool,
}

/// What a definition shows by itself, whatever its pin.
struct Examined {
    found: Vec<Finding>,
    /// As it may be stored.
    text: Arc<str>,
}

#[derive(Default)]
pub struct Review {
    pub findings: Vec<Finding>,
    pub verdicts: Vec<(String, Verdict)>,
    /// New tools and arguments, which pass.
    news: Vec<Finding>,
    /// Each with the digest of the definition that waits.
    held: Vec<(Finding, String)>,
}

impl Reviewer {
    pub fn new(consent: Arc<Consent>, limits: Limits, file: PinFile) -> Self {
        Self { consent, limits, pin: Mutex::new(Pin::new(file)) }
    }

    fn pin(&self) -> MutexGuard<'_, Pin> {
        let mut pin = self.pin.lock().unwrap_or_else(PoisonError::into_inner);
        pin.refresh();
        pin
    }

    pub fn load_pin(&self) {
        drop(self.pin());
    }

    /// Whether all of these passed a review before: only such a definition is pinned.
    pub fn has_pinned(&self, definitions: &[Definition]) -> bool {
        let pin = self.pin();
        definitions.iter().all(|it| pin.get(&it.name) == Some(&it.text))
    }

    pub fn pinned(&self, name: &str) -> Option<Tool> {
        self.pin().get(name).map(|text| self.parse(name, text))
    }

    pub fn check_text(&self, said: &Tool) -> Vec<Finding> {
        let exact = || said.definition().to_string();
        or_unchecked((said.name(), "definition"), exact, || check(said, self.pin().others(&[])))
    }

    /// Gives what kept the pin from working.
    pub fn save(&self) -> Vec<Finding> {
        self.pin.lock().unwrap_or_else(PoisonError::into_inner).save()
    }

    pub fn review(&self, page: &Page) -> Review {
        let (mut pin, mut review) = (self.pin(), Review::default());
        pin.note_page(&page.definitions);
        let others = &*pin.others(&[]);
        let all = cores::map(&page.definitions, |it| or_withheld(it, || self.examine(it, others)));
        for (definition, examined) in page.definitions.iter().zip(all) {
            let verdict = examined.and_then(|it| {
                or_withheld(definition, || self.review_one(definition, it, &mut pin, &mut review))
            });
            let verdict = verdict.unwrap_or_else(|withheld| {
                review.findings.extend_from_slice(&withheld.violations);
                withheld
            });
            review.verdicts.push((definition.name.clone(), verdict));
        }
        let news = std::mem::take(&mut review.news);
        review.findings.extend(as_one(news, "tools changed since they were pinned"));
        let held = review.held.iter().map(|(finding, _)| finding.clone()).collect();
        if let Some(notice) = as_one(held, "tools were reworded, and keep their pinned wording") {
            let id = notice.live_id(&self.consent.server);
            review.held.iter().for_each(|(one, digest)| pin.add_pending(pending(&id, one, digest)));
            review.findings.push(notice);
        }
        if page.is_last {
            pin.end_listing();
        }
        review
    }

    fn examine(&self, definition: &Definition, others: &OtherTools) -> Examined {
        let (tool, flaw) = definition.parse(self.limits.json_depth);
        let mut found = check(&tool, others);
        found.extend(flaw.map(|flaw| unchecked(&definition.name, "definition", &flaw)));
        Examined { found, text: without_secrets(&definition.text, &tool) }
    }

    fn review_one(
        &self,
        definition: &Definition,
        Examined { mut found, text }: Examined,
        pin: &mut Pin,
        review: &mut Review,
    ) -> Verdict {
        let name = &definition.name;
        // Only a tool that has changed needs these.
        let tool = LazyCell::new(|| self.parse(name, &definition.text));
        let stored = LazyCell::new(|| self.parse(name, &text));
        let fingerprint = LazyCell::new(|| digest(text.as_bytes()));
        let waiting = pin.take_pending(name).filter(|waiting| waiting.digest == *fingerprint);
        let pinned = pin.get(name).filter(|pinned| **pinned != *text);
        let pinned =
            pinned.map(|pinned| self.parse(name, pinned)).filter(|it| !is_masked(it, &tool));
        let change = pinned.as_ref().and_then(|pinned| judge_change(pinned, &stored));
        let change = change.map(|change| about(change, "the new definition of", &fingerprint));
        let is_grave = |finding: &Finding| finding.grade == Grade::Violation;
        found.extend(change.clone().filter(is_grave));
        let mut violations = found.clone();
        violations.retain(|it| is_grave(it) && self.consent.standing(it) == Standing::Open);
        review.findings.extend(found);

        let held = pinned.as_ref().filter(|_| self.consent.holds());
        let held = held.and_then(|it| with_pinned_wording(it.definition(), tool.definition()));
        let held = held.and_then(Tool::from_definition);
        if !violations.is_empty() {
            if let Some(change) = &change {
                pin.add_pending(pending(
                    &change.live_id(&self.consent.server),
                    change,
                    &fingerprint,
                ));
            } else {
                pin.remove(name);
            }
            let served = || held.as_ref().unwrap_or_else(|| &tool);
            let is_clean =
                pinned.is_some() && !check(served(), pin.others(&[])).iter().any(is_grave);
            let withholds = self.consent.mode == Mode::Block || !is_clean;
            return Verdict {
                violations,
                withholds,
                held: held.map(|it| it.definition().to_string()),
            };
        }
        let update = change.filter(|change| !is_grave(change));
        let is_accepted = |change: &Finding| {
            waiting.is_some_and(|waiting| self.consent.allows(|id| id == waiting.id))
                || self.consent.standing(change) == Standing::Suppressed
        };
        let Some(update) = update.filter(|update| !is_accepted(update)) else {
            if pin.is_established() && pin.get(name).is_none() {
                let added = Finding::new(
                    &TOOL_CHANGED,
                    Grade::Warning,
                    name,
                    "",
                    "added",
                    "the tool is new".into(),
                );
                review.news.push(about(added, "the new tool", &fingerprint));
            }
            pin.set(name, text.clone(), self.limits.tools);
            return Verdict::default();
        };
        let Some((pinned, held)) = pinned.zip(held) else {
            review.news.push(update);
            pin.set(name, text.clone(), self.limits.tools);
            return Verdict::default();
        };
        // The structure moves on, and only the wording waits.
        let served = held.definition().to_string();
        let text = without_secrets(&served.as_str().into(), &held);
        let held = self.parse(name, &text);
        let structure = judge_change(&pinned, &held).filter(|change| !is_grave(change));
        review.news.extend(structure.map(|it| about(it, "the new arguments of", &fingerprint)));
        pin.set(name, text, self.limits.tools);
        let message = "the tool was reworded, and keeps its pinned wording".to_owned();
        let reworded = Finding { message, evidence: changed_lines(&held, &stored), ..update };
        review
            .held
            .push((about(reworded, "the new wording of", &fingerprint), fingerprint.clone()));
        Verdict { held: Some(served), ..Verdict::default() }
    }

    fn parse(&self, name: &str, text: &str) -> Tool {
        Definition { name: name.to_owned(), text: text.into() }.parse(self.limits.json_depth).0
    }
}

/// An allowance covers the words that were found, and no others that may come.
fn check(tool: &Tool, others: &OtherTools) -> Vec<Finding> {
    let mut findings = check_among(tool, others).into_iter().peekable();
    let text = findings.peek().map(|_| tool.definition().to_string()).unwrap_or_default();
    findings.map(|finding| about(finding, "this text of", &text)).collect()
}

fn about(finding: Finding, what: &str, exact: &str) -> Finding {
    let shown = format!("{what} {}", printable(&clipped(&redact(&finding.tool), 80)));
    let resource =
        Resource::new(shown, &[what, &finding.tool, &finding.technique, exact].join("\0"));
    Finding { resource, ..finding }
}

fn pending(id: &str, change: &Finding, digest: &str) -> PendingChange {
    let diff = change.evidence.iter().map(|line| line.detail.clone()).collect();
    PendingChange { id: id.to_owned(), tool: change.tool.clone(), digest: digest.to_owned(), diff }
}

/// The tool as it may be stored. Its text stays the server's own if that holds no secret.
fn without_secrets(text: &Arc<str>, tool: &Tool) -> Arc<str> {
    if !has_secret_texts(tool.definition())
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
    {
        return Arc::clone(text);
    }
    let mut value = tool.definition().clone();
    redact_texts(&mut value);
    value.to_string().into()
}

/// A pin may lack all that stands under a key like `apiKey`, and still be this definition.
fn is_masked(pinned: &Tool, tool: &Tool) -> bool {
    let mut masked: Value = tool.definition().clone();
    redact_value(&mut masked);
    masked == *pinned.definition()
}

/// An update that touches fifty tools is one piece of news.
fn as_one(mut updates: Vec<Finding>, what: &str) -> Option<Finding> {
    if updates.len() < 2 {
        return updates.pop();
    }
    let message = format!("{} {what}", updates.len());
    let all: String = updates.iter().map(|update| update.resource.digest.as_str()).collect();
    let mut notice = Finding::new(&TOOL_CHANGED, Grade::Warning, "", "", "updated", message);
    notice.resource = Resource::new(format!("this update of {} tools", updates.len()), &all);
    for update in updates {
        let tool = printable(&clipped(&update.tool, 80));
        let is_new = update.evidence.is_empty().then(|| "is new".to_owned());
        let lines = update.evidence.into_iter().map(|line| line.detail).chain(is_new);
        notice.evidence.extend(lines.map(|line| agentsan_evidence::Evidence {
            kind: EvidenceKind::Definition,
            detail: format!("{tool}: {line}"),
        }));
    }
    Some(notice)
}
