//! Memory that is shared with other processes. Nothing read from it is trusted.

pub mod board;
pub mod heap;
pub mod ring;
mod span;

use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::{MemfdFlags, SealFlags};
use rustix::io::{Errno, Result};
use rustix::mm::{Advice, MapFlags, ProtFlags};
use rustix::thread::{MembarrierCommand, membarrier};
pub use span::Span;

pub use crate::sync::fence_everyone;

/// A file of zeros that can never shrink, so that no mapping of it can fault.
pub fn create_file(name: &str, len: usize) -> Result<OwnedFd> {
    let file = rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    rustix::fs::ftruncate(&file, len as u64)?;
    rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
    Ok(file)
}

/// Lets [`fence_everyone`] reach this process. False if the system does not allow that.
pub fn accept_fences() -> bool {
    // The lock's own registration is made here too, because it takes milliseconds once there are threads.
    let _ = membarrier(MembarrierCommand::RegisterPrivateExpedited);
    membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok()
}

/// Starts to fetch a cache line that another core has, so that several misses overlap.
#[inline(always)]
fn prefetch<T, const TO_WRITE: bool>(line: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and cannot fault.
    unsafe {
        if TO_WRITE {
            std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        } else {
            std::arch::asm!("prefetcht0 [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = line;
}

/// A shared, writable mapping of part of a file.
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

impl Mapping {
    /// Maps a range after checking that it exists and always will: the file may be a peer's.
    pub fn new(file: impl AsFd, offset: usize, len: usize) -> Result<Self> {
        let sealed = rustix::fs::fcntl_get_seals(&file)?.contains(SealFlags::SHRINK);
        if !sealed || (rustix::fs::fstat(&file)?.st_size as usize) < offset + len {
            return Err(Errno::PROTO);
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address that the kernel picks, overlaps nothing.
        let start = unsafe {
            let start =
                rustix::mm::mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, file, offset as u64)?;
            // A core dump would give every untouched page real memory.
            let _ = rustix::mm::madvise(start, len, Advice::LinuxDontDump);
            start
        };
        Ok(Self { start: NonNull::new(start.cast()).ok_or(Errno::NOMEM)?, len })
    }

    #[inline(always)]
    pub fn span(&self) -> Span<'_> {
        // SAFETY: the mapping lasts as long as `self`.
        unsafe { Span::new(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `new`, and nothing borrows it.
        let _ = unsafe { rustix::mm::munmap(self.start.as_ptr().cast(), self.len) };
    }
}
