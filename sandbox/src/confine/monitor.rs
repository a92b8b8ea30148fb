//! Answers a confined server's calls from outside, on threads of the proxy.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::fs;
use std::io;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use rustix::io::{Errno, FdFlags};

use super::channel;
use super::files::Files;
use super::grant::Grant;
use super::names::Names;
use super::programs::Programs;
use super::referee::Referee;
use super::root::Root;
use super::sockets::{self, Listeners, failure};
use super::terms::Terms;
use super::tier::{Tier, can_take_sockets};
use super::watch::{State, Watch};
use crate::lock::lock;
use crate::notification::{Answer, Listener, Notification};
use crate::roles::CONFINE;
use crate::supervisor::root::open_path;

/// Connections and look-ups can wait for long, so each has a thread.
const MOST_THREADS: usize = 256;
const GLANCE: Duration = Duration::from_secs(5);

/// The proxy's hold on one start of a server.
pub struct Monitor(Arc<OnceLock<Weak<Watch>>>);

/// How to start the helper. Drop it once that is done.
pub struct Ticket {
    /// For this program, before those of a keeper, `--` and the server's command.
    pub arguments: [OsString; 2],
    _channel: UnixStream,
}

impl Monitor {
    /// Start no other program before the helper: it would inherit the channel.
    pub fn start(terms: Terms, referee: Box<dyn Referee>) -> io::Result<(Self, Ticket)> {
        let (channel, far) = UnixStream::pair()?;
        rustix::io::fcntl_setfd(&far, FdFlags::empty())?;
        let watch = Arc::new(OnceLock::new());
        let published = Arc::clone(&watch);
        // The helper tells of its own failure, and can't go on without us.
        thread::Builder::new().spawn(move || drop(serve(&terms, channel, referee, &published)))?;
        let arguments = [CONFINE.into(), far.as_raw_fd().to_string().into()];
        Ok((Self(watch), Ticket { arguments, _channel: far }))
    }

    /// A tool is about to be called.
    pub fn note_call(&self) {
        let Some(watch) = self.0.get().and_then(Weak::upgrade) else { return };
        lock(&watch.reported).iter_mut().for_each(HashSet::clear);
        let mut state = lock(&watch.state);
        // A client may call before the launcher has finished.
        state.files.is_working |= !state.programs.is_launching();
    }

    /// Grants the folders that the client gives the server to work in.
    pub fn add_roots(&self, roots: &[PathBuf]) {
        let Some(watch) = self.0.get().and_then(Weak::upgrade) else { return };
        let mut state = lock(&watch.state);
        for root in roots.iter().flat_map(fs::canonicalize) {
            let grant = &state.files.grant;
            if !grant.home.starts_with(&root) && !grant.is_own(&root) {
                let is_write = grant.writes_roots;
                state.grant(&root, is_write);
            }
        }
    }
}

fn serve(
    terms: &Terms,
    channel: UnixStream,
    referee: Box<dyn Referee>,
    published: &OnceLock<Weak<Watch>>,
) -> io::Result<()> {
    let grant = Grant::of(terms);
    channel::send(&channel, &grant)?;
    let mut handed = VecDeque::from(channel::take_over(&channel)?);
    let listener = Listener::new(handed.pop_front().ok_or(io::ErrorKind::UnexpectedEof)?);
    let resolver = handed.pop_front().map(UdpSocket::from);
    let tier = if resolver.is_some() { Tier::Namespaces } else { Tier::Landlock };
    let root = handed.pop_front().map_or_else(|| open_path(Path::new("/")), Ok)?;
    referee.started(tier);
    let (names, programs) = (Names::new(&grant), Programs::new(grant.programs.clone()));
    let files = Files { grant, tier, root: Root(root), is_working: false };
    let state = State {
        files,
        programs,
        listeners: Listeners::default(),
        channel,
        stdout: None,
        mounted_late: None,
    };
    let (state, reported, takes_sockets) =
        (Mutex::new(state), Mutex::default(), can_take_sockets());
    let watch = Arc::new(Watch { tier, referee, names, takes_sockets, state, reported });
    published.get_or_init(|| Arc::downgrade(&watch));
    if let Some(socket) = resolver {
        let watch = Arc::downgrade(&watch);
        thread::Builder::new().spawn(move || resolve(Arc::new(socket), &watch))?;
    }
    while let Some(call) = listener.next() {
        watch.answer(call);
    }
    Ok(())
}

fn resolve(socket: Arc<UdpSocket>, watch: &Weak<Watch>) -> io::Result<()> {
    socket.set_read_timeout(Some(GLANCE))?;
    let mut packet = [0; 1500];
    loop {
        let received = socket.recv_from(&mut packet);
        let Some(watch) = watch.upgrade() else { return Ok(()) };
        let Ok((length, asker)) = received else { continue };
        let (socket, packet) = (Arc::clone(&socket), packet[..length].to_vec());
        watch.aside(move |watch| {
            let reply = watch.names.answer(&packet, |denial| watch.deny(denial));
            reply.inspect(|reply| drop(socket.send_to(reply, asker)));
        });
    }
}

impl Watch {
    fn answer(self: &Arc<Self>, call: Notification) {
        let outcome = match call.number {
            libc::SYS_socket | libc::SYS_socketpair => Ok(sockets::create(&call, self.tier)),
            libc::SYS_listen => self.listen(&call).map(Some),
            libc::SYS_connect => {
                let call = Arc::new(call);
                let waiting = Arc::clone(&call);
                if !self.aside(move |watch| {
                    waiting.answer(watch.connect(&waiting).unwrap_or_else(failure))
                }) {
                    call.answer(Answer::Fail(Errno::AGAIN));
                }
                return;
            }
            // The kernel has its own answer to a bad pointer.
            libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => {
                Ok(Some(self.send(&call).unwrap_or(Answer::Proceed)))
            }
            _ => Ok(Some(self.judge(&call).unwrap_or(Answer::Proceed))),
        };
        outcome.unwrap_or_else(|cause| Some(failure(cause))).inspect(|answer| call.answer(*answer));
    }

    /// False if too much is under way already.
    fn aside(self: &Arc<Self>, work: impl FnOnce(&Self) + Send + 'static) -> bool {
        let watch = Arc::clone(self);
        Arc::strong_count(self) < MOST_THREADS
            && thread::Builder::new().spawn(move || work(&watch)).is_ok()
    }
}
