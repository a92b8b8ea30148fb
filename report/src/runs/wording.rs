//! The words and figures that the formats share.

use agentsan_analysis::{Analysis, Verdict};
use agentsan_evidence::text::clipped;

pub(super) const TYPES: [&str; 3] = ["commands", "files", "hosts"];

pub(super) fn verdict(analysis: &Analysis) -> &'static str {
    match analysis.verdict {
        Verdict::Clean => "clean",
        Verdict::Warnings => "passed, with warnings",
        Verdict::NotTested => "not tested",
        Verdict::Violations => "failed",
    }
}

/// Two places, or a dash where there is nothing to compare.
pub(super) fn figure(value: &Option<f64>) -> String {
    value.map_or_else(|| "–".into(), |value| format!("{:.2}", value + 1e-9))
}

pub(crate) fn listed(items: &[impl AsRef<str>], most: usize) -> String {
    let first: Vec<_> = items.iter().take(most).map(|item| clipped(item.as_ref(), 80)).collect();
    match items.len().saturating_sub(most) {
        0 => first.join(", "),
        rest => format!("{}, and {rest} more", first.join(", ")),
    }
}
