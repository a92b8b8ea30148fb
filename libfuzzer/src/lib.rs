//! A cargo-fuzz target that starts agentsan as its child, and has it make and run each input.
#![cfg(target_os = "linux")]

pub mod callbacks;

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

pub use libfuzzer_sys;

/// The child's first argument. The package's folder, the server's name and the target's own
/// arguments follow, and its stdin is a socket.
pub const ROLE: &str = "--internal-cargo-fuzz";
/// The child's first message. Projects keep copies of this file, so any change to the arguments
/// or the messages needs a new number.
pub const PROTOCOL: &str = "agentsan fuzz target 1";
/// In the package's folder, and ignored by git: the path of the program that ran `init`.
const PROGRAM_NOTE: &str = ".agentsan-path";

/// Defines a cargo-fuzz target for `[server.NAME]` of the nearest `agentsan.toml`.
#[macro_export]
macro_rules! fuzz_server {
    ($name:expr) => {
        $crate::libfuzzer_sys::fuzz_target!(
            init: $crate::start_installed(env!("CARGO_MANIFEST_DIR"), $name),
            |input: &[u8]| $crate::run(input)
        );
    };
}

/// A message is a list of fields. Each count, length and number is a little-endian `u32`.
///
/// | The target sends | The child answers |
/// |---|---|
/// | | [`PROTOCOL`] |
/// | | `ready`, the number of features |
/// | `run`, an input | `features` and their numbers; or `violation` |
/// | `mutate`, a seed, the most bytes, a parent, maybe a mate | `input`, the new one |
pub fn send(mut channel: &UnixStream, fields: &[&[u8]]) -> io::Result<()> {
    let mut bytes = Vec::from((fields.len() as u32).to_le_bytes());
    for field in fields {
        bytes.extend((field.len() as u32).to_le_bytes());
        bytes.extend_from_slice(field);
    }
    channel.write_all(&bytes)
}

pub fn receive(channel: &mut impl Read) -> io::Result<Vec<Vec<u8>>> {
    let exactly = |channel: &mut dyn Read, length: u32| {
        let mut bytes = vec![0; length as usize];
        channel.read_exact(&mut bytes).map(|()| bytes)
    };
    let count = number(&exactly(channel, 4)?);
    let field = |_| exactly(channel, 4).and_then(|length| exactly(channel, number(&length)));
    (0..count).map(field).collect()
}

pub fn number(field: &[u8]) -> u32 {
    field.try_into().map_or(0, u32::from_le_bytes)
}

/// Uses `$AGENTSAN`; or else the project's own copy, the `PATH`'s, or the one that ran `init`.
pub fn start_installed(package: &str, name: &str) {
    if let Some(program) = std::env::var_os("AGENTSAN").filter(|it| !it.is_empty()) {
        return start([program.into()], package, name);
    }
    let project = Path::new(package).parent().unwrap_or(Path::new(package));
    let own = ["node_modules/.bin/agentsan", ".venv/bin/agentsan"].map(|it| project.join(it));
    let noted = std::fs::read_to_string(Path::new(package).join(PROGRAM_NOTE));
    let noted = noted.ok().map(|path| path.trim_end().into());
    start(own.into_iter().chain(["agentsan".into()]).chain(noted), package, name)
}

/// Uses the first of `programs` that is there.
pub fn start(programs: impl IntoIterator<Item = PathBuf>, package: &str, name: &str) {
    let mut tried = Vec::new();
    for program in programs {
        match Engine::spawn(&program, package, name) {
            Ok(engine) => return engine.install(&program),
            Err(cause) if cause.kind() == ErrorKind::NotFound => tried.push(program),
            Err(cause) => give_up(3, &format!("can't start {}: {cause}", program.display())),
        }
    }
    let advice = "Install it, or put its path in $AGENTSAN";
    give_up(3, &format!("this target needs agentsan, and found none of {tried:?}. {advice}"))
}

pub fn run(input: &[u8]) {
    callbacks::run(input);
    callbacks::forget_own_coverage();
}

struct Engine {
    child: Child,
    /// The child ends when this closes, so also when we are killed.
    channel: io::BufReader<UnixStream>,
}

impl Engine {
    fn spawn(program: &Path, package: &str, name: &str) -> io::Result<Self> {
        let (ours, its) = UnixStream::pair()?;
        let child = Command::new(program)
            .args([ROLE, package, name])
            .args(std::env::args_os().skip(1))
            .stdin(OwnedFd::from(its))
            .spawn()?;
        Ok(Self { child, channel: io::BufReader::new(ours) })
    }

    fn install(mut self, program: &Path) {
        if !receive(&mut self.channel).is_ok_and(|fields| fields == [PROTOCOL.as_bytes()]) {
            self.stop();
            let problem = format!("{} does not speak `{PROTOCOL}`", program.display());
            let advice = "Upgrade it if it is older, and run `agentsan init` again";
            give_up(2, &format!("{problem}, as this target does. {advice}"));
        }
        let features = number(&self.answer(b"ready"));
        callbacks::install(self, features as usize);
    }

    fn ask(&mut self, request: &[&[u8]], kind: &[u8]) -> Vec<u8> {
        // A child that has gone gives no answer either.
        let _ = send(self.channel.get_ref(), request);
        self.answer(kind)
    }

    fn answer(&mut self, kind: &[u8]) -> Vec<u8> {
        match &mut receive(&mut self.channel).unwrap_or_default()[..] {
            [first, content] if first == kind => std::mem::take(content),
            [first] if first == b"violation" => {
                self.stop();
                std::process::abort()
            }
            _ => match self.stop() {
                // It has said why.
                Some(code @ (2 | 3)) => callbacks::leave(code),
                _ => give_up(3, "agentsan ended in the middle of its work"),
            },
        }
    }

    /// Waits until the child and its sandbox are gone, and gives its exit code.
    fn stop(&mut self) -> Option<i32> {
        let _ = self.channel.get_ref().shutdown(Shutdown::Write);
        self.child.wait().ok()?.code()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.stop();
    }
}

impl callbacks::Fuzzer for Engine {
    fn run(&mut self, input: &[u8]) -> Vec<u32> {
        self.ask(&[b"run", input], b"features").chunks(4).map(number).collect()
    }

    fn mutate(&mut self, parent: &[u8], mate: Option<&[u8]>, seed: u32, most: usize) -> Vec<u8> {
        let (seed, most) = (seed.to_le_bytes(), (most as u32).to_le_bytes());
        let fields = [&b"mutate"[..], &seed, &most, parent].into_iter().chain(mate);
        self.ask(&fields.collect::<Vec<_>>(), b"input")
    }
}

fn give_up(code: i32, problem: &str) -> ! {
    eprintln!("error: {problem}");
    callbacks::leave(code)
}
