//! Takes an image from its registry as it is. Nothing is built, so none of its code runs.

use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use agentsan_evidence::text::{self, printable};

use super::base::Base;
use super::buildah::Buildah;
use super::built::{Image, LAYOUT_VERSION};
use super::cache;
use super::error::Error;
use super::recipe::Config;

pub struct Pull<'a> {
    /// With no tag and no digest.
    pub name: &'a str,
    pub timeout: Duration,
    pub interrupted: &'a AtomicBool,
}

impl Pull<'_> {
    /// What the tag means today, for this machine's processor. No layer is downloaded.
    pub fn digest_of(&self, tag: &str) -> Result<String, Error> {
        let reference = format!("{}:{tag}", self.name);
        let base = self.base(&reference)?;
        cache::with_work_folder(|folder| self.buildah(folder)?.digest(&base, &reference))
    }

    /// Downloads it unless it is there already. `user` and `workdir` stand in place of its own.
    pub fn image(
        &self,
        digest: &str,
        user: Option<&str>,
        workdir: Option<&Path>,
    ) -> Result<Image, Error> {
        let reference = format!("{}@{digest}", self.name);
        let base = self.base(&reference)?;
        let hash = &text::digest(format!("{LAYOUT_VERSION} {digest}").as_bytes())[..32];
        let folder = cache::find_or_build(hash, self.interrupted, |image, work_folder| {
            let buildah = self.buildah(work_folder)?;
            tracing::info!("pulling {}", printable(&reference));
            let config = buildah.pull(&base, &reference, &image.join("root"))?;
            Ok(fs::write(image.join(Config::FILE), serde_json::json!(config).to_string())?)
        })?;
        Image::open(&folder, hash, user, workdir, printable(self.name))
    }

    fn buildah(&self, work_folder: &Path) -> Result<Buildah<'_>, Error> {
        Buildah::new(work_folder, self.timeout, self.interrupted)
    }

    fn base(&self, reference: &str) -> Result<Base, Error> {
        let refuse = |reason| Error::Refused { place: printable(self.name), reason };
        if self.name.starts_with("localhost/") {
            return Err(refuse(
                "it is in a container engine's own store; push it to a registry, which may be on \
                 this machine"
                    .into(),
            ));
        }
        Base::in_registry(reference).map_err(refuse)
    }
}
