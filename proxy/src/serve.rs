//! Joins the client's side to the server's, and runs until one of them ends.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;

use agentsan_sanitizers::{BadGlob, LiveContext};
use agentsan_wire::http::{self, Listener, Request, Sessions};
use agentsan_wire::pipe::Pipe;
use agentsan_wire::process::{NotStarted, stop_request};
use agentsan_wire::stdio;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{LocalSet, spawn_local};

use crate::guard::Guard;
use crate::learning::Learner;
use crate::proofs::Proofs;
use crate::reverse::Reverse;
use crate::review::Reviewer;
use crate::upstream::{Upstream, schemas};
use crate::{Server, Settings};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Policy(#[from] BadGlob),
    #[error(transparent)]
    Start(#[from] NotStarted),
    #[error(transparent)]
    Remote(#[from] http::Error),
    #[error("can't listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    System(#[from] io::Error),
}

/// Runs the proxy to its end, and gives the exit code.
pub fn run(settings: Settings) -> Result<u8, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = LocalSet::new().block_on(&runtime, serve(settings));
    // A read from a terminal can't be cancelled, and must not keep us.
    runtime.shutdown_background();
    outcome
}

async fn serve(settings: Settings) -> Result<u8, Error> {
    let Settings {
        name,
        server,
        listen,
        blocks,
        policy,
        limits,
        state,
        log,
        lock,
        package,
        learning,
    } = settings;
    let mut context = LiveContext::new(&policy)?;
    if let Server::Command { program, arguments, .. } = &server {
        context.set_command(&std::iter::once(program).chain(arguments).collect::<Vec<_>>());
    }
    let upstream = Upstream::new(server, &state, limits)?;
    let reviewer = Reviewer { server: name, policy, limits, state };
    let proofs = Proofs::new(lock, package, context.folders());
    let learner = learning.map(|learning| Learner::start(learning, context.folders()));
    let guard = Rc::new(Guard::new(reviewer, context, log, blocks, proofs, learner));
    // In a task of its own, or every message would poll each signal again.
    let stop = spawn_local(stop_request()?);
    let stop = async { drop(stop.await) };
    let code = match listen {
        Some(address) => serve_http(address, &guard, upstream, stop).await?,
        None => {
            let connection = upstream.connect(&guard)?;
            let (client, _restores_stdio) = stdio::open(limits.message_bytes)?;
            connection.serve(&guard, client, stop).await
        }
    };
    guard.finish_reviews().await;
    guard.finish_learning();
    Ok(code)
}

async fn serve_http(
    address: SocketAddr,
    guard: &Rc<Guard>,
    upstream: Upstream,
    stop: impl Future<Output = ()>,
) -> Result<u8, Error> {
    let limit = guard.limits.message_bytes;
    let listener = Listener::bind(address, "/mcp", limit).await;
    let listener = listener.map_err(|cause| Error::Listen { address, cause })?;
    if !address.ip().is_loopback() {
        tracing::warn!("whoever can reach {address} can use the server: agentsan asks no password");
    }
    let reverse = match &upstream {
        Upstream::Remote(endpoint) => Some(Reverse::new(Rc::clone(guard), Rc::clone(endpoint))),
        Upstream::Command(_) => None,
    };
    // Every connection to the server holds a receiver until it has ended.
    let (stopping, stopped) = watch::channel(());
    let (failure, mut failed) = mpsc::channel(1);
    let first = reverse.is_none().then(|| start_early(guard, &upstream, &stopped, failure));
    let first = RefCell::new(first.transpose()?);
    let connect = {
        let (guard, stopping) = (Rc::clone(guard), stopping.clone());
        move || {
            let (near, far) = Pipe::pair(limit);
            let far = match first.take() {
                Some(first) => first.send(far).err(),
                None => Some(far),
            };
            if let Some(far) = far {
                let connection = upstream.connect(&guard).map_err(|error| error.to_string())?;
                let (guard, mut stopped) = (Rc::clone(&guard), stopping.subscribe());
                spawn_local(async move { connection.serve(&guard, far, wait(&mut stopped)).await });
            }
            Ok(near)
        }
    };
    drop(stopped);
    let front = Rc::new((Sessions::new(connect, schemas(guard), limit), reverse, Cell::new(false)));
    let answer = async move |request: Request| {
        let (sessions, reverse, needs_bridge) = &*front;
        if let Some(reverse) = reverse.as_ref().filter(|_| !needs_bridge.get()) {
            match reverse.answer(&request).await {
                Some(response) => return response,
                None => needs_bridge.set(true),
            }
        }
        sessions.answer(&request).await
    };

    tracing::info!("listening on {}", listener.url());
    let code = tokio::select! {
        never = listener.serve(answer) => match never {},
        Some(code) = failed.recv() => code,
        () = stop => 0,
    };
    stopping.send_replace(());
    stopping.closed().await;
    Ok(code)
}

/// Starts the first client's server now, so that a command that can't work ends the proxy with
/// its exit code, rather than failing every client.
fn start_early(
    guard: &Rc<Guard>,
    upstream: &Upstream,
    stopped: &watch::Receiver<()>,
    failure: mpsc::Sender<u8>,
) -> Result<oneshot::Sender<Pipe>, Error> {
    let mut connection = upstream.connect(guard)?;
    let (first, client) = oneshot::channel();
    let (guard, mut stopped) = (Rc::clone(guard), stopped.clone());
    spawn_local(async move {
        tokio::select! {
            Ok(client) = client => drop(connection.serve(&guard, client, wait(&mut stopped)).await),
            code = connection.exited() => drop(failure.send(code).await),
            () = wait(&mut stopped) => drop(connection.stop().await),
        }
    });
    Ok(first)
}

async fn wait(stopped: &mut watch::Receiver<()>) {
    let _ = stopped.changed().await;
}
