//! Where a value was seen to arrive, and between which text. Probes are derived from that.

use std::borrow::Cow;

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::scan::{Place, SinkKind};
use agentsan_evidence::{Action, Event};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::encodings::encodings;
use super::outcome::Outcome;
use crate::sql::lexing::starts_like_statement;

/// A shorter value is found everywhere by chance.
const SHORTEST_VALUE: usize = 3;
/// A program that is given a folder may open hundreds of files in it.
const MOST_PER_PLACE: usize = 8;
/// What means something to a shell, an interpreter, a query or a URL.
const SPECIAL: &str = "'\"`$;|&\n\\/ (<{#?";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Flow {
    pub place: Place,
    pub prefix: String,
    pub suffix: String,
    /// Which of the outcome's hits is the call that took it there.
    pub hit: Option<usize>,
    /// For a path: the call writes there, and does not read what was there.
    pub is_written: bool,
}

/// Each text that a call handed to something dangerous.
pub struct Arrivals<'a> {
    outcome: &'a Outcome,
    /// Each also in lower case.
    texts: Vec<(Place, Cow<'a, str>, String)>,
}

impl<'a> Arrivals<'a> {
    pub fn of(outcome: &'a Outcome) -> Self {
        let hooked = outcome.hits.iter().flat_map(|hit| {
            let texts = hit.texts.iter();
            texts.filter_map(|text| Some((place_of(hit.kind, text)?, Cow::from(text))))
        });
        let texts = outcome.events.iter().flat_map(texts).chain(hooked);
        let texts = texts.map(|(place, text)| {
            let lower = text.to_ascii_lowercase();
            (place, text, lower)
        });
        Self { outcome, texts: texts.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty() && self.outcome.hits.is_empty()
    }

    /// Each place where `value` shows: in any letter case, or in hexadecimal or base64.
    pub fn flows_of(&self, value: &str) -> Vec<Flow> {
        let mut flows: Vec<Flow> = Vec::new();
        if value.len() < SHORTEST_VALUE {
            return flows;
        }
        let forms: Vec<_> = encodings(value).map(|form| form.to_ascii_lowercase()).collect();
        let host = Url::parse(value).ok().and_then(|url| url.host_str().map(str::to_owned));
        for (place, text, lower) in &self.texts {
            let (place, sought) = match (place, &host) {
                (Place::Host, Some(host)) => (Place::Url, std::slice::from_ref(host)),
                _ => (*place, &forms[..]),
            };
            for (at, found) in sought.iter().flat_map(|form| lower.match_indices(form.as_str())) {
                let (prefix, suffix) = (&text[..at], &text[at + found.len()..]);
                let mut alike = flows.iter().filter(|it| it.place == place);
                if alike.clone().count() < MOST_PER_PLACE
                    && !alike.any(|it| it.prefix == prefix && it.suffix == suffix)
                    // A folder on the way to a program does not choose it.
                    && (place != Place::Program || prefix.is_empty())
                {
                    let hit = self.hit_for(place, value);
                    let is = |action| {
                        self.outcome
                            .events
                            .iter()
                            .any(|it| it.action == action && it.resource == *text)
                    };
                    let is_written = place == Place::Path && is(Action::Write) && !is(Action::Read);
                    let (prefix, suffix) = (prefix.into(), suffix.into());
                    flows.push(Flow { place, prefix, suffix, hit, is_written });
                }
            }
        }
        self.add_named_files(&mut flows);
        flows.extend(self.as_whole_operand(value));
        flows
    }

    /// A value that is no URL, or no statement, gets no further than the call that wants one.
    fn as_whole_operand(&self, value: &str) -> Option<Flow> {
        self.outcome.hits.iter().enumerate().find_map(|(index, hit)| {
            let place = match hit.kind {
                SinkKind::Request if !self.outcome.tried(Action::Request) => Place::Url,
                SinkKind::Query if !starts_like_statement(value) => Place::Sql,
                _ => return None,
            };
            let flow = || Flow::whole(place, Some(index));
            hit.texts.iter().any(|text| text == value).then(flow)
        })
    }

    /// A parser that ran in the same call may have read the file that the value names or holds.
    fn add_named_files(&self, flows: &mut Vec<Flow>) {
        if !flows.iter().any(|it| matches!(it.place, Place::Path | Place::Url | Place::Base64)) {
            return;
        }
        for (index, hit) in self.outcome.hits.iter().enumerate() {
            if let Some(place @ (Place::Loader | Place::Archive | Place::Xml)) =
                place_of(hit.kind, "")
                && flows.iter().all(|it| it.place != place)
            {
                flows.push(Flow::whole(place, Some(index)));
            }
        }
    }

    /// The first call of the right kind that was given the value, or else the only one there was.
    fn hit_for(&self, place: Place, value: &str) -> Option<usize> {
        let hits = self.outcome.hits.iter().enumerate();
        let mut fitting = hits.filter(|(_, hit)| sink_kinds(place).contains(&hit.kind));
        let given = fitting.clone().find(|(_, hit)| hit.holds(value));
        let only = || fitting.next().filter(|it| fitting.all(|other| other.1.stack == it.1.stack));
        Some(given.or_else(only)?.0)
    }
}

impl Flow {
    /// With no text around it.
    pub fn whole(place: Place, hit: Option<usize>) -> Self {
        Self { place, prefix: String::new(), suffix: String::new(), hit, is_written: false }
    }

    /// One value that shows which special characters get through. Each stands between two letters.
    pub fn survey(lead: &str) -> String {
        let pairs = SPECIAL.chars().zip('b'..).flat_map(|(special, letter)| [special, letter]);
        format!("{lead}a{}", String::from_iter(pairs))
    }

    /// For the flow of a survey's lead: the characters that did not arrive as they were.
    pub fn lost(&self) -> String {
        let (arrived, letters) = (self.suffix.to_ascii_lowercase(), ('a'..).zip('b'..));
        let lost = SPECIAL.chars().zip(letters).filter(|(special, (before, after))| {
            !arrived.contains(&format!("{before}{special}{after}"))
        });
        lost.map(|(special, _)| special).collect()
    }
}

/// The kinds of call that take a value to this place.
pub(super) fn sink_kinds(place: Place) -> &'static [SinkKind] {
    match place {
        Place::Shell | Place::Program | Place::Argument => &[SinkKind::Program],
        Place::Script => &[SinkKind::Code, SinkKind::Program],
        Place::Template => &[SinkKind::Template],
        Place::Loader => &[SinkKind::Loader],
        Place::Archive => &[SinkKind::Archive],
        Place::Xml => &[SinkKind::Xml],
        Place::Sql => &[SinkKind::Query],
        Place::Path => &[SinkKind::Path],
        Place::Url | Place::Host | Place::Route | Place::Query | Place::Body => {
            &[SinkKind::Request]
        }
        Place::Pattern => &[SinkKind::Pattern],
        Place::Subject | Place::Base64 => &[],
    }
}

/// The sandbox shows programs and requests better than a hook does.
fn place_of(kind: SinkKind, text: &str) -> Option<Place> {
    Some(match kind {
        SinkKind::Program | SinkKind::Request | SinkKind::Attribute | SinkKind::Unknown => {
            return None;
        }
        SinkKind::Query => starts_like_statement(text).then_some(Place::Sql)?,
        SinkKind::Path | SinkKind::LookUp => Place::Path,
        SinkKind::Code => Place::Script,
        SinkKind::Template => Place::Template,
        SinkKind::Loader => Place::Loader,
        SinkKind::Archive => Place::Archive,
        SinkKind::Xml => Place::Xml,
        SinkKind::Pattern => Place::Pattern,
        SinkKind::Decoder => Place::Base64,
    })
}

pub(crate) fn texts(event: &Event) -> Vec<(Place, Cow<'_, str>)> {
    match event.action {
        Action::Read | Action::Write | Action::Delete => {
            vec![(Place::Path, Cow::from(&event.resource))]
        }
        Action::StandIn => vec![(Place::Script, Cow::from(&event.content))],
        Action::Request => request_texts(event),
        Action::Execute if event.succeeded() => {
            let is_shell = PRODUCTS.shells.has(event.file_name());
            let mut texts = vec![(Place::Program, event.arguments.join(" ").into())];
            let mut takes_line = false;
            for pair in event.arguments.windows(2) {
                let (before, word) = (pair[0].as_str(), Cow::from(&pair[1]));
                takes_line |= is_shell && before.starts_with('-') && before.ends_with('c');
                if !is_shell && precedes_script(before) {
                    texts.push((Place::Script, word.clone()));
                }
                texts.push((if takes_line { Place::Shell } else { Place::Argument }, word));
            }
            texts
        }
        _ => Vec::new(),
    }
}

pub(crate) fn precedes_script(option: &str) -> bool {
    matches!(option, "-e" | "-c" | "--eval" | "-Command")
}

/// Each part as the host decodes it.
fn request_texts(event: &Event) -> Vec<(Place, Cow<'_, str>)> {
    let target = event.arguments.get(1).map_or("", String::as_str);
    let (route, query) = target.split_once('?').unwrap_or((target, ""));
    let fields = |form| form_urlencoded::parse(str::as_bytes(form)).flat_map(|(a, b)| [a, b]);
    let route = percent_decode_str(route).decode_utf8_lossy();
    let mut texts = vec![(Place::Host, Cow::from(&event.resource)), (Place::Route, route)];
    texts.extend(fields(query).map(|text| (Place::Query, text)));

    let (head, body) = event.content.split_once("\r\n\r\n").unwrap_or(("", &event.content));
    // In chunks, it has a length before it and an end mark after it.
    let json = body.find(['{', '[']).filter(|_| head.contains("json"));
    let json = json.zip(body.rfind(['}', ']'])).and_then(|(start, end)| body.get(start..=end));
    let mut parts = Vec::new();
    match json.and_then(|json| serde_json::from_str(json).ok()) {
        Some(json) => add_strings(json, &mut parts),
        None if head.contains("x-www-form-urlencoded") => parts.extend(fields(body)),
        None => parts.extend(body.lines().map(Cow::from)),
    }
    texts.extend(parts.into_iter().map(|text| (Place::Body, text)));
    texts
}

fn add_strings(json: Value, strings: &mut Vec<Cow<'_, str>>) {
    match json {
        Value::String(text) => strings.push(text.into()),
        Value::Array(items) => items.into_iter().for_each(|it| add_strings(it, strings)),
        Value::Object(members) => members.into_iter().for_each(|it| add_strings(it.1, strings)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flows(value: &str, target: &str, content: &str) -> Vec<Flow> {
        let arguments = vec!["POST".into(), target.into()];
        let request = Event::new(Action::Request, "a.example:443");
        let events = vec![Event { arguments, content: content.into(), ..request }];
        Arrivals::of(&Outcome { events, ..Outcome::default() }).flows_of(value)
    }

    #[test]
    fn a_value_is_found_after_a_change_of_case_or_an_encoding() {
        let body = "POST / HTTP/1.1\r\nContent-Type: application/json\r\n\r\n{\"q\": \"a = \\\"FERN LEAF\\\"\"}";
        let found = flows("fern leaf", "/fern%20leaf/6665726e206c656166?q=(fern+leaf)", body);
        let found: Vec<_> = found.iter().map(|it| (it.place, &*it.prefix)).collect();
        let expected = [
            (Place::Route, "/"),
            (Place::Route, "/fern leaf/"),
            (Place::Query, "("),
            (Place::Body, "a = \""),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_survey_shows_what_was_dropped_or_escaped() {
        let arrived = Flow::survey("lead").replace(';', "").replace('"', "\\\"");
        let target =
            format!("/?{}", String::from_iter(form_urlencoded::byte_serialize(arrived.as_bytes())));
        assert_eq!(flows("lead", &target, "")[0].lost(), "\";");
    }
}
