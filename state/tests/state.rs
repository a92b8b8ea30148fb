//! The state folder, as proxies and later releases use it.

use std::fs;
use std::path::Path;

use agentsan_evidence::EvidenceKind;
use agentsan_evidence::finding::Rule;
use agentsan_evidence::{Call, Evidence, Finding, Grade, Tool};
use agentsan_state::{Action, Allowance, CallEntry, Entry, Error, Line, Log, Recorder, State};
use serde_json::{Value, json};

fn fresh() -> (tempfile::TempDir, State) {
    let folder = tempfile::tempdir().unwrap();
    let state = State::at(folder.path().join("state"));
    (folder, state)
}

fn finding(grade: Grade, message: &str) -> Finding {
    let rule = Rule { name: "rule", cwe: 1, contract: "", fix: "" };
    Finding::new(&rule, grade, "tool", "/a", &grade.to_string(), message.into())
}

fn entries(log: &Log) -> Vec<Entry> {
    let mut entries = Vec::new();
    log.reader().read_new::<Entry>(|entry| entries.push(entry.unwrap())).unwrap();
    entries
}

#[test]
fn every_file_of_version_1_opens() {
    let state = State::at(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/state"));
    assert_eq!(entries(&state.log())[2].action, Action::Blocked);
    assert!(state.allowed().contains("0123456789ab").unwrap());
    assert!(state.client_files().record().unwrap().files.contains(Path::new("/srv/app/.mcp.json")));
    let origin = state.fingerprints().read().unwrap().foreign_origin("web", "made-up-credential");
    assert_eq!(origin.as_deref(), Some("vault"));
    let tools: Vec<Tool> = state.pins().of("files", "0123").load().unwrap().unwrap();
    assert_eq!(tools[0].name(), "read_file");
    assert_eq!(state.pins().of("web", "").names_of_others()[0].tools, ["read_file"]);
    assert_eq!(state.pins().of("files", "").names_of_others(), []);
    let token: Option<Value> =
        state.tokens().of("files", "https://files.example/mcp").load().unwrap();
    assert_eq!(token, Some(json!({"client_id": "made-up"})));
}

#[test]
fn allowances_of_version_2_and_the_audit_log_of_version_1_open() {
    let state = State::at(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/state-2"));
    assert!(state.allowed().contains("9020e4cb2fed").unwrap());
    let mut calls = Vec::new();
    state.calls().reader().read_new::<CallEntry>(|call| calls.push(call.unwrap())).unwrap();
    assert_eq!((&*calls[0].tool, calls[0].decision), ("read_any", Action::Blocked));
    assert_eq!(calls[0].arguments, json!({"path": "/srv/notes.txt"}));
}

#[test]
fn a_newer_file_is_refused_and_never_overwritten() {
    let (folder, _) = fresh();
    let (path, newer) = (folder.path().join("allowed.json"), r#"{"version": 3, "other": 1}"#);
    fs::write(&path, newer).unwrap();
    assert!(matches!(
        State::at(folder.path()).allowed().add(Allowance::of_id("a")),
        Err(Error::Newer { found: 3, .. })
    ));
    assert!(matches!(
        agentsan_state::write_versioned(&path, 1, &json!({})),
        Err(Error::Newer { .. })
    ));
    assert_eq!(fs::read_to_string(path).unwrap(), newer);
}

#[test]
fn twenty_writers_lose_nothing_across_a_rotation_and_agree_on_what_is_new() {
    let (_folder, state) = fresh();
    let write = |writer: usize| {
        let mut recorder = Recorder::new("server", state.log());
        let mut record = |finding| usize::from(recorder.record(&finding, Action::Flagged).unwrap());
        state.allowed().add(Allowance::of_id(&writer.to_string())).unwrap();
        let violation = finding(Grade::Violation, &"x".repeat(25_000));
        record(finding(Grade::Warning, ""))
            + (0..10).map(|_| record(violation.clone())).sum::<usize>()
    };
    let new: usize = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..20).map(|writer| scope.spawn(move || write(writer))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).sum()
    });
    assert!(state.folder().join("log.jsonl.1").exists());
    assert_eq!((new, entries(&state.log()).len()), (2, 201));
    assert_eq!(state.allowed().all().unwrap().len(), 20);
}

#[test]
fn the_log_is_bounded_and_a_follower_sees_each_entry_once() {
    let (_folder, state) = fresh();
    let (log, mut seen) = (state.log(), Vec::new());
    let mut follower = log.reader();
    let padded = finding(Grade::Violation, &"x".repeat(30_000));
    for number in 0..300 {
        log.append(&Entry::new(&number.to_string(), Action::Flagged, padded.clone())).unwrap();
        if number % 50 == 49 {
            follower.read_new::<Entry>(|entry| seen.push(entry.unwrap().server)).unwrap();
        }
    }
    assert_eq!(seen, (0..300).map(|number| number.to_string()).collect::<Vec<_>>());
    let files = fs::read_dir(state.folder()).unwrap();
    assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() <= 8 << 20);
}

#[test]
fn a_huge_call_is_cut_down_and_a_torn_line_spoils_only_itself() {
    let (folder, _) = fresh();
    let log = Log::at(folder.path().join("own.jsonl"));
    fs::write(log.path(), "{\"version\":1,\"ti").unwrap();
    let mut huge = finding(Grade::Violation, "");
    huge.calls.push(Call::to_tool("tool", json!({"path": "../a", "content": "x".repeat(1 << 20)})));
    log.append(&Entry::new("server", Action::Flagged, huge)).unwrap();
    let mut read = Vec::new();
    log.reader().read_new::<Entry>(|entry| read.push(entry)).unwrap();
    let [Err(Error::Damaged { .. }), Ok(entry)] = &read[..] else { panic!("{read:?}") };
    assert_eq!(entry.finding.calls[0].params["arguments"]["path"], "../a");
    assert!(entry.to_line().len() < 2000);
}

#[test]
fn a_warning_is_given_once_for_each_server_and_each_update_of_a_tool() {
    let (_folder, state) = fresh();
    let is_new = |server, difference: &str| {
        let mut warning = finding(Grade::Warning, "");
        warning
            .evidence
            .push(Evidence { kind: EvidenceKind::Definition, detail: difference.repeat(40_000) });
        Recorder::new(server, state.log()).record(&warning, Action::Flagged).unwrap()
    };
    assert_eq!(
        [is_new("a", "1"), is_new("a", "1"), is_new("b", "1"), is_new("a", "2")],
        [true, false, true, true]
    );
    assert_eq!(entries(&state.log()).len(), 3);
}

#[test]
fn fingerprints_are_salted_and_bounded_and_an_echo_does_not_change_their_origin() {
    let ((_one, state), (_other, other)) = (fresh(), fresh());
    let stored =
        |state: &State| fs::read_to_string(state.folder().join("fingerprints.json")).unwrap();
    let origin =
        |recipient| state.fingerprints().read().unwrap().foreign_origin(recipient, "hunter2");
    state.fingerprints().remember("vault", &["hunter2"]).unwrap();
    other.fingerprints().remember("vault", &["hunter2"]).unwrap();
    let hash = |state| serde_json::from_str::<Value>(&stored(state)).unwrap()["sightings"].take();
    assert!(!stored(&state).contains("hunter2") && hash(&state) != hash(&other));

    state.fingerprints().remember("web", &["hunter2"]).unwrap();
    assert_eq!((origin("web"), origin("vault")), (Some("vault".into()), None));
    let many: Vec<_> = (0..1024).map(|number| number.to_string()).collect();
    state.fingerprints().remember("vault", &many).unwrap();
    assert_eq!(origin("web"), None);
}

#[cfg(unix)]
#[test]
fn tokens_are_private_and_can_be_forgotten() {
    use std::os::unix::fs::PermissionsExt;
    let (_folder, state) = fresh();
    state.tokens().of("a", "https://a.example/?key=1").store(&"token").unwrap();
    let folder = state.folder().join("tokens");
    let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(folder), mode(file)), (0o700, 0o600));
    state.tokens().of("a", "https://a.example/?key=1").forget().unwrap();
    assert_eq!(state.tokens().of("a", "https://a.example/?key=1").load::<String>().unwrap(), None);
}

#[test]
fn a_config_that_its_client_saved_meanwhile_is_not_replaced() {
    let (folder, state) = fresh();
    let config = folder.path().join("mcp.json");
    fs::write(&config, "saved since").unwrap();
    assert!(state.client_files().replace(&config, "as read", "wrapped", vec!["a".into()]).is_err());
    assert_eq!(fs::read_to_string(config).unwrap(), "saved since");
}

#[test]
fn the_first_backup_and_the_latest_ten_are_kept() {
    let (folder, state) = fresh();
    let config = folder.path().join("mcp.json");
    fs::write(&config, "0").unwrap();
    let replace = |n: u32| {
        state.client_files().replace(
            &config,
            &n.to_string(),
            &(n + 1).to_string(),
            vec!["a".into()],
        )
    };
    let backups: Vec<_> = (0..13).map(|n| replace(n).unwrap()).collect();
    let kept: Vec<_> = backups.iter().filter_map(|path| fs::read_to_string(path).ok()).collect();
    assert_eq!(kept.join(" "), "0 3 4 5 6 7 8 9 10 11 12");
}
