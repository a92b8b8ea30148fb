//! Adds to a running server's grant, and to what its look-ups find.

use std::io::Read;
use std::path::{Path, PathBuf};

use agentsan_sandbox::resolution::Last;
use agentsan_sandbox::view::View;

use super::files::{Files, Kind, resolve};
use crate::grant::Extra;
use crate::grant::areas::{Area, Share, real};
use crate::walls::channel::{self, Change, Source, mounts_in};
use crate::walls::{Tier, private_home};

/// Each is a mount, of which a namespace can have only so many.
const MOST_AREAS: usize = 2000;

impl Files {
    /// False if it can't be given while the server runs, or is given already.
    pub fn give(&mut self, extra: Extra) -> bool {
        let (place, share) = (extra.path.clone(), extra.share);
        let is_given =
            |it: &Extra| it.path == place && it.share == share && it.is_loan <= extra.is_loan;
        if !self.can_give(&place) || self.grant.extras.iter().any(is_given) {
            return false;
        }
        self.grant.extras.push(extra);
        let is_read_only =
            self.grant.areas.is_readable(&place) && !self.grant.areas.is_writable(&place);
        // A file is shown with its folder, so that what is made beside it can be found.
        let shown = self.show(&self.folder_to_show(&place));
        if !shown && share.writes && is_read_only && place.is_dir() {
            let mount = Change::Mount(place.clone(), Source::Writable(place.clone()));
            let inner = mounts_in(&self.grant, &place)
                .filter(|it| !matches!(it, Change::Mount(top, _) if *top == place));
            self.change(Vec::from_iter([mount].into_iter().chain(inner)));
        }
        if self.tier == Tier::Landlock {
            let _ = private_home::link(&self.grant, &place);
        }
        true
    }

    pub fn give_root(&mut self, root: &Path) {
        let share = Share { writes: self.grant.writes_roots, ..Share::default() };
        for path in [root.to_owned()].into_iter().chain(crate::grant::home::history_of(root)) {
            if self.shares(&path).all(|(_, known)| share.writes && !known.writes) {
                self.give(Extra { path, share, is_loan: false });
            }
        }
    }

    /// The private home and `/tmp` can't make way for the user's.
    pub fn can_give(&self, place: &Path) -> bool {
        let mut inside = self.grant.areas.0.iter().filter(|(top, _)| top.starts_with(place));
        self.grant.may_grant(place, &real(place))
            && real(place) == place
            && !inside.any(|(_, area)| matches!(area, Area::Private | Area::Scratch | Area::Cache))
    }

    /// A call names `path`. If the server could not see it, it would report it as missing, and
    /// nobody would learn that it was denied.
    pub fn expect(&mut self, path: &Path) {
        let seen = self.classify(resolve(&self.view, path, Last::Followed), Last::Followed);
        let is_its_own = matches!(seen.kind, Kind::Private | Kind::Scratch) && seen.is_there();
        if is_its_own || !matches!(seen.kind, Kind::Private | Kind::Scratch | Kind::Outside) {
            return;
        }
        self.show_links(path);
        let place = real(path);
        if let Some(nearest) =
            place.ancestors().find(|it| it.exists()).filter(|it| self.can_give(it))
        {
            self.show(&self.folder_to_show(nearest));
        }
        self.named.push(place);
    }

    /// Lets look-ups find the host's `place`. False if they did already, or can't.
    pub fn show(&mut self, place: &Path) -> bool {
        let is_new =
            self.grant.areas.0.len() < MOST_AREAS && self.can_give(place) && self.grant.show(place);
        match self.tier {
            _ if !is_new => {}
            Tier::Namespaces => self.change(mounts_in(&self.grant, place).collect()),
            Tier::Landlock => drop(private_home::link(&self.grant, place)),
        }
        is_new
    }

    /// Gives the server the user's links on the way to `path`. False if it had them all.
    pub fn show_links(&mut self, path: &Path) -> bool {
        let mut view = View::default();
        view.trace_links(path);
        let mut links = view.into_links();
        links
            .retain(|link, _| !self.grant.areas.show(link) && !self.grant.links.contains_key(link));
        if links.is_empty() || self.grant.links.len() > MOST_AREAS {
            return false;
        }
        self.grant.links.extend(links.clone());
        match self.tier {
            Tier::Namespaces => {
                self.change(links.into_iter().map(|(link, to)| Change::Link(link, to)).collect())
            }
            Tier::Landlock => links.keys().for_each(|it| drop(private_home::link(&self.grant, it))),
        }
        true
    }

    /// After the file or folder at `path` was made, replaced or removed on the host.
    pub fn mount_again(&mut self, path: &Path) {
        if self.tier == Tier::Namespaces && self.grant.areas.0.contains_key(path) {
            let unmount = [Change::Unmount(path.to_owned())].into_iter();
            self.change(unmount.chain(mounts_in(&self.grant, path)).collect());
        }
    }

    fn folder_to_show(&self, place: &Path) -> PathBuf {
        let home = &self.grant.home;
        let is_plain = |it: &&Path| {
            !place.is_dir()
                && (!home.is_shared(it) || home.is_catch_all(it))
                && !home.is_for_programs(it)
                && !self.grant.areas.lie_in(it)
        };
        place.parent().filter(is_plain).unwrap_or(place).to_owned()
    }

    fn change(&mut self, changes: Vec<Change>) {
        if self.tier == Tier::Namespaces {
            // If it fails, the server has ended.
            let _ = channel::send(&self.channel, &changes)
                .and_then(|()| self.channel.read_exact(&mut [0]));
        }
    }
}
