//! Memory, and its registrations.

use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use rdma_sys::ibv_access_flags;

use super::{Access, Span};
use crate::control;
use crate::error::{During, Error, ErrorKind, Result, pinning_error};
use crate::verbs::{Mr, Pd, Provider};

/// Memory that stays mapped for as long as this lives.
pub struct Memory {
    span: Span<'static>,
    /// Who frees it, unless it is the program's.
    allocator: Option<&'static Provider>,
}

impl Memory {
    /// Zeroed pages from the provider's own allocator.
    pub fn allocate(pd: &Pd, len: usize) -> Result<Arc<Self>> {
        let provider = pd.context.provider;
        let start = provider.allocate(len).during(format_args!("allocating {len} bytes"))?;
        // SAFETY: new memory, which only dropping this frees.
        let span = unsafe { Span::from_raw(start.as_ptr(), len, true) };
        Ok(Arc::new(Self { span, allocator: Some(provider) }))
    }

    /// # Safety
    /// The memory stays mapped, and open to devices, until the result is dropped.
    pub unsafe fn borrow(span: Span<'_>) -> Arc<Self> {
        // SAFETY: the caller's promise.
        Arc::new(Self { span: unsafe { span.detach() }, allocator: None })
    }

    pub fn is_allocated(&self) -> bool {
        self.allocator.is_some()
    }

    #[inline(always)]
    pub fn span(&self) -> Span<'_> {
        self.span
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let (Some(provider), Some(start)) = (self.allocator, NonNull::new(self.span.as_ptr())) {
            // SAFETY: from this provider. Each registration holds the memory, so none is left.
            unsafe { provider.free(start, self.span.len()) }
        }
    }
}

/// One registration of some memory, which it keeps mapped.
pub struct Registered {
    pub mr: Mr,
    /// All of the memory. It is writable if the device may write there.
    span: Span<'static>,
    pub memory: Arc<Memory>,
}

impl Registered {
    /// New memory that no peer can reach.
    pub fn allocate(pd: &Arc<Pd>, len: usize) -> Result<Self> {
        Self::new(pd, Memory::allocate(pd, len)?, Access::empty())
    }

    /// Read-only memory takes only the read right.
    pub fn new(pd: &Arc<Pd>, memory: Arc<Memory>, access: Access) -> Result<Self> {
        let register = |span: Span<'static>| {
            let local = if span.is_writable() { ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0 } else { 0 };
            // SAFETY: `memory` is kept beside the registration, and dropped after it.
            let mr =
                unsafe { Mr::new(pd, span.as_ptr(), span.len(), ibv_access_flags(local) | access.flags()) };
            mr.map(|mr| (mr, span))
        };
        let is_fault = |cause: &io::Error| cause.raw_os_error() == Some(libc::EFAULT);
        let (span, is_written) = (memory.span, !Access::READ.contains(access));
        let registered = match register(span) {
            Err(cause) if is_fault(&cause) && !is_written => register(span.read_only()),
            outcome => outcome,
        };
        match registered {
            Ok((mr, span)) => Ok(Self { mr, span, memory }),
            Err(cause) if is_fault(&cause) => {
                let maps = control::call(|| std::fs::read("/proc/self/maps")).unwrap_or_default();
                let reason = why_unpinnable(&String::from_utf8_lossy(&maps), span.addresses(), is_written);
                let message =
                    format_args!("cannot register {} bytes at {:p}", span.len(), span.as_ptr()).to_string();
                Err(Error::from(cause).reworded(ErrorKind::Invalid, reason).during(message))
            }
            Err(cause) => Err(pinning_error(cause, "a memory region", Some(span.len()))),
        }
    }

    #[inline(always)]
    pub fn span(&self) -> Span<'_> {
        self.span
    }
}

/// The kernel answers EFAULT for several causes. The process's `maps` tell them apart.
fn why_unpinnable(maps: &str, range: Range<usize>, is_written: bool) -> &'static str {
    if maps.is_empty() {
        return "they are not all mapped, or are read-only and would be written, or cannot be pinned";
    }
    let (mut next, mut is_shared_file) = (range.start, false);
    for (mapping, rights) in maps.lines().filter_map(parse_mapping) {
        if next >= range.end || !mapping.contains(&next) {
            continue;
        }
        match rights {
            [b'-', b'-', ..] => return "they are mapped without any access",
            [_, b'-', ..] if is_written => return "they are read-only and would be written",
            [.., sharing] => is_shared_file |= sharing == b's',
        }
        next = mapping.end;
    }
    match (next >= range.end, is_shared_file) {
        (false, _) => "they are not all mapped",
        (true, true) => {
            "they are mapped, but the kernel will not pin them. It refuses pages past the end of a file, and \
             writing to a shared mapping of a file on disk; map it privately, use tmpfs, or give only the read right"
        }
        (true, false) => "they are mapped, but the kernel will not pin them",
    }
}

fn parse_mapping(line: &str) -> Option<(Range<usize>, [u8; 4])> {
    let (start, rest) = line.split_once('-')?;
    let (end, rest) = rest.split_once(' ')?;
    let address = |text| usize::from_str_radix(text, 16).ok();
    Some((address(start)?..address(end)?, *rest.as_bytes().first_chunk()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_named_by_what_is_mapped_there() {
        let maps = "1000-2000 rw-p 0 00:00 0\n2000-3000 rw-s 0 fd:01 7 /data/file\n3000-4000 r--p 0 00:00 0\n\
                    5000-6000 ---p 0 00:00 0\n";
        for (range, is_written, words) in [
            (0x1800..0x2800, true, "shared mapping of a file"),
            (0x2800..0x3800, true, "read-only"),
            (0x3000..0x4000, false, "will not pin"),
            (0x3800..0x4001, false, "not all mapped"),
            (0x5000..0x5001, false, "without any access"),
        ] {
            let reason = why_unpinnable(maps, range, is_written);
            assert!(reason.contains(words), "{reason}");
        }
    }
}
