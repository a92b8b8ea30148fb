//! Where a package comes from: a registry, a git repository, an archive or a project's folder.

mod archive;
pub mod bundle;
mod flags;
pub(crate) mod names;
pub(crate) mod repository;
mod request;
mod selection;
pub(crate) mod spec;

pub use archive::{is_archive, unpacked_bytes};
pub use names::Ecosystem;
pub use repository::Repository;
pub use request::{Request, Words};
pub use selection::Selection;
pub use spec::{Origin, Source};
