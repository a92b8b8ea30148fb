//! Says whether a workspace is as it was for an earlier run.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentsan_evidence::cores;
use agentsan_evidence::places::Place;
use agentsan_evidence::text::digest;

use crate::plan::tree::Tree;

const MOST_DIGESTED_BYTES: u64 = 1 << 20;
/// They pile up between one attempt and the next, whatever the project is.
const LOGS: [&str; 3] = ["log", "out", "err"];

/// Goes by content where that is quick, so that two checkouts of one project agree.
pub fn digest_of(workspace: &Path, out: &Path) -> String {
    let out = out.canonicalize().unwrap_or_default();
    let Ok(tree) = Tree::read(workspace, workspace, &[&out]) else { return String::new() };
    let ours = ["/proc/self/fd/1", "/proc/self/fd/2"].map(|it| fs::metadata(it).ok());
    let is_ours = |about: &Metadata| {
        ours.iter().flatten().any(|it| (it.dev(), it.ino()) == (about.dev(), about.ino()))
    };
    let lines = cores::map(&tree.entries, |(name, about)| {
        let (path, spelled) = (workspace.join(name), name.to_string_lossy());
        let is_log = name.extension().is_some_and(|it| LOGS.iter().any(|log| it == *log));
        // Git rewrites its index whenever it is asked for the status.
        let is_noise = is_log && Place::Generated.has(&spelled) || name.ends_with(".git/index");
        if about.is_dir() || is_ours(about) || is_noise {
            return String::new();
        }
        let is_read = about.len() <= MOST_DIGESTED_BYTES && !Place::Dependency.has(&spelled);
        let state = match () {
            _ if about.is_symlink() => {
                fs::read_link(path).unwrap_or_default().to_string_lossy().into()
            }
            _ if spelled.starts_with(".git/objects/") => String::new(),
            _ if is_read => digest(&fs::read(path).unwrap_or_default()),
            _ => format!("{} {} {}", about.len(), about.mtime(), about.mtime_nsec()),
        };
        format!("{spelled}\0{:o}\0{state}\0", about.mode() & 0o100)
    });
    digest(lines.concat().as_bytes())
}
