//! A process's ids and event channels, on top of its verbs objects.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;

use rdma_sys::rdma_port_space::*;
use rdma_sys::*;
use zerocopy::IntoBytes;

use super::id::{CmId, Options, State};
use super::message::{MAX_PRIVATE_DATA, Message, Terms};
use crate::device::{Device, MAX_OBJECTS, PORT, device_at};
use crate::error::{Result, ensure, error};
use crate::ffi::{Owned, zeroed};
use crate::numbers::index_of;
use crate::queue::events::EventQueue;
use crate::shm::link::{Link, kind};
use crate::verbs::context;
use crate::verbs::registry::Verbs;
use crate::verbs::table::{Id, Table};

/// Everything that a process's control calls work with.
pub struct Cm {
    pub verbs: Verbs,
    /// Messages to this process's own ids, which are delivered before the call that sent them returns.
    pub looped: VecDeque<Message>,
    pub ids: Table<CmId>,
    pub channels: Table<CmChannel>,
    pub delivered: Table<Delivered>,
    /// The listening ids, by the names of their ports on the fabric.
    pub listeners: HashMap<String, Id>,
    /// What the ids on one device share, by its number. Made on first use and then kept.
    pub shared: HashMap<u8, Shared>,
    /// Source ports that were not asked for are counted, not claimed, which would cost a descriptor each.
    pub next_port: u32,
}

// SAFETY: the raw pointers are handles, and pointers that the program gets back. None is tied to a thread.
unsafe impl Send for Cm {}

#[derive(Clone, Copy)]
pub struct Shared {
    pub context: *mut ibv_context,
    pub pd: *mut ibv_pd,
    pub xrcd: *mut ibv_xrcd,
}

pub struct CmChannel {
    pub raw: Owned<rdma_event_channel>,
    pub queue: EventQueue<Event>,
    /// The ids on the channel, and the program if it made the channel and has not destroyed it.
    pub users: u32,
}

pub struct Event {
    pub id: Id,
    pub kind: rdma_cm_event_type::Type,
    pub status: i32,
    pub message: Option<Box<Message>>,
}

#[repr(C)]
pub struct RawEvent {
    pub event: rdma_cm_event,
    pub private_data: [u8; MAX_PRIVATE_DATA],
}

/// An event that the program has not acknowledged. A request counts against its listener.
pub struct Delivered {
    pub _raw: Owned<RawEvent>,
    pub owner: Id,
}

impl Cm {
    pub fn new(verbs: Verbs) -> Self {
        Self {
            verbs,
            looped: VecDeque::new(),
            ids: Table::new("rdma_cm id", MAX_OBJECTS),
            channels: Table::new("rdma_cm channel", MAX_OBJECTS),
            delivered: Table::new("rdma_cm event", MAX_OBJECTS),
            listeners: HashMap::new(),
            shared: HashMap::new(),
            next_port: std::process::id().wrapping_mul(1021),
        }
    }

    pub fn shared(&mut self, device: u8) -> Result<Shared> {
        if let Some(&shared) = self.shared.get(&device) {
            return Ok(shared);
        }
        let handle = self.verbs.devices[usize::from(device)].raw();
        let context = context::open_device(&mut self.verbs, handle)?;
        self.verbs.contexts.find(context)?.is_shared = true;
        let shared =
            Shared { context, pd: context::alloc_pd(&mut self.verbs, context)?, xrcd: std::ptr::null_mut() };
        Ok(*self.shared.entry(device).or_insert(shared))
    }

    /// The device that has an address, or for one of the machine's own, the first that is up.
    pub fn device_for(&self, ip: IpAddr) -> Option<u8> {
        let mut up = self.verbs.devices.iter().filter(|device| !device.is_down()).map(|device| device.number);
        up.find(|&device| device_at(ip).is_none_or(|owner| owner == device))
    }

    pub fn device_of_id(&self, id: Id) -> &Device {
        &self.verbs.devices[usize::from(self.ids[id].device.unwrap_or(0))]
    }

    pub fn attach(&mut self, id: Id, device: u8) -> Result {
        let shared = self.shared(device)?;
        let id = &mut self.ids[id];
        id.device = Some(device);
        (id.raw.verbs, id.raw.pd, id.raw.port_num) = (shared.context, shared.pd, PORT);
        Ok(())
    }

    pub fn qp_by_number(&self, number: u32) -> Result<Id> {
        let qp = self.verbs.qps.get(index_of(number)).filter(|entry| entry.qp.spec.number == number);
        qp.map(|_| index_of(number)).ok_or_else(|| error!(EINVAL, "this process has no QP {number:#x}"))
    }

    pub fn new_id(
        &mut self,
        channel: Option<Id>,
        ps: rdma_port_space::Type,
        qp_type: ibv_qp_type::Type,
    ) -> Result<Id> {
        ensure!(
            matches!(ps, RDMA_PS_TCP | RDMA_PS_UDP | RDMA_PS_IB | RDMA_PS_IPOIB),
            EINVAL,
            "there is no port space {ps:#x}"
        );
        context::start(&mut self.verbs)?;
        let (id, synchronous) = (self.ids.next_id()?, channel.is_none());
        let channel = channel.map_or_else(|| self.new_channel(), Ok)?;
        let raw =
            Owned::new(rdma_cm_id { channel: self.channels[channel].raw.as_ptr(), ps, qp_type, ..zeroed() });
        self.channels[channel].users += 1;
        let token = u64::from(self.ids.generation(id)) << 32 | u64::from(id);
        let new = CmId {
            raw,
            token,
            state: State::Idle,
            channel,
            synchronous,
            unacknowledged: 0,
            listener: None,
            device: None,
            local: None,
            remote: None,
            ports: Vec::new(),
            peer: None,
            request: None,
            hang_ups: 0,
            ours: Terms::default(),
            theirs: Terms::default(),
            options: Options::default(),
            path: None,
            qp_template: None,
        };
        self.ids.insert(new.raw.as_ptr(), new)?;
        Ok(id)
    }

    pub fn release_ports(&mut self, id: Id) {
        for (name, claim) in std::mem::take(&mut self.ids[id].ports) {
            self.listeners.remove(&name);
            self.verbs.host.node.fabric.release(claim);
        }
    }

    pub fn new_channel(&mut self) -> Result<Id> {
        let (id, queue) = (self.channels.next_id()?, EventQueue::new()?);
        let raw = Owned::new(rdma_event_channel { fd: queue.fd() });
        self.channels.insert(raw.as_ptr(), CmChannel { raw, queue, users: 0 })?;
        Ok(id)
    }

    pub fn leave_channel(&mut self, channel: Id) {
        self.channels[channel].users -= 1;
        if self.channels[channel].users == 0 {
            self.channels.remove(channel);
        }
    }

    /// Moves an id to a state, and queues the event that tells of it.
    pub fn report(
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
    pub fn rehome(&mut self, ids: &[Id], to: Id) {
        for &id in ids {
            self.channels[to].users += 1;
            self.ids[id].raw.channel = self.channels[to].raw.as_ptr();
            let from = std::mem::replace(&mut self.ids[id].channel, to);
            let events = self.channels[from].queue.withdraw(|event| event.id == id);
            events.into_iter().for_each(|event| self.channels[to].queue.push(event));
            self.leave_channel(from);
        }
    }

    pub fn ack_cm_event(&mut self, event: *mut rdma_cm_event) -> Result {
        let delivered = self.delivered.remove(self.delivered.id(event)?);
        self.ids[delivered.owner].unacknowledged -= 1;
        Ok(())
    }

    /// Acknowledges the event that a synchronous id keeps from its last call.
    pub fn ack_held_event(&mut self, id: Id) {
        let event = std::mem::replace(&mut self.ids[id].raw.event, std::ptr::null_mut());
        if !event.is_null() {
            // The program may have acknowledged it itself.
            let _ = self.ack_cm_event(event);
        }
    }

    pub fn post(&mut self, link: &Link, message: Message) {
        if link.is_loopback() {
            self.looped.push_back(message)
        } else {
            link.send(kind::CM, message.as_bytes())
        }
    }

    /// Sends a message to the other end, if there is one that can be reached.
    pub fn tell(&mut self, id: Id, message: Message) {
        if let (Some((lease, to)), false) = (&self.ids[id].peer, self.device_of_id(id).is_cut_off()) {
            self.post(
                &std::sync::Arc::clone(lease),
                Message { to: *to, from: self.ids[id].token, ..message },
            );
        }
    }
}
