//! What a server has saved beside its code, in a launcher's cache that it can't use once confined.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use agentsan_sandbox::parts::open_path;
use agentsan_sandbox::tree::walk;
use agentsan_sandbox::view::View;

use crate::grant::Grant;
use crate::walls::beneath::write_beneath;

pub struct SavedData {
    /// Its package in the user's cache, if it ran from there.
    package: Option<PathBuf>,
    home: PathBuf,
    private_home: PathBuf,
    since: SystemTime,
}

impl SavedData {
    /// Make it before the server is first started confined.
    pub fn beside(script: Option<PathBuf>, grant: &Grant) -> Self {
        let script = script.filter(|it| grant.home.is_cache(it));
        let package = script
            .and_then(|it| it.ancestors().find(|it| View::is_project(it)).map(Path::to_owned));
        let package = package.filter(|it| grant.home.is_cache(it));
        Self {
            package,
            home: grant.home.path.clone(),
            private_home: grant.private_home(),
            since: SystemTime::now(),
        }
    }

    /// Copies each file that its own, fresh install lacks, or has with another content. Gives those.
    pub fn carry_over(&self) -> io::Result<Vec<PathBuf>> {
        let within = |path: &Path| path.strip_prefix(&self.home).unwrap_or(path).to_owned();
        let is_installed = |it: &&PathBuf| self.private_home.join(within(it)).is_dir();
        let Some(package) = self.package.as_ref().filter(is_installed) else {
            return Ok(Vec::new());
        };
        let manifest = |package: &Path| fs::read(package.join("package.json")).ok();
        let is_same_release =
            manifest(package) == manifest(&self.private_home.join(within(package)));
        let (top, mut copied) = (open_path(&self.private_home)?, Vec::new());
        walk(package, |file, about| {
            if about.is_file() && !View::is_code(file) {
                let (own, content) = (self.private_home.join(within(file)), fs::read(file)?);
                let is_lacking = match own.symlink_metadata() {
                    Err(_) => true,
                    // An older one is what it saved when it was last confined.
                    Ok(its)
                        if is_same_release && its.is_file() && its.modified()? >= self.since =>
                    {
                        fs::read(&own)? != content
                    }
                    Ok(_) => false,
                };
                if is_lacking {
                    write_beneath(&top, &within(file), &content)?;
                    copied.push(file.to_owned());
                }
            }
            Ok(file == package || !file.ends_with("node_modules"))
        })?;
        Ok(copied)
    }
}
