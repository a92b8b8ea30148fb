//! One client's dealings with the server: what it awaits, and what it may be told.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use agentsan_guard::method::LISTEN;
use agentsan_guard::origins::Origins;
use agentsan_guard::reporter::{explanation, unchecked};
use agentsan_sanitizers::LiveContext;
use agentsan_wire::json::{self, Flaw};
use agentsan_wire::message::{INTERNAL_ERROR, Id, Message, Packet, error_reply};

use crate::audit::Tracked;
use crate::confinement::{Appeal, Confined, UnderWay};
use crate::guard::Guard;
use crate::listing::Listing;
use crate::question::Questions;
use crate::sent::{Kind, Sent};

/// A server that answers nothing must not make us grow.
const MOST_AWAITED: usize = 4096;

pub struct Conversation {
    pub guard: Rc<Guard>,
    pub listing: Rc<Listing>,
    pub questions: Rc<Questions>,
    pub context: Rc<RefCell<LiveContext>>,
    pub origins: Rc<Origins>,
    /// The requests that have no answer yet, with those that were checked.
    awaited: RefCell<HashMap<Id, Option<Rc<Tracked>>>>,
    lost_count: Cell<bool>,
    confined: Option<Rc<Confined>>,
}

pub enum Verdict {
    Pass,
    /// The message goes no further. The text, if any, goes to the client in its place.
    Stop(Option<String>),
}

/// The server's data, whose origins are yet to be noted.
pub struct Reply<'a> {
    /// What it answers, if that is known.
    pub call: Option<Rc<Tracked>>,
    /// The text of its `result` or `error`.
    pub outcome: &'a str,
    pub is_error: bool,
}

impl Conversation {
    pub fn new(guard: &Rc<Guard>) -> Self {
        Self {
            guard: Rc::clone(guard),
            listing: Rc::default(),
            questions: Rc::default(),
            context: Rc::new(RefCell::new(guard.context.clone())),
            origins: Rc::clone(&guard.origins),
            awaited: RefCell::default(),
            lost_count: Cell::new(false),
            confined: None,
        }
    }

    /// Where it `is_shared` by callers that can't be told apart, no value is traced.
    pub fn of_listener(guard: &Rc<Guard>, is_shared: bool) -> Self {
        let mut conversation = Self::new(guard);
        if !is_shared {
            conversation.origins = Rc::new(guard.origins.of_one_caller());
        }
        conversation
    }

    pub fn with(self, confined: Option<Rc<Confined>>) -> Self {
        Self { confined, ..self }
    }

    pub fn is_confined(&self) -> bool {
        self.confined.is_some()
    }

    /// Logs what a confined server is denied, until there is something to ask about.
    pub async fn next_appeals(&self) -> Vec<Appeal> {
        let Some(confined) = &self.confined else { return std::future::pending().await };
        loop {
            confined.has_news().await;
            self.log_denials();
            let appeals = confined.take_appeals();
            if !appeals.is_empty() {
                return appeals;
            }
        }
    }

    pub fn log_denials(&self) {
        let under_way = || {
            let awaited = self.awaited.borrow();
            let calls = awaited.iter().filter_map(|(id, call)| Some((id.clone(), call.clone()?)));
            let mut calls: UnderWay = calls.collect();
            calls.sort_by_key(|(_, call)| call.arrived);
            calls
        };
        self.confined
            .iter()
            .for_each(|it| it.log_news(&self.guard, Some(&self.questions), under_way));
    }

    /// `context` has the client's roots.
    pub fn offer_roots(&self, context: &LiveContext) {
        let roots = || context.root_names().into_iter().map(Into::into).collect();
        self.confined.iter().for_each(|confined| confined.offer_roots(&self.guard, roots()));
    }

    /// A confined server loses what it was lent for its calls.
    fn follow_end_of_calls(&self) {
        if let Some(confined) = &self.confined
            && self.awaited.borrow().values().all(Option::is_none)
        {
            confined.end_calls();
        }
    }

    /// The same client on another HTTP exchange, whose ids are its own.
    pub fn on_new_exchange(&self) -> Self {
        Self {
            guard: Rc::clone(&self.guard),
            listing: Rc::clone(&self.listing),
            questions: Rc::clone(&self.questions),
            context: Rc::clone(&self.context),
            origins: Rc::clone(&self.origins),
            awaited: RefCell::default(),
            lost_count: Cell::new(false),
            confined: None,
        }
    }

    pub fn awaits_answers(&self) -> bool {
        self.lost_count.get() || !self.awaited.borrow().is_empty()
    }

    /// Notes a message that is about to go to the server.
    pub fn note(&self, sent: &Sent) {
        self.log_denials();
        let mut awaited = self.awaited.borrow_mut();
        for item in &sent.items {
            let call = match &item.kind {
                // Its answer comes only when the stream ends.
                Kind::Checked(call) if call.method == LISTEN => continue,
                Kind::Checked(call) => {
                    self.confined
                        .as_ref()
                        .inspect(|confined| confined.begin_call(&self.guard, call));
                    Some(Rc::clone(call))
                }
                Kind::Cancellation(id) => {
                    awaited.remove(id);
                    None
                }
                Kind::Answer(Some(roots)) => {
                    self.context.borrow_mut().set_client_roots(roots);
                    self.offer_roots(&self.context.borrow());
                    None
                }
                Kind::Greeting { shows_forms, client } => {
                    self.guard.name_client(client);
                    self.questions.are_supported.set(*shows_forms);
                    self.listing.begin_afresh();
                    None
                }
                Kind::Answer(None) | Kind::Decision(..) | Kind::Other => None,
            };
            let Some(id) = &item.id else { continue };
            if let Some((timeline, call)) = self.guard.timeline.as_ref().zip(call.as_ref()) {
                timeline.called(call);
            }
            if awaited.len() < MOST_AWAITED {
                awaited.insert(id.clone(), call);
            } else {
                self.lost_count.set(true);
            }
        }
        drop(awaited);
        if sent.items.iter().any(|item| matches!(item.kind, Kind::Cancellation(_))) {
            self.follow_end_of_calls();
        }
    }

    /// Learns from what the server sent, and adds to the `replies` that are to be noted.
    pub async fn receive<'a>(&self, packet: &Packet<'a>, replies: &mut Vec<Reply<'a>>) -> Verdict {
        // While the call that caused them is still awaited.
        self.log_denials();
        let mut edits = Vec::new();
        let (mut is_data, mut has_tools, mut tool) = (false, false, String::new());
        for message in &packet.messages {
            if message.is("notifications/tools/list_changed") {
                self.listing.note_change();
            }
            message.result.inspect(|result| self.guard.note_version(result));
            let asked = message.answered_id().and_then(|id| self.awaited.borrow_mut().remove(&id));
            let call = asked.flatten();
            is_data = call.is_some();
            if let Some(confined) = &self.confined {
                confined.receive(&self.guard, message, call.as_deref(), &mut edits);
            }
            if let Some(call) = &call {
                self.note_answer(call, message);
                self.follow_end_of_calls();
            }
            // A list is known by its shape: its request may have come on another exchange, and
            // clients are lax about ids.
            let unasked = message.result.filter(|_| !is_data);
            if self.guard.screen(unasked.unwrap_or_default(), &mut edits).await {
                has_tools = true;
            } else {
                let outcome = message.result.or(message.error);
                let asked = call.as_ref().map(|call| &***call);
                // A result that no awaited call explains may be a task's, or on a resumed stream.
                let is_a_tools = |it: &&str| is_data || json::at(it, &["content"]).is_some();
                replies.extend(outcome.filter(is_a_tools).map(|outcome| Reply {
                    call: call.clone(),
                    outcome,
                    is_error: message.result.is_none(),
                }));
                tool = asked.and_then(|it| it.params["name"].as_str()).unwrap_or_default().into();
                let succeeded = call.as_ref().filter(|_| message.result.is_some());
                let succeeded = succeeded.map(|call| &***call);
                outcome.inspect(|outcome| self.guard.observe_reply(succeeded, outcome));
            }
        }
        if let Some(refusal) = self.refuse_unreadable(packet, is_data) {
            return refusal;
        }
        let edited = (!edits.is_empty()).then(|| json::splice(packet.text, edits));
        // A definition is judged and pinned as it is.
        let text = Some(edited.as_deref().unwrap_or(packet.text)).filter(|_| !has_tools);
        let cleaned = text.and_then(|text| self.guard.clean(&tool, text));
        cleaned.or(edited).map_or(Verdict::Pass, |text| Verdict::Stop(Some(text)))
    }

    /// An answer that we can't read could be a list of tools. A banner is no answer, and odd JSON
    /// in a tool's own output is between the server and the client.
    fn refuse_unreadable(&self, packet: &Packet, is_data: bool) -> Option<Verdict> {
        let id = packet.single().and_then(Message::answered_id);
        let flaw = packet.flaw.as_ref().filter(|flaw| match flaw {
            Flaw::TooLarge(_) | Flaw::TooDense(_) => true,
            Flaw::NotUtf8 => false,
            _ => id.is_some() && !is_data,
        })?;
        let violations = self.guard.reporter.report(vec![unchecked("", "reply", flaw)]);
        let error = |id: Id| error_reply(id.as_json(), INTERNAL_ERROR, &explanation(&violations));
        (!violations.is_empty()).then(|| Verdict::Stop(id.map(error)))
    }

    fn note_answer(&self, call: &Tracked, reply: &Message) {
        call.note_answer(reply);
        self.guard.timeline.as_ref().inspect(|timeline| timeline.answered(call, reply));
        let approved = call.approved.take();
        let kind = reply
            .result
            .filter(|_| !approved.is_empty())
            .and_then(|it| json::at(it, &["resultType"]));
        if kind == Some("\"input_required\"") {
            self.guard.retries.keep_approval(call, approved);
        }
    }
}
