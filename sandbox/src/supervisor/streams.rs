//! Carries bytes between the channel and the workload's pipes and sockets, never blocking on them.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::workload::Started;
use crate::protocol::{Report, Stream, encode};

const CHUNK_BYTES: usize = 1 << 16;

struct Source {
    stream: Stream,
    file: OwnedFd,
    is_stderr: bool,
}

struct Sink {
    stream: Stream,
    file: OwnedFd,
    pending: Vec<u8>,
}

pub struct Streams {
    sources: Vec<Source>,
    sinks: Vec<Sink>,
    chunk: Vec<u8>,
}

impl Streams {
    pub fn new() -> Self {
        Self { sources: Vec::new(), sinks: Vec::new(), chunk: vec![0; CHUNK_BYTES] }
    }

    pub fn add_process(&mut self, stream: Stream, process: Started) -> io::Result<()> {
        // Stderr first: a program's complaint should arrive before the reply that follows it.
        rustix::io::ioctl_fionbio(&process.stderr, true)?;
        self.sources.push(Source { stream, file: process.stderr, is_stderr: true });
        self.add(stream, process.stdout, process.stdin)
    }

    pub fn connect(&mut self, stream: Stream, address: SocketAddr) -> io::Result<()> {
        let socket = TcpStream::connect_timeout(&address, Duration::from_millis(100))?;
        socket.set_nodelay(true)?;
        self.add(stream, socket.try_clone()?.into(), socket.into())
    }

    fn add(&mut self, stream: Stream, source: OwnedFd, sink: OwnedFd) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&source, true)?;
        rustix::io::ioctl_fionbio(&sink, true)?;
        self.sources.push(Source { stream, file: source, is_stderr: false });
        self.sinks.push(Sink { stream, file: sink, pending: Vec::new() });
        Ok(())
    }

    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        if let Some(sink) = self.sinks.iter_mut().find(|sink| sink.stream == stream) {
            sink.pending.extend(bytes);
        }
    }

    pub fn close(&mut self, stream: Stream) {
        self.sinks.retain(|sink| sink.stream != stream);
        self.sources.retain(|source| source.stream != stream);
    }

    pub fn watch<'a>(&'a self, watched: &mut Vec<PollFd<'a>>) {
        watched.extend(self.sources.iter().map(|source| PollFd::new(&source.file, PollFlags::IN)));
        let waiting = self.sinks.iter().filter(|sink| !sink.pending.is_empty());
        watched.extend(waiting.map(|sink| PollFd::new(&sink.file, PollFlags::OUT)));
    }

    pub fn write_pending(&mut self) {
        self.sinks.retain_mut(|sink| {
            if sink.pending.is_empty() {
                return true;
            }
            match rustix::io::write(&sink.file, &sink.pending) {
                Ok(count) => drop(sink.pending.drain(..count)),
                Err(Errno::AGAIN) => {}
                Err(_) => return false,
            }
            true
        });
    }

    /// Reads each source once, which is all that a pipe can hold.
    pub fn read_into(&mut self, reports: &mut Vec<u8>) -> io::Result<()> {
        let mut outcome = Ok(());
        self.sources.retain(|&Source { stream, ref file, is_stderr }| {
            let (report, count) = match rustix::io::read(file, &mut self.chunk[..]) {
                Err(Errno::AGAIN) => return true,
                Ok(0) | Err(_) if is_stderr => return false,
                Ok(0) | Err(_) => (Report::Closed(stream), 0),
                Ok(count) if is_stderr => (Report::ErrorOutput(stream), count),
                Ok(count) => (Report::Output(stream), count),
            };
            if let Err(error) = encode(reports, &report, &self.chunk[..count]) {
                outcome = Err(error);
            }
            count > 0
        });
        outcome
    }
}
