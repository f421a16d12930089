//! Receive buffers that many connections share.
//!
//! All of them report to one completion queue, and whoever polls it sorts the arrivals into
//! mailboxes. An arrival keeps its buffer only while half the queue is still posted; after that it
//! is copied, so a connection that is not read cannot starve the others.

mod mailbox;
mod queue;

use std::fmt;
use std::sync::Arc;

pub use self::mailbox::Arrival;
pub use self::queue::{Attachment, SharedQueue};
use crate::error::Result;
use crate::verbs::ThisProcess;

/// A shared receive queue. Name it in [`Options::srq`](crate::Options::srq). Clones are the same queue, and its
/// connections keep it open.
#[derive(Clone)]
pub struct Srq(ThisProcess<Arc<SharedQueue>>);

impl Srq {
    /// How many buffers no connection holds.
    pub fn available(&self) -> Result<u32> {
        Ok(self.queue()?.available())
    }

    pub(crate) fn from_queue(queue: Arc<SharedQueue>) -> Self {
        Self(ThisProcess::new(queue))
    }

    pub(crate) fn queue(&self) -> Result<&Arc<SharedQueue>> {
        self.0.get()
    }
}

impl fmt::Debug for Srq {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Srq")
            .field("depth", &self.queue().ok().map(|queue| queue.depth))
            .finish_non_exhaustive()
    }
}
