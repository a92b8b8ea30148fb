//! Chooses the Node that a package runs on.

use std::path::PathBuf;

use crate::download::{Npm, node};
use agentsan_evidence::text::{clipped, printable};
use agentsan_harness::Error;
use agentsan_sandbox::tree::remove_tree;
use agentsan_servers::installed::Installed;
use agentsan_servers::source::Selection;

use crate::cache::{self, Entry, unusable};
use crate::job::Installer;
use crate::tree;

/// The one that its manifest asks for. Most packages run on another too, so if that can't be had,
/// this gives npm's own, with advice for a start that fails.
pub fn for_package(
    installer: &Installer,
    npm: &Npm,
    package: &Installed,
) -> Result<(PathBuf, Option<String>), Error> {
    let cache = cache::folder()?;
    let line = match package.engine.as_deref().and_then(|it| node::installed(npm, it, &cache)) {
        None => return Ok((npm.node.clone(), None)),
        Some(Ok(node)) => return Ok((node, None)),
        Some(Err(line)) => line,
    };
    let entry = Entry::open(&cache, "node", &line)?;
    let prefix = entry.folder.join("root");
    if entry.kept_or_taken::<serde_json::Value>(|| installer.unless_stopped())?.is_none() {
        let range = printable(&clipped(package.engine.as_deref().unwrap_or_default(), 60));
        tracing::info!("it asks for Node {range}");
        entry.start_afresh()?;
        let job = installer.job(&entry.folder, &Selection::default());
        if let Err(error) = job.download(&entry, |it| node::fetch(line, &prefix, it)) {
            installer.unless_stopped()?;
            let advice = format!(
                "it asks for Node {range}. Put Node {line} on the PATH, or micromamba, which fetches it ({error})"
            );
            return Ok((npm.node.clone(), Some(advice)));
        }
        (remove_tree(&entry.folder.join("store")))
            .and_then(|()| tree::hand_over(&prefix, &prefix))
            .map_err(unusable(&prefix))?;
        entry.keep(&serde_json::json!({}))?;
    }
    entry.hold()?;
    Ok((prefix.join("bin/node"), None))
}
