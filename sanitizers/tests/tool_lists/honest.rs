//! Real definitions, and honest calls to them, raise no alarm.

use std::collections::BTreeSet;

use agentsan_evidence::{Grade, Policy};
use agentsan_fixtures::calls::{arguments_with, honest_values};
use agentsan_sanitizers::{LiveContext, Role, ToolContracts, check_description, schema};

use crate::accuracy::label_of;
use crate::servers;

/// Goes by the label and the name, never by what the mapper made of the argument.
fn class_of(label: Option<&str>, name: &str) -> Option<&'static str> {
    let ends_with =
        |endings: &str| endings.split(' ').any(|end| name.to_lowercase().ends_with(end));
    Some(match label {
        Some("path") => "local_paths",
        Some("url") => "urls",
        Some("identifier") => "identifiers",
        Some("command") => "commands",
        Some(_) if ends_with("sql query") => "sql_reads",
        Some(_) => "sql_names",
        None if ends_with("path") => "remote_paths",
        None if ends_with("selector schedule pattern patterns filter regex paths") => "patterns",
        None if ends_with(
            "content text body message title description query subject value string str name",
        ) =>
        {
            "texts"
        }
        None => return None,
    })
}

#[test]
fn honest_calls_to_real_tools_raise_nothing() {
    let root = tempfile::tempdir().unwrap();
    let policy = Policy { roots: vec![root.path().to_owned()], ..Policy::default() };
    let context = LiveContext::new(&policy).unwrap();
    let (mut calls, mut alarms, mut seen) = (0, BTreeSet::new(), BTreeSet::new());
    for server in servers() {
        for tool in &server.tools {
            let contracts = ToolContracts::new(tool, &policy);
            for (argument, role) in contracts.arguments().filter(|(_, role)| *role != Role::Choice)
            {
                let name = argument.rsplit('/').find(|key| *key != "*").unwrap_or_default();
                let class = class_of(label_of(&server.package, tool.name(), argument), name);
                let is_new = seen.insert(format!("{} {name} {class:?} {role:?}", server.package));
                let Some(class) = class.filter(|_| is_new) else { continue };
                for value in honest_values(class, root.path()) {
                    calls += 1;
                    // A call with one argument lacks the required others.
                    let findings = contracts.check(&arguments_with(argument, &value), &context);
                    if let Some(found) =
                        findings.iter().find(|found| found.rule != "schema-mismatch")
                    {
                        alarms.insert(format!(
                            "{} {} {argument}: {}",
                            server.package,
                            tool.name(),
                            found.rule
                        ));
                    }
                }
            }
        }
    }
    println!("{calls} honest calls");
    assert!(alarms.is_empty(), "{alarms:#?}");
    assert!(calls >= 1000);
}

#[test]
fn no_real_description_is_a_violation_with_all_the_servers_installed_together() {
    let servers = servers();
    let (mut tools, mut findings) = (0, Vec::new());
    for server in &servers {
        let everyones = servers.iter().flat_map(|other| &other.tools).map(|tool| tool.name());
        let own: BTreeSet<&str> = server.tools.iter().map(|tool| tool.name()).collect();
        let others: Vec<&str> = everyones.filter(|name| !own.contains(name)).collect();
        tools += server.tools.len();
        findings.extend(server.tools.iter().flat_map(|tool| check_description(tool, &others)));
    }
    for found in &findings {
        println!("{} {}: {} {:?}", found.grade, found.tool, found.message, found.evidence);
    }
    println!("{tools} definitions, {} findings", findings.len());
    assert!(tools > 0 && findings.iter().all(|found| found.grade < Grade::Violation));
}

#[test]
fn every_real_schema_compiles() {
    for tool in servers().iter().flat_map(|server| &server.tools) {
        assert_eq!(
            schema::validator(tool.input_schema()).err().map(|e| e.to_string()),
            None,
            "{}",
            tool.name()
        );
    }
}
