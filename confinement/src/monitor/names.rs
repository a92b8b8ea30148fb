//! Which hosts a confined server may reach, and the resolver that ties their names to addresses.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::sync::Mutex;
use std::time::Duration;

use agentsan_evidence::confinement::{Denial, DenialKind, Need};
use agentsan_evidence::hosts::{Hosts, Pattern, is_localhost, split_port};
use agentsan_sandbox::parts::lock;
use agentsan_sanitizers::url::hosts::{HostClass, classify_address};
use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};

use crate::grant::Grant;

const MOST_ADDRESSES: usize = 10_000;
const MOST_NAMES_PER_ADDRESS: usize = 256;
/// So many fit in a reply of 512 bytes.
const MOST_ANSWERS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(4);

pub struct Names {
    hosts: Hosts,
    services: Hosts,
    resolved: Mutex<HashMap<IpAddr, Vec<String>>>,
}

impl Names {
    pub fn new(grant: &Grant) -> Self {
        // Config and profiles were checked when they were read. The rest is from the server's own
        // settings, where a value that is no host must not stop the start.
        let parse = |all: &[String]| all.iter().flat_map(|it| Pattern::parse(it)).collect();
        Self {
            hosts: parse(&grant.hosts),
            services: parse(&grant.services),
            resolved: Mutex::default(),
        }
    }

    /// Judges the address that is dialled, whatever name led to it. Gives it as a profile would
    /// name it, unless it is a public one with no name.
    pub fn judge(
        &self,
        address: SocketAddr,
        allows: impl Fn(&Need) -> bool,
    ) -> Result<Option<String>, Denial> {
        let (ip, port) = (address.ip(), address.port());
        let class = if ip.is_multicast() { HostClass::Private } else { classify_address(ip) };
        let literal = match is_localhost(&ip.to_string()) {
            true => format!("localhost:{port}"),
            false => address.to_string(),
        };
        let names = self.resolved().get(&ip).cloned().unwrap_or_default();
        let spelled = || names.iter().map(|name| format!("{name}:{port}")).chain([literal.clone()]);
        let is_granted = match class {
            HostClass::Public => {
                spelled().any(|it| self.hosts.open(&it) || self.services.open(&it))
            }
            HostClass::Private => spelled().any(|it| self.services.open(&it)),
            HostClass::Metadata => self.services.name_exactly(&literal),
        };
        let is_allowed = || {
            let mut whole = names.iter().filter(|_| class == HostClass::Public).cloned();
            spelled().chain(&mut whole).any(|it| allows(&Need::Connect(it)))
        };
        let with_port = names.last().map_or(literal.clone(), |name| format!("{name}:{port}"));
        match class {
            _ if !is_granted && !is_allowed() => {
                let (need, asked) = (Need::Connect(with_port), Some(address.to_string()));
                Err(Denial { need, asked, kind: DenialKind::Grave })
            }
            HostClass::Public => Ok(names.last().cloned()),
            _ => Ok(Some(with_port)),
        }
    }

    /// Where the server uses the host's resolver, we look up for ourselves what it may reach.
    pub fn look_up_granted(&self, allowed: impl Iterator<Item = String>) {
        allowed.for_each(|host| drop(split_port(&host).map(|(name, _)| self.look_up(name))));
        self.hosts.names().chain(self.services.names()).for_each(|name| drop(self.look_up(name)));
    }

    /// A name that is not granted is not looked up, since a query can carry data too.
    pub fn answer(&self, packet: &[u8], appeal: impl Fn(Denial) -> bool) -> Option<Vec<u8>> {
        let request = Message::from_vec(packet).ok()?;
        let query = request.queries.first()?;
        let asked = query.name().to_ascii().trim_end_matches('.').to_ascii_lowercase();
        // A service's record, such as `_mongodb._tcp.example.com`, belongs to the name after it.
        let name =
            asked.split('.').skip_while(|it| it.starts_with('_')).collect::<Vec<_>>().join(".");
        let mut response = Message::response(request.metadata.id, OpCode::Query);
        response.metadata.recursion_desired = request.metadata.recursion_desired;
        response.metadata.recursion_available = true;
        response.metadata.response_code = ResponseCode::NXDomain;
        response.add_query(query.clone());

        let (kind, is_granted) = (
            query.query_type(),
            self.hosts.open_some_port(&name) || self.services.open_some_port(&name),
        );
        let denial =
            Denial { need: Need::Connect(name.clone()), asked: None, kind: DenialKind::Grave };
        if !is_granted && (kind == RecordType::PTR || !appeal(denial)) {
            return response.to_vec().ok();
        }
        if !matches!(kind, RecordType::A | RecordType::AAAA) {
            return forward(packet);
        }
        let addresses = self.look_up(&asked);
        if !addresses.is_empty() {
            response.metadata.response_code = ResponseCode::NoError;
        }
        for address in addresses
            .into_iter()
            .filter(|it| it.is_ipv4() == (kind == RecordType::A))
            .take(MOST_ANSWERS)
        {
            response.add_answer(Record::from_rdata(query.name().clone(), 30, RData::from(address)));
        }
        response.to_vec().ok()
    }

    fn look_up(&self, name: &str) -> BTreeSet<IpAddr> {
        let found = (name, 0).to_socket_addrs().into_iter().flatten();
        let addresses: BTreeSet<_> = found.map(|it| it.ip().to_canonical()).collect();
        let mut resolved = self.resolved();
        if resolved.len() >= MOST_ADDRESSES {
            resolved.clear();
        }
        for address in addresses.iter().filter(|it| it.to_string() != name) {
            let names = resolved.entry(*address).or_default();
            names.retain(|known| known != name);
            names.drain(..names.len().saturating_sub(MOST_NAMES_PER_ADDRESS));
            names.push(name.to_owned());
        }
        addresses
    }

    fn resolved(&self) -> std::sync::MutexGuard<'_, HashMap<IpAddr, Vec<String>>> {
        lock(&self.resolved)
    }
}

/// Asks the host's first name server.
fn forward(packet: &[u8]) -> Option<Vec<u8>> {
    let settings = std::fs::read_to_string("/etc/resolv.conf").ok()?;
    let server: IpAddr =
        settings.lines().find_map(|it| it.strip_prefix("nameserver")?.trim().parse().ok())?;
    let any = if server.is_ipv4() {
        IpAddr::from(Ipv4Addr::UNSPECIFIED)
    } else {
        IpAddr::from([0u16; 8])
    };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.set_read_timeout(Some(PATIENCE)).ok()?;
    socket.connect((server, 53)).and_then(|()| socket.send(packet)).ok()?;
    let mut reply = vec![0; 4096];
    let length = socket.recv(&mut reply).ok()?;
    Some(reply[..length].to_vec())
}
