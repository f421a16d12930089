//! What threads and processes synchronise with. `tests/loom` compiles the shared-memory protocols against
//! loom's atomics and fences instead.

pub use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::sync::atomic::{Ordering, compiler_fence};
use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::thread::{MembarrierCommand, Timespec, membarrier};

/// Acts as a full fence towards a process that calls [`fence_everyone`], and costs no instruction.
#[inline(always)]
pub fn light_fence() {
    compiler_fence(Ordering::SeqCst);
}

/// Lets [`fence_everyone`] reach this process. False if the system does not allow that.
pub fn accept_fences() -> bool {
    // The locks' own registration is made here too, because it takes milliseconds once there are threads.
    biased_lock::has_heavy_fence();
    membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok()
}

/// A full fence in every process that accepts them, which spares their data paths one of their own.
pub fn fence_everyone() {
    if membarrier(MembarrierCommand::GlobalExpedited).is_err() {
        // A sandbox refuses the call. A CPU empties its store buffer by itself in a thousandth of this time.
        let start = Instant::now();
        wait_until(|| start.elapsed() > Duration::from_millis(1));
    }
}

/// Waits for something that usually takes microseconds. It is no cancellation point.
pub fn wait_until(mut done: impl FnMut() -> bool) {
    const YIELDS: u32 = 200;
    let mut round = 0;
    while !done() {
        if round < YIELDS {
            round += 1;
            std::thread::yield_now();
        } else {
            let _ = rustix::thread::nanosleep(&Timespec { tv_sec: 0, tv_nsec: 100_000 });
        }
    }
}

/// An ordinary mutex, for what is off the data path. A panic does not poison it.
#[derive(Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives a value its own cache lines: two, because CPUs fetch them in pairs.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Padded<T>(pub T);
