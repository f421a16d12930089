//! What a process posts for its peers, so that they can check and do an access to its heap themselves.
//!
//! An entry is filled before its first word is stored with `Release`, and does not change until it is
//! withdrawn. A visitor announces itself (see [`visit_of`]) before it loads that word; the owner clears the
//! word, fences everyone, and waits for the visits that it then sees. So either the visitor finds the entry
//! gone, or the owner finds the visitor.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rdma_sys::ibv_sge;

use super::heap::Place;
use super::{Mapping, prefetch};
use crate::fabric::wire::{MAX_KEYS, MAX_QPS};
use crate::sync::{AtomicU32, AtomicU64};

/// How many of a queue pair's receives can be on offer at once.
pub const OFFERS: usize = 128;

#[repr(C)]
pub struct Board {
    regions: [RegionEntry; MAX_KEYS as usize],
    gates: [GateEntry; MAX_QPS as usize],
    offers: [[OfferEntry; OFFERS]; MAX_QPS as usize],
}

#[repr(C)]
struct RegionEntry {
    key: AtomicU32,
    pd: AtomicU32,
    access: AtomicU32,
    segment: AtomicU32,
    offset: AtomicU64,
    iova: AtomicU64,
    len: AtomicU64,
}

#[repr(C)]
struct GateEntry {
    caller: AtomicU64,
    first_ticket: AtomicU64,
    pd: AtomicU32,
    access: AtomicU32,
}

#[repr(C)]
struct OfferEntry {
    ticket: AtomicU64,
    addr: AtomicU64,
    length: AtomicU32,
    lkey: AtomicU32,
}

/// A memory region that lies in the heap.
pub struct Region {
    pub pd: u32,
    pub access: u32,
    pub iova: u64,
    pub len: u64,
    pub place: Place,
}

/// A queue pair that is ready to receive.
pub struct Gate {
    pub pd: u32,
    pub access: u32,
    /// The ticket of the first receive ever posted. Each later one has the next number.
    pub first_ticket: u64,
}

/// The word by which a visitor names the queue pair and the key that it uses.
#[inline(always)]
pub fn visit_of(qp: u32, key: u32) -> u64 {
    u64::from(qp) << 32 | u64::from(key)
}

impl Board {
    #[inline(always)]
    pub(super) fn at(mapping: &Mapping) -> &Self {
        // SAFETY: the mapping is page-aligned and long enough, and any bytes are valid atomics.
        unsafe { &*mapping.span().part(0, size_of::<Self>()).start().cast() }
    }

    #[inline(always)]
    fn region_entry(&self, key: u32) -> &RegionEntry {
        &self.regions[((key >> 8) % MAX_KEYS) as usize]
    }

    pub fn post_region(&self, key: u32, region: &Region) {
        let entry = self.region_entry(key);
        entry.pd.store(region.pd, Relaxed);
        entry.access.store(region.access, Relaxed);
        entry.segment.store(region.place.segment, Relaxed);
        entry.offset.store(region.place.offset, Relaxed);
        entry.iova.store(region.iova, Relaxed);
        entry.len.store(region.len, Relaxed);
        entry.key.store(key, Release);
    }

    pub fn withdraw_region(&self, key: u32) {
        self.region_entry(key).key.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn region(&self, key: u32) -> Option<Region> {
        let entry = self.region_entry(key);
        (key != 0 && entry.key.load(Acquire) == key).then(|| Region {
            pd: entry.pd.load(Relaxed),
            access: entry.access.load(Relaxed),
            iova: entry.iova.load(Relaxed),
            len: entry.len.load(Relaxed),
            place: Place { segment: entry.segment.load(Relaxed), offset: entry.offset.load(Relaxed) },
        })
    }

    /// Opens queue pair `qp` to the one that `caller`, which is not zero, identifies.
    pub fn open_gate(&self, qp: u32, caller: u64, gate: &Gate) {
        let entry = &self.gates[qp as usize];
        entry.pd.store(gate.pd, Relaxed);
        entry.access.store(gate.access, Relaxed);
        entry.first_ticket.store(gate.first_ticket, Relaxed);
        entry.caller.store(caller, Release);
    }

    pub fn close_gate(&self, qp: u32) {
        self.gates[qp as usize].caller.store(0, Relaxed);
    }

    #[inline(always)]
    pub fn gate(&self, qp: u32, caller: u64) -> Option<Gate> {
        let entry = &self.gates[qp as usize];
        (entry.caller.load(Acquire) == caller).then(|| Gate {
            pd: entry.pd.load(Relaxed),
            access: entry.access.load(Relaxed),
            first_ticket: entry.first_ticket.load(Relaxed),
        })
    }

    /// Offers a receive's buffer. The receive [`OFFERS`] tickets earlier must have been consumed.
    #[inline(always)]
    pub fn post_offer(&self, qp: u32, ticket: u64, buffer: &ibv_sge) {
        let entry = &self.offers[qp as usize][ticket as usize % OFFERS];
        entry.addr.store(buffer.addr, Relaxed);
        entry.length.store(buffer.length, Relaxed);
        entry.lkey.store(buffer.lkey, Relaxed);
        entry.ticket.store(ticket, Release);
    }

    #[inline(always)]
    pub fn offer(&self, qp: u32, ticket: u64) -> Option<ibv_sge> {
        let entry = &self.offers[qp as usize][ticket as usize % OFFERS];
        prefetch::<_, false>(&self.offers[qp as usize][(ticket as usize).wrapping_add(3) % OFFERS]);
        (entry.ticket.load(Acquire) == ticket).then(|| ibv_sge {
            addr: entry.addr.load(Relaxed),
            length: entry.length.load(Relaxed),
            lkey: entry.lkey.load(Relaxed),
        })
    }
}
