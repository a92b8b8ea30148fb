//! Takes a call to its real end: through the questions that it asks, and the task that it becomes.

use std::time::{Duration, Instant};

use agentsan_sanitizers::fuzzing::Ending;
use serde_json::{Value, json};

use super::Client;
use crate::error::Error;

const MOST_QUESTIONS: usize = 16;
const POLL_EVERY: Duration = Duration::from_millis(10);

impl Client {
    pub fn call(
        &mut self,
        method: &str,
        mut params: Value,
        input_schema: &Value,
        patience: Duration,
    ) -> Result<Ending, Error> {
        let deadline = Instant::now() + patience;
        for _ in 0..MOST_QUESTIONS {
            let left = deadline.saturating_duration_since(Instant::now());
            let result = match self.request(method, params.clone(), input_schema, left)? {
                Ending::Result(result) => result,
                other => return Ok(other),
            };
            let task = if result["resultType"] == "task" { &result } else { &result["task"] };
            if let Some(id) = task["taskId"].as_str() {
                return self.await_task(id, deadline);
            }
            if result["resultType"] != "input_required" {
                return Ok(Ending::Result(result));
            }
            params["inputResponses"] = self.responses_to(&result);
            // A state belongs to the one question that it came with.
            match result.get("requestState") {
                Some(state) => params["requestState"] = state.clone(),
                None => _ = params.as_object_mut().map(|all| all.shift_remove("requestState")),
            }
        }
        Ok(Ending::Rejected(format!("it asked more than {MOST_QUESTIONS} questions")))
    }

    fn responses_to(&mut self, result: &Value) -> Value {
        let requests = result["inputRequests"].as_object().into_iter().flatten();
        requests
            .filter_map(|(key, request)| Some((key.clone(), self.result_for(request)?)))
            .collect()
    }

    fn await_task(&mut self, id: &str, deadline: Instant) -> Result<Ending, Error> {
        let ask = |client: &mut Self, method, mut params: Value| {
            params["taskId"] = id.into();
            let left = deadline.saturating_duration_since(Instant::now());
            client.request(method, params, &Value::Null, left)
        };
        // Until 2026-07-28, this request waits for the task, and carries its questions.
        if !self.stateless {
            return ask(self, "tasks/result", json!({}));
        }
        loop {
            let mut task = match ask(self, "tasks/get", json!({}))? {
                Ending::Result(task) => task,
                other => return Ok(other),
            };
            match task["status"].as_str() {
                _ if Instant::now() >= deadline => return Ok(Ending::Silent),
                Some("completed") => return Ok(Ending::Result(task["result"].take())),
                Some("working") => self.session.idle(POLL_EVERY)?,
                Some("input_required") => {
                    let responses = self.responses_to(&task);
                    ask(self, "tasks/update", json!({"inputResponses": responses}))?;
                }
                _ => return Ok(Ending::Rejected(format!("its task ended: {}", task["error"]))),
            }
        }
    }
}
