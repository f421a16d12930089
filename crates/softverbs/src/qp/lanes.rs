//! Short paths for the commonest requests on a healthy RC queue pair.
//!
//! A lane makes every check of the general path. When one fails it declines, having changed nothing, and the
//! general path takes the request and explains it.

use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::{Qp, Request};
use crate::engine::Nic;
use crate::fabric::LinkId;
use crate::fabric::link::Attention;
use crate::fabric::wire::{self, Head, flag, kind};
use crate::shm::ring::{BODY, Record};
use crate::verbs::cq::Completion;
use crate::verbs::keys::{Asker, Key, access};
use crate::verbs::receive::Srq;
use crate::verbs::table::Table;

const SIGNALED: u32 = ibv_send_flags::IBV_SEND_SIGNALED.0;
const INLINE: u32 = ibv_send_flags::IBV_SEND_INLINE.0;

/// What follows from a queue pair's attributes, worked out when they change.
#[derive(Default)]
pub struct Lanes {
    /// What the head of each request starts as.
    pub head: Head,
    /// The size of the send queue, or 0 if the lanes are closed to it.
    slots: u32,
    /// The most inline bytes that a lane takes.
    inline: u32,
    /// The `to` and `from` of the peer's requests, or zeros if the lane is closed to them.
    expected: (u32, u32),
}

impl Qp {
    pub(super) fn plan_lanes(&mut self, nic: &Nic) {
        let (attr, open) = (&self.attr, self.service == flag::RC && self.limited == 0 && !nic.faults.any());
        let mtu = attr.path_mtu << wire::MTU_SHIFT;
        let flags = self.service | if attr.rnr_retry == 0 { flag::NO_RNR_RETRY } else { 0 };
        let receives = open && self.can_receive() && self.responder.has_heard;
        self.lanes = Lanes {
            head: Head { to: self.peer | mtu, from: self.address | self.limited, flags, ..Head::default() },
            slots: if open && self.can_send() && self.sq.max_len >= BODY as u32 {
                attr.cap.max_send_wr
            } else {
                0
            },
            inline: attr.cap.max_inline_data,
            expected: if receives { (self.address | mtu, self.peer) } else { (0, 0) },
        };
    }

    /// False if the request is left to the general path.
    #[inline(always)]
    pub(super) fn post_in_lane(&mut self, nic: &mut Nic, request: &Request<'_>) -> bool {
        let open = self.sq.used() < self.lanes.slots
            && self.sq.is_clear()
            && request.wr.send_flags & !(SIGNALED | INLINE) == 0;
        let (true, Ok(link)) = (open, self.path) else { return false };
        let posted = match (request.wr.opcode, request.with_entries::<1>(), request.with_entries::<2>()) {
            (IBV_WR_SEND, Some(request), _) => self.send_small(nic, link, &request),
            (IBV_WR_SEND, _, Some(request)) => {
                self.attr.cap.max_send_sge >= 2 && self.send_small(nic, link, &request)
            }
            (_, Some(_), _) => self.access_mapped(nic, link, &{ *request }),
            _ => false,
        };
        self.sq.posted = self.sq.posted.wrapping_add(posted.into());
        posted
    }

    /// A send that fits a cell.
    #[inline(always)]
    fn send_small(&mut self, nic: &mut Nic, id: LinkId, request: &Request<'_>) -> bool {
        let len = request.len();
        if len > BODY as u64 || request.is_inline() && len > self.lanes.inline.into() {
            return false;
        }
        let sent = self.summary(request);
        let wake = if sent.signalled { flag::WAKE } else { 0 };
        let mut head = Head { len: len as u32, ..self.head(kind::SEND, wake) };
        // Tells the compiler that the payload goes in the cell.
        head.flags &= !flag::EXTENDED;
        let written = nic.write(
            id,
            head,
            None,
            #[inline(always)]
            |keys, to| request.gather_whole(keys, self.pd, to).ok_or(()),
        );
        if written != Ok(true) {
            return false;
        }
        self.sq.receives_used += 1;
        self.note_sent(nic, id, sent);
        nic.fabric.links[id].alert(Attention::Polling);
        true
    }

    /// A read, a write or an atomic with one buffer, on memory that this process maps.
    #[inline(never)]
    fn access_mapped(&mut self, nic: &mut Nic, link: LinkId, request: &Request<'_>) -> bool {
        let Some(request) = request.with_entries::<1>() else { return false };
        let len = request.len();
        let valid = match request.wr.opcode {
            IBV_WR_RDMA_READ => !request.is_inline(),
            IBV_WR_RDMA_WRITE => !request.is_inline() || len <= self.lanes.inline.into(),
            IBV_WR_ATOMIC_CMP_AND_SWP | IBV_WR_ATOMIC_FETCH_AND_ADD => {
                !request.is_inline() && len == 8 && self.sq.opcodes >> request.wr.opcode & 1 == 1
            }
            _ => false,
        };
        valid
            && len <= self.sq.max_len.into()
            && self.sq.sent.is_empty()
            && matches!(self.issue_direct(nic, link, &request), Some(Ok(true)))
    }

    /// Takes a plain send, whole in one record, into a receive with one buffer. Gives its completion.
    #[inline(always)]
    pub fn receive_in_lane(
        &mut self,
        srqs: &mut Table<Srq>,
        keys: &Table<Key>,
        record: &Record<'_>,
    ) -> Option<Completion> {
        let head = &record.head;
        let plain = (head.to, head.from) == self.lanes.expected
            && head.kind == kind::SEND
            && head.flags & !(flag::WAKE | flag::NO_RNR_RETRY) == 0
            && head.seq == self.responder.seq
            && self.responder.is_clear();
        if !plain {
            return None;
        }
        let (queue, pd) = match self.srq {
            None => (&mut self.rq, self.pd),
            Some(srq) => {
                Some(&mut srqs[srq]).filter(|srq| !srq.is_armed()).map(|srq| (&mut srq.queue, srq.pd))?
            }
        };
        let receive = queue.posted.front()?;
        let [buffer] = receive.list[..] else { return None };
        let asker = Asker::local(pd, access::LOCAL_WRITE);
        let memory = keys
            .find_span(asker, buffer.lkey, buffer.addr, head.len.into())
            .filter(|_| head.len <= buffer.length)?;
        memory.copy_from(record.payload);
        let wr_id = queue.posted.pop_front()?.wr_id;
        self.responder.ticket += u64::from(self.srq.is_none());
        self.responder.seq = head.seq.wrapping_add(1);
        let (qp_num, src_qp, opcode) =
            (self.number, head.from & wire::QPN_MASK, ibv_wc_opcode::IBV_WC_RECV as u8);
        Some(Completion { wr_id, qp_num, src_qp, byte_len: head.len, opcode, ..Completion::default() })
    }
}
