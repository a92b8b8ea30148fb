//! MCP framing and transports over raw bytes.
