//! A process's device, and the lock that its control calls take. Post, poll and arm do not take it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Acquire;

use crate::cancel;
use crate::cm::incoming::deliver_looped;
use crate::cm::manager::Cm;
use crate::error::{Error, Result, error};
use crate::progress::dispatcher::Dispatcher;
use crate::qp::host::Host;
use crate::sync::{Mutex, Padded};
use crate::verbs::registry::Verbs;

pub struct Process {
    pub host: Arc<Host>,
    pub dispatcher: Arc<Dispatcher>,
    pub control: Padded<Mutex<Cm>>,
}

impl Process {
    pub fn new(verbs: Verbs) -> Self {
        Self {
            host: verbs.host.clone(),
            dispatcher: verbs.dispatcher.clone(),
            control: Padded(Mutex::new(Cm::new(verbs))),
        }
    }

    /// Runs `call` under the control lock, and then whatever waits it has left for afterwards.
    pub fn with<T>(&self, call: impl FnOnce(&mut Cm) -> T) -> T {
        let (_deferred, mut cm) = (cancel::defer(), self.control.0.lock());
        let result = call(&mut cm);
        deliver_looped(&mut cm);
        let afterwards = std::mem::take(&mut cm.verbs.afterwards);
        drop(cm);
        afterwards.into_iter().for_each(|wait| wait());
        result
    }
}

/// Never freed. Set by compare-and-swap, as any lock around it could be inherited in its locked state.
pub(super) static PROCESS: Padded<AtomicPtr<Process>> = Padded(AtomicPtr::new(std::ptr::null_mut()));

#[inline(always)]
pub fn current() -> Result<&'static Process> {
    // SAFETY: a process that has been published is never freed.
    unsafe { PROCESS.0.load(Acquire).as_ref() }.ok_or_else(inherited)
}

#[cold]
pub fn inherited() -> Error {
    error!(EINVAL, "the object was inherited through fork, and belongs to the parent")
}

/// [`Process::with`], for this process.
pub fn with<T>(call: impl FnOnce(&mut Cm) -> Result<T>) -> Result<T> {
    guarded(|| current()?.with(call))
}

/// Turns a panic into an error.
#[inline(always)]
pub fn guarded<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err(error!(EIO, "the device has met an internal error")))
}
