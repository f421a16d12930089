//! Makes C functions of the device's own.

/// Defines C functions from lines of the form `name(arguments) -> type = convention how target;`. Each first gets
/// the process's device from `$process`.
///
/// `convention` is a function of `outcome`. `target` gets the arguments as `convert` makes them. `how` is one of:
/// - `verbs` or `cm`: `target` is a function in that module, and runs under the control lock;
/// - `awaited`: as `cm`, and then a synchronous id, which is the first argument, waits for its event;
/// - `function`: `target` is an unsafe function that locks for itself;
/// - `refused`: the device lacks this, and `target` is the errno.
macro_rules! define {
    ($visibility:vis, $process:expr, $($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $convention:ident $how:ident $($target:ident)::+;)*) => {$(
        #[doc = concat!("The device's `", stringify!($name), "`.")]
        #[allow(unused_unsafe, clippy::unused_unit)]
        $visibility unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            // Apart, because `pthread_cancel` can unwind through a C frame only if that has nothing to drop.
            #[inline(never)]
            fn body($($argument: $type),*) -> $result {
                let result = $process.and_then(|process| process.host.faults.count_call(stringify!($name))).and_then(|()| {
                    // SAFETY: the caller keeps the function's contract, which is what each conversion and target needs.
                    unsafe { super::define::invoke!($name $how $($target)::+ ($($argument),*)) }
                });
                let arguments: &[(&str, &dyn ::std::fmt::Debug)] = &[$((stringify!($argument), &$argument)),*];
                outcome::$convention(outcome::reported(stringify!($name), arguments, result))
            }
            body($($argument),*)
        }
    )*};
}

macro_rules! invoke {
    ($name:ident verbs $($path:ident)::+ ($($argument:ident),*)) => {
        outcome::patiently(stringify!($name), |cm| $crate::verbs::$($path)::+(&mut cm.verbs $(, argument(stringify!($argument), $argument)?)*))
    };
    ($name:ident cm $($path:ident)::+ ($($argument:ident),*)) => {
        outcome::patiently(stringify!($name), |cm| $crate::cm::$($path)::+(cm $(, argument(stringify!($argument), $argument)?)*))
    };
    ($name:ident awaited $($path:ident)::+ ($id:ident $(, $argument:ident)*)) => {
        super::define::invoke!($name cm $($path)::+ ($id $(, $argument)*)).and_then(|()| compound::await_event($id))
    };
    ($name:ident function $($path:ident)::+ ($($argument:ident),*)) => {
        $($path)::+($(argument(stringify!($argument), $argument)?),*)
    };
    ($name:ident refused $errno:ident ($($argument:ident),*)) => {
        Err($crate::error::error!($errno, "the embedded device does not have this"))
    };
}
pub(super) use {define, invoke};
