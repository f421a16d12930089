//! The progress thread, which plays the NIC when the program is not polling, and the kernel's part of rdma_cm.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use zerocopy::FromBytes;

use super::process::{Process, current, guarded};
use crate::cancel::Fd;
use crate::cm::message::Message;
use crate::cm::{connect, incoming};
use crate::error::Result;
use crate::progress::pace::{Pace, TICK};
use crate::shm::directory::Source;
use crate::shm::fabric::Notice;
use crate::shm::link::kind;
use crate::timers::Timer;
use crate::verbs::outage;

/// Starts the thread with the program's signals blocked. std's threads take locks that a forked child may find held.
pub fn spawn() -> Result {
    extern "C" fn start(_: *mut c_void) -> *mut c_void {
        let _ = rustix::thread::set_name(c"softverbs");
        // A panic must not leave the process without its NIC.
        loop {
            let _ = guarded(|| current().map(run));
        }
    }
    let (mut all, mut before, mut thread) =
        (MaybeUninit::uninit(), MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each value is written by one call before the next reads it.
    let status = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        // A fault that is blocked would kill the process past the program's own handler.
        libc::sigdelset(all.as_mut_ptr(), libc::SIGSEGV);
        libc::sigdelset(all.as_mut_ptr(), libc::SIGBUS);
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let status = libc::pthread_create(thread.as_mut_ptr(), std::ptr::null(), start, std::ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        status
    };
    if status == 0 { Ok(()) } else { Err(rustix::io::Errno::from_raw_os_error(status).into()) }
}

/// Not rustix's, whose system call leaves a register unset that Valgrind then reports in the user's program.
fn wait<'a>(
    epoll: &Fd,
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

fn run(process: &Process) {
    let (node, timers) = (&process.host.node, &process.host.timers);
    let (mut pace, mut buffer, mut timeout) =
        (Pace::new(&process.dispatcher), [libc::epoll_event { events: 0, u64: 0 }; 64], Some(Duration::ZERO));
    loop {
        let events = wait(&node.fabric.epoll, &mut buffer, timeout);
        if !events.is_empty() {
            node.directory.raise_attention();
        }
        events.iter().for_each(|event| serve(process, event.u64 as RawFd));
        let now = Instant::now();
        while let Some(timer) = timers.take_due(now) {
            fire(process, timer);
        }
        let pause = pace.work(!events.is_empty());
        timeout = pause
            .into_iter()
            .chain(timers.next_due().map(|due| due.saturating_duration_since(Instant::now())))
            .min();
    }
}

/// Serves a descriptor that epoll has reported.
pub fn serve(process: &Process, fd: RawFd) {
    process.host.node.fabric.serve(fd, |link, notice| match notice {
        Notice::Changed => {
            process.dispatcher.on_link_change(link);
            link.end().inspect(|&end| process.with(|cm| incoming::on_link_end(cm, link, end)));
        }
        Notice::Message(kind::CM, bytes) if let Ok(message) = Message::read_from_bytes(&bytes) => {
            process.with(|cm| incoming::on_message(cm, link, message));
        }
        Notice::Message(kind::OUTBOX, bytes) if let Ok(entry) = u64::read_from_bytes(&bytes) => {
            process.host.inboxes.add(link, entry);
            process.dispatcher.ring(Source::DATAGRAMS);
        }
        Notice::Message(..) => {}
    });
}

fn fire(process: &Process, timer: Timer) {
    let (fabric, faults) = (&process.host.node.fabric, &process.host.faults);
    match timer {
        Timer::Retry(index) => {
            process.dispatcher.qp(index).inspect(|qp| _ = qp.serve(Source::requester(index), true));
        }
        Timer::Trim(index) => process.dispatcher.qp(index).iter().for_each(|qp| qp.trim()),
        Timer::Outage(position) => process.with(|cm| {
            faults.iter().skip(position).take(1).for_each(|fault| outage::begin(&cm.verbs, fault))
        }),
        Timer::Overrun => {
            process.with(|cm| cm.verbs.qps.iter().for_each(|entry| outage::fail_if_overrun(&entry.qp)))
        }
        Timer::Accept => fabric.accept(|_| true),
        Timer::IdleLinks => fabric.retire_idle_links(),
        Timer::Redial(id) => process.with(|cm| connect::redial(cm, id)),
    }
}
