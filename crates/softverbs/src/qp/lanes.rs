//! Short paths for the commonest requests on a healthy RC queue pair.
//!
//! A lane makes every check of the general path. When one fails it declines, having changed nothing, and the
//! general path takes the request and explains it.

use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::direct::WORTH_PLACING;
use super::respond::Responder;
use super::{Qp, Request};
use crate::engine::Nic;
use crate::fabric::LinkId;
use crate::fabric::link::Attention;
use crate::fabric::wire::{self, Head, flag, kind};
use crate::shm::ring::{BODY, Record};
use crate::verbs::cq::Completion;
use crate::verbs::keys::{Asker, Key, access};
use crate::verbs::receive::{ReceiveQueue, Srq};
use crate::verbs::table::{Id, Table};

const SIGNALED: u32 = ibv_send_flags::IBV_SEND_SIGNALED.0;
const INLINE: u32 = ibv_send_flags::IBV_SEND_INLINE.0;

/// What follows from a queue pair's attributes, worked out when they change.
#[derive(Default)]
pub struct Lanes {
    /// What the head of each request starts as.
    pub head: Head,
    /// The size of the send queue, or 0 if the lanes are closed to it.
    slots: u32,
    link: LinkId,
    /// The `to` and `from` of the peer's requests, or zeros if the lane is closed to them.
    expected: (u32, u32),
}

impl Qp {
    pub(super) fn plan_lanes(&mut self, nic: &Nic) {
        let (attr, open) = (
            &self.attr,
            self.service == flag::RC && self.limited == 0 && !nic.faults.any() && !crate::report::tracing(),
        );
        let mtu = attr.path_mtu << wire::MTU_SHIFT;
        let flags = self.service | if attr.rnr_retry == 0 { flag::NO_RNR_RETRY } else { 0 };
        let receives = open && self.can_receive() && self.responder.has_heard;
        let takes_any_list = nic.devices[usize::from(self.device)].limits.inline_sge > 1;
        let sends = open && takes_any_list && self.can_send();
        self.lanes = Lanes {
            head: Head { to: self.peer | mtu, from: self.address | self.limited, flags, ..Head::default() },
            slots: if sends && self.sq.max_len >= WORTH_PLACING && self.path.is_ok() {
                attr.cap.max_send_wr
            } else {
                0
            },
            link: self.path.unwrap_or_default(),
            expected: if receives { (self.address | mtu, self.peer) } else { (0, 0) },
        };
    }

    /// False if the request is left to the general path.
    ///
    /// The lanes are functions of their own that take plain references. Only so may the compiler assume that
    /// copying the payload changes none of them.
    #[inline(always)]
    pub fn post_in_lane(&mut self, nic: &mut Nic, &Request { wr, list }: &Request<'_>) -> bool {
        match list {
            [only]
                if wr.opcode == IBV_WR_SEND && wr.send_flags & INLINE != 0 && only.length <= BODY as u32 =>
            {
                self.send_in_cell(nic, wr, std::array::from_ref(only))
            }
            _ => self.post_in_other_lane(nic, wr, list),
        }
    }

    #[inline(always)]
    fn post_in_other_lane(&mut self, nic: &mut Nic, wr: &ibv_send_wr, list: &[ibv_sge]) -> bool {
        match (wr.opcode, list.first_chunk::<1>(), list.first_chunk::<2>(), list.len()) {
            (IBV_WR_SEND, Some(list), _, 1) => self.send_small(nic, wr, list),
            (IBV_WR_SEND, _, Some(list), 2) => self.send_small(nic, wr, list),
            (IBV_WR_RDMA_READ, Some(list), _, 1) => self.access_mapped::<IBV_WR_RDMA_READ>(nic, wr, list),
            (IBV_WR_RDMA_WRITE, Some(list), _, 1) => self.access_mapped::<IBV_WR_RDMA_WRITE>(nic, wr, list),
            (IBV_WR_ATOMIC_FETCH_AND_ADD, Some(list), _, 1) => {
                self.access_mapped::<IBV_WR_ATOMIC_FETCH_AND_ADD>(nic, wr, list)
            }
            (IBV_WR_ATOMIC_CMP_AND_SWP, Some(list), _, 1) => {
                self.access_mapped::<IBV_WR_ATOMIC_CMP_AND_SWP>(nic, wr, list)
            }
            _ => false,
        }
    }

    /// The link to use, if a request of this opcode and at most `longest` bytes may take a lane.
    #[inline(always)]
    fn enter_lane(&self, request: &Request<'_>, opcode: ibv_wr_opcode::Type, longest: u32) -> Option<LinkId> {
        let open = request.wr.opcode == opcode
            && request.wr.send_flags & !(SIGNALED | INLINE) == 0
            && request.len() <= longest.into()
            && (!request.is_inline()
                || !request.fetches() && request.len() <= self.attr.cap.max_inline_data.into())
            && (request.list.len() == 1 || request.list.len() <= self.attr.cap.max_send_sge as usize)
            && self.sq.used() < self.lanes.slots
            && self.sq.is_clear();
        open.then_some(self.lanes.link)
    }

    /// An inline send that shares a cache line with its head.
    #[inline(never)]
    fn send_in_cell(&mut self, nic: &mut Nic, wr: &ibv_send_wr, list: &[ibv_sge; 1]) -> bool {
        let request = Request { wr, list };
        request.is_inline() && self.send_whole(nic, &request, BODY as u32)
    }

    /// A send that is too short to be placed.
    #[inline(never)]
    fn send_small<const N: usize>(&mut self, nic: &mut Nic, wr: &ibv_send_wr, list: &[ibv_sge; N]) -> bool {
        self.send_whole(nic, &Request { wr, list }, WORTH_PLACING - 1)
    }

    #[inline(always)]
    fn send_whole(&mut self, nic: &mut Nic, request: &Request<'_>, longest: u32) -> bool {
        let Some(link) = self.enter_lane(request, IBV_WR_SEND, longest) else { return false };
        let mut head = self.head(kind::SEND, u8::from(self.signals(request)) * flag::WAKE);
        (head.len, head.imm, head.flags) = (request.len() as u32, 0, head.flags & !flag::EXTENDED);
        let written = nic.write(
            link,
            Attention::Polling,
            head,
            None,
            #[inline(always)]
            |keys, to| request.gather_whole(keys, self.pd, to).ok_or(()),
        );
        let Ok(Some(position)) = written else { return false };
        self.sq.posted = self.sq.posted.wrapping_add(1);
        self.sq.receives_used += 1;
        self.note_sent(nic, link, position, request);
        true
    }

    /// A read, a write or an atomic with one buffer, on memory that this process maps.
    #[inline(never)]
    fn access_mapped<const OPCODE: u32>(
        &mut self,
        nic: &mut Nic,
        wr: &ibv_send_wr,
        list: &[ibv_sge; 1],
    ) -> bool {
        let request = Request { wr, list };
        let Some(link) = self.enter_lane(&request, OPCODE, self.sq.max_len) else { return false };
        let done = (!request.is_atomic() || request.len() == 8 && self.sq.opcodes >> OPCODE & 1 == 1)
            && self.sq.sent.is_empty()
            && matches!(self.issue_direct(nic, link, &request), Some(Ok(true)));
        self.sq.posted = self.sq.posted.wrapping_add(done.into());
        done
    }

    /// Posts receives of one buffer each, for as long as `next` gives one and there is room.
    #[inline(never)]
    pub fn post_receives_in_lane<'a>(
        &mut self,
        nic: &Nic,
        mut next: impl FnMut() -> Option<(u64, &'a ibv_sge)>,
    ) {
        if !self.can_receive() || self.has_parked() {
            return;
        }
        let board = self.board(nic);
        for _ in 0..self.rq.room() {
            let Some((wr_id, buffer)) = next() else { return };
            self.rq.push(wr_id, buffer);
            self.offer(board, buffer);
        }
    }

    /// The lane for the peer's plain sends, unless something stands before them.
    #[inline(always)]
    pub fn inlet<'a>(&'a mut self, srqs: &'a mut Table<Srq>, keys: &'a Table<Key>) -> Option<Inlet<'a>> {
        if !self.responder.is_clear() {
            return None;
        }
        let (queue, pd) = match self.srq {
            None => (&mut self.rq, self.pd),
            Some(srq) => {
                Some(&mut srqs[srq]).filter(|srq| !srq.is_armed()).map(|srq| (&mut srq.queue, srq.pd))?
            }
        };
        let Responder { seq, ticket, .. } = &mut self.responder;
        Some(Inlet {
            queue,
            pd,
            keys,
            region: None,
            expected: self.lanes.expected,
            qp_num: self.number,
            seq,
            ticket,
        })
    }
}

/// Takes a run of one queue pair's plain sends, each whole in one record, into receives with one buffer.
pub struct Inlet<'a> {
    queue: &'a mut ReceiveQueue,
    pd: Id,
    keys: &'a Table<Key>,
    /// The region of the last receive, which the next one likely shares.
    region: Option<&'a Key>,
    expected: (u32, u32),
    qp_num: u32,
    seq: &'a mut u32,
    /// Means nothing on an SRQ, whose receives are not offered.
    ticket: &'a mut u64,
}

impl Inlet<'_> {
    #[inline(always)]
    pub fn take(&mut self, record: &Record<'_>) -> Option<Completion> {
        let head = &record.head;
        let plain = (head.to, head.from) == self.expected
            && head.kind == kind::SEND
            && head.flags & !(flag::WAKE | flag::NO_RNR_RETRY) == 0
            && head.seq == *self.seq;
        if !plain {
            return None;
        }
        let wr_id = self.queue.pop_if(
            #[inline(always)]
            |receive| {
                if self.region.is_none_or(|region| region.key != receive.lkey) {
                    self.region = self.keys.open_to(Asker::local(self.pd, access::LOCAL_WRITE), receive.lkey);
                }
                let memory = self.region?.span(receive.addr, head.len.into());
                memory.filter(|_| head.len <= receive.length).map(|memory| memory.copy_from(record.payload))
            },
        )?;
        (*self.seq, *self.ticket) = (head.seq.wrapping_add(1), *self.ticket + 1);
        let (qp_num, src_qp, opcode) =
            (self.qp_num, self.expected.1 & wire::QPN_MASK, ibv_wc_opcode::IBV_WC_RECV as u8);
        Some(Completion { wr_id, qp_num, src_qp, byte_len: head.len, opcode, ..Completion::default() })
    }
}
