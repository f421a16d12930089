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
    kept: Mutex<Vec<Channel>>,
}

impl Spares {
    pub fn new(heap: Arc<Heap>) -> Self {
        Self { heap, kept: Mutex::default() }
    }

    /// The place of a blank channel with this flag for its size.
    pub fn take(&self, size: u64) -> Result<u64> {
        let kept = self.kept.lock().extract_if(.., |channel| channel.entry & entry::LARGE == size).next();
        match kept {
            Some(channel) => Ok(channel.entry & entry::PLACE),
            None => self.heap.allocate(Channel::len(size)).map(|(_, place)| place),
        }
    }

    /// Takes back a channel that no process will touch again.
    pub fn give(&self, channel: &Channel) {
        let mut kept = self.kept.lock();
        if kept.len() < MOST_KEPT && channel.blank() {
            kept.push(channel.clone());
        } else {
            drop(kept);
            let _ = self.heap.free(channel.page().start().addr());
        }
    }
}
