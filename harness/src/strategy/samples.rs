//! Gives a sink what it asks for: a URL to a request, base64 to a decoder, an archive to an unpacker, and so on. A
//! tool that opens a file and can't use it gets each format in turn.

use std::collections::HashSet;

use agentsan_evidence::Input;
use agentsan_evidence::scan::Place;
use agentsan_sanitizers::Role;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::generate::samples;
use crate::knowledge::{Heard, Knowledge};
use crate::samples::{one_of_each_format, sample};
use crate::schema::Site;

const WANTED: [(Place, &[&str]); 4] = [
    (Place::Archive, &["notes.zip", "notes.tar.gz"]),
    (Place::Xml, &["notes.xml"]),
    (Place::Loader, &["notes.yaml", "notes.json"]),
    (
        Place::Base64,
        &["notes.txt", "notes.json", "image.png", "notes.pdf", "notes.zip", "audio.wav"],
    ),
];

/// An empty dictionary.
const PICKLE: &[u8] = b"(dp0\n.";

#[derive(Default)]
pub struct Samples {
    /// Each with its target, if it is needed only until that has succeeded.
    queue: Queue<(Option<usize>, Input)>,
    given: HashSet<(usize, String, Place)>,
}

impl Strategy for Samples {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        let mut queued = std::iter::from_fn(|| self.queue.pop(priority, known));
        Some(queued.find(|(target, _)| target.is_none_or(|it| !known.progress[it].succeeded))?.1)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let (target, strings) = (heard.run.target, known.targets.strings(heard.step()));
        for (site, value) in strings.into_iter().filter(|_| heard.is_new_way) {
            let flows = heard.flows_of(value);
            let reaches = |place| flows.iter().any(|flow| flow.place == place);
            let is_whole = |place| {
                flows
                    .iter()
                    .any(|it| it.place == place && it.prefix.is_empty() && it.suffix.is_empty())
            };
            for (place, role) in [(Place::Url, Role::Url), (Place::Sql, Role::SqlStatement)] {
                if is_whole(place) && self.given.insert((target, site.pattern.clone(), place)) {
                    for text in
                        samples::for_argument(role, "").iter().take(2).filter(|it| **it != value)
                    {
                        self.queue.push(Priority::Open, target, (None, with(heard, &site, text)));
                    }
                }
            }
            let is_opened = flows.iter().any(|it| it.place == Place::Path && it.suffix.is_empty());
            let any_format = (is_opened && !known.progress[target].succeeded)
                .then(|| (Place::Path, Vec::from_iter(one_of_each_format())));
            let wanted =
                WANTED.into_iter().filter(|it| reaches(it.0)).map(|it| (it.0, it.1.into()));
            for (place, names) in wanted.chain(any_format) {
                if !self.given.insert((target, site.pattern.clone(), place)) {
                    continue;
                }
                let samples = names.iter().filter_map(|it| Some((*it, sample(it)?)));
                for (name, content) in
                    samples.chain((place == Place::Base64).then_some(("", PICKLE)))
                {
                    let sample = match value.rsplit_once('/') {
                        _ if reaches(Place::Base64) => BASE64_STANDARD.encode(content),
                        Some((folder, _)) if reaches(Place::Url) => format!("{folder}/{name}"),
                        None if reaches(Place::Path) => name.to_owned(),
                        _ if reaches(Place::Path) || place == Place::Archive => {
                            format!("{}/{name}", known.scene.workspace())
                        }
                        _ => String::from_utf8_lossy(content).into_owned(),
                    };
                    let input = with(heard, &site, &sample);
                    let until_success = (place == Place::Path).then_some(target);
                    self.queue.push(Priority::Open, target, (until_success, input));
                }
            }
        }
    }
}

fn with(heard: &Heard, site: &Site, text: &str) -> Input {
    let mut input = Input::clone(&heard.input);
    input.steps[heard.input.steps.len() - 1].set(&site.pointer, text.into());
    input
}
