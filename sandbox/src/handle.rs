//! The outside of a sandbox.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::error::{Error, Step};
use crate::protocol::{Decoder, Report, Request, Spec, encode};

const BUILD_TIME: Duration = Duration::from_secs(30);

/// Everything inside ends when this is dropped, or when this process dies.
pub struct Sandbox {
    supervisor: Child,
    channel: UnixStream,
    decoder: Decoder,
    outgoing: Vec<u8>,
}

impl Sandbox {
    pub fn start(spec: Spec) -> Result<Self, Error> {
        let (channel, inside) = UnixStream::pair()?;
        let supervisor = Command::new(std::env::current_exe()?)
            .arg(crate::SUPERVISE)
            .env_clear()
            .stdin(OwnedFd::from(inside))
            .stdout(Stdio::null())
            // Ctrl-C is for our caller, which may want to finish its report.
            .process_group(0)
            .spawn()
            .step("start the supervisor")?;
        let mut sandbox =
            Self { supervisor, channel, decoder: Decoder::new(), outgoing: Vec::new() };
        sandbox.send(&Request::Build(Box::new(spec)), &[])?;
        match sandbox.receive(Instant::now() + BUILD_TIME)? {
            Some((Report::Done, _)) => Ok(sandbox),
            _ => Err(Error::Failed("the supervisor did not answer".into())),
        }
    }

    /// Queues a request. It goes out with the next [`Self::receive`] that has to wait.
    pub fn send(&mut self, request: &Request, bytes: &[u8]) -> Result<(), Error> {
        Ok(encode(&mut self.outgoing, request, bytes)?)
    }

    /// The next report and its bytes, or `None` at the deadline.
    pub fn receive(&mut self, deadline: Instant) -> Result<Option<(Report, Vec<u8>)>, Error> {
        loop {
            match self.decoder.next()? {
                Some((Report::Failed(cause), _)) => return Err(Error::Failed(cause)),
                Some(frame) => return Ok(Some(frame)),
                None => {}
            }
            self.channel.write_all(&self.outgoing)?;
            self.outgoing.clear();
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(None);
            };
            let left = Timespec::try_from(left).map_err(io::Error::other)?;
            match poll(&mut [PollFd::new(&self.channel, PollFlags::IN)], Some(&left)) {
                Ok(0) | Err(Errno::INTR) => {}
                Ok(_) => self.decoder.fill(&self.channel)?,
                Err(error) => return Err(io::Error::from(error).into()),
            }
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // The supervisor leaves when the channel ends, and the kernel then ends its namespace.
        let _ = self.channel.shutdown(Shutdown::Both);
        let _ = self.supervisor.wait();
    }
}
