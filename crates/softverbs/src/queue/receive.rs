//! Receive queues: a queue pair's own, and shared ones.

use std::collections::VecDeque;
use std::sync::Arc;

use rdma_sys::{ibv_event_type, ibv_sge, ibv_srq, ibv_srq_attr};
use rustc_hash::FxHashMap;

use super::cq::CompletionQueue;
use super::events::AsyncEvents;
use super::fifo::Fifo;
use super::request::Buffers;
use crate::error::{Result, ensure};
use crate::ffi::Handle;
use crate::sync::Mutex;

pub struct Receive {
    pub wr_id: u64,
    pub buffers: Buffers,
}

impl Receive {
    /// Drops the receive, with no call unless it has several buffers.
    #[inline(always)]
    pub fn into_wr_id(self) -> u64 {
        match self.buffers {
            Buffers::Many(list) => drop(list),
            one => std::mem::forget(one),
        }
        self.wr_id
    }
}

pub struct ReceiveQueue {
    pub posted: Fifo<Receive>,
    max_wr: u32,
    max_sge: u32,
}

impl ReceiveQueue {
    pub fn new(max_wr: u32, max_sge: u32) -> Self {
        Self { posted: Fifo::default(), max_wr, max_sge }
    }

    #[inline(always)]
    pub fn post(&mut self, wr_id: u64, list: &[ibv_sge]) -> Result {
        let count = list.len();
        ensure!(
            count <= self.max_sge as usize,
            EINVAL,
            "num_sge is {}, and the queue's limit is {}",
            { count },
            self.max_sge
        );
        ensure!(
            self.posted.len() < self.max_wr as usize,
            ENOMEM,
            "the receive queue is full, with {} requests",
            self.max_wr
        );
        self.posted.push(Receive { wr_id, buffers: Buffers::new(list) });
        Ok(())
    }
}

struct SharedQueue {
    queue: ReceiveQueue,
    limit: u32,
    /// The indexes of the queue pairs that have a message waiting for a receive.
    starved: VecDeque<u32>,
    is_destroyed: bool,
}

#[repr(C, align(128))]
pub struct Srq {
    pub raw: Handle<ibv_srq>,
    pub number: u32,
    pub pd: u32,
    /// Only an XRC SRQ has a CQ of its own.
    pub cq: Option<Arc<CompletionQueue>>,
    events: Arc<AsyncEvents>,
    shared: biased_lock::Mutex<SharedQueue>,
}

impl Srq {
    pub fn new(
        raw: ibv_srq,
        (number, pd): (u32, u32),
        cq: Option<Arc<CompletionQueue>>,
        events: Arc<AsyncEvents>,
        queue: ReceiveQueue,
    ) -> Self {
        let shared = SharedQueue { queue, limit: 0, starved: VecDeque::new(), is_destroyed: false };
        Self { raw: Handle::new(raw), number, pd, cq, events, shared: biased_lock::Mutex::new(shared) }
    }

    /// Lets `post` add receives. Also says whether a queue pair is waiting for one.
    #[inline(always)]
    pub fn post(&self, post: impl FnOnce(&mut ReceiveQueue) -> Result) -> (Result, bool) {
        let mut shared = self.shared.lock();
        (post(&mut shared.queue), !shared.starved.is_empty())
    }

    /// The oldest receive. If there is none, the queue pair with index `taker` gets in line.
    #[inline(always)]
    pub fn take(&self, taker: u32) -> Option<Receive> {
        let mut shared = self.shared.lock();
        let receive = shared.queue.posted.pop();
        if receive.is_none() {
            if !shared.starved.contains(&taker) {
                shared.starved.push_back(taker);
            }
        } else if shared.queue.posted.len() < shared.limit as usize {
            shared.limit = 0;
            self.events.push((ibv_event_type::IBV_EVENT_SRQ_LIMIT_REACHED, self.raw.as_ptr().addr()));
        }
        receive
    }

    /// The queue pair that has waited longest, if waiting longer would not help it.
    pub fn next_starved(&self) -> Option<u32> {
        let mut shared = self.shared.lock();
        (shared.is_destroyed || !shared.queue.posted.is_empty()).then(|| shared.starved.pop_front())?
    }

    pub fn attributes(&self) -> ibv_srq_attr {
        let shared = self.shared.lock();
        ibv_srq_attr { max_wr: shared.queue.max_wr, max_sge: shared.queue.max_sge, srq_limit: shared.limit }
    }

    pub fn modify(&self, max_wr: Option<u32>, limit: Option<u32>) -> Result {
        let mut shared = self.shared.lock();
        let (max_wr, limit) = (max_wr.unwrap_or(shared.queue.max_wr), limit.unwrap_or(shared.limit));
        ensure!(
            shared.queue.posted.len() <= max_wr as usize,
            EINVAL,
            "the SRQ holds more than {max_wr} receives"
        );
        ensure!(limit <= max_wr, EINVAL, "srq_limit {limit} is above max_wr {max_wr}");
        (shared.queue.max_wr, shared.limit) = (max_wr, limit);
        Ok(())
    }

    /// An XRC queue pair may still refer to the queue, and then finds it empty.
    pub fn destroy(&self) {
        let mut shared = self.shared.lock();
        (shared.queue, shared.is_destroyed) = (ReceiveQueue::new(0, 0), true);
    }

    pub fn is_destroyed(&self) -> bool {
        self.shared.lock().is_destroyed
    }
}

/// The SRQs that an XRC domain's queue pairs can reach, by number.
pub type XrcDomain = Mutex<FxHashMap<u32, Arc<Srq>>>;
