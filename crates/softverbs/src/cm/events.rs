//! Event channels, and the events that the program gets from them.

use std::os::fd::RawFd;

use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::*;

use super::endpoint::UDP_QKEY;
use super::message::{MAX_PRIVATE_DATA, Message};
use super::{Cm, State};
use crate::engine::Engine;
use crate::error::{Result, ensure, wait_for_acks};
use crate::report::explain;
use crate::verbs::events::EventQueue;
use crate::verbs::owned::{Owned, zeroed};
use crate::verbs::table::Id;

pub struct CmChannel {
    pub raw: Owned<rdma_event_channel>,
    pub queue: EventQueue<Event>,
    /// The ids on the channel, and the program if it made the channel and has not destroyed it.
    pub users: u32,
}

pub struct Event {
    pub id: Id,
    kind: rdma_cm_event_type::Type,
    status: i32,
    message: Option<Box<Message>>,
}

#[repr(C)]
struct RawEvent {
    event: rdma_cm_event,
    private_data: [u8; MAX_PRIVATE_DATA],
}

/// An event that the program has not acknowledged. A request counts against its listener.
pub struct Delivered {
    _raw: Owned<RawEvent>,
    owner: Id,
}

impl Cm {
    pub(super) fn new_channel(&mut self) -> Result<Id> {
        let (id, queue) = (self.channels.next_id()?, EventQueue::new()?);
        let raw = Owned::new(rdma_event_channel { fd: queue.fd() });
        self.channels.insert(raw.as_ptr(), CmChannel { raw, queue, users: 0 })?;
        Ok(id)
    }

    pub(super) fn leave_channel(&mut self, channel: Id) {
        self.channels[channel].users -= 1;
        if self.channels[channel].users == 0 {
            self.channels.remove(channel);
        }
    }

    /// Moves an id to a state, and queues the event that tells of it.
    pub(super) fn report(
        &mut self,
        id: Id,
        state: State,
        kind: rdma_cm_event_type::Type,
        status: i32,
        message: Option<&Message>,
    ) {
        self.ids[id].state = state;
        let event = Event { id, kind, status, message: message.cloned().map(Box::new) };
        self.channels[self.ids[id].channel].queue.push(event);
    }

    /// Moves ids and their queued events to a channel.
    fn rehome(&mut self, ids: &[Id], to: Id) {
        for &id in ids {
            self.channels[to].users += 1;
            self.ids[id].raw.channel = self.channels[to].raw.as_ptr();
            let from = std::mem::replace(&mut self.ids[id].channel, to);
            let events = self.channels[from].queue.withdraw(|event| event.id == id);
            events.into_iter().for_each(|event| self.channels[to].queue.push(event));
            self.leave_channel(from);
        }
    }
}

impl Engine {
    pub fn create_event_channel(&mut self) -> Result<*mut rdma_event_channel> {
        let id = self.cm.new_channel()?;
        self.cm.channels[id].users = 1;
        Ok(self.cm.channels[id].raw.as_ptr())
    }

    /// A channel that still has ids lasts until they are destroyed.
    pub fn destroy_event_channel(&mut self, channel: *mut rdma_event_channel) -> Result {
        self.cm.leave_channel(self.cm.channels.id(channel)?);
        Ok(())
    }

    pub fn migrate_id(&mut self, handle: *mut rdma_cm_id, channel: *mut rdma_event_channel) -> Result {
        let (id, to) = (self.cm.ids.id(handle)?, self.cm.channels.optional_id(channel)?);
        ensure!(to.is_some() || !self.cm.ids[id].synchronous, EINVAL, "the id is synchronous already");
        self.ack_held_event(id);
        wait_for_acks(self.cm.ids[id].unacknowledged, "rdma_ack_cm_event")?;
        let mut moving = vec![id];
        if self.cm.ids[id].state == State::Listening {
            moving.extend(self.cm.ids.select(|it| it.listener == Some(id)));
        }
        let channel = to.map_or_else(|| self.cm.new_channel(), Ok)?;
        self.cm.rehome(&moving, channel);
        self.cm.ids[id].synchronous = to.is_none();
        Ok(())
    }

    pub fn event_channel_fd(&mut self, channel: *mut rdma_event_channel) -> Result<RawFd> {
        Ok(self.cm.channels.find(channel)?.queue.fd())
    }

    pub fn take_cm_event(&mut self, channel: *mut rdma_event_channel) -> Result<Option<*mut rdma_cm_event>> {
        self.cm.delivered.next_id()?;
        let Some(mut event) = self.cm.channels.find(channel)?.queue.pop() else { return Ok(None) };
        let listener = self.cm.ids[event.id].listener.take();
        if let Some(listener) = listener {
            self.adopt(event.id, listener).inspect_err(|_| self.remove_id(event.id))?;
        }
        self.move_managed_qp(&mut event);
        let mut raw = Owned::new(RawEvent { event: zeroed(), private_data: [0; MAX_PRIVATE_DATA] });
        (raw.event.event, raw.event.status) = (event.kind, event.status);
        raw.event.id = self.cm.ids[event.id].raw.as_ptr();
        raw.event.listen_id =
            listener.map_or(std::ptr::null_mut(), |listener| self.cm.ids[listener].raw.as_ptr());
        if let Some(message) = &event.message {
            self.describe(&mut raw, event.id, message);
        }
        let owner = listener.unwrap_or(event.id);
        self.cm.ids[owner].unacknowledged += 1;
        self.cm.delivered.insert(raw.as_ptr().cast(), Delivered { _raw: raw, owner }).map(Some)
    }

    /// A request's id takes after its listener as that is when the program learns of the request.
    fn adopt(&mut self, id: Id, listener: Id) -> Result {
        self.cm.ids[id].raw.context = self.cm.ids[listener].raw.context;
        if self.cm.ids[listener].synchronous {
            let own = self.cm.new_channel()?;
            self.cm.rehome(&[id], own);
            self.cm.ids[id].synchronous = true;
        }
        Ok(())
    }

    /// librdmacm moves the queue pair of `rdma_create_qp` while it hands over these events.
    fn move_managed_qp(&mut self, event: &mut Event) {
        let Ok(qp) = self.qps.id(self.cm.ids[event.id].raw.qp) else { return };
        if event.kind == RDMA_CM_EVENT_CONNECT_RESPONSE {
            event.kind = RDMA_CM_EVENT_ESTABLISHED;
            match self.connect_qp(event.id, qp) {
                Ok(()) => self.confirm(event.id),
                Err(error) => {
                    explain!("the QP could not be connected: {}", error.why());
                    (event.kind, event.status) = (RDMA_CM_EVENT_CONNECT_ERROR, -error.errno());
                }
            }
        }
        if matches!(event.kind, RDMA_CM_EVENT_REJECTED | RDMA_CM_EVENT_CONNECT_ERROR) {
            self.stop_qp(event.id);
        }
    }

    fn describe(&self, raw: &mut RawEvent, id: Id, message: &Message) {
        let (id, terms) = (&self.cm.ids[id], &message.terms);
        raw.private_data = message.private_data;
        let private_data_len = message.private_len;
        let private_data =
            if private_data_len == 0 { std::ptr::null() } else { raw.private_data.as_ptr().cast() };
        if id.is_datagram() {
            let ah_attr = self.nic.devices[usize::from(id.device.unwrap_or(0))].path_to(terms.device);
            raw.event.param.ud = rdma_ud_param {
                private_data,
                private_data_len,
                ah_attr,
                qp_num: terms.qp_num,
                qkey: UDP_QKEY,
            };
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

    pub fn ack_cm_event(&mut self, event: *mut rdma_cm_event) -> Result {
        let delivered = self.cm.delivered.remove(self.cm.delivered.id(event)?);
        self.cm.ids[delivered.owner].unacknowledged -= 1;
        Ok(())
    }

    /// Acknowledges the event that a synchronous id keeps from its last call.
    pub(super) fn ack_held_event(&mut self, id: Id) {
        let event = std::mem::replace(&mut self.cm.ids[id].raw.event, std::ptr::null_mut());
        if !event.is_null() {
            // The program may have acknowledged it itself.
            let _ = self.ack_cm_event(event);
        }
    }

    /// The channel on which a synchronous id's last call is to be waited for, if there is a wait.
    pub fn pending_event(&mut self, handle: *mut rdma_cm_id) -> Result<Option<*mut rdma_event_channel>> {
        let id = self.cm.ids.id(handle)?;
        if !self.cm.ids[id].synchronous {
            return Ok(None);
        }
        self.ack_held_event(id);
        let id = &self.cm.ids[id];
        let more_to_come = matches!(id.state, State::Listening | State::Connecting | State::Accepted);
        Ok((more_to_come || !self.cm.channels[id.channel].queue.is_empty()).then_some(id.raw.channel))
    }
}
