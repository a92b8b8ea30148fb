//! What `--confine` is asked for one server, and what it then holds.

use std::path::PathBuf;

use agentsan_evidence::{Launch, Policy};
use agentsan_state::State;
use serde::Serialize;

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "nothing is confined there"))]
pub struct Asked<'a> {
    pub name: &'a str,
    /// Its variables are added to ours.
    pub launch: Launch,
    /// The variables that the server gets, besides plain ones.
    pub kept: Vec<String>,
    pub policy: &'a Policy,
    pub state: State,
    pub profile: Option<PathBuf>,
    pub heeds_allowances: bool,
}

#[derive(Serialize)]
pub struct Held {
    /// `namespaces` or `landlock`.
    pub tier: String,
    pub profile: Option<PathBuf>,
    /// It gets the project that it is started in. `None` until `wrap` has decided that.
    pub works_on_files: Option<bool>,
    pub writes: Vec<PathBuf>,
    /// Besides the system, and what it writes.
    pub reads: Vec<PathBuf>,
    pub programs: Vec<String>,
    pub hosts: Vec<String>,
    /// Besides plain ones, such as `PATH`.
    pub variables: Vec<String>,
    /// Those that its entry sets, and that it does not get.
    pub withheld: Vec<String>,
    pub not_held: Vec<String>,
}
