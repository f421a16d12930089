//! The epoll set of a process, which its waiters take turns to serve.
//!
//! Channels are shared, so whoever reads one finds the others' events too. One sleeper leads: it blocks in
//! epoll and passes on what it finds. The rest follow, each asleep on its own futex, and one of them is asked
//! to lead when the leader leaves.
//!
//! The set holds the feeds, which bring completions, and the control set, which holds all that is rare:
//! rdma_cm's and the devices' events, the sockets of TCP setup, and shutdowns.

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::event::epoll::{EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};

use super::futex::{Futex, remaining};
use super::sys::{AtomicBool, AtomicU64, AtomicUsize, Mutex, epoll, io};
use crate::cancel::Shield;
use crate::error::{During, Result};
use crate::verbs::{PerProcess, keep_from_children};

/// Something that acts when its descriptor is ready. It runs on any waiters' threads, even at once, and
/// must not block.
pub trait Source: Send + Sync {
    fn ready(&self);
}

/// A completion channel. Besides the hub, each poller's descriptor that has a member on it watches it.
pub trait Feed: Source + AsFd {}

pub struct Hub {
    epoll: OwnedFd,
    control: OwnedFd,
    /// An eventfd that gets the leader out of epoll.
    waker: OwnedFd,
    /// An eventfd in the control set, for a signal handler to have a signal's observer told.
    interrupts: OwnedFd,
    /// How many pollers' descriptors hold the control set.
    exports: AtomicUsize,
    sources: Mutex<HashMap<u64, Weak<dyn Source>>>,
    next_token: AtomicU64,
    turns: Mutex<Turns>,
    /// The address of the futex whose waiter is blocked in epoll, or zero.
    blocked_leader: AtomicUsize,
    /// What to call after any interrupt, which itself may take no lock, by the address of a signal.
    pub(super) on_interrupt: Mutex<HashMap<usize, Arc<dyn Fn() + Send + Sync>>>,
    is_in_passing: AtomicBool,
    born: Instant,
    /// When the set was last served, as an `age`.
    served: AtomicU64,
}

#[derive(Default)]
struct Turns {
    has_leader: bool,
    followers: Vec<Arc<Futex>>,
}

const WAKER: u64 = 0;
const CONTROL: u64 = 1;
const INTERRUPTS: u64 = 2;
const FIRST_SOURCE: u64 = 3;

impl Hub {
    pub fn get() -> Result<&'static Self> {
        static HUB: PerProcess<Hub> = PerProcess::new();
        HUB.get_or_try_init(|| Self::new().during("creating the event descriptors"))
    }

    fn new() -> rustix::io::Result<Self> {
        let new_set = || epoll::create(epoll::CreateFlags::CLOEXEC);
        let new_eventfd = || eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let (epoll, control, waker, interrupts) = (new_set()?, new_set()?, new_eventfd()?, new_eventfd()?);
        for (set, file, token) in
            [(&epoll, &waker, WAKER), (&epoll, &control, CONTROL), (&control, &interrupts, INTERRUPTS)]
        {
            epoll::add(set, file, EventData::new_u64(token), EventFlags::IN)?;
        }
        Ok(Self {
            epoll,
            control,
            waker,
            interrupts,
            exports: AtomicUsize::new(0),
            sources: Mutex::default(),
            next_token: AtomicU64::new(FIRST_SOURCE),
            turns: Mutex::default(),
            blocked_leader: AtomicUsize::new(0),
            on_interrupt: Mutex::default(),
            is_in_passing: AtomicBool::new(false),
            born: Instant::now(),
            served: AtomicU64::new(0),
        })
    }

    pub fn control_set(&'static self) -> ControlSet {
        self.exports.fetch_add(1, Relaxed);
        ControlSet(self)
    }

    /// A time as a number that fits an atomic: nanoseconds since the hub was made.
    pub(super) fn age(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.born).as_nanos() as u64
    }

    /// The last multiple of `step` up to `time`, on a clock that the whole process shares.
    pub fn align(&self, time: Instant, step: Duration) -> Instant {
        time - Duration::from_nanos(self.age(time).checked_rem(step.as_nanos() as u64).unwrap_or(0))
    }

    /// Calls `source` whenever `file` has these events, for as long as the result lives.
    pub fn watch<F: AsFd>(
        &'static self,
        file: F,
        events: EventFlags,
        source: Weak<dyn Source>,
    ) -> Result<Watch<F>> {
        self.add(&self.control, file, events, source)
    }

    /// Watches the file of a [`Feed`] for input.
    pub fn watch_feed<F: AsFd>(&'static self, file: F, feed: Weak<dyn Source>) -> Result<Watch<F>> {
        self.add(&self.epoll, file, EventFlags::IN, feed)
    }

    fn add<F: AsFd>(
        &'static self,
        set: &'static OwnedFd,
        file: F,
        events: EventFlags,
        source: Weak<dyn Source>,
    ) -> Result<Watch<F>> {
        let token = self.next_token.fetch_add(1, Relaxed);
        self.sources.lock().insert(token, source);
        keep_from_children(file.as_fd(), true);
        let watch = Watch { hub: self, set, token, file };
        epoll::add(set, &watch.file, EventData::new_u64(token), events).during("watching a descriptor")?;
        Ok(watch)
    }

    /// Calls `source` each time the set is served, and keeps it ready, for as long as the result lives.
    pub fn remind(&'static self, source: Weak<dyn Source>) -> Result<Watch<OwnedFd>> {
        self.watch(eventfd(1, EventfdFlags::CLOEXEC)?, EventFlags::IN, source)
    }

    /// For a source: whether the thread that calls it is spinning, and no program sleeps on a poller's
    /// descriptor, which a reminder would keep awake.
    pub fn is_served_in_passing(&self) -> bool {
        self.is_in_passing.load(Relaxed) && self.exports.load(Relaxed) == 0
    }

    /// Passes on the events that are there, unless that was done within `interval` or is being done.
    pub fn serve(&self, now: Instant, interval: Duration) {
        let now = self.age(now);
        if now.saturating_sub(self.served.load(Relaxed)) < interval.as_nanos() as u64 {
            return;
        }
        self.served.store(now, Relaxed);
        if !std::mem::replace(&mut self.turns.lock().has_leader, true) {
            let _turn = Turn { hub: self, leads: true };
            self.is_in_passing.store(!interval.is_zero(), Relaxed);
            self.lead(Some(Timespec::default()));
            self.is_in_passing.store(false, Relaxed);
        }
    }

    /// Sleeps until `has_news`, or the deadline. Whoever brings the news calls [`wake`](Self::wake) afterwards.
    pub(super) fn sleep(&self, futex: &Arc<Futex>, has_news: impl Fn() -> bool, deadline: Option<Instant>) {
        let waiting = || !has_news() && deadline.is_none_or(|deadline| Instant::now() < deadline);
        let mut turn = Turn { hub: self, leads: false };
        loop {
            let mark = futex.mark();
            if turn.leads {
                // Published before the last look for news, so a notifier either is seen or writes to the waker.
                self.blocked_leader.store(Arc::as_ptr(futex).addr(), SeqCst);
            }
            if !waiting() {
                return;
            }
            if turn.leads {
                self.lead(remaining(deadline));
            } else {
                turn.leads = self.lead_or_follow(futex, mark, deadline);
            }
        }
    }

    /// Takes the lead if it is free. Otherwise sleeps as a follower, and returns false.
    fn lead_or_follow(&self, futex: &Arc<Futex>, mark: u32, deadline: Option<Instant>) -> bool {
        let mut turns = self.turns.lock();
        if !std::mem::replace(&mut turns.has_leader, true) {
            return true;
        }
        turns.followers.push(futex.clone());
        drop(turns);
        futex.sleep(mark, deadline);
        let followers = &mut self.turns.lock().followers;
        if let Some(index) = followers.iter().rposition(|follower| Arc::ptr_eq(follower, futex)) {
            followers.swap_remove(index);
        }
        false
    }

    fn lead(&self, timeout: Option<Timespec>) {
        let mut room = [MaybeUninit::uninit(); epoll::BATCH];
        let ready = epoll::wait(&self.epoll, &mut room, timeout.as_ref());
        self.blocked_leader.store(0, SeqCst);
        ready.iter().for_each(|event| self.dispatch(event.data.u64()));
    }

    fn dispatch(&self, token: u64) {
        let _shield = Shield::new();
        match token {
            WAKER => drop(io::read(&self.waker, &mut [0; 8])),
            CONTROL => {
                let mut room = [MaybeUninit::uninit(); epoll::BATCH];
                let ready = epoll::wait(&self.control, &mut room, Some(&Timespec::default()));
                ready.iter().for_each(|event| self.dispatch(event.data.u64()));
            }
            INTERRUPTS => {
                let _ = io::read(&self.interrupts, &mut [0; 8]);
                let calls: Vec<_> = self.on_interrupt.lock().values().cloned().collect();
                calls.iter().for_each(|call| call());
            }
            _ => {
                let source = self.sources.lock().get(&token).and_then(Weak::upgrade);
                source.inspect(|source| source.ready());
            }
        }
    }

    /// Wakes those who sleep with `futex`, leading or following. Safe in a signal handler, as is the next.
    pub(super) fn wake(&self, futex: &Futex) {
        futex.wake();
        if self.blocked_leader.load(SeqCst) == ptr::from_ref(futex).addr() {
            let _ = io::write(&self.waker, &1u64.to_ne_bytes());
        }
    }

    pub(super) fn announce_interrupt(&self) {
        let _ = io::write(&self.interrupts, &1u64.to_ne_bytes());
    }
}

/// The control set, for a poller's descriptor to hold. It is readable while it needs serving.
pub struct ControlSet(&'static Hub);

impl ControlSet {
    /// Passes on its events, whoever leads.
    pub fn serve(&self) {
        self.0.dispatch(CONTROL);
    }
}

impl AsFd for ControlSet {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.control.as_fd()
    }
}

impl Drop for ControlSet {
    fn drop(&mut self) {
        self.0.exports.fetch_sub(1, Relaxed);
    }
}

/// A waiter's stay at the hub. Whoever leaves it without a leader asks a follower to lead: even
/// one that never led, as it may be the follower that was asked.
struct Turn<'a> {
    hub: &'a Hub,
    leads: bool,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut turns = self.hub.turns.lock();
        if self.leads {
            self.hub.blocked_leader.store(0, SeqCst);
            turns.has_leader = false;
        }
        if !turns.has_leader
            && let Some(follower) = turns.followers.first()
        {
            follower.wake();
        }
    }
}

/// A file in the hub's set. It leaves the set before it is closed, as a child may hold it for a moment.
pub struct Watch<F: AsFd> {
    hub: &'static Hub,
    set: &'static OwnedFd,
    token: u64,
    pub file: F,
}

impl<F: AsFd> Watch<F> {
    /// Sends later events to another source.
    pub fn redirect(&self, source: Weak<dyn Source>) {
        self.hub.sources.lock().insert(self.token, source);
    }
}

impl<F: AsFd> Drop for Watch<F> {
    fn drop(&mut self) {
        let _ = epoll::delete(self.set, &self.file);
        keep_from_children(self.file.as_fd(), false);
        self.hub.sources.lock().remove(&self.token);
    }
}
