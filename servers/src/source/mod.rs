//! Where a package comes from: a registry, an archive, a project's folder or an image.

mod archive;
pub mod bundle;
mod flags;
mod image;
pub(crate) mod names;
pub(crate) mod remote;
mod request;
mod selection;
pub(crate) mod spec;

pub use archive::{is_archive, unpacked_bytes};
pub use image::Container;
pub use names::Ecosystem;
pub use remote::Remote;
pub use request::{Request, Words};
pub use selection::Selection;
pub use spec::{Origin, Source};
