//! What a connection tells about itself, and the verbs handles underneath.

use std::ffi::{c_char, c_int};

use rdma_sys::{ibv_mr, ibv_pd, ibv_qp};

use super::connect::{conn_of, rdk_conn};
use super::ffi;
use super::regions::rdk_region;
use super::shared::rdk_domain;

/// The choices that a connection ended up with.
#[repr(C)]
pub struct rdk_info {
    pub device: [c_char; 64],
    /// The peer's "address:port"; empty if it was connected by hand.
    pub peer: [c_char; 72],
    /// The two GIDs, written as IPv6 addresses.
    pub gid: [c_char; 48],
    pub peer_gid: [c_char; 48],
    /// The largest message that can be sent.
    pub max_message: u64,
    /// The largest message that fits one buffer, and so the most that can be reserved.
    pub buffer_size: u32,
    pub inline_size: u32,
    /// The path MTU in bytes.
    pub mtu: u32,
    pub qpn: u32,
    /// The device's port.
    pub port: u8,
    pub plain: bool,
    pub reserved: [u8; 62],
}

/// What a connection has done so far.
#[repr(C)]
pub struct rdk_counters {
    pub messages_sent: u64,
    pub bytes_sent: u64,
    pub messages_received: u64,
    pub bytes_received: u64,
    /// Reads, writes and atomics posted.
    pub transfers: u64,
    /// Requests posted to the send queue, the library's own included.
    pub work_requests: u64,
    /// Times that a send had to wait for credits or for room.
    pub send_stalls: u64,
    /// Keepalive probes sent.
    pub probes: u64,
    pub reserved: [u64; 8],
}

/// Gives the device, path and limits of an established connection.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: `*info` is a copy.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_conn_info(conn: *const rdk_conn, info: *mut rdk_info) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::output(info, "info", || {
            let info = conn_of(conn)?.info()?;
            Ok(rdk_info {
                device: ffi::field(info.device),
                peer: ffi::field(info.peer.map(|peer| peer.to_string()).unwrap_or_default()),
                gid: ffi::field(info.gid),
                peer_gid: ffi::field(info.peer_gid),
                max_message: info.max_message,
                buffer_size: info.buffer_size,
                inline_size: info.inline_size,
                mtu: info.mtu,
                qpn: info.qpn,
                port: info.port,
                plain: info.plain,
                reserved: [0; 62],
            })
        })
    }
}

/// Gives the counters of an established connection.
///
/// - Errors: `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: `*counters` is a copy.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_conn_counters(conn: *const rdk_conn, counters: *mut rdk_counters) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::output(counters, "counters", || {
            let counters = conn_of(conn)?.counters()?;
            Ok(rdk_counters {
                messages_sent: counters.messages_sent,
                bytes_sent: counters.bytes_sent,
                messages_received: counters.messages_received,
                bytes_received: counters.bytes_received,
                transfers: counters.transfers,
                work_requests: counters.work_requests,
                send_stalls: counters.send_stalls,
                probes: counters.probes,
                reserved: [0; 8],
            })
        })
    }
}

/// Gives a connection's queue pair, to query and tune but not to post to.
///
/// - Errors: `RDK_ENOTSUP` on the embedded device, whose handles libibverbs knows only under `rdmakit run`;
///   `RDK_ETIMEDOUT` on a connection that was only started and has no answer yet.
/// - Buffers: it is borrowed until `rdk_close`.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_conn_ibv_qp(conn: *const rdk_conn, qp: *mut *mut ibv_qp) -> c_int {
    // SAFETY: the module's contract.
    unsafe { ffi::output(qp, "qp", || conn_of(conn)?.raw_qp()) }
}

/// Gives a domain's protection domain.
///
/// - Errors: `RDK_ENOTSUP` on the embedded device, except under `rdmakit run`.
/// - Buffers: it is borrowed for as long as the domain's handle lasts.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_domain_ibv_pd(domain: *const rdk_domain, pd: *mut *mut ibv_pd) -> c_int {
    // SAFETY: the module's contract.
    unsafe { ffi::output(pd, "pd", || ffi::borrow(domain, "domain")?.domain.raw_pd()) }
}

/// Gives a region's registration.
///
/// - Errors: `RDK_ENOTSUP` on the embedded device, except under `rdmakit run`.
/// - Buffers: it is borrowed until `rdk_region_close`.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_region_ibv_mr(region: *const rdk_region, mr: *mut *mut ibv_mr) -> c_int {
    // SAFETY: the module's contract.
    unsafe { ffi::output(mr, "mr", || ffi::borrow(region, "region")?.0.raw_mr()) }
}
