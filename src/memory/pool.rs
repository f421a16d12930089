//! Bounce buffers, through which unregistered memory is sent, read and written.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use biased_lock::Mutex;

use super::{Registered, Span};
use crate::error::Result;
use crate::verbs::Pd;

/// Buffers of one size, shared by a domain's connections so that an idle one pins none.
///
/// Each thread takes from a shard of its own, to which the buffer returns, so threads share no lock.
pub struct Pool {
    pd: Arc<Pd>,
    pub size: usize,
    shards: Box<[Shard]>,
}

const SHARDS: usize = 16;

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Vec<Bounce>>);

impl Pool {
    /// What a shard keeps after a burst.
    const KEPT_BYTES: usize = 2 << 20;
    const KEPT_AT_LEAST: usize = 16;

    pub fn new(pd: &Arc<Pd>, size: usize) -> Self {
        Self { pd: pd.clone(), size, shards: std::iter::repeat_with(Shard::default).take(SHARDS).collect() }
    }

    #[inline]
    pub fn take(&self) -> Result<Bounce> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed));
        let shard = SHARD.with(|shard| shard % SHARDS);
        let free = self.shards[shard].0.lock().pop();
        free.map_or_else(|| self.make(shard), Ok)
    }

    /// Short of locked memory, it takes what another thread has left.
    #[cold]
    fn make(&self, shard: usize) -> Result<Bounce> {
        let memory = Registered::allocate(&self.pd, self.size).or_else(|cause| {
            self.shards.iter().find_map(|other| other.0.lock().pop()).map(|left| left.0.0).ok_or(cause)
        })?;
        Ok(Bounce(Box::new((memory, shard))))
    }

    /// Takes back a buffer that the device has finished with.
    #[inline]
    pub fn give(&self, buffer: Bounce) {
        let mut free = self.shards[buffer.0.1].0.lock();
        if free.len() < Self::KEPT_AT_LEAST || free.len() * self.size < Self::KEPT_BYTES {
            free.push(buffer);
        }
    }
}

/// A registered buffer without remote rights, and its shard. The send queue owns it while it is posted.
pub struct Bounce(Box<(Registered, usize)>);

impl Bounce {
    #[inline(always)]
    pub fn span(&self) -> Span<'_> {
        self.0.0.span()
    }

    #[inline(always)]
    pub fn lkey(&self) -> u32 {
        self.0.0.mr.lkey
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: zeroed memory that only this buffer reaches, and no WQE names while it can be borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.span().as_ptr(), self.span().len()) }
    }
}
