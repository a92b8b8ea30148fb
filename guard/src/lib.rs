//! Decides about a call, for the proxy and for clients' hooks alike.
//!
//! `consent` has the user's decisions and `reporter` applies and logs them. `origins` knows where
//! the values of one `agent` came from. `hook` answers a client's hooks.

pub mod agent;
pub mod consent;
pub mod hook;
pub mod method;
pub mod origins;
pub mod reporter;
