//! A requester that reads and writes the memory that its peer has lent, with no help from that peer.
//!
//! It announces a visit and then checks that the loan stands. The owner ends the loan, fences everyone, and
//! waits for the visit that it then sees. So either the visitor finds the loan gone, or the owner finds the
//! visitor. If a check fails, the request goes through the ring instead, so that errors have one source.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;

use super::channel::Channel;
use super::directory::Directory;
use super::loans;
use crate::mem::keys::Grant;
use crate::mem::mapping::Mapped;
use crate::mem::span::Span;
use crate::queue::packet::Failure;
use crate::sync::{AtomicU64, light_fence};

/// The loan that was used last, and where it is mapped.
struct Known {
    grant: Grant,
    memory: *mut u8,
    stamp: (*const AtomicU64, u64),
}

pub struct Visitor {
    channel: Channel,
    directory: Mapped<Directory>,
    /// The index of the peer's queue pair.
    through: u32,
    known: Option<Known>,
    /// The number of visits, shifted left by 32 to leave room for the key.
    visits: u64,
}

// SAFETY: the pointers lead into the peer's heap, which `channel` keeps mapped for every thread.
unsafe impl Send for Visitor {}

/// Some of the peer's memory, which may be touched only inside [`Visitor::visit`].
#[derive(Clone, Copy)]
pub struct Target {
    offset: usize,
    right: u32,
}

pub enum Visited {
    Copied(Result<(), Box<Failure>>),
    /// The loan has ended, or the peer's queue pair does not allow it. Nothing was touched.
    Refused,
    /// The owner took the memory back during the copy, so any part of that may have missed it.
    Evicted,
}

impl Visitor {
    pub fn new(channel: Channel, directory: Mapped<Directory>, through: u32) -> Self {
        Self { channel, directory, through, known: None, visits: 0 }
    }

    /// Makes the responder's checks of key, domain, rights and bounds.
    #[inline(always)]
    pub fn find(&mut self, key: u32, right: u32, addr: u64, len: u64) -> Option<Target> {
        if self.known.as_ref().is_none_or(|known| known.grant.key != key) {
            self.look_up(key)?;
        }
        let grant = &self.known.as_ref()?.grant;
        grant
            .offset_of(addr, len)
            .filter(|_| grant.access & right != 0)
            .map(|offset| Target { offset, right })
    }

    #[inline(never)]
    fn look_up(&mut self, key: u32) -> Option<()> {
        let view = self.channel.view();
        let loans::Loan { grant, stamp } = loans::find(&self.directory, view, key, self.through)?;
        let memory = view.span(grant.start as u64, grant.len as usize).ok()?.start();
        (grant.pd == self.channel.terms.pd.load(Relaxed))
            .then(|| self.known = Some(Known { grant, memory, stamp: (stamp.0, stamp.1) }))
    }

    /// Lets `copy` at the `len` bytes from `skipped` on of what [`Self::find`] has just found. That is a piece at
    /// most.
    #[inline(always)]
    pub fn visit(
        &mut self,
        target: Target,
        skipped: usize,
        len: usize,
        copy: impl FnOnce(Span<'_>) -> Result<(), Box<Failure>>,
    ) -> Visited {
        let Some(known) = &self.known else { return Visited::Refused };
        let (state, offset) = (&*self.channel, target.offset + skipped);
        // SAFETY: `look_up` has found the region and the stamp in the heap, which stays mapped.
        let (region, stamp) = unsafe { (Span::new(known.memory, known.grant.len as usize), &*known.stamp.0) };
        let memory = region.part(offset, len);
        self.visits = self.visits.wrapping_add(1 << 32);
        let visit = self.visits | u64::from(known.grant.key);
        state.guest.visit_place.store((known.grant.start + offset) as u64, Release);
        state.guest.visit.store(visit, Release);
        light_fence();
        if stamp.load(Relaxed) != known.stamp.1 || state.terms.rights.load(Relaxed) & target.right == 0 {
            state.guest.visit.store(0, Release);
            self.known = None;
            return Visited::Refused;
        }
        let copied = copy(memory);
        // Pairs with the fence that follows an eviction: unless this sees one, the copy was over before it.
        fence(Acquire);
        light_fence();
        let was_evicted = state.terms.evicted.load(Relaxed) == visit;
        state.guest.visit.store(0, Release);
        if was_evicted { Visited::Evicted } else { Visited::Copied(copied) }
    }
}
