//! Why an image could not be made.

use std::io;

use agentsan_evidence::text::printable;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {reason}")]
    Refused { place: String, reason: String },
    #[error("an image needs the `buildah` program (Debian: `apt install buildah`)")]
    NoBuildah,
    #[error("there is no place to keep images ({0}); set XDG_CACHE_HOME to a folder of yours")]
    NoCache(io::Error),
    #[error("could not prepare the image: {}", printable(&.0.to_string()))]
    Files(#[from] io::Error),
    #[error("it was interrupted")]
    Interrupted,
    #[error(transparent)]
    Sandbox(#[from] agentsan_sandbox::Error),
}
