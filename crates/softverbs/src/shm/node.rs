//! What this process shares with its peers: the channels and loans in its heap, and how it takes them back.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::channel::Channel;
use super::directory::{Directory, entry};
use super::fabric::Fabric;
use super::link::Lease;
use super::loans::{Lender, MANY};
use super::ring::{Cursor, Writer};
use super::spares::Spares;
use crate::error::Result;
use crate::mem::heap::{Heap, Straggler};
use crate::mem::keys::Grant;
use crate::mem::mapping::Mapped;
use crate::queue::round::PIECE;
use crate::report::{explain, warning};
use crate::sync::{Mutex, accept_fences, fence_everyone, wait_until};
use crate::timers::{Timer, Timers};

/// How long a peer that has stopped in the middle of a copy may hold this process up.
const PATIENCE: Duration = Duration::from_millis(50);
/// With more channels than this, new ones are small: their number then keeps the process busy, not their depth.
const LARGE_CHANNELS: usize = 64;
/// How long a ring must be idle to give its memory back. Getting that again costs well under a millisecond.
const TRIM_AFTER: Duration = Duration::from_millis(500);

/// A channel in this process's heap.
pub struct OwnChannel {
    pub channel: Channel,
    pub link: Lease,
    /// The index of the queue pair that it belongs to.
    pub index: u32,
    /// It is closed, nobody visits through it, and its memory can go once the guest has left.
    is_done: AtomicBool,
    /// Lives for as long as the guest may touch anything.
    guest: Option<Arc<()>>,
    spares: Arc<Spares>,
}

impl OwnChannel {
    fn can_be_freed(&self) -> bool {
        self.is_done.load(SeqCst) && (self.channel.has_guest_left() || self.link.end().is_some())
    }

    fn straggler(&self) -> Straggler {
        self.guest.as_ref().map(Arc::downgrade).unwrap_or_default()
    }

    /// Where a visit copies, unless it is over.
    fn place_of(&self, visit: u64) -> Option<u64> {
        let place = self.channel.guest.visit_place.load(Acquire);
        (visit != 0 && self.channel.guest.visit.load(Acquire) == visit).then_some(place)
    }

    /// Waits for the copy that the guest is in. False if it is stuck there.
    fn wait_for_visit(&self, visit: u64) -> bool {
        let (start, has_moved) = (Instant::now(), || self.channel.guest.visit.load(Acquire) != visit);
        // A thread of this process uses the owner's own mapping, so it can only be waited for.
        let is_stuck = || {
            !self.link.is_loopback()
                && (start.elapsed() > PATIENCE || self.channel.terms.evicted.load(Relaxed) == visit)
        };
        wait_until(|| has_moved() || is_stuck() || self.link.has_hung_up());
        has_moved() || self.link.has_hung_up()
    }
}

impl Drop for OwnChannel {
    fn drop(&mut self) {
        self.spares.give(&self.channel);
        if self.guest.take().is_some_and(|guest| Arc::weak_count(&guest) > 0) {
            self.spares.heap.end_quarantines();
        }
    }
}

pub struct Node {
    pub fabric: Fabric,
    pub heap: Arc<Heap>,
    pub directory: Mapped<Directory>,
    /// Peers may reach the regions in this process's heap by themselves, and it theirs.
    pub shortcuts: bool,
    lender: Mutex<Lender>,
    spares: Arc<Spares>,
    /// By the index of their queue pair, closed ones included.
    channels: Mutex<FxHashMap<u32, Vec<Arc<OwnChannel>>>>,
    channels_made: AtomicU64,
    /// One eviction at a time.
    evicting: Mutex<()>,
    timers: Arc<Timers>,
}

impl Node {
    pub fn new(fabric: String, shortcuts: bool, timers: Arc<Timers>) -> Result<Self> {
        let heap = Arc::new(Heap::new()?);
        let (_, place) = heap.allocate(size_of::<Directory>())?;
        assert_eq!(place, 0, "peers look for the directory at the start");
        let directory = Mapped::<Directory>::new(heap.view(), place)?;
        Ok(Self {
            fabric: Fabric::new(fabric, directory.clone(), timers.clone())?,
            lender: Mutex::new(Lender::new(heap.clone(), directory.clone())),
            shortcuts: accept_fences() && shortcuts,
            spares: Arc::new(Spares::new(heap.clone())),
            channels: Mutex::default(),
            channels_made: 0.into(),
            evicting: Mutex::default(),
            heap,
            directory,
            timers,
        })
    }

    /// A new, open channel for the queue pair with this index, which the process behind `link` may use.
    pub fn open_channel(&self, index: u32, link: Lease) -> Result<Arc<OwnChannel>> {
        let size = if self.channels.lock().len() < LARGE_CHANNELS { entry::LARGE } else { 0 };
        let place = self.spares.take(size)?;
        let serial = self.channels_made.fetch_add(1, Relaxed) << entry::SERIAL_SHIFT;
        let channel = Channel::new(self.heap.view(), serial | place | size | entry::CHANNEL)?;
        channel.terms.is_open.store(1, Relaxed);
        let (guest, spares) = (Some(Arc::new(())), self.spares.clone());
        let own = Arc::new(OwnChannel { channel, link, index, is_done: false.into(), guest, spares });
        self.channels.lock().entry(index).or_default().push(own.clone());
        Ok(own)
    }

    /// The writer of a ring, for the queue pair with this index.
    pub fn writer(&self, ring: Cursor, index: u32) -> Writer {
        let timers = self.timers.clone();
        Writer::new(ring, move || timers.set(Timer::Trim(index), Instant::now() + TRIM_AFTER))
    }

    /// Ends a channel that is no longer open. When this returns, its guest touches no lent memory through it.
    pub fn retire_channel(&self, own: &Arc<OwnChannel>, was_attached: bool) {
        if was_attached {
            self.restrict(own, 0);
        } else {
            own.channel.leave();
        }
        own.is_done.store(true, SeqCst);
        self.free_channels(own.index);
    }

    /// Frees the retired channels of a queue pair that their guests have left.
    pub fn free_channels(&self, index: u32) {
        let mut channels = self.channels.lock();
        let Some(of_qp) = channels.get_mut(&index) else { return };
        let freed: Vec<_> = of_qp.extract_if(.., |own| own.can_be_freed()).collect();
        if of_qp.is_empty() {
            channels.remove(&index);
        }
        drop((channels, freed));
    }

    /// Sets the rights with which a channel's guest may visit, and sees it out if it loses any.
    pub fn restrict(&self, own: &Arc<OwnChannel>, rights: u32) {
        let loses = own.channel.terms.rights.swap(rights, SeqCst) & !rights != 0;
        if loses
            && !own.channel.has_guest_left()
            && self.directory.entry(own.index).load(SeqCst) != own.channel.entry
        {
            self.see_out(std::slice::from_ref(own), |_| true);
        }
    }

    /// Lends a region, if it lies in the heap.
    pub fn lend(&self, grant: Grant, table_len: usize) {
        if self.shortcuts {
            self.lender.lock().lend(grant, table_len);
        }
    }

    /// Ends the loan of a region, if there is one. Gives what [`Self::see_visitors_out`] needs.
    pub fn withdraw(&self, key: u32) -> u32 {
        self.lender.lock().withdraw(key)
    }

    /// When this returns, no peer touches the memory of a loan that was withdrawn.
    pub fn see_visitors_out(&self, key: u32, visitors: u32) {
        // An eviction that ended this loan first sees its visitors out.
        drop(self.evicting.lock());
        if visitors != 0 {
            self.see_out(&self.channels_of(visitors), |visit| visit as u32 == key);
        }
    }

    fn channels_of(&self, visitors: u32) -> Vec<Arc<OwnChannel>> {
        let channels = self.channels.lock();
        match visitors {
            MANY => channels.values().flatten().cloned().collect(),
            index => channels.get(&index).cloned().unwrap_or_default(),
        }
    }

    fn see_out(&self, channels: &[Arc<OwnChannel>], concerns: impl Fn(u64) -> bool) {
        if channels.iter().all(|own| own.channel.has_guest_left()) {
            return;
        }
        fence_everyone();
        for own in channels {
            let visit = own.channel.guest.visit.load(Acquire);
            if visit != 0 && concerns(visit) && !own.wait_for_visit(visit) {
                self.evict(own, visit);
            }
        }
    }

    /// Takes memory back from a guest that does not leave, by moving this process's pages out from under it.
    /// Other peers would not see those pages, so their whole allocation is lent no more.
    #[cold]
    fn evict(&self, stuck: &OwnChannel, visit: u64) {
        let _evicting = self.evicting.lock();
        stuck.channel.terms.evicted.store(visit, SeqCst);
        let Some(place) = stuck.place_of(visit) else { return };
        let Some(places) = self.heap.mark_straggler(place, stuck.straggler()) else { return };
        explain!("a peer has stopped while it copies to or from this process: that copy will not count");
        self.lender.lock().withdraw_within(&places);
        fence_everyone();
        let channels = self.channels_of(MANY);
        let stragglers: Vec<_> = (channels.iter().map(|own| (own, own.channel.guest.visit.load(Acquire))))
            .filter(|&(own, visit)| {
                own.place_of(visit).is_some_and(|place| places.contains(&place)) && !own.wait_for_visit(visit)
            })
            .inspect(|&(own, visit)| own.channel.terms.evicted.store(visit, SeqCst))
            .collect();
        fence_everyone();
        for (own, place) in
            stragglers.into_iter().filter_map(|(own, visit)| Some((own, own.place_of(visit)?)))
        {
            self.heap.mark_straggler(place, own.straggler());
            if let Err(error) =
                self.heap.make_private(place..places.end.min(place.saturating_add(PIECE as u64)))
            {
                warning(format_args!("memory could not be taken back from a stopped peer: {}", error.why()));
            }
        }
    }
}
