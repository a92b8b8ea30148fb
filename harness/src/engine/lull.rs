//! Tells when new code has stopped coming.

use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_secs(3);
/// A slow or a starved server has tried little in those seconds.
const INPUTS_PER_TARGET: u64 = 300;

/// The stretch since an input last reached new code.
pub(super) struct Lull {
    scan_began: Instant,
    began: Instant,
    inputs: u64,
    points: usize,
}

impl Lull {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { scan_began: now, began: now, inputs: 0, points: 0 }
    }

    /// Takes the coverage after an input, if that may have grown. Only points count: an error that
    /// quotes its input keeps giving replies of new shapes.
    pub fn note(&mut self, points: Option<usize>) {
        self.inputs += 1;
        if let Some(points) = points.filter(|points| *points != self.points) {
            (self.began, self.inputs, self.points) = (Instant::now(), 0, points);
        }
    }

    /// The later the last news came, the longer the next may take.
    pub fn is_long(&self, targets: usize) -> bool {
        self.inputs >= INPUTS_PER_TARGET * targets as u64
            && self.began.elapsed() >= SHORTEST.max((self.began - self.scan_began) / 2)
    }
}
