//! Receive queues: a queue pair's own, and shared ones.

use std::collections::VecDeque;
use std::ffi::c_int;

use rdma_sys::*;
use smallvec::SmallVec;

use super::context::Subject;
use super::fifo::Fifo;
use super::owned::{Owned, zeroed};
use super::table::Id;
use crate::abi::Out;
use crate::engine::{Engine, Nic};
use crate::error::{Result, ensure, error};
use crate::fabric::wire;

pub type SgeList = SmallVec<[ibv_sge; 1]>;

#[inline(always)]
pub fn copy_list(list: &[ibv_sge]) -> SgeList {
    if let [only] = list { SgeList::from_buf([*only]) } else { SgeList::from_slice(list) }
}

pub struct Receive {
    pub wr_id: u64,
    pub list: SgeList,
}

/// A receive as it waits. Almost all have one buffer; the others' lists wait beside them.
#[derive(Clone, Copy, Default)]
pub struct Posted {
    pub wr_id: u64,
    pub addr: u64,
    pub length: u32,
    pub lkey: u32,
    has_list: bool,
}

#[derive(Default)]
pub struct ReceiveQueue {
    posted: Fifo<Posted>,
    lists: VecDeque<SgeList>,
    pub max_wr: u32,
    pub max_sge: u32,
}

impl ReceiveQueue {
    pub fn new(max_wr: u32, max_sge: u32) -> Self {
        Self { max_wr, max_sge, ..Self::default() }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.posted.len()
    }

    /// How many more receives of one buffer it takes.
    #[inline(always)]
    pub fn room(&self) -> usize {
        if self.max_sge == 0 { 0 } else { (self.max_wr as usize).saturating_sub(self.len()) }
    }

    /// Adds a receive for which there is [`room`](Self::room).
    #[inline(always)]
    pub fn push(&mut self, wr_id: u64, &ibv_sge { addr, length, lkey }: &ibv_sge) {
        self.posted.push(Posted { wr_id, addr, length, lkey, has_list: false });
    }

    pub fn pop(&mut self) -> Option<Receive> {
        let Posted { wr_id, addr, length, lkey, has_list } = self.posted.pop()?;
        let list = if has_list { self.lists.pop_front()? } else { [ibv_sge { addr, length, lkey }].into() };
        Some(Receive { wr_id, list })
    }

    /// Pops the oldest receive if it has one buffer, and `fill` succeeds with that.
    #[inline(always)]
    pub fn pop_if(&mut self, fill: impl FnOnce(&Posted) -> Option<()>) -> Option<u64> {
        let receive = *self.posted.front().filter(|receive| !receive.has_list)?;
        fill(&receive)?;
        self.posted.skip();
        Some(receive.wr_id)
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.max_wr, self.max_sge);
    }

    #[inline(always)]
    pub fn post(&mut self, wr_id: u64, list: &[ibv_sge]) -> Result {
        let Self { max_wr, max_sge, .. } = *self;
        ensure!(
            list.len() <= max_sge as usize,
            EINVAL,
            "num_sge is {}, and the queue's limit is {max_sge}",
            list.len()
        );
        ensure!(
            self.posted.len() < max_wr as usize,
            ENOMEM,
            "the receive queue is full, with {max_wr} requests"
        );
        if let [buffer] = list {
            self.push(wr_id, buffer);
        } else {
            self.posted.push(Posted { wr_id, has_list: true, ..Posted::default() });
            self.lists.push_back(SgeList::from_slice(list));
        }
        Ok(())
    }
}

pub struct Srq {
    pub queue: ReceiveQueue,
    pub raw: Owned<ibv_srq>,
    pub context: Id,
    pub pd: Id,
    /// The domain and the CQ of an XRC SRQ.
    pub xrc: Option<(Id, Id)>,
    pub users: u32,
    /// The queue pairs that have a message parked for want of a receive.
    pub starved: VecDeque<Id>,
    limit: u32,
}

impl Srq {
    #[inline(always)]
    pub fn is_armed(&self) -> bool {
        self.limit != 0
    }
}

impl Nic {
    #[inline]
    pub fn take_shared_receive(&mut self, id: Id) -> Option<Receive> {
        let srq = &mut self.srqs[id];
        let receive = srq.queue.pop()?;
        if srq.queue.len() < srq.limit as usize {
            srq.limit = 0;
            let (context, subject) = (srq.context, Subject::Srq(srq.raw.as_ptr()));
            self.raise(context, ibv_event_type::IBV_EVENT_SRQ_LIMIT_REACHED, subject);
        }
        Some(receive)
    }

    pub fn remove_srq(&mut self, id: Id) {
        let srq = self.srqs.remove(id);
        self.pds[srq.pd].users -= 1;
        if let Some((xrcd, cq)) = srq.xrc {
            self.xrcds[xrcd].users -= 1;
            self.cqs[cq].users -= 1;
        }
    }

    fn check_srq_size(&self, context: Id, max_wr: u32) -> Result {
        let limit = self.device_of(context).limits.queue_depth;
        ensure!((1..=limit).contains(&max_wr), EINVAL, "max_wr is {max_wr}, and must be from 1 to {limit}");
        Ok(())
    }
}

impl Engine {
    pub fn create_srq(&mut self, pd: *mut ibv_pd, init: &mut ibv_srq_init_attr) -> Result<*mut ibv_srq> {
        let comp_mask = ibv_srq_init_attr_mask::IBV_SRQ_INIT_ATTR_PD.0;
        let mut extended = ibv_srq_init_attr_ex {
            srq_context: init.srq_context,
            attr: init.attr,
            comp_mask,
            pd,
            ..zeroed()
        };
        let context = self.nic.pds.find(pd)?.raw.context;
        self.create_srq_ex(context, &mut extended).inspect(|_| init.attr = extended.attr)
    }

    pub fn create_srq_ex(
        &mut self,
        context: *mut ibv_context,
        init: &mut ibv_srq_init_attr_ex,
    ) -> Result<*mut ibv_srq> {
        type Mask = ibv_srq_init_attr_mask;
        let nic = &mut self.nic;
        let has = |field: Mask| init.comp_mask & field.0 == field.0;
        let context_id = nic.contexts.id(context)?;
        let limits = &nic.device_of(context_id).limits;
        ensure!(limits.srq, EOPNOTSUPP, "this device has no shared receive queues");
        ensure!(has(Mask::IBV_SRQ_INIT_ATTR_PD), EINVAL, "comp_mask lacks IBV_SRQ_INIT_ATTR_PD");
        let ibv_srq_attr { max_wr, max_sge, .. } = init.attr;
        ensure!(max_sge <= limits.sge, EINVAL, "max_sge is {max_sge}, and the limit is {}", limits.sge);
        nic.check_srq_size(context_id, max_wr)?;
        let pd = nic.pds.id(init.pd)?;
        let xrc = match if has(Mask::IBV_SRQ_INIT_ATTR_TYPE) {
            init.srq_type
        } else {
            ibv_srq_type::IBV_SRQT_BASIC
        } {
            ibv_srq_type::IBV_SRQT_BASIC => None,
            ibv_srq_type::IBV_SRQT_XRC => {
                let complete = has(Mask::IBV_SRQ_INIT_ATTR_XRCD | Mask::IBV_SRQ_INIT_ATTR_CQ);
                ensure!(complete, EINVAL, "an XRC SRQ needs IBV_SRQ_INIT_ATTR_XRCD and IBV_SRQ_INIT_ATTR_CQ");
                Some((nic.xrcds.id(init.xrcd)?, nic.cqs.id(init.cq)?))
            }
            other => return Err(error!(EOPNOTSUPP, "this device has no SRQ of type {other}")),
        };
        let at_home =
            |(xrcd, cq): (Id, Id)| nic.xrcds[xrcd].context == context_id && nic.cqs[cq].context == context_id;
        ensure!(
            nic.pds[pd].context == context_id && xrc.is_none_or(at_home),
            EINVAL,
            "the PD, CQ or XRC domain belongs to another context"
        );
        let handle = nic.srqs.next_id()?;
        let raw =
            Owned::new(ibv_srq { context, srq_context: init.srq_context, pd: init.pd, handle, ..zeroed() });
        nic.pds[pd].users += 1;
        if let Some((xrcd, cq)) = xrc {
            nic.xrcds[xrcd].users += 1;
            nic.cqs[cq].users += 1;
        }
        init.attr.max_sge = max_sge.max(1);
        let queue = ReceiveQueue::new(max_wr, init.attr.max_sge);
        let srq =
            Srq { queue, raw, context: context_id, pd, xrc, users: 0, starved: VecDeque::new(), limit: 0 };
        nic.srqs.insert(srq.raw.as_ptr(), srq)
    }

    pub fn modify_srq(&mut self, srq: *mut ibv_srq, attr: &ibv_srq_attr, mask: c_int) -> Result {
        type Mask = ibv_srq_attr_mask;
        let id = self.nic.srqs.id(srq)?;
        let srq = &self.nic.srqs[id];
        let pick = |field: Mask, new, old| if mask as u32 & field.0 == 0 { old } else { new };
        let max_wr = pick(Mask::IBV_SRQ_MAX_WR, attr.max_wr, srq.queue.max_wr);
        let limit = pick(Mask::IBV_SRQ_LIMIT, attr.srq_limit, srq.limit);
        self.nic.check_srq_size(srq.context, max_wr)?;
        ensure!(srq.queue.len() <= max_wr as usize, EINVAL, "the SRQ holds more than {max_wr} receives");
        ensure!(limit <= max_wr, EINVAL, "srq_limit {limit} is above max_wr {max_wr}");
        let srq = &mut self.nic.srqs[id];
        (srq.queue.max_wr, srq.limit) = (max_wr, limit);
        Ok(())
    }

    pub fn query_srq(&mut self, srq: *mut ibv_srq, out: Out<ibv_srq_attr>) -> Result {
        let srq = self.nic.srqs.find(srq)?;
        out.set(ibv_srq_attr { max_wr: srq.queue.max_wr, max_sge: srq.queue.max_sge, srq_limit: srq.limit });
        Ok(())
    }

    pub fn srq_number(&mut self, srq: *mut ibv_srq, out: Out<u32>) -> Result {
        let id = self.nic.srqs.id(srq)?;
        ensure!(self.nic.srqs[id].xrc.is_some(), EOPNOTSUPP, "only an XRC SRQ has a number");
        out.set(wire::number(self.nic.fabric.node, id));
        Ok(())
    }

    pub fn destroy_srq(&mut self, srq: *mut ibv_srq) -> Result {
        let id = self.nic.srqs.id(srq)?;
        let Srq { users, context, .. } = self.nic.srqs[id];
        ensure!(users == 0, EBUSY, "{users} QPs still use the SRQ");
        self.nic.retract_events(context, Subject::Srq(srq))?;
        let starved = std::mem::take(&mut self.nic.srqs[id].starved);
        self.nic.remove_srq(id);
        // XRC messages that waited for this queue now fail.
        starved.into_iter().for_each(|qp| self.replay(qp));
        Ok(())
    }

    /// Gives new receives to the queue pairs that wait for one, in turn.
    #[cold]
    pub fn feed_starved(&mut self, id: Id) {
        self.pump();
        while self.nic.srqs[id].queue.len() > 0
            && let Some(qp) = self.nic.srqs[id].starved.pop_front()
        {
            self.replay(qp);
        }
    }
}
