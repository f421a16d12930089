//! A completion queue's entries, and the event that it raises when armed.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::time::Instant;

use biased_lock::Mutex;
use rdma_sys::{ibv_event_type, ibv_wc};

use super::events::{AsyncEvents, Events};
use super::fifo::Fifo;
use crate::error::{Result, ensure};
use crate::report::explain;
use crate::timers::{Timer, Timers};

pub struct Completion {
    pub wc: ibv_wc,
    /// For a send: its queue's count of freed slots, and what polling this makes that.
    frees: (*const AtomicU32, u32),
}

// SAFETY: the pointer is to an atomic.
unsafe impl Send for Completion {}

impl Completion {
    #[inline(always)]
    pub fn of_receive(wc: ibv_wc) -> Self {
        Self { wc, frees: (std::ptr::null(), 0) }
    }

    /// # Safety
    /// `freed` lives until this is polled, or until its queue pair's completions are purged.
    #[inline(always)]
    pub unsafe fn of_send(wc: ibv_wc, freed: &AtomicU32, ended: u32) -> Self {
        Self { wc, frees: (freed, ended) }
    }

    /// What the program gets when it polls this.
    #[inline(always)]
    pub fn polled(self) -> ibv_wc {
        // SAFETY: `of_send` was promised this.
        if let Some(freed) = unsafe { self.frees.0.as_ref() } {
            freed.store(self.frees.1, Release);
        }
        self.wc
    }
}

/// The bits of `CompletionQueue::status`.
const NOT_EMPTY: u8 = 1;
const ARMED_FOR_SOLICITED: u8 = 2;
const ARMED_FOR_ANY: u8 = 4;
const ARMED: u8 = ARMED_FOR_SOLICITED | ARMED_FOR_ANY;
const OVERRUN: u8 = 8;

struct Entries {
    waiting: Fifo<Completion>,
    /// Zero after an overrun.
    capacity: usize,
}

/// Whom a CQ tells of what.
pub struct Listeners {
    pub channel: Option<Arc<Events<usize>>>,
    pub events: Arc<AsyncEvents>,
    pub timers: Arc<Timers>,
}

#[repr(align(128))]
pub struct CompletionQueue {
    /// Written under the lock, and read without it.
    status: AtomicU8,
    entries: Mutex<Entries>,
    /// The address by which the program knows the CQ.
    pub handle: usize,
    listeners: Listeners,
}

impl CompletionQueue {
    pub fn new(handle: usize, capacity: usize, listeners: Listeners) -> Self {
        Self {
            status: 0.into(),
            entries: Mutex::new(Entries { waiting: Fifo::default(), capacity }),
            handle,
            listeners,
        }
    }

    /// A new completion would be the next one polled, and would raise no event.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.status.load(Relaxed) == 0
    }

    pub fn is_armed(&self) -> bool {
        self.status.load(Relaxed) & ARMED != 0
    }

    #[inline(always)]
    pub fn has_overrun(&self) -> bool {
        self.status.load(Relaxed) & OVERRUN != 0
    }

    #[inline(always)]
    fn change_status(&self, _locked: &mut Entries, clear: u8, set: u8) -> u8 {
        let before = self.status.load(Relaxed);
        self.status.store(before & !clear | set, Release);
        before
    }

    #[inline(always)]
    pub fn push(&self, completion: Completion, solicited: bool) {
        let mut entries = self.entries.lock();
        if entries.waiting.len() >= entries.capacity {
            return self.overrun(&mut entries);
        }
        let solicited = solicited || completion.wc.status != 0;
        entries.waiting.push(completion);
        if self.change_status(&mut entries, 0, NOT_EMPTY) & if solicited { ARMED } else { ARMED_FOR_ANY } != 0
        {
            self.change_status(&mut entries, ARMED, 0);
            // The thread that this wakes comes straight for the lock.
            drop(entries);
            self.notify();
        }
    }

    #[cold]
    fn notify(&self) {
        if let Some(channel) = &self.listeners.channel {
            channel.push(self.handle);
        }
    }

    #[cold]
    fn overrun(&self, entries: &mut Entries) {
        if self.change_status(entries, 0, OVERRUN) & OVERRUN == 0 {
            let capacity = std::mem::take(&mut entries.capacity);
            explain!(
                "CQ {:#x} overran: all its {capacity} entries held completions that were not polled",
                self.handle
            );
            self.listeners.events.push((ibv_event_type::IBV_EVENT_CQ_ERR, self.handle));
            self.listeners.timers.set(Timer::Overrun, Instant::now());
        }
    }

    /// Hands up to `wanted` of the oldest completions to `put`.
    #[inline(always)]
    pub fn pop(&self, wanted: usize, mut put: impl FnMut(ibv_wc)) {
        if self.status.load(Relaxed) & NOT_EMPTY == 0 {
            return;
        }
        let mut entries = self.entries.lock();
        for _ in 0..wanted {
            let Some(completion) = entries.waiting.pop() else { break };
            put(completion.polled());
        }
        if entries.waiting.is_empty() {
            self.change_status(&mut entries, NOT_EMPTY, 0);
        }
    }

    pub fn arm(&self, solicited_only: bool) {
        self.change_status(
            &mut self.entries.lock(),
            0,
            if solicited_only { ARMED_FOR_SOLICITED } else { ARMED },
        );
    }

    /// Drops the completions of a queue pair that is reset or destroyed, as NICs' providers do.
    pub fn purge(&self, qp_num: u32) {
        self.entries.lock().waiting.retain(|entry| entry.wc.qp_num != qp_num);
    }

    pub fn resize(&self, capacity: usize) -> Result {
        let mut entries = self.entries.lock();
        let held = entries.waiting.len();
        ensure!(!self.has_overrun(), EINVAL, "the CQ has overrun");
        ensure!(held <= capacity, EINVAL, "the CQ holds {held} completions, which is more than {capacity}");
        entries.capacity = capacity;
        Ok(())
    }
}
