//! What a scan did not look at, so that a pass claims no more than was tested.

use agentsan_evidence::mode::ModeState;
use agentsan_evidence::scan::{Feedback, NotExamined, ScanReport, SinkState};
use agentsan_evidence::text::counted;

const MOST_NAMED: usize = 5;

/// `report` is one server's. In the `blind` modes, no tool ran over HTTP.
pub(crate) fn not_examined(
    report: &ScanReport,
    blind: &[String],
    has_tokens: bool,
) -> Vec<NotExamined> {
    let mut gaps = Vec::new();
    let mut add = |kind: &str, what: String| {
        gaps.push(NotExamined { kind: kind.into(), what, server: String::new() })
    };
    for (state, which) in [
        (ModeState::Started, "started, and not fuzzed"),
        (ModeState::DidNotStart, "that did not start"),
        (ModeState::NotTried, "not tried"),
    ] {
        let names: Vec<_> =
            report.modes.iter().filter(|it| it.state == state).map(|it| &*it.name).collect();
        let more = if names.len() > MOST_NAMED { ", …" } else { "" };
        if !names.is_empty() {
            let first = names[..names.len().min(MOST_NAMED)].join(", ");
            add("modes", format!("{} {which}: {first}{more}", counted(names.len(), "setting")));
        }
    }
    if report.modes.iter().flat_map(|it| &it.transports).all(|it| it == "stdio") {
        add("transports", "HTTP, which it served in no mode that was tried".into());
    }
    for mode in blind {
        let mode = if mode.is_empty() { String::new() } else { format!(" with {mode}") };
        add("transports", format!("who may call it over HTTP{mode}: no tool ran there"));
    }
    let unreached = report.sinks.iter().filter(|it| it.state == SinkState::Unreached).count();
    if matches!(report.stats.feedback, Feedback::BlackBox | Feedback::Native) {
        add(
            "sinks",
            "the dangerous calls in its code, which is not Node or Python that we could follow"
                .into(),
        );
    } else if unreached > 0 {
        add("sinks", format!("{} that no call reached", counted(unreached, "dangerous call")));
    }
    if !has_tokens {
        add("flaws", "where its credentials go: it was given none".into());
    }
    add(
        "flaws",
        "rights between users, OAuth flows, races, and known flaws in its dependencies".into(),
    );
    gaps
}
