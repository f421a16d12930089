//! What the hub's followers sleep on.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::event::Timespec;

use super::sys::{AtomicU32, futex};

pub struct Futex {
    wakes: AtomicU32,
    sleepers: AtomicU32,
}

impl Futex {
    pub fn new() -> Self {
        Self { wakes: AtomicU32::new(0), sleepers: AtomicU32::new(0) }
    }

    /// Safe in a signal handler.
    pub fn wake(&self) {
        self.wakes.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            let _ = futex::wake(&self.wakes, futex::Flags::PRIVATE, i32::MAX as u32);
        }
    }

    /// A mark for [`sleep`](Self::sleep), to be taken before the last look for news.
    pub fn mark(&self) -> u32 {
        self.wakes.load(SeqCst)
    }

    /// Sleeps until a wake after the mark, or the deadline. May return early.
    pub fn sleep(&self, mark: u32, deadline: Option<Instant>) {
        self.sleepers.fetch_add(1, SeqCst);
        let _ = futex::wait(&self.wakes, futex::Flags::PRIVATE, mark, remaining(deadline).as_ref());
        self.sleepers.fetch_sub(1, SeqCst);
    }
}

/// The time left until a deadline, for the kernel. Long waits are cut to what every kernel takes.
pub fn remaining(deadline: Option<Instant>) -> Option<Timespec> {
    const LONGEST: Duration = Duration::from_secs(3600);
    deadline?.saturating_duration_since(Instant::now()).min(LONGEST).try_into().ok()
}
