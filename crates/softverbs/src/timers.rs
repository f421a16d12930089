//! What the progress thread is to do later, and the descriptor that wakes it.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use rustix::event::EventfdFlags;

use crate::cancel::Fd;
use crate::error::Result;
use crate::sync::Mutex;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// The requester of the queue pair with this index tries again, or gives up.
    Retry(u32),
    /// The rings that the queue pair with this index writes give their memory back, if they are idle.
    Trim(u32),
    /// The injected fault at this position of the settings begins.
    Outage(usize),
    /// A CQ has overrun, and its queue pairs are to fail.
    Overrun,
    /// Callers wait that could be neither accepted nor refused.
    Accept,
    /// Links that nothing uses are given up.
    IdleLinks,
    /// This rdma_cm id looks for its listener again.
    Redial(u32),
}

#[derive(Default)]
struct Schedule {
    in_order: BTreeSet<(Instant, Timer)>,
    due: HashMap<Timer, Instant>,
    /// When the thread will look again by itself.
    next_look: Option<Instant>,
}

impl Schedule {
    fn remove(&mut self, timer: Timer) {
        if let Some(due) = self.due.remove(&timer) {
            self.in_order.remove(&(due, timer));
        }
    }
}

pub struct Timers {
    schedule: Mutex<Schedule>,
    wake_up: Fd,
}

impl Timers {
    pub fn new() -> Result<Self> {
        let wake_up = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into();
        Ok(Self { schedule: Mutex::default(), wake_up })
    }

    /// Gets an edge whenever the thread is to wake up. It is never read.
    pub fn wake_up_fd(&self) -> BorrowedFd<'_> {
        self.wake_up.as_fd()
    }

    #[cold]
    pub fn wake_thread(&self) {
        let _ = rustix::io::write(&self.wake_up, &1_u64.to_ne_bytes());
    }

    /// Makes a timer fire at `due`, unless it is set to fire sooner. A timer that fires in vain does no harm.
    pub fn set(&self, timer: Timer, due: Instant) {
        let mut schedule = self.schedule.lock();
        if schedule.due.get(&timer).is_some_and(|&set| set <= due) {
            return;
        }
        schedule.remove(timer);
        schedule.due.insert(timer, due);
        schedule.in_order.insert((due, timer));
        if schedule.next_look.is_none_or(|look| due < look) {
            schedule.next_look = Some(due);
            self.wake_thread();
        }
    }

    /// Takes a timer that is due.
    pub fn take_due(&self, now: Instant) -> Option<Timer> {
        let mut schedule = self.schedule.lock();
        let &(_, timer) = schedule.in_order.first().filter(|first| first.0 <= now)?;
        schedule.remove(timer);
        Some(timer)
    }

    /// When the thread must look again. It is woken if that changes.
    pub fn next_due(&self) -> Option<Instant> {
        let mut schedule = self.schedule.lock();
        schedule.next_look = schedule.in_order.first().map(|first| first.0);
        schedule.next_look
    }
}
