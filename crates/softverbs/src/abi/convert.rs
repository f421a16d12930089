//! Turns the arguments of C calls into what the device's functions take.

use std::ffi::c_void;
use std::net::SocketAddr;

use rdma_sys::{ibv_grh, rdma_conn_param};

use crate::cm::connect::Parameters;
use crate::error::{Error, Result, error};
use crate::ffi::Out;

pub trait FromC<C>: Sized {
    /// # Safety
    /// A pointer is null, or valid for the use that `Self` stands for until the call returns.
    unsafe fn from_c(raw: C) -> Result<Self>;
}

/// # Safety
/// That of [`FromC::from_c`].
pub unsafe fn argument<C, T: FromC<C>>(name: &str, raw: C) -> Result<T> {
    // SAFETY: passed on.
    unsafe { T::from_c(raw) }
        .map_err(|error| Error::new(error.errno(), format_args!("{name} {}", error.why())))
}

fn null() -> Error {
    error!(EINVAL, "is null")
}

/// # Safety
/// Unless null, `start` has `len` readable bytes for `'a`.
pub unsafe fn bytes<'a>(start: *const c_void, len: usize) -> &'a [u8] {
    // SAFETY: passed on.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), len) } }
}

macro_rules! conversions {
    ($($(<$generic:ident>)? |$raw:ident: $from:ty| -> $to:ty $body:block)*) => {$(
        impl<$($generic)?> FromC<$from> for $to {
            #[allow(unused_unsafe)]
            unsafe fn from_c($raw: $from) -> Result<Self> {
                // SAFETY: a pointer is followed only after a check for null, as the trait allows.
                unsafe { $body }
            }
        }
    )*};
}

conversions! {
    |raw: u8| -> u8 { Ok(raw) }
    |raw: u16| -> u16 { Ok(raw) }
    |raw: u32| -> u32 { Ok(raw) }
    |raw: u64| -> u64 { Ok(raw) }
    |raw: i32| -> i32 { Ok(raw) }
    |raw: usize| -> usize { Ok(raw) }
    <T> |raw: *mut T| -> *mut T { Ok(raw) }
    <T> |raw: *const T| -> *const T { Ok(raw) }
    <T> |raw: *mut T| -> &T { raw.as_ref().ok_or_else(null) }
    <T> |raw: *mut T| -> &mut T { raw.as_mut().ok_or_else(null) }
    <T> |raw: *const T| -> Option<&T> { Ok(raw.as_ref()) }
    <T> |raw: *mut T| -> Option<&mut T> { Ok(raw.as_mut()) }
    <T> |raw: *mut T| -> Out<T> { Out::new(raw).ok_or_else(null) }
    <T> |raw: *mut T| -> Option<Out<T>> { Ok(Out::new(raw)) }
    // A GRH lies wherever the program's receive buffer began.
    |raw: *mut ibv_grh| -> Option<ibv_grh> { Ok((!raw.is_null()).then(|| raw.read_unaligned())) }
    |raw: *mut libc::sockaddr| -> Option<SocketAddr> { crate::sockaddr::read(raw) }
    |raw: *mut libc::sockaddr| -> SocketAddr { crate::sockaddr::read(raw)?.ok_or_else(|| error!(EINVAL, "is null or has no family")) }
    |raw: *mut rdma_conn_param| -> Parameters<'_> {
        let given = raw.as_ref();
        Ok(Parameters { given, private_data: given.map_or(&[], |it| bytes(it.private_data, it.private_data_len.into())) })
    }
}
