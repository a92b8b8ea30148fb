//! An image that is ready to run in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use agentsan_evidence::text::printable;
use agentsan_evidence::world::{Node, Planted};
use agentsan_sandbox::protocol::{ImageRoot, Spec};
use agentsan_sandbox::resolve_in;

use super::error::Error;
use super::recipe::{APT_SETTINGS, Config, DEFAULT_PATH};
use super::user::User;

/// Part of every hash, so that an image is never read by a release that lays it out otherwise.
pub(super) const LAYOUT_VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct Image {
    pub hash: String,
    pub root: PathBuf,
    /// With `PATH` and `HOME`.
    pub env: BTreeMap<String, String>,
    /// Free of symlinks, as events name it.
    pub workdir: PathBuf,
    pub user: User,
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    /// Every folder that has a `SKILL.md`.
    pub skill_folders: Vec<String>,
}

impl Image {
    /// Reads the cache's `folder`. `user` and `workdir` stand in place of its own; an error names `place`.
    pub(super) fn open(
        folder: &Path,
        hash: &str,
        user: Option<&str>,
        workdir: Option<&Path>,
        place: String,
    ) -> Result<Self, Error> {
        let config: Config = serde_json::from_slice(&fs::read(folder.join(Config::FILE))?)
            .map_err(io::Error::from)?;
        let root = folder.join("root");
        let user = User::find(&root, user.unwrap_or(&config.user))
            .map_err(|reason| Error::Refused { place, reason: printable(&reason) })?;
        let usual = [("PATH", DEFAULT_PATH), ("HOME", &user.home)];
        let env = (usual.into_iter().chain(config.env.iter().filter_map(|it| it.split_once('='))))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        let workdir = resolve_in(&root, workdir.unwrap_or(Path::new(&config.working_dir)))?;
        let workdir = workdir.strip_prefix(&root).map_err(io::Error::other)?;
        let workdir = Path::new("/").join(workdir).components().collect();
        let Config { entrypoint, cmd: command, skill_folders, .. } = config;
        Ok(Self { hash: hash.into(), root, env, workdir, user, entrypoint, command, skill_folders })
    }

    /// Makes it the sandbox's root.
    pub fn apply(&self, spec: &mut Spec) {
        let User { id, group, .. } = self.user;
        spec.image = Some(ImageRoot { folder: self.root.clone(), user: id, group });
        spec.planted.push(Planted::new(&self.workdir, Node::Folder));
        if self.holds(Path::new("/etc/apt/apt.conf.d")) {
            spec.planted.push(Planted::text(APT_SETTINGS.0, APT_SETTINGS.1));
        }
    }

    pub fn holds(&self, path: &Path) -> bool {
        resolve_in(&self.root, path).is_ok_and(|real| real.exists())
    }

    /// Whether a command that starts with `name` finds its program in the image.
    pub fn has_program(&self, name: &str) -> bool {
        let is_file = |path: PathBuf| resolve_in(&self.root, &path).is_ok_and(|it| it.is_file());
        match name.contains('/') {
            true => is_file(self.workdir.join(name)),
            false => {
                self.env["PATH"].split(':').any(|it| is_file(self.workdir.join(it).join(name)))
            }
        }
    }
}
