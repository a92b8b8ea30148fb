//! Lets a client of our own, which blocks, talk to a remote server. Nothing is checked or changed.

use std::io::{self, Write};
use std::rc::Rc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use agentsan_evidence::Limits;
use agentsan_wire::http::{Endpoint, Remote};
use agentsan_wire::lines::Line;
use agentsan_wire::pipe::Pipe;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::LocalSet;
use tracing::subscriber::NoSubscriber;

use crate::error::Error;
use crate::remote::RemoteServer;

/// Takes lines for the server. Dropping it ends the session.
struct Link(Option<(UnboundedSender<Vec<u8>>, JoinHandle<()>)>);

impl RemoteServer {
    /// `hear` gets each line from the server, until it gives `false`. It never signs in.
    pub fn converse(
        self,
        limits: Limits,
        mut hear: impl FnMut(&[u8]) -> bool + Send + 'static,
    ) -> Result<impl Write + 'static, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (sender, mut said) = unbounded_channel::<Vec<u8>>();
        let (tell, outcome) = std::sync::mpsc::channel();
        let thread = thread::spawn(move || {
            // A failure comes back as a reply, and need not be logged too.
            let _quiet = tracing::subscriber::set_default(NoSubscriber::new());
            LocalSet::new().block_on(&runtime, async {
                let patience = Duration::from_secs(limits.start_seconds);
                let endpoint = match Endpoint::new(
                    self.url,
                    self.headers,
                    None,
                    limits.message_bytes,
                    patience,
                ) {
                    Ok(endpoint) => endpoint,
                    Err(error) => return drop(tell.send(error)),
                };
                drop(tell);
                let (Pipe { mut reader, mut writer }, remote) =
                    Remote::start(&endpoint, Rc::new(|_| serde_json::Value::Null));
                let sending = async {
                    while let Some(line) = said.recv().await
                        && writer.write(&line).await.is_ok()
                    {}
                };
                let hearing = async move {
                    while let Some(Line::Whole(line)) = reader.next().await
                        && hear(&line)
                    {}
                };
                tokio::select! {
                    () = sending => {}
                    () = hearing => {}
                }
                remote.stop().await;
            });
        });
        outcome.recv().map_or(Ok(Link(Some((sender, thread)))), |error| Err(error.into()))
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.as_ref().and_then(|(sender, _)| sender.send(bytes.to_vec()).ok());
        sent.map(|()| bytes.len()).ok_or(io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}
