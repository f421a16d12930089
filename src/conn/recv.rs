//! Hands received messages to the program.

use super::session::{Session, Stage};
use crate::error::{Result, bail, ensure};
use crate::memory::Span;
use crate::message::Reader;
use crate::qp::Receives;

impl Session {
    #[inline(always)]
    pub(super) fn try_recv(
        &mut self,
        buffer: &mut [u8],
        reader: &mut Reader,
        can_wait: bool,
    ) -> Result<Option<usize>> {
        loop {
            let outcome = self.inbox.read(buffer, reader, can_wait);
            if self.inbox.take_awaited_turn() {
                self.signal().notify();
            }
            if let Some(len) = outcome? {
                self.count_received(1, len);
                self.recycle();
                return Ok(Some(len));
            }
            if !(reader.has_turn() && self.inbox.can_continue()) {
                return self.nothing_yet();
            }
            self.recycle();
        }
    }

    pub(super) fn try_peek(&mut self) -> Result<Option<usize>> {
        self.inbox.peek().map_or_else(|| self.nothing_yet(), |len| Ok(Some(len)))
    }

    #[inline]
    pub(super) fn try_borrow(&mut self, limit: usize, mut take: impl FnMut(Span)) -> Result<Option<usize>> {
        ensure!(!self.inbox.has_loan(), Invalid, "messages are borrowed already; release them first");
        let mut bytes = 0;
        let count = self.inbox.lend(limit, |message| {
            bytes += message.len();
            take(message);
        })?;
        self.count_received(count, bytes);
        if count == 0 { self.nothing_yet() } else { Ok(Some(count)) }
    }

    #[inline]
    pub(super) fn release(&mut self) {
        self.inbox.release();
        if !self.inbox.freed_slots.is_empty() || self.inbox.freed_credits > 0 {
            self.recycle();
        }
    }

    /// Ends the turn of a reader that returns without its message.
    pub(super) fn stop_reading(&mut self, buffer: &[u8], reader: &mut Reader) {
        if let Err(cause) = self.inbox.stop_reading(buffer, reader) {
            self.ending.takes_frames = false;
            self.fail(cause.during("keeping part of a message"));
        }
        self.signal().notify();
    }

    #[inline(always)]
    pub(super) fn count_received(&mut self, messages: usize, bytes: usize) {
        self.counters.messages_received += messages as u64;
        self.counters.bytes_received += bytes as u64;
    }

    /// Keeps a message that spans frames coming.
    #[inline(always)]
    pub(super) fn gather(&mut self) -> Result<()> {
        if self.inbox.is_arriving() {
            self.inbox.collect(&self.credits)?;
            self.limit_gathering();
            self.recycle();
        }
        Ok(())
    }

    /// Says to wait, or why nothing will come.
    #[inline(always)]
    fn nothing_yet<T>(&mut self) -> Result<Option<T>> {
        self.gather()?;
        if self.end.is_some()
            || self.stage == Stage::Closing
            || matches!(self.endpoint.receives, Receives::None)
        {
            self.check_receivable()?;
        }
        Ok(None)
    }

    #[cold]
    fn check_receivable(&self) -> Result<()> {
        self.is_established()?;
        match self.endpoint.receives {
            // Another thread is reading, and what is left is for whoever comes next.
            _ if self.inbox.has_message() => Ok(()),
            Receives::None => bail!(NotSupported, "XRC is one-way: the connector only sends"),
            _ => Err(self.ended()),
        }
    }
}
