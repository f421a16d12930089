//! How a process comes by its device: on first use, and afresh after `fork`.

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::MutexGuard;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::process::{PROCESS, Process, current, guarded};
use super::thread;
use crate::cm::manager::Cm;
use crate::error::{Result, error};
use crate::mem::heap::Snapshot;
use crate::settings::Settings;
use crate::shm::fabric::Frozen;
use crate::verbs::registry::{Templates, Verbs};
use crate::{cancel, report};

#[cold]
pub fn create(templates: Templates) -> Result<&'static Process> {
    static WATCHING_FORKS: AtomicBool = AtomicBool::new(false);
    if !WATCHING_FORKS.swap(true, Relaxed) {
        // SAFETY: the handlers are plain functions that do not unwind.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
    let _deferred = cancel::defer();
    let settings = Settings::from_env().map_err(|why| error!(EINVAL, "{why}"))?;
    report::configure(&settings);
    let fresh = Box::into_raw(guarded(|| {
        Ok(Box::new(Process::new(Verbs::new(&settings, templates, thread::spawn)?)))
    })?);
    if PROCESS.0.compare_exchange(null_mut(), fresh, AcqRel, Acquire).is_err() {
        // SAFETY: another thread's has won, so nobody has seen this one.
        drop(unsafe { Box::from_raw(fresh) });
    }
    current()
}

/// The locks that are held across `fork`, so that the child finds these parts in one piece.
struct Forking {
    control: MutexGuard<'static, Cm>,
    sockets: Frozen<'static>,
    heap: Snapshot<'static>,
}

thread_local!(static FORKING: Cell<Option<Forking>> = const { Cell::new(None) });

extern "C" fn before_fork() {
    let hold = |process: &'static Process| {
        let node = &process.host.node;
        Forking {
            control: process.control.0.lock(),
            sockets: node.fabric.freeze(),
            heap: node.heap.snapshot(),
        }
    };
    let _ = FORKING.try_with(|held| held.set(current().ok().map(hold)));
}

extern "C" fn in_parent() {
    let _ = FORKING.try_with(Cell::take);
}

/// The parent's device is leaked, so that the handles which the child inherited point to valid memory and match
/// nothing in the device that it makes for itself.
extern "C" fn in_child() {
    PROCESS.0.store(null_mut(), Release);
    if let Ok(Some(Forking { control, sockets, heap })) = FORKING.try_with(Cell::take) {
        let _deferred = cancel::defer();
        // SAFETY: no control call finds the parent's device any more, and disabling its contexts shuts the data path out.
        unsafe {
            control
                .verbs
                .contexts
                .iter()
                .for_each(|context| (control.verbs.templates.disable)(&mut *context.handle()));
            sockets.abandon();
            heap.adopt();
        }
    }
}
