//! A pair of fences that act as two full ones, of which the frequent side pays almost nothing.
//!
//! `membarrier(2)` makes every running thread of the process execute a full fence, so the other side needs
//! only to keep the compiler from reordering. A sandbox may start refusing that call at any time. The process
//! then changes, once and for good, to a full fence on both sides.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, compiler_fence, fence};
use std::time::{Duration, Instant};

use rustix::thread::{MembarrierCommand, membarrier};

use crate::sys;

/// Nobody has asked the kernel yet.
const UNREGISTERED: u8 = 0;
/// `membarrier` works. This is the only mode in which the light side leaves its fence out.
pub(crate) const ASYMMETRIC: u8 = 1;
/// `membarrier` has failed, and stores that counted on it may not be visible yet.
const DRAINING: u8 = 2;
/// Both sides execute a full fence.
const SYMMETRIC: u8 = 3;

/// Every thread reads this all the time, so nothing that is written may share its cache line.
#[repr(align(128))]
struct Mode(AtomicU8);

static MODE: Mode = Mode(AtomicU8::new(UNREGISTERED));

/// Three periods of the slowest scheduler tick. A CPU empties its store buffer within microseconds by itself,
/// and at the latest when a tick or a context switch takes the scheduler's lock.
const DRAIN_TIME: Duration = Duration::from_millis(30);

/// The frequent side: orders this thread's earlier stores before its later loads, as seen by a thread that
/// calls [`heavy_fence`].
#[inline(always)]
pub fn light_fence() {
    if mode_after_stores() != ASYMMETRIC {
        full_fence();
    }
}

/// The rare side: a full fence here, and at each [`light_fence`] of this process's other threads.
///
/// It cannot fail. The first time that the kernel refuses `membarrier`, it takes 30 ms.
pub fn heavy_fence() {
    fence(SeqCst);
    if !(has_heavy_fence() && membarrier(MembarrierCommand::PrivateExpedited).is_ok()) {
        become_symmetric();
    }
    fence(SeqCst);
}

/// Whether [`light_fence`] is free, as far as is known. The fences are right either way.
pub fn has_heavy_fence() -> bool {
    if MODE.0.load(Acquire) == UNREGISTERED {
        let registered = membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
        // The first answer stands, as threads may have different filters.
        let _ = MODE.0.compare_exchange(
            UNREGISTERED,
            if registered { ASYMMETRIC } else { SYMMETRIC },
            SeqCst,
            Relaxed,
        );
    }
    MODE.0.load(Acquire) == ASYMMETRIC
}

/// A whole light fence if it returns [`ASYMMETRIC`], and none otherwise.
#[inline(always)]
pub(crate) fn mode_after_stores() -> u8 {
    compiler_fence(SeqCst);
    MODE.0.load(Relaxed)
}

#[cold]
fn full_fence() {
    fence(SeqCst);
}

/// A thread that still read `ASYMMETRIC` made its stores before the change, so they only need time to land.
/// Time is the one means that a sandbox cannot take away: it may refuse signals and CPU affinity too, and
/// `mprotect` interrupts no other CPU where the hardware broadcasts TLB invalidations.
fn become_symmetric() {
    if MODE.0.fetch_max(DRAINING, SeqCst) == SYMMETRIC {
        return;
    }
    let start = Instant::now();
    while let Some(left) = DRAIN_TIME.checked_sub(start.elapsed()) {
        sys::nap(left);
    }
    MODE.0.store(SYMMETRIC, SeqCst);
}
