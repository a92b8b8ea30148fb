//! Checks the values that a kind and the flags share.

use std::time::Duration;

use agentsan_evidence::hosts::{NoHost, Pattern};

pub const MOST_TIME: Duration = Duration::from_secs(30 * 24 * 3600);

/// Takes seconds, or a time such as `10m`.
pub fn parse_timeout(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (seconds.or_else(|| humantime::parse_duration(text).ok()))
        .filter(|time| !time.is_zero() && *time <= MOST_TIME)
        .ok_or_else(|| {
            "a timeout is seconds, or a time such as \"10m\", above 0 and up to 30 days".into()
        })
}

pub(super) fn check_variable(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Not quoted: someone who put the key where its name belongs must not see it in a log.
    match is_plain && !name.is_empty() {
        true => Ok(()),
        false => Err("expected the name of a variable, such as OPENAI_API_KEY".into()),
    }
}

pub(crate) fn host_pattern(text: &str) -> Result<String, String> {
    let of_url = url::Url::parse(text)
        .ok()
        .filter(|_| text.contains("://"))
        .and_then(|url| Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?)));
    let pattern = of_url.unwrap_or_else(|| text.to_owned());
    // People try a list here, and it would match nothing.
    let is_list = pattern.contains(',') && !pattern.contains('{');
    match Pattern::parse(&pattern) {
        Ok(_) if !is_list => Ok(pattern),
        _ => Err(NoHost(pattern).to_string()),
    }
}
