//! The record names the same files, programs and addresses as strace, each as often.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use agentsan_evidence::Action;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout};
use agentsan_fixtures::recorded::WORKSPACE;
use agentsan_test_programs::{run, web};

/// Calls that only look a name up, or name nothing that the workload chose.
const LOOK_UPS: [&str; 8] =
    ["newfstatat", "statx", "stat", "access", "faccessat2", "readlink", "statfs", "getcwd"];

/// Which calls a child's signal interrupts is chance, so only their restarts are compared.
const INTERRUPTED: i64 = -4;

/// (system call, resource) → how often.
type Tally = BTreeMap<(String, String), usize>;

/// The same file, whichever of the two workspaces and whichever link it was named by.
fn plain(desk: &Desk, name: &str) -> String {
    let own = desk.at("traced");
    let name = Path::new(name);
    let name = name.strip_prefix(WORKSPACE).or(name.strip_prefix(&own)).unwrap_or(name);
    let mut folders = name.ancestors().filter(|_| name.is_absolute());
    let real =
        folders.find_map(|it| Some(it.canonicalize().ok()?.join(name.strip_prefix(it).ok()?)));
    let real: PathBuf = real
        .unwrap_or_else(|| name.strip_prefix(".").unwrap_or(name).into())
        .components()
        .collect();
    let real = real.to_string_lossy();
    // Each run has its own process ids.
    real.strip_prefix("/proc/").map_or(real.to_string(), |rest| rest.replace(char::is_numeric, ""))
}

fn by_strace(desk: &Desk, command: &[&str]) -> Tally {
    let mut strace = desk.command("/usr/bin/strace");
    strace.args(["-f", "-qq", "-o", "../trace", "-e", "trace=%file,connect", "-e", "signal=none"]);
    strace.args(command).current_dir(desk.at("traced")).env_clear();
    run(strace.envs([("PATH", "/usr/bin"), ("HOME", "/"), ("SHELL", "/bin/sh"), ("LANG", "C")]));
    let mut tally = Tally::new();
    for line in whole_calls(&fs::read_to_string(desk.at("trace")).unwrap()) {
        let Some((call, arguments)) = line.split_once('(') else { continue };
        let quoted = arguments.split('"').skip(1).step_by(2);
        let resources: Vec<String> = match arguments.split_once("htons(") {
            _ if LOOK_UPS.contains(&call) || arguments.contains("= ? ERESTART") => continue,
            Some((_, port)) => {
                quoted.map(|ip| format!("{ip}:{}", port.split(')').next().unwrap())).collect()
            }
            None if call == "connect" => quoted.map(|path| format!("unix:{path}")).collect(),
            None => quoted
                .take(if call == "execve" { 1 } else { 2 })
                .map(|it| plain(desk, it))
                .collect(),
        };
        for resource in resources {
            *tally.entry((call.into(), resource)).or_default() += 1;
        }
    }
    tally
}

/// strace puts a call's result on a line of its own when another thread's call comes between.
fn whole_calls(trace: &str) -> Vec<String> {
    let (mut calls, mut latest) = (Vec::<String>::new(), BTreeMap::<&str, usize>::new());
    for (thread, text) in trace.lines().map(|line| line.split_once(' ').unwrap()) {
        match text.split_once("resumed>") {
            Some((_, result)) => calls[latest[thread]] += result,
            None => {
                latest.insert(thread, calls.len());
                calls.push(text.trim().into());
            }
        }
    }
    calls
}

fn by_agentsan(desk: &Desk, command: &[&str]) -> Tally {
    let flags = [
        "--allow-host=localhost",
        "--env=PATH=/usr/bin",
        "--env=SHELL=/bin/sh",
        "--env=LANG=C",
        "--",
    ];
    let recorded = desk.record(desk.runner(&flags).args(command));
    let mut tally = Tally::new();
    for event in
        recorded.events.iter().filter(|it| it.action != Action::Exit && it.result != INTERRUPTED)
    {
        *tally.entry((event.syscall.clone(), plain(desk, &event.resource))).or_default() += 1;
    }
    tally
}

fn assert_complete(desk: &Desk, command: &[&str], least_calls: usize) {
    Ran::from(desk.command("cp").args(["-r", "work", "traced"]).output().unwrap()).exits(0);
    let (traced, recorded) = (by_strace(desk, command), by_agentsan(desk, command));
    let only_in = |one: &Tally, other: &Tally| {
        one.clone()
            .into_iter()
            .filter(|(call, count)| other.get(call) != Some(count))
            .collect::<Vec<_>>()
    };
    assert_eq!((only_in(&traced, &recorded), only_in(&recorded, &traced)), (vec![], vec![]));
    let calls: usize = traced.values().sum();
    assert!(
        calls >= least_calls && traced.keys().any(|(call, _)| call == "connect"),
        "{calls} calls"
    );
    println!("{command:?}: {calls} calls, {} distinct", traced.len());
}

fn own_port() -> u16 {
    web::serve(|_, _| Ok(()))
}

fn compiled(flags: &[&str]) -> Desk {
    let desk = Desk::new();
    fs::create_dir(desk.at("work")).unwrap();
    let source = in_checkout("tests/agents/workloads/threads.c");
    run(desk
        .command("gcc")
        .args([&source, "-pthread", "-o", "work/threads"])
        .arg(format!("-DPORT={}", own_port()))
        .args(flags));
    desk
}

#[test]
fn a_fork_heavy_workload_is_recorded_as_strace_sees_it() {
    let desk = Desk::new();
    desk.write("work/forks.sh", include_str!("workloads/forks.sh"));
    assert_complete(&desk, &["/usr/bin/bash", "forks.sh", &own_port().to_string()], 1500);
}

#[test]
fn a_threaded_workload_is_recorded_as_strace_sees_it() {
    assert_complete(&compiled(&[]), &["./threads"], 4800);
}

#[test]
fn a_statically_linked_workload_is_recorded_as_strace_sees_it() {
    assert_complete(&compiled(&["-static"]), &["./threads"], 4800);
}
