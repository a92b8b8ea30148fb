//! Answers the calls that make a socket, or name a host.
//!
//! We make each connection ourselves, from our own copy of the address: the server could change its
//! copy after we had judged it.

use std::fs;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use agentsan_evidence::confinement::{ANY, Denial, DenialKind, Need, SOCKET};
use agentsan_evidence::hosts::is_local_address;
use agentsan_evidence::products::PRODUCTS;
use agentsan_sandbox::address::Address;
use agentsan_sandbox::notification::Notification;
use agentsan_sandbox::parts::{descriptor_path, lock, open_path};
use agentsan_sandbox::resolution::{Last, Named};
use rustix::io::Errno;
use rustix::net::{self, Shutdown, SocketAddrUnix};

use super::files::{Files, Place};
use super::halt::{DONE, GOES_ON, Halt, Outcome, Try};
use super::held_sockets::HeldSockets;
use super::shared::{State, Watch};
use super::sockets;
use crate::walls::Tier;

const DNS_PORT: u16 = 53;

impl Watch {
    /// With namespaces, its TCP sockets are the host's, so that nothing is relayed.
    pub fn make_socket(&self, call: &Notification) -> Outcome {
        let held = &mut lock(&self.state).held;
        if held.is_none() && (self.tier == Tier::Landlock || !sockets::is_tcp(call)) {
            return GOES_ON;
        }
        held.iter_mut().for_each(HeldSockets::prune);
        let socket = sockets::make(call)?;
        let kept = socket.try_clone()?;
        held.as_mut().map(|it| it.hold(kept, call)).transpose()?;
        call.answer_with(socket.as_fd(), call.arguments[1] as i32 & libc::SOCK_CLOEXEC != 0)?;
        Ok(None)
    }

    pub fn bind(&self) -> Outcome {
        lock(&self.state).held.iter_mut().for_each(HeldSockets::prune);
        GOES_ON
    }

    /// Only names what the walls refuse, and what an old Landlock does not hold.
    pub fn send(&self, call: &Notification) -> Outcome {
        let in_message = |offset| call.thread.read_word(call.arguments[1].wrapping_add(offset));
        let receiver = match call.number {
            libc::SYS_sendto => Address::read(call.thread, call.arguments[4], call.arguments[5])?,
            _ => Address::read(call.thread, in_message(0)?, in_message(8)?)?,
        };
        let Some(Address::Internet(address)) = receiver else { return GOES_ON };
        match self.may_send(address) {
            true => GOES_ON,
            false => Err(Halt::denied(
                Errno::NETUNREACH,
                Need::Send(address.to_string()),
                None,
                DenialKind::Ordinary,
            )),
        }
    }

    pub fn listen(&self, call: &Notification) -> Outcome {
        let socket = match self.socket_of(call) {
            Err(cause) if cause.raw_os_error() == Some(libc::EISCONN) => return DONE,
            socket => socket?,
        };
        let State { files, listeners, held, .. } = &mut *lock(&self.state);
        let open = |name: &Path| Ok(locate(files, call, name).found?.handle);
        listeners.listen(&socket, call.arguments[1] as i32, open)?;
        held.iter_mut().for_each(|it| it.let_go(call));
        DONE
    }

    pub fn connect(&self, call: &Notification, how: Try) -> Outcome {
        how.wait()?;
        let socket = self.socket_of(call)?;
        let is_datagram = sockets::is_datagram(&socket);
        let connected = match Address::read(call.thread, call.arguments[1], call.arguments[2])? {
            None => Err(Errno::AFNOSUPPORT),
            Some(Address::Unspecified) => net::connect_unspec(&socket),
            Some(Address::Internet(address)) if is_datagram => {
                // A program connects one to any address, only to learn its route. It stays mute,
                // though an unconnected socket says that it can't be shut down.
                if self.tier == Tier::Landlock && !self.may_send(address) {
                    let _ = net::shutdown(&socket, Shutdown::Write);
                }
                net::connect(&socket, &address)
            }
            Some(Address::Internet(address)) => {
                self.judge_address(SocketAddr::new(address.ip().to_canonical(), address.port()))?;
                net::connect(&socket, &address)
            }
            Some(Address::Abstract(name)) => {
                // The network namespace, or Landlock's scope, would not judge our own `connect`.
                if self.tier == Tier::Landlock && !lock(&self.state).listeners.has_abstract(&name) {
                    self.require(format!("{SOCKET}@{}", String::from_utf8_lossy(&name)))?;
                }
                net::connect(&socket, &SocketAddrUnix::new_abstract_name(&name)?)
            }
            Some(Address::Path(path)) => {
                sockets::connect_to_file(&socket, &self.socket_file(call, &path)?)
            }
        };
        if !is_datagram && matches!(connected, Ok(()) | Err(Errno::INPROGRESS)) {
            lock(&self.state).held.iter_mut().for_each(|it| it.let_go(call));
        }
        connected.map_err(Halt::from).and(DONE)
    }

    fn socket_of(&self, call: &Notification) -> io::Result<OwnedFd> {
        match &lock(&self.state).held {
            Some(held) => held.of(call),
            None => call.first_file(),
        }
    }

    fn may_send(&self, address: SocketAddr) -> bool {
        match self.tier {
            Tier::Namespaces => address.ip().to_canonical().is_loopback(),
            Tier::Landlock => address.port() == DNS_PORT,
        }
    }

    fn judge_address(&self, address: SocketAddr) -> Result<(), Halt> {
        let judge = || self.names.judge(address, |need| self.is_lent(need));
        let mut judged = judge();
        if let Err(denial) = &mut judged
            && is_local_address(address.ip())
        {
            let (own, listening) =
                (lock(&self.state).listeners.own_ports(), sockets::listening_on(address.port()));
            if listening.is_empty() {
                denial.kind = DenialKind::Ordinary;
            } else if listening.iter().all(|inode| own.contains(inode)) {
                return Ok(());
            }
        }
        if judged.is_err() && self.tier == Tier::Landlock {
            let allowed = self.referee.allowed();
            let names =
                allowed.iter().filter(|it| matches!(it, Need::Connect(_))).map(Need::subject);
            self.names.look_up_granted(names);
            judged = judge().or_else(|new| judged.map_err(|old| Denial { kind: old.kind, ..new }));
        }
        match judged {
            Ok(_) if !lock(&self.state).launching.is_over => Ok(()),
            // With no name for a public address, no narrower grant would last.
            Ok(host) => {
                self.note_use(Need::Connect(host.unwrap_or(ANY.into())));
                Ok(())
            }
            Err(denial) => Err(Halt::denied(Errno::ACCESS, denial.need, denial.asked, denial.kind)),
        }
    }

    fn socket_file(&self, call: &Notification, written: &Path) -> Result<OwnedFd, Halt> {
        let state = lock(&self.state);
        let place = locate(&state.files, call, written);
        if let Some(own) = place.found.ok().filter(|it| state.listeners.has_file(&it.handle)) {
            return Ok(own.handle);
        }
        let is_optional =
            PRODUCTS.confinement.optional_sockets.iter().any(|it| written.starts_with(it));
        let file = open_path(&place.path).ok().filter(|_| !is_optional).ok_or(Errno::NOENT)?;
        let real = fs::read_link(descriptor_path(&file))?;
        let is_granted = state.files.grant.sockets.contains(&real);
        drop(state);
        if !is_granted {
            self.require(format!("{SOCKET}{}", real.display()))?;
        }
        Ok(file)
    }

    fn require(&self, socket: String) -> Result<(), Halt> {
        let need = Need::Connect(socket);
        if !self.is_lent(&need) {
            return Err(Halt::denied(Errno::ACCESS, need, None, DenialKind::Grave));
        }
        self.note_use(need);
        Ok(())
    }
}

fn locate(files: &Files, call: &Notification, name: &Path) -> Place {
    files.locate(Named::new(call.thread.into(), name, libc::AT_FDCWD), Last::Followed)
}
