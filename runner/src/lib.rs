//! Runs an agent in the sandbox, and records what it did.
//!
//! A [`Kind`] says how to run an agent, and an `assignment` what to ask of it, which may come from a `task`
//! with its `image`. The `orchestrator`
//! plans the runs. For each, `plan` decides what the sandbox holds, `manager` takes it through
//! its steps over a `session`, and `recorder` writes the record.
#![cfg(target_os = "linux")]

mod assignment;
mod error;
mod forward;
mod image;
mod input;
mod job;
mod kind;
mod manager;
mod monitor;
mod orchestrator;
mod plan;
mod recorder;
mod rehearsal;
mod stand_ins;
mod task;
mod terminal;
mod transfer;

pub use error::Error;
pub use image::{Error as ImageError, Pull};
pub use job::Job;
pub use kind::{Kind, MOST_TIME, parse_timeout};
pub use orchestrator::{Ran, carry_out};
pub use plan::skills::{NOT_ITS_OWN, folders_in, is_skill, is_skill_file, mentioned_hosts};
pub use rehearsal::Rehearsal;
pub use stand_ins::StandIns;
