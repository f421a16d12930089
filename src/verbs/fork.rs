//! Keeps a forked child away from its parent's objects, and the code in place for the process's life.
//!
//! A child shares the parent's descriptors and queues, and inherits locks whose owners it lacks.
//! So it neither uses nor destroys anything inherited, and starts its own process-wide state.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering};

use crate::cancel::Shield;
use crate::error::{Result, ensure};

/// How many forks lie between the first process and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);

/// A bit for each descriptor that a child closes, up to the kernel's default ceiling, and the words in use.
static PRIVATE_FDS: [AtomicU64; (1 << 20) / 64] = [const { AtomicU64::new(0) }; (1 << 20) / 64];
static PRIVATE_WORDS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn enter_child() {
    GENERATION.fetch_add(1, Ordering::Relaxed);
    for (index, word) in PRIVATE_FDS.iter().enumerate().take(PRIVATE_WORDS.load(Ordering::SeqCst)) {
        let bits = word.swap(0, Ordering::SeqCst);
        for bit in (0..64).filter(|bit| bits >> bit & 1 != 0) {
            // SAFETY: its owner is inherited, so this process neither uses nor drops it.
            unsafe { libc::close((index * 64 + bit) as libc::c_int) };
        }
    }
}

/// Says whether forked children close a descriptor. One that kept a connection's socket or channel
/// open would hide the parent's death from the peer.
pub fn keep_from_children(fd: BorrowedFd<'_>, is_kept: bool) {
    let (index, bit) = (fd.as_raw_fd() as usize / 64, 1 << (fd.as_raw_fd() % 64));
    let Some(word) = PRIVATE_FDS.get(index) else { return };
    PRIVATE_WORDS.fetch_max(index + 1, Ordering::SeqCst);
    match is_kept {
        true => word.fetch_or(bit, Ordering::SeqCst),
        false => word.fetch_and(!bit, Ordering::SeqCst),
    };
}

/// Makes `dlclose` leave this code in place, as threads, their destructors and open devices go on using it. A
/// linker flag would not cover a plugin that links the static library.
pub fn stay_loaded() {
    // Not a `Once`: its waiter could hold the loader's lock, in a constructor.
    static HAS_ASKED: AtomicBool = AtomicBool::new(false);
    if HAS_ASKED.load(Ordering::Relaxed) || HAS_ASKED.swap(true, Ordering::Relaxed) {
        return;
    }
    let (mut own, flags) = (MaybeUninit::uninit(), libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
    let _shield = Shield::new();
    // SAFETY: `own` is filled before it is read, and nothing new is loaded.
    unsafe {
        if libc::dladdr((&raw const HAS_ASKED).cast(), own.as_mut_ptr()) != 0
            && libc::dlopen(own.assume_init().dli_fname, flags).is_null()
        {
            // It is the program itself. Its own next `dlerror` must not tell of this.
            libc::dlerror();
        }
    }
}

/// A value that only the process that made it can use or drop.
#[derive(Clone)]
pub struct ThisProcess<T> {
    generation: u32,
    value: ManuallyDrop<T>,
}

impl<T> ThisProcess<T> {
    pub fn new(value: T) -> Self {
        stay_loaded();
        static WATCH_FORKS: Once = Once::new();
        WATCH_FORKS.call_once(|| {
            // SAFETY: the handler only touches atomics and closes descriptors, which a forked child may.
            unsafe { libc::pthread_atfork(None, None, Some(enter_child)) };
        });
        Self { generation: GENERATION.load(Ordering::Relaxed), value: ManuallyDrop::new(value) }
    }

    /// The value, unless it is inherited. Safe in a signal handler.
    #[inline]
    pub fn if_ours(&self) -> Option<&T> {
        (self.generation == GENERATION.load(Ordering::Relaxed)).then_some(&self.value)
    }

    pub fn pass(&self) -> Pass {
        Pass(AtomicU32::new(self.generation))
    }

    /// The value, unless it is inherited or its `pass` is revoked.
    #[inline(always)]
    pub fn with_pass(&self, pass: &Pass) -> Option<&T> {
        (pass.0.load(Ordering::Relaxed) == GENERATION.load(Ordering::Relaxed)).then_some(&self.value)
    }

    #[inline]
    pub fn get(&self) -> Result<&T> {
        ensure!(
            self.if_ours().is_some(),
            Invalid,
            "this handle was inherited through fork() and belongs to the parent; open a new one in the child"
        );
        Ok(&self.value)
    }
}

impl<T> Drop for ThisProcess<T> {
    fn drop(&mut self) {
        if self.if_ours().is_some() {
            // SAFETY: dropped once, and never used afterwards.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}

/// Lets the check for a fork stand for another check too, on a path where each instruction counts.
pub struct Pass(AtomicU32);

impl Pass {
    /// Safe in a signal handler.
    pub fn revoke(&self) {
        self.0.store(u32::MAX, Ordering::Relaxed);
    }
}

/// A lazy global that each forked child makes anew.
pub struct PerProcess<T: 'static>(AtomicPtr<ThisProcess<T>>);

impl<T: Send + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// Racing callers may each run `make`; one result is kept.
    pub fn get_or_try_init(&self, make: impl Fn() -> Result<T>) -> Result<&'static T> {
        loop {
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: a published value is never freed.
            if let Some(value) = unsafe { current.as_ref() }.and_then(ThisProcess::if_ours) {
                return Ok(value);
            }
            let fresh = Box::into_raw(Box::new(ThisProcess::new(make()?)));
            if self.0.compare_exchange(current, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: it was not published, so it is still only ours.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}
