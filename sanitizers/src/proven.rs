//! Which findings of a scan become contracts, and for how long those hold.

use agentsan_evidence::finding::Rule;
use agentsan_evidence::input::{HEADER_PATTERN, REPLY_PATTERN};
use agentsan_evidence::proof::{Clearance, Package, Proof};
use agentsan_evidence::text::{clipped, digest, printable};
use agentsan_evidence::{ContractKind, Evidence, EvidenceKind, Finding, Grade, Policy, Tool};

use crate::contracts::ToolContracts;
use crate::registry::KINDS;
use crate::{code, path};

pub const PROOF_LAPSED: Rule = Rule {
    name: "proof-lapsed",
    cwe: 693,
    contract: "A proof guards one argument of a tool, by its name.",
    fix: "Scan the server again. Until then, an argument that took its place has only the \
          contracts that its definition suggests.",
};

/// The contract that would have stopped a probe. The guard sees only the arguments' own text.
pub fn kind_proven_by(finding: &Finding) -> Option<ContractKind> {
    let is_elsewhere = finding.argument.starts_with(REPLY_PATTERN)
        || finding.argument.starts_with(HEADER_PATTERN)
        || path::probe::contents::is_technique(&finding.technique)
        || finding.technique == code::LOADER;
    kind_broken_by(finding).filter(|_| !is_elsewhere)
}

/// A crash or a leak has no value to check.
pub(crate) fn kind_broken_by(finding: &Finding) -> Option<ContractKind> {
    let owner =
        KINDS.iter().find(|kind| kind.rules.iter().any(|rule| rule.name == finding.rule))?;
    let is_checkable = !matches!(owner.kind, ContractKind::Secret | ContractKind::Schema);
    (is_checkable && !finding.argument.is_empty()).then_some(owner.kind)
}

/// Whether this warning says that a tool reaches any file, or any address.
pub fn shows_no_guard(finding: &Finding) -> bool {
    finding.grade == Grade::Warning
        && matches!(kind_proven_by(finding), Some(ContractKind::Path | ContractKind::Url))
        && !finding.unconfirmed
}

/// The same for any order of keys, and whichever of its `folders` the server names in its text.
pub fn definition_digest(tool: &Tool, folders: &[impl AsRef<str>]) -> String {
    // Other fields come and go with the protocol revision that the client asked for.
    let mut said = serde_json::json!([tool.name(), tool.description(), tool.input_schema()]);
    said.sort_all_objects();
    let folders = folders.iter().map(AsRef::as_ref).filter(|folder| folder.len() > 1);
    digest(folders.fold(said.to_string(), |text, folder| text.replace(folder, "")).as_bytes())
}

/// One definition of a tool, in one version of a package.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    /// `None` for a remote server.
    pub package: Option<&'a Package>,
    pub definition: &'a str,
}

impl Release<'_> {
    /// Those of the `proofs` about the tool's name that bind it. An update shows nothing about a
    /// flaw, so a proof holds in every release of its package that no scan has cleared. An equal
    /// definition under another package's name is a copy, with the same flaws.
    pub fn held_to<'p>(&self, proofs: &[&'p Proof], cleared: &[Clearance]) -> Vec<&'p Proof> {
        let holds = |proof: &&Proof| {
            let is_own = self.package.is_some_and(|it| it.name == proof.package.name);
            (is_own || proof.definition == self.definition)
                && !cleared.iter().any(|it| self.is_cleared_of(proof, it))
        };
        proofs.iter().copied().filter(holds).collect()
    }

    fn is_cleared_of(&self, proof: &Proof, clearance: &Clearance) -> bool {
        let Some(package) = self.package else { return false };
        // Where a command leaves the version open, only a changed definition tells two apart.
        let is_that_version = match package.version {
            Some(_) => package.version == clearance.package.version,
            None => proof.definition != self.definition,
        };
        is_that_version
            && (&package.name, self.definition, &proof.finding.id)
                == (&clearance.package.name, &clearance.definition, &clearance.finding)
    }

    /// A notice of the proofs that hold in vain, since `tool` no longer has their arguments.
    pub fn lapse(&self, tool: &Tool, holding: &[&Proof]) -> Option<Finding> {
        let (current, older): (Vec<&Proof>, Vec<&Proof>) =
            holding.iter().partition(|proof| proof.definition == self.definition);
        let contracts = ToolContracts::new(tool, &Policy::default());
        let lapsed = older.into_iter().filter(|old| {
            current.iter().all(|new| new.kind != old.kind)
                && contracts.arguments().all(|(argument, _)| argument != old.finding.argument)
        });
        let mut flaws: Vec<_> =
            lapsed.map(|it| format!("{} in {}", it.finding.rule, it.finding.argument)).collect();
        flaws.sort();
        flaws.dedup();
        flaws.first()?;
        let cause = "the tool no longer has that argument";
        let message = format!("the proof of {} has lapsed: {cause}", flaws.join(" and "));
        let message = printable(&clipped(&message, 400));
        // The log tells each change once, and knows them apart by this.
        let detail = format!("{cause}; its definition is now {}", clipped(self.definition, 12));
        let technique = "definition-changed";
        Some(Finding {
            evidence: vec![Evidence { kind: EvidenceKind::Definition, detail }],
            ..Finding::new(&PROOF_LAPSED, Grade::Warning, tool.name(), "", technique, message)
        })
    }
}
