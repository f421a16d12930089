//! Runs a call, tells of it, and turns its result into one of the C libraries' conventions.

use std::ffi::c_int;
use std::fmt::Debug;
use std::time::Duration;

use crate::cancel;
use crate::cm::manager::Cm;
use crate::error::{Error, Result};
use crate::report::{self, explain};
use crate::runtime::process::with;

/// Runs a call under the control lock, and again for as long as it must wait.
pub fn patiently<T>(name: &str, mut call: impl FnMut(&mut Cm) -> Result<T>) -> Result<T> {
    const NAP: Duration = Duration::from_micros(500);
    const NAPS_BEFORE_EXPLAINING: u32 = 1000;
    let mut result = with(&mut call);
    let mut naps = 0_u32;
    while let Some(wait) = result.as_ref().err().filter(|error| error.errno() == Error::MUST_WAIT) {
        let _deferred = cancel::defer();
        naps = naps.saturating_add(1);
        if naps == NAPS_BEFORE_EXPLAINING {
            explain!("{name} {}", wait.why());
        }
        std::thread::sleep(if naps < NAPS_BEFORE_EXPLAINING { NAP } else { 20 * NAP });
        result = with(&mut call);
    }
    result
}

/// Traces a call, and explains its failure.
#[inline(always)]
pub fn reported<T: Debug>(name: &str, arguments: &[(&str, &dyn Debug)], result: Result<T>) -> Result<T> {
    if result.is_err() || report::tracing() {
        tell(name, arguments, result.as_ref().map(|value| value as &dyn Debug));
    }
    result
}

#[cold]
fn tell(name: &str, arguments: &[(&str, &dyn Debug)], result: Result<&dyn Debug, &Error>) {
    let errno = |error: &Error| std::io::Error::from_raw_os_error(error.errno());
    if report::tracing() {
        let arguments: Vec<_> = arguments.iter().map(|(name, value)| format!("{name}={value:?}")).collect();
        let outcome = result
            .map_or_else(|error| errno(error).to_string(), |value| format!("{value:?}").replace("()", "ok"));
        report::line(format_args!("{name}({}) = {outcome}", arguments.join(", ")));
    }
    if let Err(error) = result
        && !error.why().is_empty()
    {
        explain!("{name}: {}", error.why());
    }
}

#[cold]
fn set_errno(error: Error) -> c_int {
    let errno = error.errno();
    drop(error);
    // SAFETY: the location is this thread's `errno`.
    unsafe { *libc::__errno_location() = errno };
    errno
}

/// 0, or the error number.
#[inline(always)]
pub fn errno(result: Result) -> c_int {
    result.map_or_else(set_errno, |()| 0)
}

/// A count, or the error number negated.
#[inline(always)]
pub fn count(result: Result<usize>) -> isize {
    result.map_or_else(|error| -set_errno(error) as isize, |count| count as isize)
}

fn or<T>(result: Result<T>, failure: T) -> T {
    result.map_err(set_errno).unwrap_or(failure)
}

pub fn minus_one(result: Result) -> c_int {
    or(result.map(|()| 0), -1)
}

pub fn or_minus_one(result: Result<c_int>) -> c_int {
    or(result, -1)
}

pub fn or_zero<T: Default>(result: Result<T>) -> T {
    or(result, T::default())
}

pub fn pointer<T>(result: Result<*mut T>) -> *mut T {
    or(result, std::ptr::null_mut())
}

pub fn nothing(result: Result) {
    or(result, ());
}
