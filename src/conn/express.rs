//! The usual case of a send and of a receive, without the upkeep of a wait. Small transfers share their gate.
//!
//! Each uses the pieces of the general step, and declines whatever is unusual, so that errors have one source.

use super::send_queue::Space;
use super::session::{Session, Stage};
use crate::copy::copy_small;
use crate::memory::Span;
use crate::message::{Header, Kind};
use crate::qp::Receives;
use crate::verbs::{LoneSend, Operation, Upcoming};

/// How a try at the usual case of a call went.
pub enum Express<T> {
    Done(T),
    /// Nothing has come yet.
    NotYet,
    /// It is not the usual case, so the general step must take over.
    Unusual,
}

/// What the usual case may take for granted. Every other use of the session closes the gate first, so
/// it stands for many checks and costs one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate {
    /// Shorter messages may be sent, if there is room. That of the other wire is zero.
    framed_below: u8,
    plain_below: u8,
    receives_framed: bool,
    receives_plain: bool,
    /// New work would be posted at once.
    pub is_open: bool,
}

impl Gate {
    pub const CLOSED: Self = Self {
        framed_below: 0,
        plain_below: 0,
        receives_framed: false,
        receives_plain: false,
        is_open: false,
    };
}

impl Session {
    /// Opens the gate as far as the session's state allows.
    #[inline(always)]
    pub(super) fn open_gate(&mut self) {
        if !self.gate.is_open {
            self.gate = self.rightful_gate();
        }
        self.check_gate();
    }

    #[inline(always)]
    fn rightful_gate(&self) -> Gate {
        if self.stage != Stage::Open
            || self.end.is_some()
            || self.transfers.is_busy()
            || !self.sends.is_calm()
        {
            return Gate::CLOSED;
        }
        let has_own_queue = matches!(self.endpoint.receives, Receives::Own { .. });
        let receives = has_own_queue && self.inbox.is_empty();
        let below = self.sending.inline_below().min(LoneSend::ROOM + 1) as u8;
        Gate {
            framed_below: if self.framed { below } else { 0 },
            plain_below: if self.framed { 0 } else { below },
            receives_framed: receives
                && self.framed
                && self.inbox.max_message >= self.endpoint.payload.into(),
            receives_plain: receives && !self.framed,
            is_open: self.sending.is_possible,
        }
    }

    #[inline(always)]
    pub(super) fn check_gate(&self) {
        debug_assert!(
            self.gate == Gate::CLOSED || self.gate == self.rightful_gate(),
            "{:?} is stale",
            self.gate
        );
    }

    /// Sends a small message inline, if there is room for it. It declines after a failure too, which
    /// [`try_send`](Self::try_send) then reports.
    #[inline(always)]
    pub(super) fn send_at_once(&mut self, data: Span) -> Option<()> {
        if data.len() < self.gate.framed_below.into() {
            (self.credits.available() > 0 && self.sends.admits(Operation::Send)).then_some(())?;
            let header = self.frame_header(Kind::Message, data.len());
            self.send_alone(Some(header), data)
        } else {
            let fits = (1..self.gate.plain_below.into()).contains(&data.len());
            (fits && self.sends.admits(Operation::Send)).then_some(())?;
            self.send_alone(None, data)
        }
    }

    /// The same for any message that goes inline, at the cost of building its request.
    #[inline(always)]
    pub(super) fn send_inline(&mut self, data: Span) -> Option<()> {
        let fits = self.gate.is_open && data.len() < self.sending.inline_below();
        (fits && self.has_credits(1) && self.sends.admits(Operation::Send)).then_some(())?;
        let header = self.data_header(Kind::Message, data.len());
        self.sends.stage_copy(Space::Inline, Operation::Send, header, data);
        self.ring().ok().map(|()| self.follow_send(data))
    }

    #[inline(always)]
    fn send_alone(&mut self, header: Option<[u8; Header::LEN]>, data: Span) -> Option<()> {
        self.sending.data_until = self.sends.staged + 1;
        let posted = self.sends.post_alone(&self.endpoint.machine.qp, header, data.view(&()));
        posted.map_err(|cause| self.post_failed(cause)).ok()?;
        self.follow_send(data);
        Some(())
    }

    #[inline(always)]
    fn follow_send(&mut self, data: Span) {
        self.count_sent(1, data.len());
        // The next message can then carry the freed buffers' credits, which spares a frame.
        self.use_idle_time();
    }

    /// The next completion is a message that fits, and nothing waits before it. It goes from its buffer
    /// to the program's, past the inbox.
    #[inline(always)]
    pub(super) fn recv_at_once(&mut self, to: &mut [u8]) -> Express<usize> {
        match self.gate {
            Gate { receives_framed: true, .. } => self.recv_alone::<true>(to),
            Gate { receives_plain: true, .. } => self.recv_alone::<false>(to),
            _ => Express::Unusual,
        }
    }

    #[inline(always)]
    fn recv_alone<const FRAMED: bool>(&mut self, to: &mut [u8]) -> Express<usize> {
        let (buffer, len) = loop {
            match self.endpoint.cq.upcoming(&mut self.completions) {
                Upcoming::Message { buffer, len } => break (buffer, len),
                Upcoming::Done(id) => {
                    self.completions.skip();
                    self.sends.complete(id, true);
                }
                Upcoming::Nothing => {
                    self.use_idle_time();
                    return Express::NotYet;
                }
                Upcoming::Other => return Express::Unusual,
            }
        };
        let Receives::Own { chain, .. } = &mut self.endpoint.receives else { return Express::Unusual };
        let taken = chain.take(
            buffer,
            len,
            #[inline(always)]
            |frame| {
                let (credits, message) = if FRAMED { Header::split_whole(frame)? } else { (0, frame) };
                let to = to.get_mut(..message.len())?;
                if FRAMED && !self.credits.try_take(credits, true) {
                    return None;
                }
                copy_small(to, message);
                Some(message.len())
            },
        );
        let Some(len) = taken else { return Express::Unusual };
        self.completions.skip();
        self.inbox.freed_credits += 1;
        self.frames_received += 1;
        self.timers.heard = true;
        self.count_received(1, len);
        if self.credits.is_due(self.inbox.freed_credits) {
            self.restock();
        }
        Express::Done(len)
    }
}
