//! The program's memory, which may fault. A NIC pins what is registered; here a file can be truncated under
//! its mapping, and touching that would raise SIGBUS. So the kernel copies such memory, and reports an error.

use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use rustix::io::Errno;
use rustix::mm::Advice;

use super::span::{Span, page_size};

/// Why an access is refused.
pub type Denied = Box<str>;

/// The whole pages that a range touches: their start and their length.
pub fn pages(start: usize, len: usize) -> (usize, usize) {
    let page = page_size();
    let lead = start % page;
    (start - lead, if len == 0 { 0 } else { (len + lead).next_multiple_of(page) })
}

/// Faults a range in, as pinning it would, which proves that it is mapped with the rights needed.
pub fn populate(range: Span<'_>, writable: bool) -> Result<(), Errno> {
    let (first, len) = pages(range.start().addr(), range.len());
    let advice = if writable { Advice::LinuxPopulateWrite } else { Advice::LinuxPopulateRead };
    // SAFETY: this advice changes no byte, and fails on a range that is not mapped.
    let advise = |len| unsafe { rustix::mm::madvise(range.start().with_addr(first).cast(), len, advice) };
    // Linux before 5.14 refuses the advice even for an empty range, and so cannot tell.
    advise(len).or_else(|errno| if advise(0).is_err() { Ok(()) } else { Err(errno) })
}

/// Whether it is known that no part of a range is backed by a file that somebody could truncate.
#[cold]
pub fn cannot_fault(start: usize, len: usize) -> bool {
    // The kernel's names for anonymous memory that is shared or huge.
    const ANONYMOUS: [&str; 3] = ["/dev/zero", "/SYSV", "/anon_hugepage"];
    let _deferred = crate::cancel::defer();
    // A running program's file cannot be written, and holds its static data.
    let program = std::env::current_exe().unwrap_or_default();
    let Ok(maps) = std::fs::File::open("/proc/self/maps") else { return false };
    for line in BufReader::new(maps).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        let mut bounds = line.split(['-', ' ']).map(|bound| usize::from_str_radix(bound, 16).unwrap_or(0));
        let (first, end) = (bounds.next().unwrap_or(0), bounds.next().unwrap_or(0));
        let file = line.find(" /").map(|at| &line[at + 1..]);
        let can_shrink =
            |file: &str| program.as_os_str() != file && !ANONYMOUS.iter().any(|it| file.starts_with(it));
        if end > start && first < start + len && file.is_some_and(can_shrink) {
            return false;
        }
        if end >= start + len {
            return true;
        }
    }
    false
}

/// Registered memory, as a key has granted it.
#[derive(Clone, Copy)]
pub struct Memory<'a> {
    span: Span<'a>,
    may_fault: bool,
}

impl<'a> Memory<'a> {
    #[inline(always)]
    pub fn new(span: Span<'a>, may_fault: bool) -> Self {
        Self { span, may_fault }
    }

    #[inline(always)]
    pub fn part(self, offset: usize, len: usize) -> Self {
        Self { span: self.span.part(offset, len), ..self }
    }

    #[inline(always)]
    pub fn copy_to(self, to: Span<'_>) -> Result<(), Denied> {
        self.copy(to, self.span)
    }

    #[inline(always)]
    pub fn copy_from(self, from: Span<'_>) -> Result<(), Denied> {
        self.copy(self.span, from)
    }

    /// As [`Span::copy_in_order`] does, to `to`.
    #[inline(always)]
    pub fn copy_in_order_to(self, to: Span<'_>) -> Result<(), Denied> {
        self.copy_in_order(to, self.span)
    }

    /// As [`Span::copy_in_order`] does, from `from`.
    #[inline(always)]
    pub fn copy_in_order_from(self, from: Span<'_>) -> Result<(), Denied> {
        self.copy_in_order(self.span, from)
    }

    /// The memory as one atomic word, if it is 8 aligned bytes. The kernel does no atomics for a program, so
    /// this only sees to it that the page is there now.
    pub fn word(self) -> Result<Option<&'a AtomicU64>, Denied> {
        if self.may_fault {
            populate(self.span, true).map_err(|_| vanished())?;
        }
        Ok(self.span.word())
    }

    #[inline(always)]
    fn copy(self, to: Span<'_>, from: Span<'_>) -> Result<(), Denied> {
        if self.may_fault {
            return copy_in_kernel(to, from);
        }
        to.copy_from(from);
        Ok(())
    }

    #[inline(always)]
    fn copy_in_order(self, to: Span<'_>, from: Span<'_>) -> Result<(), Denied> {
        if self.may_fault {
            return copy_in_kernel_in_order(to, from);
        }
        to.copy_in_order(from);
        Ok(())
    }
}

fn vanished() -> Denied {
    "the region's memory is gone: its file was truncated, or it was unmapped".into()
}

#[cold]
fn copy_in_kernel(to: Span<'_>, from: Span<'_>) -> Result<(), Denied> {
    let [local, remote] =
        [to, from].map(|span| libc::iovec { iov_base: span.start().cast(), iov_len: span.len() });
    // SAFETY: the kernel writes only to `to`, and stops at a page that is not there.
    let copied = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
    if copied != to.len() as isize {
        // A sandbox may refuse the call itself, which leaves only a look before the copy.
        let refused = copied < 0 && std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT);
        if !refused || populate(to, true).and(populate(from, false)).is_err() {
            return Err(vanished());
        }
        to.copy_from(from);
    }
    Ok(())
}

#[cold]
fn copy_in_kernel_in_order(to: Span<'_>, from: Span<'_>) -> Result<(), Denied> {
    if let Some(word) = Memory::new(to, to.word().is_some()).word()? {
        let mut value = [0; 8];
        copy_in_kernel(Span::of_mut(&mut value), from)?;
        word.store(u64::from_ne_bytes(value), Ordering::Release);
    } else if let Some(last) = to.len().checked_sub(1) {
        copy_in_kernel(to.part(0, last), from.part(0, last))?;
        fence(Ordering::Release);
        copy_in_kernel(to.part(last, 1), from.part(last, 1))?;
    }
    Ok(())
}
