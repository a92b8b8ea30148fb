//! The process that builds the walls and starts the server inside them.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, exit};

use agentsan_sandbox::parts::{
    RESOLVER_ADDRESS, block_signals, checked, keep_descriptors_from_children, keep_only,
};
use rustix::process::Pid;
use rustix::thread::CapabilitySet;

use super::filter::confining;
use super::init::{self, Side, UNABLE};
use super::mounts::Mounts;
use super::rights::Rights;
use super::roles::{CONFINE, LANDLOCK, TRY};
use super::tier::Tier;
use super::{channel, landlocked, private_home, trial};
use crate::grant::Grant;
use crate::grant::variables::Value;

/// This name still works after an upgrade has replaced the binary.
const OWN_PROGRAM: &str = "/proc/self/exe";

/// Becomes the helper, and never returns, if this process was started as that.
pub fn run_helper_if_asked() {
    exit(match std::env::args_os().nth(1) {
        Some(role) if role == CONFINE => main(Tier::Namespaces),
        Some(role) if role == LANDLOCK => main(Tier::Landlock),
        Some(role) if role == TRY => trial::main(),
        _ => return,
    })
}

/// The arguments are the channel's descriptor, those of a keeper, `--` and the command.
fn main(tier: Tier) -> i32 {
    let mut words = std::env::args_os().skip(2);
    let Some(number) = words.next().and_then(|word| word.to_str()?.parse().ok()) else {
        return UNABLE;
    };
    let keeper: Vec<_> = words.by_ref().take_while(|word| word != "--").collect();
    let command: Vec<_> = words.collect();
    // SAFETY: the monitor left this descriptor open for us alone.
    let channel = unsafe { UnixStream::from_raw_fd(number) };
    let outcome = match tier {
        Tier::Landlock => in_landlock(&channel, &command).map(|never| match never {}),
        Tier::Namespaces => init::enter().and_then(|side| match side {
            Side::Inside(mounts) => in_namespaces(&channel, &command, &mounts),
            Side::Outside(code) => Ok(code),
            // With no namespace to end the server's processes, a keeper must.
            Side::Unavailable => {
                let again = ["--", OWN_PROGRAM, LANDLOCK, &number.to_string(), "--"];
                Err(Command::new(OWN_PROGRAM)
                    .arg0("agentsan")
                    .args(keeper)
                    .args(again)
                    .args(command)
                    .exec())
            }
        }),
    };
    outcome.unwrap_or_else(|cause| {
        eprintln!("error: the server is not started, since it can't be confined: {cause}");
        eprintln!("help: docs/troubleshooting.md#confined-server");
        UNABLE
    })
}

fn receive_grant(channel: &UnixStream, tier: Tier) -> io::Result<Grant> {
    let grant: Grant = channel::receive(channel)?;
    if let Some((reason, _)) = grant.refusal() {
        return Err(io::Error::other(reason));
    }
    private_home::fill(&grant, tier).map(|()| grant)
}

fn in_namespaces(channel: &UnixStream, command: &[OsString], mounts: &Mounts) -> io::Result<i32> {
    let grant = receive_grant(channel, Tier::Namespaces)?;
    let names = UdpSocket::bind((RESOLVER_ADDRESS, 53))?;
    mounts.fill(&grant)?;
    // SAFETY: this process has one thread, so the child may do anything.
    let Some(server) = Pid::from_raw(checked(unsafe { libc::fork() })? as i32) else {
        let mut server = server(command, &grant, &grant.home.path)?;
        server.current_dir(&grant.folder);
        let files = [names.as_fd(), mounts.root.as_fd()];
        match become_server(server, &grant, Tier::Namespaces, channel, &files)? {}
    };
    drop(names);
    init::serve(server, mounts, channel)
}

fn in_landlock(channel: &UnixStream, command: &[OsString]) -> io::Result<Infallible> {
    let grant = receive_grant(channel, Tier::Landlock)?;
    let home = grant.private_home();
    let mut server = server(command, &grant, &home)?;
    server.env("HOME", &home).env("TMPDIR", private_home::temporary_folder(&grant)?);
    become_server(server, &grant, Tier::Landlock, channel, &[])
}

/// `home` is where the server finds its private one.
fn server(command: &[OsString], grant: &Grant, home: &Path) -> io::Result<Command> {
    let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut server = Command::new(program);
    server.args(arguments).env_clear();
    for (name, value) in &grant.variables.given {
        match value {
            Value::Same => server.envs(std::env::var_os(name).map(|it| (name, it))),
            Value::Text(text) => server.env(name, text),
            Value::Private(path) => server.env(name, home.join(path)),
        };
    }
    Ok(server)
}

fn become_server(
    mut server: Command,
    grant: &Grant,
    tier: Tier,
    channel: &UnixStream,
    files: &[BorrowedFd],
) -> io::Result<Infallible> {
    block_signals(&init::HEARD, false)?;
    keep_descriptors_from_children()?;
    keep_only(CapabilitySet::empty())?;
    landlocked::restrict(&Rights::of(grant, tier), tier)?;
    confining(tier, channel.as_raw_fd()).hand_over(channel, files)?;
    let cause = server.exec();
    eprintln!("error: could not start `{}`: {cause}", server.get_program().display());
    exit(UNABLE)
}
