//! A range of memory without a lifetime, for work that outlives the call that starts it.

use std::ptr::{self, NonNull};

use rdma_sys::ibv_sge;

/// Memory that its owner keeps valid for as long as the span or any part of it is in use.
///
/// Spans never leave the crate. Each is made next to what keeps that promise: the allocation that
/// it is stored with, a caller's `unsafe` promise, or a call that does not return until the device
/// has let go. Only spans of writable memory are written to.
#[derive(Clone, Copy)]
pub struct Span {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: plain bytes, which the owner keeps valid on whichever thread they are used.
unsafe impl Send for Span {}
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    pub const EMPTY: Self = Self { start: NonNull::dangling(), len: 0 };

    /// # Safety
    /// The memory is valid as the type describes.
    #[inline]
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        NonNull::new(start).map_or(Self::EMPTY, |start| Self { start, len })
    }

    /// For reading, within the borrow.
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        Self { start: NonNull::from(bytes).cast(), len: bytes.len() }
    }

    /// For reading and writing, within the borrow.
    #[inline]
    pub fn of_mut(bytes: &mut [u8]) -> Self {
        Self { len: bytes.len(), start: NonNull::from(bytes).cast() }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline]
    pub fn as_ptr(self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[inline]
    pub fn address(self) -> usize {
        self.start.as_ptr().expose_provenance()
    }

    #[inline]
    pub fn contains(self, inner: Self) -> bool {
        inner.address().checked_sub(self.address()).is_some_and(|offset| offset + inner.len <= self.len)
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.address().max(other.address()) < (self.address() + self.len).min(other.address() + other.len)
    }

    /// Panics if the part is out of bounds.
    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset);
        // SAFETY: within the span, as just checked.
        Self { start: unsafe { self.start.add(offset) }, len }
    }

    /// The span as a work request names it. The caller has cut it to the port's largest request.
    #[inline]
    pub fn gather(self, lkey: u32) -> ibv_sge {
        ibv_sge { addr: self.address() as u64, length: self.len as u32, lkey }
    }

    /// The bytes, for as long as `_guard` is borrowed. That borrow keeps them in place and unchanged.
    #[inline]
    pub fn view<Guard>(self, _guard: &Guard) -> &[u8] {
        // SAFETY: the span is valid, and the guard stands for the rest.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len) }
    }

    /// The bytes, for as long as `_guard` is borrowed. That borrow keeps everything else from them.
    #[inline]
    pub fn view_mut<Guard>(self, _guard: &mut Guard) -> &mut [u8] {
        // SAFETY: the span is valid and writable, and the guard stands for the rest.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.len) }
    }

    /// Copies `from` over the span, which has the same length.
    #[inline]
    pub fn copy_from(self, from: Self) {
        assert_eq!(self.len, from.len);
        // SAFETY: both are valid for that length, and this one is writable.
        unsafe { ptr::copy(from.as_ptr(), self.as_ptr(), self.len) }
    }
}
