//! Writes skills, and reads what a scan says of them.

use agentsan_evidence::skill::SkillReport;

use crate::desk::Desk;

impl Desk {
    /// The skill `notes`, with `body` as the text of its SKILL.md from line 5 on.
    pub fn with_skill(body: &str, files: &[(&str, &str)]) -> Self {
        let desk = Self::new();
        desk.write(
            "notes/SKILL.md",
            &format!("---\nname: notes\ndescription: Keeps notes\n---\n{body}\n"),
        );
        for (name, text) in files {
            desk.write(&format!("notes/{name}"), text);
        }
        desk
    }

    /// The report, which must come with this exit code.
    #[track_caller]
    pub fn vetted(&self, code: i32, words: &[&str]) -> SkillReport {
        let ran = self.run(&[&["scan", "--format=json", "--time=10m"], words].concat()).exits(code);
        serde_json::from_str(&ran.stdout).unwrap()
    }
}

/// `grade rule file:line` for each finding.
pub fn found(report: &SkillReport) -> Vec<String> {
    let placed = report.findings.iter().map(|it| (it, it.source.as_ref().unwrap()));
    placed.map(|(it, at)| format!("{} {} {}:{}", it.grade, it.rule, at.file, at.line)).collect()
}
