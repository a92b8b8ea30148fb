//! One argument's role, and the checks that its values get.

use agentsan_evidence::{ContractKind, Source};

use super::field::{Field, Stances};
use super::recognition::{role_of, suggested_roles};
use crate::path::access::Access;
use crate::path::anywhere::Holder;
use crate::registry::KINDS;
use crate::role::Role;
use crate::url;

#[derive(Clone)]
pub(crate) struct Binding {
    /// The best guess, as are `kinds`.
    pub role: Role,
    pub kinds: Vec<(ContractKind, Source)>,
    /// Those that can stop a call come first.
    pub checks: Vec<Check>,
    /// What the names alone say.
    pub holder: Holder,
    pub takes_files: bool,
    /// Its name gives it the path contract, so it needs no search for paths besides.
    pub is_named_as_path: bool,
    /// The user has said what it is.
    pub is_configured: bool,
}

/// One contract, for a value that is taken to have one role.
#[derive(Clone, Copy)]
pub(crate) struct Check {
    pub kind: ContractKind,
    pub role: Role,
    pub source: Source,
    pub stops: Stops,
    /// The name or the best guess gives this role. A passing mention is not worth a warning.
    pub warns: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stops {
    Always,
    /// The description only mentions the role, and may be that of free text.
    UnlessProse,
    /// Only the best guess leads here, and one more word could change that.
    Never,
}

impl Binding {
    pub fn of(field: &Stances<Field>) -> Self {
        let Stances { likely, named, wary } = field;
        let (role, source) = role_of(likely);
        let (named_role, named_source) = role_of(named);
        let mut binding = Self {
            kinds: kinds_of(role, likely).map(|kind| (kind, source)).collect(),
            holder: Holder { access: Access::of(wary), ..Holder::of(named, named_role) },
            takes_files: url::takes_files(named),
            is_named_as_path: kinds_of(named_role, wary).any(|kind| kind == ContractKind::Path),
            ..Self::unbound(role)
        };
        for kind in kinds_of(named_role, wary) {
            let (role, source) = (named_role, named_source);
            binding.add(Check { kind, role, source, stops: Stops::Always, warns: true });
        }
        for (role, source) in suggested_roles(wary, named_role) {
            // A command or a statement starts as a sentence does.
            let may_be_prose = source == Source::Description
                && !matches!(role, Role::Command | Role::SqlStatement);
            let stops = if may_be_prose { Stops::UnlessProse } else { Stops::Always };
            for kind in kinds_of(role, wary) {
                binding.add(Check { kind, role, source, stops, warns: false });
            }
        }
        for kind in kinds_of(role, likely) {
            binding.add(Check { kind, role, source, stops: Stops::Never, warns: true });
        }
        binding
    }

    pub fn unbound(role: Role) -> Self {
        Self {
            role,
            kinds: Vec::new(),
            checks: Vec::new(),
            holder: Holder { role, ..Holder::UNKNOWN },
            takes_files: false,
            is_named_as_path: false,
            is_configured: false,
        }
    }

    /// Takes in another schema for the same value. The guess that says most stands, and so does
    /// every check.
    pub fn merge(&mut self, other: Self) {
        let rank = |binding: &Self| (!binding.kinds.is_empty(), binding.role != Role::Choice);
        if rank(self) < rank(&other) {
            (self.role, self.kinds) = (other.role, other.kinds);
        }
        let is_stricter = other.holder.access > self.holder.access;
        let access = if is_stricter { other.holder.access } else { self.holder.access };
        match self.holder.role {
            Role::Choice => (self.holder, self.takes_files) = (other.holder, other.takes_files),
            _ if other.holder.role == Role::Choice => {}
            _ => self.holder.access = access,
        }
        self.is_named_as_path |= other.is_named_as_path;
        other.checks.into_iter().for_each(|check| self.add(check));
    }

    pub fn prove(&mut self, kind: ContractKind) {
        self.kinds.retain(|(known, _)| *known != kind);
        self.insist(kind, Source::Proof);
    }

    /// The user's word replaces all else.
    pub fn configure(&mut self, kinds: &[ContractKind]) {
        (self.kinds, self.checks, self.is_configured) = (Vec::new(), Vec::new(), true);
        kinds.iter().for_each(|kind| self.insist(*kind, Source::Config));
    }

    fn insist(&mut self, kind: ContractKind, source: Source) {
        self.kinds.push((kind, source));
        self.add(Check { kind, role: self.role, source, stops: Stops::Always, warns: true });
    }

    fn add(&mut self, check: Check) {
        match self.checks.iter_mut().find(|it| (it.kind, it.role) == (check.kind, check.role)) {
            Some(known) => {
                known.stops = known.stops.min(check.stops);
                known.warns |= check.warns;
                if check.stops != Stops::Never {
                    known.source = known.source.max(check.source);
                }
            }
            None => self.checks.push(check),
        }
        self.checks.sort_by_key(|check| (check.source < Source::Proof, check.stops));
    }
}

fn kinds_of(role: Role, field: &Field) -> impl Iterator<Item = ContractKind> {
    KINDS.iter().filter(move |kind| (kind.binds)(role, field)).map(|kind| kind.kind)
}

impl Check {
    pub fn can_stop(&self, value: &str) -> bool {
        let is_route = || value.split_once('?').is_some_and(|(_, query)| query.contains('='));
        match self.stops {
            Stops::Always => true,
            Stops::UnlessProse if value.contains("/../") || value.starts_with("../") => true,
            Stops::UnlessProse => !(is_prose(value) || self.role == Role::LocalPath && is_route()),
            Stops::Never => false,
        }
    }
}

/// Whether a value starts with two plain words.
fn is_prose(value: &str) -> bool {
    let is_plain = |word: &str| {
        let letters = word.trim_end_matches([',', '.', ':', '!', '?']);
        letters.starts_with(char::is_alphanumeric)
            && letters.chars().all(|c| c.is_alphanumeric() || "'’-".contains(c))
    };
    // Past the mark of a list or a heading.
    let mut words = value.split(' ').skip_while(|word| matches!(*word, "-" | "*" | "#" | "##"));
    words.next().is_some_and(is_plain) && words.next().is_some_and(is_plain)
}
