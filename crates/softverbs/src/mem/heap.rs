//! The memory of this process that peers can map.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, MutexGuard, Weak};

use orderly_allocator::Allocator;
use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags, SeekFrom};
use rustix::mm::MapFlags;
use rustix::process::{Resource, getrlimit};

use super::guarded::populate;
use super::mapping::{Mapping, SEGMENTS, View, segment_len, segment_start};
use super::span::page_size;
use crate::error::{Result, ensure, error};
use crate::sync::Mutex;

/// Stands for a peer that was evicted from some pages, and lives for as long as it may still touch them.
pub type Straggler = Weak<()>;

struct Allocation {
    segment: usize,
    pages: orderly_allocator::Allocation,
    place: u64,
    len: usize,
    stragglers: Vec<Straggler>,
    /// The places of the pages that were moved out from under the stragglers.
    private_pages: BTreeSet<u64>,
}

#[derive(Default)]
struct Ledger {
    /// The free pages of each segment that the file has.
    segments: Vec<Allocator>,
    by_address: BTreeMap<usize, Allocation>,
    /// Freed, but not to be handed out while a straggler lives.
    quarantine: Vec<Allocation>,
}

impl Ledger {
    fn containing(&mut self, address: usize, len: usize) -> Option<(usize, &mut Allocation)> {
        let (&start, allocation) = self.by_address.range_mut(..=address).next_back()?;
        ((address - start).checked_add(len)? <= allocation.len).then_some((start, allocation))
    }
}

pub struct Heap {
    view: Arc<View>,
    ledger: Mutex<Ledger>,
}

impl Heap {
    pub fn new() -> Result<Self> {
        let file =
            rustix::fs::memfd_create("softverbs-heap", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        // A file that can never shrink is one whose mappings can never fault.
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        Ok(Self { view: Arc::new(View::new(file, false)), ledger: Mutex::default() })
    }

    pub fn view(&self) -> &Arc<View> {
        &self.view
    }

    /// Zeroed, page-aligned memory that becomes resident as it is touched: its address and its place.
    pub fn allocate(&self, len: usize) -> Result<(usize, u64)> {
        ensure!(len > 0, EINVAL, "the length is 0");
        ensure!(len <= segment_len(SEGMENTS - 1), ENOMEM, "there is no room for {len} bytes");
        let (len, mut ledger) = (len.next_multiple_of(page_size()), self.ledger.lock());
        let (segment, pages) = (0..SEGMENTS)
            .find_map(|segment| {
                if segment == ledger.segments.len() {
                    ledger.segments.push(Allocator::new((segment_len(segment) / page_size()) as u32));
                }
                Some((segment, ledger.segments[segment].alloc((len / page_size()) as u32)?))
            })
            .ok_or_else(|| error!(ENOMEM, "there is no room for {len} bytes"))?;
        let place = segment_start(segment) + u64::from(pages.offset()) * page_size() as u64;
        let address = self.map(segment, place).inspect_err(|_| ledger.segments[segment].free(pages))?;
        ledger.by_address.insert(
            address,
            Allocation { segment, pages, place, len, stragglers: Vec::new(), private_pages: BTreeSet::new() },
        );
        Ok((address, place))
    }

    /// The address of a place, for which the file may have to grow.
    fn map(&self, segment: usize, place: u64) -> Result<usize> {
        let end = segment_start(segment + 1);
        if self.view.mappings().all(|(start, _)| start < segment_start(segment)) {
            // Going past this limit would raise SIGXFSZ.
            let limit = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
            ensure!(
                end <= limit,
                EFBIG,
                "shared memory needs a file of {end} bytes, and the file-size limit (ulimit -f) is {limit}"
            );
            if (rustix::fs::fstat(self.view.file())?.st_size as u64) < end {
                rustix::fs::ftruncate(self.view.file(), end)?;
            }
        }
        Ok(self.view.span(place, 0)?.start().expose_provenance())
    }

    pub fn free(&self, address: usize) -> Result {
        let allocation = self.ledger.lock().by_address.remove(&address);
        let allocation =
            allocation.ok_or_else(|| error!(EINVAL, "{address:#x} was not allocated by this process"))?;
        self.discard(&allocation)?;
        let mut ledger = self.ledger.lock();
        if allocation.stragglers.is_empty() {
            ledger.segments[allocation.segment].free(allocation.pages);
        } else {
            ledger.quarantine.push(allocation);
            drop(ledger);
            self.end_quarantines();
        }
        Ok(())
    }

    /// Gives an allocation's pages back to the system, which leaves zeros in their place.
    fn discard(&self, allocation: &Allocation) -> Result {
        if !allocation.stragglers.is_empty() {
            self.view.remap(allocation.place, allocation.len, MapFlags::SHARED)?;
        }
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        Ok(rustix::fs::fallocate(self.view.file(), hole, allocation.place, allocation.len as u64)?)
    }

    /// Takes back into use the freed allocations whose stragglers are gone.
    pub fn end_quarantines(&self) {
        let is_over = |freed: &mut Allocation| freed.stragglers.iter().all(|it| it.strong_count() == 0);
        let over: Vec<_> = self.ledger.lock().quarantine.extract_if(.., is_over).collect();
        for freed in over.iter().filter(|freed| self.discard(freed).is_ok()) {
            self.ledger.lock().segments[freed.segment].free(freed.pages);
        }
    }

    /// Whether one allocation holds all of a range.
    pub fn contains(&self, address: usize, len: usize) -> bool {
        self.ledger.lock().containing(address, len).is_some()
    }

    /// The place of a range, if peers that map it would see what this process sees.
    pub fn shared_place(&self, address: usize, len: usize) -> Option<u64> {
        let mut ledger = self.ledger.lock();
        let (start, allocation) = ledger.containing(address, len)?;
        allocation.stragglers.is_empty().then(|| allocation.place + (address - start) as u64)
    }

    /// Records that a straggler may touch the allocation at `place`, and gives that allocation's places.
    pub fn mark_straggler(&self, place: u64, straggler: Straggler) -> Option<Range<u64>> {
        let address = self.view.span(place, 0).ok()?.start().addr();
        let mut ledger = self.ledger.lock();
        let (_, allocation) = ledger.containing(address, 1)?;
        allocation.stragglers.push(straggler);
        Some(allocation.place..allocation.place + allocation.len as u64)
    }

    /// Moves this process's pages out from under its peers, with their contents and at the same addresses.
    /// Copy-on-write does that without losing what other threads write meanwhile.
    pub fn make_private(&self, places: Range<u64>) -> Result {
        let (page, mut ledger) = (page_size() as u64, self.ledger.lock());
        let address = self.view.span(places.start, 0)?.start().addr();
        let Some((_, allocation)) = ledger.containing(address, 1) else { return Ok(()) };
        for place in (places.start / page..places.end.div_ceil(page)).map(|number| number * page) {
            // A second time would bring the file's page back.
            if allocation.private_pages.insert(place) {
                self.view.remap(place, page_size(), MapFlags::PRIVATE)?;
                populate(self.view.span(place, page_size())?, true)?;
            }
        }
        Ok(())
    }

    /// Copies the heap for a child that is about to be forked, as the kernel copies pinned pages.
    pub fn snapshot(&self) -> Snapshot<'_> {
        let ledger = self.ledger.lock();
        let copy = |(start, mapping): (u64, &Mapping)| {
            let (from, file) = (mapping.span(), self.view.file());
            let (copy, end, mut next) =
                (Mapping::anonymous(from.len()).ok()?, start + from.len() as u64, start);
            while let Some(data) =
                rustix::fs::seek(file, SeekFrom::Data(next)).ok().filter(|&data| data < end)
            {
                next = rustix::fs::seek(file, SeekFrom::Hole(data)).ok()?.min(end);
                let (offset, len) = ((data - start) as usize, (next - data) as usize);
                copy.span().part(offset, len).copy_from(from.part(offset, len));
            }
            Some(copy)
        };
        Snapshot { view: &self.view, copies: self.view.mappings().map(copy).collect(), _ledger: ledger }
    }
}

/// The heap as it was just before a `fork`. The parent drops this.
pub struct Snapshot<'a> {
    view: &'a View,
    /// For each mapped segment, unless there was no memory for it.
    copies: Vec<Option<Mapping>>,
    _ledger: MutexGuard<'a, Ledger>,
}

impl Snapshot<'_> {
    /// Makes the child's heap its own.
    ///
    /// # Safety
    /// The heap is neither used nor dropped afterwards, though its memory may be.
    pub unsafe fn adopt(self) {
        for ((place, mapping), copy) in self.view.mappings().zip(self.copies) {
            if copy.is_none_or(|copy| copy.replace(mapping).is_err()) {
                let _ = self.view.remap(place, mapping.span().len(), MapFlags::PRIVATE);
            }
        }
        // SAFETY: passed on.
        unsafe { self.view.file().close() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mem::span::Span;

    #[test]
    fn a_straggler_reaches_neither_the_owners_bytes_nor_a_later_allocation() {
        let heap = Heap::new().unwrap();
        let theirs = View::new(rustix::io::dup(heap.view.file()).unwrap(), true);
        let (address, place) = heap.allocate(8).unwrap();
        let (own, their) = (heap.view.span(place, 8).unwrap(), theirs.span(place, 8).unwrap());
        their.copy_from(Span::of(&1_u64));
        let straggler = Arc::new(());
        let places = heap.mark_straggler(place, Arc::downgrade(&straggler)).unwrap();
        heap.make_private(places.clone()).unwrap();
        their.copy_from(Span::of(&2_u64));
        heap.make_private(places).unwrap();
        assert_eq!((own.read::<u64>(), heap.shared_place(address, 8)), (1, None));

        heap.free(address).unwrap();
        their.copy_from(Span::of(&3_u64));
        assert_ne!(heap.allocate(8).unwrap().0, address);
        drop(straggler);
        heap.end_quarantines();
        assert_eq!((heap.allocate(8).unwrap().0, own.read::<u64>()), (address, 0));
    }
}
