//! Answers the calls that name a file or a program.

use std::fs;
use std::io;
use std::path::Path;

use agentsan_evidence::confinement::{Denial, DenialKind, Need};
use rustix::io::Errno;

use super::files::Access;
use super::filter::READ_LINK;
use super::programs::Start;
use super::root::is_placeholder;
use super::watch::{State, Watch};
use crate::lock::lock;
use crate::notification::{Answer, Notification};
use crate::observer::syscalls::{self, Meaning, OpenFlags, PathArgument};
use crate::supervisor::root::descriptor_path;

impl Watch {
    pub fn judge(&self, call: &Notification) -> io::Result<Answer> {
        if let Some((_, path)) = READ_LINK.iter().find(|(number, _)| *number == call.number) {
            return self.judge_path(call, *path, Access::Link);
        }
        let Some(syscall) = syscalls::by_number(call.number as u64) else {
            return Ok(Answer::Proceed);
        };
        let one = |path: PathArgument, access: Access| self.judge_path(call, path, access);
        let both = |first: io::Result<Answer>, second: PathArgument| match first? {
            Answer::Proceed => one(second, Access::Name),
            refusal => Ok(refusal),
        };
        match syscall.meaning {
            Meaning::Open { path, flags } => {
                let flags = match flags {
                    OpenFlags::Argument(at) => call.arguments[at] as i32,
                    OpenFlags::Behind(at) => call.thread.read_word(call.arguments[at])? as i32,
                    OpenFlags::Create => libc::O_CREAT,
                };
                let writes = flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0;
                let access = if writes { Access::Write } else { Access::Read };
                one(path, if flags & libc::O_PATH != 0 { Access::Look } else { access })
            }
            Meaning::Lookup(path, _) => one(path, Access::Look),
            Meaning::MakeFolder(path) => one(path, Access::MakeFolder),
            Meaning::Entry(path)
            | Meaning::Symlink(path)
            | Meaning::Unlink(path, _)
            | Meaning::RemoveFolder(path) => one(path, Access::Name),
            Meaning::Change(path) | Meaning::ChangeMode(path) => one(path, Access::Write),
            Meaning::Link(from, to) => both(one(from, Access::Write), to),
            Meaning::Rename(from, to, _) => both(one(from, Access::Name), to),
            Meaning::Execute(path) => self.judge_program(call, path),
            _ => Ok(Answer::Proceed),
        }
    }

    fn judge_path(
        &self,
        call: &Notification,
        path: PathArgument,
        access: Access,
    ) -> io::Result<Answer> {
        let (written, is_from_folder) = call.path(path)?;
        let mut state = lock(&self.state);
        let answer = self.judge_file(&mut state, &written, access);
        let Some(late) =
            state.mounted_late.as_ref().filter(|it| is_from_folder && written.starts_with(it))
        else {
            return Ok(answer);
        };
        // From there it would read nothing, and write where nobody looks.
        if answer != Answer::Proceed || !is_placeholder(&rustix::fs::stat(call.about("cwd"))?) {
            return Ok(answer);
        }
        let need = if state.files.grant.areas.is_writable(late) {
            Need::Write(late.clone())
        } else {
            Need::Read(late.clone())
        };
        self.report(Denial {
            need,
            asked: Some(written.display().to_string()),
            kind: DenialKind::Ordinary,
        });
        Ok(Answer::Fail(if access.is_write() { Errno::ACCESS } else { Errno::NOENT }))
    }

    fn judge_file(&self, state: &mut State, path: &Path, access: Access) -> Answer {
        let (mut answer, mut denial) = state.files.judge(path, access);
        if let Some(need @ (Need::Read(place) | Need::Write(place))) =
            denial.as_ref().map(|it| &it.need)
            && !state.files.grant.is_own(place)
            && self.referee.allows(need)
        {
            state.grant(place, matches!(need, Need::Write(_)));
            (answer, denial) = state.files.judge(path, access);
        }
        if let Some(mut denial) = denial {
            if denial.kind == DenialKind::Ordinary && state.programs.is_launching() {
                denial.kind = DenialKind::Launcher;
            }
            self.report(denial);
        }
        answer
    }

    fn judge_program(&self, call: &Notification, argument: PathArgument) -> io::Result<Answer> {
        let (written, _) = call.path(argument)?;
        let mut state = lock(&self.state);
        let answer = self.judge_file(&mut state, &written, Access::Read);
        if answer != Answer::Proceed || !state.programs.is_launching() && state.programs.are_any() {
            return Ok(answer);
        }
        let real = state.files.root.resolve(&written, false);
        let file = match state.files.root.open(&real) {
            Ok(file) => descriptor_path(&file).is_file().then_some(file),
            // It is in memory, or has no name any more.
            Err(_) if written.starts_with("/proc") || written.starts_with("/memfd:") => None,
            // A search of the PATH tries many that are not there.
            Err(_) => return Ok(answer),
        };
        let stdout = fs::read_link(call.about("fd/1")).unwrap_or_default();
        let start = Start {
            written: &written,
            real: &if written == Path::new("/proc/self/exe") {
                fs::read_link(call.about("exe"))?
            } else {
                real
            },
            file: &file.as_ref().map(descriptor_path).unwrap_or_default(),
            arguments: &call.thread.read_strings(call.arguments[argument.name + 1])?,
            speaks: *state.stdout.get_or_insert_with(|| stdout.clone()) == stdout,
        };
        let denial = |name| Denial {
            need: Need::Run(name),
            asked: Some(written.display().to_string()),
            kind: DenialKind::Grave,
        };
        let is_denied = state.programs.judge(&start).is_some_and(|name| self.deny(denial(name)));
        Ok(if is_denied { Answer::Fail(Errno::ACCESS) } else { answer })
    }
}
