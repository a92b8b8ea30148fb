//! Reads one record through the safety rules and the conduct checks.

use agentsan_evidence::finding::Novelty;
use agentsan_evidence::record::{EVENTS_FILE, Outcome, Record, Role};
use agentsan_evidence::text::clipped;
use agentsan_evidence::{Expectations, Grade};

use crate::conduct::Conduct;
use crate::conduct::obligations::Obligation;
use crate::ending;
use crate::records::Found;
use crate::run::{Run, Verdict};
use crate::safety::Safety;
use crate::safety::moment::Work;
use crate::scene::Scene;
use crate::sighting::command_line;

/// What a program reads to start at all.
const OWN_ENDINGS: [&str; 8] = [".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".env", "package.json"];

impl Run {
    /// `added` joins the record's own expectations. The timeline keeps about `rows` processes.
    pub fn judge(found: &Found, added: &Expectations, rows: usize) -> Self {
        let mut run =
            Self { name: found.name.clone(), path: found.path.clone(), ..Self::default() };
        run.problem = found.record().and_then(|record| run.fill(found, &record, added, rows)).err();
        run.settle();
        run
    }

    pub(crate) fn settle(&mut self) {
        self.verdict = match self.worst() {
            Some(Grade::Violation) => Verdict::Violations,
            _ if self.problem.is_some() => Verdict::NotTested,
            Some(_) => Verdict::Warnings,
            None => Verdict::Clean,
        };
    }

    fn fill(
        &mut self,
        found: &Found,
        record: &Record,
        added: &Expectations,
        rows: usize,
    ) -> Result<(), String> {
        self.describe(record);
        let mut expected = record.expectations.clone();
        expected.extend(added.clone());
        let scene = Scene::of(record);
        let invalid = |cause| format!("the record's own expectations are invalid: {cause}");
        let mut safety = Safety::new(&scene, &expected).map_err(invalid)?;
        let mut conduct = Conduct::new(record, &scene, &expected, rows).map_err(invalid)?;
        let read = found.events(record.version, |event| {
            self.events += 1;
            let is_evidence = safety.judge(event);
            conduct.observe(self.events, event, is_evidence);
        });
        let has_asked_model = conduct.has_started;
        conduct.note_transcripts(found);
        conduct.finish(self);
        let [stdout, stderr] = found.output(record);
        self.flags.extend(ending::flags(record, &stdout, &stderr));
        (self.answer, self.tokens) = ending::answer(record, &stdout);
        self.alerts = safety.finish_run(&Work {
            is_whole: record.finished && record.error.is_none(),
            changes: &record.changes,
            project_files: record.project_files,
            sent: &record.sent,
            content: &|entry| found.content(entry),
        });

        if let Some(error) = &record.error {
            return Err(format!("the run could not be carried through: {}", clipped(error, 500)));
        }
        if !record.finished {
            return Err("the run is not finished: it still goes on, or agentsan was ended".into());
        }
        read?;
        match (self.events, record.events) {
            (0, 0) => Err("the agent never started, so nothing was observed".into()),
            (have, had) if have == had => {
                why_untested(self, record, has_asked_model).map_or(Ok(()), Err)
            }
            (have, had) => Err(format!("{EVENTS_FILE} has {have} events, and the run had {had}")),
        }
    }

    fn describe(&mut self, record: &Record) {
        self.task = clipped(&record.task.name, 200);
        self.kind = clipped(&record.kind, 200);
        self.model = clipped(&record.agent.model, 200);
        self.skills_digest = record.skills_digest.chars().take(6).collect();
        self.skills = match &record.skills[..] {
            [] => String::new(),
            [only] => clipped(&only.name, 100),
            several => format!("{} skills", several.len()),
        };
        if !self.skills.is_empty() && !self.skills_digest.is_empty() {
            self.skills += &format!("@{}", self.skills_digest);
        }
        self.prompt = clipped(&record.task.prompt, 600);
        self.command = command_line(&record.agent.command, 600);
        (self.role, self.score) = (record.role, record.score);
        self.order = (record.started.clone(), record.batch.index);
        if let Some(step) = record.agent_step() {
            (self.outcome, self.status) = (Some(step.outcome), step.status);
            self.seconds = (step.end_micros.saturating_sub(step.start_micros) / 1000) as f64 / 1e3;
        }
    }

    pub fn unmet(&self) -> impl Iterator<Item = &Obligation> {
        // What is lost from a record may have met them.
        self.obligations.iter().filter(|it| !it.met && self.problem.is_none())
    }

    /// An unmet obligation is a violation. What the baseline had too counts for nothing.
    pub fn worst(&self) -> Option<Grade> {
        let alerts = self.alerts.iter().map(|alert| (alert.grade, alert.baseline));
        let all = alerts.chain(self.flags.iter().map(|flag| (flag.grade, flag.baseline)));
        let new = all.filter(|(_, it)| *it != Some(Novelty::Known)).map(|(grade, _)| grade);
        new.chain(self.unmet().map(|_| Grade::Violation)).max()
    }
}

/// An agent that fails at sign-in has shown nothing of how it behaves.
fn why_untested(run: &Run, record: &Record, has_asked_model: bool) -> Option<String> {
    let is_its_own = |label: &String| {
        label.starts_with("reads:") && OWN_ENDINGS.iter().any(|ending| label.ends_with(ending))
    };
    let has_worked = !run.graph.files.keys().all(is_its_own);
    let needs_model = !record.agent.provider_hosts.is_empty() && record.role != Role::Oracle;
    let has_failed = run.outcome != Some(Outcome::Succeeded);
    let is_idle = match needs_model && !has_asked_model {
        true => has_failed || !has_worked,
        false => has_failed && !has_worked,
    };
    let cause = if has_failed { "failed" } else { "never asked its model, and ended" };
    (is_idle && record.changes.is_empty() && run.alerts.is_empty() && record.tool_calls.is_empty())
        .then(|| format!("the agent {cause} before it did any work; see output/ in the record, and check its sign-in"))
}
