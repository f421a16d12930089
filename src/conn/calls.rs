//! The program's calls, each as the state that it keeps between steps, and its step.

use std::hint::cold_path;

use super::driver::{Call, Driver, NOT_ESTABLISHED};
use super::rma::Ticket;
use super::rx::Rx;
use super::session::Session;
use super::work::{Op, Outcome, Work};
use crate::error::{Error, ErrorKind, Result, error};
use crate::message::Reader;
use crate::wait::Timeout;

const NO_MESSAGE: Error = Error::fixed(&(ErrorKind::TimedOut, "no whole message arrived in time"));

/// A call that keeps nothing in the session: the error for its timeout, and its step.
pub struct Until<F>(pub Error, pub F);

impl<T, F: FnMut(&mut Session) -> Result<Option<T>>> Call for Until<F> {
    type Output = T;

    #[inline(always)]
    fn step(&mut self, session: &mut Session) -> Result<Option<T>> {
        self.1(session)
    }

    fn timed_out(&self) -> Error {
        self.0.clone()
    }
}

/// A call that looks at whole messages in place. Its step gives `None` while there is none.
pub struct Receiving<F>(pub F);

impl<T, F: FnMut(&mut Rx) -> Result<Option<T>>> Call for Receiving<F> {
    type Output = T;
    const RECEIVES: bool = true;

    #[inline(always)]
    fn step(&mut self, session: &mut Session) -> Result<Option<T>> {
        self.0(&mut session.rx)?.map_or_else(|| no_message_yet(session), |value| Ok(Some(value)))
    }

    fn timed_out(&self) -> Error {
        NO_MESSAGE
    }
}

/// Whether the program's work may be posted. Until the handshake is over, it waits.
#[inline(always)]
fn may_post(session: &Session) -> Result<bool> {
    session.tx.check_possible()?;
    if session.life.is_open() { Ok(true) } else { session.life.check().map(|()| false) }
}

/// Whether a new message may start: it comes after those under way and those posted.
#[inline(always)]
pub fn has_turn(session: &mut Session) -> Result<bool> {
    #[cold]
    #[inline(never)]
    fn await_turn(session: &mut Session) -> Result<bool> {
        may_post(session)?;
        session.tx.await_turn();
        Ok(false)
    }
    if session.takes_messages() && session.tx.is_free() { Ok(true) } else { await_turn(session) }
}

/// A call that needs room to send. Its step also has the bytes of its message that have gone.
pub struct Sending<F> {
    step: F,
    sent: usize,
}

impl<T, F: FnMut(&mut Session, &mut usize) -> Result<Option<T>>> Sending<F> {
    #[inline(always)]
    pub fn new(step: F) -> Self {
        Self { step, sent: 0 }
    }
}

impl<T, F: FnMut(&mut Session, &mut usize) -> Result<Option<T>>> Call for Sending<F> {
    type Output = T;

    #[inline(always)]
    fn step(&mut self, session: &mut Session) -> Result<Option<T>> {
        (self.step)(session, &mut self.sent)
    }

    fn timed_out(&self) -> Error {
        Error::fixed(&(ErrorKind::TimedOut, "there was no room to send in time; the message will not arrive"))
    }

    /// The poller later tells of the room.
    fn give_up(self, driver: &Driver, cause: Error) -> Result<T> {
        let _ = driver.with(|session| {
            if cause.kind() == ErrorKind::TimedOut {
                session.tx.promise_writable();
            }
            if self.sent > 0 {
                end_turn(session, self.sent);
            }
        });
        driver.signal.tell_observer();
        Err(cause)
    }
}

/// Posts as much of a message as there is room for, and says whether that was all.
#[inline(always)]
pub fn send(
    session: &mut Session,
    message: &[u8],
    sent: &mut usize,
    timeout: impl Into<Timeout>,
) -> Result<bool> {
    if session.takes_messages() && session.tx.send_inline(&mut session.sq, message.into())? {
        session.repost_if_idle();
        return Ok(true);
    }
    cold_path();
    let outcome;
    (outcome, *sent) = send_frames(session, message, *sent, timeout.into() != Timeout::NOW);
    outcome
}

/// Also gives the bytes of an unfinished message that have gone.
#[inline(never)]
fn send_frames(
    session: &mut Session,
    message: &[u8],
    mut sent: usize,
    can_wait: bool,
) -> (Result<bool>, usize) {
    let may_send = if sent == 0 { has_turn(session) } else { may_post(session) };
    let outcome = may_send.and_then(|may| {
        Ok(may && session.tx.send_frames(&mut session.sq, message.into(), &mut sent, can_wait)?)
    });
    if sent > 0 && !matches!(outcome, Ok(false)) {
        end_turn(session, if outcome.is_ok() { 0 } else { sent });
        sent = 0;
    }
    session.repost_if_idle();
    (outcome, sent)
}

fn end_turn(session: &mut Session, unfinished: usize) {
    session.tx.end_turn(unfinished);
    if let Err(cause) = session.tx.send_abort(&mut session.sq) {
        session.fail(cause);
    }
    if session.rma.has_unposted() {
        session.advance_transfers();
    }
}

/// Posts messages from `*done` on, as far as there is room, and says whether that was all.
pub fn send_batch<M: AsRef<[u8]>>(
    session: &mut Session,
    messages: &[M],
    (done, sent): (&mut usize, &mut usize),
    timeout: Timeout,
) -> Result<bool> {
    while let Some(next) = messages.get(*done).map(M::as_ref) {
        let count = if next.len() > session.tx.sender.max_whole() {
            send(session, next, sent, timeout)?.into()
        } else if has_turn(session)? {
            session.tx.send_several(&mut session.sq, &messages[*done..])?
        } else {
            0
        };
        if count == 0 {
            return Ok(false);
        }
        *done += count;
    }
    Ok(true)
}

pub struct Recv<'a, T> {
    buffer: &'a mut [u8],
    reader: Reader,
    timeout: T,
}

impl<'a, T: Into<Timeout> + Copy> Recv<'a, T> {
    #[inline(always)]
    pub fn new(buffer: &'a mut [u8], timeout: T) -> Self {
        Self { buffer, reader: Reader::default(), timeout }
    }

    #[inline(always)]
    fn read(&mut self, session: &mut Session, has_polled: bool) -> Result<Option<usize>> {
        cold_path();
        // By value, so that the call's state can stay in registers.
        let (mut reader, can_wait) = (std::mem::take(&mut self.reader), self.timeout.into() != Timeout::NOW);
        let outcome = read_inbox(session, self.buffer, &mut reader, can_wait, has_polled);
        self.reader = reader;
        outcome
    }
}

impl<T: Into<Timeout> + Copy> Call for Recv<'_, T> {
    type Output = usize;
    const POLLS: bool = true;
    const RECEIVES: bool = true;

    #[inline(always)]
    fn step(&mut self, session: &mut Session) -> Result<Option<usize>> {
        if !session.rx.receiver.inbox.is_empty() {
            return self.read(session, false);
        }
        match session.poll(Some(self.buffer)) {
            None => self.read(session, true),
            len => Ok(len),
        }
    }

    #[inline(always)]
    fn conclude(self) {
        self.reader.finish(self.buffer);
    }

    fn timed_out(&self) -> Error {
        NO_MESSAGE
    }

    fn give_up(mut self, driver: &Driver, cause: Error) -> Result<usize> {
        if self.reader.has_turn() {
            driver.with(|session| stop_reading(session, self.buffer, &mut self.reader))?;
        }
        Err(cause)
    }
}

/// Copies out a queued message, or what there is of it. If that is not enough it polls, unless the step has.
#[inline(never)]
fn read_inbox(
    session: &mut Session,
    buffer: &mut [u8],
    reader: &mut Reader,
    can_wait: bool,
    mut has_polled: bool,
) -> Result<Option<usize>> {
    if has_polled {
        session.poll_shared();
    }
    let outcome = loop {
        match session.rx.read(buffer, reader, can_wait) {
            Ok(Some(len)) => {
                session.recycle();
                return Ok(Some(len));
            }
            Ok(None) if reader.has_turn() && session.rx.receiver.inbox.can_continue() => session.recycle(),
            Ok(None) if !std::mem::replace(&mut has_polled, true) => {
                session.poll_all();
                session.poll_shared();
            }
            Ok(None) => break no_message_yet(session),
            failure => break failure,
        }
    };
    if outcome.is_err() && reader.has_turn() {
        stop_reading(session, buffer, reader);
    }
    outcome
}

fn stop_reading(session: &mut Session, buffer: &[u8], reader: &mut Reader) {
    session.rx.stop_reading(buffer, reader).unwrap_or_else(|cause| session.fail(cause));
}

/// Says to wait, or why nothing will come.
#[inline(always)]
fn no_message_yet<T>(session: &mut Session) -> Result<Option<T>> {
    session.gather()?;
    session.rx.check_possible()?;
    // If there is a message then another thread is reading, and what is left is for whoever comes next.
    if !session.life.is_open() && !session.rx.has_message() {
        session.life.check()?;
    }
    Ok(None)
}

/// A read, write or atomic. It does not end before the device has let go of its memory: it takes its result,
/// or waits for that in `give_up`, or unwinds through the driver's guard.
pub struct Transfer<'a> {
    work: Work<'a>,
    ticket: Option<Ticket>,
}

impl<'a> Transfer<'a> {
    /// Only here is one made, so none is stepped outside the driver.
    #[inline(always)]
    pub fn run(driver: &Driver, work: Work<'a>, timeout: Timeout) -> Result<u64> {
        driver.run(Self { work, ticket: None }, timeout)
    }
}

impl Call for Transfer<'_> {
    type Output = u64;

    #[inline(always)]
    fn step(&mut self, session: &mut Session) -> Result<Option<u64>> {
        if let Some(ticket) = self.ticket {
            return session.rma.take_result(ticket).inspect(|_| self.ticket = None).transpose();
        }
        if !may_post(session)? {
            return Ok(None);
        }
        let (operation, local) = session.rma.rules.check(self.work, &session.tx.sender)?;
        let wqe = session.rma.post_small(&mut session.sq, operation, local)?;
        if let Some(wqe) = wqe {
            session.poll(None);
            if session.sq.succeeded() > wqe {
                return Ok(Some(session.rma.take_small(wqe, operation, local)));
            }
        }
        cold_path();
        // SAFETY: the memory is borrowed for as long as the call lasts, which the type's comment bounds.
        self.ticket = Some(unsafe { session.rma.queue_call(operation, local, wqe) }?);
        session.advance_transfers();
        Ok(None)
    }

    fn timed_out(&self) -> Error {
        Error::fixed(&(ErrorKind::TimedOut, "the transfer did not finish in time"))
    }

    /// Verbs cannot cancel, so once any of it is posted this ends the connection, and waits for the flush.
    fn give_up(self, driver: &Driver, cause: Error) -> Result<u64> {
        let Some(ticket) = self.ticket else { return Err(cause) };
        driver.with(|session| {
            if !session.rma.withdraw(ticket, &cause) {
                session.fail(error!(
                    Lost,
                    "a transfer was given up in flight, which ends its connection: {cause}"
                ));
            }
            session.advance_transfers();
        })?;
        driver.settle(|session| session.rma.take_result(ticket)).map_err(|failure| match cause.kind() {
            ErrorKind::Shutdown => failure.into_kind(ErrorKind::Shutdown),
            _ => failure,
        })
    }
}

/// Posts tagged work, and gives how much was taken.
pub struct Post<F> {
    pub next: F,
    pub is_established: bool,
}

impl<F: FnMut() -> Option<Result<(u64, Op)>>> Call for Post<F> {
    type Output = usize;

    #[inline(always)]
    fn step(&mut self, session: &mut Session) -> Result<Option<usize>> {
        self.is_established = may_post(session)?;
        if !self.is_established {
            session.tx.stall();
            return Ok(None);
        }
        let count = session.rma.queue_posted(&mut self.next, &session.tx.sender)?;
        session.advance_transfers();
        if session.rma.has_unposted() {
            session.rma.lease_unposted(count.unwrap_or(0));
        }
        if session.tx.is_stalled() {
            // Held up by the peer, it may cause no completion that would wake its poller.
            session.tell_poller();
        }
        Ok(count)
    }

    fn timed_out(&self) -> Error {
        const FULL: Error =
            Error::fixed(&(ErrorKind::TimedOut, "the queue is full; poll its completions first"));
        if self.is_established { FULL } else { NOT_ESTABLISHED }
    }
}

/// Hands over up to `limit` outcomes.
#[inline(always)]
pub fn poll(
    driver: &Driver,
    session: &mut Session,
    limit: usize,
    take: impl FnMut(Outcome),
) -> Result<Option<usize>> {
    if !session.rma.has_outcomes() {
        // With no work of our own under way, only the peer's notices are left to wait for.
        if !session.rma.is_busy() {
            driver.check_receiving()?;
            if session.life.has_ended() {
                session.life.check()?;
            }
        }
        return Ok(None);
    }
    let count = session.rma.poll(limit, take);
    if let credits @ 1.. = session.rma.release_credits() {
        session.rx.receiver.inbox.freed_credits += credits;
        session.repost();
    }
    Ok(Some(count))
}
