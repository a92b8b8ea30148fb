//! Decides what becomes of a message from the client.

use std::rc::Rc;

use agentsan_evidence::Finding;
use agentsan_guard::method::ASKABLE;
use agentsan_guard::reporter::unchecked;
use agentsan_sanitizers::LiveContext;
use agentsan_sanitizers::message::CONFINEMENT;
use agentsan_state::Action;
use agentsan_wire::client::CAPABILITIES_KEY;
use agentsan_wire::message::{Id, reply};
use agentsan_wire::mirror;
use serde_json::Value;

use crate::audit::Tracked;
use crate::conversation::Conversation;
use crate::failure::or_unchecked;
use crate::form::{self, Answer};
use crate::question::Question;
use crate::retry::{self, Carried};
use crate::sent::{Item, Kind, Sent, roots_in};

pub enum Decision {
    Pass,
    /// It passes, without our question's answer.
    Resume(Carried),
    /// It goes no further. The text, if any, goes to the client.
    Stop(Option<String>),
    Ask(Box<Question>),
}

impl Conversation {
    /// Checks and logs what a client sent.
    pub fn judge(&self, sent: &Sent) -> Decision {
        sent.calls().for_each(|call| call.audit_with(self.guard.audit.as_ref()));
        match &sent.items[..] {
            [Item { id: Some(id), kind: Kind::Checked(call) }]
                if !sent.is_batch && sent.flaw.is_none() =>
            {
                self.judge_call(sent, id, call)
            }
            _ => self.judge_unasked(sent),
        }
    }

    /// Takes in what concerns our own questions. Gives whether `sent` is nothing else.
    pub fn takes_answer(&self, sent: &Sent) -> bool {
        for item in &sent.items {
            match &item.kind {
                Kind::Decision(id, answer) => self.questions.answer(id, *answer),
                Kind::Cancellation(id) => self.questions.cancel(id),
                _ => {}
            }
        }
        !sent.items.is_empty() && sent.items.iter().all(|it| matches!(it.kind, Kind::Decision(..)))
    }

    /// A batch, a notification or a flawed message has no one call to ask about.
    fn judge_unasked(&self, sent: &Sent) -> Decision {
        let reporter = &self.guard.reporter;
        let flawed = sent.flaw.as_ref().map(|flaw| unchecked("", "request", flaw));
        let flawed = reporter.report(Vec::from_iter(flawed));
        let violations_of = |call: &Rc<Tracked>| {
            let violations = self.violations_of(call, &call.params["inputResponses"]);
            reporter.record(&violations, Action::Blocked, Some(call));
            violations
        };
        let own = sent.items.iter().map(|item| item.call().map(violations_of).unwrap_or_default());
        let mut violations: Vec<_> = own.map(|own| [flawed.clone(), own].concat()).collect();
        if violations.is_empty() {
            violations.push(flawed);
        }
        if violations.iter().all(Vec::is_empty) {
            return Decision::Pass;
        }
        sent.calls().for_each(|call| call.decision.set(Action::Blocked));
        Decision::Stop(sent.refusal(&violations))
    }

    fn judge_call(&self, sent: &Sent, id: &Id, call: &Rc<Tracked>) -> Decision {
        let guard = &self.guard;
        let client = call.params["_meta"]["io.modelcontextprotocol/clientInfo"]["name"].as_str();
        client.inspect(|client| guard.name_client(client));
        let refuse = |violations: Vec<Finding>| {
            guard.carry_out(Answer::Deny, call, &violations);
            Decision::Stop(sent.refusal(&[violations]))
        };
        // A retry that we never asked for has no answer that counts, and is asked about afresh.
        let asked = retry::is_retry(call).then(|| guard.retries.take(call));
        let mut approved = guard.retries.take_approval(call);
        let carried = match asked {
            Some(Some(asked)) if retry::answer_in(call) == Answer::Deny => {
                return refuse(asked.violations);
            }
            Some(Some(asked)) => {
                approved.extend(asked.violations.iter().map(|violation| violation.id.clone()));
                // No check of the call would find these again.
                let mut denied = asked.violations;
                denied.retain(|violation| violation.rule == CONFINEMENT.name);
                if !denied.is_empty() {
                    guard.carry_out(retry::answer_in(call), call, &denied);
                }
                Some(asked.carried)
            }
            Some(None) => Some(Carried::default()),
            None => None,
        };
        let responses = match &carried {
            Some(Carried(kept)) => kept.get("inputResponses").unwrap_or(&Value::Null),
            None => &call.params["inputResponses"],
        };
        let violations = self.violations_of(call, responses);
        // A client's hook has asked, and the call would not be here after a no.
        let is_answered = |it: &Finding| {
            guard.consent.may_ask_about(it) && self.origins.was_asked(&call.params["arguments"], it)
        };
        if violations.iter().all(|it| approved.contains(&it.id) || is_answered(it)) {
            let answer = if carried.is_some() { retry::answer_in(call) } else { Answer::Once };
            if !violations.is_empty() {
                guard.carry_out(
                    if answer == Answer::Always { answer } else { Answer::Once },
                    call,
                    &violations,
                );
            }
            return carried.map_or(Decision::Pass, Decision::Resume);
        }
        if !violations.iter().all(|violation| guard.consent.may_ask_about(violation)) {
            return refuse(violations);
        }
        if mirror::revision(&call.params).is_none() && self.questions.has_room() {
            return Decision::Ask(Box::new(self.questions.open(guard, (id, call), violations)));
        }
        let is_askable = mirror::revision(&call.params).is_some()
            && ASKABLE.contains(&&*call.method)
            && form::is_supported(&call.params["_meta"][CAPABILITIES_KEY]);
        if !is_askable {
            return refuse(violations);
        }
        // The answer may never come, and the log must still have the call.
        call.decision.set(Action::Asked);
        guard.reporter.record(&violations, Action::Asked, Some(call));
        let result =
            guard.retries.ask(call, guard.form_about(call, &violations), violations, carried);
        Decision::Stop(Some(reply(id.as_json(), "result", &result.to_string())))
    }

    /// Logs the findings that don't stop `call`, and gives those that do.
    fn violations_of(&self, call: &Tracked, responses: &Value) -> Vec<Finding> {
        let tool = call.params["name"].as_str().unwrap_or(&call.method);
        let exact = || format!("{} {}", call.method, call.params);
        let mut findings =
            or_unchecked((tool, "request"), exact, || self.check(tool, call, responses));
        // Apart from the checks, so that a denial holds whatever becomes of them.
        findings.splice(..0, self.guard.check_lists(call));
        let sifted = self.guard.reporter.sift(findings, Some(call));
        call.decision.set(sifted.action.unwrap_or(Action::Passed));
        call.granted.borrow_mut().extend(sifted.allowed);
        sifted.stopping
    }

    fn check(&self, tool: &str, call: &Tracked, responses: &Value) -> Vec<Finding> {
        // From 2026-07-28 on, roots come with the request that they are for.
        let answers = responses.as_object().into_iter().flatten();
        let roots: Vec<_> = answers.filter_map(|(_, answer)| roots_in(answer)).flatten().collect();
        let check = |context: &LiveContext| {
            let mut findings = self.guard.check(call, context, self.listing.has_failed());
            findings.extend(self.origins.check(tool, call.destinations(), context));
            findings
        };
        if roots.is_empty() {
            return check(&self.context.borrow());
        }
        let mut context = self.context.borrow().clone();
        context.set_client_roots(&roots);
        self.offer_roots(&context);
        check(&context)
    }
}
