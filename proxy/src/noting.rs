//! Notes where the values of a reply came from, while the client reads it.

use agentsan_guard::origins::{Outcome, unrecorded};
use agentsan_sanitizers::destination::{Mentions, names_a_document};
use agentsan_wire::json;
use serde_json::Value;

use crate::conversation::{Conversation, Reply};

/// A longer reply is noted first, so that the agent's other processes never wait long.
const LONGEST_NOTED_BEHIND: usize = 32 << 10;

impl Conversation {
    /// Runs `delivery`, which gives the client the `replies`.
    pub async fn deliver(&self, replies: Vec<Reply<'_>>, delivery: impl Future<Output = ()>) {
        let size: usize = replies.iter().map(|it| it.outcome.len()).sum();
        // A call's record is written when we let go of it, and must be there before its answer.
        let may_go_first = (1..LONGEST_NOTED_BEHIND).contains(&size) && self.guard.audit.is_none();
        let Some(promise) = may_go_first.then(|| self.origins.promise()).flatten() else {
            self.note_origins(replies);
            return delivery.await;
        };
        // The notes do not wait for a client that is slow to read.
        tokio::join!(biased; delivery, async {
            self.note_origins(replies);
            drop(promise);
        });
    }

    pub fn note_origins(&self, replies: Vec<Reply>) {
        for Reply { call, outcome, is_error } in replies {
            let (reply, flaw) = json::parse_bounded(outcome, 1, self.guard.limits.json_depth);
            let params = call.as_ref().map_or(&Value::Null, |call| &call.params);
            let (tool, arguments) =
                (params["name"].as_str().unwrap_or_default(), &params["arguments"]);
            let is_a_tools = call.as_ref().is_none_or(|call| call.method == "tools/call");
            let mentions = match flaw {
                Some(_) => Mentions::of(&outcome.into(), arguments, true),
                None => Mentions::of(
                    &reply,
                    arguments,
                    !is_a_tools || names_a_document(tool, arguments),
                ),
            };
            let has_failed = is_error || reply["isError"] == true;
            let destinations = call.as_ref().map_or(&[][..], |call| call.destinations());
            let outcome = Outcome { destinations, mentions, has_failed, is_from_outside: true };
            if let Err(error) = self.origins.note_outcome(&outcome) {
                self.guard.reporter.report(vec![unrecorded(&error)]);
            }
        }
    }
}
