//! Keeps seeds, corpora, reproducers and proofs. `docs/formats.md` describes each file.

mod merge;
mod proofs;
mod reproducer;
mod scan_folder;
mod seeds;

pub use merge::Gathered;
pub use proofs::LockFile;
pub use reproducer::Reproducer;
pub use scan_folder::{Progress, SavedScan, ScanFolder, ServerFolder, copy_corpus};
pub use seeds::{Seed, Seeds};
