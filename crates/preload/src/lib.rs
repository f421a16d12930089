//! Exports [`softverbs::abi`] under rdma-core's names. Preloaded, it takes the place of libibverbs and
//! librdmacm: the dynamic linker lets a symbol without a version satisfy a reference to any.

use std::ffi::{c_int, c_uint, c_void};

use rdma_sys::*;

macro_rules! export {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $($implementation:ident)+ $(:: $more:ident)*;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(clippy::unused_unit)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            softverbs::serve_as_drop_in();
            // SAFETY: the caller keeps the same function's contract.
            unsafe { softverbs::abi::$name($($argument),*) }
        }
    )*};
}

softverbs::for_each_export!(export);
