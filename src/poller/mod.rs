//! Many listeners and connections, one wait.
//!
//! Members that have been active lately are hot, and are polled in turn. The rest are cold: their
//! queues are armed, they cost nothing, and their signal or a timer makes them hot again.

mod descriptor;
mod roster;
mod wakeups;

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use self::roster::Roster;
use self::wakeups::Wakeups;
use crate::conn::Conn;
use crate::error::{Error, ErrorKind, Result, ensure};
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

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").finish_non_exhaustive()
    }
}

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
    wakeups: Arc<Wakeups>,
    spin: Duration,
}

/// Takes a member off the roster when its signal stops being forwarded.
struct Membership<T> {
    poller: Weak<Shared<T>>,
    wakeups: Arc<Wakeups>,
    id: u64,
}

impl<T: Copy + Send + 'static> Poller<T> {
    /// Creates one that keeps polling a member for `spin` after its last activity.
    pub fn new(spin: Duration) -> Result<Self> {
        let shared = Shared { roster: Mutex::new(Roster::new(spin)), wakeups: Wakeups::new()?, spin };
        Ok(Self(ThisProcess::new(Arc::new(shared))))
    }

    /// Adds a listener or a connection, which can be in one poller at a time.
    pub fn add(&self, member: &impl Pollable, token: T) -> Result<()> {
        let (shared, Handle(member)) = (self.0.get()?, member.member()?);
        let id = shared.roster.lock().next_id();
        let membership = Membership { poller: Arc::downgrade(shared), wakeups: shared.wakeups.clone(), id };
        member.signal().forward(move || membership.wake())?;
        shared.roster.lock().insert(id, member, token);
        shared.wakeups.wake(id);
        Ok(())
    }

    /// Limits a member's events, for instance to stop reading while its replies are held up.
    /// [`CONNECTED`](Events::CONNECTED) and [`CLOSED`](Events::CLOSED) are always reported.
    /// Without [`READABLE`](Events::READABLE), a blocked send takes in no backlog, so the peer is held up.
    pub fn watch(&self, member: &impl Pollable, interest: Events) -> Result<()> {
        let shared = self.0.get()?;
        let id = shared.roster.lock().set_interest(member.member()?.0.signal(), interest)?;
        shared.wakeups.wake(id);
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
        let Shared { roster, wakeups, spin } = &**self.0.get()?;
        // The program sleeps in its own loop next, so nothing may be left that only polling would find.
        let parks_on = wakeups.descriptor().filter(|_| timeout == Timeout::NOW);
        let mut is_first = true;
        let count = wait::until(&wakeups.signal, timeout, *spin, |effort| {
            wakeups.signal.check()?;
            let mut roster = roster.lock();
            let effort = match effort {
                Effort::Timers(now) if parks_on.is_some() => Effort::BeforeSleep(now),
                // Busy members must not keep the cold ones from being heard.
                Effort::Quick if std::mem::take(&mut is_first) => Effort::Timers(Instant::now()),
                effort => effort,
            };
            match (effort.now(), parks_on) {
                (Some(_), Some(descriptor)) => descriptor.serve(),
                (Some(now), None) => wakeups.signal.hub.serve(now, roster.serve_interval()),
                (None, _) => {}
            }
            roster.poll(wakeups, effort, limit, &mut report)
        });
        if wakeups.descriptor().is_some() {
            let roster = roster.lock();
            wakeups.publish(roster.has_hot(), matches!(count, Ok(None)), roster.next_timer())?;
        }
        count?.ok_or_else(|| Error::fixed(&(ErrorKind::TimedOut, "there was no event in time")))
    }

    /// A descriptor for the program's own epoll or poll. It is readable whenever
    /// [`wait`](Self::wait) may have work; call that with [`Timeout::NOW`]. If edge-triggered, repeat
    /// the call until it times out.
    pub fn fd(&self) -> Result<BorrowedFd<'_>> {
        let Shared { roster, wakeups, .. } = &**self.0.get()?;
        if let Some(descriptor) = wakeups.descriptor() {
            return Ok(descriptor.as_fd());
        }
        // A member's feeds join the descriptor as it goes cold.
        let mut roster = roster.lock();
        let descriptor = wakeups.export()?;
        roster.heat_all();
        // A wait on another thread counts on the members being cold.
        wakeups.signal.notify();
        Ok(descriptor.as_fd())
    }

    /// Ends current and later waits with [`Shutdown`](crate::ErrorKind::Shutdown). Safe in a signal handler.
    pub fn shutdown(&self) {
        if let Some(shared) = self.0.if_ours() {
            shared.wakeups.interrupt();
        }
    }
}

/// As [`Poller::fd`], for event loops that take this trait.
///
/// # Panics
/// If that fails, which it cannot once it has succeeded in this process.
impl<T: Copy + Send + 'static> AsFd for Poller<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd().unwrap_or_else(|cause| panic!("{cause}"))
    }
}

impl<T> fmt::Debug for Poller<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poller").finish_non_exhaustive()
    }
}

/// Here, and not with the shared part, which a thread that is closing a member may keep for a moment longer.
impl<T> Drop for Poller<T> {
    fn drop(&mut self) {
        let Some(shared) = self.0.if_ours() else { return };
        let members: Vec<_> = shared.roster.lock().members().cloned().collect();
        members.iter().for_each(|member| member.signal().stop_forwarding());
    }
}

impl<T> Membership<T> {
    fn wake(&self) {
        self.wakeups.wake(self.id);
    }
}

impl<T> Drop for Membership<T> {
    fn drop(&mut self) {
        if let Some(poller) = self.poller.upgrade() {
            let member = poller.roster.lock().remove(self.id);
            member.inspect(|member| member.leave());
        }
    }
}
