//! Memory that peers can map: one sparse file a process, which holds its [`Board`] and then segments that
//! double in size. Any number of allocations thus cost one descriptor and a few mappings.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use range_alloc::RangeAllocator;
use rustix::fs::FallocateFlags;

use super::board::Board;
use super::{Mapping, Span};
use crate::error::{Result, ensure, error};

const FIRST_SEGMENT: usize = 64 << 20;
const SEGMENTS: usize = 16;
const BOARD_LEN: usize = size_of::<Board>().next_multiple_of(2 << 20);

fn segment_len(segment: usize) -> usize {
    FIRST_SEGMENT << segment
}

fn segment_start(segment: usize) -> usize {
    BOARD_LEN + segment_len(segment) - FIRST_SEGMENT
}

/// A byte of a heap, named in a way that holds in every process.
#[derive(Clone, Copy)]
pub struct Place {
    pub segment: u32,
    pub offset: u64,
}

/// A process's heap, its own or a peer's, mapped as far as it has been used.
pub struct HeapView {
    file: OwnedFd,
    board: Mapping,
    segments: [OnceCell<Mapping>; SEGMENTS],
}

impl HeapView {
    pub fn new(file: OwnedFd) -> rustix::io::Result<Self> {
        Ok(Self { board: Mapping::new(&file, 0, BOARD_LEN)?, file, segments: Default::default() })
    }

    #[inline(always)]
    pub fn board(&self) -> &Board {
        Board::at(&self.board)
    }

    #[inline(always)]
    pub fn span(&self, place: Place, len: usize) -> Option<Span<'_>> {
        let segment = place.segment as usize;
        let mapping = self.segments.get(segment)?.get().or_else(|| self.map(segment).ok())?;
        mapping.span().get(place.offset as usize, len)
    }

    #[cold]
    fn map(&self, segment: usize) -> rustix::io::Result<&Mapping> {
        let mapping = Mapping::new(&self.file, segment_start(segment), segment_len(segment))?;
        Ok(self.segments[segment].get_or_init(|| mapping))
    }
}

struct Allocation {
    place: Place,
    len: usize,
    /// A stopped peer may yet write here, so the range is never used again.
    spoiled: bool,
}

/// This process's heap.
pub struct Heap {
    view: HeapView,
    file_len: usize,
    free: Vec<RangeAllocator<usize>>,
    by_address: BTreeMap<usize, Allocation>,
}

impl Heap {
    pub fn new() -> Result<Self> {
        Ok(Self {
            view: HeapView::new(super::create_file("softverbs-heap", BOARD_LEN)?)?,
            file_len: BOARD_LEN,
            free: (0..SEGMENTS).map(|segment| RangeAllocator::new(0..segment_len(segment))).collect(),
            by_address: BTreeMap::new(),
        })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.view.file.as_fd()
    }

    #[inline(always)]
    pub fn board(&self) -> &Board {
        self.view.board()
    }

    /// Zeroed, page-aligned memory that becomes resident as it is touched.
    pub fn allocate(&mut self, len: usize) -> Result<*mut u8> {
        ensure!(len > 0, EINVAL, "the length is 0");
        let too_much = || error!(ENOMEM, "there is no room for {len} bytes");
        let len = len.checked_next_multiple_of(rustix::param::page_size()).ok_or_else(too_much)?;
        let (segment, range) = (self.free.iter_mut().enumerate())
            .find_map(|(segment, free)| Some((segment, free.allocate_range(len).ok()?)))
            .ok_or_else(too_much)?;
        let start = self.map(segment).inspect_err(|_| self.free[segment].free_range(range.clone()))?;
        let start = start.wrapping_add(range.start);
        let place = Place { segment: segment as u32, offset: range.start as u64 };
        self.by_address.insert(start.addr(), Allocation { place, len, spoiled: false });
        Ok(start)
    }

    fn map(&mut self, segment: usize) -> Result<*mut u8> {
        let end = segment_start(segment + 1);
        if self.file_len < end {
            rustix::fs::ftruncate(self.file(), end as u64)?;
            self.file_len = end;
        }
        let mapping = self.view.segments[segment].get().map_or_else(|| self.view.map(segment), Ok)?;
        Ok(mapping.span().start())
    }

    pub fn free(&mut self, address: usize) -> Result {
        let Some(Allocation { place, len, spoiled }) = self.by_address.remove(&address) else {
            return Err(error!(EINVAL, "{address:#x} was not allocated by this process"));
        };
        let (segment, offset) = (place.segment as usize, place.offset as usize);
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        rustix::fs::fallocate(self.file(), hole, (segment_start(segment) + offset) as u64, len as u64)?;
        if !spoiled {
            self.free[segment].free_range(offset..offset + len);
        }
        Ok(())
    }

    /// Where a range lies, if one allocation holds all of it.
    pub fn locate(&self, address: usize, len: usize) -> Option<Place> {
        let (start, allocation) = self.by_address.range(..=address).next_back()?;
        let skipped = address - start;
        (skipped.checked_add(len)? <= allocation.len)
            .then(|| Place { offset: allocation.place.offset + skipped as u64, ..allocation.place })
    }

    /// Keeps the allocation around `address` from ever being handed out again.
    pub fn spoil(&mut self, address: usize) {
        if let Some((_, allocation)) = self.by_address.range_mut(..=address).next_back() {
            allocation.spoiled = true;
        }
    }
}
