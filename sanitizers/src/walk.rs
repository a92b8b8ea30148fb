//! Takes each string of a live call to its checks.

use std::collections::BTreeMap;

use agentsan_evidence::pointer::escape_key;
use agentsan_evidence::{ContractKind, Finding, Grade, Source};
use serde_json::Value;

use crate::context::LiveContext;
use crate::kind::{Breach, Findings, Proven, Subject};
use crate::mapping::binding::{Binding, Check};
use crate::mapping::field::{Field, Stances, ToolFacts};
use crate::mapping::recognition::role_of;
use crate::mapping::tree::ArgumentTree;
use crate::path::access::Access;
use crate::path::anywhere::{self, Holder};
use crate::path::shown::when_tool_shows;
use crate::registry::KINDS;
use crate::role::Role;

/// Of a key that the caller made up, in a pointer. More would be copied for each value below it.
const LONGEST_KEY: usize = 200;

/// By argument and contract.
pub(crate) type Proofs = BTreeMap<(String, ContractKind), Vec<Proven>>;

pub(crate) struct Mapped {
    pub facts: Stances<ToolFacts>,
    pub tree: ArgumentTree,
    pub read_only: Stances<bool>,
}

pub(crate) fn check_call(
    tool: &str,
    mapped: &Mapped,
    proofs: &Proofs,
    arguments: &Value,
    context: &LiveContext,
) -> Vec<Finding> {
    let members = arguments.as_object().into_iter().flatten().map(|(key, it)| (key.as_str(), it));
    let declared = members.filter(|(key, _)| mapped.tree.declares(ArgumentTree::ROOT, key));
    let siblings = &Vec::from_iter(declared);
    let mut walk = Walk { tool, mapped, proofs, siblings, context, findings: Findings::default() };
    walk.value(arguments, ArgumentTree::ROOT);
    walk.findings.finish(tool, arguments)
}

/// Finds the paths of credentials in what has no schema and is only read, such as the arguments
/// of a prompt. Findings name `method` as their tool.
pub fn check_paths_in(method: &str, values: &Value, context: &LiveContext) -> Vec<Finding> {
    let facts = Stances::of_tool("read", "", &Value::Null);
    let (tree, read_only) = (ArgumentTree::new(&Value::Null, &facts), facts.map(|_| true));
    let (mapped, proofs) = (&Mapped { facts, tree, read_only }, &Proofs::new());
    let findings = Findings::default();
    let mut walk = Walk { tool: method, mapped, proofs, siblings: &[], context, findings };
    walk.free(values, "", &mut String::new());
    walk.findings.finish(method, values)
}

/// One call on its way through the tree.
struct Walk<'a> {
    tool: &'a str,
    mapped: &'a Mapped,
    proofs: &'a Proofs,
    siblings: &'a [(&'a str, &'a Value)],
    context: &'a LiveContext,
    findings: Findings,
}

impl Walk<'_> {
    fn value(&mut self, value: &Value, node: usize) {
        let tree = &self.mapped.tree;
        let pointer = &tree.nodes[node].pointer;
        match value {
            Value::String(text) => {
                // Servers often take one string where they declare a list, and the reverse.
                let declared = [Some(node), tree.child(node, "*")].into_iter().flatten();
                let mut nodes = declared.map(|node| &tree.nodes[node]);
                match nodes.find_map(|node| Some((node, node.binding.as_ref()?))) {
                    Some((node, binding)) => self.string(text, &node.pointer, binding, true),
                    None => self.unbound(text, pointer.rsplit('/').next().unwrap_or(""), pointer),
                }
            }
            Value::Array(items) => {
                let item_node = tree.child(node, "*").unwrap_or(node);
                items.iter().for_each(|item| self.value(item, item_node));
            }
            Value::Object(members) => {
                let binding = tree.nodes[node].binding.as_ref();
                let is_configured = binding.is_some_and(|binding| binding.is_configured);
                for (key, member) in members {
                    if !is_configured && !tree.declares(node, key) {
                        self.unbound(key, "", pointer);
                    }
                    match tree.child(node, key) {
                        Some(child) => self.value(member, child),
                        None if is_configured => {}
                        None if node == ArgumentTree::ROOT => self.undeclared(key, member),
                        None => self.free(member, key, &mut format!("{pointer}{}", step(key))),
                    }
                }
            }
            _ => {}
        }
    }

    /// Servers accept more than they declare, so an undeclared argument goes by its name.
    fn undeclared(&mut self, key: &str, value: &Value) {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let (facts, mut pointer, mut binding) = (&self.mapped.facts, step(key), None);
        let bind = || Binding::of(&facts.map(|tool| Field::new(key, "", "", tool)));
        for item in items {
            match item {
                Value::String(text) => {
                    self.string(text, &pointer, binding.get_or_insert_with(bind), false);
                }
                _ => self.free(item, key, &mut pointer),
            }
        }
    }

    /// A part of a free-form object. Its keys may be paths too, as in a map of files to contents.
    fn free(&mut self, value: &Value, name: &str, pointer: &mut String) {
        match value {
            Value::String(text) => self.unbound(text, name, pointer),
            Value::Array(items) => items.iter().for_each(|item| self.free(item, name, pointer)),
            Value::Object(members) => {
                for (key, member) in members {
                    self.unbound(key, "", pointer);
                    let before = pointer.len();
                    pointer.push_str(&step(key));
                    self.free(member, key, pointer);
                    pointer.truncate(before);
                }
            }
            _ => {}
        }
    }

    /// A string that no contract is about.
    fn unbound(&mut self, value: &str, name: &str, argument: &str) {
        let facts = &self.mapped.facts.named;
        let holder = || {
            let field = Field::new(&name[..name.floor_char_boundary(LONGEST_KEY)], "", "", facts);
            // In a manifest or a request's body, `source` and `url` are another machine's.
            Holder { is_source: false, ..Holder::of(&field, role_of(&field).0) }
        };
        let subject = Subject { siblings: self.siblings, ..Subject::new(value, argument) };
        for breach in self.sensitive_paths(&subject, holder) {
            self.findings.add(breach.into_finding(self.tool, argument, value));
        }
    }

    fn string(&mut self, value: &str, argument: &str, binding: &Binding, is_declared: bool) {
        if self.findings.is_full() {
            return;
        }
        let subject = Subject {
            access: self.access(binding.holder),
            takes_files: binding.takes_files,
            is_declared,
            siblings: self.siblings,
            ..Subject::new(value, argument)
        };
        let mut breaches = Vec::new();
        for check in &binding.checks {
            add_new(&mut breaches, self.run(check, &subject));
        }
        if !binding.is_named_as_path && !binding.is_configured {
            add_new(&mut breaches, self.sensitive_paths(&subject, || binding.holder));
        }
        for breach in breaches {
            let breach = when_tool_shows(breach, &self.mapped.facts.named.name, &subject);
            self.findings.add(breach.into_finding(self.tool, argument, value));
        }
    }

    fn run(&self, check: &Check, subject: &Subject) -> Vec<Breach> {
        let Check { kind, role, source, warns, .. } = *check;
        let stops = check.can_stop(subject.value);
        if !stops && !warns {
            return Vec::new();
        }
        let proofs = (source == Source::Proof).then(|| (subject.argument.to_owned(), kind));
        let proofs = proofs.and_then(|key| self.proofs.get(&key)).map_or(&[][..], Vec::as_slice);
        let run = |read_only| {
            let subject = Subject { role, source, read_only, proofs, ..*subject };
            let kinds = KINDS.iter().filter(|known| known.kind == kind);
            Vec::from_iter(kinds.flat_map(|kind| (kind.check)(&subject, self.context)))
        };
        let as_warning = |breach| Breach { grade: Grade::Warning, ..breach };
        let Stances { likely, wary, .. } = self.mapped.read_only;
        let mut breaches = run(wary);
        breaches.retain(|breach| warns || breach.grade == Grade::Violation);
        if !stops {
            breaches = breaches.into_iter().map(as_warning).collect();
        }
        if role == Role::SqlStatement && likely && !wary {
            add_new(&mut breaches, run(true).into_iter().map(as_warning).collect());
        }
        breaches
    }

    fn sensitive_paths(&self, subject: &Subject, holder: impl FnOnce() -> Holder) -> Vec<Breach> {
        let paths = anywhere::paths_in(subject.value);
        if paths.is_empty() || self.findings.is_full() {
            return Vec::new();
        }
        let holder = holder();
        let subject = Subject { access: self.access(holder), ..*subject };
        anywhere::check(&paths, holder, &subject, self.context)
    }

    fn access(&self, Holder { access, .. }: Holder) -> Access {
        if self.mapped.read_only.named && access == Access::Unknown { Access::Read } else { access }
    }
}

fn step(key: &str) -> String {
    format!("/{}", escape_key(&key[..key.floor_char_boundary(LONGEST_KEY)]))
}

/// Two readings of one value often come upon the same file.
fn add_new(breaches: &mut Vec<Breach>, mut more: Vec<Breach>) {
    more.retain(|new| {
        let covers = |known: &Breach| known.file() == new.file() && known.grade >= new.grade;
        new.file().is_none() || !breaches.iter().any(covers)
    });
    breaches.append(&mut more);
}
