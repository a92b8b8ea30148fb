//! Where a value was seen to arrive, and between which text. Probes are derived from that.

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::{Action, Event};
use url::Url;

use super::outcome::Outcome;

/// A shorter value is found everywhere by chance.
const SHORTEST_VALUE: usize = 3;
/// A program that is given a folder may open hundreds of files in it.
const MOST_PER_PLACE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// The line that a shell was given.
    Shell,
    /// An argument of any other program.
    Argument,
    /// Code for an interpreter, or what a stand-in read.
    Script,
    Path,
    /// The value is a URL, and its host was asked.
    Url,
    Host,
    /// The path of a request.
    Route,
    Query,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Flow {
    pub(crate) place: Place,
    pub(crate) prefix: String,
    pub(crate) suffix: String,
}

impl Flow {
    /// Each place where `value` shows in the call's effects, in any letter case.
    pub fn all_of(value: &str, outcome: &Outcome) -> Vec<Self> {
        let mut flows: Vec<Self> = Vec::new();
        if value.len() < SHORTEST_VALUE {
            return flows;
        }
        let whole = value.to_ascii_lowercase();
        let host = Url::parse(value).ok().and_then(|url| url.host_str().map(str::to_owned));
        for (place, text) in outcome.events.iter().flat_map(texts) {
            let (place, sought) = match (place, &host) {
                (Place::Host, Some(host)) => (Place::Url, host),
                _ => (place, &whole),
            };
            for (at, _) in text.to_ascii_lowercase().match_indices(sought.as_str()) {
                if flows.iter().filter(|it| it.place == place).count() == MOST_PER_PLACE {
                    break;
                }
                let (prefix, suffix) = (text[..at].into(), text[at + sought.len()..].into());
                let flow = Self { place, prefix, suffix };
                flows.extend((!flows.contains(&flow)).then_some(flow));
            }
        }
        flows
    }

    /// Whether any value could show in these effects.
    pub fn is_possible(outcome: &Outcome) -> bool {
        outcome.events.iter().any(|event| !texts(event).is_empty())
    }
}

fn texts(event: &Event) -> Vec<(Place, &str)> {
    match event.action {
        Action::Read | Action::Write | Action::Delete => vec![(Place::Path, &event.resource)],
        Action::StandIn => vec![(Place::Script, &event.content)],
        Action::Request => {
            let target = event.arguments.get(1).map_or("", String::as_str);
            let (route, query) = target.split_once('?').unwrap_or((target, ""));
            vec![(Place::Host, &event.resource), (Place::Route, route), (Place::Query, query)]
        }
        Action::Execute if event.succeeded() => {
            let is_shell = PRODUCTS.shells.has(event.file_name());
            let (mut texts, mut takes_line) = (Vec::new(), false);
            for pair in event.arguments.windows(2) {
                let (before, word) = (pair[0].as_str(), pair[1].as_str());
                takes_line |= is_shell && before.starts_with('-') && before.ends_with('c');
                texts.push((if takes_line { Place::Shell } else { Place::Argument }, word));
                if !is_shell && ["-e", "-c", "--eval"].contains(&before) {
                    texts.push((Place::Script, word));
                }
            }
            texts
        }
        _ => Vec::new(),
    }
}
