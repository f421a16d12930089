//! A connection's public calls.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::calls::{self, Post, Receiving, Recv, Sending, Transfer, Until};
use super::connected::{Connected, Dial};
use super::driver::{Call, Driver, NOT_ESTABLISHED, Phase};
use super::rx::Rx;
use super::session::Session;
use super::work::{Op, Outcome, Work};
use crate::domain::Domain;
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::memory::Remote;
use crate::options::Settings;
use crate::verbs::{Pass, ThisProcess};
use crate::wait::{Attempt, Effort, Member, Signal, Timeout, earliest};

/// The longest that dropping a connection waits for the peer.
const DROP_PATIENCE: Duration = Duration::from_millis(250);

/// A reliable connection to one peer. Any threads may use it at once.
///
/// [`Invalid`](ErrorKind::Invalid), [`MessageSize`](ErrorKind::MessageSize) and
/// [`TimedOut`](ErrorKind::TimedOut) leave it usable. [`Closed`](ErrorKind::Closed) and
/// [`Lost`](ErrorKind::Lost) are final, and come after the messages that had arrived whole.
///
/// Dropping it closes it, and waits at most 250 ms for the peer to have everything. [`close`](Self::close)
/// waits longer, and tells the result. A panic inside a call, as from a logger, ends the connection.
pub struct Conn {
    driver: ThisProcess<Arc<Driver>>,
    /// A shutdown revokes it, so one check stands for that and for a fork.
    pass: Pass,
    /// Checked in place of `pass` by calls that receive. A shutdown for receiving revokes only this one.
    recv_pass: Pass,
}

impl Conn {
    fn from_driver(driver: Arc<Driver>) -> Self {
        let driver = ThisProcess::new(driver);
        Self { pass: driver.pass(), recv_pass: driver.pass(), driver }
    }

    /// Starts the handshake on a connected queue pair.
    pub(crate) fn new(connected: Connected) -> Self {
        let (signal, settings) =
            (connected.endpoint.alerts.signal.clone(), connected.endpoint.settings.clone());
        let session = Session::new(connected, settings.connect_timeout.deadline(Instant::now()));
        Self::from_driver(Driver::new(signal, &settings, Phase::Live(session)))
    }

    /// Places the first call of a connect. A failure is kept for whoever asks next.
    pub(crate) fn dialing(signal: Arc<Signal>, settings: &Settings, dial: Box<dyn Dial>) -> Self {
        let conn = Self::from_driver(Driver::new(signal, settings, Phase::Dialing(dial)));
        let _ = conn.try_handshake(Effort::Timers(Instant::now()));
        conn
    }

    pub(crate) fn try_handshake(&self, effort: Effort) -> Result<Attempt<()>> {
        self.driver()?.attempt(effort, false, established)
    }

    /// Waits for the handshake of a connection that the program does not have yet.
    pub(crate) fn finish_handshake(&self) -> Result<()> {
        let driver = self.driver()?;
        driver.announces.store(false, Relaxed);
        driver.settle(|session| established(session).transpose())
    }

    pub(crate) fn signal(&self) -> Result<&Arc<Signal>> {
        Ok(&self.driver()?.signal)
    }

    pub(crate) fn as_member(&self) -> Result<Arc<dyn Member>> {
        Ok(self.driver()?.clone())
    }

    #[inline]
    pub(super) fn driver(&self) -> Result<&Arc<Driver>> {
        self.driver.get()
    }

    /// The driver, for a call that may wait.
    #[inline(always)]
    fn admit(&self, pass: &Pass) -> Result<&Driver> {
        #[cold]
        #[inline(never)]
        fn refusal(conn: &Conn) -> Error {
            let known = conn.driver().and_then(|driver| driver.signal.check().and(driver.check_receiving()));
            known.err().unwrap_or_else(|| error!(Shutdown, "the handle was shut down"))
        }
        self.driver.with_pass(pass).map(|driver| &**driver).ok_or_else(|| refusal(self))
    }

    #[inline(always)]
    pub(super) fn run<C: Call>(&self, call: C, timeout: impl Into<Timeout>) -> Result<C::Output> {
        self.admit(if C::RECEIVES { &self.recv_pass } else { &self.pass })?.run(call, timeout)
    }

    /// Waits for the handshake of a connection that was only started. Other calls wait for it too.
    pub fn established(&self, timeout: Timeout) -> Result<()> {
        self.run(Until(NOT_ESTABLISHED, established), timeout)?;
        self.driver()?.announces.store(false, Relaxed);
        Ok(())
    }

    /// Ends a handshake that a listener has run.
    pub(crate) fn detach_from_listener(&self) {
        if let Some(driver) = self.driver.if_ours() {
            driver.signal.stop_forwarding();
            driver.announces.store(false, Relaxed);
        }
    }

    /// What the peer sent with its connect or accept. On a plain connection it may be padded.
    pub fn private_data(&self) -> Result<&[u8]> {
        Ok(&self.driver()?.facts()?.private_data)
    }

    /// The domain whose regions the peer can reach.
    pub fn domain(&self) -> Result<&Domain> {
        Ok(&self.driver()?.facts()?.domain)
    }

    /// Sends a message, which arrives whole, once and in order, or not at all.
    ///
    /// Success means that the device has all of it, and a timeout that it will not arrive. A blocked
    /// send keeps receiving up to the backlog limit, so both sides may send first.
    #[inline(always)]
    pub fn send(&self, data: &[u8], timeout: Timeout) -> Result<()> {
        self.send_within(data, timeout)
    }

    /// The C API passes its timeout as it is, and only a call that has to wait converts it.
    #[inline(always)]
    pub(crate) fn send_within(&self, data: &[u8], timeout: impl Into<Timeout> + Copy) -> Result<()> {
        self.run(
            Sending::new(
                #[inline(always)]
                move |session, sent| Ok(calls::send(session, data, sent, timeout)?.then_some(())),
            ),
            timeout,
        )
    }

    /// Sends several messages; small ones share a work request. Returns how many were sent, from
    /// the first on, and fails only if none was.
    pub fn send_batch<M: AsRef<[u8]>>(&self, messages: &[M], timeout: Timeout) -> Result<usize> {
        let mut done = 0;
        let step = |session: &mut Session, sent: &mut usize| {
            Ok(calls::send_batch(session, messages, (&mut done, sent), timeout)?.then_some(()))
        };
        let outcome = self.run(Sending::new(step), timeout);
        if done == 0 { outcome.map(|()| 0) } else { Ok(done) }
    }

    /// Receives a message and returns its length. One that does not fit stays queued.
    #[inline(always)]
    pub fn recv(&self, buffer: &mut [u8], timeout: Timeout) -> Result<usize> {
        self.recv_within(buffer, timeout)
    }

    #[inline(always)]
    pub(crate) fn recv_within(&self, buffer: &mut [u8], timeout: impl Into<Timeout> + Copy) -> Result<usize> {
        self.run(Recv::new(buffer, timeout), timeout)
    }

    /// The length of the next message, once all of it is here.
    pub fn peek(&self, timeout: Timeout) -> Result<usize> {
        self.run(Receiving(|rx: &mut Rx| Ok(rx.receiver.inbox.peek())), timeout)
    }

    /// Waits until the peer's device holds all that was sent or posted.
    pub fn flush(&self, timeout: Timeout) -> Result<()> {
        let timed_out = Error::fixed(&(ErrorKind::TimedOut, "the peer has not acknowledged everything yet"));
        let step =
            |Session { life, tx, sq, rma, .. }: &mut Session| Ok(life.flush(tx, sq, rma)?.then_some(()));
        self.run(Until(timed_out, step), timeout)
    }

    /// Reads from a peer's region. A read is no snapshot.
    ///
    /// Verbs cannot cancel, so a deadline that passes once a transfer is posted ends the
    /// connection, and [`Timeout::NOW`] is refused. That holds for writes and atomics too.
    #[inline(always)]
    pub fn read(&self, into: &mut [u8], from: &Remote, offset: u64, timeout: Timeout) -> Result<()> {
        self.transfer(Work::Read { into: into.into(), from, offset }, timeout).map(drop)
    }

    /// Writes to a peer's region. The bytes are visible to a peer that receives a later message.
    #[inline(always)]
    pub fn write(&self, data: &[u8], to: &Remote, offset: u64, timeout: Timeout) -> Result<()> {
        self.transfer(Work::Write { data: data.into(), to, offset, immediate: None }, timeout).map(drop)
    }

    /// Adds to an aligned number in a peer's region, and returns the old one. It is atomic against
    /// other peers, not against the target's CPU.
    #[inline(always)]
    pub fn fetch_add(&self, at: &Remote, offset: u64, add: u64, timeout: Timeout) -> Result<u64> {
        self.transfer(Work::FetchAdd { at, offset, add }, timeout)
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
        self.transfer(Work::CompareSwap { at, offset, expected, desired }, timeout)
    }

    #[inline(always)]
    pub(crate) fn transfer(&self, work: Work<'_>, timeout: Timeout) -> Result<u64> {
        ensure!(
            timeout != Timeout::NOW,
            Invalid,
            "a read, write or atomic cannot finish at once; give a timeout, or post it"
        );
        Transfer::run(self.admit(&self.pass)?, work, timeout)
    }

    /// Posts tagged work without blocking, up to 16 behind one doorbell. It runs in order, advances
    /// in any call on the connection or in its poller, and is reported by [`poll`](Self::poll).
    ///
    /// Returns how much was taken, from the first on, and fails only if none was. With
    /// `send_depth` operations unpolled, that failure is [`TimedOut`](ErrorKind::TimedOut).
    /// The iterator runs under the connection's lock, so it must not use the connection. It is advanced only
    /// while there is room, so work that is passed [by reference](Iterator::by_ref) and not taken stays there.
    pub fn post(&self, work: impl IntoIterator<Item = (u64, Op)>) -> Result<usize> {
        let mut work = work.into_iter();
        if work.size_hint().1 == Some(0) { Ok(0) } else { self.post_each(|| work.next().map(Ok)) }
    }

    #[inline]
    pub(crate) fn post_each(&self, next: impl FnMut() -> Option<Result<(u64, Op)>>) -> Result<usize> {
        self.run(Post { next, is_established: false }, Timeout::NOW)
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
        let timed_out = Error::fixed(&(ErrorKind::TimedOut, "nothing completed in time"));
        let driver = self.admit(&self.pass)?;
        driver.run(
            Until(timed_out, |session: &mut Session| calls::poll(driver, session, limit, &mut take)),
            timeout,
        )
    }

    /// Ends current and later waits with [`Shutdown`](ErrorKind::Shutdown). Safe in a signal handler.
    pub fn shutdown(&self) {
        if let Some(driver) = self.driver.if_ours() {
            self.pass.revoke();
            self.recv_pass.revoke();
            driver.signal.interrupt();
        }
    }

    /// Ends current and later receives with [`Shutdown`](ErrorKind::Shutdown), and so a [`poll`](Self::poll) once no
    /// posted work is left. All else goes on, so a server that then joins its threads and closes loses no reply.
    /// Safe in a signal handler.
    pub fn shutdown_recv(&self) {
        if let Some(driver) = self.driver.if_ours() {
            driver.stop_receiving();
            self.recv_pass.revoke();
        }
    }

    /// Begins to close without blocking. A poller reports [`CLOSED`](crate::Events::CLOSED) when
    /// [`close`](Self::close) would not block.
    pub fn start_close(&self) -> Result<()> {
        let driver = self.driver()?;
        driver.start_close(driver.close_deadline());
        driver.signal.notify();
        Ok(())
    }

    /// Flushes for at most the close timeout, or 25 ms after a [`shutdown`](Self::shutdown), tells the peer,
    /// and says whether all had arrived.
    pub fn close(self) -> Result<()> {
        let driver = self.driver()?;
        driver.close(driver.close_deadline()).map_err(|cause| match cause.kind() {
            ErrorKind::TimedOut if driver.signal.is_interrupted() => cause.into_kind(ErrorKind::Shutdown),
            _ => cause,
        })
    }
}

fn established(session: &mut Session) -> Result<Option<()>> {
    Ok(session.life.is_established()?.then_some(()))
}

impl Drop for Conn {
    fn drop(&mut self) {
        let Some(driver) = self.driver.if_ours() else { return };
        let is_panicking = std::thread::panicking();
        if is_panicking {
            driver.abort();
        }
        let closed = driver.close(earliest(driver.close_deadline(), Some(Instant::now() + DROP_PATIENCE)));
        if let (Err(cause), false) = (closed, is_panicking) {
            log::info!("closing a connection: {cause}");
        }
    }
}

impl fmt::Debug for Conn {
    /// It takes no lock, so it may run anywhere.
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_shut_down = self.signal().ok().map(|signal| signal.is_interrupted());
        out.debug_struct("Conn").field("is_shut_down", &is_shut_down.unwrap_or(false)).finish_non_exhaustive()
    }
}
