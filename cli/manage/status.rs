//! `agentsan status`.

use std::path::PathBuf;
use std::process::ExitCode;

use agentsan_evidence::confinement::ANY;
use agentsan_evidence::text::counted;
use agentsan_servers::Config;

use super::format::Format;
use super::screen::{finding_title, say, time, warn};
use super::survey::{FlaggedFinding, ServerStatus, Survey, TeamPolicy};
use crate::exit::Failure;
use crate::proxy::Held;

const MOST_FINDINGS_SHOWN: usize = 20;
const MOST_GRANTS_SHOWN: usize = 12;
const MOST_DIFF_LINES: usize = 6;

pub fn run(format: Format, check: bool, survey: &Survey) -> Result<ExitCode, Failure> {
    let code = ExitCode::from(u8::from(check && !survey.unmet.is_empty()));
    if format == Format::Json {
        let json = serde_json::to_string_pretty(survey).map_err(Failure::unable)?;
        // A closed pipe is the reader's choice.
        let _ = std::io::Write::write_all(&mut std::io::stdout(), (json + "\n").as_bytes());
        return Ok(code);
    }
    for file in survey.servers.chunk_by(|a, b| a.file == b.file) {
        say(&file[0].file_title);
        file.iter().for_each(show_server);
    }
    let guarded = survey.servers.iter().filter(|server| server.guarded).count();
    say(format!("Guarded: {guarded} of {}.", counted(survey.servers.len(), "server")));
    if guarded < survey.servers.len() {
        say("For the others, see docs/troubleshooting.md#not-guarded");
    }
    let confined = survey.servers.iter().filter(|server| server.confinement.is_some()).count();
    if confined > 0 {
        say(format!("Confined: {confined} of {}.", counted(survey.servers.len(), "server")));
    }
    for tools in &survey.own_tools {
        let reason = tools.reason.as_deref().unwrap_or_default();
        let state = tools
            .mode
            .map_or(format!("not guarded: {reason}"), |it| format!("guarded ({it} mode)"));
        say(format!("{}'s own tools: {state}", tools.client));
    }
    show_policy(&survey.policy);
    for problem in &survey.problems {
        say(format!("Problem: {problem}"));
    }
    survey.warnings.iter().for_each(warn);
    show_changes(survey);
    show_findings(survey);
    if check {
        survey.unmet.iter().for_each(|unmet| say(format!("Check failed: {unmet}")));
    }
    Ok(code)
}

fn show_policy(policy: &TeamPolicy) {
    if *policy == TeamPolicy::default() {
        return;
    }
    say(format!("The policy in {}:", Config::system_path().display()));
    policy.mode.iter().for_each(|mode| say(format!("  requires at least {mode} mode")));
    for (what, is_required) in
        [("confinement", policy.require.confinement), ("hooks", policy.require.hooks)]
    {
        if is_required {
            say(format!("  requires {what}"));
        }
    }
    if let Some(servers) = &policy.require.servers {
        say(format!(
            "  permits only these servers: {}",
            if servers.is_empty() { "none".into() } else { servers.join(", ") }
        ));
    }
    for (what, denied) in [("paths", &policy.deny_paths), ("hosts", &policy.deny_hosts)] {
        if !denied.is_empty() {
            say(format!("  denies the {what}: {}", denied.join(", ")));
        }
    }
}

fn show_server(server: &ServerStatus) {
    let Some(mode) = server.mode.filter(|_| server.guarded) else {
        return say(format!(
            "  {}: {}",
            server.title,
            server.reason.as_deref().unwrap_or_default()
        ));
    };
    let tools = server.tools.map_or("no tools seen yet".into(), |count| counted(count, "tool"));
    let roots = match server.roots.is_empty() {
        true => "no roots of its own".to_owned(),
        false => format!("roots: {}", server.roots.join(", ")),
    };
    say(format!("  {}: guarded ({mode} mode, {tools}); {roots}", server.title));
    for ceiling in &server.ceilings {
        let folders = Vec::from_iter(ceiling.iter().map(|it| it.display().to_string()));
        say(format!("    your administrator keeps it within: {}", folders.join(", ")));
    }
    server.confinement.iter().for_each(|held| show_confinement(held, !server.roots.is_empty()));
}

fn show_confinement(held: &Held, has_roots: bool) {
    let listed = |entries: &[String], any: &str| {
        let mut shown: Vec<_> = entries.iter().map(|it| if it == ANY { any } else { it }).collect();
        if let Some(more @ 1..) = shown.len().checked_sub(MOST_GRANTS_SHOWN) {
            shown.truncate(MOST_GRANTS_SHOWN);
            return format!("{}, and {more} more", shown.join(", "));
        }
        if shown.is_empty() { "none".to_owned() } else { shown.join(", ") }
    };
    let places = |own: &str, paths: &[PathBuf]| {
        let paths = paths.iter().map(|it| it.display().to_string());
        listed(&Vec::from_iter([own.to_owned()].into_iter().chain(paths)), "")
    };
    let grant = held
        .profile
        .as_ref()
        .map_or("the default grant".into(), |it| format!("the profile {}", it.display()));
    say(format!("    confined by {} to {grant}", held.tier));
    let project = ", the project that it is started in";
    let project = if held.works_on_files == Some(true) && !has_roots { project } else { "" };
    say(format!("      writes: {}", places(&format!("a private home{project}"), &held.writes)));
    say(format!("      reads: {}", places("the system", &held.reads)));
    say(format!("      programs: {}", listed(&held.programs, "any that it can see")));
    say(format!("      hosts: {}", listed(&held.hosts, "any public one")));
    if !held.variables.is_empty() {
        say(format!("      variables: {}", listed(&held.variables, "")));
    }
    if !held.withheld.is_empty() {
        say(format!("      withheld until you run `agentsan wrap`: {}", held.withheld.join(", ")));
    }
    held.not_held.iter().for_each(|gap| say(format!("      not held: {gap}")));
}

fn show_changes(survey: &Survey) {
    for changes in survey.changes.chunk_by(|a, b| a.change.id == b.change.id) {
        let (server, id) = (&changes[0].server, &changes[0].change.id);
        say("");
        let next = match changes[0].can_be_accepted {
            true => format!("To accept: agentsan allow {id}"),
            false => "The system file sets `block`, so `agentsan allow` can't accept that.".into(),
        };
        say(format!("{server} changed {}. {next}", counted(changes.len(), "tool")));
        for change in changes.iter().map(|it| &it.change).take(MOST_FINDINGS_SHOWN) {
            say(format!("  {}", change.tool));
            change.diff.iter().take(MOST_DIFF_LINES).for_each(|line| say(format!("    {line}")));
            if change.diff.len() > MOST_DIFF_LINES {
                say("    `agentsan status --format json` has the rest");
            }
        }
        if changes.len() > MOST_FINDINGS_SHOWN {
            say(format!("  and {} more", changes.len() - MOST_FINDINGS_SHOWN));
        }
    }
}

fn show_findings(Survey { findings, allowances, voided_allowances, .. }: &Survey) {
    say("");
    say(match findings.len() {
        0 => "Nothing has been flagged.".to_owned(),
        count => format!("Flagged: {}. `agentsan log` has the details.", counted(count, "finding")),
    });
    for FlaggedFinding { latest, times, blocked, allowed } in
        findings.iter().take(MOST_FINDINGS_SHOWN)
    {
        let mut facts = vec![counted(*times, "time"), format!("last {}", time(latest))];
        facts.extend((*blocked > 0).then(|| format!("{blocked} blocked")));
        facts.extend(allowed.then(|| "now allowed".to_owned()));
        say(format!("  {} ({})", finding_title(latest), facts.join(", ")));
    }
    if findings.len() > MOST_FINDINGS_SHOWN {
        say(format!("  and {} more", findings.len() - MOST_FINDINGS_SHOWN));
    }
    if !allowances.is_empty() {
        say(format!("Allowed: {}", Vec::from_iter(allowances.iter().map(|it| &*it.id)).join(" ")));
    }
    for voided in voided_allowances {
        say(format!("Stored: {}, but {}", voided.allowance.id, voided.reason));
    }
}
