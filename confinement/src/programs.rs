//! Tells a launcher's programs from the server's.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::shebang::{self, Shebang};
use agentsan_sandbox::resolution::Named;
use agentsan_sandbox::tracee::Tracee;

/// A program that is about to start.
pub struct Start<'a> {
    pub thread: Tracee,
    pub written: &'a Path,
    pub real: &'a Path,
    pub interpreter: Option<&'a Path>,
    /// Where the thread has its list of arguments.
    pub arguments: u64,
}

#[derive(Default)]
pub struct Launching {
    /// What the first program's stdout leads to, which is the client.
    stdout: Option<PathBuf>,
    pub is_over: bool,
}

impl Start<'_> {
    /// What an interpreter would run: its first argument that is no option.
    pub fn script(&self) -> Option<Named> {
        let arguments = self.thread.read_strings(self.arguments).ok()?;
        let script = arguments.into_iter().skip(1).find(|word| !word.starts_with('-'))?;
        Some(Named::new(self.thread.into(), script, libc::AT_FDCWD))
    }
}

impl Launching {
    /// True if `start` ends it, being the server's own code.
    pub fn ends_with(&mut self, start: &Start) -> bool {
        if self.is_over {
            return false;
        }
        let stdout = start.thread.link("fd/1").unwrap_or_default();
        let speaks = *self.stdout.get_or_insert_with(|| stdout.clone()) == stdout;
        self.is_over = speaks && !is_launcher(start);
        self.is_over
    }
}

fn is_launcher(start: &Start) -> bool {
    let passes_on =
        |path: &Path| PRODUCTS.launchers.has(name(path)) || PRODUCTS.shells.has(name(path));
    let runs_launcher = || {
        let script = start.script();
        let stem = script.as_ref().and_then(|it| name(it.written()).split(['.', '-']).next());
        stem.is_some_and(|it| PRODUCTS.launchers.has(it))
    };
    passes_on(start.written)
        || passes_on(start.real)
        || start.interpreter.is_some_and(passes_on)
        || PRODUCTS.interpreters.has(name(start.real)) && runs_launcher()
}

/// A script's interpreter, and the one argument that its first line may give that.
pub fn interpreter(script: &Path) -> Option<(PathBuf, Option<OsString>)> {
    let head = shebang::head(File::open(script));
    let Shebang { program, argument } = Shebang::parse(&head)?;
    Some((OsStr::from_bytes(program).into(), argument.map(|it| OsStr::from_bytes(it).into())))
}

pub fn name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}
