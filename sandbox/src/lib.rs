//! Isolates and observes a process tree. Knows no MCP, and gives no verdict.
//!
//! [`Sandbox`] is the outside. It starts this same program again as the supervisor, so `main` must
//! call [`run_helper_if_asked`] first.
#![cfg(target_os = "linux")]

pub mod address;
pub mod apparmor;
mod build_root;
pub mod detour;
mod error;
mod handle;
mod layout;
mod libraries;
mod link;
mod lock;
mod network;
pub mod no_shell;
pub mod notification;
mod observer;
mod own_program;
pub mod protocol;
pub mod resolution;
mod roles;
pub mod seccomp;
pub mod session;
mod stage;
mod stand_in;
mod supervisor;
pub mod syscalls;
pub mod tracee;
pub mod tree;
pub mod view;
pub mod vm;

pub use build_root::BuildRoot;
pub use error::Error;
pub use handle::Sandbox;
pub use layout::{OWN_PROGRAM, REPLACEMENTS, STAND_INS};
pub use libraries::Linkage;
pub use link::Link;
pub use network::framing::HttpRequest;
pub use network::loopback::public_address;
pub use network::{listeners, trust_environment};
pub use own_program::role_and_arguments;
use roles::{BUILD_IMAGE, GUEST, KEEP_VM, NO_SHELL, SERVE_FILES, STAND_IN, SUPERVISE};
pub use session::Session;
pub use stage::Stage;
pub use supervisor::namespaces::host_identity;
pub use supervisor::root::resolve_in;

/// What a sandbox is built with, and a confinement too.
pub mod parts {
    pub use crate::error::{During, checked};
    pub use crate::libraries::loader_of;
    pub use crate::lock::lock;
    pub use crate::network::loopback::bring_up as bring_up_loopback;
    pub use crate::network::resolver::ADDRESS as RESOLVER_ADDRESS;
    pub use crate::supervisor::namespaces::{Reach, fork_into, keep_only};
    pub use crate::supervisor::root::{
        DEVICE_LINKS, descriptor_path, make_working_folder_root, open_path, restrict_mounts,
    };
    pub use crate::supervisor::workload::{block_signals, keep_descriptors_from_children};
}

/// Becomes the supervisor or another helper, and never returns, if this process was started as one.
pub fn run_helper_if_asked() {
    let code = match role_and_arguments().next() {
        Some(role) if role == SUPERVISE => supervisor::main(),
        Some(role) if role == STAND_IN => stand_in::main(),
        Some(role) if role == NO_SHELL => no_shell::main(),
        Some(role) if role == BUILD_IMAGE => build_root::main(),
        Some(role) if role == KEEP_VM => vm::keeper::main(),
        Some(role) if role == SERVE_FILES => vm::files::main(),
        Some(role) if role == GUEST => vm::guest::main(),
        _ => return,
    };
    std::process::exit(code)
}
