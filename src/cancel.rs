//! Keeps `pthread_cancel` from unwinding through the library, which would abort the process.
//!
//! No call is a cancellation point: a cancel waits for the program's next one. The data path reaches none of
//! the C library's cancellation points, and so pays nothing. Whatever may reach one holds a [`Shield`].

use std::marker::PhantomData;

use libc::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old_state: *mut c_int) -> c_int;
}

/// Holds off the cancellation of this thread for as long as it lives.
pub struct Shield {
    old_state: c_int,
    _on_this_thread: PhantomData<*const ()>,
}

impl Shield {
    pub fn new() -> Self {
        Self { old_state: set_state(PTHREAD_CANCEL_DISABLE), _on_this_thread: PhantomData }
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        set_state(self.old_state);
    }
}

/// Leaves errno alone, and under deferred cancellation is no cancellation point itself.
fn set_state(state: c_int) -> c_int {
    let mut old_state = 0;
    // SAFETY: a valid state, and a value to fill.
    unsafe { pthread_setcancelstate(state, &mut old_state) };
    old_state
}
