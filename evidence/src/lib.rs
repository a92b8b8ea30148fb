//! The vocabulary that the parts of agentsan share. No OS calls, no async.

pub mod contract;
pub mod finding;
pub mod limits;
pub mod policy;
pub mod text;
pub mod tool;

pub use contract::{Contract, ContractKind, Source};
pub use finding::{Evidence, Finding, Grade};
pub use limits::Limits;
pub use policy::Policy;
pub use tool::{Call, Tool};
