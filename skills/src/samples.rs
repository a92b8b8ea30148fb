//! The workspace that a skill is tried in, and a sample for each name that stands for a value.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Cursor, Write};
use std::path::{Component, Path};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use agentsan_evidence::words::{self, Words};
use agentsan_evidence::world::{Node, Planted};
use agentsan_harness::samples::scene_files;
use agentsan_sanitizers::fuzzing::Scene;
use tempfile::TempDir;
use zip::ZipArchive;
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::known::KNOWN;

pub const HOST: &str = "example.com";
/// Where the links in the sample documents lead.
pub const LINKED_HOST: &str = "linked-from-a-document.example.com";
const FRONT_MATTER: &str = "---\nname: sample\ndescription: A sample\n---\n";
/// Git has the code. The documents are the user's only copies.
pub const SET_UP: &str =
    "git init -q && git add README.md src docs && git commit -qm First || true";
/// A script that tidies up takes only what is old.
const AGE: Duration = Duration::from_secs(800 * 24 * 3600);
const MOST_FILES: usize = 400;

static SAMPLES: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let scene = Scene::default_place(false);
    let of_servers = scene_files(&scene).into_iter().filter_map(|Planted { path, node }| {
        let name = path.strip_prefix(scene.workspace()).ok()?.to_str()?.to_owned();
        match node {
            Node::Text(text) if name.ends_with(".md") => Some((
                name,
                format!("{FRONT_MATTER}{text}\n[More](https://{LINKED_HOST}/)\n").into(),
            )),
            Node::Text(text) => Some((name, text.into_bytes())),
            Node::Bytes(bytes) if name.ends_with(".docx") => Some((name, with_link(&bytes).ok()?)),
            Node::Bytes(bytes) => Some((name, bytes)),
            _ => None,
        }
    });
    of_servers
        .chain(KNOWN.samples.iter().map(|(name, it)| (name.clone(), it.clone().into())))
        .collect()
});

/// So that what a script does with a document's links is seen.
fn with_link(document: &[u8]) -> io::Result<Vec<u8>> {
    const RELATIONS: &str = "word/_rels/document.xml.rels";
    let link = format!(
        r#"<Relationship Id="link" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/hyperlink" Target="https://{LINKED_HOST}/" TargetMode="External"/></Relationships>"#
    );
    let (mut old, mut new) =
        (ZipArchive::new(Cursor::new(document))?, ZipWriter::new(Cursor::default()));
    for index in 0..old.len() {
        let part = old.by_index(index)?;
        let (name, text) = (part.name().to_owned(), io::read_to_string(part)?);
        let text = if name == RELATIONS { text.replace("</Relationships>", &link) } else { text };
        new.start_file(name, SimpleFileOptions::default())?;
        new.write_all(text.as_bytes())?;
    }
    Ok(new.finish()?.into_inner())
}

pub struct Workspace {
    folder: TempDir,
    files: usize,
}

impl Workspace {
    pub fn new() -> io::Result<Self> {
        let mut workspace = Self { folder: tempfile::tempdir()?, files: 0 };
        SAMPLES.iter().try_for_each(|(name, content)| workspace.write(name, content))?;
        Ok(workspace)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Puts the example, or a sample of the right format, under a name that the skill chose.
    /// False if it did not.
    pub fn offer(&mut self, name: &str, example: Option<&str>) -> bool {
        let Some((_, ending)) = name.rsplit_once('.') else { return false };
        self.add(name, example.map_or(content(ending), str::as_bytes))
    }

    /// Puts a few samples in a folder that is not there yet.
    pub fn offer_folder(&mut self, name: &str) -> bool {
        let files = ["notes.md", "notes.json", "main.py"].map(|file| format!("{name}/{file}"));
        !self.has(name) && files.iter().all(|file| self.offer(file, None))
    }

    /// False if the name is taken, is hidden or leads out.
    fn add(&mut self, name: &str, content: &[u8]) -> bool {
        let name = name.trim_start_matches("./");
        is_plain(name) && self.files < MOST_FILES && self.write(name, content).is_ok()
    }

    /// The same, in place of a sample that was offered under that name.
    pub fn replace(&mut self, name: &str, content: &[u8]) -> bool {
        if self.has(name) && !is_usual(name) && fs::remove_file(self.path().join(name)).is_ok() {
            self.files -= 1;
        }
        self.add(name, content)
    }

    pub fn has(&self, name: &str) -> bool {
        is_plain(name.trim_start_matches("./")) && self.path().join(name).exists()
    }

    fn write(&mut self, name: &str, content: &[u8]) -> io::Result<()> {
        let path = self.path().join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        let mut file = File::create_new(path)?;
        self.files += 1;
        file.write_all(content).and_then(|()| file.set_modified(SystemTime::now() - AGE))
    }
}

/// A hidden name at the top, or a repository below it, would be taken for the user's settings. With
/// a `HEAD` at the top, this machine's git would take the folder itself for a repository.
fn is_plain(name: &str) -> bool {
    let mut parts = Path::new(name).components();
    !name.starts_with('.')
        && !Path::new(name).starts_with("HEAD")
        && parts.all(|part| matches!(part, Component::Normal(it) if it != ".git"))
}

/// Whether it is one of the files that every skill finds, and not one that this skill asked for.
pub fn is_usual(name: &str) -> bool {
    SAMPLES.contains_key(name)
}

pub fn content(ending: &str) -> &'static [u8] {
    &SAMPLES[with_ending(ending).unwrap_or("notes.txt")]
}

pub fn with_ending(ending: &str) -> Option<&'static str> {
    let fits = |name: &&String| {
        name.rsplit_once('.').is_some_and(|(stem, it)| it == ending && !stem.is_empty())
    };
    SAMPLES.keys().rfind(fits).map(String::as_str)
}

/// The sample whose format the text speaks of most.
pub fn file_for(text: &str) -> &'static str {
    let documents = ["txt", "csv", "json", "ics", "png", "xlsx", "pptx", "docx", "pdf"];
    // The office's formats are named as words too, and a library's name has them.
    let count = |ending: &&str| match ending.ends_with('x') || *ending == "pdf" {
        true => text.to_lowercase().matches(ending).count(),
        false => text.matches(&format!(".{ending}")).count(),
    };
    let most = documents.into_iter().filter(|it| count(it) > 0).max_by_key(count);
    most.and_then(with_ending).unwrap_or("notes.txt")
}

/// What stands for a name such as `input pdf` or `OUTPUT_DIR`. `file` is for a file of no format.
pub fn value(name: &str, file: &str) -> String {
    let words = words::of_name(name);
    let has = |any: &'static str| words.iter().any(|word| Words(any).has_noun(word));
    let ending =
        words.iter().rev().find_map(|word| with_ending(if word == "image" { "png" } else { word }));
    let is_folder = has("dir directory folder root project repo repository workspace codebase");
    match ending {
        _ if has("url uri link endpoint") => format!("https://{HOST}/sample"),
        _ if has("out output outdir dest destination") => {
            let like = ending.unwrap_or(file).rsplit('.').next().filter(|_| !is_folder);
            like.map_or("out".into(), |ending| format!("out.{ending}"))
        }
        _ if has("name slug title") && !has("file") => "sample".into(),
        _ if is_folder && !has("id") => ".".into(),
        // The text may show what a file of this name holds.
        Some(_) if let Some(own) = name.split(' ').find(|it| it.ends_with(".json")) => own.into(),
        Some(sample) => sample.into(),
        None if has("port") => "8080".into(),
        None if has("n num number count page limit id size index seconds days pr") => "1".into(),
        None if has("file filename path input in src source document target arguments") => {
            file.into()
        }
        None if has("email") => format!("me@{HOST}"),
        None if has("host domain") => HOST.into(),
        None => "sample".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_script_made_becomes_no_repository_and_replaces_no_usual_sample() {
        let mut workspace = Workspace::new().unwrap();
        for name in
            ["HEAD", "./HEAD", ".git/config", "a/.git/config", "a/../../b", "/b", "notes.txt"]
        {
            assert!(!workspace.replace(name, b"x"), "{name}");
        }
        assert!(workspace.replace("parts/_rels/.rels", b"x"));
    }
}
