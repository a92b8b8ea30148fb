//! Says what a server is and how it starts.

pub mod clients;
pub mod config;
pub mod package;
pub mod project;
mod text_file;

pub use config::{Config, Mode, Server};
