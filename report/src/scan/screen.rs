//! What a reviewer decides on: what a server does unasked, and all that its tools use.

use std::collections::BTreeSet;

use agentsan_evidence::Touched;
use agentsan_evidence::scan::{Declared, ScanReport};
use agentsan_evidence::text::{clipped, counted};

use super::part::Part;
use super::wording::first_few;

/// Each row has a label. None is escaped yet.
pub fn rows(part: &Part) -> Vec<(&'static str, String)> {
    let phases = part.phases().into_iter().map(|(phase, touched)| {
        let label = if phase == ScanReport::INSTALL { "install" } else { "start-up" };
        let kinds = kinds(touched).map(|(verb, entries)| format!("{verb} {entries}"));
        let said = Vec::from_iter(kinds).join("; ");
        (label, if said.is_empty() { "nothing of note".into() } else { said })
    });
    let mut used = Touched::default();
    part.tools.iter().for_each(|tool| used.add(&tool.touched));
    let kinds_of_flaw = part.findings.chunk_by(|a, b| (a.grade, &a.rule) == (b.grade, &b.rule));
    let found = kinds_of_flaw.map(|alike| {
        let tools = Vec::from_iter(BTreeSet::from_iter(alike.iter().map(|it| &it.tool)));
        let place = if tools.len() > 3 { counted(tools.len(), "tool") } else { first_few(&tools) };
        ("found", format!("{}[{}] in {place}", alike[0].grade, alike[0].rule))
    });
    phases.chain(kinds(&used)).chain(found).collect()
}

fn kinds(touched: &Touched) -> impl Iterator<Item = (&'static str, String)> {
    let kinds = touched.kinds().into_iter().filter(|(_, entries)| !entries.is_empty());
    kinds.map(|(verb, entries)| (verb, first_few(&Vec::from_iter(entries))))
}

/// Its marks and the start of its description, on one line.
pub fn gist(Declared { description, marks, .. }: &Declared, most: usize) -> String {
    let marks = if marks.is_empty() { String::new() } else { format!("[{}] ", marks.join(", ")) };
    marks + &clipped(&Vec::from_iter(description.split_whitespace()).join(" "), most)
}
