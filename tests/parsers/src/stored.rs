//! The files that users write, and those that agentsan reads back.

use std::path::Path;

use agentsan_analysis::{Safety, Scene};
use agentsan_clients::{ClientConfig, Guard};
use agentsan_evidence::record::{EventReader, Record};
use agentsan_evidence::{Expectations, Input};
use agentsan_runner::Kind;
use agentsan_servers::Config;

pub fn configs(bytes: &[u8]) {
    thread_local!(static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap());
    let [json, toml] = ["a.json", "a.toml"].map(|name| FOLDER.with(|it| it.path().join(name)));
    std::fs::write(&toml, bytes).unwrap();
    if let Err(error) = Config::read(&toml, &agentsan_sanitizers::rule_names()) {
        assert!(error.to_string().contains("a.toml"), "{error}");
    }
    if let Err(error) = Kind::load(toml.to_str()) {
        assert!(!error.to_string().is_empty());
    }
    [json, toml].iter().for_each(|path| wrapping_is_undone(path, bytes));
}

fn wrapping_is_undone(path: &Path, bytes: &[u8]) {
    let read = |bytes: &[u8]| {
        std::fs::write(path, bytes).unwrap();
        ClientConfig::read(path)
    };
    let Ok(config) = read(bytes) else { return };
    let guard = Guard { program: "/bin/agentsan".into(), ..Guard::default() };
    if config.unwrap(&guard).text == config.text() && !config.text().contains("agentsan") {
        let wrapped = read(config.wrap(&guard).text.as_bytes()).unwrap();
        assert_eq!(wrapped.unwrap(&guard).text, config.text());
    }
}

pub fn records(bytes: &[u8]) {
    if let Ok(input) = Input::from_stored(bytes, "/workspace") {
        let stored = input.to_stored("/workspace");
        let again = Input::from_stored(stored.as_bytes(), "/workspace").unwrap();
        assert_eq!(again.steps.len(), input.steps.len());
    }
    let _ = Record::parse(bytes);

    let scene = Scene { workspace: "/work".into(), home: "/home/a".into(), ..Scene::default() };
    let mut safety = Safety::new(&scene, &Expectations::default()).unwrap();
    let mut reader = EventReader::default();
    for line in String::from_utf8_lossy(bytes).lines() {
        if let Ok(line) = reader.read(line) {
            safety.judge(&reader.event(line));
        }
    }
    safety.finish();
}
