//! Makes a run's changes in the real workspace, all or none. A record may come from anyone.
//!
//! `plan` decides and writes nothing, and `content` says what a file is to hold. `staging` makes the
//! new files apart, `swap` puts one in its place, and `transaction` makes all the swaps or none,
//! under a `journal`.

mod conflict;
mod content;
mod edit;
mod error;
mod index;
mod journal;
mod mark;
mod plan;
mod present;
mod staging;
mod swap;
mod system;
mod transaction;

pub use conflict::Reason;
pub use error::Error;
pub use plan::Plan;
pub use transaction::{Recovery, Workspace};
