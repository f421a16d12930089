//! What a connection's threads and its poller share: the lock around the session, and the waiting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use biased_lock::Mutex;
use once_cell::sync::OnceCell;

use super::connected::Dial;
use super::life::LINGER;
use super::session::Session;
use crate::control;
use crate::domain::Domain;
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::options::Settings;
use crate::wait::{self, Attempt, Effort, Events, Member, Signal, Timeout};

pub const NOT_ESTABLISHED: Error =
    Error::fixed(&(ErrorKind::TimedOut, "the connection is not established yet"));

/// A call in progress. Its step never blocks, and is repeated with the lock released in between.
pub trait Call: Sized {
    type Output;
    /// Whether each step polls the completion queue itself.
    const POLLS: bool = false;
    /// Whether it takes the peer's messages.
    const RECEIVES: bool = false;

    /// Does what can be done now, and gives the result if that was all. If it fails, it has undone its own part.
    fn step(&mut self, session: &mut Session) -> Result<Option<Self::Output>>;

    /// Follows the step that gave the result, once the lock is released.
    #[inline(always)]
    fn conclude(self) {}

    fn timed_out(&self) -> Error;

    /// Undoes what the steps so far have left in the session.
    fn give_up(self, _driver: &Driver, cause: Error) -> Result<Self::Output> {
        Err(cause)
    }
}

#[expect(clippy::large_enum_variant, reason = "a connection is live for nearly all of its life")]
pub enum Phase {
    Live(Session),
    Dialing(Box<dyn Dial>),
    /// It never connected, or it is closed.
    Over(Error),
}

/// What stays the same once the peer has answered, and so can be borrowed.
pub struct Facts {
    pub domain: Domain,
    pub private_data: Vec<u8>,
}

/// Aligned, so that the locks of two connections share no cache line.
#[repr(C, align(64))]
pub struct Driver {
    phase: Mutex<Phase>,
    pub signal: Arc<Signal>,
    facts: OnceCell<Facts>,
    spin: Duration,
    close_timeout: Timeout,
    /// Whether a poller has yet to report the end of the handshake.
    pub announces: AtomicBool,
    is_receiving: AtomicBool,
}

/// Aborts the connection unless it is forgotten. A call that unwinds, as from a logger's panic, may have left
/// its caller's memory with the device.
struct AbortOnUnwind<'a>(&'a Driver);

impl Drop for AbortOnUnwind<'_> {
    #[cold]
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Driver {
    pub fn new(signal: Arc<Signal>, settings: &Settings, phase: Phase) -> Arc<Self> {
        let (spin, close_timeout) = (settings.spin, settings.close_timeout);
        let (phase, facts) = (Mutex::new(phase), OnceCell::new());
        let (announces, is_receiving) = (true.into(), true.into());
        Arc::new(Self { signal, phase, facts, spin, close_timeout, announces, is_receiving })
    }

    /// Safe in a signal handler.
    pub fn stop_receiving(&self) {
        self.is_receiving.store(false, Relaxed);
        self.signal.wake_waiters();
    }

    #[inline]
    pub fn check_receiving(&self) -> Result<()> {
        ensure!(self.is_receiving.load(Relaxed), Shutdown, "the connection was shut down for receiving");
        Ok(())
    }

    /// Runs a call on a connection that was not shut down. Most are done after one step, by the thread that
    /// has the lock's bias, so that step is taken before anything is set up for waiting.
    #[inline(always)]
    pub fn run<C: Call>(&self, mut call: C, timeout: impl Into<Timeout>) -> Result<C::Output> {
        let guard = AbortOnUnwind(self);
        let outcome = 'call: {
            let value = 'done: {
                if let Some(Phase::Live(session)) = self.phase.lock_if_biased().as_deref_mut() {
                    match call.step(session) {
                        Ok(Some(value)) => break 'done value,
                        Ok(None) => {}
                        Err(cause) => break 'call Err(never_a_timeout(session.blame(cause))),
                    }
                }
                break 'call self.finish(call, timeout);
            };
            call.conclude();
            Ok(value)
        };
        std::mem::forget(guard);
        outcome
    }

    /// Repeats a call's step until it is done, fails, or runs out of time.
    #[cold]
    #[inline(never)]
    fn finish<C: Call>(&self, mut call: C, timeout: impl Into<Timeout>) -> Result<C::Output> {
        let waited = wait::until(&self.signal, timeout.into(), self.spin, |effort| {
            self.signal.check()?;
            if C::RECEIVES {
                self.check_receiving()?;
            }
            self.attempt(effort, C::POLLS, |session| call.step(session))
        });
        let cause = match waited {
            Ok(Some(value)) => {
                call.conclude();
                return Ok(value);
            }
            Ok(None) => call.timed_out(),
            Err(cause) => never_a_timeout(cause),
        };
        call.give_up(self, cause)
    }

    /// Waits for something that the session's own timers bound, and that no shutdown may cut short.
    pub fn settle<T>(&self, mut step: impl FnMut(&mut Session) -> Option<Result<T>>) -> Result<T> {
        let attempt = |effort| self.attempt(effort, false, |session| step(session).transpose());
        let value = wait::until(&self.signal, Timeout::Forever, self.spin, attempt)?;
        value.ok_or_else(|| error!(Internal, "a wait without a limit timed out"))
    }

    /// One hold of the lock: the step, and if that is not enough but the session moves, the step again.
    #[inline(always)]
    pub fn attempt<T>(
        &self,
        effort: Effort,
        step_polls: bool,
        mut step: impl FnMut(&mut Session) -> Result<Option<T>>,
    ) -> Result<Attempt<T>> {
        let mut phase = self.phase.lock();
        let Phase::Live(session) = &mut *phase else { return phase.dial(effort) };
        let mut has_advanced = false;
        loop {
            if let Some(value) = step(session).map_err(|cause| session.blame(cause))? {
                return Ok(Attempt::Done(value));
            }
            if std::mem::replace(&mut has_advanced, true) {
                return Ok(Attempt::Busy);
            }
            if let idle @ Attempt::Idle(_) = session.advance(effort, step_polls) {
                return Ok(idle);
            }
        }
    }

    /// Runs `act` on the session now, or fails if there is none.
    #[inline]
    pub fn with<T>(&self, act: impl FnOnce(&mut Session) -> T) -> Result<T> {
        match &mut *self.phase.lock() {
            Phase::Live(session) => Ok(act(session)),
            Phase::Dialing(_) => Err(NOT_ESTABLISHED),
            Phase::Over(cause) => Err(never_a_timeout(cause.clone())),
        }
    }

    pub fn facts(&self) -> Result<&Facts> {
        self.facts.get_or_try_init(|| {
            self.with(|session| Facts {
                domain: Domain::from_core(session.rma.domain.clone()),
                private_data: std::mem::take(&mut session.life.peer.private_data),
            })
        })
    }

    pub fn abort(&self) {
        let _ = self.with(Session::abort);
    }

    /// When a close that begins now gives up. After a shutdown the program is in a hurry.
    pub fn close_deadline(&self) -> Option<Instant> {
        let limit = if self.signal.is_interrupted() { LINGER.into() } else { self.close_timeout };
        limit.deadline(Instant::now())
    }

    pub fn start_close(&self, deadline: Option<Instant>) {
        match &mut *self.phase.lock() {
            Phase::Live(session) => session.start_close(deadline),
            phase @ Phase::Dialing(_) => *phase = Phase::CLOSED,
            Phase::Over(_) => {}
        }
    }

    /// Closes and frees. Closing what never connected, or closing again, has nothing to flush.
    pub fn close(&self, deadline: Option<Instant>) -> Result<()> {
        self.signal.stop_forwarding();
        self.start_close(deadline);
        if self.with(|_| ()).is_err() {
            return Ok(());
        }
        let outcome = self.settle(|Session { life, tx, sq, rma, .. }| life.close_outcome(tx, sq, rma));
        let session = std::mem::replace(&mut *self.phase.lock(), Phase::CLOSED);
        drop(session);
        outcome
    }
}

/// A handshake that has timed out is final, while a timeout tells the program to try again.
#[cold]
fn never_a_timeout(cause: Error) -> Error {
    if cause.kind() == ErrorKind::TimedOut { cause.into_kind(ErrorKind::Unreachable) } else { cause }
}

impl Phase {
    const CLOSED: Self = Self::Over(Error::fixed(&(ErrorKind::Closed, "the connection is closed")));

    /// Advances a connect that has had no answer.
    #[cold]
    fn dial<T>(&mut self, effort: Effort) -> Result<Attempt<T>> {
        match self {
            Self::Dialing(dial) => match dial.advance(effort.now().unwrap_or_else(Instant::now)) {
                Ok(Attempt::Done(connected)) => {
                    let deadline = dial.deadline();
                    control::call(|| *self = Self::Live(Session::new(connected, deadline)));
                }
                Ok(Attempt::Busy) => {}
                Ok(Attempt::Idle(timer)) => return Ok(Attempt::Idle(timer)),
                Err(cause) => *self = Self::Over(cause),
            },
            Self::Live(_) => {}
            Self::Over(cause) => return Err(cause.clone()),
        }
        Ok(Attempt::Busy)
    }
}

impl Member for Driver {
    fn signal(&self) -> &Arc<Signal> {
        &self.signal
    }

    fn leave(&self) {
        let _ = self.with(|session| session.rx.is_paused = false);
    }

    fn poll(&self, effort: Effort, interest: Events) -> Attempt<Events> {
        let mut phase = self.phase.lock();
        let session = match &mut *phase {
            _ if self.signal.is_interrupted() => return Attempt::Done(Events::CLOSED),
            Phase::Live(session) => session,
            phase => return phase.dial(effort).unwrap_or(Attempt::Done(Events::CLOSED)),
        };
        session.rx.is_paused = !interest.contains(Events::READABLE);
        let advanced = session.advance(effort, false);
        let mut events = events(session, interest);
        if self.announces.load(Relaxed) && !session.life.is_greeting() && !session.life.is_closing() {
            self.announces.store(false, Relaxed);
            events |= Events::CONNECTED;
        }
        if events.is_empty() { advanced } else { Attempt::Done(events) }
    }
}

fn events(session: &mut Session, interest: Events) -> Events {
    // Readable promises a whole message, so a long one is gathered first.
    if interest.contains(Events::READABLE)
        && !session.life.is_closing()
        && let Err(cause) = session.gather()
    {
        session.fail(cause);
    }
    let takes_messages = session.takes_messages();
    let Session { life, tx, sq, rx, rma, .. } = session;
    if life.is_closing() {
        return if life.close_outcome(tx, sq, rma).is_some() { Events::CLOSED } else { Events::empty() };
    }
    let mut events = Events::empty();
    events.set(Events::READABLE, rx.has_message());
    events.set(Events::COMPLETION, rma.has_outcomes());
    if interest.contains(Events::WRITABLE) && tx.has_promised() {
        let has_turn = takes_messages && tx.is_free();
        if !has_turn {
            tx.await_turn();
        }
        events.set(Events::WRITABLE, tx.take_writable(sq, has_turn));
    }
    events &= interest;
    events.set(Events::CLOSED, events.is_empty() && life.has_ended() && !rma.is_busy());
    events
}
