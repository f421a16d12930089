//! The shared queue itself, and each connection's place on it.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::mailbox::{Arrival, Mailbox};
use crate::device::{Alerts, Channel, Event, Route, Sink};
use crate::domain::DomainCore;
use crate::error::{During, Error, Result, ensure, error, pinning_error};
use crate::memory::{Registered, Slot, Slots};
use crate::message::{Credits, Greeting, Header};
use crate::verbs::{self, Completion, Completions, Qp};
use crate::wait::{Hub, Source, Watch};
use biased_lock::{Mutex, MutexGuard};

pub struct SharedQueue {
    // Before the buffers, which the queue pairs in it and the SRQ could write.
    state: Mutex<State>,
    pub srq: Arc<verbs::Srq>,
    _buffers: Arc<Registered>,
    pub domain: Arc<DomainCore>,
    pub depth: u32,
    pub buffer_size: u32,
    pub xrc: bool,
    hub: &'static Hub,
    this: Weak<Self>,
    _routes: [Route; 2],
    pub channel: Arc<Channel>,
}

struct State {
    slots: Slots,
    completions: Completions,
    /// Buffers in mailboxes and inboxes.
    lent: u32,
    /// Free buffers that wait to be posted.
    listed: u32,
    promised: u32,
    mailboxes: FxHashMap<u32, Mailbox>,
    retired: VecDeque<Retired>,
    failure: Option<Error>,
    /// Whether a connection that stays awake has polled since the last event.
    was_polled: bool,
    /// Stands in for the arming.
    reminder: Option<Watch<OwnedFd>>,
}

/// A stopped queue pair that may still hold a buffer, which its destruction would lose.
struct Retired {
    qp: Arc<Qp>,
    since: Instant,
    _route: (Route, Arc<DrainWatch>),
}

impl SharedQueue {
    pub fn new(domain: Arc<DomainCore>, depth: u32, buffer_size: u32, xrc: bool) -> Result<Arc<Self>> {
        let (device, hub) = (domain.port.device.clone(), Hub::get()?);
        device.require(device.has_srq(), "shared receive queues")?;
        device.require(!xrc || device.has_xrc(), "XRC")?;
        let deepest = device.limits.max_srq_wr.min(device.limits.max_cqe) as u32;
        let depth = depth.min(deepest);
        let buffer_size = buffer_size.max(Greeting::SMALLEST_FRAME);
        let mut slots = Slots::new(&domain.pd, depth, Header::LEN, buffer_size as usize)?;
        let (cq, channel) = device.create_cq(depth)?;
        let srq = verbs::Srq::new(&domain.pd, cq, depth, xrc)
            .map_err(|cause| pinning_error(cause, "a shared receive queue", None))?;
        slots.list_all();
        slots.post(|chain| srq.post(chain)).during("posting the shared receive buffers")?;
        let (completions, buffers) = (Completions::new(srq.cq.clone()), slots.memory.clone());
        let (mailboxes, retired) = Default::default();
        let state = Mutex::new(State {
            slots,
            completions,
            lent: 0,
            listed: 0,
            promised: 0,
            mailboxes,
            retired,
            failure: None,
            was_polled: false,
            reminder: None,
        });
        let queue = Arc::new_cyclic(|this: &Weak<Self>| Self {
            _routes: [srq.key(), srq.cq.key()].map(|key| device.events.route(key, this.clone())),
            hub,
            channel,
            this: this.clone(),
            xrc,
            state,
            srq,
            _buffers: buffers,
            domain,
            depth,
            buffer_size,
        });
        queue.srq.cq.arm().during("arming the completion queue")?;
        Ok(queue)
    }

    pub fn admit(
        self: Arc<Self>,
        qp: &Arc<Qp>,
        alerts: &Arc<Alerts>,
        backlog_limit: usize,
        quota: Option<Quota>,
    ) -> Attachment {
        self.state
            .lock()
            .mailboxes
            .insert(qp.number, Mailbox::new(qp.clone(), alerts.clone(), backlog_limit));
        Attachment { queue: self, number: qp.number, _quota: quota }
    }

    /// Promises a framed window and its spare buffers. The window shrinks as the queue fills up.
    pub fn reserve(self: &Arc<Self>, window: &mut u32) -> Result<Quota> {
        let mut state = self.state.lock();
        let left = self.depth - self.batch() - state.promised;
        *window = (left / 8).saturating_sub(1).clamp(*Greeting::WINDOWS.start(), *window);
        let buffers = *window + Credits::spare_buffers(*window);
        ensure!(
            buffers <= left,
            NoMemory,
            "on iWARP each connection needs {buffers} of the SRQ's buffers; raise its recv_depth, or lower the connections'"
        );
        state.promised += buffers;
        Ok(Quota(self.clone(), buffers))
    }

    /// How many free buffers may wait to be posted together.
    #[inline]
    fn batch(&self) -> u32 {
        self.depth / 16
    }

    pub fn available(&self) -> u32 {
        self.depth - self.state.lock().lent
    }

    /// Puts what has arrived into mailboxes, up to one queue's worth.
    #[inline]
    fn dispatch(&self, state: &mut State) {
        for _ in 0..=self.depth {
            let Some(completion) = state.completions.next() else { break };
            self.deliver(state, completion);
            if state.completions.is_drained() {
                break;
            }
        }
        self.repost(state);
    }

    #[inline]
    fn deliver(&self, state: &mut State, completion: Completion) {
        let (filled, other) = match completion {
            Completion::Received(filled) => (filled, None),
            Completion::Notified(filled, immediate) => {
                let notice = Arrival::Immediate(immediate, filled.len());
                (filled, Some(notice))
            }
            Completion::ReceiveFailed(filled, status) => (filled, Some(Arrival::Failed(status))),
            Completion::QueueBroken => return state.fail(error!(Lost, "the completion queue is broken")),
            // No send queue reports here.
            Completion::Acked(_) | Completion::SendFailed(..) => return,
        };
        let State { mailboxes, slots, completions, lent, .. } = state;
        match (mailboxes.get_mut(&completions.qp_number()).filter(|it| it.failure.is_none()), other) {
            (Some(mailbox), None) if *lent < self.depth / 2 => {
                *lent += 1;
                return mailbox.put(Ok(Arrival::Data(slots.lend(filled))));
            }
            (Some(mailbox), other) => {
                let arrival = other.map_or_else(|| mailbox.copy(slots.bytes(&filled)), Ok);
                mailbox.put(arrival);
            }
            (None, _) => {}
        }
        slots.recycle(filled);
        state.listed += 1;
    }

    /// Posts the free buffers once they make a batch. Until then, most of the queue is posted.
    #[inline]
    fn repost(&self, state: &mut State) {
        if state.listed <= self.batch() {
            return;
        }
        state.listed = 0;
        if let Err(cause) = state.slots.post(|chain| self.srq.post(chain)) {
            state.fail(Error::from(cause).during("posting the shared receive buffers"));
        }
    }

    /// Arms the queue again after its event, for whoever sleeps. While a connection keeps polling it,
    /// that would only cost an interrupt each time, so a reminder stays in the hub instead: nobody
    /// can sleep there without coming back here first.
    fn rearm(&self, state: &mut State) {
        let is_polled = std::mem::take(&mut state.was_polled) && self.hub.is_served_in_passing();
        let reminder = state.reminder.take();
        state.reminder =
            is_polled.then(|| reminder.or_else(|| self.hub.remind(self.this.clone()).ok())).flatten();
        if state.reminder.is_none()
            && let Err(cause) = self.srq.cq.arm()
        {
            state.fail(cause.into());
        }
        self.dispatch(state);
    }

    /// Destroys the retired queue pairs that have drained, or that will not say so.
    fn destroy_drained(&self, mut state: MutexGuard<'_, State>, drained: Option<verbs::ObjectKey>) {
        const PATIENCE: Duration = Duration::from_secs(1);
        let retired = &mut state.retired;
        let expired = retired.iter().take_while(|retired| retired.since.elapsed() > PATIENCE).count();
        let mut done: Vec<_> = retired.drain(..expired).collect();
        // It is the one just retired, or else most likely the oldest.
        let last = retired.len().checked_sub(1);
        let index = drained.and_then(|key| {
            last.into_iter().chain(0..retired.len()).find(|&index| retired[index].qp.key() == key)
        });
        done.extend(index.and_then(|index| retired.remove(index)));
        // Destruction also takes a queue pair's completions out of the queue.
        self.dispatch(&mut state);
        drop(state);
        drop(done);
    }
}

impl Source for SharedQueue {
    fn ready(&self) {
        self.rearm(&mut self.state.lock());
    }
}

impl Sink for SharedQueue {
    fn event(&self, event: Event) {
        let mut state = self.state.lock();
        match event {
            Event::Completion => self.rearm(&mut state),
            Event::Drained(_) => {}
            Event::Broken(reason) => state.fail(error!(Lost, "{reason}")),
        }
    }
}

impl State {
    #[cold]
    fn fail(&mut self, cause: Error) {
        self.failure.get_or_insert(cause);
        self.mailboxes.values().for_each(|mailbox| mailbox.alerts.signal.notify());
    }
}

/// Tells the queue when a retired queue pair has drained. Its other troubles are not the queue's.
struct DrainWatch(Weak<SharedQueue>);

impl Sink for DrainWatch {
    fn event(&self, event: Event) {
        if let (Event::Drained(key), Some(queue)) = (event, self.0.upgrade()) {
            queue.destroy_drained(queue.state.lock(), Some(key));
        }
    }
}

/// A connection's place on a shared queue.
pub struct Attachment {
    pub queue: Arc<SharedQueue>,
    number: u32,
    _quota: Option<Quota>,
}

/// Buffers that are promised to one connection.
pub struct Quota(Arc<SharedQueue>, u32);

impl Drop for Quota {
    fn drop(&mut self) {
        self.0.state.lock().promised -= self.1;
    }
}

impl Attachment {
    /// Swaps the connection's arrivals into the empty `arrivals`, after polling if it `needs_more`.
    /// It has `backlog` unread bytes, and if it will sleep, it is told of the next arrival.
    /// A failure comes after the arrivals.
    #[inline]
    pub fn collect(
        &self,
        arrivals: &mut VecDeque<Arrival>,
        backlog: usize,
        needs_more: bool,
        will_sleep: bool,
    ) -> Result<()> {
        let state = &mut *self.queue.state.lock();
        if needs_more {
            state.was_polled = !will_sleep;
            self.queue.dispatch(state);
        }
        let mailbox = state.mailboxes.get_mut(&self.number).expect("an attached queue pair has a mailbox");
        std::mem::swap(&mut mailbox.arrivals, arrivals);
        let fresh = arrivals.iter().map(Arrival::cost).sum::<usize>();
        mailbox.backlog = backlog + fresh;
        mailbox.asleep |= will_sleep;
        mailbox.failure.as_ref().or(state.failure.as_ref()).map_or(Ok(()), |cause| Err(cause.clone()))
    }

    /// Gives buffers back, and tells the connection's unread bytes.
    #[inline]
    pub fn give_back(&self, slots: impl Iterator<Item = Slot>, backlog: usize) {
        let state = &mut *self.queue.state.lock();
        for slot in slots {
            (state.lent, state.listed) = (state.lent - 1, state.listed + 1);
            state.slots.give_back(slot);
        }
        if let Some(mailbox) =
            state.mailboxes.get_mut(&self.number).filter(|mailbox| mailbox.arrivals.is_empty())
        {
            mailbox.backlog = backlog;
        }
        self.queue.repost(state);
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        let queue = &self.queue;
        let Some(mailbox) = queue.state.lock().mailboxes.remove(&self.number) else { return };
        let Mailbox { qp, alerts, arrivals, .. } = mailbox;
        self.give_back(arrivals.into_iter().filter_map(Arrival::into_slot), 0);
        qp.halt();
        let (key, watch) = (qp.key(), Arc::new(DrainWatch(Arc::downgrade(queue))));
        let mut state = queue.state.lock();
        let route = queue.domain.port.device.events.route(key, Arc::<DrainWatch>::downgrade(&watch));
        state.retired.push_back(Retired { qp, since: Instant::now(), _route: (route, watch) });
        queue.destroy_drained(state, alerts.drained.load(Ordering::SeqCst).then_some(key));
    }
}
