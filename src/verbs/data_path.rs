//! A device's calls to post, poll and arm, shielded from `pthread_cancel` where they enter the kernel.

use std::ffi::c_int;

use rdma_sys::*;

use crate::cancel::Shield;

/// The vendor ids of the providers that ring the send doorbell with `write(2)`: rxe's old and new one, siw's,
/// and that of hfi1 and qib. Next to that call, a shield is free. A NIC's doorbell is a store.
const DOORBELL_IN_KERNEL: [u32; 4] = [0, 0xff_ffff, 0x62_6d74, 0x1175];

/// The entries of `ibv_context_ops` that the library uses.
pub struct DataPath {
    pub post_send:
        Option<unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int>,
    pub post_recv:
        Option<unsafe extern "C" fn(*mut ibv_qp, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int>,
    pub post_srq_recv:
        Option<unsafe extern "C" fn(*mut ibv_srq, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int>,
    pub poll_cq: Option<unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int>,
    pub req_notify_cq: Option<unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int>,
}

impl DataPath {
    /// Arming is shielded on any device, as a sleep follows it.
    pub fn new(ops: &ibv_context_ops, vendor: u32) -> Self {
        let ibv_context_ops { mut post_send, post_recv, post_srq_recv, poll_cq, .. } = *ops;
        if DOORBELL_IN_KERNEL.contains(&vendor) {
            post_send = post_send.and(Some(shielded_post_send as _));
        }
        let req_notify_cq = ops.req_notify_cq.and(Some(shielded_arm as _));
        Self { post_send, post_recv, post_srq_recv, poll_cq, req_notify_cq }
    }
}

unsafe extern "C" fn shielded_arm(cq: *mut ibv_cq, solicited_only: c_int) -> c_int {
    let _shield = Shield::new();
    // SAFETY: the caller keeps the same function's contract, and the device has that function.
    unsafe { ibv_req_notify_cq(cq, solicited_only) }
}

unsafe extern "C" fn shielded_post_send(
    qp: *mut ibv_qp,
    first: *mut ibv_send_wr,
    bad: *mut *mut ibv_send_wr,
) -> c_int {
    let _shield = Shield::new();
    // SAFETY: as above.
    unsafe { ibv_post_send(qp, first, bad) }
}
