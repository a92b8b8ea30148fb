//! The SQL contract: a name holds no SQL syntax, and a read-only tool gets no write.

mod files;
pub(crate) mod lexing;
mod live;
mod mapping;
mod probe;
mod rules;
mod statement;

use agentsan_evidence::ContractKind;

pub(crate) use mapping::promises_read_only;
pub(crate) use probe::unanswered::STATEMENT_TEXT;

use crate::kind::Kind;
pub use rules::{READ_ONLY_WRITE, SQL_INJECTION};

pub(crate) const KIND: Kind = Kind {
    kind: ContractKind::Sql,
    rules: &[&SQL_INJECTION, &READ_ONLY_WRITE],
    recognize: mapping::recognize,
    binds: mapping::binds,
    check: |subject, context| {
        live::check(subject).into_iter().chain(files::check(subject, context)).collect()
    },
    probers: &[&probe::PROBER, &probe::unanswered::PROBER],
};
