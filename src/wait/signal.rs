//! The news that a waiter sleeps for.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::Instant;

use super::futex::Futex;
use super::sys::{AtomicBool, AtomicU32, Mutex};
use super::{Feed, Hub, Source};
use crate::error::{Result, ensure};

/// Tells the waiters on one handle that something has changed.
///
/// A waiter reads the [`epoch`](Self::epoch), looks for work, and sleeps only while the epoch
/// stays the same, so no news falls between the look and the sleep.
pub struct Signal {
    pub hub: &'static Hub,
    epoch: AtomicU32,
    interrupted: AtomicBool,
    futex: Arc<Futex>,
    /// Who else hears this signal, as it was told by [`forward`](Self::forward).
    observer: Mutex<Option<Box<dyn Fn() + Send>>>,
    /// What brings the handle's completions.
    feeds: Mutex<Vec<Weak<dyn Feed>>>,
}

impl Signal {
    pub fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            hub: Hub::get()?,
            epoch: AtomicU32::new(0),
            interrupted: AtomicBool::new(false),
            futex: Arc::new(Futex::new()),
            observer: Mutex::new(None),
            feeds: Mutex::new(Vec::new()),
        }))
    }

    #[inline]
    pub fn epoch(&self) -> u32 {
        self.epoch.load(SeqCst)
    }

    /// Sleeps until the epoch leaves `seen`, or the deadline passes.
    pub fn sleep(&self, seen: u32, deadline: Option<Instant>) {
        self.hub.sleep(&self.futex, || self.epoch() != seen, deadline);
    }

    /// Wakes the waiters and the observer.
    pub fn notify(&self) {
        self.wake_waiters();
        self.tell_observer();
    }

    pub fn tell_observer(&self) {
        if let Some(observer) = &*self.observer.lock() {
            observer();
        }
    }

    /// Ends current and later waits. It takes no lock, so it is safe in a signal handler.
    pub fn interrupt(&self) {
        self.interrupted.store(true, Relaxed);
        self.wake_waiters();
        self.hub.announce_interrupt();
    }

    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Acquire)
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        ensure!(!self.is_interrupted(), Shutdown, "the handle was shut down");
        Ok(())
    }

    /// Notes that some of the handle's completions come by `feed`, for as long as that lives.
    pub fn add_feed(&self, feed: Weak<dyn Feed>) {
        let mut feeds = self.feeds.lock();
        feeds.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&feed));
        feeds.push(feed);
        drop(feeds);
        self.tell_observer();
    }

    pub fn append_feeds(&self, to: &mut Vec<Arc<dyn Feed>>) {
        to.extend(self.feeds.lock().iter().filter_map(Weak::upgrade));
    }

    /// Has `observer` called at each notification, unless there is one already.
    pub fn forward(self: &Arc<Self>, observer: impl Fn() + Send + 'static) -> Result<()> {
        let mut current = self.observer.lock();
        ensure!(current.is_none(), Invalid, "the handle is in a poller already; remove it from there first");
        *current = Some(Box::new(observer));
        let this = Arc::downgrade(self);
        let pass_on =
            move || this.upgrade().iter().filter(|it| it.is_interrupted()).for_each(|it| it.tell_observer());
        self.hub.on_interrupt.lock().insert(Arc::as_ptr(self).addr(), Arc::new(pass_on));
        Ok(())
    }

    pub fn stop_forwarding(self: &Arc<Self>) {
        self.hub.on_interrupt.lock().remove(&Arc::as_ptr(self).addr());
        let observer = self.observer.lock().take();
        drop(observer);
    }

    /// It takes no lock, so it is safe in a signal handler.
    pub fn wake_waiters(&self) {
        self.epoch.fetch_add(1, SeqCst);
        self.hub.wake(&self.futex);
    }
}

impl Source for Signal {
    fn ready(&self) {
        self.notify();
    }
}
