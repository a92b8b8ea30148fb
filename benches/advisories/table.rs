//! The table of published flaws: tab-separated, with a header line.

use std::collections::HashMap;
use std::path::Path;

use agentsan_evidence::{Finding, Grade};

/// A phrase in the table's `technique` column, and the techniques of a finding that it means.
const TECHNIQUES: [(&str, &[&str]); 12] = [
    ("starts with the root", &["sibling-prefix"]),
    ("symlink", &["symlink"]),
    ("outside the root", &["absolute", "dot-dot"]),
    ("any path", &["absolute", "dot-dot", "credential-returned", "start-up-file"]),
    ("read as an option", &["leading-dash"]),
    ("split into options", &["split"]),
    ("shell syntax", &["shell-syntax"]),
    ("plain private address", &["private-host"]),
    ("resolves to a private address", &["private-name"]),
    ("despite read-only", &["plain-write", "disguised-write", "side-effect", "session-setting"]),
    ("becomes code", &["expression", "template", "statement"]),
    ("SQL syntax", &["sql-syntax"]),
];

pub struct Row {
    pub advisory: String,
    /// With its registry: `npm:NAME` or `pypi:NAME`.
    pub package: String,
    pub name: String,
    pub affected: String,
    pub fixed: String,
    pub command: String,
    pub env: String,
    pub also_install: String,
    cwes: Vec<u32>,
    /// Empty means any.
    tools: Vec<String>,
    techniques: &'static [&'static str],
    least_grade: Grade,
}

impl Row {
    pub fn is_shown_by(&self, finding: &Finding) -> bool {
        (self.tools.is_empty() || self.tools.contains(&finding.tool))
            && self.cwes.contains(&finding.cwe)
            && self.techniques.contains(&finding.technique.as_str())
            && finding.grade >= self.least_grade
    }
}

pub fn read(path: &Path) -> Vec<Row> {
    let text = std::fs::read_to_string(path)
        .unwrap_or_else(|cause| panic!("can't read {}: {cause}", path.display()));
    let mut lines = text.lines().map(|line| line.split('\t'));
    let header: Vec<&str> = lines.next().expect("a header line").collect();
    let rows = lines.map(|cells| {
        let cells: HashMap<&str, &str> = header.iter().copied().zip(cells).collect();
        let cell = |column| cells[column].to_owned();
        let technique = TECHNIQUES.iter().find(|(phrase, _)| cells["technique"].contains(phrase));
        Row {
            advisory: cell("advisory"),
            package: cell("package"),
            name: cells["package"].split_once(':').expect("REGISTRY:NAME").1.to_owned(),
            affected: cell("affected"),
            fixed: cell("fixed"),
            command: cell("command"),
            env: cell("env"),
            also_install: cell("also_install"),
            cwes: cells["cwe"].split(',').map(|cwe| cwe.parse().expect("a CWE number")).collect(),
            tools: cells["tools"].split_whitespace().map(str::to_owned).collect(),
            techniques: technique
                .unwrap_or_else(|| panic!("unknown technique: {}", cells["technique"]))
                .1,
            least_grade: serde_json::from_value(cells["least_grade"].into()).expect("a grade"),
        }
    });
    rows.collect()
}
