//! A tool's arguments as a tree that a call is walked against.

use std::collections::{BTreeMap, VecDeque};

use agentsan_evidence::pointer::{escape_key, keys};
use serde_json::Value;

use super::binding::Binding;
use super::description::{MOST_BYTES, Stance};
use super::field::{Field, Stances, ToolFacts};
use crate::role::Role;
use crate::schema::structure::Parts;

/// References can multiply without end. The walk is breadth first, so the deepest are left out.
const MOST_SCHEMAS: usize = 50_000;
const MOST_DEPTH: usize = 32;

#[derive(Default)]
pub(crate) struct Node {
    pub pointer: String,
    /// `None` unless a string is declared here.
    pub binding: Option<Binding>,
    pub is_patterned: bool,
    /// By key; `*` stands for any index or other key.
    children: BTreeMap<String, usize>,
    /// The ancestor whose schema recurs here.
    repeats: Option<usize>,
}

pub(crate) struct ArgumentTree {
    pub nodes: Vec<Node>,
}

/// A schema that is still to be read, and where it applies.
#[derive(Clone)]
struct Visit<'a> {
    schema: &'a Value,
    node: usize,
    name: &'a str,
    parent: &'a str,
    /// Those of the schemas that led here, and last its own.
    descriptions: Vec<&'a str>,
    in_array: bool,
    depth: usize,
    /// The references followed on the way here, and the node at which each was.
    followed: Vec<(&'a str, usize)>,
}

impl ArgumentTree {
    pub const ROOT: usize = 0;

    pub fn new(root: &Value, tool: &Stances<ToolFacts>) -> Self {
        let mut tree = Self { nodes: vec![Node::default()] };
        let mut queue = VecDeque::from([Visit {
            schema: root,
            node: Self::ROOT,
            name: "",
            parent: "",
            descriptions: Vec::new(),
            in_array: false,
            depth: 0,
            followed: vec![("#", Self::ROOT)],
        }]);
        let mut queued = 0;
        while let Some(mut visit) = queue.pop_front() {
            visit.descriptions.extend(visit.schema["description"].as_str());
            tree.bind(&visit, tool);
            if queued < MOST_SCHEMAS && visit.depth < MOST_DEPTH {
                let before = queue.len();
                tree.queue_alternatives(&visit, root, &mut queue);
                tree.queue_members(&visit, &mut queue);
                queued += queue.len() - before;
            }
        }
        tree
    }

    fn bind(&mut self, visit: &Visit, tool: &Stances<ToolFacts>) {
        let schema = visit.schema;
        if visit.node == Self::ROOT || !takes_strings(schema) {
            return;
        }
        let binding = if schema["enum"].is_array() || schema.get("const").is_some() {
            Binding::unbound(Role::Choice)
        } else {
            let nearest = visit.descriptions.last().copied().unwrap_or_default();
            let all =
                visit.descriptions.iter().map(|it| &it[..it.ceil_char_boundary(MOST_BYTES + 1)]);
            let all = Vec::from_iter(all).join(" ");
            Binding::of(&tool.map(|tool| {
                let description = if tool.stance == Stance::Wary { &all } else { nearest };
                Field {
                    format: schema["format"].as_str().unwrap_or_default(),
                    pattern: schema["pattern"].as_str().unwrap_or_default(),
                    in_array: visit.in_array,
                    ..Field::new(visit.name, visit.parent, description, tool)
                }
            }))
        };
        self.nodes[visit.node].is_patterned |= schema["pattern"].is_string();
        match &mut self.nodes[visit.node].binding {
            Some(known) => known.merge(binding),
            slot => *slot = Some(binding),
        }
    }

    /// Queues the other schemas that apply to the same value.
    fn queue_alternatives<'a>(
        &mut self,
        visit: &Visit<'a>,
        root: &'a Value,
        queue: &mut VecDeque<Visit<'a>>,
    ) {
        let beside = |schema| Visit { schema, depth: visit.depth + 1, ..visit.clone() };
        let parts = Parts::of(visit.schema);
        if let Some(reference) = parts.reference() {
            let earlier = visit.followed.iter().find(|(followed, _)| *followed == reference);
            if let Some(&(_, node)) = earlier {
                if node != visit.node {
                    self.nodes[visit.node].repeats = Some(node);
                }
            } else if let Some(target) = parts.target(root) {
                let mut next = beside(target);
                next.followed.push((reference, visit.node));
                queue.push_back(next);
            }
        }
        queue.extend(parts.branches().map(beside));
    }

    fn queue_members<'a>(&mut self, visit: &Visit<'a>, queue: &mut VecDeque<Visit<'a>>) {
        let parts = Parts::of(visit.schema);
        let inside = |schema, node| Visit { schema, node, depth: visit.depth + 1, ..visit.clone() };
        let member = |name, schema, node| Visit {
            name,
            parent: visit.name,
            descriptions: Vec::new(),
            in_array: false,
            ..inside(schema, node)
        };
        for (name, property) in parts.properties() {
            queue.push_back(member(name, property, self.grow(visit.node, name)));
        }
        // A map's name says little about its values, so they go by their own description.
        for (_, value) in parts.other_members() {
            if value.as_object().is_some_and(|keywords| !keywords.is_empty()) {
                queue.push_back(member("", value, self.grow(visit.node, "*")));
            }
        }
        static ANYTHING: Value = Value::Bool(true);
        let (first, rest) = parts.items();
        // `contains` speaks of one item, and leaves the others free.
        let is_untyped = visit.schema["type"] == "array"
            && first.is_empty()
            && visit.schema.get("items").is_none();
        // Where two drafts are mixed, a server may go by either.
        let of_other_draft = visit.schema["prefixItems"].as_array().into_iter().flatten();
        let of_other_draft = of_other_draft.filter(|_| visit.schema["items"].is_array());
        for item in
            first.iter().chain(of_other_draft).chain(rest).chain(is_untyped.then_some(&ANYTHING))
        {
            queue.push_back(Visit { in_array: true, ..inside(item, self.grow(visit.node, "*")) });
        }
    }

    fn grow(&mut self, parent: usize, key: &str) -> usize {
        if let Some(&child) = self.nodes[parent].children.get(key) {
            return child;
        }
        let child = self.nodes.len();
        let pointer = format!("{}/{}", self.nodes[parent].pointer, escape_key(key));
        self.nodes.push(Node { pointer, ..Node::default() });
        self.nodes[parent].children.insert(key.to_owned(), child);
        child
    }

    /// The node for a member of the value at `parent`.
    pub fn child(&self, parent: usize, key: &str) -> Option<usize> {
        let node = &self.nodes[parent];
        let own = node.children.get(key).or_else(|| node.children.get("*"));
        own.copied().or_else(|| self.child(node.repeats?, key))
    }

    /// Whether the schema has this very key at `parent`, and not only room for any.
    pub fn declares(&self, parent: usize, key: &str) -> bool {
        key != "*" && self.nodes[parent].children.contains_key(key)
    }

    pub fn find(&self, pointer: &str) -> Option<&Node> {
        let node = keys(pointer).try_fold(Self::ROOT, |node, key| self.child(node, &key))?;
        Some(&self.nodes[node])
    }

    /// The binding at `pointer`, declared or not. For an array of strings, that of its items.
    pub fn binding_mut(&mut self, pointer: &str) -> &mut Binding {
        let mut node = Self::ROOT;
        for key in keys(pointer) {
            let is_index = key.parse::<usize>().is_ok() && self.child(node, "*").is_some();
            node = self.grow(node, if is_index { "*" } else { &key });
        }
        if self.nodes[node].binding.is_none() {
            node = self.nodes[node].children.get("*").copied().unwrap_or(node);
        }
        self.nodes[node].binding.get_or_insert(Binding::unbound(Role::Text))
    }
}

fn takes_strings(schema: &Value) -> bool {
    match &schema["type"] {
        Value::String(name) => name == "string",
        Value::Array(names) => names.iter().any(|name| name == "string"),
        _ => {
            let structure = ["$ref", "anyOf", "oneOf", "allOf", "properties", "items", "not"];
            *schema != false && structure.iter().all(|key| schema.get(key).is_none())
        }
    }
}
