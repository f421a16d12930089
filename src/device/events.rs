//! Passes a device's completion and asynchronous events to the objects that they concern.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;

use crate::error::Result;
use crate::verbs::{AsyncEvent, CompletionChannel, Context, ObjectKey};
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

type Watches = (Watch<Arc<Context>>, Watch<Arc<CompletionChannel>>);

#[derive(Default)]
struct Routes {
    sinks: Mutex<HashMap<ObjectKey, Weak<dyn Sink>>>,
    /// Dropped when the device fails, as its descriptors then stay ready for ever.
    watches: Mutex<Option<Watches>>,
    /// Held from reading an asynchronous event until its sinks have it.
    reading: Mutex<()>,
}

impl Routes {
    fn find(&self, key: ObjectKey) -> Option<Weak<dyn Sink>> {
        self.sinks.lock().get(&key).cloned()
    }
}

/// A device's two event channels, in the hub's set.
pub struct Events {
    routes: Arc<Routes>,
    /// The readers of asynchronous events, and of completion events.
    sources: [Arc<dyn Source>; 2],
}

impl Events {
    pub fn watch(context: &Arc<Context>, channel: &Arc<CompletionChannel>) -> Result<Self> {
        let (hub, routes) = (Hub::get()?, Arc::<Routes>::default());
        let sources: [Arc<dyn Source>; 2] = [
            Arc::new(Reader(context.clone(), routes.clone())),
            Arc::new(Reader(channel.clone(), routes.clone())),
        ];
        let watches = (
            hub.watch(context.clone(), EventFlags::IN, Arc::downgrade(&sources[0]))?,
            hub.watch(channel.clone(), EventFlags::IN, Arc::downgrade(&sources[1]))?,
        );
        *routes.watches.lock() = Some(watches);
        Ok(Self { routes, sources })
    }

    /// Sends the events of one object to `sink`, until the result is dropped or another sink takes over.
    pub fn route(&self, key: ObjectKey, sink: Weak<dyn Sink>) -> Route {
        self.routes.sinks.lock().insert(key, sink.clone());
        Route { routes: self.routes.clone(), key, sink }
    }

    /// Delivers the asynchronous events that have happened by now.
    pub fn catch_up(&self) {
        self.sources[0].ready();
    }

    pub fn is_fatal(&self) -> bool {
        self.routes.watches.lock().is_none()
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

struct Reader<Channel>(Arc<Channel>, Arc<Routes>);

/// Events read in one turn, so that a busy channel cannot keep a waiter from its own work.
const TURN: usize = 256;

impl Source for Reader<CompletionChannel> {
    fn ready(&self) {
        for key in std::iter::from_fn(|| self.0.next_event()).take(TURN) {
            deliver(self.1.find(key), Event::Completion);
        }
    }
}

impl Source for Reader<Context> {
    fn ready(&self) {
        let routes = &self.1;
        let _reading = routes.reading.lock();
        let address = |event| match event {
            AsyncEvent::Broken(key, reason) => (Vec::from_iter(routes.find(key)), Event::Broken(reason)),
            AsyncEvent::Drained(key) => (Vec::from_iter(routes.find(key)), Event::Drained(key)),
            AsyncEvent::DeviceFatal => {
                routes.watches.lock().take();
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
        for (sinks, event) in std::iter::from_fn(|| self.0.next_event(address)).take(TURN) {
            deliver(sinks, event);
        }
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
