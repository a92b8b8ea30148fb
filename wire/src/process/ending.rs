//! How a server's process ends, or fails to start.

use std::ffi::OsString;
use std::io;
use std::process::ExitStatus;

#[derive(Debug, thiserror::Error)]
#[error("could not start `{}`: {cause} (see docs/troubleshooting.md#proxy-start)", program.display())]
pub struct NotStarted {
    pub(super) program: OsString,
    pub(super) cause: io::Error,
}

/// As shells give it: 128 plus the signal, for a process that one ended.
pub(super) fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
}

/// Starts listening for the signals that ask a program to end; the future waits for one.
pub fn stop_request() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut hangup = signal(SignalKind::hangup())?;
        Ok(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                _ = hangup.recv() => {}
            }
        })
    }
    #[cfg(windows)]
    {
        let mut interrupt = tokio::signal::windows::ctrl_c()?;
        Ok(async move {
            interrupt.recv().await;
        })
    }
}
