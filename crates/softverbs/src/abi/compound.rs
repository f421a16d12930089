//! Calls that block, and so take the lock more than once, and calls whose arguments go in pairs.

use std::ffi::{c_int, c_void};

use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::*;

use super::addrinfo;
use super::convert::{argument, bytes};
use super::outcome::patiently;
use super::waiting::next_event;
use crate::cm::{address, connect, endpoint, events, lifetime};
use crate::error::{Error, Result, error};
use crate::ffi::Out;
use crate::runtime::process::with;
use crate::verbs::{context, cq};

pub fn async_event(context: *mut ibv_context, out: Out<ibv_async_event>) -> Result {
    next_event(
        context,
        |cm, it| context::async_fd(&mut cm.verbs, it),
        |cm, it| context::take_async_event(&mut cm.verbs, it),
    )
    .map(|event| out.set(event))
}

pub fn cq_event(
    channel: *mut ibv_comp_channel,
    cq: Out<*mut ibv_cq>,
    cq_context: Out<*mut c_void>,
) -> Result {
    let event = next_event(
        channel,
        |cm, it| cq::channel_fd(&mut cm.verbs, it),
        |cm, it| cq::take_cq_event(&mut cm.verbs, it),
    )?;
    cq.set(event.0);
    cq_context.set(event.1);
    Ok(())
}

fn next_cm_event(channel: *mut rdma_event_channel) -> Result<*mut rdma_cm_event> {
    next_event(channel, events::event_channel_fd, events::take_cm_event)
}

pub fn cm_event(channel: *mut rdma_event_channel, out: Out<*mut rdma_cm_event>) -> Result {
    next_cm_event(channel).map(|event| out.set(event))
}

/// Has a synchronous id wait for the event that ends its call, and keep that in `id->event`.
pub fn await_event(id: *mut rdma_cm_id) -> Result {
    let Some(channel) = with(|cm| events::pending_event(cm, id))? else { return Ok(()) };
    let event = next_cm_event(channel)?;
    // SAFETY: `pending_event` has vouched for the id, and the event is not acknowledged yet.
    let rdma_cm_event { event: kind, status, .. } = unsafe {
        (*id).event = event;
        &*event
    };
    match (*kind, *status) {
        (_, 0) => Ok(()),
        (RDMA_CM_EVENT_REJECTED, _) => Err(Error::routine(libc::ECONNREFUSED)),
        (_, status) => Err(Error::routine(status.abs())),
    }
}

pub fn request(listener: *mut rdma_cm_id, out: Out<*mut rdma_cm_id>) -> Result {
    let channel = with(|cm| events::pending_event(cm, listener))?;
    let event =
        next_cm_event(channel.ok_or_else(|| error!(EINVAL, "the id is not a synchronous listener"))?)?;
    // SAFETY: the event is not acknowledged yet, and its id is alive.
    let (id, is_request) = unsafe {
        (*(*event).id).event = event;
        ((*event).id, (*event).event == RDMA_CM_EVENT_CONNECT_REQUEST)
    };
    if !is_request {
        return Err(error!(EINVAL, "the id is not listening"));
    }
    with(|cm| {
        endpoint::furnish_request(cm, listener, id).inspect_err(|_| drop(lifetime::destroy_id(cm, id)))
    })?;
    out.set(id);
    Ok(())
}

pub unsafe fn endpoint(
    out: Out<*mut rdma_cm_id>,
    info: &rdma_addrinfo,
    pd: *mut ibv_pd,
    mut init: Option<&mut ibv_qp_init_attr>,
) -> Result {
    if let Some(init) = &mut init {
        init.qp_type = info.ai_qp_type as u32;
    }
    let id = with(|cm| endpoint::new_endpoint(cm, info))?;
    // SAFETY: the addresses are the caller's.
    let prepared = unsafe { prepare_endpoint(id, info, pd, init) };
    prepared
        .inspect_err(|_| drop(patiently("", |cm| endpoint::destroy_endpoint(cm, id))))
        .map(|()| out.set(id))
}

unsafe fn prepare_endpoint(
    id: *mut rdma_cm_id,
    info: &rdma_addrinfo,
    pd: *mut ibv_pd,
    init: Option<&mut ibv_qp_init_attr>,
) -> Result {
    if info.ai_flags & addrinfo::PASSIVE != 0 {
        // SAFETY: passed on.
        let address = unsafe { argument("ai_src_addr", info.ai_src_addr)? };
        return with(|cm| endpoint::bind_endpoint(cm, id, address, pd, init.copied()));
    }
    // SAFETY: passed on.
    let (from, to) =
        unsafe { (argument("ai_src_addr", info.ai_src_addr)?, argument("ai_dst_addr", info.ai_dst_addr)?) };
    with(|cm| address::resolve_address(cm, id, from, to, 0))?;
    await_event(id)?;
    with(|cm| address::resolve_route(cm, id, 0))?;
    await_event(id)?;
    init.map_or(Ok(()), |init| with(|cm| endpoint::cm_create_qp(cm, id, pd, init)))
}

pub unsafe fn set_option(
    id: *mut rdma_cm_id,
    level: c_int,
    name: c_int,
    value: *mut c_void,
    len: usize,
) -> Result {
    // SAFETY: the caller passed the length.
    with(|cm| lifetime::set_option(cm, id, level, name, unsafe { bytes(value, len) }))
}

pub unsafe fn reject(id: *mut rdma_cm_id, data: *const c_void, len: u8) -> Result {
    // SAFETY: the caller passed the length.
    with(|cm| connect::reject(cm, id, unsafe { bytes(data, len.into()) }))
}
