//! Moves work along: reads the links, and hands each record and receipt to whom it concerns.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rdma_sys::ibv_event_type;

use super::{Engine, Nic};
use crate::fabric::link::{Attention, Link};
use crate::fabric::wire::{self, Pause, kind};
use crate::fabric::{LOOPBACK, LinkId};
use crate::qp;
use crate::report::explain;
use crate::shm::ring::Record;
use crate::verbs::cq::Completion;
use crate::verbs::table::Id;

/// Counts the program's polls. Written under the lock; the progress thread reads it without.
pub static POLLS: AtomicU64 = AtomicU64::new(0);

/// More records than a ring holds: all that were there at the start, and yet a bound.
const WHOLE_RING: u32 = 2048;
/// The most records of one link that a poll takes.
const POLL_BUDGET: u32 = 64;
/// After this many polls for a receipt, the peer's program has probably stopped polling, so its progress
/// thread is woken. A program that expects a message is given longer than one that is not involved.
const STALLED_ONE_SIDED: u32 = 1 << 8;
const STALLED: u32 = 1 << 13;

impl Engine {
    /// Does what can be done for every other process.
    #[inline(never)]
    pub fn pump(&mut self) {
        for index in 0..self.nic.fabric.peers.len() {
            self.pump_link(self.nic.fabric.peers[index]);
        }
    }

    /// Like [`Self::pump`], but leaves records that CQ `cq` has no use for yet. Receives that are next in that
    /// CQ go straight to `put`; gives how many did.
    #[inline(always)]
    pub fn pump_for_poll(&mut self, cq: Id, wanted: usize, mut put: impl FnMut(usize, Completion)) -> usize {
        let polls = POLLS.load(Relaxed) + 1;
        POLLS.store(polls, Relaxed);
        let (mut index, mut taken) = (0, 0);
        while let Some(&id) = self.nic.fabric.peers.get(index) {
            index += 1;
            let link = &self.nic.fabric.links[id];
            let awaited = link.awaited;
            if link.reader.has_record() {
                taken = self.skim(id, cq, taken..wanted, &mut put);
            } else {
                link.reader.anticipate();
            }
            // Receipts cost a cache miss, which should seldom delay a message.
            if awaited && (taken == 0 || polls.is_multiple_of(16)) {
                self.check_receipts(id);
            }
        }
        taken
    }

    /// Fills the positions `room` of a poll from a link that has a record. Gives the first still empty.
    #[inline(never)]
    fn skim(
        &mut self,
        id: LinkId,
        cq: Id,
        room: Range<usize>,
        put: &mut impl FnMut(usize, Completion),
    ) -> usize {
        let mut taken = room.start;
        let Nic { fabric, cqs, srqs, keys, .. } = &mut self.nic;
        let link = &mut fabric.links[id];
        // SAFETY: each record is used only in its own turn of the loop.
        let peek = |link: &Link| unsafe { link.reader.peek() }.ok().flatten();
        if cqs[cq].is_idle()
            && let Some((first, _)) = peek(link)
            && let Some(qp) =
                self.qps.get_mut(wire::index_of(first.head.to)).filter(|qp| qp.recv_cq == Some(cq))
            && let Some(mut inlet) = qp.inlet(srqs, keys)
        {
            while taken < room.end
                && let Some((record, end)) = peek(link)
                && let Some(completion) = inlet.take(&record)
            {
                link.take(&record, end);
                put(taken, completion);
                taken += 1;
                if taken % 4 == 2 {
                    link.reader.read_ahead();
                }
            }
        }
        if taken == room.start {
            self.drain(id, POLL_BUDGET, Some((cq, room.len())));
        } else {
            link.give_receipts();
        }
        taken
    }

    /// The program is about to sleep, so from now on peers must wake the progress thread.
    pub fn expect_sleep(&mut self) {
        self.polls_when_armed = POLLS.load(Relaxed);
        self.pay(Attention::Asleep);
    }

    /// Tells the peers how closely their rings are watched, and takes what they wrote before they knew.
    pub(super) fn pay(&mut self, attention: Attention) {
        self.nic.fabric.peers.iter().for_each(|&id| self.nic.fabric.links[id].pay(attention));
        self.pump();
    }

    fn pump_link(&mut self, id: LinkId) {
        if self.nic.fabric.links[id].reader.has_record() {
            self.drain(id, WHOLE_RING, None);
        }
        if self.nic.fabric.links[id].awaited {
            self.check_receipts(id);
        }
    }

    #[inline(never)]
    fn check_receipts(&mut self, id: LinkId) {
        let link = &mut self.nic.fabric.links[id];
        if link.has_news() {
            return self.serve_waiting(id);
        }
        link.stalled = link.stalled.saturating_add(1);
        if link.stalled == STALLED
            || link.stalled == STALLED_ONE_SIDED && link.one_sided > link.read_settled()
        {
            link.ring();
        }
    }

    /// Executes up to `budget` records, or until a CQ has as many completions as `enough` says.
    #[inline(never)]
    fn drain(&mut self, id: LinkId, budget: u32, enough: Option<(Id, usize)>) {
        for count in 0..budget {
            let link = &mut self.nic.fabric.links[id];
            // SAFETY: links are removed only by `lose_link`, which no record's handler calls.
            let (record, end) = match unsafe { link.reader.peek() } {
                Ok(Some(record)) => record,
                Ok(None) => break,
                Err(_) => {
                    (link.broken, self.nic.chores) = (true, true);
                    break;
                }
            };
            link.take(&record, end);
            if count % 4 == 1 {
                link.reader.read_ahead();
            }
            self.dispatch(id, &record);
            if record.head.len > 1024 {
                // The writer may be waiting for this space to go on with a long message.
                self.nic.fabric.links[id].reader.free();
            }
            if enough.is_some_and(|(cq, wanted)| self.nic.cqs[cq].len() >= wanted) {
                break;
            }
        }
        self.nic.fabric.links[id].give_receipts();
    }

    #[inline(always)]
    fn dispatch(&mut self, link: LinkId, record: &Record<'_>) {
        let nic = &mut self.nic;
        match (record.head.kind, self.qps.get_mut(wire::index_of(record.head.to))) {
            (..kind::CANCEL, Some(qp)) => qp.on_request(nic, link, record),
            (..kind::CANCEL, None) => qp::send_pause(nic, link, &record.head, Pause::NoQp),
            (kind::CANCEL, Some(qp)) => qp.on_cancel(link, &record.head),
            (kind::REPLY..=kind::NAK, Some(qp)) => qp.on_answer(nic, link, record),
            (kind::CM, _) => self.on_cm_message(link, record.payload),
            _ => {}
        }
    }

    /// A link has new receipts: lets every queue pair that waits for any go on. Each that cannot, waits anew.
    fn serve_waiting(&mut self, id: LinkId) {
        let link = &mut self.nic.fabric.links[id];
        (link.awaited, link.stalled) = (false, 0);
        if link.has_backlog() {
            link.flush_backlog();
            link.give_receipts();
        }
        let waiting = self.nic.waiting.len();
        for index in 0..waiting {
            if let Some(qp) = self.qps.get_mut(self.nic.waiting[index]) {
                qp.resume(&mut self.nic);
            }
        }
        self.nic.waiting.drain(..waiting);
    }

    /// Goes on with the requests that a queue pair has parked.
    #[cold]
    pub fn replay(&mut self, id: Id) {
        if let Some(qp) = self.qps.get_mut(id) {
            qp.replay(&mut self.nic);
        }
    }

    /// Traffic within the process is carried out before the call that caused it returns.
    #[cold]
    pub fn do_chores(&mut self) {
        while std::mem::take(&mut self.nic.chores) {
            self.pump_link(LOOPBACK);
            self.nic.chores |= self.nic.fabric.links[LOOPBACK].reader.has_record();
            if std::mem::take(&mut self.nic.overran) {
                let overrun = |cq: Option<Id>| cq.is_some_and(|cq| self.nic.cqs[cq].has_overrun());
                for id in self.qps.select(|qp| overrun(qp.send_cq) || overrun(qp.recv_cq)) {
                    self.qps[id].die(&mut self.nic, ibv_event_type::IBV_EVENT_QP_FATAL);
                }
            }
            while let Some(&id) = self.nic.fabric.peers.iter().find(|&&id| self.nic.fabric.links[id].broken) {
                explain!("a peer process broke the protocol, and is cut off");
                self.lose_link(id);
            }
        }
    }

    /// A peer process is gone. What it sent before still counts.
    pub(super) fn lose_link(&mut self, id: LinkId) {
        self.pump_link(id);
        for qp in self.qps.select(|qp| qp.uses(id)) {
            self.qps[qp].lose_link(&mut self.nic, id);
        }
        self.lose_cm_peers(id);
        self.nic.fabric.remove_link(id);
        // A datagram may be waiting for room there.
        self.serve_waiting(LOOPBACK);
    }
}
