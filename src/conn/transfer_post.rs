//! Cuts transfers into work requests.

use std::sync::Arc;

use super::send_queue::Space;
use super::session::Session;
use super::transfer::{Transfer, WORD};
use crate::copy::copy_small;
use crate::error::{ErrorKind, Result};
use crate::memory::{Access, Registered, Span};
use crate::verbs::Operation;

/// Up to these sizes, a write goes inline and a read comes through a cell, without a look for a region.
const SMALL_WRITE: usize = 256;
const CELL: usize = 64;
/// Where a probe is timed by our clock, only completions show that the transfer before it still moves.
const SIGN_OF_LIFE: u32 = 1 << 20;

impl Session {
    /// Whether it is one request, inline or through a cell, that takes no credit.
    #[inline(always)]
    pub(super) fn is_small(&self, operation: Operation, span: Span) -> bool {
        match operation {
            Operation::Write(_) => span.len() <= self.sends.inline.min(SMALL_WRITE),
            Operation::Read(_) => span.len() <= CELL && !self.is_iwarp(),
            Operation::FetchAdd(..) | Operation::CompareSwap { .. } => true,
            Operation::Send | Operation::WriteImmediate(..) => false,
        }
    }

    /// What a transfer that has succeeded returns. A cell is emptied before its slot is used again.
    #[inline(always)]
    pub(super) fn result(&self, operation: Operation, span: Span, until: u64) -> u64 {
        let Some(cells) = self.transfers.cells.get() else { return span.len() as u64 };
        match operation {
            Operation::FetchAdd(..) | Operation::CompareSwap { .. } => {
                let old = cell(cells, until - 1, WORD).view(cells);
                return u64::from_ne_bytes(old.try_into().expect("as long as was asked for"));
            }
            Operation::Read(_) if self.is_small(operation, span) => {
                copy_small(span.view_mut(&mut ()), cell(cells, until - 1, span.len()).view(cells));
            }
            _ => {}
        }
        span.len() as u64
    }

    #[cold]
    pub(super) fn cells(&self) -> Result<&Registered> {
        self.transfers.cells.get_or_try_init(|| {
            let len = self.endpoint.send_depth.next_power_of_two() as usize * CELL;
            Registered::allocate(&self.endpoint.domain.pd, len, Access::empty())
        })
    }

    /// Stages a small operation, for which there is room.
    #[inline(always)]
    pub(super) fn stage_small(&mut self, operation: Operation, span: Span) -> Result<()> {
        if matches!(operation, Operation::Write(_)) {
            self.sends.stage_copy(Space::Inline, operation, None, span);
            self.transfers.written_until = self.sends.staged;
        } else {
            let cells = match self.transfers.cells.get() {
                Some(cells) => cells,
                None => self.cells()?,
            };
            let len = if matches!(operation, Operation::Read(_)) { span.len() } else { WORD };
            let cell = cell(cells, self.sends.staged, len).gather(cells.mr.lkey);
            self.sends.stage_direct(operation, cell);
        }
        self.sends.want_completion();
        self.counters.transfers += 1;
        Ok(())
    }

    /// Stages what it can of the first transfer that is not posted whole, and says whether that was all.
    /// A failure ends the connection.
    #[inline]
    pub(super) fn post_next(&mut self) -> bool {
        let index = self.transfers.posted;
        let transfer = &self.transfers.queue[index];
        if transfer.until == 0 && transfer.touch < self.transfers.latest_touch && self.awaits_landing(index) {
            return false;
        }
        let (operation, span, mut posted) = (transfer.operation, transfer.local.span, transfer.posted);
        let lkey = transfer.memory.as_ref().map(|memory| memory.mr.lkey);
        // Some bnxt_re providers give an empty request the length of the one before it in its chain.
        if (self.sends.must_ring() || (span.len() == 0 && !operation.is_atomic())) && self.ring().is_err() {
            return false;
        }
        let before = self.sends.staged;
        let outcome = match operation {
            Operation::Send if self.is_sender_busy() => Ok(false),
            Operation::Send => self.post_frames(span, &mut posted, true),
            _ if !self.sends.admits(operation) => Ok(false),
            _ if self.is_small(operation, span) => self.stage_small(operation, span).map(|()| true),
            Operation::Read(_) if span.len() > 0 && self.is_iwarp() => {
                self.post_answered_read(index, &mut posted)
            }
            _ => self.post_pieces(operation, span, lkey, &mut posted),
        };
        if self.sends.staged > before {
            let transfer = &mut self.transfers.queue[index];
            (transfer.posted, transfer.until) = (posted, self.sends.staged);
        }
        match outcome {
            Ok(is_whole) => is_whole,
            Err(cause) => {
                self.fail(cause);
                false
            }
        }
    }

    /// Whether a transfer would touch its memory before an earlier read has landed there.
    #[inline(never)]
    fn awaits_landing(&self, index: usize) -> bool {
        let Transfer { touch, local, .. } = &self.transfers.queue[index];
        self.transfers
            .queue
            .range(..index)
            .any(|read| *touch < read.touch && read.local.span.overlaps(local.span))
    }

    /// iWARP answers a read with a write, so the destination needs that right while the read lasts.
    /// Short of locked memory, only its start gets it.
    pub(super) fn open_for_answer(&self, span: Span) -> Result<Arc<Registered>> {
        const PART: usize = 256 << 10;
        match Registered::borrow(&self.endpoint.domain.pd, span, Access::WRITE) {
            Err(cause) if cause.kind() == ErrorKind::NoMemory && span.len() > PART => {
                self.open_for_answer(span.part(0, PART))
            }
            outcome => outcome.map(Arc::new),
        }
    }

    /// Posts the part of a read whose destination is open, or once that has come, opens the next.
    fn post_answered_read(&mut self, index: usize, posted: &mut usize) -> Result<bool> {
        let transfer = &mut self.transfers.queue[index];
        let (operation, span) = (transfer.operation, transfer.local.span);
        let next_byte = span.part(*posted, 1);
        let memory = match transfer.memory.clone().filter(|memory| memory.span.contains(next_byte)) {
            Some(memory) => memory,
            None if self.sends.completed < transfer.until => return Ok(false),
            None => {
                transfer.memory = None;
                let memory = self.open_for_answer(span.part(*posted, span.len() - *posted))?;
                self.transfers.queue[index].memory.insert(memory).clone()
            }
        };
        let open = span.part(0, memory.span.address() + memory.span.len() - span.address());
        Ok(self.post_pieces(operation, open, Some(memory.mr.lkey), posted)? && *posted == span.len())
    }

    #[inline]
    fn post_pieces(
        &mut self,
        operation: Operation,
        span: Span,
        lkey: Option<u32>,
        posted: &mut usize,
    ) -> Result<bool> {
        let longest = match (lkey, self.endpoint.machine.port.max_request) {
            (None, _) => self.endpoint.payload,
            (_, most) if self.needs_receipts() => most.min(SIGN_OF_LIFE),
            (_, most) => most,
        };
        loop {
            let piece = span.part(*posted, (longest as usize).min(span.len() - *posted));
            let is_last = *posted + piece.len() == span.len();
            if !self.stage_piece(operation.piece(*posted as u64, is_last), piece, lkey)? {
                return Ok(false);
            }
            *posted += piece.len();
            self.counters.transfers += u64::from(*posted == piece.len());
            if !operation.fetches() {
                self.transfers.written_until = self.sends.staged;
            }
            self.sends.want_completion();
            if is_last {
                return Ok(true);
            }
            self.ring()?;
        }
    }

    #[inline]
    fn stage_piece(&mut self, operation: Operation, piece: Span, lkey: Option<u32>) -> Result<bool> {
        let notifies = matches!(operation, Operation::WriteImmediate(..));
        if notifies && !self.has_credits(1) {
            return Ok(self.blocked());
        }
        if !self.sends.admits(operation) {
            return Ok(false);
        }
        let pay = |session: &mut Self| {
            if notifies {
                session.pay_for_frame();
            }
        };
        match (operation, lkey) {
            (Operation::Read(_), None) if piece.len() > 0 => {
                let Some(buffer) = self.sends.buffer()? else { return Ok(false) };
                self.sends.stage_bounced_read(buffer, operation, piece);
            }
            (_, None) if piece.len() > 0 => {
                let Some(space) = self.sends.space(piece.len())? else { return Ok(false) };
                pay(self);
                self.sends.stage_copy(space, operation, None, piece);
            }
            _ => {
                pay(self);
                self.sends.stage_direct(operation, piece.gather(lkey.unwrap_or(0)));
            }
        }
        Ok(true)
    }
}

/// The first `len` bytes of a request's cell.
#[inline(always)]
fn cell(cells: &Registered, request: u64, len: usize) -> Span {
    cells.span.part((request as usize).wrapping_mul(CELL) & (cells.span.len() - 1), len)
}
