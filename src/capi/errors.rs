//! Error codes and their sentences.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::verbs::stay_loaded;
use crate::{Error, ErrorKind};

// cbindgen writes a negative number without parentheses, so C gets these two from cbindgen.toml.
pub(super) const RDK_FOREVER: c_int = -1;
pub(super) const RDK_OFF: c_int = -2;

/// What a call returns when it fails. `rdk_last_error` then tells more.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum rdk_error {
    /// A bad argument, address or option.
    RDK_EINVAL = -1,
    /// The timeout passed. Also the "would block" of timeout 0.
    RDK_ETIMEDOUT = -2,
    /// The peer closed in good order and all that it sent has been received. On a plain
    /// connection, any disconnect.
    RDK_ECLOSED = -3,
    /// The peer or the path died.
    RDK_ELOST = -4,
    /// The message does not fit. From `rdk_recv`, it stays queued and `rdk_peek` gives its length.
    RDK_EMSGSIZE = -5,
    /// A key, a bound or a right forbids the access.
    RDK_EACCESS = -6,
    /// Nothing listens there, or the listener said no.
    RDK_EREFUSED = -7,
    /// Memory, locked memory or descriptors ran out.
    RDK_ENOMEM = -8,
    /// The device or the connection cannot do that.
    RDK_ENOTSUP = -9,
    /// The handle was shut down.
    RDK_ESHUTDOWN = -10,
    /// There is no usable device.
    RDK_ENODEV = -11,
    /// Something else listens on that port.
    RDK_EADDRINUSE = -12,
    /// The peer speaks another wire or version.
    RDK_EPROTO = -13,
    /// The name does not resolve, or no device reaches the address.
    RDK_EUNREACHABLE = -14,
    /// The operating system or the device failed a call.
    RDK_ESYSTEM = -15,
    /// A bug in rdmakit.
    RDK_EINTERNAL = -16,
}

const CODES: [(ErrorKind, rdk_error, &CStr); 16] = [
    (ErrorKind::Invalid, rdk_error::RDK_EINVAL, c"invalid argument"),
    (ErrorKind::TimedOut, rdk_error::RDK_ETIMEDOUT, c"timed out"),
    (ErrorKind::Closed, rdk_error::RDK_ECLOSED, c"connection closed"),
    (ErrorKind::Lost, rdk_error::RDK_ELOST, c"connection lost"),
    (ErrorKind::MessageSize, rdk_error::RDK_EMSGSIZE, c"message too long"),
    (ErrorKind::Access, rdk_error::RDK_EACCESS, c"access denied"),
    (ErrorKind::Refused, rdk_error::RDK_EREFUSED, c"connection refused"),
    (ErrorKind::NoMemory, rdk_error::RDK_ENOMEM, c"out of memory"),
    (ErrorKind::NotSupported, rdk_error::RDK_ENOTSUP, c"not supported"),
    (ErrorKind::Shutdown, rdk_error::RDK_ESHUTDOWN, c"shut down"),
    (ErrorKind::NoDevice, rdk_error::RDK_ENODEV, c"no usable device"),
    (ErrorKind::AddressInUse, rdk_error::RDK_EADDRINUSE, c"address in use"),
    (ErrorKind::Protocol, rdk_error::RDK_EPROTO, c"protocol mismatch"),
    (ErrorKind::Unreachable, rdk_error::RDK_EUNREACHABLE, c"address unreachable"),
    (ErrorKind::System, rdk_error::RDK_ESYSTEM, c"system error"),
    (ErrorKind::Internal, rdk_error::RDK_EINTERNAL, c"internal error"),
];

/// The key of each thread's last error: a boxed `Vec<u8>` that ends in a zero byte, and whose room is reused so
/// that "would block" does not allocate. A `thread_local!` would be gone before the `atexit` handlers run.
fn last_error_key() -> Option<libc::pthread_key_t> {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    stay_loaded();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: a value to fill, and a destructor that stays loaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(free_last_error)) } == 0).then_some(key)
    })
}

fn keep_last_error(key: libc::pthread_key_t, message: &str) {
    // SAFETY: the key's value is null or this thread's own box, to which there is no other reference.
    unsafe {
        match libc::pthread_getspecific(key).cast::<Vec<u8>>().as_mut() {
            Some(text) => {
                text.clear();
                text.extend_from_slice(message.as_bytes());
                text.push(0);
            }
            None => {
                let text = Box::into_raw(Box::new([message.as_bytes(), &[0]].concat())).cast();
                if libc::pthread_setspecific(key, text) != 0 {
                    free_last_error(text);
                }
            }
        }
    }
}

unsafe extern "C" fn free_last_error(text: *mut c_void) {
    // SAFETY: a box from `keep_last_error`, which the key does not hold.
    drop(unsafe { Box::from_raw(text.cast::<Vec<u8>>()) });
}

/// Keeps a failure for `rdk_last_error`, and gives its code.
#[cold]
#[inline(never)]
pub(super) fn record(cause: Error) -> c_int {
    last_error_key().inspect(|&key| keep_last_error(key, cause.message()));
    CODES
        .iter()
        .find(|(kind, ..)| *kind == cause.kind())
        .map_or(rdk_error::RDK_EINTERNAL, |&(_, code, _)| code) as c_int
}

/// Returns a few words for a code.
///
/// - Errors: none. A number that is no code gives "success" from 0 up, and else "unknown error".
/// - Buffers: the text is static.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub extern "C" fn rdk_strerror(code: c_int) -> *const c_char {
    let known = CODES.iter().find(|&&(_, known, _)| known as c_int == code).map(|&(.., text)| text);
    known.unwrap_or(if code >= 0 { c"success" } else { c"unknown error" }).as_ptr()
}

/// Returns the step, the cause and the remedy of this thread's last failure.
///
/// - Errors: none. Before the first failure it gives "no error".
/// - Buffers: the text lasts until the thread's next failure, or its exit.
/// - Threads: each has its own text, so call it on the thread that got the code. It works in `atexit` handlers.
#[unsafe(no_mangle)]
pub extern "C" fn rdk_last_error() -> *const c_char {
    let Some(key) = last_error_key() else {
        return c"the cause is unknown: no pthread key was left for it".as_ptr();
    };
    // SAFETY: the key's value is null or this thread's own box.
    let text = unsafe { libc::pthread_getspecific(key).cast::<Vec<u8>>().as_ref() };
    text.map_or(c"no error".as_ptr(), |text| text.as_ptr().cast())
}

/// Returns the library's version, such as "1.2.3".
///
/// - Errors: none.
/// - Buffers: the text is static.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub extern "C" fn rdk_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
