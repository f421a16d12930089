//! How a session opens, stays alive, and ends.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdma_sys::ibv_wc_status;

use super::session::{Session, Stage};
use crate::error::{Error, ErrorKind, Result, error};
use crate::message::{Greeting, Header, Kind};
use crate::options::Settings;
use crate::qp::{Path, QpState, Receives, halt};
use crate::setup::Link;
use crate::verbs::Status;
use crate::wait::earliest;

/// How long a peer's last acknowledgements may trail its disconnect, and how long a close waits
/// for a goodbye that nobody needs.
pub const LINGER: Duration = Duration::from_millis(25);
/// How long a device may take to flush a stopped queue pair before it is reset instead.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Ending {
    /// From the peer's hello to its close or its first violation.
    pub takes_frames: bool,
    /// When the link went down.
    hung_up: Option<Instant>,
    /// When the queue pair was stopped.
    halted: Option<Instant>,
    /// How many of our frames the peer had when it closed.
    peer_received: Option<u64>,
    /// The count of requests up to our close frame.
    goodbye: Option<u64>,
    close_by: Option<Instant>,
    /// The first hello found the peer's queue pair not ready.
    must_redial: bool,
    owes_hello: bool,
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
    greet_by: Option<Instant>,
    probe_after: Option<Duration>,
}

impl Timers {
    pub fn new(settings: &Settings, now: Instant) -> Self {
        let probe_after = settings.keepalive.filter(|_| !settings.plain).map(|bound| bound / 2);
        Self { heard: false, next_probe: None, greet_by: settings.connect_timeout.deadline(now), probe_after }
    }
}

impl Session {
    /// The connector speaks first, as iWARP demands.
    pub(super) fn begin(&mut self) {
        let mtu = self.endpoint.machine.path.map_or(0, |path| path.mtu.bytes());
        log::debug!(
            "queue pair {}: connected {} with MTU {mtu}",
            self.endpoint.machine.qp.number,
            self.describe_path()
        );
        match (self.framed, self.peer.is_connector) {
            (true, false) => self.send_hello(),
            (false, false) => self.stage = Stage::Open,
            (_, true) => {}
        }
    }

    /// Makes the handshake share the deadline of the connect that it is part of.
    pub fn greet_by(&mut self, deadline: Option<Instant>) {
        self.timers.greet_by = deadline;
    }

    fn send_hello(&mut self) {
        let (window, frame) = (self.endpoint.window, self.endpoint.payload);
        let greeting = Greeting { window, frame, max_message: self.endpoint.settings.max_message };
        self.sends.want_completion();
        self.send_control(Kind::Hello, 0, &greeting.to_bytes());
    }

    pub(super) fn greeted(&mut self, greeting: Greeting) {
        // A connector that has hung up before our hello has given up, and has sent nothing.
        if self.peer.is_connector && self.ending.hung_up.is_some() {
            return;
        }
        self.credits.open(greeting.window);
        self.sending.limit_to(greeting);
        self.ending.takes_frames = true;
        match (&self.link, &mut self.endpoint.machine.path) {
            // Our own hello may yet run out of retries. Starting over, we expect the packet after this one.
            (Link::Manual, Some(path)) => path.peer_psn = (path.peer_psn + 1) & Path::NUMBER_MASK,
            _ => self.stage = Stage::Open,
        }
        self.ending.owes_hello = self.peer.is_connector;
    }

    /// Answers the connector's hello. Posting can fail and stop the queue pair, which must not
    /// happen in the middle of a batch of completions, so this comes after them.
    pub(super) fn answer_hello(&mut self) {
        if std::mem::take(&mut self.ending.owes_hello) && self.end.is_none() {
            self.send_hello();
        }
    }

    /// Whether the handshake is over, or why it failed.
    pub(super) fn is_established(&self) -> Result<bool> {
        match &self.end {
            Some(cause) if self.stage == Stage::Greeting => Err(cause.clone()),
            _ => Ok(self.stage != Stage::Greeting),
        }
    }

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
        self.stop(self.disconnect_error("the peer is gone: it crashed, or exited without closing"));
        None
    }

    /// The plain wire cannot tell a crash from a close.
    fn disconnect_error(&self, cause: &str) -> Error {
        match (self.stage, self.framed) {
            (Stage::Greeting, _) => error!(Refused, "the peer hung up during the handshake"),
            (_, true) => error!(Lost, "{cause}"),
            (_, false) => error!(Closed, "the peer has disconnected"),
        }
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
                    "setup worked, but no RDMA traffic passes {ends}; check the fabric and its firewall"
                )
            }
            IBV_WC_RETRY_EXC_ERR => self.disconnect_error(&format!("the peer no longer answers {ends}")),
            IBV_WC_WR_FLUSH_ERR => match self.endpoint.alerts.broken.get() {
                Some(reason) => error!(Lost, "{reason}"),
                None => self.disconnect_error(
                    "the device stopped the queue pair, after a bad request or a disconnect",
                ),
            },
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

    fn describe_path(&self) -> String {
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
    fn stop(&mut self, cause: Error) {
        if self.ending.is_halted() {
            return;
        }
        self.ending.halted = Some(Instant::now());
        halt(&self.endpoint.machine.qp);
        while self.take_completions(false) {}
        if !self.framed && self.inbox.has_message() && self.stage == Stage::Greeting {
            self.stage = Stage::Open;
            self.record_end(self.disconnect_error(""));
        }
        self.record_end(cause);
        self.ending.takes_frames = false;
        self.inbox.drop_unfinished();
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

    /// Starts over with a peer connected by hand, which has no way to say that it is ready.
    fn redial(&mut self) {
        while self.take_completions(false) {}
        self.ending.must_redial = false;
        let restarted = self
            .endpoint
            .enter(QpState::Reset)
            .and_then(|()| self.endpoint.machine.path.map_or(Ok(()), |path| self.endpoint.connect(path)));
        self.sends.abandon();
        self.endpoint.alerts.drained.store(false, Ordering::SeqCst);
        if matches!(self.endpoint.receives, Receives::Own { .. }) {
            // INIT has posted them all.
            self.inbox.freed_slots.clear();
        }
        match restarted {
            Ok(()) => self.send_hello(),
            Err(cause) => self.fail(cause),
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
        let timer = match self.stage {
            Stage::Greeting => self.timers.greet_by,
            Stage::Open => return earliest(hang_up, self.keep_alive(now)),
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
    fn keep_alive(&mut self, now: Instant) -> Option<Instant> {
        let interval = self.timers.probe_after?;
        let was_heard = std::mem::take(&mut self.timers.heard);
        if !was_heard && self.timers.next_probe.is_some_and(|next| now < next) {
            return self.timers.next_probe;
        }
        if !was_heard && self.timers.next_probe.is_some() {
            // A full queue is a probe too.
            self.send_probe();
            self.counters.probes += 1;
        }
        // On a grid, so that a thousand idle connections wake their poller a few times, not a thousand.
        self.timers.next_probe =
            now.checked_add(interval).map(|next| self.signal().hub.align(next, interval / 4));
        self.timers.next_probe
    }

    /// Whether the peer's device holds all that was sent. Fails if it never will.
    pub(super) fn try_flush(&mut self) -> Result<bool> {
        let (frames, until) = (self.sending.frames, self.sending.data_until);
        let confirmed =
            self.sends.succeeded >= until || self.ending.peer_received == Some(frames & Header::MAX_VALUE);
        if confirmed && !self.transfers.is_busy() && !self.transfers.has_failed {
            return Ok(true);
        }
        if self.end.is_some() {
            let is_settled =
                !self.transfers.is_busy() && (self.ending.is_halted() || !self.sends.awaits_completion());
            return if is_settled {
                Err(self.ended().during("not all that was sent has arrived"))
            } else {
                Ok(false)
            };
        }
        // Only framed sends go unsignalled, and a framed peer takes an empty write.
        if !self.sends.will_confirm(until) && self.sends.has_room(1, 0) {
            self.sends.want_completion();
            self.send_probe();
        }
        Ok(false)
    }

    /// Begins to close. Waiting for it ends at `deadline`.
    pub(super) fn start_close(&mut self, deadline: Option<Instant>) {
        if self.stage == Stage::Greeting {
            self.stop(error!(Closed, "the connection was closed before it was established"));
        }
        self.ending.close_by =
            if self.stage == Stage::Closing { earliest(self.ending.close_by, deadline) } else { deadline };
        self.stage = Stage::Closing;
        self.progress(false);
        self.advance_close();
    }

    pub(super) fn advance_close(&mut self) {
        if self.ending.is_halted() {
            return;
        }
        if self.ending.peer_received.is_some() {
            // Its close has told us what arrived. Ours only does that for it, if it still waits.
            self.ending.close_by = earliest(self.ending.close_by, Some(Instant::now() + LINGER));
        }
        if self.framed && self.ending.goodbye.is_none() && !self.transfers.has_unposted() {
            self.sends.want_completion();
            if self.send_control(Kind::Close, self.frames_received & Header::MAX_VALUE, &[]) {
                self.ending.goodbye = Some(self.sends.staged);
            }
        }
        let last = if self.framed { self.ending.goodbye } else { Some(self.sends.staged) };
        if !self.transfers.is_busy() && last.is_some_and(|last| self.sends.completed >= last) {
            self.stop(error!(Closed, "the connection is closed"));
        }
    }

    /// The outcome of a close, once the device has let go of the program's memory.
    pub(super) fn close_outcome(&mut self) -> Option<Result<()>> {
        if !self.ending.is_halted() || self.transfers.is_busy() {
            return None;
        }
        Some(match (self.try_flush(), &self.end) {
            (Ok(_), _) => Ok(()),
            (Err(_), Some(cause)) if cause.kind() == ErrorKind::TimedOut => Err(cause.clone()),
            (Err(cause), _) => Err(cause),
        })
    }
}
