//! Decisions drawn from bytes, through `arbitrary`. When the bytes run out, each is the smallest.

use arbitrary::Unstructured;
use rand::{Rng, SeedableRng, rngs::SmallRng};

pub struct Choices<'a>(Unstructured<'a>);

impl Choices<'_> {
    /// Enough for a large call; a recursive schema runs dry and so comes to an end.
    const BYTES: usize = 4096;

    pub fn from_seed<T>(seed: u64, choose: impl FnOnce(&mut Choices) -> T) -> T {
        let mut bytes = [0; Self::BYTES];
        SmallRng::seed_from_u64(seed).fill_bytes(&mut bytes);
        choose(&mut Choices(Unstructured::new(&bytes)))
    }

    /// A number below `bound`, or 0.
    pub fn below(&mut self, bound: usize) -> usize {
        // Two bytes, since with one a bound of 100 would favour its first values.
        usize::from(self.0.arbitrary::<u16>().unwrap_or(0)) % bound.max(1)
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) >= 100 - chance.min(100)
    }

    pub fn pick<'t, T>(&mut self, items: &'t [T]) -> Option<&'t T> {
        items.get(self.below(items.len()))
    }

    pub fn ran_dry(&self) -> bool {
        self.0.is_empty()
    }

    pub fn seed(&mut self) -> u64 {
        self.0.arbitrary().unwrap_or(0)
    }
}
