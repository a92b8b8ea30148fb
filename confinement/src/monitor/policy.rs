//! Judges what a call would do at a place, and names what it would need.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use agentsan_evidence::confinement::{DenialKind, Need};
use agentsan_evidence::places::Place as Known;
use agentsan_evidence::words::Words;
use agentsan_sandbox::view::secrets::holds_a_secret;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::files::{Files, Kind, Place};
use super::halt::{Halt, Try};
use crate::grant::areas::{Area, Share, holds, is_device, real};
use crate::grant::copies::{self, MOST_GIT_FILES, named_by_git};
use crate::sensitive::{is_credential, is_holder, redirects_git, runs_later};
use crate::walls::Tier;
use crate::walls::private_home::is_placeholder;
use crate::walls::rights::DEVICES;

const MOST_MADE: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// Makes, moves or removes the name itself.
    Name,
    /// The same for a symlink, which brings along all that it leads to.
    Link,
    MakeFolder,
}

impl Access {
    pub fn is_write(self) -> bool {
        self != Self::Read
    }
}

impl Files {
    pub fn judge(&mut self, place: &Place, access: Access, how: Try) -> Result<(), Halt> {
        let ruling = match (place.kind, access) {
            (Kind::Nameless | Kind::Own, _) | (Kind::Install, Access::Read) => Ok(()),
            (Kind::Kernels, _) => judge_device(&place.path),
            (Kind::Given, _) => self.judge_given(place, access),
            (Kind::Private | Kind::Scratch, Access::Read) => self.judge_private_read(place),
            (Kind::Private, _) => self.judge_private_write(place, access),
            (Kind::Scratch, _) => self.judge_scratch_write(place, access),
            (Kind::Outside, _) if self.is_made_here(place, access) => Ok(()),
            (Kind::Outside, Access::Read) => Err(self.refuse_read(&place.path)),
            (Kind::Outside | Kind::Install, _) => Err(self.refuse_write(&place.path, access)),
        };
        match ruling {
            Err(Halt::Denied(refusal)) if refusal.is_soft && how.stays_private => Ok(()),
            ruling => ruling,
        }
    }

    fn judge_given(&mut self, place: &Place, access: Access) -> Result<(), Halt> {
        let path = &*place.path;
        let shares = self.shares(path).filter(|(_, share)| share.writes || !access.is_write());
        let shares: Vec<_> = shares.map(|(top, share)| (top.to_owned(), share)).collect();
        for (top, share) in &shares {
            self.search_aliases(top, path, access);
            if !self.is_sensitive(place, top, *share, access) {
                return Ok(());
            }
        }
        if shares.is_empty() {
            return Err(self.refuse_write(path, access));
        }
        // A new repository needs its settings and its hooks, and has nothing to lose yet.
        let repository = path.ancestors().find(|it| it.ends_with(".git") && it.is_dir());
        let repository = repository.filter(|it| access.is_write() && !it.join("config").exists());
        Err(sensitive(repository.unwrap_or(path), access))
    }

    fn is_sensitive(&self, place: &Place, top: &Path, share: Share, access: Access) -> bool {
        let (path, home) = (&*place.path, &*self.grant.home.path);
        if self.grant.is_ours(path) {
            return true;
        }
        // The user named this very place.
        if path == top || !access.is_write() && place.is_folder() {
            return false;
        }
        let is_secret = |name: &Path| {
            is_credential(name, home) && !is_credential(top, home)
                || !share.is_own && self.has_a_secret(place, name.strip_prefix(top).unwrap_or(name))
        };
        let is_protected = |name: &Path| {
            let is_folder = access == Access::MakeFolder || place.is_folder();
            runs_later(name, home)
                || access == Access::Link && (is_holder(name, home) || self.holds_pinned(name))
                || !(is_folder && name.ends_with(".git"))
                    && redirects_git(name, place.found.is_err())
                || self.grant.guarded.iter().any(|it| it == name)
        };
        let is_open = || share.opens_all || runs_later(top, home);
        self.aliases
            .of(path)
            .any(|name| is_secret(&name) || access.is_write() && is_protected(&name) && !is_open())
    }

    fn has_a_secret(&self, place: &Place, name: &Path) -> bool {
        let Some(found) = place.found.as_ref().ok().filter(|it| it.kind().is_file()) else {
            return false;
        };
        holds_a_secret(&name.to_string_lossy(), found.status.st_size as u64, || self.content(place))
    }

    pub fn content(&self, place: &Place) -> Option<Vec<u8>> {
        let found = place.found.as_ref().ok()?;
        let (file, size) =
            (self.view.reopen(&found.handle, OFlags::RDONLY).ok()?, found.status.st_size);
        let mut content = vec![0; size as usize];
        let length = File::from(file).read(&mut content).ok()?;
        content.truncate(length);
        Some(content)
    }

    /// Whether something lies in `folder` that is known by its whole path.
    pub fn holds_pinned(&self, folder: &Path) -> bool {
        let grant = &self.grant;
        let mut pinned = grant.own_places.iter().chain(&grant.guarded);
        grant.areas.lie_in(folder)
            || self.aliases.lie_in(folder)
            || pinned.any(|it| holds(folder, it))
    }

    fn search_aliases(&mut self, top: &Path, path: &Path, access: Access) {
        let near = if access.is_write() { path } else { &top.join("any") };
        for settings in self.aliases.search(top, near, &self.grant.home.path) {
            let folders = Vec::from_iter(settings.ancestors().skip(1).take(2).map(Path::to_owned));
            let mut waiting = vec![settings.clone()];
            for _ in 0..MOST_GIT_FILES {
                let Some(file) = waiting.pop() else { break };
                let text = copies::read(&file).unwrap_or_default();
                // Hooks are named from the work tree on, and an include from the file that has it.
                let starts = folders.iter().map(PathBuf::as_path).chain(file.parent());
                for named in starts.flat_map(|it| named_by_git(&text).map(move |name| (it, name))) {
                    let used = real(&self.grant.home.locate(named.1, named.0));
                    waiting.extend((!self.aliases.lie_in(&used)).then(|| used.clone()));
                    self.aliases.add(used, settings.with_file_name("hooks"));
                }
            }
        }
    }

    fn judge_private_read(&mut self, place: &Place) -> Result<(), Halt> {
        let (path, home) = (&*place.path, &self.grant.home);
        // The listing of a stand-in would be empty, and say nothing of why.
        let is_listed = place.is_folder() && (!self.is_working || home.is_for_programs(path));
        if place.is_there() || is_listed {
            return Ok(());
        }
        let is_own_folder =
            |it: &Path| !self.grant.areas.lie_in(it) && self.locate_path(it).is_there();
        let is_fresh = home.is_cache(path)
            || home.is_for_programs(path)
                && home.place_of(path).is_some_and(|it| self.has_made_privately(it))
            || self.is_left_over(path) && path.parent().is_some_and(is_own_folder);
        match is_fresh && !is_credential(path, &home.path) {
            true => Ok(()),
            false => Err(self.refuse_read(path)),
        }
    }

    fn judge_private_write(&mut self, place: &Place, access: Access) -> Result<(), Halt> {
        let (path, home) = (&*place.path, &self.grant.home);
        let is_start_up =
            Known::StartUp.has_for(&path.to_string_lossy(), &home.path.to_string_lossy());
        let is_meant = || {
            !place.is_there()
                && path.is_file()
                && (runs_later(path, &home.path) || is_credential(path, &home.path))
        };
        if is_start_up && access != Access::MakeFolder || self.grant.is_ours(path) || is_meant() {
            return Err(sensitive(path, access));
        }
        let top = home.place_of(path).unwrap_or(path);
        let is_private = |it: &Path| self.has_made_privately(it);
        if place.is_there()
            || home.is_cache(path)
            || is_private(top)
            || path.parent().is_some_and(|it| !home.is_shared(it) && is_private(it))
        {
            return Ok(());
        }
        if home.is_for_programs(path) {
            // It would start afresh, where the user may think that it has its data.
            let (need, asked) = (Need::Write(real(top)), Some(path.display().to_string()));
            return match top.exists() && !home.is_shared(top) && !is_holder(top, &home.path) {
                true => {
                    Err(Halt::denied(Errno::ACCESS, need, asked, DenialKind::Ordinary).softened())
                }
                false => Ok(()),
            };
        }
        let is_users =
            top.exists() || top.parent().is_some_and(|it| *it != home.path && it.exists());
        match is_users || self.is_in_call {
            true => Err(self.refuse_in_stand_in(path, access)),
            false => Ok(()),
        }
    }

    fn has_made_privately(&self, path: &Path) -> bool {
        let stored = self.grant.stored(path).and_then(|it| rustix::fs::lstat(it).ok());
        path != self.grant.home.path
            && stored.is_some_and(|it| {
                !is_placeholder(&it) && it.st_mode & libc::S_IFMT != libc::S_IFLNK
            })
    }

    /// The folder around `path` that its code speaks of. One question serves for all that it does there.
    fn own_folder<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let (grant, home) = (&self.grant, &self.grant.home);
        let top = home.place_of(path).filter(|it| home.is_for_programs(it) && it.is_dir())?;
        (grant.areas.0.get(top) == Some(&Area::Seen)).then_some(top)
    }

    fn judge_scratch_write(&mut self, place: &Place, access: Access) -> Result<(), Halt> {
        let (path, folder) = (&*place.path, place.path.parent().unwrap_or(&place.path));
        if place.is_there() {
            return Ok(());
        }
        if !self.locate_path(folder).is_there() {
            // It goes on to make the folders above, in its own `/tmp`.
            return Err(match access == Access::MakeFolder && self.is_left_over(path) {
                true => Errno::NOENT.into(),
                false => self.refuse_in_stand_in(path, access),
            });
        }
        // The agent will look for it in the real `/tmp`.
        match self.grant.areas.0.contains_key(folder) && self.named.iter().any(|it| holds(path, it))
        {
            true => Err(self.refuse_write(path, access).softened()),
            false => Ok(()),
        }
    }

    /// Whether it lies in the real `/tmp`, as an unconfined start may have left it, and nobody means it.
    pub fn is_left_over(&self, path: &Path) -> bool {
        self.tier == Tier::Namespaces
            && matches!(self.grant.areas.holding(path), Some((_, Area::Scratch)))
            && !self.named.iter().chain(&self.projects).any(|it| holds(it, path) || holds(path, it))
    }

    /// A server that keeps a log where it was started gets a private one.
    fn refuse_in_stand_in(&mut self, path: &Path, access: Access) -> Halt {
        let halt = self.refuse_write(path, access);
        let is_soft =
            self.tier == Tier::Namespaces && !self.is_working && holds(&self.grant.folder, path);
        if is_soft { halt.softened() } else { halt }
    }

    /// It may make, and then use, shared memory and a draft beside a file that it may replace.
    fn is_made_here(&mut self, place: &Place, access: Access) -> bool {
        let (path, home) = (&place.path, &self.grant.home.path);
        if place.found.is_ok() || !access.is_write() {
            return self.made.contains(path);
        }
        let is_beside = |(top, share): (&Path, Share)| {
            let [top, path] = [top, path].map(|it| it.as_os_str().as_encoded_bytes());
            share.writes
                && path
                    .strip_prefix(top)
                    .is_some_and(|it| matches!(it, [b'.' | b'-', ..]) && !it.contains(&b'/'))
        };
        let may_make = access != Access::Link
            && access != Access::MakeFolder
            && self.made.len() < MOST_MADE
            && (path.parent() == Some(Path::new("/dev/shm")) || self.grant.shares().any(is_beside))
            && !runs_later(path, home)
            && !is_credential(path, home);
        may_make && (self.made.insert(path.clone()) || self.made.contains(path))
    }

    /// Programs do without a file that is missing, and stop at one that is closed to them.
    fn refuse_read(&mut self, path: &Path) -> Halt {
        let Ok(real) = path.canonicalize() else { return Errno::NOENT.into() };
        if real != path && self.show_links(path) {
            return Halt::Again;
        }
        let home = &self.grant.home;
        let asked = Some(real.display().to_string());
        if self.grant.is_ours(&real)
            || is_credential(&real, &home.path)
            || Known::Key.has(&real.to_string_lossy())
        {
            return Halt::denied(Errno::NOENT, Need::Read(real), None, DenialKind::Sensitive);
        }
        if let Some(own) = self.own_folder(&real).filter(|_| self.named_around(&real).is_none()) {
            let need = Need::Write(own.to_owned());
            return Halt::denied(Errno::NOENT, need, asked, DenialKind::Ordinary);
        }
        let own = home
            .place_of(&real)
            .filter(|it| home.is_for_programs(it) && !is_holder(it, &home.path));
        let wanted = self.named_around(&real).or(own).unwrap_or(&real);
        Halt::denied(Errno::NOENT, Need::Read(wanted.to_owned()), asked, DenialKind::Ordinary)
    }

    fn refuse_write(&mut self, path: &Path, access: Access) -> Halt {
        let real = real(path);
        if real != path && self.show_links(path) {
            return Halt::Again;
        }
        let (home, has_folder) = (&self.grant.home, real.parent().is_some_and(Path::is_dir));
        if !has_folder && !self.is_made_in_view(path) {
            return Errno::NOENT.into();
        } else if path.iter().any(|name| name == "__pycache__") {
            return Errno::ACCESS.into();
        } else if self.grant.is_ours(&real)
            || runs_later(&real, &home.path)
            || is_credential(&real, &home.path)
        {
            return sensitive(&real, access);
        }
        // Servers write a file beside theirs, and rename it.
        let work_tree = real.ancestors().find(|it| it.ends_with(".git")).and_then(Path::parent);
        let folder = work_tree.or(real.ancestors().find(|it| it.is_dir())).unwrap_or(&real);
        let is_alone = home.is_shared(folder) && (real.is_file() || !home.is_catch_all(folder));
        let wanted = self.named_around(&real).or(self.own_folder(&real));
        let wanted = wanted.unwrap_or(if is_alone { &real } else { folder });
        let kind = if self.grant.writes_roots { DenialKind::Ordinary } else { DenialKind::Grave };
        Halt::denied(
            Errno::ACCESS,
            Need::Write(wanted.to_owned()),
            Some(real.display().to_string()),
            kind,
        )
    }

    fn is_made_in_view(&self, path: &Path) -> bool {
        path.parent().is_some_and(|it| self.locate_path(it).found.is_ok())
    }

    /// One question then serves for all of a project, or of a folder that a call names.
    fn named_around(&self, path: &Path) -> Option<&Path> {
        let folders = self.projects.iter().chain(&self.named).map(PathBuf::as_path);
        folders.filter(|it| holds(it, path) && it.is_dir()).find(|it| self.can_give(it))
    }
}

fn judge_device(path: &Path) -> Result<(), Halt> {
    let name = path.strip_prefix("/dev").ok().and_then(|it| it.iter().next()?.to_str());
    let is_provided = |name: &str| DEVICES.contains(&name) || Words("tty ptmx pts").has(name);
    match name.is_none_or(is_provided) || !is_device(path) {
        true => Ok(()),
        false => {
            Err(Halt::denied(Errno::NOENT, Need::Write(path.into()), None, DenialKind::Ordinary))
        }
    }
}

pub fn sensitive(path: &Path, access: Access) -> Halt {
    let need = if access.is_write() { Need::Write(path.into()) } else { Need::Read(path.into()) };
    Halt::denied(Errno::ACCESS, need, None, DenialKind::Sensitive)
}
