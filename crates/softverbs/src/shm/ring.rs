//! A ring of records from one process to another, with no atomic read-modify-write on its steady path.
//!
//! A record is one cache line: a [`Head`] and a body. The body holds a small payload, or else an
//! [`Extension`]; any other payload goes to a byte ring beside the cells, at a place that both ends compute.
//! So a cell only ever holds a head, and old payload can never pass for a new record.
//!
//! Ordering: the writer fills the cell and the payload, then stores the cell's last head word, which holds
//! the lap, with `Release`; the reader loads that word with `Acquire`. Space comes back the same way,
//! through [`Receipts`].

use std::cell::UnsafeCell;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Mapping, Span, prefetch};
use crate::fabric::wire::{Extension, Head, flag};
use crate::sync::{AtomicU32, AtomicU64};

const CELLS: u64 = 1024;
const BYTES: u64 = 256 << 10;
const LINE: u64 = 64;
/// How many cells ahead each end of a stream fetches.
const WRITE_AHEAD: u64 = 8;
const READ_AHEAD: u64 = 4;
/// The same for a writer's short payloads. The CPU streams a longer one by itself.
const PAYLOADS_AHEAD: u64 = 4;
const MOST_LINES_AHEAD: u64 = 32;
const SHORT_PAYLOAD: u64 = 1024;
/// The largest payload that travels in the cell itself.
pub const BODY: usize = 40;
/// The largest payload of one record.
pub const CHUNK: usize = 32 << 10;
/// The size of the file behind a link: a ring each way.
pub const FILE_LEN: usize = 2 * size_of::<Ring>();
/// Where the first ring's cells and receipts lie in that file, for a fuzzer to overwrite.
#[cfg(any(test, fuzzing))]
pub const CELLS_AT: usize = std::mem::offset_of!(Ring, cells);
#[cfg(any(test, fuzzing))]
pub const RECEIPTS_AT: usize = std::mem::offset_of!(Ring, receipts);

#[repr(C, align(64))]
struct Cell {
    head: [AtomicU64; 3],
    body: UnsafeCell<[u8; BODY]>,
}

/// Two lines, because CPUs fetch them in pairs.
#[repr(C, align(128))]
struct Alone<T>(T);

/// What the reader tells the writer.
#[repr(C)]
struct Receipts {
    cells: AtomicU64,
    bytes: AtomicU64,
    /// Each record before this one has been executed, unless a notice says otherwise...
    settled: AtomicU64,
    /// ...and those notices lie before this record of the opposite ring.
    notices: AtomicU64,
}

#[repr(C, align(4096))]
struct Ring {
    bytes: UnsafeCell<[u8; BYTES as usize]>,
    cells: [Cell; CELLS as usize],
    /// Keeps what is fetched past the last cell from being the lines below.
    _gap: [Cell; WRITE_AHEAD as usize],
    receipts: Alone<Receipts>,
    /// How closely the reader watches the ring.
    attention: Alone<AtomicU32>,
    /// What the writer is touching of the reader's own memory.
    visit: Alone<AtomicU64>,
}

/// One end's view of a ring, and how far that end has come.
struct Cursor {
    ring: *const Ring,
    cells: u64,
    bytes: u64,
    _mapping: Rc<Mapping>,
}

impl Cursor {
    #[inline(always)]
    fn ring(&self) -> &Ring {
        // SAFETY: the mapping is kept alive, any bytes are a `Ring`, and all of it is interior-mutable.
        unsafe { &*self.ring }
    }

    #[inline(always)]
    fn cell(&self) -> &Cell {
        &self.ring().cells[(self.cells % CELLS) as usize]
    }

    /// Only to prefetch: at the end of a lap it lies past the cells.
    #[inline(always)]
    fn cell_ahead(&self, count: u64) -> *const Cell {
        self.ring().cells.as_ptr().wrapping_add((self.cells % CELLS + count) as usize)
    }

    /// Only to prefetch: a line of the byte ring, counted from where the next payload is likely to start.
    #[inline(always)]
    fn line_ahead(&self, count: u64) -> *const u8 {
        self.ring().bytes.get().cast::<u8>().wrapping_add(((self.bytes + count * LINE) % BYTES) as usize)
    }

    /// Never zero on the first lap, and never the same on two laps in a row.
    #[inline(always)]
    fn lap(&self) -> u16 {
        (self.cells / CELLS + 1) as u16
    }

    /// The current cell's body. The caller picks the lifetime: see [`Reader::peek`].
    #[inline(always)]
    fn body<'a>(&self) -> Span<'a> {
        // SAFETY: the body lies in the mapping.
        unsafe { Span::new(self.cell().body.get().cast(), BODY) }
    }

    /// Where the payload of a record with this head lies, and the byte position after it.
    #[inline(always)]
    fn payload<'a>(&self, head: &Head) -> (Span<'a>, u64) {
        let len = head.len as usize;
        if len <= BODY && head.flags & flag::EXTENDED == 0 {
            return (self.body().part(0, len), self.bytes);
        }
        let room = (len as u64).next_multiple_of(LINE);
        let wraps = self.bytes % BYTES + room > BYTES;
        let start = if wraps { self.bytes.next_multiple_of(BYTES) } else { self.bytes };
        // SAFETY: the byte ring lies in the mapping.
        let bytes = unsafe { Span::new(self.ring().bytes.get().cast(), BYTES as usize) };
        (bytes.part((start % BYTES) as usize, len), start + room)
    }
}

/// Maps a link's file, to write ring `outgoing` and read ring `incoming`, each 0 or 1.
pub fn open(file: impl AsFd, outgoing: usize, incoming: usize) -> rustix::io::Result<(Writer, Reader)> {
    let mapping = Rc::new(Mapping::new(file, 0, FILE_LEN)?);
    let cursor = |index: usize| {
        let ring = mapping.span().part(index * size_of::<Ring>(), size_of::<Ring>()).start().cast();
        Cursor { ring, cells: 0, bytes: 0, _mapping: mapping.clone() }
    };
    Ok((
        Writer { at: cursor(outgoing), freed_cells: 0, freed_bytes: 0, burst: 0 },
        Reader { at: cursor(incoming) },
    ))
}

pub struct Writer {
    at: Cursor,
    freed_cells: u64,
    freed_bytes: u64,
    /// The records written since one came back. Cells are fetched ahead from the second on: in an exchange that
    /// would take from the reader the cell that it looks at next.
    pub burst: u32,
}

impl Writer {
    /// The number of records written so far.
    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.at.cells
    }

    /// Writes one record, whose payload `fill` provides. False if there is no room.
    ///
    /// A record that leaves the ring over half full asks the reader for a wake-up. A full ring therefore
    /// always holds such a record, and the writer may sleep.
    #[inline(always)]
    pub fn write<E>(
        &mut self,
        mut head: Head,
        extension: Option<&Extension>,
        fill: impl FnOnce(Span<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        if extension.is_some() {
            head.flags |= flag::EXTENDED;
        }
        let (payload, end) = self.at.payload(&head);
        let room = end - self.at.bytes;
        if self.exceeds(CELLS / 2, BYTES / 2, end) {
            let Some(flags) = self.look_for_room(end) else { return Ok(false) };
            head.flags |= flags;
        }
        fill(payload)?;
        if let Some(extension) = extension {
            self.at.body().copy_from(Span::of(extension));
        }
        let [first, second, last] = head.pack(self.at.lap());
        let cell = self.at.cell();
        cell.head[0].store(first, Relaxed);
        cell.head[1].store(second, Relaxed);
        cell.head[2].store(last, Release);
        self.at.cells += 1;
        self.burst = self.burst.wrapping_add(1);
        self.at.bytes = end;
        if (1..=SHORT_PAYLOAD).contains(&room) && self.burst >= 2 {
            let lines = (PAYLOADS_AHEAD * room / LINE).min(MOST_LINES_AHEAD);
            (0..lines).for_each(|count| prefetch::<_, true>(self.at.line_ahead(count)));
        }
        if self.burst % 4 == 2 {
            // The nearest too: a reader that has caught up takes them back.
            (0..WRITE_AHEAD).for_each(|count| prefetch::<_, true>(self.at.cell_ahead(count)));
        }
        Ok(true)
    }

    /// The flags that a record which ends at byte `end` needs. None if it does not fit.
    #[cold]
    fn look_for_room(&mut self, end: u64) -> Option<u8> {
        self.read_receipts();
        (!self.exceeds(CELLS, BYTES, end))
            .then(|| if self.exceeds(CELLS / 2, BYTES / 2, end) { flag::WAKE } else { 0 })
    }

    #[inline(always)]
    fn exceeds(&self, cells: u64, bytes: u64, end: u64) -> bool {
        self.at.cells.wrapping_sub(self.freed_cells) >= cells || end.wrapping_sub(self.freed_bytes) > bytes
    }

    /// Learns what the reader has freed. Gives the number of records.
    #[inline]
    pub fn read_receipts(&mut self) -> u64 {
        let receipts = &self.at.ring().receipts.0;
        (self.freed_cells, self.freed_bytes) = (receipts.cells.load(Acquire), receipts.bytes.load(Acquire));
        self.freed_cells
    }

    /// How many records the reader has executed, if `opposite` has seen every notice that qualifies that.
    #[inline]
    pub fn settled(&self, opposite: &Reader) -> Option<u64> {
        let receipts = &self.at.ring().receipts.0;
        let settled = receipts.settled.load(Acquire);
        (receipts.notices.load(Relaxed) <= opposite.at.cells).then_some(settled)
    }

    #[inline(always)]
    pub fn attention(&self) -> &AtomicU32 {
        &self.at.ring().attention.0
    }

    #[inline(always)]
    pub fn visit(&self) -> &AtomicU64 {
        &self.at.ring().visit.0
    }
}

/// A record as its reader sees it. The head is a private copy.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub head: Head,
    pub body: Span<'a>,
    pub payload: Span<'a>,
}

impl Record<'_> {
    /// The record's extension, or that of a message which is whole in this record.
    #[inline(always)]
    pub fn extension(&self) -> Extension {
        if self.head.flags & flag::EXTENDED == 0 {
            return Extension { total: self.head.len, ..Extension::default() };
        }
        self.body.read()
    }
}

/// The writer broke the format.
#[derive(Debug)]
pub struct Corrupt;

pub struct Reader {
    at: Cursor,
}

impl Reader {
    #[inline(always)]
    pub fn has_record(&self) -> bool {
        Head::lap(self.at.cell().head[2].load(Relaxed)) == self.at.lap()
    }

    /// While there is no record: keeps fetching where its payload would start, so that the two misses overlap.
    #[inline(always)]
    pub fn anticipate(&self) {
        (0..2).for_each(|count| prefetch::<_, false>(self.at.line_ahead(count)));
    }

    /// Fetches the next cell for a process that only sends, so that an answer is at hand when it polls.
    #[inline(always)]
    pub fn glance(&self) {
        prefetch::<_, false>(self.at.cell_ahead(0));
    }

    /// There is a backlog: fetches the cells that follow.
    #[inline(always)]
    pub fn read_ahead(&self) {
        (1..=READ_AHEAD).for_each(|count| prefetch::<_, false>(self.at.cell_ahead(count)));
    }

    /// Looks at the next record, whose bytes the writer leaves alone until [`Self::free`].
    ///
    /// # Safety
    /// The record is not used after this reader is dropped.
    #[inline(always)]
    pub unsafe fn peek<'a>(&self) -> Result<Option<(Record<'a>, u64)>, Corrupt> {
        let cell = self.at.cell();
        let last = cell.head[2].load(Acquire);
        if Head::lap(last) != self.at.lap() {
            return Ok(None);
        }
        let head = Head::unpack([cell.head[0].load(Relaxed), cell.head[1].load(Relaxed), last]);
        if head.len as usize > CHUNK {
            return Err(Corrupt);
        }
        let (payload, end) = self.at.payload(&head);
        Ok(Some((Record { head, body: self.at.body(), payload }, end)))
    }

    /// Moves past the record that [`Self::peek`] gave with this position.
    #[inline(always)]
    pub fn take(&mut self, end: u64) {
        self.at.cells += 1;
        self.at.bytes = end;
    }

    /// Gives back the space of every record taken.
    #[inline(always)]
    pub fn free(&self) {
        let receipts = &self.at.ring().receipts.0;
        receipts.bytes.store(self.at.bytes, Release);
        receipts.cells.store(self.at.cells, Release);
    }

    /// Acknowledges every record taken, subject to the notices before position `notices` of the opposite ring.
    #[inline(always)]
    pub fn settle(&self, notices: u64) {
        let receipts = &self.at.ring().receipts.0;
        receipts.notices.store(notices, Relaxed);
        receipts.settled.store(self.at.cells, Release);
    }

    pub fn attention(&self) -> &AtomicU32 {
        &self.at.ring().attention.0
    }

    pub fn visit(&self) -> &AtomicU64 {
        &self.at.ring().visit.0
    }
}
