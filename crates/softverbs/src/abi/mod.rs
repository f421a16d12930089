//! The functions of libibverbs and librdmacm, with their names, signatures and return conventions.
//!
//! # Safety
//! Each function needs of its caller what its manual page says. Beyond that, a null pointer, and a handle
//! that this process did not get from this device, fail with an error. No panic leaves a function.
#![allow(clippy::missing_safety_doc)]

mod addrinfo;
mod builders;
mod compound;
mod convert;
mod datapath;
mod operations;
mod outcome;
mod polling;
mod queries;
pub(crate) mod sockaddr;
mod table;
mod waiting;

use std::ffi::{c_int, c_uint, c_void};

pub(crate) use builders::work_request_builders;
#[cfg(any(test, fuzzing))]
pub(crate) use convert::argument;
pub(crate) use convert::{Out, Parameters};
pub(crate) use operations::operations;
use rdma_sys::*;

/// Defines C functions from lines of the form `name(arguments) -> type = convention how target;`.
///
/// `convention` is a function of [`outcome`]. `how` is one of:
/// - `method`: `target` is the engine's method, and gets the arguments as `convert` makes them;
/// - `awaited`: the same, and then a synchronous id, which is the first argument, waits for its event;
/// - `function`: `target` is an unsafe function that gets converted arguments and locks for itself;
/// - `refused`: the device lacks this, and `target` is the errno.
macro_rules! define {
    ($visibility:vis, $($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $convention:ident $how:ident $($target:ident)::+;)*) => {$(
        #[doc = concat!("The device's `", stringify!($name), "`.")]
        #[allow(unused_unsafe, clippy::unused_unit)]
        $visibility unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // Apart, because `pthread_cancel` can unwind through a C frame only if that has nothing to drop.
            #[inline(never)]
            fn body($($argument: $type),*) -> $result {
                // SAFETY: the caller keeps the function's contract, which is what each conversion and target needs.
                let result = unsafe { $crate::abi::invoke!($name $how $($target)::+ ($($argument),*)) };
                let arguments: &[(&str, &dyn ::std::fmt::Debug)] = &[$((stringify!($argument), &$argument)),*];
                $crate::abi::outcome::$convention($crate::abi::outcome::reported(stringify!($name), arguments, result))
            }
            body($($argument),*)
        }
    )*};
}

macro_rules! invoke {
    ($name:ident method $method:ident ($($argument:ident),*)) => {
        $crate::abi::outcome::locked(stringify!($name), |engine| engine.$method($($crate::abi::convert::argument(stringify!($argument), $argument)?),*))
    };
    ($name:ident awaited $method:ident ($id:ident $(, $argument:ident)*)) => {
        $crate::abi::invoke!($name method $method ($id $(, $argument)*)).and_then(|()| $crate::abi::compound::await_event($id))
    };
    ($name:ident function $($path:ident)::+ ($($argument:ident),*)) => {
        $crate::abi::outcome::locked(stringify!($name), |_| Ok(()))
            .and_then(|()| $($path)::+($($crate::abi::convert::argument(stringify!($argument), $argument)?),*))
    };
    ($name:ident refused $errno:ident ($($argument:ident),*)) => {
        Err($crate::error::error!($errno, "the embedded device does not have this"))
    };
}
use {define, invoke};

macro_rules! define_exports {
    ($($name:ident $arguments:tt -> $result:ty = $convention:ident $how:ident $($target:ident)::+;)*) => {
        define! { pub, $($name $arguments -> $result = $convention $how $($target)::+;)* }

        /// The names of the functions in this module.
        pub const EXPORTS: &[&str] = &[$(stringify!($name)),*];
    };
}

crate::for_each_export!(define_exports);

/// Whether a fault can be injected into calls of this name.
pub(crate) fn has_function(name: &str) -> bool {
    [EXPORTS, operations::NAMES, &datapath::NAMES].iter().any(|names| names.contains(&name))
}
