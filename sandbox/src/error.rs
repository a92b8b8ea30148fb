//! Why a sandbox could not be built or kept.

use std::fmt::Display;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the sandbox failed: {0}\n`agentsan doctor` checks what this machine allows; see docs/troubleshooting.md#no-sandbox"
    )]
    Failed(String),
    #[error("lost the sandbox's supervisor: {0}")]
    Channel(#[from] io::Error),
    #[error("the VM back end can't be used: {0}")]
    NoMachine(String),
}

/// Says what was under way when an OS error came.
pub trait During<T> {
    fn during(self, what: impl Display) -> io::Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, what: impl Display) -> io::Result<T> {
        self.map_err(|error| {
            let error = error.into();
            io::Error::new(error.kind(), format!("could not {what}: {error}"))
        })
    }
}

/// Turns the return value of a libc call into a result.
pub fn checked(returned: impl Into<i64>) -> io::Result<i64> {
    match returned.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
