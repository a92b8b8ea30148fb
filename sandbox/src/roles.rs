//! The arguments that start this program as one of its helpers.

pub(crate) const SUPERVISE: &str = "--internal-supervise";
pub(crate) const STAND_IN: &str = "--internal-stand-in";
pub(crate) const BUILD_IMAGE: &str = "--internal-build-image";
pub(crate) const KEEP_VM: &str = "--internal-keep-vm";
pub(crate) const SERVE_FILES: &str = "--internal-serve-files";
pub(crate) const GUEST: &str = "--internal-guest";
pub(crate) const NO_SHELL: &str = "--internal-no-shell";
