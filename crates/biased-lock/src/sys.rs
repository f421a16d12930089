//! What the lock needs of the machine. Nothing here is a pthread cancellation point.

pub use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};
pub use std::sync::{Mutex, MutexGuard};
pub use std::thread_local;
use std::time::Duration;

/// This many turns of an ordinary mutex cost more than one revocation, which bounds the worst pattern
/// of use at under twice the cost of never biasing.
pub const TURNS_TO_EARN_BIAS: u32 = 1024;

/// An even number, never zero, that no other live thread has. The thread pointer saves the call that
/// thread-local storage costs in a shared library.
#[inline(always)]
pub fn thread() -> usize {
    let id: usize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the ABI keeps the thread pointer at fs:0.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) id, options(nostack, pure, nomem, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        thread_local!(static MARK: u16 = const { 0 });
        id = MARK.with(|mark| std::ptr::from_ref(mark).addr());
    }
    id
}

/// An owner leaves without a system call, so whoever waits for it has to keep looking.
pub fn back_off(round: &mut u32) {
    *round = round.saturating_add(1);
    match round.checked_sub(200) {
        None => std::hint::spin_loop(),
        Some(naps) => nap(Duration::from_micros(1 << naps.min(10))),
    }
}

/// Sleeps for at most `time`, which is under a second.
pub fn nap(time: Duration) {
    let _ =
        rustix::thread::nanosleep(&rustix::thread::Timespec { tv_sec: 0, tv_nsec: time.subsec_nanos() as _ });
}
