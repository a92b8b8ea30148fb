//! Tries each thing that a scan needs from this machine.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentsan_evidence::{Action, Limits};
use agentsan_sandbox::Sandbox;
use agentsan_sandbox::protocol::{Program, Spec};
use agentsan_sandbox::view::View;

use crate::Error;
use crate::session::Link;

/// Builds a sandbox, runs a program in it, and checks that the observer saw what it did.
/// Gives the time that the sandbox took to build.
pub fn try_sandbox() -> Result<Duration, Error> {
    const WITNESS: &str = "/tmp/witness";
    let (visible, planted) = View::new().plan();
    let began = Instant::now();
    let sandbox = Sandbox::start(Spec { visible, planted, ..Spec::default() })?;
    let built_in = began.elapsed();

    let mut link = Link::new(sandbox, None, Limits::default().message_bytes);
    let command = ["/bin/sh".into(), "-c".into(), format!(": >{WITNESS}")].into();
    let status = link.run(
        &Program { command, env: [].into(), folder: "/".into() },
        began + Duration::from_secs(30),
    )?;
    if status != Some(0) {
        return Err(Error::Start(format!("/bin/sh did not run in the sandbox: {}", link.stderr())));
    }
    if !link.events.iter().any(|event| event.action == Action::Write && event.resource == WITNESS) {
        return Err(Error::Start(
            "the observer missed a file that was written in the sandbox".into(),
        ));
    }
    Ok(built_in)
}

/// Programs that scans can do without: the name, where it is, and what it is for.
pub fn optional_programs() -> [(&'static str, Option<PathBuf>, &'static str); 4] {
    [
        ("git", "gives the sample workspace a history"),
        ("node", "runs Node servers; coverage of ES modules needs 20.6 or later"),
        ("python3", "runs Python servers; coverage needs 3.10 or later"),
        ("cargo-fuzz", "runs fuzz targets; `cargo install cargo-fuzz`"),
    ]
    .map(|(name, purpose)| (name, which::which(name).ok(), purpose))
}
