//! Joins the client's side to the server's, and runs until one of them ends.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use agentsan_evidence::text::digest;
use agentsan_guard::agent;
use agentsan_guard::consent::Consent;
use agentsan_guard::origins::{Origins, unrecorded};
use agentsan_sanitizers::LiveContext;
use agentsan_wire::http::{self, Listener, Request, Sessions, StatusCode, header};
use agentsan_wire::pipe::Pipe;
use agentsan_wire::process::stop_request;
use agentsan_wire::stdio;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{LocalSet, spawn_local};

use crate::audit::Audit;
use crate::conversation::Conversation;
use crate::error::Error;
use crate::guard::{Guard, Parts};
use crate::learning::Learner;
use crate::proofs::Proofs;
use crate::reverse::Reverse;
use crate::settings::{Listen, Server, Settings};
use crate::update::notice_of_update;
use crate::upstream::{Upstream, schemas};

/// Runs the proxy to its end, and gives the exit code.
pub fn run(settings: Settings) -> Result<u8, Error> {
    let is_http = matches!(settings.server, Server::Url(_));
    let caller = agent::caller("", &settings.project);
    let audit =
        Audit::start(&settings.audit, &settings.name, is_http, settings.state.calls(), caller)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = LocalSet::new().block_on(&runtime, serve(settings, audit.clone()));
    // A read from a terminal can't be cancelled, and must not keep us.
    runtime.shutdown_background();
    audit.inspect(|audit| audit.finish());
    outcome
}

async fn serve(settings: Settings, audit: Option<Rc<Audit>>) -> Result<u8, Error> {
    let Settings { name, server, listen, policy, limits, state, log, lock, .. } = settings;
    let mut context = LiveContext::new(&policy)?;
    if let Server::Command { program, arguments, .. } = &server {
        context.set_command(&std::iter::once(program).chain(arguments).collect::<Vec<_>>());
    }
    let own_places = settings.configs.iter().map(PathBuf::as_path);
    own_places.chain([state.folder(), log.path(), lock.path()]).for_each(|it| context.protect(it));
    let is_remote = matches!(&server, Server::Url(remote) if !http::is_local_url(&remote.url));
    std::env::current_exe().iter().for_each(|program| context.protect_program(program));
    // A listener's callers may be any number of agents, so each session gets its own.
    let ledger = listen.is_none().then(|| agent::ledger(&state).followed());
    let announcement = ledger.as_ref().map(|ledger| ledger.announce_proxy(&name));
    let cleaner = Rc::new(RefCell::new(server.cleaner()));
    let pin = state.pins().of(&name, &settings.identity);
    let package = settings.package;
    let fixed = package.as_ref().filter(|_| settings.floating.is_none());
    let update = fixed.and_then(|package| notice_of_update(&pin, &package.known));
    let floating = settings.floating.map(|it| (it, state.pins().of(&name, &settings.identity)));
    let upstream = Upstream::new(&name, server, settings.confinement, &state, limits, &cleaner)?;
    let allowed = settings.heeds_allowances.then(|| state.allowed());
    let guard = Rc::new(Guard::new(Parts {
        pin,
        cleaner,
        floating,
        caller: agent::caller("", &settings.project),
        origins: Origins::new(ledger, None, settings.project),
        consent: Consent::new(name, settings.mode, policy, allowed)?,
        fingerprints: state.fingerprints(),
        proofs: Proofs::new(lock, package, context.folders()),
        learner: settings.learning.map(|learning| Learner::start(learning, context.folders())),
        limits,
        context,
        is_remote,
        log,
        audit,
    }));
    let trouble = announcement.as_ref().and_then(|it| it.as_ref().err()).map(unrecorded);
    guard.reporter.report(update.into_iter().chain(trouble).collect());
    guard.prepare();
    // In a task of its own, or every message would poll each signal again.
    let stop = spawn_local(stop_request()?);
    let stop = async { drop(stop.await) };
    let code = match listen {
        Some(listen) => serve_http(listen, &guard, upstream, stop).await?,
        None => {
            let connection = upstream.connect(&guard)?;
            let (client, _restores_stdio) = stdio::open(limits.message_bytes)?;
            connection.serve(Conversation::new(&guard), client, stop).await
        }
    };
    guard.finish_reviews().await;
    guard.finish_learning();
    Ok(code)
}

async fn serve_http(
    Listen { address, token }: Listen,
    guard: &Rc<Guard>,
    upstream: Upstream,
    stop: impl Future<Output = ()>,
) -> Result<u8, Error> {
    let limit = guard.limits.message_bytes;
    let listener = Listener::bind(address, "/mcp", limit).await;
    let listener = listener.map_err(|cause| Error::Listen { address, cause })?;
    if !address.ip().is_loopback() && token.is_none() {
        tracing::warn!("whoever can reach {address} can use the server: agentsan asks no password");
    }
    let reverse = match &upstream {
        Upstream::Remote(endpoint) => {
            Some(Rc::new(Reverse::new(Rc::clone(guard), Rc::clone(endpoint))))
        }
        Upstream::Command(..) => None,
    };
    // Every connection to the server holds a receiver until it has ended.
    let (stopping, stopped) = watch::channel(());
    let (failure, mut failed) = mpsc::channel(1);
    let first = reverse.is_none().then(|| start_early(guard, &upstream, &stopped, failure));
    let first = RefCell::new(first.transpose()?);
    let connect = {
        let (guard, stopping) = (Rc::clone(guard), stopping.clone());
        move |is_shared: bool| {
            let (near, far) = Pipe::pair(limit);
            let client = (Conversation::of_listener(&guard, is_shared), far);
            let client = match first.take() {
                Some(first) => first.send(client).err(),
                None => Some(client),
            };
            if let Some((conversation, far)) = client {
                let connection = upstream.connect(&guard).map_err(|error| error.to_string())?;
                let mut stopped = stopping.subscribe();
                spawn_local(async move {
                    connection.serve(conversation, far, wait(&mut stopped)).await
                });
            }
            Ok(near)
        }
    };
    drop(stopped);
    let front = Rc::new((Sessions::new(connect, schemas(guard), limit), reverse, Cell::new(false)));
    let token = Rc::new(token);
    let answer = async move |mut request: Request| {
        if let Some(token) = &*token
            && !bears(&mut request, token)
        {
            return http::refusal(
                StatusCode::UNAUTHORIZED,
                "send `Authorization: Bearer` with this proxy's token",
            );
        }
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

/// Takes the header out, since it is not the server's. Digests are compared, so that the time
/// taken tells nothing about the token.
fn bears(request: &mut Request, token: &str) -> bool {
    let header = request.headers_mut().remove(header::AUTHORIZATION);
    let given = header.as_ref().and_then(|header| header.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && digest(given.trim().as_bytes()) == digest(token.as_bytes())
    })
}

/// Starts the first client's server now, so that a command that can't work ends the proxy with
/// its exit code, rather than failing every client.
fn start_early(
    guard: &Rc<Guard>,
    upstream: &Upstream,
    stopped: &watch::Receiver<()>,
    failure: mpsc::Sender<u8>,
) -> Result<oneshot::Sender<(Conversation, Pipe)>, Error> {
    let mut connection = upstream.connect(guard)?;
    let (first, client) = oneshot::channel();
    let mut stopped = stopped.clone();
    spawn_local(async move {
        tokio::select! {
            Ok((conversation, client)) = client => {
                connection.serve(conversation, client, wait(&mut stopped)).await;
            }
            code = connection.exited() => drop(failure.send(code).await),
            () = wait(&mut stopped) => drop(connection.stop().await),
        }
    });
    Ok(first)
}

async fn wait(stopped: &mut watch::Receiver<()>) {
    let _ = stopped.changed().await;
}
