//! Checks under loom that no waiter sleeps through its news. The hub and the signals are the crate's own
//! files, on the stand-ins of `sys`.

#![allow(dead_code, unused_imports, unused_macros, reason = "the models use a part of each module")]

#[path = "../../src/cancel.rs"]
mod cancel;
#[path = "../../src/error.rs"]
mod error;
mod sys;
#[path = "../../src/thin.rs"]
mod thin;

#[path = "../../src/wait"]
mod wait {
    mod futex;
    mod hub;
    mod signal;

    pub use hub::{Feed, Hub, Source};
    pub use signal::Signal;

    use crate::sys;
}

/// What the hub needs of `src/verbs`. Each execution of a model is a process of its own.
mod verbs {
    use std::any::Any;
    use std::cell::Cell;
    use std::marker::PhantomData;

    thread_local! {
        static VALUE: Cell<Option<*mut dyn Any>> = const { Cell::new(None) };
    }

    pub struct PerProcess<T>(PhantomData<fn() -> T>);

    impl<T: 'static> PerProcess<T> {
        pub const fn new() -> Self {
            Self(PhantomData)
        }

        pub fn get_or_try_init<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&'static T, E> {
            if VALUE.get().is_none() {
                VALUE.set(Some(Box::into_raw(Box::new(make()?))));
            }
            // SAFETY: it lives until the execution is over.
            Ok(unsafe { &*VALUE.get().unwrap() }.downcast_ref().unwrap())
        }
    }

    /// # Safety
    /// Nothing is left that refers to the value.
    pub unsafe fn end_process() {
        // SAFETY: it came from a box.
        drop(VALUE.take().map(|value| unsafe { Box::from_raw(value) }));
    }

    pub fn keep_from_children(_: std::os::fd::BorrowedFd<'_>, _: bool) {}
}

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use loom::sync::atomic::AtomicBool;
use loom::thread::{JoinHandle, spawn};
use rustix::event::epoll::EventFlags;
use wait::Signal;

fn model(preemptions: usize, check: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(move || {
        let _ = &*sys::KERNEL;
        check();
        // SAFETY: the signals have gone with `check`.
        unsafe { verbs::end_process() };
    });
}

/// Waits as every blocking call does: it reads the epoch, looks for work, and sleeps on that epoch.
fn wait_until(signal: &Arc<Signal>, is_done: impl Fn(&Signal) -> bool + 'static) -> JoinHandle<()> {
    let signal = signal.clone();
    spawn(move || {
        while let seen = signal.epoch()
            && !is_done(&signal)
        {
            signal.sleep(seen, None);
        }
    })
}

/// Work that only the signal's own ordering publishes.
struct Job {
    signal: Arc<Signal>,
    is_ready: Arc<AtomicBool>,
}

impl Job {
    fn on(signal: Arc<Signal>) -> Self {
        Self { signal, is_ready: Arc::default() }
    }

    fn await_it(&self) -> JoinHandle<()> {
        let is_ready = self.is_ready.clone();
        wait_until(&self.signal, move |_| is_ready.load(Relaxed))
    }

    fn announce(&self) {
        self.is_ready.store(true, Relaxed);
        self.signal.notify();
    }
}

fn join(waiters: impl IntoIterator<Item = JoinHandle<()>>) {
    waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
}

#[test]
fn news_wakes_the_leader_and_its_follower() {
    model(2, || {
        let job = Job::on(Signal::new().unwrap());
        let waiters = [job.await_it(), job.await_it()];
        job.announce();
        join(waiters);
    });
}

#[test]
fn a_shutdown_ends_a_wait() {
    model(4, || {
        let signal = Signal::new().unwrap();
        let waiter = wait_until(&signal, Signal::is_interrupted);
        signal.interrupt();
        join([waiter]);
    });
}

/// The second waiter's news comes only through epoll, so somebody must be leading when it does.
fn after_another_leader(lead_and_leave: fn(&Job)) {
    let (first, second) = (Job::on(Signal::new().unwrap()), Signal::new().unwrap());
    let file = rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC).unwrap();
    let _watch = second.hub.watch(file, EventFlags::IN, Arc::downgrade(&second) as Weak<Signal>).unwrap();
    let waiter = wait_until(&second, |signal| signal.epoch() > 0);
    lead_and_leave(&first);
    sys::KERNEL.raise_event();
    join([waiter]);
}

#[test]
fn a_follower_takes_over_from_a_leader_that_leaves() {
    model(2, || {
        after_another_leader(|job| {
            let leader = job.await_it();
            job.announce();
            join([leader]);
        })
    });
}

#[test]
fn a_follower_takes_over_from_a_thread_that_serves_in_passing() {
    model(4, || after_another_leader(|job| job.signal.hub.serve(Instant::now(), Duration::ZERO)));
}
