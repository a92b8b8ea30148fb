//! This process's stdin and stdout as a pipe.
//!
//! tokio's own hand every read and write to another thread, which costs more than all the checks.
//! So pipes and sockets, which is what clients give us, are polled directly.

use crate::pipe::{Pipe, Reader, Writer};

#[cfg(unix)]
pub fn open(limit: usize) -> std::io::Result<(Pipe, impl Sized)> {
    use std::io::{stderr, stdin, stdout};
    use std::os::fd::{AsFd, BorrowedFd};

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
    use tokio::net::unix::pipe::{Receiver, Sender};

    /// Whoever shares these streams, such as a shell, expects them to block again afterwards.
    struct Restore([OFlags; 2]);

    impl Drop for Restore {
        fn drop(&mut self) {
            let _ = (fcntl_setfl(stdin(), self.0[0]), fcntl_setfl(stdout(), self.0[1]));
        }
    }

    let restore = Restore([fcntl_getfl(stdin())?, fcntl_getfl(stdout())?]);
    let errors = fstat(stderr())?;
    let polled = |stream: BorrowedFd| -> std::io::Result<_> {
        let stat = fstat(stream)?;
        let kind = FileType::from_raw_mode(stat.st_mode);
        // The server inherits stderr, and expects it to block.
        let is_stderr = (stat.st_dev, stat.st_ino) == (errors.st_dev, errors.st_ino);
        if is_stderr || !matches!(kind, FileType::Fifo | FileType::Socket) {
            return Ok(None);
        }
        fcntl_setfl(stream, fcntl_getfl(stream)? | OFlags::NONBLOCK)?;
        stream.try_clone_to_owned().map(Some)
    };
    let reader = match polled(stdin().as_fd())? {
        Some(stream) => Reader::new(Receiver::from_owned_fd_unchecked(stream)?, limit),
        None => Reader::new(tokio::io::stdin(), limit),
    };
    let writer = match polled(stdout().as_fd())? {
        Some(stream) => Writer::new(Sender::from_owned_fd_unchecked(stream)?),
        None => Writer::new(tokio::io::stdout()),
    };
    let writer = writer.with_probe(|| {
        let stdout = stdout();
        let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
        poll(&mut watched, Some(&Timespec::default())).is_ok()
            && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    });
    Ok((Pipe { reader, writer }, restore))
}

#[cfg(not(unix))]
pub fn open(limit: usize) -> std::io::Result<(Pipe, impl Sized)> {
    let (reader, writer) = (tokio::io::stdin(), tokio::io::stdout());
    Ok((Pipe { reader: Reader::new(reader, limit), writer: Writer::new(writer) }, ()))
}
