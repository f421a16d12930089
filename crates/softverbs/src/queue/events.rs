//! A queue of events behind a descriptor that the program can poll, block on, or make non-blocking.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::IoSliceMut;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use rdma_sys::ibv_event_type;
use rustix::event::EventfdFlags;
use rustix::io::ReadWriteFlags;
use rustix::process::{Pid, getpid};

use crate::error::Result;
use crate::sync::Mutex;

/// The descriptor is a semaphore with a token for each event. A reader takes a token first, with no lock
/// held, and so gets `read`'s own blocking, signal and cancellation behaviour, as it does from the kernel.
pub struct EventQueue<T> {
    tokens: OwnedFd,
    events: VecDeque<T>,
}

impl<T> EventQueue<T> {
    pub fn new() -> Result<Self> {
        let tokens = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::SEMAPHORE)?;
        Ok(Self { tokens, events: VecDeque::new() })
    }

    pub fn fd(&self) -> RawFd {
        self.tokens.as_raw_fd()
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    pub fn push(&mut self, event: T) {
        self.events.push_back(event);
        let _ = rustix::io::write(&self.tokens, &1_u64.to_ne_bytes());
    }

    /// The event for a token that was taken. None if it has been withdrawn since.
    pub fn pop(&mut self) -> Option<T> {
        self.events.pop_front()
    }

    /// Takes back the events that `unwanted` picks, and those of their tokens that nobody has taken.
    pub fn withdraw(&mut self, unwanted: impl Fn(&T) -> bool) -> VecDeque<T> {
        if !self.events.iter().any(&unwanted) {
            return VecDeque::new();
        }
        let withdrawn;
        (withdrawn, self.events) = self.events.drain(..).partition(unwanted);
        for _ in &withdrawn {
            let token = &mut [0; 8];
            let _ = rustix::io::preadv2(
                &self.tokens,
                &mut [IoSliceMut::new(token)],
                u64::MAX,
                ReadWriteFlags::NOWAIT,
            );
        }
        withdrawn
    }
}

impl<T> Drop for EventQueue<T> {
    fn drop(&mut self) {
        WATCH.set(WATCH.get().filter(|watch| watch.fd != self.fd()));
    }
}

/// An event queue that the data path adds to. Closing it closes its descriptor, whoever still refers to it.
pub struct Events<T>(Mutex<Option<EventQueue<T>>>);

/// A context's events, each with the address of the queue that it is about, or 0 for the port.
pub type AsyncEvents = Events<(ibv_event_type, usize)>;

impl<T> Events<T> {
    pub fn new(queue: EventQueue<T>) -> Self {
        Self(Mutex::new(Some(queue)))
    }

    pub fn push(&self, event: T) {
        if let Some(queue) = &mut *self.0.lock() {
            queue.push(event);
        }
    }

    pub fn pop(&self) -> Option<T> {
        self.0.lock().as_mut()?.pop()
    }

    pub fn withdraw(&self, unwanted: impl Fn(&T) -> bool) {
        self.0.lock().as_mut().map(|queue| queue.withdraw(unwanted));
    }

    pub fn close(&self) {
        self.0.lock().take();
    }
}

/// Where a thread last waited for events, unless it has destroyed that itself since.
#[derive(Clone, Copy)]
pub struct Watch {
    source: usize,
    fd: RawFd,
    process: Pid,
}

thread_local!(static WATCH: Cell<Option<Watch>> = const { Cell::new(None) });

impl Watch {
    pub fn begin(source: usize, fd: RawFd) {
        WATCH.set(Some(Self { source, fd, process: getpid() }));
    }

    pub fn is_on(source: usize) -> bool {
        WATCH.get().is_some_and(|watch| watch.source == source && watch.process == getpid())
    }
}
