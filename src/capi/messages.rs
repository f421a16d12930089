//! Sending and receiving.

use std::ffi::{c_int, c_void};
use std::slice;

use libc::{iovec, ssize_t};

use super::connect::{conn_of, rdk_conn};
use super::ffi;
use crate::{Result, Timeout};

/// A `timeout_ms` that has been checked.
#[derive(Clone, Copy)]
struct Millis(c_int);

impl Millis {
    #[inline(always)]
    fn new(timeout_ms: c_int) -> Result<Self> {
        ffi::timeout(timeout_ms).map(|_| Self(timeout_ms))
    }
}

impl From<Millis> for Timeout {
    #[inline(always)]
    fn from(Millis(timeout_ms): Millis) -> Self {
        ffi::timeout(timeout_ms).unwrap_or(Self::Forever)
    }
}

/// Sends a message. It arrives whole, once and in order, or not at all.
///
/// Success means that the device has all of it: it needs no further call, though an exit without
/// `rdk_flush` or `rdk_close` may lose it. A blocked send keeps receiving, up to the backlog limit, so both
/// sides may send first.
///
/// - Errors: `RDK_ETIMEDOUT`, and then it will not arrive; `RDK_EMSGSIZE` above the peer's `max_message`,
///   above the buffer size if plain, or with timeout 0 above the window (256 KiB by default), which
///   `rdk_post` is not bound by; `RDK_ENOTSUP` on an XRC acceptor; `RDK_ECLOSED`, `RDK_ELOST`,
///   `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: `data` is any memory, and is free again when the call returns.
/// - Threads: any, at once. Their messages do not mix, and one can send while another waits to receive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_send(
    conn: *mut rdk_conn,
    data: *const c_void,
    len: usize,
    timeout_ms: c_int,
) -> c_int {
    ffi::status(
        // SAFETY: the module's contract.
        #[inline(always)]
        || unsafe { conn_of(conn)?.send_within(ffi::bytes(data, len, "data")?, Millis::new(timeout_ms)?) },
    )
}

/// An iovec whose pointer and length have been checked.
#[repr(transparent)]
struct Message(iovec);

impl AsRef<[u8]> for Message {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        match self.0.iov_len {
            0 => &[],
            // SAFETY: checked not to be null, so valid for the call by the module's contract.
            len => unsafe { slice::from_raw_parts(self.0.iov_base.cast(), len) },
        }
    }
}

/// Sends one message for each iovec, as `rdk_send` does; small ones share a work request. Returns how many
/// were sent, from the first on.
///
/// - Errors: those of `rdk_send`, and only if none was sent.
/// - Buffers: the array and the messages are free again when the call returns.
/// - Threads: any, at once. Another thread's message can come between two of the batch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_send_batch(
    conn: *mut rdk_conn,
    messages: *const iovec,
    count: usize,
    timeout_ms: c_int,
) -> ssize_t {
    ffi::count(|| {
        // SAFETY: the module's contract; `Message` has the layout of an iovec.
        let (conn, messages) =
            unsafe { (conn_of(conn)?, ffi::array(messages.cast::<Message>(), count, "messages")?) };
        let check =
            |message: &Message| ffi::range(message.0.iov_base.cast::<u8>(), message.0.iov_len, "a message");
        messages.first().map(check).transpose()?;
        let sound = messages.iter().take_while(|message| check(message).is_ok()).count();
        conn.send_batch(&messages[..sound], ffi::timeout(timeout_ms)?)
    })
}

/// Receives a message and returns its length. 0 is an empty message, never the end.
///
/// - Errors: `RDK_EMSGSIZE`, and the message stays queued; `RDK_ETIMEDOUT`, and the part received so far
///   stays in the library; `RDK_ENOTSUP` on an XRC connector; `RDK_ECLOSED`, `RDK_ELOST`, `RDK_ESHUTDOWN`,
///   `RDK_ENOMEM`.
/// - Buffers: `buffer` is any memory, and is written only during the call.
/// - Threads: any, at once. Each message goes to one of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_recv(
    conn: *mut rdk_conn,
    buffer: *mut c_void,
    capacity: usize,
    timeout_ms: c_int,
) -> ssize_t {
    ffi::count(
        // SAFETY: the module's contract.
        #[inline(always)]
        || unsafe {
            conn_of(conn)?.recv_within(ffi::bytes_mut(buffer, capacity, "buffer")?, Millis::new(timeout_ms)?)
        },
    )
}

/// Returns the length of the next message, once all of it has arrived. One that is larger than the window
/// is gathered in the library, which costs a copy that `rdk_recv` alone does not.
///
/// - Errors: `RDK_ENOTSUP` on an XRC connector; `RDK_ETIMEDOUT`, `RDK_ECLOSED`, `RDK_ELOST`,
///   `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: none.
/// - Threads: any, at once; but another thread may receive that message first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_peek(conn: *mut rdk_conn, timeout_ms: c_int) -> ssize_t {
    // SAFETY: the module's contract.
    ffi::count(|| unsafe { conn_of(conn) }?.peek(ffi::timeout(timeout_ms)?))
}

/// Ends current and later calls of `rdk_recv`, `rdk_peek` and `rdk_borrow` with `RDK_ESHUTDOWN`, and so
/// `rdk_poll` once no posted work is left. All else goes on, and `rdk_close` flushes for its whole timeout. So a
/// server that calls this, joins its threads and closes loses no reply.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once, and signal handlers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_shutdown_recv(conn: *mut rdk_conn) {
    // SAFETY: the module's contract.
    if let Some(conn) = unsafe { conn.as_ref() } {
        conn.conn.shutdown_recv();
    }
}

/// Waits until the peer's device holds all that was sent or posted. Its program may not have read it yet.
/// On iWARP, a plain connection vouches only that the local TCP stack has the bytes.
///
/// - Errors: `RDK_ECLOSED` or `RDK_ELOST` if some of it will never arrive; `RDK_ETIMEDOUT`,
///   `RDK_ESHUTDOWN`.
/// - Buffers: none.
/// - Threads: any, at once. It also waits for what other threads send meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_flush(conn: *mut rdk_conn, timeout_ms: c_int) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { conn_of(conn) }?.flush(ffi::timeout(timeout_ms)?))
}

/// Receives up to `count` messages in place, and returns how many. One that is larger than the buffer size
/// is copied once.
///
/// - Errors: `RDK_EINVAL` before the last loan is released; `RDK_ENOTSUP` on an XRC connector;
///   `RDK_ETIMEDOUT`, `RDK_ECLOSED`, `RDK_ELOST`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: the messages are read-only, aligned to 8 bytes, and last until `rdk_release` or `rdk_close`.
/// - Threads: any, but a connection has one loan at a time, whichever thread took it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_borrow(
    conn: *mut rdk_conn,
    messages: *mut iovec,
    count: usize,
    timeout_ms: c_int,
) -> ssize_t {
    ffi::count(|| {
        // SAFETY: the module's contract.
        let (conn, mut fill) = unsafe { (conn_of(conn)?, ffi::filler(messages, count, "messages")?) };
        conn.borrow_each(count, ffi::timeout(timeout_ms)?, |message| {
            fill(iovec { iov_base: message.as_ptr().cast(), iov_len: message.len() });
        })
    })
}

/// Gives back the messages of the last `rdk_borrow`, if there are any.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: the borrowed messages end here.
/// - Threads: any, once no thread reads the messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_release(conn: *mut rdk_conn) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { conn_of(conn)?.release() })
}

/// Waits for room to send, and gives `len` zeroed bytes to build a message in.
///
/// - Errors: `RDK_EINVAL` before the last reservation has ended; `RDK_EMSGSIZE` above the buffer size; the
///   others of `rdk_send`.
/// - Buffers: the space is aligned to 8 bytes, and lasts until `rdk_commit`, `rdk_unreserve` or
///   `rdk_close`.
/// - Threads: any, but a connection has one reservation at a time, whichever thread made it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_reserve(
    conn: *mut rdk_conn,
    len: usize,
    space: *mut *mut c_void,
    timeout_ms: c_int,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::output(space, "space", || {
            Ok(conn_of(conn)?.reserve_space(len, ffi::timeout(timeout_ms)?)?.as_ptr().cast())
        })
    }
}

/// Sends the first `len` reserved bytes. It waits only if another send has taken the room since.
///
/// - Errors: `RDK_EINVAL` if less than `len` is reserved; the others of `rdk_send`.
/// - Buffers: the reserved space ends here, also on failure.
/// - Threads: any, once no thread writes the space.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_commit(conn: *mut rdk_conn, len: usize, timeout_ms: c_int) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe {
        let conn = conn_of(conn)?;
        ffi::timeout(timeout_ms)
            .or_else(|cause| conn.cancel_reservation().and(Err(cause)))
            .and_then(|timeout| conn.commit(len, timeout))
    })
}

/// Ends a reservation without sending.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: the reserved space ends here.
/// - Threads: any, once no thread writes the space.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_unreserve(conn: *mut rdk_conn) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { conn_of(conn)?.cancel_reservation() })
}
