//! A temporary home with a project in it, and agentsan run there with a cleared environment.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

pub const AGENTSAN: &str = env!("CARGO_BIN_EXE_agentsan");

pub struct Home {
    pub path: PathBuf,
    _folder: tempfile::TempDir,
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Home {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap();
        fs::create_dir(path.join("project")).unwrap();
        Self { path, _folder: folder }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path.join(name)).unwrap()
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let path = std::env::var_os("PATH").unwrap();
        // An agentsan in PATH could be a link to the one under test, and would be preferred.
        let folders =
            std::env::split_paths(&path).filter(|folder| !folder.join("agentsan").exists());
        let mut command = Command::new(program);
        command.env_clear().env("HOME", &self.path).env("AGENTSAN_NOTIFY", "off");
        command.env("PATH", std::env::join_paths(folders).unwrap());
        command.current_dir(self.path.join("project"));
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.outcome(self.command(AGENTSAN).args(arguments))
    }

    /// In a namespace where this home's `etc` is `/etc`.
    #[cfg(target_os = "linux")]
    pub fn run_with_own_etc(&self, arguments: &[&str]) -> Outcome {
        let mut inside = self.command("unshare");
        inside.args(["-rm", "sh", "-c", r#"mount --bind "$HOME/etc" /etc && exec "$@""#, "sh"]);
        self.outcome(inside.arg(AGENTSAN).args(arguments))
    }

    /// Gives the output of a run that must succeed.
    pub fn ok(&self, arguments: &[&str]) -> String {
        let Outcome { code, stdout, stderr } = self.run(arguments);
        assert_eq!(code, Some(0), "{arguments:?}\n{stdout}{stderr}");
        stdout
    }

    pub fn outcome(&self, command: &mut Command) -> Outcome {
        let output = command.output().unwrap();
        let text = |bytes| self.portable(&String::from_utf8(bytes).unwrap());
        Outcome {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Without this machine's paths.
    pub fn portable(&self, text: &str) -> String {
        text.replace(AGENTSAN, "/bin/agentsan").replace(self.path.to_str().unwrap(), "~")
    }
}
