//! A ring of packets from one process to another, with no atomic read-modify-write.
//!
//! A packet is one cache line: a header, perhaps an extension, and the payload if that fits. Any other payload
//! goes to a byte ring beside the cells, at a place that both ends compute. So old payload can never pass for a
//! header.
//!
//! Ordering: the writer fills the cell and the payload, then stores the cell's first word, which holds the
//! packet's number, with `Release`; the reader loads that word with `Acquire`. Space comes back the same way.
//! The reader gives a packet's space back only once it has executed it, so that is also the ACK.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::mem::mapping::{Mapped, Shareable, View, discard};
use crate::mem::span::Span;
use crate::queue::packet::{Extension, Header, Packet, flag};
use crate::sync::{AtomicU32, AtomicU64};

const LINE: u64 = 64;
const BODY: usize = 48;
/// How many cells ahead each end of a stream fetches.
const WRITE_AHEAD: u64 = 8;
const READ_AHEAD: u64 = 4;
/// How many short payloads ahead a writer fetches. The CPU streams a longer one by itself.
const PAYLOADS_AHEAD: u64 = 4;
const MOST_LINES_AHEAD: u64 = 32;
pub const SHORT_PAYLOAD: u64 = 1024;
/// What a ring may use of its cells and its bytes before it is worth trimming.
const SLIGHT_USE: Size = Size { cells: 32, bytes: 4096 };

#[repr(C, align(64))]
struct Cell {
    /// From the low end: the packet's number, the payload's length, the opcode and the flags.
    head: AtomicU64,
    imm: AtomicU32,
    _unused: AtomicU32,
    body: UnsafeCell<[u8; BODY]>,
}

#[repr(C, align(64))]
struct Line(UnsafeCell<[u8; LINE as usize]>);

/// How far the reader has come.
#[repr(C, align(128))]
pub struct Acks {
    cells: AtomicU64,
    bytes: AtomicU64,
}

// SAFETY: these have only atomics, and bytes that are reached as a `Span`.
unsafe impl Shareable for Cell {}
// SAFETY: as above.
unsafe impl Shareable for Line {}
// SAFETY: as above.
unsafe impl Shareable for Acks {}

/// A ring's size in cells and in bytes, each a power of two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Size {
    pub cells: u64,
    pub bytes: u64,
}

impl Size {
    /// The memory that the ring takes, but for its [`Acks`].
    pub fn len(self) -> u64 {
        self.cells * LINE + self.bytes
    }
}

/// Starts to fetch a cache line that another core has, so that several misses overlap.
#[inline(always)]
pub fn prefetch<T, const TO_WRITE: bool>(line: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and cannot fault.
    unsafe {
        if TO_WRITE {
            std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        } else {
            std::arch::asm!("prefetcht0 [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

/// One end's view of a ring, and how far that end has come.
pub struct Cursor {
    cells: Mapped<[Cell]>,
    lines: Mapped<[Line]>,
    acks: Mapped<Acks>,
    size: Size,
    position: u64,
    byte_position: u64,
}

impl Cursor {
    pub fn new(view: &Arc<View>, place: u64, acks: u64, size: Size) -> rustix::io::Result<Self> {
        assert!(size.cells.is_power_of_two() && size.bytes.is_power_of_two());
        Ok(Self {
            cells: Mapped::slice(view, place, size.cells as usize)?,
            lines: Mapped::slice(view, place + size.cells * LINE, (size.bytes / LINE) as usize)?,
            acks: Mapped::new(view, acks)?,
            size,
            position: 0,
            byte_position: 0,
        })
    }

    /// Clears the cells of a ring that nobody uses any more, if its reader has taken all and that was little.
    pub fn blank(&self) -> bool {
        let (cells, bytes) = (self.acks.cells.load(Acquire), self.acks.bytes.load(Acquire));
        let is_slight = cells < SLIGHT_USE.cells && bytes <= SLIGHT_USE.bytes;
        let is_cheap = is_slight && self.cells[cells as usize].head.load(Acquire) == 0;
        if is_cheap {
            self.cells[..cells as usize].iter().for_each(|cell| cell.head.store(0, Relaxed));
        }
        is_cheap
    }

    /// The longest payload: no more than a quarter of the ring, so that it fits in a ring that is half empty.
    #[inline(always)]
    fn chunk(&self) -> usize {
        (self.size.bytes / 4).min(32 << 10) as usize
    }

    #[inline(always)]
    fn cell(&self) -> &Cell {
        // SAFETY: the number of cells is a power of two, so the mask keeps the index below it.
        unsafe { self.cells.get_unchecked(self.position as usize & (self.cells.len() - 1)) }
    }

    /// Only to prefetch: at the end of a lap it lies past the cells.
    #[inline(always)]
    fn cell_ahead(&self, count: u64) -> *const Cell {
        std::ptr::from_ref(self.cell()).wrapping_add(count as usize)
    }

    /// Only to prefetch: a line of the byte ring, counted from where the next payload is likely to start.
    #[inline(always)]
    fn line_ahead(&self, count: u64) -> *const Line {
        let offset = self.byte_position & (self.size.bytes - 1);
        self.lines.as_ptr().wrapping_byte_add((offset + count * LINE) as usize)
    }

    /// Never zero on the first lap, and never that of the cell's last packet.
    #[inline(always)]
    fn number(&self) -> u32 {
        (self.position as u32).wrapping_add(1)
    }

    #[inline(always)]
    fn body(&self) -> Span<'_> {
        // SAFETY: the body lies in the mapping.
        unsafe { Span::new(self.cell().body.get().cast(), BODY) }
    }

    /// Where a payload lies, and the byte position after it. None if it is longer than a chunk.
    #[inline(always)]
    fn payload(&self, extended: bool, len: usize) -> Option<(Span<'_>, u64)> {
        if let Some(in_cell) = self.body().get(if extended { size_of::<Extension>() } else { 0 }, len) {
            return Some((in_cell, self.byte_position));
        }
        let (room, mask) = ((len as u64).next_multiple_of(LINE), self.size.bytes - 1);
        let wraps = (self.byte_position & mask) + room > self.size.bytes;
        let start = if wraps { (self.byte_position | mask) + 1 } else { self.byte_position };
        // SAFETY: the byte ring lies in the mapping, and is interior-mutable.
        let bytes = unsafe { Span::new(self.lines.as_ptr().cast_mut().cast(), self.size.bytes as usize) };
        Some((bytes.get((start & mask) as usize, len).filter(|_| len <= self.chunk())?, start + room))
    }
}

/// What a writer knows of its ring's free space, and of the memory that the ring holds.
struct Room {
    /// The positions up to which the ring is known to be no more than half full, and to need no trim scheduled.
    easy_cells: u64,
    easy_bytes: u64,
    /// While a trim is scheduled: the writer's position when that was done.
    trim_from: Option<u64>,
    schedule_trim: Box<dyn Fn() + Send>,
}

impl Room {
    /// Looks at the ACKs, for a packet that would end at byte `end`. None if it does not fit, and else its flags.
    #[cold]
    fn find(&mut self, at: &Cursor, end: u64) -> Option<u8> {
        if self.trim_from.is_none() {
            self.trim_later(at);
        }
        let (half_cells, half_bytes) = (at.size.cells / 2, at.size.bytes / 2);
        self.easy_cells = at.acks.cells.load(Acquire).wrapping_add(half_cells);
        self.easy_bytes = at.acks.bytes.load(Acquire).wrapping_add(half_bytes);
        let (cells_over, bytes_over) =
            ((at.position + 1).saturating_sub(self.easy_cells), end.saturating_sub(self.easy_bytes));
        (cells_over <= half_cells && bytes_over <= half_bytes).then_some(if cells_over + bytes_over > 0 {
            flag::ACK_REQUEST
        } else {
            0
        })
    }

    fn trim_later(&mut self, at: &Cursor) {
        self.trim_from = Some(at.position);
        (self.schedule_trim)();
    }
}

pub struct Writer {
    at: Cursor,
    room: Room,
    /// The packets written since one last came from the peer. Cells are fetched ahead from the second on: in an
    /// exchange that would take from the reader the cell that it looks at next.
    pub burst: u32,
}

impl Writer {
    /// `schedule_trim` is to have [`Self::trim`] called after a while.
    pub fn new(at: Cursor, schedule_trim: impl Fn() + Send + 'static) -> Self {
        let (easy_cells, easy_bytes) = (SLIGHT_USE.cells, SLIGHT_USE.bytes);
        let room = Room { easy_cells, easy_bytes, trim_from: None, schedule_trim: Box::new(schedule_trim) };
        Self { at, room, burst: 0 }
    }

    /// Gives the ring's pages back to the system, if it is empty and has not been written since the trim was
    /// scheduled. Otherwise another is scheduled, now if it is in use, and by the next write if its reader is stuck.
    pub fn trim(&mut self) {
        let (Some(from), at) = (self.room.trim_from, &self.at) else { return };
        // The cells become zeros, which must not pass for a packet, so no number of the next lap may be zero.
        let passes_zero = (at.position as u32).checked_add(at.size.cells as u32).is_none();
        if from != at.position {
            return self.room.trim_later(at);
        } else if self.acked() != at.position || passes_zero {
            (self.room.easy_cells, self.room.trim_from) = (at.position, None);
            return;
        }
        // SAFETY: the byte ring follows the cells in one mapping.
        discard(unsafe { Span::new(at.cells.as_ptr().cast_mut().cast(), at.size.len() as usize) });
        (self.room.easy_cells, self.room.easy_bytes, self.room.trim_from) =
            (at.position + SLIGHT_USE.cells, at.byte_position + SLIGHT_USE.bytes, None);
    }

    /// The number of packets written so far.
    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.at.position
    }

    /// The number of packets that the reader has executed.
    #[inline(always)]
    pub fn acked(&self) -> u64 {
        self.at.acks.cells.load(Acquire)
    }

    #[inline(always)]
    pub fn chunk(&self) -> usize {
        self.at.chunk()
    }

    /// Writes one packet, whose `len` bytes of payload, a chunk at most, `fill` provides. False if there is no room.
    ///
    /// A packet that leaves the ring over half full asks for an ACK. A full ring therefore always holds such a
    /// packet, and the writer may sleep.
    #[inline(always)]
    pub fn write<E>(
        &mut self,
        mut header: Header,
        extension: Option<Extension>,
        len: usize,
        fill: impl FnOnce(Span<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        let (cell, number, position) = (self.at.cell(), self.at.number(), self.at.position);
        let (payload, end) = self.at.payload(extension.is_some(), len).expect("a payload is at most a chunk");
        if position >= self.room.easy_cells || end > self.room.easy_bytes {
            let Some(flags) = self.room.find(&self.at, end) else { return Ok(false) };
            header.flags |= flags;
        }
        if let Some(extension) = extension {
            header.flags |= flag::EXTENDED;
            self.at.body().part(0, size_of::<Extension>()).copy_from(Span::of(&extension));
        }
        fill(payload)?;
        cell.imm.store(header.imm, Relaxed);
        let rest = len as u64 | u64::from(header.opcode) << 16 | u64::from(header.flags) << 24;
        cell.head.store(u64::from(number) | rest << 32, Release);
        let room = end - std::mem::replace(&mut self.at.byte_position, end);
        self.at.position = position + 1;
        self.burst = self.burst.wrapping_add(1);
        if (1..=SHORT_PAYLOAD).contains(&room) && self.burst >= 2 {
            let lines = (PAYLOADS_AHEAD * room / LINE).min(MOST_LINES_AHEAD);
            (0..lines).for_each(|count| prefetch::<_, true>(self.at.line_ahead(count)));
        }
        if self.burst % 4 == 2 {
            // The nearest too: a reader that has caught up takes them back.
            for count in 0..WRITE_AHEAD {
                prefetch::<_, true>(self.at.cell_ahead(count));
            }
        }
        Ok(true)
    }
}

/// The writer broke the format.
#[derive(Debug)]
pub struct Corrupt;

/// The place after a packet.
#[derive(Clone, Copy)]
pub struct Next(u64);

pub struct Reader {
    at: Cursor,
}

impl Reader {
    pub fn new(at: Cursor) -> Self {
        Self { at }
    }

    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.at.position
    }

    #[inline(always)]
    pub fn has_packet(&self) -> bool {
        self.at.cell().head.load(Relaxed) as u32 == self.at.number()
    }

    /// The address of the next packet's cell, only to prefetch.
    #[inline(always)]
    pub fn next_cell(&self) -> usize {
        self.at.cell_ahead(0).addr()
    }

    /// While there is no packet: keeps fetching where its payload would start, so that the two misses overlap.
    #[inline(always)]
    pub fn anticipate(&self) {
        (0..2).for_each(|count| prefetch::<_, false>(self.at.line_ahead(count)));
    }

    /// There is a backlog: fetches the cells that follow.
    #[inline(always)]
    pub fn read_ahead(&self) {
        (1..=READ_AHEAD).for_each(|count| prefetch::<_, false>(self.at.cell_ahead(count)));
    }

    /// The header of the next packet, and the length of its payload.
    #[inline(always)]
    pub fn header(&self) -> Option<(Header, usize)> {
        let cell = self.at.cell();
        let head = cell.head.load(Acquire);
        let header =
            || Header { opcode: (head >> 48) as u8, flags: (head >> 56) as u8, imm: cell.imm.load(Relaxed) };
        (head as u32 == self.at.number()).then(|| (header(), (head >> 32) as usize & 0xffff))
    }

    /// The packet that has this header. One without an extension gets that of a message which is whole in it.
    #[inline(always)]
    pub fn open(&self, header: Header, len: usize) -> Result<(Packet<'_>, Next), Corrupt> {
        let extended = header.flags & flag::EXTENDED != 0;
        let (payload, end) = self.at.payload(extended, len).ok_or(Corrupt)?;
        let extension = if extended {
            self.at.body().read()
        } else {
            Extension { total: len as u32, ..Extension::default() }
        };
        Ok((Packet { header, extension, payload }, Next(end)))
    }

    /// Looks at the next packet.
    #[inline(always)]
    pub fn peek(&self) -> Result<Option<(Packet<'_>, Next)>, Corrupt> {
        self.header().map(|(header, len)| self.open(header, len)).transpose()
    }

    /// Moves past the packet that [`Self::peek`] gave.
    #[inline(always)]
    pub fn advance(&mut self, next: Next) {
        (self.at.position, self.at.byte_position) = (self.at.position + 1, next.0);
    }

    /// Acknowledges the packets that have been moved past, and gives their space back.
    #[inline(always)]
    pub fn publish(&self) {
        self.at.acks.bytes.store(self.at.byte_position, Release);
        self.at.acks.cells.store(self.at.position, Release);
    }

    #[inline(always)]
    pub fn ack(&mut self, next: Next) {
        self.advance(next);
        self.publish();
    }
}
