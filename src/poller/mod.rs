//! Many listeners and connections, one wait.
//!
//! Members that have been active lately are hot, and are polled in turn. The rest are cold: their
//! queues are armed, they cost nothing, and their signal or a timer makes them hot again.

mod alarm;
mod roster;

use std::os::fd::BorrowedFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use self::alarm::Alarm;
use self::roster::Roster;
use crate::conn::Conn;
use crate::error::{Result, ensure, error};
use crate::setup::Listener;
use crate::verbs::ThisProcess;
use crate::wait::{self, Effort, Events, Member, Timeout};
use biased_lock::Mutex;

/// A [`Conn`] or a [`Listener`].
pub trait Pollable {
    #[doc(hidden)]
    fn member(&self) -> Result<Handle>;
}

/// Keeps [`Member`] private while [`Pollable`] is public.
pub struct Handle(Arc<dyn Member>);

impl Pollable for Conn {
    fn member(&self) -> Result<Handle> {
        self.as_member().map(Handle)
    }
}

impl Pollable for Listener {
    fn member(&self) -> Result<Handle> {
        Ok(Handle(self.core()?.clone()))
    }
}

/// Waits on any number of listeners and connections, each with a token of the program's.
/// A member leaves by itself when it is closed.
pub struct Poller<T>(ThisProcess<Arc<Shared<T>>>);

struct Shared<T> {
    roster: Mutex<Roster<T>>,
    alarm: Arc<Alarm>,
    spin: Duration,
}

/// Takes a member off the roster when its signal stops being forwarded.
struct Seat<T> {
    poller: Weak<Shared<T>>,
    alarm: Arc<Alarm>,
    id: u64,
}

impl<T: Copy + Send + 'static> Poller<T> {
    /// Creates one that keeps polling a member for `spin` after its last activity.
    pub fn new(spin: Duration) -> Result<Self> {
        let shared = Shared { roster: Mutex::new(Roster::new(spin)), alarm: Alarm::new()?, spin };
        Ok(Self(ThisProcess::new(Arc::new(shared))))
    }

    /// Adds a listener or a connection, which can be in one poller at a time.
    pub fn add(&self, member: &impl Pollable, token: T) -> Result<()> {
        let (shared, Handle(member)) = (self.0.get()?, member.member()?);
        let id = shared.roster.lock().next_id();
        let seat = Seat { poller: Arc::downgrade(shared), alarm: shared.alarm.clone(), id };
        member.signal().forward(move || seat.wake())?;
        shared.roster.lock().insert(id, member, token);
        shared.alarm.wake(id);
        Ok(())
    }

    /// Limits a member's events, for instance to stop reading while its replies are held up.
    /// [`CONNECTED`](Events::CONNECTED) and [`CLOSED`](Events::CLOSED) are always reported.
    /// Without [`READABLE`](Events::READABLE), a blocked send takes in no backlog, so the peer is held up.
    pub fn watch(&self, member: &impl Pollable, interest: Events) -> Result<()> {
        let shared = self.0.get()?;
        let id = shared.roster.lock().set_interest(member.member()?.0.signal(), interest)?;
        shared.alarm.wake(id);
        Ok(())
    }

    /// Removes a member, which stays open.
    pub fn remove(&self, member: &impl Pollable) -> Result<()> {
        let Handle(member) = member.member()?;
        self.0.get()?.roster.lock().set_interest(member.signal(), Events::empty())?;
        member.signal().stop_forwarding();
        Ok(())
    }

    /// Appends the events of up to `limit` members, one entry each, and returns how many.
    pub fn wait(&self, events: &mut Vec<(T, Events)>, limit: usize, timeout: Timeout) -> Result<usize> {
        self.wait_each(limit, timeout, |token, found| events.push((token, found)))
    }

    pub(crate) fn wait_each(
        &self,
        limit: usize,
        timeout: Timeout,
        mut report: impl FnMut(T, Events),
    ) -> Result<usize> {
        ensure!(limit > 0, Invalid, "there is no room for an event");
        let Shared { roster, alarm, spin } = &**self.0.get()?;
        // The program sleeps in its own loop next, so nothing may be left that only polling would find.
        let parks = timeout == Timeout::NOW && alarm.is_exported();
        let mut is_first = true;
        let count = wait::until(&alarm.signal, timeout, *spin, |effort| {
            alarm.signal.check()?;
            let mut roster = roster.lock();
            let effort = match effort {
                Effort::Timers(now) if parks => Effort::BeforeSleep(now),
                // Busy members must not keep the cold ones from being heard.
                Effort::Quick if std::mem::take(&mut is_first) => Effort::Timers(Instant::now()),
                effort => effort,
            };
            if let Some(now) = effort.now() {
                alarm.signal.hub.serve(now, if parks { Duration::ZERO } else { roster.serve_interval() });
            }
            Ok(roster.poll(alarm, effort, limit, &mut report))
        });
        if alarm.is_exported() {
            let roster = roster.lock();
            alarm.publish(roster.has_hot(), matches!(count, Ok(None)), roster.next_timer())?;
        }
        count?.ok_or_else(|| error!(TimedOut, "there was no event in time"))
    }

    /// A descriptor for the program's own epoll or poll. It is readable whenever
    /// [`wait`](Self::wait) may have work; call that with [`Timeout::NOW`]. If edge-triggered, repeat
    /// the call until it times out.
    pub fn fd(&self) -> Result<BorrowedFd<'_>> {
        self.0.get()?.alarm.export()
    }

    /// Ends current and later waits with [`Shutdown`](crate::ErrorKind::Shutdown). Safe in a signal handler.
    pub fn shutdown(&self) {
        if let Some(shared) = self.0.if_ours() {
            shared.alarm.interrupt();
        }
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        self.roster.get_mut().members().for_each(|member| {
            member.signal().stop_forwarding();
            member.leave();
        });
    }
}

impl<T> Seat<T> {
    fn wake(&self) {
        self.alarm.wake(self.id);
    }
}

impl<T> Drop for Seat<T> {
    fn drop(&mut self) {
        if let Some(poller) = self.poller.upgrade() {
            let member = poller.roster.lock().remove(self.id);
            member.inspect(|member| member.leave());
        }
    }
}
