//! What a message from another process, or its death, does to the ids.

use std::net::SocketAddr;
use std::sync::Arc;

use rdma_sys::ibv_qp_type::*;
use rdma_sys::rdma_cm_event_type::*;

use super::address::{port_name, publish_path};
use super::id::{Options, State};
use super::manager::Cm;
use super::message::{self, BY_CONSUMER, Message, NO_LISTENER, NO_RESOURCES, OTHER_VERSION};
use super::steps::step;
use crate::device::device_at;
use crate::numbers::QPN_MASK;
use crate::report::explain;
use crate::settings::MAX_DEVICES;
use crate::shm::link::{End, Link};
use crate::verbs::table::Id;

pub fn on_message(cm: &mut Cm, link: &Arc<Link>, mut message: Message) {
    message.terms.device %= MAX_DEVICES as u8;
    if message.kind == message::REQUEST {
        if let Err(refusal) = on_connect_request(cm, link, &message) {
            cm.post(link, Message { to: message.from, ..*refusal });
        }
        return;
    }
    let found = match message.to {
        // The connector gave up before it heard from this end.
        0 => cm.ids.select(|id| id.peer_behind(link) == Some(message.from)).pop(),
        token => cm.ids.get(token as Id).filter(|id| id.token == token).map(|_| token as Id),
    };
    if let Some(id) =
        found.filter(|&id| cm.ids[id].peer_behind(link).is_some() && !cm.device_of_id(id).is_cut_off())
    {
        cm.ids[id].peer.iter_mut().for_each(|peer| peer.1 = message.from);
        step(cm, id, &message);
    }
}

/// Delivers the messages that this process has sent to itself.
pub fn deliver_looped(cm: &mut Cm) {
    while let Some(message) = cm.looped.pop_front() {
        on_message(cm, &cm.verbs.host.node.fabric.loopback.clone(), message);
    }
}

fn on_connect_request(cm: &mut Cm, link: &Arc<Link>, request: &Message) -> Result<(), Box<Message>> {
    let to = SocketAddr::from(request.destination);
    let serves = |bound: SocketAddr| {
        let ip = bound.ip().to_canonical();
        // The kernel takes a loopback address for a wildcard here. iWARP listens by TCP's rules.
        let is_loopback = ip.is_loopback() && device_at(ip).is_none() && !cm.verbs.devices[0].is_iwarp();
        ip.is_unspecified() || is_loopback || ip == to.ip().to_canonical()
    };
    let listener = cm.listeners.get(&port_name(request.port_space, to.ip(), to.port())).copied();
    let listener = listener.filter(|&id| cm.ids[id].local.is_some_and(serves));
    let listener = listener.ok_or_else(|| Message::rejection(NO_LISTENER))?;
    let (channel, options) = (cm.ids[listener].channel, cm.ids[listener].options);
    let qp_type = match request.qp_type.into() {
        IBV_QPT_XRC_SEND => IBV_QPT_XRC_RECV,
        IBV_QPT_XRC_RECV => IBV_QPT_XRC_SEND,
        same => same,
    };
    let refused = || Message::rejection(BY_CONSUMER);
    if qp_type != cm.ids[listener].raw.qp_type {
        explain!("a request for {to} is rejected: its QP type does not match the listener's");
        return Err(refused().into());
    }
    let device = cm.ids[listener].device.or_else(|| cm.device_for(to.ip()));
    let device = device.filter(|&device| !cm.verbs.devices[usize::from(device)].is_cut_off());
    let device = device.ok_or_else(|| Message::new(message::TIMED_OUT))?;
    cm.shared(device).map_err(|_| refused())?;
    let id = cm.new_id(Some(channel), request.port_space, qp_type).map_err(|_| refused())?;
    cm.attach(id, device).map_err(|_| refused())?;
    let new = &mut cm.ids[id];
    (new.local, new.remote) = (Some(to), Some(request.source.into()));
    (new.listener, new.peer, new.theirs) =
        (Some(listener), Some((link.lease(0), request.from)), request.terms);
    new.options = Options { tos: request.tos, ..options };
    // An external queue pair is connected before `rdma_accept` has its say.
    let limit = cm.verbs.devices[usize::from(device)].limits.read_depth;
    new.ours.responder_resources = request.terms.initiator_depth.min(limit);
    new.ours.initiator_depth = request.terms.responder_resources.min(limit);
    new.ours.retry_count = request.terms.retry_count;
    new.ours.psn = request.terms.psn.rotate_left(5) & QPN_MASK;
    publish_path(cm, id);
    cm.report(id, State::Asked, RDMA_CM_EVENT_CONNECT_REQUEST, 0, Some(request));
    Ok(())
}

/// The kernel destroys a dead process's ids, and each other end hears of that.
pub fn on_link_end(cm: &mut Cm, link: &Arc<Link>, end: End) {
    for id in cm.ids.select(|id| id.peer_behind(link).is_some()) {
        cm.ids[id].hang_ups += u8::from(end == End::Unanswered);
        let reason = match end {
            End::Closed => BY_CONSUMER,
            End::OutOfDescriptors => NO_RESOURCES,
            End::OtherVersion => OTHER_VERSION,
            // Version 1 hangs up on any other, every time. A listener that is closing or dying does so twice at most.
            End::Unanswered if cm.ids[id].hang_ups > 3 => OTHER_VERSION,
            End::Unanswered => NO_LISTENER,
        };
        cm.ids[id].peer = None;
        if !cm.device_of_id(id).is_cut_off() {
            step(cm, id, &Message::rejection(reason));
        }
    }
}
