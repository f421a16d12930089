//! What one call gathers while it works on queue pairs' halves: completions for a poll, and work left over.

use std::mem::MaybeUninit;

use rdma_sys::ibv_wc;

use super::cq::{Completion, CompletionQueue};

/// The most bytes that are copied under one taking of a half's lock. An owner takes this much back from a peer that has
/// stopped in a copy, so processes that differ in it must differ in their version.
pub const PIECE: usize = 1 << 20;

/// What the work on a half leaves to be done, mostly once the lock is released.
pub mod effect {
    /// The half has failed, and the rest of the queue pair must follow.
    pub const FAILED: u8 = 1;
    /// The responder has had its first packet.
    pub const FIRST_PACKET: u8 = 2;
    /// The half has more to do, and nobody will ring for it.
    pub const MORE: u8 = 4;
    /// The other end of the connection has something new to look at.
    pub const PEER_HAS_NEWS: u8 = 8;
    /// There was work of a kind that no program polls for: one-sided, or a piece of a long message.
    pub const UNPOLLED: u8 = 16;
    /// A datagram was sent within this process.
    pub const LOCAL_DATAGRAM: u8 = 32;
}

pub struct Round<'a> {
    /// The CQ that is being polled, and the program's array. Completions for it skip its entries.
    polled: Option<&'a CompletionQueue>,
    out: &'a mut [MaybeUninit<ibv_wc>],
    pub taken: usize,
    pub effects: u8,
}

impl<'a> Round<'a> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { polled: None, out: &mut [], taken: 0, effects: 0 }
    }

    #[inline(always)]
    pub fn of_poll(cq: &'a CompletionQueue, out: &'a mut [MaybeUninit<ibv_wc>]) -> Self {
        Self { polled: Some(cq), out, taken: 0, effects: 0 }
    }

    #[inline(always)]
    pub fn is_poll(&self) -> bool {
        self.polled.is_some()
    }

    /// The poll has all the completions that it asked for.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.taken == self.out.len() && self.is_poll()
    }

    #[inline(always)]
    pub fn complete(&mut self, cq: &CompletionQueue, completion: Completion, solicited: bool) {
        if self.polled.is_some_and(|polled| std::ptr::eq(polled, cq))
            && cq.is_idle()
            && let Some(place) = self.out.get_mut(self.taken)
        {
            place.write(completion.polled());
            self.taken += 1;
        } else {
            cq.push(completion, solicited);
        }
    }

    /// Fills the rest of the program's array from the CQ's entries, and gives the number of completions in it.
    #[inline(always)]
    pub fn end_poll(&mut self) -> usize {
        if let Some(cq) = self.polled {
            cq.pop(
                self.out.len() - self.taken,
                #[inline(always)]
                |wc| {
                    self.out[self.taken].write(wc);
                    self.taken += 1;
                },
            );
        }
        self.taken
    }
}
