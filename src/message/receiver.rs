//! The receiver's half of the protocol: what each arrival means.

use super::{Credits, Greeting, Header, Inbox, Kind};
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
    Hello,
    /// After a close, a violation or the connection's end.
    Nothing,
}

/// What is to become of an arrival's buffer.
pub enum Accepted {
    /// A message of this length has gone to the waiting reader. The buffer is free.
    Delivered(usize),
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
    pub fn new(is_framed: bool, window: u32, max_message: u64) -> Self {
        let (expects, limit) =
            if is_framed { (Expects::Hello, max_message) } else { (Expects::Messages, u64::MAX) };
        Self { expects, inbox: Inbox::new(window, limit) }
    }

    #[inline]
    pub fn is_framed(&self) -> bool {
        self.expects != Expects::Messages
    }

    /// Begins to take frames, after the peer's hello.
    pub fn open(&mut self) {
        self.expects = Expects::Frames;
    }

    /// Takes no more frames. The messages that are whole can still be read.
    pub fn close(&mut self) {
        if self.is_framed() {
            self.expects = Expects::Nothing;
        }
        self.inbox.drop_unfinished();
    }

    /// Checks an arrival and counts it. A whole message that is next in line goes straight to `reader`.
    #[inline(always)]
    pub fn accept(
        &mut self,
        bytes: &[u8],
        credits: &mut Credits,
        reader: Option<&mut [u8]>,
    ) -> Result<Accepted> {
        let (header, payload) = if self.expects == Expects::Frames {
            let (header, payload) = Header::split(bytes)?;
            if !matches!(header.kind, Kind::Message | Kind::More | Kind::Batch) {
                return self.accept_control(header, credits).map(Accepted::Control);
            }
            credits.take(header.credits, true)?;
            (header, payload)
        } else if self.expects == Expects::Messages {
            (Header { kind: Kind::Message, credits: 0, value: bytes.len() as u64 }, bytes)
        } else {
            return self.accept_hello(bytes).map(Accepted::Control);
        };
        let is_whole = header.kind == Kind::Message && header.value == payload.len() as u64;
        match reader {
            Some(buffer)
                if is_whole && payload.len() <= buffer.len() && self.inbox.lets_pass(header.value) =>
            {
                Span::from(payload).copy_to(buffer);
                self.inbox.freed_credits += 1;
                Ok(Accepted::Delivered(payload.len()))
            }
            _ => Ok(Accepted::Data(header)),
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
    fn accept_hello(&self, frame: &[u8]) -> Result<Option<Control>> {
        if self.expects != Expects::Hello {
            return Ok(None);
        }
        let greeting = Greeting::parse(frame)?;
        Ok(Some(Control::Hello(greeting, DomainId(Header::split(frame)?.0.value))))
    }
}
