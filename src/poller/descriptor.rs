//! The descriptor by which a program's own event loop hears of a poller.

use std::collections::hash_map::Entry;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::event::epoll::{EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use crate::cancel::Shield;
use crate::error::{During, Result};
use crate::wait::{ControlSet, Feed, Hub, epoll};

/// An epoll set of the members' feeds, the hub's control set, an eventfd for work at hand, and a timer for
/// work to come. Other pollers' feeds are not in it, so their traffic leaves it quiet.
pub struct Descriptor {
    epoll: OwnedFd,
    work: OwnedFd,
    timer: OwnedFd,
    control: ControlSet,
    /// By token.
    feeds: Mutex<FxHashMap<u64, WatchedFeed>>,
}

struct WatchedFeed {
    feed: Arc<dyn Feed>,
    subscriptions: usize,
}

/// The tokens that are not a feed's address.
const OWN: u64 = 0;
const CONTROL: u64 = 1;

impl Descriptor {
    pub fn new(hub: &'static Hub) -> rustix::io::Result<Arc<Self>> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let work = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let control = hub.control_set();
        for (fd, token) in [(control.as_fd(), CONTROL), (work.as_fd(), OWN), (timer.as_fd(), OWN)] {
            epoll::add(&epoll, fd, EventData::new_u64(token), EventFlags::IN)?;
        }
        Ok(Arc::new(Self { epoll, work, timer, control, feeds: Mutex::default() }))
    }

    /// Makes it readable. Safe in a signal handler.
    pub fn raise(&self) {
        let _ = rustix::io::write(&self.work, &1u64.to_ne_bytes());
    }

    pub fn lower(&self) {
        let _ = rustix::io::read(&self.work, &mut [0; 8]);
    }

    /// Makes it readable at that time instead of the last one given.
    pub fn raise_at(&self, time: Option<Instant>) -> Result<()> {
        // A zero would stop the timer, which is what no time means.
        let delay =
            time.map(|time| time.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1)));
        let it_value = delay.and_then(|delay| delay.try_into().ok()).unwrap_or_default();
        let setting = Itimerspec { it_value, it_interval: Default::default() };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)
            .during("setting the poller's timer")?;
        Ok(())
    }

    /// Passes on the events that make it readable. It does not leave that to the hub's leader, which may be
    /// slow to come, while the program's loop would spin.
    pub fn serve(&self) {
        let mut room = [MaybeUninit::uninit(); epoll::BATCH];
        for event in epoll::wait(&self.epoll, &mut room, Some(&Timespec::default())) {
            match event.data.u64() {
                OWN => {}
                CONTROL => self.control.serve(),
                token => {
                    let _shield = Shield::new();
                    let feed = self.feeds.lock().get(&token).map(|watched| watched.feed.clone());
                    feed.inspect(|feed| feed.ready());
                }
            }
        }
    }

    /// Makes `held` a subscription to each of `feeds`, and to no other.
    pub fn subscribe(self: &Arc<Self>, held: &mut Vec<Subscription>, feeds: &[Arc<dyn Feed>]) -> Result<()> {
        if !held.iter().map(|held| held.token).eq(feeds.iter().map(token_of)) {
            *held = feeds.iter().map(|feed| self.subscribe_to(feed)).collect::<Result<_>>()?;
        }
        Ok(())
    }

    fn subscribe_to(self: &Arc<Self>, feed: &Arc<dyn Feed>) -> Result<Subscription> {
        let token = token_of(feed);
        match self.feeds.lock().entry(token) {
            Entry::Occupied(mut entry) => entry.get_mut().subscriptions += 1,
            Entry::Vacant(entry) => {
                epoll::add(&self.epoll, feed.as_fd(), EventData::new_u64(token), EventFlags::IN)
                    .during("watching a completion channel")?;
                entry.insert(WatchedFeed { feed: feed.clone(), subscriptions: 1 });
            }
        }
        Ok(Subscription { descriptor: self.clone(), token })
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

fn token_of(feed: &Arc<dyn Feed>) -> u64 {
    Arc::as_ptr(feed).addr() as u64
}

/// Keeps a feed in a descriptor's set.
pub struct Subscription {
    descriptor: Arc<Descriptor>,
    token: u64,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Entry::Occupied(mut entry) = self.descriptor.feeds.lock().entry(self.token) {
            entry.get_mut().subscriptions -= 1;
            if entry.get().subscriptions == 0 {
                let _ = epoll::delete(&self.descriptor.epoll, entry.remove().feed.as_fd());
            }
        }
    }
}
