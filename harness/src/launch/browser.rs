//! Gives a server that drives a browser the installed Chromium, wherever it looks for one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::words::Prose;
use agentsan_evidence::world::{Node, Planted};

const FOLDER: &str = "/.sandbox/browser";
const MOST_PLACES: usize = 4;

#[derive(Clone, Default)]
pub struct Browser {
    is_wanted: bool,
    program: Option<PathBuf>,
    /// Where the server said that it looked.
    places: BTreeSet<PathBuf>,
}

impl Browser {
    /// True if this error asks for a browser that the next sandbox will have, and this one lacks.
    pub fn note_error(&mut self, error: &str, arguments: &str) -> bool {
        let names_one = |text: &str| text.to_lowercase().contains("chrom");
        let is_lacking = || {
            Prose::new(error).says(
                "executable, not found, could not find, not installed, launch, failed to start",
            )
        };
        if !names_one(error) || names_one(arguments) && !error.contains('/') || !is_lacking() {
            return false;
        }
        let before = (self.is_wanted, self.places.len());
        let words = error.split(|it: char| it.is_whitespace() || "'\"`,()\\".contains(it));
        let paths = words.map(|it| Path::new(it.trim_end_matches(['.', ':'])));
        let is_place = |path: &&Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_program = PRODUCTS.browser.programs.iter().any(|it| *it == name);
            is_program
                && path.is_absolute()
                && !path.exists()
                && !arguments.contains(&*path.to_string_lossy())
        };
        let room = MOST_PLACES.saturating_sub(self.places.len());
        self.places.extend(paths.filter(is_place).take(room).map(Path::to_owned));
        if !std::mem::replace(&mut self.is_wanted, true) {
            self.program = PRODUCTS.browser.programs.iter().find_map(|it| which::which(it).ok());
        }
        self.program.is_some() && before != (true, self.places.len())
    }

    pub fn advice(&self) -> Option<String> {
        let advice =
            "it drives a browser, which a scan gives it once it is on the PATH: install Chromium";
        (self.is_wanted && self.program.is_none()).then(|| advice.into())
    }

    pub fn program(&self) -> Option<&Path> {
        self.program.as_deref()
    }

    pub fn files(&self) -> impl Iterator<Item = Planted> {
        let on_path = PRODUCTS.browser.programs.iter().map(|name| Path::new(FOLDER).join(name));
        let places = on_path.chain(self.places.iter().cloned()).filter(|_| self.program.is_some());
        places.map(|it| Planted::new(it, Node::Script(include_str!("browser.sh").into())))
    }

    pub fn point_at(&self, env: &mut BTreeMap<String, String>) {
        let Some(program) = &self.program else { return };
        env.insert("AGENTSAN_BROWSER".into(), program.display().to_string());
        env.entry("PATH".into()).and_modify(|rest| *rest = format!("{FOLDER}:{rest}"));
        let ours = format!("{FOLDER}/{}", PRODUCTS.browser.programs[0]);
        env.extend(PRODUCTS.browser.variables.iter().map(|name| (name.clone(), ours.clone())));
    }
}
