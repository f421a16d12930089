//! Passes a device's completion and asynchronous events to the objects that they concern.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;

use crate::error::Result;
use crate::verbs::{AsyncEvent, Context, ObjectKey};
use crate::wait::{Hub, Signal, Source, Watch};

#[derive(Clone, Copy)]
pub enum Event {
    /// An armed completion queue has had a completion.
    Completion,
    /// The object is broken, for this reason.
    Broken(&'static str),
    /// This queue pair has stopped taking buffers from its SRQ.
    Drained(ObjectKey),
}

/// Takes the events of some verbs objects, on any waiter's thread.
pub trait Sink: Send + Sync {
    fn event(&self, event: Event);
}

/// Events read in one turn, so that a busy channel cannot keep a waiter from its own work.
pub(super) const EVENTS_PER_TURN: usize = 256;

/// The sink of each of a device's objects.
#[derive(Default)]
pub(super) struct Routes {
    sinks: Mutex<HashMap<ObjectKey, Weak<dyn Sink>>>,
    has_failed: AtomicBool,
}

impl Routes {
    fn find(&self, key: ObjectKey) -> Option<Weak<dyn Sink>> {
        self.sinks.lock().get(&key).cloned()
    }

    pub fn deliver(&self, key: ObjectKey, event: Event) {
        deliver(self.find(key), event);
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::SeqCst)
    }
}

/// Reads a device's asynchronous events, and knows where all its events go.
pub struct Events {
    context: Arc<Context>,
    pub(super) routes: Arc<Routes>,
    /// Dropped when the device fails, as its descriptor then stays ready for ever. Locked from reading an
    /// event until its sinks have it.
    watch: Mutex<Option<Watch<Arc<Context>>>>,
}

impl Events {
    pub fn watch(context: &Arc<Context>) -> Result<Arc<Self>> {
        let events =
            Arc::new(Self { context: context.clone(), routes: Arc::default(), watch: Mutex::new(None) });
        let mut watch = events.watch.lock();
        *watch = Some(Hub::get()?.watch(context.clone(), EventFlags::IN, Arc::<Self>::downgrade(&events))?);
        drop(watch);
        Ok(events)
    }

    /// Sends the events of one object to `sink`, until the result is dropped or another sink takes over.
    pub fn route(&self, key: ObjectKey, sink: Weak<dyn Sink>) -> Route {
        self.routes.sinks.lock().insert(key, sink.clone());
        Route { routes: self.routes.clone(), key, sink }
    }

    /// Delivers the asynchronous events that have happened by now.
    pub fn catch_up(&self) {
        self.ready();
    }

    pub fn is_fatal(&self) -> bool {
        self.routes.has_failed()
    }
}

pub struct Route {
    routes: Arc<Routes>,
    key: ObjectKey,
    sink: Weak<dyn Sink>,
}

impl Drop for Route {
    fn drop(&mut self) {
        if let Entry::Occupied(entry) = self.routes.sinks.lock().entry(self.key)
            && entry.get().ptr_eq(&self.sink)
        {
            entry.remove();
        }
    }
}

impl Source for Events {
    fn ready(&self) {
        let (routes, mut watch) = (&self.routes, self.watch.lock());
        let address = |event| match event {
            AsyncEvent::Broken(key, reason) => (Vec::from_iter(routes.find(key)), Event::Broken(reason)),
            AsyncEvent::Drained(key) => (Vec::from_iter(routes.find(key)), Event::Drained(key)),
            AsyncEvent::DeviceFatal => {
                routes.has_failed.store(true, Ordering::SeqCst);
                (
                    routes.sinks.lock().values().cloned().collect(),
                    Event::Broken("the device failed or was removed"),
                )
            }
            AsyncEvent::Other(kind) => {
                log::trace!("asynchronous event {kind} needs no action");
                (Vec::new(), Event::Completion)
            }
        };
        for (sinks, event) in std::iter::from_fn(|| self.context.next_event(address)).take(EVENTS_PER_TURN) {
            deliver(sinks, event);
        }
        watch.take_if(|_| routes.has_failed());
    }
}

fn deliver(sinks: impl IntoIterator<Item = Weak<dyn Sink>>, event: Event) {
    sinks.into_iter().filter_map(|sink| sink.upgrade()).for_each(|sink| sink.event(event));
}

/// What the device has said about a queue pair outside its completion queue.
pub struct Alerts {
    pub signal: Arc<Signal>,
    pub broken: OnceCell<&'static str>,
    /// The queue pair has stopped taking buffers from its SRQ.
    pub drained: AtomicBool,
}

impl Alerts {
    pub fn new(signal: &Arc<Signal>) -> Arc<Self> {
        Arc::new(Self { signal: signal.clone(), broken: OnceCell::new(), drained: false.into() })
    }
}

impl Sink for Alerts {
    fn event(&self, event: Event) {
        match event {
            Event::Completion => {}
            Event::Broken(reason) => drop(self.broken.set(reason)),
            Event::Drained(_) => self.drained.store(true, Ordering::SeqCst),
        }
        self.signal.notify();
    }
}
