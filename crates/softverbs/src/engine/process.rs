//! The one engine of a process: its lock, its creation, and what `fork` does to it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use biased_lock::{Mutex, MutexGuard};

use super::Engine;
use crate::error::{Error, Result, error};
use crate::report;
use crate::settings::Settings;

/// Never freed. Set by compare-and-swap, as any lock around it could be inherited in its locked state.
static ENGINE: AtomicPtr<Mutex<Engine>> = AtomicPtr::new(ptr::null_mut());

#[inline(always)]
fn existing() -> Option<&'static Mutex<Engine>> {
    // SAFETY: an engine that has been published is never freed.
    unsafe { ENGINE.load(Acquire).as_ref() }
}

/// Runs `call` on the engine, under its lock. A panic becomes an error.
#[inline(always)]
pub fn with<T>(call: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
    let guarded = AssertUnwindSafe(
        #[inline(always)]
        || existing().map_or_else(create, Ok)?.lock().run(call),
    );
    catch_unwind(guarded).unwrap_or_else(|_| Err(internal_error()))
}

/// Like [`with`], but only where the lock costs nothing. Says whether `call` ran and gave `Some`.
#[inline(always)]
pub fn if_biased(call: impl FnOnce(&mut Engine) -> Option<()>) -> Result<bool> {
    let guarded = AssertUnwindSafe(
        #[inline(always)]
        || existing()?.lock_if_biased()?.run(call),
    );
    catch_unwind(guarded).map(|done| done.is_some()).map_err(|_| internal_error())
}

#[cold]
fn internal_error() -> Error {
    error!(EIO, "the device has met an internal error")
}

impl Engine {
    #[inline(always)]
    fn run<T>(&mut self, call: impl FnOnce(&mut Self) -> T) -> T {
        let result = call(self);
        if self.nic.chores {
            self.do_chores();
        }
        result
    }
}

#[cold]
fn create() -> Result<&'static Mutex<Engine>> {
    static WATCHING_FORKS: AtomicBool = AtomicBool::new(false);
    if !WATCHING_FORKS.swap(true, Relaxed) {
        // SAFETY: the handlers are plain functions that do not unwind.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
    let settings = Settings::from_env().map_err(|why| error!(EINVAL, "{why}"))?;
    report::configure(&settings);
    let fresh = Box::into_raw(Box::new(Mutex::new(Engine::new(settings)?)));
    if ENGINE.compare_exchange(ptr::null_mut(), fresh, AcqRel, Acquire).is_err() {
        // SAFETY: another thread's engine won, so nobody has seen this one.
        drop(unsafe { Box::from_raw(fresh) });
    }
    Ok(existing().expect("an engine was just published"))
}

thread_local! {
    /// The lock, held across `fork` so that the child finds the engine in one piece.
    static FORKING: Cell<Option<MutexGuard<'static, Engine>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    let _ = FORKING.try_with(|held| held.set(existing().map(Mutex::lock)));
}

extern "C" fn in_parent() {
    let _ = FORKING.try_with(Cell::take);
}

/// The parent's engine is leaked, so that the handles which the child inherited point to valid memory and
/// match nothing in the engine that it makes for itself.
extern "C" fn in_child() {
    ENGINE.store(ptr::null_mut(), Release);
    if let Ok(Some(mut inherited)) = FORKING.try_with(Cell::take) {
        inherited.nic.fabric.abandon();
    }
}
