//! Why a scan could not do its job. What a server does wrong is a finding, not an error.

use agentsan_evidence::Event;

use crate::start_problem::StartProblem;

#[derive(Debug)]
pub struct FailedStart {
    pub message: String,
    pub stderr: String,
    pub events: Vec<Event>,
}

impl FailedStart {
    pub fn problem(&self) -> StartProblem {
        // A library that no longer allows what the server does with it fails only at a request.
        let is_broken = self.message.lines().next().is_some_and(|it| it.contains("HTTP 500"));
        if is_broken { StartProblem::Dependency } else { StartProblem::of(&self.stderr) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user asked for something that can't work.
    #[error("{0}")]
    Usage(String),
    /// The server did not get as far as listing something to call.
    #[error("{0}")]
    Start(String),
    /// The same, with what it had done by then.
    #[error("{}", .0.message)]
    Failed(Box<FailedStart>),
    #[error("the finding was not retested: {0}")]
    NotRetested(String),
    #[error("the scan was interrupted")]
    Interrupted,
    #[error(transparent)]
    Sandbox(#[from] agentsan_sandbox::Error),
    #[error(transparent)]
    Store(#[from] agentsan_state::Error),
    #[error("the fuzzer's worker failed: {0}")]
    Worker(String),
}
