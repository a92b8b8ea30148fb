//! Where a package comes from: a registry, git, an archive, a project's folder or an image.

mod archive;
pub mod bundle;
mod flags;
mod image;
pub(crate) mod names;
pub mod remote;
pub mod repository;
mod request;
mod selection;
pub mod spec;

pub use archive::{is_archive, unpacked_bytes};
pub use image::Container;
pub use names::Ecosystem;
pub use remote::Remote;
pub use repository::Repository;
pub use request::{Request, Words};
pub use selection::Selection;
pub use spec::{Origin, Source};
