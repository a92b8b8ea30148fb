//! `wrap`, `unwrap`, `status`, `log` and `allow`, through the binary, in a made-up home.

#![cfg(unix)]

mod findings;
mod home;
mod wrapping;
