//! Judges a call that names a file.
//!
//! The walls hold the areas. This names what they deny, and refuses the sensitive places that no
//! mount covers, such as one that does not exist yet.

use std::path::Path;

use agentsan_evidence::confinement::{Denial, DenialKind, Need};
use agentsan_evidence::places::Place;
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::words::Words;
use path_clean::PathClean;
use rustix::io::Errno;

use super::areas::{self, Area};
use super::covers::{is_protected, is_secret};
use super::grant::Grant;
use super::install::is_hidden;
use super::root::{DEVICES, Presence, Root, is_device, is_kernels};
use super::tier::Tier;
use crate::notification::Answer;

const CODE_FOLDERS: Words = Words("lib node_modules site-packages");

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Asks whether it is there.
    Look,
    /// Asks where it leads.
    Link,
    Read,
    Write,
    /// Makes, moves or removes the name itself, even if it is a link.
    Name,
    MakeFolder,
}

pub struct Files {
    pub grant: Grant,
    pub tier: Tier,
    pub root: Root,
    /// A tool has been called, whose result would be untrue if its file went astray.
    pub is_working: bool,
}

/// What to tell the caller, and the user.
pub type Ruling = (Answer, Option<Denial>);

const FINE: Ruling = (Answer::Proceed, None);
const REFUSED: Answer = Answer::Fail(Errno::ACCESS);

impl Access {
    pub fn is_write(self) -> bool {
        !matches!(self, Self::Look | Self::Link | Self::Read)
    }
}

impl Files {
    pub fn judge(&self, written: &Path, access: Access) -> Ruling {
        // `realpath` asks about each folder on the way, and has followed the links before it.
        if access == Access::Link {
            let is_fine = self.grant.areas.shows(written)
                || self.grant.areas.lie_in(written)
                || is_kernels(written);
            return match if is_fine { FINE } else { self.judge(written, Access::Look) } {
                // Told that it is no link, it goes on, and the denial names the file that was meant.
                (Answer::Fail(_), _) if written.is_dir() => (Answer::Fail(Errno::INVAL), None),
                ruling => ruling,
            };
        }
        // Most calls load code. The walls hold this too, so links need not be followed.
        if !access.is_write() && self.is_plain_code(written) {
            return FINE;
        }
        let path =
            &*self.root.resolve(written, matches!(access, Access::Name | Access::MakeFolder));
        let has_mounts = self.tier == Tier::Namespaces;
        if is_kernels(path) && (has_mounts || !path.starts_with("/dev/shm")) {
            return self.judge_device(path, access);
        }
        if let Some(within) = path.strip_prefix(&self.grant.store).ok().filter(|_| !has_mounts) {
            let Ok(within) = within.strip_prefix("home") else { return FINE };
            return self.judge_private(&self.grant.home.join(within), path.exists(), access);
        }
        if access == Access::MakeFolder && self.presence(path) != Presence::Missing {
            return FINE;
        }
        match self.grant.areas.holding(path) {
            Some((top, Area::Private(_) | Area::Scratch))
                if has_mounts && !self.is_users(path, top) =>
            {
                self.judge_private(path, self.presence(path) != Presence::Missing, access)
            }
            None | Some((_, Area::Private(_) | Area::Scratch)) => self.judge_outside(path, access),
            Some((top, area)) => self.judge_shown(written, path, top, area, access),
        }
    }

    fn judge_device(&self, path: &Path, access: Access) -> Ruling {
        let Some(name) = path.strip_prefix("/dev").ok().and_then(|it| it.iter().next()?.to_str())
        else {
            return FINE;
        };
        let is_provided = DEVICES.contains(&name) || Words("fd stdin stdout stderr tty").has(name);
        let is_there = self.grant.areas.shows(path)
            || self.tier == Tier::Namespaces && self.presence(path) != Presence::Missing;
        if access == Access::Look || is_provided || is_there || !is_device(path) {
            return FINE;
        }
        (
            Answer::Fail(Errno::NOENT),
            Some(Denial {
                need: Need::Write(path.into()),
                asked: None,
                kind: DenialKind::Ordinary,
            }),
        )
    }

    /// `path` is where `written` leads, in the `area` at `top`.
    fn judge_shown(
        &self,
        written: &Path,
        path: &Path,
        top: &Path,
        area: &Area,
        access: Access,
    ) -> Ruling {
        let Grant { home, opened, .. } = &self.grant;
        let is_withheld = || {
            self.grant.is_own(path)
                || *area == Area::Masked
                || is_secret(path, home) && !is_secret(top, home)
        };
        let runs_later = |path: &Path| {
            // A link or a moved folder could bring such places along.
            let may_hold_one = access == Access::Name
                && Place::Holder.has_for(&path.to_string_lossy(), &home.to_string_lossy());
            (may_hold_one || is_protected(path, home))
                && !opened.iter().any(|it| path.starts_with(it))
        };
        let is_sensitive = match (access, area) {
            (Access::Look, _) => false,
            (Access::Read, _) => is_withheld() && path.is_file(),
            (_, Area::Masked | Area::Guarded) => true,
            // A file that is granted alone can be written, and not replaced.
            (Access::Name, Area::Write) if top == path && path.is_file() => {
                let need = Need::Write(path.parent().unwrap_or(path).to_owned());
                let asked = Some(path.display().to_string());
                return (REFUSED, Some(Denial { need, asked, kind: DenialKind::Ordinary }));
            }
            (_, Area::Layered(_)) if self.tier == Tier::Namespaces => false,
            (_, Area::Read | Area::Layered(_)) => return self.refuse_write(path, REFUSED),
            _ => {
                is_withheld() || runs_later(path) || written != path && runs_later(&written.clean())
            }
        };
        if is_sensitive { sensitive(path, access) } else { FINE }
    }

    /// `path` is the host's, in whose place the server has a folder of its own.
    fn judge_private(&self, path: &Path, is_there: bool, access: Access) -> Ruling {
        let home = &self.grant.home;
        if !access.is_write() {
            let is_cached = self.is_cache(path) && !(path.is_file() && is_secret(path, home));
            return if is_there || is_cached { FINE } else { self.refuse_read(path, access) };
        }
        let is_start_up = Place::StartUp.has_for(&path.to_string_lossy(), &home.to_string_lossy());
        let is_meant =
            !is_there && path.is_file() && (is_protected(path, home) || is_secret(path, home));
        match is_start_up && access != Access::MakeFolder || is_meant || self.grant.is_own(path) {
            true => sensitive(path, access),
            false => FINE,
        }
    }

    /// The user's own file or folder is meant, and the server has at most a private one there.
    fn judge_outside(&self, path: &Path, access: Access) -> Ruling {
        let (presence, has_mounts) = (self.presence(path), self.tier == Tier::Namespaces);
        match (access, presence) {
            (_, Presence::Real) | (Access::Look, Presence::Placeholder) => FINE,
            // The listing would be empty, and say nothing of why.
            (Access::Read, Presence::Placeholder) if self.is_working => {
                self.refuse_read(path, access)
            }
            (Access::Read, Presence::Placeholder) => FINE,
            (Access::Look | Access::Read, Presence::Missing) => self.refuse_read(path, access),
            _ if path.parent().is_some_and(|it| {
                self.presence(it) == Presence::Real && !self.grant.areas.0.contains_key(it)
            }) =>
            {
                FINE
            }
            // A server that keeps a log where it was started gets a private one.
            _ if has_mounts
                && !self.is_working
                && (self.grant.areas.holding(path).is_some()
                    || path.starts_with(&self.grant.folder)) =>
            {
                self.refuse_write(path, Answer::Proceed)
            }
            _ => self.refuse_write(path, REFUSED),
        }
    }

    /// Whether `path`, in the private area at `top`, is in a folder that the user has there.
    fn is_users(&self, path: &Path, top: &Path) -> bool {
        let Some(name) = path.strip_prefix(top).ok().and_then(|it| it.iter().next()) else {
            return false;
        };
        let first = top.join(name);
        let is_home = top == self.grant.home;
        !is_hidden(&first)
            && !self.is_cache(path)
            && (is_home
                || self.is_working && first.is_dir()
                || self.root.presence(&first) == Presence::Placeholder)
            && first.exists()
    }

    /// As far as the server is to know.
    fn presence(&self, path: &Path) -> Presence {
        let Grant { areas, store, folder, .. } = &self.grant;
        match self.tier {
            Tier::Namespaces => self.root.presence(path),
            Tier::Landlock if areas.shows(path) && path.exists() => Presence::Real,
            Tier::Landlock
                if areas.lie_in(path) || store.starts_with(path) || folder.starts_with(path) =>
            {
                Presence::Placeholder
            }
            Tier::Landlock => Presence::Missing,
        }
    }

    fn is_plain_code(&self, path: &Path) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        !bytes.windows(3).any(|it| it == b"/..")
            && path.iter().any(|name| CODE_FOLDERS.iter().any(|it| it == name))
            && match self.grant.areas.holding(path) {
                Some((_, Area::Read | Area::Layered(_))) => true,
                Some((_, Area::Private(_))) => self.is_cache(path),
                _ => false,
            }
    }

    fn is_cache(&self, path: &Path) -> bool {
        let within = path.strip_prefix(&self.grant.home);
        within
            .is_ok_and(|within| PRODUCTS.confinement.caches.iter().any(|it| within.starts_with(it)))
    }

    /// Programs do without a file that is missing, and stop at one that is closed to them.
    fn refuse_read(&self, path: &Path, access: Access) -> Ruling {
        let answer = Answer::Fail(Errno::NOENT);
        let Ok(real) = path.canonicalize() else { return (answer, None) };
        let home = &self.grant.home;
        if self.grant.is_own(&real) || is_secret(&real, home) {
            return (answer, sensitive(&real, access).1);
        }
        // The server is about to make a folder of its own there.
        let is_for_programs = match real.strip_prefix(home) {
            Ok(within) => within.ancestors().any(is_hidden),
            Err(_) => self.grant.is_shared(&real),
        };
        if access == Access::Look && real.is_dir() && is_for_programs {
            return (answer, None);
        }
        (answer, Some(Denial { need: Need::Read(real), asked: None, kind: DenialKind::Ordinary }))
    }

    fn refuse_write(&self, path: &Path, answer: Answer) -> Ruling {
        let home = &self.grant.home;
        if path.iter().any(|name| name == "__pycache__") {
            return (answer, None);
        }
        let real = areas::real(path);
        if self.grant.is_own(&real) || is_protected(&real, home) || is_secret(&real, home) {
            return sensitive(&real, Access::Write);
        }
        // Servers write a file beside theirs, and rename it.
        let folder = real.ancestors().find(|it| it.is_dir()).unwrap_or(&real);
        let granted = if self.grant.is_shared(folder) && real.is_file() { &real } else { folder };
        let asked = (granted != real).then(|| real.display().to_string());
        let kind = if self.grant.writes_roots { DenialKind::Ordinary } else { DenialKind::Grave };
        (answer, Some(Denial { need: Need::Write(granted.to_owned()), asked, kind }))
    }
}

fn sensitive(path: &Path, access: Access) -> Ruling {
    let need = if access.is_write() { Need::Write(path.into()) } else { Need::Read(path.into()) };
    (REFUSED, Some(Denial { need, asked: None, kind: DenialKind::Sensitive }))
}
