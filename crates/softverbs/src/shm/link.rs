//! The socket between two processes. It carries no data: it hands over their heaps, wakes a sleeper, passes
//! rdma_cm's messages, and tells of death.

use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, epoll};
use rustix::io::Errno;

use super::directory::{Attention, Directory, Source};
use super::socket;
use crate::cancel::Fd;
use crate::mem::mapping::Mapped;
use crate::sync::{Mutex, wait_until};
use crate::timers::{Timer, Timers};

/// How long a link that nothing uses is kept, in case the same two processes connect again.
pub const LINGER: Duration = Duration::from_secs(1);
/// How long a process that is not stopped may take to greet.
const GREETING_TIME: Duration = Duration::from_secs(1);
/// A peer that lets this many messages pile up is cut off.
const MAX_BACKLOG: usize = 1 << 17;

/// The first byte of each message after the greeting.
pub mod kind {
    pub const WAKE_UP: u8 = 0;
    pub const CM: u8 = 1;
    /// The directory entry of a channel, in the sender's heap, that will carry its datagrams.
    pub const OUTBOX: u8 = 2;
    /// The sender has no use for the link, and will take up none by itself. If the same goes for the receiver,
    /// that closes it.
    pub const IDLE: u8 = 3;
}

/// The process at the other end, once it has greeted.
pub struct Peer {
    pub node: u32,
    pub directory: Mapped<Directory>,
}

/// Why a link has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Closed,
    /// The peer did not greet: it had stopped listening, or did not understand this version.
    Unanswered,
    /// One of the two processes had no descriptor left for it.
    OutOfDescriptors,
    OtherVersion,
}

#[derive(Default)]
struct Uses {
    /// The number of leases that each queue pair has, by its index. Those of rdma_cm count under 0.
    leases: HashMap<u32, u32>,
    idle_since: Option<Instant>,
    /// [`kind::IDLE`] has been sent.
    is_retired: bool,
}

pub struct Link {
    /// None for a process's link to itself.
    socket: Option<Fd>,
    /// 0 for a process in another PID namespace.
    pub pid: i32,
    /// If this end made the call: the node number that it called, or 0 for any other name.
    pub dialled: Option<u32>,
    pub peer: OnceLock<Peer>,
    made: Instant,
    end: OnceLock<End>,
    has_backlog: AtomicBool,
    /// Messages that found the socket full.
    backlog: Mutex<VecDeque<Vec<u8>>>,
    uses: Mutex<Uses>,
    epoll: Arc<Fd>,
    timers: Arc<Timers>,
}

impl Link {
    pub fn new(
        socket: Option<OwnedFd>,
        pid: i32,
        dialled: Option<u32>,
        epoll: Arc<Fd>,
        timers: Arc<Timers>,
    ) -> Self {
        Self {
            socket: socket.map(Fd::from),
            pid,
            dialled,
            peer: OnceLock::new(),
            made: Instant::now(),
            end: OnceLock::new(),
            has_backlog: false.into(),
            backlog: Mutex::default(),
            uses: Mutex::new(Uses { idle_since: Some(Instant::now()), ..Uses::default() }),
            epoll,
            timers,
        }
    }

    pub fn socket(&self) -> Option<&Fd> {
        self.socket.as_ref()
    }

    pub fn is_loopback(&self) -> bool {
        self.socket.is_none()
    }

    pub fn node(&self) -> Option<u32> {
        self.peer.get().map(|peer| peer.node).or(self.dialled)
    }

    #[inline(always)]
    pub fn end(&self) -> Option<End> {
        self.end.get().copied()
    }

    /// Ends the link for both processes, whoever still holds a lease.
    pub fn close(&self, end: End) {
        let _ = self.end.set(end);
        if let Some(socket) = &self.socket {
            // Closing is not enough while a child between `vfork` and `exec` has a copy.
            let _ = epoll::delete(&self.epoll, socket);
            let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Both);
        }
    }

    /// Waits until the peer has greeted, unless it seems to be stopped.
    pub fn await_greeting(&self) {
        wait_until(|| {
            self.peer.get().is_some() || self.end().is_some() || self.made.elapsed() > GREETING_TIME
        });
    }

    /// Whether the peer is gone, though the progress thread may not have seen that yet.
    pub fn has_hung_up(&self) -> bool {
        self.socket.as_ref().is_some_and(|socket| {
            let mut polled = [PollFd::new(socket, PollFlags::empty())];
            rustix::event::poll(&mut polled, Some(&Timespec::default())) == Ok(1)
        })
    }

    /// Rings one of the peer's doorbells, and wakes it unless it pays the attention `needed`.
    #[cold]
    pub fn ring(&self, source: Source, needed: Attention) {
        if self.peer.get().is_some_and(|peer| peer.directory.ring(source, needed)) {
            self.wake();
        }
    }

    /// Wakes the peer's progress thread.
    pub fn wake(&self) {
        match &self.socket {
            // A full socket wakes the peer anyway, and a closed one is found by the progress thread.
            Some(socket) => drop(socket::send(socket, &[kind::WAKE_UP], None)),
            None => self.timers.wake_thread(),
        }
    }

    /// Sends a message, now or when the socket has room. Messages keep their order.
    pub fn send(&self, kind: u8, payload: &[u8]) {
        let mut backlog = self.backlog.lock();
        backlog.push_back([&[kind], payload].concat());
        self.send_from(&mut backlog);
    }

    pub fn send_backlog(&self) {
        if self.has_backlog.load(Acquire) {
            self.send_from(&mut self.backlog.lock());
        }
    }

    fn send_from(&self, backlog: &mut VecDeque<Vec<u8>>) {
        let Some(socket) = &self.socket else { return backlog.clear() };
        while backlog.front().is_some_and(|message| socket::send(socket, message, None) != Err(Errno::AGAIN))
        {
            backlog.pop_front();
        }
        if backlog.len() > MAX_BACKLOG {
            let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Both);
        }
        if self.has_backlog.load(Acquire) == backlog.is_empty() {
            self.has_backlog.store(!backlog.is_empty(), Release);
            let room = if backlog.is_empty() { epoll::EventFlags::empty() } else { epoll::EventFlags::OUT };
            let data = epoll::EventData::new_u64(socket.as_raw_fd() as u64);
            let _ = epoll::modify(&self.epoll, socket, data, epoll::EventFlags::IN | room);
        }
    }

    /// Keeps the link open for the queue pair with index `user`, or for rdma_cm if that is 0.
    pub fn lease(self: &Arc<Self>, user: u32) -> Lease {
        let mut uses = self.uses.lock();
        *uses.leases.entry(user).or_default() += 1;
        uses.idle_since = None;
        Lease { link: self.clone(), user }
    }

    /// The indexes of the queue pairs that hold a lease.
    pub fn users(&self) -> Vec<u32> {
        self.uses.lock().leases.keys().copied().filter(|&user| user != 0).collect()
    }

    pub fn is_unused(&self) -> bool {
        self.uses.lock().leases.is_empty()
    }

    /// The peer may close a retired link at any time, so only the peer starts something new on it.
    pub fn is_retired(&self) -> bool {
        self.uses.lock().is_retired
    }

    /// Since when nothing has used the link, unless the peer has been told that.
    pub fn idle_since(&self) -> Option<Instant> {
        self.uses.lock().idle_since
    }

    pub fn retire(&self) {
        let mut uses = self.uses.lock();
        if uses.idle_since.take().is_some() {
            uses.is_retired = true;
            self.send(kind::IDLE, &[]);
        }
    }
}

/// A claim on a link, which stays open while either process has one.
pub struct Lease {
    link: Arc<Link>,
    user: u32,
}

impl std::ops::Deref for Lease {
    type Target = Arc<Link>;

    #[inline(always)]
    fn deref(&self) -> &Arc<Link> {
        &self.link
    }
}

impl Clone for Lease {
    fn clone(&self) -> Self {
        self.link.lease(self.user)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut uses = self.link.uses.lock();
        if let Some(more @ 2..) = uses.leases.remove(&self.user) {
            uses.leases.insert(self.user, more - 1);
        }
        if uses.leases.is_empty() && !self.link.is_loopback() {
            let now = Instant::now();
            uses.idle_since = Some(now);
            self.link.timers.set(Timer::IdleLinks, now + LINGER);
        }
    }
}

/// One doorbell of a peer that has greeted.
pub struct Doorbell {
    pub link: Lease,
    directory: Mapped<Directory>,
    source: Source,
}

impl Doorbell {
    pub fn new(link: &Lease, source: Source) -> Option<Self> {
        Some(Self { directory: link.peer.get()?.directory.clone(), link: link.clone(), source })
    }

    /// Makes sure that the peer sees what has just been stored.
    #[inline(always)]
    pub fn alert(&self, needed: Attention) {
        if self.directory.must_ring(self.source, needed) {
            self.ring(needed);
        }
    }

    /// Rings even if the source is watched, as a thread that polls it looks for nothing but packets and ACKs.
    #[inline(always)]
    pub fn ring(&self, needed: Attention) {
        self.link.ring(self.source, needed);
    }
}
