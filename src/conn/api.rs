//! A connection's calls: each is a step of the session, repeated until it is done.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::express::Express;
use super::send::Writer;
use super::transfer::Started;
use super::{Connected, Core, Dial, Op, Outcome, Phase, Session};
use crate::domain::Domain;
use crate::domain::Local;
use crate::error::{Error, ErrorKind, Result, ensure};
use crate::memory::{Remote, Span};
use crate::message::Reader;
use crate::options::Settings;
use crate::verbs::{Pass, ThisProcess};
use crate::wait::{self, Attempt, Effort, Member, Signal, Timeout};

pub(super) const NOT_ESTABLISHED: &str = "the connection is not established yet";
pub(super) const NO_MESSAGE: &str = "no whole message arrived in time";

/// A reliable connection to one peer. Any threads may use it at once. Dropping it closes it.
///
/// [`Invalid`](ErrorKind::Invalid), [`MessageSize`](ErrorKind::MessageSize) and
/// [`TimedOut`](ErrorKind::TimedOut) leave it usable. [`Closed`](ErrorKind::Closed) and
/// [`Lost`](ErrorKind::Lost) are final, and come after the messages that had arrived whole.
pub struct Conn {
    core: ThisProcess<Arc<Core>>,
    /// For the calls that skip the check for a shutdown, which revokes it.
    pass: Pass,
}

impl Conn {
    fn from_core(core: Arc<Core>) -> Self {
        let core = ThisProcess::new(core);
        Self { pass: core.pass(), core }
    }

    /// Starts the handshake on a connected queue pair.
    pub(crate) fn new(connected: Connected) -> Self {
        let (signal, settings) =
            (connected.endpoint.alerts.signal.clone(), connected.endpoint.settings.clone());
        Self::from_core(Core::new(signal, &settings, Phase::Live(Session::new(connected))))
    }

    /// Places the first call of a connect. A failure is kept for whoever asks next.
    pub(crate) fn dialing(signal: Arc<Signal>, settings: &Settings, dial: Box<dyn Dial>) -> Self {
        let conn = Self::from_core(Core::new(signal, settings, Phase::Dialing(dial)));
        let _ = conn.try_handshake(Effort::Timers(Instant::now()));
        conn
    }

    pub(crate) fn try_handshake(&self, effort: Effort) -> Result<Attempt<()>> {
        self.core()?.greet(effort)
    }

    /// Waits for the handshake of a connection that the program does not have yet.
    pub(crate) fn finish_handshake(&self) -> Result<()> {
        self.core()?.finish_handshake()
    }

    pub(crate) fn signal(&self) -> Result<&Arc<Signal>> {
        Ok(&self.core()?.signal)
    }

    pub(crate) fn as_member(&self) -> Result<Arc<dyn Member>> {
        Ok(self.core()?.clone())
    }

    #[inline]
    pub(super) fn core(&self) -> Result<&Arc<Core>> {
        self.core.get()
    }

    /// Waits for the handshake of a connection that was only started. Other calls wait for it too.
    pub fn established(&self, timeout: Timeout) -> Result<()> {
        let core = self.core()?;
        core.wait(timeout, NOT_ESTABLISHED, |session| Ok(session.is_established()?.then_some(())))?;
        core.announces.store(false, Relaxed);
        Ok(())
    }

    /// Ends a handshake that a listener has run.
    pub(crate) fn detach_from_listener(&self) {
        if let Some(core) = self.core.if_ours() {
            core.signal.stop_forwarding();
            core.announces.store(false, Relaxed);
        }
    }

    /// What the peer sent with its connect or accept. On a plain connection it may be padded.
    pub fn private_data(&self) -> Result<&[u8]> {
        Ok(&self.core()?.facts()?.private_data)
    }

    /// The domain whose regions the peer can reach.
    pub fn domain(&self) -> Result<&Domain> {
        Ok(&self.core()?.facts()?.domain)
    }

    /// Sends a message, which arrives whole, once and in order, or not at all.
    ///
    /// Success means that the device has all of it, and a timeout that it will not arrive. A blocked
    /// send keeps receiving up to the backlog limit, so both sides may send first.
    #[inline(always)]
    pub fn send(&self, data: &[u8], timeout: Timeout) -> Result<()> {
        self.send_again(Span::of(data)).map_or_else(|| self.send_anew(data, timeout), Ok)
    }

    /// Sends one more of a run of small messages, or declines.
    #[inline(always)]
    pub(crate) fn send_again(&self, data: Span) -> Option<()> {
        self.core.with_pass(&self.pass)?.express_again(
            #[inline(always)]
            |session| session.send_at_once(data),
        )?
    }

    #[inline(never)]
    pub(crate) fn send_anew(&self, data: &[u8], timeout: Timeout) -> Result<()> {
        let core = self.core()?;
        if core.express(|session| session.send_inline(Span::of(data))).flatten().is_some() {
            return Ok(());
        }
        core.wait_to_send(timeout, |session, writer| {
            Ok(session.try_send(Span::of(data), writer, timeout == Timeout::NOW)?.then_some(()))
        })
    }

    /// Sends several messages; small ones share a work request. Returns how many were sent, from
    /// the first on, and fails only if none was.
    pub fn send_batch<M: AsRef<[u8]>>(&self, messages: &[M], timeout: Timeout) -> Result<usize> {
        let mut done = 0;
        let outcome = self.core()?.wait_to_send(timeout, |session, writer| {
            Ok(session.try_send_batch(messages, &mut done, writer, timeout == Timeout::NOW)?.then_some(()))
        });
        if done == 0 { outcome.map(|()| 0) } else { Ok(done) }
    }

    /// Receives a message and returns its length. One that does not fit stays queued.
    #[inline(always)]
    pub fn recv(&self, buffer: &mut [u8], timeout: Timeout) -> Result<usize> {
        self.recv_again(buffer).map_or_else(|| self.recv_anew(buffer, timeout), Ok)
    }

    /// Receives one more of a run of messages if it is here, or declines.
    #[inline(always)]
    pub(crate) fn recv_again(&self, buffer: &mut [u8]) -> Option<usize> {
        let tried = self.core.with_pass(&self.pass)?.express_again(
            #[inline(always)]
            |session| session.recv_at_once(buffer),
        );
        if let Some(Express::Done(len)) = tried { Some(len) } else { None }
    }

    /// Spins on the usual case for about a round trip, so that an answer skips the general path too.
    #[inline(never)]
    pub(crate) fn recv_anew(&self, buffer: &mut [u8], timeout: Timeout) -> Result<usize> {
        let core = self.core()?;
        for _ in 0..=wait::express_tries(timeout, core.spin) {
            match core.express(|session| session.recv_at_once(buffer)) {
                Some(Express::Done(len)) => return Ok(len),
                Some(Express::NotYet) => {}
                _ => break,
            }
        }
        core.recv(buffer, timeout)
    }

    /// The length of the next message, once all of it is here.
    pub fn peek(&self, timeout: Timeout) -> Result<usize> {
        self.core()?.wait(timeout, NO_MESSAGE, |session| session.try_peek())
    }

    /// Waits until the peer's device holds all that was sent or posted.
    pub fn flush(&self, timeout: Timeout) -> Result<()> {
        let timed_out = "the peer has not acknowledged everything yet";
        self.core()?.wait(timeout, timed_out, |session| Ok(session.try_flush()?.then_some(())))
    }

    /// Reads from a peer's region. A read is no snapshot.
    ///
    /// Verbs cannot cancel, so a deadline that passes once a transfer is posted ends the
    /// connection, and [`Timeout::NOW`] is refused. That holds for writes and atomics too.
    #[inline(always)]
    pub fn read(&self, into: &mut [u8], from: &Remote, offset: u64, timeout: Timeout) -> Result<()> {
        let into = Span::of_mut(into);
        self.transfer(|| Op::Read { into: Local::borrowed(into), from: *from, offset }, timeout).map(drop)
    }

    /// Writes to a peer's region. The bytes are visible to a peer that receives a later message.
    #[inline(always)]
    pub fn write(&self, data: &[u8], to: &Remote, offset: u64, timeout: Timeout) -> Result<()> {
        self.transfer(
            || Op::Write { data: Local::borrowed(Span::of(data)), to: *to, offset, immediate: None },
            timeout,
        )
        .map(drop)
    }

    /// Adds to an aligned number in a peer's region, and returns the old one. It is atomic against
    /// other peers, not against the target's CPU.
    #[inline(always)]
    pub fn fetch_add(&self, at: &Remote, offset: u64, add: u64, timeout: Timeout) -> Result<u64> {
        self.transfer(|| Op::FetchAdd { at: *at, offset, add }, timeout)
    }

    /// Replaces an aligned number in a peer's region if it is `expected`, and returns the old one.
    #[inline(always)]
    pub fn compare_swap(
        &self,
        at: &Remote,
        offset: u64,
        expected: u64,
        desired: u64,
        timeout: Timeout,
    ) -> Result<u64> {
        self.transfer(|| Op::CompareSwap { at: *at, offset, expected, desired }, timeout)
    }

    /// Runs one operation. It returns only when the device has let go of the memory. Each path
    /// makes its own copy, which owns nothing, so that the express one compiles down to the one kind.
    #[inline(always)]
    fn transfer(&self, op: impl Fn() -> Op, timeout: Timeout) -> Result<u64> {
        ensure!(
            timeout != Timeout::NOW,
            Invalid,
            "a read, write or atomic cannot finish at once; give a timeout, or post it"
        );
        let core = self.core()?;
        match core
            .express(
                #[inline(always)]
                |session| session.transfer_at_once(&ManuallyDrop::new(op())),
            )
            .flatten()
        {
            Some(Started::Finished(value)) => Ok(value),
            Some(Started::Ticket(ticket)) => core.transfer(None, Some(ticket), timeout),
            None => core.transfer(Some(op()), None, timeout),
        }
    }

    /// Posts tagged work without blocking, up to 16 behind one doorbell. It runs in order, advances
    /// in any call on the connection or in its poller, and is reported by [`poll`](Self::poll).
    ///
    /// Returns how much was taken, from the first on, and fails only if none was. With
    /// `send_depth` operations unpolled, that failure is [`TimedOut`](ErrorKind::TimedOut).
    /// The iterator runs under the connection's lock, so it must not use the connection.
    pub fn post(&self, work: impl IntoIterator<Item = (u64, Op)>) -> Result<usize> {
        self.post_checked(work.into_iter().map(Ok))
    }

    pub(crate) fn post_checked(&self, mut work: impl Iterator<Item = Result<(u64, Op)>>) -> Result<usize> {
        if work.size_hint().1 == Some(0) {
            return Ok(0);
        }
        let (core, mut is_established) = (self.core()?, false);
        let posted = core.wait(Timeout::NOW, "the queue is full; poll its completions first", |session| {
            is_established = session.is_established()?;
            session.try_post(&mut work)
        });
        posted.map_err(|cause| match cause.kind() {
            ErrorKind::TimedOut if !is_established => Error::new(ErrorKind::TimedOut, NOT_ESTABLISHED),
            _ => cause,
        })
    }

    /// Appends up to `limit` outcomes of posted work and of the peer's writes with immediate.
    pub fn poll(&self, outcomes: &mut Vec<Outcome>, limit: usize, timeout: Timeout) -> Result<usize> {
        self.poll_each(limit, timeout, |outcome| outcomes.push(outcome))
    }

    pub(crate) fn poll_each(
        &self,
        limit: usize,
        timeout: Timeout,
        mut take: impl FnMut(Outcome),
    ) -> Result<usize> {
        ensure!(limit > 0, Invalid, "there is no room for a completion");
        self.core()?.wait(timeout, "nothing completed in time", |session| session.try_poll(limit, &mut take))
    }

    /// Ends current and later waits with [`Shutdown`](ErrorKind::Shutdown). Safe in a signal handler.
    pub fn shutdown(&self) {
        if let Some(core) = self.core.if_ours() {
            self.pass.revoke();
            core.signal.interrupt();
        }
    }

    /// Begins to close without blocking. A poller reports [`CLOSED`](crate::Events::CLOSED) when
    /// [`close`](Self::close) would not block.
    pub fn start_close(&self) -> Result<()> {
        let core = self.core()?;
        core.start_close();
        core.signal.notify();
        Ok(())
    }

    /// Flushes for at most the close timeout, tells the peer, and says whether all had arrived.
    pub fn close(self) -> Result<()> {
        self.core()?.close()
    }
}

impl Core {
    /// Waits for a step that needs room to send. If it gives up, its poller later tells of the room.
    #[inline(always)]
    pub(super) fn wait_to_send<T>(
        &self,
        timeout: Timeout,
        mut step: impl FnMut(&mut Session, &mut Writer) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut writer = Writer::default();
        let timed_out = "there was no room to send in time; the message will not arrive";
        self.wait(timeout, timed_out, |session| step(session, &mut writer)).inspect_err(|cause| {
            let _ = self.with(|session| {
                if cause.kind() == ErrorKind::TimedOut {
                    session.promise_writable();
                }
                if writer.sent > 0 {
                    session.end_turn(&mut writer);
                }
            });
            self.signal.tell_observer();
        })
    }

    #[inline(never)]
    fn recv(&self, buffer: &mut [u8], timeout: Timeout) -> Result<usize> {
        let mut reader = Reader::default();
        let outcome = self.wait(timeout, NO_MESSAGE, |session| {
            session.try_recv(buffer, &mut reader, timeout != Timeout::NOW)
        });
        if reader.has_turn() {
            self.with(|session| session.stop_reading(buffer, &mut reader))?;
        }
        outcome
    }

    /// Starts `op`, unless it has its ticket already, and waits for it.
    #[inline(never)]
    fn transfer(&self, mut op: Option<Op>, mut ticket: Option<u64>, timeout: Timeout) -> Result<u64> {
        let waited = self.wait(timeout, "the transfer did not finish in time", |session| {
            if ticket.is_none() && session.check_sendable()? {
                ticket = op.take().map(|op| session.start_transfer(op)).transpose()?;
            }
            Ok(ticket.and_then(|ticket| session.take_result(ticket)))
        });
        match (waited, ticket) {
            (Err(cause), Some(ticket)) => {
                let was_shut_down = cause.kind() == ErrorKind::Shutdown;
                self.with(|session| session.abandon_transfer(ticket, cause))?;
                let result = self.settle(|session| session.take_result(ticket));
                result
                    .map_err(|cause| if was_shut_down { cause.into_kind(ErrorKind::Shutdown) } else { cause })
            }
            (waited, _) => waited?,
        }
    }
}

impl Drop for Conn {
    fn drop(&mut self) {
        let Some(core) = self.core.if_ours() else { return };
        if std::thread::panicking() {
            core.abort();
        }
        if let Err(cause) = core.close() {
            log::info!("closing a connection: {cause}");
        }
    }
}
