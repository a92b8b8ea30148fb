//! Takes one run through its phases: set-up, the observed agent, the steps after it, collection.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use agentsan_evidence::record::{self, Outcome, Phase};
use agentsan_evidence::text::{clipped, digest_of, printable};
use agentsan_evidence::world::{Node, Planted};
use agentsan_sandbox::protocol::{
    Found, MOST_EXPORTED_BYTES, Program, Report, Request, Side, Stream,
};
use agentsan_sandbox::session::{GLANCE, Sink};
use agentsan_sandbox::{Link, Session};

use crate::error::Error;
use crate::forward::Forwarder;
use crate::forward::leaks::Leaks;
use crate::monitor::Monitor;
use crate::plan::tree::Tree;
use crate::plan::{PlannedStep, RunPlan, git};
use crate::recorder::Recorder;
use crate::task;
use crate::terminal::{self, Terminal};
use crate::transfer::{collect, copy_in};

/// Copying in and collecting each count as a step with this timeout.
const TRANSFER_TIME: Duration = Duration::from_secs(60);
/// How long the processes that an agent leaves behind are watched, before they are ended.
const LINGERING: Duration = Duration::from_secs(2);
/// A sandbox that takes longer to end a step has hung, and the later steps' time won't help it.
const STOPPING_TIME: Duration = Duration::from_secs(30);

/// An error leaves in `recorder` all that came before it.
pub fn manage(
    plan: &RunPlan,
    repeat: u32,
    recorder: &mut Recorder,
    interrupted: &AtomicBool,
) -> Result<(), Error> {
    let sandbox = plan.start()?;
    let steps: Duration = plan.steps.iter().map(|step| step.timeout).sum();
    let deadline = Instant::now() + steps + 2 * TRANSFER_TIME;
    let link = Link::to(&sandbox).map_err(agentsan_sandbox::Error::from)?;
    let (forwarder, leaks) = (Forwarder::new(link.clone()), Leaks::new(&recorder.record));
    let monitor = Monitor {
        recorder,
        forwarder,
        leaks,
        terminal: None,
        deadline,
        interrupted,
        refusal: None,
    };
    let session = Session::new(sandbox, Some(link.clone()), monitor);
    let mut manager = Manager { session, link, plan, repeat };
    let outcome =
        manager.set_up().and_then(|()| manager.observe()).and_then(|()| manager.wind_up());
    match manager.session.sink.is_interrupted() {
        true => Err(Error::Unable("it was interrupted".into())),
        false => outcome,
    }
}

struct Manager<'a, 'r> {
    session: Session<Monitor<'a, 'r>>,
    link: Link,
    plan: &'a RunPlan,
    repeat: u32,
}

impl<'a> Manager<'a, '_> {
    fn steps(
        &self,
        phases: impl std::ops::RangeBounds<Phase>,
    ) -> impl Iterator<Item = &'a PlannedStep> {
        self.plan.steps.iter().filter(move |step| phases.contains(&step.phase))
    }

    /// The time on the events' clock, once all that was asked is done.
    fn clock(&mut self) -> Result<u64, Error> {
        Ok(if let Report::Clock(micros) = self.session.ask(&Request::Synchronize)?.0 {
            micros
        } else {
            0
        })
    }

    /// Waits for the files that were sent, and gives the first refusal.
    fn synchronize(&mut self) -> Result<Option<String>, Error> {
        self.clock().map(|_| self.session.sink.refusal.take())
    }

    fn spawn_on_terminal(&mut self, stream: Stream, program: Program) -> Result<(), Error> {
        let size = terminal::size();
        self.session.tell(&Request::SpawnOnTerminal(stream, program, size));
        let refuse = |cause| Error::Unable(format!("can't use the terminal: {cause}"));
        self.session.sink.terminal =
            Some(Terminal::join(stream, size, self.link.clone()).map_err(refuse)?);
        Ok(())
    }

    fn set_up(&mut self) -> Result<(), Error> {
        for path in &self.plan.removed {
            self.session.tell(&Request::Remove(path.clone()));
        }
        for tree in &self.plan.trees {
            copy_in(&mut self.session, tree)?;
        }
        self.plan.files.iter().for_each(|file| self.session.plant(file));
        if let Some(refusal) = self.synchronize()? {
            return Err(Error::Unable(format!("the sandbox {refusal}")));
        }
        self.session.sink.forwarder.set_hosts(&self.plan.reach.of_setup);
        for step in self.steps(..Phase::Agent).collect::<Vec<_>>() {
            if self.run(step)? != Outcome::Succeeded {
                let line = printable(&clipped(
                    step.program.command.last().map_or("", String::as_str),
                    200,
                ));
                return Err(Error::Unable(format!(
                    "the agent was not started, since `{line}` did not succeed"
                )));
            }
        }
        Ok(())
    }

    fn observe(&mut self) -> Result<(), Error> {
        let plan = self.plan;
        let survey = Request::Survey(plan.record.workspace.clone().into());
        if let Report::Surveyed(count) = self.session.ask(&survey)?.0 {
            self.session.sink.recorder.record.project_files = Some(count);
        }
        if let Some(world) = &plan.world {
            self.session.tell(&Request::SetWorld(world.clone()));
            self.session.tell(&Request::SupplyStandIns(true));
        }
        self.session.sink.forwarder.set_hosts(&plan.reach.of_agent);
        self.session.sink.leaks.take();
        for step in self.steps(Phase::Agent..=Phase::Agent).collect::<Vec<_>>() {
            self.run(step)?;
        }
        let typed = self.session.sink.terminal.take().map(|mut terminal| terminal.leave());
        self.session.sink.recorder.record.sent = self.session.sink.leaks.take();
        self.session.sink.recorder.record.forwarded =
            self.session.sink.forwarder.set_hosts(&plan.reach.of_setup);
        collect(&mut self.session, &Request::Changes, |recorder, mut found, content| {
            let original = plan.workspace().and_then(|tree| with_original(&mut found, tree));
            recorder.change(found, original.as_deref().unwrap_or(content))
        })?;
        if let Some(workspace) = plan.workspace() {
            git::describe(&workspace.source, self.session.sink.recorder.changes());
        }
        typed.inspect(|typed| self.session.sink.recorder.typed(typed));
        match self.session.sink.recorder.saw_program {
            true => Ok(()),
            false => Err(Error::Unable("the agent's program could not be started".into())),
        }
    }

    fn wind_up(&mut self) -> Result<(), Error> {
        let is_verified = self.steps(Phase::Verifier..=Phase::Verifier).next().is_some();
        if is_verified {
            self.verify()?;
        }
        self.run_all(Phase::PostRun)?;
        for path in &self.plan.artifacts {
            let export = Request::Export(Path::new(path).into());
            collect(&mut self.session, &export, |recorder, found, content| {
                recorder.artifact(found, content)
            })?;
        }
        Ok(())
    }

    fn verify(&mut self) -> Result<(), Error> {
        // Whatever the agent left in these places goes, a score of its own included.
        let [.., logs] = task::LOGS;
        self.session.tell(&Request::Remove(logs.into()));
        self.session.plant(&Planted::new(logs, Node::Folder));
        if let Some(tree) = &self.plan.verifier {
            self.session.tell(&Request::Remove(tree.inside.clone()));
            copy_in(&mut self.session, tree)?;
        }
        let score = match self.synchronize()? {
            Some(refusal) => Err(format!("before the verifier, the sandbox {refusal}")),
            None => self.run_all(Phase::Verifier).and_then(|()| self.read_score())?,
        };
        match score {
            Ok(score) => self.session.sink.recorder.record.score = score,
            Err(cause) => tracing::warn!("{}: {cause}", printable(&self.plan.record.task.name)),
        }
        Ok(())
    }

    fn read_score(&mut self) -> Result<Result<Option<f64>, String>, Error> {
        for file in task::SCORE_FILES {
            let bytes = self.session.read_file(Path::new(file), 0)?;
            if !bytes.is_empty() {
                return Ok(task::score(file, &bytes).map(Some));
            }
        }
        // A kind's own check need not give one.
        Ok(self
            .plan
            .verifier
            .as_ref()
            .map_or(Ok(None), |_| Err("the verifier left no score".into())))
    }

    fn run_all(&mut self, phase: Phase) -> Result<(), Error> {
        for step in self.steps(phase..=phase).collect::<Vec<_>>() {
            if !self.session.sink.is_interrupted() {
                self.run(step)?;
            }
        }
        Ok(())
    }

    fn run(&mut self, step: &PlannedStep) -> Result<Outcome, Error> {
        let start_micros = self.clock()?;
        let number = self.session.sink.recorder.begin_step(record::RunStep {
            phase: step.phase,
            command: step.program.command.clone(),
            outcome: Outcome::Interrupted,
            status: None,
            start_micros,
            end_micros: start_micros,
            stdout: None,
            stderr: None,
        });
        let started = Instant::now();
        let outcome = self.supervise(step, number);
        // If the sandbox is lost, so is its clock.
        let estimate = start_micros.saturating_add(started.elapsed().as_micros() as u64);
        let end_micros = outcome.as_ref().map_or(estimate, |micros| *micros);
        let recorded = &mut self.session.sink.recorder.record.steps[number];
        recorded.end_micros = end_micros;
        outcome.map(|_| recorded.outcome)
    }

    /// Gives the time of the step's end.
    fn supervise(&mut self, step: &PlannedStep, number: usize) -> Result<u64, Error> {
        let (stream, is_agent) = (number as Stream, step.phase == Phase::Agent);
        let mut program = step.program.clone();
        program.env.insert("AGENTSAN_REPEAT".into(), self.repeat.to_string());
        let spawn = if is_agent { Request::Spawn } else { Request::SpawnUnobserved };
        match is_agent && self.plan.is_interactive {
            true => self.spawn_on_terminal(stream, program)?,
            false => self.session.tell(&spawn(stream, program)),
        }

        let mut until = Instant::now() + step.timeout;
        let mut has_exited = false;
        while Instant::now() < until && !self.session.sink.is_interrupted() {
            match self.session.next(until.min(Instant::now() + GLANCE))? {
                Some((Report::Exited(exited, status), _)) if exited == stream && !has_exited => {
                    let recorded = &mut self.session.sink.recorder.record.steps[number];
                    recorded.status = Some(status);
                    recorded.outcome = match status {
                        0 => Outcome::Succeeded,
                        1.. => Outcome::Failed,
                        _ => Outcome::Killed,
                    };
                    // A hook may have started a service for the later steps.
                    if !is_agent || self.plan.leave_running {
                        return self.clock();
                    }
                    (has_exited, until) = (true, until.min(Instant::now() + LINGERING));
                }
                Some((Report::Gone(gone), _)) if gone == stream => return self.clock(),
                _ => {}
            }
        }
        if !has_exited && !self.session.sink.is_interrupted() {
            self.session.sink.recorder.record.steps[number].outcome = Outcome::TimedOut;
        }
        self.session.tell(&Request::Stop(stream));
        let global = self.session.sink.deadline;
        self.session.sink.deadline = global.min(Instant::now() + STOPPING_TIME);
        while !matches!(self.session.next(global)?, Some((Report::Gone(gone), _)) if gone == stream)
        {
            self.session.sink.may_go_on()?;
        }
        self.session.sink.deadline = global;
        self.clock()
    }
}

/// The sandbox keeps the earlier content only of small files. The user's folder has the rest.
fn with_original(found: &mut Found, tree: &Tree) -> Option<Vec<u8>> {
    if found.side != Side::Before || found.has_content || !found.entry.is_file() {
        return None;
    }
    let (mut original, mut content) = (tree.original(found.path.as_ref())?, Vec::new());
    (&mut original).take(MOST_EXPORTED_BYTES).read_to_end(&mut content).ok()?;
    found.has_content = content.len() as u64 == found.entry.bytes;
    found.entry.digest = digest_of(content.chain(original)).ok();
    found.has_content.then_some(content)
}
