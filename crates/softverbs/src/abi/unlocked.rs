//! The control calls that copy, fault pages in, or wait for a peer. They do that without the control lock.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use rdma_sys::*;

use super::outcome::patiently;
use crate::error::Result;
use crate::ffi::Out;
use crate::qp::pair::Qp;
use crate::runtime::process::{current, guarded, with};
use crate::verbs::{memory, qp};

pub fn allocate(len: usize) -> Result<*mut c_void> {
    guarded(|| Ok(std::ptr::with_exposed_provenance_mut(current()?.host.node.heap.allocate(len)?.0)))
}

pub fn free(start: *mut c_void, _len: usize) -> Result {
    if start.is_null() { Ok(()) } else { guarded(|| current()?.host.node.heap.free(start.addr())) }
}

pub fn register(pd: *mut ibv_pd, addr: *mut c_void, len: usize, access: c_int) -> Result<*mut ibv_mr> {
    register_at(pd, addr, len, addr.addr() as u64, access as u32)
}

pub fn register_at_old(
    pd: *mut ibv_pd,
    addr: *mut c_void,
    len: usize,
    iova: u64,
    access: c_int,
) -> Result<*mut ibv_mr> {
    register_at(pd, addr, len, iova, access as u32)
}

pub fn register_at(
    pd: *mut ibv_pd,
    addr: *mut c_void,
    len: usize,
    iova: u64,
    access: u32,
) -> Result<*mut ibv_mr> {
    let grant = with(|cm| memory::plan(&cm.verbs, pd, addr, len, iova, access))?;
    let in_heap = memory::pin(&current()?.host, &grant)?;
    with(|cm| memory::register(&mut cm.verbs, pd, grant, in_heap))
}

pub fn deregister(mr: *mut ibv_mr) -> Result {
    // On a NIC, what has been sent by now would have landed by now.
    guarded(|| current().map(|process| process.dispatcher.answer_doorbells(&mut |_, _| {})))?;
    with(|cm| memory::dereg_mr(&mut cm.verbs, mr))
}

fn with_qp(handle: *mut ibv_qp, call: impl FnOnce(&Qp) -> Result) -> Result {
    let qp = with(|cm| Ok(Arc::clone(&cm.verbs.qps.find(handle)?.qp)))?;
    guarded(|| call(&qp))
}

pub fn modify_qp(handle: *mut ibv_qp, attr: &ibv_qp_attr, given: c_int) -> Result {
    with_qp(handle, |qp| {
        qp::modify_qp(&current()?.dispatcher, qp, attr, given as u32).inspect(|()| qp.await_peer())
    })
}

pub fn query_qp(
    handle: *mut ibv_qp,
    attr: Out<ibv_qp_attr>,
    _wanted: c_int,
    init: Out<ibv_qp_init_attr>,
) -> Result {
    with_qp(handle, |qp| qp::query_qp(qp, attr, init))
}

pub fn destroy_qp(handle: *mut ibv_qp) -> Result {
    with_qp(handle, |qp| {
        qp.destroy();
        Ok(())
    })?;
    patiently("ibv_destroy_qp", |cm| qp::destroy_qp(&mut cm.verbs, handle))
}
