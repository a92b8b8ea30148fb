//! The secret contract: a credential from one server does not go to another.

pub mod decoys;
pub(crate) mod found;
pub(crate) mod live;
pub(crate) mod made_up;
mod mapping;
pub mod own_tokens;
mod placed;
pub mod probe;
pub(crate) mod randomness;
pub(crate) mod redaction;
pub(crate) mod rules;
pub(crate) mod scanner;
mod setting;
mod spellings;
pub mod tokens;

use agentsan_evidence::ContractKind;

pub use live::{fingerprints, holds_any};
pub use made_up::MadeUp;
pub use redaction::{has_secret_texts, redact, redact_texts, redact_value};
pub use setting::is_plain_setting;
pub use spellings::Spellings;

use crate::kind::Kind;
pub use rules::SECRET_LEAK;

/// It covers every argument and needs other servers' replies, so [`crate::Outgoing`] checks it apart.
pub(crate) const KIND: Kind = Kind {
    kind: ContractKind::Secret,
    rules: &[&SECRET_LEAK, &probe::CREDENTIAL_READ, &probe::CREDENTIAL_FORWARDED],
    recognize: mapping::recognize,
    binds: |_, _| false,
    check: |_, _| Vec::new(),
    probers: &[],
};
