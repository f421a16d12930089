//! Borrowed memory that a device or a peer may be using too.

use std::ffi::c_void;
use std::hint::cold_path;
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
    /// Whether it did not come from a reference, so that others may be writing it.
    is_shared: bool,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: the memory is mapped for every thread, and `copy_to` tolerates other writers.
unsafe impl Send for Span<'_> {}
// SAFETY: as above.
unsafe impl Sync for Span<'_> {}

impl<'a> From<&'a [u8]> for Span<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { len: bytes.len(), start: NonNull::from(bytes).cast(), is_writable: false, ..Self::EMPTY }
    }
}

impl<'a> From<&'a mut [u8]> for Span<'a> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self { len: bytes.len(), start: NonNull::from(bytes).cast(), ..Self::EMPTY }
    }
}

impl Span<'_> {
    pub const EMPTY: Self =
        Self { start: NonNull::dangling(), len: 0, is_writable: true, is_shared: false, borrow: PhantomData };

    /// # Safety
    /// While the span is in use the memory is mapped, and no reference forbids what is done to it.
    #[inline(always)]
    pub unsafe fn from_raw(start: *mut u8, len: usize, is_writable: bool) -> Self {
        NonNull::new(start).map_or(Self::EMPTY, |start| Self {
            start,
            len,
            is_writable,
            is_shared: true,
            borrow: PhantomData,
        })
    }

    /// The same memory without its lifetime, to be stored beside whatever keeps it.
    ///
    /// # Safety
    /// The result is not used, by the CPU or by a device, once the memory has gone or is borrowed anew.
    #[inline(always)]
    pub unsafe fn detach(self) -> Span<'static> {
        let Self { start, len, is_writable, is_shared, .. } = self;
        Span { start, len, is_writable, is_shared, borrow: PhantomData }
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
    ///
    /// Of shared memory the compiler sees only volatile accesses, or a call that it cannot look into. So a race
    /// gives a mix of old and new bytes, as it does for a device.
    #[inline(always)]
    pub fn copy_to<'b>(self, to: impl Into<Span<'b>>) {
        #[derive(Clone, Copy)]
        #[repr(C, packed)]
        struct Word(u64);
        static MEMMOVE: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void =
            libc::memmove;

        let (to, len) = (to.into(), self.len);
        assert!(to.is_writable && len <= to.len);
        let (is_shared, from, to) = (self.is_shared || to.is_shared, self.as_ptr(), to.as_ptr());
        // SAFETY: both are mapped for that length, and `to` may be written. The two words overlap within it.
        unsafe {
            if !(8..=16).contains(&len) {
                cold_path();
                (&raw const MEMMOVE).read_volatile()(to.cast(), from.cast(), len);
                return;
            }
            // A word or two are spared the call.
            let [from, to] = [from, to].map(|start| [start, start.add(len - 8)].map(<*mut u8>::cast::<Word>));
            let words = from.map(|word| if is_shared { word.read_volatile() } else { word.read() });
            for (to, word) in to.into_iter().zip(words) {
                if is_shared { to.write_volatile(word) } else { to.write(word) }
            }
        }
    }
}
