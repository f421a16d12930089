//! How the progress thread spends its time.
//!
//! While the program polls, the thread only ticks. When the polls stop it answers the doorbells itself, spins
//! briefly after work that is likely to be followed by more, and then sleeps for good.

use std::time::{Duration, Instant};

use super::dispatcher::Dispatcher;
use super::watchlist::Half;
use crate::shm::directory::Attention;

pub const TICK: Duration = Duration::from_millis(1);
/// How long the thread spins for the next request after it has served one: a few times a wake-up's cost.
const LINGER: Duration = Duration::from_micros(40);
const MOST_WATCHED: usize = 16;

pub struct Pace<'a> {
    dispatcher: &'a Dispatcher,
    next_tick: Instant,
    /// As of the last tick, the program was polling and so answering the doorbells.
    program_polls: bool,
    /// The halves that the thread is spinning on.
    watched: Vec<Half>,
    /// Spinning is in vain when the requester needs this core, so each miss doubles the wake-ups without it.
    misses: u32,
    wake_ups_without_spinning: u32,
}

impl<'a> Pace<'a> {
    pub fn new(dispatcher: &'a Dispatcher) -> Self {
        Self {
            dispatcher,
            next_tick: Instant::now(),
            program_polls: false,
            watched: Vec::new(),
            misses: 0,
            wake_ups_without_spinning: 0,
        }
    }

    fn can_leave_it_to_polls(&self) -> bool {
        self.program_polls && !self.dispatcher.was_armed()
    }

    /// Does the thread's work on the queues, and gives how long it may then wait unless it is woken.
    pub fn work(&mut self, was_woken: bool) -> Option<Duration> {
        let (dispatcher, now) = (self.dispatcher, Instant::now());
        let directory = &dispatcher.host.node.directory;
        if now >= self.next_tick {
            // After a sleep, polls that were made long ago say nothing.
            self.program_polls = dispatcher.tick() && now < self.next_tick + 4 * TICK;
            self.next_tick = now + TICK;
        }
        let was_spinning = !self.watched.is_empty();
        let had_unpolled_work = (was_woken || !self.can_leave_it_to_polls()) && self.answer_doorbells();
        if !self.can_leave_it_to_polls()
            && (was_spinning || had_unpolled_work && self.may_spin())
            && self.spin(was_spinning)
        {
            return Some(Duration::ZERO);
        }
        dispatcher.unwatch(self.watched.extract_if(.., |_| was_spinning).collect());
        self.watched.clear();
        if !self.can_leave_it_to_polls() {
            directory.lower_attention(Attention::Asleep);
            if directory.doorbells.any() {
                // Perhaps for a half whose lock is held by a thread that needs this core.
                std::thread::yield_now();
                return Some(Duration::ZERO);
            }
        } else if had_unpolled_work {
            // The program polls, but did not get to this request.
            directory.lower_attention(Attention::Polling);
        }
        (dispatcher.needs_ticks() || self.program_polls)
            .then(|| self.next_tick.saturating_duration_since(now))
    }

    /// True if there was work that no program polls for. The halves that had it are added to `watched`.
    fn answer_doorbells(&mut self) -> bool {
        let mut any = false;
        self.dispatcher.answer_doorbells(&mut |half, served| {
            any |= served.was_unpolled;
            if served.was_unpolled && self.watched.len() < MOST_WATCHED && !self.watched.contains(&half) {
                self.watched.push(half);
            }
        });
        any
    }

    fn may_spin(&mut self) -> bool {
        let wait = self.wake_ups_without_spinning;
        self.wake_ups_without_spinning = wait.saturating_sub(1);
        wait == 0
    }

    /// Serves requests until they stop. True if the next tick is due first.
    fn spin(&mut self, mut has_hit: bool) -> bool {
        let (dispatcher, mut last_work) = (self.dispatcher, Instant::now());
        dispatcher.host.node.directory.raise_attention();
        loop {
            self.watched.iter().for_each(|half| dispatcher.watch(half));
            // The clock costs as much as a request, so it is read once a batch.
            let mut had_work = self.answer_doorbells();
            for half in self.watched.iter().cycle().take(32) {
                had_work |= dispatcher.serve(half).was_unpolled;
            }
            let now = Instant::now();
            if had_work {
                (last_work, has_hit) = (now, true);
            }
            if now - last_work > LINGER {
                break;
            } else if now >= self.next_tick {
                return true;
            }
        }
        self.misses = if has_hit { 0 } else { (self.misses + 1).min(8) };
        self.wake_ups_without_spinning = (1 << self.misses) - 1;
        dispatcher.unwatch(std::mem::take(&mut self.watched));
        false
    }
}
