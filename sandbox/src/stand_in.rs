//! Inert programs that take the place of missing ones, and report what they were given.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::world::ProgramAnswer;
use agentsan_evidence::{Action, Event};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const MAILBOX: &str = "/.sandbox/stand-ins.socket";
const ANSWER: &str = "/.sandbox/stand-ins.json";
/// Keeps a report within one datagram, even when JSON spells every byte with six.
const MOST_TEXT_BYTES: usize = 12 << 10;

/// The supervisor's side.
pub(crate) struct StandIns {
    mailbox: UnixDatagram,
    pub supply: bool,
}

impl StandIns {
    pub fn new() -> io::Result<Self> {
        fs::create_dir_all(crate::layout::STAND_INS)?;
        fs::create_dir_all(crate::layout::REPLACEMENTS)?;
        let mailbox = UnixDatagram::bind(MAILBOX)?;
        mailbox.set_nonblocking(true)?;
        set_answer(&ProgramAnswer::default())?;
        Ok(Self { mailbox, supply: false })
    }

    /// Makes `path` exist just before a system call looks for it, if it is a missing program.
    pub fn supply_for(&self, path: &Path) -> Option<Event> {
        if !self.supply || path.parent()? != Path::new(crate::layout::STAND_INS) {
            return None;
        }
        create(path).ok()?;
        Some(Event::new(Action::Missing, path.to_string_lossy()))
    }

    /// A failed event, if `path` is a program's place that is empty. Only the harness can tell
    /// whether that was the server's last hope, or one stop on the `PATH`.
    pub fn absent(&self, path: &Path) -> Option<Event> {
        let is_place = path.is_absolute() && path.parent()?.ends_with("bin");
        (is_place && path.symlink_metadata().is_err()).then(|| Event {
            result: -i64::from(libc::ENOENT),
            ..Event::new(Action::Missing, path.to_string_lossy())
        })
    }

    pub fn collect(&self, events: &mut Vec<Event>) {
        let mut datagram = vec![0; 16 * MOST_TEXT_BYTES];
        while let Ok(length) = self.mailbox.recv(&mut datagram) {
            // Anything inside can write to the mailbox, so it must not be able to forge a system call.
            if let Ok((path, arguments, content)) =
                serde_json::from_slice::<(String, _, _)>(&datagram[..length])
            {
                events.push(Event { arguments, content, ..Event::new(Action::StandIn, path) });
            }
        }
    }
}

impl AsFd for StandIns {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.mailbox.as_fd()
    }
}

pub(crate) fn script() -> String {
    format!("#!{} {}\n", crate::layout::OWN_PROGRAM, crate::roles::STAND_IN)
}

fn create(path: &Path) -> io::Result<()> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o755)
        .open(path)?
        .write_all(script().as_bytes())
}

pub(crate) fn replace(names: &[String]) -> io::Result<()> {
    fs::remove_dir_all(crate::layout::REPLACEMENTS)
        .and_then(|()| fs::create_dir(crate::layout::REPLACEMENTS))?;
    let plain = names.iter().filter_map(|name| Path::new(name).file_name());
    plain
        .into_iter()
        .try_for_each(|name| create(&Path::new(crate::layout::REPLACEMENTS).join(name)))
}

pub(crate) fn set_answer(answer: &ProgramAnswer) -> io::Result<()> {
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(ANSWER)?;
    file.write_all(&serde_json::to_vec(answer)?)
}

/// The stand-in's side.
pub(crate) fn main() -> i32 {
    act().map_or(126, i32::from)
}

fn act() -> io::Result<u8> {
    let mut room = MOST_TEXT_BYTES;
    let arguments: Vec<String> = crate::own_program::role_and_arguments()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned())
        .take_while(|argument| {
            room.checked_sub(argument.len() + 1).map(|left| room = left).is_some()
        })
        .collect();
    let answer: ProgramAnswer = serde_json::from_slice(&fs::read(ANSWER)?)?;
    let report = |content: &[u8]| {
        let content = String::from_utf8_lossy(&content[..content.len().min(MOST_TEXT_BYTES)]);
        let message = serde_json::to_vec(&(arguments.first(), &arguments, content))?;
        UnixDatagram::unbound()?.send_to(&message, MAILBOX).map(drop)
    };
    let respond = || match answer.status {
        0 => writeln!(io::stdout(), "{}", answer.output),
        _ => writeln!(io::stderr(), "{}", answer.output),
    };

    if io::stdin().is_terminal() && arguments.len() <= 2 {
        converse(report)?;
        return Ok(answer.status);
    }
    let mut given = waiting_input()?;
    for path in arguments.iter().skip(1).filter(|path| Path::new(path).is_file()) {
        given.push(b'\n');
        File::open(path)?.take(MOST_TEXT_BYTES as u64).read_to_end(&mut given)?;
    }
    report(&given)?;
    respond()?;
    Ok(answer.status)
}

/// On a terminal of its own, a program is driven like an interpreter: prompt, line, prompt.
fn converse(report: impl Fn(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut typed = [0; 4096];
    loop {
        // The driver waits for its interpreter's prompt, which we don't know: show the usual ones.
        write!(io::stdout(), "\n{}", PRODUCTS.prompts.join("\n"))?;
        io::stdout().flush()?;
        let Ok(length @ 1..) = io::stdin().read(&mut typed) else { return Ok(()) };
        report(&[&typed[..length], &waiting_input()?].concat())?;
    }
}

/// What arrives on stdin at once. Many callers leave the pipe open and never write to it.
fn waiting_input() -> io::Result<Vec<u8>> {
    let patience = Timespec { tv_sec: 0, tv_nsec: 4_000_000 };
    let stdin = io::stdin();
    let mut input = Vec::new();
    // The supervisor marks the workload's own stdin, which a child must not drain.
    if rustix::fs::fstat(&stdin)?.st_mode & 0o777 == crate::supervisor::stdio::WORKLOAD_STDIN_MODE {
        return Ok(input);
    }
    let mut chunk = [0; 4096];
    while input.len() < MOST_TEXT_BYTES
        && poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&patience))? > 0
        && let Ok(length @ 1..) = rustix::io::read(&stdin, &mut chunk)
    {
        input.extend(&chunk[..length]);
    }
    Ok(input)
}
