//! What a message from the other end, or its death, does to an id.

use std::net::SocketAddr;

use rdma_sys::ibv_qp_type::*;
use rdma_sys::rdma_cm_event_type::*;

use super::State;
use super::address::port_name;
use super::message::{self, BY_CONSUMER, Message, NO_LISTENER};
use crate::device::device_at;
use crate::engine::Engine;
use crate::fabric::LinkId;
use crate::fabric::wire::QPN_MASK;
use crate::report::explain;
use crate::settings::MAX_DEVICES;
use crate::shm::Span;
use crate::verbs::table::Id;

impl Engine {
    #[cold]
    pub fn on_cm_message(&mut self, link: LinkId, payload: Span<'_>) {
        let Some(mut message) = payload.get(0, size_of::<Message>()).map(Span::read::<Message>) else {
            return;
        };
        message.terms.device %= MAX_DEVICES as u8;
        if message.kind == message::REQUEST {
            if let Err(refusal) = self.on_connect_request(link, &message) {
                self.post(link, &Message { to: message.from, ..*refusal });
            }
            return;
        }
        let found = match message.to {
            // The connector gave up before it heard from this end.
            0 => self.cm.ids.select(|id| id.peer == Some((link, message.from))).pop(),
            token => self.cm.ids.get(token as Id).filter(|id| id.token == token).map(|_| token as Id),
        };
        let Some(id) = found.filter(|&id| self.cm.ids[id].peer.is_some_and(|peer| peer.0 == link)) else {
            return;
        };
        if !self.device_of_id(id).cut_off {
            self.cm.ids[id].peer = Some((link, message.from));
            self.step(id, &message);
        }
    }

    fn on_connect_request(&mut self, link: LinkId, request: &Message) -> Result<(), Box<Message>> {
        let to = SocketAddr::from(request.destination);
        let serves = |bound: SocketAddr| {
            let ip = bound.ip().to_canonical();
            // The kernel takes a loopback address for a wildcard here. iWARP listens by TCP's rules.
            let is_loopback = ip.is_loopback() && device_at(ip).is_none() && !self.nic.devices[0].is_iwarp();
            ip.is_unspecified() || is_loopback || ip == to.ip().to_canonical()
        };
        let listener = self.cm.listeners.get(&port_name(request.port_space, to.ip(), to.port())).copied();
        let listener = listener.filter(|&id| self.cm.ids[id].local.is_some_and(serves));
        let listener = listener.ok_or_else(|| Message::rejection(NO_LISTENER))?;
        let (channel, options) = (self.cm.ids[listener].channel, self.cm.ids[listener].options);
        let qp_type = match request.qp_type.into() {
            IBV_QPT_XRC_SEND => IBV_QPT_XRC_RECV,
            IBV_QPT_XRC_RECV => IBV_QPT_XRC_SEND,
            same => same,
        };
        let refused = || Message::rejection(BY_CONSUMER);
        if qp_type != self.cm.ids[listener].raw.qp_type {
            explain!("a request for {to} is rejected: its QP type does not match the listener's");
            return Err(refused().into());
        }
        let device = self.cm.ids[listener].device.or_else(|| self.device_for(to.ip()));
        let device = device.filter(|&device| !self.nic.devices[usize::from(device)].cut_off);
        let device = device.ok_or_else(|| Message::new(message::TIMED_OUT))?;
        self.shared(device).map_err(|_| refused())?;
        let id = self.new_id(Some(channel), request.port_space, qp_type).map_err(|_| refused())?;
        self.attach(id, device).map_err(|_| refused())?;
        let new = &mut self.cm.ids[id];
        (new.local, new.remote) = (Some(to), Some(request.source.into()));
        (new.listener, new.peer, new.theirs) = (Some(listener), Some((link, request.from)), request.terms);
        new.options = super::Options { tos: request.tos, ..options };
        // An external queue pair is connected before `rdma_accept` has its say.
        let limit = self.nic.devices[usize::from(device)].limits.read_depth;
        new.ours.responder_resources = request.terms.initiator_depth.min(limit);
        new.ours.initiator_depth = request.terms.responder_resources.min(limit);
        new.ours.retry_count = request.terms.retry_count;
        new.ours.psn = request.terms.psn.rotate_left(5) & QPN_MASK;
        self.publish_path(id);
        self.cm.report(id, State::Asked, RDMA_CM_EVENT_CONNECT_REQUEST, 0, Some(request));
        Ok(())
    }

    /// Takes an id's next step, for anything but a request.
    pub(super) fn step(&mut self, id: Id, message: &Message) {
        use State::*;
        let (iwarp, datagram) = (self.device_of_id(id).is_iwarp(), self.cm.ids[id].is_datagram());
        match (message.kind, self.cm.ids[id].state) {
            (message::REPLY, Connecting) => self.on_reply(id, message),
            (message::READY, Accepted) => self.cm.report(id, Established, RDMA_CM_EVENT_ESTABLISHED, 0, None),
            (message::TIMED_OUT, Connecting) => {
                explain!("RDMA_CM_EVENT_UNREACHABLE: a port is down or silent, or has no such address");
                self.cm.report(id, Failed, RDMA_CM_EVENT_UNREACHABLE, -libc::ETIMEDOUT, None);
            }
            (message::REJECT, Connecting | Answered | Asked | Accepted) => {
                let nobody = message.reason == NO_LISTENER;
                if let (true, Some(to)) = (nobody, self.cm.ids[id].remote) {
                    explain!("nothing on this fabric listens on {to}");
                }
                let (event, status) = match (datagram, iwarp) {
                    // The service ID resolution protocol has statuses of its own.
                    (true, _) => (RDMA_CM_EVENT_UNREACHABLE, if nobody { 1 } else { 2 }),
                    (_, true) => (RDMA_CM_EVENT_REJECTED, -libc::ECONNREFUSED),
                    _ => (RDMA_CM_EVENT_REJECTED, message.reason.into()),
                };
                self.cm.report(id, Failed, event, status, Some(message));
            }
            (message::DISCONNECT, Answered | Accepted | Established) | (message::REJECT, Established) => {
                if let (true, Ok(qp)) = (iwarp, self.qp_by_number(self.cm.ids[id].ours.qp_num)) {
                    self.qps[qp].enter_error(&mut self.nic);
                }
                self.cm.report(id, Disconnected, RDMA_CM_EVENT_DISCONNECTED, 0, None);
            }
            _ => {}
        }
    }

    fn on_reply(&mut self, id: Id, reply: &Message) {
        let (connector, theirs) = (&mut self.cm.ids[id], reply.terms);
        connector.theirs = theirs;
        let limit = self.nic.devices[usize::from(connector.ours.device)].limits.read_depth;
        connector.ours.responder_resources = theirs.initiator_depth.min(limit);
        connector.ours.initiator_depth = theirs.responder_resources.min(limit);
        self.publish_addresses(id);
        if self.cm.ids[id].is_datagram() {
            return self.cm.report(id, State::Disconnected, RDMA_CM_EVENT_ESTABLISHED, 0, Some(reply));
        }
        if !self.device_of_id(id).is_iwarp() {
            return self.cm.report(id, State::Answered, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, Some(reply));
        }
        // iWARP's connection manager moves the queue pair itself, whoever made it.
        self.cm.ids[id].state = State::Answered;
        match self.qp_by_number(self.cm.ids[id].ours.qp_num).and_then(|qp| self.connect_qp(id, qp)) {
            Ok(()) => {
                self.confirm(id);
                self.cm.report(id, State::Established, RDMA_CM_EVENT_ESTABLISHED, 0, Some(reply));
            }
            Err(error) => {
                self.cm.report(id, State::Answered, RDMA_CM_EVENT_CONNECT_ERROR, -error.errno(), None)
            }
        }
    }

    /// The kernel destroys a dead process's ids, and each other end hears of that.
    pub fn lose_cm_peers(&mut self, link: LinkId) {
        let reason = if self.nic.fabric.links[link].has_greeted() { BY_CONSUMER } else { NO_LISTENER };
        for id in self.cm.ids.select(|id| id.peer.is_some_and(|peer| peer.0 == link)) {
            self.cm.ids[id].peer = None;
            if !self.device_of_id(id).cut_off {
                self.step(id, &Message::rejection(reason));
            }
        }
    }
}
