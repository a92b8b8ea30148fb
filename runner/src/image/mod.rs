//! Turns a Dockerfile, or an image's name, into a root file system, once for each content.

mod base;
mod buildah;
mod built;
mod cache;
mod carry;
mod dockerfile;
mod error;
mod pull;
mod recipe;
mod tree;
mod user;

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::AtomicBool;

use agentsan_evidence::text::{digest, printable};
use sha2::{Digest, Sha256};

use base::Base;
pub use base::Settings;
use buildah::Buildah;
pub use built::Image;
use built::LAYOUT_VERSION;
pub use carry::Carried;
use dockerfile::Dockerfile;
pub use error::Error;
pub use pull::Pull;
use recipe::Config;
pub use recipe::{Plan, Recipe};
use tree::Judged;

impl Plan {
    pub fn new(recipe: &Recipe, settings: &Settings) -> Result<Self, Error> {
        let refuse = |(line, reason): (usize, String)| Error::Refused {
            place: recipe.place(line),
            reason: printable(&reason),
        };
        let dockerfile = Dockerfile::parse(&recipe.text).map_err(refuse)?;
        let folder = recipe.context.as_ref().unwrap_or(&recipe.file);
        let mut hash = Sha256::new_with_prefix(LAYOUT_VERSION.to_le_bytes());
        hash.update(dockerfile.render(str::to_owned));
        let mut bases = BTreeMap::new();
        for instruction in dockerfile.instructions() {
            let Some(reference) = instruction.image() else { continue };
            let base =
                settings.base(reference, folder).map_err(|it| refuse((instruction.line, it)))?;
            match &base {
                Base::Registry(name) => hash.update(name),
                Base::Saved { path, .. } | Base::Files(path) => {
                    tree::digest(path, Judged::BySizeAndTime, &mut hash)?;
                }
            }
            bases.entry(reference.to_owned()).or_insert((instruction.line, base));
        }
        if let Some(context) = &recipe.context {
            tree::digest(context, Judged::ByContent, &mut hash)?;
        }
        let hash = digest(&hash.finalize())[..32].to_owned();
        Ok(Self { hash, recipe: recipe.clone(), dockerfile, bases })
    }

    /// Builds the image unless it is there already.
    pub fn image(&self, interrupted: &AtomicBool) -> Result<Image, Error> {
        let (user, workdir) = (self.recipe.user.as_deref(), self.recipe.workdir.as_deref());
        let file = printable(&self.recipe.file.to_string_lossy());
        let folder = cache::find_or_build(&self.hash, interrupted, |image, work_folder| {
            let buildah = Buildah::new(work_folder, self.recipe.timeout, interrupted)?;
            tracing::info!("building the image of {file}");
            let root = image.join("root");
            let mut config = buildah.build(self, &root)?;
            config.skill_folders = tree::folders_with(&root, "SKILL.md")?;
            if !config.entrypoint.is_empty() {
                tracing::warn!("{file}: a run does not start the image's ENTRYPOINT");
            }
            Ok(fs::write(image.join(Config::FILE), serde_json::json!(config).to_string())?)
        })?;
        Image::open(&folder, &self.hash, user, workdir, file)
    }
}
