//! rdma_cm channels and ids. Queue pairs stay outside them, so one state machine serves every setup.

use std::ffi::{c_int, c_void};
use std::net::{Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;
use std::{io, ptr};

use rdma_sys::*;
use socket2::SockAddr;

use super::provider::device_name;
use super::{Blank, ObjectKey, Provider, Raw, destroyed, fetched, status};

/// Where the events of many ids arrive.
pub struct CmChannel {
    raw: Raw<rdma_event_channel>,
    pub provider: &'static Provider,
}

/// A copy of an event, which has been acknowledged.
pub struct CmEvent {
    pub kind: rdma_cm_event_type::Type,
    pub status: i32,
    pub params: CmParams,
    /// The new id that a connect request brings.
    pub request: Option<CmId>,
}

/// What one end tells the other, always from the point of view of the end that holds it.
#[derive(Default)]
pub struct CmParams {
    pub private_data: Vec<u8>,
    /// How many reads and atomics this end serves at once.
    pub reads_in: u8,
    /// How many it issues at once.
    pub reads_out: u8,
    pub qp_number: u32,
    pub srq: bool,
}

/// The two ends of an id, as far as they are known.
pub struct CmRoute {
    pub device: Option<String>,
    pub port: u8,
    pub local: Option<SocketAddr>,
    pub peer: Option<SocketAddr>,
    pub local_gid: Ipv6Addr,
    pub peer_gid: Ipv6Addr,
}

/// The GID that the packets of a global route go to.
pub fn destination_gid(route: &ibv_ah_attr) -> Ipv6Addr {
    // SAFETY: both views of the union are plain bytes.
    unsafe { route.grh.dgid.raw }.into()
}

/// An option of an id.
pub enum CmOption {
    TrafficClass(u8),
    /// Whether an IPv6 wildcard takes IPv4 too, whatever the system's default.
    DualStack(bool),
}

impl CmChannel {
    pub fn new(provider: &'static Provider) -> io::Result<Arc<Self>> {
        // SAFETY: takes no argument.
        let raw = Raw::created(unsafe { (provider.rdma_create_event_channel)() })?;
        let channel = Self { raw, provider };
        rustix::io::ioctl_fionbio(&channel, true)?;
        Ok(Arc::new(channel))
    }

    /// Takes the next event, with what `find` says of the id that it is for (for a request, the
    /// listener). `find` runs before the acknowledgement, while the key cannot have been reused.
    pub fn next_event<T>(self: &Arc<Self>, find: impl FnOnce(ObjectKey) -> T) -> Option<(T, CmEvent)> {
        let mut raw = ptr::null_mut();
        // SAFETY: a live channel and a pointer to fill.
        if !fetched(unsafe { (self.provider.rdma_get_cm_event)(self.raw.ptr(), &mut raw) }) {
            return None;
        }
        // SAFETY: the event and its private data live until the acknowledgement, which comes last.
        // All of our ids are of a connected service, whose events carry `conn`.
        unsafe {
            let (event, conn) = (&*raw, (*raw).param.conn);
            let is_request = event.event == rdma_cm_event_type::RDMA_CM_EVENT_CONNECT_REQUEST;
            let request = is_request.then(|| Raw::created(event.id).ok()).flatten();
            let found = find(if is_request { event.listen_id } else { event.id }.addr());
            let private_data =
                ptr::slice_from_raw_parts(conn.private_data.cast::<u8>(), conn.private_data_len.into());
            let copy = CmEvent {
                kind: event.event,
                status: event.status,
                params: CmParams {
                    private_data: private_data.as_ref().unwrap_or_default().to_vec(),
                    reads_in: conn.responder_resources,
                    reads_out: conn.initiator_depth,
                    qp_number: conn.qp_num,
                    srq: conn.srq != 0,
                },
                request: request.map(|raw| CmId { raw, channel: self.clone() }),
            };
            (self.provider.rdma_ack_cm_event)(raw);
            Some((found, copy))
        }
    }
}

/// Readable when `next_event` has one.
impl AsFd for CmChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: open for as long as the channel is.
        unsafe { BorrowedFd::borrow_raw((*self.raw.ptr()).fd) }
    }
}

impl Drop for CmChannel {
    fn drop(&mut self) {
        // SAFETY: every id holds its channel, so none is left.
        unsafe { (self.provider.rdma_destroy_event_channel)(self.raw.ptr()) }
    }
}

/// A listener, or one end of a connection.
pub struct CmId {
    raw: Raw<rdma_cm_id>,
    channel: Arc<CmChannel>,
}

impl CmId {
    pub fn new(channel: &Arc<CmChannel>) -> io::Result<Self> {
        let (create, mut id) = (channel.provider.rdma_create_id, ptr::null_mut());
        // SAFETY: a live channel and a pointer to fill.
        status(unsafe { create(channel.raw.ptr(), &mut id, ptr::null_mut(), rdma_port_space::RDMA_PS_TCP) })?;
        Ok(Self { raw: Raw::created(id)?, channel: channel.clone() })
    }

    /// An XRC id, bound to `local` if there is no `peer`, and else with its route resolved.
    ///
    /// Only `rdma_create_ep` can give an id that type, and it waits for the resolution.
    pub fn new_xrc(
        channel: &Arc<CmChannel>,
        local: Option<SocketAddr>,
        peer: Option<SocketAddr>,
    ) -> io::Result<Self> {
        const RAI_PASSIVE: c_int = 1;
        let provider = channel.provider;
        let (local, peer) = (local.map(SockAddr::from), peer.map(SockAddr::from));
        let mut info = rdma_addrinfo::blank();
        info.ai_port_space = rdma_port_space::RDMA_PS_IB as c_int;
        info.ai_family = peer.as_ref().or(local.as_ref()).map_or(0, |address| address.family().into());
        (info.ai_src_addr, info.ai_src_len) =
            (pointer(local.as_ref()), local.as_ref().map_or(0, SockAddr::len));
        (info.ai_dst_addr, info.ai_dst_len) =
            (pointer(peer.as_ref()), peer.as_ref().map_or(0, SockAddr::len));
        (info.ai_flags, info.ai_qp_type) = match peer {
            Some(_) => (0, ibv_qp_type::IBV_QPT_XRC_SEND as c_int),
            None => (RAI_PASSIVE, ibv_qp_type::IBV_QPT_XRC_RECV as c_int),
        };
        let mut id = ptr::null_mut();
        // SAFETY: the addresses outlive the call, which only reads them.
        status(unsafe { (provider.rdma_create_ep)(&mut id, &mut info, ptr::null_mut(), ptr::null_mut()) })?;
        let id = Self { raw: Raw::created(id)?, channel: channel.clone() };
        // SAFETY: a live id and channel.
        status(unsafe { (provider.rdma_migrate_id)(id.raw.ptr(), channel.raw.ptr()) })?;
        Ok(id)
    }

    pub fn key(&self) -> ObjectKey {
        self.raw.key()
    }

    pub fn set(&self, option: CmOption) -> io::Result<()> {
        const LEVEL_ID: c_int = 0;
        const TOS: c_int = 0;
        const AFONLY: c_int = 2;
        let (name, mut value) = match option {
            CmOption::TrafficClass(class) => (TOS, vec![class]),
            CmOption::DualStack(both) => (AFONLY, c_int::from(!both).to_ne_bytes().to_vec()),
        };
        let set = self.channel.provider.rdma_set_option;
        // SAFETY: a live id, and a value of the length given.
        status(unsafe { set(self.raw.ptr(), LEVEL_ID, name, value.as_mut_ptr().cast(), value.len()) })
    }

    pub fn bind(&self, address: SocketAddr) -> io::Result<()> {
        // SAFETY: a live id; the address outlives the call.
        status(unsafe {
            (self.channel.provider.rdma_bind_addr)(self.raw.ptr(), pointer(Some(&address.into())))
        })
    }

    pub fn listen(&self, backlog: u16) -> io::Result<()> {
        // SAFETY: a live id.
        status(unsafe { (self.channel.provider.rdma_listen)(self.raw.ptr(), backlog.into()) })
    }

    pub fn resolve_address(
        &self,
        local: Option<SocketAddr>,
        peer: SocketAddr,
        limit: Duration,
    ) -> io::Result<()> {
        let (local, peer) = (local.map(SockAddr::from), SockAddr::from(peer));
        let resolve = self.channel.provider.rdma_resolve_addr;
        // SAFETY: a live id; the addresses outlive the call.
        status(unsafe {
            resolve(self.raw.ptr(), pointer(local.as_ref()), pointer(Some(&peer)), limit.as_millis() as c_int)
        })
    }

    pub fn resolve_route(&self, limit: Duration) -> io::Result<()> {
        // SAFETY: a live id.
        status(unsafe {
            (self.channel.provider.rdma_resolve_route)(self.raw.ptr(), limit.as_millis() as c_int)
        })
    }

    /// Only valid between events, as librdmacm fills it in while it fetches one.
    pub fn route(&self) -> CmRoute {
        // SAFETY: a live id, whose context and device librdmacm keeps alive; the unions are plain bytes.
        unsafe {
            let id = &*self.raw.ptr();
            let ends = &id.route.addr;
            CmRoute {
                device: id.verbs.as_ref().map(|context| device_name(context.device)),
                port: id.port_num,
                local: socket_address(ends.src_addr_union.src_storage),
                peer: socket_address(ends.dst_addr_union.dst_storage),
                local_gid: ends.addr.ibaddr.sgid.raw.into(),
                peer_gid: ends.addr.ibaddr.dgid.raw.into(),
            }
        }
    }

    /// What the connection manager has learnt that a queue pair needs to enter `state`.
    pub fn qp_attributes(&self, state: ibv_qp_state::Type) -> io::Result<ibv_qp_attr> {
        let mut attributes = ibv_qp_attr { qp_state: state, ..Blank::blank() };
        // SAFETY: a live id and values to fill.
        status(unsafe {
            (self.channel.provider.rdma_init_qp_attr)(self.raw.ptr(), &mut attributes, &mut 0)
        })?;
        Ok(attributes)
    }

    pub fn connect(&self, params: &CmParams) -> io::Result<()> {
        // SAFETY: a live id; the private data outlives the call.
        status(unsafe { (self.channel.provider.rdma_connect)(self.raw.ptr(), &mut params.to_raw()) })
    }

    pub fn accept(&self, params: &CmParams) -> io::Result<()> {
        // SAFETY: a live id; the private data outlives the call.
        status(unsafe { (self.channel.provider.rdma_accept)(self.raw.ptr(), &mut params.to_raw()) })
    }

    pub fn establish(&self) -> io::Result<()> {
        // SAFETY: a live id.
        status(unsafe { (self.channel.provider.rdma_establish)(self.raw.ptr()) })
    }

    pub fn reject(&self, private_data: &[u8]) -> io::Result<()> {
        let (data, len) = (private_data.as_ptr().cast(), private_data.len() as u8);
        // SAFETY: a live id; the data has at least that length.
        status(unsafe { (self.channel.provider.rdma_reject)(self.raw.ptr(), data, len) })
    }

    pub fn disconnect(&self) -> io::Result<()> {
        // SAFETY: a live id.
        status(unsafe { (self.channel.provider.rdma_disconnect)(self.raw.ptr()) })
    }
}

impl Drop for CmId {
    fn drop(&mut self) {
        // SAFETY: a live id, destroyed once.
        destroyed("connection id", unsafe { (self.channel.provider.rdma_destroy_id)(self.raw.ptr()) });
    }
}

impl CmParams {
    fn to_raw(&self) -> rdma_conn_param {
        /// The most that the field holds; for receiver-not-ready, it means no limit.
        const RETRIES: u8 = 7;
        rdma_conn_param {
            private_data: self.private_data.as_ptr().cast::<c_void>(),
            private_data_len: self.private_data.len() as u8,
            responder_resources: self.reads_in,
            initiator_depth: self.reads_out,
            flow_control: 1,
            retry_count: RETRIES,
            rnr_retry_count: RETRIES,
            srq: self.srq.into(),
            qp_num: self.qp_number,
        }
    }
}

fn pointer(address: Option<&SockAddr>) -> *mut libc::sockaddr {
    address.map_or(ptr::null_mut(), |address| address.as_ptr().cast_mut().cast())
}

fn socket_address(storage: libc::sockaddr_storage) -> Option<SocketAddr> {
    let mut copy = socket2::SockAddrStorage::zeroed();
    // SAFETY: the two are the same storage, whose family says how much of it counts.
    unsafe {
        *copy.view_as() = storage;
        SockAddr::new(copy, size_of_val(&storage) as libc::socklen_t).as_socket()
    }
}
