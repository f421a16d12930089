//! Queue pairs. Each is a requester, which sends what is posted to it, and a responder, which executes what
//! its peer sends.

mod complete;
mod create;
mod direct;
mod execute;
mod lanes;
mod masks;
mod modify;
mod post;
mod request;
mod respond;
mod transmit;

use std::time::Instant;

pub use create::{extend, send_op_of};
use lanes::Lanes;
pub use masks::mask;
use rdma_sys::ibv_qp_state::{IBV_QPS_ERR, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_SQE};
use rdma_sys::*;
pub use request::{Request, WR_ATOMIC_WRITE};
use respond::Responder;
pub use respond::send_pause;
use transmit::SendQueue;

use crate::engine::{Nic, Timer};
use crate::fabric::LinkId;
use crate::fabric::wire::{Pause, flag};
use crate::verbs::context::Subject;
use crate::verbs::owned::Owned;
use crate::verbs::receive::ReceiveQueue;
use crate::verbs::table::Id;

pub struct Qp {
    pub id: Id,
    pub number: u32,
    pub context: Id,
    pub device: u8,
    pub send_cq: Option<Id>,
    pub recv_cq: Option<Id>,
    pub sq: SendQueue,
    rq: ReceiveQueue,
    responder: Responder,
    lanes: Lanes,
    pub raw: Owned<ibv_qp_ex>,
    kind: ibv_qp_type::Type,
    /// One of `flag`'s services.
    service: u8,
    state: ibv_qp_state::Type,
    attr: ibv_qp_attr,
    /// An XRC responder has a domain of that kind instead, and 0 here.
    pd: Id,
    xrcd: Option<Id>,
    srq: Option<Id>,
    signal_all: bool,
    /// The operations that `ibv_wr_*` may post, if the queue pair was made for that.
    pub send_ops: Option<u64>,
    /// This end's and the peer's, as `wire::address` makes them.
    address: u32,
    peer: u32,
    /// `wire::LIMITED` or 0.
    limited: u32,
    /// The link to the peer's process, or why requests get nowhere.
    path: Result<LinkId, &'static str>,
    /// This queue pair is in `Nic::waiting`.
    listed: bool,
    alarm: Option<Instant>,
}

/// Why a work request fails.
pub struct Failure {
    status: ibv_wc_status::Type,
    why: Box<str>,
}

impl Failure {
    #[cold]
    fn new(status: ibv_wc_status::Type, why: impl Into<Box<str>>) -> Box<Self> {
        Box::new(Self { status, why: why.into() })
    }

    fn of_local_key(why: Box<str>) -> Box<Self> {
        Self::new(ibv_wc_status::IBV_WC_LOC_PROT_ERR, why)
    }
}

fn state_name(state: ibv_qp_state::Type) -> &'static str {
    ["RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"].get(state as usize).unwrap_or(&"an unknown state")
}

impl Qp {
    pub fn handle(&self) -> *mut ibv_qp {
        self.raw.as_ptr().cast()
    }

    #[inline(always)]
    fn is_reliable(&self) -> bool {
        self.service & flag::UNRELIABLE == 0
    }

    #[inline(always)]
    fn can_receive(&self) -> bool {
        (IBV_QPS_RTR..=IBV_QPS_SQE).contains(&self.state)
    }

    #[inline(always)]
    fn can_send(&self) -> bool {
        self.state == IBV_QPS_RTS
    }

    fn raise(&self, nic: &mut Nic, event: ibv_event_type) {
        nic.raise(self.context, event, Subject::Qp(self.handle()));
    }

    /// Has [`Self::resume`] called when `link` has new receipts.
    #[inline(always)]
    fn wait_for(&mut self, nic: &mut Nic, link: LinkId) {
        nic.fabric.links[link].awaited = true;
        if !std::mem::replace(&mut self.listed, true) {
            nic.waiting.push(self.id);
        }
    }

    pub fn resume(&mut self, nic: &mut Nic) {
        if std::mem::take(&mut self.listed) {
            self.send_replies(nic);
            self.advance(nic);
        }
    }

    fn set_alarm(&mut self, nic: &mut Nic, due: Option<Instant>) {
        let before = std::mem::replace(&mut self.alarm, due);
        if before != due {
            before.inspect(|&before| nic.cancel_timer(before, Timer::Qp(self.id)));
            due.inspect(|&due| nic.set_timer(due, Timer::Qp(self.id)));
        }
    }

    /// Stops both directions, and flushes every request.
    #[cold]
    pub fn enter_error(&mut self, nic: &mut Nic) {
        if self.state == IBV_QPS_ERR {
            return;
        }
        self.retire(nic);
        self.state = IBV_QPS_ERR;
        self.plan_lanes(nic);
        self.stop_responding(nic);
        self.flush_sends(nic);
        self.flush_receives(nic);
        if self.srq.is_some() || self.xrcd.is_some() {
            self.raise(nic, ibv_event_type::IBV_EVENT_QP_LAST_WQE_REACHED);
        }
    }

    /// Enters the error state for a reason that no completion tells.
    pub fn die(&mut self, nic: &mut Nic, event: ibv_event_type) {
        if self.state != IBV_QPS_ERR {
            self.raise(nic, event);
            self.enter_error(nic);
        }
    }

    pub fn uses(&self, link: LinkId) -> bool {
        self.path == Ok(link) || self.responder.uses(link)
    }

    pub fn lose_link(&mut self, nic: &mut Nic, link: LinkId) {
        self.responder.forget(link);
        if self.path == Ok(link) {
            const GONE: &str = "the peer's process is gone";
            self.retire(nic);
            self.path = Err(GONE);
            self.plan_lanes(nic);
            if self.is_reliable() && self.sq.is_busy() {
                self.hold(nic, self.sq.oldest(), Pause::NoQp, GONE);
            }
            self.advance(nic);
        }
    }
}
