//! The path contract: a local path stays in the server's roots and away from credentials.

pub(crate) mod access;
pub(crate) mod anywhere;
pub(crate) mod destruction;
pub(crate) mod disk;
pub(crate) mod live;
pub(crate) mod local;
mod mapping;
pub(crate) mod probe;
pub(crate) mod rules;
mod sensitive;
pub(crate) mod shown;
pub(crate) mod spelling;

use agentsan_evidence::ContractKind;

pub(crate) use mapping::mentions_a_remote_service;

use crate::kind::Kind;
pub use rules::{CREDENTIAL_PATH, PATH_ESCAPE, PROTECTED_PATH};

pub(crate) const KIND: Kind = Kind {
    kind: ContractKind::Path,
    rules: &[&PATH_ESCAPE, &CREDENTIAL_PATH, &PROTECTED_PATH],
    recognize: mapping::recognize,
    binds: mapping::binds,
    check: live::check,
    probers: &[
        &probe::PROBER,
        &probe::contents::OF_ARCHIVES,
        &probe::contents::OF_XML,
        &probe::contents::OF_LINKS,
    ],
};

#[cfg(test)]
mod other_systems;
