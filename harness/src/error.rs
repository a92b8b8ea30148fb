//! Why a scan could not do its job. What a server does wrong is a finding, not an error.

use agentsan_evidence::Event;

#[derive(Debug)]
pub struct FailedStart {
    pub message: String,
    pub stderr: String,
    pub events: Vec<Event>,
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
    Store(#[from] agentsan_seedbank::Error),
    #[error("the fuzzer's worker failed: {0}")]
    Worker(String),
}
