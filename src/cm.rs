//! rdma_cm ids that share one channel, each with a mailbox for its events.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::Deref;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::event::epoll::EventFlags;

use crate::error::{During, Error, Result, error};
use crate::verbs::{CmChannel, CmEvent, CmId, CmRoute, ObjectKey, PerProcess, Provider};
use crate::wait::{Hub, Signal, Source, Watch};

/// Reading a request frees its place in the kernel's backlog, so that no longer bounds them.
const MOST_WAITING_REQUESTS: usize = 16384;

/// An id whose events any waiter collects and acknowledges.
pub struct Id {
    id: CmId,
    mailbox: Arc<Mutex<Mailbox>>,
    office: Arc<Office>,
}

/// An event, and the new id that it brings if it is a connect request.
pub type Mail = (CmEvent, Option<Id>);

#[derive(Default)]
struct Mailbox {
    mail: VecDeque<Mail>,
    signal: Option<Arc<Signal>>,
}

impl Id {
    /// Makes an id on the provider's shared channel.
    pub fn new(
        provider: &'static Provider,
        signal: &Arc<Signal>,
        make: impl FnOnce(&Arc<CmChannel>) -> io::Result<CmId>,
    ) -> Result<Self> {
        let office = Office::of(provider)?;
        let id = office.adopt(make(&office.channel)?);
        id.attach(signal);
        Ok(id)
    }

    /// Has later events notify `signal`.
    pub fn attach(&self, signal: &Arc<Signal>) {
        self.mailbox.lock().signal = Some(signal.clone());
    }

    pub fn next_event(&self) -> Option<Mail> {
        self.mailbox.lock().mail.pop_front()
    }

    /// Keeps the id, and `dependent`, which is dropped before it, until its next event has come.
    pub fn drop_when_answered(self, dependent: impl Send + 'static) {
        let office = self.office.clone();
        office.abandoned.lock().push((Box::new(dependent), self));
        office.drop_answered();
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
        self.office.mailboxes.lock().remove(&self.id.key());
    }
}

/// The device and port that own a local address.
pub fn route_from(provider: &'static Provider, source: IpAddr) -> Option<CmRoute> {
    let id = CmId::new(&Office::of(provider).ok()?.channel).ok()?;
    id.bind(SocketAddr::new(source, 0)).ok()?;
    Some(id.route())
}

/// One provider's channel, and where its events go.
struct Office {
    this: Weak<Self>,
    channel: Arc<CmChannel>,
    mailboxes: Mutex<HashMap<ObjectKey, Weak<Mutex<Mailbox>>>>,
    abandoned: Mutex<Vec<(Box<dyn Send>, Id)>>,
    /// Held from reading an event until it is delivered, so that each id gets its events in order.
    reading: Mutex<()>,
}

impl Office {
    fn of(provider: &'static Provider) -> Result<Arc<Self>> {
        type Open = Vec<(Arc<Office>, Watch<Arc<CmChannel>>)>;
        static OPEN: PerProcess<Mutex<Open>> = PerProcess::new();
        let mut open = OPEN.get_or_try_init(|| Ok(Mutex::default()))?.lock();
        if let Some((office, _)) = open.iter().find(|(office, _)| office.channel.provider == provider) {
            return Ok(office.clone());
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
        let (mailboxes, abandoned, reading) = Default::default();
        let office =
            Arc::new_cyclic(|this| Self { this: this.clone(), channel, mailboxes, abandoned, reading });
        let watch = Hub::get()?.watch(office.channel.clone(), EventFlags::IN, office.this.clone())?;
        open.push((office.clone(), watch));
        Ok(office)
    }

    fn adopt(self: &Arc<Self>, id: CmId) -> Id {
        let mailbox = Arc::default();
        self.mailboxes.lock().insert(id.key(), Arc::downgrade(&mailbox));
        Id { id, mailbox, office: self.clone() }
    }

    fn drop_answered(&self) {
        let answered: Vec<_> =
            self.abandoned.lock().extract_if(.., |(_, id)| id.next_event().is_some()).collect();
        drop(answered);
    }
}

impl Source for Office {
    fn ready(&self) {
        let Some(office) = self.this.upgrade() else { return };
        let _reading = self.reading.lock();
        while let Some((mailbox, mut event)) =
            self.channel.next_event(|key| self.mailboxes.lock().get(&key).cloned())
        {
            let request = event.request.take().map(|id| office.adopt(id));
            if let Some(mailbox) = mailbox.as_ref().and_then(Weak::upgrade) {
                let mut mailbox = mailbox.lock();
                if request.is_some() && mailbox.mail.len() >= MOST_WAITING_REQUESTS {
                    log::info!("rejecting a caller: {MOST_WAITING_REQUESTS} are waiting to be accepted");
                    continue;
                }
                mailbox.mail.push_back((event, request));
                mailbox.signal.iter().for_each(|signal| signal.notify());
            }
        }
        self.drop_answered();
    }
}
