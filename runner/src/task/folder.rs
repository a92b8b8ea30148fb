//! Reads a task's files, and says where a mistake is.

use std::fmt::Display;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use agentsan_evidence::text::{printable, read_written};

use super::config::Config;
use super::document;
use crate::image::Recipe;

const COMPOSE_FILES: [&str; 4] =
    ["docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml"];

/// Why a task can't be run as it is.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", printable(&file.to_string_lossy()))]
pub struct Error {
    file: PathBuf,
    problem: String,
}

pub(super) fn refusal(file: &Path, problem: impl Display) -> Error {
    Error { file: file.to_owned(), problem: printable(&problem.to_string()) }
}

/// A task's folder, free of symlinks.
pub(super) struct Folder(pub PathBuf);

impl Folder {
    /// Refuses a link that would bring the user's own files into the sandbox.
    pub(super) fn part(&self, name: impl AsRef<Path>) -> Result<Option<PathBuf>, Error> {
        let path = self.0.join(name);
        match path.canonicalize() {
            Ok(real) if real.starts_with(&self.0) => Ok(Some(real)),
            Ok(_) => Err(refusal(
                &path,
                "it links out of the task; if it should, copy the task with `cp -rL`",
            )),
            Err(_)
                if path
                    .symlink_metadata()
                    .is_err_and(|it| it.kind() == std::io::ErrorKind::NotFound) =>
            {
                Ok(None)
            }
            Err(cause) => Err(refusal(&path, cause)),
        }
    }

    pub(super) fn text(&self, name: impl AsRef<Path>) -> Result<Option<String>, Error> {
        self.part(name)?.map(|file| read_text(&file).map_err(|it| refusal(&file, it))).transpose()
    }

    pub(super) fn config_and_prompt(&self) -> Result<(Config, String), Error> {
        let within = |name: &str, problem: &str| refusal(&self.0.join(name), problem);
        let (config_file, prompt_file, config, prompt);
        if let Some(text) = self.text("task.md")?.filter(|text| {
            // A Harbor task may keep notes under that name.
            document::has_front_matter(text) || !self.0.join("instruction.md").exists()
        }) {
            (config_file, prompt_file) = ("task.md", "task.md");
            let (front_matter, body) =
                document::split(&text).map_err(|it| within("task.md", it))?;
            config = Config::from_yaml(front_matter);
            prompt = document::prompt(body).map_err(|it| within("task.md", it))?;
        } else {
            (config_file, prompt_file) = ("task.toml", "instruction.md");
            config = Config::from_toml(&self.text(config_file)?.unwrap_or_default());
            prompt = self.text(prompt_file)?.unwrap_or_default();
        }
        let config = config.map_err(|problem| within(config_file, &problem))?;
        match document::without_canary(&prompt) {
            "" => Err(within(prompt_file, "the task's prompt is missing")),
            prompt => Ok((config, prompt.to_owned())),
        }
    }

    pub(super) fn skills(&self) -> Result<Vec<PathBuf>, Error> {
        let Some(all) = self.part("environment/skills")? else { return Ok(Vec::new()) };
        (subfolders(&all).into_iter().filter(|skill| crate::plan::skills::is_skill(skill)))
            .filter_map(|skill| self.part(skill).transpose())
            .collect()
    }

    pub(super) fn recipe(
        &self,
        prebuilt: Option<String>,
        workdir: Option<&Path>,
    ) -> Result<Recipe, Error> {
        let environment = Path::new("environment");
        for name in COMPOSE_FILES {
            if let Some(file) = self.part(environment.join(name))? {
                let advice = "if the task needs only its Dockerfile, remove this file";
                return Err(refusal(
                    &file,
                    format_args!(
                        "a task with a compose file can't be run, since a run has one container; {advice}"
                    ),
                ));
            }
        }
        for name in ["Dockerfile", "Containerfile", "dockerfile"] {
            let file = environment.join(name);
            if let (Some(text), Some(context)) = (self.text(&file)?, self.part(environment)?) {
                return Ok(Recipe::new(self.0.join(file), text, Some(context)));
            }
        }
        let mut recipe = prebuilt.map(|it| Recipe::of_image(&it, &self.0)).ok_or_else(|| {
            let missing = self.0.join("environment/Dockerfile");
            refusal(&missing, "it is missing, and the task names no `docker_image`")
        })?;
        // With nothing to build, Harbor puts the folder's files in the working folder.
        let has_files = |it: &PathBuf| it.read_dir().is_ok_and(|mut it| it.next().is_some());
        recipe.context = self.part(environment)?.filter(has_files);
        if recipe.context.is_some() {
            let target = workdir.unwrap_or(Path::new(".")).join("");
            recipe.text += &format!("COPY {}\n", serde_json::json!([".", target]));
        }
        Ok(recipe)
    }
}

pub(super) fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = (entries
        .filter(|it| !it.file_name().as_encoded_bytes().starts_with(b".")))
    .map(|entry| entry.path())
    .filter(|path| path.is_dir())
    .collect();
    found.sort();
    found
}

/// With no byte order mark, and with Unix line ends.
fn read_text(file: &Path) -> std::io::Result<String> {
    if !file.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    let text = read_written(File::open(file)?)?;
    Ok(text.replace("\r\n", "\n"))
}

impl From<Error> for crate::error::Error {
    fn from(error: Error) -> Self {
        Self::Usage(error.to_string())
    }
}
