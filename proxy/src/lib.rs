//! Relays and checks live MCP traffic.
//!
//! One `guard` stands for the server. Each client has a `conversation` with it, which decides
//! about every message and does no I/O. `relay` moves lines and `reverse` moves HTTP
//! exchanges. All of it runs on one thread, so a message is never handed to another.

mod audit;
mod catalog;
mod cleaning;
#[cfg_attr(not(target_os = "linux"), path = "confinement/unavailable.rs")]
mod confinement;
mod conversation;
mod direct;
mod error;
mod failure;
mod form;
mod guard;
mod identified;
mod judge;
mod learning;
mod listing;
mod noting;
mod pin;
mod proofs;
mod question;
mod refresh;
mod relay;
mod remote;
mod retry;
mod reverse;
mod review;
mod screening;
mod sent;
mod serve;
mod settings;
mod shown;
mod spans;
mod timeline;
mod unmatched;
mod update;
mod upstream;

pub use agentsan_wire::http::{HeaderMap, OAuthClient, Url, header};
#[cfg(unix)]
pub use agentsan_wire::process::keeper;
pub use confinement::Confinement;
pub use error::Error;
pub use identified::Identified;
pub use learning::Learning;
pub use remote::RemoteServer;
pub use serve::run;
pub use settings::{Listen, Server, Settings};
pub use spans::Spans;
pub use update::Floating;
