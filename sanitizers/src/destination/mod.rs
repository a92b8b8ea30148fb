//! Destinations: the values that decide who gets or loses something.
//!
//! `call` finds those of a call, and `reply` those that a reply mentions. Both spell them as
//! `shape` does, so that the guard can compare them.

mod call;
mod found;
mod reply;
mod rules;
mod shape;
mod verb;

pub use call::destinations_of;
pub(crate) use call::recipients;
pub use found::{Destination, Use};
pub use reply::{Mentions, names_a_document};
pub use rules::INJECTED_DESTINATION;
pub use shape::typed_in;
