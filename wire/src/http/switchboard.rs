//! Shares one stdio connection among many HTTP exchanges: each message of the server goes to the
//! exchange that it belongs to.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::json::{self, Flaw};
use crate::lines::{Line, as_line};
use crate::message::{INTERNAL_ERROR, Id, Message, Packet, error_reply};
use crate::outline::Outline;
use crate::pipe::{Pipe, Reader};

const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";
/// Messages that wait for a slow client, or for a stream to open.
const QUEUE: usize = 64;
/// A client that takes nothing for this long loses its stream, so that others can go on.
const STALL: Duration = Duration::from_secs(30);

pub(super) struct Switchboard {
    server: mpsc::Sender<Vec<u8>>,
    /// Unrelated clients share the connection, so their ids may clash.
    is_shared: bool,
    routes: RefCell<HashMap<Id, Route>>,
    standing: RefCell<Option<mpsc::Sender<Bytes>>>,
    backlog: RefCell<VecDeque<Bytes>>,
    serial: Cell<u64>,
    /// A cancelled request may still be answered, so after one no client's id is safe to use.
    renames_all: Cell<bool>,
    last_used: Cell<Instant>,
    is_closed: Cell<bool>,
    tasks: RefCell<JoinSet<()>>,
}

struct Route {
    exchange: mpsc::Sender<Bytes>,
    serial: u64,
    streams: bool,
    token: Option<Id>,
    /// The client's own id and token, where the server was given others.
    own_id: Option<String>,
    own_token: Option<String>,
}

/// The server's messages for one HTTP request. They end after its last answer.
pub(super) struct Exchange {
    pub messages: mpsc::Receiver<Bytes>,
    board: Weak<Switchboard>,
    ids: Vec<(Id, u64)>,
}

impl Switchboard {
    pub fn new(Pipe { reader, mut writer }: Pipe, is_shared: bool, limit: usize) -> Rc<Self> {
        let (server, mut lines) = mpsc::channel::<Vec<u8>>(QUEUE);
        let board = Rc::new(Self {
            server,
            is_shared,
            routes: RefCell::default(),
            standing: RefCell::default(),
            backlog: RefCell::default(),
            serial: Cell::new(0),
            renames_all: Cell::new(false),
            last_used: Cell::new(Instant::now()),
            is_closed: Cell::new(false),
            tasks: RefCell::default(),
        });
        let mut tasks = board.tasks.borrow_mut();
        // In a task of its own, a line is finished even when its client hangs up.
        tasks.spawn_local(async move {
            while let Some(line) = lines.recv().await
                && writer.write(&line).await.is_ok()
            {}
        });
        tasks.spawn_local(Self::take_lines(Rc::downgrade(&board), reader, limit));
        drop(tasks);
        board
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    /// Since when nobody has used or listened to this connection.
    pub fn idle_since(&self) -> Option<Instant> {
        let listens = self.standing.borrow().as_ref().is_some_and(|stream| !stream.is_closed());
        (!listens && self.routes.borrow().is_empty()).then(|| self.last_used.get())
    }

    /// Ends the connection and every stream on it.
    pub fn close(&self) {
        self.is_closed.set(true);
        self.standing.take();
        for (id, route) in self.routes.take() {
            let id = route.own_id.as_deref().unwrap_or(id.as_json());
            let gone = error_reply(id, INTERNAL_ERROR, "agentsan: the server has ended");
            let _ = route.exchange.try_send(gone.into());
        }
        self.tasks.borrow_mut().abort_all();
    }

    /// Sends `body`, which `packet` is the reading of. `streams` says whether the client takes
    /// more than the answer.
    pub async fn post(
        self: &Rc<Self>,
        body: &[u8],
        packet: &Packet<'_>,
        streams: bool,
    ) -> Exchange {
        let (sender, messages) = mpsc::channel(QUEUE + 1);
        let mut exchange = Exchange { messages, board: Rc::downgrade(self), ids: Vec::new() };
        let mut edits = Vec::new();
        self.last_used.set(Instant::now());
        for message in &packet.messages {
            if let Some(id) = message.cancelled_id() {
                self.routes.borrow_mut().remove(&id);
            }
            if message.request_id().is_some() {
                exchange.ids.push(self.add_route(message, sender.clone(), streams, &mut edits));
            }
        }
        if streams && !exchange.ids.is_empty() {
            self.hand_over_backlog(&sender);
        }
        let line = match edits.is_empty() {
            true => as_line(body),
            false => as_line(json::splice(packet.text, edits).as_bytes()),
        };
        if self.server.send(line).await.is_err() {
            self.close();
        }
        exchange
    }

    fn add_route<'a>(
        &self,
        request: &Message<'a>,
        exchange: mpsc::Sender<Bytes>,
        streams: bool,
        edits: &mut Vec<(&'a str, String)>,
    ) -> (Id, u64) {
        let serial = self.serial.replace(self.serial.get() + 1);
        let mut routes = self.routes.borrow_mut();
        let mut distinct = |own: &'a str, is_taken: &dyn Fn(&Id) -> bool| {
            let name = Id::from_json(own);
            let looks_renamed = own.starts_with("\"shared-");
            if !self.is_shared || !(self.renames_all.get() || looks_renamed || is_taken(&name)) {
                return (name, None);
            }
            let name = Id::from_json(&format!("\"shared-{serial}\""));
            edits.push((own, name.to_string()));
            (name, Some(own.to_owned()))
        };
        let (id, own_id) = distinct(request.id.unwrap_or_default(), &|id| routes.contains_key(id));
        let is_taken =
            |token: &Id| routes.values().any(|route| route.token.as_ref() == Some(token));
        let (token, own_token) =
            request.param(&["_meta", "progressToken"]).map(|own| distinct(own, &is_taken)).unzip();
        let own_token = own_token.flatten();
        routes.insert(id.clone(), Route { exchange, serial, streams, token, own_id, own_token });
        (id, serial)
    }

    /// Opens the stream for messages that belong to no request, in place of an earlier one.
    pub fn listen(&self) -> Exchange {
        let (sender, messages) = mpsc::channel(QUEUE);
        self.hand_over_backlog(&sender);
        self.standing.replace(Some(sender));
        Exchange { messages, board: Weak::new(), ids: Vec::new() }
    }

    fn hand_over_backlog(&self, stream: &mpsc::Sender<Bytes>) {
        for message in self.backlog.take() {
            let _ = stream.try_send(message);
        }
    }

    async fn take_lines(board: Weak<Self>, mut reader: Reader, limit: usize) {
        let mut outline = Outline::default();
        while let Some(line) = reader.next().await {
            let line = match line {
                Line::Whole(line) => line.slice_ref(line.trim_ascii()),
                Line::Oversized { piece, last } => {
                    outline.push(&piece);
                    let outline =
                        if last { std::mem::take(&mut outline).finish() } else { continue };
                    let packet = Packet::of_outline(&outline, Flaw::TooLarge(limit));
                    let Some(id) = packet.single().and_then(Message::answered_id) else { continue };
                    refused_reply(id.as_json(), &Flaw::TooLarge(limit))
                }
            };
            let Some(routed) = board.upgrade().map(|board| board.route(line)) else { return };
            if let Some((stream, message)) = routed
                && stream.send_timeout(message, STALL).await.is_err()
                && let Some(board) = board.upgrade()
            {
                board.standing.borrow_mut().take_if(|standing| standing.same_channel(&stream));
                board.routes.borrow_mut().retain(|_, route| !route.exchange.same_channel(&stream));
            }
        }
        board.upgrade().inspect(|board| board.close());
    }

    fn route(&self, line: Bytes) -> Option<(mpsc::Sender<Bytes>, Bytes)> {
        let mut spare = String::new();
        let packet = Packet::read(&line, &mut spare);
        let mut edits = Vec::new();
        let mut stream = None;
        let mut asks_or_tells = false;
        for message in &packet.messages {
            asks_or_tells |= message.method.is_some();
            let found = match message.answered_id() {
                Some(id) => self.settle(&id, message, &mut edits),
                None if message.method.is_some() => self.stream_for(message, &mut edits),
                None => None,
            };
            stream = stream.or(found);
        }
        let message = match (&packet.flaw, edits.last()) {
            (_, None) => line.clone(),
            (Some(flaw), Some((_, id))) if packet.is_outline => refused_reply(id, flaw),
            _ => json::splice(packet.text, edits).into(),
        };
        if stream.is_none() && asks_or_tells && !self.is_shared {
            let mut backlog = self.backlog.borrow_mut();
            if backlog.len() == QUEUE {
                backlog.pop_front();
            }
            backlog.push_back(message);
            return None;
        }
        Some((stream?, message))
    }

    fn settle<'a>(
        &self,
        id: &Id,
        answer: &Message<'a>,
        edits: &mut Vec<(&'a str, String)>,
    ) -> Option<mpsc::Sender<Bytes>> {
        let route = self.routes.borrow_mut().remove(id)?;
        if let Some(own_id) = route.own_id {
            let subscription =
                answer.result.and_then(|r| json::at(r, &["_meta", SUBSCRIPTION_KEY]));
            edits.extend(subscription.into_iter().chain(answer.id).map(|at| (at, own_id.clone())));
        }
        self.last_used.set(Instant::now());
        Some(route.exchange)
    }

    /// Stdio doesn't say which request a message belongs to, unless it has a token or is part of
    /// a subscription. The newest request is the best guess.
    fn stream_for<'a>(
        &self,
        message: &Message<'a>,
        edits: &mut Vec<(&'a str, String)>,
    ) -> Option<mpsc::Sender<Bytes>> {
        let routes = self.routes.borrow();
        let mut open = routes.values().filter(|route| route.streams && !route.exchange.is_closed());
        if let Some(id) = message.param(&["_meta", SUBSCRIPTION_KEY]) {
            let route = routes.get(&Id::from_json(id))?;
            edits.extend(route.own_id.clone().map(|own| (id, own)));
            return Some(route.exchange.clone());
        }
        if let Some(token) = message.param(&["progressToken"])
            && let Some(route) = open.clone().find(|r| r.token == Some(Id::from_json(token)))
        {
            edits.extend(route.own_token.clone().map(|own| (token, own)));
            return Some(route.exchange.clone());
        }
        if self.is_shared {
            // A guess could show one client another's data.
            let is_certain = routes.len() == 1 && message.is("notifications/message");
            return open.next().filter(|_| is_certain).map(|route| route.exchange.clone());
        }
        let newest = open.max_by_key(|route| route.serial).map(|route| route.exchange.clone());
        let standing = self.standing.borrow().clone().filter(|stream| !stream.is_closed());
        let method = message.method.as_deref().unwrap_or_default();
        match method.ends_with("/list_changed") || method.ends_with("/updated") {
            true => standing.or(newest),
            false => newest.or(standing),
        }
    }
}

fn refused_reply(id: &str, flaw: &Flaw) -> Bytes {
    error_reply(id, INTERNAL_ERROR, &format!("agentsan refused the server's reply: {flaw}")).into()
}

impl Drop for Exchange {
    /// Without a session, a client cancels by hanging up, and a stdio server must be told.
    fn drop(&mut self) {
        let Some(board) = self.board.upgrade() else { return };
        for (id, serial) in &self.ids {
            let mut routes = board.routes.borrow_mut();
            if routes.get(id).is_none_or(|route| route.serial != *serial) {
                continue;
            }
            routes.remove(id);
            if board.is_shared {
                board.renames_all.set(true);
                let cancel = r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":"#;
                let _ = board.server.try_send(format!("{cancel}{{\"requestId\":{id}}}}}\n").into());
            }
        }
    }
}
