//! Queues that take turns.

use std::collections::VecDeque;

use super::interface::Priority;
use crate::knowledge::Knowledge;

const MOST_QUEUED: usize = 1000;

/// Work by priority. Targets take turns, so that a slow one's many tasks keep no other waiting.
pub struct Queue<T>([Turns<usize, VecDeque<T>>; 3]);

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T> Queue<T> {
    /// False if there was no room.
    pub fn push(&mut self, priority: Priority, target: usize, task: T) -> bool {
        let tasks = self.0[priority as usize].of(target);
        let has_room = tasks.len() < MOST_QUEUED;
        tasks.extend(has_room.then_some(task));
        has_room
    }

    pub fn push_front(&mut self, priority: Priority, target: usize, task: T) {
        self.0[priority as usize].of(target).push_front(task);
    }

    pub fn pop(&mut self, priority: Priority, known: &Knowledge) -> Option<T> {
        self.0[priority as usize]
            .next(|&target, tasks| tasks.pop_front_if(|_| !known.is_paused(target)))
    }
}

struct Turns<K, V>(VecDeque<(K, V)>);

impl<K, V> Default for Turns<K, V> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<K: PartialEq, V: Default> Turns<K, V> {
    pub fn of(&mut self, key: K) -> &mut V {
        let place = self.0.iter().position(|(known, _)| *known == key).unwrap_or(self.0.len());
        if place == self.0.len() {
            self.0.push_back((key, V::default()));
        }
        &mut self.0[place].1
    }

    /// Takes from the first that has something, which then goes last.
    pub fn next<T>(&mut self, mut take: impl FnMut(&K, &mut V) -> Option<T>) -> Option<T> {
        (0..self.0.len()).find_map(|_| {
            self.0.rotate_left(1);
            self.0.back_mut().and_then(|(key, value)| take(key, value))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_queue_does_not_keep_a_short_one_waiting() {
        let mut turns = Turns::<char, VecDeque<u8>>::default();
        turns.of('a').extend([1, 2, 3]);
        turns.of('b').push_back(9);
        let order: Vec<u8> = std::iter::from_fn(|| turns.next(|_, it| it.pop_front())).collect();
        assert_eq!(order, [1, 9, 2, 3]);
    }
}
