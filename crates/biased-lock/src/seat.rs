//! The flags by which a thread that has the bias enters and leaves.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};

use crate::fence;
use crate::sys::{self, AtomicU8, AtomicUsize};

/// In `Seat::occupant`: no thread will write to the seat again, so another may have it.
const NOBODY: usize = 0;
/// Added to `Seat::occupant` while the thread holds the lock. Thread numbers are even.
const INSIDE: usize = 1;
/// In `Seat::grant`: equal to none of the fences' modes.
const REVOKED: u8 = u8::MAX;

/// One thread's place at one lock. Each thread has its own, because it may learn late that it has lost the
/// bias, and must not then overwrite its successor's flag. The alignment gives it a cache line to itself.
#[repr(align(128))]
pub struct Seat {
    /// The thread's number, plus `INSIDE`. Only that thread writes it, and one comparison tells it both that the
    /// seat is its own and that it is not entering twice.
    occupant: AtomicUsize,
    /// The fences' mode for which the bias was granted, or `REVOKED`. So the end of `membarrier` ends every
    /// bias at once, without a check of its own.
    grant: AtomicU8,
}

#[cfg(not(feature = "loom"))]
pub static VACANT: Seat = Seat { occupant: AtomicUsize::new(NOBODY), grant: AtomicU8::new(REVOKED) };
#[cfg(feature = "loom")]
loom::lazy_static!(pub static ref VACANT: Seat = Seat::empty(););

impl Seat {
    fn empty() -> Self {
        Self { occupant: AtomicUsize::new(NOBODY), grant: AtomicU8::new(REVOKED) }
    }

    /// Takes the lock, if this is the calling thread's seat and it has the bias.
    #[inline(always)]
    pub fn enter(&self) -> bool {
        if !self.is_mine() {
            return false;
        }
        self.step_in();
        // Pairs with the heavy fence in `revoke`: either this thread sees the bias gone, or that one sees it inside.
        let mode = fence::mode_after_stores();
        if self.grant.load(Relaxed) == mode {
            return true;
        }
        self.leave();
        false
    }

    // These two compile to one unlocked `inc` and one `dec`.
    #[inline(always)]
    fn step_in(&self) {
        self.occupant.store(self.occupant.load(Relaxed).wrapping_add(INSIDE), Release);
    }

    #[inline(always)]
    pub fn leave(&self) {
        self.occupant.store(self.occupant.load(Relaxed).wrapping_sub(INSIDE), Release);
    }

    /// Gives the calling thread, which holds the lock, the bias. It now holds the lock through this seat.
    pub fn grant(&self) {
        self.step_in();
        self.grant.store(fence::ASYMMETRIC, Relaxed);
    }

    /// Takes the bias away. The occupant may still be inside, but cannot enter again.
    pub fn revoke(&self) {
        self.grant.store(REVOKED, Relaxed);
        if !self.is_mine() && !self.is_free() {
            fence::heavy_fence();
        }
    }

    pub fn is_inside(&self) -> bool {
        self.occupant.load(Acquire) & INSIDE != 0
    }

    #[inline(always)]
    fn is_mine(&self) -> bool {
        self.occupant.load(Relaxed) == sys::thread()
    }

    fn is_free(&self) -> bool {
        self.occupant.load(Acquire) == NOBODY
    }
}

/// A lock's seats. They are kept until the lock is dropped, as any thread may still be reading one, and are
/// reused once their threads have ended.
pub struct Seats(Vec<Arc<Seat>>);

impl Seats {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// The calling thread's seat. A thread that is ending gets no new one, as it could not give it up.
    pub fn mine(&mut self) -> Option<&Seat> {
        let index = match self.0.iter().position(|seat| seat.is_mine()) {
            Some(index) => index,
            None => TAKEN.try_with(|taken| self.take(&mut taken.borrow_mut())).ok()?,
        };
        Some(&self.0[index])
    }

    fn take(&mut self, taken: &mut Taken) -> usize {
        let index = self.0.iter().position(|seat| seat.is_free()).unwrap_or_else(|| {
            self.0.push(Arc::new(Seat::empty()));
            self.0.len() - 1
        });
        self.0[index].occupant.store(sys::thread(), Relaxed);
        taken.add(&self.0[index]);
        index
    }
}

/// A thread's seats at all locks, which it gives up when it ends.
#[derive(Default)]
struct Taken(Vec<Weak<Seat>>);

sys::thread_local!(static TAKEN: RefCell<Taken> = RefCell::default());

impl Taken {
    fn add(&mut self, seat: &Arc<Seat>) {
        // Forgets the locks that are gone, seldom enough to cost a constant for each seat.
        if self.0.len() == self.0.capacity() {
            self.0.retain(|seat| seat.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.push(Arc::downgrade(seat));
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        // A guard in another thread-local may outlive this, and still needs its seat.
        for seat in self.0.iter().filter_map(Weak::upgrade).filter(|seat| !seat.is_inside()) {
            seat.occupant.store(NOBODY, Release);
        }
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use super::*;

    #[test]
    fn threads_that_come_and_go_share_one_seat() {
        let mut seats = Seats::new();
        // Stacks of growing size cannot be reused, so the threads get different numbers.
        for pages in 16..64 {
            std::thread::scope(|scope| {
                let thread = std::thread::Builder::new().stack_size(pages << 16);
                thread.spawn_scoped(scope, || assert!(seats.mine().is_some())).unwrap().join().unwrap();
            });
        }
        assert_eq!(seats.0.len(), 1);
    }

    #[test]
    fn a_thread_forgets_the_locks_that_are_gone() {
        (0..1000).for_each(|_| assert!(Seats::new().mine().is_some()));
        assert!(TAKEN.with_borrow(|taken| taken.0.len()) < 10);
    }
}
