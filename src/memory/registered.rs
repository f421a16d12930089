//! Memory together with its registration.

use std::io;
use std::ptr::NonNull;
use std::sync::Arc;

use rdma_sys::ibv_access_flags;

use super::{Access, Span};
use crate::error::{During, Result, bail, pinning_error};
use crate::verbs::{Mr, Pd, Provider};

/// Registered memory. The registration ends before the memory is freed.
pub struct Registered {
    pub mr: Mr,
    allocation: Option<Allocation>,
    pub span: Span,
    /// Whether the device may write here.
    pub writable: bool,
}

impl Registered {
    /// Zeroed memory from the provider's own allocator.
    pub fn allocate(pd: &Arc<Pd>, len: usize, access: Access) -> Result<Self> {
        let provider = pd.context.provider;
        let start = provider.allocate(len).during(format_args!("allocating {len} bytes"))?;
        let allocation = Allocation { provider, start, len };
        // SAFETY: the allocation is kept beside the span.
        let span = unsafe { Span::from_raw(start.as_ptr(), len) };
        Ok(Self { allocation: Some(allocation), ..Self::borrow(pd, span, access)? })
    }

    pub fn owns_memory(&self) -> bool {
        self.allocation.is_some()
    }

    /// Registers memory that something else keeps alive. Read-only memory takes only the read right.
    pub fn borrow(pd: &Arc<Pd>, span: Span, access: Access) -> Result<Self> {
        let register = |writable: bool| {
            let local =
                ibv_access_flags(if writable { ibv_access_flags::IBV_ACCESS_LOCAL_WRITE.0 } else { 0 });
            // SAFETY: the span's owner keeps it mapped while it is in use, as it is here.
            let mr = unsafe { Mr::new(pd, span.as_ptr(), span.len(), local | access.flags()) }?;
            Ok(Self { mr, allocation: None, span, writable })
        };
        let is_fault = |cause: &io::Error| cause.raw_os_error() == Some(libc::EFAULT);
        let registered = match register(true) {
            Err(cause) if is_fault(&cause) && Access::READ.contains(access) => register(false),
            outcome => outcome,
        };
        match registered {
            Err(cause) if is_fault(&cause) => bail!(
                Invalid,
                "cannot register {} bytes at {:p}: they are not all mapped, or are read-only and would be written",
                span.len(),
                span.as_ptr()
            ),
            outcome => outcome.map_err(|cause| pinning_error(cause, "a memory region", Some(span.len()))),
        }
    }
}

struct Allocation {
    provider: &'static Provider,
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it only frees the memory, which any thread may do.
unsafe impl Send for Allocation {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl Sync for Allocation {}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: from this provider, and its span is dropped with it.
        unsafe { self.provider.free(self.start, self.len) }
    }
}
