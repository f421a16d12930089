//! One rdma_cm id.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use rdma_sys::*;

use super::message::{Message, Terms};
use crate::error::{Result, ensure, error};
use crate::ffi::Owned;
use crate::shm::fabric::Claim;
use crate::shm::link::{Lease, Link};
use crate::verbs::table::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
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

pub struct CmId {
    pub raw: Owned<rdma_cm_id>,
    pub token: u64,
    pub state: State,
    pub channel: Id,
    /// The id has a channel of its own, and each call waits for its event.
    pub synchronous: bool,
    pub unacknowledged: u32,
    /// The listener that a request came to, until the program has been told of the request.
    pub listener: Option<Id>,
    pub device: Option<u8>,
    pub local: Option<SocketAddr>,
    pub remote: Option<SocketAddr>,
    pub ports: Vec<(String, Claim)>,
    /// The link to the other end, and that end's token, which is 0 until it is known.
    pub peer: Option<(Lease, u64)>,
    /// The request that a connector has made, and when.
    pub request: Option<(Box<Message>, Instant)>,
    /// How often a process has hung up on that request without a greeting.
    pub hang_ups: u8,
    pub ours: Terms,
    pub theirs: Terms,
    pub options: Options,
    pub path: Option<Owned<ibv_sa_path_rec>>,
    /// How `rdma_get_request` makes the queue pairs of a listener from `rdma_create_ep`.
    pub qp_template: Option<ibv_qp_init_attr>,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub tos: u8,
    pub reuse_address: bool,
    pub one_family: bool,
    pub ack_timeout: Option<u8>,
}

impl CmId {
    pub fn is_datagram(&self) -> bool {
        self.raw.qp_type == ibv_qp_type::IBV_QPT_UD
    }

    pub fn expect(&self, allowed: &[State], call: &str) -> Result {
        ensure!(
            allowed.contains(&self.state),
            EINVAL,
            "the id's state is {:?}, and this call {call}",
            self.state
        );
        Ok(())
    }

    pub fn attached_device(&self) -> Result<u8> {
        self.device
            .ok_or_else(|| error!(EINVAL, "the id has no device yet: resolve or bind its address first"))
    }

    /// The other end's token, if that end lies behind this link.
    pub fn peer_behind(&self, link: &Arc<Link>) -> Option<u64> {
        self.peer.as_ref().filter(|(own, _)| Arc::ptr_eq(own, link)).map(|peer| peer.1)
    }
}
