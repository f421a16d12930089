//! loom's stand-ins for the machine, for `tests/model.rs`.

pub mod sys {
    use std::sync::atomic::Ordering::Relaxed;

    pub use loom::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};
    pub use loom::sync::{Mutex, MutexGuard};
    pub use loom::thread_local;

    pub const TURNS_TO_EARN_BIAS: u32 = 2;

    pub fn thread() -> usize {
        static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(2);
        thread_local!(static ID: usize = NEXT.fetch_add(2, Relaxed));
        ID.with(|id| *id)
    }

    pub fn back_off(_round: &mut u32) {
        loom::thread::yield_now();
    }
}

pub mod fence {
    use loom::sync::atomic::{Ordering, fence};

    pub const ASYMMETRIC: u8 = 1;

    /// `membarrier` promises that the pair of fences acts as two full ones.
    pub fn light_fence() {
        fence(Ordering::SeqCst);
    }

    pub use light_fence as heavy_fence;

    /// The model's kernel never refuses.
    pub fn has_heavy_fence() -> bool {
        true
    }

    pub fn mode_after_stores() -> u8 {
        light_fence();
        ASYMMETRIC
    }
}
