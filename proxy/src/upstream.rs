//! The server's side, of either kind, as something to connect to and to stop.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use agentsan_evidence::Limits;
use agentsan_sanitizers::reply::Cleaner;
use agentsan_state::State;
use agentsan_wire::http::{Endpoint, Remote, Schemas};
use agentsan_wire::pipe::Pipe;
use agentsan_wire::process::{Launch, Process};

use crate::confinement::{Confined, Confinement};
use crate::conversation::Conversation;
use crate::error::Error;
use crate::guard::Guard;
use crate::relay::relay;
use crate::settings::Server;

/// The exit code for "could not do the job", for a remote server, which has none of its own.
const UNREACHABLE: u8 = 3;

pub enum Upstream {
    Command(Launch, Option<Box<Confinement>>),
    Remote(Rc<Endpoint>),
}

pub struct Connection {
    pipe: Pipe,
    server: Running,
    confined: Option<Rc<Confined>>,
}

enum Running {
    Process(Process),
    Remote(Remote),
}

pub fn schemas(guard: &Rc<Guard>) -> Schemas {
    let guard = Rc::clone(guard);
    Rc::new(move |tool| guard.input_schema(tool))
}

impl Upstream {
    pub fn new(
        name: &str,
        server: Server,
        confinement: Option<Confinement>,
        state: &State,
        limits: Limits,
        cleaner: &Rc<RefCell<Cleaner>>,
    ) -> Result<Self, Error> {
        Ok(match server {
            Server::Command { program, arguments, env } => {
                Self::Command(Launch { program, arguments, env }, confinement.map(Box::new))
            }
            Server::Url(remote) => Self::Remote(Rc::new(remote.endpoint(
                name,
                state,
                limits,
                Some(Rc::clone(cleaner)),
            )?)),
        })
    }

    pub fn connect(&self, guard: &Rc<Guard>) -> Result<Connection, Error> {
        Ok(match self {
            Self::Command(launch, Some(confinement)) => {
                let (pipe, process, confined) = confinement.start(launch, guard)?;
                Connection {
                    pipe,
                    server: Running::Process(process),
                    confined: Some(Rc::new(confined)),
                }
            }
            Self::Command(launch, None) => {
                let (pipe, process) = launch.start(guard.limits.message_bytes)?;
                Connection { pipe, server: Running::Process(process), confined: None }
            }
            Self::Remote(endpoint) => {
                let (pipe, remote) = Remote::start(endpoint, schemas(guard));
                Connection { pipe, server: Running::Remote(remote), confined: None }
            }
        })
    }
}

impl Connection {
    /// Relays for `client` to the end, stops the server, and gives its exit code.
    pub async fn serve(
        self,
        conversation: Conversation,
        client: Pipe,
        stop: impl Future<Output = ()>,
    ) -> u8 {
        let is_remote = matches!(self.server, Running::Remote(_));
        let guard = &Rc::clone(&conversation.guard);
        let conversation = conversation.with(self.confined.clone());
        let grace = relay(conversation, client, self.pipe, is_remote, stop).await;
        let code = self.server.stop(grace).await;
        self.confined.inspect(|confined| confined.conclude(guard, code));
        code
    }

    /// Waits for a server that has no client yet to exit. Safe to cancel.
    pub async fn exited(&mut self) -> u8 {
        match &mut self.server {
            Running::Process(process) => process.exited().await,
            Running::Remote(_) => std::future::pending().await,
        }
    }

    pub async fn stop(self) -> u8 {
        self.server.stop(Duration::ZERO).await
    }
}

impl Running {
    async fn stop(self, grace: Duration) -> u8 {
        match self {
            Self::Process(process) => process.stop(grace).await,
            Self::Remote(remote) => match remote.stop().await {
                true => 0,
                false => UNREACHABLE,
            },
        }
    }
}
