//! Scores a run: what it reached, and whether that is new.

mod behaviour;
pub mod coverage;
pub mod javascript;
pub mod points;
pub mod reads;
pub mod shims;
