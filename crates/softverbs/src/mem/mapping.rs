//! A heap's file and its mappings, in its owner or in a peer. The file is a row of segments that double in
//! size, so any number of allocations cost one descriptor and a few mappings.

use std::ops::Deref;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{NonNull, null_mut};
use std::sync::{Arc, OnceLock};

use rustix::fs::SealFlags;
use rustix::io::{Errno, Result};
use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};

use super::span::{Span, page_size};
use crate::cancel::Fd;

const FIRST_SEGMENT: u64 = 4 << 20;
pub const SEGMENTS: usize = 21;
pub const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Where a segment starts in the file, which is also where the one before it ends.
pub fn segment_start(segment: usize) -> u64 {
    (FIRST_SEGMENT << segment) - FIRST_SEGMENT
}

pub fn segment_len(segment: usize) -> usize {
    (FIRST_SEGMENT << segment) as usize
}

/// Gives the whole pages within a range of a heap back to the system. They read as zeros then, in every process.
/// Pages that the program has locked stay as they are.
pub fn discard(range: Span<'_>) {
    let (page, start) = (page_size(), range.start());
    let lead = start.align_offset(page);
    let len = range.len().saturating_sub(lead) / page * page;
    // SAFETY: the pages lie within the span, whose bytes may change at any time.
    let _ = unsafe { mm::madvise(start.wrapping_add(lead).cast(), len, Advice::LinuxRemove) };
}

/// A writable mapping, which is unmapped when this is dropped.
pub struct Mapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: the bytes are reached only as a `Span`, which others may change at any time.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps one page and grows that, so that `mlockall(MCL_FUTURE)` does not make all of the range resident.
    fn unlocked(len: usize, first_page: impl FnOnce(usize) -> Result<*mut std::ffi::c_void>) -> Result<Self> {
        let page = page_size();
        let mut mapping = Self { start: first_page(page)?.cast(), len: page };
        // SAFETY: the page is this function's own, and nothing refers to it yet.
        unsafe {
            let _ = mm::munlock(mapping.start.cast(), page);
            mapping.start = mm::mremap(mapping.start.cast(), page, len, MremapFlags::MAYMOVE)?.cast();
        }
        mapping.len = len;
        Ok(mapping)
    }

    /// Private zeros, which become resident as they are touched.
    pub fn anonymous(len: usize) -> Result<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: a new mapping, at an address that the kernel picks, overlaps nothing.
        Self::unlocked(len, |page| unsafe { mm::mmap_anonymous(null_mut(), page, READ_WRITE, flags) })
    }

    /// Maps a range after checking that it exists and always will: the file may be a peer's.
    fn shared(file: &Fd, offset: u64, len: usize) -> Result<Self> {
        let sealed = rustix::fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        if !sealed || (rustix::fs::fstat(file)?.st_size as u64) < offset + len as u64 {
            return Err(Errno::PROTO);
        }
        // SAFETY: a new mapping, at an address that the kernel picks, overlaps nothing.
        let map = |page| unsafe { mm::mmap(null_mut(), page, READ_WRITE, MapFlags::SHARED, file, offset) };
        // A core dump would give every untouched page real memory.
        Self::unlocked(len, map).inspect(|mapping| mapping.advise(Advice::LinuxDontDump))
    }

    fn advise(&self, advice: Advice) {
        // SAFETY: callers give advice that changes no byte.
        let _ = unsafe { mm::madvise(self.start.cast(), self.len, advice) };
    }

    #[inline(always)]
    pub fn span(&self) -> Span<'_> {
        // SAFETY: the mapping lasts as long as `self`.
        unsafe { Span::new(self.start, self.len) }
    }

    /// Puts these pages in the place of those of `target`, which is as long.
    pub fn replace(self, target: &Self) -> Result<()> {
        // SAFETY: the target stays mapped and writable, and its bytes may change at any time.
        unsafe {
            mm::mremap_fixed(
                self.start.cast(),
                self.len,
                target.len,
                MremapFlags::MAYMOVE,
                target.start.cast(),
            )
        }?;
        std::mem::forget(self);
        Ok(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own, and nothing borrows it.
        let _ = unsafe { mm::munmap(self.start.cast(), self.len) };
    }
}

/// A type that can lie in memory which another process writes.
///
/// # Safety
/// Any bytes are a value of it, and all of it is atomic or padding.
pub unsafe trait Shareable {}

/// A reference into a heap, which keeps that heap mapped.
pub struct Mapped<T: ?Sized> {
    value: NonNull<T>,
    view: Arc<View>,
}

// SAFETY: the value is `Shareable`, or a slice of that, and so made of atomics.
unsafe impl<T: ?Sized> Send for Mapped<T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized> Sync for Mapped<T> {}

impl<T: Shareable> Mapped<T> {
    pub fn new(view: &Arc<View>, place: u64) -> Result<Self> {
        Ok(Self { value: NonNull::from(&view.slice(place, 1)?[0]), view: view.clone() })
    }
}

impl<T: Shareable> Mapped<[T]> {
    pub fn slice(view: &Arc<View>, place: u64, count: usize) -> Result<Self> {
        Ok(Self { value: view.slice(place, count)?.into(), view: view.clone() })
    }
}

impl<T: ?Sized> Mapped<T> {
    pub fn view(&self) -> &Arc<View> {
        &self.view
    }
}

impl<T: ?Sized> Clone for Mapped<T> {
    fn clone(&self) -> Self {
        Self { value: self.value, view: self.view.clone() }
    }
}

impl<T: ?Sized> Deref for Mapped<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the reference came from `view`, which unmaps nothing while it lives.
        unsafe { self.value.as_ref() }
    }
}

/// A heap, mapped as far as it has been used. A byte's *place* is its offset in the file.
pub struct View {
    file: Fd,
    segments: [OnceLock<Mapping>; SEGMENTS],
    is_a_peers: bool,
}

impl View {
    pub fn new(file: OwnedFd, is_a_peers: bool) -> Self {
        Self { file: file.into(), segments: Default::default(), is_a_peers }
    }

    pub fn file(&self) -> &Fd {
        &self.file
    }

    /// The bytes at a place, which a peer may have made up.
    pub fn span(&self, place: u64, len: usize) -> Result<Span<'_>> {
        let segment = (place / FIRST_SEGMENT + 1).ilog2() as usize;
        let cell = self.segments.get(segment).ok_or(Errno::PROTO)?;
        if cell.get().is_none() {
            let mapping = Mapping::shared(&self.file, segment_start(segment), segment_len(segment))?;
            if self.is_a_peers {
                mapping.advise(Advice::LinuxDontFork);
            }
            let _ = cell.set(mapping);
        }
        let offset = (place - segment_start(segment)) as usize;
        cell.get().and_then(|mapping| mapping.span().get(offset, len)).ok_or(Errno::PROTO)
    }

    /// The structs at a place.
    pub fn slice<T: Shareable>(&self, place: u64, count: usize) -> Result<&[T]> {
        let len = count.checked_mul(size_of::<T>()).ok_or(Errno::PROTO)?;
        let start = Some(self.span(place, len)?.start().cast::<T>()).filter(|start| start.is_aligned());
        // SAFETY: the range is aligned and mapped for as long as `self` lives. `Shareable` promises the rest.
        start.map(|start| unsafe { std::slice::from_raw_parts(start, count) }).ok_or(Errno::PROTO)
    }

    /// The segments that are mapped, each with its place.
    pub fn mappings(&self) -> impl Iterator<Item = (u64, &Mapping)> {
        (self.segments.iter().enumerate())
            .filter_map(|(segment, cell)| Some((segment_start(segment), cell.get()?)))
    }

    /// Maps whole pages anew at the same address: as the file's own, or as a copy-on-write view of them.
    pub fn remap(&self, place: u64, len: usize, sharing: MapFlags) -> Result<()> {
        let (start, flags) =
            (self.span(place, len)?.start().cast(), sharing | MapFlags::FIXED | MapFlags::NORESERVE);
        // SAFETY: the range lies in a mapping of this view, and stays mapped and writable.
        unsafe { mm::mmap(start, len, READ_WRITE, flags, self.file.as_fd(), place) }.map(drop)
    }
}
