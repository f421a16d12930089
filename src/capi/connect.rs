//! Listening, connecting, requests and closing.

use std::ffi::{CString, c_char, c_int, c_void};

use libc::ssize_t;
use once_cell::sync::OnceCell;

use super::ffi;
use super::options::{self, rdk_options};
use super::shared::{Lent, rdk_domain};
use crate::error::{Result, error};
use crate::{Conn, Listener, Request};

/// A reliable connection to one peer.
pub struct rdk_conn {
    pub(super) conn: Conn,
    domain: Lent,
}

/// Waits for connections.
pub struct rdk_listener(pub(super) Listener);

/// A caller that waits for the program's yes or no.
pub struct rdk_request {
    request: Request,
    domain: Lent,
    peer: OnceCell<CString>,
}

impl From<Conn> for rdk_conn {
    fn from(conn: Conn) -> Self {
        Self { conn, domain: Lent::default() }
    }
}

#[inline(always)]
pub(super) unsafe fn conn_of<'a>(conn: *const rdk_conn) -> Result<&'a Conn> {
    // SAFETY: the caller's contract.
    Ok(&unsafe { ffi::borrow(conn, "conn") }?.conn)
}

/// Listens on "host:port", "[IPv6]:port" or ":port". Port 0 picks a free one.
///
/// - Errors: `RDK_EADDRINUSE`; `RDK_EUNREACHABLE` if no device has the address; `RDK_EACCESS` for a
///   privileged port, or without the right to use rdma_cm; `RDK_ENOTSUP` for an option that no device
///   suits; `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `address` and `options` are copied.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_listen(
    address: *const c_char,
    options: *const rdk_options,
    listener: *mut *mut rdk_listener,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::create(listener, "listener", || {
            Listener::bind(ffi::text(address, "address")?, &options::read(options)?).map(rdk_listener)
        })
    }
}

/// Returns the port that a listener listens on.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: none.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_listener_port(listener: *const rdk_listener) -> c_int {
    // SAFETY: the module's contract.
    ffi::guard_or(|code| code, || Ok(unsafe { ffi::borrow(listener, "listener") }?.0.port()?.into()))
}

/// Accepts the next caller that completes its handshake. A bad caller never fails it, and a slow one delays
/// no other. Handshakes advance only within this call or the listener's poller.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`; `RDK_ENODEV` once every device that it can
///   answer on is gone.
/// - Buffers: none.
/// - Threads: any, at once. Each connection goes to one of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_accept(
    listener: *mut rdk_listener,
    timeout_ms: c_int,
    conn: *mut *mut rdk_conn,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::create(conn, "conn", || {
            Ok(ffi::borrow(listener, "listener")?.0.accept(ffi::timeout(timeout_ms)?)?.into())
        })
    }
}

/// Ends current and later waits on a listener with `RDK_ESHUTDOWN`.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once, and signal handlers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_listener_shutdown(listener: *mut rdk_listener) {
    // SAFETY: the module's contract.
    if let Some(listener) = unsafe { listener.as_ref() } {
        listener.0.shutdown();
    }
}

/// Stops listening and frees the listener. Accepted connections stay open.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, once no other call uses the listener and no thread holds an event that names it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_listener_close(listener: *mut rdk_listener) {
    // SAFETY: the module's contract.
    unsafe { ffi::destroy(listener) }
}

/// Connects to "host:port" or "[IPv6]:port". While nothing listens there, it tries again until the connect
/// timeout. A framed connection has carried a message each way by the time it returns.
///
/// - Errors: `RDK_EREFUSED` if nothing listened in time, or the listener said no; `RDK_ETIMEDOUT` if it did
///   not answer; `RDK_EPROTO` if it speaks another wire; `RDK_ENOTSUP` for an option that no device suits;
///   `RDK_EACCESS` without the right to use rdma_cm; `RDK_ELOST` if the handshake breaks off;
///   `RDK_EUNREACHABLE`, `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `address` and `options` are copied.
/// - Threads: any, at once. No other thread can end the wait; for that, use `rdk_connect_start`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_connect(
    address: *const c_char,
    options: *const rdk_options,
    conn: *mut *mut rdk_conn,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::create(conn, "conn", || {
            Ok(Conn::connect(ffi::text(address, "address")?, &options::read(options)?)?.into())
        })
    }
}

/// Starts to connect, and blocks only to look up a host name or an XRC route. The handshake advances in any
/// call that waits on the connection, or in a poller, which reports `RDK_EVENT_CONNECTED` or
/// `RDK_EVENT_CLOSED`. If it fails, each later call gives the error of `rdk_established`.
///
/// - Errors: `RDK_EUNREACHABLE` if the name does not resolve; `RDK_ENOTSUP` for an option that no device
///   suits; `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `address` and `options` are copied.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_connect_start(
    address: *const c_char,
    options: *const rdk_options,
    conn: *mut *mut rdk_conn,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::create(conn, "conn", || {
            Ok(Conn::start_connect(ffi::text(address, "address")?, &options::read(options)?)?.into())
        })
    }
}

/// Waits for the handshake of a connection that was only started.
///
/// - Errors: `RDK_ETIMEDOUT` while the handshake goes on; `RDK_ESHUTDOWN`; the others of `rdk_connect`,
///   which are final. No answer within the connect timeout is `RDK_EUNREACHABLE` here.
/// - Buffers: none.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_established(conn: *mut rdk_conn, timeout_ms: c_int) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { conn_of(conn) }?.established(ffi::timeout(timeout_ms)?))
}

unsafe fn give_private_data(data: *mut *const c_void, bytes: &[u8]) -> usize {
    // SAFETY: the caller's contract.
    unsafe { ffi::put(data, bytes.as_ptr().cast()) };
    bytes.len()
}

/// Gives the peer's private data, on either end, and returns its length. On a plain connection it may be
/// padded. `data` may be NULL.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: the bytes last until `rdk_close`.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_conn_private_data(conn: *const rdk_conn, data: *mut *const c_void) -> ssize_t {
    // SAFETY: the module's contract.
    ffi::count(|| unsafe { Ok(give_private_data(data, conn_of(conn)?.private_data()?)) })
}

/// Returns the domain whose regions the peer can reach.
///
/// - Errors: NULL, on a connection that was only started and has no answer yet.
/// - Buffers: the handle is borrowed until `rdk_close`. Regions made in it may outlive that.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_conn_domain(conn: *mut rdk_conn) -> *mut rdk_domain {
    ffi::pointer(|| {
        // SAFETY: the module's contract.
        let conn = unsafe { ffi::borrow(conn, "conn") }?;
        Ok(conn.domain.lend(conn.conn.domain()?))
    })
}

/// Ends current and later waits on a connection with `RDK_ESHUTDOWN`. `rdk_close` then waits for the peer
/// at most 25 ms. To stop without losing a reply, use `rdk_shutdown_recv`.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once, and signal handlers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_shutdown(conn: *mut rdk_conn) {
    // SAFETY: the module's contract.
    if let Some(conn) = unsafe { conn.as_ref() } {
        conn.conn.shutdown();
    }
}

/// Begins to close without blocking. A poller then reports only `RDK_EVENT_CLOSED`, once `rdk_close`, which
/// must follow, would not block.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: posted memory stays the library's until `rdk_close`.
/// - Threads: any, at once. Sends that wait on other threads fail.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_close_start(conn: *mut rdk_conn) -> c_int {
    // SAFETY: the module's contract.
    ffi::control(|| unsafe { conn_of(conn) }?.start_close())
}

/// Flushes for at most the close timeout, tells the peer, and always frees. Returns 0 if the peer's device
/// has all that was sent or posted, as `rdk_flush` would.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ECLOSED`, `RDK_ELOST` or `RDK_ESHUTDOWN`, if some of that may not have
///   arrived.
/// - Buffers: posted memory is the program's again. Borrowed messages, reserved space, private data and the
///   borrowed domain handle end here.
/// - Threads: any, once no other call uses the connection and no thread holds an event that names it.
///   `rdk_shutdown` makes the other calls return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_close(conn: *mut rdk_conn) -> c_int {
    // SAFETY: the module's contract.
    ffi::control(|| unsafe { ffi::take(conn) }.map_or(Ok(()), |conn| conn.conn.close()))
}

/// Takes a listener's next request, to look at before it is accepted or rejected.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`; `RDK_ENODEV` once every device that it can
///   answer on is gone.
/// - Buffers: none.
/// - Threads: any, at once. Each request goes to one of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_next_request(
    listener: *mut rdk_listener,
    timeout_ms: c_int,
    request: *mut *mut rdk_request,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::create(request, "request", || {
            let request = ffi::borrow(listener, "listener")?.0.request(ffi::timeout(timeout_ms)?)?;
            Ok(rdk_request { request, domain: Lent::default(), peer: OnceCell::new() })
        })
    }
}

/// Returns the caller's "address:port".
///
/// - Errors: NULL, if the caller has no IP address.
/// - Buffers: the text lasts until the request is answered.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_request_peer(request: *const rdk_request) -> *const c_char {
    ffi::pointer(|| {
        // SAFETY: the module's contract.
        let request = unsafe { ffi::borrow(request, "request") }?;
        let peer = request.request.peer()?;
        Ok(request.peer.get_or_init(|| CString::new(peer.to_string()).unwrap_or_default()).as_ptr())
    })
}

/// Gives the caller's private data, and returns its length. `data` may be NULL.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: the bytes last until the request is answered.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_request_private_data(
    request: *const rdk_request,
    data: *mut *const c_void,
) -> ssize_t {
    // SAFETY: the module's contract.
    ffi::count(|| unsafe {
        Ok(give_private_data(data, ffi::borrow(request, "request")?.request.private_data()?))
    })
}

/// Returns the domain that the connection will have, for regions whose names go with the accept.
///
/// - Errors: NULL, if the device cannot make a domain.
/// - Buffers: the handle is borrowed until the request is answered. Regions made in it may outlive that.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_request_domain(request: *mut rdk_request) -> *mut rdk_domain {
    ffi::pointer(|| {
        // SAFETY: the module's contract.
        let request = unsafe { ffi::borrow(request, "request") }?;
        Ok(request.domain.lend(request.request.domain()?))
    })
}

unsafe fn answer(
    request: *mut rdk_request,
    data: *const c_void,
    len: usize,
    conn: *mut *mut rdk_conn,
    accept: fn(Request, Option<&[u8]>) -> Result<Conn>,
) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        let request = ffi::take(request);
        ffi::create(conn, "conn", || {
            let request = request.ok_or_else(|| error!(Invalid, "request is NULL"))?.request;
            let bytes = ffi::bytes(data, len, "private_data")?;
            Ok(accept(request, (!data.is_null()).then_some(bytes))?.into())
        })
    }
}

/// Accepts, waits for the handshake, and always frees the request. With NULL, the private data is the
/// listener's. Unlike `rdk_accept`, it blocks for a slow caller and fails for a bad one.
///
/// - Errors: `RDK_ETIMEDOUT` after the connect timeout; `RDK_EPROTO` if the caller speaks another wire;
///   `RDK_ELOST` if the handshake breaks off; those of `rdk_request_accept_start`.
/// - Buffers: `private_data` is copied.
/// - Threads: any, once no other call uses the request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_request_accept(
    request: *mut rdk_request,
    private_data: *const c_void,
    len: usize,
    conn: *mut *mut rdk_conn,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe { answer(request, private_data, len, conn, Request::accept) }
}

/// Accepts without waiting, and always frees the request. The handshake goes on as after
/// `rdk_connect_start`. With NULL, the private data is the listener's.
///
/// - Errors: `RDK_EINVAL` if the private data is too long; `RDK_EREFUSED` if the caller has given up;
///   `RDK_EUNREACHABLE`, `RDK_ENOTSUP`, `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `private_data` is copied.
/// - Threads: any, once no other call uses the request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_request_accept_start(
    request: *mut rdk_request,
    private_data: *const c_void,
    len: usize,
    conn: *mut *mut rdk_conn,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe { answer(request, private_data, len, conn, Request::start_accept) }
}

/// Rejects and frees the request. The caller gets `RDK_EREFUSED`, with the first 140 bytes of `reason`,
/// which may be NULL, in its `rdk_last_error`.
///
/// - Errors: none. A reason that is not UTF-8 is left out.
/// - Buffers: `reason` is copied.
/// - Threads: any, once no other call uses the request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_request_reject(request: *mut rdk_request, reason: *const c_char) {
    // SAFETY: the module's contract.
    ffi::control(|| unsafe {
        if let Some(request) = ffi::take(request) {
            request.request.reject(ffi::optional_text(reason, "reason")?.unwrap_or_default());
        }
        Ok(())
    });
}
