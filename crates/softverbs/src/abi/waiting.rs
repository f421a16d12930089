//! Blocks a thread until a channel or a context has an event for it.

use std::ffi::c_int;
use std::os::fd::RawFd;

use crate::cm::manager::Cm;
use crate::error::{Error, Result};
use crate::queue::events::Watch;
use crate::report::explain;
use crate::runtime::process::with;

// The C library's, where a thread can be cancelled: programs stop their event threads that way.
unsafe extern "C-unwind" {
    safe fn eventfd_read(fd: RawFd, value: &mut u64) -> c_int;
    safe fn pause() -> c_int;
}

/// Waits for a token on the descriptor of `source`, unless that is non-blocking, and takes its event.
pub fn next_event<S, T>(
    source: *mut S,
    fd: fn(&mut Cm, *mut S) -> Result<RawFd>,
    take: fn(&mut Cm, *mut S) -> Result<Option<T>>,
) -> Result<T> {
    let outcome = wait_and_take(source, fd, take);
    let was_destroyed_under_us = outcome.as_ref().is_err_and(|error| error.errno() != libc::EAGAIN)
        && Watch::is_on(source.addr())
        && with(|cm| fd(cm, source)).is_err();
    if !was_destroyed_under_us {
        return outcome;
    }
    drop(outcome);
    // Programs end without joining their event threads, and exit with a failure if those get one. On a
    // NIC such a thread is almost always back in the kernel by then, where it sleeps on.
    explain!("another thread destroyed {source:p} while this one was taking its events; join this one first");
    loop {
        pause();
    }
}

fn wait_and_take<S, T>(
    source: *mut S,
    fd: fn(&mut Cm, *mut S) -> Result<RawFd>,
    take: fn(&mut Cm, *mut S) -> Result<Option<T>>,
) -> Result<T> {
    loop {
        let (fd, mut token) = (with(|cm| fd(cm, source))?, 0_u64);
        Watch::begin(source.addr(), fd);
        if eventfd_read(fd, &mut token) < 0 {
            return Err(Error::routine(std::io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO)));
        }
        if let Some(event) = with(|cm| take(cm, source))? {
            return Ok(event);
        }
    }
}
