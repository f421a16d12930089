//! A poller's members, hot and cold.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::descriptor::Subscription;
use super::wakeups::Wakeups;
use crate::error::{Result, error};
use crate::wait::{Attempt, Effort, Events, Feed, Member, Signal};

pub struct Roster<T> {
    /// Ids are never reused, so a stale one in a list finds nothing here.
    entries: FxHashMap<u64, Entry<T>>,
    ids_by_signal: FxHashMap<usize, u64>,
    last_id: u64,
    hot: VecDeque<u64>,
    timers: BTreeSet<(Instant, u64)>,
    spin: Duration,
    /// Room for one member's feeds, so that going cold does not allocate.
    feeds: Vec<Arc<dyn Feed>>,
}

struct Entry<T> {
    member: Arc<dyn Member>,
    token: T,
    interest: Events,
    heat: Heat,
    /// Its feeds in the poller's descriptor, as of when it last went cold.
    subscriptions: Vec<Subscription>,
}

#[derive(Clone, Copy)]
enum Heat {
    /// Active since the clock was last read.
    Active,
    IdleSince(Instant),
    /// Armed, with its next timer.
    Cold(Option<Instant>),
}

impl<T> Roster<T> {
    pub fn new(spin: Duration) -> Self {
        let (entries, ids_by_signal, hot, timers, feeds) = Default::default();
        Self { entries, ids_by_signal, last_id: 0, hot, timers, spin, feeds }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn insert(&mut self, id: u64, member: Arc<dyn Member>, token: T) {
        self.ids_by_signal.insert(Arc::as_ptr(member.signal()).addr(), id);
        let (interest, heat) = (Events::all(), Heat::Cold(None));
        self.entries.insert(id, Entry { member, token, interest, heat, subscriptions: Vec::new() });
    }

    pub fn remove(&mut self, id: u64) -> Option<Arc<dyn Member>> {
        self.heat(id);
        let member = self.entries.remove(&id)?.member;
        self.ids_by_signal.remove(&Arc::as_ptr(member.signal()).addr());
        Some(member)
    }

    pub fn members(&self) -> impl Iterator<Item = &Arc<dyn Member>> {
        self.entries.values().map(|entry| &entry.member)
    }

    /// Returns the member's id.
    pub fn set_interest(&mut self, signal: &Arc<Signal>, interest: Events) -> Result<u64> {
        let id = self.ids_by_signal.get(&Arc::as_ptr(signal).addr()).copied();
        let id = id.ok_or_else(|| error!(Invalid, "the handle is not in this poller"))?;
        self.entries.entry(id).and_modify(|entry| entry.interest = interest);
        Ok(id)
    }

    pub fn has_hot(&self) -> bool {
        !self.hot.is_empty()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|&(time, _)| time)
    }

    /// How long a cold member's news may wait while others keep the poller awake.
    pub fn serve_interval(&self) -> Duration {
        Duration::from_micros(if self.hot.is_empty() { 0 } else { 20 })
    }

    pub fn heat_all(&mut self) {
        Vec::from_iter(self.entries.keys().copied()).into_iter().for_each(|id| self.heat(id));
    }

    fn heat(&mut self, id: u64) {
        let Some(entry) = self.entries.get_mut(&id) else { return };
        if let Heat::Cold(timer) = std::mem::replace(&mut entry.heat, Heat::Active) {
            timer.map(|timer| self.timers.remove(&(timer, id)));
            self.hot.push_back(id);
        }
    }
}

impl<T: Copy> Roster<T> {
    /// Polls each hot member once, from where the last round stopped, until `limit` have reported.
    pub fn poll(
        &mut self,
        wakeups: &Wakeups,
        effort: Effort,
        limit: usize,
        report: &mut impl FnMut(T, Events),
    ) -> Result<Attempt<usize>> {
        if wakeups.has_woken() {
            wakeups.take_woken(|id| self.heat(id));
        }
        while let Some(&(time, id)) = self.timers.first()
            && effort.now().is_some_and(|now| time <= now)
        {
            self.heat(id);
            // Only a timer is due, so it goes cold again at once unless that finds something.
            self.entries.entry(id).and_modify(|entry| {
                entry.heat = Heat::IdleSince(time.checked_sub(self.spin).unwrap_or(time))
            });
        }
        let (mut count, mut moved, mut failure) = (0, false, None);
        for _ in 0..self.hot.len() {
            let Some(id) = self.hot.pop_front() else { break };
            let Some(entry) = self.entries.get_mut(&id) else { continue };
            let effort = entry.effort(effort, self.spin);
            match (entry.member.poll(effort, entry.interest), effort) {
                (Attempt::Idle(timer), Effort::BeforeSleep(_)) => {
                    match entry.subscribe(wakeups, &mut self.feeds) {
                        Ok(()) => {
                            entry.heat = Heat::Cold(timer);
                            self.timers.extend(timer.map(|timer| (timer, id)));
                            continue;
                        }
                        // Nothing would wake it, so it stays hot.
                        Err(cause) => failure = Some(cause),
                    }
                }
                (Attempt::Idle(_), _) => {}
                (Attempt::Busy, _) => (entry.heat, moved) = (Heat::Active, true),
                (Attempt::Done(events), _) => {
                    report(entry.token, events);
                    (entry.heat, count) = (Heat::Active, count + 1);
                }
            }
            self.hot.push_back(id);
            if count == limit {
                break;
            }
        }
        match (count, failure) {
            (1.., _) => Ok(Attempt::Done(count)),
            (_, Some(cause)) => Err(cause),
            _ if moved => Ok(Attempt::Busy),
            _ => Ok(Attempt::Idle(self.next_timer())),
        }
    }
}

impl<T> Entry<T> {
    /// Puts the member's feeds in the poller's descriptor, if there is one.
    fn subscribe(&mut self, wakeups: &Wakeups, room: &mut Vec<Arc<dyn Feed>>) -> Result<()> {
        let Some(descriptor) = wakeups.descriptor() else { return Ok(()) };
        self.member.append_feeds(room);
        let outcome = descriptor.subscribe(&mut self.subscriptions, room);
        room.clear();
        outcome
    }

    /// A member that has been idle for `spin` is armed, even while the poller stays awake.
    fn effort(&mut self, effort: Effort, spin: Duration) -> Effort {
        let Effort::Timers(now) = effort else { return effort };
        match self.heat {
            _ if !self.member.is_worth_spinning_on() => Effort::BeforeSleep(now),
            Heat::IdleSince(since) if now.saturating_duration_since(since) >= spin => {
                Effort::BeforeSleep(now)
            }
            Heat::IdleSince(_) => effort,
            _ => {
                self.heat = Heat::IdleSince(now);
                effort
            }
        }
    }
}
