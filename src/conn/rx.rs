//! Messages in: the buffers that the [`Receiver`] reads, from a queue of the connection's own or a shared one.

use std::collections::VecDeque;
use std::sync::Arc;

use super::work::Tally;
use crate::error::{During, Result, ensure};
use crate::memory::{Claim, Received};
use crate::message::{Accepted, Control, Credits, Greeting, Reader, Receiver, shrink_drained};
use crate::options::Settings;
use crate::qp::{Machine, Receives};
use crate::srq::Arrival;
use crate::verbs::{Filled, Qp};
use crate::wait::Signal;

pub struct Rx {
    pub receiver: Receiver,
    queue: Receives,
    /// What a shared queue has handed over.
    arrivals: VecDeque<Arrival>,
    /// A frame that cost no credit has come, and its buffer must be posted before any is spent.
    must_repost: bool,
    /// More freed buffers than this are worth posting while that delays no message.
    idle_batch: u32,
    /// The program has told its poller that it is not reading, so the peer is to be held up too.
    pub is_paused: bool,
    /// What an unfinished message holds of the process's gather limit.
    gathered: Claim,
    pub control_frames: u64,
    pub received: Tally,
    settings: Arc<Settings>,
    signal: Arc<Signal>,
}

impl Rx {
    pub fn new(queue: Receives, window: u32, settings: Arc<Settings>, signal: Arc<Signal>) -> Self {
        Self {
            receiver: Receiver::new(settings.wire, window, settings.max_message),
            queue,
            arrivals: VecDeque::new(),
            must_repost: false,
            idle_batch: window / 4,
            is_paused: false,
            gathered: Claim::default(),
            control_frames: 0,
            received: Tally::default(),
            settings,
            signal,
        }
    }

    /// Begins to take frames, after the peer's hello.
    pub fn open(&mut self) {
        self.receiver.open(self.settings.buffer_size.max(Greeting::SMALLEST_FRAME));
    }

    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        matches!(self.queue, Receives::Shared(_))
    }

    #[inline(always)]
    pub fn check_possible(&self) -> Result<()> {
        ensure!(
            !matches!(self.queue, Receives::None),
            NotSupported,
            "XRC is one-way: the connector only sends"
        );
        Ok(())
    }

    #[inline(always)]
    pub fn has_message(&self) -> bool {
        self.receiver.inbox.has_message()
    }

    /// Hands a buffer's message to a `reader` that has found the inbox empty, if the [`Receiver`] can.
    #[inline(always)]
    pub fn deliver(
        &mut self,
        filled: Filled,
        credits: &mut Credits,
        are_awaited: bool,
        reader: &mut [u8],
    ) -> Result<usize, Filled> {
        let Receives::Own(slots) = &mut self.queue else { return Err(filled) };
        let len = slots.consume(
            filled,
            #[inline(always)]
            |bytes| self.receiver.deliver(bytes, credits, are_awaited, reader),
        )?;
        self.received.add(1, len);
        Ok(len)
    }

    /// What has arrived in a buffer of the connection's own queue.
    #[inline(always)]
    pub fn lend_buffer(&mut self, filled: Filled) -> Received {
        let Receives::Own(slots) = &mut self.queue else { unreachable!("only an own queue reports here") };
        slots.lend(filled)
    }

    /// Queues an arrival, or frees its buffer and gives what it says. An error is the peer's violation.
    #[inline(always)]
    pub fn take(&mut self, bytes: Received, credits: &mut Credits) -> Result<Option<Control>> {
        let control = match self.receiver.accept(&bytes, credits) {
            Ok(Accepted::Data(header)) => {
                return self.receiver.keep(header, bytes, !self.is_shared()).map(|()| None);
            }
            Ok(Accepted::Control(control)) => Ok(control),
            Err(violation) => Err(violation),
        };
        self.receiver.inbox.discard(bytes);
        (self.must_repost, self.control_frames) = (true, self.control_frames + 1);
        control
    }

    /// Frees a buffer that a write with immediate has used up.
    pub fn recycle(&mut self, filled: Filled) {
        if let Receives::Own(slots) = &mut self.queue {
            slots.recycle(filled);
        }
    }

    /// Fetches a shared queue's arrivals. It is polled if the connection `needs_more` or has no message: a
    /// reader that has not caught up leaves the rest there, which slows a plain sender. `notices` are the bytes of
    /// unpolled notices. A failure comes after the arrivals.
    pub fn collect(&mut self, notices: usize, needs_more: bool, will_sleep: bool) -> Result<()> {
        let Receives::Shared(attachment) = &self.queue else { return Ok(()) };
        let (unread, needs_more) = (self.unread(notices), needs_more || will_sleep || !self.has_message());
        shrink_drained(&mut self.arrivals);
        attachment.collect(&mut self.arrivals, unread, needs_more, will_sleep)
    }

    #[inline]
    pub fn next_arrival(&mut self) -> Option<Arrival> {
        self.arrivals.pop_front()
    }

    /// What counts against a shared queue's backlog limit. Credits bound what a framed peer sends.
    #[inline]
    fn unread(&self, notices: usize) -> usize {
        if self.receiver.is_framed() { 0 } else { self.receiver.inbox.backlog() + notices }
    }

    /// Whether the freed buffers must be posted now.
    #[inline(always)]
    pub fn is_repost_due(&self, credits: &Credits) -> bool {
        credits.is_due(self.receiver.inbox.freed_credits)
    }

    #[inline(always)]
    pub fn must_repost(&self) -> bool {
        self.must_repost
    }

    #[inline(always)]
    pub fn has_idle_batch(&self) -> bool {
        self.receiver.inbox.freed_credits > self.idle_batch
    }

    /// Posts the freed buffers, and gives their credits. An own queue needs its `qp`, until that is stopped.
    /// While notices are `withheld`, a plain peer is held up by getting no buffers, as credits hold a framed one.
    #[inline(always)]
    pub fn repost(&mut self, qp: Option<&Qp>, notices: usize, is_withheld: bool) -> Result<u32> {
        let (unread, is_held) = (self.unread(notices), is_withheld && !self.receiver.is_framed());
        let inbox = &mut self.receiver.inbox;
        self.must_repost = false;
        match &mut self.queue {
            Receives::Own(slots) => {
                while let Some(slot) = inbox.freed_slots.pop() {
                    slots.give_back(slot);
                }
                if let Some(qp) = qp.filter(|_| !is_held) {
                    slots.post(|chain| qp.post_recv(chain)).during("posting receive buffers")?;
                }
            }
            Receives::Shared(attachment) => attachment.give_back(inbox.freed_slots.drain(..), unread),
            Receives::None => {}
        }
        Ok(std::mem::take(&mut inbox.freed_credits))
    }

    /// Takes a queue pair from RESET to RTS again, with all buffers posted.
    pub fn restart(&mut self, machine: &mut Machine) -> Result<()> {
        self.repost(None, 0, false)?;
        self.queue.enter_rts(machine)
    }

    /// Copies out the next message, or as much of it as is here.
    #[inline(always)]
    pub fn read(&mut self, buffer: &mut [u8], reader: &mut Reader, can_wait: bool) -> Result<Option<usize>> {
        let outcome = self.receiver.inbox.read(buffer, reader, can_wait);
        if self.receiver.inbox.take_awaited_turn() {
            self.signal.notify();
        }
        Ok(outcome?.inspect(|&len| self.received.add(1, len)))
    }

    /// Ends the turn of a reader that returns without its message. A failure ends the connection.
    pub fn stop_reading(&mut self, buffer: &[u8], reader: &mut Reader) -> Result<()> {
        let outcome = self.receiver.inbox.stop_reading(buffer, reader);
        self.signal.notify();
        outcome.inspect_err(|_| self.close()).during("keeping part of a message")
    }

    /// Lends out up to `limit` messages, which stay in place until the inbox's release.
    #[inline]
    pub fn lend(&mut self, limit: usize, mut take: impl FnMut(&[u8])) -> Result<usize> {
        ensure!(
            !self.receiver.inbox.has_loan(),
            Invalid,
            "messages are borrowed already; release them first"
        );
        let mut bytes = 0;
        let count = self.receiver.inbox.lend(limit, |message| {
            bytes += message.len();
            take(message);
        })?;
        self.received.add(count, bytes);
        Ok(count)
    }

    /// Frees the window while our own sends are held up, as the peer may be sending before it reads too.
    pub fn keep_receiving(&mut self) {
        // Short of memory the pieces stay where they are, which only holds the peer up.
        if !self.is_paused
            && let Err(cause) = self.receiver.inbox.spill(self.settings.backlog_limit)
        {
            log::warn!("keeping a backlog: {cause}");
        }
    }

    /// Fails if the unfinished message is the one that the process has no room for, which ends the connection.
    #[inline]
    pub fn limit_gathering(&mut self) -> Result<()> {
        let inbox = &self.receiver.inbox;
        let bytes = if inbox.is_arriving() && !inbox.has_message() { inbox.backlog() } else { 0 };
        self.gathered.hold(bytes, self.settings.gather_limit, &self.signal).inspect_err(|_| self.close())
    }

    /// Takes no more frames.
    #[cold]
    pub fn close(&mut self) {
        self.receiver.close();
        self.gathered = Claim::default();
    }
}

impl Drop for Rx {
    fn drop(&mut self) {
        self.receiver.inbox.clear();
        if let Receives::Shared(attachment) = &self.queue {
            let unrouted = self.arrivals.drain(..).filter_map(Arrival::into_slot);
            attachment.give_back(self.receiver.inbox.freed_slots.drain(..).chain(unrouted), 0);
        }
    }
}
