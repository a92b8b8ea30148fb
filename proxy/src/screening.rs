//! Screens what a server lists for the model to read. Poisoned text does its harm by being read.

use std::rc::Rc;
use std::sync::Arc;

use agentsan_evidence::{Grade, Tool};
use agentsan_guard::reporter::unchecked;
use agentsan_sanitizers::definition::TOOL_SHADOWING;
use agentsan_wire::json::{self, Flaw};
use serde_json::json;
use tokio::task::{spawn_blocking, spawn_local};

use crate::catalog::Definition;
use crate::failure::Unreviewed;
use crate::guard::Guard;
use crate::review::Page;
use crate::unmatched::unmatched;

/// Parts of a message, and what stands in for each.
pub type Edits<'a> = Vec<(&'a str, String)>;

impl Guard {
    /// Gives whether `result` was a list of tools.
    pub async fn screen<'a>(self: &Rc<Self>, result: &'a str, edits: &mut Edits<'a>) -> bool {
        let (mut tools, mut is_last) = (None, true);
        let _ = json::each_member(result, |key, text| match &*key {
            "tools" => tools = Some(text),
            "nextCursor" => is_last = text == "null",
            "instructions" => edits.extend(self.screen_instructions(text)),
            "prompts" => edits.extend(self.screen_list("prompt", text)),
            "resources" | "resourceTemplates" => edits.extend(self.screen_list("resource", text)),
            _ => {}
        });
        let Some(tools) = tools else { return false };
        let mut listed = Vec::new();
        let mut is_whole = true;
        let _ = json::each_element(tools, |entry| match Definition::name_in(entry) {
            Some(name) if listed.len() <= self.limits.tools => listed.push((name, entry)),
            name => is_whole &= name.is_none(),
        });
        self.learn(&listed, is_last).await;
        if is_last && is_whole {
            self.tell_of_unmatched();
        }
        edits.extend(self.as_served(&listed, is_whole).map(|served| (tools, served)));
        true
    }

    /// Takes in a page of tools. Unless the mode is `flag`, they have been judged on return.
    async fn learn(self: &Rc<Self>, listed: &[(String, &str)], is_last: bool) {
        let _screening = self.screening.lock().await;
        self.follow_lock_file();
        let definitions = self.catalog.borrow_mut().learn(listed, self.limits.tools);
        if definitions.is_empty() && !self.is_mid_listing.replace(!is_last) {
            return;
        }
        self.is_mid_listing.set(!is_last);
        let unreviewed = Unreviewed::new(&self.catalog, &definitions);
        self.tell_of_lapses(&definitions);
        let must_wait = self.consent.holds() && !self.has_passed(&definitions);
        let review = Rc::clone(self).review(Page { definitions, is_last });
        if must_wait {
            review.await
        } else {
            drop(spawn_local(review))
        }
        unreviewed.release();
    }

    fn tell_of_unmatched(&self) {
        let catalog = self.catalog.borrow();
        // A server may list nothing until its user has signed in.
        let tools = catalog.tool_names();
        if !catalog.is_cut_short && !tools.is_empty() {
            self.reporter.report(unmatched(&self.consent.policy, &tools));
        }
    }

    fn has_passed(&self, definitions: &[Definition]) -> bool {
        definitions.iter().all(|it| self.catalog.borrow().verdict(&it.name).is_none())
            && self.reviewer.has_pinned(definitions)
    }

    async fn review(self: Rc<Self>, page: Page) {
        let reviewing = Arc::clone(&self.reviewing).lock_owned().await;
        let (reviewer, is_last) = (Arc::clone(&self.reviewer), page.is_last);
        let unreviewed = Unreviewed::new(&self.catalog, &page.definitions);
        let Ok(review) = spawn_blocking(move || reviewer.review(&page)).await else {
            self.reporter.report(unreviewed.withhold());
            return;
        };
        self.catalog.borrow_mut().note_review(review.verdicts);
        unreviewed.release();
        self.reporter.report(review.findings);
        if is_last {
            // The client need not wait for the disk.
            let reviewer = Arc::clone(&self.reviewer);
            let saved = spawn_blocking(move || reviewer.save());
            spawn_local(async move {
                self.reporter.report(saved.await.unwrap_or_default());
                drop(reviewing);
            });
        }
    }

    /// Does, while the server starts, what the first list and the first call would wait for.
    pub fn prepare(&self) {
        let reviewer = Arc::clone(&self.reviewer);
        spawn_blocking(move || {
            reviewer.load_pin();
            agentsan_sanitizers::prepare();
        });
    }

    /// Waits for the checks that run behind the traffic.
    pub async fn finish_reviews(&self) {
        tokio::task::yield_now().await;
        let _reviewing = self.reviewing.lock().await;
        self.reporter.report(self.reviewer.save());
    }

    /// The list that the client gets, unless that is the server's own.
    fn as_served(&self, listed: &[(String, &str)], is_whole: bool) -> Option<String> {
        let catalog = self.catalog.borrow();
        if catalog.is_cut_short {
            self.reporter.report(vec![unchecked("", "reply", &Flaw::TooManyTools)]);
        }
        let holds = self.consent.holds();
        let mut is_changed = holds && !is_whole;
        let mut served = Vec::new();
        for (name, text) in listed {
            let verdict = catalog.verdict(name).filter(|_| holds);
            // Of two tools of one name, only the one that was judged is served.
            let is_judged = catalog.tool(name).is_some_and(|it| *it.definition.text == **text);
            let is_withheld = self.consent.denies(name)
                || holds && !is_judged
                || verdict
                    .is_some_and(|it| it.withholds && it.violations.iter().any(|v| self.stops(v)));
            let held = verdict.and_then(|verdict| verdict.held.as_deref());
            is_changed |= is_withheld || held.is_some();
            served.extend((!is_withheld).then(|| held.unwrap_or(text)));
        }
        is_changed.then(|| format!("[{}]", served.join(",")))
    }

    fn screen_instructions<'a>(&self, text: &'a str) -> Option<(&'a str, String)> {
        let said = json!({"name": "instructions", "description": json::string(text)?});
        self.is_poisoned(&Tool::from_definition(said)?, None).then(|| (text, "\"\"".into()))
    }

    fn screen_list<'a>(&self, what: &str, list: &'a str) -> Option<(&'a str, String)> {
        let (mut kept, mut is_changed) = (String::new(), false);
        let _ = json::each_element(list, |entry| {
            if entry.starts_with('{') && self.withholds_entry(what, entry) {
                is_changed = true;
            } else {
                kept.extend([if kept.is_empty() { "" } else { "," }, entry]);
            }
        });
        is_changed.then(|| (list, format!("[{kept}]")))
    }

    fn withholds_entry(&self, what: &str, entry: &str) -> bool {
        let (value, flaw) = json::parse_bounded(entry, 3, self.limits.json_depth);
        let name = format!("{what} {}", value["name"].as_str().unwrap_or_default());
        let uri = value["uri"].as_str().map(str::to_owned);
        let said = Tool::from_definition(json!({"name": name.trim_end(), what: value}));
        let is_poisoned = said.is_some_and(|said| self.is_poisoned(&said, flaw));
        if let Some(uri) = uri.filter(|_| !is_poisoned) {
            self.catalog.borrow_mut().learn_resource(&uri);
        }
        is_poisoned
    }

    fn is_poisoned(&self, said: &Tool, flaw: Option<Flaw>) -> bool {
        let mut findings = self.reviewer.check_text(said);
        // It may come before the server's own tools are known, which it is bound to speak of.
        findings.retain(|it| it.rule != TOOL_SHADOWING.name || it.grade == Grade::Violation);
        findings.extend(flaw.map(|flaw| unchecked(said.name(), "definition", &flaw)));
        !self.reporter.report(findings).is_empty()
    }
}
