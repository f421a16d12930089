//! The callers that a listener has accepted, until their handshakes are done.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::conn::Conn;
use crate::error::{Result, error};
use crate::wait::{Attempt, Effort, Feed, Signal, earliest};

/// Past this many handshakes, callers wait; and the oldest handshake is dropped once it is this old.
const MOST_HANDSHAKES: usize = 128;
const TIMEOUT_WHEN_FULL: Duration = Duration::from_secs(1);

pub struct Handshakes {
    /// The listener's, which hears their news.
    signal: Arc<Signal>,
    /// With the time that each began, oldest first.
    under_way: VecDeque<(Conn, Instant)>,
    established: Option<Conn>,
}

impl Handshakes {
    pub fn new(signal: &Arc<Signal>) -> Self {
        Self { signal: signal.clone(), under_way: VecDeque::new(), established: None }
    }

    pub fn is_full(&self) -> bool {
        self.under_way.len() >= MOST_HANDSHAKES
    }

    pub fn add(&mut self, conn: Conn, now: Instant) -> Result<()> {
        let listener = self.signal.clone();
        conn.signal()?.forward(move || listener.notify())?;
        self.under_way.push_back((conn, now));
        // The listener's poller must watch the connection's feeds from now on.
        self.signal.tell_observer();
        Ok(())
    }

    pub fn has_established(&self) -> bool {
        self.established.is_some()
    }

    pub fn take_established(&mut self) -> Option<Conn> {
        // The listener's poller must let go of the connection's feeds.
        self.established.take().inspect(|_| self.signal.tell_observer())
    }

    pub fn append_feeds(&self, to: &mut Vec<Arc<dyn Feed>>) {
        self.under_way.iter().flat_map(|(conn, _)| conn.signal()).for_each(|signal| signal.append_feeds(to));
    }

    /// Advances them until one is established, and gives their next timer.
    pub fn advance(&mut self, now: Instant) -> Option<Instant> {
        let (mut index, mut timer) = (0, None);
        while self.established.is_none()
            && let Some((conn, since)) = self.under_way.get(index)
        {
            let eviction = (index == 0 && self.is_full()).then(|| *since + TIMEOUT_WHEN_FULL);
            match conn.try_handshake(Effort::BeforeSleep(now)) {
                Ok(Attempt::Busy) => {}
                Ok(Attempt::Idle(next)) if eviction.is_none_or(|eviction| now < eviction) => {
                    timer = earliest(earliest(timer, next), eviction);
                    index += 1;
                }
                Ok(Attempt::Done(())) => {
                    self.established = self.under_way.remove(index).map(|(conn, _)| conn);
                    self.established.iter().for_each(Conn::detach_from_listener);
                }
                outcome => {
                    let cause = outcome.err().unwrap_or_else(|| error!(TimedOut, "it is silent"));
                    log::info!("dropping a caller: {cause}");
                    self.under_way.remove(index);
                }
            }
        }
        timer
    }
}
