//! Holds a call while the client asks its user, before revision 2026-07-28.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use agentsan_evidence::Finding;
use agentsan_wire::message::Id;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::audit::Tracked;
use crate::form::{Answer, new_question_id};
use crate::guard::Guard;

/// Nobody answers more at once, and each keeps its whole call in memory.
const MOST_OPEN: usize = 16;

/// One client's open questions, by their ids.
#[derive(Default)]
pub struct Questions {
    pub are_supported: Cell<bool>,
    open: RefCell<HashMap<String, Open>>,
}

struct Open {
    held: Id,
    answer: oneshot::Sender<Ending>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Answered(Answer),
    Unanswered,
    /// The client gave up on the call, and wants no reply to it.
    Cancelled,
}

/// Dropped unsettled, it logs its call as blocked.
pub struct Question {
    id: String,
    form: Value,
    call: Rc<Tracked>,
    violations: Vec<Finding>,
    ending: oneshot::Receiver<Ending>,
    guard: Rc<Guard>,
    questions: Rc<Questions>,
    answer: Answer,
}

impl Questions {
    pub fn has_room(&self) -> bool {
        self.are_supported.get() && self.open.borrow().len() < MOST_OPEN
    }

    pub fn open(
        self: &Rc<Self>,
        guard: &Rc<Guard>,
        (held, call): (&Id, &Rc<Tracked>),
        violations: Vec<Finding>,
    ) -> Question {
        let id = new_question_id();
        let (answer, ending) = oneshot::channel();
        self.open.borrow_mut().insert(id.clone(), Open { held: held.clone(), answer });
        let form = guard.form_about(call, &violations);
        let (call, guard, questions) = (Rc::clone(call), Rc::clone(guard), Rc::clone(self));
        Question { id, form, call, violations, ending, guard, questions, answer: Answer::Deny }
    }

    pub fn answer(&self, id: &str, answer: Answer) {
        self.end(|known, _| known == id, Ending::Answered(answer));
    }

    pub fn cancel(&self, request: &Id) {
        self.end(|_, open| open.held == *request, Ending::Cancelled);
    }

    /// The client can no longer answer.
    pub fn abandon(&self) {
        self.are_supported.set(false);
        self.end(|_, _| true, Ending::Unanswered);
    }

    fn end(&self, is_meant: impl Fn(&str, &Open) -> bool, ending: Ending) {
        for (_, open) in self.open.borrow_mut().extract_if(|id, open| is_meant(id, open)) {
            let _ = open.answer.send(ending);
        }
    }
}

impl Question {
    pub fn request(&self) -> String {
        json!({"jsonrpc": "2.0", "id": self.id, "method": "elicitation/create", "params": self.form})
            .to_string()
    }

    /// Takes the form off the user's screen.
    pub fn withdrawal(&self) -> String {
        let params = json!({"requestId": self.id});
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}).to_string()
    }

    pub async fn ending(&mut self) -> Ending {
        let patience = Duration::from_secs(self.guard.limits.answer_seconds);
        let ending = tokio::time::timeout(patience, &mut self.ending).await;
        let ending = ending.ok().and_then(Result::ok).unwrap_or(Ending::Unanswered);
        if let Ending::Answered(answer) = ending {
            self.answer = answer;
        }
        ending
    }

    /// Has the log say this, in place of what was asked.
    #[cfg(target_os = "linux")]
    pub fn log_as(&mut self, finding: Finding) {
        self.violations = vec![finding];
    }

    /// Carries out the answer. Gives the violations if the call is refused.
    pub fn settle(self) -> Option<Vec<Finding>> {
        (self.answer == Answer::Deny).then(|| self.violations.clone())
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.questions.open.borrow_mut().remove(&self.id);
        self.guard.carry_out(self.answer, &self.call, &self.violations);
    }
}
