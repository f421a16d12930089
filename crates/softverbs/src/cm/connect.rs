//! The calls that make and end a connection.

use std::net::SocketAddr;
use std::time::Instant;

use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::*;

use super::address::port_name;
use super::id::{CmId, State};
use super::manager::Cm;
use super::message::{self, BY_CONSUMER, MAX_PRIVATE_DATA, Message, NO_LISTENER, NO_RESOURCES, Terms};
use super::qp_moves::{connect_qp, stop_qp};
use super::steps::{confirm, step};
use crate::error::{Result, ensure, error};
use crate::numbers::QPN_MASK;
use crate::verbs::table::Id;

/// In a depth, asks for as much as there is.
const AS_DEEP_AS_POSSIBLE: u8 = 0xff;

/// The parameters of `rdma_connect` or `rdma_accept`.
pub struct Parameters<'a> {
    pub given: Option<&'a rdma_conn_param>,
    pub private_data: &'a [u8],
}

/// Puts private data in a message. InfiniBand's have a fixed room for it, and pad what is given.
pub fn with_private_data(cm: &Cm, id: Id, mut message: Message, data: &[u8]) -> Result<Message> {
    let iwarp = cm.device_of_id(id).is_iwarp();
    let room = match (message.kind, cm.ids[id].is_datagram()) {
        _ if iwarp => MAX_PRIVATE_DATA,
        (message::REQUEST, false) => 56,
        (message::REPLY, false) => 196,
        (_, false) => 148,
        (message::REQUEST, true) => 180,
        (_, true) => 136,
    };
    ensure!(
        data.len() <= room,
        EINVAL,
        "the private data has {} bytes, and this message holds {room}",
        data.len()
    );
    message.private_data[..data.len()].copy_from_slice(data);
    message.private_len = if iwarp { data.len() } else { room } as u8;
    Ok(message)
}

/// What this end brings. `wanted` has the responder resources and initiator depth to use by default.
fn terms(cm: &Cm, id: Id, parameters: Option<&rdma_conn_param>, wanted: (u8, u8)) -> Result<Terms> {
    let (device, id) = (cm.device_of_id(id), &cm.ids[id]);
    let managed = cm.verbs.qps.id(id.raw.qp).ok().map(|qp| &cm.verbs.qps[qp].qp.spec);
    let (qp_num, srq) = (managed.map(|qp| (qp.number, u8::from(qp.srq.is_some()))))
        .or(parameters.map(|given| (given.qp_num, given.srq)))
        .ok_or_else(|| error!(EINVAL, "an id without a QP needs conn_param"))?;
    let limit = device.limits.read_depth;
    let depth = |name: &str, given: Option<u8>, default: u8| {
        let depth = given.filter(|&depth| depth != AS_DEEP_AS_POSSIBLE).unwrap_or(default.min(limit));
        ensure!(
            depth <= limit || id.is_datagram(),
            EINVAL,
            "{name} is {depth}, and the device's limit is {limit}"
        );
        Ok(depth)
    };
    Ok(Terms {
        qp_num: qp_num & QPN_MASK,
        psn: (id.token as u32 ^ qp_num << 7).wrapping_mul(0x9e37_79b1) & QPN_MASK,
        responder_resources: depth(
            "responder_resources",
            parameters.map(|it| it.responder_resources),
            wanted.0,
        )?,
        initiator_depth: depth("initiator_depth", parameters.map(|it| it.initiator_depth), wanted.1)?,
        retry_count: parameters.map_or(7, |given| given.retry_count.min(7)),
        rnr_retry_count: parameters.map_or(7, |given| given.rnr_retry_count.min(7)),
        flow_control: parameters.map_or(0, |given| given.flow_control),
        srq,
        device: device.number,
        mtu: device.mtu() as u8,
    })
}

pub fn connect(cm: &mut Cm, id: *mut rdma_cm_id, parameters: Parameters<'_>) -> Result {
    let id = cm.ids.id(id)?;
    cm.ids[id].expect(&[State::RouteResolved], "must follow rdma_resolve_route")?;
    let terms = terms(cm, id, parameters.given, (u8::MAX, u8::MAX))?;
    let CmId { local: Some(from), remote: Some(to), ref raw, options, .. } = cm.ids[id] else {
        unreachable!("resolved")
    };
    let request = Message {
        terms,
        source: from.into(),
        destination: to.into(),
        port_space: raw.ps,
        qp_type: raw.qp_type as u8,
        tos: options.tos,
        ..with_private_data(cm, id, Message::new(message::REQUEST), parameters.private_data)?
    };
    cm.ids[id].ours = terms;
    cm.ids[id].request = Some((Box::new(request), Instant::now()));
    dial(cm, id)
}

fn dial(cm: &mut Cm, id: Id) -> Result {
    let Some((request, _)) = cm.ids[id].request.clone() else { return Ok(()) };
    let (to, fabric) = (SocketAddr::from(request.destination), &cm.verbs.host.node.fabric);
    let name = port_name(request.port_space, to.ip(), to.port());
    let link = if cm.listeners.contains_key(&name) {
        Some(fabric.loopback.lease(0))
    } else {
        fabric.link_to_name(&name)?
    };
    cm.release_ports(id);
    (cm.ids[id].state, cm.ids[id].peer) = (State::Connecting, link.map(|link| (link, 0)));
    match cm.ids[id].peer {
        _ if cm.device_of_id(id).is_cut_off() => step(cm, id, &Message::new(message::TIMED_OUT)),
        Some(_) => cm.tell(id, *request),
        None => step(cm, id, &Message::rejection(NO_LISTENER)),
    }
    Ok(())
}

/// Looks for a listener again, if the id still waits for one.
pub fn redial(cm: &mut Cm, id: Id) {
    if cm.ids.get(id).is_some_and(|id| id.state == State::Connecting && id.peer.is_none())
        && dial(cm, id).is_err()
    {
        step(cm, id, &Message::rejection(NO_RESOURCES));
    }
}

pub fn accept(cm: &mut Cm, id: *mut rdma_cm_id, parameters: Parameters<'_>) -> Result {
    let id = cm.ids.id(id)?;
    cm.ids[id].expect(&[State::Asked], "needs the id of a request that is still open")?;
    let theirs = cm.ids[id].theirs;
    let terms = terms(cm, id, parameters.given, (theirs.initiator_depth, theirs.responder_resources))?;
    let terms = Terms { psn: cm.ids[id].ours.psn, retry_count: theirs.retry_count, ..terms };
    let reply = Message {
        terms,
        ..with_private_data(cm, id, Message::new(message::REPLY), parameters.private_data)?
    };
    cm.ids[id].ours = terms;
    if cm.ids[id].is_datagram() {
        cm.tell(id, reply);
        cm.ids[id].state = State::Disconnected;
        return Ok(());
    }
    if cm.device_of_id(id).is_iwarp() {
        let qp = cm.qp_by_number(terms.qp_num)?;
        connect_qp(cm, id, qp)?;
        cm.verbs.qps[qp].qp.set_mute(true);
    } else if let Ok(qp) = cm.verbs.qps.id(cm.ids[id].raw.qp) {
        connect_qp(cm, id, qp)?;
    }
    cm.ids[id].state = State::Accepted;
    cm.tell(id, reply);
    Ok(())
}

pub fn reject(cm: &mut Cm, id: *mut rdma_cm_id, private_data: &[u8]) -> Result {
    let id = cm.ids.id(id)?;
    cm.ids[id].expect(&[State::Asked, State::Answered], "needs the id of a request that is still open")?;
    let rejection = with_private_data(cm, id, Message::rejection(BY_CONSUMER), private_data)?;
    cm.tell(id, rejection);
    cm.ids[id].state = State::Failed;
    Ok(())
}

pub fn establish(cm: &mut Cm, id: *mut rdma_cm_id) -> Result {
    let id = cm.ids.id(id)?;
    ensure!(cm.ids[id].raw.qp.is_null(), EINVAL, "this call is for ids that have no QP of rdma_create_qp");
    cm.ids[id].expect(&[State::Answered], "must follow RDMA_CM_EVENT_CONNECT_RESPONSE")?;
    confirm(cm, id);
    Ok(())
}

/// Data that arrives before the connector's confirmation proves as much.
pub fn notify(cm: &mut Cm, id: *mut rdma_cm_id, event: u32) -> Result {
    let id = cm.ids.id(id)?;
    ensure!(
        event == ibv_event_type::IBV_EVENT_COMM_EST as u32,
        EINVAL,
        "only IBV_EVENT_COMM_EST can be passed on"
    );
    ensure!(cm.ids[id].state != State::Established, EISCONN, "the connection is established already");
    cm.ids[id].expect(&[State::Accepted], "must follow rdma_accept")?;
    step(cm, id, &Message::new(message::READY));
    Ok(())
}

pub fn disconnect(cm: &mut Cm, id: *mut rdma_cm_id) -> Result {
    use State::*;
    let id = cm.ids.id(id)?;
    let allowed = [Connecting, Answered, Asked, Accepted, Established, Disconnected, Failed];
    cm.ids[id].expect(&allowed, "needs a connection")?;
    stop_qp(cm, id);
    if matches!(cm.ids[id].state, Accepted | Established) {
        cm.tell(id, Message::new(message::DISCONNECT));
        cm.report(id, Disconnected, RDMA_CM_EVENT_DISCONNECTED, 0, None);
    }
    Ok(())
}

/// What the other end hears when an id is destroyed.
pub fn hang_up(cm: &mut Cm, id: Id) {
    match cm.ids[id].state {
        State::Established => cm.tell(id, Message::new(message::DISCONNECT)),
        State::Connecting | State::Answered | State::Asked | State::Accepted => {
            let rejection = with_private_data(cm, id, Message::rejection(BY_CONSUMER), &[]);
            cm.tell(id, rejection.expect("no data always fits"));
        }
        _ => {}
    }
}
