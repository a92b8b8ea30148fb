//! Scans the affected and the fixed release of each published flaw in a table.
//!
//! `cargo bench --bench advisories -- TABLE.tsv [--seeds N] [--time SECONDS] [--binary FILE] [ADVISORY]...`
//! Exits 1 if a flaw is missed, or is still reported on its fixed release.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::Instant;

use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::{Finding, Grade};
use agentsan_fixtures::advisories::Row;
use agentsan_test_programs::{checkout, npm, pypi};
use clap::Parser;
use rustix::process::{Pid, Signal, kill_process};

#[derive(Parser)]
struct Flags {
    table: PathBuf,
    /// Only these rows
    advisories: Vec<String>,
    #[arg(long, default_value_t = 3)]
    seeds: u32,
    /// The budget of each scan, in seconds
    #[arg(long, default_value_t = 60)]
    time: u64,
    /// Another build of agentsan, to compare with
    #[arg(long, default_value = env!("CARGO_BIN_EXE_agentsan"))]
    binary: PathBuf,
    /// Scan only the affected releases
    #[arg(long)]
    affected: bool,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let flags = Flags::parse();
    let mut rows = agentsan_fixtures::advisories::read(&flags.table);
    rows.retain(|row| flags.advisories.is_empty() || flags.advisories.contains(&row.advisory));
    assert!(!rows.is_empty(), "no row has that advisory");

    println!(
        "{:<34} {:<7} {:>8}  {:<7} {:<14} seconds for each seed",
        "advisory", "result", "median s", "config", "fixed release"
    );
    let mut fixed_scans: HashMap<String, ScanReport> = HashMap::new();
    let mut passed = 0;
    for row in &rows {
        let mut times: Vec<f64> =
            (1..=flags.seeds).map(|seed| scan(row, &row.affected, seed, &flags, true).1).collect();
        let each = format!("{times:.1?}");
        times.sort_by(f64::total_cmp);
        let median = times[times.len() / 2];
        let is_found = median <= flags.time as f64;

        let release = format!("{} {}", row.package, row.fixed);
        let fixed = (!row.fixed.is_empty() && !flags.affected).then(|| {
            &*fixed_scans
                .entry(release)
                .or_insert_with(|| scan(row, &row.fixed, 1, &flags, false).0)
        });
        let remains = fixed
            .is_some_and(|report| report.findings.iter().any(|finding| row.is_shown_by(finding)));
        println!(
            "{:<34} {:<7} {median:>8.1}  {:<7} {:<14} {each}",
            row.advisory,
            if is_found { "found" } else { "MISSED" },
            if is_configured(row) { "yes" } else { "no" },
            fixed.map_or("none", |_| if remains { "STILL THERE" } else { "gone" }),
        );
        passed += usize::from(is_found && !remains);
    }

    println!("\n{passed} of {} found, and gone once fixed", rows.len());
    println!(
        "\nViolations on fixed releases. Each is a false alarm, or a flaw that the fix did not cover:"
    );
    let violations = fixed_scans.iter().flat_map(|(release, report)| {
        let violations = report.findings.iter().filter(|finding| finding.grade == Grade::Violation);
        violations.map(move |it| {
            format!(
                "  {release}: {} ({}) in {} {}: {}",
                it.rule,
                it.technique,
                it.tool,
                it.argument,
                it.evidence.first().map_or("", |it| &it.detail)
            )
        })
    });
    let violations: BTreeSet<String> = violations.collect();
    violations.iter().for_each(|line| println!("{}", agentsan_evidence::text::printable(line)));
    println!("  {} in all", violations.len());
    if passed == rows.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn config() -> PathBuf {
    checkout().join("benches/advisories/agentsan.toml")
}

fn is_configured(row: &Row) -> bool {
    let config =
        agentsan_servers::Config::read(&config(), &[]).expect("the benchmark's config is valid");
    config.servers.contains_key(&row.name)
}

/// The report, and the seconds from the command's start until it confirmed the row's flaw.
fn scan(row: &Row, version: &str, seed: u32, flags: &Flags, stop_early: bool) -> (ScanReport, f64) {
    let bin = match row.package.starts_with("npm:") {
        true => npm(&[&format!("{}@{version}", row.name)]).join(".bin"),
        false => {
            let release = format!("{}=={version}", row.name);
            pypi(
                &[release.as_str()]
                    .into_iter()
                    .chain(row.also_install.split_whitespace())
                    .collect::<Vec<_>>(),
            )
        }
    };
    let out = tempfile::tempdir().expect("make a folder for findings");
    let mut words = row.command.split_whitespace();
    let mut command = Command::new(&flags.binary);
    command
        .args([
            "scan",
            "--format=json",
            &format!("--time={}s", flags.time),
            &format!("--seed={seed}"),
            "--out",
        ])
        .arg(out.path());
    command.arg("--config").arg(config()).args(is_configured(row).then_some(&row.name));
    command.args(row.env.split_whitespace().flat_map(|variable| ["--env", variable]));
    command.arg("--").arg(bin.join(words.next().expect("a command"))).args(words);
    command.env("XDG_STATE_HOME", out.path()).current_dir(config().parent().expect("a folder"));

    let began = Instant::now();
    let mut child = command
        .stdout(Stdio::from(
            std::fs::File::create(out.path().join("report")).expect("make the report"),
        ))
        .stderr(Stdio::piped())
        .spawn()
        .expect("start agentsan");
    let mut found_after = f64::INFINITY;
    for line in BufReader::new(child.stderr.take().expect("piped")).lines().map_while(Result::ok) {
        if !line.starts_with("found ")
            && !line.contains("tools succeeded")
            && !line.contains("interrupted")
        {
            eprintln!("{} {version}: {line}", row.name);
        } else if found_after.is_infinite()
            && saved_findings(out.path()).any(|finding| row.is_shown_by(&finding))
        {
            found_after = began.elapsed().as_secs_f64();
            if stop_early {
                kill_process(Pid::from_child(&child), Signal::INT).expect("stop the scan");
            }
        }
    }
    child.wait().expect("wait for agentsan");
    let report = std::fs::read(out.path().join("report")).expect("read the report");
    (
        serde_json::from_slice(&report)
            .unwrap_or_else(|_| panic!("{} {version} could not be scanned", row.name)),
        found_after,
    )
}

fn saved_findings(out: &Path) -> impl Iterator<Item = Finding> {
    let files = std::fs::read_dir(out.join("findings")).into_iter().flatten().flatten();
    files.filter_map(|file| agentsan_seedbank::Reproducer::read(&file.path()).ok()??.finding)
}
