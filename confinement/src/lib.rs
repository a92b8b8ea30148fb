//! Confines a live server: it works on the user's real files and network, and only on its share.
//!
//! A [`Grant`] says what that share is. The `walls`, of Landlock and mounts, give the server no
//! right over anything that is partly forbidden, such as a root. The [`Monitor`] stays outside and
//! does that work for it, so a call that it merely lets go on gains nothing.
#![cfg(target_os = "linux")]

mod first_start;
mod grant;
mod monitor;
mod programs;
mod saved_data;
mod sensitive;
mod walls;

pub use first_start::{FirstStart, Habits, takes_paths};
pub use grant::variables::is_plain;
pub use grant::{Grant, Terms, project_of};
pub use monitor::{Monitor, Referee, Reply, Ticket};
pub use sensitive::is_credential;
pub use walls::{Tier, Unfit, run_helper_if_asked};
