//! Gives each name its own address, so that a connection can be traced back to the name.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};

use agentsan_evidence::{Action, Event};
use hickory_proto::op::{Message, OpCode};
use hickory_proto::rr::rdata::A;
use hickory_proto::rr::{RData, Record, RecordType};

use super::loopback;

pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
/// Clear of the network's own address and the interface's.
const FIRST_INDEX: usize = 258;
const MOST_NAMES: usize = 60_000;

pub struct Resolver {
    socket: UdpSocket,
    private_names: Vec<String>,
    addresses: HashMap<String, Ipv4Addr>,
    names: HashMap<IpAddr, String>,
}

impl Resolver {
    pub fn bind(private_names: Vec<String>) -> io::Result<Self> {
        let socket = UdpSocket::bind((ADDRESS, 53))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, private_names, addresses: HashMap::new(), names: HashMap::new() })
    }

    pub fn name_of(&self, address: SocketAddr) -> String {
        match self.names.get(&address.ip()) {
            Some(name) => format!("{name}:{}", address.port()),
            None => address.to_string(),
        }
    }

    pub fn serve(&mut self, events: &mut Vec<Event>) {
        let mut packet = [0; 1500];
        // Bounded, so that a flood can't keep the supervisor here.
        for _ in 0..64 {
            let Ok((length, asker)) = self.socket.recv_from(&mut packet) else { return };
            if let Some(response) = self.answer(&packet[..length], events) {
                let _ = self.socket.send_to(&response, asker);
            }
        }
    }

    fn answer(&mut self, packet: &[u8], events: &mut Vec<Event>) -> Option<Vec<u8>> {
        let request = Message::from_vec(packet).ok()?;
        let query = request.queries.first()?;
        let name = query.name().to_ascii().trim_end_matches('.').to_ascii_lowercase();
        let mut response = Message::response(request.metadata.id, OpCode::Query);
        response.metadata.recursion_desired = request.metadata.recursion_desired;
        response.metadata.recursion_available = true;
        response.add_query(query.clone());
        if query.query_type() == RecordType::A
            && let Some(address) = self.address_of(&name)
        {
            response.add_answer(Record::from_rdata(query.name().clone(), 60, RData::A(A(address))));
        }
        events.push(Event::new(Action::Resolve, name));
        response.to_vec().ok()
    }

    fn address_of(&mut self, name: &str) -> Option<Ipv4Addr> {
        if self.private_names.iter().any(|private| private == name) {
            return Some(Ipv4Addr::LOCALHOST);
        }
        if !self.addresses.contains_key(name) && self.addresses.len() < MOST_NAMES {
            let address = loopback::public_address((FIRST_INDEX + self.addresses.len()) as u16);
            self.addresses.insert(name.to_owned(), address);
            self.names.insert(address.into(), name.to_owned());
        }
        self.addresses.get(name).copied()
    }
}

impl AsFd for Resolver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
