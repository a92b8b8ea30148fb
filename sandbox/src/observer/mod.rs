//! Follows every thread of the workload with ptrace, and turns its stops into events.

mod decode;
mod deputy;
mod descriptors;
mod disk;
mod escort;
mod family;
mod filter;
mod pretence;
mod privilege;
mod relocation;
mod surroundings;

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::time::Instant;
use std::{fs, io};

use agentsan_evidence::{Action, Event};

use crate::error::During;
use crate::protocol::Spec;
use crate::resolution::{Caller, Last, Named, Resolver};
use crate::syscalls::{self, Meaning, Wish};
use crate::tracee::{self, SyscallInfo, Tracee};
use decode::{Intent, Stopped};
use deputy::Deputies;
use disk::Disk;
use family::Family;
pub use surroundings::Surroundings;

/// The result of a call that a signal interrupted, or whose thread ended before it returned.
const CUT_SHORT: i64 = -libc::EINTR as i64;
/// The kernel's own codes for an interrupted call. If it starts the call again, we see it again.
const TO_BE_RESTARTED: std::ops::RangeInclusive<i64> = -516..=-512;

pub struct Observer {
    started: Instant,
    /// Only notes when the processes that it was given end.
    idle: bool,
    pretends: bool,
    /// Only in an agent's run.
    disk: Option<Disk>,
    for_agent: bool,
    resolver: Resolver,
    pub family: Family,
    /// The processes that have ended, with their exit codes or negated signals.
    pub ended: Vec<(i32, i32)>,
    /// Thread id → the call that it is in.
    pending: HashMap<i32, (&'static str, Intent)>,
    pub deputies: Deputies,
    has_deputies: bool,
    /// Threads that are about to begin again a call that was handed over.
    recalled: HashSet<i32>,
    /// Threads whose last call a signal cut short in the kernel's own work.
    cut_short: HashSet<i32>,
}

impl Observer {
    pub fn new(spec: &Spec, started: Instant) -> io::Result<Self> {
        let (family, ended, pending, recalled, cut_short) = Default::default();
        Ok(Self {
            started,
            idle: spec.unobserved,
            pretends: pretence::is_kept_up(spec),
            disk: spec.for_agent.then(Disk::default),
            for_agent: spec.for_agent,
            resolver: Resolver::of_own_root()?,
            family,
            ended,
            pending,
            deputies: Deputies::new()?,
            has_deputies: false,
            recalled,
            cut_short,
        })
    }

    pub fn attach(&mut self, pid: i32, is_observed: bool) -> io::Result<()> {
        if !self.idle {
            Tracee(pid).seize()?;
        }
        self.family.found(pid, is_observed);
        Ok(())
    }

    pub fn listen(&mut self, listener: OwnedFd) -> io::Result<()> {
        self.has_deputies = true;
        // A scanned server gets one call at a time.
        self.deputies.serve(listener, self.for_agent)
    }

    /// Deals with the threads that are waiting for us, and says if there were any. An error means
    /// that an event was lost.
    pub fn handle_stops(
        &mut self,
        around: &mut Surroundings,
        events: &mut Vec<Event>,
    ) -> io::Result<bool> {
        // All are gathered first, so that a busy thread can't keep us from our other work.
        let changes: Vec<_> = std::iter::from_fn(tracee::next_change).collect();
        self.collect(events);
        for &(thread, status) in &changes {
            match self.handle(thread, status, around, events) {
                // Killed while stopped: its end is on the way to us.
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                outcome => outcome.during("observe a system call")?,
            }
        }
        Ok(!changes.is_empty())
    }

    fn handle(
        &mut self,
        thread: Tracee,
        status: i32,
        around: &mut Surroundings,
        events: &mut Vec<Event>,
    ) -> io::Result<()> {
        if !libc::WIFSTOPPED(status) {
            return self.left(thread.0, status, events);
        }
        self.family.meet(thread.0);
        if self.family.is_restricted(thread.0) {
            self.deputies.hand_over_all_of(thread.0);
        }
        let signal = libc::WSTOPSIG(status);
        match status >> 16 {
            libc::PTRACE_EVENT_SECCOMP => {
                let info = thread.syscall_info()?;
                if self.note_intent(thread, info, around, events)? {
                    return thread.resume_until_result();
                }
            }
            libc::PTRACE_EVENT_EXEC => self.executed(thread, events)?,
            // While the parent is held, or an orphan would not say whose it was.
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                self.family.meet(thread.event_message()?);
                self.conclude(thread.0, 0, events)?;
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => return thread.listen(),
            libc::PTRACE_EVENT_STOP if self.recalled.remove(&thread.0) => {
                return thread.resume_until_result();
            }
            0 if signal == libc::SIGTRAP | 0x80 => match thread.syscall_info()? {
                info if info.is_at_exit() => self.returned(thread, info, events)?,
                info if self.is_for_deputies(info.number_or_result).is_some() => {
                    self.note_intent(thread, info, around, events)?;
                    self.deputies.let_pass(thread.0);
                    return thread.resume_until_result();
                }
                // A signal's handler came first. The call will be handed over once more.
                _ => {}
            },
            0 => {
                self.before_signal(thread)?;
                return thread.resume(signal);
            }
            _ => {}
        }
        thread.resume(0)
    }

    /// Gives whether the call's result matters.
    fn note_intent(
        &mut self,
        thread: Tracee,
        info: SyscallInfo,
        around: &mut Surroundings,
        events: &mut Vec<Event>,
    ) -> io::Result<bool> {
        self.cut_short.remove(&thread.0);
        // A filter of the workload's own may stop at other calls.
        let Some(syscall) = syscalls::by_number(info.number_or_result) else { return Ok(false) };
        match syscall.meaning {
            Meaning::Unlink(..) => self.check_disk(Some(thread.0), events),
            Meaning::Restrict | Meaning::Privilege(Wish::Capabilities) => self.restrict(thread.0),
            _ => {}
        }
        let caller = Caller { thread, pid: self.family.pid_of(thread.0) };
        let call = Stopped { caller, arguments: info.arguments, resolver: &self.resolver };
        let intent = match decode::intent(&call, syscall.meaning, around, events) {
            _ if self.family.observed(thread.0).is_none() => return Ok(false),
            Ok(Intent::Nothing) => return Ok(false),
            Ok(intent) => intent,
            // Normally the kernel can't read it either. `returned` checks that the call failed.
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => match syscall.meaning {
                Meaning::Lookup(..) => return Ok(false),
                _ => Intent::Nothing,
            },
            Err(error) => return Err(error),
        };
        self.pending.insert(thread.0, (syscall.name, intent));
        Ok(true)
    }

    fn returned(
        &mut self,
        thread: Tracee,
        info: SyscallInfo,
        events: &mut Vec<Event>,
    ) -> io::Result<()> {
        let (mut result, never_passed) =
            (info.number_or_result as i64, self.deputies.withdraw_pass(thread.0));
        if TO_BE_RESTARTED.contains(&result) {
            if never_passed {
                self.pending.remove(&thread.0);
                return Ok(());
            }
            self.cut_short.insert(thread.0);
            result = CUT_SHORT;
        }
        let is_hidden = |(syscall, _): &(&str, Intent)| pretence::hides(syscall, result);
        if self.pretends && self.pending.get(&thread.0).is_some_and(is_hidden) {
            thread.make_succeed()?;
        }
        if result == -i64::from(libc::EXDEV) && self.renames_after_all(thread.0) {
            thread.make_succeed()?;
            return self.conclude(thread.0, 0, events);
        }
        self.conclude(thread.0, result, events)
    }

    fn renames_after_all(&self, thread: i32) -> bool {
        let Some((_, Intent::Act(both))) = self.pending.get(&thread) else { return false };
        let [from @ Event { action: Action::Delete, .. }, to] = &both[..] else { return false };
        self.for_agent
            && relocation::rename_folder(from.resource.as_ref(), to.resource.as_ref()).is_ok()
    }

    /// `thread` is about to give room back, if anyone is.
    pub fn check_disk(&mut self, thread: Option<i32>, events: &mut Vec<Event>) {
        let suspect = thread.and_then(|thread| self.family.observed(thread));
        if let Some(disk) = self.disk.as_mut().filter(|_| thread.is_none() || suspect.is_some()) {
            events.extend(disk.check(suspect));
        }
    }

    fn conclude(&mut self, thread: i32, result: i64, events: &mut Vec<Event>) -> io::Result<()> {
        let Some((syscall, intent)) = self.pending.remove(&thread) else { return Ok(()) };
        let happened = match intent {
            Intent::Act(happened) | Intent::Execute(happened, _) => happened,
            Intent::Open(event, named) => {
                let opened = (result >= 0).then(|| format!("/proc/{thread}/fd/{result}"));
                let path = opened.and_then(|it| fs::read_link(it).ok());
                let path = path.unwrap_or_else(|| {
                    decode::searched(&self.resolver, &named, &event, result)
                        .unwrap_or_else(|| self.resolver.resolve(&named, Last::Followed).path)
                });
                vec![Event { resource: path.to_string_lossy().into_owned(), ..event }]
            }
            Intent::ChangeFolder if result >= 0 => {
                self.family.describe_again(thread, false);
                return Ok(());
            }
            Intent::Claim(resource, errno) if result == -i64::from(errno) => {
                vec![Event::new(Action::Limit, resource)]
            }
            Intent::Claim(..) => return Ok(()),
            _ if result < 0 => return Ok(()),
            _ => return Err(unreadable(syscall)),
        };
        self.record(thread, syscall, result, happened, events);
        Ok(())
    }

    fn record(
        &mut self,
        thread: i32,
        syscall: &str,
        result: i64,
        happened: impl IntoIterator<Item = Event>,
        events: &mut Vec<Event>,
    ) {
        let process = self.family.observed(thread);
        for event in happened {
            let descriptors = match (event.action, process.filter(|_| self.for_agent)) {
                (Action::Execute, Some(it)) if result == 0 => descriptors::stdin_and_stdout(it.pid),
                (Action::Connect, Some(it)) if syscall == "connect" => {
                    descriptors::files_being_written(it.pid)
                }
                _ => Vec::new(),
            };
            if let Some(disk) = self.disk.as_mut().filter(|_| event.action == Action::Write) {
                disk.note_writer(process);
            }
            let (process, syscall) = (process.cloned(), syscall.to_owned());
            events.push(Event { result, process, syscall, descriptors, ..event });
        }
    }

    fn executed(&mut self, thread: Tracee, events: &mut Vec<Event>) -> io::Result<()> {
        // A thread that runs a program takes over its process's id.
        let former = thread.event_message()?;
        if former != thread.0 {
            self.family.forget(former);
            self.conclude(thread.0, CUT_SHORT, events)?;
            if let Some(call) = self.pending.remove(&former) {
                self.pending.insert(thread.0, call);
            }
        }
        if self.family.observed(thread.0).is_none() {
            return Ok(());
        }
        if !self.pending.contains_key(&thread.0) {
            return Err(unreadable("execve"));
        }
        self.family.describe_again(thread.0, true);
        self.check_execution(thread);
        self.conclude(thread.0, 0, events)
    }

    /// Another thread may have changed the name or the arguments since we read them. The new
    /// program has what the kernel read, and has not run yet.
    fn check_execution(&mut self, thread: Tracee) {
        let (Some((_, Intent::Execute(events, name))), Some(process)) =
            (self.pending.get_mut(&thread.0), self.family.observed(thread.0))
        else {
            return;
        };
        // A script's interpreter puts its own words in place of the first.
        if !process.command.ends_with(events[0].arguments.get(1..).unwrap_or_default()) {
            events[0].arguments.clone_from(&process.command);
        }
        if let Some(run) =
            name.as_ref().and_then(|read| thread.program_name().ok().filter(|it| it != read))
        {
            let named = Named::new(thread.into(), run, libc::AT_FDCWD);
            let program = self.resolver.resolve(&named, Last::Followed).path;
            *events = decode::execution(program, process.command.clone(), self.for_agent);
        }
    }

    fn left(&mut self, thread: i32, status: i32, events: &mut Vec<Event>) -> io::Result<()> {
        self.conclude(thread, CUT_SHORT, events)?;
        self.check_disk(Some(thread), events);
        self.deputies.forget(thread);
        self.recalled.remove(&thread);
        self.cut_short.remove(&thread);
        let process = self.family.observed(thread).cloned();
        if !self.family.forget(thread) {
            return Ok(());
        }
        let result = match libc::WIFEXITED(status) {
            true => libc::WEXITSTATUS(status),
            false => -libc::WTERMSIG(status),
        };
        self.ended.push((thread, result));
        if let Some(process) = process {
            let exit = Event::new(Action::Exit, &process.name);
            events.push(Event { result: result.into(), process: Some(process), ..exit });
        }
        Ok(())
    }
}

fn unreadable(syscall: &str) -> io::Error {
    io::Error::other(format!("{syscall} succeeded with arguments that could not be read"))
}
