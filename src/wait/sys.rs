//! What the hub and the signals synchronise with. `tests/loom` compiles them against loom's instead.

pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

pub use parking_lot::Mutex;
pub use rustix::io;
pub use rustix::thread::futex;

/// How often this thread has left its core to another while it could have run on. Zero if the system does not say.
#[allow(unsafe_code)]
pub fn involuntary_switches() -> u64 {
    // SAFETY: zeros are a valid `rusage`, and the call only fills it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw as u64
    }
}

pub mod epoll {
    use std::mem::MaybeUninit;
    use std::os::fd::{AsRawFd, OwnedFd};

    use libc::{c_int, c_long};
    use rustix::event::Timespec;
    use rustix::event::epoll::Event;
    pub use rustix::event::epoll::{CreateFlags, add, create, delete};

    /// How many events to take at once. Their room is on the caller's stack, which may be small.
    pub const BATCH: usize = 32;

    /// The events that are ready, which are none after an interruption.
    ///
    /// rustix's call leaves a register unset, which Valgrind then reports in the user's program, and the C
    /// library's would let `pthread_cancel` unwind through the hub.
    #[allow(unsafe_code)]
    pub fn wait<'a>(
        epoll: &OwnedFd,
        room: &'a mut [MaybeUninit<Event>],
        timeout: Option<&Timespec>,
    ) -> &'a [Event] {
        let millis = timeout.map_or(-1, |it| it.tv_sec * 1000 + (it.tv_nsec + 999_999) / 1_000_000) as c_int;
        let (epoll, millis, no_mask) = (c_long::from(epoll.as_raw_fd()), c_long::from(millis), 0_usize);
        // SAFETY: `Event` is the kernel's struct, of which it fills as many as it says, and no more than fit.
        unsafe {
            let count = libc::syscall(
                libc::SYS_epoll_pwait,
                epoll,
                room.as_mut_ptr(),
                room.len(),
                millis,
                no_mask,
                no_mask,
            );
            std::slice::from_raw_parts(room.as_ptr().cast(), count.max(0) as usize)
        }
    }
}
