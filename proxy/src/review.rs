//! Checks tool definitions, and holds them to their pins. Slow enough for a thread of its own.

use std::collections::{BTreeMap, HashSet};

use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::{Finding, Grade, Limits, Policy, Tool};
use agentsan_sanitizers::definition::TOOL_CHANGED;
use agentsan_sanitizers::{check_description, judge_change, redact_value};
use agentsan_seedbank::{Error, State};
use serde_json::value::{RawValue, to_raw_value};

use crate::catalog::Definition;
use crate::guard::unchecked;

/// What the user has decided about one server, and where that is kept.
pub struct Reviewer {
    pub server: String,
    pub policy: Policy,
    pub limits: Limits,
    pub state: State,
}

type Pin = BTreeMap<String, Box<RawValue>>;

impl Reviewer {
    /// Whether the user suppressed or allowed this finding.
    pub fn accepts(&self, finding: &Finding) -> bool {
        self.policy.suppresses(finding)
            || self.state.allowed().contains(&finding.id).unwrap_or(false)
    }

    /// Whether all of these passed a review before: only such a definition is pinned.
    pub fn has_pinned(&self, definitions: &[Definition]) -> bool {
        let pinned = self.state.pins().load::<Box<RawValue>>(&self.server);
        let pinned = pinned.ok().flatten().unwrap_or_default();
        let pinned: HashSet<&str> = pinned.iter().map(|text| text.get()).collect();
        definitions.iter().all(|definition| pinned.contains(&*definition.text))
    }

    /// Gives the findings that the user has not accepted, and what kept the pin from working.
    pub fn review(&self, definitions: &[Definition]) -> (Vec<Finding>, Option<Error>) {
        // A pin that we can't read is left as it is.
        let (mut pin, unread) = match self.load_pin() {
            Ok(pin) => (pin, None),
            Err(error) => (Pin::new(), Some(error)),
        };
        let others = self.tools_of_others(definitions, &pin);
        let mut findings = Vec::new();
        let mut pin_changed = false;
        for definition in definitions {
            let (tool, flaw) = definition.parse(self.limits.json_depth);
            let mut found = check_description(&tool, &others);
            found.extend(flaw.map(|flaw| unchecked(tool.name(), "definition", &flaw)));
            let pinned = pin.get(&definition.name).map(|text| text.get());
            let mut unpinned = None;
            if pinned != Some(&definition.text) {
                let (stored, text) = redacted(definition, tool);
                if pinned != Some(text.get()) {
                    found.extend(pinned.and_then(|pinned| self.change(pinned, &stored)));
                    unpinned = Some(text);
                }
            }
            found.retain(|finding| !self.accepts(finding));
            let passes = found.iter().all(|finding| finding.grade < Grade::Violation);
            match unpinned {
                Some(text) if passes && (pinned.is_some() || pin.len() < self.limits.tools) => {
                    pin.insert(definition.name.clone(), text);
                    pin_changed = true;
                }
                None if !passes => pin_changed |= pin.remove(&definition.name).is_some(),
                _ => {}
            }
            findings.extend(found);
        }
        let trouble = unread.or_else(|| {
            let (names, tools): (_, Vec<_>) = pin.into_iter().unzip();
            pin_changed.then(|| self.state.pins().store(&self.server, names, &tools).err())?
        });
        (with_one_update_notice(findings), trouble)
    }

    fn load_pin(&self) -> Result<Pin, Error> {
        let tools = self.state.pins().load::<Box<RawValue>>(&self.server)?.unwrap_or_default();
        let named = |text: Box<RawValue>| Some((Definition::name_in(text.get())?, text));
        Ok(tools.into_iter().filter_map(named).collect())
    }

    fn tools_of_others(&self, definitions: &[Definition], pin: &Pin) -> Vec<String> {
        let own: HashSet<_> = definitions.iter().map(|tool| &tool.name).chain(pin.keys()).collect();
        let others = self.state.pins().names_of_others(&self.server);
        others.into_iter().flat_map(|other| other.tools).filter(|n| !own.contains(n)).collect()
    }

    fn change(&self, pinned: &str, tool: &Tool) -> Option<Finding> {
        let pinned = Definition { name: tool.name().to_owned(), text: pinned.into() };
        judge_change(&pinned.parse(self.limits.json_depth).0, tool)
    }
}

/// The tool as it may be stored. Its text stays the server's own if that holds no secret.
fn redacted(definition: &Definition, tool: Tool) -> (Tool, Box<RawValue>) {
    let mut value = tool.definition().clone();
    redact_value(&mut value);
    let own_text = (value == *tool.definition()).then(|| definition.text.to_string());
    let text = own_text.and_then(|text| RawValue::from_string(text).ok());
    let text = text.unwrap_or_else(|| to_raw_value(&value).expect("a value can be written"));
    (Tool::from_definition(value).unwrap_or(tool), text)
}

/// An update that rewords fifty tools is one piece of news.
fn with_one_update_notice(mut findings: Vec<Finding>) -> Vec<Finding> {
    let is_update = |f: &Finding| f.rule == TOOL_CHANGED.name && f.grade < Grade::Violation;
    if findings.iter().filter(|finding| is_update(finding)).count() < 2 {
        return findings;
    }
    let updates: Vec<_> = findings.extract_if(.., |finding| is_update(finding)).collect();
    let message = format!("{} tools changed since they were pinned", updates.len());
    let mut notice = Finding::new(&TOOL_CHANGED, Grade::Warning, "", "", "updated", message);
    for update in updates {
        let tool = printable(&clipped(&update.tool, 80));
        notice.evidence.extend(update.evidence.into_iter().map(|mut evidence| {
            evidence.detail = format!("{tool}: {}", evidence.detail);
            evidence
        }));
    }
    findings.push(notice);
    findings
}
