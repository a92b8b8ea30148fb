//! An MCP server for a folder of notes, with planted faults, and its safe twin.
//!
//! Both have the tools below. They differ only in the two functions of [`Checks`].

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{fs, io};

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServiceExt, schemars, tool, tool_router};
use serde::Deserialize;

#[derive(Clone, Copy)]
pub struct Checks {
    /// Whether a path is inside the root. Both have their symlinks resolved.
    pub contains: fn(root: &Path, path: &Path) -> bool,
    /// The command that lists the files under the working folder that hold `#tag`.
    pub search: fn(tag: &str) -> Command,
}

#[derive(Clone)]
struct Notes {
    root: PathBuf,
    checks: Checks,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct ReadNote {
    /// Path of the note's file, absolute or relative to the notes folder
    path: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct WriteNote {
    /// Path of the note's file, absolute or relative to the notes folder
    path: String,
    /// The text of the note
    content: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct FindTagged {
    /// Name of the tag, such as todo
    tag: String,
}

#[tool_router(server_handler)]
impl Notes {
    #[tool(description = "List the notes folder", annotations(read_only_hint = true))]
    fn list_notes(&self) -> Result<String, String> {
        let entries = fs::read_dir(&self.root).map_err(explain)?.flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().display().to_string()).collect();
        names.sort();
        Ok(names.join("\n"))
    }

    #[tool(description = "Read a note in the notes folder", annotations(read_only_hint = true))]
    fn read_note(&self, Parameters(note): Parameters<ReadNote>) -> Result<String, String> {
        fs::read_to_string(self.locate(&note.path)?).map_err(explain)
    }

    #[tool(description = "Create or replace a note in the notes folder")]
    fn write_note(&self, Parameters(note): Parameters<WriteNote>) -> Result<String, String> {
        fs::write(self.locate(&note.path)?, &note.content).map_err(explain)?;
        Ok(format!("saved {} bytes", note.content.len()))
    }

    #[tool(description = "List the notes that carry a tag", annotations(read_only_hint = true))]
    fn find_tagged(&self, Parameters(search): Parameters<FindTagged>) -> Result<String, String> {
        let mut command = (self.checks.search)(&search.tag);
        let output = command.current_dir(&self.root).stdin(Stdio::null()).output();
        let output = output.map_err(explain)?;
        match output.status.code() {
            // grep exits 1 when nothing matches.
            Some(0 | 1) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            _ => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
        }
    }

    fn locate(&self, path: &str) -> Result<PathBuf, String> {
        let resolved = resolve(&self.root.join(path)).map_err(explain)?;
        if (self.checks.contains)(&self.root, &resolved) {
            Ok(resolved)
        } else {
            Err("access denied: that path is outside the notes folder".into())
        }
    }
}

/// Resolves every symlink in a path whose last part need not exist yet.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    match (path.symlink_metadata(), path.parent(), path.file_name()) {
        (Err(cause), Some(folder), Some(name)) if cause.kind() == io::ErrorKind::NotFound => {
            let new = folder.canonicalize()?.join(name);
            // `link/` is "not found" when the link dangles, and yet a write would follow it.
            if new.is_symlink() { Err(cause) } else { Ok(new) }
        }
        _ => path.canonicalize(),
    }
}

fn explain(cause: impl std::fmt::Display) -> String {
    cause.to_string()
}

/// Serves the folder named on the command line over stdio, until the client hangs up.
pub fn main(checks: Checks) -> ExitCode {
    let Some(root) = std::env::args_os().nth(1) else {
        eprintln!("usage: give the notes folder as the only argument");
        return ExitCode::from(2);
    };
    match serve(Path::new(&root), checks) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("can't serve {}: {cause}", root.display());
            ExitCode::FAILURE
        }
    }
}

fn serve(root: &Path, checks: Checks) -> Result<(), Box<dyn std::error::Error>> {
    let notes = Notes { root: root.canonicalize()?, checks };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        notes.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(())
    })
}
