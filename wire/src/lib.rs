//! MCP framing and transports over raw bytes.

pub mod lines;
pub mod mirror;
pub mod sse;
