//! The exchange of hellos that opens a session.

use super::Link;
use super::session::{Session, Stage};
use crate::error::{Result, error};
use crate::message::{Greeting, Kind};
use crate::qp::{Path, QpState, Receives};
use std::sync::atomic::Ordering;
use std::time::Instant;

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

    /// Starts over with a peer connected by hand, which has no way to say that it is ready.
    pub(super) fn redial(&mut self) {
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
            Err(cause) => self.fail(error!(
                Lost,
                "the peer was not ready in time, and this device cannot start over ({cause}); \
                 raise options.retry_ms, or wait for the peer before connecting"
            )),
        }
    }
}
