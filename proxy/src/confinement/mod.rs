//! Starts a server confined, tells its monitor of each call, and passes on what it is denied.

mod calls;
mod denial;
mod messenger;

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Arc, mpsc};

use agentsan_confinement::{Monitor, Referee, Reply, Terms, takes_paths};
use agentsan_evidence::Finding;
use agentsan_evidence::confinement::{Denial, DenialKind, Need, Usage};
use agentsan_evidence::scan::ScanReport;
use agentsan_guard::consent::Standing;
use agentsan_sanitizers::message::WITHHELD;
use agentsan_state::{Action, Allowance, Store};
use agentsan_wire::client::CAPABILITIES_KEY;
use agentsan_wire::message::{Id, Message};
use agentsan_wire::pipe::Pipe;
use agentsan_wire::process::{Launch, Process};
use agentsan_wire::{json, mirror};
use tokio::sync::Notify;

use crate::audit::Tracked;
use crate::error::Error;
use crate::form::{self, Answer};
use crate::guard::Guard;
use crate::question::{Question, Questions};
use messenger::{Messenger, News};

const MOST_WITHHELD_SHOWN: usize = 20;

pub struct Confinement {
    /// Less the allowances, which are read at each start.
    pub terms: Terms,
    pub store: Store,
}

/// One start of the server.
pub struct Confined {
    monitor: Monitor,
    news: mpsc::Receiver<News>,
    bell: Arc<Notify>,
    store: Store,
    /// The release that its profile was learned from.
    learned_from: Option<String>,
    /// `None` until `wrap --confine` has decided it.
    works_on_files: Option<bool>,
    /// The client's roots, while the server's tools are not known.
    offered: RefCell<Vec<PathBuf>>,
    /// A launcher's denials matter only if it fails, and so do the variables that are withheld.
    held_back: RefCell<Vec<Denial>>,
    withheld: RefCell<Vec<String>>,
    appeals: RefCell<Vec<Appeal>>,
    usage: RefCell<Usage>,
    was_called: Cell<bool>,
    has_answered: Cell<bool>,
}

/// A question for which the server waits.
pub struct Appeal {
    pub question: Question,
    /// What the log and the model are told after a no.
    denied: (Finding, String),
    call: Rc<Tracked>,
    reply: mpsc::Sender<Reply>,
}

/// The calls that have no answer yet, the newest last.
pub type UnderWay = Vec<(Id, Rc<Tracked>)>;

impl Confinement {
    pub(crate) fn start(
        &self,
        launch: &Launch,
        guard: &Guard,
    ) -> Result<(Pipe, Process, Confined), Error> {
        let (messenger, news, bell) = Messenger::new(Arc::clone(&guard.consent));
        let terms = Terms { allowed: messenger.allowed(), ..self.terms.clone() };
        let (monitor, ticket) = Monitor::start(terms, Box::new(messenger))?;
        let (pipe, process) =
            launch.start_through(&ticket.arguments, guard.limits.message_bytes)?;
        let (offered, held_back, withheld, appeals, usage, was_called, has_answered) =
            Default::default();
        let confined = Confined {
            monitor,
            news,
            bell,
            store: self.store.clone(),
            learned_from: self.terms.profile.package.clone(),
            works_on_files: self.terms.decided.as_ref().map(|it| it.works_on_files),
            offered,
            held_back,
            withheld,
            appeals,
            usage,
            was_called,
            has_answered,
        };
        Ok((pipe, process, confined))
    }

    /// What these allowances grant the server of this name.
    pub fn granted_by(allowances: Vec<Allowance>, server: &str) -> Vec<Need> {
        denial::granted_by(allowances, server)
    }
}

impl Confined {
    pub fn begin_call(&self, guard: &Guard, call: &Tracked) {
        self.was_called.set(true);
        self.settle_roots(guard);
        let approved = Vec::from_iter(call.granted.borrow().iter().flat_map(calls::needs_of));
        self.monitor.begin_call(&calls::paths_in(call), &approved);
    }

    pub fn end_calls(&self) {
        self.monitor.end_calls();
    }

    pub fn offer_roots(&self, guard: &Guard, roots: Vec<PathBuf>) {
        if self.works_on_files != Some(false) {
            self.monitor.offer_roots(&roots, self.works_on_files == Some(true));
            self.offered
                .borrow_mut()
                .extend(roots.into_iter().filter(|_| self.works_on_files.is_none()));
            self.settle_roots(guard);
        }
    }

    fn settle_roots(&self, guard: &Guard) {
        let definitions =
            (!self.offered.borrow().is_empty()).then(|| guard.catalog.borrow().definitions());
        if let Some(definitions) = definitions.filter(|it| !it.is_empty()) {
            let mut tools = definitions.iter().map(|it| it.parse(guard.limits.json_depth).0);
            self.monitor.offer_roots(&self.offered.take(), tools.any(|it| takes_paths(&it)));
        }
    }

    /// Takes in a message of the server, which answers `call` if that is given. Where it was denied
    /// something in that call, `edits` gains what the client gets in its place.
    pub fn receive<'a>(
        &self,
        guard: &Guard,
        message: &Message<'a>,
        call: Option<&Tracked>,
        edits: &mut Vec<(&'a str, String)>,
    ) {
        if message.answered_id().is_some() && !self.has_answered.replace(true) {
            self.monitor.note_answer();
        }
        let Some(call) = call else { return };
        let has_failed = message.result.is_none_or(|it| json::at(it, &["isError"]) == Some("true"));
        match call.params["name"].as_str().filter(|_| call.method == "tools/call") {
            _ if has_failed => self.tell_of_withheld(guard),
            Some(tool) if !self.usage.borrow().tools.contains_key(tool) => {
                self.usage.borrow_mut().tools.insert(tool.to_owned(), true);
            }
            _ => {}
        }
        let denials = call.denials.take();
        let questions = Vec::from_iter(denials.iter().filter_map(|it| it.1.clone()));
        let can_retry = mirror::revision(&call.params).is_some()
            && form::is_supported(&call.params["_meta"][CAPABILITIES_KEY])
            && questions.iter().all(|it| guard.consent.may_ask_about(it));
        // From 2026-07-28 on, the client is asked in a reply, and then sends the call again.
        if let Some(result) =
            message.result.filter(|_| has_failed && can_retry && !questions.is_empty())
        {
            guard.retries.keep_approval(call, call.approved.take());
            let form = guard.form_about(call, &questions);
            edits.push((
                result,
                guard.retries.ask(call, form, questions, Some(Default::default())).to_string(),
            ));
        } else {
            let told = denials.iter().filter(|it| has_failed || it.1.is_some());
            edits.extend(calls::explained(
                message,
                has_failed,
                &Vec::from_iter(told.map(|it| &*it.0)),
            ));
        }
    }

    pub async fn has_news(&self) {
        self.bell.notified().await;
    }

    pub fn take_appeals(&self) -> Vec<Appeal> {
        self.appeals.take()
    }

    /// With no `questions`, nobody is asked.
    pub fn log_news(
        &self,
        guard: &Rc<Guard>,
        questions: Option<&Rc<Questions>>,
        under_way: impl FnOnce() -> UnderWay,
    ) {
        let calls = std::cell::LazyCell::new(under_way);
        for news in self.news.try_iter() {
            match news {
                News::Started(tier, withheld) => {
                    let gaps = tier.gaps().join("; ");
                    if !gaps.is_empty() {
                        guard.warn(
                            "confinement",
                            &format!("this machine's confinement does not hold {gaps}"),
                        );
                    }
                    self.withheld.replace(withheld);
                    if self.works_on_files.is_none() {
                        self.tell_of_withheld(guard);
                    }
                }
                News::Used(need) => {
                    let tool = self.tool_of(calls.last().map(|it| &*it.1)).to_owned();
                    self.usage.borrow_mut().needs.entry(need.to_string()).or_default().insert(tool);
                }
                News::Denied(denial, None) if denial.kind == DenialKind::Launcher => {
                    self.held_back.borrow_mut().push(denial)
                }
                News::Denied(denial, reply) => {
                    let cause = denial::cause(&denial, &calls);
                    match cause.zip(questions).zip(reply) {
                        Some(((cause, questions), reply)) => {
                            self.ask(guard, questions, denial, cause, reply)
                        }
                        None => self.log(guard, &denial, cause.map(|it| &*it.1), false),
                    }
                }
            }
        }
    }

    pub fn conclude(&self, guard: &Rc<Guard>, exit_code: u8) {
        self.log_news(guard, None, Vec::new);
        if (1..128).contains(&exit_code) {
            self.held_back.take().iter().for_each(|denial| self.log(guard, denial, None, false));
            self.tell_of_withheld(guard);
        }
        let mut usage = self.usage.take();
        let listed = guard.catalog.borrow().definitions().into_iter().map(|it| it.name);
        usage.tools = listed.map(|name| (name.clone(), usage.tools.contains_key(&name))).collect();
        if self.was_called.get()
            && let Err(error) = self.store.add_usage(usage)
        {
            guard.reporter.say_once(error);
        }
    }

    fn ask(
        &self,
        guard: &Rc<Guard>,
        questions: &Rc<Questions>,
        denial: Denial,
        (id, call): &(Id, Rc<Tracked>),
        reply: mpsc::Sender<Reply>,
    ) {
        let tool = self.tool_of(Some(call));
        let asking = denial::asking(&denial, tool, &guard.consent.server);
        let may_ask = mirror::revision(&call.params).is_none()
            && questions.has_room()
            && guard.consent.may_ask_about(&asking)
            && guard.consent.standing(&asking) != Standing::Suppressed;
        if !may_ask {
            return self.log(guard, &denial, Some(call), true);
        }
        let denied =
            denial::finding(&denial, tool, &guard.consent.server, self.learned_from.as_deref());
        let question = questions.open(guard, (id, call), vec![asking]);
        self.appeals.borrow_mut().push(Appeal {
            question,
            denied: (denied, denial::summary(&denial)),
            call: Rc::clone(call),
            reply,
        });
    }

    /// `is_question` says that it would have been one, had there been anyone to ask.
    fn log(&self, guard: &Guard, denial: &Denial, call: Option<&Tracked>, is_question: bool) {
        let (tool, server) = (self.tool_of(call), &guard.consent.server);
        let finding = denial::finding(denial, tool, server, self.learned_from.as_deref());
        if guard.consent.standing(&finding) == Standing::Suppressed {
            return;
        }
        guard.reporter.record(&[finding], Action::Blocked, call.map(|call| &**call));
        let question = is_question.then(|| denial::asking(denial, tool, server));
        call.inspect(|call| call.denials.borrow_mut().push((denial::summary(denial), question)));
    }

    fn tool_of<'a>(&self, call: Option<&'a Tracked>) -> &'a str {
        match call {
            Some(call) => call.params["name"].as_str().unwrap_or(&call.method),
            None if self.was_called.get() => "",
            None => ScanReport::START_UP,
        }
    }

    fn tell_of_withheld(&self, guard: &Guard) {
        let mut names = self.withheld.take();
        if let Some(more @ 1..) = names.len().checked_sub(MOST_WITHHELD_SHOWN) {
            names.splice(MOST_WITHHELD_SHOWN.., [format!("and {more} more")]);
        }
        if !names.is_empty() {
            let advice = "If it needs one, name that in its entry and run `agentsan wrap`, or add --keep-env NAME";
            guard.warn(
                WITHHELD,
                &format!("the confined server does not get {}. {advice}", names.join(", ")),
            );
        }
    }
}

impl Appeal {
    /// Logs the answer, and lets the server go on.
    pub fn settle(mut self, answer: Option<Answer>) {
        if matches!(answer, None | Some(Answer::Deny)) {
            let (finding, summary) = self.denied;
            self.question.log_as(finding);
            self.call.denials.borrow_mut().push((summary, Some(Default::default())));
        }
        // An `always` is stored first, since the monitor reads it from there.
        drop(self.question);
        // It fails if the server has ended.
        let _ = self.reply.send(match answer {
            None => Reply::None,
            Some(Answer::Deny) => Reply::No,
            Some(Answer::Once) => Reply::Once,
            Some(Answer::Always) => Reply::Always,
        });
    }
}
