//! Flushing, and closing in good order.
//!
//! On iWARP a send or write completes once TCP has taken it, which says nothing of the peer. A
//! read is answered only after all that came before it, so there an empty one serves as a receipt.

use std::time::Instant;

use super::lifecycle::LINGER;
use super::session::{Session, Stage};
use crate::error::{ErrorKind, Result, error};
use crate::memory::Span;
use crate::message::{Header, Kind};
use crate::verbs::{Operation, Target};
use crate::wait::earliest;

/// The counts of requests up to the last receipt, and up to the one before it, which has come.
#[derive(Default)]
pub struct Receipts {
    last: u64,
    previous: u64,
}

impl Session {
    /// Whether only a receipt tells what has arrived. The plain wire may not ask for one.
    pub(super) fn needs_receipts(&self) -> bool {
        self.is_iwarp() && self.framed && self.serves_reads()
    }

    /// Posts an empty read, if none is under way and there is room.
    pub(super) fn ask_for_receipt(&mut self) {
        // No key is checked for an empty read, but zero is a reserved one on iWARP.
        let read = Operation::Read(Target { address: 0, rkey: 1 });
        let last = self.ending.receipts.last;
        if self.sends.succeeded >= last && self.sends.admits(read) && self.ending.may_send() {
            self.sends.stage_direct(read, Span::EMPTY.gather(0));
            self.sends.want_completion();
            self.ending.receipts = Receipts { last: self.sends.staged, previous: last };
            // A failure has ended the connection, which the caller finds next.
            let _ = self.ring();
        }
    }

    /// Whether the peer's device is known to hold every frame, and every write that has completed.
    fn is_delivered(&self) -> bool {
        let (frames_until, succeeded) = (self.sending.data_until, self.sends.succeeded);
        let (arrived, writes_until) = match self.ending.receipts {
            _ if !self.needs_receipts() => (succeeded, 0),
            Receipts { last, .. } if succeeded >= last => (last, self.transfers.written_until),
            Receipts { previous, .. } => (previous, self.transfers.written_until),
        };
        let has_frames = self.ending.peer_received == Some(self.sending.frames & Header::MAX_VALUE);
        arrived.max(if has_frames { frames_until } else { 0 }) >= frames_until.max(writes_until)
    }

    /// Whether the peer's device holds all that was sent. Fails if it never will.
    pub(super) fn try_flush(&mut self) -> Result<bool> {
        let is_delivered = self.is_delivered();
        if is_delivered && !self.transfers.is_busy() && !self.transfers.has_failed {
            return Ok(true);
        }
        if self.end.is_some() {
            let is_settled =
                !self.transfers.is_busy() && (self.ending.is_halted() || !self.sends.awaits_completion());
            return if is_settled {
                Err(self.ended().during("not all that was sent has arrived"))
            } else {
                Ok(false)
            };
        }
        if self.needs_receipts() {
            if !is_delivered && !self.transfers.has_unposted() {
                self.ask_for_receipt();
            }
        } else if !self.sends.will_confirm(self.sending.data_until) && self.sends.has_room(1, 0) {
            // Only framed sends go unsignalled, and a framed peer takes an empty write.
            self.sends.want_completion();
            self.send_probe();
        }
        Ok(false)
    }

    /// Begins to close. Waiting for it ends at `deadline`.
    pub(super) fn start_close(&mut self, deadline: Option<Instant>) {
        if self.stage == Stage::Greeting {
            self.stop(error!(Closed, "the connection was closed before it was established"));
        }
        self.ending.close_by =
            if self.stage == Stage::Closing { earliest(self.ending.close_by, deadline) } else { deadline };
        self.stage = Stage::Closing;
        self.progress(false);
        self.advance_close();
    }

    pub(super) fn advance_close(&mut self) {
        if self.ending.is_halted() {
            return;
        }
        if self.ending.peer_received.is_some() {
            // Its close has told us what arrived. Ours only does that for it, if it still waits.
            self.ending.close_by = earliest(self.ending.close_by, Some(Instant::now() + LINGER));
        }
        if self.framed && self.ending.goodbye.is_none() && !self.transfers.has_unposted() {
            // The peer may answer a goodbye by hanging up, so the receipt comes first.
            if self.needs_receipts() && !self.is_delivered() {
                return self.ask_for_receipt();
            }
            self.sends.want_completion();
            if self.send_control(Kind::Close, self.frames_received & Header::MAX_VALUE, &[]) {
                self.ending.goodbye = Some(self.sends.staged);
            }
        }
        let last = if self.framed { self.ending.goodbye } else { Some(self.sends.staged) };
        if self.transfers.is_busy() || last.is_none_or(|last| self.sends.completed < last) {
            return;
        }
        if !self.is_iwarp() {
            self.stop(error!(Closed, "the connection is closed"));
        } else if !std::mem::replace(&mut self.ending.is_leaving, true) {
            // Stopping the queue pair would reset its TCP connection, and lose what that still
            // holds. A disconnect delivers it, and the link then goes down.
            self.link.hang_up();
        }
    }

    /// The outcome of a close, once the device has let go of the program's memory.
    pub(super) fn close_outcome(&mut self) -> Option<Result<()>> {
        if !self.ending.is_halted() || self.transfers.is_busy() {
            return None;
        }
        Some(match (self.try_flush(), &self.end) {
            (Ok(_), _) => Ok(()),
            (Err(_), Some(cause)) if cause.kind() == ErrorKind::TimedOut => Err(cause.clone()),
            (Err(cause), _) => Err(cause),
        })
    }
}
