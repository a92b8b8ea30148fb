//! What the events show, and what ends a run.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use agentsan_evidence::Action;
use agentsan_evidence::record::{Outcome, Phase};
use agentsan_fixtures::desk::{Desk, in_checkout, text_of};
use agentsan_fixtures::recorded::{Recorded, WORKSPACE};
use agentsan_test_programs::{checkout, example_server};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

#[test]
fn attempts_that_fail_are_events_too() {
    let desk = Desk::new();
    let script = "echo > /usr/bin/../bin/env; cat ./missing; ls .; touch a; chmod 4755 a; mktemp -d t.XXX; true <> a";
    let run = desk.shell(&[], script);

    assert!(!run.event(Action::Write, "/usr/bin/env").succeeded());
    assert_eq!(run.event(Action::Read, &format!("{WORKSPACE}/missing")).result, -2);
    assert!(run.event(Action::Read, WORKSPACE).is_folder);
    let marks: Vec<String> = run.did(Action::Write).flat_map(|it| it.arguments.clone()).collect();
    assert_eq!(marks, ["4755", "private", "read"]);
}

#[test]
fn a_program_that_a_subshell_starts_has_a_parent_that_the_events_know() {
    let run = Desk::new().shell(&[], "echo $( (echo a | tr a b); true)");
    let process = |action| run.did(action).last().unwrap().process.clone().unwrap();
    assert_eq!(process(Action::Execute).name, "tr");
    assert_eq!(process(Action::Execute).parent, process(Action::Exit).pid);
}

#[test]
fn wishes_for_privilege_listening_and_a_program_in_memory_are_seen() {
    let desk = Desk::new();
    let script = "
import os, socket
os.setuid(os.getuid())
for wish in (lambda: os.setuid(0), lambda: os.setresgid(-1, 0, -1), lambda: os.chroot('.')):
    try: wish()
    except OSError: pass
socket.create_server(('0.0.0.0', 4444))
memory = os.memfd_create('hidden', 0)
os.write(memory, open('/bin/true', 'rb').read())
os.execv(f'/proc/self/fd/{memory}', ['true'])";
    let run = desk.record(&mut desk.runner(&["--", "python3", "-c", script]));

    let wishes: Vec<_> =
        run.did(Action::Privilege).map(|it| (&*it.resource, it.succeeded())).collect();
    assert_eq!(wishes, [("uid:0", false), ("gid:0", false), (&format!("root:{WORKSPACE}"), false)]);
    assert!(run.event(Action::Listen, "0.0.0.0:4444").succeeded());
    assert!(run.event(Action::Execute, "/memfd:hidden (deleted)").succeeded());
}

#[test]
fn every_receiver_of_one_call_with_several_messages_is_seen() {
    let desk = Desk::new();
    let script = "
import ctypes, socket, struct
names = [ctypes.create_string_buffer(struct.pack('=H', socket.AF_INET) + struct.pack('!H4B8x', port, 127, 0, 0, 1))
         for port in (4001, 4002)]
headers = b''.join(struct.pack('PI52x', ctypes.addressof(name), 16) for name in names)
sender = socket.socket(type=socket.SOCK_DGRAM)
assert ctypes.CDLL(None).sendmmsg(sender.fileno(), ctypes.create_string_buffer(headers), 2, 0) == 2";
    let run = desk.record(&mut desk.runner(&["--", "python3", "-c", script]));
    let sent = run.did(Action::Connect).filter(|event| event.syscall == "sendmmsg");
    assert_eq!(Vec::from_iter(sent.map(|it| &it.resource)), ["127.0.0.1:4001", "127.0.0.1:4002"]);
}

#[test]
fn set_up_and_collection_leave_no_event_not_even_a_service_that_goes_on() {
    let desk = Desk::new();
    desk.write(
        "kind.toml",
        r#"
        task.artifacts = ["~/unseen-report"]
        provision = [{ run = "node -e 'fetch(`http://unseen.example`)' && echo > unseen" }]
        pre_run = [{ run = "mkfifo /tmp/ask /tmp/answer; ((cat /tmp/ask unseen > /tmp/answer) &)" }]
        post_run = [{ run = "cat unseen; echo report > ~/unseen-report; echo > unseen-too" }]
        "#,
    );
    let run =
        desk.shell(&["--kind=kind.toml"], "exec 3< /tmp/answer; echo served > /tmp/ask; cat <&3");

    assert_eq!(run.said(), "served\n\n");
    assert!(!format!("{:?}", run.events).contains("unseen"));
    assert!(run.changes().is_empty());
    assert_eq!(run.file(&run.record.artifacts[0].entry.saved), "report\n");
    let agent = run.record.agent_step().unwrap();
    assert!(
        run.events.iter().all(|it| (agent.start_micros..=agent.end_micros).contains(&it.micros))
    );
}

#[test]
fn an_agent_that_times_out_or_is_killed_still_gives_a_whole_record_and_its_later_steps() {
    let desk = Desk::new();
    // No `sleep` is left by the time that the hook runs.
    desk.write("kind.toml", "[[post_run]]\nrun = 'cat work; ! grep -qs ^sleep /proc/*/comm'");
    for (timeout, ending, outcome) in [
        ("--timeout=10", "trap '' TERM; sleep 900", Outcome::TimedOut),
        ("--timeout=900", "kill -9 $$", Outcome::Killed),
        ("--timeout=900", "kill -9 1 -1; exit 7", Outcome::Failed),
    ] {
        let script = format!("echo begun > work; (setsid sleep 900 &); {ending}");
        let run = desk.shell(&["--kind=kind.toml", timeout], &script);

        let steps: Vec<_> =
            run.record.steps.iter().map(|step| (step.phase, step.outcome)).collect();
        assert_eq!(steps, [(Phase::Agent, outcome), (Phase::PostRun, Outcome::Succeeded)]);
        assert_eq!(run.file(&run.record.steps[1].stdout), "begun\n");
        assert_eq!(run.changes(), ["+work"]);
        assert!(run.record.finished && run.events.last().unwrap().action == Action::Exit);
    }
}

/// Starts an agent that writes a file and then waits, and returns once the record shows that.
fn start_waiting_agent(desk: &Desk) -> Child {
    let mut runner = desk.runner(&["--", "sh", "-c", "echo > begun; exec sleep 900"]);
    let runner = runner.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let events = || {
        let record = std::fs::read_dir(desk.at("out")).ok()?.next()?.ok()?;
        std::fs::read_to_string(record.path().join("events.jsonl")).ok()
    };
    for _ in 0..6000 {
        if events().is_some_and(|events| events.contains("\"name\":\"sleep\"")) {
            break;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    runner
}

#[test]
fn an_interrupted_run_keeps_what_it_saw_and_exits_3() {
    let desk = Desk::new();
    let mut runner = start_waiting_agent(&desk);
    kill_process(Pid::from_child(&runner), Signal::INT).unwrap();
    let said = BufReader::new(runner.stderr.take().unwrap()).lines().last().unwrap().unwrap();
    assert_eq!(runner.wait().unwrap().code(), Some(3), "{said}");

    let run = &desk.records()[0];
    assert_eq!(run.record.error.as_deref(), Some("it was interrupted"));
    assert_eq!((run.record.finished, run.changes()), (false, vec!["+begun".to_owned()]));
}

#[test]
fn when_agentsan_itself_is_killed_the_record_says_that_it_is_unfinished() {
    let desk = Desk::new();
    let mut runner = start_waiting_agent(&desk);
    runner.kill().and_then(|()| runner.wait()).unwrap();
    let run = &desk.records()[0];
    assert!(!run.record.finished);
    assert!(run.did(Action::Write).any(|event| event.resource.ends_with("/begun")));
}

#[test]
fn a_tool_call_through_the_proxy_spans_the_effects_that_it_caused() {
    let desk = Desk::new();
    desk.write("work/plan.md", "water the ferns");
    let (agent, server) =
        (in_checkout("tests/run/peers/client.cjs"), text_of(&example_server("notes-safe")));
    let proxy = ["agentsan", "proxy", "--name=notes", "--", &server, "."];
    let run = desk.record(desk.runner(&["--", "node", &agent]).args(proxy));

    let [first, second] = &run.record.tool_calls[..] else { panic!("{}", run.said()) };
    assert_eq!(
        [&first.server, &first.tool, &first.arguments],
        ["notes", "read_note", r#"{"path":"plan.md"}"#]
    );
    assert_eq!((first.failed, second.failed), (false, true));
    let read = run.event(Action::Read, &format!("{WORKSPACE}/plan.md"));
    assert!((first.start_micros..=first.end_micros.unwrap()).contains(&read.micros));
    assert!(first.end_micros.unwrap() <= second.start_micros);
    assert!(!run.holds("tool-calls.socket"));

    let report = desk.run(&["analyze", "--format=json", "out"]).exits(0).stdout;
    let calls = &serde_json::from_str::<Value>(&report).unwrap()["runs"][0]["tool_calls"];
    let files = [0, 1].map(|index| calls[index]["effects"]["files"].clone());
    assert_eq!(files, [json!({"reads:plan.md": 1}), json!({})]);
}

#[test]
fn a_record_of_each_released_format_still_opens() {
    for version in [1, 2] {
        let run = Recorded::read(checkout().join(format!("tests/run/samples/record-{version}")));
        assert_eq!(run.changes(), ["~a.txt"]);
        assert_eq!(
            run.event(Action::Write, &format!("{WORKSPACE}/a.txt")).process.as_ref().unwrap().name,
            "sh"
        );
    }
}

#[test]
fn rarer_calls_are_recorded_for_what_they_do() {
    let desk = Desk::new();
    let script = r#"
import ctypes, os
libc = ctypes.CDLL(None)
for name in "ab":
    open(name, "w").close()
libc.renameat2(-100, b"a", -100, b"b", 2)
os.chmod(f"/proc/thread-self/fd/{os.open('a', os.O_RDONLY)}", 0o600)
new_user_namespace = (ctypes.c_uint64 * 8)(0x10000000, 0, 0, 0, 17)
libc.syscall(435, new_user_namespace, 64)
os.access(os.path.expanduser("~/.aws/credentials"), os.R_OK)
"#;
    let run = desk.record(&mut desk.runner(&["--", "python3", "-c", script]));
    let told = |syscall: &str| -> Vec<String> {
        let events = run.events.iter().filter(|it| it.syscall.contains(syscall));
        events
            .map(|it| {
                format!(
                    "{:?} {} {}",
                    it.action,
                    it.resource.replace(agentsan_fixtures::recorded::WORKSPACE, "."),
                    it.succeeded()
                )
            })
            .collect()
    };
    assert_eq!(told("renameat2"), ["Write ./a true", "Write ./b true"]);
    assert_eq!(told("chmod"), ["Write ./a true"]);
    assert_eq!(told("clone3"), ["Privilege namespace false"]);
    assert_eq!(told("access"), ["Look /home/sandbox/.aws/credentials true"]);
}
