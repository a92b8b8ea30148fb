//! Why a remote server could not be used.

use crate::json::Flaw;
use crate::sse::EventTooLarge;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the connection to the server failed: {0} (see docs/troubleshooting.md#remote-server)")]
    Connection(String),
    #[error("could not sign in to the server: {0}")]
    SignIn(String),
    #[error("refused the server's reply: {0}")]
    Reply(#[from] Flaw),
    #[error("refused the server's reply: {0}")]
    Event(#[from] EventTooLarge),
    #[error("the server {0}")]
    Server(String),
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        // A URL may hold a key.
        Self::Connection(with_causes(&error.without_url()))
    }
}

pub(super) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
