//! Making an id, setting and asking what it has, and destroying it.

use std::ffi::{c_int, c_void};

use rdma_sys::rdma_port_space::*;
use rdma_sys::*;

use super::connect::hang_up;
use super::id::State;
use super::manager::Cm;
use crate::error::{Result, ensure, error, wait_for_acks};
use crate::ffi::Out;
use crate::verbs::table::Id;

pub fn cm_contexts(cm: &mut Cm) -> Result<Vec<*mut ibv_context>> {
    (0..cm.verbs.devices.len() as u8).map(|device| Ok(cm.shared(device)?.context)).collect()
}

pub fn create_id(
    cm: &mut Cm,
    channel: *mut rdma_event_channel,
    out: Out<*mut rdma_cm_id>,
    context: *mut c_void,
    port_space: rdma_port_space::Type,
) -> Result {
    let datagram = matches!(port_space, RDMA_PS_UDP | RDMA_PS_IPOIB);
    let qp_type = if datagram { ibv_qp_type::IBV_QPT_UD } else { ibv_qp_type::IBV_QPT_RC };
    let id = cm.new_id(cm.channels.optional_id(channel)?, port_space, qp_type)?;
    cm.ids[id].raw.context = context;
    out.set(cm.ids[id].raw.as_ptr());
    Ok(())
}

pub fn destroy_id(cm: &mut Cm, handle: *mut rdma_cm_id) -> Result {
    let id = cm.ids.id(handle)?;
    cm.ack_held_event(id);
    wait_for_acks(cm.ids[id].unacknowledged, "rdma_ack_cm_event")?;
    remove_id(cm, id);
    Ok(())
}

pub fn remove_id(cm: &mut Cm, id: Id) {
    cm.release_ports(id);
    if cm.ids[id].state == State::Listening {
        cm.ids.select(|it| it.listener == Some(id)).into_iter().for_each(|request| remove_id(cm, request));
    }
    hang_up(cm, id);
    let channel = cm.ids.remove(id).channel;
    cm.channels[channel].queue.withdraw(|event| event.id == id);
    cm.leave_channel(channel);
}

pub fn set_option(cm: &mut Cm, id: *mut rdma_cm_id, level: c_int, name: c_int, value: &[u8]) -> Result {
    const LEVEL_ID: c_int = 0;
    const TOS: c_int = 0;
    const REUSEADDR: c_int = 1;
    const AFONLY: c_int = 2;
    const ACK_TIMEOUT: c_int = 3;
    let id = cm.ids.find(id)?;
    ensure!(
        level == LEVEL_ID && (TOS..=ACK_TIMEOUT).contains(&name),
        ENOSYS,
        "this device has no option {name} at level {level}"
    );
    let on = value.iter().any(|&byte| byte != 0);
    match (name, value) {
        (TOS, &[tos]) => id.options.tos = tos,
        (ACK_TIMEOUT, &[timeout]) => id.options.ack_timeout = Some(timeout.min(31)),
        (REUSEADDR, [_, _, _, _]) => id.options.reuse_address = on,
        (AFONLY, [_, _, _, _]) => {
            id.expect(&[State::Idle], "must come before the id is bound")?;
            id.options.one_family = on;
        }
        _ => return Err(error!(EINVAL, "option {name} does not take {} bytes", value.len())),
    }
    Ok(())
}

pub fn source_port(cm: &mut Cm, id: *mut rdma_cm_id) -> Result<u16> {
    Ok(cm.ids.find(id)?.local.map_or(0, |address| address.port().to_be()))
}

pub fn destination_port(cm: &mut Cm, id: *mut rdma_cm_id) -> Result<u16> {
    Ok(cm.ids.find(id)?.remote.map_or(0, |address| address.port().to_be()))
}
