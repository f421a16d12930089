//! What takes an id from one state of its connection to the next.

use std::time::{Duration, Instant};

use rdma_sys::rdma_cm_event_type::*;

use super::address::publish_addresses;
use super::id::State;
use super::manager::Cm;
use super::message::{self, Message, NO_LISTENER, NO_RESOURCES, OTHER_VERSION};
use super::qp_moves::connect_qp;
use crate::report::explain;
use crate::timers::Timer;
use crate::verbs::table::Id;

/// On a real fabric, resolving an address and a route takes long enough for a server that is about to listen, and
/// programs count on that. Here they take no time, so a request looks for its listener for this long instead.
const RESOLVING_TIME: Duration = Duration::from_millis(200);

/// The connector's queue pair is ready.
pub fn confirm(cm: &mut Cm, id: Id) {
    if cm.ids[id].state == State::Answered {
        cm.ids[id].state = State::Established;
        cm.tell(id, Message::new(message::READY));
    }
}

/// Takes an id's next step, for anything but a request.
pub fn step(cm: &mut Cm, id: Id, message: &Message) {
    use State::*;
    let (iwarp, datagram) = (cm.device_of_id(id).is_iwarp(), cm.ids[id].is_datagram());
    match (message.kind, cm.ids[id].state) {
        (message::REPLY, Connecting) => on_reply(cm, id, message),
        (message::READY, Accepted) => cm.report(id, Established, RDMA_CM_EVENT_ESTABLISHED, 0, None),
        (message::TIMED_OUT, Connecting) => {
            explain!("RDMA_CM_EVENT_UNREACHABLE: a port is down or silent, or has no such address");
            cm.report(id, Failed, RDMA_CM_EVENT_UNREACHABLE, -libc::ETIMEDOUT, None);
        }
        (message::REJECT, Connecting)
            if message.reason == NO_LISTENER
                && let Some(waited) = cm.ids[id].request.as_ref().map(|request| request.1.elapsed())
                && waited < RESOLVING_TIME =>
        {
            cm.ids[id].peer = None;
            cm.verbs.host.timers.set(Timer::Redial(id), Instant::now() + waited / 4);
        }
        (message::REJECT, Connecting | Answered | Asked | Accepted) => {
            let nobody = message.reason == NO_LISTENER;
            if let (true, Some(to)) = (nobody, cm.ids[id].remote) {
                explain!("nothing on this fabric listens on {to}");
            }
            let (event, status) = match (datagram, iwarp) {
                // The service ID resolution protocol has statuses of its own.
                (true, _) => (RDMA_CM_EVENT_UNREACHABLE, if nobody { 1 } else { 2 }),
                (_, true) if message.reason == NO_RESOURCES => (RDMA_CM_EVENT_REJECTED, -libc::EMFILE),
                (_, true) if message.reason == OTHER_VERSION => (RDMA_CM_EVENT_REJECTED, -libc::EPROTO),
                (_, true) => (RDMA_CM_EVENT_REJECTED, -libc::ECONNREFUSED),
                _ => (RDMA_CM_EVENT_REJECTED, message.reason.into()),
            };
            cm.report(id, Failed, event, status, Some(message));
        }
        (message::DISCONNECT, Answered | Accepted | Established) | (message::REJECT, Established) => {
            if let Ok(qp) = cm.qp_by_number(cm.ids[id].ours.qp_num).map(|qp| &cm.verbs.qps[qp].qp) {
                // The message must not overtake the data that was sent before it.
                qp.catch_up();
                if iwarp {
                    qp.fail(None);
                }
            }
            cm.report(id, Disconnected, RDMA_CM_EVENT_DISCONNECTED, 0, None);
        }
        _ => {}
    }
}

fn on_reply(cm: &mut Cm, id: Id, reply: &Message) {
    let (connector, theirs) = (&mut cm.ids[id], reply.terms);
    connector.theirs = theirs;
    let limit = cm.verbs.devices[usize::from(connector.ours.device)].limits.read_depth;
    connector.ours.responder_resources = theirs.initiator_depth.min(limit);
    connector.ours.initiator_depth = theirs.responder_resources.min(limit);
    publish_addresses(cm, id);
    if cm.ids[id].is_datagram() {
        return cm.report(id, State::Disconnected, RDMA_CM_EVENT_ESTABLISHED, 0, Some(reply));
    }
    if !cm.device_of_id(id).is_iwarp() {
        return cm.report(id, State::Answered, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, Some(reply));
    }
    // iWARP's connection manager moves the queue pair itself, whoever made it.
    cm.ids[id].state = State::Answered;
    match cm.qp_by_number(cm.ids[id].ours.qp_num).and_then(|qp| connect_qp(cm, id, qp)) {
        Ok(()) => {
            confirm(cm, id);
            cm.report(id, State::Established, RDMA_CM_EVENT_ESTABLISHED, 0, Some(reply));
        }
        Err(error) => cm.report(id, State::Answered, RDMA_CM_EVENT_CONNECT_ERROR, -error.errno(), None),
    }
}
