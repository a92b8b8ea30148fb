//! `wrap --confine`: finds the servers that list the same tools confined as unconfined.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::text::{clipped, counted};
use agentsan_sanitizers::message::CONFINEMENT;
use agentsan_sanitizers::redact;
use agentsan_seedbank::Log;
use agentsan_servers::clients::{EntryName, Guard, Listed, Plan, Setup, filled_in};

use super::screen::{say, server_title};
use super::tool_list;

const AT_ONCE: usize = 4;
const MOST_SHOWN: usize = 8;

/// A dry run starts nothing, and takes every server that would be tried. `only` may be empty.
pub fn confinable(
    setup: &Setup,
    plans: &[Plan],
    only: &BTreeSet<String>,
    guard: &Guard,
    is_dry_run: bool,
) -> Vec<EntryName> {
    let files = setup
        .files
        .iter()
        .zip(plans)
        .filter(|(file, _)| file.is_shown && file.objection().is_none());
    let mut candidates = Vec::new();
    for (file, step) in
        files.flat_map(|(file, plan)| plan.steps.iter().map(move |step| (file, step)))
    {
        let entry = step.outcome();
        let is_ours = step.is_change() || setup.wrote(file, entry);
        let is_chosen = only.is_empty() || only.contains(&entry.name);
        if is_ours
            && is_chosen
            && entry.proxy.as_ref().is_some_and(|it| !it.is_remote && !it.is_confined)
        {
            let (project, name) = (entry.project.clone(), entry.name.clone());
            candidates.push((entry, EntryName { file: file.found.path.clone(), project, name }));
        }
    }
    if !candidates.is_empty() {
        let verb = if is_dry_run { "Would try" } else { "Trying" };
        say(format!(
            "{verb} {}, unconfined and then confined:",
            counted(candidates.len(), "local server")
        ));
    }
    let mut confined = Vec::new();
    for batch in candidates.chunks(AT_ONCE) {
        std::thread::scope(|scope| {
            let trials: Vec<_> = batch
                .iter()
                .map(|(entry, _)| scope.spawn(|| try_out(entry, guard, is_dry_run)))
                .collect();
            for ((entry, name), trial) in batch.iter().zip(trials) {
                match trial.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                    Ok(outcome) => {
                        say(format!("  {}: {outcome}", server_title(entry)));
                        confined.push(name.clone());
                    }
                    Err(lines) => {
                        say(format!("  {}: stays unconfined: {}", server_title(entry), lines[0]));
                        lines[1..].iter().for_each(|line| say(format!("    {line}")));
                    }
                }
            }
        });
    }
    if !confined.is_empty() {
        say("A confined server has a home of its own, and can't see what it saved before. \
             To keep such a file in use, name it in the server's entry.");
    }
    confined
}

/// An error has the reason, and then its details.
fn try_out(entry: &Listed, guard: &Guard, is_dry_run: bool) -> Result<String, Vec<String>> {
    let server = entry.launch.iter().skip_while(|word| *word != "--").nth(1);
    let program = server.and_then(|it| Path::new(it).file_name()?.to_str()).unwrap_or_default();
    if PRODUCTS.launch_elsewhere.has(program) {
        return Err(vec![format!("`{program}` starts it in a container or on another machine")]);
    } else if entry.is_turned_off() {
        return Err(vec!["it is turned off, so it can't be tried".into()]);
    } else if is_dry_run {
        return Ok("confined, if it lists the same tools".into());
    }
    let plain = Start::of(entry, guard, &[]).map_err(|cause| vec![cause.to_string()])?;
    let expected = plain.tools.map_err(|cause| {
        Vec::from_iter([format!("even unconfined, it {cause}")].into_iter().chain(plain.last_words))
    })?;
    let Start { tools, needs, last_words } =
        Start::of(entry, guard, &["--confine"]).map_err(|cause| vec![cause.to_string()])?;
    let reason = match tools {
        Ok(tools) if tools == expected => {
            return Ok(format!("confined, with the same {}", counted(tools.len(), "tool")));
        }
        Ok(tools) => {
            let differing: Vec<_> = tools
                .symmetric_difference(&expected)
                .take(MOST_SHOWN)
                .map(|it| clipped(it, 60))
                .collect();
            format!(
                "confined, it lists {} in place of {}: {}",
                tools.len(),
                counted(expected.len(), "tool"),
                differing.join(", ")
            )
        }
        Err(cause) => format!("confined, it {cause}"),
    };
    Err([reason].into_iter().chain(needs).chain(last_words).collect())
}

struct Start {
    tools: Result<BTreeSet<String>, String>,
    /// Each denial, with the way to lift it.
    needs: Vec<String>,
    last_words: Option<String>,
}

impl Start {
    fn of(entry: &Listed, guard: &Guard, flags: &[&str]) -> anyhow::Result<Self> {
        let scratch = tempfile::tempdir()?;
        let (log, errors) =
            (Log::at(scratch.path().join("log.jsonl")), scratch.path().join("stderr"));
        let words: Vec<_> = entry.launch.iter().map(|word| filled_in(word)).collect();
        let (own, server) =
            words.split_at(words.iter().position(|it| it == "--").unwrap_or(words.len()));
        let mut proxy = Command::new(&guard.program);
        proxy.args(&own[1..]).args(flags).arg("--log").arg(log.path()).args(server);
        proxy.envs(entry.variables()).env("AGENTSAN_NOTIFY", "off").stderr(File::create(&errors)?);
        entry.folder().map(|folder| proxy.current_dir(folder));
        let tools = tool_list::of(&mut proxy);

        let tallies = log.tallies(drop)?.into_iter().map(|tally| tally.latest);
        let denials: Vec<_> =
            tallies.filter(|it| it.finding.rule == CONFINEMENT.name).take(MOST_SHOWN).collect();
        // `agentsan allow` finds a denial in the user's own log.
        let state = guard.state.clone().map_or_else(agentsan_seedbank::State::of_user, |it| {
            Ok(agentsan_seedbank::State::at(it))
        })?;
        if !denials.is_empty() {
            state.log().create()?;
        }
        denials.iter().try_for_each(|entry| state.log().append(entry))?;
        let needs = denials.iter().map(|it| {
            format!("it needed to {}: agentsan allow {}", it.finding.resource.shown, it.finding.id)
        });
        let errors = String::from_utf8_lossy(&std::fs::read(errors)?).into_owned();
        let lines = || {
            errors
                .lines()
                .filter(|line| !line.trim().is_empty() && !line.contains("agentsan blocked"))
        };
        let last_words =
            lines().rfind(|line| line.to_lowercase().contains("error")).or(lines().next_back());
        let last_words = last_words
            .filter(|_| tools.is_err())
            .map(|line| format!("it said: {}", clipped(&redact(line.trim()), 300)));
        Ok(Self { tools, needs: needs.collect(), last_words })
    }
}
