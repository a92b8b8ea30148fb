//! Which version of a package a launcher has started for this process.

use std::fs;
use std::path::Path;

use agentsan_evidence::proof::Package;

use crate::package::{self, entries};

/// By the programs that run below this process, or else by what npx has installed.
pub fn version(wanted: &Package, command: &[String], folder: &Path) -> Option<String> {
    let started = descendants().into_iter().flat_map(|id| {
        let line = fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
        // A script comes after its interpreter.
        let words = line.split(|byte| *byte == 0).take(2).filter_map(|it| str::from_utf8(it).ok());
        Vec::from_iter(words.filter_map(|word| package::of_installed_program(&folder.join(word))))
    });
    let installed = std::iter::once_with(|| package::identify(command, folder));
    started.chain(installed).find(|it| it.name == wanted.name)?.version
}

/// None where there is no `/proc`.
fn descendants() -> Vec<u32> {
    let with_parents = entries(Path::new("/proc")).filter_map(|process| {
        let id: u32 = process.file_name()?.to_str()?.parse().ok()?;
        let status = fs::read_to_string(process.join("status")).ok()?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        Some((id, parent.trim().parse::<u32>().ok()?))
    });
    let mut others = Vec::from_iter(with_parents);
    let (mut family, mut next) = (vec![std::process::id()], 0);
    while let Some(&parent) = family.get(next) {
        family.extend(others.extract_if(.., |it| it.1 == parent).map(|it| it.0));
        next += 1;
    }
    family.split_off(1)
}
