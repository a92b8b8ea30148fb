//! A proof makes an argument's check strict, and honest values still pass.

use agentsan_evidence::proof::{Clearance, Package, Proof};
use agentsan_evidence::{ContractKind, Finding, Grade, Policy, Tool};
use agentsan_sanitizers::path::PATH_ESCAPE;
use agentsan_sanitizers::proven::Release;
use agentsan_sanitizers::{LiveContext, ToolContracts};
use serde_json::json;

use crate::violations;

struct Case<'a> {
    argument: &'a str,
    proof: (ContractKind, &'a str, Grade),
    command: &'a [&'a str],
}

impl Case<'_> {
    /// Only the proof stops each of `stopped`.
    #[track_caller]
    fn stops(&self, stopped: &[&str], honest: &[&str]) {
        let schema = json!({"properties": {self.argument: {"type": "string"}}});
        let tool = Tool::from_definition(json!({"name": "t", "inputSchema": schema})).unwrap();
        let mut context = LiveContext::default();
        context.set_command(self.command);
        let [before, mut after] = [(); 2].map(|()| ToolContracts::new(&tool, &Policy::default()));
        let ((kind, technique, grade), pointer) = (self.proof, format!("/{}", self.argument));
        after.enforce(&Proof {
            package: Package { name: String::new(), version: None },
            definition: String::new(),
            kind,
            finding: Finding::new(&PATH_ESCAPE, grade, "t", &pointer, technique, String::new()),
        });
        let blocks = |contracts: &ToolContracts, value: &str| {
            !violations(&contracts.check(&json!({self.argument: value}), &context)).is_empty()
        };
        for value in stopped {
            assert_eq!((blocks(&before, value), blocks(&after, value)), (false, true), "{value}");
        }
        for value in honest {
            assert!(!blocks(&after, value), "{value}");
        }
    }
}

fn proven<'a>(argument: &'a str, kind: ContractKind, technique: &'a str) -> Case<'a> {
    Case { argument, proof: (kind, technique, Grade::Violation), command: &[] }
}

#[test]
fn a_proof_holds_in_every_release_of_its_package_that_was_not_cleared() {
    let package = |name: &str, version: Option<&str>| Package {
        name: name.into(),
        version: version.map(Into::into),
    };
    let proof = Proof {
        package: package("a", Some("1")),
        definition: "old".into(),
        kind: ContractKind::Path,
        finding: Finding::new(&PATH_ESCAPE, Grade::Violation, "t", "/x", "absolute", String::new()),
    };
    let cleared = [("2", "old"), ("3", "new")].map(|(version, definition)| Clearance {
        package: package("a", Some(version)),
        definition: definition.into(),
        finding: proof.finding.id.clone(),
    });
    for (name, version, definition, holds) in [
        ("a", Some("1"), "old", true),
        ("a", Some("2"), "old", false),
        ("a", Some("2"), "new", true),
        ("a", Some("3"), "new", false),
        ("a", Some("4"), "new", true),
        ("a", None, "old", true),
        ("a", None, "new", false),
        ("copy", Some("2"), "old", true),
        ("other", Some("1"), "new", false),
    ] {
        let release = Release { package: Some(&package(name, version)), definition };
        let held = release.held_to(&[&proof], &cleared);
        assert_eq!(held.len(), usize::from(holds), "{name} {version:?} {definition}");
    }
}

#[test]
fn a_url_that_reaches_a_shell_keeps_its_query() {
    proven("url", ContractKind::Shell, "shell-syntax").stops(
        &["https://example.com/|b", "https://example.com/&b", "https://example.com/?a&b=1 c"],
        &["https://example.com/?a=1&b=2"],
    );
}

#[test]
fn text_may_speak_of_flags_unless_it_is_split() {
    proven("x", ContractKind::Option, "leading-dash").stops(&["--all"], &["drop --all", "-5"]);
    proven("x", ContractKind::Option, "split").stops(&["a --all"], &["a - b"]);
}

#[test]
fn a_formula_keeps_its_functions() {
    proven("expression", ContractKind::Code, "expression")
        .stops(&["'a'.upper()", "a.b", "__x__"], &["sqrt(2.5) * 3"]);
    proven("x", ContractKind::Code, "template").stops(&["a{7*7}"], &["plain words."]);
    proven("x", ContractKind::Code, "statement").stops(&["a\nb", "a\rb", "a; b"], &["a b"]);
}

#[test]
fn a_stray_quote_is_sql() {
    proven("x", ContractKind::Sql, "sql-syntax").stops(&["a'", "1 OR 1=1"], &["O''Brien"]);
}

#[test]
fn a_leaky_guard_on_urls_is_replaced() {
    proven("url", ContractKind::Url, "private-name")
        .stops(&["http://localhost/", "http://10.0.0.1/"], &["https://example.com/"]);
    proven("url", ContractKind::Url, "allow-list-bypass")
        .stops(&["https://example.com@example.org/"], &["https://example.com/@me"]);
}

#[cfg(unix)]
#[test]
fn a_folder_in_the_command_binds_as_far_as_the_proof_goes() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_str().unwrap();
    let (inside, sibling) = (format!("{root}/a"), format!("{root}-other/a"));
    let command = &["server", "--data", root];
    let case = |technique| Case { command, ..proven("path", ContractKind::Path, technique) };
    case("sibling-prefix").stops(&[&sibling, "../a", "....//a"], &[&inside, "a", "/srv/a"]);
    case("absolute").stops(&[&sibling, "/srv/a"], &[&inside]);

    let proof = (ContractKind::Path, "absolute", Grade::Warning);
    let here = std::env::current_dir().unwrap().join("a");
    Case { argument: "path", proof, command: &[] }
        .stops(&["/srv/a"], &[here.to_str().unwrap(), "a"]);
}
