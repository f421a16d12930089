//! What a connection's threads and its poller share: the lock around the session, and the waiting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;

use super::Dial;
use super::api::NOT_ESTABLISHED;
use super::express::Gate;
use super::lifecycle::LINGER;
use super::session::{Session, Stage};
use crate::domain::Domain;
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::options::Settings;
use crate::wait::{self, Attempt, Effort, Events, Member, Signal, Timeout};
use biased_lock::{Mutex, MutexGuard};

pub enum Phase {
    Dialing(Box<dyn Dial>),
    Live(Box<Session>),
    /// It never connected, or it is closed.
    Over(Box<Error>),
}

/// What stays the same once the peer has answered, and so can be borrowed.
pub struct Facts {
    pub domain: Domain,
    pub private_data: Vec<u8>,
}

pub struct Core {
    pub signal: Arc<Signal>,
    phase: Mutex<Phase>,
    facts: OnceCell<Facts>,
    pub spin: Duration,
    close_timeout: Timeout,
    /// Whether a poller has yet to report the end of the handshake.
    pub announces: AtomicBool,
}

impl Core {
    pub fn new(signal: Arc<Signal>, settings: &Settings, phase: Phase) -> Arc<Self> {
        let (spin, close_timeout) = (settings.spin, settings.close_timeout);
        let (phase, facts) = (Mutex::new(phase), OnceCell::new());
        Arc::new(Self { signal, phase, facts, spin, close_timeout, announces: true.into() })
    }

    /// Repeats `step`, with the lock released between tries, until it gives a value.
    #[inline(always)]
    pub fn wait<T>(
        &self,
        timeout: Timeout,
        timed_out: &'static str,
        mut step: impl FnMut(&mut Session) -> Result<Option<T>>,
    ) -> Result<T> {
        let value = wait::until(&self.signal, timeout, self.spin, |effort| {
            self.signal.check()?;
            self.attempt(effort, &mut step).map_err(never_a_timeout)
        })?;
        value.ok_or_else(|| Error::new(ErrorKind::TimedOut, timed_out))
    }

    /// The lock, for anything but the usual case of a call.
    #[inline(always)]
    fn lock(&self) -> MutexGuard<'_, Phase> {
        let mut phase = self.phase.lock();
        if let Phase::Live(session) = &mut *phase {
            session.gate = Gate::CLOSED;
        }
        phase
    }

    /// Tries the usual case of a call, which skips the loop of [`wait`](Self::wait) and its upkeep.
    #[inline(always)]
    pub fn express<T>(&self, step: impl FnOnce(&mut Session) -> T) -> Option<T> {
        if self.signal.is_interrupted() {
            return None;
        }
        let Phase::Live(session) = &mut *self.phase.lock() else { return None };
        session.open_gate();
        Some(step(session))
    }

    /// The same for a call that follows another of its kind, by the thread that makes most of them.
    /// The caller knows that there has been no shutdown.
    #[inline(always)]
    pub fn express_again<T>(&self, step: impl FnOnce(&mut Session) -> T) -> Option<T> {
        let Phase::Live(session) = &mut *self.phase.lock_if_biased()? else { return None };
        session.check_gate();
        Some(step(session))
    }

    /// Waits for the handshake of a connection that the program does not have yet.
    pub fn finish_handshake(&self) -> Result<()> {
        self.announces.store(false, Relaxed);
        self.settle(|session| session.is_established().map(|is_done| is_done.then_some(())).transpose())
    }

    /// Ends it as a crash would, so that the peer does not take what it has for all.
    pub fn abort(&self) {
        let _ =
            self.with(|session| session.fail(error!(Lost, "the thread that had the connection panicked")));
    }

    /// Waits for something that the session's own timers bound, and that no shutdown may cut short.
    pub fn settle<T>(&self, mut step: impl FnMut(&mut Session) -> Option<Result<T>>) -> Result<T> {
        let mut step = |session: &mut Session| step(session).transpose();
        let value =
            wait::until(&self.signal, Timeout::Forever, self.spin, |effort| self.attempt(effort, &mut step))?;
        value.ok_or_else(|| error!(Internal, "a wait without a limit timed out"))
    }

    #[inline(always)]
    pub fn attempt<T>(
        &self,
        effort: Effort,
        step: &mut impl FnMut(&mut Session) -> Result<Option<T>>,
    ) -> Result<Attempt<T>> {
        let mut phase = self.lock();
        let Phase::Live(session) = &mut *phase else {
            return Ok(phase.dial(effort)?.map_or(Attempt::Busy, Attempt::Idle));
        };
        let mut advanced = false;
        loop {
            if let Some(value) = step(session)? {
                return Ok(Attempt::Done(value));
            }
            if advanced {
                return Ok(Attempt::Busy);
            }
            if let idle @ Attempt::Idle(_) = session.advance(effort) {
                return Ok(idle);
            }
            advanced = true;
        }
    }

    /// Runs `act` on the session now, or fails if there is none.
    #[inline]
    pub fn with<T>(&self, act: impl FnOnce(&mut Session) -> T) -> Result<T> {
        match &mut *self.lock() {
            Phase::Live(session) => Ok(act(session)),
            Phase::Dialing(_) => bail!(TimedOut, "{NOT_ESTABLISHED}"),
            Phase::Over(cause) => Err(never_a_timeout(Error::clone(cause))),
        }
    }

    pub fn facts(&self) -> Result<&Facts> {
        self.facts.get_or_try_init(|| {
            self.with(|session| Facts {
                domain: Domain::from_core(session.endpoint.domain.clone()),
                private_data: std::mem::take(&mut session.peer.private_data),
            })
        })
    }

    /// One try at the handshake.
    pub fn greet(&self, effort: Effort) -> Result<Attempt<()>> {
        self.attempt(effort, &mut |session| Ok(session.is_established()?.then_some(())))
    }

    pub fn start_close(&self) {
        let limit = if self.signal.is_interrupted() { LINGER.into() } else { self.close_timeout };
        match &mut *self.lock() {
            Phase::Live(session) => session.start_close(limit.deadline(Instant::now())),
            phase @ Phase::Dialing(_) => *phase = Phase::closed(),
            Phase::Over(_) => {}
        }
    }

    /// Closes and frees. Closing what never connected, or closing again, has nothing to flush.
    pub fn close(&self) -> Result<()> {
        self.signal.stop_forwarding();
        self.start_close();
        if self.with(|_| ()).is_err() {
            return Ok(());
        }
        let mut was_interrupted = self.signal.is_interrupted();
        let outcome = self.settle(|session| {
            if self.signal.is_interrupted() && !std::mem::replace(&mut was_interrupted, true) {
                session.start_close(Some(Instant::now()));
            }
            session.close_outcome()
        });
        let session = std::mem::replace(&mut *self.lock(), Phase::closed());
        drop(session);
        outcome.map_err(|cause| match cause.kind() {
            ErrorKind::TimedOut if was_interrupted => cause.into_kind(ErrorKind::Shutdown),
            _ => cause,
        })
    }
}

/// A handshake that has timed out is final, while a timeout tells the program to try again.
#[cold]
fn never_a_timeout(cause: Error) -> Error {
    if cause.kind() == ErrorKind::TimedOut { cause.into_kind(ErrorKind::Unreachable) } else { cause }
}

impl Phase {
    fn closed() -> Self {
        Self::Over(Box::new(error!(Closed, "the connection is closed")))
    }

    /// Gives the next timer if nothing moved.
    #[cold]
    fn dial(&mut self, effort: Effort) -> Result<Option<Option<Instant>>> {
        let dialer = match self {
            Self::Dialing(dialer) => dialer,
            Self::Live(_) => return Ok(None),
            Self::Over(cause) => return Err(Error::clone(cause)),
        };
        match dialer.advance(effort.now().unwrap_or_else(Instant::now)) {
            Ok(Attempt::Done(connected)) => {
                let mut session = Session::new(connected);
                session.greet_by(dialer.deadline());
                *self = Self::Live(session);
            }
            Ok(Attempt::Busy) => {}
            Ok(Attempt::Idle(timer)) => return Ok(Some(timer)),
            Err(cause) => *self = Self::Over(Box::new(cause)),
        }
        Ok(None)
    }
}

impl Member for Core {
    fn signal(&self) -> &Arc<Signal> {
        &self.signal
    }

    fn leave(&self) {
        let _ = self.with(|session| session.sending.is_paused = false);
    }

    fn poll(&self, effort: Effort, interest: Events) -> Attempt<Events> {
        let mut phase = self.lock();
        let session = match &mut *phase {
            _ if self.signal.is_interrupted() => return Attempt::Done(Events::CLOSED),
            Phase::Live(session) => session,
            phase => {
                return phase
                    .dial(effort)
                    .map_or(Attempt::Done(Events::CLOSED), |idle| idle.map_or(Attempt::Busy, Attempt::Idle));
            }
        };
        session.sending.is_paused = !interest.contains(Events::READABLE);
        let advanced = session.advance(effort);
        let mut events = session.events(interest);
        if session.stage == Stage::Open && self.announces.load(Relaxed) {
            self.announces.store(false, Relaxed);
            events |= Events::CONNECTED;
        }
        if events.is_empty() { advanced } else { Attempt::Done(events) }
    }
}

impl Session {
    fn events(&mut self, interest: Events) -> Events {
        if self.stage == Stage::Closing {
            return if self.close_outcome().is_some() { Events::CLOSED } else { Events::empty() };
        }
        // Readable promises a whole message, so a long one is gathered first.
        if interest.contains(Events::READABLE)
            && let Err(cause) = self.gather()
        {
            self.fail(cause);
        }
        let mut events = Events::empty();
        events.set(Events::READABLE, self.inbox.has_message());
        events.set(Events::COMPLETION, self.transfers.has_outcomes());
        events.set(Events::WRITABLE, interest.contains(Events::WRITABLE) && self.take_writable());
        events &= interest;
        events.set(Events::CLOSED, events.is_empty() && self.end.is_some() && !self.transfers.is_busy());
        events
    }
}
