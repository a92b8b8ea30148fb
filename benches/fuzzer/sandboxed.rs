//! Runs the plain client where a scan runs its server.

use std::time::Duration;

use agentsan_evidence::world::Planted;
use agentsan_harness::launch::{Launcher, Options};
use agentsan_harness::{Error, Subject};
use agentsan_sandbox::protocol::Request;
use agentsan_sandbox::session::Transcript;
use agentsan_sandbox::{OWN_PROGRAM, Sandbox, Session};

/// Where [`run_client`] puts the calls.
pub const CALLS_FILE: &str = "/.sandbox/calls";

/// Runs this program in the subject's sandbox, unobserved, with `role` and the server's command as
/// its arguments. The calls hold probes, so even a plain client must send them in there.
/// Gives what it printed.
pub fn run_client(subject: &Subject, role: &str, calls: String) -> Result<String, Error> {
    let launcher = Launcher::new(&subject.launch, subject.limits)?;
    let options = Options { coverage: false, watch_lookups: false };
    let (mut spec, mut client) = (launcher.spec(options), launcher.server(options));
    spec.unobserved = true;
    spec.planted.push(Planted::text(CALLS_FILE, calls));
    client.command.splice(..0, [OWN_PROGRAM.to_owned(), role.to_owned()]);

    let mut session = Session::new(Sandbox::start(spec)?, None, Transcript::default());
    let mut printed = String::new();
    for program in launcher.setup.into_iter().chain([client]) {
        let status = session.run(Request::Spawn, program, Duration::from_secs(600))?;
        printed = session.sink.take_output();
        if status != Some(0) {
            return Err(Error::Start(printed));
        }
    }
    Ok(printed)
}
