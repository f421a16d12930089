//! Bytes that others may change at any time, as a NIC sees memory. No Rust reference to them is ever made.

use std::marker::PhantomData;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Kept, because asking the C library costs fifty instructions.
pub fn page_size() -> usize {
    static PAGE_SIZE: LazyLock<usize> = LazyLock::new(rustix::param::page_size);
    *PAGE_SIZE
}

#[derive(Clone, Copy)]
pub struct Span<'a> {
    start: *mut u8,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

impl<'a> Span<'a> {
    pub const EMPTY: Self = Self { start: std::ptr::dangling_mut(), len: 0, memory: PhantomData };

    /// # Safety
    /// The bytes stay mapped for `'a`, and are writable if the span is written to.
    #[inline(always)]
    pub unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    /// A span to copy from, never to.
    #[inline(always)]
    pub fn of<T: IntoBytes + Immutable + ?Sized>(value: &'a T) -> Self {
        Self { start: value.as_bytes().as_ptr().cast_mut(), len: size_of_val(value), memory: PhantomData }
    }

    #[inline(always)]
    pub fn of_mut(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), memory: PhantomData }
    }

    #[inline(always)]
    pub fn start(self) -> *mut u8 {
        self.start
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn get(self, offset: usize, len: usize) -> Option<Self> {
        (offset <= self.len && len <= self.len - offset).then(|| Self {
            start: self.start.wrapping_add(offset),
            len,
            ..self
        })
    }

    /// Like [`Self::get`], for bounds that have been checked.
    #[inline(always)]
    pub fn part(self, offset: usize, len: usize) -> Self {
        self.get(offset, len).expect("the part lies within the span")
    }

    #[inline(always)]
    pub fn copy_from(self, source: Span<'_>) {
        assert!(self.len == source.len);
        let (to, from, len) = (self.start, source.start, self.len);
        // SAFETY: both spans are valid for `len` bytes, and each arm stays within them.
        unsafe {
            match len {
                8..=16 => copy_both_ends::<u64>(to, from, len),
                17..=32 => copy_both_ends::<u128>(to, from, len),
                33..=64 => copy_both_ends::<[u128; 2]>(to, from, len),
                _ => std::ptr::copy(from, to, len),
            }
        }
    }

    /// Copies so that whoever sees the last byte sees them all, which programs that poll memory rely on.
    #[inline(always)]
    pub fn copy_in_order(self, source: Span<'_>) {
        if let Some(word) = self.word() {
            return word.store(source.read(), Ordering::Release);
        }
        let Some(last) = self.len.checked_sub(1) else { return };
        self.part(0, last).copy_from(source.part(0, last));
        fence(Ordering::Release);
        // SAFETY: `part` has checked that each span has this byte.
        unsafe { self.part(last, 1).start.write_volatile(source.part(last, 1).start.read()) };
    }

    pub fn zero(self) {
        // SAFETY: the span is valid for `len` bytes.
        unsafe { self.start.write_bytes(0, self.len) }
    }

    /// A copy of the first bytes.
    #[inline(always)]
    pub fn read<T: FromBytes>(self) -> T {
        // SAFETY: `part` has checked the length, and any bytes are a `T`.
        unsafe { self.part(0, size_of::<T>()).start.cast::<T>().read_unaligned() }
    }

    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        Span::of_mut(&mut bytes).copy_from(self);
        bytes
    }

    /// The span as one atomic word, if it is 8 aligned bytes.
    #[inline(always)]
    pub fn word(self) -> Option<&'a AtomicU64> {
        let word = self.start.cast::<AtomicU64>();
        // SAFETY: the word is aligned and valid for `'a`, and an atomic may be changed by others.
        (self.len == 8 && word.is_aligned()).then(|| unsafe { &*word })
    }
}

/// Two overlapping moves, which for a short copy beat the call of `memmove`.
///
/// # Safety
/// Both pointers are valid for `len` bytes, which is from one to two times the size of `T`.
#[inline(always)]
unsafe fn copy_both_ends<T>(to: *mut u8, from: *const u8, len: usize) {
    let tail = len - size_of::<T>();
    // SAFETY: each access ends at or before `len`.
    unsafe {
        let (first, last) = (from.cast::<T>().read_unaligned(), from.add(tail).cast::<T>().read_unaligned());
        to.cast::<T>().write_unaligned(first);
        to.add(tail).cast::<T>().write_unaligned(last);
    }
}
