//! Null checks, handle casts and the panic guard.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use std::{ptr, slice};

use super::errors::{RDK_FOREVER, record};
use crate::Timeout;
use crate::control;
use crate::error::{Result, bail, ensure, error};

/// Runs a call's body. A failure or a panic is recorded for `rdk_last_error`, and becomes `failed(code)`.
#[inline(always)]
pub fn guard_or<T>(failed: impl FnOnce(c_int) -> T, body: impl FnOnce() -> Result<T>) -> T {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => value,
        Ok(Err(cause)) => failed(record(cause)),
        Err(panic) => failed(record_panic(panic)),
    }
}

#[cold]
#[inline(never)]
fn record_panic(panic: Box<dyn std::any::Any + Send>) -> c_int {
    let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
    record(error!(Internal, "a bug in rdmakit; please report it: {}", text.unwrap_or("a panic")))
}

/// For calls that return 0 or a code.
#[inline(always)]
pub fn status(body: impl FnOnce() -> Result<()>) -> c_int {
    guard_or(|code| code, || body().map(|()| 0))
}

/// For calls off the data path that return 0 or a code.
pub fn control(body: impl FnOnce() -> Result<()>) -> c_int {
    status(|| control::call(body))
}

/// For calls that return a count or a code.
#[inline(always)]
pub fn count(body: impl FnOnce() -> Result<usize>) -> isize {
    guard_or(|code| code as isize, || body().map(|count| count as isize))
}

/// For calls that return a pointer or null.
pub fn pointer<T>(body: impl FnOnce() -> Result<*const T>) -> *mut T {
    guard_or(|_| ptr::null(), body).cast_mut()
}

/// For calls that make a handle, which is written only on success.
pub unsafe fn create<T>(out: *mut *mut T, name: &str, body: impl FnOnce() -> Result<T>) -> c_int {
    let call = || {
        crate::logging::install();
        // SAFETY: the caller's contract.
        unsafe { output(out, name, || Ok(Box::into_raw(Box::new(body()?)))) }
    };
    guard_or(|code| code, || Ok(control::call(call)))
}

/// For calls that give a value, which is written only on success.
#[inline(always)]
pub unsafe fn output<T>(out: *mut T, name: &str, body: impl FnOnce() -> Result<T>) -> c_int {
    status(|| {
        ensure!(!out.is_null(), Invalid, "{name} is NULL, so there is nowhere to put the result");
        // SAFETY: not null, so valid by the caller's contract.
        body().map(|value| unsafe { out.write(value) })
    })
}

/// Writes a value that the caller may not want.
#[inline(always)]
pub unsafe fn put<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: not null, so valid by the caller's contract.
        unsafe { out.write(value) }
    }
}

/// Takes back a handle that [`create`] made.
pub unsafe fn take<T>(handle: *mut T) -> Option<Box<T>> {
    // SAFETY: not null, so from `create` and not used again, by the caller's contract.
    (!handle.is_null()).then(|| unsafe { Box::from_raw(handle) })
}

/// Drops a handle that [`create`] made.
pub unsafe fn destroy<T>(handle: *mut T) {
    // SAFETY: the caller's contract.
    let handle = unsafe { take(handle) };
    control(|| {
        drop(handle);
        Ok(())
    });
}

#[inline(always)]
pub unsafe fn borrow<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: null or valid for the call, by the caller's contract.
    let Some(value) = (unsafe { pointer.as_ref() }) else { bail!(Invalid, "{name} is NULL") };
    Ok(value)
}

/// Checks a pointer and a length. Null is fine for nothing.
#[inline(always)]
pub fn range<T>(start: *const T, len: usize, name: &str) -> Result<*mut T> {
    ensure!(
        len <= isize::MAX as usize / size_of::<T>(),
        Invalid,
        "the length of {name} is {len}; was it negative?"
    );
    match (start.is_null(), len) {
        (false, _) => Ok(start.cast_mut()),
        (true, 0) => Ok(ptr::dangling_mut()),
        (true, _) => bail!(Invalid, "{name} is NULL and its length is {len}"),
    }
}

#[inline(always)]
pub unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    // SAFETY: not null, so valid for the call by the caller's contract.
    Ok(unsafe { slice::from_raw_parts(range(start, len, name)?, len) })
}

/// An array to fill, as a function that writes its next element.
#[inline(always)]
pub unsafe fn filler<T: 'static>(start: *mut T, len: usize, name: &str) -> Result<impl FnMut(T) + use<T>> {
    // SAFETY: not null, so valid for the call and not otherwise used, by the caller's contract.
    let mut slots =
        unsafe { slice::from_raw_parts_mut(range(start, len, name)?.cast::<MaybeUninit<T>>(), len) }
            .iter_mut();
    Ok(move |value| {
        slots.next().expect("no more results than were asked for").write(value);
    })
}

#[inline(always)]
pub unsafe fn bytes<'a>(start: *const c_void, len: usize, name: &str) -> Result<&'a [u8]> {
    // SAFETY: the caller's contract.
    unsafe { array(start.cast(), len, name) }
}

#[inline(always)]
pub unsafe fn bytes_mut<'a>(start: *mut c_void, len: usize, name: &str) -> Result<&'a mut [u8]> {
    // SAFETY: not null, so valid for the call and not otherwise used, by the caller's contract.
    Ok(unsafe { slice::from_raw_parts_mut(range(start.cast::<u8>(), len, name)?, len) })
}

pub unsafe fn optional_text<'a>(text: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: not null, so a C string by the caller's contract.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.map(|text| text.to_str().map_err(|_| error!(Invalid, "{name} {text:?} is not UTF-8"))).transpose()
}

pub unsafe fn text<'a>(text: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's contract.
    unsafe { optional_text(text, name) }?.ok_or_else(|| error!(Invalid, "{name} is NULL"))
}

/// Text as a C string in a fixed field, cut to fit.
pub fn field<const LEN: usize>(text: impl ToString) -> [c_char; LEN] {
    let mut field = [0; LEN];
    field[..LEN - 1].iter_mut().zip(text.to_string().bytes()).for_each(|(slot, byte)| *slot = byte as c_char);
    field
}

/// One of `choices`, by the value of a C enum that counts from zero. C lets it hold any number.
pub fn choice<Enum, T: Copy>(value: &MaybeUninit<Enum>, choices: &[T], name: &str) -> Result<T> {
    const { assert!(size_of::<Enum>() == size_of::<c_int>()) };
    // SAFETY: C has set it, and any bits make an integer of that size.
    let number = unsafe { value.as_ptr().cast::<c_int>().read() };
    choices
        .get(number as usize)
        .copied()
        .ok_or_else(|| error!(Invalid, "{name} is {number}, which is none of its values"))
}

#[inline(always)]
pub fn timeout(milliseconds: c_int) -> Result<Timeout> {
    match milliseconds {
        RDK_FOREVER => Ok(Timeout::Forever),
        0.. => Ok(Duration::from_millis(milliseconds as u64).into()),
        _ => bail!(Invalid, "timeout_ms is {milliseconds}; it must be RDK_FOREVER, 0 or more"),
    }
}
