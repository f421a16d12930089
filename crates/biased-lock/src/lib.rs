//! A mutex that costs its usual thread no locked instruction.
//!
//! A locked instruction waits for every earlier store, so after a store to a cache line that another core
//! watches it costs a whole cache miss. This lock starts as an ordinary mutex. A thread that takes it many
//! times in a row earns the *bias*, and from then on enters with plain loads and stores. Any other thread
//! takes the bias away with `membarrier(2)`, which stands in for the fence that the owner left out.
//!
//! The bias must be earned anew after each loss, so threads that really share the lock get an ordinary
//! mutex, as does a process that may not call `membarrier`. The lock is not reentrant, a panic does not poison
//! it, and it has no pthread cancellation point.

#[cfg(not(feature = "loom"))]
mod fence;
#[cfg(feature = "loom")]
mod model;
mod seat;
#[cfg(not(feature = "loom"))]
mod sys;

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{PoisonError, TryLockError};
use std::{fmt, ptr};

pub use fence::{has_heavy_fence, heavy_fence, light_fence};
#[cfg(feature = "loom")]
use model::{fence, sys};
use seat::{Seat, Seats, VACANT};

/// A mutual exclusion lock, biased to the thread that uses it most.
#[repr(C)]
pub struct Mutex<T> {
    /// First, so that one register holds its address and the lock's.
    value: UnsafeCell<T>,
    /// The seat of the thread that has the bias or may still be inside by it. Otherwise `VACANT`, which spares
    /// the quick case a check for null. Written only under `shared`.
    bias: sys::AtomicPtr<Seat>,
    shared: sys::Mutex<History>,
    /// Threads that are blocked on `shared`. It is not fair, so one that spins on `try_lock` would starve them.
    waiters: sys::AtomicUsize,
}

struct History {
    last_thread: usize,
    streak: u32,
    seats: Seats,
}

// SAFETY: the lock gives one thread at a time access to the value.
unsafe impl<T: Send> Sync for Mutex<T> {}

/// loom's atomics cannot be made in a constant.
macro_rules! constructor {
    ($($constness:ident)?) => {
        /// An unlocked mutex. It allocates nothing until a thread earns the bias.
        pub $($constness)? fn new(value: T) -> Self {
            Self {
                bias: sys::AtomicPtr::new(ptr::from_ref::<Seat>(&VACANT).cast_mut()),
                shared: sys::Mutex::new(History { last_thread: 0, streak: 0, seats: Seats::new() }),
                waiters: sys::AtomicUsize::new(0),
                value: UnsafeCell::new(value),
            }
        }
    };
}

impl<T> Mutex<T> {
    #[cfg(not(feature = "loom"))]
    constructor!(const);
    #[cfg(feature = "loom")]
    constructor!();

    /// Waits for the lock.
    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.lock_if_biased().unwrap_or_else(|| MutexGuard { lock: self, held: self.lock_shared() })
    }

    /// Takes the lock unless a thread, which may be this one, holds it or waits for it in [`Self::lock`]. It never
    /// waits for that thread, though it may cost a [`heavy_fence`].
    #[inline(always)]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.lock_if_biased().or_else(|| Some(MutexGuard { lock: self, held: self.try_lock_shared()? }))
    }

    /// Takes the lock if this thread has the bias, which is all of [`Self::lock`]'s quick case.
    #[inline(always)]
    pub fn lock_if_biased(&self) -> Option<MutexGuard<'_, T>> {
        let seat = self.seat();
        seat.enter().then(|| MutexGuard { lock: self, held: Held::Biased(seat) })
    }

    /// The value, which an exclusive borrow needs no lock to reach.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    /// The value, without the lock.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }

    #[inline(always)]
    fn seat(&self) -> &Seat {
        // SAFETY: `bias` points to `VACANT`, or to one of `History::seats`, which live as long as the lock.
        unsafe { &*self.bias.load(Acquire) }
    }

    fn set_seat(&self, seat: &Seat) {
        self.bias.store(ptr::from_ref(seat).cast_mut(), Release);
    }

    fn owner(&self) -> Option<&Seat> {
        Some(self.seat()).filter(|&seat| !ptr::eq(seat, ptr::from_ref::<Seat>(&VACANT)))
    }

    #[cold]
    fn lock_shared(&self) -> Held<'_> {
        let history = self.try_history().unwrap_or_else(|| {
            self.waiters.fetch_add(1, Relaxed);
            let history = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
            self.waiters.fetch_sub(1, Relaxed);
            history
        });
        if let Some(owner) = self.owner() {
            owner.revoke();
            let mut round = 0;
            while owner.is_inside() {
                sys::back_off(&mut round);
            }
            self.set_seat(&VACANT);
        }
        self.count_turn(history)
    }

    #[cold]
    fn try_lock_shared(&self) -> Option<Held<'_>> {
        if self.has_waiters() {
            return None;
        }
        let history = self.try_history()?;
        if let Some(owner) = self.owner() {
            // An owner that is seen to be busy keeps its bias.
            if owner.is_inside() {
                return None;
            }
            owner.revoke();
            if owner.is_inside() {
                return None;
            }
            self.set_seat(&VACANT);
        }
        Some(self.count_turn(history))
    }

    fn try_history(&self) -> Option<sys::MutexGuard<'_, History>> {
        match self.shared.try_lock() {
            Ok(history) => Some(history),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    fn has_waiters(&self) -> bool {
        self.waiters.load(Relaxed) > 0
    }

    /// Records who has the lock now, and gives that thread the bias if it has earned it.
    fn count_turn<'a>(&'a self, mut history: sys::MutexGuard<'a, History>) -> Held<'a> {
        let thread = sys::thread();
        history.streak = if history.last_thread == thread { history.streak + 1 } else { 1 };
        history.last_thread = thread;
        if history.streak == sys::TURNS_TO_EARN_BIAS {
            history.streak = 0;
            if !self.has_waiters()
                && has_heavy_fence()
                && let Some(seat) = history.seats.mine()
            {
                seat.grant();
                self.set_seat(seat);
                return Held::Biased(self.seat());
            }
        }
        Held::Shared(ManuallyDrop::new(history))
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

/// Leaves the value out, since looking at it would take the bias from its owner.
impl<T> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mutex").finish_non_exhaustive()
    }
}

enum Held<'a> {
    Biased(&'a Seat),
    Shared(ManuallyDrop<sys::MutexGuard<'a, History>>),
}

/// Access to the value of a [`Mutex`], which is unlocked when this is dropped.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct MutexGuard<'a, T> {
    lock: &'a Mutex<T>,
    held: Held<'a>,
}

// SAFETY: a shared guard hands out only `&T`. Written out so that `T: Send` is not enough.
unsafe impl<T: Sync> Sync for MutexGuard<'_, T> {}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the guard proves that the lock is held.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard proves that the lock is held, and is borrowed exclusively.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        /// Out of line, so that the quick case saves no registers for it.
        #[cold]
        #[inline(never)]
        fn unlock(_history: sys::MutexGuard<'_, History>) {}

        match &mut self.held {
            Held::Biased(seat) => seat.leave(),
            // SAFETY: this is the guard's last use.
            Held::Shared(history) => unlock(unsafe { ManuallyDrop::take(history) }),
        }
    }
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use super::*;

    #[test]
    fn trying_does_not_overtake_a_thread_that_waits() {
        for _ in 0..100 {
            let has_had_its_turn = Mutex::new(false);
            std::thread::scope(|scope| {
                let held = has_had_its_turn.lock();
                scope.spawn(|| *has_had_its_turn.lock() = true);
                while !has_had_its_turn.has_waiters() {
                    std::thread::yield_now();
                }
                // Long enough for the waiter to stop spinning, so that it is slow to take its turn.
                sys::nap(std::time::Duration::from_micros(200));
                drop(held);
                assert!(has_had_its_turn.try_lock().is_none_or(|seen| *seen));
            });
        }
    }
}
