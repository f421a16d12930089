//! Turns messages into work requests, on both wires.

use super::express::Gate;
use super::session::{Session, Stage};
use crate::error::{Error, Result, bail, ensure};
use crate::memory::{Buffer, Span};
use crate::message::{Greeting, Header, Kind};
use crate::qp::{Endpoint, Receives};
use crate::verbs::{Operation, QpKind, Target};

pub struct Sending {
    /// The largest payload of one request, and the largest message.
    pub frame: usize,
    pub max_message: usize,
    /// Shorter messages go inline, in one frame.
    inline_below: usize,
    /// Frames sent for a credit, and the count of requests up to the last with the program's data.
    pub frames: u64,
    pub data_until: u64,
    /// The frames that a blocked send needs room for, or zero.
    pub wanted: usize,
    /// The same for a send that has given up, until a poller has told of the room.
    promised: usize,
    /// The program has told its poller that it is not reading, so the peer is to be held up too.
    pub is_paused: bool,
    /// A message of several frames is under way, and whether another sender waits for its end.
    is_taken: bool,
    is_awaited: bool,
    pub reserved: Option<(Buffer, usize)>,
    /// An XRC acceptor has no send queue.
    pub is_possible: bool,
}

impl Sending {
    pub fn new(endpoint: &Endpoint, inline: usize) -> Self {
        Self {
            frame: endpoint.payload as usize,
            max_message: endpoint.payload as usize,
            inline_below: (inline + 1).saturating_sub(endpoint.header).min(endpoint.payload as usize + 1),
            frames: 0,
            data_until: 0,
            wanted: 0,
            promised: 0,
            is_paused: false,
            is_taken: false,
            is_awaited: false,
            reserved: None,
            is_possible: endpoint.machine.qp.kind != QpKind::XrcReceiver,
        }
    }

    /// The length below which a message could go inline, by itself, now.
    #[inline(always)]
    pub fn inline_below(&self) -> usize {
        if self.is_possible && !self.is_taken && self.wanted == 0 { self.inline_below } else { 0 }
    }

    pub fn limit_to(&mut self, peer: Greeting) {
        self.frame = self.frame.min(peer.frame as usize);
        self.max_message = peer.max_message.min(Header::MAX_VALUE).try_into().unwrap_or(usize::MAX);
        self.inline_below = self.inline_below.min(self.frame.min(self.max_message) + 1);
    }
}

/// One call's progress through one message.
#[derive(Default)]
pub struct Writer {
    /// The bytes posted. Above zero, the writer has the turn to send.
    pub sent: usize,
}

impl Session {
    /// Whether the program's work may be posted. Until the handshake is over, it waits.
    #[inline(always)]
    pub(super) fn check_sendable(&self) -> Result<bool> {
        ensure!(self.sending.is_possible, NotSupported, "XRC is one-way: the acceptor only receives");
        if self.end.is_some() || self.stage == Stage::Closing {
            return Err(self.is_established().err().unwrap_or_else(|| self.ended()));
        }
        Ok(self.stage == Stage::Open)
    }

    #[inline(always)]
    pub(super) fn check_size(&self, len: usize) -> Result<()> {
        let limit = self.sending.max_message;
        match self.framed {
            _ if len <= limit => Ok(()),
            true => bail!(
                MessageSize,
                "a message of {len} bytes is above the peer's options.max_message of {limit}"
            ),
            false => bail!(
                MessageSize,
                "a plain message of {len} bytes is above the options.buffer_size of {limit}"
            ),
        }
    }

    /// Whether a new message may start: it comes after those under way and those posted.
    #[inline(always)]
    pub(super) fn has_turn(&mut self) -> Result<bool> {
        let is_free = self.check_sendable()? && !self.sending.is_taken && !self.transfers.has_unposted();
        if !is_free {
            (self.sending.is_awaited, self.sending.wanted) = (true, self.sending.wanted.max(1));
        }
        Ok(is_free)
    }

    /// Whether posted sends must wait for a message that a call has under way.
    pub(super) fn is_sender_busy(&self) -> bool {
        self.sending.is_taken
    }

    #[inline(always)]
    pub(super) fn has_credits(&self, frames: usize) -> bool {
        !self.framed || self.credits.available() as usize >= frames
    }

    fn has_room(&self, frames: usize) -> bool {
        self.has_credits(frames) && self.sends.has_room(frames, self.sending.frame + self.endpoint.header)
    }

    /// Notes that a send has given up for want of room.
    pub(super) fn promise_writable(&mut self) {
        self.sending.promised = self.sending.wanted.max(1);
    }

    /// Whether the room that a send gave up on is there. It says so once.
    pub(super) fn take_writable(&mut self) -> bool {
        let frames = self.sending.promised;
        if frames == 0 {
            return false;
        }
        let is_there = self.has_turn().unwrap_or(false) && self.has_room(frames);
        self.sending.wanted = if is_there { 0 } else { self.sending.wanted.max(frames) };
        self.sending.promised = if is_there { 0 } else { frames };
        is_there
    }

    /// Posts as much of a message as there is room for, and says whether that was all.
    /// If it `cannot_wait`, it posts all or nothing.
    #[inline(always)]
    pub(super) fn try_send(&mut self, data: Span, writer: &mut Writer, cannot_wait: bool) -> Result<bool> {
        if writer.sent == 0 {
            if !self.has_turn()? {
                return Ok(false);
            }
            self.check_size(data.len())?;
            if data.len() <= self.sending.frame {
                let staged = self.stage_frame(Kind::Message, data.len(), data)?;
                if staged {
                    self.count_sent(1, data.len());
                    self.ring()?;
                }
                return Ok(staged);
            }
        }
        self.try_send_frames(data, writer, cannot_wait)
    }

    #[inline(never)]
    fn try_send_frames(&mut self, data: Span, writer: &mut Writer, cannot_wait: bool) -> Result<bool> {
        self.check_sendable()?;
        if cannot_wait && writer.sent == 0 {
            let frame = self.sending.frame;
            let frames = data.len().div_ceil(frame);
            let most = self.sends.assured(frame + Header::LEN).min(self.credits.assured() as usize);
            ensure!(
                frames <= most,
                MessageSize,
                "{} bytes can never go at once, as the window takes {}; give a timeout, or post the message",
                data.len(),
                most * frame
            );
            if !self.has_room(frames) {
                self.sending.wanted = frames;
                return Ok(false);
            }
        }
        let outcome = self.post_frames(data, &mut writer.sent, false);
        self.sending.is_taken = writer.sent > 0;
        if outcome == Ok(true) {
            self.end_turn(writer);
        }
        outcome
    }

    /// Posts a message's frames from `sent` on, each as soon as it is copied. A message of one
    /// frame is only staged. If it is `tracked`, each doorbell asks for a completion.
    pub(super) fn post_frames(&mut self, data: Span, sent: &mut usize, tracked: bool) -> Result<bool> {
        loop {
            let piece = data.part(*sent, self.sending.frame.min(data.len() - *sent));
            let (kind, value) = if *sent == 0 { (Kind::Message, data.len()) } else { (Kind::More, 0) };
            if !self.stage_frame(kind, value, piece)? {
                return Ok(false);
            }
            *sent += piece.len();
            if tracked {
                self.sends.want_completion();
            }
            if *sent == data.len() {
                self.count_sent(1, data.len());
                return if kind == Kind::More { self.ring().map(|()| true) } else { Ok(true) };
            }
            self.ring()?;
        }
    }

    /// Lets others send. If the message is unfinished, the next frame makes the receiver drop it.
    pub(super) fn end_turn(&mut self, writer: &mut Writer) {
        (writer.sent, self.sending.is_taken) = (0, false);
        if self.transfers.has_unposted() {
            self.advance_transfers();
        }
        if std::mem::take(&mut self.sending.is_awaited) {
            self.signal().notify();
        }
    }

    #[inline(always)]
    pub(super) fn stage_frame(&mut self, kind: Kind, value: usize, payload: Span) -> Result<bool> {
        if !self.has_credits(1) {
            return Ok(self.blocked());
        }
        let Some(space) = self.sends.space(payload.len() + self.endpoint.header)? else {
            return Ok(self.blocked());
        };
        let header = self.data_header(kind, value);
        self.sends.stage_copy(space, Operation::Send, header, payload);
        Ok(true)
    }

    /// Accounts for the data frame that is staged next, and makes its header.
    #[inline(always)]
    pub(super) fn data_header(&mut self, kind: Kind, value: usize) -> Option<[u8; Header::LEN]> {
        if !self.framed {
            self.pay_for_frame();
            return None;
        }
        self.note_data();
        Some(self.frame_header(kind, value))
    }

    /// Spends a credit on a frame, and returns those that are owed with it.
    #[inline(always)]
    pub(super) fn frame_header(&mut self, kind: Kind, value: usize) -> [u8; Header::LEN] {
        self.spend_credit();
        Header { kind, credits: self.credits.repay(), value: value as u64 }.to_bytes()
    }

    /// Accounts for the request that is staged next, which takes one of the peer's buffers.
    #[inline(always)]
    pub(super) fn pay_for_frame(&mut self) {
        self.note_data();
        if self.framed {
            self.spend_credit();
        } else {
            // A flush has nothing else to wait for, as the plain wire has no probe.
            self.sends.want_completion();
        }
    }

    #[inline(always)]
    fn note_data(&mut self) {
        (self.sending.data_until, self.sending.wanted) = (self.sends.staged + 1, 0);
    }

    #[inline(always)]
    fn spend_credit(&mut self) {
        self.credits.spend();
        self.sending.frames += 1;
    }

    #[inline(always)]
    pub(super) fn count_sent(&mut self, messages: usize, bytes: usize) {
        self.counters.messages_sent += messages as u64;
        self.counters.bytes_sent += bytes as u64;
    }

    /// Notes that a send has to wait. Returns false, for "not sent".
    #[inline]
    pub(super) fn blocked(&mut self) -> bool {
        self.counters.send_stalls += u64::from(self.sending.wanted == 0);
        self.sending.wanted = 1;
        false
    }

    #[inline(always)]
    pub(super) fn ring(&mut self) -> Result<()> {
        self.sends.ring(&self.endpoint.machine.qp).map_err(|cause| self.post_failed(cause))
    }

    #[cold]
    pub(super) fn post_failed(&mut self, cause: Error) -> Error {
        self.gate = Gate::CLOSED;
        self.fail(cause);
        self.ended()
    }

    /// Sends a frame that costs no credit, if there is room. Whoever needs it sent tries again.
    pub(super) fn send_control(&mut self, kind: Kind, value: u64, payload: &[u8]) -> bool {
        let space = self.sends.space(Header::LEN + payload.len()).unwrap_or_else(|cause| {
            self.post_failed(cause);
            None
        });
        let Some(space) = space else { return false };
        let header = Header { kind, credits: self.credits.repay(), value };
        self.sends.stage_copy(space, Operation::Send, Some(header.to_bytes()), Span::of(payload));
        self.ring().is_ok()
    }

    /// Posts an empty write, if there is room. It needs no key, no credit and no call by the peer.
    pub(super) fn send_probe(&mut self) {
        if self.sends.has_room(1, 0) && self.ending.may_send() {
            self.sends.stage_direct(Operation::Write(Target { address: 0, rkey: 0 }), Span::EMPTY.gather(0));
            // A failure has ended the connection, which the caller finds next.
            let _ = self.ring();
        }
    }

    /// Frees the window while our own sends are held up, as the peer may be sending before it reads too.
    pub(super) fn keep_receiving(&mut self) {
        let is_held_up = match (self.framed, &self.endpoint.receives) {
            (true, _) => self.sending.wanted > 0 && !self.has_credits(self.sending.wanted),
            (false, Receives::Own { .. }) => self.sends.awaits_completion(),
            (false, _) => false,
        };
        let limit =
            if is_held_up && !self.sending.is_paused { self.endpoint.settings.backlog_limit } else { 0 };
        // Short of memory the pieces stay where they are, which only holds the peer up.
        if let Err(cause) = self.inbox.spill(limit) {
            log::warn!("keeping a backlog: {cause}");
        }
        self.recycle();
    }
}
