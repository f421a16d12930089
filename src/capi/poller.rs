//! Many peers: the poller and the shared receive queue.

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::AsRawFd;
use std::ptr;

use libc::ssize_t;

use super::connect::{conn_of, rdk_conn, rdk_listener};
use super::ffi;
use super::options::{self, rdk_options};
use super::shared::{rdk_domain, rdk_srq};
use crate::control;
use crate::error::{Result, error};
use crate::{Events, Poller, Srq};

/// One wait for any number of listeners and connections.
pub struct rdk_poller(Poller<Token>);

/// What a poller reports, combined with `|`.
#[repr(C)]
#[allow(dead_code, reason = "only C makes the values")]
pub enum rdk_event_kind {
    /// A listener has a caller. Call `rdk_accept` or `rdk_next_request` with timeout 0; if that
    /// times out, the handshake goes on in the poller and is reported again.
    RDK_EVENT_REQUEST = 1,
    /// A connection from a `*_start` call is established. Reported once.
    RDK_EVENT_CONNECTED = 2,
    /// A whole message is waiting. Reported for as long as one is.
    RDK_EVENT_READABLE = 4,
    /// There is room for the send that last would have blocked. Reported once for each time.
    RDK_EVENT_WRITABLE = 8,
    /// `rdk_poll` has completions. Reported for as long as it has.
    RDK_EVENT_COMPLETION = 16,
    /// It is over, and has no other event that is watched; `rdk_peek` tells why. Reported until it is
    /// closed or removed.
    RDK_EVENT_CLOSED = 32,
}

/// The events of one listener or connection.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct rdk_event {
    /// As given when it was added.
    pub user: *mut c_void,
    /// The connection, or NULL if it is a listener.
    pub conn: *mut rdk_conn,
    /// The listener, or NULL if it is a connection.
    pub listener: *mut rdk_listener,
    /// `RDK_EVENT_*` flags.
    pub events: c_uint,
}

#[derive(Clone, Copy)]
struct Token(rdk_event);

// SAFETY: the pointers are only handed back to the program.
unsafe impl Send for Token {}

unsafe fn poller_of<'a>(poller: *const rdk_poller) -> Result<&'a Poller<Token>> {
    // SAFETY: the caller's contract.
    Ok(&unsafe { ffi::borrow(poller, "poller") }?.0)
}

/// Creates a poller. Of the options it uses `spin_us`.
///
/// - Errors: `RDK_ENOMEM`.
/// - Buffers: `options` is copied.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_create(
    options: *const rdk_options,
    poller: *mut *mut rdk_poller,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe { ffi::create(poller, "poller", || Poller::new(options::read(options)?.spin).map(rdk_poller)) }
}

/// Adds a connection to a poller. It leaves by itself when it is closed.
///
/// - Errors: `RDK_EINVAL` if it is in a poller already.
/// - Buffers: `user` is only handed back in events.
/// - Threads: any, at once, also during a wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_add(
    poller: *mut rdk_poller,
    conn: *mut rdk_conn,
    user: *mut c_void,
) -> c_int {
    let token = Token(rdk_event { user, conn, listener: ptr::null_mut(), events: 0 });
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { poller_of(poller)?.add(conn_of(conn)?, token) })
}

/// Adds a listener to a poller. It leaves by itself when it is closed.
///
/// - Errors: `RDK_EINVAL` if it is in a poller already.
/// - Buffers: `user` is only handed back in events.
/// - Threads: any, at once, also during a wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_add_listener(
    poller: *mut rdk_poller,
    listener: *mut rdk_listener,
    user: *mut c_void,
) -> c_int {
    let token = Token(rdk_event { user, conn: ptr::null_mut(), listener, events: 0 });
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { poller_of(poller)?.add(&ffi::borrow(listener, "listener")?.0, token) })
}

/// Limits a connection's events to these `RDK_EVENT_*` flags. At first all are reported.
///
/// Without READABLE, a blocked send takes in no backlog, so the peer is held up: use that to stop reading
/// while replies are held up. CONNECTED and CLOSED are always reported, and messages that were not watched
/// for can still be received after CLOSED.
///
/// - Errors: `RDK_EINVAL` if it is not in this poller.
/// - Buffers: none.
/// - Threads: any, at once, also during a wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_watch(
    poller: *mut rdk_poller,
    conn: *mut rdk_conn,
    events: c_uint,
) -> c_int {
    ffi::status(|| {
        let interest = Events::from_bits(events)
            .ok_or_else(|| error!(Invalid, "events is {events:#x}, not RDK_EVENT_* flags"))?;
        // SAFETY: the module's contract.
        unsafe { poller_of(poller)?.watch(conn_of(conn)?, interest) }
    })
}

/// Removes a connection, which stays open.
///
/// - Errors: `RDK_EINVAL` if it is not in this poller.
/// - Buffers: none.
/// - Threads: any, at once. A wait on another thread may have taken an event for it just before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_remove(poller: *mut rdk_poller, conn: *mut rdk_conn) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { poller_of(poller)?.remove(conn_of(conn)?) })
}

/// Removes a listener, which stays open.
///
/// - Errors: `RDK_EINVAL` if it is not in this poller.
/// - Buffers: none.
/// - Threads: any, at once. A wait on another thread may have taken an event for it just before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_remove_listener(
    poller: *mut rdk_poller,
    listener: *mut rdk_listener,
) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { poller_of(poller)?.remove(&ffi::borrow(listener, "listener")?.0) })
}

/// Advances every member, and returns how many have events, up to `count`. Each appears once, so it can be
/// closed while its event is handled.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN`.
/// - Buffers: `events` is written only during the call. The handles in it last until they are closed.
/// - Threads: any, at once; but two can get an event for the same member, so one poller for each is
///   simpler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_wait(
    poller: *mut rdk_poller,
    events: *mut rdk_event,
    count: usize,
    timeout_ms: c_int,
) -> ssize_t {
    ffi::count(|| {
        // SAFETY: the module's contract.
        let (poller, mut fill) = unsafe { (poller_of(poller)?, ffi::filler(events, count, "events")?) };
        poller.wait_each(count, ffi::timeout(timeout_ms)?, |token, found| {
            fill(rdk_event { events: found.bits(), ..token.0 })
        })
    })
}

/// Returns a descriptor for the program's own epoll or poll. When it is readable, call `rdk_poller_wait`
/// with timeout 0; if edge-triggered, until that times out.
///
/// - Errors: `RDK_ENOMEM`.
/// - Buffers: the descriptor is the poller's, and lasts until `rdk_poller_close`. Do not read or close it.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_fd(poller: *mut rdk_poller) -> c_int {
    // SAFETY: the module's contract.
    ffi::guard_or(|code| code, || control::call(|| Ok(unsafe { poller_of(poller) }?.fd()?.as_raw_fd())))
}

/// Ends current and later waits on a poller with `RDK_ESHUTDOWN`.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once, and signal handlers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_shutdown(poller: *mut rdk_poller) {
    // SAFETY: the module's contract.
    if let Some(poller) = unsafe { poller.as_ref() } {
        poller.0.shutdown();
    }
}

/// Frees a poller. Its members stay open.
///
/// - Errors: none.
/// - Buffers: its descriptor is closed.
/// - Threads: any, once no other call uses the poller.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poller_close(poller: *mut rdk_poller) {
    // SAFETY: the module's contract.
    unsafe { ffi::destroy(poller) }
}

/// Creates a shared receive queue for `options.srq`, from the options' `recv_depth`, `buffer_size` and
/// `xrc`. A connection that is not read cannot starve the others: a framed peer runs out of credits, and a
/// plain one past the backlog limit is disconnected.
///
/// - Errors: `RDK_ENOTSUP` if the device has no SRQs, or no XRC; `RDK_ENOMEM`.
/// - Buffers: `options` is copied.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_srq_create(
    domain: *mut rdk_domain,
    options: *const rdk_options,
    srq: *mut *mut rdk_srq,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::create(srq, "srq", || {
            Srq::new(&ffi::borrow(domain, "domain")?.domain, &options::read(options)?).map(rdk_srq)
        })
    }
}

/// Returns how many of a shared receive queue's buffers no connection holds.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: none.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_srq_available(srq: *const rdk_srq) -> ssize_t {
    // SAFETY: the module's contract.
    ffi::count(|| Ok(unsafe { ffi::borrow(srq, "srq") }?.0.available()? as usize))
}

/// Frees a shared receive queue's handle. Its listeners and connections keep working.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, once no other call uses the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_srq_close(srq: *mut rdk_srq) {
    // SAFETY: the module's contract.
    unsafe { ffi::destroy(srq) }
}
