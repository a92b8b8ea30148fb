//! Precision and recall of the mapping, against `labels.tsv`.

use std::collections::BTreeSet;

use agentsan_evidence::Policy;
use agentsan_sanitizers::{Role, ToolContracts};

use crate::servers;

type Label = Option<&'static str>;

pub fn label_of(package: &str, tool: &str, argument: &str) -> Label {
    include_str!("labels.tsv").lines().find_map(|row| {
        let mut cells = row.strip_prefix(package)?.strip_prefix('\t')?.split('\t');
        let (tools, pointer, label) = (cells.next()?, cells.next()?, cells.next()?);
        let fits =
            pointer.strip_prefix("**").map_or(pointer == argument, |end| argument.ends_with(end));
        (fits && ["*", tool].contains(&tools)).then_some(label)
    })
}

fn mapped(role: Role) -> Label {
    match role {
        Role::LocalPath => Some("path"),
        Role::Url | Role::Host => Some("url"),
        Role::Identifier => Some("identifier"),
        Role::SqlName | Role::SqlFragment | Role::SqlStatement => Some("sql"),
        Role::Command | Role::CommandArgument => Some("command"),
        _ => None,
    }
}

/// Prints and gives the precision and recall of (labelled, mapped) pairs, in percent.
fn score(title: &str, pairs: impl Iterator<Item = (Label, Label)> + Clone) -> (f64, f64) {
    let right = pairs.clone().filter(|(wanted, got)| wanted.is_some() && wanted == got).count();
    let given = pairs.clone().filter(|(_, got)| got.is_some()).count();
    let wanted = pairs.clone().filter(|(wanted, _)| wanted.is_some()).count();
    let [precision, recall] = [given, wanted].map(|all| 100.0 * right as f64 / all as f64);
    let count = pairs.count();
    println!(
        "{title:<28} {count:>5} arguments {wanted:>5} labelled  precision {precision:.1}  recall {recall:.1}"
    );
    (precision, recall)
}

#[test]
fn mapping_reaches_95_percent_precision_and_90_percent_recall() {
    let mut all = Vec::new();
    // One server repeats a few names thousands of times, so names are also counted once each.
    let mut distinct = BTreeSet::new();
    for server in servers() {
        for tool in &server.tools {
            let contracts = ToolContracts::new(tool, &Policy::default());
            for (argument, role) in contracts.arguments().filter(|(_, role)| *role != Role::Choice)
            {
                let pair = (label_of(&server.package, tool.name(), argument), mapped(role));
                let name = argument.rsplit('/').find(|key| *key != "*").unwrap_or_default();
                if distinct.insert((server.package.clone(), name.to_owned(), pair))
                    && pair.0 != pair.1
                {
                    println!(
                        "{} {} {argument}: labelled {:?}, mapped {role:?}",
                        server.package,
                        tool.name(),
                        pair.0
                    );
                }
                all.push(pair);
            }
        }
    }
    let names = distinct.iter().map(|(.., pair)| *pair);
    for label in ["path", "url", "identifier", "sql", "command"] {
        let only = |given: Label| given.filter(|given| *given == label);
        let pairs = names.clone().map(|(wanted, got)| (only(wanted), only(got)));
        score(&format!("distinct names: {label}"), pairs.filter(|pair| *pair != (None, None)));
    }
    for (precision, recall) in
        [score("every argument", all.into_iter()), score("distinct names", names)]
    {
        assert!(
            precision >= 95.0 && recall >= 90.0,
            "precision {precision:.1}, recall {recall:.1}"
        );
    }
}
