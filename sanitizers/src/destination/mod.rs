//! Destinations: the values that decide who gets or loses something.
//!
//! `call` finds those of a call, and `reply` those that a reply mentions. Both spell them as
//! `shape` does, so that the guard can compare them.

mod call;
mod reply;
mod rules;
mod shape;

pub use call::{Destination, Use, destinations_of};
pub use reply::{Mentions, names_a_document};
pub use rules::INJECTED_DESTINATION;
pub use shape::typed_in;
