//! What the lock needs of the machine, and loom's stand-ins for it.

#[cfg(feature = "loom")]
pub use model::*;
#[cfg(not(feature = "loom"))]
pub use real::*;

#[cfg(not(feature = "loom"))]
mod real {
    pub use std::sync::atomic::{AtomicPtr, AtomicUsize};
    use std::sync::atomic::{Ordering, compiler_fence};
    pub use std::sync::{Mutex, MutexGuard};
    use std::time::Duration;

    use rustix::thread::{MembarrierCommand, membarrier};

    /// This many turns of an ordinary mutex cost more than one revocation, which bounds the worst pattern
    /// of use at under twice the cost of never biasing.
    pub const TURNS_TO_EARN_BIAS: u32 = 1024;

    /// A number, never zero, that no other live thread has. The thread pointer saves the call that thread-local storage
    /// costs in a shared library.
    #[inline(always)]
    pub fn thread() -> usize {
        let id: usize;
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the ABI keeps the thread pointer at fs:0.
        unsafe {
            std::arch::asm!("mov {}, fs:0", out(reg) id, options(nostack, pure, readonly, preserves_flags));
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            thread_local!(static MARK: u8 = const { 0 });
            id = MARK.with(|mark| std::ptr::from_ref(mark).addr());
        }
        id
    }

    #[inline(always)]
    pub fn light_fence() {
        compiler_fence(Ordering::SeqCst);
    }

    pub fn has_heavy_fence() -> bool {
        membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
    }

    pub fn heavy_fence() {
        membarrier(MembarrierCommand::PrivateExpedited).expect("registered before the bias was granted");
    }

    /// An owner leaves without a system call, so whoever waits for it has to keep looking.
    pub fn back_off(round: &mut u32) {
        *round = round.saturating_add(1);
        match round.checked_sub(200) {
            None => std::hint::spin_loop(),
            Some(naps) => std::thread::sleep(Duration::from_micros(1 << naps.min(10))),
        }
    }
}

#[cfg(feature = "loom")]
mod model {
    pub use loom::sync::atomic::{AtomicPtr, AtomicUsize};
    use loom::sync::atomic::{Ordering, fence};
    pub use loom::sync::{Mutex, MutexGuard};

    pub const TURNS_TO_EARN_BIAS: u32 = 2;

    pub fn thread() -> usize {
        static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
        loom::thread_local!(static ID: usize = NEXT.fetch_add(1, Ordering::Relaxed));
        ID.with(|id| *id)
    }

    /// `membarrier` promises that the pair of fences acts as two full ones.
    pub fn light_fence() {
        fence(Ordering::SeqCst);
    }

    pub use light_fence as heavy_fence;

    pub fn has_heavy_fence() -> bool {
        true
    }

    pub fn back_off(_round: &mut u32) {
        loom::thread::yield_now();
    }
}
