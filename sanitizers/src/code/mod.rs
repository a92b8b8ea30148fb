//! The code contract: an identifier holds no expression or template syntax.

mod live;
mod loader;
mod mapping;
mod pattern;
mod probe;
mod rules;
mod script;
mod template;

use agentsan_evidence::ContractKind;

use crate::kind::Kind;
use crate::role::Role;
pub(crate) use loader::LOADER;
pub(crate) use probe::is_evidently_program;
pub use rules::{CODE_INJECTION, SLOW_PATTERN};
pub(crate) use template::TEMPLATE;

pub(crate) const KIND: Kind = Kind {
    kind: ContractKind::Code,
    rules: &[&CODE_INJECTION],
    recognize: mapping::recognize,
    binds: |role, _| matches!(role, Role::Identifier),
    check: |subject, _| Vec::from_iter(live::check(subject)),
    probers: &[
        &script::PROBER,
        &probe::PROBER,
        &template::PROBER,
        &loader::PROBER,
        &pattern::PROBER,
    ],
};
