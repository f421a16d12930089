//! One queued operation, and how it is cut into WQEs.

use std::sync::Arc;

use super::cells::Cells;
use super::rules::Rules;
use crate::conn::sq::{Space, Wqes};
use crate::conn::tx::Tx;
use crate::error::{ErrorKind, Result};
use crate::memory::{Access, Memory, Registered, Span};
use crate::verbs::{Operation, Pd};

/// How the bytes get between the local memory and the device.
pub enum Via {
    /// As a message's frames.
    Frames,
    /// Inline, or through a cell.
    Small,
    Bounce,
    /// In place, under this key.
    Direct(u32),
    /// In place, where a read is answered with a write. The destination has that right only while the read lasts.
    Opened(Option<Box<Registered>>),
}

/// When a transfer touches its local memory. Work with an earlier time could overtake work with a later one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    /// Anything but a read, as its bytes may be copied then.
    #[default]
    WhenPosted,
    /// A read in place.
    InItsTurn,
    /// A read through a bounce buffer.
    WhenCompleted,
    /// A read through a cell.
    WhenFinished,
}

pub struct Transfer {
    pub operation: Operation,
    pub local: Span<'static>,
    via: Via,
    pub touch: Touch,
    /// The bytes posted.
    posted: usize,
    /// The send queue's position after its last WQE so far, or zero before its first.
    pub until: u64,
}

impl Transfer {
    /// # Safety
    /// `local` is left to the transfer until that is dropped, which is not before each of its WQEs has
    /// completed or the queue pair is reset or destroyed.
    #[inline(always)]
    pub unsafe fn new(operation: Operation, local: Span<'_>, via: Via) -> Self {
        let touch = match via {
            _ if !matches!(operation, Operation::Read(_)) => Touch::WhenPosted,
            Via::Small => Touch::WhenFinished,
            Via::Bounce => Touch::WhenCompleted,
            _ => Touch::InItsTurn,
        };
        // SAFETY: the caller's promise.
        Self { operation, local: unsafe { local.detach() }, via, touch, posted: 0, until: 0 }
    }

    /// Whether its local memory has yet to be copied.
    pub fn is_copied(&self) -> bool {
        matches!(self.via, Via::Frames | Via::Small)
    }

    /// Registers the destination of a read that needs it, while a failure costs only its call.
    #[inline(always)]
    pub fn prepare(&mut self, pd: &Arc<Pd>) -> Result<()> {
        if matches!(self.via, Via::Opened(None)) { self.open(pd, usize::MAX) } else { Ok(()) }
    }

    /// Opens up to `most` of the bytes that are not posted. Short of locked memory, only their start.
    #[cold]
    fn open(&mut self, pd: &Arc<Pd>, most: usize) -> Result<()> {
        const PART: usize = 256 << 10;
        let part = self.local.piece(self.posted, most);
        self.via = Via::Opened(None);
        // SAFETY: the registration is dropped with the transfer at the latest.
        match Registered::new(pd, unsafe { Memory::borrow(part) }, Access::WRITE) {
            Err(cause) if cause.kind() == ErrorKind::NoMemory && part.len() > PART => self.open(pd, PART),
            opened => opened.map(|opened| self.via = Via::Opened(Some(Box::new(opened)))),
        }
    }

    /// Adds what there is room for, and says whether that was all. A failure ends the connection.
    #[inline(always)]
    pub fn push(
        &mut self,
        wqes: &mut Wqes<'_, 'static>,
        tx: &mut Tx,
        rules: &Rules,
        cells: &Cells,
        pd: &Arc<Pd>,
    ) -> Result<bool> {
        let before = wqes.sq().posted();
        let outcome = match self.via {
            Via::Frames if !tx.is_free() => Ok(false),
            Via::Frames => tx.push_frames(wqes, self.local, &mut self.posted, true),
            _ if !wqes.sq().admits(self.operation) => Ok(false),
            Via::Small => cells.push(wqes, self.operation, self.local).map(|()| true),
            Via::Bounce if self.operation.fetches() => self.push_bounced_read(wqes, rules.longest_bounced),
            Via::Bounce => self.push_pieces(wqes, tx, None, rules.longest_bounced, self.local.len()),
            Via::Direct(lkey) => {
                self.push_pieces(wqes, tx, Some(lkey), rules.longest_direct, self.local.len())
            }
            Via::Opened(_) => self.push_opened(wqes, tx, rules, pd),
        };
        if wqes.sq().posted() > before {
            self.until = wqes.sq().posted();
        }
        outcome
    }

    /// Adds the part of a read whose destination is open, or once that has come, opens the next.
    #[cold]
    fn push_opened(
        &mut self,
        wqes: &mut Wqes<'_, 'static>,
        tx: &mut Tx,
        rules: &Rules,
        pd: &Arc<Pd>,
    ) -> Result<bool> {
        if let Via::Opened(Some(opened)) = &self.via {
            let (end, lkey) = (opened.span().addresses().end - self.local.addresses().start, opened.mr.lkey);
            if self.posted < end {
                return self.push_pieces(wqes, tx, Some(lkey), rules.longest_direct, end);
            }
        }
        if wqes.sq().completed() < self.until {
            return Ok(false);
        }
        self.open(pd, usize::MAX)?;
        self.push_opened(wqes, tx, rules, pd)
    }

    /// Adds WQEs for a read through bounce buffers. They need no copy first, so several share a doorbell.
    fn push_bounced_read(&mut self, wqes: &mut Wqes<'_, 'static>, longest: usize) -> Result<bool> {
        /// Only the last of them is signalled. The other buffers are in flight while these are copied out.
        const PER_DOORBELL: usize = 4;
        while self.posted < self.local.len() {
            if wqes.len() >= PER_DOORBELL {
                wqes.ring()?;
            }
            let Some(buffer) = wqes.sq().bounce()? else { return Ok(false) };
            let (operation, piece) =
                (self.operation.piece(self.posted as u64, false), self.local.piece(self.posted, longest));
            // SAFETY: the promise made to `new`.
            unsafe { wqes.push_bounced_read(buffer, operation, piece) }?;
            self.posted += piece.len();
        }
        Ok(true)
    }

    /// Adds WQEs for the bytes up to `end`, in place if there is an `lkey`. Each but the last is posted at once.
    #[inline]
    fn push_pieces(
        &mut self,
        wqes: &mut Wqes<'_, 'static>,
        tx: &mut Tx,
        lkey: Option<u32>,
        longest: usize,
        end: usize,
    ) -> Result<bool> {
        loop {
            let piece = self.local.piece(self.posted, longest.min(end - self.posted));
            let is_last = self.posted + piece.len() == self.local.len();
            let operation = self.operation.piece(self.posted as u64, is_last);
            let notifies = matches!(operation, Operation::WriteImmediate(..));
            if notifies && !tx.sender.has_credits(1) {
                return Ok(tx.stall());
            }
            let space = match lkey {
                Some(_) => wqes.sq().admits(operation).then_some(Space::Inline),
                None => wqes.sq().space(piece.len())?,
            };
            let Some(space) = space else { return Ok(false) };
            if notifies {
                tx.note_notice(wqes);
            }
            match (lkey, space) {
                // SAFETY: the promise made to `new`.
                (Some(lkey), _) => unsafe { wqes.push_direct(operation, piece, lkey) },
                (None, space) => wqes.push_copy(space, operation, None, piece),
            }?;
            wqes.signal();
            self.posted += piece.len();
            if self.posted == end {
                return Ok(is_last);
            }
            wqes.ring()?;
        }
    }

    /// Finishes a transfer that has succeeded. Gives an atomic's old number, or the length.
    #[inline(always)]
    pub fn result(&self, cells: &Cells) -> u64 {
        match self.via {
            Via::Small => cells.take(self.until - 1, self.operation, self.local),
            _ => self.local.len() as u64,
        }
    }
}
