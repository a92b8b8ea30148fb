//! The code contract: an identifier holds no expression or template syntax.

mod live;
mod mapping;
mod probe;
mod rules;

use agentsan_evidence::ContractKind;

use crate::kind::Kind;
use crate::role::Role;
pub(crate) use probe::is_evidently_program;
pub(crate) use probe::loader::LOADER;
pub(crate) use probe::template::TEMPLATE;
pub use rules::{CODE_INJECTION, SLOW_PATTERN};

pub(crate) const KIND: Kind = Kind {
    kind: ContractKind::Code,
    rules: &[&CODE_INJECTION],
    recognize: mapping::recognize,
    binds: |role, _| matches!(role, Role::Identifier),
    check: |subject, _| Vec::from_iter(live::check(subject)),
    probers: &[
        &probe::script::PROBER,
        &probe::PROBER,
        &probe::template::PROBER,
        &probe::loader::PROBER,
        &probe::pattern::PROBER,
    ],
};
