//! Enters fresh namespaces as their PID 1, under an identity with no power over the host.

use std::fs;
use std::io::{self, Read, Write};

use rustix::process::{self, DumpableBehavior, Gid, Pid, Signal, Uid, WaitOptions};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use crate::error::{During, checked};
use crate::protocol::Spec;

/// The user and group inside, unless an image has its own. Not root, which some programs refuse to be.
pub const INSIDE_ID: u32 = 1000;
/// Who the workload is on the host when root started us: `nobody`.
pub const POWERLESS_ID: u32 = 65534;

const HOW_TO_ALLOW: &str = "create user namespaces. To allow them
  on Ubuntu 24.04 and later, for agentsan alone:
    agentsan generate apparmor | sudo tee /etc/apparmor.d/agentsan
    sudo apparmor_parser -r /etc/apparmor.d/agentsan
  or there, for every program: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  where they are turned off: sudo sysctl user.max_user_namespaces=15000
  in Docker: --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
--security-opt systempaths=unconfined
The kernel said";

/// What root may do in an image: pass over the permissions of its own files, and little else.
/// Mounting, changing the root and tracing would each be a way round the observer.
const ROOT_POWERS: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// The one user inside.
#[derive(Clone, Copy)]
pub struct Identity {
    pub user: u32,
    pub group: u32,
    /// Whether the supervisor's powers reach the host root's files, if root started us. Never
    /// in an image, where the workload may have some of those powers too.
    maps_host_root: bool,
}

impl Identity {
    pub const ROOT: Self = Self { user: 0, group: 0, maps_host_root: false };

    pub fn of(spec: &Spec) -> Self {
        match &spec.image {
            Some(image) => Self { user: image.user, group: image.group, maps_host_root: false },
            None => Self { user: INSIDE_ID, group: INSIDE_ID, maps_host_root: true },
        }
    }
}

pub enum Reach {
    OwnLoopback,
    HostNetwork,
}

pub enum Side<T> {
    Inside(T),
    /// The namespaces have ended, with this exit code.
    Outside(i32),
}

/// The user and group that a workload is on the host.
pub fn host_identity() -> io::Result<(u32, u32)> {
    Ok(match is_root_with_other_users()? {
        true => (POWERLESS_ID, POWERLESS_ID),
        false => (process::geteuid().as_raw(), process::getegid().as_raw()),
    })
}

/// The capabilities of a workload that this process starts. Call it inside.
pub fn workload_powers() -> CapabilitySet {
    if process::geteuid().is_root() { ROOT_POWERS } else { CapabilitySet::empty() }
}

/// Returns twice, like `fork`: at once inside, and outside when the inside has ended.
/// `open` runs inside, while we are still the host's user and can reach that user's folders.
pub fn enter<T>(
    identity: Identity,
    reach: Reach,
    open: impl FnOnce() -> io::Result<T>,
) -> io::Result<Side<T>> {
    let as_root = is_root_with_other_users()?;
    let (mut mapped, mut tell_mapped) = io::pipe()?;
    if let Some(child) = fork_into(reach).during(HOW_TO_ALLOW)? {
        // Only a process that stayed outside may map an id other than its own.
        map_ids(child, identity, as_root).during(HOW_TO_ALLOW)?;
        tell_mapped.write_all(&[1])?;
        let status = process::waitpid(Some(child), WaitOptions::empty())?;
        return Ok(Side::Outside(status.and_then(|(_, status)| status.exit_status()).unwrap_or(1)));
    }

    drop(tell_mapped);
    if mapped.read(&mut [0])? == 0 {
        // The outside has the cause, and reports it.
        std::process::exit(1);
    }
    let opened = open()?;
    if as_root {
        become_inside_user(identity).during("give up root")?;
    }
    // After the change of user, which would clear both.
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::system::sethostname(b"sandbox").during(HOW_TO_ALLOW)?;
    Ok(Side::Inside(opened))
}

/// Forks into fresh namespaces. The parent gets the child's id, and the child `None`.
pub fn fork_into(reach: Reach) -> io::Result<Option<Pid>> {
    let network = match reach {
        Reach::OwnLoopback => libc::CLONE_NEWNET,
        Reach::HostNetwork => 0,
    };
    let flags = libc::CLONE_NEWUSER
        | libc::CLONE_NEWNS
        | libc::CLONE_NEWPID
        | libc::CLONE_NEWIPC
        | libc::CLONE_NEWUTS
        | network
        | libc::SIGCHLD;
    // SAFETY: with no stack and no CLONE_VM this is a fork, and this process has one thread.
    let child =
        checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    Ok(Pid::from_raw(child as i32))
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

fn map_ids(child: Pid, identity: Identity, as_root: bool) -> io::Result<()> {
    let write =
        |name: &str, text: &str| fs::write(format!("/proc/{}/{name}", child.as_raw_pid()), text);
    if !as_root {
        write("setgroups", "deny")?;
    }
    // Root is mapped so that we can mount from folders like /root. No process keeps that id.
    let root = if as_root && identity.maps_host_root { "0 0 1\n" } else { "" };
    let (user, group) = host_identity()?;
    write("uid_map", &format!("{root}{} {user} 1\n", identity.user))?;
    write("gid_map", &format!("{root}{} {group} 1\n", identity.group))
}

fn become_inside_user(identity: Identity) -> io::Result<()> {
    let (user, group) = (Uid::from_raw(identity.user), Gid::from_raw(identity.group));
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
