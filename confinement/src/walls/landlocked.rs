//! Has Landlock hold a server to its rights.

use std::io;
use std::os::fd::OwnedFd;

use landlock::{
    ABI, Access, AccessFs, AccessNet, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

use super::rights::{Right, Rights};
use super::tier::{NO_LANDLOCK, Tier};

/// The newest that was tested. An older kernel holds what it can, and the monitor the rest, but for
/// what `Tier::gaps` says.
const TESTED: ABI = ABI::V10;
const DNS_PORT: u16 = 53;

pub fn restrict(rights: &Rights, tier: Tier) -> io::Result<()> {
    let rules = rights.all().filter_map(|(path, right)| {
        // A server could have put a link in the place of one that it can write.
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let file =
            rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()?;
        let mut access = match right {
            Right::MakeSockets => AccessFs::MakeSock.into(),
            Right::ReadAndRun => AccessFs::from_read(TESTED),
            // The monitor makes every connection.
            Right::All => AccessFs::from_all(TESTED) & !AccessFs::ResolveUnix,
        };
        if !FileType::from_raw_mode(rustix::fs::fstat(&file).ok()?.st_mode).is_dir() {
            access &= AccessFs::from_file(TESTED);
        }
        (!access.is_empty()).then(|| Ok::<_, RulesetError>(PathBeneath::new(file, access)))
    });
    // With namespaces, its datagrams stay in a network of its own.
    let (network, name_servers) = match tier {
        Tier::Namespaces => (AccessNet::ConnectTcp.into(), None),
        Tier::Landlock => (
            AccessNet::ConnectTcp | AccessNet::ConnectSendUdp,
            Some(Ok::<_, RulesetError>(NetPort::new(DNS_PORT, AccessNet::ConnectSendUdp))),
        ),
    };
    let status = (Ruleset::default().handle_access(AccessFs::from_all(TESTED)))
        .and_then(|it| it.handle_access(network))
        .and_then(|it| it.scope(Scope::from_all(TESTED)))
        .and_then(Ruleset::create)
        .and_then(|it| it.add_rules(rules))
        .and_then(|it| it.add_rules(name_servers))
        .and_then(|it| it.restrict_self())
        .map_err(io::Error::other)?;
    match status.ruleset {
        RulesetStatus::NotEnforced => Err(io::Error::other(NO_LANDLOCK)),
        _ => Ok(()),
    }
}

/// A second set of rules, under which only these files, or those in these folders, can be run.
pub fn only_running(programs: Vec<OwnedFd>) -> io::Result<OwnedFd> {
    let rules = programs
        .into_iter()
        .map(|it| Ok::<_, RulesetError>(PathBeneath::new(it, AccessFs::Execute)));
    let rules = (Ruleset::default().handle_access(AccessFs::Execute))
        .and_then(Ruleset::create)
        .and_then(|it| it.add_rules(rules))
        .map_err(io::Error::other)?;
    Option::from(rules).ok_or_else(|| io::Error::other(NO_LANDLOCK))
}
