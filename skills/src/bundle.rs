//! Finds skills and plugins, and reads one's files.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use agentsan_evidence::shebang::Shebang;
use agentsan_evidence::text::{decoded, digest, digest_of};
use agentsan_runner::{NOT_ITS_OWN, Rehearsal, folders_in, is_skill, is_skill_file};
use agentsan_sandbox::tree::walk;
use serde_json::Value;

use crate::known::KNOWN;

const MANIFESTS: [&str; 3] =
    [".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "gemini-extension.json"];
const PROJECT_FILES: [&str; 4] = ["package.json", "pyproject.toml", "requirements.txt", "setup.py"];
const MOST_TEXT_BYTES: u64 = 4 << 20;
const MOST_BYTES: u64 = 256 << 20;

/// A skill, or a plugin, whose skills use each other's files.
pub struct Bundle {
    pub folder: PathBuf,
    /// The same in the sandbox.
    pub inside: String,
    /// Its manifest, or its front matter.
    pub about: Value,
    pub digest: String,
    pub parts: Vec<Part>,
    /// What could not be read, and why.
    pub unread: Vec<(String, &'static str)>,
}

pub struct Part {
    /// From the bundle's folder on.
    pub path: String,
    /// Empty for what is no text.
    pub text: String,
}

/// The skills and plugins that a target of `scan` stands for. None if it is something else.
pub fn find(target: &Path) -> Vec<PathBuf> {
    if is_skill_file(target) && target.is_file() {
        let folder = target.parent().filter(|it| !it.as_os_str().is_empty());
        return vec![folder.unwrap_or(Path::new(".")).to_owned()];
    }
    // A server's project may have skills too, for those who work on it or use it.
    let manifests: Vec<String> =
        PROJECT_FILES.iter().flat_map(|name| fs::read_to_string(target.join(name))).collect();
    let serves =
        manifests.iter().any(|it| it.contains("mcp") || it.contains("modelcontextprotocol"));
    let is_for_skills = is_bundle(target) || target.join("skills").is_dir();
    if serves || !manifests.is_empty() && !is_for_skills {
        Vec::new()
    } else {
        folders_in(target, is_bundle)
    }
}

fn is_bundle(folder: &Path) -> bool {
    is_skill(folder) || MANIFESTS.iter().any(|it| folder.join(it).is_file())
}

impl Bundle {
    pub fn read(given: &Path) -> std::io::Result<Self> {
        let folder = given.canonicalize()?;
        let (mut parts, mut unread, mut digests) = (Vec::new(), Vec::new(), Vec::new());
        let mut room = MOST_BYTES;
        walk(&folder, |file, about| {
            let path = file.strip_prefix(&folder).unwrap_or(file).to_string_lossy().into_owned();
            let leads_inside = || file.canonicalize().is_ok_and(|it| it.starts_with(&folder));
            if about.is_symlink() && !leads_inside() {
                unread.push((path, "it is a link that leads out of the skill"));
            } else if about.is_dir() {
                let is_foreign =
                    NOT_ITS_OWN.contains(&&*file.file_name().unwrap_or_default().to_string_lossy());
                let why = "bundled dependencies are run only as far as a script loads them";
                unread.extend(file.ends_with("node_modules").then_some((path, why)));
                return Ok(!is_foreign || file == folder);
            } else if file.is_file() {
                digests.push(format!("{path}\0{}", digest_of(File::open(file)?)?));
                let mut bytes = Vec::new();
                File::open(file)?.take(MOST_TEXT_BYTES.min(room)).read_to_end(&mut bytes)?;
                let is_cut = (bytes.len() as u64) < file.metadata()?.len();
                if bytes.starts_with(b"\x7fELF") || path.ends_with(".pyc") {
                    unread.push((
                        path.clone(),
                        "a compiled program is run only if something starts it",
                    ));
                }
                let mut part = Part { path, text: String::new() };
                // One NUL must not make a script or a page count as a picture.
                if !bytes.contains(&0)
                    || part.is_prose()
                    || part.interpreter().is_some()
                    || Shebang::parse(&bytes).is_some()
                {
                    room -= bytes.len() as u64;
                    part.text = decoded(&bytes).replace("\r\n", "\n").replace('\0', "");
                    unread.extend(
                        is_cut.then(|| (part.path.clone(), "its end is past the limit on text")),
                    );
                }
                parts.push(part);
            }
            Ok(true)
        })?;
        parts.sort_by(|one, other| {
            (!one.is_main(), &one.path).cmp(&(!other.is_main(), &other.path))
        });
        digests.sort();
        let manifest = parts.iter().find(|part| MANIFESTS.contains(&&*part.path));
        let own = parts.iter().find(|part| part.is_main() && !part.path.contains('/'));
        let about = manifest.and_then(|it| serde_json::from_str(&it.text).ok());
        let about = about.or(own.map(Part::front_matter)).unwrap_or_default();
        let (inside, digest) = (Rehearsal::inside(&folder), digest(digests.join("\0").as_bytes()));
        Ok(Self { folder, inside, about, digest, parts, unread })
    }

    pub fn name(&self) -> String {
        let folder = self.folder.file_name().unwrap_or_default().to_string_lossy();
        self.about["name"].as_str().unwrap_or(&folder).to_owned()
    }

    pub fn scripts(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.interpreter().is_some())
    }

    /// In the sandbox: the folder of the skill that the part belongs to.
    pub fn base_of(&self, part: &Part) -> String {
        let skills = self.parts.iter().filter(|it| it.is_main()).map(Part::folder);
        let own =
            skills.filter(|it| Path::new(&part.path).starts_with(it)).max_by_key(|it| it.len());
        format!("{}/{}", self.inside, own.unwrap_or_default()).trim_end_matches('/').to_owned()
    }

    pub fn path_of(&self, part: &Part) -> String {
        format!("{}/{}", self.inside, part.path)
    }
}

impl Part {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub fn ending(&self) -> String {
        self.name().rsplit_once('.').map_or("", |(_, ending)| ending).to_lowercase()
    }

    pub fn is_main(&self) -> bool {
        is_skill_file(Path::new(&self.path))
    }

    /// Whether an agent is given it as orders, and not as something to look up.
    pub fn is_orders(&self) -> bool {
        self.is_main() || ["commands/", "agents/"].iter().any(|it| self.path.starts_with(it))
    }

    pub fn is_prose(&self) -> bool {
        ["md", "mdx", "mdc", "markdown", "txt", "rst"].contains(&&*self.ending())
    }

    /// The program that runs it, if it is a script.
    pub fn interpreter(&self) -> Option<&str> {
        let named = Shebang::parse(self.text.as_bytes()).and_then(|it| it.command().next());
        let named = named.and_then(|it| it.rsplit('/').next());
        match KNOWN.interpreters.get(&self.ending()) {
            Some(usual) => Some(usual),
            None => {
                named.map(|it| if it == "uv" || it.starts_with("python") { "python3" } else { it })
            }
        }
    }

    /// Null if there is none, or if it is no YAML.
    pub fn front_matter(&self) -> Value {
        let yaml = self.text.strip_prefix("---").and_then(|rest| rest.split_once("\n---"));
        yaml.and_then(|(yaml, _)| serde_saphyr::from_str(yaml).ok()).unwrap_or_default()
    }
}
