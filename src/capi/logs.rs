//! Where the log goes.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::Arc;

use log::{Level, LevelFilter};

use super::ffi;
use crate::logging::{self, Handler};

/// How much is logged. The default is `RDK_LOG_WARN`, or what `$RDMAKIT_LOG` names.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum rdk_log_level {
    RDK_LOG_OFF,
    RDK_LOG_ERROR,
    RDK_LOG_WARN,
    RDK_LOG_INFO,
    RDK_LOG_DEBUG,
    RDK_LOG_TRACE,
}

/// Takes one message, which lasts for the call. It can run on any thread, and must not call rdmakit.
pub type rdk_log_handler =
    Option<unsafe extern "C" fn(level: rdk_log_level, message: *const c_char, user: *mut c_void)>;

/// Sends the messages up to `level` to `handler`, or to stderr if that is NULL.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: `user` must last for as long as the handler can run.
/// - Threads: any, at once. A message under way on another thread may still reach the old handler after the
///   call has returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_set_log(
    level: MaybeUninit<rdk_log_level>,
    handler: rdk_log_handler,
    user: *mut c_void,
) -> c_int {
    use rdk_log_level::*;
    let user = user.expose_provenance();
    let handler = handler.map(|handler| -> Handler {
        Arc::new(move |level: Level, text: &str| {
            let level =
                [RDK_LOG_OFF, RDK_LOG_ERROR, RDK_LOG_WARN, RDK_LOG_INFO, RDK_LOG_DEBUG, RDK_LOG_TRACE]
                    [level as usize];
            let text = CString::new(text).unwrap_or_default();
            // SAFETY: the program's own function and pointer, and a C string that outlives the call.
            unsafe { handler(level, text.as_ptr(), std::ptr::with_exposed_provenance_mut(user)) }
        })
    });
    ffi::control(|| {
        logging::set_handler(ffi::choice(&level, &Vec::from_iter(LevelFilter::iter()), "level")?, handler);
        Ok(())
    })
}
