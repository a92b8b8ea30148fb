//! An image and how to start it, which is what a `docker run` command says.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::text::clipped;
use agentsan_evidence::words::Words;

use crate::made_up::fitting;
use crate::text_file;

const ENGINES: Words = Words("docker podman nerdctl finch");
/// Far fewer of `run`'s flags take no value than take one.
const SWITCHES: &str = "--detach --disable-content-trust --env-host --help --http-proxy --init \
    --interactive --no-healthcheck --no-hostname --no-hosts --oom-kill-disable --passwd \
    --privileged --publish-all --quiet --read-only --read-only-tmpfs --replace --rm --rmi --rootfs \
    --sig-proxy --tls-verify --tty --unsetenv-all --use-api-socket";
const SWITCH_LETTERS: &str = "diPqt";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Container {
    /// The image, with its registry if one is written.
    pub name: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
    /// These three stand in place of the image's own.
    pub entrypoint: Option<String>,
    pub workdir: Option<String>,
    pub user: Option<String>,
    /// In place of the image's command, unless there is none.
    pub arguments: Vec<String>,
    /// One with no value has that of the engine's own environment.
    variables: Vec<(String, Option<String>)>,
    /// Where folders are mounted.
    volumes: Vec<PathBuf>,
}

impl Container {
    pub const PREFIX: &str = "oci:";

    /// `reference` is `NAME[:TAG][@DIGEST]`.
    pub fn of_image(reference: &str) -> Result<Self, String> {
        let (rest, digest) =
            reference.split_once('@').map_or((reference, None), |it| (it.0, Some(it.1)));
        // A registry's port comes before a slash.
        let tagged = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (name, tag) = tagged.map_or((rest, None), |it| (it.0, Some(it.1)));
        let is_made_of = |text: &str, signs: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        let is_digest = |it: &str| {
            it.split_once(':')
                .is_some_and(|(kind, sum)| is_made_of(kind, "") && is_made_of(sum, ""))
        };
        let is_name = name.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '[')
            && is_made_of(name, "._-/:[]")
            && !name.contains("//");
        if !is_name || !tag.is_none_or(|it| is_made_of(it, "._-")) || !digest.is_none_or(is_digest)
        {
            return Err(format!(
                "`{}` is not an image's name: write NAME, NAME:TAG or NAME@sha256:DIGEST",
                clipped(reference, 200)
            ));
        }
        let (tag, digest) = (tag.map(String::from), digest.map(String::from));
        Ok(Self { name: name.into(), tag, digest, ..Self::default() })
    }

    /// `None` for a command that runs no container. It starts in `folder`.
    pub fn from_command(command: &[String], folder: &Path) -> Option<Result<Self, String>> {
        let (program, words) = command.split_first()?;
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let words = words.strip_prefix(&["container"]).unwrap_or(&words).strip_prefix(&["run"])?;
        let is_engine = ENGINES.has(Path::new(program).file_stem()?.to_str()?);
        is_engine.then(|| Self::from_flags(words, folder))
    }

    fn from_flags(words: &[&str], folder: &Path) -> Result<Self, String> {
        let (mut words, mut flags) = (words.iter().copied().peekable(), Vec::new());
        while let Some(word) = words.next_if(|it| it.starts_with('-')).filter(|it| *it != "--") {
            let Some((flag, joined)) = with_value(word) else { continue };
            let value = joined.or_else(|| words.next());
            flags.push((flag, value.ok_or(format!("`{}` needs a value", clipped(word, 100)))?));
        }
        let mut container = Self::of_image(words.next().ok_or("the command names no image")?)?;
        container.arguments = words.map(String::from).collect();
        flags.into_iter().try_for_each(|(flag, value)| container.take(flag, value, folder))?;
        Ok(container)
    }

    /// The other flags are about the engine's walls, and the sandbox has its own.
    fn take(&mut self, flag: &str, value: &str, folder: &Path) -> Result<(), String> {
        match flag {
            "e" | "env" => self.variables.push(match value.split_once('=') {
                Some((name, value)) => (name.into(), Some(value.into())),
                None => (value.into(), None),
            }),
            // A file of secrets, so only its names are used.
            "env-file" => {
                let text = text_file::read(&folder.join(value)).unwrap_or_default();
                let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
                let names = lines.filter_map(|line| Some(line.split_once('=')?.0.trim()));
                self.variables.extend(names.map(|name| (name.into(), None)));
            }
            "entrypoint" => self.entrypoint = Some(value.into()),
            "w" | "workdir" => self.workdir = Some(value.into()),
            "u" | "user" => self.user = Some(value.into()),
            "v" | "volume" => {
                // A source on Windows has a colon of its own, and options may follow.
                let mut parts = value.split(':').rev().skip_while(|it| !is_absolute(it));
                self.mount(parts.next(), parts.next(), value, folder)?;
            }
            "mount" => {
                let field = |names: Words| {
                    let mut fields = value.split(',').filter_map(|it| it.split_once('='));
                    fields.find(|(name, _)| names.has(name)).map(|(_, value)| value)
                };
                if field(Words("type")) != Some("tmpfs") {
                    let target = field(Words("target dst destination"));
                    self.mount(target, field(Words("source src")), value, folder)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn mount(
        &mut self,
        target: Option<&str>,
        source: Option<&str>,
        written: &str,
        folder: &Path,
    ) -> Result<(), String> {
        let target = target.filter(|it| is_absolute(it)).ok_or_else(|| {
            format!("the mount `{}` has no absolute path as its target", clipped(written, 200))
        })?;
        // A file of settings, or a socket, is no place for samples.
        let source = source.filter(|it| it.contains('/')).map(|it| folder.join(it).metadata());
        if source.and_then(Result::ok).is_none_or(|it| it.is_dir()) {
            self.volumes.push(target.into());
        }
        Ok(())
    }

    /// The same for every version.
    pub fn label(&self) -> String {
        format!("{}{}", Self::PREFIX, self.name)
    }

    /// `TAG`, `DIGEST` or `TAG@DIGEST`.
    pub fn version(&self) -> String {
        Vec::from_iter(self.tag.iter().chain(&self.digest).map(String::as_str)).join("@")
    }

    /// What the command sets inside. `outside` is the environment that it runs in.
    pub fn variables(&self, outside: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let named = self.variables.iter().filter(|(name, _)| !name.is_empty());
        let values = named.map(|(name, value)| {
            let value = value.as_ref().or(outside.get(name)).cloned();
            (name.clone(), value.unwrap_or_else(|| fitting(name, "", "")))
        });
        values.collect()
    }

    /// Each mounted folder. An argument that names one above them is where the server must stay.
    pub fn roots(&self) -> Vec<PathBuf> {
        let named = self.arguments.iter().filter_map(|it| it.rsplit('=').next()).map(PathBuf::from);
        let is_above = |path: &PathBuf| {
            path.parent().is_some()
                && !self.volumes.contains(path)
                && self.volumes.iter().any(|volume| volume.starts_with(path))
        };
        named.filter(is_above).chain(self.volumes.iter().cloned()).collect()
    }

    /// Without its variables and mounts, which a launch keeps apart.
    pub fn to_command(&self) -> Vec<String> {
        let flags =
            [("entrypoint", &self.entrypoint), ("workdir", &self.workdir), ("user", &self.user)];
        let flags = flags.map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)));
        let parts = [(':', &self.tag), ('@', &self.digest)];
        let parts = parts.map(|(sign, part)| Some(format!("{sign}{}", part.as_ref()?)));
        let image = self.name.clone() + &String::from_iter(parts.into_iter().flatten());
        let start = ["docker", "run", "-i", "--rm"].map(String::from).into_iter();
        let start = start.chain(flags.into_iter().flatten()).chain([image]);
        start.chain(self.arguments.iter().cloned()).collect()
    }
}

fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path.starts_with(WORKSPACE)
}

/// A flag's name, and its value if that is in the same word. `None` for switches.
fn with_value(word: &str) -> Option<(&str, Option<&str>)> {
    if let Some(long) = word.strip_prefix("--") {
        let (name, value) = long.split_once('=').map_or((long, None), |it| (it.0, Some(it.1)));
        return SWITCHES.split_whitespace().all(|it| it[2..] != *name).then_some((name, value));
    }
    let letters = word[1..].trim_start_matches(|it| SWITCH_LETTERS.contains(it));
    let (name, value) = letters.split_at_checked(1).filter(|(name, _)| *name != "=")?;
    Some((name, (!value.is_empty()).then(|| value.strip_prefix('=').unwrap_or(value))))
}
