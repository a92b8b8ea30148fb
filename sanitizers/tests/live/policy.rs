//! What the user's config and a scan's proofs change.

use agentsan_evidence::policy::Override;
use agentsan_evidence::{ContractKind, Policy};
use agentsan_sanitizers::{LiveContext, ToolContracts};
use serde_json::json;

use crate::{assert_caught, check, tool, violations};

fn overriding(tool: &str, argument: &str, kinds: &[ContractKind]) -> Policy {
    let entry = Override { tool: tool.into(), argument: argument.into(), kinds: kinds.to_vec() };
    Policy { overrides: vec![entry], ..Policy::default() }
}

#[test]
fn an_override_gives_a_contract_or_takes_it_away() {
    let policy = overriding("post", "/x", &[ContractKind::Path]);
    assert_caught("post", "/x", &policy, "credential-path", &["~/.ssh/id_rsa"]);
    for argument in ["/packages", "/packages/*", "/packages/0"] {
        assert_eq!(
            check(
                "install",
                &json!({"packages": ["a; id"]}),
                &overriding("install", argument, &[])
            ),
            []
        );
    }
}

#[test]
fn a_proof_binds_an_argument_whose_name_says_nothing_and_honest_values_still_pass() {
    let mut contracts = ToolContracts::new(&tool("post"), &Policy::default());
    let judge = |contracts: &ToolContracts, x| {
        violations(&contracts.check(&json!({"x": x}), &LiveContext::default()))
    };
    assert_eq!(judge(&contracts, "a|Z9"), [""; 0]);
    contracts.prove("/x", ContractKind::Shell);
    assert_eq!(judge(&contracts, "a|Z9"), ["shell-injection/pipe"]);
    assert_eq!(judge(&contracts, "weekly report-2.txt"), [""; 0]);
    assert_eq!(contracts.kinds("/x"), [ContractKind::Shell]);
}

#[test]
fn an_override_stands_above_a_proof() {
    let mut contracts = ToolContracts::new(&tool("post"), &overriding("post", "/x", &[]));
    contracts.prove("/x", ContractKind::Shell);
    assert_eq!(contracts.kinds("/x"), []);
}

#[test]
fn an_allowed_host_passes_and_others_do_not() {
    let allow_hosts = ["*.corp", "localhost:3000", "fd00:0::1"].map(String::from).to_vec();
    let policy = Policy { allow_hosts, ..Policy::default() };
    let findings = |url| check("fetch", &json!({"url": url}), &policy).len();
    assert_eq!(
        ["http://a.b.CORP/", "http://127.0.0.1:3000", "http://[fd00::1]/"].map(findings),
        [0; 3]
    );
    assert_eq!(["http://localhost:22", "http://a.corp@10.0.0.1/"].map(findings), [1; 2]);
}

#[test]
fn a_bad_glob_is_an_error_that_shows_it() {
    let policy = Policy { allow_hosts: vec!["a[".into()], ..Policy::default() };
    assert!(LiveContext::new(&policy).err().unwrap().to_string().contains("a["));
}
