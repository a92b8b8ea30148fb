//! Spreads work over the cores. No thread outlives it: a proxy stays small, and a supervisor forks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

const MOST_THREADS: usize = 8;
/// A thread takes this many items at once. Fewer are not worth its start.
const BATCH: usize = 16;

/// The outcomes are in the order of `items`.
pub fn map<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let next = AtomicUsize::new(0);
    let serve = || {
        let take = || {
            let number = next.fetch_add(1, Ordering::Relaxed);
            Some((number, Vec::from_iter(items.chunks(BATCH).nth(number)?.iter().map(&work))))
        };
        Vec::from_iter(std::iter::from_fn(take))
    };
    let threads = match (items.len() / BATCH).min(MOST_THREADS) {
        0 | 1 => 1,
        most => thread::available_parallelism().map_or(1, usize::from).min(most),
    };
    let mut batches = thread::scope(|scope| {
        // If no thread can be started, this one does it all.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, serve).ok();
        let (others, mut batches) = (Vec::from_iter((1..threads).filter_map(spawn)), serve());
        for other in others {
            batches.extend(other.join().unwrap_or_else(|it| std::panic::resume_unwind(it)));
        }
        batches
    });
    batches.sort_by_key(|(number, _)| *number);
    batches.into_iter().flat_map(|(_, outcomes)| outcomes).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_item_has_its_outcome_in_its_place() {
        for count in [0, 1, 33, 5000] {
            let items = Vec::from_iter(0..count);
            assert_eq!(super::map(&items, |it| it + 1), Vec::from_iter(1..=count));
        }
    }
}
