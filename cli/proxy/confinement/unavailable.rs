//! `--confine`, where there is no Linux.

use std::path::PathBuf;
use std::process::Command;

use agentsan_evidence::Tool;
use agentsan_evidence::confinement::{Decided, Need};
use agentsan_proxy::Settings;

use super::held::{Asked, Held};

pub enum Watched {}

pub struct Habits {
    pub decided: Decided,
    pub documents: Vec<Need>,
    pub saved: SavedData,
}

pub enum SavedData {}

impl SavedData {
    pub fn carry_over(&self) -> std::io::Result<Vec<PathBuf>> {
        match *self {}
    }
}

impl Watched {
    pub fn start(_: &mut Command) -> anyhow::Result<Self> {
        Err(needs_linux())
    }

    pub fn decide(self, _: Asked, _: &[Tool]) -> anyhow::Result<Habits> {
        match self {}
    }
}

pub fn decide_by_tools(_: Asked, _: &[Tool]) -> anyhow::Result<Decided> {
    Err(needs_linux())
}

pub fn switch_on(
    _: &mut Settings,
    _: &[String],
    _: Option<PathBuf>,
    _: Vec<String>,
) -> anyhow::Result<()> {
    require_machine()
}

pub fn preview(_: Asked) -> anyhow::Result<Held> {
    Err(needs_linux())
}

pub fn require_machine() -> anyhow::Result<()> {
    Err(needs_linux())
}

fn needs_linux() -> anyhow::Error {
    anyhow::anyhow!("--confine needs Linux; without it, the guard still checks each call here")
}
