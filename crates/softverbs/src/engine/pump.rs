//! Moves work along: reads the links, and hands each record and receipt to whom it concerns.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rdma_sys::ibv_event_type;

use super::Engine;
use crate::fabric::link::Attention;
use crate::fabric::wire::{self, Pause, flag, kind};
use crate::fabric::{LOOPBACK, LinkId};
use crate::qp;
use crate::report::explain;
use crate::shm::ring::Record;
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
    pub fn pump(&mut self) {
        self.pump_peers(WHOLE_RING, |_| false);
    }

    /// Like [`Self::pump`], but leaves records that CQ `cq` has no use for yet.
    #[inline(always)]
    pub fn pump_for_poll(&mut self, cq: Id, wanted: usize) {
        POLLS.store(POLLS.load(Relaxed) + 1, Relaxed);
        self.pump_peers(POLL_BUDGET, |engine| engine.nic.cqs[cq].len() >= wanted);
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

    #[inline(always)]
    fn pump_peers(&mut self, budget: u32, enough: impl Fn(&Self) -> bool) {
        let mut index = 0;
        while let Some(&id) = self.nic.fabric.peers.get(index) {
            self.pump_link(id, budget, &enough);
            index += 1;
        }
    }

    #[inline(always)]
    fn pump_link(&mut self, id: LinkId, budget: u32, enough: impl Fn(&Self) -> bool) {
        let mut link = &mut self.nic.fabric.links[id];
        if link.reader.has_record() {
            self.drain(id, budget, enough);
            link = &mut self.nic.fabric.links[id];
        }
        if !link.awaited {
            return;
        }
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

    #[inline(always)]
    fn drain(&mut self, id: LinkId, budget: u32, enough: impl Fn(&Self) -> bool) {
        for _ in 0..budget {
            let link = &mut self.nic.fabric.links[id];
            // SAFETY: links are removed only by `lose_link`, which no record's handler calls.
            let record = match unsafe { link.reader.next() } {
                Ok(Some(record)) => record,
                Ok(None) => break,
                Err(_) => {
                    (link.broken, self.nic.chores) = (true, true);
                    break;
                }
            };
            link.wake_owed |= record.head.flags & flag::WAKE != 0;
            self.dispatch(id, &record);
            if record.head.len > 1024 {
                // The writer may be waiting for this space to go on with a long message.
                self.nic.fabric.links[id].reader.free();
            }
            if enough(self) {
                break;
            }
        }
        let link = &mut self.nic.fabric.links[id];
        link.stalled = 0;
        link.give_receipts();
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
            self.pump_link(LOOPBACK, WHOLE_RING, |_| false);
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
        self.pump_link(id, WHOLE_RING, |_| false);
        for qp in self.qps.select(|qp| qp.uses(id)) {
            self.qps[qp].lose_link(&mut self.nic, id);
        }
        self.lose_cm_peers(id);
        self.nic.fabric.remove_link(id);
        // A datagram may be waiting for room there.
        self.serve_waiting(LOOPBACK);
    }
}
