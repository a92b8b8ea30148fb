//! The exit codes, which scripts rely on.

use std::process::ExitCode;

use agentsan_evidence::text::printable;

/// Why a command gave up.
pub struct Failure {
    code: u8,
    cause: anyhow::Error,
}

impl Failure {
    /// Wrong usage or config: exit 2.
    pub fn usage(cause: impl Into<anyhow::Error>) -> Self {
        Self { code: 2, cause: cause.into() }
    }

    /// The job could not be done: exit 3.
    pub fn unable(cause: impl Into<anyhow::Error>) -> Self {
        Self { code: 3, cause: cause.into() }
    }

    pub fn report(self) -> ExitCode {
        // A cause may quote a server's output.
        let lines: Vec<_> = format!("{:#}", self.cause).lines().map(printable).collect();
        eprintln!("error: {}", lines.join("\n"));
        ExitCode::from(self.code)
    }
}
