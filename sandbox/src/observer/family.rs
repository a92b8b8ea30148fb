//! The living processes, and which started program each descends from.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::sync::Arc;

use agentsan_evidence::Process;
use rustix::process::{Pid, Signal, kill_process};

#[derive(Clone, Copy, Default)]
struct Origin {
    /// The process that the outside started.
    ancestor: i32,
    is_observed: bool,
    /// It has run no program of its own, like a subshell, and so may never be in an event.
    is_copy: bool,
    /// It, or one that it descends from, has given up rights over files.
    is_restricted: bool,
}

#[derive(Default)]
pub struct Family {
    processes: HashMap<i32, (Arc<Process>, Origin)>,
    /// Thread id → process id.
    threads: HashMap<i32, i32>,
    /// Whom a process is put down to when its parent is no longer known.
    latest: Origin,
    doomed: HashSet<i32>,
}

impl Family {
    pub fn found(&mut self, ancestor: i32, is_observed: bool) {
        self.latest = Origin { ancestor, is_observed, ..Origin::default() };
        self.doomed.remove(&ancestor);
        self.meet(ancestor);
    }

    pub fn pids(&self) -> impl Iterator<Item = i32> {
        self.processes.keys().copied()
    }

    pub fn threads(&self) -> impl Iterator<Item = i32> {
        self.threads.keys().copied()
    }

    pub fn descendants(&self, ancestor: i32) -> impl Iterator<Item = i32> {
        let members = self.processes.iter().filter(move |(_, it)| it.1.ancestor == ancestor);
        members.map(|(pid, _)| *pid)
    }

    /// Ends `ancestor` and its descendants, also those that are being born.
    pub fn doom(&mut self, ancestor: i32) {
        self.doomed.insert(ancestor);
        self.descendants(ancestor).for_each(kill);
    }

    /// `None` if the thread is not one that is observed.
    pub fn observed(&self, thread: i32) -> Option<&Arc<Process>> {
        let (process, origin) = self.processes.get(self.threads.get(&thread)?)?;
        origin.is_observed.then_some(process)
    }

    pub fn restrict(&mut self, thread: i32) {
        let pid = self.pid_of(thread);
        self.processes.entry(pid).and_modify(|(_, origin)| origin.is_restricted = true);
    }

    pub fn is_restricted(&self, thread: i32) -> bool {
        self.processes.get(&self.pid_of(thread)).is_some_and(|(_, origin)| origin.is_restricted)
    }

    pub fn pid_of(&self, thread: i32) -> i32 {
        self.threads.get(&thread).copied().unwrap_or(thread)
    }

    pub fn meet(&mut self, thread: i32) {
        if self.threads.contains_key(&thread) {
            return;
        }
        let Ok(status) = fs::read(format!("/proc/{thread}/status")) else { return };
        let status = String::from_utf8_lossy(&status);
        let field =
            |name| status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        // A child can be born and gone before its parent's stop tells us of it.
        if field("TracerPid:") == Some(0) && thread != self.latest.ancestor {
            return;
        }
        let (pid, parent) = (field("Tgid:").unwrap_or(thread), field("PPid:").unwrap_or(0));
        self.threads.insert(thread, pid);
        if !self.processes.contains_key(&pid) {
            // Until it runs a program, a child is a copy of its parent.
            let (process, origin) = match self.processes.get(&parent) {
                Some((copied, origin)) => {
                    let parent = if origin.is_copy { copied.parent } else { parent };
                    (
                        Process { pid, parent, ..Process::clone(copied) },
                        Origin { is_copy: true, ..*origin },
                    )
                }
                None => (describe(pid, parent), self.latest),
            };
            if self.doomed.contains(&origin.ancestor) {
                kill(pid);
            }
            self.processes.insert(pid, (Arc::new(process), origin));
        }
    }

    pub fn describe_again(&mut self, thread: i32, ran_program: bool) {
        let known = self.threads.get(&thread).and_then(|pid| self.processes.get_mut(pid));
        if let Some((process, origin)) = known {
            origin.is_copy &= !ran_program;
            *process = Arc::new(describe(process.pid, process.parent));
        }
    }

    /// True if the thread was a process's last.
    pub fn forget(&mut self, thread: i32) -> bool {
        self.threads.remove(&thread);
        self.processes.remove(&thread).is_some()
    }
}

fn kill(pid: i32) {
    // It may have ended already.
    let _ = Pid::from_raw(pid).map(|pid| kill_process(pid, Signal::KILL));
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
