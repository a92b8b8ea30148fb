//! The vocabulary that the parts of agentsan share. No OS calls, no async.

pub mod confinement;
pub mod contract;
pub mod event;
pub mod expectations;
pub mod finding;
pub mod git;
pub mod hooks;
pub mod input;
pub mod launch;
pub mod limits;
pub mod places;
pub mod policy;
pub mod products;
pub mod proof;
pub mod record;
pub mod request;
pub mod scan;
pub mod shard;
pub mod skill;
pub mod text;
pub mod tool;
pub mod touched;
pub mod words;
pub mod world;
pub mod wrapping;

pub use contract::{Contract, ContractKind, Source};
pub use event::{Action, Event, Manner, Operation, Process};
pub use expectations::Expectations;
pub use finding::{Evidence, EvidenceKind, Finding, Grade};
pub use input::Input;
pub use launch::Launch;
pub use limits::Limits;
pub use policy::{Mode, Policy};
pub use shard::Shard;
pub use tool::{Call, Tool};
pub use touched::Touched;
