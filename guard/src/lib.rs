//! Decides about a call, for the proxy and for clients' hooks alike.

pub mod consent;
pub mod method;
pub mod reporter;
