//! The regions that lie in a process's heap, posted so that its peers can check an access and do it themselves.
//!
//! An entry is filled before its stamp is stored, and does not change until that is cleared. A peer adds itself
//! to `visitors` and then reads the stamp again; the owner clears the stamp and then reads `visitors`. So either
//! the peer finds the loan gone, or the owner knows whom to look for.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rustc_hash::FxHashMap;

use super::directory::Directory;
use crate::mem::heap::Heap;
use crate::mem::keys::Grant;
use crate::mem::mapping::{Mapped, Shareable, View};
use crate::sync::{AtomicU32, AtomicU64};

/// In `visitors`: more than one queue pair.
pub const MANY: u32 = u32::MAX;

#[repr(C, align(64))]
pub struct Entry {
    /// The key, and above that a count of loans. 0 for none.
    stamp: AtomicU64,
    /// 0, the index of the one queue pair through which the region has been reached, or [`MANY`].
    visitors: AtomicU32,
    pd: AtomicU32,
    access: AtomicU32,
    place: AtomicU64,
    iova: AtomicU64,
    len: AtomicU64,
}

// SAFETY: it has only atomics.
unsafe impl Shareable for Entry {}

/// A loan as a peer has read it.
pub struct Loan<'a> {
    /// Its `start` is a place in the owner's heap.
    pub grant: Grant,
    /// The loan stands for as long as this word has this value.
    pub stamp: (&'a AtomicU64, u64),
}

/// Looks a key up, for a requester that is connected to the owner's queue pair with index `through`.
pub fn find<'a>(directory: &Directory, view: &'a View, key: u32, through: u32) -> Option<Loan<'a>> {
    let table = Some(directory.loans.0.load(Acquire)).filter(|&table| table != 0)?;
    let slot = u64::from(key >> 8) % (1 << (table % 32));
    let entry =
        &view.slice::<Entry>((table & !0xfff).wrapping_add(slot * size_of::<Entry>() as u64), 1).ok()?[0];
    let stamp = Some(entry.stamp.load(Acquire)).filter(|&stamp| stamp != 0 && stamp as u32 == key)?;
    let grant = Grant {
        key,
        pd: entry.pd.load(Relaxed),
        access: entry.access.load(Relaxed),
        iova: entry.iova.load(Relaxed),
        len: entry.len.load(Relaxed),
        start: entry.place.load(Relaxed) as usize,
    };
    let known = entry.visitors.load(SeqCst);
    if known != through
        && known != MANY
        && entry.visitors.compare_exchange(0, through, SeqCst, SeqCst).is_err()
    {
        entry.visitors.store(MANY, SeqCst);
    }
    (entry.stamp.load(SeqCst) == stamp).then_some(Loan { grant, stamp: (&entry.stamp, stamp) })
}

/// The owner's side.
pub struct Lender {
    heap: Arc<Heap>,
    directory: Mapped<Directory>,
    /// Never freed, as a peer may still be looking at an outgrown one.
    table: Option<Mapped<[Entry]>>,
    /// By key, each with its place for a start.
    lent: FxHashMap<u32, Grant>,
    count: u64,
}

impl Lender {
    pub fn new(heap: Arc<Heap>, directory: Mapped<Directory>) -> Self {
        Self { heap, directory, table: None, lent: FxHashMap::default(), count: 0 }
    }

    /// Lends a region, if peers can map it. In a table of `table_len` entries no two keys share one.
    pub fn lend(&mut self, grant: Grant, table_len: usize) {
        let Some(place) = self.heap.shared_place(grant.start, grant.len as usize) else { return };
        // A region that is not lent is still reached through the rings.
        if self.table.as_ref().is_some_and(|table| table.len() >= table_len) || self.grow(table_len).is_some()
        {
            let grant = Grant { start: place as usize, ..grant };
            self.lent.insert(grant.key, grant);
            self.post(&grant, 0);
        }
    }

    fn grow(&mut self, len: usize) -> Option<()> {
        let (_, place) = self.heap.allocate(len * size_of::<Entry>()).ok()?;
        let table = Mapped::slice(self.heap.view(), place, len).ok()?;
        let lent: Vec<_> = self.lent.values().map(|grant| (*grant, self.clear(grant.key))).collect();
        self.table = Some(table);
        lent.iter().for_each(|(grant, visitors)| self.post(grant, *visitors));
        self.directory.loans.0.store(place + u64::from(len.ilog2()), Release);
        Some(())
    }

    fn entry(&self, key: u32) -> &Entry {
        let table = self.table.as_ref().expect("a loan has a table");
        &table[(key >> 8) as usize % table.len()]
    }

    fn post(&mut self, grant: &Grant, visitors: u32) {
        self.count += 1;
        let entry = self.entry(grant.key);
        entry.visitors.store(visitors, Relaxed);
        entry.pd.store(grant.pd, Relaxed);
        entry.access.store(grant.access, Relaxed);
        entry.place.store(grant.start as u64, Relaxed);
        entry.iova.store(grant.iova, Relaxed);
        entry.len.store(grant.len, Relaxed);
        entry.stamp.store(self.count << 32 | u64::from(grant.key), Release);
    }

    fn clear(&self, key: u32) -> u32 {
        self.entry(key).stamp.store(0, SeqCst);
        self.entry(key).visitors.load(SeqCst)
    }

    /// Ends a loan, if there is one. Gives who may have visited, as an entry's `visitors` says it.
    pub fn withdraw(&mut self, key: u32) -> u32 {
        self.lent.remove(&key).map_or(0, |_| self.clear(key))
    }

    /// Ends the loans of the regions that start among these places.
    pub fn withdraw_within(&mut self, places: &Range<u64>) {
        let within = self.lent.values().filter(|grant| places.contains(&(grant.start as u64)));
        for key in within.map(|grant| grant.key).collect::<Vec<_>>() {
            self.withdraw(key);
        }
    }
}
