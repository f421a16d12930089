//! Bytes that have arrived and wait for the program.

use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::{Arc, Weak};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use super::Registered;
use crate::error::Result;

/// Received bytes, with what keeps them. They stay in place when this is moved.
pub struct Received {
    bytes: NonNull<[u8]>,
    home: Home,
}

// SAFETY: nothing writes the bytes, and every kind of home may change threads.
unsafe impl Send for Received {}

#[expect(dead_code, reason = "they keep the bytes")]
enum Home {
    Slot(Slot),
    Heap(Vec<u8>),
    Pages(Arc<Pages>),
}

/// A receive buffer that is lent out, until it is given back to its [`Slots`](super::Slots).
pub struct Slot {
    pub(super) index: u32,
    pub(super) hold: Arc<Registered>,
}

impl Received {
    /// # Safety
    /// The bytes lie in the slot, and nothing writes them while it exists.
    #[inline]
    pub(super) unsafe fn in_slot(bytes: NonNull<[u8]>, slot: Slot) -> Self {
        Self { bytes, home: Home::Slot(slot) }
    }

    #[inline]
    pub fn has_slot(&self) -> bool {
        matches!(self.home, Home::Slot(_))
    }

    /// Gives up the bytes, for the buffer that is to be posted again.
    #[inline]
    pub fn into_slot(self) -> Option<Slot> {
        if let Home::Slot(slot) = self.home { Some(slot) } else { None }
    }

    /// Drops the first `len` bytes from view.
    #[inline]
    pub fn skip(&mut self, len: usize) {
        self.bytes = self[len..].into();
    }
}

impl From<Vec<u8>> for Received {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes: bytes[..].into(), home: Home::Heap(bytes) }
    }
}

impl Deref for Received {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the home keeps the bytes, and nothing writes them.
        unsafe { self.bytes.as_ref() }
    }
}

/// Where received bytes go that must leave their receive buffers.
///
/// A small backlog uses the heap. A large one gets pages of its own, which return to the system as it
/// drains; `malloc` would keep them for as long as anything lies above.
#[derive(Default)]
pub struct Overflow {
    pages: Weak<Pages>,
    used: usize,
}

impl Overflow {
    const CHUNK: usize = 1 << 20;

    /// A copy of `bytes`, aligned to eight, that joins a backlog of this size.
    pub fn copy(&mut self, bytes: &[u8], backlog: usize) -> Result<Received> {
        let len = bytes.len();
        if backlog + len <= Self::CHUNK {
            let mut copy = Vec::new();
            copy.try_reserve_exact(len)?;
            copy.extend_from_slice(bytes);
            return Ok(copy.into());
        }
        let pages = match self.pages.upgrade().filter(|pages| self.used + len <= pages.len) {
            Some(pages) => pages,
            None => {
                let pages = Arc::new(Pages::new(len.max(Self::CHUNK))?);
                (self.pages, self.used) = (Arc::downgrade(&pages), 0);
                pages
            }
        };
        // SAFETY: within the pages, and past every part that was handed out before.
        let start = unsafe {
            let start = pages.start.add(self.used);
            ptr::copy_nonoverlapping(bytes.as_ptr(), start.as_ptr(), len);
            start
        };
        self.used += len.next_multiple_of(8);
        Ok(Received { bytes: NonNull::slice_from_raw_parts(start, len), home: Home::Pages(pages) })
    }
}

struct Pages {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it only unmaps the memory, which any thread may do.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    fn new(len: usize) -> Result<Self> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, wherever the kernel likes.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), len, rights, MapFlags::PRIVATE) }?;
        Ok(Self { start: NonNull::new(start.cast()).expect("the kernel maps nothing at zero"), len })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: its own mapping, and each part of it that was handed out held this.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.len) };
    }
}
