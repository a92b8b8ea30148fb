//! Lays out a grant's areas: what the user gave, and what the server needs in order to start.

use std::fs;
use std::path::{Path, PathBuf};

use agentsan_evidence::confinement::Need;
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::text::digest;
use agentsan_sandbox::tree::entries;
use agentsan_sandbox::view::{SYSTEM, View, secrets};

use super::areas::{Area, Share, is_device, is_kernels, is_system, real};
use super::home::{history_of, is_hidden};
use super::install::project_files;
use super::named::NamedFile;
use super::terms::Terms;
use super::{Extra, Grant};
use crate::sensitive::{is_credential, runs_later};

const SCRATCH: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// An install's credentials lie near its top, and it may have a million files.
const SEARCHED_ENTRIES: usize = 100;
const OWN_READING: Share = Share { writes: false, is_own: true, opens_all: false };
const OWN_WRITING: Share = Share { writes: true, is_own: true, opens_all: false };

type Wish = (PathBuf, Share);

impl Grant {
    pub(super) fn lay_out(&mut self, terms: &Terms, named: &[NamedFile], mut view: View) {
        self.areas.0.extend(SCRATCH.map(|it| (it.into(), Area::Scratch)));
        self.areas.0.insert(self.home.path.clone(), Area::Private);
        for (path, share) in self.wishes(terms, named, &view) {
            let place = real(&path);
            if (share.writes || place.exists()) && self.may_grant(&path, &place) {
                view.trace_links(&path);
                self.give(place, share);
            }
        }
        if self.shares().any(|(top, _)| self.home.path.starts_with(top)) {
            self.show_real_home(terms.is_preview);
        }
        let caches = terms.installers().flat_map(|it| &it.caches).map(|it| self.home.path.join(it));
        let caches: Vec<_> = caches.filter(|it| !self.areas.show(it)).collect();
        self.areas.0.extend(caches.into_iter().map(|it| (it, Area::Cache)));

        let project = project_files(terms, &self.home);
        let local = project.iter().filter(|(_, is_local)| *is_local).map(|(path, _)| path);
        local.chain(&self.copies.hooks).for_each(|it| drop(view.add(it)));
        self.add_install(&view);
        let copied = self.copies.texts.keys().filter(|it| {
            self.stored(it).is_none()
                || it
                    .parent()
                    .is_some_and(|it| self.folder.starts_with(it) && *it != self.home.path)
        });
        let seen = terms.decided.iter().flat_map(|it| &it.seen).chain(copied);
        for path in Vec::from_iter(seen.chain(project.iter().map(|it| &it.0)).cloned()) {
            self.show(&real(&path));
            view.trace_links(&path);
        }
        self.links = view.into_links();
        self.links.retain(|link, _| !self.areas.show(link));
    }

    /// Lets look-ups find the host's `place`. False if they did already, or must not.
    pub(crate) fn show(&mut self, place: &Path) -> bool {
        // What is mounted below these would inherit the kernel's rights over them.
        let is_open = matches!(self.areas.holding(place), Some((_, Area::Cache)));
        let is_new =
            !self.areas.show(place) && !is_open && !is_kernels(place) && !self.is_ours(place);
        if is_new {
            self.areas.0.insert(place.to_owned(), Area::Seen);
        }
        is_new
    }

    /// Writable ones first, and outer ones before inner ones.
    fn wishes(&self, terms: &Terms, named: &[NamedFile], view: &View) -> Vec<Wish> {
        let (profile, roots) = (&terms.profile, &terms.launch.roots);
        let tops = roots.iter().flat_map(|root| match root.parent() {
            Some(_) => Vec::from_iter([root.clone()].into_iter().chain(history_of(root))),
            None => entries(root).collect(),
        });
        let plain = |writes| Share { writes, ..Share::default() };
        let allowed = terms.allowed.iter().filter_map(|need| self.wish_of(need));
        let own = terms.decided.iter().flat_map(|it| {
            let read = it.read.iter().map(|path| (path.clone(), OWN_READING));
            read.chain(it.write.iter().map(|path| (path.clone(), OWN_WRITING)))
        });
        let is_in_root = |file: &NamedFile| roots.iter().any(|root| file.path.starts_with(root));
        // In a root, only a secret that is named needs more.
        let files = named.iter().filter_map(|file| match is_in_root(file) {
            true => (file.path.is_file() && !View::is_code(&file.path))
                .then(|| (file.path.clone(), OWN_READING)),
            false => self.wish_for(file, view, terms.is_preview),
        });
        let mut wishes: Vec<Wish> = (tops.map(|top| (top, plain(profile.writes_roots))))
            .chain(files)
            .chain(own)
            .chain(profile.read.iter().map(|path| (path.clone(), plain(false))))
            .chain(profile.write.iter().map(|path| (path.clone(), plain(true))))
            .chain(allowed)
            .collect();
        wishes.sort_by_key(|(path, share)| (!share.writes, path.clone()));
        wishes
    }

    pub(crate) fn wish_of(&self, need: &Need) -> Option<Wish> {
        let (Need::Read(path) | Need::Write(path)) = need else { return None };
        let is_own = self.home.is_for_programs(path) && self.home.place_of(path) == Some(path);
        Some((
            path.clone(),
            Share {
                writes: matches!(need, Need::Write(_)),
                is_own,
                opens_all: path.ends_with(".git"),
            },
        ))
    }

    fn wish_for(&self, file: &NamedFile, view: &View, is_preview: bool) -> Option<Wish> {
        let (path, place) = (&file.path, real(&file.path));
        if is_device(&place) {
            return Some((place, OWN_WRITING));
        }
        if self.home.is_shared(&place) || view.shows(path) && !file.is_written {
            return None;
        }
        // A folder with programs in it is a toolchain's, whatever its variable is called.
        let is_toolchain = view.shown().iter().any(|it| it.starts_with(&place))
            && (place.ancestors().any(is_hidden) || place.join("bin").is_dir());
        let is_system = SYSTEM.iter().any(|top| *top != "/opt" && place.starts_with(top));
        let home = &self.home.path;
        if !file.is_written
            || is_toolchain
            || is_system
            || runs_later(&place, home)
            || is_credential(&place, home)
        {
            return Some((path.clone(), OWN_READING));
        }
        // Servers write a file beside theirs, and rename it.
        let is_folder = path.is_dir() || path.extension().is_none() && !path.exists();
        let folder = match is_folder {
            true => Some(path.as_path()),
            false => path.parent().filter(|it| !self.home.is_shared(&real(it))),
        };
        folder.inspect(|it| make_folder(it, is_preview));
        // A folder that was not made for it may be a project, with the user's secrets.
        let top = folder.unwrap_or(path);
        let is_own = folder.is_none() || self.home.is_for_programs(top);
        Some((top.to_owned(), Share { is_own, ..OWN_WRITING }))
    }

    /// `place` is where `path` leads.
    pub(crate) fn may_grant(&self, path: &Path, place: &Path) -> bool {
        // The server could have made a link of any name that it can write.
        let mut links = path.ancestors().filter(|it| it.is_symlink());
        let is_bait =
            links.any(|link| link.parent().is_some_and(|it| self.areas.is_writable(&real(it))));
        !is_bait
            && (!is_kernels(place) || is_device(place))
            && place != "/run"
            && place != "/"
            && !self.is_ours(place)
    }

    fn give(&mut self, path: PathBuf, share: Share) {
        match self.areas.share_in(&path) {
            Some(around)
                if self.areas.0.contains_key(&path)
                    && around.writes >= share.writes
                    && around.is_own >= share.is_own => {}
            Some(_) => self.extras.push(Extra { path, share, is_loan: false }),
            None => {
                self.runnable.extend(dependencies_in(&path));
                self.areas.0.insert(path, Area::Given(share));
            }
        }
    }

    fn add_install(&mut self, view: &View) {
        let home = self.home.path.clone();
        // It often leads out of /etc.
        let name_servers = Some(real(Path::new("/etc/resolv.conf"))).filter(|it| it.is_file());
        for path in view.shown().iter().chain(&name_servers) {
            if !is_system(path)
                && (self.is_ours(path) && path.is_dir() || is_credential(path, &home))
            {
                continue;
            }
            let is_toolchain = self.home.is_for_programs(path) && !view.own_code().contains(path);
            // What is on the PATH runs later.
            if !self.areas.is_readable(path)
                || is_toolchain
                    && self.areas.share_in(&home) == self.areas.share_in(path)
                    && self.areas.is_writable(path)
            {
                self.areas.0.insert(path.clone(), Area::Install);
                self.close_secrets_in(path);
            } else if self.areas.share_in(path).is_some() && path.is_file() && View::is_code(path) {
                self.runnable.push(path.clone());
            }
        }
        for own in self.own_places.clone().into_iter().filter(|it| it.exists()) {
            if matches!(self.areas.holding(&own), Some((_, Area::Install))) {
                self.areas.0.insert(own, Area::Closed);
            }
        }
        for code in view.own_code().iter().filter(|it| it.is_dir()) {
            let is_package =
                code.iter().any(|name| name == "node_modules" || name == "site-packages");
            if is_package
                && matches!(self.areas.holding(code), Some((_, Area::Install)))
                && !self.areas.0.keys().any(|it| it.starts_with(code) && it != code)
            {
                let name = &digest(code.as_os_str().as_encoded_bytes())[..12];
                self.areas
                    .0
                    .insert(code.clone(), Area::Layered(self.store.join("layers").join(name)));
            }
        }
    }

    /// The settings beside a server's code are its own, and a system's are read by every installer.
    fn close_secrets_in(&mut self, install: &Path) {
        let found = match is_system(install) {
            // Nobody else can read them anyway.
            true if rustix::process::geteuid().is_root() => secrets::find(install, true),
            true => Vec::new(),
            false => secrets::search(install, SEARCHED_ENTRIES),
        };
        for secret in
            found.into_iter().filter(|it| is_credential(it, &self.home.path) && !it.is_symlink())
        {
            self.areas.0.entry(secret).or_insert(Area::Closed);
        }
    }

    /// The caches stay private, since other servers run from them.
    fn show_real_home(&mut self, is_preview: bool) {
        self.areas.0.retain(|_, area| *area != Area::Private);
        for name in &PRODUCTS.confinement.caches {
            let cache = self.home.path.join(name);
            if cache.parent() == Some(&self.home.path) {
                make_folder(&cache, is_preview);
            }
            if cache.is_dir() && !cache.is_symlink() {
                self.areas.0.insert(cache, Area::Private);
            }
        }
    }
}

/// Other people's code holds none of the user's secrets, and its programs find their files by their own path.
fn dependencies_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let inside = ["node_modules", ".venv", ".tox", ".nox"].map(|name| folder.join(name));
    inside.into_iter().filter(|it| it.symlink_metadata().is_ok_and(|it| it.is_dir()))
}

/// It must be there to be mounted. If it can't be made, the server could not make it either.
fn make_folder(path: &Path, is_preview: bool) {
    if !is_preview {
        let _ = fs::create_dir_all(path);
    }
}
