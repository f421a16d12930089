//! Which completion channel a completion queue gets.
//!
//! A queue is bound to its channel for life, before anyone knows which poller will wait for it, and an event
//! wakes every poller that has a queue on its channel. So each queue gets a channel of its own while
//! descriptors are plentiful. After that, the queues that one thread makes share a channel.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use super::events::{EVENTS_PER_TURN, Event, Routes};
use crate::error::{During, Result, pinning_error};
use crate::verbs::{CompletionChannel, Context, Cq};
use crate::wait::{Feed, Hub, Signal, Source, Watch};

/// Channels take this fraction of the descriptor limit, and at most as much again for threads that have none.
const SHARE_OF_DESCRIPTORS: u64 = 16;

/// The thread that made a channel, and the channel's address.
type Key = (i32, usize);

/// A device's open channels.
pub struct Channels {
    context: Arc<Context>,
    routes: Arc<Routes>,
    open: Mutex<BTreeMap<Key, Weak<Channel>>>,
}

impl Channels {
    pub(super) fn new(context: &Arc<Context>, routes: &Arc<Routes>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), routes: routes.clone(), open: Mutex::default() })
    }

    pub fn for_new_queue(self: &Arc<Self>) -> Result<Arc<Channel>> {
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        let budget = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / SHARE_OF_DESCRIPTORS;
        let (count, of_this_thread, of_any_thread) = {
            let open = self.open.lock();
            let own = open.range((thread, 0)..=(thread, usize::MAX)).find_map(|(_, it)| it.upgrade());
            (open.len() as u64, own, open.values().find_map(Weak::upgrade))
        };
        let allowed = if of_this_thread.is_some() { budget } else { 2 * budget };
        let shared = match of_this_thread.or(of_any_thread) {
            Some(shared) if count >= allowed => return Ok(shared),
            shared => shared,
        };
        match (CompletionChannel::new(&self.context), shared) {
            (Err(cause), Some(shared)) if cause.raw_os_error() == Some(libc::EMFILE) => Ok(shared),
            (verbs, _) => self.adopt(verbs.during("creating a completion channel")?, thread),
        }
    }

    fn adopt(self: &Arc<Self>, verbs: Arc<CompletionChannel>, thread: i32) -> Result<Arc<Channel>> {
        let key = (thread, Arc::as_ptr(&verbs).addr());
        let channel = Arc::new(Channel { watch: Mutex::new(None), verbs, channels: self.clone(), key });
        // The lock keeps an early `ready` from missing the watch.
        let mut watch = channel.watch.lock();
        *watch = Some(Hub::get()?.watch_feed(channel.verbs.clone(), Arc::<Channel>::downgrade(&channel))?);
        drop(watch);
        self.open.lock().insert(key, Arc::downgrade(&channel));
        Ok(channel)
    }
}

/// A completion channel whose events are passed on for as long as this lives.
pub struct Channel {
    watch: Mutex<Option<Watch<Arc<CompletionChannel>>>>,
    verbs: Arc<CompletionChannel>,
    channels: Arc<Channels>,
    key: Key,
}

impl Channel {
    pub fn create_cq(&self, entries: u32) -> Result<Arc<Cq>> {
        Cq::new(&self.verbs, entries).map_err(|cause| pinning_error(cause, "a completion queue", None))
    }

    /// Lets the poller of the signal's handle know that completions come this way.
    pub fn feed(self: &Arc<Self>, signal: &Signal) {
        signal.add_feed(Arc::<Self>::downgrade(self));
    }
}

impl Source for Channel {
    fn ready(&self) {
        let routes = &self.channels.routes;
        for key in std::iter::from_fn(|| self.verbs.next_event()).take(EVENTS_PER_TURN) {
            routes.deliver(key, Event::Completion);
        }
        // The descriptors of a failed device stay ready for ever.
        if routes.has_failed() {
            self.watch.lock().take();
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.verbs.as_fd()
    }
}

impl Feed for Channel {}

impl Drop for Channel {
    fn drop(&mut self) {
        self.channels.open.lock().remove(&self.key);
    }
}
