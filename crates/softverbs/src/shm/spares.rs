//! The memory of this process's channels. Faulting a channel's pages in and punching them out again is a large part of
//! a short connection's cost, so a few that were hardly used are kept for the next ones.

use std::sync::Arc;

use super::channel::Channel;
use super::directory::entry;
use crate::error::Result;
use crate::mem::heap::Heap;
use crate::sync::Mutex;

const MOST_KEPT: usize = 4;

pub struct Spares {
    pub heap: Arc<Heap>,
    /// The address of each, and its place with the flag for its size.
    kept: Mutex<Vec<(usize, u64)>>,
}

impl Spares {
    pub fn new(heap: Arc<Heap>) -> Self {
        Self { heap, kept: Mutex::default() }
    }

    /// The address and the place of a blank channel with this flag for its size.
    pub fn take(&self, size: u64) -> Result<(usize, u64)> {
        let kept = self.kept.lock().extract_if(.., |kept| kept.1 & entry::LARGE == size).next();
        kept.map_or_else(
            || self.heap.allocate(Channel::len(size)),
            |(address, at)| Ok((address, at & entry::PLACE)),
        )
    }

    /// Takes back a channel that no process will touch again.
    pub fn give(&self, address: usize, channel: &Channel) {
        let mut kept = self.kept.lock();
        if kept.len() < MOST_KEPT && channel.blank() {
            kept.push((address, channel.entry & (entry::PLACE | entry::LARGE)));
        } else {
            drop(kept);
            let _ = self.heap.free(address);
        }
    }
}
