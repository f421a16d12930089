//! The calls that make and end a connection.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::*;
use zerocopy::IntoBytes;

use super::address::port_name;
use super::message::{self, BY_CONSUMER, MAX_PRIVATE_DATA, Message, NO_LISTENER, Terms};
use super::{CmId, State};
use crate::abi::Parameters;
use crate::device::Device;
use crate::engine::{Engine, Timer};
use crate::error::{Result, ensure, error};
use crate::fabric::wire::{Head, QPN_MASK, kind};
use crate::fabric::{LOOPBACK, LinkId};
use crate::report::is_drop_in;
use crate::verbs::table::Id;

/// In a depth, asks for as much as there is.
const AS_DEEP_AS_POSSIBLE: u8 = 0xff;

/// A server that is already connected may be about to listen on the same port again. perftest's client
/// counts on resolving an address taking longer than that, which here it does not.
const REDIALS: u32 = 400;
const REDIAL_DELAY: Duration = Duration::from_millis(5);

impl Engine {
    pub(super) fn device_of_id(&self, id: Id) -> &Device {
        &self.nic.devices[usize::from(self.cm.ids[id].device.unwrap_or(0))]
    }

    pub(super) fn post(&mut self, link: LinkId, message: &Message) {
        self.nic.send_notice(link, Head { kind: kind::CM, ..Head::default() }, message.as_bytes());
        // A program that waits for the connection manager does not poll, whatever it did just before.
        self.nic.fabric.links[link].ring();
    }

    /// Sends a message to the other end, if there is one that can be reached.
    fn tell(&mut self, id: Id, message: Message) {
        if let (Some((link, to)), false) = (self.cm.ids[id].peer, self.device_of_id(id).cut_off) {
            self.post(link, &Message { to, from: self.cm.ids[id].token, ..message });
        }
    }

    /// Puts private data in a message. InfiniBand's have a fixed room for it, and pad what is given.
    pub(super) fn with_private_data(&self, id: Id, mut message: Message, data: &[u8]) -> Result<Message> {
        let iwarp = self.device_of_id(id).is_iwarp();
        let room = match (message.kind, self.cm.ids[id].is_datagram()) {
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
    fn terms(&self, id: Id, parameters: Option<&rdma_conn_param>, wanted: (u8, u8)) -> Result<Terms> {
        let (device, id) = (self.device_of_id(id), &self.cm.ids[id]);
        let managed = self.qps.id(id.raw.qp).ok().map(|qp| &self.qps[qp].raw.qp_base);
        let (qp_num, srq) = (managed.map(|qp| (qp.qp_num, u8::from(!qp.srq.is_null()))))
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

    pub fn connect(&mut self, id: *mut rdma_cm_id, parameters: Parameters<'_>) -> Result {
        let id = self.cm.ids.id(id)?;
        self.cm.ids[id].expect(&[State::RouteResolved], "must follow rdma_resolve_route")?;
        let terms = self.terms(id, parameters.given, (u8::MAX, u8::MAX))?;
        let CmId { local: Some(from), remote: Some(to), ref raw, options, .. } = self.cm.ids[id] else {
            unreachable!("resolved")
        };
        let request = Message {
            terms,
            source: from.into(),
            destination: to.into(),
            port_space: raw.ps,
            qp_type: raw.qp_type as u8,
            tos: options.tos,
            ..self.with_private_data(id, Message::new(message::REQUEST), parameters.private_data)?
        };
        self.cm.ids[id].ours = terms;
        let connected_there = |other: &CmId| other.state == State::Established && other.remote == Some(to);
        let patient = is_drop_in() && self.cm.ids.any(connected_there);
        self.dial(id, request, if patient { REDIALS } else { 0 })
    }

    fn dial(&mut self, id: Id, request: Message, redials: u32) -> Result {
        let to = SocketAddr::from(request.destination);
        let name = port_name(request.port_space, to.ip(), to.port());
        let own = self.cm.listeners.contains_key(&name);
        let link = if own { Some(LOOPBACK) } else { self.nic.fabric.link_to_name(&name)? };
        self.release_ports(id);
        let connecting = &mut self.cm.ids[id];
        (connecting.state, connecting.peer) = (State::Connecting, link.map(|link| (link, 0)));
        match link {
            _ if self.device_of_id(id).cut_off => self.step(id, &Message::new(message::TIMED_OUT)),
            Some(_) => self.tell(id, request),
            None if redials == 0 => self.step(id, &Message::rejection(NO_LISTENER)),
            None => {
                self.cm.ids[id].unsent = Some((Box::new(request), redials - 1));
                self.nic.set_timer(Instant::now() + REDIAL_DELAY, Timer::Redial(id));
            }
        }
        Ok(())
    }

    pub fn redial(&mut self, id: Id) {
        if let Some((request, redials)) = self.cm.ids.get_mut(id).and_then(|id| id.unsent.take())
            && self.dial(id, *request, redials).is_err()
        {
            self.step(id, &Message::new(message::TIMED_OUT));
        }
    }

    pub fn accept(&mut self, id: *mut rdma_cm_id, parameters: Parameters<'_>) -> Result {
        let id = self.cm.ids.id(id)?;
        self.cm.ids[id].expect(&[State::Asked], "needs the id of a request that is still open")?;
        let theirs = self.cm.ids[id].theirs;
        let terms = self.terms(id, parameters.given, (theirs.initiator_depth, theirs.responder_resources))?;
        let terms = Terms { psn: self.cm.ids[id].ours.psn, retry_count: theirs.retry_count, ..terms };
        let reply = Message {
            terms,
            ..self.with_private_data(id, Message::new(message::REPLY), parameters.private_data)?
        };
        self.cm.ids[id].ours = terms;
        if self.cm.ids[id].is_datagram() {
            self.tell(id, reply);
            self.cm.ids[id].state = State::Disconnected;
            return Ok(());
        }
        if self.device_of_id(id).is_iwarp() {
            let qp = self.qp_by_number(terms.qp_num)?;
            self.connect_qp(id, qp)?;
            self.qps[qp].sq.mute = true;
        } else if let Ok(qp) = self.qps.id(self.cm.ids[id].raw.qp) {
            self.connect_qp(id, qp)?;
        }
        self.cm.ids[id].state = State::Accepted;
        self.tell(id, reply);
        Ok(())
    }

    pub fn reject(&mut self, id: *mut rdma_cm_id, private_data: &[u8]) -> Result {
        let id = self.cm.ids.id(id)?;
        self.cm.ids[id]
            .expect(&[State::Asked, State::Answered], "needs the id of a request that is still open")?;
        let rejection = self.with_private_data(id, Message::rejection(BY_CONSUMER), private_data)?;
        self.tell(id, rejection);
        self.cm.ids[id].state = State::Failed;
        Ok(())
    }

    pub fn establish(&mut self, id: *mut rdma_cm_id) -> Result {
        let id = self.cm.ids.id(id)?;
        ensure!(
            self.cm.ids[id].raw.qp.is_null(),
            EINVAL,
            "this call is for ids that have no QP of rdma_create_qp"
        );
        self.cm.ids[id].expect(&[State::Answered], "must follow RDMA_CM_EVENT_CONNECT_RESPONSE")?;
        self.confirm(id);
        Ok(())
    }

    /// The connector's queue pair is ready.
    pub(super) fn confirm(&mut self, id: Id) {
        if self.cm.ids[id].state == State::Answered {
            self.cm.ids[id].state = State::Established;
            self.tell(id, Message::new(message::READY));
        }
    }

    /// Data that arrives before the connector's confirmation proves as much.
    pub fn notify(&mut self, id: *mut rdma_cm_id, event: u32) -> Result {
        let id = self.cm.ids.id(id)?;
        ensure!(
            event == ibv_event_type::IBV_EVENT_COMM_EST as u32,
            EINVAL,
            "only IBV_EVENT_COMM_EST can be passed on"
        );
        ensure!(
            self.cm.ids[id].state != State::Established,
            EISCONN,
            "the connection is established already"
        );
        self.cm.ids[id].expect(&[State::Accepted], "must follow rdma_accept")?;
        self.step(id, &Message::new(message::READY));
        Ok(())
    }

    pub fn disconnect(&mut self, id: *mut rdma_cm_id) -> Result {
        use State::*;
        let id = self.cm.ids.id(id)?;
        let allowed = [Connecting, Answered, Asked, Accepted, Established, Disconnected, Failed];
        self.cm.ids[id].expect(&allowed, "needs a connection")?;
        self.stop_qp(id);
        if matches!(self.cm.ids[id].state, Accepted | Established) {
            self.tell(id, Message::new(message::DISCONNECT));
            self.cm.report(id, Disconnected, RDMA_CM_EVENT_DISCONNECTED, 0, None);
        }
        Ok(())
    }

    /// What the other end hears when an id is destroyed.
    pub(super) fn hang_up(&mut self, id: Id) {
        match self.cm.ids[id].state {
            State::Established => self.tell(id, Message::new(message::DISCONNECT)),
            State::Connecting | State::Answered | State::Asked | State::Accepted => {
                let rejection = self.with_private_data(id, Message::rejection(BY_CONSUMER), &[]);
                self.tell(id, rejection.expect("no data always fits"));
            }
            _ => {}
        }
    }
}
