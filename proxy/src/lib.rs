//! Relays and checks live MCP traffic.
