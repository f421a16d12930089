//! Routes a queue pair's completions to the parts of its connection, and passes on what follows from them.
//!
//! Nothing here blocks. The driver holds the lock and does the waiting.

use std::hint::cold_path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::connected::Connected;
use super::life::Life;
use super::rma::Rma;
use super::rx::Rx;
use super::sq::SendQueue;
use super::tx::Tx;
use crate::device::{Alerts, Channel, Route};
use crate::error::{During, Error, ErrorKind, Result, error};
use crate::memory::Received;
use crate::message::{Control, Kind};
use crate::qp::{Endpoint, Machine, Path, QpState};
use crate::srq::Arrival;
use crate::verbs::{Completion, Completions, Status};
use crate::wait::{Attempt, Effort};

/// How long a device may take to flush a stopped queue pair before it is reset instead.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

pub struct Session {
    // These two come first, so that the queue pair is destroyed before the memory of the work in it.
    pub machine: Machine,
    pub sq: SendQueue,
    pub tx: Tx,
    pub rx: Rx,
    pub rma: Rma,
    pub life: Life,
    completions: Completions,
    /// Whether anything was routed since [`advance`](Self::advance) last said so.
    has_moved: bool,
    /// The signal's epoch when the link and the alerts were last looked at.
    epoch: u32,
    alerts: Arc<Alerts>,
    _routes: ([Route; 2], Arc<Channel>),
}

impl Session {
    /// Starts the handshake on a queue pair in RTS. It must be over by `deadline`.
    pub fn new(Connected { endpoint, link, peer }: Connected, deadline: Option<Instant>) -> Self {
        let sq = SendQueue::new(&endpoint, peer.srq_number);
        let (tx, rma) = (Tx::new(&endpoint, &sq), Rma::new(&endpoint, &sq));
        let life = Life::new(&endpoint, link, peer, deadline);
        let Endpoint { machine, cq, receives, alerts, settings, window, routes, .. } = endpoint;
        let mut session = Self {
            machine,
            sq,
            tx,
            rx: Rx::new(receives, window, settings, alerts.signal.clone()),
            rma,
            life,
            completions: Completions::new(cq),
            has_moved: false,
            // Differs from the present one, so that the first advance looks.
            epoch: alerts.signal.epoch().wrapping_sub(1),
            alerts,
            _routes: routes,
        };
        session.send_hello();
        session
    }

    /// Whether it is open, and no posted work waits that a new message would overtake.
    #[inline(always)]
    pub fn takes_messages(&self) -> bool {
        self.life.is_open() && !self.rma.has_unposted()
    }

    /// Takes what the device, the link and the clock have for the connection. A quick attempt
    /// leaves out the completion queue if the call `has_polled` that.
    #[inline(always)]
    pub fn advance<T>(&mut self, effort: Effort, has_polled: bool) -> Attempt<T> {
        let idle = match effort {
            Effort::Quick => (!self.progress(has_polled, false)).then_some(None),
            Effort::Timers(now) => self.advance_with_timers(now, false),
            Effort::BeforeSleep(now) => self.advance_with_timers(now, true),
        };
        idle.map_or(Attempt::Busy, Attempt::Idle)
    }

    /// Gives the next timer if nothing moved.
    #[inline(never)]
    fn advance_with_timers(&mut self, now: Instant, will_sleep: bool) -> Option<Option<Instant>> {
        // Armed before the last poll, so that a completion is either found or signalled.
        if will_sleep && let Err(cause) = self.completions.cq.arm().during("arming the completion queue") {
            self.fail(cause);
        }
        let has_moved = self.progress(false, will_sleep);
        let timer = self.run_timers(now);
        (!has_moved && self.epoch == self.alerts.signal.epoch()).then_some(timer)
    }

    /// Says whether anything has moved.
    #[inline(never)]
    fn progress(&mut self, has_polled: bool, will_sleep: bool) -> bool {
        let epoch = self.alerts.signal.epoch();
        let has_news = std::mem::replace(&mut self.epoch, epoch) != epoch;
        if has_news {
            let verdict = self.life.take_news(Instant::now(), &self.sq, &self.rma);
            self.obey(verdict);
        }
        if !has_polled {
            self.poll_all();
        }
        if (self.rx.is_shared() && self.route_shared(will_sleep)) | has_news {
            self.follow_up();
        }
        std::mem::take(&mut self.has_moved)
    }

    /// Routes what has completed, and acts on it. If a `reader` has found the inbox empty and the next thing
    /// to arrive is a whole message for it, this stops there and gives the length.
    #[inline(always)]
    pub fn poll(&mut self, reader: Option<&mut [u8]>) -> Option<usize> {
        let Some(mut upcoming) = self.completions.peek() else {
            self.repost_if_idle();
            return None;
        };
        loop {
            if upcoming.is_message() {
                // If posted work waits for credits, `deliver` declines a frame that brings some: the general
                // route below then posts that work.
                let (credits, are_awaited) = (&mut self.tx.sender.credits, self.rma.has_unposted());
                let len = reader.and_then(
                    #[inline(always)]
                    |reader| {
                        upcoming.take_message(
                            #[inline(always)]
                            |filled| self.rx.deliver(filled, credits, are_awaited, reader),
                        )
                    },
                );
                let Some(len) = len else { break };
                if self.rx.is_repost_due(&self.tx.sender.credits) {
                    cold_path();
                    self.follow_up();
                }
                return Some(len);
            }
            let Some(wqe) = upcoming.ack() else { break };
            self.sq.complete(wqe);
            let next = upcoming.skip();
            // Unless the session itself waits for room or for an ACK, nothing follows from one.
            if self.rma.is_busy() || !self.life.is_open() {
                break;
            }
            let Some(next) = next else {
                if self.completions.is_drained() && !self.rx.is_repost_due(&self.tx.sender.credits) {
                    return None;
                }
                break;
            };
            upcoming = next;
        }
        cold_path();
        self.route_rest();
        self.follow_up();
        None
    }

    /// Polls for a call that reads no message.
    #[inline(never)]
    pub fn poll_all(&mut self) {
        let completed = self.sq.completed();
        self.poll(None);
        self.has_moved |= self.sq.completed() > completed;
    }

    /// Routes what the connection's shared receive queue has for it, if it has one, and acts on that.
    #[inline(always)]
    pub fn poll_shared(&mut self) {
        if self.rx.is_shared() && self.route_shared(false) {
            self.follow_up();
        }
    }

    /// Routes the rest of the last poll, and polls again for as long as that fills a batch.
    #[inline(never)]
    fn route_rest(&mut self) {
        while !self.completions.is_drained()
            && let Some(completion) = self.completions.next()
        {
            match completion {
                Completion::Acked(wqe) => self.sq.complete(wqe),
                Completion::Received(filled) => {
                    let bytes = self.rx.lend_buffer(filled);
                    self.route_data(bytes);
                }
                Completion::Notified(filled, immediate) => {
                    self.route_notice(immediate, filled.len());
                    self.rx.recycle(filled);
                }
                Completion::SendFailed(wqe, status) => {
                    self.sq.complete_failed(wqe, status);
                    self.route_failure(status);
                }
                Completion::ReceiveFailed(_, status) => self.route_failure(status),
                Completion::QueueBroken => {
                    self.life.record_end(error!(Lost, "the completion queue is broken"))
                }
            }
        }
    }

    /// Routes what a shared receive queue has for the connection, and says whether there was anything.
    #[inline(never)]
    fn route_shared(&mut self, will_sleep: bool) -> bool {
        let needs_more = self.tx.is_stalled() || self.life.stopped().is_some();
        let (collected, mut has_any) = (self.rx.collect(self.rma.backlog(), needs_more, will_sleep), false);
        while let Some(arrival) = self.rx.next_arrival() {
            match arrival {
                Arrival::Data(bytes) => self.route_data(bytes),
                Arrival::Immediate(immediate, len) => self.route_notice(immediate, len),
                Arrival::Failed(status) => self.route_failure(status),
            }
            has_any = true;
        }
        // If the SRQ has broken, that is why the connection ended, not the flushed receives that came of it.
        has_any | collected.is_err_and(|cause| self.life.replace_end(cause))
    }

    #[inline(always)]
    fn route_data(&mut self, bytes: Received) {
        match self.rx.take(bytes, &mut self.tx.sender.credits) {
            Ok(None) => {}
            Ok(Some(control)) => self.route_control(control),
            Err(violation) => self.route_violation(violation),
        }
    }

    #[cold]
    fn route_control(&mut self, control: Control) {
        match control {
            Control::Close(frames_received) => self.life.peer_closed(frames_received),
            Control::Hello(greeting, domain) if self.life.take_hello() => {
                self.tx.sender.open(greeting, domain);
                self.tx.fit(&self.sq);
                self.rx.open();
                self.rma.rules.peer_domain = domain;
                if let Some(path) = self.machine.path.as_mut().filter(|_| self.life.is_connected_by_hand()) {
                    // If the queue pair has to start over, it expects the packet after this one.
                    path.peer_psn = (path.peer_psn + 1) & Path::NUMBER_MASK;
                }
            }
            Control::Hello(..) => {}
        }
    }

    fn route_notice(&mut self, immediate: u32, len: u32) {
        match self.rx.receiver.accept_notice(&mut self.tx.sender.credits) {
            Ok(()) => self.rx.receiver.inbox.freed_credits += self.rma.add_notice(immediate, len),
            Err(violation) => self.route_violation(violation),
        }
    }

    #[cold]
    fn route_violation(&mut self, violation: Error) {
        self.rx.close();
        self.life.peer_broke_protocol(violation);
    }

    #[cold]
    fn route_failure(&mut self, status: Status) {
        self.life.request_failed(status, self.tx.sender.credits.received() > 0);
    }

    /// Routes until nothing is left.
    fn drain(&mut self) {
        while self.completions.peek().is_some() | self.route_shared(false) {
            self.route_rest();
        }
    }

    /// Does what the completions just routed allow or demand. Posting can fail and stop the queue
    /// pair, which must not happen in the middle of a batch, so it is all here.
    #[inline(never)]
    pub fn follow_up(&mut self) {
        self.has_moved = true;
        if !self.life.is_open() {
            self.follow_life();
        }
        if self.rx.must_repost() {
            self.repost();
            self.send_hello();
        }
        if self.rma.is_busy() {
            self.advance_transfers();
        }
        self.repost_if_due();
        if self.life.is_closing() {
            let verdict = self.life.advance_close(Instant::now(), &mut self.tx, &mut self.sq, &self.rma);
            self.obey(verdict);
        }
        // A message that has just ended must give up its claim, though no call may come again.
        self.limit_gathering();
    }

    #[cold]
    fn follow_life(&mut self) {
        if self.life.must_restart() {
            self.restart();
        }
        let verdict = self.life.settle(&self.tx, &self.sq);
        self.obey(verdict);
    }

    /// Starts over with a peer connected by hand, which has no way to say that it is ready.
    fn restart(&mut self) {
        self.drain();
        self.life.take_restart();
        let reset = self.machine.enter(QpState::Reset);
        self.completions.clear();
        self.sq.abandon();
        self.alerts.drained.store(false, Ordering::SeqCst);
        match reset.and_then(|()| self.rx.restart(&mut self.machine)) {
            Ok(()) => self.send_hello(),
            Err(cause) => self.fail(error!(
                Lost,
                "the peer was not ready in time, and this device cannot start over ({cause}); \
                 raise options.retry_ms, or wait for the peer before connecting"
            )),
        }
    }

    fn send_hello(&mut self) {
        let verdict = self.life.send_hello(&mut self.tx, &mut self.sq);
        self.obey(verdict);
    }

    /// Finishes the transfers that the device is done with, and posts what there is room for.
    pub fn advance_transfers(&mut self) {
        self.rma.finish(&self.sq, || self.life.failure_of_work());
        if self.rma.has_unposted()
            && !self.life.has_ended()
            && let Err(cause) = self.rma.post(&mut self.sq, &mut self.tx)
        {
            self.fail(cause);
            self.advance_transfers();
        }
    }

    /// Posts a small batch of buffers while that delays no message. The next one can then carry their
    /// credits, which spares a frame.
    #[inline(always)]
    pub fn repost_if_idle(&mut self) {
        if self.rx.has_idle_batch() {
            cold_path();
            self.repost();
        }
    }

    #[inline(always)]
    fn repost_if_due(&mut self) {
        if self.rx.is_repost_due(&self.tx.sender.credits) {
            self.repost();
        }
    }

    /// Follows a change to the inbox. A shared queue gets its buffers back at once.
    #[inline(always)]
    pub fn recycle(&mut self) {
        if self.rx.is_shared() { self.repost() } else { self.repost_if_due() }
    }

    /// Posts the freed buffers, and returns their credits if they are due.
    #[inline(never)]
    pub fn repost(&mut self) {
        let qp = self.life.stopped().is_none().then_some(&*self.machine.qp);
        let outcome =
            self.rx.repost(qp, self.rma.backlog(), self.rma.withholds_credits()).and_then(|freed| {
                let is_due = self.tx.sender.owe(freed) && !self.life.has_ended();
                if is_due { self.tx.send_control(&mut self.sq, Kind::Credit, 0, &[]) } else { Ok(false) }
            });
        if let Err(cause) = outcome {
            self.fail(cause);
        }
    }

    /// Keeps a message that spans frames coming while no call reads it.
    #[inline(always)]
    pub fn gather(&mut self) -> Result<()> {
        if self.rx.receiver.inbox.is_arriving() {
            self.rx.receiver.inbox.collect(&self.tx.sender.credits)?;
            self.limit_gathering();
            self.recycle();
        }
        Ok(())
    }

    #[inline]
    fn limit_gathering(&mut self) {
        if let Err(cause) = self.rx.limit_gathering() {
            self.fail(cause);
        }
    }

    /// Gives the next timer.
    fn run_timers(&mut self, now: Instant) -> Option<Instant> {
        if let Some(stopped) = self.life.stopped() {
            // A broken device may never flush.
            let limit = self.rma.is_busy().then(|| stopped + FLUSH_PATIENCE);
            if limit.is_some_and(|limit| now >= limit) {
                self.discard_work();
            }
            return limit;
        }
        if self.tx.is_held_up(&self.sq) {
            self.rx.keep_receiving();
        }
        self.recycle();
        self.limit_gathering();
        let heard = self.tx.sender.credits.received() + self.rx.control_frames;
        let timer = self
            .tx
            .send_abort(&mut self.sq)
            .and_then(|()| self.life.run_timers(now, heard, &mut self.sq, &self.rma));
        timer.map_err(|cause| self.stop(cause)).ok().flatten()
    }

    /// Begins to close. Waiting for it ends at `deadline`.
    pub fn start_close(&mut self, deadline: Option<Instant>) {
        if self.life.is_greeting() {
            self.stop(error!(Closed, "the connection was closed before it was established"));
        }
        self.life.start_close(deadline);
        self.progress(false, false);
        self.follow_up();
    }

    pub fn tell_poller(&self) {
        self.alerts.signal.tell_observer();
    }

    /// The error that a call reports for a failed step. A WQE that the device has refused ends the connection.
    #[cold]
    pub fn blame(&mut self, cause: Error) -> Error {
        if !self.sq.has_failed() || self.life.stopped().is_some() {
            return cause;
        }
        self.fail(cause);
        self.life.ended()
    }

    fn obey(&mut self, verdict: Result<()>) {
        verdict.unwrap_or_else(|cause| self.stop(cause));
    }

    /// Ends the connection for a cause of our own.
    #[cold]
    pub fn fail(&mut self, cause: Error) {
        let cause = cause.into_kind(ErrorKind::Lost);
        self.life.record_end(cause.clone());
        self.stop(cause);
    }

    /// Stops the queue pair, and takes what had arrived. `cause` is reported unless what had arrived, such as
    /// the peer's close or a failed completion, gives the reason.
    #[cold]
    fn stop(&mut self, cause: Error) {
        if self.life.begin_stop(Instant::now()) {
            self.sq.seal();
            self.machine.qp.halt();
            self.drain();
            self.rx.close();
            self.life.finish_stop(cause, self.rx.has_message());
        }
    }

    /// Ends the connection at once, as a crash would, so that the peer does not take what it has for all. A
    /// panic may have left any step half done, and its call's memory is about to go. This does not log.
    #[cold]
    pub fn abort(&mut self) {
        self.life.begin_stop(Instant::now());
        self.sq.seal();
        self.rx.receiver.inbox.drop_reader();
        self.rx.close();
        self.life.finish_stop(error!(Lost, "a thread that used the connection panicked"), false);
        self.discard_work();
    }

    /// Takes all memory back from the device of a connection that has ended, without waiting for a flush.
    fn discard_work(&mut self) {
        self.machine.qp.discard_work();
        self.completions.clear();
        self.sq.abandon();
        self.advance_transfers();
        self.alerts.signal.notify();
    }
}
