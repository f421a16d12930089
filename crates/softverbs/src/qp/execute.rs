//! What each request does to the responder's memory and receives. A request that must wait changes nothing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use rdma_sys::ibv_wc_opcode::*;
use rdma_sys::ibv_wc_status::*;
use rdma_sys::*;

use super::respond::{Refusal, Reply, Source};
use super::{Failure, Qp};
use crate::device::mtu_bytes;
use crate::engine::Nic;
use crate::fabric::LinkId;
use crate::fabric::wire::{self, Extension, Head, Pause, flag, kind};
use crate::shm::Span;
use crate::shm::ring::Record;
use crate::verbs::cq::Completion;
use crate::verbs::keys::{Asker, access, access_names, total_len};
use crate::verbs::receive::Receive;
use crate::verbs::table::Id;

/// A receive that has been taken from its queue and has not completed.
pub struct Inbound {
    receive: Receive,
    pd: Id,
    cq: Id,
    filled: u32,
}

/// A compare-and-swap if there is a value to swap in, or else a fetch-and-add. Gives the old value.
#[inline(always)]
pub(super) fn apply_atomic(word: &AtomicU64, operand: u64, swap: Option<u64>) -> u64 {
    match swap {
        Some(swap) => word.compare_exchange(operand, swap, SeqCst, SeqCst).unwrap_or_else(|found| found),
        None => word.fetch_add(operand, SeqCst),
    }
}

#[cold]
fn invalid(why: impl Into<Box<str>>) -> Refusal {
    Failure::new(IBV_WC_REM_INV_REQ_ERR, why).into()
}

impl Qp {
    pub(super) fn execute(
        &mut self,
        nic: &mut Nic,
        link: LinkId,
        record: &Record<'_>,
    ) -> Result<(), Refusal> {
        let (head, extension) = (&record.head, record.extension());
        match self.admit(nic, head) {
            // A NIC acknowledges a repeat of the send that it has just taken, and drops it.
            Err(Pause::Psn) if head.kind == kind::SEND && head.seq.wrapping_add(1) == self.responder.seq => {
                return Ok(());
            }
            admitted => admitted.map_err(Refusal::Pause)?,
        }
        if !std::mem::replace(&mut self.responder.has_heard, true) {
            self.hear_first(nic);
        }
        if self.service == flag::UD {
            return self.receive_datagram(nic, record, &extension);
        }
        // Only another read may go ahead while the memory of earlier ones is still to be fetched.
        if head.kind != kind::READ && !self.responder.replies.is_empty() {
            return Err(Refusal::Pause(Pause::Busy));
        }
        let end = extension.offset.checked_add(head.len).filter(|&end| end <= extension.total);
        let is_last = end.ok_or_else(|| invalid("the request is malformed"))? == extension.total;
        self.check_mtu(head, &extension)?;
        let (pd, srq) = self.domain(nic, &extension)?;
        match head.kind {
            kind::SEND | kind::PLACED => self.receive(nic, record, &extension, pd, srq)?,
            kind::WRITE | kind::ATOMIC_WRITE => self.write(nic, record, &extension, pd, srq)?,
            kind::READ | kind::FETCH_ADD | kind::COMPARE_SWAP if self.is_reliable() => {
                let source = self.fetch(nic, head, &extension, pd)?;
                self.reply(nic, Reply { link, head: head.answer(kind::REPLY, 0), source });
            }
            _ => return Err(invalid("the operation does not exist on a QP of this type")),
        }
        if is_last || !matches!(head.kind, kind::SEND | kind::WRITE) {
            self.responder.seq = head.seq.wrapping_add(1);
        }
        Ok(())
    }

    #[cold]
    fn hear_first(&mut self, nic: &mut Nic) {
        self.plan_lanes(nic);
        if self.state == ibv_qp_state::IBV_QPS_RTR && self.service != flag::UD {
            self.raise(nic, ibv_event_type::IBV_EVENT_COMM_EST);
        }
        if std::mem::take(&mut self.sq.mute) {
            self.advance(nic);
        }
    }

    /// Ends that differ in their MTU disagree on the packets of any message longer than the smaller.
    fn check_mtu(&self, head: &Head, extension: &Extension) -> Result<(), Refusal> {
        let (ours, theirs) = (mtu_bytes(self.attr.path_mtu), mtu_bytes(head.to >> wire::MTU_SHIFT));
        if ours != theirs && extension.total > ours.min(theirs) {
            return Err(invalid(format!("path_mtu is {ours} bytes, and the requester's is {theirs}")));
        }
        Ok(())
    }

    /// The protection domain and the SRQ that serve a request. On XRC the request names them.
    fn domain(&self, nic: &Nic, extension: &Extension) -> Result<(Id, Option<Id>), Refusal> {
        if self.service != flag::XRC {
            return Ok((self.pd, self.srq));
        }
        let (number, identity) = (extension.srq, |xrcd: Id| nic.xrcds[xrcd].identity);
        let id = wire::index_of(number);
        let srq = nic.srqs.get(id).filter(|_| number == wire::number(nic.fabric.node, id));
        srq.filter(|srq| srq.xrc.is_some() && srq.xrc.map(|xrc| identity(xrc.0)) == self.xrcd.map(identity))
            .map(|srq| (srq.pd, Some(id)))
            .ok_or_else(|| invalid(format!("the QP's process has no SRQ {number:#x} in its XRC domain")))
    }

    #[inline(always)]
    fn take_receive(&mut self, nic: &mut Nic, srq: Option<Id>) -> Result<Inbound, Refusal> {
        let none = Refusal::Pause(Pause::NoReceive(self.attr.min_rnr_timer));
        let own_cq = self.recv_cq.unwrap_or_default();
        let Some(id) = srq else {
            let Some(receive) = self.rq.pop() else { return Err(none) };
            self.responder.ticket += 1;
            return Ok(Inbound { receive, pd: self.pd, cq: own_cq, filled: 0 });
        };
        let (receive, srq) = (nic.take_shared_receive(id), &mut nic.srqs[id]);
        let Some(receive) = receive else {
            if !srq.starved.contains(&self.id) {
                srq.starved.push_back(self.id);
            }
            return Err(none);
        };
        Ok(Inbound { receive, pd: srq.pd, cq: srq.xrc.map_or(own_cq, |xrc| xrc.1), filled: 0 })
    }

    /// Copies `bytes` to `offset` of a receive, which must hold `total` bytes.
    #[inline(always)]
    fn fill(
        &self,
        nic: &Nic,
        inbound: &Inbound,
        offset: u32,
        bytes: Span<'_>,
        total: u32,
    ) -> Result<(), Box<Failure>> {
        let Receive { wr_id, list } = &inbound.receive;
        let room = total_len(list);
        if room < total.into() {
            let grh = if self.service == flag::UD { ", with its 40 for the GRH," } else { "" };
            return Err(Failure::new(
                IBV_WC_LOC_LEN_ERR,
                format!("the message{grh} has {total} bytes, and receive {wr_id} only {room}"),
            ));
        }
        let asker = Asker::local(inbound.pd, access::LOCAL_WRITE);
        nic.keys.scatter(asker, list, offset as usize, bytes).map_err(Failure::of_local_key)
    }

    #[inline(always)]
    fn receipt(&self, head: &Head, opcode: ibv_wc_opcode::Type, byte_len: u32) -> Completion {
        let flags = match head.flags & (flag::IMMEDIATE | flag::INVALIDATE) {
            0 => 0,
            flag::INVALIDATE => ibv_wc_flags::IBV_WC_WITH_INV.0 as u8,
            _ => ibv_wc_flags::IBV_WC_WITH_IMM.0 as u8,
        };
        let (qp_num, src_qp) = (self.number, head.from & wire::QPN_MASK);
        Completion {
            qp_num,
            src_qp,
            byte_len,
            extra: head.imm,
            opcode: opcode as u8,
            flags,
            ..Completion::default()
        }
    }

    #[inline(always)]
    fn deliver(&self, nic: &mut Nic, inbound: &Inbound, head: &Head, completion: Completion) {
        nic.complete(
            inbound.cq,
            Completion { wr_id: inbound.receive.wr_id, ..completion },
            head.flags & flag::SOLICITED != 0,
        );
    }

    /// One piece of a send. On failure the receive stays in `inbound`, to complete with the error.
    fn receive(
        &mut self,
        nic: &mut Nic,
        record: &Record<'_>,
        extension: &Extension,
        pd: Id,
        srq: Option<Id>,
    ) -> Result<(), Refusal> {
        let (head, &Extension { offset, total, .. }) = (&record.head, extension);
        let placed = head.kind == kind::PLACED;
        if placed
            && (srq.is_some()
                || extension.operand != self.responder.ticket
                || self.responder.inbound.is_some())
        {
            return Err(invalid("the message was placed in another receive than the next"));
        }
        let mut inbound = match self.responder.inbound.take() {
            Some(inbound) => inbound,
            None if offset == 0 => self.take_receive(nic, srq)?,
            // Unreliable service: the first piece found no receive.
            None if !self.is_reliable() => return Ok(()),
            None => return Err(invalid("a message lacks its beginning")),
        };
        let is_last = placed || offset + head.len == total;
        let mut result = self.fill(nic, &inbound, offset, record.payload, total);
        if offset != 0 && offset != inbound.filled {
            result = Err(Failure::new(IBV_WC_REM_INV_REQ_ERR, "a piece of a message is missing"));
        }
        if result.is_ok() && head.flags & flag::INVALIDATE != 0 {
            result =
                nic.invalidate_window(pd, head.imm).map_err(|why| Failure::new(IBV_WC_REM_INV_REQ_ERR, why));
        }
        if result.is_ok() && is_last {
            self.deliver(nic, &inbound, head, self.receipt(head, IBV_WC_RECV, total));
        } else {
            inbound.filled = offset + head.len;
            self.responder.inbound = Some(inbound);
            nic.served += 1;
        }
        Ok(result?)
    }

    fn receive_datagram(
        &mut self,
        nic: &mut Nic,
        record: &Record<'_>,
        extension: &Extension,
    ) -> Result<(), Refusal> {
        let head = &record.head;
        if extension.key != self.attr.qkey {
            return Err(invalid(format!(
                "the datagram has Q_Key {:#x}, and the QP {:#x}",
                extension.key, self.attr.qkey
            )));
        }
        let inbound = self.take_receive(nic, self.srq)?;
        let total = extension.offset.saturating_add(head.len);
        if let Err(failure) = self.fill(nic, &inbound, extension.offset, record.payload, total) {
            self.responder.inbound = Some(inbound);
            return Err(failure.into());
        }
        let mut completion = self.receipt(head, IBV_WC_RECV, total);
        (completion.slid, completion.sl) = (extension.operand as u16, extension.swap as u8);
        if extension.offset == 0 {
            completion.flags |= ibv_wc_flags::IBV_WC_GRH.0 as u8;
        }
        self.deliver(nic, &inbound, head, completion);
        Ok(())
    }

    /// Checks a one-sided request against the queue pair's rights and its key's.
    fn authorize<'n>(
        &self,
        nic: &'n Nic,
        extension: &Extension,
        pd: Id,
        rights: u32,
    ) -> Result<(Asker, Span<'n>), Refusal> {
        if self.attr.qp_access_flags & rights == 0 {
            return Err(invalid(format!("the QP's qp_access_flags lack {}", access_names(rights))));
        }
        let asker = Asker { pd, rights, through: Some(self.id) };
        let memory = nic.keys.reach(asker, extension.key, extension.addr, extension.total.into());
        Ok((asker, memory.map_err(|why| Failure::new(IBV_WC_REM_ACCESS_ERR, why))?))
    }

    fn write(
        &mut self,
        nic: &mut Nic,
        record: &Record<'_>,
        extension: &Extension,
        pd: Id,
        srq: Option<Id>,
    ) -> Result<(), Refusal> {
        let head = &record.head;
        let (_, memory) = self.authorize(nic, extension, pd, access::REMOTE_WRITE)?;
        if head.kind == kind::ATOMIC_WRITE && memory.word().is_none() {
            return Err(invalid(format!(
                "the address {:#x} of an atomic write is not a multiple of 8",
                extension.addr
            )));
        }
        let inbound =
            if head.flags & flag::IMMEDIATE == 0 { None } else { Some(self.take_receive(nic, srq)?) };
        let (_, memory) = self.authorize(nic, extension, pd, access::REMOTE_WRITE)?;
        memory.part(extension.offset as usize, head.len as usize).copy_in_order(record.payload);
        nic.has_written.set(true);
        match inbound {
            Some(inbound) => self.deliver(
                nic,
                &inbound,
                head,
                self.receipt(head, IBV_WC_RECV_RDMA_WITH_IMM, extension.total),
            ),
            None => nic.served += 1,
        }
        Ok(())
    }

    /// Checks a read, or does an atomic, and gives what to reply.
    fn fetch(&self, nic: &Nic, head: &Head, extension: &Extension, pd: Id) -> Result<Source, Refusal> {
        let (in_flight, depth) = (head.imm, self.attr.max_dest_rd_atomic);
        if in_flight > depth.into() {
            return Err(invalid(format!(
                "{in_flight} reads and atomics are in flight, and max_dest_rd_atomic is {depth}"
            )));
        }
        let &Extension { key, addr, total, operand, swap, .. } = extension;
        if head.kind == kind::READ {
            let (asker, _) = self.authorize(nic, extension, pd, access::REMOTE_READ)?;
            nic.order_read();
            return Ok(Source::Memory { asker, key, addr, len: total });
        }
        let (_, memory) = self.authorize(nic, extension, pd, access::REMOTE_ATOMIC)?;
        let word = memory.word().filter(|_| addr % 8 == 0);
        let word = word
            .ok_or_else(|| invalid(format!("the address {addr:#x} of an atomic is not a multiple of 8")))?;
        Ok(Source::Value(apply_atomic(word, operand, (head.kind == kind::COMPARE_SWAP).then_some(swap))))
    }

    fn fail_receive(&self, nic: &mut Nic, cq: Id, wr_id: u64, status: ibv_wc_status::Type) {
        let (status, opcode) = (status as u8, IBV_WC_RECV as u8);
        // An XRC SRQ's CQ can be destroyed under a message that has begun.
        if nic.cqs.get(cq).is_some() {
            nic.complete(
                cq,
                Completion { wr_id, qp_num: self.number, status, opcode, ..Completion::default() },
                true,
            );
        }
    }

    pub(super) fn fail_inbound(&mut self, nic: &mut Nic, status: ibv_wc_status::Type) {
        if let Some(inbound) = self.responder.inbound.take() {
            self.fail_receive(nic, inbound.cq, inbound.receive.wr_id, status);
        }
    }

    #[cold]
    pub(super) fn flush_receives(&mut self, nic: &mut Nic) {
        self.fail_inbound(nic, IBV_WC_WR_FLUSH_ERR);
        while let Some(receive) = self.rq.pop() {
            self.fail_receive(nic, self.recv_cq.unwrap_or_default(), receive.wr_id, IBV_WC_WR_FLUSH_ERR);
        }
    }
}
