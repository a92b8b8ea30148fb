//! PID 1 of a sandbox: it builds it, serves the outside, and traces the workload.

mod checkpoint;
mod counters;
mod files;
mod memory;
pub(crate) mod namespaces;
mod reads;
mod reporting;
mod requests;
pub(crate) mod root;
pub(crate) mod stdio;
mod streams;
pub(crate) mod workload;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use agentsan_evidence::record::EventWriter;
use agentsan_evidence::world::{MAILBOX, Node, Planted, World};
use agentsan_evidence::{Action, Event};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::thread::CapabilitySet;

use crate::error::{During, checked};
use crate::network::{Authority, Services};
use crate::observer::{Observer, Surroundings};
use crate::protocol::{Decoder, Report, Request, Spec, Stream, encode};
use crate::stand_in::{self, StandIns};
use checkpoint::Checkpoint;
use counters::Counters;
use files::Files;
use namespaces::{Identity, Reach, Side};
use reads::Reads;
use root::Sources;
use streams::Streams;
use workload::block_signals;

const MEMORY_CHECK: Duration = Duration::from_millis(200);
/// Until the network and the channel get their turn.
const LONGEST_BURST: Duration = Duration::from_millis(1);
/// How long to look for the next stop before sleeping. Short, since on a busy machine the
/// workload may be waiting for our core.
const VIGIL: Duration = Duration::from_micros(50);

pub(crate) fn main() -> i32 {
    let Ok(channel) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else { return 1 };
    let mut decoder = Decoder::new();
    let outcome = decoder.wait_for(&channel).and_then(|request| match request {
        Request::Build(spec) => serve(&channel, decoder, *spec, Sources::open),
        _ => Err(io::Error::other("the first request must be Build")),
    });
    outcome.unwrap_or_else(|error| report_failure(&channel, &error))
}

/// Gives the exit code.
pub(crate) fn report_failure(mut channel: impl Write, error: &io::Error) -> i32 {
    let mut frame = Vec::new();
    // When the error is the channel's own end, there is nobody left to tell.
    let _ = encode(&mut frame, &Report::Failed(error.to_string()), &[])
        .and_then(|()| channel.write_all(&frame));
    1
}

pub(crate) fn serve(
    channel: &File,
    mut decoder: Decoder,
    spec: Spec,
    open: fn(&Spec) -> io::Result<Sources>,
) -> io::Result<i32> {
    // A fuzz target's `main` is not Rust's, which would have done this.
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let open = || open(&spec);
    let mut supervisor = match namespaces::enter(Identity::of(&spec), Reach::OwnLoopback, open)? {
        Side::Inside(sources) => Supervisor::build(spec, sources)?,
        Side::Outside(code) => return Ok(code),
    };
    supervisor.report(&Report::Done, &[])?;
    loop {
        supervisor.turn(channel, &mut decoder)?;
    }
}

struct Supervisor {
    started: Instant,
    /// Of the last event or note. A deputy's event may reach us after a later one.
    latest_micros: u64,
    memory_checked: Instant,
    spec: Spec,
    child_signal: OwnedFd,
    observer: Observer,
    services: Services,
    stand_ins: StandIns,
    streams: Streams,
    counters: Counters,
    checkpoint: Checkpoint,
    reads: Reads,
    processes_at_checkpoint: usize,
    world: World,
    /// By process id, until the last descendant has ended.
    spawned: HashMap<i32, Stream>,
    /// False while the latest program is one that must leave no event.
    records_services: bool,
    files: Files,
    mailbox: Option<UnixDatagram>,
    event_writer: EventWriter,
    /// Events that go out together, before the next report.
    event_lines: Vec<u8>,
    reports: Vec<u8>,
}

/// Which descriptors have something for us.
struct Ready {
    channel: bool,
    children: bool,
    stand_ins: bool,
    deputies: bool,
    mailbox: bool,
    services: bool,
    streams: bool,
}

impl Supervisor {
    fn build(spec: Spec, sources: Sources) -> io::Result<Self> {
        let authority = Authority::new().map_err(io::Error::other)?;
        let mut own_files = crate::network::files(&authority, &spec.network);
        own_files.extend(
            spec.stand_ins.iter().map(|path| Planted::new(path, Node::Script(stand_in::script()))),
        );
        root::build(&spec, sources, own_files)?;
        let services = Services::start(spec.network.clone(), authority, spec.for_agent)
            .during("set up the loopback network")?;
        let mut kept = CapabilitySet::SYS_PTRACE | CapabilitySet::NET_BIND_SERVICE;
        if spec.for_agent {
            // An agent can't keep a file from being collected, or replaced, by changing its mode.
            kept |= CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER | CapabilitySet::KILL;
        }
        namespaces::keep_only(kept | namespaces::workload_powers())?;
        let mailbox = spec.for_agent.then(|| UnixDatagram::bind(MAILBOX)).transpose()?;
        mailbox.iter().try_for_each(|mailbox| mailbox.set_nonblocking(true))?;

        let signals = block_signals(&[libc::SIGCHLD], true)?;
        // SAFETY: the set is initialised.
        let child_signal = checked(unsafe {
            libc::signalfd(-1, &signals, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK)
        })?;
        let started = Instant::now();
        Ok(Self {
            started,
            latest_micros: 0,
            memory_checked: Instant::now(),
            // SAFETY: the descriptor is new, so nothing else owns it.
            child_signal: unsafe { OwnedFd::from_raw_fd(child_signal as i32) },
            observer: Observer::new(&spec, started)?,
            services,
            stand_ins: StandIns::new()?,
            streams: Streams::new(),
            counters: Counters::new()?,
            checkpoint: Checkpoint::default(),
            reads: Reads::default(),
            processes_at_checkpoint: 0,
            world: World::default(),
            spawned: HashMap::new(),
            records_services: true,
            files: Files::default(),
            mailbox,
            event_writer: EventWriter::default(),
            event_lines: Vec::new(),
            reports: Vec::new(),
            spec,
        })
    }

    fn turn(&mut self, channel: &File, decoder: &mut Decoder) -> io::Result<()> {
        self.flush(channel)?;
        // Events alone are not worth waking the outside for: they go with the next other report.
        let mut urgent = false;
        while !urgent && self.reports.len() + self.event_lines.len() < 1 << 15 {
            let ready = self.wait(channel)?;
            urgent = ready.channel || ready.streams;
            let mut events = Vec::new();
            if ready.mailbox {
                self.pass_on_notes()?;
            }
            if ready.deputies {
                self.observer.take_over();
            }
            self.observer.collect(&mut events);
            if ready.stand_ins {
                self.stand_ins.collect(&mut events);
            }
            if ready.services {
                urgent |= self.serve_network(&mut events)?;
            }
            if ready.children {
                let _ = rustix::io::read(&self.child_signal, &mut [0; 128]);
                if self.handle_stops(&mut events)? && self.spec.for_agent {
                    self.report_events(std::mem::take(&mut events))?;
                    self.follow_burst()?;
                }
            }
            if self.memory_checked.elapsed() >= MEMORY_CHECK {
                self.check_memory(&mut events);
                self.services.close_silent();
                self.observer.check_disk(None, &mut events);
                urgent = true;
            }
            self.report_events(events)?;
            urgent |= self.report_endings()?;
            if ready.streams {
                self.report_output()?;
            }
            if ready.channel {
                decoder.fill(channel)?;
                self.report_deputies_events()?;
                while let Some((request, bytes)) = decoder.next()? {
                    self.obey(request, &bytes, channel)?;
                }
            }
            urgent |= self.streams.write_pending(&mut self.reports)?;
        }
        Ok(())
    }

    fn wait(&self, channel: &File) -> io::Result<Ready> {
        let mut watched = Vec::with_capacity(16);
        watched.extend(
            [
                channel.as_fd(),
                self.child_signal.as_fd(),
                self.stand_ins.as_fd(),
                self.observer.deputies.as_fd(),
            ]
            .map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)),
        );
        watched.extend(self.mailbox.iter().map(|mailbox| PollFd::new(mailbox, PollFlags::IN)));
        let first_service = watched.len();
        self.services.watch(&mut watched);
        let first_stream = watched.len();
        self.streams.watch(&mut watched);
        let patience = Timespec::try_from(MEMORY_CHECK).map_err(io::Error::other)?;
        rustix::io::retry_on_intr(|| poll(&mut watched, Some(&patience)))?;
        let any = |range: std::ops::Range<usize>| {
            watched[range].iter().any(|file| !file.revents().is_empty())
        };
        Ok(Ready {
            channel: any(0..1),
            children: any(1..2),
            stand_ins: any(2..3),
            deputies: any(3..4),
            mailbox: any(4..first_service),
            services: any(first_service..first_stream),
            streams: any(first_stream..watched.len()),
        })
    }

    /// Calls come in bursts, and being woken for each costs more than the rest of its handling.
    /// So we look for the next stop a little longer, before we go back to sleep.
    fn follow_burst(&mut self) -> io::Result<()> {
        let began = Instant::now();
        let mut last_stop = began;
        while last_stop.elapsed() < VIGIL && began.elapsed() < LONGEST_BURST {
            // A tool call's note must get its time before the effects that follow it.
            self.pass_on_notes()?;
            self.observer.take_over();
            let mut events = Vec::new();
            if self.handle_stops(&mut events)? {
                last_stop = Instant::now();
            }
            self.report_events(events)?;
        }
        self.pass_on_notes()
    }

    fn handle_stops(&mut self, events: &mut Vec<Event>) -> io::Result<bool> {
        let mut around = Surroundings {
            services: &mut self.services,
            stand_ins: &self.stand_ins,
            for_agent: self.spec.for_agent,
        };
        self.observer.handle_stops(&mut around, events)
    }

    /// True if a tunnel was opened.
    fn serve_network(&mut self, events: &mut Vec<Event>) -> io::Result<bool> {
        let mut served = Vec::new();
        self.services.serve(&self.world, &mut served);
        self.observer.collect(events);
        events.extend(served.into_iter().filter(|_| self.records_services));
        let arrived = std::mem::take(&mut self.services.arrived);
        let any = !arrived.is_empty();
        for (socket, name) in arrived {
            // Out of descriptors, the workload only loses this connection.
            if let Ok(stream) = self.streams.add_tunnel(socket) {
                self.report(&Report::Tunnel(stream, name), &[])?;
            }
        }
        Ok(any)
    }

    fn check_memory(&mut self, events: &mut Vec<Event>) {
        self.memory_checked = Instant::now();
        let family = &self.observer.family;
        let ended = memory::enforce(family.pids(), self.spec.resources.memory_bytes);
        if let Some(process) = ended.and_then(|pid| family.observed(pid)).cloned() {
            events.push(Event { process: Some(process), ..Event::new(Action::Limit, "memory") });
        }
    }
}
