//! Runs the binary in a folder of its own, which also holds its state.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::{Finding, Grade};
use agentsan_test_programs::{checkout, run};
use tempfile::TempDir;

pub struct Desk(TempDir);

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        std::fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        std::fs::write(self.at(name), text).unwrap();
        self.at(name)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .env("XDG_STATE_HOME", self.at("state"))
            .env("XDG_CACHE_HOME", self.at("cache"))
            .env("XDG_CONFIG_HOME", self.at("config"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.command(env!("CARGO_BIN_EXE_agentsan")).args(arguments).output().unwrap().into()
    }

    /// An npm package of `servers/tools.mjs`, as `npm pack` would leave it. It runs `start` first,
    /// and `fields` go in its manifest.
    pub fn npm_package(&self, name: &str, fields: &str, start: &str) -> PathBuf {
        let manifest =
            format!(r#"{{{fields} "name": "{name}-mcp", "version": "1.0.0", "bin": "main.mjs"}}"#);
        let main = format!("import fs from 'node:fs';\n{start}\nawait import('./tools.mjs');");
        self.write(&format!("{name}/package/package.json"), &manifest);
        self.write(&format!("{name}/package/main.mjs"), &main);
        self.write(&format!("{name}/package/tools.mjs"), include_str!("servers/tools.mjs"));
        let archive = self.at(&format!("{name}.tgz"));
        run(self.command("tar").arg("-czf").arg(&archive).args(["-C", name, "package"]));
        archive
    }

    /// A scan that does the same work however busy the machine is.
    pub fn scan(&self, runs: u32, rest: &[&str]) -> Ran {
        self.run(
            &[&["scan", "--format=json", "--seed=1", &format!("--runs={runs}")], rest].concat(),
        )
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn report(&self) -> ScanReport {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|cause| panic!("{cause}:\n{}\n{}", self.stdout, self.stderr))
    }
}

/// `rule tool argument technique` for each finding of this grade.
pub fn listed(report: &ScanReport, grade: Grade) -> Vec<String> {
    let words = |it: &Finding| {
        [&it.rule, &it.tool, &it.argument, &it.technique]
            .map(String::as_str)
            .join(" ")
            .replace("  ", " ")
    };
    report.findings.iter().filter(|finding| finding.grade == grade).map(words).collect()
}

pub fn untested(report: &ScanReport) -> Vec<&str> {
    report.tools.iter().filter(|tool| tool.succeeded == 0).map(|tool| tool.name.as_str()).collect()
}

#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn text_of(path: &Path) -> String {
    path.to_str().unwrap().to_owned()
}

pub fn in_checkout(path: &str) -> String {
    text_of(&checkout().join(path))
}
