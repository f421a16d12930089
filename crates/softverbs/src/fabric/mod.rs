//! This process's place among the others: its node number, its listening sockets and its links.

pub mod link;
pub mod socket;
pub mod wire;

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::Arc;

use link::Link;
use rustix::event::{EventfdFlags, epoll};
use rustix::io::Errno;
use slab::Slab;
use wire::MAX_NODES;

use crate::error::{Result, error};
use crate::shm::heap::{Heap, HeapView};
use crate::shm::{self, ring};

pub type LinkId = usize;
/// A process's link to itself: one ring, which it both writes and reads.
pub const LOOPBACK: LinkId = 0;

/// A name that this process holds on the fabric.
pub struct Claim(RawFd);

/// What a descriptor in the progress thread's epoll set is.
enum Watched {
    Name {
        socket: OwnedFd,
        listening: bool,
    },
    /// A connection that has not greeted yet.
    Caller {
        socket: OwnedFd,
        pid: i32,
    },
    Link(LinkId),
}

pub struct Fabric {
    pub links: Slab<Link>,
    /// The links but for the loopback.
    pub peers: Vec<LinkId>,
    pub heap: Heap,
    /// Peers may map this process's heap, and it theirs.
    pub shortcuts: bool,
    /// Zero until [`Self::join`].
    pub node: u32,
    pub epoll: Arc<OwnedFd>,
    /// Connections wait that could not be accepted for want of descriptors.
    pub accept_failed: bool,
    name: String,
    kick: OwnedFd,
    watched: HashMap<RawFd, Watched>,
}

/// Every number of a range once, from a random start, so that a number just given up is seldom taken next.
pub fn from_random_start(range: std::ops::Range<u32>) -> impl Iterator<Item = u32> {
    // A forked child inherits the hasher's keys.
    let random = RandomState::new().hash_one(std::process::id());
    let start = range.start + (random % range.len() as u64) as u32;
    (start..range.end).chain(range.start..start)
}

impl Fabric {
    pub fn new(name: String, shortcuts: bool) -> Result<Self> {
        let mut fabric = Self {
            links: Slab::new(),
            peers: Vec::new(),
            heap: Heap::new()?,
            shortcuts: shm::accept_fences() && shortcuts,
            node: 0,
            epoll: Arc::new(epoll::create(epoll::CreateFlags::CLOEXEC)?),
            accept_failed: false,
            name,
            kick: rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            watched: HashMap::new(),
        };
        fabric.watch(&fabric.kick, epoll::EventFlags::ET)?;
        let rings = ring::open(shm::create_file("softverbs-link", ring::FILE_LEN)?, 0, 0)?;
        let mut loopback = Link::new(rings, None, std::process::id() as i32);
        loopback.heap = fabric.map_heap(rustix::io::fcntl_dupfd_cloexec(fabric.heap.file(), 0).ok());
        loopback.ring();
        fabric.links.insert(loopback);
        Ok(fabric)
    }

    /// Takes a node number, unless this process has one.
    pub fn join(&mut self) -> Result {
        if self.node != 0 {
            return Ok(());
        }
        // The last number would give a queue pair the multicast QPN.
        for node in from_random_start(1..MAX_NODES - 1) {
            if let Some(claim) = self.claim(&format!("node/{node}"))? {
                self.listen(&claim)?;
                self.assume_node(node);
                return Ok(());
            }
        }
        Err(error!(EUSERS, "the fabric is full, with {} processes", MAX_NODES - 2))
    }

    pub fn assume_node(&mut self, node: u32) {
        self.node = node;
        self.links[LOOPBACK].node = Some(node);
    }

    /// Wakes the progress thread.
    pub fn kick(&self) {
        let _ = rustix::io::write(&self.kick, &1_u64.to_ne_bytes());
    }

    /// Takes a name, unless it is taken.
    pub fn claim(&mut self, name: &str) -> Result<Option<Claim>> {
        Ok(socket::claim(&self.name, name)?.map(|socket| {
            let claim = Claim(socket.as_raw_fd());
            self.watched.insert(claim.0, Watched::Name { socket, listening: false });
            claim
        }))
    }

    /// Lets other processes link to this one by a name that it holds.
    pub fn listen(&mut self, claim: &Claim) -> Result {
        let Some(Watched::Name { socket, .. }) = self.watched.get(&claim.0) else {
            unreachable!("a claim is a name")
        };
        rustix::net::listen(socket, i32::MAX)?;
        self.watch(socket, epoll::EventFlags::ET)?;
        if let Some(Watched::Name { listening, .. }) = self.watched.get_mut(&claim.0) {
            *listening = true;
        }
        Ok(())
    }

    pub fn release(&mut self, claim: Claim) {
        // A link that waits to be accepted may already carry traffic that has nothing to do with this name.
        if let Some(Watched::Name { socket, listening: true }) = self.watched.get(&claim.0) {
            let _ = rustix::net::shutdown(socket, rustix::net::Shutdown::Read);
            self.accept_all(claim.0);
        }
        self.unwatch(claim.0);
    }

    /// The link to the process that has this node number, if there is such a process.
    pub fn link_to_node(&mut self, node: u32) -> Result<Option<LinkId>> {
        match self.links.iter().find(|(_, link)| link.node.or(link.dialled) == Some(node)) {
            Some((id, _)) => Ok(Some(id)),
            None => {
                let found = self.link_to_name(&format!("node/{node}"))?;
                found.inspect(|&id| self.links[id].dialled = Some(node));
                Ok(found)
            }
        }
    }

    /// The link to the process that listens on a name, if there is such a process.
    pub fn link_to_name(&mut self, name: &str) -> Result<Option<LinkId>> {
        let Some((socket, pid)) = socket::connect(&self.name, name)? else { return Ok(None) };
        if let Some((id, _)) = self.links.iter().find(|(_, link)| pid != 0 && link.pid == pid) {
            return Ok(Some(id));
        }
        let file = shm::create_file("softverbs-link", ring::FILE_LEN)?;
        let rings = ring::open(&file, 0, 1)?;
        let files: Vec<_> =
            [file.as_fd()].into_iter().chain(self.shortcuts.then(|| self.heap.file())).collect();
        if socket::greet(&socket, self.node, &files).is_err() {
            return Ok(None);
        }
        self.watch(&socket, epoll::EventFlags::empty())?;
        Ok(Some(self.add_link(Link::new(rings, Some(socket), pid))))
    }

    /// Serves a descriptor that epoll reported, perhaps in vain. Gives the link whose peer is gone, if any.
    pub fn serve(&mut self, fd: RawFd) -> Option<LinkId> {
        match *self.watched.get(&fd)? {
            Watched::Name { .. } => self.accept_all(fd),
            Watched::Caller { .. } => self.meet_caller(fd),
            Watched::Link(id) => return (!self.serve_link(id)).then_some(id),
        }
        None
    }

    pub fn retry_accepts(&mut self) {
        let names = self.watched.iter().filter(|(_, it)| matches!(it, Watched::Name { listening: true, .. }));
        names.map(|(&fd, _)| fd).collect::<Vec<_>>().into_iter().for_each(|fd| self.accept_all(fd));
    }

    pub fn remove_link(&mut self, id: LinkId) {
        self.peers.retain(|&peer| peer != id);
        if let Some(socket) = self.links.remove(id).socket {
            self.watched.remove(&socket.as_raw_fd());
            let _ = epoll::delete(&self.epoll, socket);
        }
    }

    /// Closes a forked child's copies of the sockets, which would keep its parent looking alive.
    pub fn abandon(&mut self) {
        self.watched.clear();
        self.links.clear();
    }

    fn watch(&self, fd: &OwnedFd, flags: epoll::EventFlags) -> rustix::io::Result<()> {
        epoll::add(
            &self.epoll,
            fd,
            epoll::EventData::new_u64(fd.as_raw_fd() as u64),
            epoll::EventFlags::IN | flags,
        )
    }

    fn unwatch(&mut self, fd: RawFd) {
        // Closing is not enough while a child between `vfork` and `exec` has a copy.
        if let Some(Watched::Name { socket, .. } | Watched::Caller { socket, .. }) = self.watched.remove(&fd)
        {
            let _ = epoll::delete(&self.epoll, socket);
        }
    }

    fn add_link(&mut self, link: Link) -> LinkId {
        let fd = link.socket.as_ref().map(AsRawFd::as_raw_fd);
        let id = self.links.insert(link);
        self.peers.push(id);
        self.watched.extend(fd.map(|fd| (fd, Watched::Link(id))));
        id
    }

    fn map_heap(&self, file: Option<OwnedFd>) -> Option<HeapView> {
        file.filter(|_| self.shortcuts).and_then(|file| HeapView::new(file).ok())
    }

    fn accept_all(&mut self, listener: RawFd) {
        while let Some(Watched::Name { socket, listening: true }) = self.watched.get(&listener) {
            match socket::accept(socket) {
                Ok((socket, pid)) => self.admit(socket, pid),
                Err(errno) => return self.accept_failed |= !matches!(errno, Errno::AGAIN | Errno::INVAL),
            }
        }
    }

    /// Takes a connection from a process of this user, which becomes a link once it has greeted.
    pub fn admit(&mut self, socket: OwnedFd, pid: i32) {
        let fd = socket.as_raw_fd();
        if self.watch(&socket, epoll::EventFlags::empty()).is_ok() {
            self.watched.insert(fd, Watched::Caller { socket, pid });
            self.meet_caller(fd);
        }
    }

    fn meet_caller(&mut self, fd: RawFd) {
        let Some(Watched::Caller { socket, .. }) = self.watched.get(&fd) else { return };
        let met = socket::read_greeting(socket).and_then(|(node, files)| {
            let mut files = files.into_iter();
            let rings = ring::open(files.next().ok_or(Errno::PROTO)?, 1, 0)?;
            // A caller that is already gone may have left records, which are still read.
            let _ = socket::greet(socket, self.node, self.shortcuts.then(|| self.heap.file()).as_slice());
            Ok((node, rings, files.next()))
        });
        match met {
            Ok((node, rings, heap)) => {
                let Some(Watched::Caller { socket, pid }) = self.watched.remove(&fd) else { return };
                let mut link = Link::new(rings, Some(socket), pid);
                (link.node, link.heap) = (Some(node), self.map_heap(heap));
                self.add_link(link);
            }
            Err(Errno::AGAIN) => {}
            Err(_) => self.unwatch(fd),
        }
    }

    /// False once the peer is gone.
    fn serve_link(&mut self, id: LinkId) -> bool {
        let Some(socket) = &self.links[id].socket else { return true };
        if self.links[id].has_greeted() {
            return socket::answer_doorbell(socket);
        }
        match socket::read_greeting(socket) {
            Ok((node, files)) => {
                self.links[id].heap = self.map_heap(files.into_iter().next());
                self.links[id].node = Some(node);
                true
            }
            Err(errno) => errno == Errno::AGAIN,
        }
    }
}
