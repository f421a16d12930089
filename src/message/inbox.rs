//! Messages between their arrival and the program's call for them.
//!
//! Payloads wait in their receive buffers, so a message is copied once. They move out only
//! when holding the buffers would stall the peer for good. Nothing is allocated on a peer's word:
//! a message's length is reported only once all of it is here.

use std::collections::VecDeque;

use super::batch::Cursor;
use super::{Credits, Greeting, Header, Kind};
use crate::error::{Result, bail, ensure};
use crate::memory::{Overflow, Received, Slot, Span};

/// The payload of one frame.
struct Piece {
    bytes: Received,
    shape: Shape,
    /// Whether it still counts against the peer's window.
    charged: bool,
}

#[derive(Clone, Copy)]
enum Shape {
    /// Starts a message of this length.
    Start(usize),
    More,
    Batch(Cursor),
}

/// One call's progress through a message that spans frames.
#[derive(Default)]
pub struct Reader {
    has_turn: bool,
    /// Parts of its message that it owns and has yet to copy, each with its offset.
    #[expect(clippy::box_collection, reason = "every receive has a reader, and few have any")]
    uncopied: Option<Box<Vec<(usize, Received)>>>,
}

impl Reader {
    /// Whether the call must [`Inbox::stop_reading`] before it returns without a message.
    #[inline]
    pub fn has_turn(&self) -> bool {
        self.has_turn
    }

    /// Completes the message that [`Inbox::read`] has returned. It may be gigabytes, and needs no lock.
    #[inline(always)]
    pub fn finish(self, buffer: &mut [u8]) {
        #[cold]
        fn copy(parts: Vec<(usize, Received)>, buffer: &mut [u8]) {
            for (offset, bytes) in parts {
                buffer[offset..][..bytes.len()].copy_from_slice(&bytes);
            }
        }
        if let Some(parts) = self.uncopied {
            copy(*parts, buffer);
        }
    }
}

pub struct Inbox {
    pieces: VecDeque<Piece>,
    /// How many pieces, from the front, belong to whole messages.
    settled: usize,
    /// How many, from the back, [`spill`](Self::spill) has yet to look at.
    unspilled: usize,
    /// The bytes that the last message still lacks.
    missing: usize,
    /// Whether the unfinished message has outlasted a reader. It is then collected here, so that
    /// repeated timeouts do not copy it back and forth.
    collecting: bool,
    /// The length of the message being read, and how much of it is in the reader's buffer.
    reading: Option<(usize, usize)>,
    has_reader: bool,
    /// Whether another call has been turned away by the reader, and must hear of its end.
    reader_is_awaited: bool,
    /// Pieces that the program has borrowed; a batch at the front may be borrowed in part.
    lent: Vec<Piece>,
    front_is_lent: bool,
    charged: u32,
    backlog: usize,
    overflow: Overflow,
    window: u32,
    max_message: u64,
    /// The buffers and credits that are free again, for the connection to take.
    pub freed_slots: Vec<Slot>,
    pub freed_credits: u32,
}

impl Inbox {
    pub fn new(window: u32, max_message: u64) -> Self {
        Self {
            pieces: VecDeque::new(),
            settled: 0,
            unspilled: 0,
            missing: 0,
            collecting: false,
            reading: None,
            has_reader: false,
            reader_is_awaited: false,
            lent: Vec::new(),
            front_is_lent: false,
            charged: 0,
            backlog: 0,
            overflow: Overflow::default(),
            window,
            max_message,
            freed_slots: Vec::new(),
            freed_credits: 0,
        }
    }

    /// Whether nothing is here, and nothing is half read.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        (self.pieces.len() | usize::from(self.has_reader)) == 0
    }

    /// Whether a framed message may be this long.
    #[inline(always)]
    pub(super) fn takes(&self, len: u64) -> bool {
        len <= self.max_message
    }

    /// Whether a whole message is waiting.
    #[inline]
    pub fn has_message(&self) -> bool {
        self.settled > 0
    }

    /// Whether a message has begun and not ended.
    #[inline]
    pub fn is_arriving(&self) -> bool {
        self.missing > 0
    }

    /// The memory held by pieces that the window does not bound.
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// Adds a plain message.
    #[inline]
    pub(super) fn push_whole(&mut self, bytes: Received, charged: bool) {
        self.push(Piece { shape: Shape::Start(bytes.len()), bytes, charged });
        self.settled = self.pieces.len();
    }

    /// Adds the payload of a data frame.
    #[inline]
    pub(super) fn push_frame(&mut self, header: Header, bytes: Received) -> Result<()> {
        match self.admit(header, &bytes) {
            Ok(shape) => self.push(Piece { bytes, shape, charged: true }),
            Err(violation) => {
                self.discard(bytes);
                return Err(violation);
            }
        }
        if self.missing == 0 {
            (self.settled, self.collecting) = (self.pieces.len(), false);
        }
        Ok(())
    }

    #[inline]
    fn admit(&mut self, header: Header, payload: &[u8]) -> Result<Shape> {
        if header.kind != Kind::More && self.missing > 0 {
            self.drop_unfinished();
        }
        let (shape, expected) = match header.kind {
            Kind::Batch => return Cursor::new(payload, header.value, self.max_message).map(Shape::Batch),
            Kind::More if self.missing > 0 => (Shape::More, self.missing),
            Kind::Message if self.takes(header.value) => {
                (Shape::Start(header.value as usize), header.value as usize)
            }
            Kind::Message => bail!(Protocol, "a message is above the limit that was announced"),
            _ => bail!(Protocol, "a frame continues no message"),
        };
        ensure!(payload.len() <= expected, Protocol, "a frame is longer than its message");
        // Each piece then brings its message nearer to the end, which bounds what pieces cost.
        ensure!(
            payload.len() >= expected.min(Greeting::SMALLEST_FRAME as usize),
            Protocol,
            "a message is cut too fine"
        );
        self.missing = expected - payload.len();
        Ok(shape)
    }

    #[inline]
    fn push(&mut self, piece: Piece) {
        if piece.charged {
            self.charged += 1;
            self.unspilled += 1;
        } else {
            self.backlog += piece.cost();
        }
        self.pieces.push_back(piece);
    }

    /// Frees a buffer that holds nothing for the program.
    pub fn discard(&mut self, bytes: Received) {
        self.freed_slots.extend(bytes.into_slot());
    }

    /// Drops a message that its sender has given up, or can no longer finish.
    #[cold]
    pub fn drop_unfinished(&mut self) {
        while self.pieces.len() > self.settled
            && let Some(piece) = self.pieces.pop_back()
        {
            self.unspilled = self.unspilled.saturating_sub(1);
            self.free(piece);
        }
        if self.settled == 0 {
            self.reading = None;
        }
        (self.missing, self.collecting) = (0, false);
    }

    /// Frees everything.
    pub fn clear(&mut self) {
        self.release();
        self.drop_all();
    }

    /// Ends the turn of a reader that will not come back. What follows its message goes too, to leave no gap.
    pub fn drop_reader(&mut self) {
        if std::mem::take(&mut self.has_reader) && self.reading.is_some() {
            self.drop_all();
        }
    }

    /// Frees all that is not on loan.
    fn drop_all(&mut self) {
        self.settled = 0;
        self.drop_unfinished();
    }

    /// The length of the next message, once it is whole.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<usize> {
        self.reader_is_awaited |= self.has_reader;
        let front = self.pieces.front().filter(|_| self.settled > 0 && !self.has_reader)?;
        Some(match front.shape {
            Shape::Start(len) => len,
            Shape::Batch(cursor) => cursor.peek(&front.bytes).len(),
            Shape::More => unreachable!("only a reader leaves a message without its start"),
        })
    }

    /// Copies out the next message and returns its length, or `None` if it is not all here yet.
    /// A reader that `can_wait` takes the pieces as they come, and must then go on with one buffer.
    /// What had left the receive buffers is copied by [`Reader::finish`].
    #[inline(always)]
    pub fn read(&mut self, buffer: &mut [u8], reader: &mut Reader, can_wait: bool) -> Result<Option<usize>> {
        let Some(front) = self.pieces.front() else { return Ok(None) };
        match front.whole_message() {
            Some(message) if !self.has_reader && message.len() <= buffer.len() => {
                let len = message.len();
                Span::from(message).copy_to(buffer);
                if let Some(piece) = self.advance(len) {
                    self.retire(piece);
                }
                Ok(Some(len))
            }
            _ => self.read_in_pieces(buffer, reader, can_wait),
        }
    }

    #[inline(never)]
    fn read_in_pieces(
        &mut self,
        buffer: &mut [u8],
        reader: &mut Reader,
        can_wait: bool,
    ) -> Result<Option<usize>> {
        if self.has_reader && !reader.has_turn {
            self.reader_is_awaited = true;
            return Ok(None);
        }
        if self.reading.is_none() {
            (self.has_reader, reader.has_turn) = (false, false);
            let streams = can_wait && !self.collecting;
            let len = match self.pieces[0].shape {
                Shape::Start(len) if streams && len <= buffer.len() => len,
                _ => match self.peek() {
                    Some(len) => len,
                    None => return Ok(None),
                },
            };
            let room = buffer.len();
            ensure!(
                len <= room,
                MessageSize,
                "the next message has {len} bytes and the buffer {room}; it stays queued"
            );
            if self.pieces[0].whole_message().is_some() {
                return self.read(buffer, reader, can_wait);
            }
            (self.reading, self.has_reader, reader.has_turn) = (Some((len, 0)), true, true);
        }
        // A message that is whole is never taken back, so parts of it can be left for later.
        let is_whole = self.has_message();
        while let Some((len, filled)) = self.reading
            && let Some(piece) = self.pop()
        {
            let end = filled + piece.bytes.len();
            if is_whole && !piece.charged {
                self.uncount(&piece);
                reader.uncopied.get_or_insert_default().push((filled, piece.bytes));
            } else {
                buffer[filled..end].copy_from_slice(&piece.bytes);
                self.free(piece);
            }
            if end == len {
                (self.reading, self.has_reader, reader.has_turn) = (None, false, false);
                return Ok(Some(len));
            }
            self.reading = Some((len, end));
            // The sender can go on while the rest is copied, if it gets its credits now.
            if can_wait && reader.uncopied.is_none() && self.freed_credits >= Credits::threshold(self.window)
            {
                break;
            }
        }
        Ok(None)
    }

    /// Whether a turn has ended for which another call waits. It says so once.
    #[inline(always)]
    pub fn take_awaited_turn(&mut self) -> bool {
        !self.has_reader && std::mem::take(&mut self.reader_is_awaited)
    }

    /// Whether the reader that has the turn has pieces to copy.
    #[inline]
    pub fn can_continue(&self) -> bool {
        self.reading.is_some() && !self.pieces.is_empty()
    }

    /// Ends a reader's turn, and takes back what it has in `buffer`.
    #[cold]
    pub fn stop_reading(&mut self, buffer: &[u8], reader: &mut Reader) -> Result<()> {
        (self.has_reader, reader.has_turn) = (false, false);
        let Some((len, filled)) = self.reading.take() else { return Ok(()) };
        let bytes = self.overflow.copy(&buffer[..filled], self.backlog).inspect_err(|_| self.drop_all())?;
        let piece = Piece { bytes, shape: Shape::Start(len), charged: false };
        self.backlog += piece.cost();
        self.pieces.push_front(piece);
        if self.settled > 0 {
            self.settled += 1;
        } else {
            self.collecting = true;
        }
        Ok(())
    }

    /// Lends out up to `limit` whole messages, which stay in place until [`release`](Self::release).
    pub fn lend(&mut self, limit: usize, mut take: impl FnMut(&[u8])) -> Result<usize> {
        // Half the window stays in circulation, so a loan cannot stall the peer for good.
        let most_pieces = (self.window - Credits::threshold(self.window)) as usize;
        let mut count = 0;
        while count < limit && self.lent.len() < most_pieces {
            let Some(len) = self.peek() else { break };
            let Piece { bytes, shape, .. } = &mut self.pieces[0];
            let (taken, is_used_up) = match shape {
                Shape::Batch(cursor) => cursor.take(bytes, limit - count, &mut take),
                _ if len == bytes.len() => {
                    take(bytes);
                    (1, true)
                }
                _ if count > 0 => break,
                _ => {
                    self.join(len)?;
                    continue;
                }
            };
            (count, self.front_is_lent) = (count + taken, !is_used_up);
            if is_used_up && let Some(piece) = self.pop() {
                self.lent.push(piece);
            }
        }
        Ok(count)
    }

    #[inline]
    pub fn has_loan(&self) -> bool {
        self.front_is_lent || !self.lent.is_empty()
    }

    /// Ends the loan.
    pub fn release(&mut self) {
        self.front_is_lent = false;
        while let Some(piece) = self.lent.pop() {
            self.free(piece);
        }
    }

    /// Makes one piece of the whole message at the front.
    #[cold]
    fn join(&mut self, len: usize) -> Result<()> {
        let mut whole = Vec::new();
        whole.try_reserve_exact(len)?;
        while whole.len() < len
            && let Some(piece) = self.pop()
        {
            whole.extend_from_slice(&piece.bytes);
            self.free(piece);
        }
        let piece = Piece { bytes: whole.into(), shape: Shape::Start(len), charged: false };
        self.backlog += piece.cost();
        self.pieces.push_front(piece);
        self.settled += 1;
        Ok(())
    }

    /// Lets an unfinished message that nobody is reading go on arriving. It stays in its buffers
    /// only while the sender keeps the credits that it is assured of.
    #[inline]
    pub fn collect(&mut self, credits: &Credits) -> Result<()> {
        if self.settled == 0 && !self.has_reader && credits.is_due(self.charged + self.freed_credits) {
            self.spill(usize::MAX)?;
        }
        Ok(())
    }

    /// Moves pieces out of the window while the backlog is below `limit`.
    #[cold]
    pub fn spill(&mut self, limit: usize) -> Result<()> {
        self.unspilled = self.unspilled.min(self.pieces.len());
        while self.unspilled > 0 && self.backlog < limit {
            let index = self.pieces.len() - self.unspilled;
            let piece = &mut self.pieces[index];
            if piece.charged && !(index == 0 && self.front_is_lent) {
                if piece.bytes.has_slot() {
                    let copy = self.overflow.copy(&piece.bytes, self.backlog)?;
                    self.freed_slots.extend(std::mem::replace(&mut piece.bytes, copy).into_slot());
                }
                piece.charged = false;
                self.backlog += piece.cost();
                self.charged -= 1;
                self.freed_credits += 1;
            }
            self.unspilled -= 1;
        }
        Ok(())
    }

    /// Steps over the whole message of `len` bytes in the front piece, and takes the piece if that empties it.
    #[inline(always)]
    fn advance(&mut self, len: usize) -> Option<Piece> {
        if let Shape::Batch(cursor) = &mut self.pieces.front_mut()?.shape
            && !cursor.advance(len)
        {
            return None;
        }
        self.pop()
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<Piece> {
        self.settled = self.settled.saturating_sub(1);
        self.pieces.pop_front()
    }

    /// Frees the piece that was at the front, unless part of it is on loan.
    #[inline(always)]
    fn retire(&mut self, piece: Piece) {
        if std::mem::take(&mut self.front_is_lent) { self.lent.push(piece) } else { self.free(piece) }
    }

    #[inline(always)]
    fn free(&mut self, piece: Piece) {
        self.uncount(&piece);
        if let Some(slot) = piece.bytes.into_slot() {
            self.freed_slots.push(slot);
        }
    }

    #[inline(always)]
    fn uncount(&mut self, piece: &Piece) {
        if piece.charged {
            self.charged -= 1;
            self.freed_credits += 1;
        } else {
            self.backlog -= piece.cost();
            shrink_drained(&mut self.pieces);
        }
    }
}

/// Gives back the room of a queue that a burst has grown and that has drained.
#[inline(always)]
pub fn shrink_drained<T>(queue: &mut VecDeque<T>) {
    const KEPT: usize = 1024;
    if queue.capacity() > 2 * KEPT && queue.len() < queue.capacity() / 16 {
        queue.shrink_to(KEPT.max(2 * queue.len()));
    }
}

impl Piece {
    /// The next message, if all of it is in this piece.
    #[inline(always)]
    fn whole_message(&self) -> Option<&[u8]> {
        match self.shape {
            Shape::Start(len) if len == self.bytes.len() => Some(&self.bytes),
            Shape::Batch(cursor) => Some(cursor.peek(&self.bytes)),
            _ => None,
        }
    }

    fn cost(&self) -> usize {
        self.bytes.len() + size_of::<Self>()
    }
}
