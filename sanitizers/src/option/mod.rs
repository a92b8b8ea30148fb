//! The option contract: an identifier is not read as a flag.

mod live;
mod mapping;
mod probe;
pub(crate) mod rules;

use agentsan_evidence::ContractKind;

use crate::kind::Kind;
use crate::role::Role;
pub use rules::OPTION_INJECTION;

pub(crate) const KIND: Kind = Kind {
    kind: ContractKind::Option,
    rules: &[&OPTION_INJECTION],
    recognize: mapping::recognize,
    binds: |role, _| matches!(role, Role::Identifier | Role::Host),
    check: |subject, _| Vec::from_iter(live::check(subject)),
    probers: &[&probe::PROBER],
};
