//! The loop behind every blocking call: try, spin, yield, sleep, give up.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Signal;
use super::sys::involuntary_switches;
use crate::error::Result;

/// How long a call may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    /// Until it succeeds, fails or is shut down.
    Forever,
    /// At most this long. Zero never blocks.
    After(Duration),
}

impl Timeout {
    /// Never blocks.
    pub const NOW: Self = Self::After(Duration::ZERO);

    pub(crate) fn deadline(self, start: Instant) -> Option<Instant> {
        match self {
            Self::Forever => None,
            Self::After(limit) => start.checked_add(limit),
        }
    }
}

impl From<Duration> for Timeout {
    fn from(limit: Duration) -> Self {
        Self::After(limit)
    }
}

/// The sooner of two deadlines, where `None` is never.
pub fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

/// How much an attempt should do. Most attempts are quick, and do not read the clock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Quick,
    /// Run the timers too.
    Timers(Instant),
    /// Run the timers, and ask the device to signal further work: the caller will sleep.
    BeforeSleep(Instant),
}

impl Effort {
    pub fn now(self) -> Option<Instant> {
        match self {
            Self::Quick => None,
            Self::Timers(now) | Self::BeforeSleep(now) => Some(now),
        }
    }
}

/// How an attempt went.
pub enum Attempt<T> {
    Done(T),
    /// Not done, but something moved.
    Busy,
    /// Nothing moved. Holds the time of the next timer, which only counts before a sleep.
    Idle(Option<Instant>),
}

/// Repeats `attempt` until it is done, or fails, or the time is up, which gives `None`.
/// After `spin` of idleness it sleeps on `signal`.
#[inline(always)]
pub fn until<T>(
    signal: &Arc<Signal>,
    timeout: Timeout,
    spin: Duration,
    mut attempt: impl FnMut(Effort) -> Result<Attempt<T>>,
) -> Result<Option<T>> {
    let mut effort = Effort::Quick;
    let mut quick_tries = if may_spin(timeout, spin) { QUICK_TRIES } else { 0 };
    let mut moved = false;
    let mut clock = None;
    loop {
        let seen = signal.epoch();
        let idle = match attempt(effort)? {
            Attempt::Done(value) => return Ok(Some(value)),
            Attempt::Busy => None,
            Attempt::Idle(timer) => Some(timer),
        };
        moved |= idle.is_none();
        if quick_tries > 0 {
            quick_tries -= 1;
            effort = Effort::Quick;
            continue;
        }
        let clock = clock.get_or_insert_with(|| Clock::start(timeout, spin));
        match (effort, idle) {
            _ if clock.expired => return Ok(None),
            (Effort::BeforeSleep(_), Some(timer)) => {
                signal.sleep(seen, earliest(clock.deadline, timer));
                effort = Effort::Quick;
            }
            _ => (effort, quick_tries) = clock.tick(signal, std::mem::take(&mut moved)),
        }
    }
}

#[inline(always)]
fn may_spin(timeout: Timeout, spin: Duration) -> bool {
    timeout != Timeout::NOW && !spin.is_zero() && !CROWDED.load(Relaxed)
}

/// Attempts between two looks at the clock.
const QUICK_TRIES: u32 = 48;
/// How often a waiter that never sleeps looks for disconnects and other events.
const SERVE_INTERVAL: Duration = Duration::from_micros(500);
/// Idleness after which a spinner offers its core, in case the peer needs it.
const YIELD_AFTER: Duration = Duration::from_micros(4);

/// Whether waiters share their cores, so that spinning only keeps the answer from coming.
static CROWDED: AtomicBool = AtomicBool::new(false);

/// Yields, and learns from that who else wants the core.
fn offer_core(age: u64, now: Instant) {
    /// A yield this long has given a whole time slice to another program. A sleeper would have been woken
    /// sooner, so for a while waiters spin and sleep without yielding.
    const COSTLY_YIELD: Duration = Duration::from_micros(700);
    const PAUSE_NANOS: u64 = 200_000_000;
    static LAST_COSTLY: AtomicU64 = AtomicU64::new(u64::MAX / 2);
    if age.wrapping_sub(LAST_COSTLY.load(Relaxed)) < PAUSE_NANOS {
        return;
    }
    std::thread::yield_now();
    if now.elapsed() >= COSTLY_YIELD {
        LAST_COSTLY.store(age, Relaxed);
        CROWDED.store(false, Relaxed);
    } else if let Some(were_taken) = count_yield() {
        CROWDED.store(were_taken, Relaxed);
    }
}

/// After every few of a thread's yields, says whether most have run another thread. Their duration cannot tell:
/// a system call on one machine takes as long as a switch of threads on another.
fn count_yield() -> Option<bool> {
    const SAMPLE: u64 = 8;
    thread_local! {
        static YIELDS: Cell<u64> = const { Cell::new(0) };
        static SWITCHES: Cell<u64> = const { Cell::new(0) };
    }
    YIELDS.set(YIELDS.get() + 1);
    YIELDS.get().is_multiple_of(SAMPLE).then(|| {
        let switches = involuntary_switches();
        switches.wrapping_sub(SWITCHES.replace(switches)) > SAMPLE / 2
    })
}

struct Clock {
    deadline: Option<Instant>,
    spin: Duration,
    idle_since: Instant,
    expired: bool,
}

impl Clock {
    fn start(timeout: Timeout, spin: Duration) -> Self {
        let now = Instant::now();
        Self { deadline: timeout.deadline(now), spin, idle_since: now, expired: false }
    }

    /// Decides the next attempt, and how many quick ones follow it.
    #[inline(never)]
    fn tick(&mut self, signal: &Signal, moved: bool) -> (Effort, u32) {
        let now = Instant::now();
        if moved {
            self.idle_since = now;
        }
        let idle = now - self.idle_since;
        self.expired = self.deadline.is_some_and(|deadline| now >= deadline);
        if idle >= self.spin && !self.expired {
            return (Effort::BeforeSleep(now), 0);
        }
        signal.hub.serve(now, SERVE_INTERVAL.min(self.spin.saturating_mul(16)));
        if !self.expired && (idle >= YIELD_AFTER || CROWDED.load(Relaxed)) {
            offer_core(signal.hub.age(now), now);
        }
        (Effort::Timers(now), if self.expired || CROWDED.load(Relaxed) { 0 } else { QUICK_TRIES })
    }
}
