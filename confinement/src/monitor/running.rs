//! Answers a call that starts a program.
//!
//! Landlock holds a profile's list, from the moment that a launcher starts the server's own code.
//! To run a file takes the right to read it, which the server does not have in a root. There, and
//! for a program that is allowed later, it is made to start a script's interpreter, or a copy.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use agentsan_evidence::confinement::{DenialKind, Need};
use agentsan_sandbox::detour::Detour;
use agentsan_sandbox::notification::Notification;
use agentsan_sandbox::parts::{descriptor_path, lock};
use agentsan_sandbox::resolution::Last;
use agentsan_sandbox::syscalls::PathArgument;
use rustix::fs;
use rustix::io::Errno;

use super::files::{Kind, resolve};
use super::halt::{GOES_ON, Halt, Outcome, Try};
use super::policy::Access;
use super::shared::{State, Watch};
use crate::programs::{Start, interpreter, name};
use crate::walls::rights::Right;

/// The kernel's own bound is on their bytes.
const MOST_ARGUMENTS: usize = 1 << 18;
const POINTER: usize = size_of::<u64>();

impl Watch {
    pub fn run(&self, call: &Notification, at: PathArgument, how: Try) -> Outcome {
        let (named, thread) = (call.named(at)?, call.thread);
        let mut guard = lock(&self.state);
        let State { files, launching, listed, starts, .. } = &mut *guard;
        let (as_given, written) = (named.written().to_owned(), files.view.spelled(&named));
        let place = files.locate(named, Last::Followed);
        if !files.kernel_allows(&place, Right::ReadAndRun) {
            files.judge(&place, Access::Read, how)?;
        }
        // A search of the PATH tries many that are not there.
        let Some(found) = place.found.as_ref().ok().filter(|it| it.kind().is_file()) else {
            return GOES_ON;
        };
        let file = descriptor_path(&found.handle);
        fs::access(&file, fs::Access::EXEC_OK)?;
        if starts.is_copy(found) {
            return GOES_ON;
        }
        let script = interpreter(&file);
        let (interpreter, arguments) =
            (script.as_ref().map(|it| &*it.0), call.arguments[at.name + 1]);
        let start = Start { thread, written: &written, real: &place.path, interpreter, arguments };
        if launching.ends_with(&start) {
            listed.set_runtime(&start, files);
            starts.unbound = Some(thread.0);
        }
        let program = Need::Run(name(&written).to_owned());
        let is_expected = starts.interpreters.get(&thread.0) == Some(&place.path);
        if launching.is_over && !is_expected && !listed.is_runtime(&place.path) {
            if !listed.are_any()
                && !listed.binding(files)?.grants(&start)
                && !self.is_lent(&program)
            {
                let asked = Some(written.display().to_string());
                return Err(Halt::denied(Errno::ACCESS, program, asked, DenialKind::Grave));
            }
            self.note_use(program);
        }
        let has_runtime = listed.has_runtime();
        let binding =
            (launching.is_over && !listed.are_any()).then(|| listed.binding(files)).transpose()?;
        // A server that is a shell script has no start that we could have told from a launcher's.
        let is_unbound =
            starts.unbound == Some(thread.0) || !has_runtime && !starts.bound.contains(&thread.0);
        if let Some(binding) = binding.filter(|_| is_unbound) {
            bind(call, &binding.rules)?;
            starts.unbound = None;
            starts.bound.insert(thread.0);
            return Ok(None);
        }
        let real_interpreter = interpreter.map(|it| resolve(&files.view, it, Last::Followed).path);
        let kernel_runs = |real: &Path| {
            files.rights.include(real, Right::ReadAndRun)
                && binding.is_none_or(|it| it.lets_run(real))
        };
        let is_kernels = !place.is_on_host
            && kernel_runs(&place.actual)
            && real_interpreter.as_deref().is_none_or(kernel_runs);
        if is_kernels || place.kind == Kind::Nameless || self.lets_all_go_on {
            starts.forget(thread.0);
            return GOES_ON;
        }
        // Copying a large program takes a while.
        how.wait()?;
        let environment = call.arguments[at.name + 2];
        match script.zip(real_interpreter) {
            Some(((interpreter, option), real)) => {
                starts.interpreters.insert(thread.0, real);
                drop(guard);
                let is_from_folder = at.folder_in(call.arguments) != libc::AT_FDCWD;
                let script = if is_from_folder { written } else { as_given };
                let words = [Some(interpreter.into()), option, Some(script.into())];
                interpret(
                    call,
                    &Vec::from_iter(words.into_iter().flatten()),
                    arguments,
                    environment,
                )?
            }
            None => {
                starts.forget(thread.0);
                let copy = starts.copy_of(found, name(&place.path))?;
                drop(guard);
                let copy = call.hand(copy.as_fd())? as u64;
                let no_name = call.arguments[at.name] + as_given.as_os_str().len() as u64;
                let arguments =
                    [copy, no_name, arguments, environment, libc::AT_EMPTY_PATH as u64, 0];
                Detour::begin(call)?.finish(libc::SYS_execveat, arguments)
            }
        }
        Ok(None)
    }
}

/// Has the caller take on `rules`, and then make its call again.
fn bind(call: &Notification, rules: &OwnedFd) -> io::Result<()> {
    let rules = call.hand(rules.as_fd())? as u64;
    let mut detour = Detour::begin(call)?;
    match detour.make(libc::SYS_landlock_restrict_self, [rules, 0, 0, 0, 0, 0]) {
        // It has as many sets of rules as it can have, and all but the first few are these.
        Err(cause) if cause.raw_os_error() == Some(libc::E2BIG) => {}
        bound => drop(bound?),
    }
    detour.finish(call.number, call.arguments);
    Ok(())
}

/// Starts a script as the kernel would: with `words` in place of the first of its `arguments`.
fn interpret(
    call: &Notification,
    words: &[OsString],
    arguments: u64,
    environment: u64,
) -> io::Result<()> {
    let mut others = Vec::new();
    while arguments != 0 && others.len() < MOST_ARGUMENTS {
        let pointer @ 1.. = call.thread.read_word(arguments + (others.len() * POINTER) as u64)?
        else {
            break;
        };
        others.push(pointer);
    }
    let others = others.get(1..).unwrap_or_default();
    let table_bytes = (words.len() + others.len() + 1) * POINTER;
    let texts: Vec<_> =
        words.iter().map(|it| [OsStr::as_encoded_bytes(it), b"\0"].concat()).collect();
    let mut detour = Detour::begin(call)?;
    let table =
        detour.allocate(table_bytes + texts.iter().map(Vec::len).sum::<usize>(), |table| {
            let starts = texts.iter().scan(table + table_bytes as u64, |next, text| {
                Some(std::mem::replace(next, *next + text.len() as u64))
            });
            let pointers = starts.chain(others.iter().copied()).chain([0]);
            pointers.flat_map(u64::to_ne_bytes).chain(texts.concat()).collect()
        })?;
    detour.finish(libc::SYS_execve, [table + table_bytes as u64, table, environment, 0, 0, 0]);
    Ok(())
}
