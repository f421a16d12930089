//! Protection domains and memory regions.

use std::io;
use std::sync::Arc;

use rdma_sys::*;

use super::{Context, Raw, destroyed};

/// A protection domain.
pub struct Pd {
    pub(super) raw: Raw<ibv_pd>,
    pub context: Arc<Context>,
}

impl Pd {
    pub fn new(context: &Arc<Context>) -> io::Result<Arc<Self>> {
        // SAFETY: a live context.
        let raw = Raw::created(unsafe { (context.provider.ibv_alloc_pd)(context.raw.ptr()) })?;
        Ok(Arc::new(Self { raw, context: context.clone() }))
    }

    pub fn as_raw(&self) -> *mut ibv_pd {
        self.raw.ptr()
    }
}

impl Drop for Pd {
    fn drop(&mut self) {
        // SAFETY: every child holds this domain, so none is left.
        destroyed("protection domain", unsafe { (self.context.provider.ibv_dealloc_pd)(self.raw.ptr()) });
    }
}

/// A registration of memory that something else owns.
pub struct Mr {
    raw: Raw<ibv_mr>,
    pd: Arc<Pd>,
    pub lkey: u32,
    pub rkey: u32,
}

impl Mr {
    /// # Safety
    /// The memory stays mapped until the registration is dropped, and may be written as `access` allows.
    pub unsafe fn new(
        pd: &Arc<Pd>,
        start: *mut u8,
        len: usize,
        access: ibv_access_flags,
    ) -> io::Result<Self> {
        // SAFETY: a live domain, and the caller's promise.
        unsafe {
            let raw = Raw::created((pd.context.provider.ibv_reg_mr)(
                pd.raw.ptr(),
                start.cast(),
                len,
                access.0 as i32,
            ))?;
            Ok(Self { lkey: (*raw.ptr()).lkey, rkey: (*raw.ptr()).rkey, raw, pd: pd.clone() })
        }
    }

    pub fn as_raw(&self) -> *mut ibv_mr {
        self.raw.ptr()
    }
}

impl Drop for Mr {
    fn drop(&mut self) {
        // SAFETY: a live registration, ended once.
        destroyed("memory region", unsafe { (self.pd.context.provider.ibv_dereg_mr)(self.raw.ptr()) });
    }
}
