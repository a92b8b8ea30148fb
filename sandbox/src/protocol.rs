//! The one channel between the supervisor and the outside.
//!
//! A frame is two little-endian `u32` lengths, a JSON message, then raw bytes. Events and stream
//! data share the channel, so an effect always arrives before the reply that follows it. Both ends
//! are the same program, so the protocol has no version of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::SystemTime;

use agentsan_evidence::Event;
use agentsan_evidence::record::Entry;
use agentsan_evidence::world::{Planted, World};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A file that instrumented code marks, one byte a point.
pub const COUNTERS_FILE: &str = "/.sandbox/counters";
/// A runtime that can't map a file appends the numbers of the counters that it marked to this one.
pub const MARKS_FILE: &str = "/.sandbox/marks";
/// Hooks append a line for each dangerous call to this one.
pub const HITS_FILE: &str = "/.sandbox/hits";
/// [`COUNTERS_FILE`] has one byte more, which is cleared whenever hits were taken.
pub const COUNTERS: usize = 1 << 16;
/// The most that [`Request::ReadFile`] returns at once.
pub const FILE_CHUNK: u64 = 8 << 20;
/// The content of a larger file does not come with its [`Report::Found`].
pub const MOST_EXPORTED_BYTES: u64 = 60 << 20;
/// Either side of a tunnel stops reading while this much of what it sent is not yet taken.
pub const TUNNEL_WINDOW: usize = 1 << 20;

const MOST_FRAME_BYTES: usize = 64 << 20;

/// Everything that a sandbox holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spec {
    /// Host files and folders, shown at their own paths under a throwaway layer.
    pub visible: Vec<PathBuf>,
    /// Host files and folders, shown at other paths under a throwaway layer.
    pub mounts: Vec<Mount>,
    /// The root file system, under a throwaway layer. With none, the root starts out empty.
    pub image: Option<ImageRoot>,
    /// These cover whatever the host has at their paths.
    pub planted: Vec<Planted>,
    /// Absolute paths that get a stand-in from the start.
    pub stand_ins: Vec<PathBuf>,
    /// Stop at `stat` and `access` too. Slower, but shows which programs a shell looks for.
    pub watch_lookups: bool,
    /// Isolate only, and report no system call: the baseline of a benchmark.
    pub unobserved: bool,
    /// For an agent's run. Privileges, listening, limits and looks at credentials are watched too,
    /// the sinkhole has every address, stdin is empty, and events come as [`Report::Events`].
    pub for_agent: bool,
    pub network: Network,
    pub resources: Resources,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
}

/// A folder whose files all belong to [`crate::host_identity`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageRoot {
    pub folder: PathBuf,
    /// The workload's user, who is the only one inside and so owns every file of the image.
    pub user: u32,
    pub group: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Network {
    /// Names that resolve to loopback. Every other name gets a public-looking address.
    pub private_names: Vec<String>,
    /// Loopback ports where the sinkhole answers, unless the workload listens there.
    pub private_ports: Vec<u16>,
    /// Host → the location that it redirects every request to.
    pub redirects: BTreeMap<String, String>,
    /// More authorities to trust, in PEM: those of the hosts that are forwarded.
    pub trusted: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Resources {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
    /// Processes and threads.
    pub tasks: u64,
}

impl Default for Resources {
    fn default() -> Self {
        Self { memory_bytes: 2 << 30, disk_bytes: 1 << 30, tasks: 1024 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub folder: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

/// A process's stdio, or a connection. The outside chooses the number, but for a tunnel's.
pub type Stream = u32;
/// Tunnels are numbered from here.
pub const FIRST_TUNNEL: Stream = 1 << 30;

/// Something to put inside, in place of whatever is there.
#[derive(Debug, Serialize, Deserialize)]
pub struct Item {
    pub path: OsString,
    pub placed: Placed,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Placed {
    /// A folder that is there already keeps its content.
    Folder {
        mode: u32,
    },
    Link(OsString),
    /// The frame's bytes are its content.
    File {
        mode: u32,
        modified: Option<SystemTime>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Found {
    pub path: String,
    pub side: Side,
    pub entry: Entry,
    /// Whether the frame's bytes are the file's content.
    pub has_content: bool,
    /// It was the project's own at the survey: neither generated nor ignored.
    pub was_project_file: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Side {
    /// As it was at the survey.
    Before,
    After,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// The first request. Answered by [`Report::Done`].
    Build(Box<Spec>),
    Spawn(Stream, Program),
    /// As `Spawn`, with a new terminal for its stdio.
    SpawnOnTerminal(Stream, Program, TerminalSize),
    Resize(Stream, TerminalSize),
    /// As `Spawn`, but neither it nor its descendants leave an event.
    SpawnUnobserved(Stream, Program),
    /// Ends a spawned process and all its descendants.
    Stop(Stream),
    /// Connects to an address inside. A refusal is [`Report::Closed`].
    Connect(Stream, SocketAddr),
    /// Answered by [`Report::Listeners`].
    Listeners,
    /// The frame's bytes go to the process's stdin, or to the connection.
    Write(Stream),
    Close(Stream),
    /// Nothing more will be written, but the other direction stays open.
    Finish(Stream),
    /// This many of a tunnel's bytes have been passed on.
    Taken(Stream, usize),
    /// From now on, a connection to one of these [`crate::hosts`] becomes a [`Report::Tunnel`].
    Forward(Vec<String>),
    SetWorld(World),
    /// Whether a program that is looked for and missing gets a stand-in.
    SupplyStandIns(bool),
    /// Remembers these folders as they are now. Answered by [`Report::Done`].
    Checkpoint(Vec<PathBuf>),
    /// From now on, reading what these files and folders hold is an event, beside opening them.
    WatchReads(Vec<PathBuf>),
    /// Undoes the writes since the checkpoint. Answered by [`Report::Restored`].
    Restore,
    /// Binds the supervisor and every thread of the workload to this core.
    KeepToCore(usize),
    /// Answered by [`Report::Counters`].
    TakeCounters,
    /// From now on a [`Report::Counters`] comes before each output, which saves asking for it.
    FollowCounters,
    /// Answered by [`Report::Done`] with the bytes from this offset on; none if unreadable.
    ReadFile(PathBuf, u64),
    /// Not answered, unless by [`Report::Refused`]. The same goes for the next two.
    Put(Item),
    /// The frame's bytes continue the file of the last `Put`.
    Append,
    Remove(PathBuf),
    /// Answered by [`Report::Clock`], once all earlier requests are done.
    Synchronize,
    /// Remembers what this folder holds. Answered by [`Report::Surveyed`].
    Survey(PathBuf),
    /// Answered by a [`Report::Found`] for each side of each change since the survey, by its
    /// relative path, and then [`Report::Done`].
    Changes,
    /// Answered by a [`Report::Found`] for this path and each below it, and then [`Report::Done`].
    Export(PathBuf),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Done,
    /// The sandbox is gone, for this reason.
    Failed(String),
    Event(Event),
    /// The frame's bytes are lines of a record's events.
    Events,
    /// The frame's bytes were sent to `world::MAILBOX`, at this time.
    Note(u64),
    /// The time that an event would have now.
    Clock(u64),
    /// A file could not be put or removed, for this reason. The sandbox goes on.
    Refused(String),
    Found(Found),
    /// Where the workload listens for TCP.
    Listeners(Vec<SocketAddr>),
    /// How many files are the project's own.
    Surveyed(u64),
    /// The workload connected to this `host:port`, which is forwarded.
    Tunnel(Stream, String),
    /// This many of a tunnel's bytes have been passed on.
    Taken(Stream, usize),
    /// The workload's end of a tunnel takes nothing more.
    Abandoned(Stream),
    /// In an agent's run: the spawned process and all its descendants have ended.
    Gone(Stream),
    /// The frame's bytes came from stdout, or from the connection.
    Output(Stream),
    ErrorOutput(Stream),
    Closed(Stream),
    /// The exit code, or the negated signal. Comes after all that the process wrote.
    Exited(Stream, i32),
    /// False when only a new sandbox can give the checkpoint's state.
    Restored(bool),
    /// The frame's bytes are the points marked since the last time, each a little-endian `u16`.
    Counters {
        native: bool,
    },
    /// The frame's bytes were added to [`HITS_FILE`]. Comes before [`Report::Counters`].
    Hits,
}

pub(crate) fn encode(
    buffer: &mut Vec<u8>,
    message: &impl Serialize,
    bytes: &[u8],
) -> io::Result<()> {
    let start = buffer.len();
    buffer.extend([0; 8]);
    serde_json::to_writer(&mut *buffer, message)?;
    let message_length = (buffer.len() - start - 8) as u32;
    buffer[start..start + 4].copy_from_slice(&message_length.to_le_bytes());
    buffer[start + 4..start + 8].copy_from_slice(&(bytes.len() as u32).to_le_bytes());
    buffer.extend(bytes);
    Ok(())
}

/// Gathers bytes from the channel and hands out whole frames.
pub(crate) struct Decoder {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Decoder {
    const READ_BYTES: usize = 1 << 16;

    pub fn new() -> Self {
        Self { buffer: Vec::new(), start: 0, end: 0 }
    }

    /// Reads once. The end of the channel is an error.
    pub fn fill(&mut self, mut channel: impl Read) -> io::Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.buffer.len() < self.end + Self::READ_BYTES {
            self.buffer.resize(self.end + 2 * Self::READ_BYTES, 0);
        }
        match channel.read(&mut self.buffer[self.end..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => self.end += count,
        }
        Ok(())
    }

    /// Blocks until a whole message has come.
    pub fn wait_for<T: DeserializeOwned>(&mut self, mut channel: impl Read) -> io::Result<T> {
        loop {
            match self.next()? {
                Some((message, _)) => return Ok(message),
                None => self.fill(&mut channel)?,
            }
        }
    }

    pub fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<(T, Vec<u8>)>> {
        let pending = &self.buffer[self.start..self.end];
        let Some((&[a, b, c, d, e, f, g, h], rest)) = pending.split_first_chunk() else {
            return Ok(None);
        };
        let message_length = u32::from_le_bytes([a, b, c, d]) as usize;
        let length = message_length + u32::from_le_bytes([e, f, g, h]) as usize;
        if length > MOST_FRAME_BYTES {
            return Err(io::Error::other(format!("a frame of {length} bytes is past the limit")));
        }
        let Some(frame) = rest.get(..length) else { return Ok(None) };
        let (message, bytes) = frame.split_at(message_length);
        self.start += 8 + length;
        Ok(Some((serde_json::from_slice(message)?, bytes.to_vec())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_arriving_one_byte_at_a_time() {
        let mut sent = Vec::new();
        encode(&mut sent, &"first", b"\0\xff").unwrap();
        encode(&mut sent, &"second", b"").unwrap();
        let mut decoder = Decoder::new();
        let mut frames = Vec::new();
        for byte in sent.chunks(1) {
            decoder.fill(byte).unwrap();
            frames.extend(decoder.next::<String>().unwrap());
        }
        assert_eq!(frames, [("first".into(), b"\0\xff".to_vec()), ("second".into(), vec![])]);
    }

    #[test]
    fn an_oversized_frame_is_refused_before_it_is_read() {
        let mut decoder = Decoder::new();
        decoder.fill(&[0xff; 8][..]).unwrap();
        assert!(decoder.next::<String>().unwrap_err().to_string().contains("past the limit"));
    }
}
