//! What an argument is, and how we know.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ContractKind {
    Path,
    Shell,
    Option,
    Url,
    Sql,
    Code,
    Secret,
    Schema,
}

/// Where a contract came from, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Description,
    Name,
    Schema,
    Proof,
    Config,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    /// A JSON pointer into the arguments, with `*` for any array index or map key: `/paths/*`.
    pub argument: String,
    pub kind: ContractKind,
    pub source: Source,
}
