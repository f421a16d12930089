//! Connecting by hand.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;

use super::connect::rdk_conn;
use super::ffi;
use super::options::{self, rdk_options};
use super::shared::{Lent, rdk_domain};
use crate::error::{Result, error};
use crate::{QpAddress, QpState, QueuePair, Side, exchange};

/// A queue pair that is not connected yet, for programs with their own exchange.
pub struct rdk_qp {
    qp: QueuePair,
    domain: Lent,
}

/// What a peer needs to reach a queue pair. Numbers are in host byte order.
#[repr(C)]
pub struct rdk_endpoint {
    /// RoCE needs it; on InfiniBand it may be zero.
    pub gid: [u8; 16],
    pub qpn: u32,
    /// The first packet sequence number that it sends.
    pub psn: u32,
    /// On InfiniBand it may be zero if the GID is not.
    pub lid: u16,
    /// In bytes; the smaller end's is used. Zero means the same as ours.
    pub mtu: u16,
    /// How many reads and atomics it serves at once. Zero means one.
    pub read_depth: u8,
    pub reserved: [u8; 3],
}

/// The state of a queue pair.
#[repr(C)]
#[allow(dead_code, reason = "only C makes the values")]
pub enum rdk_state {
    RDK_QP_RESET,
    RDK_QP_INIT,
    RDK_QP_RTR,
    RDK_QP_RTS,
    RDK_QP_ERR,
}

/// Which end of `rdk_exchange` this is.
#[repr(C)]
#[allow(dead_code, reason = "only C makes the values")]
pub enum rdk_side {
    /// Waits at the address for the first caller that sends a whole record.
    RDK_LISTEN,
    /// Calls the address, again and again until something listens.
    RDK_CONNECT,
}

impl From<&rdk_endpoint> for QpAddress {
    fn from(&rdk_endpoint { gid, qpn, psn, lid, mtu, read_depth, .. }: &rdk_endpoint) -> Self {
        Self { gid, qpn, psn, lid, mtu, read_depth }
    }
}

unsafe fn qp_of<'a>(qp: *const rdk_qp) -> Result<&'a QueuePair> {
    // SAFETY: the caller's contract.
    Ok(&unsafe { ffi::borrow(qp, "qp") }?.qp)
}

/// Creates a queue pair in RESET, in `options.domain` or in a domain of its own.
///
/// - Errors: `RDK_EINVAL` with private data; `RDK_ENOTSUP` on iWARP and for XRC; `RDK_ENODEV`,
///   `RDK_ENOMEM`.
/// - Buffers: `options` is copied.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_qp_create(options: *const rdk_options, qp: *mut *mut rdk_qp) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::create(qp, "qp", || {
            Ok(rdk_qp { qp: QueuePair::new(&options::read(options)?)?, domain: Lent::default() })
        })
    }
}

/// Gives what the peer needs to know of a queue pair.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: none is kept.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_qp_address(qp: *const rdk_qp, address: *mut rdk_endpoint) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::output(address, "address", || {
            let QpAddress { gid, qpn, psn, lid, mtu, read_depth } = qp_of(qp)?.address()?;
            Ok(rdk_endpoint { gid, qpn, psn, lid, mtu, read_depth, reserved: [0; 3] })
        })
    }
}

/// Replaces the random first sequence number, for a peer that expects a fixed one.
///
/// - Errors: `RDK_EINVAL` in RTS, or if `psn` has more than 24 bits.
/// - Buffers: none.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_qp_set_psn(qp: *mut rdk_qp, psn: u32) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe { qp_of(qp) }?.set_psn(psn))
}

/// Returns the domain whose regions the peer will reach.
///
/// - Errors: NULL, if `qp` is NULL.
/// - Buffers: the handle is borrowed until `rdk_qp_connect` or `rdk_qp_close`. Regions made in it may
///   outlive that.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_qp_domain(qp: *mut rdk_qp) -> *mut rdk_domain {
    // SAFETY: the module's contract.
    ffi::pointer(|| unsafe { ffi::borrow(qp, "qp") }.and_then(|qp| Ok(qp.domain.lend(qp.qp.domain()?))))
}

/// Returns the `rdk_state` of a queue pair, as the device has it.
///
/// - Errors: only `RDK_EINVAL`.
/// - Buffers: none.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_qp_state(qp: *const rdk_qp) -> c_int {
    // SAFETY: the module's contract.
    ffi::guard_or(|code| code, || Ok(unsafe { qp_of(qp) }?.state()? as c_int))
}

/// Takes one step: RESET, INIT, RTR, RTS, or from INIT on to ERR or RESET. INIT posts the receive buffers.
/// Only RTR needs `peer`.
///
/// - Errors: `RDK_EINVAL` for an illegal step or an impossible peer, which changes nothing;
///   `RDK_EUNREACHABLE` if the port has no way to the peer's address; `RDK_ENOTSUP`, `RDK_ENODEV`,
///   `RDK_ENOMEM`.
/// - Buffers: `peer` is copied.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_qp_transition(
    qp: *mut rdk_qp,
    state: MaybeUninit<rdk_state>,
    peer: *const rdk_endpoint,
) -> c_int {
    const STATES: [QpState; 5] = [QpState::Reset, QpState::Init, QpState::Rtr, QpState::Rts, QpState::Error];
    // SAFETY: the module's contract.
    ffi::control(|| unsafe {
        qp_of(qp)?
            .transition(ffi::choice(&state, &STATES, "state")?, peer.as_ref().map(QpAddress::from).as_ref())
    })
}

/// Takes the steps that are left to RTS, and makes a connection of the queue pair, whose handle it always
/// frees. A framed connection then waits for the peer. A plain one made this way learns that the peer is
/// gone only when a request fails.
///
/// - Errors: `RDK_ETIMEDOUT` after the connect timeout; `RDK_EPROTO` if the peer speaks another wire;
///   `RDK_ELOST` if the handshake breaks off; those of `rdk_qp_transition`.
/// - Buffers: `peer` is copied.
/// - Threads: any, once no other call uses the queue pair.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_qp_connect(
    qp: *mut rdk_qp,
    peer: *const rdk_endpoint,
    conn: *mut *mut rdk_conn,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        let qp = ffi::take(qp);
        ffi::create(conn, "conn", || {
            let qp = qp.ok_or_else(|| error!(Invalid, "qp is NULL"))?.qp;
            Ok(qp.connect(&ffi::borrow(peer, "peer")?.into())?.into())
        })
    }
}

/// Frees a queue pair that was not given to `rdk_qp_connect`.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, once no other call uses the queue pair.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_qp_close(qp: *mut rdk_qp) {
    // SAFETY: the module's contract.
    unsafe { ffi::destroy(qp) }
}

/// Swaps one record of `len` bytes over TCP. No byte is added, so the peer can be any program that swaps
/// such a record.
///
/// - Errors: `RDK_EINVAL` unless `len` is from 1 byte to 1 MiB; `RDK_EREFUSED` if nothing listened in time,
///   or the listener hung up; `RDK_EACCESS` for a privileged port; `RDK_ETIMEDOUT`, `RDK_EADDRINUSE`,
///   `RDK_EUNREACHABLE`, `RDK_ENOMEM`.
/// - Buffers: none is kept. `mine` and `theirs` may be the same memory, and `theirs` is written only on
///   success.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_exchange(
    address: *const c_char,
    side: MaybeUninit<rdk_side>,
    mine: *const c_void,
    theirs: *mut c_void,
    len: usize,
    timeout_ms: c_int,
) -> c_int {
    crate::logging::install();
    // SAFETY: the module's contract; `mine` is no longer used when `theirs` is written.
    ffi::control(|| unsafe {
        let (address, side) =
            (ffi::text(address, "address")?, ffi::choice(&side, &[Side::Listen, Side::Connect], "side")?);
        ffi::range(theirs.cast::<u8>(), len, "theirs")?;
        let record = exchange(address, side, ffi::bytes(mine, len, "mine")?, ffi::timeout(timeout_ms)?)?;
        ffi::bytes_mut(theirs, len, "theirs").map(|theirs| theirs.copy_from_slice(&record))
    })
}
