//! Receive buffers that many connections share.
//!
//! All of them report to one completion queue, and whoever polls it sorts the arrivals into
//! mailboxes. An arrival keeps its buffer only while half the queue is still posted; after that it
//! is copied, so a connection that is not read cannot starve the others.

mod mailbox;
mod queue;

use std::sync::Arc;

pub use self::mailbox::Arrival;
pub use self::queue::{SharedQueue, Tenant};
use crate::error::Result;
use crate::options::Settings;
use crate::verbs::ThisProcess;
use crate::{Domain, Options};

/// A shared receive queue. Name it in [`Options::srq`]. Clones are the same queue, and its
/// connections keep it open.
#[derive(Clone)]
pub struct Srq(ThisProcess<Arc<SharedQueue>>);

impl Srq {
    /// Creates one in `domain`, from the options' `recv_depth`, `buffer_size` and `xrc`.
    pub fn new(domain: &Domain, options: &Options) -> Result<Self> {
        const DEFAULT_DEPTH: u32 = 256;
        let queue = SharedQueue::new(domain.core()?.clone(), &*Settings::new(options)?, DEFAULT_DEPTH)?;
        Ok(Self(ThisProcess::new(queue)))
    }

    /// How many buffers no connection holds.
    pub fn available(&self) -> Result<u32> {
        Ok(self.queue()?.available())
    }

    pub(crate) fn queue(&self) -> Result<&Arc<SharedQueue>> {
        self.0.get()
    }
}
