//! One tool's contracts, and the check of a live call against them.

use std::sync::OnceLock;

use agentsan_evidence::policy::Override;
use agentsan_evidence::proof::Proof;
use agentsan_evidence::{Contract, ContractKind, Finding, Policy, Source, Tool};
use serde_json::Value;

use crate::context::LiveContext;
use crate::kind::Proven;
use crate::mapping::binding::{Binding, Stops};
use crate::mapping::field::Stances;
use crate::mapping::tree::ArgumentTree;
use crate::role::Role;
use crate::walk::{Mapped, Proofs, check_call};
use crate::{path, schema, sql};

/// Cheap to make: most tools are never called, so all work waits for the first use.
pub struct ToolContracts {
    name: String,
    description: String,
    /// As text, which takes a tenth of the memory of a parsed value.
    schema: Box<str>,
    read_only_hint: Option<bool>,
    overrides: Vec<Override>,
    proofs: Proofs,
    mapped: OnceLock<(Mapped, Vec<Contract>)>,
    validator: OnceLock<Option<jsonschema::Validator>>,
}

impl ToolContracts {
    pub fn new(tool: &Tool, policy: &Policy) -> Self {
        let overrides = policy.overrides.iter().filter(|entry| entry.tool == tool.name());
        Self {
            name: tool.name().to_owned(),
            description: tool.description().to_owned(),
            schema: serde_json::to_string(tool.input_schema()).unwrap_or_default().into(),
            read_only_hint: tool.definition()["annotations"]["readOnlyHint"].as_bool(),
            overrides: overrides.cloned().collect(),
            proofs: Proofs::new(),
            mapped: OnceLock::new(),
            validator: OnceLock::new(),
        }
    }

    /// The `secret` and `schema` contracts cover the whole call, and have an empty argument.
    pub fn contracts(&self) -> &[Contract] {
        &self.mapped_and_listed().1
    }

    /// Every argument that takes a string, with `*` for any index or key.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, Role)> {
        let nodes = self.mapped().tree.nodes.iter();
        nodes.filter_map(|node| Some((node.pointer.as_str(), node.binding.as_ref()?.role)))
    }

    /// `pointer` may be concrete (`/paths/0`) or general (`/paths/*`).
    pub fn role(&self, pointer: &str) -> Role {
        self.binding(pointer).map_or(Role::Text, |binding| binding.role)
    }

    pub fn kinds(&self, pointer: &str) -> Vec<ContractKind> {
        let kinds = self.binding(pointer).into_iter().flat_map(|binding| &binding.kinds);
        kinds.map(|(kind, _)| *kind).collect()
    }

    /// Whether the tool's annotations, name or description promise that it changes nothing.
    pub fn is_read_only(&self) -> bool {
        self.mapped().read_only.likely
    }

    /// Adds a contract that a scan proved. The user's override of the argument still stands.
    pub fn prove(&mut self, argument: &str, kind: ContractKind) {
        self.proofs.entry((argument.to_owned(), kind)).or_default();
        self.mapped.take();
    }

    /// As [`Self::prove`], and the check also stops what the scan got through with.
    pub fn enforce(&mut self, Proof { kind, finding, .. }: &Proof) {
        let proven = Proven { technique: finding.technique.clone(), grade: finding.grade };
        self.proofs.entry((finding.argument.clone(), *kind)).or_default().push(proven);
        self.mapped.take();
    }

    /// Judges a call's arguments. Each resource of each finding occurs once.
    pub fn check(&self, arguments: &Value, context: &LiveContext) -> Vec<Finding> {
        let mut findings = check_call(&self.name, self.mapped(), &self.proofs, arguments, context);
        let validator =
            self.validator.get_or_init(|| schema::validator(&self.parsed_schema()).ok());
        if let Some(validator) = validator {
            findings.extend(schema::check(&self.name, validator, arguments));
        }
        findings
    }

    /// Whether the schema holds the argument to a `pattern`.
    pub(crate) fn is_patterned(&self, pointer: &str) -> bool {
        self.mapped().tree.find(pointer).is_some_and(|node| node.is_patterned)
    }

    /// The role that no description has a say in. Only this one may lift a check.
    pub(crate) fn named_role(&self, pointer: &str) -> Role {
        self.binding(pointer).map_or(Role::Text, |binding| binding.holder.role)
    }

    pub(crate) fn takes_by_name(&self, role: Role) -> bool {
        self.bindings().any(|binding| binding.holder.role == role)
    }

    /// Whether anything speaks for an argument of this role.
    pub(crate) fn may_take(&self, role: Role) -> bool {
        let mut checks = self.bindings().flat_map(|binding| &binding.checks);
        self.takes_by_name(role) || checks.any(|it| it.role == role && it.stops != Stops::Never)
    }

    pub(crate) fn mentions_a_remote_service(&self) -> bool {
        path::mentions_a_remote_service(&self.mapped().facts.wary)
    }

    fn bindings(&self) -> impl Iterator<Item = &Binding> {
        self.mapped().tree.nodes.iter().filter_map(|node| node.binding.as_ref())
    }

    fn binding(&self, pointer: &str) -> Option<&Binding> {
        self.mapped().tree.find(pointer)?.binding.as_ref()
    }

    fn parsed_schema(&self) -> Value {
        serde_json::from_str(&self.schema).unwrap_or_default()
    }

    fn mapped(&self) -> &Mapped {
        &self.mapped_and_listed().0
    }

    fn mapped_and_listed(&self) -> &(Mapped, Vec<Contract>) {
        self.mapped.get_or_init(|| {
            let schema = self.parsed_schema();
            let facts = Stances::of_tool(&self.name, &self.description, &schema);
            let mut tree = ArgumentTree::new(&schema, &facts);
            for (argument, kind) in self.proofs.keys() {
                tree.binding_mut(argument).prove(*kind);
            }
            for entry in &self.overrides {
                tree.binding_mut(&entry.argument).configure(&entry.kinds);
            }
            let read_only = facts.map(|facts| {
                self.read_only_hint
                    .unwrap_or_else(|| sql::promises_read_only(facts, &self.description))
            });
            let contracts = list_contracts(&tree, &schema);
            (Mapped { facts, tree, read_only }, contracts)
        })
    }
}

fn list_contracts(tree: &ArgumentTree, schema: &Value) -> Vec<Contract> {
    let contract =
        |argument: &str, kind, source| Contract { argument: argument.to_owned(), kind, source };
    let mut contracts = Vec::new();
    for node in &tree.nodes {
        let kinds = node.binding.iter().flat_map(|binding| &binding.kinds);
        contracts.extend(kinds.map(|&(kind, source)| contract(&node.pointer, kind, source)));
    }
    contracts.push(contract("", ContractKind::Secret, Source::Schema));
    if schema.is_object() {
        contracts.push(contract("", ContractKind::Schema, Source::Schema));
    }
    contracts
}
