//! Fuzzes a sandboxed MCP server.
