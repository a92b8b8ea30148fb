//! The schema contract: arguments fit the tool's input schema.

mod live;
pub(crate) mod probe;
mod rules;
pub mod structure;
mod validator;

use agentsan_evidence::ContractKind;

pub(crate) use live::check;
pub use validator::{Unusable, validator};

use crate::kind::Kind;
pub use rules::SCHEMA_MISMATCH;

/// It judges a call as a whole, so it binds no single argument.
pub(crate) const KIND: Kind = Kind {
    kind: ContractKind::Schema,
    rules: &[&SCHEMA_MISMATCH, &probe::SERVER_CRASH, &probe::SERVER_HANG, &probe::OUTPUT_MISMATCH],
    recognize: |_| None,
    binds: |_, _| false,
    check: |_, _| Vec::new(),
    probers: &[],
};
