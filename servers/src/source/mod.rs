//! Where a package comes from: a registry, an archive or a project's folder.

mod archive;
pub mod bundle;
mod flags;
pub(crate) mod names;
mod request;
mod selection;
pub(crate) mod spec;

pub use archive::{is_archive, unpacked_bytes};
pub use names::Ecosystem;
pub use request::{Request, Words};
pub use selection::Selection;
pub use spec::{Origin, Source};
