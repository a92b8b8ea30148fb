//! The sandbox's whole network: its own loopback, a resolver, and a sinkhole for HTTP and TLS.

mod authority;
pub(crate) mod framing;
pub mod listeners;
pub(crate) mod loopback;
pub(crate) mod resolver;
mod sinkhole;

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};

use agentsan_evidence::Event;
use agentsan_evidence::words::Words;
use agentsan_evidence::world::{Planted, World};
use rustix::event::{PollFd, PollFlags};

use crate::protocol::Network;
use agentsan_evidence::hosts::{Hosts, is_local_address};
pub use authority::Authority;
use resolver::Resolver;
use sinkhole::Connection;

const AUTHORITY_FILE: &str = "/.sandbox/authority.pem";
const MOST_LISTENERS: usize = 64;
const MOST_CONNECTIONS: usize = 128;

/// The variables that make common TLS clients trust the sinkhole.
pub fn trust_environment() -> impl Iterator<Item = (String, String)> {
    let names = "SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE \
                 GIT_SSL_CAINFO AWS_CA_BUNDLE";
    Words(names).iter().map(|name| (name.to_owned(), AUTHORITY_FILE.to_owned()))
}

pub fn files(authority: &Authority, network: &Network) -> Vec<Planted> {
    vec![
        Planted::text(AUTHORITY_FILE, [authority.certificate(), &network.trusted].concat()),
        Planted::text("/etc/resolv.conf", format!("nameserver {}\n", resolver::ADDRESS)),
        Planted::text("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"),
        Planted::text("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
    ]
}

pub struct Services {
    network: Network,
    authority: Authority,
    resolver: Resolver,
    listeners: BTreeMap<SocketAddr, TcpListener>,
    connections: Vec<Connection>,
    has_every_address: bool,
    forwarded: Hosts,
    /// Connections to forwarded hosts, each with its `host:port`, for the supervisor to take.
    pub arrived: Vec<(TcpStream, String)>,
}

impl Services {
    pub fn start(
        network: Network,
        authority: Authority,
        has_every_address: bool,
    ) -> io::Result<Self> {
        loopback::bring_up()?;
        if has_every_address {
            loopback::claim_every_address()?;
        }
        Ok(Self {
            resolver: Resolver::bind(network.private_names.clone())?,
            network,
            authority,
            listeners: BTreeMap::new(),
            connections: Vec::new(),
            has_every_address,
            forwarded: Hosts::default(),
            arrived: Vec::new(),
        })
    }

    pub fn forward(&mut self, hosts: Hosts) {
        self.forwarded = hosts;
        // The sinkhole must not take over a loopback port that is no longer forwarded.
        self.listeners.retain(|at, _| !at.ip().is_loopback());
    }

    pub fn listens_at(&self, address: &SocketAddr) -> bool {
        self.listeners.contains_key(address)
    }

    /// Frees a loopback port that was being forwarded, just before the workload binds it.
    pub fn vacate(&mut self, address: SocketAddr) -> String {
        self.listeners.retain(|at, _| !(at.ip().is_loopback() && at.port() == address.port()));
        address.to_string()
    }

    /// Listens at `address` just before a call connects to it, if it is the sinkhole's to answer.
    /// Gives the address by name.
    pub fn prepare_for(&mut self, address: SocketAddr) -> String {
        let name = self.resolver.name_of(address);
        let is_ours = match address.ip() {
            ip if is_local_address(ip) => {
                self.network.private_ports.contains(&address.port())
                    || self.forwarded.name_exactly(&name)
            }
            IpAddr::V4(ip) => loopback::is_public(ip) || self.has_every_address,
            IpAddr::V6(_) => false,
        };
        let mut at = address;
        if at.ip() == Ipv4Addr::UNSPECIFIED {
            at.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        if is_ours && at.port() != 0 && !self.listeners.contains_key(&at) {
            if self.listeners.len() >= MOST_LISTENERS {
                self.listeners.pop_last();
            }
            // The port may be the workload's own by now.
            if let Ok(listener) = TcpListener::bind(at)
                && listener.set_nonblocking(true).is_ok()
            {
                self.listeners.insert(at, listener);
            }
        }
        name
    }

    /// A service that we can't play must fail, and not keep its client waiting.
    pub fn close_silent(&mut self) {
        self.connections.retain(|connection| !connection.waits_in_vain());
    }

    pub fn watch<'a>(&'a self, watched: &mut Vec<PollFd<'a>>) {
        watched.push(PollFd::new(&self.resolver, PollFlags::IN));
        watched
            .extend(self.listeners.values().map(|listener| PollFd::new(listener, PollFlags::IN)));
        watched.extend(
            self.connections.iter().map(|connection| PollFd::new(connection, PollFlags::IN)),
        );
    }

    pub fn serve(&mut self, world: &World, events: &mut Vec<Event>) {
        self.resolver.serve(events);
        for (address, listener) in &self.listeners {
            while let Ok((socket, _)) = listener.accept() {
                let name = self.resolver.name_of(*address);
                if self.forwarded.open(&name) {
                    self.arrived.push((socket, name));
                    continue;
                }
                if self.connections.len() >= MOST_CONNECTIONS {
                    self.connections.remove(0);
                }
                self.connections.extend(Connection::new(socket, name));
            }
        }
        let (authority, redirects) = (&mut self.authority, &self.network.redirects);
        self.connections
            .retain_mut(|connection| connection.serve(authority, redirects, world, events));
    }
}
