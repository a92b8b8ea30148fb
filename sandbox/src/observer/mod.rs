//! Follows every thread of the workload with ptrace, and turns its stops into events.

mod decode;
mod filter;
mod syscalls;
mod tracee;

use std::collections::HashMap;
use std::fs;
use std::io;
use std::sync::Arc;

use agentsan_evidence::{Action, Event, Process};

use crate::error::Step;
use crate::network::Services;
use crate::protocol::Spec;
use crate::stand_in::StandIns;
use decode::Intent;
pub use filter::Filter;
use tracee::Tracee;

/// What must be ready before a call that looks for it goes ahead.
pub struct Surroundings<'a> {
    pub services: &'a mut Services,
    pub stand_ins: &'a StandIns,
}

#[derive(Default)]
pub struct Observer {
    /// Only notes when the processes that it was given end.
    idle: bool,
    processes: HashMap<i32, Arc<Process>>,
    /// Thread id → process id.
    threads: HashMap<i32, i32>,
    /// Thread id → the call that it is in.
    pending: HashMap<i32, (&'static str, Intent)>,
}

impl Observer {
    pub fn new(spec: &Spec) -> Self {
        Self { idle: spec.unobserved, ..Self::default() }
    }

    pub fn attach(&mut self, pid: i32) -> io::Result<()> {
        if !self.idle {
            Tracee(pid).seize()?;
        }
        self.meet(pid);
        Ok(())
    }

    pub fn pids(&self) -> impl Iterator<Item = i32> {
        self.processes.keys().copied()
    }

    pub fn process(&self, thread: i32) -> Option<Arc<Process>> {
        self.processes.get(self.threads.get(&thread)?).cloned()
    }

    /// Deals with the threads that are waiting for us. An error means that an event was lost.
    pub fn handle_stops(
        &mut self,
        around: &mut Surroundings,
        events: &mut Vec<Event>,
    ) -> io::Result<()> {
        // All are gathered first, so that a busy thread can't keep us from our other work.
        let changes: Vec<_> = std::iter::from_fn(tracee::next_change).collect();
        for (thread, status) in changes {
            match self.handle(thread, status, around, events) {
                // Killed while stopped: its end is on the way to us.
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                outcome => outcome.step("observe a system call")?,
            }
        }
        Ok(())
    }

    fn handle(
        &mut self,
        thread: Tracee,
        status: i32,
        around: &mut Surroundings,
        events: &mut Vec<Event>,
    ) -> io::Result<()> {
        if !libc::WIFSTOPPED(status) {
            self.ended(thread.0, status, events);
            return Ok(());
        }
        self.meet(thread.0);
        let signal = libc::WSTOPSIG(status);
        match status >> 16 {
            libc::PTRACE_EVENT_SECCOMP => return self.entered(thread, around, events),
            libc::PTRACE_EVENT_EXEC => self.executed(thread, events)?,
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => return thread.listen(),
            0 if signal == libc::SIGTRAP | 0x80 => self.returned(thread, events)?,
            0 => return thread.resume(signal),
            _ => {}
        }
        thread.resume(0)
    }

    fn entered(
        &mut self,
        thread: Tracee,
        around: &mut Surroundings,
        events: &mut Vec<Event>,
    ) -> io::Result<()> {
        let info = thread.syscall_info()?;
        // A filter of the workload's own may stop at other calls.
        let Some(syscall) = syscalls::by_number(info.number_or_result) else {
            return thread.resume(0);
        };
        let intent = match decode::intent(thread, syscall.meaning, info.arguments, around, events) {
            Ok(Intent::Nothing) => return thread.resume(0),
            Ok(intent) => intent,
            // Normally the kernel can't read it either. `returned` checks that the call failed.
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => match syscall.meaning {
                syscalls::Meaning::Lookup(_) => return thread.resume(0),
                _ => Intent::Nothing,
            },
            Err(error) => return Err(error),
        };
        self.pending.insert(thread.0, (syscall.name, intent));
        thread.resume_until_result()
    }

    fn returned(&mut self, thread: Tracee, events: &mut Vec<Event>) -> io::Result<()> {
        let Some((syscall, intent)) = self.pending.remove(&thread.0) else { return Ok(()) };
        let result = thread.syscall_info()?.number_or_result as i64;
        let happened = match intent {
            Intent::Act(happened) => happened,
            Intent::Open(action, named) => {
                let opened = (result >= 0)
                    .then(|| fs::read_link(format!("/proc/{}/fd/{result}", thread.0)).ok());
                let path = opened.flatten().unwrap_or(named);
                vec![Event::new(action, path.to_string_lossy())]
            }
            Intent::ChangeFolder => {
                self.describe_again(thread.0);
                return Ok(());
            }
            Intent::Nothing if result < 0 => return Ok(()),
            Intent::Nothing => return Err(unreadable(syscall)),
        };
        self.record(thread.0, syscall, result, happened, events);
        Ok(())
    }

    fn executed(&mut self, thread: Tracee, events: &mut Vec<Event>) -> io::Result<()> {
        // A thread that runs a program takes over its process's id.
        let former = thread.event_message()?;
        if former != thread.0 {
            self.threads.remove(&former);
            self.pending.remove(&thread.0);
        }
        self.describe_again(thread.0);
        match self.pending.remove(&former) {
            Some((syscall, Intent::Act(happened))) => {
                self.record(thread.0, syscall, 0, happened, events)
            }
            _ => return Err(unreadable("execve")),
        }
        Ok(())
    }

    fn ended(&mut self, thread: i32, status: i32, events: &mut Vec<Event>) {
        self.pending.remove(&thread);
        self.threads.remove(&thread);
        if let Some(process) = self.processes.remove(&thread) {
            let result = if libc::WIFEXITED(status) {
                libc::WEXITSTATUS(status)
            } else {
                -libc::WTERMSIG(status)
            };
            let exit = Event::new(Action::Exit, &process.name);
            events.push(Event { result: result.into(), process: Some(process), ..exit });
        }
    }

    fn record(
        &self,
        thread: i32,
        syscall: &str,
        result: i64,
        happened: Vec<Event>,
        events: &mut Vec<Event>,
    ) {
        events.extend(happened.into_iter().map(|event| Event {
            result,
            process: self.process(thread),
            syscall: syscall.to_owned(),
            ..event
        }));
    }

    fn meet(&mut self, thread: i32) {
        if self.threads.contains_key(&thread) {
            return;
        }
        let status = fs::read(format!("/proc/{thread}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field =
            |name| status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        let (pid, parent) = (field("Tgid:").unwrap_or(thread), field("PPid:").unwrap_or(0));
        self.threads.insert(thread, pid);
        if !self.processes.contains_key(&pid) {
            // Until it runs a program, a child is a copy of its parent.
            let process = match self.processes.get(&parent) {
                Some(copied) => Process { pid, parent, ..Process::clone(copied) },
                None => describe(pid, parent),
            };
            self.processes.insert(pid, Arc::new(process));
        }
    }

    fn describe_again(&mut self, thread: i32) {
        if let Some(known) = self.process(thread) {
            self.processes.insert(known.pid, Arc::new(describe(known.pid, known.parent)));
        }
    }
}

fn unreadable(syscall: &str) -> io::Error {
    io::Error::other(format!("{syscall} succeeded with arguments that could not be read"))
}

fn describe(pid: i32, parent: i32) -> Process {
    let text = |name: &str| {
        String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default())
            .into_owned()
    };
    Process {
        pid,
        parent,
        name: text("comm").trim_end().to_owned(),
        command: text("cmdline").split_terminator('\0').map(str::to_owned).collect(),
        folder: fs::read_link(format!("/proc/{pid}/cwd"))
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
    }
}
