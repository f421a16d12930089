//! What each request does to the responder's memory and receives. A request that must wait changes nothing.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, fence};

use rdma_sys::ibv_wc_opcode::*;
use rdma_sys::ibv_wc_status::*;
use rdma_sys::*;

use super::address::GRH_LEN;
use super::attributes::{Service, Spec};
use super::cq::{Completion, CompletionQueue};
use super::packet::{DatagramExtension, Extension, Failure, Header, Packet, flag, opcode};
use super::receive::{Receive, ReceiveQueue, Srq};
use super::round::{Round, effect};
use crate::device::mtu_bytes;
use crate::ffi::zeroed;
use crate::mem::guarded::Memory;
use crate::mem::keys::{Asker, Lookup, access, access_names, total_len};
use crate::mem::span::Span;
use crate::numbers::QPN_MASK;

pub enum Refusal {
    /// No receive is posted.
    Rnr,
    Failed(Box<Failure>),
}

impl From<Box<Failure>> for Refusal {
    fn from(failure: Box<Failure>) -> Self {
        Self::Failed(failure)
    }
}

/// A compare-and-swap, or else a fetch-and-add. Gives the old value.
#[inline(always)]
pub fn apply_atomic(word: &AtomicU64, swaps: bool, [operand, swap]: [u64; 2]) -> u64 {
    if swaps {
        word.compare_exchange(operand, swap, SeqCst, SeqCst).unwrap_or_else(|found| found)
    } else {
        word.fetch_add(operand, SeqCst)
    }
}

pub struct Executor {
    pub spec: Spec,
    pub rq: ReceiveQueue,
    /// How many receives have been taken from `rq`.
    pub receives_taken: u64,
    /// Where receives come from if not from `rq`, where they complete, and the domains of their keys and of
    /// one-sided requests. On XRC each request names an SRQ, which decides all four.
    srq: Option<Arc<Srq>>,
    pub cq: Option<Arc<CompletionQueue>>,
    receive_pd: u32,
    pd: u32,
    /// A receive that has been taken and has not completed, and how much of it is filled.
    open_receive: Option<(Receive, u32)>,
    /// How many requests have been executed.
    pub executed: u32,
    peer: u32,
    rights: u32,
    read_depth: u8,
    qkey: u32,
    mtu: u32,
    /// The longest message that both ends would cut into the same packets, and the requester's MTU.
    longest: (u32, u32),
}

impl Executor {
    pub fn new(spec: Spec) -> Self {
        Self {
            rq: ReceiveQueue::new(spec.cap.max_recv_wr, spec.cap.max_recv_sge),
            receives_taken: 0,
            srq: spec.srq.clone(),
            cq: spec.recv_cq.clone(),
            receive_pd: spec.srq.as_ref().map_or(spec.pd, |srq| srq.pd),
            pd: spec.pd,
            open_receive: None,
            executed: 0,
            peer: 0,
            rights: 0,
            read_depth: 0,
            qkey: 0,
            mtu: 0,
            longest: (u32::MAX, 0),
            spec,
        }
    }

    pub fn configure(&mut self, attr: &ibv_qp_attr) {
        (self.peer, self.rights, self.read_depth) =
            (attr.dest_qp_num, attr.qp_access_flags, attr.max_dest_rd_atomic);
        (self.qkey, self.mtu) = (attr.qkey, mtu_bytes(attr.path_mtu));
    }

    /// Starts afresh with a requester that was reset, perhaps in the middle of a message.
    pub fn restart(&mut self) {
        self.receives_taken = 0;
        if let Some((receive, _)) = self.open_receive.take_if(|_| self.srq.is_none()) {
            self.rq.posted.push_front(receive);
        }
    }

    pub fn meet_requester(&mut self, mtu: u32) {
        self.longest = (if mtu == self.mtu { u32::MAX } else { mtu.min(self.mtu) }, mtu);
    }

    /// The remote rights that the queue pair itself does not refuse.
    pub fn usable_rights(&self) -> u32 {
        self.rights & if self.read_depth == 0 { access::REMOTE_WRITE } else { access::REMOTE }
    }

    /// The checks that every request of a connection meets first.
    #[inline(always)]
    fn admit(&mut self, extension: &Extension) -> Result<(), Box<Failure>> {
        if extension.total > self.longest.0 {
            return Err(self.why_too_long());
        }
        if self.spec.service == Service::Xrc
            && self.srq.as_ref().is_none_or(|srq| srq.number != extension.srq)
        {
            return self.choose_srq(extension.srq);
        }
        Ok(())
    }

    #[cold]
    fn why_too_long(&self) -> Box<Failure> {
        Failure::invalid(format!("path_mtu is {} bytes, and the requester's is {}", self.mtu, self.longest.1))
    }

    #[cold]
    fn choose_srq(&mut self, number: u32) -> Result<(), Box<Failure>> {
        let srq = self.spec.xrcd.as_ref().and_then(|domain| domain.lock().get(&number).cloned());
        let srq = srq.filter(|_| self.open_receive.is_none());
        let srq = srq.ok_or_else(|| {
            Failure::invalid(format!("the QP's process has no SRQ {number:#x} in its XRC domain"))
        })?;
        (self.cq, self.receive_pd, self.pd, self.srq) = (srq.cq.clone(), srq.pd, srq.pd, Some(srq));
        Ok(())
    }

    /// Executes a packet of a send or a write. If that fills a receive, the caller is to acknowledge the packet and
    /// only then [`Self::complete`] the receive: a program may exit as soon as it has its message.
    #[inline(always)]
    pub fn execute(
        &mut self,
        packet: &Packet<'_>,
        keys: &Lookup<'_>,
        round: &mut Round<'_>,
    ) -> Result<Option<ibv_wc>, Refusal> {
        let Extension { offset, total, .. } = packet.extension;
        let end = offset.checked_add(packet.payload.len() as u32).filter(|&end| end <= total);
        let is_last = end.ok_or_else(|| Failure::invalid("the request is malformed"))? == total;
        self.admit(&packet.extension)?;
        match packet.header.opcode {
            opcode::SEND => self.receive(packet, is_last, keys, round),
            opcode::PLACED if self.is_next_receive(packet.extension.addr) => {
                self.receive(packet, true, keys, round)
            }
            opcode::WRITE | opcode::ATOMIC_WRITE => self.write(packet, is_last, keys, round),
            _ => Err(Failure::invalid("the operation does not exist on a QP of this type").into()),
        }
    }

    fn is_next_receive(&self, number: u64) -> bool {
        self.srq.is_none() && self.open_receive.is_none() && number == self.receives_taken
    }

    #[inline(always)]
    fn take_receive(&mut self) -> Result<Receive, Refusal> {
        let receive = match &self.srq {
            None => self.rq.posted.pop().inspect(|_| self.receives_taken += 1),
            Some(srq) => srq.take(self.spec.index()),
        };
        receive.ok_or_else(|| self.why_no_receive())
    }

    #[cold]
    fn why_no_receive(&mut self) -> Refusal {
        match self.srq.take_if(|srq| srq.is_destroyed()) {
            Some(srq) => Failure::invalid(format!("SRQ {:#x} was destroyed", srq.number)).into(),
            None => Refusal::Rnr,
        }
    }

    /// Copies `bytes` to `offset` of a receive, which must hold `total` bytes.
    #[inline(always)]
    fn fill(
        &self,
        receive: &Receive,
        offset: u32,
        bytes: Span<'_>,
        total: u32,
        keys: &Lookup<'_>,
    ) -> Result<(), Box<Failure>> {
        receive.buffers.with_list(
            #[inline(always)]
            |list| {
                if total_len(list) < total.into() {
                    return Err(self.why_too_short(receive.wr_id, total_len(list), total));
                }
                keys.scatter(self.receive_pd, list, offset as usize, bytes).map_err(Failure::of_local_key)
            },
        )
    }

    #[cold]
    fn why_too_short(&self, wr_id: u64, room: u64, total: u32) -> Box<Failure> {
        let grh = if self.spec.service == Service::Ud { ", with its 40 for the GRH," } else { "" };
        Failure::new(
            IBV_WC_LOC_LEN_ERR,
            format!("the message{grh} has {total} bytes, and receive {wr_id} only {room}"),
        )
    }

    /// The completion of a receive that succeeded.
    #[inline(always)]
    fn success(&self, wr_id: u64, header: Header, opcode: ibv_wc_opcode::Type, byte_len: u32) -> ibv_wc {
        let (wc_flags, imm_data) = match header.flags & (flag::IMMEDIATE | flag::INVALIDATE) {
            0 => (0, 0),
            flag::INVALIDATE => (ibv_wc_flags::IBV_WC_WITH_INV.0, header.imm),
            _ => (ibv_wc_flags::IBV_WC_WITH_IMM.0, header.imm),
        };
        let (qp_num, src_qp) = (self.spec.number, self.peer);
        let imm_data_invalidated_rkey_union = imm_data_invalidated_rkey_union_t { imm_data };
        ibv_wc {
            wr_id,
            opcode,
            byte_len,
            qp_num,
            src_qp,
            wc_flags,
            imm_data_invalidated_rkey_union,
            ..zeroed()
        }
    }

    #[inline(always)]
    pub fn complete(&self, wc: ibv_wc, flags: u8, round: &mut Round<'_>) {
        if let Some(cq) = &self.cq {
            round.complete(cq, Completion::of_receive(wc), flags & flag::SOLICITED != 0);
        }
    }

    /// One piece of a send. On failure the receive stays open, to complete with the error.
    #[inline(always)]
    fn receive(
        &mut self,
        packet: &Packet<'_>,
        is_last: bool,
        keys: &Lookup<'_>,
        round: &mut Round<'_>,
    ) -> Result<Option<ibv_wc>, Refusal> {
        let Packet { header, extension: Extension { offset, total, .. }, payload } = *packet;
        let (receive, filled) = match self.open_receive {
            Some(_) => self.open_receive.take().expect("it was just seen"),
            None if offset == 0 => (self.take_receive()?, 0),
            // Unreliable service: the first piece found no receive.
            None if !self.spec.service.is_reliable() => return Ok(None),
            None => return Err(Failure::invalid("a message lacks its beginning").into()),
        };
        let result = match self.fill(&receive, offset, payload, total, keys) {
            Ok(()) if offset != 0 && offset != filled => {
                Err(Failure::invalid("a piece of a message is missing"))
            }
            Ok(()) if header.flags & flag::INVALIDATE != 0 => {
                keys.keys.invalidate_window(self.pd, header.imm).map_err(Failure::invalid)
            }
            result => result,
        };
        let outcome = match result {
            Ok(()) if is_last => {
                self.executed = self.executed.wrapping_add(1);
                return Ok(Some(self.success(receive.into_wr_id(), header, IBV_WC_RECV, total)));
            }
            Ok(()) => Ok(None),
            Err(failure) => Err(failure.into()),
        };
        self.open_receive = Some((receive, offset + payload.len() as u32));
        round.effects |= effect::UNPOLLED;
        outcome
    }

    pub fn receive_datagram(
        &mut self,
        packet: &Packet<'_>,
        keys: &Lookup<'_>,
        round: &mut Round<'_>,
    ) -> Result<(), Refusal> {
        let DatagramExtension { from, qkey, slid, service_level, has_grh, .. } =
            zerocopy::transmute!(packet.extension);
        if qkey != self.qkey {
            return Err(Failure::invalid(format!(
                "the datagram has Q_Key {qkey:#x}, and the QP {:#x}",
                self.qkey
            ))
            .into());
        }
        let (receive, offset) = (self.take_receive()?, if has_grh == 0 { GRH_LEN as u32 } else { 0 });
        let total = offset + packet.payload.len() as u32;
        if let Err(failure) = self.fill(&receive, offset, packet.payload, total, keys) {
            self.open_receive = Some((receive, 0));
            return Err(failure.into());
        }
        let mut wc = self.success(receive.wr_id, packet.header, IBV_WC_RECV, total);
        (wc.src_qp, wc.slid, wc.sl) = (from & QPN_MASK, slid, service_level as u8);
        wc.wc_flags |= if has_grh == 0 { 0 } else { ibv_wc_flags::IBV_WC_GRH.0 };
        self.complete(wc, packet.header.flags, round);
        Ok(())
    }

    /// Checks a one-sided request against the queue pair's rights and its key's.
    #[inline(always)]
    fn authorize<'k>(
        &self,
        extension: &Extension,
        rights: u32,
        keys: &'k Lookup<'_>,
    ) -> Result<Memory<'k>, Box<Failure>> {
        if self.rights & rights == 0 {
            return Err(Failure::invalid(format!("the QP's qp_access_flags lack {}", access_names(rights))));
        }
        let asker = Asker { pd: self.pd, rights, through: Some(self.spec.number) };
        keys.reach(asker, extension.key, extension.addr, extension.total.into())
            .map_err(Failure::of_remote_key)
    }

    /// The word that an atomic of any kind acts on.
    fn word<'k>(memory: Memory<'k>, addr: u64) -> Result<&'k AtomicU64, Box<Failure>> {
        let word = memory.word().map_err(Failure::of_remote_key)?.filter(|_| addr.is_multiple_of(8));
        word.ok_or_else(|| {
            Failure::invalid(format!("the address {addr:#x} of an atomic is not a multiple of 8"))
        })
    }

    #[inline(always)]
    fn write(
        &mut self,
        packet: &Packet<'_>,
        is_last: bool,
        keys: &Lookup<'_>,
        round: &mut Round<'_>,
    ) -> Result<Option<ibv_wc>, Refusal> {
        let Packet { header, extension, payload } = *packet;
        let memory = self.authorize(&extension, access::REMOTE_WRITE, keys)?;
        if header.opcode == opcode::ATOMIC_WRITE {
            Self::word(memory, extension.addr)?;
        }
        let receive = if header.flags & flag::IMMEDIATE == 0 { None } else { Some(self.take_receive()?) };
        if let Err(why) = memory.part(extension.offset as usize, payload.len()).copy_in_order_from(payload) {
            self.open_receive = self.open_receive.take().or(receive.map(|receive| (receive, 0)));
            return Err(Failure::of_remote_key(why).into());
        }
        self.executed = self.executed.wrapping_add(is_last.into());
        if receive.is_none() {
            round.effects |= effect::UNPOLLED;
        }
        Ok(receive
            .map(|receive| self.success(receive.wr_id, header, IBV_WC_RECV_RDMA_WITH_IMM, extension.total)))
    }

    /// Executes a read or an atomic: fills `to` with its response from byte `offset` on. The key is checked anew
    /// for each piece.
    pub fn respond(
        &mut self,
        packet: &Packet<'_>,
        offset: u32,
        to: Span<'_>,
        keys: &Lookup<'_>,
    ) -> Result<(), Box<Failure>> {
        let (Packet { header, extension, payload }, depth) = (packet, self.read_depth);
        self.admit(extension)?;
        if !self.spec.service.is_reliable()
            || header.opcode != opcode::READ && (payload.len(), extension.total) != (16, 8)
        {
            return Err(Failure::invalid("the request is malformed"));
        }
        if header.imm > depth.into() {
            let why =
                format!("{} reads and atomics are in flight, and max_dest_rd_atomic is {depth}", header.imm);
            return Err(Failure::invalid(why));
        }
        if header.opcode == opcode::READ {
            let memory = self.authorize(extension, access::REMOTE_READ, keys)?;
            // On a NIC a read passes no earlier read or write.
            fence(SeqCst);
            memory.part(offset as usize, to.len()).copy_to(to).map_err(Failure::of_remote_key)?;
        } else {
            let word = Self::word(self.authorize(extension, access::REMOTE_ATOMIC, keys)?, extension.addr)?;
            to.copy_from(Span::of(&apply_atomic(
                word,
                header.opcode == opcode::COMPARE_SWAP,
                payload.read(),
            )));
        }
        self.executed =
            self.executed.wrapping_add((offset as usize + to.len() == extension.total as usize).into());
        Ok(())
    }

    fn fail_receive(&self, wr_id: u64, status: ibv_wc_status::Type, round: &mut Round<'_>) {
        self.complete(
            ibv_wc { wr_id, status, opcode: IBV_WC_RECV, qp_num: self.spec.number, ..zeroed() },
            0,
            round,
        );
    }

    pub fn fail_open_receive(&mut self, status: ibv_wc_status::Type, round: &mut Round<'_>) {
        if let Some((receive, _)) = self.open_receive.take() {
            self.fail_receive(receive.wr_id, status, round);
        }
    }

    #[cold]
    pub fn flush(&mut self, round: &mut Round<'_>) {
        self.fail_open_receive(IBV_WC_WR_FLUSH_ERR, round);
        while let Some(receive) = self.rq.posted.pop() {
            self.fail_receive(receive.wr_id, IBV_WC_WR_FLUSH_ERR, round);
        }
    }
}
