//! The server's package, found out without holding up its start.

use std::cell::LazyCell;
use std::thread;

use agentsan_evidence::proof::Package;

pub struct Identified {
    /// A program that is in no package has no version here.
    pub(crate) known: Package,
    whole: LazyCell<Package, Box<dyn FnOnce() -> Package>>,
}

impl Identified {
    /// `identify` may read a large program. It does so now, since the file may be rebuilt later.
    pub fn new(known: Package, identify: impl FnOnce() -> Package + Send + 'static) -> Self {
        let reading = known.version.is_none().then(|| thread::Builder::new().spawn(identify));
        let fallback = known.clone();
        let whole = move || reading.and_then(|it| it.ok()?.join().ok()).unwrap_or(fallback);
        Self { known, whole: LazyCell::new(Box::new(whole)) }
    }

    /// Waits until the program has been read.
    pub(crate) fn whole(&self) -> &Package {
        &self.whole
    }
}
