//! Completion queues and their channels.

use std::ffi::{c_int, c_void};
use std::os::fd::RawFd;

use rdma_sys::*;

use super::context::Subject;
use super::events::EventQueue;
use super::fifo::Fifo;
use super::owned::{Owned, zeroed};
use super::table::Id;
use crate::device::COMP_VECTORS;
use crate::engine::{Engine, Nic};
use crate::error::{Result, ensure, error, wait_for_acks};
use crate::fabric::wire;
use crate::report::explain;

#[derive(Clone, Copy, Default)]
pub struct Completion {
    pub wr_id: u64,
    pub qp_num: u32,
    pub byte_len: u32,
    /// For a receive, its immediate data or invalidated key. For a send, how many requests of its queue
    /// have ended with it: polling it frees their slots.
    pub extra: u32,
    pub src_qp: u32,
    pub slid: u16,
    pub sl: u8,
    pub status: u8,
    pub opcode: u8,
    pub flags: u8,
}

impl Completion {
    #[inline(always)]
    fn is_send(&self) -> bool {
        u32::from(self.opcode) < ibv_wc_opcode::IBV_WC_RECV
    }

    /// A failed completion has only the fields that verbs define for one.
    #[inline(always)]
    fn to_wc(self) -> ibv_wc {
        let imm_data = if self.is_send() { 0 } else { self.extra };
        ibv_wc {
            wr_id: self.wr_id,
            status: self.status.into(),
            opcode: self.opcode.into(),
            vendor_err: 0,
            byte_len: self.byte_len,
            imm_data_invalidated_rkey_union: imm_data_invalidated_rkey_union_t { imm_data },
            qp_num: self.qp_num,
            src_qp: self.src_qp,
            wc_flags: self.flags.into(),
            pkey_index: 0,
            slid: self.slid,
            sl: self.sl,
            dlid_path_bits: 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Armed {
    No,
    ForSolicited,
    ForAny,
}

/// An extended CQ, and the completion that its `read_*` functions look at.
#[repr(C)]
pub struct RawCq {
    pub cq: ibv_cq_ex,
    pub current: ibv_wc,
}

pub struct Cq {
    entries: Fifo<Completion>,
    /// Zero after an overrun.
    capacity: usize,
    armed: Armed,
    pub raw: Owned<RawCq>,
    pub context: Id,
    pub users: u32,
    channel: Option<Id>,
    unacknowledged: u32,
}

impl Cq {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// A new completion would be the next one polled, and would raise no event.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.entries.is_empty() && self.armed == Armed::No && !self.has_overrun()
    }

    #[inline(always)]
    pub fn has_overrun(&self) -> bool {
        self.capacity == 0
    }

    /// Drops the completions of a queue pair that is reset or destroyed, as NICs' providers do.
    pub fn purge(&mut self, qp_num: u32) {
        self.entries.retain(|entry| entry.qp_num != qp_num);
    }

    fn handle(&self) -> *mut ibv_cq {
        self.raw.as_ptr().cast()
    }
}

pub struct Channel {
    raw: Owned<ibv_comp_channel>,
    events: EventQueue<Id>,
}

impl Nic {
    #[inline(always)]
    pub fn complete(&mut self, id: Id, completion: Completion, solicited: bool) {
        let cq = &mut self.cqs[id];
        if cq.entries.len() >= cq.capacity {
            return self.overrun(id);
        }
        cq.entries.push(completion);
        if cq.armed != Armed::No {
            self.notify(id, solicited || completion.status != 0);
        }
    }

    #[cold]
    fn notify(&mut self, id: Id, solicited: bool) {
        let cq = &mut self.cqs[id];
        if solicited || cq.armed == Armed::ForAny {
            cq.armed = Armed::No;
            cq.channel.inspect(|&channel| self.channels[channel].events.push(id));
        }
    }

    #[cold]
    fn overrun(&mut self, id: Id) {
        let cq = &mut self.cqs[id];
        if !cq.has_overrun() {
            let (context, handle) = (cq.context, cq.handle());
            explain!(
                "CQ {handle:?} overran: all its {} entries held completions that were not polled",
                cq.capacity
            );
            cq.capacity = 0;
            self.raise(context, ibv_event_type::IBV_EVENT_CQ_ERR, Subject::Cq(handle));
            self.overran = true;
            self.chores = true;
        }
    }

    pub fn remove_cq(&mut self, id: Id) {
        if let Some(channel) = self.cqs.remove(id).channel {
            self.channels[channel].raw.refcnt -= 1;
            self.channels[channel].events.withdraw(|&cq| cq == id);
        }
    }

    fn check_cq_size(&self, context: Id, size: c_int) -> Result<usize> {
        let limit = self.device_of(context).limits.cqe;
        ensure!((1..=limit).contains(&(size as u32)), EINVAL, "cqe is {size}, and must be from 1 to {limit}");
        Ok(size as usize)
    }
}

impl Engine {
    pub fn create_channel(&mut self, context: *mut ibv_context) -> Result<*mut ibv_comp_channel> {
        self.nic.contexts.id(context)?;
        let events = EventQueue::new()?;
        let raw = Owned::new(ibv_comp_channel { context, fd: events.fd(), refcnt: 0 });
        self.nic.channels.insert(raw.as_ptr(), Channel { raw, events })
    }

    pub fn destroy_channel(&mut self, channel: *mut ibv_comp_channel) -> Result {
        let id = self.nic.channels.id(channel)?;
        let users = self.nic.channels[id].raw.refcnt;
        ensure!(users == 0, EBUSY, "{users} CQs still use the channel");
        self.nic.channels.remove(id);
        Ok(())
    }

    pub fn create_cq(
        &mut self,
        context: *mut ibv_context,
        cqe: c_int,
        cq_context: *mut c_void,
        channel: *mut ibv_comp_channel,
        vector: c_int,
    ) -> Result<*mut ibv_cq> {
        let nic = &mut self.nic;
        let (context_id, channel_id) = (nic.contexts.id(context)?, nic.channels.optional_id(channel)?);
        let capacity = nic.check_cq_size(context_id, cqe)?;
        ensure!(
            (0..COMP_VECTORS).contains(&vector),
            EINVAL,
            "comp_vector {vector} is not below {COMP_VECTORS}"
        );
        let cq = ibv_cq_ex { context, channel, cq_context, handle: nic.cqs.next_id()?, cqe, ..zeroed() };
        if let Some(channel) = channel_id {
            let channel = &mut nic.channels[channel].raw;
            ensure!(channel.context == context, EINVAL, "the channel belongs to another context");
            channel.refcnt += 1;
        }
        let cq = Cq {
            entries: Fifo::default(),
            capacity,
            armed: Armed::No,
            raw: Owned::new(RawCq { cq, current: zeroed() }),
            context: context_id,
            users: 0,
            channel: channel_id,
            unacknowledged: 0,
        };
        nic.cqs.insert(cq.handle(), cq)
    }

    pub fn resize_cq(&mut self, cq: *mut ibv_cq, cqe: c_int) -> Result {
        let id = self.nic.cqs.id(cq)?;
        let capacity = self.nic.check_cq_size(self.nic.cqs[id].context, cqe)?;
        let cq = &mut self.nic.cqs[id];
        ensure!(!cq.has_overrun(), EINVAL, "the CQ has overrun");
        ensure!(
            cq.len() <= capacity,
            EINVAL,
            "the CQ holds {} completions, which is more than {cqe}",
            cq.len()
        );
        (cq.capacity, cq.raw.cq.cqe) = (capacity, cqe);
        Ok(())
    }

    pub fn destroy_cq(&mut self, cq: *mut ibv_cq) -> Result {
        let id = self.nic.cqs.id(cq)?;
        let Cq { users, unacknowledged, context, .. } = self.nic.cqs[id];
        ensure!(users == 0, EBUSY, "{users} queues still use the CQ");
        wait_for_acks(unacknowledged, "ibv_ack_cq_events")?;
        self.nic.retract_events(context, Subject::Cq(cq))?;
        self.nic.remove_cq(id);
        Ok(())
    }

    /// Does the work that waits, and hands up to `wanted` completions to `put` with their positions.
    #[inline(always)]
    pub fn poll_cq(
        &mut self,
        id: Id,
        handle: *mut ibv_cq,
        wanted: usize,
        mut put: impl FnMut(usize, ibv_wc),
    ) -> Result<usize> {
        self.nic.cqs.confirm(id, handle)?;
        let mut taken = self.pump_for_poll(
            id,
            wanted,
            #[inline(always)]
            |index, completion| put(index, completion.to_wc()),
        );
        let cq = &mut self.nic.cqs[id];
        while taken < wanted
            && let Some(completion) = cq.entries.pop()
        {
            if completion.is_send() {
                self.qps[wire::index_of(completion.qp_num)].sq.freed = completion.extra;
            }
            put(taken, completion.to_wc());
            taken += 1;
        }
        if taken == 0 && cq.has_overrun() {
            // The overrun was explained when it happened.
            return Err(crate::error::Error::routine(libc::EOVERFLOW));
        }
        Ok(taken)
    }

    pub fn arm_cq(&mut self, cq: *mut ibv_cq, solicited_only: c_int) -> Result {
        let cq = self.nic.cqs.find(cq)?;
        cq.armed = cq.armed.max(if solicited_only == 0 { Armed::ForAny } else { Armed::ForSolicited });
        self.expect_sleep();
        Ok(())
    }

    pub fn channel_fd(&mut self, channel: *mut ibv_comp_channel) -> Result<RawFd> {
        Ok(self.nic.channels.find(channel)?.events.fd())
    }

    pub fn take_cq_event(
        &mut self,
        channel: *mut ibv_comp_channel,
    ) -> Result<Option<(*mut ibv_cq, *mut c_void)>> {
        Ok(self.nic.channels.find(channel)?.events.pop().map(|id| {
            let cq = &mut self.nic.cqs[id];
            cq.unacknowledged = cq.unacknowledged.wrapping_add(1);
            (cq.handle(), cq.raw.cq.cq_context)
        }))
    }

    pub fn ack_cq_events(&mut self, cq: *mut ibv_cq, count: u32) -> Result {
        let cq = self.nic.cqs.find(cq)?;
        let held = std::mem::take(&mut cq.unacknowledged);
        cq.unacknowledged = held.checked_sub(count).ok_or_else(|| {
            error!(EINVAL, "{count} events are acknowledged, but only {held} were got: ibv_destroy_cq would hang on a NIC")
        })?;
        Ok(())
    }
}
