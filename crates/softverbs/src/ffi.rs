//! The C structs that the program holds pointers to, and the places where it wants results.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use rdma_sys::*;

/// A C struct for which all zeros is a value.
///
/// # Safety
/// The type has only integers, raw pointers and optional function pointers.
pub unsafe trait Plain {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: as the trait requires.
        unsafe impl Plain for $type {}
    )*};
}

plain!(
    ibv_ah,
    ibv_ah_attr,
    ibv_comp_channel,
    ibv_cq_ex,
    ibv_device_attr,
    ibv_device_attr_ex,
    ibv_global_route
);
plain!(ibv_mr, ibv_mw, ibv_pd, ibv_port_attr, ibv_qp_attr, ibv_qp_ex, ibv_qp_init_attr_ex, ibv_sa_path_rec);
plain!(ibv_grh, ibv_send_wr, ibv_srq, ibv_srq_init_attr_ex, ibv_wc, ibv_xrcd, verbs_context);
plain!(rdma_addrinfo, rdma_cm_event, rdma_cm_id, rdma_conn_param, rdma_event_channel, libc::sockaddr_storage);

pub fn zeroed<T: Plain>() -> T {
    // SAFETY: `Plain` promises it.
    unsafe { std::mem::zeroed() }
}

/// A copy of a struct that the bindings do not make `Copy`.
#[inline(always)]
pub fn copy<T: Plain>(value: &T) -> T {
    // SAFETY: a plain struct owns nothing.
    unsafe { std::ptr::read(value) }
}

/// A box whose address C may keep and use, which `Box` itself forbids.
pub struct Owned<T>(NonNull<T>);

// SAFETY: the pointers in a C struct are only numbers here, and following one is unsafe by itself.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above, and changing the struct needs `&mut`.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    pub fn new(value: T) -> Self {
        Self(NonNull::from(Box::leak(Box::new(value))))
    }

    pub fn zeroed() -> Self
    where
        T: Plain,
    {
        Self::new(zeroed())
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the allocation lives as long as `self`.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Owned<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the allocation lives as long as `self`, and only fields that are the provider's are written.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and this is its only owner.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// The C struct at the start of an object, by which the data path finds that object without a lookup.
#[repr(transparent)]
pub struct Handle<T>(UnsafeCell<T>);

// SAFETY: the struct is reached only through a raw pointer.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    pub fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        self.0.get()
    }
}

/// Where a result goes. The memory need not be initialised.
pub struct Out<T>(NonNull<T>);

impl<T> Out<T> {
    /// # Safety
    /// Unless null, `place` is writable for as long as the result lives.
    pub unsafe fn new(place: *mut T) -> Option<Self> {
        NonNull::new(place).map(Self)
    }

    pub fn set(self, value: T) {
        // SAFETY: `new` was promised a writable place.
        unsafe { self.0.write(value) };
    }
}
