//! A connected queue pair: its state, and the loop that takes its completions.
//!
//! Nothing here blocks. Each operation does what it can and says whether it is done; `Conn` holds
//! the lock and does the waiting.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::Link;
use super::express::Gate;
use super::lifecycle::{Ending, Timers};
use super::send::Sending;
use super::send_queue::SendQueue;
use super::transfer::Transfers;
use super::{Connected, Counters, Peer};
use crate::error::{During, Error, Result, ensure, error};
use crate::memory::Received;
use crate::message::{Credits, Greeting, Header, Inbox, Kind};
use crate::qp::{Endpoint, Receives};
use crate::srq::Arrival;
use crate::verbs::{Completion, Completions, RecvChain};
use crate::wait::{Attempt, Effort, Signal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Waiting for the peer's hello, or on the plain wire for the setup's last word.
    Greeting,
    Open,
    /// The program has begun to close.
    Closing,
}

pub struct Session {
    // First, so that the queue pair is destroyed before the memory of the work in it.
    pub(super) endpoint: Endpoint,
    pub(super) link: Link,
    pub(super) stage: Stage,
    /// Why nothing more can be sent, and nothing received after what has arrived.
    pub(super) end: Option<Error>,
    pub(super) framed: bool,
    pub(super) gate: Gate,
    pub(super) sends: SendQueue,
    pub(super) sending: Sending,
    pub(super) credits: Credits,
    pub(super) inbox: Inbox,
    pub(super) transfers: Transfers,
    pub(super) ending: Ending,
    pub(super) timers: Timers,
    pub(super) counters: Counters,
    pub(super) peer: Peer,
    /// Frames that the peer paid a credit for, which a close tells it.
    pub(super) frames_received: u64,
    /// A frame that cost no credit has come, and its buffer must be posted before any is spent.
    must_restock: bool,
    /// More freed buffers than this are worth posting while there is nothing else to do.
    idle_batch: u32,
    /// The signal's epoch when the link and the alerts were last looked at.
    attended: u32,
    /// Polled and not yet taken. Every look at the queue starts with these.
    pub(super) completions: Completions,
    arrivals: VecDeque<Arrival>,
}

impl Session {
    /// Starts on a queue pair in RTS.
    pub fn new(Connected { endpoint, link, peer }: Connected) -> Box<Self> {
        let settings = &endpoint.settings;
        let sends = SendQueue::new(&endpoint, peer.srq_number);
        let mut session = Box::new(Self {
            stage: Stage::Greeting,
            end: None,
            framed: !settings.plain,
            gate: Gate::CLOSED,
            sending: Sending::new(&endpoint, sends.inline),
            sends,
            credits: Credits::new(endpoint.window),
            inbox: Inbox::new(endpoint.window, settings.max_message),
            transfers: Transfers::default(),
            ending: Ending::default(),
            timers: Timers::new(settings, Instant::now()),
            counters: Counters::default(),
            frames_received: 0,
            must_restock: false,
            idle_batch: endpoint.window / 4,
            // Differs from the present one, so that the first advance looks.
            attended: endpoint.alerts.signal.epoch().wrapping_sub(1),
            completions: Completions::new(),
            arrivals: VecDeque::new(),
            endpoint,
            link,
            peer,
        });
        session.begin();
        session
    }

    pub fn signal(&self) -> &Arc<Signal> {
        &self.endpoint.alerts.signal
    }

    /// Takes what the device, the link and the clock have for the connection.
    #[inline(always)]
    pub(super) fn advance<T>(&mut self, effort: Effort) -> Attempt<T> {
        match effort {
            Effort::Quick if self.progress(false) => Attempt::Busy,
            Effort::Quick => Attempt::Idle(None),
            Effort::Timers(now) => self.advance_slowly(now, false).map_or(Attempt::Busy, Attempt::Idle),
            Effort::BeforeSleep(now) => self.advance_slowly(now, true).map_or(Attempt::Busy, Attempt::Idle),
        }
    }

    /// Gives the next timer if nothing moved.
    #[inline(never)]
    fn advance_slowly(&mut self, now: Instant, will_sleep: bool) -> Option<Option<Instant>> {
        // Armed before the last poll, so that a completion is either found or signalled.
        if will_sleep && let Err(cause) = self.endpoint.cq.arm().during("arming the completion queue") {
            self.fail(cause);
        }
        let was_over = self.end.is_some();
        let moved = self.progress(will_sleep);
        let timer = self.tend(now);
        (!moved && was_over == self.end.is_some() && self.attended == self.signal().epoch()).then_some(timer)
    }

    #[inline]
    pub(super) fn progress(&mut self, will_sleep: bool) -> bool {
        let epoch = self.signal().epoch();
        let has_news = self.attended != epoch;
        if has_news {
            self.attended = epoch;
            self.attend();
        }
        let moved = self.take_completions(will_sleep) | has_news;
        if moved {
            self.follow_up();
        } else {
            self.use_idle_time();
        }
        moved
    }

    /// Posts a small batch of buffers now, when that delays no message.
    #[inline(always)]
    pub(super) fn use_idle_time(&mut self) {
        if self.inbox.freed_credits > self.idle_batch {
            self.restock();
        }
    }

    #[inline]
    pub(super) fn take_completions(&mut self, will_sleep: bool) -> bool {
        let (mut moved, mut may_have_more) = (false, true);
        loop {
            while let Some(completion) = self.completions.next() {
                self.take_completion(completion);
                moved = true;
            }
            if !may_have_more {
                break;
            }
            match self.endpoint.cq.poll(&mut self.completions) {
                Ok(count) => may_have_more = count == Completions::LEN,
                Err(_) => {
                    moved |= self.end.is_none();
                    break self.record_end(error!(Lost, "the completion queue is broken"));
                }
            }
        }
        if matches!(self.endpoint.receives, Receives::Shared(_)) {
            moved |= self.take_arrivals(will_sleep);
        }
        moved
    }

    #[inline(always)]
    fn take_completion(&mut self, Completion { id, outcome, .. }: Completion) {
        match (RecvChain::buffer_of(id), outcome, &self.endpoint.receives) {
            (None, Ok(_), _) => self.sends.complete(id, true),
            (None, Err(status), _) => {
                self.sends.complete_failed(id, status);
                self.request_failed(status);
            }
            (Some(slot), Ok((len, None)), Receives::Own { slots, .. }) => {
                self.take_data(slots.received(slot, len))
            }
            (Some(slot), Ok((len, Some(immediate))), _) => {
                self.inbox.freed_slots.push(slot);
                self.take_immediate(immediate, len);
            }
            (Some(_), Err(status), _) => self.request_failed(status),
            (Some(_), Ok(_), _) => unreachable!("only an own receive queue reports here"),
        }
    }

    fn take_arrivals(&mut self, will_sleep: bool) -> bool {
        let Receives::Shared(tenant) = &self.endpoint.receives else { return false };
        // A reader that has not caught up leaves the rest in the queue, which slows a plain sender.
        let needs_more =
            !self.inbox.has_message() || self.sending.wanted > 0 || self.ending.is_halted() || will_sleep;
        let unread = self.unread();
        let outcome = tenant.collect(&mut self.arrivals, unread, needs_more, will_sleep);
        let mut moved = false;
        while let Some(arrival) = self.arrivals.pop_front() {
            match arrival {
                Arrival::Data(bytes) => self.take_data(bytes),
                Arrival::Immediate(immediate, len) => self.take_immediate(immediate, len),
                Arrival::Failed(status) => self.request_failed(status),
            }
            moved = true;
        }
        if let Err(cause) = outcome
            && self.end.as_ref() != Some(&cause)
        {
            // It takes the place of the flush that stopping the queue pair has caused.
            self.end = Some(cause);
            moved = true;
        }
        moved
    }

    /// What counts against a shared queue's backlog limit. Credits bound what a framed peer sends.
    #[inline]
    fn unread(&self) -> usize {
        if self.framed { 0 } else { self.inbox.backlog() + self.transfers.notice_backlog() }
    }

    #[inline(always)]
    fn take_data(&mut self, bytes: Received) {
        self.timers.heard = true;
        if !self.framed {
            self.inbox.push_whole(bytes, matches!(self.endpoint.receives, Receives::Own { .. }));
        } else if let Err(violation) = self.take_frame(bytes) {
            self.peer_broke_protocol(violation);
        }
    }

    #[inline(always)]
    fn take_frame(&mut self, mut frame: Received) -> Result<()> {
        match Header::parse(&frame) {
            Ok(header @ Header { kind: Kind::Message | Kind::More | Kind::Batch, .. })
                if self.ending.takes_frames =>
            {
                if let Err(violation) = self.credits.take(header.credits, true) {
                    self.inbox.discard(frame);
                    return Err(violation);
                }
                self.frames_received += 1;
                frame.skip(Header::LEN);
                self.inbox.push_frame(header, frame)
            }
            _ => {
                let outcome = self.take_control(&frame);
                self.inbox.discard(frame);
                self.must_restock = true;
                outcome
            }
        }
    }

    #[inline(never)]
    fn take_control(&mut self, frame: &[u8]) -> Result<()> {
        if !self.ending.takes_frames {
            if self.stage == Stage::Greeting && self.end.is_none() {
                self.greeted(Greeting::parse(frame)?);
            }
            return Ok(());
        }
        let header = Header::parse(frame)?;
        ensure!(header.kind != Kind::Hello, Protocol, "a second hello came");
        self.credits.take(header.credits, false)?;
        if header.kind == Kind::Close {
            self.peer_closed(header.value);
        }
        Ok(())
    }

    fn take_immediate(&mut self, immediate: u32, len: u32) {
        self.timers.heard = true;
        if self.framed {
            self.frames_received += 1;
            if let Err(violation) = self.credits.take(0, true) {
                return self.peer_broke_protocol(violation);
            }
        }
        self.inbox.freed_credits +=
            self.transfers.add_notice(immediate, len, self.endpoint.settings.backlog_limit);
    }

    /// Does what the completions just taken allow or demand.
    #[inline]
    fn follow_up(&mut self) {
        if self.end.is_some() || self.stage != Stage::Open {
            self.follow_lifecycle();
        }
        if self.must_restock {
            self.restock();
            self.answer_hello();
        }
        if self.transfers.is_busy() {
            self.advance_transfers();
        }
        if self.credits.is_due(self.inbox.freed_credits) {
            self.restock();
        }
        if self.stage == Stage::Closing {
            self.advance_close();
        }
        // A message that has just ended must give up its claim, though no call may come again.
        self.limit_gathering();
    }

    /// Posts the buffers that the inbox has freed, if enough have come together or they are not ours.
    #[inline(always)]
    pub(super) fn recycle(&mut self) {
        if self.credits.is_due(self.inbox.freed_credits)
            || matches!(self.endpoint.receives, Receives::Shared(_))
        {
            self.restock();
        }
    }

    /// Posts the freed buffers, and returns their credits if they are due.
    #[inline(never)]
    pub(super) fn restock(&mut self) {
        self.must_restock = false;
        let credits = std::mem::take(&mut self.inbox.freed_credits);
        // After the end nothing is posted again, and the buffers of a queue of our own stay here.
        if let Receives::Own { chain, .. } = &mut self.endpoint.receives
            && !self.ending.is_halted()
            && !self.transfers.withholds_buffers(self.framed)
        {
            while let Some(slot) = self.inbox.freed_slots.pop() {
                chain.push(slot);
            }
            if let Err(cause) = self.endpoint.machine.qp.post_recv(chain).during("posting receive buffers") {
                return drop(self.post_failed(cause));
            }
        } else if let Receives::Shared(tenant) = &self.endpoint.receives {
            let unread = self.unread();
            tenant.give_back(self.inbox.freed_slots.drain(..), unread);
        }
        if self.framed {
            self.credits.restock(credits);
            if self.credits.is_due(0) && self.end.is_none() && self.ending.may_send() {
                self.send_control(Kind::Credit, 0, &[]);
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.link.hang_up();
        self.inbox.clear();
        if let Receives::Shared(tenant) = &self.endpoint.receives {
            tenant.give_back(self.inbox.freed_slots.drain(..), 0);
        }
    }
}
