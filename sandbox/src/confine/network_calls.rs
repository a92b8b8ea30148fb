//! Answers the calls that name a host or a socket.

use std::fs;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::path::Path;

use agentsan_evidence::confinement::{Denial, DenialKind, Need, SOCKET};
use agentsan_evidence::products::PRODUCTS;
use rustix::io::Errno;
use rustix::net::{self, SocketAddrUnix};

use super::sockets;
use super::tier::Tier;
use super::watch::{State, Watch};
use crate::lock::lock;
use crate::notification::{Answer, Notification};
use crate::observer::address::Address;
use crate::supervisor::root::{descriptor_path, open_path};

impl Watch {
    /// With namespaces it could go nowhere anyway.
    pub fn send(&self, call: &Notification) -> io::Result<Answer> {
        let in_message = |offset| call.thread.read_word(call.arguments[1] + offset);
        let receiver = match call.number {
            libc::SYS_sendto => Address::read(call.thread, call.arguments[4], call.arguments[5])?,
            _ => Address::read(call.thread, in_message(0)?, in_message(8)?)?,
        };
        let Some(Address::Internet(address)) = receiver else { return Ok(Answer::Proceed) };
        let stays = match self.tier {
            Tier::Namespaces => address.ip().to_canonical().is_loopback(),
            Tier::Landlock => address.port() == 53,
        };
        if stays {
            return Ok(Answer::Proceed);
        }
        self.report(Denial {
            need: Need::Send(address.to_string()),
            asked: None,
            kind: DenialKind::Ordinary,
        });
        Ok(Answer::Fail(Errno::NETUNREACH))
    }

    pub fn listen(&self, call: &Notification) -> io::Result<Answer> {
        if !self.takes_sockets {
            return Ok(Answer::Proceed);
        }
        let State { files, listeners, .. } = &mut *lock(&self.state);
        let open = |name: &Path| Ok(files.root.open(&call.absolute(name, libc::AT_FDCWD)?)?);
        listeners.listen(&call.first_file()?, call.arguments[1] as i32, open).map(|()| Answer::Done)
    }

    pub fn connect(&self, call: &Notification) -> io::Result<Answer> {
        let socket = self.takes_sockets.then(|| call.first_file()).transpose()?;
        let refused = Ok(Answer::Fail(Errno::ACCESS));
        let dial = |dial: &dyn Fn(&OwnedFd) -> rustix::io::Result<()>| match &socket {
            Some(socket) => Ok(dial(socket).map(|()| Answer::Done)?),
            None => Ok(Answer::Proceed),
        };
        match Address::read(call.thread, call.arguments[1], call.arguments[2])? {
            None => Ok(Answer::Fail(Errno::AFNOSUPPORT)),
            Some(Address::Unspecified) => dial(&|socket| net::connect_unspec(socket)),
            Some(Address::Internet(address)) => {
                // A program connects one of these to port 0 or any other, only to learn its route.
                let is_datagram =
                    socket.as_ref().map_or([0, 53].contains(&address.port()), sockets::is_datagram);
                match is_datagram
                    || self.may_dial(SocketAddr::new(address.ip().to_canonical(), address.port()))
                {
                    true => dial(&|socket| net::connect(socket, &address)),
                    false => refused,
                }
            }
            Some(Address::Abstract(name)) => {
                // The network namespace, or Landlock's scope, would not judge our own `connect`.
                let is_own = self.tier == Tier::Namespaces
                    || lock(&self.state).listeners.has_abstract(&name);
                let need = Need::Connect(format!("{SOCKET}@{}", String::from_utf8_lossy(&name)));
                match is_own || !self.deny(Denial { need, asked: None, kind: DenialKind::Grave }) {
                    true => dial(&|socket| {
                        net::connect(socket, &SocketAddrUnix::new_abstract_name(&name)?)
                    }),
                    false => refused,
                }
            }
            Some(Address::Path(path)) => {
                match self.socket_file(&call.absolute(&path, libc::AT_FDCWD)?)? {
                    Some(file) => dial(&|socket| sockets::connect_to_file(socket, &file)),
                    None => refused,
                }
            }
        }
    }

    fn may_dial(&self, address: SocketAddr) -> bool {
        let judge = || self.names.judge(address, |need| self.referee.allows(need));
        let Some(mut denial) = judge() else { return true };
        if address.ip().is_loopback() || address.ip().is_unspecified() {
            let (own, listening) =
                (lock(&self.state).listeners.own_ports(), sockets::listening_on(address.port()));
            if listening.is_empty() {
                // It may only be waiting for a program of its own.
                denial.kind = DenialKind::Ordinary;
            } else if listening.iter().all(|inode| own.contains(inode)) {
                return true;
            }
        }
        if self.tier == Tier::Landlock {
            self.names.look_up_granted();
            if judge().is_none() {
                return true;
            }
        }
        self.report(denial);
        false
    }

    /// `None` if it is denied.
    fn socket_file(&self, written: &Path) -> io::Result<Option<OwnedFd>> {
        let state = lock(&self.state);
        let inside = state.files.root.resolve(written, false);
        if let Some(file) =
            state.files.root.open(&inside).ok().filter(|it| state.listeners.has_file(it))
        {
            return Ok(Some(file));
        }
        let is_optional =
            PRODUCTS.confinement.optional_sockets.iter().any(|it| written.starts_with(it));
        let file = open_path(&inside).ok().filter(|_| !is_optional).ok_or(Errno::NOENT)?;
        let real = fs::read_link(descriptor_path(&file))?;
        let is_granted = state.files.grant.sockets.contains(&real);
        drop(state);
        let need = Need::Connect(format!("{SOCKET}{}", real.display()));
        Ok((is_granted || !self.deny(Denial { need, asked: None, kind: DenialKind::Grave }))
            .then_some(file))
    }
}
