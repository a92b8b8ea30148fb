//! What a declaration says about one argument and its tool.

use serde_json::Value;

use super::description::{Description, Stance, WRAPPERS};
use agentsan_evidence::words::{self, Prose, Words};

/// One thing under each [`Stance`].
pub(crate) struct Stances<T> {
    pub likely: T,
    pub named: T,
    pub wary: T,
}

pub(crate) struct ToolFacts {
    pub stance: Stance,
    /// The tool's name, as words.
    pub name: Prose,
    /// The name and the description.
    pub about: Description,
    /// The names of the top-level arguments, as words.
    pub arguments: Prose,
}

impl Stances<ToolFacts> {
    pub fn of_tool(name: &str, description: &str, schema: &Value) -> Self {
        let name = words::of_name(name).join(" ");
        let keys = schema["properties"].as_object().into_iter().flat_map(|map| map.keys());
        let arguments = Vec::from_iter(keys.flat_map(|key| words::of_name(key))).join(" ");
        let facts = |stance| ToolFacts {
            stance,
            about: Description::new(&name, description, stance),
            name: Prose::new(&name),
            arguments: Prose::new(&arguments),
        };
        let (likely, named) = (facts(Stance::Likely), facts(Stance::NamesOnly));
        Self { likely, named, wary: facts(Stance::Wary) }
    }

    pub fn map<'a, T>(&'a self, make: impl Fn(&'a ToolFacts) -> T) -> Stances<T> {
        Stances { likely: make(&self.likely), named: make(&self.named), wary: make(&self.wary) }
    }
}

pub(crate) struct Field<'a> {
    pub name: Vec<String>,
    /// The name of the object that holds it, as words; empty at the top level.
    pub parent: Vec<String>,
    pub description: Description,
    pub format: &'a str,
    pub pattern: &'a str,
    pub in_array: bool,
    pub tool: &'a ToolFacts,
}

impl<'a> Field<'a> {
    pub fn new(name: &str, parent: &str, description: &str, tool: &'a ToolFacts) -> Self {
        let mut name = words::of_name(name);
        while name.len() > 1 && name.last().is_some_and(|word| WRAPPERS.has(word)) {
            name.pop();
        }
        Self {
            name,
            parent: words::of_name(parent),
            description: Description::new("", description, tool.stance),
            format: "",
            pattern: "",
            in_array: false,
            tool,
        }
    }

    pub fn is_wary(&self) -> bool {
        self.tool.stance == Stance::Wary
    }

    /// Whether the name's last word, which says what the thing is, is one of `nouns`.
    pub fn is(&self, nouns: Words) -> bool {
        self.name.last().is_some_and(|word| nouns.has_noun(word))
    }

    /// Whether the name is one of `nouns` and nothing more.
    pub fn is_just(&self, nouns: Words) -> bool {
        self.name.len() == 1 && self.is(nouns)
    }

    /// Whether the word before the last is one of `words`: `branch` in `branchName`.
    pub fn is_qualified_by(&self, words: Words) -> bool {
        self.name.iter().rev().nth(1).is_some_and(|word| words.has_noun(word))
    }

    pub fn name_has(&self, words: Words) -> bool {
        self.name.iter().any(|word| words.has_noun(word))
    }

    /// Whether the name alone says that it is prose, whatever the description mentions.
    pub fn is_named_as_text(&self) -> bool {
        const PROSE: Words = Words(
            "content text body message title description comment note summary subject prompt \
             caption reason question thought preview",
        );
        // Their descriptions speak of paths and ids in passing, which only a wary reading counts.
        const OTHER_TEXT: Words = Words(
            "query search term keyword grep value string code script snippet expression function \
             html markdown json yaml data old new replacement instruction answer label",
        );
        self.is(PROSE) || self.is_wary() && self.is(OTHER_TEXT)
    }
}
