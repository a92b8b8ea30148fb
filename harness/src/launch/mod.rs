//! How a server starts in the sandbox, and why it did not.

mod browser;
mod diagnosis;
mod endpoint;
mod image;
mod launcher;
mod own_code;
mod services;
mod surface;
mod usage;

pub use diagnosis::{explain_failure, last_lines};
pub use endpoint::Endpoint;
pub use launcher::{Launcher, Options};
pub use surface::Surface;
pub use usage::usage_text;
