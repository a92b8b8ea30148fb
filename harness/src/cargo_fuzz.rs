//! The engine as the child of a cargo-fuzz target, where a violation is a crash with an artifact.

use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use agentsan_evidence::Grade;
use agentsan_evidence::text::printable;
use agentsan_libfuzzer::callbacks::leave;
pub use agentsan_libfuzzer::run;
use agentsan_libfuzzer::{PROTOCOL, ROLE, number, receive, send};
use agentsan_state::State;
use rustix::event::{PollFd, PollFlags, poll};

use crate::engine::{Engine, Purpose, Scored};
use crate::error::Error;
use crate::feedback::coverage::FEATURES;
use crate::feedback::javascript;
use crate::reproducer;
use crate::subject::{ProxyFiles, Subject};

/// Defines a cargo-fuzz target for `[server.NAME]` of the `agentsan.toml` that is in the fuzz
/// package's folder, or in the nearest folder above it. It holds the engine, and needs no
/// installed agentsan.
///
/// The file needs `#![no_main]` too, and nothing else: `agentsan_harness::fuzz_server!("NAME");`
#[macro_export]
macro_rules! fuzz_server {
    ($name:expr) => {
        $crate::libfuzzer_sys::fuzz_target!(
            init: $crate::cargo_fuzz::start(env!("CARGO_MANIFEST_DIR"), $name),
            |input: &[u8]| $crate::cargo_fuzz::run(input)
        );
    };
}

/// A sandbox or a target starts this program in several roles. If this process is one of those,
/// this plays it and never returns, so it must come first in `main`.
pub fn run_helper_if_asked() {
    agentsan_sandbox::run_helper_if_asked();
    javascript::instrument_if_asked();
    let mut arguments = std::env::args_os().skip(1);
    let (Some(role), Some(file)) = (arguments.next(), arguments.next()) else { return };
    if role == ROLE {
        let name = arguments.next().unwrap_or_default();
        let shrinks = arguments.any(|flag| flag.to_string_lossy().starts_with("-minimize_crash"));
        let purpose = if shrinks { Purpose::Shrink } else { Purpose::Fuzz };
        let Err(error) = serve(Path::new(&file), &name.to_string_lossy(), purpose) else {
            leave(0)
        };
        give_up(&error)
    }
}

/// The child is this same program.
pub fn start(package: &str, name: &str) {
    run_helper_if_asked();
    agentsan_libfuzzer::start(std::env::current_exe(), package, name);
}

/// Answers the target until it has no more to ask, or an input is a violation.
fn serve(package: &Path, name: &str, purpose: Purpose) -> Result<(), Error> {
    let broken = |cause: io::Error| Error::Worker(cause.to_string());
    let channel = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().map_err(broken)?);
    let answer = |fields: &[&[u8]]| send(&channel, fields).map_err(broken);
    answer(&[PROTOCOL.as_bytes()])?;
    std::thread::spawn(end_with_target);

    let mut subject = Subject::near(package, name)?;
    subject.proxy_files = State::of_user().ok().map(|it| ProxyFiles::of(&subject.launch, &it));
    let mut engine = Engine::start(&subject, purpose)?;
    let findings = package.join("artifacts").join(name);
    answer(&[b"ready", &(FEATURES as u32).to_le_bytes()])?;

    let mut requests = BufReader::new(&channel);
    while let Ok(request) = receive(&mut requests) {
        match request.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
            [b"run", input] => {
                let given = engine.run(input)?;
                let features: Vec<_> =
                    given.features.iter().flat_map(|it| it.to_le_bytes()).collect();
                if report(given, &subject, &findings)? {
                    return answer(&[b"violation"]);
                }
                answer(&[b"features", &features])?;
            }
            [b"mutate", seed, most, parent, ref mate @ ..] => {
                let (mate, most) = (mate.first().copied(), number(most) as usize);
                let input = engine.next_input(parent, mate, number(seed), most);
                answer(&[b"input", input.as_bytes()])?;
            }
            _ => return Err(Error::Worker("the target sent an unknown request".into())),
        }
    }
    Ok(())
}

/// A signal at the parent's death would not do, since npm's launcher may be the parent.
fn end_with_target() {
    let channel = io::stdin();
    // With no flags, only a socket that is closed both ways ends the wait.
    let wait = || poll(&mut [PollFd::new(&channel, PollFlags::empty())], None);
    if rustix::io::retry_on_intr(wait).is_ok() {
        leave(3);
    }
}

/// True at a violation.
fn report(given: Scored, subject: &Subject, folder: &Path) -> Result<bool, Error> {
    given.troubles.iter().for_each(|trouble| eprintln!("warning: {}", printable(trouble)));
    for suspect in given.suspects {
        let Some(confirmed) = suspect.confirm(None, || true)? else { continue };
        let finding = reproducer::save(confirmed, subject, folder)?;
        let heading = format!(
            "{}[{}] in {} {}: {}",
            finding.grade, finding.rule, finding.tool, finding.argument, finding.message
        );
        eprintln!(
            "\n{}\n  agentsan replay {}\n",
            printable(&heading),
            finding.file.unwrap_or_default()
        );
        if finding.grade == Grade::Violation {
            return Ok(true);
        }
    }
    Ok(false)
}

fn give_up(error: &Error) -> ! {
    error.to_string().lines().for_each(|line| eprintln!("error: {}", printable(line)));
    leave(if matches!(error, Error::Usage(_)) { 2 } else { 3 })
}
