//! Tells when new code has stopped coming.

use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_secs(3);
/// A slow or a starved server has tried little in those seconds.
const INPUTS_PER_TARGET: u64 = 300;

/// The stretch since an input last reached something new.
pub(super) struct Lull {
    scan_began: Instant,
    began: Instant,
    inputs: u64,
}

impl Lull {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { scan_began: now, began: now, inputs: 0 }
    }

    pub fn note(&mut self, is_news: bool) {
        self.inputs += 1;
        if is_news {
            (self.began, self.inputs) = (Instant::now(), 0);
        }
    }

    /// The later the last news came, the longer the next may take.
    pub fn is_long(&self, targets: usize) -> bool {
        self.inputs >= INPUTS_PER_TARGET * targets as u64
            && self.began.elapsed() >= SHORTEST.max((self.began - self.scan_began) / 2)
    }
}
