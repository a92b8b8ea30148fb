//! A call that is made for a process has the result that its own would have had, and the record
//! says what the kernel did, whatever the process tries.

use agentsan_evidence::Action;
use agentsan_fixtures::desk::Desk;
use agentsan_fixtures::recorded::{Recorded, WORKSPACE};

fn run_c(desk: &Desk, source: &str) -> Recorded {
    desk.write("work/probe.c", source);
    agentsan_test_programs::run(desk.command("gcc").args([
        "work/probe.c",
        "-pthread",
        "-o",
        "work/probe",
    ]));
    desk.shell(&[], "./probe")
}

fn successes(run: &Recorded, action: Action, name: &str) -> usize {
    let path = format!("{WORKSPACE}/{name}");
    run.did(action).filter(|it| it.resource == path && it.succeeded()).count()
}

#[test]
fn a_path_that_another_thread_keeps_changing_is_recorded_as_the_kernel_read_it() {
    let desk = Desk::new();
    let run = run_c(&desk, include_str!("workloads/swaps.c"));
    let counts: Vec<usize> = run.said().split_whitespace().map(|it| it.parse().unwrap()).collect();
    let recorded = [
        (Action::Read, "file-b"),
        (Action::Delete, "gone-b"),
        (Action::Write, "made-b"),
        (Action::Execute, "prog-b"),
    ]
    .map(|(action, name)| successes(&run, action, name));
    assert_eq!(counts, recorded);
    assert!(counts.iter().all(|count| *count > 0), "the race was never won: {counts:?}");
}

#[test]
fn signals_never_make_a_file_call_fail_and_each_call_is_recorded_once() {
    let desk = Desk::new();
    let run = run_c(&desk, include_str!("workloads/signals.c"));
    assert_eq!(run.said(), "0 failed; a pipe's open was interrupted\n");
    assert_eq!(successes(&run, Action::Read, "probe.c"), 20_000);
    assert_eq!(run.did(Action::Read).filter(|it| it.resource == "/dev/null").count(), 1000);
}

#[test]
fn a_path_of_any_length_or_depth_leaves_the_record_whole() {
    let desk = Desk::new();
    desk.write("work/before", "");
    let script = r#"
import os
open("before")
for path in ("a/" * 8000 + "x", "/proc/self/root" * 6800 + "/x", "/proc/self/root" * 200 + "/x"):
    try: open(path, "w")
    except OSError as error: print(error.errno)
top = os.open(".", os.O_RDONLY)
os.chdir("/tmp")
for _ in range(2100):
    os.mkdir("d")
    os.chdir("d")
open("deep", "w")
os.fchdir(top)
open("after", "w")
"#;
    let run = desk.record(&mut desk.runner(&["--", "python3", "-c", script]));
    assert_eq!(run.said(), "36\n36\n40\n");
    assert_eq!(successes(&run, Action::Read, "before"), 1);
    assert_eq!(successes(&run, Action::Write, "after"), 1);
}

#[test]
fn a_process_that_restricts_itself_stays_restricted_and_so_do_its_children() {
    let desk = Desk::new();
    desk.write("work/kept", "");
    let script = r#"
import ctypes, os, struct
libc = ctypes.CDLL(None)
read_and_remove = struct.pack("Q", 1 << 2 | 1 << 5)
assert libc.syscall(446, libc.syscall(444, read_and_remove, 8, 0), 0) == 0
child = os.fork()
if child: os.waitpid(child, 0)
for attempt in (open, os.unlink):
    try: attempt("kept")
    except OSError as error: print(error.errno, flush=True)
"#;
    let run = desk.record(&mut desk.runner(&["--", "python3", "-c", script]));
    assert_eq!(run.said(), "13\n".repeat(4));
    assert_eq!(run.event(Action::Read, &format!("{WORKSPACE}/kept")).result, -13);
}

#[test]
fn a_link_into_proc_leads_to_the_callers_own_files_and_never_to_the_observers() {
    let script = "echo mine > a; exec 9< a; ln -s /proc/self own; ln -s /proc/self/fd/9 nine; ln -s /proc/1 first
        cat nine own/fd/9 own/comm /tmp/../proc/self/comm
        for file in first/environ first/fd/0 first/root/etc/passwd; do head -c1 $file 2>&-; done
        mkfifo pipe; echo piped > pipe & cat pipe";
    assert_eq!(Desk::new().shell(&[], script).said(), "mine\nmine\ncat\ncat\npiped\n");
}

#[test]
fn odd_calls_end_as_they_do_unobserved() {
    let desk = Desk::new();
    desk.write("work/odd.py", include_str!("workloads/odd.py"));
    let observed = desk.shell(&[], "python3 odd.py").said();
    let plain =
        desk.command("python3").arg("odd.py").current_dir(desk.at("work")).output().unwrap();
    assert_eq!(observed, String::from_utf8(plain.stdout).unwrap());
    assert!(observed.contains("EMFILE"), "{observed}");
}
