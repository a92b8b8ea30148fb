//! What the server has listed: its tools and its resources.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::Arc;

use agentsan_evidence::{Finding, Tool};
use agentsan_sanitizers::ToolContracts;
use agentsan_wire::json::{self, Flaw};

/// Eight bytes each. A resource past these is checked like one that was never listed.
const MOST_RESOURCES: usize = 100_000;
/// A tool lies in `result.tools`.
const LEVELS_ABOVE_A_TOOL: usize = 3;

/// A tool as the server wrote it. Parsed, a long list would take ten times the memory.
#[derive(Clone)]
pub struct Definition {
    pub name: String,
    pub text: Arc<str>,
}

impl Definition {
    pub fn name_in(text: &str) -> Option<String> {
        // Nearly all start with their name. Unless another could follow, the rest needs no reading.
        if let Some((name, rest)) =
            text.strip_prefix(r#"{"name":""#).and_then(|it| it.split_once('"'))
            && !name.contains('\\')
            && !rest.contains(r#""name""#)
            && !rest.contains(r"\u00")
        {
            return Some(name.to_owned());
        }
        json::string(json::at(text, &["name"])?).map(Into::into)
    }

    /// Where the text can't be read, the tool has only its name.
    pub fn parse(&self, depth: usize) -> (Tool, Option<Flaw>) {
        let (value, flaw) = json::parse_bounded(&self.text, LEVELS_ABOVE_A_TOOL, depth);
        (Tool::from_definition(value).unwrap_or_else(|| only_named(&self.name)), flaw)
    }
}

pub fn only_named(name: &str) -> Tool {
    Tool::from_definition(serde_json::json!({"name": name})).expect("it has a name")
}

pub struct Entry {
    pub definition: Definition,
    /// Made at the first call.
    pub contracts: OnceCell<ToolContracts>,
}

/// What a review made of a definition.
#[derive(Default)]
pub struct Verdict {
    pub violations: Vec<Finding>,
    /// The violations keep it out of the list, and not only its calls from passing.
    pub withholds: bool,
    /// The definition with its pinned wording, which the client gets in its place.
    pub held: Option<String>,
}

#[derive(Default)]
pub struct Catalog {
    tools: HashMap<String, Rc<Entry>>,
    /// By the tool's name, for those that don't simply pass.
    verdicts: HashMap<String, Verdict>,
    /// Some tools were past the limits, so one that we don't know may well exist.
    pub is_cut_short: bool,
    resources: HashSet<u64>,
    hasher: RandomState,
}

impl Catalog {
    pub fn tool(&self, name: &str) -> Option<Rc<Entry>> {
        self.tools.get(name).cloned()
    }

    #[cfg(target_os = "linux")]
    pub fn definitions(&self) -> Vec<Definition> {
        self.tools.values().map(|entry| entry.definition.clone()).collect()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.keys().map(String::as_str).collect()
    }

    /// Takes in named definitions, and gives those that are new or changed, and those that the
    /// user may have accepted since.
    pub fn learn(&mut self, listed: &[(String, &str)], most: usize) -> Vec<Definition> {
        let mut fresh = Vec::new();
        for (name, text) in listed {
            match self.tools.get(name) {
                Some(known) if *known.definition.text == **text => {
                    fresh
                        .extend(self.verdicts.contains_key(name).then(|| known.definition.clone()));
                    continue;
                }
                None if self.tools.len() >= most => {
                    self.is_cut_short = true;
                    continue;
                }
                _ => {}
            }
            let definition = Definition { name: name.clone(), text: Arc::from(*text) };
            fresh.push(definition.clone());
            let entry = Entry { definition, contracts: OnceCell::new() };
            self.tools.insert(name.clone(), Rc::new(entry));
        }
        fresh
    }

    /// Has each tool's contracts made anew, and gives the definitions.
    pub fn forget_contracts(&mut self) -> Vec<Definition> {
        let renewed = self.tools.values_mut().map(|entry| {
            let definition = entry.definition.clone();
            *entry = Rc::new(Entry { definition: definition.clone(), contracts: OnceCell::new() });
            definition
        });
        renewed.collect()
    }

    pub fn verdict(&self, tool: &str) -> Option<&Verdict> {
        self.verdicts.get(tool)
    }

    pub fn note_review(&mut self, verdicts: Vec<(String, Verdict)>) {
        for (tool, verdict) in verdicts {
            match verdict.violations.is_empty() && verdict.held.is_none() {
                true => self.verdicts.remove(&tool),
                false => self.verdicts.insert(tool, verdict),
            };
        }
    }

    pub fn learn_resource(&mut self, uri: &str) {
        if self.resources.len() < MOST_RESOURCES {
            self.resources.insert(self.hasher.hash_one(uri));
        }
    }

    pub fn lists_resource(&self, uri: &str) -> bool {
        self.resources.contains(&self.hasher.hash_one(uri))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_has_the_last_of_its_names_however_that_is_spelled() {
        for text in [
            r#"{"name":"b"}"#,
            r#"{"name":"\u0062"}"#,
            r#"{"name":"a","name":"b"}"#,
            r#"{"name":"a","n\u0061me":"b"}"#,
            r#"{"name":"b","inputSchema":{"name":"c"}}"#,
        ] {
            assert_eq!(Definition::name_in(text).as_deref(), Some("b"), "{text}");
        }
    }
}
