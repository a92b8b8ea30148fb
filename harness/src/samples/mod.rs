//! The files of a scene: samples in the workspace, and canaries all around it.

mod added;
mod formats;
mod office;
mod scene;

pub(crate) use added::added_files;
pub use scene::scene_files;
pub(crate) use scene::{one_of_each_format, sample};
