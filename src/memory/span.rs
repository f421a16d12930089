//! Borrowed memory that a device or a peer may be using too.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::NonNull;

use rdma_sys::ibv_sge;

/// Memory that stays mapped for `'a`.
///
/// Unlike a slice it does not promise that the bytes stand still, so it may lie in a region that peers
/// write. For that reason it is only copied to and from, and never seen through a reference.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    start: NonNull<u8>,
    len: usize,
    is_writable: bool,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: the memory is mapped for every thread, and `copy` tolerates other writers.
unsafe impl Send for Span<'_> {}
// SAFETY: as above.
unsafe impl Sync for Span<'_> {}

impl<'a> From<&'a [u8]> for Span<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { len: bytes.len(), start: NonNull::from(bytes).cast(), is_writable: false, borrow: PhantomData }
    }
}

impl<'a> From<&'a mut [u8]> for Span<'a> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self { len: bytes.len(), start: NonNull::from(bytes).cast(), is_writable: true, borrow: PhantomData }
    }
}

impl Span<'_> {
    pub const EMPTY: Self =
        Self { start: NonNull::dangling(), len: 0, is_writable: true, borrow: PhantomData };

    /// # Safety
    /// While the span is in use the memory is mapped, and no reference forbids what is done to it.
    #[inline(always)]
    pub unsafe fn from_raw(start: *mut u8, len: usize, is_writable: bool) -> Self {
        NonNull::new(start).map_or(Self::EMPTY, |start| Self { start, len, is_writable, borrow: PhantomData })
    }

    /// The same memory without its lifetime, to be stored beside whatever keeps it.
    ///
    /// # Safety
    /// The result is not used, by the CPU or by a device, once the memory has gone or is borrowed anew.
    #[inline(always)]
    pub unsafe fn detach(self) -> Span<'static> {
        Span { start: self.start, len: self.len, is_writable: self.is_writable, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_writable(self) -> bool {
        self.is_writable
    }

    pub fn read_only(self) -> Self {
        Self { is_writable: false, ..self }
    }

    #[inline(always)]
    pub fn as_ptr(self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[inline(always)]
    pub fn addresses(self) -> std::ops::Range<usize> {
        let start = self.as_ptr().expose_provenance();
        start..start + self.len
    }

    #[inline]
    pub fn overlaps(self, other: Span<'_>) -> bool {
        let (a, b) = (self.addresses(), other.addresses());
        a.start.max(b.start) < a.end.min(b.end)
    }

    /// Panics if the part is out of bounds.
    #[inline(always)]
    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset);
        // SAFETY: within the span, as just checked.
        Self { start: unsafe { self.start.add(offset) }, len, ..self }
    }

    /// Up to `most` bytes from `offset` on.
    #[inline(always)]
    pub fn piece(self, offset: usize, most: usize) -> Self {
        self.part(offset, most.min(self.len - offset))
    }

    /// The span as a WQE names it. The caller has cut it to the port's largest request.
    #[inline(always)]
    pub fn gather(self, lkey: u32) -> ibv_sge {
        ibv_sge { addr: self.addresses().start as u64, length: self.len as u32, lkey }
    }

    /// Copies the span to the start of `to`. Panics if that is too short or read-only.
    #[inline(always)]
    pub fn copy_to<'b>(self, to: impl Into<Span<'b>>) {
        let to = to.into();
        assert!(to.is_writable && self.len <= to.len);
        // SAFETY: both are mapped for that length, and `to` may be written.
        unsafe { copy(self.as_ptr(), to.as_ptr(), self.len) }
    }
}

/// Copies bytes that others may be changing. The compiler cannot see into either way of doing that, so a
/// race gives a mix of old and new bytes, as it does for a device. A word or two are spared the call.
///
/// # Safety
/// Both are mapped for `len` bytes, and `to` is writable.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    #[derive(Clone, Copy)]
    #[repr(C, packed)]
    struct Word(u64);
    static MEMMOVE: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void = libc::memmove;

    // SAFETY: the caller's promise. The two words overlap, and lie within the length.
    unsafe {
        if (8..=16).contains(&len) {
            let (head, tail) =
                (from.cast::<Word>().read_volatile(), from.add(len - 8).cast::<Word>().read_volatile());
            to.cast::<Word>().write_volatile(head);
            to.add(len - 8).cast::<Word>().write_volatile(tail);
        } else {
            (&raw const MEMMOVE).read_volatile()(to.cast(), from.cast(), len);
        }
    }
}
