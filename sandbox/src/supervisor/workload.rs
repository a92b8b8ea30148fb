//! Starts a program, confined and traced from before its first instruction.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior, Pid, PidfdFlags, PidfdGetfdFlags, Resource, Rlimit};

use super::namespaces;
use super::stdio::{self, Ends};
use crate::error::{During, checked};
use crate::observer::Observer;
use crate::protocol::{Program, Resources, Spec, TerminalSize};
use crate::seccomp::Filter;

/// Gives its process id too.
pub fn spawn(
    program: &Program,
    spec: &Spec,
    is_observed: bool,
    terminal: Option<TerminalSize>,
    observer: &mut Observer,
) -> io::Result<(i32, Ends)> {
    // Elsewhere, the kernel settles a signal's `EINTR` before the tracer could take it back.
    let wants_deputies = cfg!(target_arch = "x86_64") && is_observed && !spec.unobserved;
    let with_deputies = wants_deputies.then(|| Filter::observing(spec, is_observed, true));
    let (resources, filter) = (spec.resources, &Filter::observing(spec, is_observed, false));
    let (name, arguments) = program.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let (ends, [child_stdin, child_stdout, child_stderr]) =
        terminal.map_or_else(|| stdio::pipes(spec.for_agent), stdio::terminal)?;
    let (mut to_child, to_parent) = UnixStream::pair()?;

    // `Command::spawn` would wait for the exec, which waits for us to trace it.
    // SAFETY: the supervisor's other threads are deputies. Of their locks the child needs only
    // the allocator's, which `fork` frees.
    let pid = checked(unsafe { libc::fork() }).during("start a process")? as i32;
    if pid == 0 {
        let error = (rustix::stdio::dup2_stdin(&child_stdin))
            .and_then(|()| rustix::stdio::dup2_stdout(&child_stdout))
            .and_then(|()| rustix::stdio::dup2_stderr(&child_stderr))
            // In a session of its own, the user's terminal is not one that it can type into.
            .and_then(|()| process::setsid())
            .and_then(|_| terminal.map_or(Ok(()), |_| process::ioctl_tiocsctty(&child_stdin)))
            .map_err(io::Error::from)
            .and_then(|()| confine(resources, filter, with_deputies, to_parent))
            .err()
            .unwrap_or_else(|| {
                Command::new(name)
                    .args(arguments)
                    .env_clear()
                    .envs(&program.env)
                    .current_dir(&program.folder)
                    .exec()
            });
        eprintln!("could not start {name}: {error}");
        // SAFETY: leaves without running the supervisor's exit handlers.
        unsafe { libc::_exit(127) }
    }

    drop(to_parent);
    to_child.read_exact(&mut [0]).during("confine the workload")?;
    observer
        .attach(pid, is_observed)
        .during("trace the workload (is kernel.yama.ptrace_scope 3?)")?;
    to_child.write_all(&[1])?;
    let mut listener = [0; 4];
    to_child.read_exact(&mut listener).during("filter the workload's calls")?;
    if let listener @ 0.. = i32::from_ne_bytes(listener) {
        let child =
            process::pidfd_open(Pid::from_raw(pid).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        let listener = process::pidfd_getfd(child, listener, PidfdGetfdFlags::empty())?;
        observer.listen(listener).during("start the observer's threads")?;
    }
    to_child.write_all(&[1])?;
    Ok((pid, ends))
}

fn confine(
    resources: Resources,
    filter: &Filter,
    with_deputies: Option<Filter>,
    mut supervisor: UnixStream,
) -> io::Result<()> {
    block_signals(&[libc::SIGCHLD], false)?;
    for (resource, most) in [(Resource::Nproc, resources.tasks), (Resource::Core, 0)] {
        let most = process::getrlimit(resource).maximum.map_or(most, |hard| hard.min(most));
        process::setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    keep_descriptors_from_children()?;
    namespaces::keep_only(namespaces::workload_powers())?;
    rustix::thread::set_no_new_privs(true)?;
    process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    supervisor.write_all(&[1])?;
    supervisor.read_exact(&mut [0])?;
    // Last: under the filter, an untraced process can name no file.
    // An older kernel has no such listener, and a container may have taken the only one.
    let listener = with_deputies.and_then(|filter| filter.install_for_sure_listener().ok());
    if listener.is_none() {
        filter.install()?;
    }
    supervisor.write_all(&listener.as_ref().map_or(-1, AsRawFd::as_raw_fd).to_ne_bytes())?;
    supervisor.read_exact(&mut [0])
}

/// Those that agentsan inherited could lead anywhere on the host.
pub fn keep_descriptors_from_children() -> io::Result<()> {
    // SAFETY: only sets a flag on descriptors.
    checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })
        .map(drop)
}

/// Blocks or unblocks these signals, and gives the set that holds them.
pub fn block_signals(numbers: &[i32], block: bool) -> io::Result<libc::sigset_t> {
    let how = if block { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
    // SAFETY: all zeros is an empty set, and each call gets a valid pointer to it.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        for number in numbers {
            libc::sigaddset(&mut signals, *number);
        }
        checked(libc::sigprocmask(how, &signals, std::ptr::null_mut()))?;
        Ok(signals)
    }
}
