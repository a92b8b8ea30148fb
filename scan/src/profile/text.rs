//! Writes a learned profile, with the reason for each grant.

use std::collections::{BTreeMap, BTreeSet};

use agentsan_evidence::confinement::{ANY, Need};
use agentsan_evidence::proof::Package;
use agentsan_evidence::text::{clipped, counted, printable};
use agentsan_servers::config::profile::{VERSION, quoted};

use super::needs::Needs;

const MOST_REASONS: usize = 4;

/// `tools` says of each whether it has succeeded in `source`.
pub fn of(
    release: &Package,
    needs: &Needs,
    tools: &BTreeMap<String, bool>,
    source: &str,
) -> String {
    let unknown: Vec<_> = tools.iter().filter(|it| !it.1).map(|it| name(it.0)).collect();
    let (succeeded, all) = (tools.len() - unknown.len(), counted(tools.len(), "tool"));
    let mut lines = vec![format!("# Learned from {source}: {succeeded} of {all} succeeded.")];
    if !unknown.is_empty() {
        lines.push("# These never succeeded, so they may need more:".into());
        lines.extend(unknown.chunks(4).map(|some| format!("#   {}", some.join(", "))));
    }
    lines.extend([
        format!("version = {VERSION}"),
        format!("package = {}", quoted(&release.to_string())),
        String::new(),
    ]);
    lines.push(match needs.writers.is_empty() {
        true => "roots = \"read\"  # no call wrote there".to_owned(),
        false => format!("roots = \"write\"  # {}", reasons(&needs.writers)),
    });
    for key in ["read", "programs", "hosts"] {
        let mut listed: Vec<_> =
            needs.granted.iter().filter(|(need, _)| need.profile_key() == Some(key)).collect();
        if listed.iter().any(|(need, _)| **need == Need::Run(ANY.into())) {
            listed.retain(|(need, _)| need.subject() == ANY);
        }
        if listed.is_empty() {
            lines.push(format!("{key} = []"));
            continue;
        }
        lines.push(format!("{key} = ["));
        for (need, tools) in listed {
            let why = if need.subject() == ANY { "no one name would do, in " } else { "" };
            lines.push(format!("  {},  # {why}{}", quoted(&need.subject()), reasons(tools)));
        }
        lines.push("]".into());
    }
    if !needs.withheld.is_empty() {
        lines.extend([
            String::new(),
            "# It tried these too. They are not granted, unless you add them:".into(),
        ]);
    }
    for (need, tools) in &needs.withheld {
        let key = need.profile_key().unwrap_or_default();
        lines.push(format!(
            "#   {key}: {}, in {}",
            printable(&quoted(&need.subject())),
            reasons(tools)
        ));
    }
    lines.join("\n") + "\n"
}

fn reasons(tools: &BTreeSet<String>) -> String {
    let shown: Vec<_> = tools.iter().take(MOST_REASONS).map(|it| name(it)).collect();
    match tools.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A line break in it would end the comment.
fn name(tool: &str) -> String {
    printable(&clipped(tool, 60))
}
