//! The sender's half of the protocol: what may be sent, how it is cut, and the header of each frame.

use super::{Credits, Greeting, Header, Kind, Packing, Wire};
use crate::error::{Result, bail};
use crate::memory::{DomainId, Span};

/// What stands before a payload: a header, or on the plain wire nothing.
pub type Prefix = Option<[u8; Header::LEN]>;

pub struct Sender {
    pub credits: Credits,
    is_framed: bool,
    /// The largest payload of a frame, the largest message, and the smaller of the two.
    frame: usize,
    max_message: usize,
    max_whole: usize,
    peer_takes_aborts: bool,
    /// The credits spent when a message was given up, until the peer is told.
    given_up_at: Option<u64>,
}

impl Sender {
    /// A framed one has no credits until it is opened.
    pub fn new(wire: Wire, window: u32, frame: usize) -> Self {
        let (is_framed, mut credits) = (wire == Wire::Framed, Credits::new(window));
        if !is_framed {
            // It never spends any, and leaves a full receiver to RNR retries.
            credits.open(*Greeting::WINDOWS.end());
        }
        Self {
            credits,
            is_framed,
            frame,
            max_message: frame,
            max_whole: frame,
            peer_takes_aborts: false,
            given_up_at: None,
        }
    }

    /// Takes the peer's hello. One that names no domain has no buffer for an abort either.
    pub fn open(&mut self, peer: Greeting, domain: DomainId) {
        self.credits.open(peer.window);
        self.frame = self.frame.min(peer.frame as usize);
        self.max_message = peer.max_message.min(Header::MAX_VALUE).try_into().unwrap_or(usize::MAX);
        self.max_whole = self.frame.min(self.max_message);
        self.peer_takes_aborts = domain != DomainId::default() && Credits::takes_aborts(peer.window);
    }

    #[inline(always)]
    pub fn is_framed(&self) -> bool {
        self.is_framed
    }

    #[inline(always)]
    pub fn prefix_len(&self) -> usize {
        if self.is_framed() { Header::LEN } else { 0 }
    }

    pub fn frame(&self) -> usize {
        self.frame
    }

    pub fn max_message(&self) -> usize {
        self.max_message
    }

    /// The largest message that takes one frame.
    #[inline(always)]
    pub fn max_whole(&self) -> usize {
        self.max_whole
    }

    #[inline]
    pub fn check_size(&self, len: usize) -> Result<()> {
        let limit = self.max_message;
        match self.is_framed() {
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

    #[inline(always)]
    pub fn has_credits(&self, frames: usize) -> bool {
        self.credits.available() as usize >= frames
    }

    /// The payload of a message's next frame, once `sent` bytes have gone.
    #[inline(always)]
    pub fn cut<'a>(&self, message: Span<'a>, sent: usize) -> Span<'a> {
        message.piece(sent, self.frame)
    }

    /// The messages at the start of a list that can share a frame, if several can.
    pub fn pack<'a, M: AsRef<[u8]>>(&self, messages: &'a [M]) -> Option<Packing<'a, M>> {
        let packing = self.is_framed().then(|| Packing::new(messages, self.frame, self.max_message));
        packing.filter(|packing| packing.messages.len() > 1)
    }

    /// Pays for the next frame of a message of `len` bytes, once `sent` have gone.
    #[inline(always)]
    pub fn data(&mut self, len: usize, sent: usize) -> Prefix {
        if sent == 0 { self.paid(Kind::Message, len) } else { self.paid(Kind::More, 0) }
    }

    /// Pays for a frame of `count` packed messages.
    pub fn batch(&mut self, count: usize) -> Prefix {
        self.paid(Kind::Batch, count)
    }

    /// Pays for a write with immediate, which takes a buffer and has no header.
    pub fn notice(&mut self) {
        if self.is_framed() {
            self.credits.spend();
        }
    }

    #[inline(always)]
    fn paid(&mut self, kind: Kind, value: usize) -> Prefix {
        if !self.is_framed() {
            return None;
        }
        self.credits.spend();
        Some(self.header(kind, value as u64))
    }

    /// The header of a frame that is certain to be sent. It returns the credits that are owed.
    #[inline(always)]
    pub fn header(&mut self, kind: Kind, value: u64) -> [u8; Header::LEN] {
        Header { kind, credits: self.credits.repay(), value }.to_bytes()
    }

    /// Counts receive buffers that are posted again, and says whether a credit frame is due.
    #[inline]
    pub fn owe(&mut self, buffers: u32) -> bool {
        if self.is_framed() {
            self.credits.owe(buffers);
        }
        self.credits.is_due(0)
    }

    /// Notes that a message ends after `sent` bytes. The next message makes the receiver drop them.
    ///
    /// More than a window of them has left the receiver's buffers for its memory, and an abort frees
    /// that sooner. The receiver has then also read any earlier abort, so one spare buffer is enough.
    pub fn give_up(&mut self, sent: usize) {
        if self.peer_takes_aborts && sent / self.frame > self.credits.peer_window() as usize {
            self.given_up_at = Some(self.credits.spent());
        }
    }

    /// Whether an abort is to be sent. Once another message has begun, it would drop that one.
    pub fn owes_abort(&self) -> bool {
        self.given_up_at == Some(self.credits.spent())
    }

    pub fn aborted(&mut self) {
        self.given_up_at = None;
    }
}
