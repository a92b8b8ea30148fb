//! What the kernel holds: Landlock's rights, a seccomp filter and, where there are namespaces, mounts.

pub mod beneath;
pub mod channel;
pub mod filter;
mod helper;
mod init;
mod landlocked;
mod mounts;
pub mod private_home;
pub mod rights;
pub mod roles;
pub mod tier;
mod trial;

pub use helper::run_helper_if_asked;
pub use landlocked::only_running;
pub use tier::Tier;
pub use trial::Unfit;
