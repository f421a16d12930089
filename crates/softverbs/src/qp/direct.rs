//! Shortcuts through the peer's heap: a requester that reads, writes and places messages by itself.
//!
//! A shortcut makes the responder's checks of state, key, bounds and rights, from the peer's board. If any fails, the request
//! travels as records instead, so that errors have one source.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::execute::apply_atomic;
use super::transmit::Issued;
use super::{Failure, Qp, Request};
use crate::engine::Nic;
use crate::fabric::LinkId;
use crate::fabric::link::{Attention, Link};
use crate::fabric::wire::{self, Extension, flag, kind};
use crate::shm::Span;
use crate::shm::board::{self, Board, Gate, OFFERS};
use crate::shm::heap::{HeapView, Place};
use crate::verbs::keys::{Asker, access, offset_within};

/// A shorter message is quicker through the ring than by way of the receiver's offer.
pub(super) const WORTH_PLACING: u32 = 1024;

/// A stay in a peer's heap, which the peer waits for before it takes back what the visitor uses.
struct Visit<'a> {
    word: &'a AtomicU64,
    heap: &'a HeapView,
    qp: u32,
    caller: u64,
}

impl<'a> Visit<'a> {
    #[inline(always)]
    fn new(link: &'a Link, visitor: &Qp) -> Option<Self> {
        let caller = caller(visitor.address | visitor.limited, visitor.attr.sq_psn, visitor.peer);
        Some(Self {
            word: link.writer.visit(),
            heap: link.heap.as_ref()?,
            qp: wire::index_of(visitor.peer),
            caller,
        })
    }

    /// Announces the use of `key`, and passes the peer's queue pair.
    #[inline(always)]
    fn enter(&self, key: u32) -> Option<Gate> {
        self.word.store(board::visit_of(self.qp, key), Relaxed);
        compiler_fence(SeqCst);
        self.heap.board().gate(self.qp, self.caller)
    }

    #[inline(always)]
    fn reach(&self, key: u32, right: u32, addr: u64, len: u64) -> Option<Span<'_>> {
        let (gate, region) = (self.enter(key)?, self.heap.board().region(key)?);
        let offset = offset_within(region.iova, region.len, addr, len)?;
        let allowed = region.pd == gate.pd && region.access & gate.access & right != 0;
        let place = Place { offset: region.place.offset.wrapping_add(offset), ..region.place };
        self.heap.span(place, len as usize).filter(|_| allowed)
    }
}

impl Drop for Visit<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.word.store(0, Release);
    }
}

/// What both ends of a sound connection agree on.
#[inline(always)]
fn caller(requester: u32, psn: u32, responder: u32) -> u64 {
    u64::from(requester) << 32 | u64::from(responder & !wire::QPN_MASK | psn)
}

impl Qp {
    /// None if the request must travel as records.
    #[inline(always)]
    pub(super) fn issue_direct(
        &mut self,
        nic: &mut Nic,
        link: LinkId,
        request: &Request<'_>,
    ) -> Option<Issued> {
        if self.service != flag::RC || self.sq.offset > 0 || request.len() == 0 {
            return None;
        }
        let right = match request.wr.opcode {
            IBV_WR_RDMA_READ => access::REMOTE_READ,
            IBV_WR_RDMA_WRITE => access::REMOTE_WRITE,
            _ if request.is_atomic() => access::REMOTE_ATOMIC,
            _ if request.is_send() && request.len() >= WORTH_PLACING.into() => {
                return self.place(nic, link, request);
            }
            _ => return None,
        };
        let (addr, key) = request.target();
        if !self.sq.sent.is_empty() {
            Visit::new(&nic.fabric.links[link], self)?.reach(key, right, addr, request.len())?;
            if !self.is_drained(nic) {
                return Some(Ok(false));
            }
        }
        let visit = Visit::new(&nic.fabric.links[link], self)?;
        let memory = visit.reach(key, right, addr, request.len())?;
        let done = if right == access::REMOTE_WRITE {
            nic.has_written.set(true);
            request.gather_in_order(&nic.keys, self.pd, memory)
        } else if right == access::REMOTE_READ {
            nic.order_read();
            nic.keys.scatter(Asker::local(self.pd, access::LOCAL_WRITE), request.list, 0, memory)
        } else {
            let (word, operands) = (memory.word().filter(|_| addr % 8 == 0)?, request.atomic());
            let swap = (request.wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP).then_some(operands.swap);
            let [ibv_sge { addr, lkey, .. }] = *request.list else { return None };
            let landing = nic.keys.find_span(Asker::local(self.pd, access::LOCAL_WRITE), lkey, addr, 8)?;
            landing.copy_from(Span::of(&apply_atomic(word, operands.compare_add, swap)));
            Ok(())
        };
        drop(visit);
        Some(done.map_err(Failure::of_local_key).and_then(|()| self.end_now(nic, request)))
    }

    /// Copies a message into the receive that it is bound to consume, and sends only word of that.
    #[inline(never)]
    fn place(&mut self, nic: &mut Nic, link: LinkId, request: &Request<'_>) -> Option<Issued> {
        let visit = Visit::new(&nic.fabric.links[link], self)?;
        let ticket = visit.enter(0)?.first_ticket.wrapping_add(self.sq.receives_used);
        let buffer = visit
            .heap
            .board()
            .offer(visit.qp, ticket)
            .filter(|buffer| request.len() <= buffer.length.into())?;
        let memory = visit.reach(buffer.lkey, access::LOCAL_WRITE, buffer.addr, request.len())?;
        if let Err(why) = request.gather(&nic.keys, self.pd, 0, memory) {
            return Some(Err(Failure::of_local_key(why)));
        }
        drop(visit);
        let extension = Extension { operand: ticket, total: request.len() as u32, ..Extension::default() };
        let head = self.last_head(request, kind::PLACED);
        let written = nic.write(link, Attention::Polling, head, Some(&extension), |_, _| Ok::<_, ()>(()));
        let Ok(Some(position)) = written else {
            self.wait_for(nic, link);
            return Some(Ok(false));
        };
        self.sq.receives_used += 1;
        self.note_sent(nic, link, position, request);
        Some(Ok(true))
    }

    fn lends(&self, nic: &Nic) -> bool {
        nic.fabric.shortcuts && self.service == flag::RC
    }

    /// Where this queue pair offers its receives, if it does.
    #[inline(always)]
    pub(super) fn board<'a>(&self, nic: &'a Nic) -> Option<&'a Board> {
        self.lends(nic).then(|| nic.fabric.heap.board())
    }

    /// Offers the receive that was just posted, which has this one buffer.
    #[inline(always)]
    pub(super) fn offer(&self, board: Option<&Board>, buffer: &ibv_sge) {
        let ahead = self.rq.len() - 1;
        if let Some(board) = board
            && buffer.length >= WORTH_PLACING
            && ahead < OFFERS
        {
            board.post_offer(self.id, self.responder.ticket + ahead as u64, buffer);
        }
    }

    pub(super) fn open_gate(&mut self, nic: &Nic) {
        if self.lends(nic) && self.can_receive() {
            let refused = if self.attr.max_dest_rd_atomic == 0 {
                access::REMOTE_READ | access::REMOTE_ATOMIC
            } else {
                0
            };
            let access = self.attr.qp_access_flags & !refused | access::LOCAL_WRITE;
            let gate = Gate { pd: self.pd, access, first_ticket: self.responder.first_ticket };
            nic.fabric.heap.board().open_gate(
                self.id,
                caller(self.peer, self.attr.rq_psn, self.address),
                &gate,
            );
            self.responder.gate_open = true;
        }
    }

    pub(super) fn close_gate(&mut self, nic: &mut Nic) {
        if std::mem::take(&mut self.responder.gate_open) {
            nic.fabric.heap.board().close_gate(self.id);
            nic.see_visitors_out(|visit| visit >> 32 == self.id.into());
        }
    }
}
