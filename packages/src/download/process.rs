//! Runs a package manager on the host, and watches its limits.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use agentsan_evidence::text::clipped;

use agentsan_servers::source::Selection;

const POLL: Duration = Duration::from_millis(25);
const LAST_LINES: usize = 8;

/// Where a download happens, and what bounds it.
pub struct Download<'a> {
    /// Ours alone. No stranger's `.npmrc` or `.python-version` is in it.
    pub folder: &'a Path,
    /// The folder's lock. The downloader holds it too, so it lasts even if we are killed.
    pub lock: &'a File,
    pub selection: &'a Selection,
    /// Asked again and again; an error ends the download.
    pub may_go_on: &'a dyn Fn() -> Result<(), String>,
}

pub(super) struct Ran {
    pub(super) code: Option<i32>,
    pub(super) stdout: String,
    pub(super) stderr: String,
}

impl Download<'_> {
    pub(super) fn write(&self, name: &str, text: &str) -> Result<PathBuf, String> {
        let path = self.folder.join(name);
        fs::write(&path, text).map_err(|cause| failed("write", &path, &cause))?;
        Ok(path)
    }

    pub(super) fn run(&self, command: &mut Command) -> Result<Ran, String> {
        let program = PathBuf::from(command.get_program());
        let mut run = || {
            let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
            let command = command.stdin(self.lock.try_clone()?);
            let mut child =
                command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
            let status = loop {
                if let Some(status) = child.try_wait()? {
                    break status;
                }
                if let Err(cause) = (self.may_go_on)() {
                    child.kill().and_then(|()| child.wait())?;
                    return Ok(Err(cause));
                }
                std::thread::sleep(POLL);
            };
            Ok(Ok(Ran { code: status.code(), stdout: text_in(stdout)?, stderr: text_in(stderr)? }))
        };
        run().map_err(|cause| failed("run", &program, &cause))?
    }
}

impl Ran {
    pub(super) fn succeeded(self, what: &str) -> Result<Self, String> {
        if self.code == Some(0) {
            return Ok(self);
        }
        let lines: Vec<_> = self.stderr.lines().filter(|line| !line.trim().is_empty()).collect();
        let last = lines[lines.len().saturating_sub(LAST_LINES)..].iter();
        Err(last
            .fold(format!("{what}:"), |text, line| format!("{text}\n  | {}", clipped(line, 400))))
    }
}

fn text_in(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn failed(action: &str, path: &Path, cause: &io::Error) -> String {
    format!("can't {action} {}: {cause}", path.display())
}
