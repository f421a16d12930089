//! The receiver's half of the protocol: what each arrival means.

use std::hint::cold_path;

use super::{Credits, Greeting, Header, Inbox, Kind, Wire};
use crate::error::{Result, bail};
use crate::memory::{DomainId, Received, Span};

pub struct Receiver {
    expects: Expects,
    pub inbox: Inbox,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Expects {
    Frames,
    /// The plain wire's messages, from first to last.
    Messages,
    /// Frames that can hold more than the largest message, so each length must be checked.
    ShortFrames,
    Hello,
    /// After a close, a violation or the connection's end.
    Nothing,
}

/// What is to become of an arrival's buffer.
pub enum Accepted {
    /// It goes to [`Receiver::keep`].
    Data(Header),
    /// The frame cost no credit, so its buffer must be posted before a credit that it brought is spent.
    Control(Option<Control>),
}

/// A frame that concerns the connection as a whole.
pub enum Control {
    Hello(Greeting, DomainId),
    /// The peer has closed, and had received this many paid frames.
    Close(u64),
}

impl Receiver {
    pub fn new(wire: Wire, window: u32, max_message: u64) -> Self {
        let expects = if wire == Wire::Framed { Expects::Hello } else { Expects::Messages };
        Self { expects, inbox: Inbox::new(window, max_message) }
    }

    #[inline]
    pub fn is_framed(&self) -> bool {
        self.expects != Expects::Messages
    }

    /// Begins to take frames of up to `payload` bytes, after the peer's hello.
    pub fn open(&mut self, payload: u32) {
        self.expects = if self.inbox.takes(payload.into()) { Expects::Frames } else { Expects::ShortFrames };
    }

    /// Takes no more frames. The messages that are whole can still be read.
    pub fn close(&mut self) {
        if self.is_framed() {
            self.expects = Expects::Nothing;
        }
        self.inbox.drop_unfinished();
    }

    /// Hands an arrival to a `reader` that has found the inbox empty, if it is one whole message that fits.
    /// That frees its buffer. It may return credits, unless those `are_awaited`. Anything else is left
    /// as it is, for [`accept`](Self::accept).
    #[inline(always)]
    pub fn deliver(
        &mut self,
        bytes: &[u8],
        credits: &mut Credits,
        are_awaited: bool,
        reader: &mut [u8],
    ) -> Option<usize> {
        debug_assert!(self.inbox.is_empty());
        let (header, message) = match self.expects {
            Expects::Frames => bytes.split_first_chunk()?,
            Expects::Messages if bytes.len() <= reader.len() => return Some(self.hand_over(bytes, reader)),
            _ => {
                cold_path();
                return None;
            }
        };
        if message.len() > reader.len() {
            cold_path();
            return None;
        }
        if !credits.expects_frame() {
            cold_path();
            return None;
        }
        if *header != Header::of_whole(message.len()) {
            cold_path();
            let returned = Header::credits_of_whole(*header, message.len())?;
            (!are_awaited && credits.try_regain(returned)).then_some(())?;
        }
        credits.count_frame();
        Some(self.hand_over(message, reader))
    }

    #[inline(always)]
    fn hand_over(&mut self, message: &[u8], reader: &mut [u8]) -> usize {
        self.inbox.freed_credits += 1;
        Span::from(message).copy_to(reader);
        message.len()
    }

    /// Checks an arrival and counts it.
    #[inline(always)]
    pub fn accept(&mut self, bytes: &[u8], credits: &mut Credits) -> Result<Accepted> {
        match self.expects {
            Expects::Frames | Expects::ShortFrames => match Header::split(bytes)?.0 {
                header @ Header { kind: Kind::Message | Kind::More | Kind::Batch, .. } => {
                    credits.take(header.credits, true).map(|()| Accepted::Data(header))
                }
                header => self.accept_control(header, credits).map(Accepted::Control),
            },
            Expects::Messages => {
                Ok(Accepted::Data(Header { kind: Kind::Message, credits: 0, value: bytes.len() as u64 }))
            }
            Expects::Hello => Self::accept_hello(bytes).map(|hello| Accepted::Control(Some(hello))),
            Expects::Nothing => Ok(Accepted::Control(None)),
        }
    }

    /// Queues accepted data. A plain message counts against the window only if the buffers are `own`.
    #[inline]
    pub fn keep(&mut self, header: Header, mut bytes: Received, is_own: bool) -> Result<()> {
        if !self.is_framed() {
            self.inbox.push_whole(bytes, is_own);
            return Ok(());
        }
        bytes.skip(Header::LEN);
        self.inbox.push_frame(header, bytes)
    }

    /// Counts a write with immediate.
    pub fn accept_notice(&self, credits: &mut Credits) -> Result<()> {
        if self.is_framed() { credits.take(0, true) } else { Ok(()) }
    }

    #[inline(never)]
    fn accept_control(&mut self, header: Header, credits: &mut Credits) -> Result<Option<Control>> {
        if header.kind == Kind::Hello {
            bail!(Protocol, "a second hello came");
        }
        credits.take(header.credits, false)?;
        if header.kind == Kind::Close {
            self.close();
            return Ok(Some(Control::Close(header.value)));
        }
        if header.value == Header::ABORT {
            self.inbox.drop_unfinished();
        }
        Ok(None)
    }

    #[cold]
    fn accept_hello(frame: &[u8]) -> Result<Control> {
        Ok(Control::Hello(Greeting::parse(frame)?, DomainId(Header::split(frame)?.0.value)))
    }
}
