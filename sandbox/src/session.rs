//! Works with a running sandbox. Whatever is waited for, the sink gets all else meanwhile.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use agentsan_evidence::Event;
use agentsan_evidence::world::{Node, Planted};

use crate::error::Error;
use crate::handle::Sandbox;
use crate::link::Link;
use crate::protocol::{FILE_CHUNK, Item, Placed, Program, Report, Request, Stream};

/// How soon an interruption is noticed.
pub const GLANCE: Duration = Duration::from_millis(100);
/// The supervisor answers at once, unless it is copying or the machine is badly overloaded.
const ANSWER_TIME: Duration = Duration::from_secs(180);
const OUTPUT_BYTES: usize = 8 << 10;

pub type Frame = (Report, Vec<u8>);

/// Where a session's events and output go.
pub trait Sink {
    type Error: From<Error>;

    /// Hands back a report that is not its business.
    fn take(&mut self, frame: Frame) -> Result<Option<Frame>, Self::Error>;

    /// An error ends any wait.
    fn may_go_on(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}

pub struct Session<S> {
    pub sink: S,
    sandbox: Sandbox,
    link: Option<Link>,
    last_stream: Stream,
    exits: HashMap<Stream, i32>,
    answers: VecDeque<Frame>,
}

impl<S: Sink> Session<S> {
    /// With a `link`, which other threads use too, all requests go that way.
    pub fn new(sandbox: Sandbox, link: Option<Link>, sink: S) -> Self {
        Self {
            sink,
            sandbox,
            link,
            last_stream: 0,
            exits: HashMap::new(),
            answers: VecDeque::new(),
        }
    }

    pub fn send(&mut self, request: &Request, bytes: &[u8]) {
        // A lost sandbox shows at the next report, with its reason.
        let _ = match &self.link {
            Some(link) => link.send(request, bytes),
            None => self.sandbox.send(request, bytes),
        };
    }

    pub fn tell(&mut self, request: &Request) {
        self.send(request, &[]);
    }

    /// Takes in one report. False at the deadline.
    pub fn wait(&mut self, deadline: Instant) -> Result<bool, S::Error> {
        loop {
            self.sink.may_go_on()?;
            match self.sandbox.receive(deadline.min(Instant::now() + GLANCE))? {
                Some(frame) => {
                    if let Report::Exited(stream, status) = frame.0 {
                        self.exits.insert(stream, status);
                    }
                    self.answers.extend(self.sink.take(frame)?);
                    return Ok(true);
                }
                None if Instant::now() >= deadline => return Ok(false),
                None => {}
            }
        }
    }

    /// Takes in whatever happens for a while.
    pub fn idle(&mut self, time: Duration) -> Result<(), S::Error> {
        let deadline = Instant::now() + time;
        while self.wait(deadline)? {}
        Ok(())
    }

    /// The next report that the sink handed back. `None` at the deadline.
    pub fn next(&mut self, deadline: Instant) -> Result<Option<Frame>, S::Error> {
        while self.answers.is_empty() && Instant::now() < deadline && self.wait(deadline)? {}
        Ok(self.answers.pop_front())
    }

    /// Sends a request that the supervisor answers, and gives the first answer.
    pub fn ask(&mut self, request: &Request) -> Result<Frame, S::Error> {
        self.tell(request);
        self.answer()
    }

    pub fn answer(&mut self) -> Result<Frame, S::Error> {
        loop {
            match self.next(Instant::now() + ANSWER_TIME)? {
                Some((Report::Exited(..) | Report::Gone(_) | Report::Closed(_), _)) => {}
                Some(answer) => return Ok(answer),
                None => Err(Error::Failed("the supervisor stopped answering".into()))?,
            }
        }
    }

    /// Stream 0 is the caller's to use.
    pub fn new_stream(&mut self) -> Stream {
        self.last_stream += 1;
        self.last_stream
    }

    /// The exit code, or the negated signal.
    pub fn exit_of(&self, stream: Stream) -> Option<i32> {
        self.exits.get(&stream).copied()
    }

    /// Runs a program to its end, with `Request::Spawn` or its like. `None` at the deadline.
    pub fn run(
        &mut self,
        spawn: fn(Stream, Program) -> Request,
        program: Program,
        patience: Duration,
    ) -> Result<Option<i32>, S::Error> {
        let (stream, deadline) = (self.new_stream(), Instant::now() + patience);
        self.tell(&spawn(stream, program));
        while self.exit_of(stream).is_none() && self.wait(deadline)? {}
        Ok(self.exit_of(stream))
    }

    /// Empty if it can't be read.
    pub fn read_file(&mut self, path: &Path, offset: u64) -> Result<Vec<u8>, S::Error> {
        let mut bytes = Vec::new();
        loop {
            let chunk = self.ask(&Request::ReadFile(path.into(), offset + bytes.len() as u64))?.1;
            bytes.extend(&chunk);
            if (chunk.len() as u64) < FILE_CHUNK || bytes.len() as u64 > 8 * FILE_CHUNK {
                return Ok(bytes);
            }
        }
    }

    pub fn put(&mut self, path: &Path, placed: Placed, bytes: &[u8]) {
        self.send(&Request::Put(Item { path: path.into(), placed }), bytes);
    }

    pub fn plant(&mut self, Planted { path, node }: &Planted) {
        let file = |mode| Placed::File { mode, modified: None };
        match node {
            Node::Folder => self.put(path, Placed::Folder { mode: 0o755 }, &[]),
            Node::Link(target) => self.put(path, Placed::Link(target.into()), &[]),
            Node::Text(text) => self.put(path, file(0o644), text.as_bytes()),
            Node::Bytes(bytes) => self.put(path, file(0o644), bytes),
            Node::Script(text) => self.put(path, file(0o755), text.as_bytes()),
        }
    }
}

/// Keeps every event, and the end of all output.
#[derive(Default)]
pub struct Transcript {
    pub events: Vec<Event>,
    output: Vec<u8>,
}

impl Transcript {
    pub fn output(&self) -> &[u8] {
        &self.output
    }

    pub fn add_output(&mut self, bytes: &[u8]) {
        self.output.extend(bytes);
        if self.output.len() > 2 * OUTPUT_BYTES {
            self.output.drain(..self.output.len() - OUTPUT_BYTES);
        }
    }

    pub fn take_output(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.output)).into_owned()
    }
}

impl Sink for Transcript {
    type Error = Error;

    fn take(&mut self, frame: Frame) -> Result<Option<Frame>, Error> {
        match frame {
            (Report::Event(event), _) => self.events.push(event),
            (Report::Output(_) | Report::ErrorOutput(_), bytes) => self.add_output(&bytes),
            other => return Ok(Some(other)),
        }
        Ok(None)
    }
}
