//! Copies folders into a run's sandbox, and files out of it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

use agentsan_sandbox::Session;
use agentsan_sandbox::protocol::{Found, Placed, Report, Request};

use crate::error::{Error, cannot};
use crate::monitor::{Monitor, unrecorded};
use crate::plan::tree::{Tree, warn_of};
use crate::recorder::Recorder;

const CHUNK_BYTES: u64 = 1 << 20;
/// What may be queued for the sandbox before we wait for it to catch up.
const MOST_QUEUED_BYTES: usize = 16 << 20;

pub fn copy_in(session: &mut Session<Monitor>, tree: &Tree) -> Result<(), Error> {
    session.put(&tree.inside, Placed::Folder { mode: 0o755 }, &[]);
    let mut queued = 0;
    for (name, metadata) in &tree.entries {
        let (source, path) = (tree.source.join(name), tree.inside.join(name));
        let mut content: Box<dyn Read> = if let Some(content) = tree.replaced.get(name) {
            Box::new(&content[..])
        } else if metadata.is_dir() {
            session.put(&path, Placed::Folder { mode: metadata.mode() }, &[]);
            continue;
        } else if metadata.is_symlink()
            && let Ok(target) = fs::read_link(&source)
        {
            session.put(&path, Placed::Link(target.into()), &[]);
            continue;
        } else if let Ok(file) = File::open(&source).inspect_err(|it| warn_of(&source, it)) {
            Box::new(file)
        } else {
            continue;
        };
        let mut file =
            Some(Placed::File { mode: metadata.mode(), modified: metadata.modified().ok() });
        loop {
            let mut chunk = Vec::with_capacity(metadata.len().min(CHUNK_BYTES) as usize);
            content
                .by_ref()
                .take(CHUNK_BYTES)
                .read_to_end(&mut chunk)
                .map_err(cannot("read", &source))?;
            match file.take() {
                Some(file) => session.put(&path, file, &chunk),
                None => session.send(&Request::Append, &chunk),
            }
            queued += chunk.len();
            if queued > MOST_QUEUED_BYTES {
                queued = session.ask(&Request::Synchronize).map(|_| 0)?;
            }
            if (chunk.len() as u64) < CHUNK_BYTES {
                break;
            }
        }
    }
    Ok(())
}

/// Sends a request that is answered with files, and has each kept.
pub fn collect(
    session: &mut Session<Monitor>,
    request: &Request,
    mut keep: impl FnMut(&mut Recorder, Found, &[u8]) -> io::Result<()>,
) -> Result<(), Error> {
    session.tell(request);
    while let (Report::Found(found), bytes) = session.answer()? {
        keep(session.sink.recorder, found, &bytes).map_err(unrecorded)?;
    }
    Ok(())
}
