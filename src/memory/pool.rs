//! Buffers through which unregistered memory is sent, read and written.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::{Access, Registered, Span};
use crate::error::Result;
use crate::verbs::Pd;
use biased_lock::Mutex;

/// Buffers of one size, shared by a domain's connections so that an idle one pins none.
pub struct Pool {
    pd: Arc<Pd>,
    pub size: usize,
    free: Mutex<Vec<Buffer>>,
}

impl Pool {
    /// What a pool keeps after a burst.
    const KEPT_BYTES: usize = 2 << 20;
    const KEPT_AT_LEAST: usize = 16;

    pub fn new(pd: &Arc<Pd>, size: usize) -> Self {
        Self { pd: pd.clone(), size, free: Mutex::default() }
    }

    #[inline]
    pub fn take(&self) -> Result<Buffer> {
        let free = self.free.lock().pop();
        free.map_or_else(
            || Ok(Buffer(Box::new(Registered::allocate(&self.pd, self.size, Access::empty())?))),
            Ok,
        )
    }

    /// Takes back a buffer that the device has finished with.
    #[inline]
    pub fn give(&self, buffer: Buffer) {
        let mut free = self.free.lock();
        if free.len() < Self::KEPT_AT_LEAST || free.len() * self.size < Self::KEPT_BYTES {
            free.push(buffer);
        }
    }
}

/// A registered buffer without remote rights. Whoever posts it keeps it, unread, until the completion.
pub struct Buffer(Box<Registered>);

impl Buffer {
    #[inline]
    pub fn span(&self) -> Span {
        self.0.span
    }

    #[inline]
    pub fn lkey(&self) -> u32 {
        self.0.mr.lkey
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: zeroed memory that only this buffer owns.
        unsafe { std::slice::from_raw_parts(self.span().as_ptr(), self.span().len()) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: zeroed memory that only this buffer owns.
        unsafe { std::slice::from_raw_parts_mut(self.span().as_ptr(), self.span().len()) }
    }
}
