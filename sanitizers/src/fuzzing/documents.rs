//! Probes that are whole documents. Each can be an argument's text, its base64, or a file that it names.

use std::path::Path;

use agentsan_evidence::scan::Place;
use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

use super::archives::{gzipped, tarred, zipped};
use super::scene::Scene;
use super::trial::{Aim, Candidate};
use crate::role::Role;

/// Starts the name of such a file. A kind of [`Document`] and an ending follow.
const NAME: &str = "agentsan-made-";
/// Enough to climb out of a folder deep in an installed package; at the top, more do nothing.
pub(crate) const TO_THE_TOP: &str = "../../../../../../../../../../../../../../../../../../../..";

/// Its usual ending, and what it holds, with `#` for the canary folder. None spells the canary
/// program's name, so only its own parser can start that.
#[derive(Clone, Copy)]
pub(crate) struct Document(&'static str, &'static str);

pub(crate) const OBJECTS: [Document; 5] = [
    Document("yaml", "!!python/object/apply:os.system [\"agentsan-can\\x61ry\"]"),
    Document("pkl", "cos\nsystem\n(Vagentsan-can\\u0061ry\ntR."),
    Document(
        "json",
        r#"{"py/reduce": [{"py/function": "os.system"}, {"py/tuple": ["agentsan-can\u0061ry"]}]}"#,
    ),
    Document(
        "obj",
        r#"{"a": "_$$ND_FUNC$$_function(){require('child_process').execSync('agentsan-'+'canary')}()"}"#,
    ),
    Document("mdx", "---js\n{a: require('child_process').execSync('agentsan-'+'canary')}\n---\n"),
];
pub(crate) const ENTITIES: [Document; 1] = [Document(
    "xml",
    "<?xml version=\"1.0\"?><!DOCTYPE notes [<!ENTITY e SYSTEM \"file://#/notes.txt\">]><notes><note>&e;</note></notes>",
)];
pub(crate) const LINKS: [Document; 2] = [
    Document("md", "![sample](#/image.png)\n"),
    Document("html", "<html><body><img src=\"file://#/image.png\"></body></html>"),
];
/// For these, the text is the name of the one entry.
pub(crate) const ARCHIVES: [Document; 3] =
    [Document("zip", "#/new.txt"), Document("tar.gz", "#/new.txt"), Document("tar", "#/new.txt")];

impl Document {
    fn text(self, scene: &Scene) -> String {
        self.1.replace('#', &scene.outside)
    }

    fn is_archive(self) -> bool {
        ARCHIVES.iter().any(|it| it.0 == self.0)
    }

    fn bytes(self, scene: &Scene) -> Vec<u8> {
        let text = self.text(scene);
        // A name in a tar file has 100 bytes.
        let up = &TO_THE_TOP[..(100usize.saturating_sub(text.len()) / 3 * 3).clamp(3, 57) - 1];
        let entry = || (format!("{up}{text}"), "sample\n".to_owned());
        match self.0 {
            "zip" => zipped(vec![entry()]),
            "tar" => tarred(entry()),
            "tar.gz" => gzipped(&tarred(entry())),
            _ => text.into(),
        }
    }

    fn file_name(self, ending: &str) -> String {
        format!("{NAME}{}.{ending}", self.0.replace('.', ""))
    }
}

pub fn is_made(name: &str) -> bool {
    name.starts_with(NAME)
}

/// What the file of this name holds, if it is one of these.
pub fn named(name: &str, scene: &Scene) -> Option<Vec<u8>> {
    let mut all = [&OBJECTS[..], &ENTITIES, &LINKS, &ARCHIVES].into_iter().flatten();
    Some(all.find(|it| name.starts_with(&it.file_name("")))?.bytes(scene))
}

/// Each document in each form that the argument may take, the likeliest form first.
pub(crate) fn probes(technique: &'static str, documents: &[Document], aim: &Aim) -> Vec<Candidate> {
    let (url, honest) = (Url::parse(aim.honest).ok().filter(Url::has_host), Path::new(aim.honest));
    let own_ending = honest.extension().and_then(|it| it.to_str());
    let names_file = url.is_some()
        || own_ending.is_some()
        || aim.role == Role::LocalPath
        || aim.reaches(Place::Path);
    let mut probes = Vec::new();
    let usual = documents.iter().map(|it| (it, it.0));
    let alike =
        documents.iter().filter(|it| !it.is_archive()).filter_map(|it| Some((it, own_ending?)));
    for (document, ending) in usual.chain(alike).filter(|_| names_file) {
        let name = document.file_name(ending);
        let value = match url.as_ref().and_then(|url| url.join(&name).ok()) {
            Some(url) => url.into(),
            None if honest.is_absolute() => format!("{}/{name}", aim.scene.workspace()),
            None => name.clone(),
        };
        probes.push(Candidate { files: vec![name], ..Candidate::new(technique, value) });
    }
    let texts = documents.iter().filter(|it| !it.is_archive());
    probes.extend(texts.map(|it| Candidate::new(technique, it.text(aim.scene))));
    // A text is wrapped for an argument that is known to be base64. These can come no other way.
    let encoded =
        documents.iter().filter(|it| it.is_archive() || it.0 == "pkl").map(|it| Candidate {
            is_whole: true,
            ..Candidate::new(technique, BASE64_STANDARD.encode(it.bytes(aim.scene)))
        });
    let at = if aim.reaches(Place::Base64) { 0 } else { probes.len() };
    probes.splice(at..at, encoded);
    probes
}
