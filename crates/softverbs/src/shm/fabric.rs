//! This process's place among the others: its node number, the names that it listens on, and its links.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, epoll};
use rustix::io::Errno;
use zerocopy::IntoBytes;

use super::directory::Directory;
use super::link::{End, LINGER, Lease, Link, Peer, kind};
use super::socket;
use crate::cancel::{self, Fd};
use crate::error::{Result, error};
use crate::mem::mapping::{Mapped, View};
use crate::numbers::{MAX_NODES, from_random_start};
use crate::report::warning;
use crate::sync::Mutex;
use crate::timers::{Timer, Timers};

/// Of the messages, and of all that lies in shared memory. A greeting is this and a node number, with the heap's
/// file. One without a file, and with 0 for the number, is a refusal.
pub const VERSION: u32 = 2;
/// The most links that linger at once.
const MAX_IDLE: usize = 8;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// A name that this process holds on the fabric.
pub struct Claim(RawFd);

/// What has happened on a link.
pub enum Notice {
    /// The peer has greeted, or is gone.
    Changed,
    Message(u8, Vec<u8>),
}

#[derive(Default)]
struct Sockets {
    /// Each with whether it listens.
    names: HashMap<RawFd, (OwnedFd, bool)>,
    links: HashMap<RawFd, Arc<Link>>,
    /// Closed when descriptors have run out, so that a caller can be accepted and told so.
    spare: Option<OwnedFd>,
}

pub struct Fabric {
    name: String,
    /// Zero until [`Self::join`].
    node: AtomicU32,
    pub loopback: Arc<Link>,
    pub epoll: Arc<Fd>,
    timers: Arc<Timers>,
    directory: Mapped<Directory>,
    sockets: Mutex<Sockets>,
}

impl Fabric {
    pub fn new(name: String, directory: Mapped<Directory>, timers: Arc<Timers>) -> Result<Self> {
        let epoll = Arc::new(Fd::from(epoll::create(epoll::CreateFlags::CLOEXEC)?));
        let loopback = Arc::new(Link::new(None, 0, None, epoll.clone(), timers.clone()));
        let fabric =
            Self { name, node: 0.into(), loopback, epoll, timers, directory, sockets: Mutex::default() };
        fabric.watch(fabric.timers.wake_up_fd(), epoll::EventFlags::ET)?;
        Ok(fabric)
    }

    pub fn node(&self) -> u32 {
        self.node.load(Relaxed)
    }

    /// Takes a node number, unless this process has one.
    pub fn join(&self) -> Result {
        if self.node() != 0 {
            return Ok(());
        }
        self.sockets.lock().spare = Some(rustix::event::eventfd(0, EventfdFlags::CLOEXEC)?);
        // The last number would give a queue pair the multicast QPN.
        for node in from_random_start(1..MAX_NODES - 1) {
            if let Some(claim) = self.claim(&format!("node/{node}"))? {
                self.listen(&claim)?;
                self.node.store(node, Relaxed);
                let _ = self.loopback.peer.set(Peer { node, directory: self.directory.clone() });
                return Ok(());
            }
        }
        Err(error!(EUSERS, "the fabric is full, with {} processes", MAX_NODES - 2))
    }

    /// Takes a name, unless it is taken.
    pub fn claim(&self, name: &str) -> Result<Option<Claim>> {
        Ok(socket::claim(&self.name, name)?.map(|socket| {
            let claim = Claim(socket.as_raw_fd());
            self.sockets.lock().names.insert(claim.0, (socket, false));
            claim
        }))
    }

    /// Lets other processes link to this one by a name that it holds.
    pub fn listen(&self, claim: &Claim) -> Result {
        let mut sockets = self.sockets.lock();
        let (socket, listening) = sockets.names.get_mut(&claim.0).expect("a claim is a name");
        rustix::net::listen(&socket, i32::MAX)?;
        self.watch(socket.as_fd(), epoll::EventFlags::ET)?;
        *listening = true;
        Ok(())
    }

    pub fn release(&self, claim: Claim) {
        let mut sockets = self.sockets.lock();
        if let Some((socket, true)) = sockets.names.remove(&claim.0) {
            // A link that waits to be accepted may already be counted on for something other than this name.
            let _ = rustix::net::shutdown(&socket, rustix::net::Shutdown::Read);
            self.accept_all(&mut sockets, &socket);
            // Closing is not enough while a child between `vfork` and `exec` has a copy.
            let _ = epoll::delete(&self.epoll, socket);
        }
    }

    /// A link to the process that has this node number, if there is such a process.
    pub fn link_to_node(&self, node: u32, user: u32) -> Result<Option<Lease>> {
        if node == self.node() {
            return Ok(Some(self.loopback.lease(user)));
        }
        let mut sockets = self.sockets.lock();
        match sockets.links.values().find(|link| link.node() == Some(node) && !link.is_retired()) {
            Some(link) => Ok(Some(link.lease(user))),
            None => self.dial(&mut sockets, &format!("node/{node}"), Some(node), user),
        }
    }

    /// A link, for rdma_cm, to the process that listens on a name, if there is such a process.
    pub fn link_to_name(&self, name: &str) -> Result<Option<Lease>> {
        self.dial(&mut self.sockets.lock(), name, None, 0)
    }

    fn dial(&self, sockets: &mut Sockets, name: &str, node: Option<u32>, user: u32) -> Result<Option<Lease>> {
        let _deferred = cancel::defer();
        let Some((socket, pid)) = socket::connect(&self.name, name)? else { return Ok(None) };
        // A caller's link has no node until this end has greeted on it, and nothing may be sent before that.
        let is_usable =
            |link: &&Arc<Link>| pid != 0 && link.pid == pid && link.node().is_some() && !link.is_retired();
        if let Some(link) = sockets.links.values().find(is_usable) {
            return Ok(Some(link.lease(user)));
        }
        // If the peer has refused already, its reason waits to be read.
        let _ = self.greet(&socket);
        let lease = self.add_link(sockets, socket, pid, node.or(Some(0)))?.lease(user);
        self.retire_idle(sockets);
        Ok(Some(lease))
    }

    fn greet(&self, socket: impl AsFd) -> rustix::io::Result<()> {
        socket::send(socket, [VERSION, self.node()].as_bytes(), Some(self.directory.view().file().as_fd()))
    }

    fn refuse(socket: impl AsFd) {
        let _ = socket::send(socket, [VERSION, 0].as_bytes(), None);
    }

    fn watch(&self, fd: std::os::fd::BorrowedFd<'_>, flags: epoll::EventFlags) -> rustix::io::Result<()> {
        epoll::add(
            &self.epoll,
            fd,
            epoll::EventData::new_u64(fd.as_raw_fd() as u64),
            epoll::EventFlags::IN | flags,
        )
    }

    fn add_link(
        &self,
        sockets: &mut Sockets,
        socket: OwnedFd,
        pid: i32,
        dialled: Option<u32>,
    ) -> Result<Arc<Link>> {
        self.watch(socket.as_fd(), epoll::EventFlags::empty())?;
        let fd = socket.as_raw_fd();
        let link = Arc::new(Link::new(Some(socket), pid, dialled, self.epoll.clone(), self.timers.clone()));
        sockets.links.insert(fd, link.clone());
        Ok(link)
    }

    fn accept_all(&self, sockets: &mut Sockets, listener: &OwnedFd) {
        loop {
            match socket::accept(listener) {
                Ok((socket, pid)) => drop(self.add_link(sockets, socket, pid, None)),
                Err(Errno::AGAIN | Errno::INVAL) => return,
                Err(Errno::MFILE | Errno::NFILE) if sockets.spare.take().is_some() => {
                    let caller = socket::accept(listener).map(|(socket, _)| Self::refuse(socket));
                    sockets.spare = rustix::event::eventfd(0, EventfdFlags::CLOEXEC).ok();
                    match caller {
                        Ok(()) => warn_of(End::OutOfDescriptors),
                        Err(Errno::AGAIN | Errno::INVAL) => return,
                        Err(_) => break,
                    }
                }
                Err(_) => break,
            }
        }
        self.timers.set(Timer::Accept, Instant::now() + ACCEPT_RETRY);
    }

    /// Accepts the callers of the listening names that `chosen` picks.
    pub fn accept(&self, chosen: impl Fn(RawFd) -> bool) {
        let mut sockets = self.sockets.lock();
        if sockets.spare.is_none() {
            sockets.spare = rustix::event::eventfd(0, EventfdFlags::CLOEXEC).ok();
        }
        let names = std::mem::take(&mut sockets.names);
        for (_, (listener, _)) in names.iter().filter(|(fd, (_, listening))| *listening && chosen(**fd)) {
            self.accept_all(&mut sockets, listener);
        }
        sockets.names = names;
    }

    /// Tells the peers of the links that have lingered long enough, or that are too many, that they are idle.
    pub fn retire_idle_links(&self) {
        self.retire_idle(&self.sockets.lock());
    }

    fn retire_idle(&self, sockets: &Sockets) {
        let greeted = sockets.links.values().filter(|link| link.peer.get().is_some());
        let mut idle: Vec<_> = greeted.filter_map(|link| Some((link.idle_since()?, link))).collect();
        idle.sort_by_key(|&(since, _)| std::cmp::Reverse(since));
        for (newer, (since, link)) in idle.into_iter().enumerate() {
            if newer >= MAX_IDLE || since.elapsed() >= LINGER {
                link.retire();
            } else {
                self.timers.set(Timer::IdleLinks, since + LINGER);
            }
        }
    }

    /// Serves a descriptor that epoll reported, perhaps in vain. `tell` is called with no lock held.
    pub fn serve(&self, fd: RawFd, mut tell: impl FnMut(&Arc<Link>, Notice)) {
        /// A socket that has more is reported again, after the others have had their turn.
        const MESSAGES_AT_ONCE: usize = 64;
        let (link, is_name) = {
            let sockets = self.sockets.lock();
            (sockets.links.get(&fd).cloned(), sockets.names.contains_key(&fd))
        };
        if is_name {
            return self.accept(|name| name == fd);
        }
        let Some((link, socket)) = link.as_ref().and_then(|link| Some((link, link.socket()?))) else {
            return;
        };
        link.send_backlog();
        let mut buffer = [0; 512];
        for _ in 0..MESSAGES_AT_ONCE {
            let (message, file) = match socket::receive(socket, &mut buffer) {
                Err(Errno::AGAIN) => return,
                received => received.map_or((&[][..], None), |(len, file)| (&buffer[..len], file)),
            };
            let end = match message {
                _ if link.peer.get().is_none() => {
                    self.meet(link, message, file).map(|()| tell(link, Notice::Changed)).err()
                }
                [] => Some(End::Closed),
                // Its socket is level-triggered, so this saves the read that would find nothing.
                [kind::WAKE_UP] => return,
                [kind::IDLE] => self.close_if_unused(fd, link),
                [kind, payload @ ..] => {
                    tell(link, Notice::Message(*kind, payload.to_vec()));
                    None
                }
            };
            if let Some(end) = end {
                self.sockets.lock().links.remove(&fd);
                link.close(end);
                return tell(link, Notice::Changed);
            }
        }
    }

    /// Under the lock, so that nobody takes a lease between the look and the end.
    fn close_if_unused(&self, fd: RawFd, link: &Link) -> Option<End> {
        let mut sockets = self.sockets.lock();
        link.is_unused().then(|| sockets.links.remove(&fd)).map(|_| End::Closed)
    }

    /// Reads the peer's greeting, and answers that of a caller.
    fn meet(&self, link: &Link, greeting: &[u8], file: Option<OwnedFd>) -> Result<(), End> {
        let [version, node]: [u32; 2] =
            zerocopy::FromBytes::read_from_bytes(greeting).map_err(|_| End::Unanswered)?;
        let directory = match file {
            _ if version != VERSION => Err(End::OtherVersion),
            Some(file) => Mapped::new(&Arc::new(View::new(file, true)), 0).map_err(|_| End::OutOfDescriptors),
            None => Err(End::OutOfDescriptors),
        };
        if let (None, Some(socket)) = (link.dialled, link.socket()) {
            match directory {
                // A caller that is already gone may have left messages, which are still read.
                Ok(_) => drop(self.greet(socket)),
                Err(end) => {
                    Self::refuse(socket);
                    warn_of(end);
                }
            }
        }
        let _ = link.peer.set(Peer { node, directory: directory? });
        self.retire_idle_links();
        Ok(())
    }

    /// Keeps the sockets as they are across a `fork`.
    pub fn freeze(&self) -> Frozen<'_> {
        Frozen(self.sockets.lock())
    }
}

fn warn_of(refusal: End) {
    // A process of version 1 takes the refusal for no answer, and calls again and again.
    static HAS_MET_OTHER_VERSION: AtomicBool = AtomicBool::new(false);
    if refusal == End::OtherVersion && HAS_MET_OTHER_VERSION.swap(true, Relaxed) {
        return;
    }
    warning(match refusal {
        End::OtherVersion => format_args!("a process was refused: its embedded device is of another version"),
        _ => format_args!(
            "a process was refused: this one is out of descriptors (ulimit -n), or of address space"
        ),
    });
}

pub struct Frozen<'a>(MutexGuard<'a, Sockets>);

impl Frozen<'_> {
    /// Closes a forked child's copies of the sockets, which would keep its parent looking alive.
    ///
    /// # Safety
    /// The fabric and its links are neither used nor dropped afterwards.
    pub unsafe fn abandon(mut self) {
        (self.0.names, self.0.spare) = Default::default();
        for link in self.0.links.values() {
            let heap = link.peer.get().map(|peer| peer.directory.view().file());
            // SAFETY: passed on.
            link.socket().into_iter().chain(heap).for_each(|fd| unsafe { fd.close() });
        }
    }
}
