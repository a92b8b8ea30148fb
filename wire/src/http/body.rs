//! The body of a response: whole, or streamed as it comes.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use tokio::sync::mpsc;

/// An error cuts the connection, so that the client knows that the stream broke.
pub type BodySender = mpsc::Sender<io::Result<Bytes>>;

pub enum Body {
    Whole(Bytes),
    Streamed(mpsc::Receiver<io::Result<Bytes>>),
}

impl Body {
    pub fn empty() -> Self {
        Self::Whole(Bytes::new())
    }

    /// The sender closes when the client goes away.
    pub fn channel() -> (BodySender, Self) {
        let (sender, receiver) = mpsc::channel(4);
        (sender, Self::Streamed(receiver))
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let chunk = match self.get_mut() {
            Self::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Self::Whole(bytes) => Poll::Ready(Some(Ok(std::mem::take(bytes)))),
            Self::Streamed(receiver) => receiver.poll_recv(context),
        };
        chunk.map_ok(Frame::data)
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Streamed(_) => SizeHint::new(),
        }
    }
}
