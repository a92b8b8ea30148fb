//! `wrap --confine`: decides each server's grant, and confines those that work with it.

use std::collections::BTreeSet;
use std::path::Path;

use agentsan_clients::{EntryName, EntryPlan, File, Guard, Listed, Plan, Setup};
use agentsan_evidence::Tool;
use agentsan_evidence::confinement::{Decided, Need};
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::text::{clipped, counted};
use agentsan_servers::Config;
use agentsan_state::State;

use super::screen::{say, server_title};
use super::trial_start::Start;
use crate::proxy::confinement::{self, Habits, Watched};
use crate::proxy::{Asked, Preview};

const AT_ONCE: usize = 4;
const MOST_SHOWN: usize = 8;

pub struct Trials<'a> {
    pub guard: &'a Guard,
    pub config: &'a Config,
    pub state: &'a State,
    /// Starts nothing, and takes every server that would be tried.
    pub is_dry_run: bool,
}

/// What became of a server, and then the details.
struct Verdict {
    is_confined: bool,
    lines: Vec<String>,
}

impl Trials<'_> {
    /// Unless `wants_all`, only a new server whose neighbours are confined is tried. `only` may be empty.
    pub fn confinable(
        &self,
        setup: &Setup,
        plans: &[Plan],
        only: &BTreeSet<String>,
        wants_all: bool,
    ) -> Vec<EntryName> {
        let files =
            setup.files.iter().zip(plans).filter(|(it, _)| it.is_shown && it.objection().is_none());
        let steps = files.flat_map(|(file, plan)| plan.steps.iter().map(move |step| (file, step)));
        let is_ours = |(file, step): &(&File, &EntryPlan)| {
            let entry = step.outcome();
            (step.is_change() || setup.wrote(file, entry))
                && entry.proxy.as_ref().is_some_and(|it| !it.is_remote)
        };
        let steps: Vec<_> = steps.filter(is_ours).collect();
        let has_confined_neighbours = |file: &File| {
            let wrapped = || steps.iter().filter(|(_, step)| step.before.proxy.is_some());
            let is_near = |it: &&(&File, &EntryPlan)| it.0.found.path == file.found.path;
            let is_alone = !wrapped().any(|it| is_near(&it));
            wrapped()
                .filter(|it| is_alone || is_near(it))
                .any(|(_, step)| is_confined(&step.before))
        };
        let (mut confined, mut candidates) = (Vec::new(), Vec::new());
        for (file, step) in &steps {
            let entry = step.outcome();
            let (project, name) = (entry.project.clone(), entry.name.clone());
            let name =
                EntryName { file: file.found.path.clone(), project, name, kept: kept_by(entry) };
            let is_chosen = only.is_empty() || only.contains(&entry.name);
            if is_confined(entry) {
                candidates.extend(self.lacks_grant(entry).then(|| (entry, name.clone())));
                confined.push(name);
            } else if is_chosen
                && (wants_all || step.before.proxy.is_none() && has_confined_neighbours(file))
            {
                candidates.push((entry, name));
            }
        }
        if !candidates.is_empty() {
            let verb = if self.is_dry_run { "Would try" } else { "Trying" };
            say(format!(
                "{verb} {}, to confine each that works that way:",
                counted(candidates.len(), "local server")
            ));
        }
        for batch in candidates.chunks(AT_ONCE) {
            std::thread::scope(|scope| {
                let try_out =
                    |(entry, name): &'_ (&Listed, EntryName)| self.try_out(entry, &name.kept);
                let trials =
                    Vec::from_iter(batch.iter().map(|it| scope.spawn(move || try_out(it))));
                for ((entry, name), trial) in batch.iter().zip(trials) {
                    let verdict =
                        trial.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                    let Verdict { is_confined: passes, lines } =
                        verdict.unwrap_or_else(|cause| Verdict::against(cause.to_string()));
                    let state = match (passes, is_confined(entry)) {
                        (true, _) => "",
                        (false, true) => "stays confined, but: ",
                        (false, false) => "stays unconfined: ",
                    };
                    say(format!("  {}: {state}{}", server_title(entry), lines[0]));
                    lines[1..].iter().for_each(|line| say(format!("    {line}")));
                    confined.extend(passes.then(|| name.clone()));
                }
            });
        }
        confined
    }

    fn lacks_grant(&self, entry: &Listed) -> bool {
        let held = Preview::of(entry, self.config).and_then(|it| it.held(entry, self.state));
        held.is_ok_and(|it| it.is_some_and(|it| it.works_on_files.is_none()))
    }

    fn try_out(&self, entry: &Listed, kept: &[String]) -> anyhow::Result<Verdict> {
        let server = entry.launch.iter().skip_while(|word| *word != "--").nth(1);
        let program = server.and_then(|it| Path::new(it).file_name()?.to_str()).unwrap_or_default();
        if PRODUCTS.launch_elsewhere.has(program) {
            return Ok(Verdict::against(format!(
                "`{program}` starts it in a container or on another machine"
            )));
        } else if entry.is_turned_off() {
            return Ok(Verdict::against("it is turned off, so it can't be tried".into()));
        } else if self.is_dry_run {
            return Ok(Verdict {
                is_confined: true,
                lines: vec!["confined, if it lists the same tools".into()],
            });
        }
        confinement::require_machine()?;
        let preview = Preview::of(entry, self.config)?;
        let asked = || {
            let asked = preview.asked(entry, self.state)?;
            anyhow::Ok(Asked { kept: [&asked.kept, kept].concat(), ..asked })
        };
        let confine = (!is_confined(entry)).then_some("--confine");
        let flags = Vec::from_iter(
            confine.into_iter().chain(kept.iter().flat_map(|it| ["--keep-env", it])),
        );
        let start_confined = || Start::of(entry, self.guard, &flags, |_| Ok(())).map(|it| it.0);
        let has_roots = !preview.roots.is_empty();
        if is_confined(entry) {
            let start = start_confined()?;
            let Ok(tools) = &start.tools else { return Ok(Verdict::of_failure("confined", start)) };
            let granted = grants(&confinement::decide_by_tools(asked()?, tools)?, kept, has_roots);
            return Ok(Verdict {
                is_confined: true,
                lines: [vec!["confined as before".into()], granted].concat(),
            });
        }

        let (plain, watched) = Start::of(entry, self.guard, &[], Watched::start)?;
        let Ok(expected) = &plain.tools else {
            return Ok(Verdict::of_failure("even unconfined", plain));
        };
        let Habits { decided, documents, saved } = watched.decide(asked()?, expected)?;
        let start = start_confined()?;
        let Ok(tools) = &start.tools else { return Ok(Verdict::of_failure("confined", start)) };
        let (tools, expected) = (names(tools), names(expected));
        let mut verdict = if tools != expected {
            let differing =
                tools.symmetric_difference(&expected).take(MOST_SHOWN).map(|it| clipped(it, 60));
            Verdict::against(format!(
                "confined, it lists {} in place of {}: {}",
                tools.len(),
                counted(expected.len(), "tool"),
                Vec::from_iter(differing).join(", ")
            ))
        } else if let Some(document) = documents.first() {
            Verdict::against(format!(
                "at its start it reads {}. To confine it with that, name the file in its entry",
                document.subject()
            ))
        } else {
            let first = format!("confined, with the same {}", counted(tools.len(), "tool"));
            let copied = saved
                .carry_over()?
                .into_iter()
                .map(|it| format!("it goes on with a copy of {}", it.display()));
            let lines = [first].into_iter().chain(grants(&decided, kept, has_roots)).chain(copied);
            Verdict { is_confined: true, lines: lines.collect() }
        };
        verdict.lines.extend(start.needs);
        Ok(verdict)
    }
}

impl Verdict {
    fn against(reason: String) -> Self {
        Self { is_confined: false, lines: vec![reason] }
    }

    fn of_failure(how: &str, start: Start) -> Self {
        let reason = format!("{how}, it {}", start.tools.err().unwrap_or_default());
        Self {
            is_confined: false,
            lines: [reason].into_iter().chain(start.needs).chain(start.last_words).collect(),
        }
    }
}

fn is_confined(entry: &Listed) -> bool {
    entry.proxy.as_ref().is_some_and(|it| it.is_confined)
}

/// Behind a web proxy, a server could reach nothing without it.
fn kept_by(entry: &Listed) -> Vec<String> {
    let ours = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let proxies = ours.filter(|it| PRODUCTS.confinement.web_proxy_variables.has(it));
    let mut names = entry.variable_names();
    names.extend(proxies);
    names.into_iter().collect()
}

fn names(tools: &[Tool]) -> BTreeSet<&str> {
    tools.iter().map(Tool::name).collect()
}

/// What a server gets that its entry does not show, in lines.
fn grants(decided: &Decided, kept: &[String], has_roots: bool) -> Vec<String> {
    let project = (decided.works_on_files && !has_roots)
        .then(|| "it works on the project that it is started in".into());
    let needs = (decided.write.iter().cloned().map(Need::Write))
        .chain(decided.read.iter().cloned().map(Need::Read))
        .chain(decided.services.iter().cloned().map(Need::Connect));
    let variables = (!kept.is_empty()).then(|| format!("it gets {}", kept.join(", ")));
    project
        .into_iter()
        .chain(needs.map(|it| format!("as at its start, it may {it}")))
        .chain(variables)
        .collect()
}
