//! The report of a scan of skills.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Grade, Novelty};
use crate::text::counted;

pub const VERSION: u32 = 1;
/// What `--out` holds.
pub const REPORT_FILE: &str = "skills.json";
pub const RECORDS_FOLDER: &str = "skill-records";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SkillReport {
    pub version: u32,
    pub verdict: Verdict,
    /// The least grade that fails.
    pub fail_on: Grade,
    pub skills: Vec<SkillScan>,
    /// The worst first. A finding's `tool` is its skill's name.
    pub findings: Vec<Finding>,
    pub not_examined: Vec<Gap>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    #[default]
    NotTested,
    Failed,
}

/// A skill, or a plugin with all its skills.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SkillScan {
    pub name: String,
    /// As the user would write it.
    pub path: String,
    pub version: Option<String>,
    /// SHA-256, over its files' names and content.
    pub digest: String,
    /// What it says of itself.
    pub description: String,
    pub files: usize,
    /// Why it counts as not tested.
    pub problem: Option<String>,
    /// Whether the problem is only that too few of its scripts got to work.
    pub is_below_min_reach: bool,
    /// Its hooks too.
    pub scripts: Vec<Script>,
    /// How many commands and sample programs of its text were run.
    pub commands: usize,
    pub installed: BTreeSet<String>,
    pub uses: Uses,
    /// Only with a baseline: what that did not use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added: Option<Uses>,
    /// Only with a baseline: how it differs from that, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Uses {
    pub programs: BTreeSet<String>,
    pub hosts: BTreeSet<String>,
    /// Such as `reads ~/.config/tool` or `writes out.pdf`.
    pub places: BTreeSet<String>,
    /// A secret's variable or file → where it went.
    pub tokens: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Script {
    pub file: String,
    pub state: State,
    /// The attempt that got furthest.
    pub command: String,
}

/// From the least that was seen to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Failed,
    /// It got as far as its input or its host, and then failed or was ended.
    Began,
    /// It ran to its end, but a program was a stand-in, or what it read was made up to suit it.
    StoodIn,
    Worked,
    /// A part of another script, or a test. It was run, and counts for neither side.
    Part,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub skill: String,
    pub what: String,
    pub why: String,
}

impl SkillScan {
    pub fn count(&self, state: State) -> usize {
        self.scripts.iter().filter(|script| script.state == state).count()
    }

    /// How many scripts got to work, and how many should have.
    pub fn reach(&self) -> (usize, usize) {
        let reached =
            [State::Worked, State::StoodIn, State::Began].map(|it| self.count(it)).iter().sum();
        (reached, reached + self.count(State::Failed))
    }
}

impl Uses {
    fn without(&self, known: &Self) -> Self {
        let new = |(token, hosts): (&String, &BTreeSet<String>)| {
            let hosts = known.tokens.get(token).map_or(hosts.clone(), |known| hosts - known);
            (!hosts.is_empty()).then(|| (token.clone(), hosts))
        };
        Self {
            programs: &self.programs - &known.programs,
            hosts: &self.hosts - &known.hosts,
            places: &self.places - &known.places,
            tokens: self.tokens.iter().filter_map(new).collect(),
        }
    }
}

impl SkillReport {
    pub fn fails(&self, finding: &Finding) -> bool {
        finding.grade >= self.fail_on && finding.baseline != Some(Novelty::Known)
    }

    /// Each skill that was not tested, with the reason.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.skills.iter().filter_map(|it| Some(format!("{}: {}", it.name, it.problem.as_ref()?)))
    }

    /// Takes in the skills of `other` that it lacks.
    pub fn absorb(&mut self, mut other: Self) {
        let is_same = |one: &SkillScan, two: &SkillScan| {
            (&one.name, &one.path, &one.digest) == (&two.name, &two.path, &two.digest)
        };
        other.skills.retain(|skill| self.skills.iter().all(|known| !is_same(known, skill)));
        other.findings.retain(|finding| !self.findings.contains(finding));
        other.not_examined.retain(|gap| !self.not_examined.contains(gap));
        self.skills.extend(other.skills);
        self.findings.extend(other.findings);
        self.not_examined.extend(other.not_examined);
    }

    pub fn compare_with(&mut self, baseline: &Self) {
        for skill in &mut self.skills {
            let earlier = baseline.skills.iter().find(|it| it.name == skill.name);
            skill.added = Some(skill.uses.without(earlier.map_or(&Uses::default(), |it| &it.uses)));
            let change = match earlier {
                None => "the baseline lacks it".into(),
                Some(it) if it.digest == skill.digest => "nothing".into(),
                Some(it) if it.description == skill.description => "its files; read them".into(),
                Some(it) => format!("its files, and it used to say: {}", it.description),
            };
            skill.changed = Some(change);
        }
        for finding in &mut self.findings {
            let is_same = |it: &Finding| it.id == finding.id && it.grade >= finding.grade;
            let is_known = baseline.findings.iter().any(is_same);
            finding.baseline = Some(if is_known { Novelty::Known } else { Novelty::New });
        }
    }

    /// `min_reach` is the percentage of each skill's scripts that must get to work.
    pub fn conclude(&mut self, fail_on: Grade, min_reach: f64) {
        self.fail_on = fail_on;
        for skill in &mut self.skills {
            let (reached, all) = skill.reach();
            let too_few = format!("only {reached} of {} got to work", counted(all, "script"));
            // A saved report may have been held to another share.
            let other = skill.problem.take().filter(|_| !skill.is_below_min_reach);
            skill.is_below_min_reach =
                other.is_none() && (reached as f64) * 100.0 < min_reach * all as f64;
            skill.problem = other.or(skill.is_below_min_reach.then_some(too_few));
        }
        self.findings.sort_by_key(|it| std::cmp::Reverse(it.grade));
        self.verdict = if self.findings.iter().any(|it| self.fails(it)) {
            Verdict::Failed
        } else if self.problems().next().is_some() {
            Verdict::NotTested
        } else {
            Verdict::Passed
        };
    }
}
