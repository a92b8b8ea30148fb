//! The shell contract: an identifier holds no command syntax.

pub(crate) mod command;
mod download;
mod globs;
pub(crate) mod leak;
mod live;
mod mapping;
mod probe;
pub(crate) mod programs;
pub(crate) mod rules;
mod syntax;

use agentsan_evidence::ContractKind;

pub(crate) use mapping::as_identifier;

use crate::kind::Kind;
use crate::role::Role;
pub use rules::SHELL_INJECTION;

pub(crate) const KIND: Kind = Kind {
    kind: ContractKind::Shell,
    rules: &[&SHELL_INJECTION, &rules::FILES_DESTROYED, &rules::DOWNLOAD_RUN],
    recognize: mapping::recognize,
    binds: |role, _| matches!(role, Role::Identifier | Role::Host),
    check: |subject, _| Vec::from_iter(live::check(subject)),
    probers: &[&probe::PROBER],
};
