//! The thread that plays the NIC when the program is not polling.
//!
//! While the program polls, the thread only looks at a counter once a tick, and so leaves the lock's bias
//! alone. When the polls stop, it tells the peers to ring, and after one quiet tick sleeps for good.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::process::with;
use super::pump::POLLS;
use super::{Engine, Timer};
use crate::error::Result;
use crate::fabric::link::Attention;
use crate::shm;

const TICK: Duration = Duration::from_millis(1);
/// How long the thread spins for the next request after it has served one: a few times a wake-up's cost.
const LINGER: Duration = Duration::from_micros(40);
/// A program that has polled no more than this since it armed a CQ is taken to be going to sleep.
const POLLS_BEFORE_SLEEP: u64 = 64;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watch {
    /// The program polls.
    Ticking,
    /// Requests keep coming, and the thread only pauses to look at its sockets.
    Spinning,
    /// The peers have been told to ring, but one may have missed that.
    Drowsy,
    Asleep,
}

struct Progress {
    watch: Watch,
    polls: u64,
    deadline: Option<Instant>,
    /// Spinning is in vain when the requester needs this core, so each miss doubles the turns without it.
    misses: u32,
    turns_without_spinning: u32,
}

/// Starts the thread with every signal blocked. std's threads take locks that a forked child may find held.
pub fn spawn(epoll: Arc<OwnedFd>) -> Result {
    extern "C" fn run(epoll: *mut c_void) -> *mut c_void {
        let _ = rustix::thread::set_name(c"softverbs");
        // SAFETY: `spawn` gave this reference away.
        let epoll = unsafe { Arc::from_raw(epoll.cast::<OwnedFd>()) };
        Progress { watch: Watch::Asleep, polls: 0, deadline: None, misses: 0, turns_without_spinning: 0 }
            .run(&epoll)
    }
    let (mut all, mut before, mut thread) =
        (MaybeUninit::uninit(), MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each value is written by one call before the next reads it.
    let status = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let status = libc::pthread_create(
            thread.as_mut_ptr(),
            std::ptr::null(),
            run,
            Arc::into_raw(epoll).cast_mut().cast(),
        );
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        status
    };
    if status == 0 { Ok(()) } else { Err(rustix::io::Errno::from_raw_os_error(status).into()) }
}

/// Not rustix's, whose system call leaves a register unset that Valgrind then reports in the user's program.
fn wait<'a>(
    epoll: &OwnedFd,
    buffer: &'a mut [libc::epoll_event],
    timeout: Option<Duration>,
) -> &'a [libc::epoll_event] {
    let millis =
        timeout.map_or(-1, |timeout| timeout.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32);
    // SAFETY: the kernel writes at most as many events as the buffer holds.
    let count =
        unsafe { libc::epoll_wait(epoll.as_raw_fd(), buffer.as_mut_ptr(), buffer.len() as i32, millis) };
    if count < 0 {
        // A stop and a continue, or a program that has closed descriptors which were not its own.
        std::thread::sleep(TICK);
    }
    &buffer[..count.max(0) as usize]
}

impl Progress {
    fn run(mut self, epoll: &OwnedFd) -> ! {
        let mut buffer = [libc::epoll_event { events: 0, u64: 0 }; 64];
        loop {
            let events = wait(epoll, &mut buffer, self.timeout());
            let polled = self.program_has_polled();
            let due = self.deadline.is_some_and(|deadline| deadline <= Instant::now());
            if !(events.is_empty() && self.watch == Watch::Ticking && polled && !due) {
                self.turn(events, polled);
            }
        }
    }

    fn timeout(&self) -> Option<Duration> {
        let tick = match self.watch {
            Watch::Spinning => Some(Duration::ZERO),
            Watch::Ticking | Watch::Drowsy => Some(TICK),
            Watch::Asleep => None,
        };
        tick.into_iter().chain(self.deadline.map(|due| due.saturating_duration_since(Instant::now()))).min()
    }

    fn program_has_polled(&mut self) -> bool {
        let polls = POLLS.load(Relaxed);
        std::mem::replace(&mut self.polls, polls) != polls
    }

    fn turn(&mut self, events: &[libc::epoll_event], polled: bool) {
        let spin = with(|engine| {
            let served = engine.serve(events.iter().map(|event| event.u64 as RawFd));
            let spin = !polled && (self.watch == Watch::Spinning || served && self.may_spin());
            if !spin {
                self.rest(engine, !events.is_empty(), polled, served);
            }
            self.deadline = engine.next_deadline();
            Ok(spin)
        });
        if spin.unwrap_or(false) {
            self.spin();
        }
    }

    fn may_spin(&mut self) -> bool {
        let wait = self.turns_without_spinning;
        self.turns_without_spinning = wait.saturating_sub(1);
        wait == 0
    }

    /// Serves requests for up to a tick, until they stop or the program takes over.
    fn spin(&mut self) {
        let start = Instant::now();
        let (mut last_work, mut hit) = (start, self.watch == Watch::Spinning);
        self.watch = Watch::Spinning;
        while POLLS.load(Relaxed) == self.polls {
            // The clock costs as much as a request, so it is read once a batch.
            let served = (0..32)
                .fold(false, |served, _| with(|engine| Ok(engine.pump_and_tell())).unwrap_or(false) | served);
            let now = Instant::now();
            if served {
                (last_work, hit) = (now, true);
            }
            if now - last_work > LINGER {
                break;
            }
            if now - start > TICK {
                return;
            }
        }
        self.misses = if hit { 0 } else { (self.misses + 1).min(8) };
        self.turns_without_spinning = (1 << self.misses) - 1;
        let polled = self.program_has_polled();
        let _ = with(|engine| {
            self.rest(engine, true, polled, true);
            self.deadline = engine.next_deadline();
            Ok(())
        });
    }

    /// Chooses how to wait next.
    fn rest(&mut self, engine: &mut Engine, woken: bool, polled: bool, served: bool) {
        let polling = polled && POLLS.load(Relaxed) - engine.polls_when_armed > POLLS_BEFORE_SLEEP;
        self.watch = if polling && (woken || matches!(self.watch, Watch::Ticking | Watch::Spinning)) {
            if served {
                // The program polls, but did not get to this request.
                engine.pay(Attention::Polling);
            }
            Watch::Ticking
        } else if self.watch == Watch::Drowsy && !woken {
            shm::fence_everyone();
            engine.pump();
            Watch::Asleep
        } else {
            engine.pay(Attention::Asleep);
            Watch::Drowsy
        };
    }
}

impl Engine {
    /// Pumps, and tells whether there was work of the kind that programs do not poll for.
    fn pump_and_tell(&mut self) -> bool {
        let before = self.nic.served;
        self.pump();
        self.nic.served != before
    }

    /// Serves the sockets that are `ready`, the links and the timers. Tells as `pump_and_tell` does.
    pub(super) fn serve(&mut self, ready: impl Iterator<Item = RawFd>) -> bool {
        for fd in ready {
            if let Some(gone) = self.nic.fabric.serve(fd) {
                self.lose_link(gone);
            }
        }
        let served = self.pump_and_tell();
        let now = Instant::now();
        while let Some(&(due, timer)) = self.nic.timers.first().filter(|first| first.0 <= now) {
            self.nic.cancel_timer(due, timer);
            match timer {
                Timer::Qp(id) => self.qps[id].on_alarm(&mut self.nic),
                Timer::Outage(index) => self.begin_outage(index),
                Timer::Accept => self.nic.fabric.retry_accepts(),
                Timer::Redial(id) => self.redial(id),
            }
        }
        if std::mem::take(&mut self.nic.fabric.accept_failed)
            && self.nic.timers.iter().all(|it| it.1 != Timer::Accept)
        {
            self.nic.set_timer(now + ACCEPT_RETRY, Timer::Accept);
        }
        served
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.nic.timers.first().map(|first| first.0)
    }
}
