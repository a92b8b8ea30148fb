//! Keeps one copy of each file that several installations have. No scan writes to them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentsan_evidence::text::digest_of;
use agentsan_sandbox::tree::{entries, walk};

const STORE: &str = "files";
/// A smaller file saves less than it costs to look up.
const LEAST_BYTES: u64 = 8 << 10;

/// Makes each file under `top` a hard link to the first of its content.
pub fn share(cache: &Path, top: &Path) -> io::Result<()> {
    let store = cache.join(STORE);
    fs::create_dir_all(&store)?;
    let spare = top.with_extension("link");
    walk(top, |path, about| {
        // Python trusts its compiled form of a source only while the source keeps its time.
        let is_python = path.extension().is_some_and(|it| it == "py" || it == "pyc");
        if about.is_file() && about.len() >= LEAST_BYTES && !is_python {
            let first = store.join(format!("{}-{:o}", digest_of(File::open(path)?)?, about.mode()));
            // A file system without links, or at its most, keeps the copy.
            if fs::hard_link(path, &first).is_err() && fs::hard_link(&first, &spare).is_ok() {
                fs::rename(&spare, path)?;
                // It stays if both were one file already.
                let _ = fs::remove_file(&spare);
            }
        }
        Ok(true)
    })
}

pub fn remove_unshared(cache: &Path) {
    let files = entries(&cache.join(STORE));
    for file in files.filter(|it| it.symlink_metadata().is_ok_and(|about| about.nlink() == 1)) {
        // The next install tries again.
        let _ = fs::remove_file(file);
    }
}
