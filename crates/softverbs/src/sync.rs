//! What processes synchronise with. `tests/loom` compiles the rings, the links and the board against
//! loom's instead.

pub use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::atomic::{Ordering, compiler_fence};

use rustix::thread::{MembarrierCommand, membarrier};

/// Acts as a full fence towards a process that calls [`fence_everyone`], and costs no instruction.
#[inline(always)]
pub fn light_fence() {
    compiler_fence(Ordering::SeqCst);
}

/// A full fence in every process that accepts them, which spares their data paths one of their own.
pub fn fence_everyone() {
    // Where this fails, so did `accept_fences`, and then no memory is lent.
    let _ = membarrier(MembarrierCommand::GlobalExpedited);
}
