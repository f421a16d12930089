//! Keeps `pthread_cancel` from taking effect inside the device, where unwinding would abort the process.

use std::ffi::c_int;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
}

/// While this lives, a cancel stays pending.
pub struct Deferred(c_int);

pub fn defer() -> Deferred {
    let mut old = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut old);
    Deferred(old)
}

impl Drop for Deferred {
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, &mut 0);
    }
}

/// An owned descriptor that may be dropped on the data path: the C library's `close` is a cancellation point.
pub struct Fd(RawFd);

impl Fd {
    /// For a forked child, which leaks the objects that it inherits but must not keep their files open.
    ///
    /// # Safety
    /// `self` is neither used nor dropped afterwards.
    pub unsafe fn close(&self) {
        // SAFETY: the descriptor is owned, and this is its last use.
        unsafe { rustix::io::close(self.0) }
    }
}

impl From<OwnedFd> for Fd {
    fn from(fd: OwnedFd) -> Self {
        Self(fd.into_raw_fd())
    }
}

impl AsFd for Fd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is open for as long as `self` lives.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }
}

impl AsRawFd for Fd {
    fn as_raw_fd(&self) -> RawFd {
        self.0
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        // SAFETY: nothing follows a drop.
        unsafe { self.close() }
    }
}
