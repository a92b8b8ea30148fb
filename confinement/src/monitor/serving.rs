//! Starts the monitor, and hands each call to whatever answers it.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use agentsan_evidence::confinement::{Denial, DenialKind, Need};
use agentsan_sandbox::notification::{Answer, Listener, Notification};
use agentsan_sandbox::parts::{keep_only, lock};
use agentsan_sandbox::syscalls::{self, Meaning};
use agentsan_sandbox::tracee::Tracee;
use rustix::io::{Errno, FdFlags};
use rustix::thread::CapabilitySet;

use super::files::Files;
use super::halt::{GOES_ON, Halt, Outcome, Try};
use super::listed::Listed;
use super::names::Names;
use super::referee::Referee;
use super::shared::{State, Watch};
use crate::grant::areas::real;
use crate::grant::{Grant, Terms};
use crate::walls::roles::CONFINE;
use crate::walls::tier::can_take_sockets;
use crate::walls::{Tier, channel};

/// Connections, questions and look-ups can wait for long, so each has a thread.
const MOST_THREADS: usize = 256;
/// A call may need several things, each of which has it tried again.
const MOST_TRIES: usize = 16;
const GLANCE: Duration = Duration::from_secs(5);
/// Only a build for tests heeds it.
const GO_ON: &str = "AGENTSAN_TEST_GO_ON";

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

    /// A tool is about to be called with these paths, and the person has said yes to `approved`.
    pub fn begin_call(&self, named: &[String], approved: &[Need]) {
        let Some(watch) = self.watch() else { return };
        {
            let mut docket = lock(&watch.docket);
            docket.reported.iter_mut().for_each(|it| it.clear());
            docket.questions = 0;
        }
        for need in approved {
            watch.lend(need, true);
        }
        let State { files, launching, .. } = &mut *lock(&watch.state);
        // A client may call before the launcher has finished.
        files.is_working |= launching.is_over;
        files.is_in_call = true;
        for word in named {
            let path = files.grant.home.locate(word, &files.grant.folder);
            files.expect(&path);
        }
    }

    /// No call is under way any more.
    pub fn end_calls(&self) {
        let Some(watch) = self.watch() else { return };
        let files = &mut lock(&watch.state).files;
        files.is_in_call = false;
        files.named.clear();
        files.grant.extras.retain(|it| !it.is_loan);
        lock(&watch.docket).lent.clear();
    }

    /// The server has answered, so whatever runs now is its own code.
    pub fn note_answer(&self) {
        self.watch().inspect(|watch| lock(&watch.state).launching.is_over = true);
    }

    /// The client has these folders to work in. Unless `are_given`, the server may only learn that
    /// they are there.
    pub fn offer_roots(&self, roots: &[PathBuf], are_given: bool) {
        let Some(watch) = self.watch() else { return };
        let files = &mut lock(&watch.state).files;
        for written in roots.iter().filter(|it| it.is_dir()) {
            let root = real(written);
            files.show_links(written);
            files.show(&root);
            if are_given {
                files.give_root(&root);
            }
            if !files.projects.contains(&root) {
                files.projects.push(root);
            }
        }
    }

    fn watch(&self) -> Option<Arc<Watch>> {
        self.0.get()?.upgrade()
    }
}

fn serve(
    terms: &Terms,
    channel: UnixStream,
    referee: Box<dyn Referee>,
    published: &OnceLock<Weak<Watch>>,
) -> io::Result<()> {
    let grant = Grant::of(terms);
    if let Some((_, Some(need))) = grant.refusal() {
        referee.denied(Denial { need, asked: None, kind: DenialKind::Sensitive });
    }
    channel::send(&channel, &grant)?;
    // This thread, and those that it starts, can do no more than the server's user.
    keep_only(CapabilitySet::empty())?;
    let mut handed = VecDeque::from(channel::take_over(&channel)?);
    let listener = Listener::new(handed.pop_front().ok_or(io::ErrorKind::UnexpectedEof)?);
    let resolver = handed.pop_front().map(UdpSocket::from);
    let tier = if resolver.is_some() { Tier::Namespaces } else { Tier::Landlock };
    referee.started(tier, grant.withheld());
    let allowed = terms.allowed.iter().filter(|it| matches!(it, Need::Run(_))).map(Need::subject);
    let programs = grant.programs.iter().cloned().chain(allowed).collect();
    let (names, own) = (Names::new(&grant), Tracee(std::process::id() as i32));
    let (launching, starts, listeners, docket, asking) = Default::default();
    let mut files = Files::new(grant, tier, handed.pop_front(), channel)?;
    let used_by_git = files.grant.copies.texts.keys().chain(&files.grant.copies.hooks);
    for used in Vec::from_iter(used_by_git.map(|it| real(it))) {
        files.aliases.add(used, files.grant.home.path.join(Path::new(".config/git/config")));
    }
    let state = State {
        files,
        launching,
        listed: Listed::new(programs, terms.launch.env.get("PATH").map(Into::into)),
        starts,
        listeners,
        held: (!can_take_sockets()).then(Default::default),
    };
    let watch = Arc::new(Watch {
        tier,
        referee,
        names,
        umask: own.umask().ok_or(io::ErrorKind::NotFound)?,
        lets_all_go_on: cfg!(debug_assertions) && std::env::var_os(GO_ON).is_some(),
        state: Mutex::new(state),
        docket,
        asking,
    });
    published.get_or_init(|| Arc::downgrade(&watch));
    if let Some(socket) = resolver {
        let watch = Arc::downgrade(&watch);
        thread::Builder::new().spawn(move || resolve(Arc::new(socket), &watch))?;
    }
    while let Some(call) = listener.next_or_end() {
        watch.answer(Arc::new(call), Try::default());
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
            let reply = watch.names.answer(&packet, |denial| watch.may_look_up(denial));
            reply.inspect(|reply| drop(socket.send_to(reply, asker)));
        });
    }
}

impl Watch {
    fn answer(self: &Arc<Self>, call: Arc<Notification>, mut how: Try) {
        let mut errno = Errno::ACCESS;
        for _ in 0..MOST_TRIES {
            let halt = match self.attend(&call, how) {
                Ok(answer) => return answer.into_iter().for_each(|it| call.answer(it)),
                Err(Halt::Denied(_)) if self.lets_all_go_on => return call.answer(Answer::Proceed),
                Err(Halt::Denied(refusal)) => match self.appeal(refusal.denial, how) {
                    Ok(true) => Halt::Again,
                    Ok(false) if refusal.is_soft => {
                        how.stays_private = true;
                        Halt::Again
                    }
                    Ok(false) => refusal.errno.into(),
                    Err(halt) => halt,
                },
                Err(halt) => halt,
            };
            match halt {
                Halt::Again | Halt::Denied(_) => continue,
                Halt::Fails(cause) => errno = cause,
                Halt::MustWait => {
                    let (call, how) = (Arc::clone(&call), Try { may_wait: true, ..how });
                    if self.aside(move |watch| watch.answer(call, how)) {
                        return;
                    }
                    errno = Errno::AGAIN;
                }
            }
            break;
        }
        call.answer(Answer::Fail(errno));
    }

    fn attend(&self, call: &Notification, how: Try) -> Outcome {
        match (call.number, syscalls::by_number(call.number as u64).map(|it| it.meaning)) {
            // It is here that the walls get the profile's list.
            (_, Some(Meaning::Execute(at))) => self.run(call, at, how),
            _ if self.lets_all_go_on => GOES_ON,
            (_, Some(Meaning::Open { path, flags })) => self.open(call, path, flags, how),
            (libc::SYS_socket, _) => self.make_socket(call),
            (libc::SYS_bind, _) => self.bind(),
            (libc::SYS_listen, _) => self.listen(call),
            (libc::SYS_connect, _) => self.connect(call, how),
            (libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg, _) => self.send(call),
            _ => self.change(call, how),
        }
    }

    /// A name that is allowed on some port may be looked up.
    fn may_look_up(&self, denial: Denial) -> bool {
        let name = denial.need.subject();
        let is_its = |need: &Need| {
            let Need::Connect(host) = need else { return false };
            agentsan_evidence::hosts::split_port(host).is_some_and(|(it, _)| it == name)
        };
        let is_lent = || lock(&self.docket).lent.iter().any(is_its);
        let how = Try { may_wait: true, ..Try::default() };
        is_lent()
            || self.referee.allowed().iter().any(is_its)
            || (0..MOST_TRIES)
                .take_while(|_| matches!(self.appeal(denial.clone(), how), Ok(true)))
                .any(|_| is_lent())
    }

    /// False if too much is under way already.
    fn aside(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) -> bool {
        let watch = Arc::clone(self);
        Arc::strong_count(self) < MOST_THREADS
            && thread::Builder::new().spawn(move || work(&watch)).is_ok()
    }
}
