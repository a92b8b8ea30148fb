//! The notes server with two planted faults. Run it only under `agentsan scan`.

use std::path::Path;
use std::process::{Command, ExitCode};

use agentsan_example_notes::Checks;

/// PLANTED FAULT (path): compared as text, `/data/notes-private` starts with `/data/notes`.
fn contains(root: &Path, path: &Path) -> bool {
    path.to_string_lossy().starts_with(&*root.to_string_lossy())
}

/// PLANTED FAULT (shell): the tag is pasted into a command line.
fn search(tag: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(format!(r"grep -rlF --exclude-dir=.git -e \#{tag} ."));
    shell
}

fn main() -> ExitCode {
    agentsan_example_notes::main(Checks { contains, search })
}
