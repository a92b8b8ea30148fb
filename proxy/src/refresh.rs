//! Asks the server for its tools, when a call needs them and the client has not.

use std::time::{Duration, Instant};

use agentsan_evidence::Call;
use agentsan_wire::client::{INTRODUCTION_KEYS, Pages, Turn};
use agentsan_wire::json;
use agentsan_wire::message::Packet;
use bytes::Bytes;
use serde_json::{Value, json};

use crate::conversation::Conversation;
use crate::listing::ID_PREFIX;
use crate::sent::Sent;

impl Conversation {
    /// A call in `sent` that we can't check properly until the server has listed its tools.
    pub fn undefined_call<'a>(&self, sent: &'a Sent) -> Option<&'a Call> {
        let is_known = |tool| self.guard.catalog.borrow().tool(tool).is_some();
        let call = sent.calls().filter(|call| call.method == "tools/call").find(|call| {
            let tool = call.params["name"].as_str();
            tool.is_some_and(|tool| self.listing.is_stale.get() || !is_known(tool))
        })?;
        self.listing
            .paused_until
            .get()
            .is_none_or(|until| until < Instant::now())
            .then_some(&***call)
    }

    /// Lists the tools if `sent` needs them. `ask` sends a request and gives its answer.
    pub async fn fetch_definitions(&self, sent: &Sent, ask: impl AsyncFn(&Value) -> Option<Bytes>) {
        if self.undefined_call(sent).is_none() {
            return;
        }
        let _under_way = self.listing.under_way.lock().await;
        let Some(call) = self.undefined_call(sent) else { return };
        let patience = Duration::from_secs(self.guard.limits.start_seconds);
        let twice =
            async { self.fetch_pages(call, &ask).await || self.fetch_pages(call, &ask).await };
        let outcome = tokio::time::timeout(patience, twice).await;
        self.listing.has_failed.set(outcome != Ok(true));
        // After an error the next call tries again.
        if outcome != Ok(false) {
            self.listing.is_stale.set(false);
            let pause = if outcome.is_ok() { PAUSE } else { PAUSE_AFTER_SILENCE };
            self.listing.paused_until.set(Some(Instant::now() + pause));
        }
        if outcome != Ok(true) {
            let when = if outcome.is_ok() { "" } else { " in time" };
            let message = format!(
                "the server did not list its tools{when}, so calls are checked by their pins, or by their arguments' names alone"
            );
            self.guard.warn("no-list", &message);
        }
    }

    /// Gives whether the server listed them.
    async fn fetch_pages(&self, call: &Call, ask: &impl AsyncFn(&Value) -> Option<Bytes>) -> bool {
        let mut pages = Pages::new(self.guard.limits.list_pages);
        loop {
            let mut params = pages.params();
            for key in INTRODUCTION_KEYS {
                if let Some(value) = call.params["_meta"].get(key) {
                    params["_meta"][key] = value.clone();
                }
            }
            let number = self.listing.requests.replace(self.listing.requests.get() + 1);
            let id = format!("{}{number}", *ID_PREFIX);
            let request =
                json!({"jsonrpc": "2.0", "id": id, "method": "tools/list", "params": params});
            let Some(answer) = ask(&request).await else { return false };
            let mut spare = String::new();
            let packet = Packet::read(&answer, &mut spare);
            self.receive(&packet, &mut Vec::new()).await;
            let result = packet.single().and_then(|answer| answer.result);
            let Some(result) = result.filter(|it| json::at(it, &["tools"]).is_some()) else {
                return false;
            };
            let cursor = json::at(result, &["nextCursor"]).and_then(json::string);
            let turn = pages.turn(cursor.as_deref());
            let mut catalog = self.guard.catalog.borrow_mut();
            catalog.is_cut_short |= turn == Turn::TooMany;
            if turn == Turn::End || catalog.is_cut_short {
                return true;
            }
        }
    }
}

/// A model that keeps calling a tool that doesn't exist must not cost a listing each time.
const PAUSE: Duration = Duration::from_secs(10);
/// A server that let us wait in vain would do so again.
const PAUSE_AFTER_SILENCE: Duration = Duration::from_secs(3600);
