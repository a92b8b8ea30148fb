//! The configs of MCP clients: finds them, and plans the text that `wrap` and `unwrap` write.
//!
//! A wrapped entry holds all that is needed to undo it, so `unwrap` depends on no stored state.

mod config;
mod edit;
mod entry;
mod environment;
mod guard;
mod hooks;
mod known;
mod local;
mod merging;
mod policies;
mod remote;
mod rewrite;
mod sandboxes;
mod servers;
mod setup;
mod sign_in;
mod tracked;
mod tree;
mod variables;

pub use guard::{EntryName, Guard};
pub use hooks::HookFile;
pub use known::{Found, Scope};
pub use setup::{File, Setup};
pub use variables::filled_in;

pub use config::{ClientConfig, EntryPlan, Error, Listed, Plan, Proxy};
