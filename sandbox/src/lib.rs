//! Isolates and observes a process tree, or confines a live one. Knows no MCP, and gives no verdict.
//!
//! [`Sandbox`] is the outside. It starts this same program again as the supervisor, so `main` must
//! call [`run_helper_if_asked`] first.
#![cfg(target_os = "linux")]

mod build_root;
pub mod confine;
mod error;
mod handle;
mod layout;
mod libraries;
mod link;
mod lock;
mod network;
mod notification;
mod observer;
pub mod protocol;
mod roles;
mod seccomp;
pub mod session;
mod stage;
mod stand_in;
mod supervisor;
pub mod tree;
pub mod view;
pub mod vm;

pub use build_root::BuildRoot;
use confine::Tier;
pub use error::Error;
pub use handle::Sandbox;
pub use layout::{OWN_PROGRAM, REPLACEMENTS, STAND_INS};
pub use libraries::Linkage;
pub use link::Link;
pub use network::framing::HttpRequest;
pub use network::{hosts, trust_environment};
use roles::{BUILD_IMAGE, CONFINE, GUEST, KEEP_VM, LANDLOCK, SERVE_FILES, STAND_IN, SUPERVISE};
pub use session::Session;
pub use stage::Stage;
pub use supervisor::namespaces::host_identity;
pub use supervisor::root::resolve_in;

/// Becomes the supervisor or another helper, and never returns, if this process was started as one.
pub fn run_helper_if_asked() {
    let code = match std::env::args_os().nth(1) {
        Some(role) if role == SUPERVISE => supervisor::main(),
        Some(role) if role == CONFINE => confine::helper::main(Tier::Namespaces),
        Some(role) if role == LANDLOCK => confine::helper::main(Tier::Landlock),
        Some(role) if role == STAND_IN => stand_in::main(),
        Some(role) if role == BUILD_IMAGE => build_root::main(),
        Some(role) if role == KEEP_VM => vm::keeper::main(),
        Some(role) if role == SERVE_FILES => vm::files::main(),
        Some(role) if role == GUEST => vm::guest::main(),
        _ => return,
    };
    std::process::exit(code)
}
