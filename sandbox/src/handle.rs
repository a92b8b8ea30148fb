//! The outside of a sandbox.

use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use agentsan_evidence::text::{clipped, printable};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{SendFlags, send};
use serde::Serialize;

use crate::error::{During, Error};
use crate::protocol::{Decoder, Report, Request, Spec, encode};

pub(crate) const BUILD_TIME: Duration = Duration::from_secs(30);

/// Everything inside ends when this is dropped, or when this process dies.
pub struct Sandbox {
    supervisor: Child,
    pub(crate) channel: UnixStream,
    decoder: Decoder,
    outgoing: Vec<u8>,
}

impl Sandbox {
    pub fn start(spec: Spec) -> Result<Self, Error> {
        let first = Request::Build(Box::new(spec));
        Self::launch(crate::roles::SUPERVISE, &first, Stdio::null(), Stdio::inherit())?
            .ready(BUILD_TIME)
    }

    /// Starts this program in a helper's role, with the channel as its stdin.
    pub(crate) fn launch(
        role: &str,
        first: &impl Serialize,
        stdout: Stdio,
        stderr: Stdio,
    ) -> Result<Self, Error> {
        let (channel, inside) = UnixStream::pair()?;
        let supervisor = Command::new(std::env::current_exe()?)
            .arg(role)
            .env_clear()
            .stdin(OwnedFd::from(inside))
            .stdout(stdout)
            .stderr(stderr)
            // Ctrl-C is for our caller, which may want to finish its report.
            .process_group(0)
            .spawn()
            .during("start the supervisor")?;
        let mut sandbox =
            Self { supervisor, channel, decoder: Decoder::new(), outgoing: Vec::new() };
        encode(&mut sandbox.outgoing, first, &[])?;
        Ok(sandbox)
    }

    pub(crate) fn ready(mut self, patience: Duration) -> Result<Self, Error> {
        match self.receive(Instant::now() + patience)? {
            Some((Report::Done, _)) => Ok(self),
            _ => Err(Error::Failed("the supervisor did not answer".into())),
        }
    }

    /// Queues a request. It goes out with the next [`Self::receive`] that has to wait.
    pub(crate) fn send(&mut self, request: &Request, bytes: &[u8]) -> io::Result<()> {
        encode(&mut self.outgoing, request, bytes)
    }

    /// The next report and its bytes, or `None` at the deadline, even if the inside has stopped
    /// reading.
    pub(crate) fn receive(
        &mut self,
        deadline: Instant,
    ) -> Result<Option<(Report, Vec<u8>)>, Error> {
        loop {
            match self.decoder.next()? {
                Some((Report::Failed(cause), _)) => return Err(Error::Failed(tamed(&cause))),
                Some(frame) => return Ok(Some(frame)),
                None => {}
            }
            self.send_what_fits()?;
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(None);
            };
            let left = Timespec::try_from(left).map_err(io::Error::other)?;
            let mut wanted = PollFlags::IN;
            wanted.set(PollFlags::OUT, !self.outgoing.is_empty());
            let mut watched = [PollFd::new(&self.channel, wanted)];
            match poll(&mut watched, Some(&left)) {
                Ok(0) | Err(Errno::INTR) => {}
                Ok(_) if watched[0].revents() == PollFlags::OUT => {}
                Ok(_) => self.decoder.fill(&self.channel)?,
                Err(error) => return Err(io::Error::from(error).into()),
            }
        }
    }

    fn send_what_fits(&mut self) -> io::Result<()> {
        if self.outgoing.is_empty() {
            return Ok(());
        }
        match send(&self.channel, &self.outgoing, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(count) => drop(self.outgoing.drain(..count)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            // The inside has ended, and the reason may still be there to read.
            Err(Errno::PIPE) => self.outgoing.clear(),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

/// A guest chooses these words, and they end up in a terminal.
fn tamed(cause: &str) -> String {
    clipped(cause, 4000).lines().map(printable).collect::<Vec<_>>().join("\n")
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // The supervisor leaves when the channel ends, and the kernel then ends its namespace.
        let _ = self.channel.shutdown(Shutdown::Both);
        let _ = self.supervisor.wait();
    }
}
