//! rdma_cm ids that share one channel, each with a queue for its events.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;

use crate::address::source_towards;
use crate::error::{During, Error, Result, error};
use crate::verbs::{CmChannel, CmEvent, CmId, CmRoute, ObjectKey, PerProcess, Provider};
use crate::wait::{Hub, Signal, Source, Watch};

/// Reading a request frees its place in the kernel's backlog, so that no longer bounds them.
const MOST_WAITING_REQUESTS: usize = 16384;

/// An id whose events any waiter collects and acknowledges.
pub struct Id {
    id: CmId,
    queue: Arc<Mutex<EventQueue>>,
    dispatcher: Arc<Dispatcher>,
}

/// An event, and the new id that it brings if it is a connect request.
pub type Event = (CmEvent, Option<Id>);

#[derive(Default)]
struct EventQueue {
    events: VecDeque<Event>,
    signal: Option<Arc<Signal>>,
}

impl Id {
    /// Makes an id on the provider's shared channel.
    pub fn new(
        provider: &'static Provider,
        signal: &Arc<Signal>,
        make: impl FnOnce(&Arc<CmChannel>) -> io::Result<CmId>,
    ) -> Result<Self> {
        let dispatcher = Dispatcher::of(provider)?;
        let id = dispatcher.adopt(make(&dispatcher.channel)?);
        id.attach(signal);
        Ok(id)
    }

    /// Has later events notify `signal`.
    pub fn attach(&self, signal: &Arc<Signal>) {
        self.queue.lock().signal = Some(signal.clone());
    }

    pub fn next_event(&self) -> Option<Event> {
        self.queue.lock().events.pop_front()
    }

    /// Keeps the id, and `dependent`, which is dropped before it, until its next event has come.
    pub fn drop_when_answered(self, dependent: impl Send + 'static) {
        let dispatcher = self.dispatcher.clone();
        dispatcher.abandoned.lock().push((Box::new(dependent), self));
        dispatcher.drop_answered();
    }
}

impl Deref for Id {
    type Target = CmId;

    fn deref(&self) -> &CmId {
        &self.id
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        self.dispatcher.queues.lock().remove(&self.id.key());
    }
}

/// Whether `ip` stands for this machine as a whole. A device's own address may lie in 127.0.0.0/8 too.
pub fn is_plain_loopback(provider: &'static Provider, ip: IpAddr) -> bool {
    let has_device = || route_from(provider, ip).is_some_and(|route| route.device.is_some());
    ip.is_loopback() && (ip == Ipv4Addr::LOCALHOST || ip.is_ipv6() || !has_device())
}

/// The device and port that the routing table picks for `peer`.
pub fn route_towards(provider: &'static Provider, peer: IpAddr) -> Option<CmRoute> {
    let source = if peer.is_loopback() { peer } else { source_towards(peer)? };
    route_from(provider, source).filter(|route| route.device.is_some())
}

/// The device and port that own a local address.
fn route_from(provider: &'static Provider, source: IpAddr) -> Option<CmRoute> {
    let id = CmId::new(&Dispatcher::of(provider).ok()?.channel).ok()?;
    id.bind(SocketAddr::new(source, 0)).ok()?;
    Some(id.route())
}

/// Reads one provider's channel, and puts each event in its id's queue.
struct Dispatcher {
    this: Weak<Self>,
    channel: Arc<CmChannel>,
    queues: Mutex<HashMap<ObjectKey, Weak<Mutex<EventQueue>>>>,
    abandoned: Mutex<Vec<(Box<dyn Send>, Id)>>,
    /// Held from reading an event until it is delivered, so that each id gets its events in order.
    reading: Mutex<()>,
}

impl Dispatcher {
    fn of(provider: &'static Provider) -> Result<Arc<Self>> {
        type Open = Vec<(Arc<Dispatcher>, Watch<Arc<CmChannel>>)>;
        static OPEN: PerProcess<Mutex<Open>> = PerProcess::new();
        let mut open = OPEN.get_or_try_init(|| Ok(Mutex::default()))?.lock();
        if let Some((dispatcher, _)) =
            open.iter().find(|(dispatcher, _)| dispatcher.channel.provider == provider)
        {
            return Ok(dispatcher.clone());
        }
        let channel = CmChannel::new(provider)
            .map_err(|cause| match cause.raw_os_error() {
                Some(libc::ENODEV | libc::ENOENT) => {
                    error!(
                        NoDevice,
                        "/dev/infiniband/rdma_cm is missing; run `modprobe rdma_ucm`, or use TCP setup"
                    )
                }
                _ => Error::from(cause),
            })
            .during("opening rdma_cm")?;
        let (queues, abandoned, reading) = Default::default();
        let dispatcher =
            Arc::new_cyclic(|this| Self { this: this.clone(), channel, queues, abandoned, reading });
        let watch = Hub::get()?.watch(dispatcher.channel.clone(), EventFlags::IN, dispatcher.this.clone())?;
        open.push((dispatcher.clone(), watch));
        Ok(dispatcher)
    }

    fn adopt(self: &Arc<Self>, id: CmId) -> Id {
        let queue = Arc::default();
        self.queues.lock().insert(id.key(), Arc::downgrade(&queue));
        Id { id, queue, dispatcher: self.clone() }
    }

    fn drop_answered(&self) {
        let answered: Vec<_> =
            self.abandoned.lock().extract_if(.., |(_, id)| id.next_event().is_some()).collect();
        drop(answered);
    }
}

impl Source for Dispatcher {
    fn ready(&self) {
        let Some(dispatcher) = self.this.upgrade() else { return };
        let _reading = self.reading.lock();
        while let Some((queue, mut event)) =
            self.channel.next_event(|key| self.queues.lock().get(&key).cloned())
        {
            let request = event.request.take().map(|id| dispatcher.adopt(id));
            if let Some(queue) = queue.as_ref().and_then(Weak::upgrade) {
                let mut queue = queue.lock();
                if request.is_some() && queue.events.len() >= MOST_WAITING_REQUESTS {
                    log::info!("rejecting a caller: {MOST_WAITING_REQUESTS} are waiting to be accepted");
                    continue;
                }
                queue.events.push_back((event, request));
                queue.signal.iter().for_each(|signal| signal.notify());
            }
        }
        self.drop_answered();
    }
}
