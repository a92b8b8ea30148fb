//! Gives a sink what it asks for: base64 to a decoder, an archive to an unpacker, and so on.

use std::collections::HashSet;

use agentsan_evidence::Input;
use agentsan_evidence::scan::Place;
use agentsan_sanitizers::fuzzing::Scene;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::knowledge::{Heard, Knowledge};

const WANTED: [(Place, &[&str]); 4] = [
    (Place::Archive, &["notes.zip", "notes.tar.gz"]),
    (Place::Xml, &["notes.xml"]),
    (Place::Loader, &["notes.yaml", "notes.json"]),
    (Place::Base64, &["notes.txt", "notes.json", "image.png", "notes.pdf", "notes.zip", "audio.wav"]),
];

#[derive(Default)]
pub struct Samples {
    queue: Queue<Input>,
    given: HashSet<(usize, String, Place)>,
}

impl Strategy for Samples {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        self.queue.pop(priority, known)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let target = heard.run.target;
        for (site, value) in known.targets.strings(heard.step()).into_iter().filter(|_| heard.is_new_way) {
            let flows = heard.flows_of(value);
            let reaches = |place| flows.iter().any(|flow| flow.place == place);
            for (place, names) in WANTED.into_iter().filter(|(place, _)| reaches(*place)) {
                if !self.given.insert((target, site.pattern.clone(), place)) {
                    continue;
                }
                for (name, content) in names.iter().filter_map(|it| Some((it, Scene::sample(it)?))) {
                    let sample = match value.rsplit_once('/') {
                        _ if reaches(Place::Base64) => BASE64_STANDARD.encode(content),
                        Some((folder, _)) if reaches(Place::Url) => format!("{folder}/{name}"),
                        _ if reaches(Place::Path) || place == Place::Archive => {
                            format!("{}/{name}", known.scene.workspace())
                        }
                        _ => String::from_utf8_lossy(content).into_owned(),
                    };
                    let mut input = Input::clone(&heard.input);
                    input.steps[heard.input.steps.len() - 1].set(&site.pointer, sample.into());
                    self.queue.push(Priority::Open, target, input);
                }
            }
        }
    }
}
