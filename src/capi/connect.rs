//! Listening, connecting, requests and closing.

use std::ffi::{CString, c_char, c_int, c_void};

use libc::ssize_t;
use once_cell::sync::OnceCell;

use super::ffi;
use super::options::{self, rdk_options};
use super::regions::{Lent, rdk_domain};
use crate::error::{Result, error};
use crate::{Conn, Listener, Request};

/// A reliable connection to one peer.
pub struct rdk_conn {
    conn: Conn,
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
/// Fails with `RDK_EADDRINUSE`, `RDK_ENODEV`, `RDK_EUNREACHABLE` or `RDK_ENOTSUP`.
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

/// The port that a listener listens on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_listener_port(listener: *const rdk_listener) -> c_int {
    // SAFETY: the module's contract.
    ffi::guard_or(|code| code, || Ok(unsafe { ffi::borrow(listener, "listener") }?.0.port()?.into()))
}

/// Accepts the next caller that completes its handshake. A bad caller never fails it, and a slow
/// one delays no other. Handshakes advance only within this call or the listener's poller.
///
/// Fails with `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN` or `RDK_ENOMEM`.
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

/// Ends current and later waits on a listener with `RDK_ESHUTDOWN`. Safe in a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_listener_shutdown(listener: *mut rdk_listener) {
    // SAFETY: the module's contract.
    if let Some(listener) = unsafe { listener.as_ref() } {
        listener.0.shutdown();
    }
}

/// Stops listening and frees the listener. Accepted connections stay open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_listener_close(listener: *mut rdk_listener) {
    // SAFETY: the module's contract.
    unsafe { ffi::destroy(listener) }
}

/// Connects to "host:port" or "[IPv6]:port". While nothing listens there, it tries again until the
/// connect timeout. A framed connection has carried a message each way by the time it returns.
///
/// Fails with `RDK_EREFUSED`, `RDK_ETIMEDOUT`, `RDK_EUNREACHABLE`, `RDK_EPROTO`, `RDK_ENODEV`,
/// `RDK_ENOTSUP` or `RDK_ENOMEM`.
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

/// Starts to connect, and blocks only to look up a host name or an XRC route. The handshake
/// advances in any call on the connection, or in a poller, which reports `RDK_EVENT_CONNECTED` or
/// `RDK_EVENT_CLOSED`.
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

/// Waits for the handshake of a connection that was only started. Fails as `rdk_connect` does.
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

/// The peer's private data, on either end, which lasts until `rdk_close`. Returns its length, which
/// on a plain connection may be padded. `data` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_conn_private_data(conn: *const rdk_conn, data: *mut *const c_void) -> ssize_t {
    // SAFETY: the module's contract.
    ffi::count(|| unsafe { Ok(give_private_data(data, conn_of(conn)?.private_data()?)) })
}

/// The domain whose regions the peer can reach, borrowed until `rdk_close`. NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_conn_domain(conn: *mut rdk_conn) -> *mut rdk_domain {
    ffi::pointer(|| {
        // SAFETY: the module's contract.
        let conn = unsafe { ffi::borrow(conn, "conn") }?;
        Ok(conn.domain.lend(conn.conn.domain()?))
    })
}

/// Ends current and later waits on a connection with `RDK_ESHUTDOWN`; `rdk_close` then waits for
/// the peer at most 25 ms. Safe in a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_shutdown(conn: *mut rdk_conn) {
    // SAFETY: the module's contract.
    if let Some(conn) = unsafe { conn.as_ref() } {
        conn.conn.shutdown();
    }
}

/// Begins to close without blocking. A poller then reports only `RDK_EVENT_CLOSED`, once `rdk_close`,
/// which must follow, would not block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_close_start(conn: *mut rdk_conn) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { conn_of(conn) }?.start_close())
}

/// Flushes for at most the close timeout, tells the peer, and always frees. Returns 0 if the peer's
/// device has all that was sent or posted. Afterwards the device touches none of that memory.
///
/// Fails with `RDK_ETIMEDOUT`, `RDK_ECLOSED`, `RDK_ELOST` or `RDK_ESHUTDOWN`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_close(conn: *mut rdk_conn) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { ffi::take(conn) }.map_or(Ok(()), |conn| conn.conn.close()))
}

/// Takes a listener's next request, to look at before it is accepted or rejected.
///
/// Fails with `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN` or `RDK_ENOMEM`.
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

/// The caller's "address:port", which lasts until the request is answered. NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_request_peer(request: *const rdk_request) -> *const c_char {
    ffi::pointer(|| {
        // SAFETY: the module's contract.
        let request = unsafe { ffi::borrow(request, "request") }?;
        let peer = request.request.peer()?;
        Ok(request.peer.get_or_init(|| CString::new(peer.to_string()).unwrap_or_default()).as_ptr())
    })
}

/// The caller's private data, which lasts until the request is answered. Returns its length.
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

/// The domain that the connection will have, for regions whose names go with the accept. It is
/// borrowed until the request is answered. NULL on failure.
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

/// Accepts, waits for the handshake, and always frees the request. With NULL, the private data is
/// the listener's. Unlike `rdk_accept`, it blocks for a slow caller and fails for a bad one.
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

/// As `rdk_request_accept`, but the handshake goes on as after `rdk_connect_start`.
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

/// Rejects and frees the request. The caller gets `RDK_EREFUSED`, with the first 140 bytes of
/// `reason`, which may be NULL, in its `rdk_last_error`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_request_reject(request: *mut rdk_request, reason: *const c_char) {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe {
        if let Some(request) = ffi::take(request) {
            request.request.reject(ffi::optional_text(reason, "reason")?.unwrap_or_default());
        }
        Ok(())
    });
}
