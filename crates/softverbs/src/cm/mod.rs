//! The connection manager: librdmacm and the kernel's part behind it.

mod address;
mod connect;
mod endpoint;
mod events;
mod incoming;
mod message;

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::net::SocketAddr;

use events::{CmChannel, Delivered};
use message::{Message, Terms};
use rdma_sys::rdma_port_space::*;
use rdma_sys::*;

use crate::abi::Out;
use crate::device::MAX_OBJECTS;
use crate::engine::Engine;
use crate::error::{Result, ensure, error, wait_for_acks};
use crate::fabric::{Claim, LinkId};
use crate::verbs::owned::{Owned, zeroed};
use crate::verbs::table::{Id, Table};

pub struct Cm {
    ids: Table<CmId>,
    channels: Table<CmChannel>,
    delivered: Table<Delivered>,
    /// The listening ids, by the names of their ports on the fabric.
    listeners: HashMap<String, Id>,
    /// What the ids on one device share, by its number. Made on first use and then kept.
    shared: HashMap<u8, Shared>,
    /// Source ports that were not asked for are counted, not claimed, which would cost a descriptor each.
    next_port: u32,
}

#[derive(Clone, Copy)]
struct Shared {
    context: *mut ibv_context,
    pd: *mut ibv_pd,
    xrcd: *mut ibv_xrcd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Idle,
    Bound,
    Listening,
    AddressResolved,
    RouteResolved,
    /// The connector: it has asked, and then it has the answer.
    Connecting,
    Answered,
    /// The acceptor: it has been asked, and then it has answered.
    Asked,
    Accepted,
    Established,
    Disconnected,
    /// Rejected, or unreachable.
    Failed,
}

struct CmId {
    raw: Owned<rdma_cm_id>,
    token: u64,
    state: State,
    channel: Id,
    /// The id has a channel of its own, and each call waits for its event.
    synchronous: bool,
    unacknowledged: u32,
    /// The listener that a request came to, until the program has been told of the request.
    listener: Option<Id>,
    device: Option<u8>,
    local: Option<SocketAddr>,
    remote: Option<SocketAddr>,
    ports: Vec<(String, Claim)>,
    /// The link to the other end, and that end's token, which is 0 until it is known.
    peer: Option<(LinkId, u64)>,
    /// A request that has found no listener yet, and how many more tries it gets.
    unsent: Option<(Box<Message>, u32)>,
    ours: Terms,
    theirs: Terms,
    options: Options,
    path: Option<Owned<ibv_sa_path_rec>>,
    /// How `rdma_get_request` makes the queue pairs of a listener from `rdma_create_ep`.
    qp_template: Option<ibv_qp_init_attr>,
}

#[derive(Clone, Copy, Default)]
struct Options {
    tos: u8,
    reuse_address: bool,
    one_family: bool,
    ack_timeout: Option<u8>,
}

impl CmId {
    fn is_datagram(&self) -> bool {
        self.raw.qp_type == ibv_qp_type::IBV_QPT_UD
    }

    fn expect(&self, allowed: &[State], call: &str) -> Result {
        ensure!(
            allowed.contains(&self.state),
            EINVAL,
            "the id's state is {:?}, and this call {call}",
            self.state
        );
        Ok(())
    }
}

impl Cm {
    pub fn new() -> Self {
        Self {
            ids: Table::new("rdma_cm id", MAX_OBJECTS),
            channels: Table::new("rdma_cm channel", MAX_OBJECTS),
            delivered: Table::new("rdma_cm event", MAX_OBJECTS),
            listeners: HashMap::new(),
            shared: HashMap::new(),
            next_port: std::process::id().wrapping_mul(1021),
        }
    }

    pub fn owns(&self, context: *mut ibv_context) -> bool {
        self.shared.values().any(|shared| shared.context == context)
    }
}

impl Engine {
    fn shared(&mut self, device: u8) -> Result<Shared> {
        if let Some(&shared) = self.cm.shared.get(&device) {
            return Ok(shared);
        }
        let context = self.open_device(self.nic.devices[usize::from(device)].raw())?;
        let shared = Shared { context, pd: self.alloc_pd(context)?, xrcd: std::ptr::null_mut() };
        Ok(*self.cm.shared.entry(device).or_insert(shared))
    }

    pub fn cm_contexts(&mut self) -> Result<Vec<*mut ibv_context>> {
        (0..self.nic.devices.len() as u8).map(|device| Ok(self.shared(device)?.context)).collect()
    }

    pub fn create_id(
        &mut self,
        channel: *mut rdma_event_channel,
        out: Out<*mut rdma_cm_id>,
        context: *mut c_void,
        port_space: rdma_port_space::Type,
    ) -> Result {
        let datagram = matches!(port_space, RDMA_PS_UDP | RDMA_PS_IPOIB);
        let qp_type = if datagram { ibv_qp_type::IBV_QPT_UD } else { ibv_qp_type::IBV_QPT_RC };
        let id = self.new_id(self.cm.channels.optional_id(channel)?, port_space, qp_type)?;
        self.cm.ids[id].raw.context = context;
        out.set(self.cm.ids[id].raw.as_ptr());
        Ok(())
    }

    fn new_id(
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
        self.start()?;
        let (id, synchronous) = (self.cm.ids.next_id()?, channel.is_none());
        let channel = channel.map_or_else(|| self.cm.new_channel(), Ok)?;
        let raw = Owned::new(rdma_cm_id {
            channel: self.cm.channels[channel].raw.as_ptr(),
            ps,
            qp_type,
            ..zeroed()
        });
        self.cm.channels[channel].users += 1;
        let token = u64::from(self.cm.ids.generation(id)) << 32 | u64::from(id);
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
            unsent: None,
            ours: Terms::default(),
            theirs: Terms::default(),
            options: Options::default(),
            path: None,
            qp_template: None,
        };
        self.cm.ids.insert(new.raw.as_ptr(), new)?;
        Ok(id)
    }

    pub fn destroy_id(&mut self, handle: *mut rdma_cm_id) -> Result {
        let id = self.cm.ids.id(handle)?;
        self.ack_held_event(id);
        wait_for_acks(self.cm.ids[id].unacknowledged, "rdma_ack_cm_event")?;
        self.remove_id(id);
        Ok(())
    }

    fn remove_id(&mut self, id: Id) {
        self.release_ports(id);
        if self.cm.ids[id].state == State::Listening {
            self.cm
                .ids
                .select(|it| it.listener == Some(id))
                .into_iter()
                .for_each(|request| self.remove_id(request));
        }
        self.hang_up(id);
        let channel = self.cm.ids.remove(id).channel;
        self.cm.channels[channel].queue.withdraw(|event| event.id == id);
        self.cm.leave_channel(channel);
    }

    pub fn set_option(&mut self, id: *mut rdma_cm_id, level: c_int, name: c_int, value: &[u8]) -> Result {
        const LEVEL_ID: c_int = 0;
        const TOS: c_int = 0;
        const REUSEADDR: c_int = 1;
        const AFONLY: c_int = 2;
        const ACK_TIMEOUT: c_int = 3;
        let id = self.cm.ids.find(id)?;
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

    pub fn source_port(&mut self, id: *mut rdma_cm_id) -> Result<u16> {
        Ok(self.cm.ids.find(id)?.local.map_or(0, |address| address.port().to_be()))
    }

    pub fn destination_port(&mut self, id: *mut rdma_cm_id) -> Result<u16> {
        Ok(self.cm.ids.find(id)?.remote.map_or(0, |address| address.port().to_be()))
    }
}
