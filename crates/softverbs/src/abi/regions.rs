//! The calls on memory whose time grows with its length. They do that work with no lock held.

use std::ffi::{c_int, c_void};

use rdma_sys::{ibv_mr, ibv_pd};

use crate::error::Result;
use crate::runtime::process::{current, guarded, with};
use crate::verbs::memory;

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
