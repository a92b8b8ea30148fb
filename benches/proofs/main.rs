//! Scans each affected release in a table, and then guards it with the lock file of that scan.
//!
//! `cargo bench --bench proofs -- TABLE.tsv [--seed N] [ADVISORY]...`
//! The proxy and the server both run inside the sandbox. Exits 1 if the proxy lets the reproducer
//! or a variant of it through, or blocks a call with no probe that works without the lock file.

mod variants;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use agentsan_evidence::{Input, Launch};
use agentsan_fixtures::advisories::Row;
use agentsan_harness::Subject;
use agentsan_harness::driver::Timeouts;
use agentsan_harness::launch::Options;
use agentsan_harness::{Error, discovery};
use agentsan_sanitizers::fuzzing::Outcome;
use agentsan_seedbank::Reproducer;
use agentsan_test_programs::{checkout, npm, pypi};
use clap::Parser;
use rustix::process::{Pid, Signal, kill_process};

const AGENTSAN: &str = env!("CARGO_BIN_EXE_agentsan");
const BLOCKED: &str = "agentsan blocked this";
const MOST_HONEST_INPUTS: usize = 40;

#[derive(Parser)]
struct Flags {
    table: PathBuf,
    /// Only these rows
    advisories: Vec<String>,
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    agentsan_scan::run_helper_if_asked();
    let Flags { table, advisories: wanted, seed, .. } = Flags::parse();
    let mut rows = agentsan_fixtures::advisories::read(&table);
    rows.retain(|row| wanted.is_empty() || wanted.contains(&row.advisory));
    assert!(!rows.is_empty(), "no row has that advisory");

    println!(
        "{:<34} {:<13} {:<17} honest calls passed",
        "advisory", "reproducer", "variants blocked"
    );
    let failures = rows.iter().filter(|row| {
        let out = tempfile::tempdir().expect("make a folder for the scan");
        match scan(row, seed, out.path()) {
            Some(reproducer) => !guard(row, reproducer, out.path()),
            None => {
                println!("{:<34} not found by the scan", row.advisory);
                false
            }
        }
    });
    if failures.count() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// In a folder of its own, which the sandbox is shown.
fn lock_file(out: &Path) -> PathBuf {
    out.join("lock/agentsan.lock")
}

fn scan(row: &Row, seed: u32, out: &Path) -> Option<Reproducer> {
    let bin = if row.package.starts_with("npm:") {
        npm(&[&format!("{}@{}", row.name, row.affected)]).join(".bin")
    } else {
        let release = format!("{}=={}", row.name, row.affected);
        pypi(&Vec::from_iter([&*release].into_iter().chain(row.also_install.split_whitespace())))
    };
    let folder = checkout().join("benches/advisories");
    let config = agentsan_servers::Config::read(&folder.join("agentsan.toml"), &[]);
    let is_configured = config.expect("the config is valid").servers.contains_key(&row.name);
    let mut words = row.command.split_whitespace();
    fs::create_dir(out.join("lock")).expect("make a folder for the lock file");

    let mut scan = Command::new(AGENTSAN);
    scan.args(["scan", &format!("--seed={seed}"), "--time=180s", "--out"])
        .arg(out)
        .arg("--lock")
        .arg(lock_file(out));
    scan.args(is_configured.then_some(&row.name));
    scan.args(row.env.split_whitespace().flat_map(|variable| ["--env", variable]));
    scan.arg("--").arg(bin.join(words.next().expect("a command"))).args(words);
    scan.current_dir(folder).env("XDG_STATE_HOME", out).stdout(Stdio::null()).stderr(Stdio::null());
    let mut scan = scan.spawn().expect("start agentsan");
    loop {
        let has_ended = scan.try_wait().expect("wait for agentsan").is_some();
        let proofs = agentsan_seedbank::LockFile::at(lock_file(out)).read().unwrap_or_default();
        let proof = proofs.iter().find(|proof| row.is_shown_by(&proof.finding));
        if proof.is_some() && !has_ended {
            kill_process(Pid::from_child(&scan), Signal::INT).expect("stop the scan");
            scan.wait().expect("wait for agentsan");
        }
        if proof.is_none() && has_ended {
            let files = fs::read_dir(out.join("findings")).expect("the scan ran").flatten();
            let mut found = files.filter_map(|file| Reproducer::read(&file.path()).ok()??.finding);
            assert!(!found.any(|it| row.is_shown_by(&it)), "{}: found, but no proof", row.advisory);
        }
        if proof.is_some() || has_ended {
            let file = out.join(format!("findings/{}.json", proof?.finding.id));
            return Reproducer::read(&file).expect("read the reproducer");
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Prints the row's line, and gives whether all is well.
fn guard(row: &Row, reproducer: Reproducer, out: &Path) -> bool {
    let server = reproducer.server.expect("a scan's reproducer names its server");
    let replies_with = |lock: &Path, inputs: &[Input]| replies(row, &server, lock, inputs);
    let attack: Input = serde_json::from_value(reproducer.input).expect("a stored input");
    let (at, probe) = attack.probe().expect("a reproducer has a probe");
    let with = |value: &str| {
        let mut input = attack.clone();
        input.steps.truncate(at + 1);
        input.steps[at].set(&probe.argument, value.into());
        input
    };
    let variants: Vec<Input> = variants::of(probe).iter().map(|value| with(value)).collect();
    let honest = [vec![with(&probe.honest)], honest_inputs(out, attack.steps[at].name())].concat();

    let inputs = [vec![attack.clone()], variants.clone(), honest.clone()].concat();
    let replies = replies_with(&lock_file(out), &inputs);
    let (of_attacks, of_honest) = replies.split_at(1 + variants.len());
    let is_blocked = |steps: &Vec<Outcome>| steps.get(at).is_some_and(is_refusal);

    let is_stopped = is_blocked(&of_attacks[0]);
    let is_decidable = variants::is_decidable(&attack);
    let blocked = of_attacks[1..].iter().filter(|it| is_blocked(it)).count();
    let calls = of_honest.iter().flatten().count();
    let refused: Vec<_> = of_honest.iter().flatten().filter(|it| is_refusal(it)).collect();
    // The fuzzer also makes calls that no user means, such as a write to a read-only tool.
    let unproven = (!refused.is_empty())
        .then(|| replies_with(&lock_file(out).with_file_name("none"), &honest));
    let pairs = of_honest
        .iter()
        .zip(unproven.iter().flatten())
        .flat_map(|(with, without)| with.iter().zip(without));
    let worked = pairs.filter(|(with, without)| is_refusal(with) && without.succeeded()).count();
    println!(
        "{:<34} {:<13} {:<17} {} of {calls}; {worked} of the rest work with no lock file",
        row.advisory,
        if is_stopped {
            "blocked"
        } else if is_decidable {
            "PASSED"
        } else {
            "undecidable"
        },
        format!("{blocked} of {}", variants.len()),
        calls - refused.len(),
    );
    for (variant, _) in variants.iter().zip(&of_attacks[1..]).filter(|it| !is_blocked(it.1)) {
        println!("  passed: {}", variant.steps[at].arguments());
    }
    refused.iter().for_each(|it| println!("  {}", agentsan_evidence::text::printable(&it.reply)));
    (is_stopped || !is_decidable) && blocked == variants.len() && worked == 0
}

fn is_refusal(outcome: &Outcome) -> bool {
    outcome.reply.contains(BLOCKED)
}

fn replies(row: &Row, server: &Launch, lock: &Path, inputs: &[Input]) -> Vec<Vec<Outcome>> {
    let proxy = [AGENTSAN, "proxy", "--mode=block", "--lock", &lock.to_string_lossy(), "--"]
        .map(String::from);
    let mut launch = Launch { command: [&proxy[..], &server.command].concat(), ..server.clone() };
    launch.mounts.extend(lock.parent().map(Path::to_owned));
    // A reproducer has its keys redacted.
    let variables = row.env.split_whitespace().filter_map(|variable| variable.split_once('='));
    launch.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    let stored: Vec<_> = inputs.iter().map(|it| serde_json::to_string(it).expect("JSON")).collect();
    let replies = outcomes_of(&Subject { launch, ..Subject::default() }, &stored);
    replies.unwrap_or_else(|error| panic!("{}: {error}", row.advisory))
}

/// The inputs with no probe that the scan kept, those that call `tool` first.
fn honest_inputs(out: &Path, tool: &str) -> Vec<Input> {
    let files = fs::read_dir(out.join("corpus")).expect("read the corpus").flatten();
    let inputs = files.filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok());
    let mut honest: Vec<Input> = inputs.filter(|input: &Input| input.probe().is_none()).collect();
    honest.sort_by_key(|input| input.steps.iter().all(|step| step.name() != tool));
    honest.truncate(MOST_HONEST_INPUTS);
    honest
}

/// For each input in its stored form, the outcome of each of its steps. Nothing is judged.
fn outcomes_of(subject: &Subject, inputs: &[String]) -> Result<Vec<Vec<Outcome>>, Error> {
    let mut driver = discovery::connect(subject, Options::AS_SHIPPED)?;
    let runs = inputs.iter().map(|stored| driver.run(&driver.read(stored)?, Timeouts::CAREFUL));
    runs.map(|runs| Ok(runs?.into_iter().map(|run| run.outcome).collect())).collect()
}
