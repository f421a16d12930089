//! Calls that block, and so take the lock more than once, and calls whose arguments go in pairs.

use std::ffi::{c_int, c_void};

use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::*;

use super::convert::{argument, bytes};
use super::outcome::locked;
use super::waiting::next_event;
use super::{Out, addrinfo};
use crate::engine::Engine;
use crate::engine::process::with;
use crate::error::{Error, Result, error};

pub fn async_event(context: *mut ibv_context, out: Out<ibv_async_event>) -> Result {
    next_event(context, Engine::async_fd, Engine::take_async_event).map(|event| out.set(event))
}

pub fn cq_event(
    channel: *mut ibv_comp_channel,
    cq: Out<*mut ibv_cq>,
    cq_context: Out<*mut c_void>,
) -> Result {
    let event = next_event(channel, Engine::channel_fd, Engine::take_cq_event)?;
    cq.set(event.0);
    cq_context.set(event.1);
    Ok(())
}

fn next_cm_event(channel: *mut rdma_event_channel) -> Result<*mut rdma_cm_event> {
    next_event(channel, Engine::event_channel_fd, Engine::take_cm_event)
}

pub fn cm_event(channel: *mut rdma_event_channel, out: Out<*mut rdma_cm_event>) -> Result {
    next_cm_event(channel).map(|event| out.set(event))
}

/// Has a synchronous id wait for the event that ends its call, and keep that in `id->event`.
pub fn await_event(id: *mut rdma_cm_id) -> Result {
    let Some(channel) = with(|engine| engine.pending_event(id))? else { return Ok(()) };
    let event = next_cm_event(channel)?;
    // SAFETY: the engine has vouched for the id, and the event is not acknowledged yet.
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
    let channel = with(|engine| engine.pending_event(listener))?;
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
    with(|engine| engine.furnish_request(listener, id).inspect_err(|_| drop(engine.destroy_id(id))))?;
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
    let id = with(|engine| engine.new_endpoint(info))?;
    // SAFETY: the addresses are the caller's.
    let prepared = unsafe { prepare_endpoint(id, info, pd, init) };
    prepared.inspect_err(|_| drop(locked("", |engine| engine.destroy_endpoint(id)))).map(|()| out.set(id))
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
        return with(|engine| engine.bind_endpoint(id, address, pd, init.copied()));
    }
    // SAFETY: passed on.
    let (from, to) =
        unsafe { (argument("ai_src_addr", info.ai_src_addr)?, argument("ai_dst_addr", info.ai_dst_addr)?) };
    with(|engine| engine.resolve_address(id, from, to, 0))?;
    await_event(id)?;
    with(|engine| engine.resolve_route(id, 0))?;
    await_event(id)?;
    init.map_or(Ok(()), |init| with(|engine| engine.cm_create_qp(id, pd, init)))
}

pub unsafe fn set_option(
    id: *mut rdma_cm_id,
    level: c_int,
    name: c_int,
    value: *mut c_void,
    len: usize,
) -> Result {
    // SAFETY: the caller passed the length.
    with(|engine| engine.set_option(id, level, name, unsafe { bytes(value, len) }))
}

pub unsafe fn reject(id: *mut rdma_cm_id, data: *const c_void, len: u8) -> Result {
    // SAFETY: the caller passed the length.
    with(|engine| engine.reject(id, unsafe { bytes(data, len.into()) }))
}
