//! The URL contract: an address leads to the open web, not to the machine's surroundings.

pub(crate) mod address;
pub mod hosts;
pub(crate) mod live;
mod local;
mod mapping;
pub(crate) mod probe;
mod rules;

use agentsan_evidence::ContractKind;

pub(crate) use mapping::takes_files;
pub(crate) use probe::FILE as FILE_SCHEME;

use crate::kind::Kind;
use crate::role::Role;
pub use rules::{REQUEST_INJECTION, SSRF};

pub(crate) const KIND: Kind = Kind {
    kind: ContractKind::Url,
    rules: &[&SSRF],
    recognize: mapping::recognize,
    binds: |role, _| matches!(role, Role::Url | Role::Host | Role::Command | Role::CommandArgument),
    check: live::check,
    probers: &[&probe::PROBER, &probe::request::PROBER],
};
