//! Carries connections from the sandbox to the hosts that are forwarded.

mod dial;
pub mod leaks;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use agentsan_evidence::hosts::Hosts;
use agentsan_evidence::record::Traffic;
use agentsan_evidence::text::printable;
use agentsan_sandbox::Link;
use agentsan_sandbox::protocol::{Request, Stream, TUNNEL_WINDOW};

const MOST_TUNNELS: usize = 512;
const MOST_HOSTS_COUNTED: usize = 10_000;
const CHUNK_BYTES: usize = 1 << 16;

pub struct Forwarder {
    link: Link,
    hosts: Hosts,
    tunnels: HashMap<Stream, Tunnel>,
    /// Since the hosts were last set.
    traffic: BTreeMap<String, Traffic>,
}

struct Tunnel {
    address: String,
    /// `None` once the workload has sent all.
    outgoing: Option<Sender<Vec<u8>>>,
    /// How much is on its way to the host.
    backlog: Arc<AtomicUsize>,
    /// How much of the host's answer the workload has taken.
    taken: Sender<usize>,
    thread: JoinHandle<()>,
}

impl Forwarder {
    pub fn new(link: Link) -> Self {
        Self { link, hosts: Hosts::default(), tunnels: HashMap::new(), traffic: BTreeMap::new() }
    }

    /// Gives the traffic with the hosts that were forwarded until now.
    pub fn set_hosts(&mut self, patterns: &[String]) -> BTreeMap<String, Traffic> {
        self.hosts = Hosts::parse(patterns).unwrap_or_default();
        // A lost sandbox shows at the next report.
        let _ = self.link.send(&Request::Forward(patterns.to_vec()), &[]);
        std::mem::take(&mut self.traffic)
    }

    pub fn open(&mut self, stream: Stream, address: String) {
        self.tunnels.retain(|_, tunnel| !tunnel.thread.is_finished());
        let allowed = self.hosts.open(&address) && self.tunnels.len() < MOST_TUNNELS;
        match allowed.then(|| self.start(stream, address.clone())) {
            Some(Ok(tunnel)) => {
                if self.traffic.len() < MOST_HOSTS_COUNTED || self.traffic.contains_key(&address) {
                    self.traffic.entry(address).or_default().connections += 1;
                }
                self.tunnels.insert(stream, tunnel);
            }
            _ => drop(self.link.send(&Request::Close(stream), &[])),
        }
    }

    /// Takes what the workload sent.
    pub fn send(&mut self, stream: Stream, bytes: Vec<u8>) {
        let Some(tunnel) = self.tunnels.get(&stream) else { return };
        let backlog = tunnel.backlog.fetch_add(bytes.len(), Relaxed);
        if backlog > 2 * TUNNEL_WINDOW {
            return self.abandon(stream);
        }
        if let Some(traffic) = self.traffic.get_mut(&tunnel.address) {
            traffic.sent_bytes += bytes.len() as u64;
        }
        let _ = tunnel.outgoing.as_ref().map(|outgoing| outgoing.send(bytes));
    }

    pub fn taken(&mut self, stream: Stream, count: usize) {
        let Some(tunnel) = self.tunnels.get(&stream) else { return };
        if let Some(traffic) = self.traffic.get_mut(&tunnel.address) {
            traffic.received_bytes = traffic.received_bytes.saturating_add(count as u64);
        }
        let _ = tunnel.taken.send(count);
    }

    /// The workload has sent all, and may still be listening.
    pub fn finish(&mut self, stream: Stream) {
        self.tunnels.entry(stream).and_modify(|tunnel| tunnel.outgoing = None);
    }

    pub fn abandon(&mut self, stream: Stream) {
        self.tunnels.remove(&stream);
        let _ = self.link.send(&Request::Close(stream), &[]);
    }

    fn start(&self, stream: Stream, address: String) -> io::Result<Tunnel> {
        let ((outgoing, chunks), (taken, confirmations)) = (channel(), channel());
        let backlog = Arc::default();
        let link = self.link.clone();
        let mut sent = Sent {
            stream,
            link: link.clone(),
            chunks,
            chunk: io::Cursor::default(),
            backlog: Arc::clone(&backlog),
        };
        let (dialled, is_named) = (address.clone(), self.hosts.name_exactly(&address));
        let thread = thread::Builder::new().spawn(move || {
            match dial::dial(&dialled, is_named) {
                Ok(route) => thread::scope(|scope| {
                    scope.spawn(|| {
                        // The host has left, and the other direction will find that too.
                        let _ = route.carry(&mut sent);
                        let _ = route.socket.shutdown(Shutdown::Write);
                        // Or the workload would wait for ever to send the rest.
                        let _ = io::copy(&mut sent, &mut io::sink());
                    });
                    let _ = bring_back(&route.socket, stream, &link, &confirmations);
                    let _ = link.send(&Request::Finish(stream), &[]);
                }),
                Err(cause) => {
                    dial::warn_once(format!("can't forward to {}: {cause}", printable(&dialled)));
                    let _ = link.send(&Request::Close(stream), &[]);
                }
            }
        })?;
        Ok(Tunnel { address, outgoing: Some(outgoing), backlog, taken, thread })
    }
}

/// What the workload sent, confirmed as it is read.
struct Sent {
    stream: Stream,
    link: Link,
    chunks: Receiver<Vec<u8>>,
    chunk: io::Cursor<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
}

impl Read for Sent {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            let Ok(chunk) = self.chunks.recv() else { return Ok(0) };
            self.backlog.fetch_sub(chunk.len(), Relaxed);
            self.link.send(&Request::Taken(self.stream, chunk.len()), &[])?;
            self.chunk = io::Cursor::new(chunk);
        }
        self.chunk.read(into)
    }
}

fn bring_back(
    mut socket: &TcpStream,
    stream: Stream,
    link: &Link,
    confirmations: &Receiver<usize>,
) -> io::Result<()> {
    let mut chunk = vec![0; CHUNK_BYTES];
    let mut under_way: usize = 0;
    // A host that says nothing must not keep this thread after its tunnel is gone.
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    loop {
        let confirmed = match under_way >= TUNNEL_WINDOW {
            true => confirmations.recv().map_err(|_| TryRecvError::Disconnected),
            false => confirmations.try_recv(),
        };
        match confirmed {
            Ok(count) => under_way = under_way.saturating_sub(count),
            Err(TryRecvError::Disconnected) => return socket.shutdown(Shutdown::Both),
            Err(TryRecvError::Empty) => match socket.read(&mut chunk) {
                Ok(0) => return Ok(()),
                Ok(count) => {
                    under_way += count;
                    link.send(&Request::Write(stream), &chunk[..count])?;
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) => {}
                Err(error) => return Err(error),
            },
        }
    }
}
