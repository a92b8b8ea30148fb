//! The engine as a cargo-fuzz target, where a violation is a crash with an artifact.

use std::path::Path;

use agentsan_evidence::Grade;
use agentsan_evidence::text::printable;
use agentsan_seedbank::State;

use crate::engine::{Engine, Purpose, Scored};
use crate::error::Error;
use crate::feedback::javascript;
use crate::subject::{ProxyFiles, Subject};
use crate::{libfuzzer, reproducer};

/// Defines a cargo-fuzz target for `[server.NAME]` of the `agentsan.toml` that is in the fuzz
/// package's folder, or in the nearest folder above it.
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

/// A sandbox starts this same program again in several roles. If this process is one of those, this
/// plays it and never returns, so it must come first in `main`.
pub fn run_helper_if_asked() {
    agentsan_sandbox::run_helper_if_asked();
    let mut arguments = std::env::args_os().skip(1);
    if let (Some(role), Some(file)) = (arguments.next(), arguments.next())
        && role == javascript::ROLE
    {
        std::process::exit(javascript::main(&file.to_string_lossy()).is_err().into())
    }
}

pub fn start(package: &str, name: &str) {
    run_helper_if_asked();
    let package = Path::new(package);
    let mut subject = Subject::near(package, name).unwrap_or_else(|error| give_up(&error));
    subject.proxy_files = State::of_user().ok().map(|it| ProxyFiles::of(&subject.launch, &it));
    let shrinks = std::env::args().any(|flag| flag.starts_with("-minimize_crash"));
    let purpose = if shrinks { Purpose::Shrink } else { Purpose::Fuzz };
    let engine = Engine::start(&subject, purpose).unwrap_or_else(|error| give_up(&error));
    let findings = package.join("artifacts").join(name);
    libfuzzer::install(engine, move |engine, given| {
        given
            .and_then(|given| report(engine, given, &subject, &findings))
            .unwrap_or_else(|error| give_up(&error));
    });
}

pub fn run(input: &[u8]) {
    libfuzzer::run(input);
    libfuzzer::forget_own_coverage();
}

fn report(
    engine: &mut Engine,
    given: Scored,
    subject: &Subject,
    folder: &Path,
) -> Result<(), Error> {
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
            engine.driver.stop();
            std::process::abort();
        }
    }
    Ok(())
}

fn give_up(error: &Error) -> ! {
    error.to_string().lines().for_each(|line| eprintln!("error: {}", printable(line)));
    libfuzzer::leave(if matches!(error, Error::Usage(_)) { 2 } else { 3 })
}
