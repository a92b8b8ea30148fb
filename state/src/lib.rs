//! Keeps the user's state folder, atomically. `docs/formats.md` describes each file.

mod allowed;
mod client_files;
mod confined;
mod desktop;
mod entry;
pub mod file;
mod fingerprints;
mod folder;
pub mod ledger;
pub mod log;
mod pins;
mod program_copy;
mod query;
mod recorder;
mod stamp;
mod tokens;

pub use allowed::{Allowance, Allowed};
pub use client_files::ClientFiles;
pub use confined::Store;
pub use entry::{Action, CallEntry, Caller, Entry};
pub use file::{Error, file_stem, read_versioned, write_atomically, write_versioned};
pub use fingerprints::{Fingerprints, Sightings};
pub use folder::State;
pub use log::{Line, Log};
pub use pins::{PendingChange, PinFile, PinnedNames, Pins};
pub use program_copy::ProgramCopy;
pub use query::{Filter, Tally};
pub use recorder::Recorder;
pub use stamp::Stamp;
pub use tokens::{TokenFile, Tokens};
