//! A connection's life: the handshake, the timers, the close, and the cause of its end.
//!
//! It is given the time, and stops nothing itself: where a method says so, an error is the cause for
//! which the session stops the queue pair.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdma_sys::ibv_wc_status;

use super::connected::Peer;
use super::keepalive::Keepalive;
use super::link::{Link, Loss};
use super::rma::Rma;
use super::sq::SendQueue;
use super::tx::Tx;
use crate::device::{Alerts, Port};
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::memory::DomainId;
use crate::message::{Greeting, Header, Kind};
use crate::qp::{Endpoint, Quirks};
use crate::verbs::Status;
use crate::wait::earliest;

/// How long a peer's last ACKs may trail its disconnect, and how long a close waits that nobody needs.
pub const LINGER: Duration = Duration::from_millis(25);
/// All that a disconnect without a close frame shows. The peer may have died, failed, or run out of time.
const GONE: &str = "the peer is gone: it disconnected without finishing a close";

#[repr(u8)]
enum Stage {
    Open,
    /// Waiting for the peer's hello, or on the plain wire for the setup's last word. A failure stays here.
    Greeting {
        deadline: Option<Instant>,
        has_hello: bool,
        /// Our hello found the queue pair of a peer that was connected by hand not ready.
        must_restart: bool,
    },
    /// It was open and has an `end`, and the program has not begun to close.
    Ended,
    Closing {
        deadline: Option<Instant>,
        /// The send queue's position after our close frame.
        close_frame: Option<u64>,
        has_disconnected: bool,
    },
}

pub struct Life {
    stage: Stage,
    /// Why nothing more can be sent, and nothing received after what has arrived.
    end: Option<Error>,
    /// When the queue pair was stopped.
    stopped: Option<Instant>,
    /// When the link went down, and why.
    link_down: Option<(Instant, Loss)>,
    /// How many of our frames the peer had when it closed.
    peer_received: Option<u64>,
    /// Ours, unless the wire is plain, and whether it is to be sent now.
    hello: Option<(Greeting, DomainId)>,
    owes_hello: bool,
    pub keepalive: Keepalive,
    pub peer: Peer,
    link: Link,
    port: Port,
    alerts: Arc<Alerts>,
    qp_number: u32,
    buffer_size: u32,
}

impl Life {
    pub fn new(endpoint: &Endpoint, link: Link, peer: Peer, deadline: Option<Instant>) -> Self {
        let Endpoint { settings, machine, .. } = endpoint;
        let greeting =
            Greeting { window: endpoint.window, frame: endpoint.payload, max_message: settings.max_message };
        let hello = settings.wire.has_control_traffic().then_some((greeting, endpoint.domain.id));
        // The connector speaks first, as iWARP demands.
        let speaks_first = !peer.is_connector;
        let life = Self {
            stage: match hello.is_none() && speaks_first {
                true => Stage::Open,
                false => Stage::Greeting { deadline, has_hello: false, must_restart: false },
            },
            end: None,
            stopped: None,
            link_down: None,
            peer_received: None,
            hello,
            owes_hello: speaks_first,
            keepalive: Keepalive::new(settings),
            peer,
            link,
            port: machine.port.clone(),
            alerts: endpoint.alerts.clone(),
            qp_number: machine.qp.number,
            buffer_size: endpoint.payload,
        };
        let mtu = machine.path.map_or(0, |path| path.mtu.bytes());
        log::debug!("queue pair {}: connected {} with MTU {mtu}", life.qp_number, life.describe_path());
        life
    }

    /// Whether it is established, has not ended, and is not being closed.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        matches!(self.stage, Stage::Open)
    }

    pub fn is_greeting(&self) -> bool {
        matches!(self.stage, Stage::Greeting { .. })
    }

    #[inline]
    pub fn is_closing(&self) -> bool {
        matches!(self.stage, Stage::Closing { .. })
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    #[inline]
    pub fn stopped(&self) -> Option<Instant> {
        self.stopped
    }

    pub fn is_connected_by_hand(&self) -> bool {
        matches!(self.link, Link::Manual)
    }

    fn is_framed(&self) -> bool {
        self.hello.is_some()
    }

    /// Whether the handshake is over, or why it failed.
    pub fn is_established(&self) -> Result<bool> {
        match &self.end {
            Some(cause) if self.is_greeting() => Err(cause.clone()),
            _ => Ok(!self.is_greeting()),
        }
    }

    /// Fails once it has ended or is being closed. Until the handshake is over, a call waits.
    #[cold]
    pub fn check(&self) -> Result<()> {
        self.is_established()?;
        if self.has_ended() || self.is_closing() { Err(self.ended()) } else { Ok(()) }
    }

    /// The error for a call made after the end.
    #[cold]
    pub fn ended(&self) -> Error {
        match &self.end {
            Some(cause) if cause.kind() == ErrorKind::Closed => cause.clone(),
            Some(cause) => cause.clone().into_kind(ErrorKind::Lost).during("the connection is lost"),
            None => error!(Invalid, "the connection is being closed"),
        }
    }

    /// The error for work that the end has cut short.
    pub fn failure_of_work(&self) -> Option<Error> {
        self.end
            .as_ref()
            .map(|cause| if cause.kind() == ErrorKind::Access { cause.clone() } else { self.ended() })
    }

    fn open(&mut self) {
        if self.is_greeting() {
            self.stage = if self.has_ended() { Stage::Ended } else { Stage::Open };
        }
    }

    // ---- The handshake

    /// Notes the peer's hello, and says whether it counts. A connector that has hung up before ours has given up.
    pub fn take_hello(&mut self) -> bool {
        let Stage::Greeting { has_hello, .. } = &mut self.stage else { return false };
        if self.end.is_some() || (self.peer.is_connector && self.link_down.is_some()) {
            return false;
        }
        (*has_hello, self.owes_hello) = (true, self.owes_hello || self.peer.is_connector);
        // By hand, our own hello may yet run out of retries.
        if !self.is_connected_by_hand() {
            self.open();
        }
        true
    }

    /// Sends our hello if it is owed. An error stops the queue pair.
    pub fn send_hello(&mut self, tx: &mut Tx, sq: &mut SendQueue) -> Result<()> {
        match self.hello.filter(|_| std::mem::take(&mut self.owes_hello) && self.end.is_none()) {
            Some((greeting, domain)) => {
                tx.send_control(sq, Kind::Hello, domain.0, &greeting.to_bytes()).map(drop)
            }
            None => Ok(()),
        }
    }

    /// Whether the queue pair must start over, and then send its hello again. It says so once.
    pub fn take_restart(&mut self) -> bool {
        let Stage::Greeting { must_restart, .. } = &mut self.stage else { return false };
        self.owes_hello |= *must_restart;
        std::mem::take(must_restart)
    }

    pub fn must_restart(&self) -> bool {
        matches!(self.stage, Stage::Greeting { must_restart: true, .. })
    }

    /// Acts on what the last completions mean for the stage. An error stops the queue pair.
    pub fn settle(&mut self, tx: &Tx, sq: &SendQueue) -> Result<()> {
        let peer_has_our_hello = sq.succeeded() > 0 || tx.sender.credits.received() > 0;
        let has_greeted =
            matches!(self.stage, Stage::Greeting { has_hello: true, .. }) && self.stopped.is_none();
        if has_greeted && peer_has_our_hello || self.peer_received.is_some() {
            self.open();
        }
        // After an orderly close the queue pair stays up, to acknowledge it and to answer it.
        self.end.clone().filter(|_| self.peer_received.is_none()).map_or(Ok(()), Err)
    }

    // ---- News and timers

    /// Looks at the link and at the device's alerts. An error stops the queue pair.
    pub fn take_news(&mut self, now: Instant, sq: &SendQueue, rma: &Rma) -> Result<()> {
        let news = self.link.news(!self.is_greeting());
        if news.established && !self.is_framed() {
            self.open();
        }
        self.link_down = self.link_down.or(news.loss.map(|loss| (now, loss)));
        if let Some(reason) = self.alerts.broken.get() {
            bail!(Lost, "{reason}");
        }
        self.await_last_acks(now, sq, rma).map(drop)
    }

    /// After the link has gone down, gives the WQEs in flight time to be acknowledged.
    fn await_last_acks(&self, now: Instant, sq: &SendQueue, rma: &Rma) -> Result<Option<Instant>> {
        let Some((since, loss)) = self.link_down.filter(|_| self.stopped.is_none()) else { return Ok(None) };
        // A close has told what arrived, so after one only transfers have anything to learn.
        if now < since + LINGER && (self.peer_received.is_none() || rma.is_busy()) && sq.awaits_completion() {
            return Ok(Some(since + LINGER));
        }
        Err(self.device_failure().unwrap_or_else(|| match loss {
            Loss::Disconnected => self.disconnect_error(GONE),
            Loss::DeviceRemoved => error!(Lost, "the device was removed"),
            Loss::Broken(kind) => {
                self.disconnect_error(&format!("the TCP connection of the setup broke: {kind}"))
            }
        }))
    }

    /// Runs the timers of a queue pair that is not stopped, and gives the next. `heard` counts the peer's
    /// frames. An error stops the queue pair.
    pub fn run_timers(
        &mut self,
        now: Instant,
        heard: u64,
        sq: &mut SendQueue,
        rma: &Rma,
    ) -> Result<Option<Instant>> {
        let last_acks = self.await_last_acks(now, sq, rma)?;
        let timer = match self.stage {
            Stage::Greeting { deadline: Some(deadline), .. } if now >= deadline => {
                return Err(error!(TimedOut, "no message came {} in time", self.describe_path()));
            }
            Stage::Closing { deadline: Some(deadline), .. } if now >= deadline => {
                bail!(TimedOut, "the close timed out before the peer had everything")
            }
            Stage::Greeting { deadline, .. } | Stage::Closing { deadline, .. } => deadline,
            Stage::Open | Stage::Ended => {
                let timer = self.keepalive.run(now, heard, sq, self.alerts.signal.hub)?;
                if self.keepalive.is_unanswered(now) {
                    return Err(self.silence_error());
                }
                timer
            }
        };
        Ok(earliest(last_acks, timer))
    }

    // ---- Flushing and closing

    /// Whether the peer's device is known to hold every frame, and every write that has completed.
    fn is_delivered(&self, tx: &Tx, sq: &SendQueue) -> bool {
        let peer_has_all = self.peer_received == Some(tx.sender.credits.spent() & Header::MAX_VALUE);
        sq.has_delivered(tx.data_until(), peer_has_all)
    }

    /// Whether the peer's device holds all that was sent. Fails if it never will.
    pub fn flush(&self, tx: &Tx, sq: &mut SendQueue, rma: &Rma) -> Result<bool> {
        let is_delivered = self.is_delivered(tx, sq);
        if is_delivered && !rma.is_busy() && !rma.has_failed() {
            return Ok(true);
        }
        if self.has_ended() {
            let is_final = !rma.is_busy() && (self.stopped.is_some() || !sq.awaits_completion());
            return if is_final {
                Err(self.ended().during("not all that was sent has arrived"))
            } else {
                Ok(false)
            };
        }
        if !is_delivered && !rma.has_unposted() {
            sq.request_ack(tx.data_until())?;
        }
        Ok(false)
    }

    /// Begins to close, or brings the `deadline` of a close forward.
    pub fn start_close(&mut self, deadline: Option<Instant>) {
        match &mut self.stage {
            Stage::Closing { deadline: current, .. } => *current = earliest(*current, deadline),
            stage => *stage = Stage::Closing { deadline, close_frame: None, has_disconnected: false },
        }
    }

    /// Takes the next step of a close. An error stops the queue pair, which is also how a close ends.
    pub fn advance_close(&mut self, now: Instant, tx: &mut Tx, sq: &mut SendQueue, rma: &Rma) -> Result<()> {
        let (is_framed, is_delivered) = (self.is_framed(), self.is_delivered(tx, sq));
        let (Stage::Closing { deadline, close_frame, has_disconnected }, None) =
            (&mut self.stage, self.stopped)
        else {
            return Ok(());
        };
        if self.peer_received.is_some() {
            // Its close has told us what arrived. Ours only does that for it, if it still waits.
            *deadline = earliest(*deadline, Some(now + LINGER));
        }
        if is_framed && close_frame.is_none() && !rma.has_unposted() {
            // The peer may answer a close frame by hanging up, and could then answer no probe.
            if sq.probes_by_read() && !is_delivered {
                return sq.probe(true);
            }
            if tx.send_control(sq, Kind::Close, tx.sender.credits.received() & Header::MAX_VALUE, &[])? {
                *close_frame = Some(sq.posted());
                sq.seal();
            }
        }
        let last = if is_framed { *close_frame } else { Some(sq.posted()) };
        if rma.is_busy() || last.is_none_or(|last| sq.completed() < last) {
            return Ok(());
        }
        if !Quirks::of(&self.port).ends_with_link {
            bail!(Closed, "the connection is closed");
        }
        // Stopping the queue pair would lose what TCP still holds. A disconnect delivers it, and the link then goes down.
        if !std::mem::replace(has_disconnected, true) {
            self.link.hang_up();
        }
        Ok(())
    }

    /// The outcome of a close, once the device has let go of the program's memory.
    pub fn close_outcome(&self, tx: &Tx, sq: &mut SendQueue, rma: &Rma) -> Option<Result<()>> {
        (self.stopped.is_some() && !rma.is_busy()).then(|| match (self.flush(tx, sq, rma), &self.end) {
            (Ok(_), _) => Ok(()),
            (Err(_), Some(cause)) if cause.kind() == ErrorKind::TimedOut => Err(cause.clone()),
            (Err(cause), _) => Err(cause),
        })
    }

    // ---- The end

    /// Keeps the first cause. The queue pair is stopped once the completions at hand are taken.
    #[cold]
    pub fn record_end(&mut self, cause: Error) {
        if !self.has_ended() {
            self.replace_end(cause.clone());
            if !std::thread::panicking() {
                log::debug!("queue pair {}: {cause}", self.qp_number);
            }
        }
    }

    /// Sets a cause that explains an earlier one, and says whether it is new.
    #[cold]
    pub fn replace_end(&mut self, cause: Error) -> bool {
        if self.is_open() {
            self.stage = Stage::Ended;
        }
        self.end.replace(cause) != self.end
    }

    /// Everything that the peer sent is here, whatever has happened to our own WQEs since.
    pub fn peer_closed(&mut self, frames_received: u64) {
        self.peer_received = Some(frames_received);
        self.replace_end(error!(Closed, "the peer has closed the connection"));
    }

    #[cold]
    pub fn peer_broke_protocol(&mut self, violation: Error) {
        let is_greeting = self.is_greeting();
        self.record_end(if is_greeting {
            violation
        } else {
            error!(Lost, "the peer broke the protocol: {violation}")
        });
    }

    /// Takes a failed completion of either queue. `has_data` tells whether the peer has paid for any frame.
    #[cold]
    pub fn request_failed(&mut self, status: Status, has_data: bool) {
        use ibv_wc_status::*;
        // A flush has its cause elsewhere. If that is ours, the stop is under way and knows it.
        if self.has_ended()
            || self.must_restart()
            || (self.stopped.is_some() && status.0 == IBV_WC_WR_FLUSH_ERR)
        {
            return;
        }
        let cause = match (status.0, &mut self.stage) {
            (IBV_WC_RETRY_EXC_ERR | IBV_WC_WR_FLUSH_ERR, Stage::Greeting { must_restart, .. }) => {
                if matches!(self.link, Link::Manual) && !has_data {
                    return *must_restart = true;
                }
                self.device_failure().unwrap_or_else(|| self.no_traffic_error())
            }
            (IBV_WC_RETRY_EXC_ERR, _) => self.silence_error(),
            (IBV_WC_WR_FLUSH_ERR, _) => self.device_failure().unwrap_or_else(|| {
                // There the end of the TCP connection stops the queue pair, before rdma_cm says so.
                self.disconnect_error(match Quirks::of(&self.port).ends_with_link {
                    true => GONE,
                    false => "the device stopped the queue pair, after a bad request or a disconnect",
                })
            }),
            (IBV_WC_REM_ACCESS_ERR, _) => {
                error!(
                    Access,
                    "the peer refused an access: its region is closed, or the key, bounds or rights are wrong"
                )
            }
            (IBV_WC_LOC_LEN_ERR, _) => error!(
                Lost,
                "the peer sent a message above this end's {} bytes; raise options.buffer_size",
                self.buffer_size
            ),
            (IBV_WC_REM_INV_REQ_ERR, _) => {
                error!(Lost, "the peer refused a request, such as a message larger than its buffer")
            }
            _ => error!(Lost, "a request failed: {status}"),
        };
        self.record_end(cause);
    }

    /// Notes that the queue pair is being stopped. Returns false if it is already.
    pub fn begin_stop(&mut self, now: Instant) -> bool {
        self.stopped.is_none() && self.stopped.replace(now).is_none()
    }

    /// Ends a stop, after what had arrived is taken. `cause` counts if that has told no other.
    pub fn finish_stop(&mut self, cause: Error, has_message: bool) {
        // A plain connector's message shows that it was established, though its setup's last word is missing.
        if !self.is_framed() && has_message && self.is_greeting() {
            self.open();
            self.record_end(self.disconnect_error(GONE));
        }
        self.record_end(cause);
        self.link.hang_up();
        self.alerts.signal.notify();
    }

    /// What the device has said is broken. The event that tells may not have been read yet.
    fn device_failure(&self) -> Option<Error> {
        self.port.device.events.catch_up();
        self.alerts.broken.get().map(|reason| error!(Lost, "{reason}"))
    }

    /// The plain wire cannot tell a failure from a close.
    fn disconnect_error(&self, cause: &str) -> Error {
        match self.stage {
            Stage::Closing { has_disconnected: true, .. } => error!(Closed, "the connection is closed"),
            Stage::Greeting { .. } => error!(Refused, "the peer hung up during the handshake"),
            _ if self.is_framed() => error!(Lost, "{cause}"),
            _ => error!(Closed, "the peer has disconnected"),
        }
    }

    fn silence_error(&self) -> Error {
        self.disconnect_error(&format!("the peer no longer answers {}", self.describe_path()))
    }

    fn no_traffic_error(&self) -> Error {
        let (path, remedy) = (self.describe_path(), self.port.path_remedy());
        error!(Unreachable, "setup worked, but no RDMA traffic passes {path}; {remedy}")
    }

    fn describe_path(&self) -> String {
        format!("from {} ({}) to {}", self.port, self.peer.ends.own_gid, self.peer.ends.gid)
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.link.hang_up();
    }
}
