//! The conditions that work off the data path needs from the program's thread.

use crate::cancel::Shield;

/// Name lookup and rdma-core's loading of its providers need tens of KiB, and a thread may have 16 in all.
const LEAST_STACK: usize = 64 << 10;
const BORROWED_STACK: usize = 256 << 10;

/// Runs `work` without cancellation, and on a stack of its own if the thread's is nearly used up.
pub fn call<T>(work: impl FnOnce() -> T) -> T {
    let _shield = Shield::new();
    stacker::maybe_grow(LEAST_STACK, BORROWED_STACK, || apart(work))
}

/// Keeps the frame of `work` out of the caller's, which is on the small stack.
#[inline(never)]
fn apart<T>(work: impl FnOnce() -> T) -> T {
    work()
}
