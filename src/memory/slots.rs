//! The buffers of one receive queue.

use std::sync::Arc;
use std::{io, ptr, slice};

use super::{Received, Registered, Slot};
use crate::error::Result;
use crate::verbs::{Filled, Pd, RecvChain};

/// Receive buffers in one registration without remote rights.
///
/// Each is in one of four hands: the device's, a [`Filled`]'s, a [`Slot`]'s, or the list of those to post.
pub struct Slots {
    chain: RecvChain,
    /// Each buffer's hold on the memory, which goes with it into a [`Slot`]. Moving it changes no count.
    holds: Box<[Option<Arc<Registered>>]>,
    pub memory: Arc<Registered>,
}

impl Slots {
    /// Each buffer has room for a header and a payload, and the payload starts a cache line.
    pub fn new(pd: &Arc<Pd>, count: u32, header: usize, payload: usize) -> Result<Self> {
        const LINE: usize = 64;
        let lead = header.next_multiple_of(LINE) - header;
        let stride = (lead + header + payload).next_multiple_of(LINE);
        let memory = Arc::new(Registered::allocate(pd, stride * count as usize)?);
        let buffer = |slot| memory.span().part(slot * stride + lead, header + payload).gather(memory.mr.lkey);
        let chain = RecvChain::new((0..count as usize).map(buffer));
        Ok(Self { chain, holds: vec![Some(memory.clone()); count as usize].into(), memory })
    }

    /// What has arrived.
    #[inline(always)]
    pub fn bytes<'a>(&'a self, filled: &'a Filled) -> &'a [u8] {
        let buffer = self.chain.buffer(filled.buffer());
        assert!(filled.len() <= buffer.length);
        // SAFETY: within a buffer that `memory` keeps. It is not posted again while `filled` exists.
        unsafe {
            slice::from_raw_parts(ptr::with_exposed_provenance(buffer.addr as usize), filled.len() as usize)
        }
    }

    /// Lists a buffer to be posted again.
    #[inline(always)]
    pub fn recycle(&mut self, filled: Filled) {
        self.chain.push(filled.buffer());
    }

    /// Lends a buffer out, with what has arrived in it.
    #[inline]
    pub fn lend(&mut self, filled: Filled) -> Received {
        let (index, bytes) = (filled.buffer(), self.bytes(&filled).into());
        let hold = self.holds[index as usize].take().expect("a buffer completes once for each post");
        // SAFETY: the hold keeps the bytes, and only `give_back`, which takes it, lists the buffer again.
        unsafe { Received::in_slot(bytes, Slot { index, hold }) }
    }

    /// Lists a buffer that was lent.
    #[inline]
    pub fn give_back(&mut self, Slot { index, hold }: Slot) {
        assert!(Arc::ptr_eq(&hold, &self.memory));
        self.holds[index as usize] = Some(hold);
        self.chain.push(index);
    }

    /// Lists every buffer that is not lent, for a queue that holds none.
    pub fn list_all(&mut self) {
        self.chain.clear();
        for (index, _) in self.holds.iter().enumerate().rev().filter(|(_, hold)| hold.is_some()) {
            self.chain.push(index as u32);
        }
    }

    #[inline]
    pub fn listed(&self) -> u32 {
        self.chain.len()
    }

    /// Hands the listed buffers to a queue.
    #[inline(always)]
    pub fn post(&mut self, post: impl FnOnce(&mut RecvChain) -> io::Result<()>) -> io::Result<()> {
        post(&mut self.chain)
    }
}
