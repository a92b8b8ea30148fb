//! Codex and opencode merge the entries of one name key by key, so an entry that is sound in its
//! own file may not be once it is merged.

use serde_json::{Value, json};

use crate::config::{ClientConfig, Listed};
use crate::entry::URL_KEYS;
use crate::environment::BEARER_KEY;
use crate::guard::Guard;
use crate::tree::Syntax;

/// Lowest layer first.
pub(crate) fn merged<'a>(layers: impl Iterator<Item = &'a Listed>) -> Value {
    layers.fold(json!({}), |mut whole, layer| {
        merge(&mut whole, &layer.settings);
        whole
    })
}

pub(crate) fn merge(whole: &mut Value, layer: &Value) {
    match (whole, layer) {
        (Value::Object(whole), Value::Object(layer)) => {
            layer
                .iter()
                .for_each(|(key, value)| merge(whole.entry(key).or_insert(Value::Null), value));
        }
        (whole, _) => *whole = layer.clone(),
    }
}

/// Whether the merged `wrapped` is the merged `plain`, with or without a proxy in front.
pub(crate) fn means_the_same(plain: &Value, wrapped: &Value, guard: &Guard) -> bool {
    let text = json!({"servers": {"merged": wrapped}}).to_string();
    let Ok(config) = ClientConfig::parse(text, Syntax::Json, None) else { return false };
    let step = config.unwrap_where(guard, &|_| true).steps.pop();
    let Some(step) = step.filter(|step| step.before.proxy.is_some()) else {
        return plain == wrapped;
    };
    let for_http =
        [BEARER_KEY, "headers", "http_headers", "env_http_headers", "oauth_resource", "scopes"];
    let is_mixed = URL_KEYS.iter().chain(&for_http).any(|key| wrapped.get(key).is_some());
    // The proxy has the sign-in of one layer alone in its flags.
    let is_split = plain.get("oauth").is_some_and(|oauth| oauth != &json!({}))
        && !step
            .before
            .launch
            .iter()
            .any(|word| word.starts_with("--client-id") || word == "--no-sign-in");
    !is_mixed
        && !is_split
        && step
            .after
            .is_ok_and(|unwrapped| with_arguments(&unwrapped.settings) == with_arguments(plain))
}

/// No `args` is the same as none in it.
fn with_arguments(entry: &Value) -> Value {
    let mut whole = json!({"args": []});
    merge(&mut whole, entry);
    whole
}
