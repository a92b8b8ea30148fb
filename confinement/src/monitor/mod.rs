//! Answers a confined server's calls from outside, on threads of the proxy.
//!
//! It makes each call that the walls would refuse and the grant allows, on descriptors that it
//! resolved itself. It lets a call go on only where the walls decide anyway.

mod appeals;
mod changes;
mod changing;
mod files;
mod halt;
mod held_sockets;
mod listed;
mod moves;
mod names;
mod network_calls;
mod opening;
mod policy;
mod referee;
mod running;
mod serving;
mod shared;
mod showing;
mod sockets;
mod starts;

pub use referee::{Referee, Reply};
pub use serving::{Monitor, Ticket};
pub(crate) use sockets::listening_on;
