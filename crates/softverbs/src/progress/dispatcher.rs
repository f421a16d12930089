//! Answers doorbells, and decides which halves a CQ's polls watch instead.
//!
//! A half that nobody watches has its doorbell rung for each packet, and any poll or the progress thread answers.
//! If its CQ is being polled, the half then joins that CQ's watchlist. From there on it costs its peer no doorbell
//! and other threads nothing, until the CQ is armed or no longer polled.

use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, PoisonError, RwLock};

use rdma_sys::ibv_wc;
use rustc_hash::FxHashMap;

use super::watchlist::{Cq, Half};
use crate::mem::mapping::Mapped;
use crate::numbers::index_of;
use crate::qp::host::Host;
use crate::qp::pair::{Qp, Served};
use crate::qp::responder::explain_drop;
use crate::queue::packet::DatagramExtension;
use crate::queue::receive::Srq;
use crate::queue::retry::Stall;
use crate::queue::round::Round;
use crate::shm::directory::{Attention, Directory, Doorbells, Source};
use crate::shm::link::Link;
use crate::sync::{Mutex, Padded, fence_everyone};

/// How often a CQ drops the halves that are quiet, and yields the core if its poll found nothing.
const POLLS_PER_REVIEW: u32 = 1 << 12;

pub struct Dispatcher {
    pub host: Arc<Host>,
    directory: Mapped<Directory>,
    shared: Padded<Shared>,
}

/// The state that threads write. It has its own cache lines, so that it does not disturb the polls.
#[derive(Default)]
struct Shared {
    qps: RwLock<FxHashMap<u32, Arc<Qp>>>,
    /// The CQs that have been polled in this tick or the last, by handle.
    polled: Mutex<FxHashMap<usize, Arc<Cq>>>,
    /// The sources that are no longer watched, and whose peers may have missed that. Each is owed one more look.
    unwatched: Box<Doorbells>,
    is_ticking: AtomicBool,
    /// A CQ has been armed in this tick, so a thread may be asleep.
    was_armed: AtomicBool,
}

impl Dispatcher {
    pub fn new(host: Arc<Host>) -> Self {
        Self { directory: host.node.directory.clone(), host, shared: Padded::default() }
    }

    pub fn add_qp(&self, qp: Arc<Qp>) {
        let index = qp.spec.index();
        // The last queue pair with this index may have been watched to its end.
        [Source::requester(index), Source::responder(index)]
            .into_iter()
            .for_each(|source| self.directory.set_watched(source, false));
        self.shared.0.qps.write().unwrap_or_else(PoisonError::into_inner).insert(index, qp);
    }

    pub fn remove_qp(&self, index: u32) {
        self.shared.0.qps.write().unwrap_or_else(PoisonError::into_inner).remove(&index);
    }

    pub fn qp(&self, index: u32) -> Option<Arc<Qp>> {
        self.shared.0.qps.read().unwrap_or_else(PoisonError::into_inner).get(&index).cloned()
    }

    pub fn remove_cq(&self, cq: &Cq) {
        self.shared.0.polled.lock().remove(&cq.queue.handle);
        cq.was_polled.store(false, Relaxed);
        self.unwatch(cq.unwatch(|_| true));
    }

    /// Does the work that waits for a CQ, and fills `out` with completions. Gives their number.
    #[inline(always)]
    pub fn poll(&self, cq: &Cq, out: &mut [MaybeUninit<ibv_wc>]) -> usize {
        if !cq.was_polled.load(Relaxed) {
            self.note_poll(cq);
        }
        if self.directory.doorbells.any() {
            self.answer_doorbells(&mut |_, _| {});
        }
        let mut round = Round::of_poll(&cq.queue, out);
        cq.serve_watched(
            #[inline(always)]
            |half, skips| match &half.qp {
                _ if round.is_full() => None,
                // ACKs cost a cache miss, which should seldom delay a message.
                _ if round.taken > 0 && half.source.is_requester() && skips.may_skip() => Some(false),
                Some(qp) => Some(qp.poll(half.source, &mut round)),
                None => Some(self.read_datagrams(&mut round).had_work),
            },
        );
        let taken = round.end_poll();
        let polls = cq.polls.load(Relaxed).wrapping_add(1);
        cq.polls.store(polls, Relaxed);
        if polls.is_multiple_of(POLLS_PER_REVIEW) {
            self.review(cq, taken == 0);
        }
        taken
    }

    #[cold]
    fn note_poll(&self, cq: &Cq) {
        if let (false, Some(this)) = (cq.queue.is_armed(), cq.this.upgrade()) {
            let mut polled = self.shared.0.polled.lock();
            polled.insert(cq.queue.handle, this);
            cq.was_polled.store(true, Relaxed);
        }
    }

    #[cold]
    fn review(&self, cq: &Cq, is_waiting: bool) {
        self.unwatch(cq.unwatch_quiet(is_waiting));
        if is_waiting {
            // Programs written for a NIC spin without end, here perhaps on the core that their peer needs.
            std::thread::yield_now();
        }
    }

    /// The program is about to sleep, so from now on peers must wake the progress thread.
    pub fn arm(&self, cq: &Cq, solicited_only: bool) {
        cq.queue.arm(solicited_only);
        cq.was_polled.store(false, Relaxed);
        if !self.shared.0.was_armed.load(SeqCst) {
            self.shared.0.was_armed.store(true, SeqCst);
        }
        self.directory.lower_attention(Attention::Asleep);
        self.unwatch(cq.unwatch(|_| true));
        self.answer_doorbells(&mut |_, _| {});
    }

    /// Serves each half whose doorbell rings, and tells what came of that.
    #[inline(never)]
    pub fn answer_doorbells(&self, tell: &mut dyn FnMut(Half, Served)) {
        self.directory.doorbells.take(|source| {
            let Some(half) = self.half(source) else { return };
            let served = self.serve(&half);
            let cq = self.shared.0.polled.lock().get(&served.cq).cloned();
            if cq.is_some_and(|cq| cq.watch(&half, || self.directory.set_watched(source, true))) {
                self.keep_ticking();
            }
            tell(half, served);
        });
    }

    fn half(&self, source: Source) -> Option<Half> {
        if source.index() == 0 {
            return Some(Half { source: Source::DATAGRAMS, qp: None });
        }
        let qp = self.qp(source.index());
        if qp.is_none() {
            // A requester has left the channel of a queue pair that is destroyed.
            self.host.node.free_channels(source.index());
        }
        qp.map(|qp| Half { source, qp: Some(qp) })
    }

    /// Does all that can be done for a half. If another thread is at it, that is left to whoever answers next.
    pub fn serve(&self, half: &Half) -> Served {
        let Some(qp) = &half.qp else { return self.read_datagrams(&mut Round::new()) };
        qp.serve(half.source, false).unwrap_or_else(|| {
            self.ring(half.source);
            Served::default()
        })
    }

    pub fn ring(&self, source: Source) {
        self.host.node.fabric.loopback.ring(source, Attention::Polling);
    }

    #[inline(never)]
    pub fn read_datagrams(&self, round: &mut Round<'_>) -> Served {
        let (mut served, mut last) = (Served::default(), None::<Arc<Qp>>);
        let has_more = self.host.inboxes.read(round.is_poll(), |packet| {
            let DatagramExtension { to, from, .. } = zerocopy::transmute!(packet.extension);
            last = last.take().filter(|qp| qp.spec.index() == index_of(to)).or_else(|| self.qp(index_of(to)));
            match last.as_ref().filter(|qp| !qp.is_destroyed()) {
                Some(qp) => served.cq = qp.receive_datagram(packet, round),
                None => explain_drop(from, to, Stall::NO_QP),
            }
            served.had_work = true;
            !round.is_full()
        });
        if has_more && !round.is_poll() {
            self.ring(Source::DATAGRAMS);
        }
        served
    }

    /// Gives an SRQ's new receives to the queue pairs that wait for one, in turn.
    #[cold]
    pub fn feed_starved(&self, srq: &Srq) {
        while let Some(index) = srq.next_starved() {
            self.qp(index).map(|qp| qp.serve(Source::responder(index), true));
        }
    }

    /// A link's peer has greeted, or is gone. What it sent before still counts.
    pub fn on_link_change(&self, link: &Link) {
        for index in link.users() {
            self.qp(index).inspect(|qp| qp.catch_up());
            self.host.node.free_channels(index);
        }
        if link.end().is_some() {
            self.read_datagrams(&mut Round::new());
        }
    }

    /// Has the progress thread watch a half, which it must later [`Self::unwatch`].
    pub fn watch(&self, half: &Half) {
        self.directory.set_watched(half.source, true);
    }

    /// Has peers ring for these halves again, and takes what they wrote before they knew.
    pub fn unwatch(&self, halves: Vec<Half>) {
        for half in halves {
            self.directory.set_watched(half.source, false);
            self.shared.0.unwatched.ring(half.source);
            self.keep_ticking();
            self.serve(&half);
        }
    }

    fn keep_ticking(&self) {
        if !self.shared.0.is_ticking.load(SeqCst) {
            self.host.timers.wake_thread();
        }
    }

    /// Whether the progress thread has a reason to tick. If not, it is woken when it gets one.
    pub fn needs_ticks(&self) -> bool {
        let shared = &self.shared.0;
        let has_reason = || shared.unwatched.any() || !shared.polled.lock().is_empty();
        if !has_reason() {
            shared.is_ticking.store(false, SeqCst);
        }
        let needs_ticks = has_reason();
        if needs_ticks {
            shared.is_ticking.store(true, SeqCst);
        }
        needs_ticks
    }

    /// Takes over from the CQs that are no longer polled. True if the program has polled, and armed no CQ, since the
    /// last tick.
    pub fn tick(&self) -> bool {
        let shared = &self.shared.0;
        let mut owed = Vec::new();
        shared.unwatched.take(|source| owed.push(source));
        if !owed.is_empty() {
            fence_everyone();
        }
        for half in owed.into_iter().filter_map(|source| self.half(source)) {
            self.serve(&half);
        }
        let (idle, has_polled) = {
            let mut polled = shared.polled.lock();
            let idle: Vec<_> = polled.extract_if(|_, cq| !cq.was_polled.swap(false, Relaxed)).collect();
            (idle, !polled.is_empty())
        };
        idle.into_iter().for_each(|(_, cq)| self.unwatch(cq.unwatch(|_| true)));
        !shared.was_armed.swap(false, SeqCst) && has_polled
    }

    pub fn was_armed(&self) -> bool {
        self.shared.0.was_armed.load(SeqCst)
    }
}
