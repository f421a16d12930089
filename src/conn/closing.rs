//! Flushing, and closing in good order.

use super::lifecycle::LINGER;
use super::session::{Session, Stage};
use crate::error::{ErrorKind, Result, error};
use crate::message::{Header, Kind};
use crate::wait::earliest;
use std::time::Instant;

impl Session {
    /// Whether the peer's device holds all that was sent. Fails if it never will.
    pub(super) fn try_flush(&mut self) -> Result<bool> {
        let (frames, until) = (self.sending.frames, self.sending.data_until);
        let confirmed =
            self.sends.succeeded >= until || self.ending.peer_received == Some(frames & Header::MAX_VALUE);
        if confirmed && !self.transfers.is_busy() && !self.transfers.has_failed {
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
        // Only framed sends go unsignalled, and a framed peer takes an empty write.
        if !self.sends.will_confirm(until) && self.sends.has_room(1, 0) {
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
            self.sends.want_completion();
            if self.send_control(Kind::Close, self.frames_received & Header::MAX_VALUE, &[]) {
                self.ending.goodbye = Some(self.sends.staged);
            }
        }
        let last = if self.framed { self.ending.goodbye } else { Some(self.sends.staged) };
        if !self.transfers.is_busy() && last.is_some_and(|last| self.sends.completed >= last) {
            self.stop(error!(Closed, "the connection is closed"));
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
