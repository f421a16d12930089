//! What the hub and the signals synchronise with. `tests/loom` compiles them against loom's instead.

pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

pub use parking_lot::Mutex;
pub use rustix::event::epoll;
pub use rustix::io;
pub use rustix::thread::futex;
