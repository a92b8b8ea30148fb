//! Enters fresh namespaces as their PID 1, under an identity with no power over the host.

use std::fs;
use std::io::{self, Read, Write};

use rustix::process::{self, DumpableBehavior, Gid, Pid, Signal, Uid, WaitOptions};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::error::{Step, checked};

/// The user and group inside. Not root, which some programs refuse to be.
pub const INSIDE_ID: u32 = 1000;
/// Who the workload is on the host when root started us: `nobody`.
const POWERLESS_ID: u32 = 65534;

const HOW_TO_ALLOW: &str = "create user namespaces. Allow them with `sysctl \
    user.max_user_namespaces=15000`; on Ubuntu 24.04 and later, with `sysctl \
    kernel.apparmor_restrict_unprivileged_userns=0`; in Docker, with `--security-opt \
    seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`. \
    The kernel said";

pub enum Side {
    Inside,
    /// The namespaces have ended, with this exit code.
    Outside(i32),
}

/// Returns twice, like `fork`: at once inside, and outside when the inside has ended.
pub fn enter() -> io::Result<Side> {
    let as_root = is_root_with_other_users()?;
    let (mut mapped, mut tell_mapped) = io::pipe()?;
    let flags = libc::CLONE_NEWUSER
        | libc::CLONE_NEWNS
        | libc::CLONE_NEWPID
        | libc::CLONE_NEWIPC
        | libc::CLONE_NEWNET
        | libc::CLONE_NEWUTS
        | libc::SIGCHLD;
    // SAFETY: with no stack and no CLONE_VM this is a fork, and this process has one thread.
    let child =
        checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })
            .step(HOW_TO_ALLOW)?;

    if let Some(child) = Pid::from_raw(child as i32) {
        // Only a process that stayed outside may map an id other than its own.
        map_ids(child, as_root).step(HOW_TO_ALLOW)?;
        tell_mapped.write_all(&[1])?;
        let status = process::waitpid(Some(child), WaitOptions::empty())?;
        return Ok(Side::Outside(status.and_then(|(_, status)| status.exit_status()).unwrap_or(1)));
    }

    drop(tell_mapped);
    if mapped.read(&mut [0])? == 0 {
        // The outside has the cause, and reports it.
        std::process::exit(1);
    }
    if as_root {
        become_inside_user().step("give up root")?;
    }
    // After the change of user, which would clear both.
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::system::sethostname(b"sandbox").step(HOW_TO_ALLOW)?;
    Ok(Side::Inside)
}

/// Root in a namespace that an ordinary user made for one id is only that user.
fn is_root_with_other_users() -> io::Result<bool> {
    if !process::geteuid().is_root() {
        return Ok(false);
    }
    let map = fs::read_to_string("/proc/self/uid_map")?;
    match map.split_whitespace().collect::<Vec<_>>()[..] {
        ["0", "0", "1"] => Err(io::Error::other(
            "root is the only user in this user namespace, so the workload would have root's \
             access to files. Run agentsan outside it, or as another user",
        )),
        ["0", _, "1"] => Ok(false),
        _ => Ok(true),
    }
}

fn map_ids(child: Pid, as_root: bool) -> io::Result<()> {
    let write =
        |name: &str, text: &str| fs::write(format!("/proc/{}/{name}", child.as_raw_pid()), text);
    if as_root {
        // Root is mapped so that we can mount from folders like /root. No process keeps that id.
        let map = format!("0 0 1\n{INSIDE_ID} {POWERLESS_ID} 1\n");
        write("uid_map", &map)?;
        return write("gid_map", &map);
    }
    write("setgroups", "deny")?;
    write("uid_map", &format!("{INSIDE_ID} {} 1\n", process::geteuid().as_raw()))?;
    write("gid_map", &format!("{INSIDE_ID} {} 1\n", process::getegid().as_raw()))
}

fn become_inside_user() -> io::Result<()> {
    let (user, group) = (Uid::from_raw(INSIDE_ID), Gid::from_raw(INSIDE_ID));
    let all = thread::capabilities(None)?;
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(group, group, group)?;
    thread::set_thread_res_uid(user, user, user)?;
    Ok(thread::set_capabilities(None, all)?)
}

pub fn keep_only(kept: CapabilitySet) -> io::Result<()> {
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    Ok(thread::set_capabilities(None, sets)?)
}
