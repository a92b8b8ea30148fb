//! Confines a live server: it works on the user's real files and network, and only on its share.
//!
//! The `helper` builds the walls, from mounts or from Landlock, and then becomes the server. The
//! [`Monitor`] stays outside. It makes the server's connections for it, and names each denial.

mod areas;
mod beneath;
mod channel;
mod covers;
mod file_calls;
mod files;
mod filter;
mod grant;
pub(crate) mod helper;
mod init;
mod install;
mod landlocked;
mod layout;
mod monitor;
mod mounts;
mod named;
mod names;
mod network_calls;
mod programs;
mod referee;
mod root;
mod sockets;
mod terms;
mod tier;
mod watch;

pub use covers::is_secret;
pub use grant::Grant;
pub use monitor::{Monitor, Ticket};
pub use referee::Referee;
pub use terms::{Terms, inherited_variables};
pub use tier::Tier;
