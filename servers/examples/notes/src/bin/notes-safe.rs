//! The notes server without its faults.

use std::path::Path;
use std::process::{Command, ExitCode};

use agentsan_example_notes::Checks;

/// Compares whole components.
fn contains(root: &Path, path: &Path) -> bool {
    path.starts_with(root)
}

/// No shell reads the tag, `-e` keeps it from being an option, and `-r` follows no symlink.
fn search(tag: &str) -> Command {
    let mut grep = Command::new("grep");
    grep.args(["-rlF", "--exclude-dir=.git", "-e", &format!("#{tag}"), "."]);
    grep
}

fn main() -> ExitCode {
    agentsan_example_notes::main(Checks { contains, search })
}
