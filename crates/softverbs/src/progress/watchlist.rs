//! A CQ as the program has it: its entries, and the halves of queue pairs that each poll of it serves.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Weak};

use biased_lock::Mutex;
use rdma_sys::{ibv_cq, ibv_cq_ex, ibv_wc};

use crate::ffi::Handle;
use crate::qp::pair::Qp;
use crate::queue::cq::CompletionQueue;
use crate::shm::directory::Source;

/// Each watched half costs every poll a look. Any others have their doorbells rung.
const MOST_WATCHED: usize = 16;
/// Up to this many stay watched, however quiet, while the program waits for a completion.
const FEW: usize = 4;

/// What a doorbell stands for: half of a queue pair, or with none the process's datagrams.
#[derive(Clone)]
pub struct Half {
    pub source: Source,
    pub qp: Option<Arc<Qp>>,
}

impl PartialEq for Half {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source && self.qp.as_ref().map(Arc::as_ptr) == other.qp.as_ref().map(Arc::as_ptr)
    }
}

struct Watched {
    half: Half,
    /// It has had work since the last [`Cq::unwatch_quiet`].
    was_busy: bool,
    skips: Skips,
}

/// How often polls have skipped a half. Each half has its own count, as one of polls could fall into step with
/// the rotation of the list, and then never give that half its turn.
#[derive(Default)]
pub struct Skips(u8);

impl Skips {
    /// False every 16th time.
    #[inline(always)]
    pub fn may_skip(&mut self) -> bool {
        self.0 = self.0.wrapping_add(1);
        !self.0.is_multiple_of(16)
    }
}

/// An extended CQ, and the completion that its `read_*` functions look at.
#[repr(C)]
pub struct RawCq {
    pub cq: ibv_cq_ex,
    pub current: ibv_wc,
}

#[repr(C, align(128))]
pub struct Cq {
    pub raw: Handle<RawCq>,
    pub queue: Arc<CompletionQueue>,
    /// Set by a poll while the CQ is not armed, and cleared by the progress thread's tick.
    pub was_polled: AtomicBool,
    pub polls: AtomicU32,
    is_watching: AtomicBool,
    watched: Mutex<Vec<Watched>>,
    pub this: Weak<Self>,
}

impl Cq {
    /// `queue` is given the address by which the program will know the CQ.
    pub fn new(raw: RawCq, queue: impl FnOnce(usize) -> CompletionQueue) -> Arc<Self> {
        Arc::new_cyclic(|this: &Weak<Self>| Self {
            raw: Handle::new(raw),
            queue: Arc::new(queue(this.as_ptr().expose_provenance())),
            was_polled: false.into(),
            polls: 0.into(),
            is_watching: false.into(),
            watched: Mutex::default(),
            this: this.clone(),
        })
    }

    pub fn handle(&self) -> *mut ibv_cq {
        self.raw.as_ptr().cast()
    }

    /// Calls `serve` for each watched half, unless another thread is polling. It gives whether there was work, or None
    /// to stop, and then those that were left out come first next time.
    #[inline(always)]
    pub fn serve_watched(&self, mut serve: impl FnMut(&Half, &mut Skips) -> Option<bool>) {
        let Some(mut watched) = self.is_watching.load(Relaxed).then(|| self.watched.try_lock()).flatten()
        else {
            return;
        };
        for (position, Watched { half, was_busy, skips }) in watched.iter_mut().enumerate() {
            match serve(half, skips) {
                Some(had_work) => *was_busy |= had_work,
                None => return watched.rotate_left(position),
            }
        }
    }

    /// Watches a half from now on, if the CQ is being polled and has room. Calls `announce` if so.
    pub fn watch(&self, half: &Half, announce: impl FnOnce()) -> bool {
        let Some(mut watched) = self.watched.try_lock() else { return false };
        let is_known = watched.iter().any(|other| other.half == *half);
        if !self.was_polled.load(Relaxed)
            || self.queue.is_armed()
            || !is_known && watched.len() == MOST_WATCHED
        {
            return false;
        }
        if !is_known {
            // Messages come before ACKs.
            let position = if half.source.is_requester() { watched.len() } else { 0 };
            watched.insert(position, Watched { half: half.clone(), was_busy: true, skips: Skips::default() });
        }
        self.is_watching.store(true, Relaxed);
        announce();
        true
    }

    /// Stops watching the halves that `unwanted` picks, and gives them.
    pub fn unwatch(&self, unwanted: impl Fn(&Half) -> bool) -> Vec<Half> {
        let mut watched = self.watched.lock();
        let dropped = watched.extract_if(.., |it| unwanted(&it.half)).map(|it| it.half).collect();
        self.is_watching.store(!watched.is_empty(), Relaxed);
        dropped
    }

    /// Stops watching the halves that have had no work since this was last called, and gives them.
    pub fn unwatch_quiet(&self, is_waiting: bool) -> Vec<Half> {
        let Some(mut watched) = self.watched.try_lock().filter(|watched| !is_waiting || watched.len() > FEW)
        else {
            return Vec::new();
        };
        watched.extract_if(.., |it| !std::mem::take(&mut it.was_busy)).map(|it| it.half).collect()
    }
}
