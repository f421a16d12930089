//! Receive buffers, and the bytes that have arrived in them.

use std::ops::Deref;
use std::sync::Arc;

use super::{Access, Registered, Span};
use crate::error::Result;
use crate::verbs::{Pd, RecvChain};

/// The buffers of one receive queue, in one registration without remote rights.
pub struct Slots {
    memory: Registered,
    count: u32,
    capacity: usize,
    stride: usize,
    lead: usize,
}

impl Slots {
    /// Each buffer has room for a header and a payload, and the payload starts a cache line.
    pub fn new(pd: &Arc<Pd>, count: u32, header: usize, payload: usize) -> Result<Self> {
        const LINE: usize = 64;
        let lead = header.next_multiple_of(LINE) - header;
        let stride = (lead + header + payload).next_multiple_of(LINE);
        let memory = Registered::allocate(pd, stride * count as usize, Access::empty())?;
        Ok(Self { memory, count, capacity: header + payload, stride, lead })
    }

    /// A chain with a request for each buffer, none of them listed yet.
    pub fn chain(&self) -> RecvChain {
        RecvChain::new((0..self.count).map(|slot| self.span(slot, self.capacity).gather(self.memory.mr.lkey)))
    }

    /// What a completion says has arrived. The slots must outlive it, and the slot is not posted
    /// again until it is dropped.
    #[inline(always)]
    pub fn received(&self, slot: u32, len: u32) -> Received {
        Received { span: self.span(slot, self.capacity.min(len as usize)), home: Home::Slot(slot) }
    }

    #[inline(always)]
    fn span(&self, slot: u32, len: usize) -> Span {
        self.memory.span.part(slot as usize * self.stride + self.lead, len)
    }
}

/// Received bytes, in their slot or moved to the heap. They stay in place when this is moved.
pub struct Received {
    span: Span,
    home: Home,
}

enum Home {
    Slot(u32),
    Heap(#[expect(dead_code, reason = "keeps the span alive")] Vec<u8>),
}

impl Received {
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(bytes.len())?;
        copy.extend_from_slice(bytes);
        Ok(copy.into())
    }

    /// The slot to post again once this is dropped.
    #[inline]
    pub fn slot(&self) -> Option<u32> {
        match self.home {
            Home::Slot(slot) => Some(slot),
            Home::Heap(_) => None,
        }
    }

    /// Drops the first `len` bytes from view.
    #[inline]
    pub fn skip(&mut self, len: usize) {
        self.span = self.span.part(len, self.span.len() - len);
    }
}

impl From<Vec<u8>> for Received {
    fn from(bytes: Vec<u8>) -> Self {
        Self { span: Span::of(&bytes), home: Home::Heap(bytes) }
    }
}

impl Deref for Received {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: its own vector, or a slot that the device has filled and does not hold.
        unsafe { std::slice::from_raw_parts(self.span.as_ptr(), self.span.len()) }
    }
}
