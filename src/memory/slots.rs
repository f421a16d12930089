//! The buffers of one receive queue.

use std::sync::Arc;
use std::{io, ptr, slice};

use rdma_sys::ibv_sge;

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
        Self::bytes_in(self.chain.memory(filled.buffer()), filled)
    }

    #[inline(always)]
    fn bytes_in(buffer: ibv_sge, filled: &Filled) -> &[u8] {
        debug_assert!(filled.len() <= buffer.length);
        // SAFETY: a device fails a message that is longer than its buffer, so this is within the slots that the
        // callers borrow. The buffer is not posted while `filled` exists.
        unsafe {
            slice::from_raw_parts(ptr::with_exposed_provenance(buffer.addr as usize), filled.len() as usize)
        }
    }

    /// Shows `read` what has arrived, and lists the buffer if that has used it.
    #[inline(always)]
    pub fn consume<T>(&mut self, filled: Filled, read: impl FnOnce(&[u8]) -> Option<T>) -> Result<T, Filled> {
        let entry = self.chain.entry(filled.buffer());
        let Some(value) = read(Self::bytes_in(entry.memory(), &filled)) else { return Err(filled) };
        entry.list();
        Ok(value)
    }

    /// Lists a buffer to be posted again.
    #[inline(always)]
    pub fn recycle(&mut self, filled: Filled) {
        self.chain.entry(filled.buffer()).list();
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
        self.chain.entry(index).list();
    }

    /// Lists every buffer that is not lent, for a queue that holds none.
    pub fn list_all(&mut self) {
        self.chain.clear();
        for (index, _) in self.holds.iter().enumerate().rev().filter(|(_, hold)| hold.is_some()) {
            self.chain.entry(index as u32).list();
        }
    }

    /// Hands the listed buffers to a queue.
    #[inline(always)]
    pub fn post(&mut self, post: impl FnOnce(&mut RecvChain) -> io::Result<()>) -> io::Result<()> {
        post(&mut self.chain)
    }
}
