//! MCP framing and transports over raw bytes.
//!
//! Framing does no I/O. Each transport makes its peer look like a [`pipe::Pipe`] of lines, and
//! runs on one thread, inside a tokio `LocalSet`.

pub mod client;
#[cfg(feature = "transports")]
pub mod http;
pub mod json;
pub mod lines;
pub mod message;
pub mod mirror;
pub mod outline;
#[cfg(feature = "transports")]
pub mod pipe;
#[cfg(feature = "transports")]
pub mod process;
pub mod sse;
#[cfg(feature = "transports")]
pub mod stdio;
