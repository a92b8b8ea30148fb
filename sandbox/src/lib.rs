//! Isolates and observes a process tree.
