//! Keeps what agentsan learned, atomically.
