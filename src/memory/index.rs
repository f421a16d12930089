//! Finds the ranges that may hold a given one, among many of very different lengths.
//!
//! Ranges are sorted by the power of two in their length, then by their start. One that holds an
//! address starts less than its class's longest length before it, so a search looks only that far
//! back in each class. Of ranges that do not overlap, at most two in a class start there.

use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    class: u32,
    start: usize,
    /// Tells apart the ranges that are otherwise alike.
    id: u32,
}

impl Key {
    pub fn new(start: usize, len: usize, id: u32) -> Self {
        Self { class: class_of(len), start, id }
    }
}

fn class_of(len: usize) -> u32 {
    len.checked_ilog2().unwrap_or(0)
}

pub struct RangeIndex<T> {
    entries: BTreeMap<Key, T>,
    /// A bit for each class that has an entry.
    classes: usize,
}

impl<T> Default for RangeIndex<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), classes: 0 }
    }
}

impl<T> RangeIndex<T> {
    pub fn insert(&mut self, key: Key, value: T) {
        self.classes |= 1 << key.class;
        self.entries.insert(key, value);
    }

    pub fn remove(&mut self, key: Key) {
        self.entries.remove(&key);
        if self.starting_within(key.class, 0, usize::MAX).next().is_none() {
            self.classes &= !(1 << key.class);
        }
    }

    /// Every range that holds the `len` bytes at `start`, and a few that do not.
    #[inline]
    pub fn candidates(&self, start: usize, len: usize) -> impl Iterator<Item = &T> {
        let mut classes = self.classes & usize::MAX << class_of(len);
        let next_class = move || {
            let class = (classes != 0).then(|| classes.trailing_zeros())?;
            classes &= classes - 1;
            Some(class)
        };
        std::iter::from_fn(next_class).flat_map(move |class| {
            let longest = usize::MAX >> (usize::BITS - 1 - class);
            self.starting_within(class, start.saturating_sub(longest), start)
        })
    }

    #[inline]
    fn starting_within(&self, class: u32, first: usize, last: usize) -> impl Iterator<Item = &T> {
        let keys = Key { class, start: first, id: 0 }..=Key { class, start: last, id: u32::MAX };
        self.entries.range(keys).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_huge_range_does_not_widen_the_search_among_small_ones() {
        const PAGE: usize = 4096;
        let mut index = RangeIndex::default();
        index.insert(Key::new(0, 1 << 30, 0), 0);
        (1..=10_000).for_each(|page| index.insert(Key::new(page * PAGE, PAGE, 0), page));
        assert_eq!(Vec::from_iter(index.candidates(9000 * PAGE + 8, 64).copied()), [8999, 9000, 0]);
        index.remove(Key::new(0, 1 << 30, 0));
        assert_eq!(index.classes, PAGE);
    }

    #[test]
    fn finds_what_a_scan_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut range = || {
            let bits = random.u32(..13);
            (random.usize(..1 << 12), random.usize(1..=1 << bits))
        };
        let (mut index, mut ranges) = (RangeIndex::default(), Vec::new());
        for id in 0..2000 {
            let (start, len) = range();
            index.insert(Key::new(start, len, id), (id, start, len));
            ranges.push((id, start, len));
            if id % 3 == 0 {
                let (id, start, len) = ranges.remove(start % ranges.len());
                index.remove(Key::new(start, len, id));
            }
            let (start, len) = range();
            let holds =
                |&&(_, from, size): &&(u32, usize, usize)| from <= start && start + len <= from + size;
            let mut found = Vec::from_iter(index.candidates(start, len).filter(holds));
            found.sort();
            assert_eq!(found, Vec::from_iter(ranges.iter().filter(holds)));
        }
    }
}
