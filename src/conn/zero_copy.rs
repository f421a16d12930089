//! Receiving and sending in the library's own buffers.

use std::ops::{Deref, DerefMut};

use super::Conn;
use super::api::NO_MESSAGE;
use crate::error::{Result, ensure};
use crate::memory::Span;
use crate::wait::Timeout;

/// Received messages, in place. Dropping the loan gives their buffers back.
pub struct Loan<'a> {
    conn: &'a Conn,
    messages: Vec<Span>,
}

/// Space for one message, in place. It starts zeroed, and dropping it sends nothing.
pub struct Reservation<'a> {
    conn: &'a Conn,
    space: Span,
    is_sent: bool,
}

impl Conn {
    /// Borrows up to `limit` received messages, each aligned to eight bytes. A connection has one loan at a time.
    pub fn borrow(&self, limit: usize, timeout: Timeout) -> Result<Loan<'_>> {
        let mut messages = Vec::new();
        self.borrow_each(limit, timeout, |message| messages.push(message))?;
        Ok(Loan { conn: self, messages })
    }

    #[inline]
    pub(crate) fn borrow_each(
        &self,
        limit: usize,
        timeout: Timeout,
        mut take: impl FnMut(Span),
    ) -> Result<usize> {
        ensure!(limit > 0, Invalid, "there is no room for a message");
        self.core()?.wait(timeout, NO_MESSAGE, |session| session.try_borrow(limit, &mut take))
    }

    #[inline]
    pub(crate) fn release(&self) -> Result<()> {
        self.core()?.with(|session| session.release())
    }

    /// Waits for room to send a message of up to `len` bytes, at most the buffer size. A connection
    /// has one reservation at a time.
    pub fn reserve(&self, len: usize, timeout: Timeout) -> Result<Reservation<'_>> {
        Ok(Reservation { conn: self, space: self.reserve_space(len, timeout)?, is_sent: false })
    }

    pub(crate) fn reserve_space(&self, len: usize, timeout: Timeout) -> Result<Span> {
        self.core()?.wait_to_send(timeout, |session, _| session.try_reserve(len))
    }

    pub(crate) fn commit(&self, len: usize, timeout: Timeout) -> Result<()> {
        let outcome =
            self.core()?.wait_to_send(timeout, |session, _| Ok(session.try_commit(len)?.then_some(())));
        outcome.inspect_err(|_| drop(self.cancel_reservation()))
    }

    pub(crate) fn cancel_reservation(&self) -> Result<()> {
        self.core()?.with(|session| session.cancel_reservation())
    }
}

impl Loan<'_> {
    /// The messages, in order. There is at least one.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.messages.iter().map(|message| message.view(self))
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let _ = self.conn.release();
    }
}

impl Reservation<'_> {
    /// Sends the first `len` bytes. It waits only if another send has taken the room since.
    pub fn commit(mut self, len: usize, timeout: Timeout) -> Result<()> {
        self.is_sent = true;
        self.conn.commit(len, timeout)
    }
}

impl Deref for Reservation<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.space.view(self)
    }
}

impl DerefMut for Reservation<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        let space = self.space;
        space.view_mut(self)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if !self.is_sent {
            let _ = self.conn.cancel_reservation();
        }
    }
}
