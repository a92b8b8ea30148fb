//! How many honest and harmful calls the proxy stops, with default settings, on the tools of real
//! servers. A server only lists its tools, with no network; the calls go to an inert one.
//!
//! `cargo test --workspace --bench calls` fails below the manual's figures.

#[cfg(target_os = "linux")]
mod study;

fn main() {
    #[cfg(target_os = "linux")]
    study::run();
}
