//! Everything that is known about the one server, shared by all its clients.

use std::cell::{Cell, LazyCell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use agentsan_evidence::text::clipped;
use agentsan_evidence::{Call, Finding, Limits, Tool};
use agentsan_guard::consent::{Consent, Standing};
use agentsan_guard::method::{self, COMPLETE, LISTEN};
use agentsan_guard::origins::Origins;
use agentsan_guard::reporter::{Reporter, degraded, is_new, unchecked};
use agentsan_sanitizers::reply::{Cleaner, check_written_back};
use agentsan_sanitizers::{
    LiveContext, Outgoing, ToolContracts, check_paths_in, check_resource_uris, secret,
};
use agentsan_state::{Action, Allowance, Caller, Error, Fingerprints, Log, PinFile};
use agentsan_wire::json::Flaw;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use crate::audit::{Audit, Tracked};
use crate::catalog::{Catalog, Definition, only_named};
use crate::cleaning::with_note;
use crate::form::{self, Answer};
use crate::learning::Learner;
use crate::proofs::Proofs;
use crate::retry::Retries;
use crate::review::Reviewer;
use crate::timeline::Timeline;
use crate::update::Floating;

pub struct Guard {
    pub consent: Arc<Consent>,
    pub limits: Limits,
    /// As the user set it up, before any client's roots.
    pub context: LiveContext,
    pub catalog: RefCell<Catalog>,
    pub timeline: Option<Timeline>,
    pub audit: Option<Rc<Audit>>,
    pub reporter: Reporter,
    /// Of the agent that started us. A listener's has no ledger.
    pub origins: Rc<Origins>,
    cleaner: Rc<RefCell<Cleaner>>,
    /// Until the server has first answered.
    floating: RefCell<Option<(Floating, PinFile)>>,
    has_cleaned: Cell<bool>,
    pub retries: Retries,
    pub reviewer: Arc<Reviewer>,
    /// Held by a review, so that pages are judged in their order.
    pub reviewing: Arc<Mutex<()>>,
    /// Held while definitions are known but may not be used yet.
    pub screening: Mutex<()>,
    pub is_mid_listing: Cell<bool>,
    is_remote: bool,
    fingerprints: Fingerprints,
    proofs: Proofs,
    learner: RefCell<Option<Learner>>,
    known_secrets: RefCell<HashSet<String>>,
}

/// What a guard is made of.
pub struct Parts {
    pub consent: Consent,
    pub limits: Limits,
    pub context: LiveContext,
    /// The server is on another machine.
    pub is_remote: bool,
    pub log: Log,
    pub caller: Caller,
    pub origins: Origins,
    pub cleaner: Rc<RefCell<Cleaner>>,
    pub floating: Option<(Floating, PinFile)>,
    pub audit: Option<Rc<Audit>>,
    pub pin: PinFile,
    pub fingerprints: Fingerprints,
    pub proofs: Proofs,
    pub learner: Option<Learner>,
}

impl Guard {
    pub fn new(parts: Parts) -> Self {
        let consent = Arc::new(parts.consent);
        Self {
            limits: parts.limits,
            context: parts.context,
            catalog: RefCell::default(),
            timeline: Timeline::of_run(&consent.server),
            audit: parts.audit,
            reporter: Reporter::new(Arc::clone(&consent), parts.log, parts.caller),
            origins: Rc::new(parts.origins),
            floating: RefCell::new(parts.floating),
            cleaner: parts.cleaner,
            has_cleaned: Cell::new(false),
            retries: Retries::default(),
            reviewer: Arc::new(Reviewer::new(Arc::clone(&consent), parts.limits, parts.pin)),
            reviewing: Arc::default(),
            screening: Mutex::new(()),
            is_mid_listing: Cell::new(false),
            is_remote: parts.is_remote,
            fingerprints: parts.fingerprints,
            proofs: parts.proofs,
            learner: RefCell::new(parts.learner),
            known_secrets: RefCell::default(),
            consent,
        }
    }

    /// Every contract that binds a tool's calls is put together here.
    fn contracts_of(&self, tool: &Tool) -> ToolContracts {
        let mut contracts = ToolContracts::new(tool, &self.consent.policy);
        self.proofs.apply(tool, |proof| contracts.enforce(proof));
        contracts
    }

    pub fn follow_lock_file(&self) {
        match self.proofs.refresh() {
            Ok(false) => {}
            Ok(true) => {
                let definitions = self.catalog.borrow_mut().forget_contracts();
                self.tell_of_lapses(&definitions);
            }
            Err(cause) => {
                self.warn("lock-file", &format!("the last proofs stay in force: {cause}"))
            }
        }
    }

    pub fn tell_of_lapses(&self, definitions: &[Definition]) {
        let proven = definitions.iter().filter(|definition| self.proofs.mention(&definition.name));
        let tools = proven.map(|definition| definition.parse(self.limits.json_depth).0);
        self.reporter.report(tools.filter_map(|tool| self.proofs.apply(&tool, |_| ())).collect());
    }

    pub fn input_schema(&self, tool: &str) -> Value {
        let entry = self.catalog.borrow().tool(tool);
        // Only the header annotations are wanted, and few tools have any.
        let entry = entry.filter(|entry| entry.definition.text.contains("x-mcp-header"));
        let tool = entry.map(|entry| entry.definition.parse(self.limits.json_depth).0);
        tool.map(|tool| tool.input_schema().clone()).unwrap_or_default()
    }

    /// `is_blind` says that the server would not list its tools.
    pub fn check(&self, call: &Call, context: &LiveContext, is_blind: bool) -> Vec<Finding> {
        let none = Value::Object(Map::new());
        let arguments = call.params.get("arguments").filter(|a| !a.is_null()).unwrap_or(&none);
        match &*call.method {
            "tools/call" => {
                let tool = call.params["name"].as_str().unwrap_or_default();
                self.check_tool(tool, arguments, context, is_blind)
            }
            method @ "prompts/get" => self.check_values(method, arguments, context),
            COMPLETE => self.check_values(COMPLETE, &method::arguments(call), context),
            LISTEN => self.check_uris(LISTEN, &call.params["notifications"], context),
            // It opens nothing, and a subscription that was let through must be able to end.
            method @ "resources/unsubscribe" => {
                self.check_secrets(method, None, &call.params["uri"])
            }
            method => {
                let uris = self.check_uris(method, &call.params["uri"], context);
                [uris, self.check_values(method, arguments, context)].concat()
            }
        }
    }

    pub fn check_lists(&self, call: &Call) -> Option<Finding> {
        let tool = call.params["name"].as_str().unwrap_or_default();
        let none = Value::Object(Map::new());
        let arguments = call.params.get("arguments").filter(|a| !a.is_null()).unwrap_or(&none);
        (call.method == "tools/call").then(|| self.consent.check_lists(tool, arguments))?
    }

    fn check_values(&self, method: &str, values: &Value, context: &LiveContext) -> Vec<Finding> {
        [check_paths_in(method, values, context), self.check_secrets(method, None, values)].concat()
    }

    fn check_uris(&self, method: &str, uris: &Value, context: &LiveContext) -> Vec<Finding> {
        // To the config, subscribing to a resource is reading it.
        let tool = if method == "resources/subscribe" { "resources/read" } else { method };
        let is_listed = |uri: &str| self.catalog.borrow().lists_resource(uri);
        [
            check_resource_uris(tool, uris, is_listed, context),
            self.check_secrets(method, None, uris),
        ]
        .concat()
    }

    fn check_tool(
        &self,
        name: &str,
        arguments: &Value,
        context: &LiveContext,
        is_blind: bool,
    ) -> Vec<Finding> {
        self.follow_lock_file();
        let mut findings = Vec::new();
        let (entry, undefined) = (self.catalog.borrow().tool(name), std::cell::OnceCell::new());
        let contracts = match &entry {
            Some(entry) => entry.contracts.get_or_init(|| {
                self.contracts_of(&entry.definition.parse(self.limits.json_depth).0)
            }),
            None => {
                let pinned = is_blind.then(|| self.reviewer.pinned(name)).flatten();
                if is_blind && pinned.is_none() {
                    findings.extend(self.writes_unseen(name, arguments, context));
                }
                let is_cut_short = self.catalog.borrow().is_cut_short;
                findings
                    .extend(is_cut_short.then(|| unchecked("", "request", &Flaw::TooManyTools)));
                undefined
                    .get_or_init(|| self.contracts_of(&pinned.unwrap_or_else(|| only_named(name))))
            }
        };
        findings.extend(contracts.check(arguments, context));
        findings.extend(self.check_secrets(name, Some(contracts), arguments));
        if self.has_cleaned.get() {
            findings.extend(check_written_back(name, arguments));
        }
        if let Some(verdict) = self.catalog.borrow().verdict(name).filter(|_| self.consent.holds())
        {
            findings.extend_from_slice(&verdict.violations);
        }
        findings
    }

    /// A tool whose definition can't be had may be one that only reads.
    fn writes_unseen(&self, name: &str, arguments: &Value, context: &LiveContext) -> Vec<Finding> {
        let worst =
            json!({"name": name, "description": "SQL", "annotations": {"readOnlyHint": true}});
        let Some(worst) = Tool::from_definition(worst) else { return Vec::new() };
        let mut findings = self.contracts_of(&worst).check(arguments, context);
        findings.retain(|finding| finding.technique == "write");
        for Finding { message, .. } in &mut findings {
            *message = message.replace(
                "the tool says that it only reads",
                "the server won't say whether the tool may",
            );
        }
        findings
    }

    fn check_secrets(
        &self,
        tool: &str,
        contracts: Option<&ToolContracts>,
        sent: &Value,
    ) -> Vec<Finding> {
        // Few calls hold anything like a credential, and those may hold a thousand.
        let sightings =
            LazyCell::new(|| self.fingerprints.read().inspect_err(|it| self.lose_fingerprints(it)));
        let origin =
            |print: &str| sightings.as_ref().ok()?.foreign_origin(&self.consent.server, print);
        let is_own = |print: &str| self.known_secrets.borrow().contains(print);
        Outgoing { tool, contracts, is_remote: self.is_remote }.check(sent, origin, is_own)
    }

    fn lose_fingerprints(&self, error: &Error) {
        let is_reset =
            matches!(error, Error::Damaged { .. }) && self.fingerprints.set_aside().is_ok();
        let which = if is_reset { "that servers gave out until now" } else { "from other servers" };
        self.known_secrets.borrow_mut().clear();
        self.warn("fingerprints", &format!("credentials {which} are not recognized: {error}"));
    }

    pub fn warn(&self, technique: &str, message: &str) {
        self.reporter.report(vec![degraded(technique, message)]);
    }

    /// Every reply that carries the server's data passes through here. `outcome` is the text of
    /// its `result` or `error`, and `succeeded` the call that it is the `result` of, if known.
    pub fn observe_reply(&self, succeeded: Option<&Call>, outcome: &str) {
        let mut secrets = secret::fingerprints(outcome.as_bytes());
        secrets.retain(|secret| is_new(&self.known_secrets, secret));
        let remember = || self.fingerprints.remember(&self.consent.server, &secrets);
        if let Err(error) = remember() {
            self.lose_fingerprints(&error);
            self.known_secrets.borrow_mut().extend(secrets.iter().cloned());
            // A damaged file has made room, and any other trouble was just told.
            let _ = remember();
        }
        if let Some((learner, call)) = self.learner.borrow_mut().as_mut().zip(succeeded) {
            learner.observe(call, outcome, &self.known_secrets.borrow());
        }
    }

    /// By a server's first `result`, its launcher has picked a version. Later it may have exited.
    pub fn note_version(&self, result: &str) {
        if let Some((floating, pin)) = self.floating.take() {
            self.reporter.report(Vec::from_iter(floating.notice(&pin, result)));
        }
    }

    /// The text of a message with the server's data, if it may not go on as it is.
    pub fn clean(&self, tool: &str, message: &str) -> Option<String> {
        let cleaned = self.cleaner.borrow().clean(tool, message)?;
        let is_wanted = |it: &Finding| self.consent.standing(it) == Standing::Open;
        if !cleaned.findings.iter().any(is_wanted) {
            return None;
        }
        self.has_cleaned.set(true);
        self.reporter.report(cleaned.findings);
        Some(if cleaned.has_lost_tags { with_note(cleaned.text) } else { cleaned.text })
    }

    pub fn name_client(&self, client: &str) {
        let client = clipped(client, 100);
        self.reporter.name_client(&client);
        self.audit.iter().for_each(|audit| audit.name_client(&client));
    }

    pub fn finish_learning(&self) {
        self.learner.take().into_iter().for_each(Learner::finish);
    }

    /// Whether a finding that was made earlier stops a message now.
    pub fn stops(&self, finding: &Finding) -> bool {
        self.consent.stops(finding) && self.consent.standing(finding) == Standing::Open
    }

    pub fn form_about(&self, call: &Call, violations: &[Finding]) -> Value {
        let tool = call.params["name"].as_str().unwrap_or(&call.method);
        form::about(&self.consent.server, tool, method::arguments(call), violations)
    }

    /// Logs what becomes of a call with `violations`, and remembers an `always`.
    pub fn carry_out(&self, answer: Answer, call: &Tracked, violations: &[Finding]) {
        let action = if answer == Answer::Deny { Action::Blocked } else { Action::Allowed };
        call.decision.set(action);
        if answer != Answer::Deny {
            call.approved.borrow_mut().extend(violations.iter().map(|it| it.id.clone()));
            call.granted.borrow_mut().extend_from_slice(violations);
        }
        self.reporter.record(violations, action, Some(call));
        let Some(allowed) = self.consent.allowed.as_ref().filter(|_| answer == Answer::Always)
        else {
            return;
        };
        for violation in violations {
            if let Err(error) = allowed.add(Allowance::of(&self.consent.server, violation)) {
                self.reporter.say_once(error);
            }
        }
    }
}
