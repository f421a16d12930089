//! loom's stand-ins for `src/wait/sys.rs`, with as much of a kernel as the hub needs. No wait times out, so
//! a lost wake-up is a deadlock, which loom reports.

use std::cell::Cell;
use std::os::fd::RawFd;
use std::sync::atomic::Ordering::{self, SeqCst};

use loom::sync::{Condvar, MutexGuard};

/// loom gives `SeqCst` its full meaning only in a fence, so such a load gets one before it, as on POWER.
macro_rules! atomics {
    ($($name:ident: $type:ty),*) => {$(
        pub struct $name(loom::sync::atomic::$name);

        impl $name {
            pub fn new(value: $type) -> Self {
                Self(loom::sync::atomic::$name::new(value))
            }

            pub fn load(&self, order: Ordering) -> $type {
                if order == SeqCst {
                    loom::sync::atomic::fence(SeqCst);
                }
                self.0.load(order)
            }
        }

        impl std::ops::Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    )*};
}

atomics!(AtomicBool: bool, AtomicU32: u32, AtomicU64: u64, AtomicUsize: usize);

#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}

#[derive(Default)]
pub struct Kernel {
    /// Whether the hub's waker has been written to, and the token of a watched file that has become ready.
    ready: Mutex<(bool, Option<u64>)>,
    polling: Condvar,
    /// The addresses of the futexes that have sleepers.
    sleepers: Mutex<Vec<usize>>,
    sleeping: Condvar,
}

loom::lazy_static! {
    pub static ref KERNEL: Kernel = Kernel::default();
}

thread_local! {
    /// The descriptor that was added to a set with token 0.
    static WAKER: Cell<RawFd> = const { Cell::new(-1) };
}

impl Kernel {
    /// Makes the first file that was watched ready, once.
    pub fn raise_event(&self) {
        self.ready.lock().1 = Some(3);
        self.polling.notify_all();
    }
}

pub mod epoll {
    use std::mem::MaybeUninit;
    use std::os::fd::{AsFd, AsRawFd};

    use rustix::event::Timespec;
    pub use rustix::event::epoll::{CreateFlags, create, delete};
    use rustix::event::epoll::{Event, EventData, EventFlags};

    use super::{KERNEL, WAKER};

    pub const BATCH: usize = 1;

    pub fn add<S>(_: S, file: impl AsFd, token: EventData, _: EventFlags) -> rustix::io::Result<()> {
        if token.u64() == 0 {
            WAKER.set(file.as_fd().as_raw_fd());
        }
        Ok(())
    }

    pub fn wait<'a, F>(
        _: F,
        events: &'a mut [MaybeUninit<Event>],
        timeout: Option<&Timespec>,
    ) -> &'a [Event] {
        let mut ready = KERNEL.ready.lock();
        while *ready == (false, None) && timeout.is_none() {
            ready = KERNEL.polling.wait(ready).unwrap();
        }
        let Some(token) = ready.1.take().or(ready.0.then_some(0)) else { return &[] };
        let event = events[0].write(Event { flags: EventFlags::IN, data: EventData::new_u64(token) });
        std::slice::from_ref(event)
    }
}

/// Of the hub's eventfds, only the waker is modelled.
pub mod io {
    use std::os::fd::{AsFd, AsRawFd};

    use super::{KERNEL, WAKER};

    pub fn read<F>(_: F, _: &mut [u8]) -> Option<()> {
        std::mem::take(&mut KERNEL.ready.lock().0).then_some(())
    }

    pub fn write(file: impl AsFd, _: &[u8]) -> Option<()> {
        (file.as_fd().as_raw_fd() == WAKER.get()).then_some(())?;
        KERNEL.ready.lock().0 = true;
        KERNEL.polling.notify_all();
        Some(())
    }
}

pub mod futex {
    use std::sync::atomic::Ordering::SeqCst;

    pub use rustix::thread::futex::Flags;

    use super::{AtomicU32, KERNEL};

    pub fn wait<T>(word: &AtomicU32, _: Flags, expected: u32, _: Option<T>) -> Option<()> {
        let (address, mut sleepers) = (std::ptr::from_ref(word).addr(), KERNEL.sleepers.lock());
        (word.load(SeqCst) == expected).then(|| sleepers.push(address))?;
        while sleepers.contains(&address) {
            sleepers = KERNEL.sleeping.wait(sleepers).unwrap();
        }
        Some(())
    }

    pub fn wake(word: &AtomicU32, _: Flags, _: u32) -> Option<()> {
        KERNEL.sleepers.lock().retain(|&address| address != std::ptr::from_ref(word).addr());
        KERNEL.sleeping.notify_all();
        Some(())
    }
}
