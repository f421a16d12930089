//! Finds a dead path while nothing is sent, by probing a silent peer. It is given the time.

use std::time::{Duration, Instant};

use super::sq::SendQueue;
use crate::error::Result;
use crate::options::Settings;
use crate::wait::{Hub, earliest};

pub struct Keepalive {
    /// The silence after which a probe goes. The plain wire posts none.
    interval: Option<Duration>,
    next_probe: Option<Instant>,
    /// The count of the peer's frames at the last look.
    heard: u64,
    /// Where no retry timer ends a probe: how long it may take, when it is overdue, and what had completed before it.
    retry_time: Duration,
    answer_by: Option<(Instant, u64)>,
    pub probes: u64,
}

impl Keepalive {
    pub fn new(settings: &Settings) -> Self {
        let interval =
            settings.keepalive.filter(|_| settings.wire.has_control_traffic()).map(|bound| bound / 2);
        Self {
            interval,
            next_probe: None,
            heard: 0,
            retry_time: settings.retry_time(),
            answer_by: None,
            probes: 0,
        }
    }

    /// Probes if the count of frames `heard` has stood still for long enough. Gives the next timer.
    pub fn run(
        &mut self,
        now: Instant,
        heard: u64,
        sq: &mut SendQueue,
        hub: &Hub,
    ) -> Result<Option<Instant>> {
        let Some(interval) = self.interval else { return Ok(None) };
        let due = self.next_probe.filter(|_| self.heard == heard);
        self.heard = heard;
        self.answer_by.take_if(|(_, completed)| *completed != sq.completed());
        if due.is_some_and(|due| now >= due) {
            // A full queue is a probe too.
            sq.probe(false)?;
            self.probes += 1;
            if sq.probes_by_read() {
                self.answer_by =
                    self.answer_by.or(now.checked_add(self.retry_time).zip(Some(sq.completed())));
            }
        }
        if due.is_none_or(|due| now >= due) {
            // On a grid, so that a thousand idle connections wake their poller a few times, not a thousand.
            self.next_probe = now.checked_add(interval).map(|next| hub.align(next, interval / 4));
        }
        Ok(earliest(self.next_probe, self.answer_by.map(|(limit, _)| limit)))
    }

    /// Whether a probe that only our clock times has had no answer.
    pub fn is_unanswered(&self, now: Instant) -> bool {
        self.answer_by.is_some_and(|(limit, _)| now >= limit)
    }
}
