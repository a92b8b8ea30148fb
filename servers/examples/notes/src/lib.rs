//! An MCP server with planted faults, and its safe twin.
