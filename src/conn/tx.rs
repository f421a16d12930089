//! Messages out: whose turn it is, who waits for room, and the WQEs for the [`Sender`]'s frames.

use std::hint::cold_path;
use std::ptr::NonNull;
use std::sync::Arc;

use super::sq::{SendQueue, Space, Wqes};
use super::work::Tally;
use crate::error::{ErrorKind, Result, bail, ensure};
use crate::memory::{Bounce, Span};
use crate::message::{Header, Kind, Prefix, Sender};
use crate::qp::Endpoint;
use crate::verbs::{Operation, QpKind};
use crate::wait::Signal;

pub struct Tx {
    pub sender: Sender,
    turn: Turn,
    /// Shorter messages take one frame, which goes inline in one piece.
    small_below: u8,
    /// `small_below` while the turn is free, and else zero, so that a send tests both with one comparison.
    ready_below: u8,
    /// Whether another call must hear of the turn's end.
    is_awaited: bool,
    /// The frames that a blocked send needs room for, or zero.
    wanted: usize,
    /// The frames that a send timed out waiting for. A poller reports the connection writable once they fit.
    promised: usize,
    reserved: Option<(Bounce, usize)>,
    /// The send queue's position after the last WQE that takes one of the peer's buffers for the program.
    data_until: u64,
    pub sent: Tally,
    pub stalls: u64,
    signal: Arc<Signal>,
}

/// The right to start a message.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Free,
    /// A call has a message of several frames under way, and no other message may come between them.
    Taken,
    /// An XRC acceptor has no send queue.
    Never,
}

impl Tx {
    pub fn new(endpoint: &Endpoint, sq: &SendQueue) -> Self {
        let mut tx = Self {
            sender: Sender::new(endpoint.settings.wire, endpoint.window, endpoint.payload as usize),
            turn: if endpoint.machine.qp.kind == QpKind::XrcReceiver { Turn::Never } else { Turn::Free },
            small_below: 0,
            ready_below: 0,
            is_awaited: false,
            wanted: 0,
            promised: 0,
            reserved: None,
            data_until: 0,
            sent: Tally::default(),
            stalls: 0,
            signal: endpoint.alerts.signal.clone(),
        };
        tx.fit(sq);
        tx
    }

    /// Works out which messages are small. A peer's hello may change that.
    pub fn fit(&mut self, sq: &SendQueue) {
        let inline_below = (sq.inline() + 1).saturating_sub(self.sender.prefix_len());
        self.small_below = inline_below.min(self.sender.max_whole() + 1).try_into().unwrap_or(u8::MAX);
        self.set_turn(self.turn);
    }

    fn set_turn(&mut self, turn: Turn) {
        (self.turn, self.ready_below) = (turn, if turn == Turn::Free { self.small_below } else { 0 });
    }

    /// Posts a message that is small and need not wait, and says whether it was. This skips the cutting and the
    /// search for space of [`send_frames`](Self::send_frames).
    #[inline(always)]
    pub fn send_inline(&mut self, sq: &mut SendQueue, message: Span<'_>) -> Result<bool> {
        if message.len() >= self.ready_below.into() {
            cold_path();
            return Ok(false);
        }
        if !(self.sender.has_credits(1) && sq.admits(Operation::Send)) {
            cold_path();
            return Ok(false);
        }
        sq.post(
            #[inline(always)]
            |wqes| self.push_into(wqes, Space::Inline, message, message.len(), 0),
        )?;
        Ok(true)
    }

    #[inline(always)]
    pub fn check_possible(&self) -> Result<()> {
        ensure!(self.turn != Turn::Never, NotSupported, "XRC is one-way: the acceptor only receives");
        Ok(())
    }

    /// Whether a new message may start.
    #[inline(always)]
    pub fn is_free(&self) -> bool {
        self.turn == Turn::Free
    }

    /// Notes that a call waits for those before it.
    pub fn await_turn(&mut self) {
        (self.is_awaited, self.wanted) = (true, self.wanted.max(1));
    }

    /// Lets others send, after a message of which `unfinished` bytes will have no sequel.
    pub fn end_turn(&mut self, unfinished: usize) {
        self.set_turn(Turn::Free);
        self.sender.give_up(unfinished);
        if std::mem::take(&mut self.is_awaited) {
            self.signal.notify();
        }
    }

    /// Notes that a send has to wait. Returns false, for "not sent".
    #[cold]
    #[inline]
    pub fn stall(&mut self) -> bool {
        self.stalls += u64::from(self.wanted == 0);
        self.wanted = 1;
        false
    }

    #[inline(always)]
    pub fn is_stalled(&self) -> bool {
        self.wanted > 0
    }

    /// Whether sends may be waiting for the peer to read. On the plain wire only RNR retries would show it.
    pub fn is_held_up(&self, sq: &SendQueue) -> bool {
        if self.sender.is_framed() { !self.sender.has_credits(self.wanted) } else { sq.awaits_completion() }
    }

    /// Notes that a send has given up for want of room.
    pub fn promise_writable(&mut self) {
        self.promised = self.wanted.max(1);
    }

    pub fn has_promised(&self) -> bool {
        self.promised > 0
    }

    /// Whether the room that a send gave up on is there. It says so once.
    pub fn take_writable(&mut self, sq: &SendQueue, has_turn: bool) -> bool {
        let is_there = has_turn && self.has_room(sq, self.promised);
        (self.wanted, self.promised) =
            if is_there { (0, 0) } else { (self.wanted.max(self.promised), self.promised) };
        is_there
    }

    fn has_room(&self, sq: &SendQueue, frames: usize) -> bool {
        self.sender.has_credits(frames) && sq.has_room(frames, self.sender.frame() + self.sender.prefix_len())
    }

    pub fn data_until(&self) -> u64 {
        self.data_until
    }

    /// Adds the frame that carries `piece` of a message of `len` bytes, of which `sent` have gone, if there is room.
    #[inline(always)]
    fn push_frame<'a>(
        &mut self,
        wqes: &mut Wqes<'_, 'a>,
        piece: Span<'a>,
        len: usize,
        sent: usize,
    ) -> Result<bool> {
        if !self.sender.has_credits(1) {
            return Ok(self.stall());
        }
        let Some(space) = wqes.sq().space(self.sender.prefix_len() + piece.len())? else {
            return Ok(self.stall());
        };
        self.push_into(wqes, space, piece, len, sent).map(|()| true)
    }

    #[inline(always)]
    fn push_into<'a>(
        &mut self,
        wqes: &mut Wqes<'_, 'a>,
        space: Space,
        piece: Span<'a>,
        len: usize,
        sent: usize,
    ) -> Result<()> {
        if sent + piece.len() == len {
            self.sent.add(1, len);
        }
        self.note_data(wqes);
        let prefix = self.sender.data(len, sent);
        wqes.push_copy(space, Operation::Send, prefix, piece)
    }

    /// Adds a message's frames from `sent` on, and says whether that was all. Each but the last is posted
    /// as soon as it is copied. If the message `is_posted_work`, each doorbell asks for a completion.
    pub fn push_frames<'a>(
        &mut self,
        wqes: &mut Wqes<'_, 'a>,
        message: Span<'a>,
        sent: &mut usize,
        is_posted_work: bool,
    ) -> Result<bool> {
        loop {
            let piece = self.sender.cut(message, *sent);
            if !self.push_frame(wqes, piece, message.len(), *sent)? {
                return Ok(false);
            }
            *sent += piece.len();
            if is_posted_work {
                wqes.signal();
            }
            if *sent == message.len() {
                return Ok(true);
            }
            wqes.ring()?;
        }
    }

    /// Posts as much of a message as there is room for, and says whether that was all. Unless
    /// the call `can_wait`, it posts all or nothing. Once any is `sent`, the call has the turn, and must end it.
    pub fn send_frames(
        &mut self,
        sq: &mut SendQueue,
        message: Span<'_>,
        sent: &mut usize,
        can_wait: bool,
    ) -> Result<bool> {
        let (len, frame) = (message.len(), self.sender.frame());
        if len <= self.sender.max_whole() {
            return sq.post(|wqes| self.push_frame(wqes, message, len, 0));
        }
        self.sender.check_size(len)?;
        if !can_wait && *sent == 0 {
            let frames = len.div_ceil(frame);
            let most = sq.assured(frame + Header::LEN).min(self.sender.credits.assured() as usize);
            ensure!(
                frames <= most,
                MessageSize,
                "{len} bytes can never go at once, as the window takes {}; give a timeout, or post the message",
                most * frame
            );
            if !self.has_room(sq, frames) {
                self.wanted = frames;
                return Ok(false);
            }
        }
        let outcome = sq.post(|wqes| self.push_frames(wqes, message, sent, false));
        if *sent > 0 {
            self.set_turn(Turn::Taken);
        }
        outcome
    }

    /// Posts the first messages that each take one frame, packed or behind one doorbell. Returns how many.
    pub fn send_several<M: AsRef<[u8]>>(&mut self, sq: &mut SendQueue, messages: &[M]) -> Result<usize> {
        if !self.sender.has_credits(1) {
            return Ok(self.stall().into());
        }
        if let Some(packing) = self.sender.pack(messages) {
            let Some(mut buffer) = sq.bounce()? else { return Ok(self.stall().into()) };
            packing.write(&mut buffer.bytes_mut()[Header::LEN..]);
            let prefix = self.sender.batch(packing.messages.len());
            self.send_built(sq, buffer, prefix, packing.len)?;
            self.sent.add(packing.messages.len(), packing.bytes);
            return Ok(packing.messages.len());
        }
        // The first message is too long to be packed, but the framed wire may pack those after it, so it goes alone.
        let (most, mut count) = (if self.sender.is_framed() { 1 } else { messages.len() }, 0);
        let outcome = sq.post(|wqes| {
            for message in messages[..most].iter().map(|message| Span::from(message.as_ref())) {
                if message.len() > self.sender.max_whole()
                    || !self.push_frame(wqes, message, message.len(), 0)?
                {
                    break;
                }
                count += 1;
            }
            Ok(())
        });
        if count > 0 && !sq.has_failed() { Ok(count) } else { outcome.map(|()| 0) }
    }

    pub fn check_unreserved(&self) -> Result<()> {
        ensure!(self.reserved.is_none(), Invalid, "space is reserved already; commit or cancel it first");
        Ok(())
    }

    /// Sets aside zeroed space for a message, once there is room to send it. It lasts until the commit or the cancel.
    pub fn reserve(&mut self, sq: &SendQueue, len: usize) -> Result<Option<NonNull<[u8]>>> {
        let most = self.sender.max_whole();
        ensure!(len <= most, MessageSize, "{len} bytes cannot be reserved, as a buffer takes {most}");
        let buffer = if self.sender.has_credits(1) { sq.bounce()? } else { None };
        let Some(buffer) = buffer else {
            self.stall();
            return Ok(None);
        };
        let space = &mut self.reserved.insert((buffer, len)).0.bytes_mut()[Header::LEN..][..len];
        // The pool serves other peers too, and what the program leaves unwritten must not be theirs.
        space.fill(0);
        Ok(Some(space.into()))
    }

    pub fn check_reserved(&self, len: usize) -> Result<()> {
        let Some((_, reserved)) = self.reserved else { bail!(Invalid, "no space is reserved") };
        ensure!(len <= reserved, Invalid, "{len} bytes cannot be committed, as {reserved} were reserved");
        Ok(())
    }

    /// Sends the first `len` bytes of the reserved space, if there is room.
    pub fn commit(&mut self, sq: &mut SendQueue, len: usize) -> Result<bool> {
        let has_room = self.sender.has_credits(1) && sq.admits(Operation::Send);
        let Some((buffer, _)) = self.reserved.take_if(|_| has_room) else { return Ok(self.stall()) };
        let prefix = self.sender.data(len, 0);
        self.send_built(sq, buffer, prefix, len)?;
        self.sent.add(1, len);
        Ok(true)
    }

    pub fn cancel_reservation(&mut self, sq: &SendQueue) {
        if let Some((buffer, _)) = self.reserved.take() {
            sq.give_back(buffer);
        }
    }

    /// Posts a frame whose payload has been built in `buffer`. Inline spares the device a fetch even here.
    fn send_built(&mut self, sq: &mut SendQueue, buffer: Bounce, prefix: Prefix, len: usize) -> Result<()> {
        if self.sender.prefix_len() + len > sq.inline() {
            return sq.post(|wqes| {
                self.note_data(wqes);
                wqes.push_built(buffer, Operation::Send, prefix, len)
            });
        }
        let outcome = sq.post(|wqes| {
            self.note_data(wqes);
            wqes.push_copy(Space::Inline, Operation::Send, prefix, buffer.span().part(Header::LEN, len))
        });
        sq.give_back(buffer);
        outcome
    }

    /// Accounts for the write with immediate that is added next.
    pub fn note_notice(&mut self, wqes: &mut Wqes<'_, '_>) {
        self.sender.notice();
        self.note_data(wqes);
    }

    /// Accounts for the WQE that is added next.
    #[inline(always)]
    fn note_data(&mut self, wqes: &mut Wqes<'_, '_>) {
        (self.data_until, self.wanted) = (wqes.sq().posted() + 1, 0);
        // A flush needs a completion to wait for, and only a framed connection can post a probe to get one.
        if !self.sender.is_framed() {
            wqes.signal();
        }
    }

    /// Sends a frame that costs no credit, if there is room. Whoever needs it sent tries again.
    /// A hello and a close ask for their completions. A failure ends the connection.
    pub fn send_control(
        &mut self,
        sq: &mut SendQueue,
        kind: Kind,
        value: u64,
        payload: &[u8],
    ) -> Result<bool> {
        let space = if sq.is_sealed() { Ok(None) } else { sq.space(Header::LEN + payload.len()) };
        let Some(space) = space.map_err(|cause| cause.into_kind(ErrorKind::Lost))? else { return Ok(false) };
        let header = self.sender.header(kind, value);
        sq.post(|wqes| {
            wqes.push_copy(space, Operation::Send, Some(header), payload.into())?;
            if kind != Kind::Credit {
                wqes.signal();
            }
            Ok(true)
        })
    }

    /// Tells the peer of a message that was given up, if that is owed and there is room.
    pub fn send_abort(&mut self, sq: &mut SendQueue) -> Result<()> {
        if self.sender.owes_abort() && self.send_control(sq, Kind::Credit, Header::ABORT, &[])? {
            self.sender.aborted();
        }
        Ok(())
    }
}
