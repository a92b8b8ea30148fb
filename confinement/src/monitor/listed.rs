//! The programs that a profile lets a server run.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use agentsan_evidence::confinement::ANY;
use agentsan_sandbox::parts::{descriptor_path, loader_of};
use agentsan_sandbox::resolution::Last;
use agentsan_sandbox::tree::{entries, walk};

use super::files::{Files, resolve};
use crate::grant::areas::{Area, holds, is_system};
use crate::programs::{Start, interpreter, name};
use crate::walls::only_running;

/// Where the system keeps a program's helpers, such as `git-core/git-remote-https`.
const HELPERS: [&str; 3] = ["/usr/lib", "/usr/libexec", "/usr/local/libexec"];
const MOST_SEARCHED: usize = 200_000;

pub struct Listed {
    names: Vec<String>,
    search_path: Option<OsString>,
    /// What runs the server's own code.
    runtime: Vec<PathBuf>,
    binding: Option<Binding>,
}

/// The names as files, and Landlock's rules for those.
pub struct Binding {
    pub rules: OwnedFd,
    granted: Vec<PathBuf>,
    /// Also the interpreters and loaders that those need.
    runnable: Vec<PathBuf>,
    /// No program on the `PATH` has one of these names.
    elsewhere: HashSet<String>,
}

impl Listed {
    pub fn new(names: Vec<String>, search_path: Option<OsString>) -> Self {
        Self { names, search_path, runtime: Vec::new(), binding: None }
    }

    pub fn are_any(&self) -> bool {
        self.names.iter().any(|name| name == ANY)
    }

    pub fn set_runtime(&mut self, start: &Start, files: &Files) {
        let interpreter = start.interpreter.map(|it| resolve(&files.view, it, Last::Followed).path);
        self.runtime = [start.real.to_owned()].into_iter().chain(interpreter).collect();
    }

    pub fn is_runtime(&self, real: &Path) -> bool {
        self.runtime.iter().any(|it| it == real)
    }

    pub fn has_runtime(&self) -> bool {
        !self.runtime.is_empty()
    }

    pub fn binding(&mut self, files: &Files) -> io::Result<&Binding> {
        let binding = match self.binding.take() {
            Some(binding) => binding,
            None => self.bind(files)?,
        };
        Ok(self.binding.insert(binding))
    }

    fn bind(&self, files: &Files) -> io::Result<Binding> {
        let (mut named, mut elsewhere) = (self.runtime.clone(), HashSet::new());
        for program in &self.names {
            let on_path =
                which::which_in_all(program, self.search_path.as_ref(), &files.grant.folder);
            let known = named.len();
            named.extend(on_path.into_iter().flatten());
            if named.len() == known && !program.contains('/') {
                elsewhere.insert(program.clone());
            }
            let is_its = |it: &PathBuf| {
                name(it)
                    .strip_prefix(name(Path::new(program)))
                    .is_some_and(|it| it.is_empty() || it.starts_with('-'))
            };
            named.extend(HELPERS.iter().flat_map(|it| entries(Path::new(it))).filter(is_its));
        }
        named.extend(installed(&elsewhere, files));

        let (mut granted, mut runnable, mut handles) = (Vec::new(), Vec::new(), Vec::new());
        let mut waiting = Vec::from_iter(named.into_iter().map(|it| (it, true)));
        while let Some((program, is_named)) = waiting.pop() {
            let resolved = resolve(&files.view, &program, Last::Followed);
            granted.extend(is_named.then(|| resolved.path.clone()));
            let Some(found) = resolved.found.ok().filter(|_| !runnable.contains(&resolved.path))
            else {
                continue;
            };
            let file = descriptor_path(&found.handle);
            if found.kind().is_file() {
                let needed = interpreter(&file).map(|it| it.0).or_else(|| loader_of(&file));
                waiting.extend(needed.map(|it| (it, false)));
            }
            runnable.push(resolved.path);
            handles.push(found.handle);
        }
        Ok(Binding { rules: only_running(handles)?, granted, runnable, elsewhere })
    }
}

impl Binding {
    pub fn grants(&self, start: &Start) -> bool {
        // A link of the server's own could give such a name to any of the system's programs.
        let is_own = !is_system(start.real);
        self.granted.iter().any(|it| holds(it, start.real))
            || self.elsewhere.contains(name(start.real))
            || is_own && self.elsewhere.contains(name(start.written))
    }

    pub fn lets_run(&self, real: &Path) -> bool {
        self.runnable.iter().any(|it| holds(it, real))
    }
}

/// The programs of these names that came with the server, such as a browser.
fn installed(names: &HashSet<String>, files: &Files) -> Vec<PathBuf> {
    let (grant, mut found, mut room) = (&files.grant, Vec::new(), MOST_SEARCHED);
    for (top, area) in grant.areas.0.iter().filter(|_| !names.is_empty()) {
        let folder = match area {
            Area::Cache => grant.stored(top),
            Area::Install | Area::Layered(_) if !is_system(top) => Some(top.clone()),
            _ => None,
        };
        let Some(folder) = folder else { continue };
        let seen_as = if files.tier == crate::walls::Tier::Landlock { &folder } else { top };
        // What can't be listed has no program that the server could find.
        let _ = walk(&folder, |path, about| {
            if !about.is_dir() && names.contains(name(path)) {
                found.extend(path.strip_prefix(&folder).map(|it| seen_as.join(it)));
            }
            room = room.saturating_sub(1);
            Ok(room > 0)
        });
    }
    found
}
