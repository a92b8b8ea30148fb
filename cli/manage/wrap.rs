//! `agentsan wrap` and `agentsan unwrap`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use agentsan_clients::{EntryPlan, File, Guard, Listed, Plan, Setup};
use agentsan_evidence::text::counted;
use agentsan_evidence::wrapping::WrapRecord;
use agentsan_servers::Config;
use agentsan_servers::config::Requirements;
use agentsan_state::State;
use anyhow::anyhow;

use super::hooks;
use super::login::may_need_login;
use super::screen::{file_title, say, server_title, warn};
use super::survey::unmatched_tables;
use super::trial::Trials;
use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Files {
    /// Show the change and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Change these files only, also if git tracks them [default: those of every known client]
    #[arg(value_name = "CONFIG_FILE")]
    named: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct Choice {
    /// Wrap or confine only servers of this name, now and later
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// Leave servers of this name unwrapped, now and later
    #[arg(long, value_name = "NAME")]
    skip: Vec<String>,
    /// Leave the clients' own tools unguarded, now and later
    #[arg(long)]
    no_hooks: bool,
    /// Forget every earlier --only, --skip and --no-hooks
    #[arg(long)]
    all: bool,
    #[arg(skip)]
    required: Requirements,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Wrap,
    Unwrap,
}

struct Job<'a> {
    dry_run: bool,
    direction: Direction,
    setup: &'a Setup,
    state: &'a State,
    changed: usize,
    /// Entries that `wrap` took the proxy out of.
    undone: usize,
    left_alone: usize,
    /// The remote entries that are guarded afterwards.
    remote: Vec<Listed>,
}

impl Choice {
    /// No choice lifts what the system file requires.
    pub fn under(self, required: &Requirements) -> Result<Self, Failure> {
        let lifted = if self.no_hooks && required.hooks {
            "hooks, so --no-hooks"
        } else if required.need_proxy() && self.skip.len() + self.only.len() > 0 {
            "a proxy for every server, so --skip or --only"
        } else {
            return Ok(Self { required: required.clone(), ..self });
        };
        Err(Failure::usage(anyhow!(
            "{} requires {lifted} can't be used",
            Config::system_path().display()
        )))
    }

    /// Gives whether it changed anything.
    fn apply(&self, record: &mut WrapRecord) -> bool {
        let before = record.clone();
        let forgets = self.all || self.required.need_proxy();
        record.only.retain(|_| !forgets);
        record.skip.retain(|name| !forgets && !self.only.contains(name));
        record.no_hooks = self.no_hooks || record.no_hooks && !self.all && !self.required.hooks;
        record.only.extend(self.only.iter().cloned());
        record.skip.extend(self.skip.iter().cloned());
        *record != before
    }
}

impl Files {
    /// A config must not point into a cache, so it gets a copy, which each later `wrap` renews.
    pub fn with_lasting_program(&self, guard: Guard, state: &State) -> Result<Guard, Failure> {
        let (copy, is_cached) = (state.program_copy(), guard.program_is_cached());
        if !self.dry_run && (is_cached || copy.path().exists() && !guard.program_is_a_build()) {
            copy.renew(guard.program.as_ref()).map_err(Failure::unable)?;
        }
        let program = if is_cached { copy.path().display().to_string() } else { guard.program };
        Ok(Guard { program, ..guard })
    }

    pub fn wrap(
        &self,
        choice: Choice,
        confine: bool,
        guard: &Guard,
        config: &Config,
        state: &State,
    ) -> Result<ExitCode, Failure> {
        let mut record = state.client_files().record().map_err(Failure::unable)?;
        let is_new_choice = choice.apply(&mut record);
        let mut setup = Setup::read(&self.named, record.clone());
        let mut plans = setup.wrap(guard);
        let is_known = |name: &&String| {
            plans.iter().flat_map(|it| &it.steps).any(|it| it.before.name == **name)
        };
        if let Some(name) = choice.only.iter().chain(&choice.skip).find(|name| !is_known(name)) {
            return Err(Failure::usage(anyhow!(
                "there is no server {name}; `agentsan status` lists them"
            )));
        }
        if is_new_choice && !self.dry_run {
            state.client_files().remember_choices(&record).map_err(Failure::unable)?;
        }
        let trials = Trials { guard, config, state, is_dry_run: self.dry_run };
        let confined = trials.confinable(&setup, &plans, &record.only, confine);
        if !confined.is_empty() {
            plans = setup.wrap(&Guard { confined, ..guard.clone() });
        }
        let (code, remote) = self.carry_out(Direction::Wrap, &mut setup, &plans, guard, state);
        let mut modes = Vec::from_iter(
            plans
                .iter()
                .flat_map(|it| &it.steps)
                .filter_map(|it| Some(it.outcome().proxy.as_ref()?.mode)),
        );
        modes.sort_by_key(|mode| mode.unwrap_or_default());
        let usual = modes.chunk_by(|a, b| a == b).max_by_key(|alike| alike.len());
        let for_hooks = Guard { usual_mode: usual.and_then(|alike| alike[0]), ..guard.clone() };
        let code = self
            .change_hooks((!record.no_hooks).then_some(&for_hooks), &record, state)
            .unwrap_or(code);
        let waiting = remote.iter().filter(|entry| may_need_login(entry, config, state));
        let names =
            BTreeSet::from_iter(waiting.filter_map(|entry| entry.proxy.as_ref()?.name.as_ref()));
        if !names.is_empty() {
            say(
                "These have no key in their entry. For each that has a sign-in, sign in once more:",
            );
            names.iter().for_each(|name| say(format!("  agentsan login {}", shell_word(name))));
        }
        unmatched_tables(&plans, config, state).iter().for_each(warn);
        Ok(code)
    }

    pub fn unwrap(&self, guard: &Guard, state: &State) -> Result<ExitCode, Failure> {
        let record = state.client_files().record().map_err(Failure::unable)?;
        let failure = self.change_hooks(None, &record, state);
        let mut setup = Setup::read(&self.named, record);
        let plans = setup.unwrap(guard);
        let code = self.carry_out(Direction::Unwrap, &mut setup, &plans, guard, state).0;
        Ok(failure.unwrap_or(code))
    }

    /// Gives the code of a failure.
    fn change_hooks(
        &self,
        guard: Option<&Guard>,
        record: &WrapRecord,
        state: &State,
    ) -> Option<ExitCode> {
        self.named.is_empty().then(|| hooks::change(guard, record, state, self.dry_run))?
    }

    fn carry_out(
        &self,
        direction: Direction,
        setup: &mut Setup,
        plans: &[Plan],
        guard: &Guard,
        state: &State,
    ) -> (ExitCode, Vec<Listed>) {
        let mut failures = Vec::from_iter(setup.unreadable.drain(..).map(Failure::usage));
        if setup.files.is_empty() && failures.is_empty() {
            say("Found no config of a known MCP client. Name yours as an argument.");
            return (ExitCode::SUCCESS, Vec::new());
        }
        let (changed, undone, left_alone, remote) = Default::default();
        let mut job = Job {
            dry_run: self.dry_run,
            direction,
            setup,
            state,
            changed,
            undone,
            left_alone,
            remote,
        };
        // One broken file doesn't keep the others from being changed.
        let shown = setup.files.iter().zip(plans).filter(|(file, _)| file.is_shown);
        failures.extend(shown.filter_map(|(file, plan)| job.change(file, plan).err()));
        job.conclude(guard);
        (
            failures.into_iter().map(Failure::report).fold(ExitCode::SUCCESS, |_, last| last),
            job.remote,
        )
    }
}

impl Job<'_> {
    fn change(&mut self, file: &File, plan: &Plan) -> Result<(), Failure> {
        say(file_title(&file.found));
        if plan.steps.is_empty() {
            say("  no servers");
        }
        let changes = plan.steps.iter().filter(|step| step.is_change()).count();
        let may_object = self.direction == Direction::Wrap || self.setup.is_foreign(file);
        if let Some(objection) = (changes > 0 && may_object).then(|| file.objection()).flatten() {
            say(format!("  left alone: {objection}; name it to change it"));
            self.left_alone += changes;
            return Ok(());
        }
        plan.steps.iter().for_each(|step| self.show(step));
        if changes > 0 && !self.dry_run {
            let (files, written) =
                (self.state.client_files(), self.setup.names_written(file, plan));
            let backup = files.replace(&file.found.path, file.config.text(), &plan.text, written);
            let backup = backup.inspect_err(|_| say("  not written")).map_err(Failure::unable)?;
            say(format!("  backup: {}", backup.display()));
        }
        let undone =
            plan.steps.iter().filter(|it| it.is_change() && it.undone_for.is_some()).count();
        self.changed += changes - undone;
        self.undone += undone;
        Ok(())
    }

    fn show(&mut self, step: &EntryPlan) {
        let (before, title) = (&step.before, server_title(&step.before));
        if step.outcome().proxy.as_ref().is_some_and(|proxy| proxy.is_remote) {
            self.remote.push(step.outcome().clone());
        }
        match &step.after {
            Ok(after) if step.is_change() => {
                let undone =
                    step.undone_for.as_ref().map(|reason| format!(": unwrapped: {reason}"));
                say(format!("  {title}{}", undone.unwrap_or_default()));
                say(format!("    - {}", command_line(before)));
                say(format!("    + {}", command_line(after)));
            }
            Ok(_) if before.proxy.is_some() => say(format!("  {title}: already wrapped")),
            Ok(_) => say(format!("  {title}: not wrapped")),
            Err(reason) => {
                say(format!("  {title}: left alone: {reason}"));
                self.left_alone += 1;
            }
        }
    }

    fn conclude(&self, guard: &Guard) {
        let verb = match (self.direction, self.dry_run) {
            (Direction::Wrap, false) => "Wrapped",
            (Direction::Wrap, true) => "Would wrap",
            (Direction::Unwrap, false) => "Unwrapped",
            (Direction::Unwrap, true) => "Would unwrap",
        };
        let mut line = format!("{verb} {}", counted(self.changed, "server"));
        let undo = if self.dry_run { "unwrap" } else { "unwrapped" };
        line.extend((self.undone > 0).then(|| format!(", {undo} {}", self.undone)));
        line.extend((self.left_alone > 0).then(|| format!(", left {} alone", self.left_alone)));
        say(line + ".");
        if self.changed + self.undone == 0 || self.dry_run {
            return;
        }
        say("Restart your clients to use the change.");
        if self.direction == Direction::Wrap && self.changed > 0 && guard.program_is_short_lived() {
            warn(format!(
                "the servers now need {}, which is in a build or temporary folder; \
                 install agentsan, then unwrap and wrap again",
                guard.program
            ));
        }
    }
}

fn shell_word(word: &str) -> String {
    let plain = !word.is_empty() && !word.contains(char::is_whitespace);
    if plain { word.to_owned() } else { format!("'{word}'") }
}

fn command_line(server: &Listed) -> String {
    let line = server.launch.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
    agentsan_sanitizers::redact(&line).into_owned()
}
