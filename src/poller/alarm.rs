//! How a poller hears of its cold members, and how a program's own event loop hears of the poller.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, eventfd};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use crate::error::{During, Result};
use crate::wait::Signal;

pub struct Alarm {
    pub signal: Arc<Signal>,
    has_woken: AtomicBool,
    state: Mutex<State>,
    exported: OnceCell<Exported>,
}

#[derive(Default)]
struct State {
    /// The members that have had news since the poller last looked.
    woken: FxHashSet<u64>,
    /// What the exported descriptors are set to.
    is_ringing: bool,
    timer: Option<Instant>,
}

/// An epoll set of the hub's set, a bell for work at hand, and a timer for work to come.
struct Exported {
    epoll: OwnedFd,
    bell: OwnedFd,
    timer: OwnedFd,
}

impl Alarm {
    pub fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            signal: Signal::new()?,
            has_woken: false.into(),
            state: Mutex::default(),
            exported: OnceCell::new(),
        }))
    }

    pub fn wake(&self, member: u64) {
        let mut state = self.state.lock();
        state.woken.insert(member);
        self.has_woken.store(true, Ordering::SeqCst);
        self.ring(&mut state);
        drop(state);
        self.signal.notify();
    }

    /// Safe in a signal handler.
    pub fn interrupt(&self) {
        self.signal.interrupt();
        self.exported.get().inspect(|exported| exported.ring());
    }

    #[inline]
    pub fn has_woken(&self) -> bool {
        self.has_woken.load(Ordering::SeqCst)
    }

    pub fn take_woken(&self, mut take: impl FnMut(u64)) {
        let mut state = self.state.lock();
        self.has_woken.store(false, Ordering::SeqCst);
        // Draining costs by capacity, so a burst must not leave a large table behind.
        state.woken.drain().for_each(&mut take);
        state.woken.shrink_to(64);
    }

    #[inline]
    pub fn is_exported(&self) -> bool {
        self.exported.get().is_some()
    }

    pub fn export(&self) -> Result<BorrowedFd<'_>> {
        let exported = self.exported.get_or_try_init(|| Exported::new(self.signal.hub.fd()));
        let exported = exported.during("creating the poller's descriptor")?;
        self.ring(&mut self.state.lock());
        Ok(exported.epoll.as_fd())
    }

    /// Sets the descriptor to what a wait has left behind.
    pub fn publish(&self, has_work: bool, timed_out: bool, timer: Option<Instant>) -> Result<()> {
        let (Some(exported), mut state) = (self.exported.get(), self.state.lock()) else { return Ok(()) };
        if has_work || !state.woken.is_empty() {
            // After a timeout, an edge-triggered loop comes back only for a new edge.
            state.is_ringing &= !timed_out;
            self.ring(&mut state);
            return Ok(());
        }
        if std::mem::take(&mut state.is_ringing) {
            let _ = rustix::io::read(&exported.bell, &mut [0; 8]);
        }
        if self.signal.is_interrupted() {
            exported.ring();
        }
        if std::mem::replace(&mut state.timer, timer) != timer {
            // A zero would stop the timer, which is what no timer means.
            let delay = timer
                .map(|timer| timer.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1)));
            let it_value = delay.and_then(|delay| delay.try_into().ok()).unwrap_or_default();
            let setting = Itimerspec { it_value, it_interval: Default::default() };
            timerfd_settime(&exported.timer, TimerfdTimerFlags::empty(), &setting)
                .during("setting the poller's timer")?;
        }
        Ok(())
    }

    fn ring(&self, state: &mut State) {
        if let Some(exported) = self.exported.get()
            && !std::mem::replace(&mut state.is_ringing, true)
        {
            exported.ring();
        }
    }
}

impl Exported {
    fn new(hub: BorrowedFd<'_>) -> rustix::io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        for fd in [hub, bell.as_fd(), timer.as_fd()] {
            epoll::add(&epoll, fd, EventData::new_u64(0), EventFlags::IN)?;
        }
        Ok(Self { epoll, bell, timer })
    }

    fn ring(&self) {
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}
