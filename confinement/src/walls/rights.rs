//! The rights that the kernel gives a server. None covers a place of which a part is forbidden.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agentsan_sandbox::tree::entries;

use super::tier::Tier;
use crate::grant::Grant;
use crate::grant::areas::{Area, holds};

/// Every server has these.
pub const DEVICES: [&str; 5] = ["null", "zero", "full", "random", "urandom"];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Right {
    /// Only the caller can give its socket a name.
    MakeSockets,
    ReadAndRun,
    All,
}

/// Each holds for all that lies below its path, and across mounts.
pub struct Rights(HashMap<OsString, Right>);

impl Rights {
    pub fn of(grant: &Grant, tier: Tier) -> Self {
        let mut rights = Self(HashMap::new());
        let has_mounts = tier == Tier::Namespaces;
        let own: [PathBuf; 2] = match tier {
            Tier::Namespaces => ["/dev/pts".into(), "/dev/shm".into()],
            Tier::Landlock => [grant.private_home(), grant.store.join("tmp")],
        };
        let devices = DEVICES.map(|name| Path::new("/dev").join(name));
        own.iter().chain(&devices).for_each(|it| rights.add(it, Right::All));
        let readable = ["/proc", "/sys"].map(Path::new).into_iter();
        let readable = readable.chain(grant.runnable.iter().map(PathBuf::as_path));
        readable.for_each(|it| rights.add(it, Right::ReadAndRun));
        for (top, area) in &grant.areas.0 {
            match area {
                Area::Cache | Area::Layered(_) if has_mounts => rights.add(top, Right::All),
                Area::Install | Area::Layered(_) => rights.add_around_others(grant, top),
                Area::Private | Area::Scratch if has_mounts => rights.add(top, Right::MakeSockets),
                Area::Given(share) if share.writes => rights.add(top, Right::MakeSockets),
                _ => {}
            }
        }
        rights
    }

    pub fn all(&self) -> impl Iterator<Item = (&Path, Right)> {
        self.0.iter().map(|(path, right)| (Path::new(path), *right))
    }

    pub fn include(&self, path: &Path, wanted: Right) -> bool {
        path.ancestors().any(|it| self.0.get(it.as_os_str()).is_some_and(|it| *it >= wanted))
    }

    /// A right over a single file is lost when that is replaced, and so can't be counted on.
    pub fn surely_include(&self, path: &Path, wanted: Right) -> bool {
        path.parent().is_some_and(|folder| self.include(folder, wanted))
    }

    fn add(&mut self, path: &Path, right: Right) {
        let known = self.0.entry(path.into()).or_insert(right);
        if right > *known {
            *known = right;
        }
    }

    /// Landlock can only add, so an install with something else in it is granted entry by entry.
    fn add_around_others(&mut self, grant: &Grant, top: &Path) {
        let others = grant.areas.0.iter().filter(|(it, area)| {
            holds(top, it) && !matches!(area, Area::Install | Area::Layered(_))
        });
        let others: Vec<_> = others.map(|(it, _)| it).collect();
        let mut waiting = vec![top.to_owned()];
        while let Some(path) = waiting.pop() {
            if !others.iter().any(|it| holds(&path, it)) {
                self.add(&path, Right::ReadAndRun);
            } else if !others.contains(&&path) {
                waiting.extend(entries(&path).filter(|it| !it.is_symlink()));
            }
        }
    }
}
