//! A mutex that costs its usual thread no locked instruction.
//!
//! A locked instruction waits for every earlier store, so after a store to a cache line that another core
//! watches it costs a whole cache miss. This lock starts as an ordinary mutex. A thread that takes it many
//! times in a row earns the *bias*, and from then on enters with plain loads and stores. Any other thread
//! takes the bias away with `membarrier(2)`, which stands in for the fence that the owner left out.
//!
//! The bias must be earned anew after each loss, so threads that really share the lock get an ordinary
//! mutex. The lock is not reentrant, and a panic does not poison it.

mod sys;

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, PoisonError};

use sys::{AtomicPtr, AtomicUsize};

/// A mutual exclusion lock, biased to the thread that uses it most.
pub struct Mutex<T> {
    /// The seat of the thread that has the bias, or `vacant`. Written only under `shared`.
    bias: AtomicPtr<Seat>,
    /// A seat that is no thread's, which spares the quick case a check for null.
    vacant: Arc<Seat>,
    shared: sys::Mutex<History>,
    value: UnsafeCell<T>,
}

/// One thread's flag. Each has its own, because a thread may learn late that it has lost the bias, and must
/// not then overwrite its successor's.
struct Seat {
    thread: usize,
    /// The thread's number while it is outside the lock, and zero while it is inside. So one comparison
    /// tells a thread that the seat is its own, and that it is not entering twice.
    outside: AtomicUsize,
}

impl Seat {
    #[inline(always)]
    fn leave(&self) {
        self.outside.store(self.thread, Release);
    }
}

#[derive(Default)]
struct History {
    last_thread: usize,
    streak: u32,
    /// Kept until the lock is dropped, as a former owner may still be looking at its own.
    seats: Vec<Arc<Seat>>,
}

// SAFETY: the lock gives one thread at a time access to the value.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub fn new(value: T) -> Self {
        let vacant = Arc::new(Seat { thread: 0, outside: AtomicUsize::new(0) });
        let bias = AtomicPtr::new(Arc::as_ptr(&vacant).cast_mut());
        Self { bias, vacant, shared: sys::Mutex::default(), value: UnsafeCell::new(value) }
    }

    /// Waits for the lock.
    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { lock: self, held: self.enter_biased().map_or_else(|| self.lock_shared(), Held::Biased) }
    }

    /// Takes the lock if this thread has the bias, which is all of [`Self::lock`]'s quick case.
    #[inline(always)]
    pub fn lock_if_biased(&self) -> Option<MutexGuard<'_, T>> {
        Some(MutexGuard { lock: self, held: Held::Biased(self.enter_biased()?) })
    }

    /// The value, which an exclusive borrow needs no lock to reach.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[inline(always)]
    fn seat(&self) -> &Seat {
        // SAFETY: `bias` points to `vacant`, or into `History::seats`, which only grows.
        unsafe { &*self.bias.load(Acquire) }
    }

    fn owner(&self) -> Option<&Seat> {
        Some(self.seat()).filter(|seat| seat.thread != 0)
    }

    #[inline(always)]
    fn enter_biased(&self) -> Option<&Seat> {
        let seat = Some(self.seat()).filter(|seat| seat.outside.load(Relaxed) == sys::thread())?;
        seat.outside.store(0, Relaxed);
        // Pairs with the heavy fence in `revoke`: either this thread sees the bias gone, or that one sees
        // it inside.
        sys::light_fence();
        if ptr::eq(self.bias.load(Relaxed), seat) {
            return Some(seat);
        }
        seat.leave();
        None
    }

    #[cold]
    fn lock_shared(&self) -> Held<'_> {
        let history = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(seat) = self.revoke() {
            let mut round = 0;
            while seat.outside.load(Acquire) == 0 {
                sys::back_off(&mut round);
            }
        }
        self.count_turn(history)
    }

    /// Takes the bias from its owner, who may still be inside but cannot enter again.
    fn revoke(&self) -> Option<&Seat> {
        let seat = self.owner()?;
        self.grant(&self.vacant);
        sys::heavy_fence();
        Some(seat)
    }

    fn grant(&self, seat: &Seat) {
        self.bias.store(ptr::from_ref(seat).cast_mut(), Release);
    }

    /// Records who has the lock now, and gives that thread the bias if it has earned it.
    fn count_turn<'a>(&'a self, mut history: sys::MutexGuard<'a, History>) -> Held<'a> {
        let thread = sys::thread();
        history.streak = if history.last_thread == thread { history.streak + 1 } else { 1 };
        history.last_thread = thread;
        if history.streak < sys::TURNS_TO_EARN_BIAS {
            return Held::Shared { _guard: history };
        }
        history.streak = 0;
        if !sys::has_heavy_fence() {
            return Held::Shared { _guard: history };
        }
        let index = history.seats.iter().position(|seat| seat.thread == thread).unwrap_or_else(|| {
            history.seats.push(Arc::new(Seat { thread, outside: AtomicUsize::new(thread) }));
            history.seats.len() - 1
        });
        history.seats[index].outside.store(0, Relaxed);
        self.grant(&history.seats[index]);
        Held::Biased(self.owner().expect("only the holder of `shared` takes the bias away"))
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

enum Held<'a> {
    Biased(&'a Seat),
    Shared { _guard: sys::MutexGuard<'a, History> },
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
        if let Held::Biased(seat) = self.held {
            seat.leave();
        }
    }
}
