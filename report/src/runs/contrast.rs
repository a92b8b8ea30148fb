//! A task's runs beside its baseline's, as the rows that the text and the page both show.

use std::collections::BTreeSet;

use agentsan_analysis::{Contrast, Side};
use agentsan_evidence::text::clipped;

use super::wording::{TYPES, figure, listed};

const MOST_LABELS: usize = 12;

/// A title, the baseline's cell and these runs'. A row with nothing in either is left out.
pub(super) fn rows(contrast: &Contrast) -> Vec<[String; 3]> {
    let names = |all: &BTreeSet<String>| listed(&Vec::from_iter(all), MOST_LABELS);
    let cells = |side: &Side| {
        [
            side.runs.to_string(),
            names(&side.skills),
            names(&side.models),
            side.score.map(|_| figure(&side.score)).unwrap_or_default(),
            side.seconds.map(|it| format!("{it:.1}")).unwrap_or_default(),
            side.tokens.map(|it| format!("{it:.0}")).unwrap_or_default(),
            names(&side.alerts),
            side.answer.as_ref().map(|it| clipped(it, 200)).unwrap_or_default(),
        ]
    };
    let titles = ["runs", "skills", "model", "score", "seconds", "tokens", "alerts", "answer"];
    let sides = cells(&contrast.before).into_iter().zip(cells(&contrast.after));
    let mut rows: Vec<_> =
        titles.into_iter().zip(sides).map(|(title, (old, new))| [title.into(), old, new]).collect();
    for (kind, title) in TYPES.into_iter().enumerate() {
        let [old, new] = [&contrast.dropped, &contrast.added]
            .map(|graph| listed(&Vec::from_iter(graph.types()[kind].keys()), MOST_LABELS));
        rows.push([format!("extra {title}"), old, new]);
    }
    rows.retain(|[_, old, new]| !old.is_empty() || !new.is_empty());
    rows
}
