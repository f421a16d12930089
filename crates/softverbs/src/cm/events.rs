//! Event channels, and the events that the program gets from them.

use std::os::fd::RawFd;

use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::*;

use super::id::State;
use super::lifetime::remove_id;
use super::manager::{Cm, Delivered, Event, RawEvent};
use super::message::{MAX_PRIVATE_DATA, Message};
use super::qp_moves::{UDP_QKEY, connect_qp, stop_qp};
use super::steps::confirm;
use crate::error::{Result, ensure, wait_for_acks};
use crate::ffi::{Owned, zeroed};
use crate::report::explain;
use crate::verbs::table::Id;

pub fn create_event_channel(cm: &mut Cm) -> Result<*mut rdma_event_channel> {
    let id = cm.new_channel()?;
    cm.channels[id].users = 1;
    Ok(cm.channels[id].raw.as_ptr())
}

/// A channel that still has ids lasts until they are destroyed.
pub fn destroy_event_channel(cm: &mut Cm, channel: *mut rdma_event_channel) -> Result {
    cm.leave_channel(cm.channels.id(channel)?);
    Ok(())
}

pub fn migrate_id(cm: &mut Cm, handle: *mut rdma_cm_id, channel: *mut rdma_event_channel) -> Result {
    let (id, to) = (cm.ids.id(handle)?, cm.channels.optional_id(channel)?);
    ensure!(to.is_some() || !cm.ids[id].synchronous, EINVAL, "the id is synchronous already");
    cm.ack_held_event(id);
    wait_for_acks(cm.ids[id].unacknowledged, "rdma_ack_cm_event")?;
    let mut moving = vec![id];
    if cm.ids[id].state == State::Listening {
        moving.extend(cm.ids.select(|it| it.listener == Some(id)));
    }
    let channel = to.map_or_else(|| cm.new_channel(), Ok)?;
    cm.rehome(&moving, channel);
    cm.ids[id].synchronous = to.is_none();
    Ok(())
}

pub fn event_channel_fd(cm: &mut Cm, channel: *mut rdma_event_channel) -> Result<RawFd> {
    Ok(cm.channels.find(channel)?.queue.fd())
}

pub fn take_cm_event(cm: &mut Cm, channel: *mut rdma_event_channel) -> Result<Option<*mut rdma_cm_event>> {
    cm.delivered.next_id()?;
    let Some(mut event) = cm.channels.find(channel)?.queue.pop() else { return Ok(None) };
    let listener = cm.ids[event.id].listener.take();
    if let Some(listener) = listener {
        adopt(cm, event.id, listener).inspect_err(|_| remove_id(cm, event.id))?;
    }
    move_managed_qp(cm, &mut event);
    let mut raw = Owned::new(RawEvent { event: zeroed(), private_data: [0; MAX_PRIVATE_DATA] });
    (raw.event.event, raw.event.status) = (event.kind, event.status);
    raw.event.id = cm.ids[event.id].raw.as_ptr();
    raw.event.listen_id = listener.map_or(std::ptr::null_mut(), |listener| cm.ids[listener].raw.as_ptr());
    if let Some(message) = &event.message {
        describe(cm, &mut raw, event.id, message);
    }
    let owner = listener.unwrap_or(event.id);
    cm.ids[owner].unacknowledged += 1;
    cm.delivered.insert(raw.as_ptr().cast(), Delivered { _raw: raw, owner }).map(Some)
}

/// A request's id takes after its listener as that is when the program learns of the request.
fn adopt(cm: &mut Cm, id: Id, listener: Id) -> Result {
    cm.ids[id].raw.context = cm.ids[listener].raw.context;
    if cm.ids[listener].synchronous {
        let own = cm.new_channel()?;
        cm.rehome(&[id], own);
        cm.ids[id].synchronous = true;
    }
    Ok(())
}

/// librdmacm moves the queue pair of `rdma_create_qp` while it hands over these events.
fn move_managed_qp(cm: &mut Cm, event: &mut Event) {
    let Ok(qp) = cm.verbs.qps.id(cm.ids[event.id].raw.qp) else { return };
    if event.kind == RDMA_CM_EVENT_CONNECT_RESPONSE {
        event.kind = RDMA_CM_EVENT_ESTABLISHED;
        match connect_qp(cm, event.id, qp) {
            Ok(()) => confirm(cm, event.id),
            Err(error) => {
                explain!("the QP could not be connected: {}", error.why());
                (event.kind, event.status) = (RDMA_CM_EVENT_CONNECT_ERROR, -error.errno());
            }
        }
    }
    if matches!(event.kind, RDMA_CM_EVENT_REJECTED | RDMA_CM_EVENT_CONNECT_ERROR) {
        stop_qp(cm, event.id);
    }
}

fn describe(cm: &Cm, raw: &mut RawEvent, id: Id, message: &Message) {
    let (id, terms) = (&cm.ids[id], &message.terms);
    raw.private_data = message.private_data;
    let private_data_len = message.private_len;
    let private_data =
        if private_data_len == 0 { std::ptr::null() } else { raw.private_data.as_ptr().cast() };
    if id.is_datagram() {
        let ah_attr = cm.verbs.devices[usize::from(id.device.unwrap_or(0))].path_to(terms.device);
        raw.event.param.ud =
            rdma_ud_param { private_data, private_data_len, ah_attr, qp_num: terms.qp_num, qkey: UDP_QKEY };
    } else {
        // Each end is told what it needs itself, which is the other's request turned around.
        raw.event.param.conn = rdma_conn_param {
            private_data,
            private_data_len,
            responder_resources: terms.initiator_depth,
            initiator_depth: terms.responder_resources,
            flow_control: terms.flow_control,
            retry_count: terms.retry_count,
            rnr_retry_count: terms.rnr_retry_count,
            srq: terms.srq,
            qp_num: terms.qp_num,
        };
    }
}

/// The channel on which a synchronous id's last call is to be waited for, if there is a wait.
pub fn pending_event(cm: &mut Cm, handle: *mut rdma_cm_id) -> Result<Option<*mut rdma_event_channel>> {
    let id = cm.ids.id(handle)?;
    if !cm.ids[id].synchronous {
        return Ok(None);
    }
    cm.ack_held_event(id);
    let id = &cm.ids[id];
    let more_to_come = matches!(id.state, State::Listening | State::Connecting | State::Accepted);
    Ok((more_to_come || !cm.channels[id.channel].queue.is_empty()).then_some(id.raw.channel))
}
