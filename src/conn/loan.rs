//! Receiving and sending in the library's own buffers.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::api::Conn;
use super::calls::{self, Receiving, Sending};
use super::rx::Rx;
use super::session::Session;
use crate::error::{Result, ensure};
use crate::wait::Timeout;

/// Received messages, in place. Dropping the loan gives their buffers back, so none outlives it:
///
/// ```compile_fail,E0515
/// fn first(conn: &rdmakit::Conn) -> &[u8] {
///     conn.borrow(1, rdmakit::Timeout::Forever).unwrap().iter().next().unwrap()
/// }
/// ```
pub struct Loan<'a> {
    conn: &'a Conn,
    messages: Vec<&'a [u8]>,
}

/// Space for one message, in place. It starts zeroed, and dropping it sends nothing. It borrows its connection:
///
/// ```compile_fail,E0505
/// fn late(conn: rdmakit::Conn) -> rdmakit::Result<()> {
///     let mut space = conn.reserve(8, rdmakit::Timeout::Forever)?;
///     conn.close()?;
///     Ok(space[0] = 1)
/// }
/// ```
pub struct Reservation<'a> {
    conn: &'a Conn,
    space: NonNull<[u8]>,
}

// SAFETY: it stands for a `&mut [u8]`.
unsafe impl Send for Reservation<'_> {}
// SAFETY: as above.
unsafe impl Sync for Reservation<'_> {}

impl Conn {
    /// Borrows up to `limit` received messages, each aligned to eight bytes. A connection has one loan at a time.
    pub fn borrow(&self, limit: usize, timeout: Timeout) -> Result<Loan<'_>> {
        let mut messages = Vec::new();
        // SAFETY: the inbox keeps them in place until the release, and the loan shows them only until then.
        self.borrow_each(limit, timeout, |message| messages.push(unsafe { message.as_ref() }))?;
        Ok(Loan { conn: self, messages })
    }

    /// The messages last until [`release`](Self::release) or the close.
    #[inline]
    pub(crate) fn borrow_each(
        &self,
        limit: usize,
        timeout: Timeout,
        mut take: impl FnMut(NonNull<[u8]>),
    ) -> Result<usize> {
        ensure!(limit > 0, Invalid, "there is no room for a message");
        let step = |rx: &mut Rx| {
            Ok(Some(rx.lend(limit, |message| take(message.into()))?).filter(|&count| count > 0))
        };
        self.run(Receiving(step), timeout)
    }

    /// # Safety
    /// The borrowed messages are not used again.
    #[inline]
    pub(crate) unsafe fn release(&self) -> Result<()> {
        self.driver()?.with(|session| {
            session.rx.receiver.inbox.release();
            session.recycle();
        })
    }

    /// Waits for room to send a message of up to `len` bytes, at most the buffer size. A connection
    /// has one reservation at a time.
    pub fn reserve(&self, len: usize, timeout: Timeout) -> Result<Reservation<'_>> {
        Ok(Reservation { conn: self, space: self.reserve_space(len, timeout)? })
    }

    /// The space lasts until the commit, the cancel or the close.
    pub(crate) fn reserve_space(&self, len: usize, timeout: Timeout) -> Result<NonNull<[u8]>> {
        let step = |session: &mut Session, _: &mut usize| {
            session.tx.check_unreserved()?;
            if calls::has_turn(session)? { session.tx.reserve(&session.sq, len) } else { Ok(None) }
        };
        self.run(Sending::new(step), timeout)
    }

    /// # Safety
    /// The reserved space is not used again.
    pub(crate) unsafe fn commit(&self, len: usize, timeout: Timeout) -> Result<()> {
        let step = |session: &mut Session, _: &mut usize| {
            session.tx.check_reserved(len)?;
            Ok((calls::has_turn(session)? && session.tx.commit(&mut session.sq, len)?).then_some(()))
        };
        // SAFETY: the caller's promise.
        self.run(Sending::new(step), timeout).inspect_err(|_| drop(unsafe { self.cancel_reservation() }))
    }

    /// # Safety
    /// The reserved space is not used again.
    pub(crate) unsafe fn cancel_reservation(&self) -> Result<()> {
        self.driver()?.with(|session| session.tx.cancel_reservation(&session.sq))
    }
}

impl Loan<'_> {
    /// The messages, in order. There is at least one.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.messages.iter().copied()
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        // SAFETY: each message was shown for a borrow of the loan.
        let _ = unsafe { self.conn.release() };
    }
}

impl fmt::Debug for Loan<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Loan").field("messages", &self.messages.len()).finish_non_exhaustive()
    }
}

impl Reservation<'_> {
    /// Sends the first `len` bytes. It waits only if another send has taken the room since.
    pub fn commit(self, len: usize, timeout: Timeout) -> Result<()> {
        // SAFETY: the space was shown for borrows of the reservation.
        unsafe { ManuallyDrop::new(self).conn.commit(len, timeout) }
    }
}

impl Deref for Reservation<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the connection leaves the space alone until the commit or the cancel, which end the reservation.
        unsafe { self.space.as_ref() }
    }
}

impl DerefMut for Reservation<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { self.space.as_mut() }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        // SAFETY: the space was shown for borrows of the reservation.
        let _ = unsafe { self.conn.cancel_reservation() };
    }
}

impl fmt::Debug for Reservation<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Reservation").field("len", &self.len()).finish_non_exhaustive()
    }
}
