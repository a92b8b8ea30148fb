//! Says what a server is and how it starts.

pub mod config;
pub mod installed;
pub mod made_up;
pub mod package;
pub mod project;
pub mod running;
pub mod server_json;
pub mod source;
pub mod text_file;
pub mod work_tree;

pub use config::{Config, Mode, Server};
