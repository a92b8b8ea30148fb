//! Longer scans: which tools they reach, and how they grade each effect.

#![cfg(target_os = "linux")]

mod flows;
mod judgement;
mod reach;
mod sinks;
