//! How a session stays alive, and how it ends when it does not.

use std::time::{Duration, Instant};

use rdma_sys::ibv_wc_status;

use super::Link;
use super::closing::Receipts;
use super::session::{Session, Stage};
use crate::error::{Error, ErrorKind, error};
use crate::memory::Claim;
use crate::options::Settings;
use crate::qp::QpState;
use crate::verbs::Status;
use crate::wait::earliest;

/// How long a peer's last acknowledgements may trail its disconnect, and how long a close waits
/// for a goodbye that nobody needs.
pub const LINGER: Duration = Duration::from_millis(25);
/// How long a device may take to flush a stopped queue pair before it is reset instead.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);
const GONE: &str = "the peer is gone: it crashed, or exited without closing";

#[derive(Default)]
pub struct Ending {
    /// From the peer's hello to its close or its first violation.
    pub takes_frames: bool,
    /// When the link went down.
    pub hung_up: Option<Instant>,
    /// When the queue pair was stopped.
    halted: Option<Instant>,
    /// How many of our frames the peer had when it closed.
    pub peer_received: Option<u64>,
    /// The count of requests up to our close frame.
    pub goodbye: Option<u64>,
    pub close_by: Option<Instant>,
    pub receipts: Receipts,
    /// This end has disconnected, and waits for the link to go down.
    pub is_leaving: bool,
    /// What its unfinished message holds of the process's gather limit.
    gathered: Claim,
    /// The first hello found the peer's queue pair not ready.
    pub must_redial: bool,
    pub owes_hello: bool,
}

impl Ending {
    #[inline]
    pub fn is_halted(&self) -> bool {
        self.halted.is_some()
    }

    pub fn may_send(&self) -> bool {
        self.goodbye.is_none() && self.halted.is_none()
    }
}

pub struct Timers {
    /// Whether anything has come from the peer since the clock was last read.
    pub heard: bool,
    next_probe: Option<Instant>,
    /// When a probe that the device does not time is overdue, and the requests completed before it.
    answer_by: Option<(Instant, u64)>,
    pub greet_by: Option<Instant>,
    probe_after: Option<Duration>,
}

impl Timers {
    pub fn new(settings: &Settings, now: Instant) -> Self {
        let probe_after = settings.keepalive.filter(|_| !settings.plain).map(|bound| bound / 2);
        let greet_by = settings.connect_timeout.deadline(now);
        Self { heard: false, next_probe: None, answer_by: None, greet_by, probe_after }
    }
}

impl Session {
    /// Looks at the link and at the device's alerts.
    #[cold]
    pub(super) fn attend(&mut self) {
        let news = self.link.news();
        if news.established && !self.framed && self.stage == Stage::Greeting {
            self.stage = Stage::Open;
        }
        if news.down {
            self.ending.hung_up.get_or_insert_with(Instant::now);
        }
        if let Some(reason) = self.endpoint.alerts.broken.get() {
            self.stop(error!(Lost, "{reason}"));
        }
        self.settle_hang_up(Instant::now());
    }

    /// Stops after a hang-up, once the requests in flight have had time to be acknowledged.
    fn settle_hang_up(&mut self, now: Instant) -> Option<Instant> {
        let limit = self.ending.hung_up.filter(|_| !self.ending.is_halted())? + LINGER;
        // A close has told what arrived, so after one only transfers have anything to learn.
        let is_curious = self.ending.peer_received.is_none() || self.transfers.is_busy();
        if now < limit && is_curious && self.sends.awaits_completion() {
            return Some(limit);
        }
        self.stop(self.disconnect_error(GONE));
        None
    }

    /// The plain wire cannot tell a crash from a close.
    fn disconnect_error(&self, cause: &str) -> Error {
        match (self.stage, self.framed) {
            _ if self.ending.is_leaving => error!(Closed, "the connection is closed"),
            (Stage::Greeting, _) => error!(Refused, "the peer hung up during the handshake"),
            (_, true) => error!(Lost, "{cause}"),
            (_, false) => error!(Closed, "the peer has disconnected"),
        }
    }

    /// Why the device has stopped the queue pair. The event that tells may not have been read yet.
    fn flush_error(&self) -> Error {
        self.endpoint.machine.port.device.events.catch_up();
        match self.endpoint.alerts.broken.get() {
            Some(reason) => error!(Lost, "{reason}"),
            // There the end of the TCP connection stops it, before rdma_cm says so.
            None if self.is_iwarp() => self.disconnect_error(GONE),
            None => self
                .disconnect_error("the device stopped the queue pair, after a bad request or a disconnect"),
        }
    }

    fn silence_error(&self) -> Error {
        self.disconnect_error(&format!("the peer no longer answers {}", self.describe_path()))
    }

    #[cold]
    pub(super) fn request_failed(&mut self, status: Status) {
        use ibv_wc_status::*;
        // A flush has its cause elsewhere. If that is ours, `stop` is under way and knows it.
        if self.end.is_some()
            || self.ending.must_redial
            || (self.ending.is_halted() && status.0 == IBV_WC_WR_FLUSH_ERR)
        {
            return;
        }
        let ends = self.describe_path();
        let cause = match status.0 {
            IBV_WC_RETRY_EXC_ERR | IBV_WC_WR_FLUSH_ERR if self.stage == Stage::Greeting => {
                if matches!(self.link, Link::Manual) && self.frames_received == 0 {
                    self.ending.must_redial = true;
                    return;
                }
                error!(
                    Unreachable,
                    "setup worked, but no RDMA traffic passes {ends}; {}",
                    self.endpoint.machine.port.path_remedy()
                )
            }
            IBV_WC_RETRY_EXC_ERR => self.silence_error(),
            IBV_WC_WR_FLUSH_ERR => self.flush_error(),
            IBV_WC_REM_ACCESS_ERR => {
                error!(
                    Access,
                    "the peer refused an access: its region is closed, or the key, bounds or rights are wrong"
                )
            }
            IBV_WC_LOC_LEN_ERR => error!(
                Lost,
                "the peer sent a message above this end's {} bytes; raise options.buffer_size",
                self.endpoint.payload
            ),
            IBV_WC_REM_INV_REQ_ERR => {
                error!(Lost, "the peer refused a request, such as a message larger than its buffer")
            }
            _ => error!(Lost, "a request failed: {status}"),
        };
        self.record_end(cause);
    }

    pub(super) fn describe_path(&self) -> String {
        format!("from {} ({}) to {}", self.endpoint.machine.port, self.peer.ends.own_gid, self.peer.ends.gid)
    }

    #[cold]
    pub(super) fn peer_broke_protocol(&mut self, violation: Error) {
        self.ending.takes_frames = false;
        let greeting = self.stage == Stage::Greeting;
        self.record_end(if greeting {
            violation
        } else {
            error!(Lost, "the peer broke the protocol: {violation}")
        });
    }

    pub(super) fn peer_closed(&mut self, frames_received: u64) {
        (self.ending.takes_frames, self.ending.peer_received) = (false, Some(frames_received));
        // Everything that the peer sent is here, whatever has happened to our own requests since.
        self.end = Some(error!(Closed, "the peer has closed the connection"));
        self.inbox.drop_unfinished();
    }

    /// Keeps the first cause. The queue pair is stopped once the completions at hand are taken.
    #[cold]
    pub(super) fn record_end(&mut self, cause: Error) {
        if self.end.is_none() {
            log::debug!("queue pair {}: {cause}", self.endpoint.machine.qp.number);
            self.end = Some(cause);
        }
    }

    /// Ends the connection for a cause of our own.
    #[cold]
    pub(super) fn fail(&mut self, cause: Error) {
        let cause = cause.into_kind(ErrorKind::Lost);
        self.record_end(cause.clone());
        self.stop(cause);
    }

    /// Stops the queue pair, and takes what had arrived. `cause` counts if that tells no other.
    pub(super) fn stop(&mut self, cause: Error) {
        if self.ending.is_halted() {
            return;
        }
        self.ending.halted = Some(Instant::now());
        self.endpoint.machine.qp.halt();
        while self.take_completions(false) {}
        if !self.framed && self.inbox.has_message() && self.stage == Stage::Greeting {
            self.stage = Stage::Open;
            self.record_end(self.disconnect_error(""));
        }
        self.record_end(cause);
        self.ending.takes_frames = false;
        self.inbox.drop_unfinished();
        self.ending.gathered = Claim::default();
        self.link.hang_up();
        self.signal().notify();
    }

    /// Acts on what the completions just taken mean for the connection as a whole.
    #[cold]
    pub(super) fn follow_lifecycle(&mut self) {
        if self.ending.must_redial {
            self.redial();
        }
        let has_our_hello = self.sends.succeeded > 0 || self.frames_received > 0;
        if self.stage == Stage::Greeting
            && (self.ending.takes_frames && has_our_hello || self.ending.peer_received.is_some())
        {
            self.stage = Stage::Open;
        }
        // After an orderly close the queue pair stays up, to acknowledge it and to answer it.
        if let Some(cause) = self.end.clone().filter(|_| self.ending.peer_received.is_none()) {
            self.stop(cause);
        }
    }

    /// The error for a call made after the end.
    #[cold]
    pub(super) fn ended(&self) -> Error {
        match &self.end {
            Some(cause) if cause.kind() == ErrorKind::Closed => cause.clone(),
            Some(cause) => cause.clone().into_kind(ErrorKind::Lost).during("the connection is lost"),
            None => error!(Invalid, "the connection is being closed"),
        }
    }

    /// Runs the timers, and gives the next.
    pub(super) fn tend(&mut self, now: Instant) -> Option<Instant> {
        let hang_up = self.settle_hang_up(now);
        if let Some(halted) = self.ending.halted {
            return self.await_flush(halted + FLUSH_PATIENCE, now);
        }
        self.keep_receiving();
        self.limit_gathering();
        let timer = match self.stage {
            Stage::Greeting => self.timers.greet_by,
            Stage::Open => {
                let next_probe = self.keep_alive(now);
                return earliest(earliest(hang_up, next_probe), self.await_answer(now));
            }
            Stage::Closing => self.ending.close_by,
        };
        if timer.is_some_and(|timer| now >= timer) {
            self.stop(match self.stage {
                Stage::Greeting => error!(TimedOut, "no message came {} in time", self.describe_path()),
                _ => error!(TimedOut, "the close timed out before the peer had everything"),
            });
        }
        earliest(hang_up, timer)
    }

    /// Ends the connection if its unfinished message is the one that the process has no room for.
    #[inline]
    pub(super) fn limit_gathering(&mut self) {
        let is_gathering = self.inbox.is_arriving() && !self.inbox.has_message();
        let bytes = if is_gathering { self.inbox.backlog() } else { 0 };
        let (limit, signal) = (self.endpoint.settings.gather_limit, &self.endpoint.alerts.signal);
        if let Err(cause) = self.ending.gathered.hold(bytes, limit, signal) {
            self.ending.takes_frames = false;
            self.fail(cause);
        }
    }

    /// A broken device may never flush. After a reset it no longer touches memory all the same.
    fn await_flush(&mut self, limit: Instant, now: Instant) -> Option<Instant> {
        if !self.transfers.is_busy() {
            return None;
        }
        if now >= limit {
            if let Err(cause) = self.endpoint.machine.enter(QpState::Reset) {
                log::warn!("{cause}");
            }
            self.sends.abandon();
            self.signal().notify();
        }
        Some(limit)
    }

    /// Probes a silent peer with an empty write, which fails if its device does not acknowledge.
    /// On iWARP that would succeed without the peer, so the probe is a receipt.
    fn keep_alive(&mut self, now: Instant) -> Option<Instant> {
        let interval = self.timers.probe_after?;
        let was_heard = std::mem::take(&mut self.timers.heard);
        if !was_heard && self.timers.next_probe.is_some_and(|next| now < next) {
            return self.timers.next_probe;
        }
        if !was_heard && self.timers.next_probe.is_some() {
            // A full queue is a probe too.
            if self.needs_receipts() {
                self.ask_for_receipt();
                let limit = now.checked_add(self.endpoint.settings.retry_time());
                self.timers.answer_by = self.timers.answer_by.or(limit.zip(Some(self.sends.completed)));
            } else {
                self.send_probe();
            }
            self.counters.probes += 1;
        }
        // On a grid, so that a thousand idle connections wake their poller a few times, not a thousand.
        self.timers.next_probe =
            now.checked_add(interval).map(|next| self.signal().hub.align(next, interval / 4));
        self.timers.next_probe
    }

    /// Stands in for the retry timer on iWARP, whose TCP goes on retransmitting for many minutes.
    fn await_answer(&mut self, now: Instant) -> Option<Instant> {
        self.timers.answer_by.take_if(|(_, completed)| *completed != self.sends.completed);
        let (limit, _) = self.timers.answer_by?;
        if now >= limit {
            self.fail(self.silence_error());
        }
        Some(limit)
    }
}
