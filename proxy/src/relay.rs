//! Moves lines between one client and one server, byte for byte.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use agentsan_guard::reporter::unchecked;
use agentsan_wire::json::Flaw;
use agentsan_wire::lines::{Line, as_line};
use agentsan_wire::message::Packet;
use agentsan_wire::mirror;
use agentsan_wire::outline::Outline;
use agentsan_wire::pipe::{Pipe, Reader, Writer};
use bytes::Bytes;
use serde_json::Value;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::conversation::{Conversation, Verdict};
use crate::guard::Guard;
use crate::judge::Decision;
use crate::listing::is_ours;
use crate::question::{Ending, Question};
use crate::sent::Sent;

/// How long a server that owes nothing may take to exit after its stdin closed.
const EXIT_TIME: Duration = Duration::from_secs(2);
const GLANCE: Duration = Duration::from_millis(100);
/// Past this many lines waiting for a list of tools, the client waits too.
const MOST_WAITING: usize = 256;

/// A line whose check waits for the list of tools, or that must not overtake one that does.
struct Waiting {
    sent: Sent,
    /// `None` once it has gone to the server.
    line: Option<Bytes>,
}

struct Relay {
    conversation: Conversation,
    to_client: Mutex<Option<Writer>>,
    to_server: Mutex<Option<Writer>>,
    /// A header mirrors a tool's arguments, so a call needs its schema even in flag mode.
    mirrors_arguments: bool,
    held_lines: Cell<usize>,
    own_requests_open: Cell<usize>,
    own_answer: RefCell<Option<oneshot::Sender<Bytes>>>,
    server_spoke: Cell<bool>,
    /// A task for each call that waits for the user.
    asking: RefCell<JoinSet<()>>,
}

/// Relays until the server's output ends, the client has finished, or `stop` comes. Gives how
/// much longer the server may take to exit.
pub async fn relay(
    conversation: Conversation,
    client: Pipe,
    server: Pipe,
    mirrors_arguments: bool,
    stop: impl Future<Output = ()>,
) -> Duration {
    let relay = Rc::new(Relay {
        conversation,
        to_client: Mutex::new(Some(client.writer)),
        to_server: Mutex::new(Some(server.writer)),
        mirrors_arguments,
        held_lines: Cell::new(0),
        own_requests_open: Cell::new(0),
        own_answer: RefCell::new(None),
        server_spoke: Cell::new(false),
        asking: RefCell::default(),
    });
    let (queue, mut waiting) = mpsc::channel(MOST_WAITING);
    let mut current = None;
    // In this order, no flood from the server starves the rest, and a yield lets `serve_waiting` run.
    let grace = tokio::select! {
        biased;
        () = stop => Duration::ZERO,
        () = relay.serve_waiting(&mut waiting, &mut current) => Duration::ZERO,
        () = relay.serve_client(client.reader, queue) => Duration::ZERO,
        () = relay.serve_appeals() => Duration::ZERO,
        () = relay.serve_server(server.reader) => EXIT_TIME,
    };
    relay.conversation.log_denials();
    let mut asking = relay.asking.take();
    asking.shutdown().await;
    relay.conversation.questions.abandon();
    // A call that brought its server down is the one that the user most needs to hear of.
    for Waiting { sent, .. } in
        current.into_iter().chain(std::iter::from_fn(|| waiting.try_recv().ok()))
    {
        relay.conversation.judge(&sent);
    }
    grace
}

/// A peer that has stopped reading loses what follows, as it would without us.
async fn write(peer: &Mutex<Option<Writer>>, bytes: &[u8]) {
    write_locked(&mut *peer.lock().await, bytes).await;
}

async fn write_locked(peer: &mut Option<Writer>, bytes: &[u8]) {
    if let Some(writer) = peer
        && writer.write(bytes).await.is_err()
    {
        *peer = None;
    }
}

impl Relay {
    fn guard(&self) -> &Guard {
        &self.conversation.guard
    }

    /// A confined server's grant follows its calls, and its replies may gain a word about a denial.
    fn checks_first(&self) -> bool {
        self.guard().consent.checks_first() || self.conversation.is_confined()
    }

    async fn serve_client(self: &Rc<Self>, mut client: Reader, queue: mpsc::Sender<Waiting>) {
        while let Some(line) = client.next().await {
            // Behind a server that has stopped reading, we would never see the client's end.
            let client_left = async {
                sleep(GLANCE).await;
                while !self.client_is_gone() {
                    sleep(GLANCE).await;
                }
            };
            tokio::select! {
                biased;
                () = self.take_line(line, &mut client, &queue) => {}
                () = client_left => break,
            }
        }
        self.conversation.questions.abandon();
        self.wind_down(queue).await;
    }

    fn client_is_gone(&self) -> bool {
        self.to_client.try_lock().is_ok_and(|client| client.as_ref().is_none_or(Writer::is_unread))
    }

    async fn take_line(
        self: &Rc<Self>,
        line: Line,
        client: &mut Reader,
        queue: &mpsc::Sender<Waiting>,
    ) {
        let limits = self.guard().limits;
        let Line::Whole(line) = line else {
            let outline = self.pass_oversized("request", line, client, &self.to_server).await;
            let packet = Packet::of_outline(&outline, Flaw::TooLarge(limits.message_bytes));
            let sent = Sent::of(&packet, limits.json_depth);
            match self.conversation.judge(&sent) {
                Decision::Stop(refusal) => self.tell(refusal).await,
                _ => self.conversation.note(&sent),
            }
            return;
        };
        let mut sent = Sent::read(&line, limits.json_depth);
        if line.trim_ascii().contains(&b'\r') {
            sent.flaw.get_or_insert(Flaw::CarriageReturn);
        }
        if !self.conversation.takes_answer(&sent) {
            self.dispatch(sent, line, queue).await;
        }
    }

    async fn dispatch(self: &Rc<Self>, sent: Sent, line: Bytes, queue: &mpsc::Sender<Waiting>) {
        let undefined = self.conversation.undefined_call(&sent);
        let must_wait = undefined.is_some_and(|call| {
            self.checks_first()
                || self.mirrors_arguments && mirror::revision(&call.params).is_some()
        });
        // The server may want an answer before it lists anything, so answers never wait.
        if must_wait || self.held_lines.get() > 0 && !sent.is_only_answers() {
            self.held_lines.set(self.held_lines.get() + 1);
            let _ = queue.send(Waiting { sent, line: Some(line) }).await;
        } else if undefined.is_some() {
            self.conversation.note(&sent);
            let _ = queue.send(Waiting { sent, line: None }).await;
            // Lets our request go first, since the call may keep the server busy for long.
            tokio::task::yield_now().await;
            write(&self.to_server, &line).await;
        } else {
            self.forward(sent, line).await;
        }
    }

    async fn forward(self: &Rc<Self>, sent: Sent, line: Bytes) {
        if !self.checks_first() {
            self.send(&sent, &line).await;
            // The checks run while the server works.
            self.conversation.judge(&sent);
            return;
        }
        match self.conversation.judge(&sent) {
            Decision::Pass => self.send(&sent, &line).await,
            Decision::Resume(carried) => self.send(&sent, carried.restore(&line).as_bytes()).await,
            Decision::Stop(refusal) => self.tell(refusal).await,
            Decision::Ask(question) => {
                self.tell(Some(question.request())).await;
                self.wait_aside(Rc::clone(self).hold(*question, sent, line));
            }
        }
    }

    /// Asks about what a confined server needs in the middle of a call. Never returns.
    async fn serve_appeals(self: &Rc<Self>) {
        loop {
            for mut appeal in self.conversation.next_appeals().await {
                self.tell(Some(appeal.question.request())).await;
                let relay = Rc::clone(self);
                self.wait_aside(async move {
                    match relay.ending_of(&mut appeal.question).await {
                        Ending::Answered(answer) => appeal.settle(Some(answer)),
                        _ => appeal.settle(None),
                    }
                });
            }
        }
    }

    fn wait_aside(&self, task: impl Future<Output = ()> + 'static) {
        let mut asking = self.asking.borrow_mut();
        while asking.try_join_next().is_some() {}
        asking.spawn_local(task);
    }

    async fn ending_of(&self, question: &mut Question) -> Ending {
        let ending = question.ending().await;
        if !matches!(ending, Ending::Answered(_)) {
            self.tell(Some(question.withdrawal())).await;
        }
        ending
    }

    async fn hold(self: Rc<Self>, mut question: Question, sent: Sent, line: Bytes) {
        let ending = self.ending_of(&mut question).await;
        match question.settle() {
            None => self.send(&sent, &line).await,
            Some(_) if ending == Ending::Cancelled => {}
            Some(violations) => self.tell(sent.refusal(&[violations])).await,
        }
    }

    async fn send(&self, sent: &Sent, line: &[u8]) {
        self.conversation.note(sent);
        write(&self.to_server, line).await;
    }

    async fn tell(&self, message: Option<String>) {
        if let Some(message) = message {
            write(&self.to_client, &as_line(message.as_bytes())).await;
        }
    }

    /// Never returns. `current` lets the caller judge the line that was cut off.
    async fn serve_waiting(
        self: &Rc<Self>,
        waiting: &mut mpsc::Receiver<Waiting>,
        current: &mut Option<Waiting>,
    ) {
        while let Some(next) = waiting.recv().await {
            let next = &*current.insert(next);
            self.conversation
                .fetch_definitions(&next.sent, async |list| self.ask(list).await)
                .await;
            match current.take() {
                Some(Waiting { sent, line: Some(line) }) => {
                    self.forward(sent, line).await;
                    self.held_lines.set(self.held_lines.get() - 1);
                }
                Some(Waiting { sent, line: None }) => drop(self.conversation.judge(&sent)),
                None => {}
            }
        }
        // A call that the user approved with the client's last line still goes out.
        let mut asking = self.asking.take();
        while asking.join_next().await.is_some() {}
        self.to_server.lock().await.take();
        std::future::pending().await
    }

    async fn ask(&self, request: &Value) -> Option<Bytes> {
        let (sender, answer) = oneshot::channel();
        let mut server = self.to_server.lock().await;
        server.as_ref()?;
        self.own_answer.replace(Some(sender));
        self.own_requests_open.set(self.own_requests_open.get() + 1);
        write_locked(&mut server, format!("{request}\n").as_bytes()).await;
        drop(server);
        answer.await.ok()
    }

    /// After the client's last line: returns once the server has had its chance to answer and exit.
    async fn wind_down(&self, queue: mpsc::Sender<Waiting>) {
        // `serve_waiting` closes the server's stdin when nothing is left to send.
        drop(queue);
        let start = Instant::now();
        let mut quiet = Duration::ZERO;
        while quiet < EXIT_TIME {
            sleep(GLANCE).await;
            // A list that only a check waits for is no reason to keep the end from the server.
            if let (0, Ok(mut server)) = (self.held_lines.get(), self.to_server.try_lock())
                && start.elapsed() > EXIT_TIME / 2
            {
                server.take();
            }
            let is_busy = self.to_client.try_lock().is_err()
                || self.server_spoke.take()
                || self.held_lines.get() > 0
                || self.conversation.awaits_answers();
            quiet = match (self.client_is_gone(), is_busy) {
                // Nobody waits for this server any more, so it gets half the time.
                (true, _) => quiet + 2 * GLANCE,
                (false, true) => Duration::ZERO,
                (false, false) => quiet + GLANCE,
            };
        }
    }

    async fn serve_server(&self, mut server: Reader) {
        while let Some(line) = server.next().await {
            self.server_spoke.set(true);
            let Line::Whole(line) = line else {
                let outline =
                    self.pass_oversized("reply", line, &mut server, &self.to_client).await;
                let flaw = Flaw::TooLarge(self.guard().limits.message_bytes);
                self.take_in(&Packet::of_outline(&outline, flaw), &outline.clone().into(), false)
                    .await;
                continue;
            };
            let may_stop = self.checks_first() || self.own_requests_open.get() > 0;
            if !may_stop {
                write(&self.to_client, &line).await;
            }
            self.take_in(&Packet::read(&line, &mut String::new()), &line, may_stop).await;
        }
        // Lets a listing that was just answered finish its checks.
        tokio::task::yield_now().await;
    }

    /// Takes in a `line` of the server, which the client has not got if it `is_held`.
    async fn take_in(&self, packet: &Packet<'_>, line: &Bytes, is_held: bool) {
        if self.own_requests_open.get() > 0 && packet.single().is_some_and(is_ours) {
            self.own_requests_open.set(self.own_requests_open.get() - 1);
            if let Some(asker) = self.own_answer.take() {
                let _ = asker.send(line.clone());
                // The call that waits for this list is checked before its own answer goes out.
                tokio::task::yield_now().await;
            }
            return;
        }
        let mut replies = Vec::new();
        let verdict = self.conversation.receive(packet, &mut replies).await;
        let delivery = async {
            match verdict {
                Verdict::Pass if is_held => write(&self.to_client, line).await,
                Verdict::Pass => {}
                Verdict::Stop(replacement) => self.tell(replacement).await,
            }
        };
        self.conversation.deliver(replies, delivery).await;
    }

    /// Reads the rest of a line that is past the limit, and gives its outline. Unless it is
    /// blocked, the line streams on to `peer`.
    async fn pass_oversized(
        &self,
        what: &str,
        first: Line,
        source: &mut Reader,
        peer: &Mutex<Option<Writer>>,
    ) -> String {
        let finding = unchecked("", what, &Flaw::TooLarge(self.guard().limits.message_bytes));
        let mut peer = if self.guard().stops(&finding) { None } else { Some(peer.lock().await) };
        let mut outline = Outline::default();
        let mut next = Some(first);
        while let Some(Line::Oversized { piece, last }) = next {
            outline.push(&piece);
            if let Some(peer) = &mut peer {
                write_locked(peer, &piece).await;
            }
            next = if last { None } else { source.next().await };
        }
        outline.finish()
    }
}
