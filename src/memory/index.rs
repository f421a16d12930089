//! Finds a range that holds a given one in logarithmic time, however the ranges overlap.
//!
//! It is a treap by start, in which each node knows the furthest end below it. Clones share their nodes, and
//! a change copies only the path to its place, so each reader can keep a snapshot and search it without a lock.

use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub struct RangeIndex<T>(Tree<T>);

type Tree<T> = Option<Arc<Node<T>>>;
/// The start, and an id that tells apart the ranges that start alike.
type Key = (usize, u64);

#[derive(Clone)]
struct Node<T> {
    key: Key,
    end: usize,
    /// The largest `end` in this subtree.
    reach: usize,
    priority: u32,
    value: T,
    left: Tree<T>,
    right: Tree<T>,
}

impl<T> Default for RangeIndex<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone> RangeIndex<T> {
    pub fn insert(&mut self, Range { start, end }: Range<usize>, id: u64, value: T) {
        let (key, priority) = ((start, id), fastrand::u32(..));
        let node = Node { key, end, reach: end, priority, value, left: None, right: None };
        let (before, after) = split(self.0.take(), key);
        self.0 = join(join(before, Some(Arc::new(node))), after);
    }

    pub fn remove(&mut self, start: usize, id: u64) {
        let (before, rest) = split(self.0.take(), (start, id));
        self.0 = join(before, split(rest, (start, id + 1)).1);
    }

    /// The value of some range that holds all of `range`, which is not empty.
    #[inline]
    pub fn holder(&self, range: &Range<usize>) -> Option<&T> {
        let mut node = self.0.as_deref()?;
        loop {
            let starts_in_time = node.key.0 <= range.start;
            if starts_in_time && node.end >= range.end {
                return Some(&node.value);
            }
            // If this one starts in time then so does all to its left, where only the end is left to check.
            let goes_left = !starts_in_time || reach(&node.left) >= range.end;
            node = if goes_left { &node.left } else { &node.right }.as_deref()?;
        }
    }
}

#[inline]
fn reach<T>(tree: &Tree<T>) -> usize {
    tree.as_ref().map_or(0, |node| node.reach)
}

/// Changes a node's children, in a copy if a snapshot has the node too.
fn edit<T: Clone>(mut shared: Arc<Node<T>>, change: impl FnOnce(&mut Node<T>)) -> Tree<T> {
    let node = Arc::make_mut(&mut shared);
    change(node);
    node.reach = node.end.max(reach(&node.left)).max(reach(&node.right));
    Some(shared)
}

/// The nodes below `key`, and the rest.
fn split<T: Clone>(tree: Tree<T>, key: Key) -> (Tree<T>, Tree<T>) {
    let Some(root) = tree else { return (None, None) };
    let mut other = None;
    if root.key < key {
        (edit(root, |node| (node.right, other) = split(node.right.take(), key)), other)
    } else {
        let rest = edit(root, |node| (other, node.left) = split(node.left.take(), key));
        (other, rest)
    }
}

/// Every key of `low` is below every key of `high`.
fn join<T: Clone>(low: Tree<T>, high: Tree<T>) -> Tree<T> {
    match (low, high) {
        (Some(low), Some(high)) if low.priority > high.priority => {
            edit(low, |node| node.right = join(node.right.take(), Some(high)))
        }
        (Some(low), Some(high)) => edit(high, |node| node.left = join(Some(low), node.left.take())),
        (low, high) => low.or(high),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depth<T>(tree: &Tree<T>) -> usize {
        tree.as_ref().map_or(0, |node| 1 + depth(&node.left).max(depth(&node.right)))
    }

    /// A search follows one path from the root, so the depth bounds it.
    #[test]
    fn neither_a_huge_range_nor_many_alike_widen_the_search() {
        const PAGE: usize = 4096;
        fastrand::seed(1);
        let mut index = RangeIndex::default();
        index.insert(0..1 << 30, 0, 0);
        for page in 1..=10_000 {
            index.insert(page * PAGE..(page + 1) * PAGE, 0, page);
            index.insert(PAGE..2 * PAGE, page as u64, 1);
        }
        assert!(depth(&index.0) < 50, "{}", depth(&index.0));
        let (snapshot, across) = (index.clone(), 9000 * PAGE + 8..9001 * PAGE + 8);
        index.remove(0, 0);
        assert_eq!((snapshot.holder(&across), index.holder(&across)), (Some(&0), None));
        assert_eq!(index.holder(&(across.start..across.start + 64)), Some(&9000));
    }

    #[test]
    fn finds_what_a_scan_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut range = || {
            let (bits, start) = (random.u32(..13), random.usize(..1 << 16));
            start..start + random.usize(1..=1 << bits)
        };
        let (mut index, mut ranges) = (RangeIndex::default(), Vec::new());
        for id in 0..2000 {
            let new = range();
            index.insert(new.clone(), id, (id, new.clone()));
            ranges.push((id, new.clone()));
            if id % 3 == 0 {
                let (id, old) = ranges.remove(new.start % ranges.len());
                index.remove(old.start, id);
            }
            let wanted = range();
            let holders = Vec::from_iter(
                ranges.iter().filter(|(_, it)| it.start <= wanted.start && wanted.end <= it.end),
            );
            assert!(index.holder(&wanted).map_or(holders.is_empty(), |found| holders.contains(&found)));
        }
    }
}
