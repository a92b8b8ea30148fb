//! Asks a server for its usage text, in the sandbox.

use std::time::{Duration, Instant};

use agentsan_sandbox::protocol::Request;
use agentsan_sandbox::session::Transcript;
use agentsan_sandbox::{Sandbox, Session};

use super::launcher::{Launcher, Options};
use crate::error::Error;
use crate::subject::Subject;

const PATIENCE: Duration = Duration::from_secs(6);

/// Empty if it prints none.
pub fn usage_text(subject: &Subject) -> String {
    let ask = || -> Result<String, Error> {
        let options = Options { watch_lookups: false, ..Options::AS_SHIPPED };
        let launcher = Launcher::new(&subject.launch, subject.limits)?;
        let mut program = launcher.server(options);
        program.command.push("--help".into());
        program.env.insert("COLUMNS".into(), "200".into());
        let mut session =
            Session::new(Sandbox::start(launcher.spec(options))?, None, Transcript::default());
        session.tell(&Request::SpawnUnobserved(0, program));
        // One that ignores the flag then ends.
        session.tell(&Request::Finish(0));
        let deadline = Instant::now() + PATIENCE;
        while session.exit_of(0).is_none() && session.wait(deadline)? {}
        Ok(session.sink.take_output())
    };
    ask().ok().filter(|text| text.to_lowercase().contains("usage")).unwrap_or_default()
}
