//! The listening end of swaps over TCP.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::Instant;

use rustix::event::epoll::EventFlags;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use socket2::{Domain, Socket, Type};

use super::swap::Swap;
use crate::error::{Error, ErrorKind, Result};
use crate::wait::{Signal, Timeout, Watch};

/// A TCP listener that takes records from many callers at once, so a silent one delays nobody.
pub struct SwapListener {
    listener: Watch<TcpListener>,
    signal: Arc<Signal>,
    /// What each caller is sent at once, and the length of the record that it owes.
    outgoing: Vec<u8>,
    len: usize,
    timeout: Timeout,
    callers: VecDeque<(Swap, Option<Instant>)>,
    /// What a caller is sent when there is no descriptor for it, and a spare one to send that with.
    refusal: Option<Vec<u8>>,
    spare: Option<OwnedFd>,
}

impl SwapListener {
    /// Past this many unfinished callers, the oldest is dropped.
    const MOST_CALLERS: usize = 256;

    pub fn open(
        address: SocketAddr,
        signal: &Arc<Signal>,
        outgoing: &[u8],
        len: usize,
        timeout: Timeout,
        refusal: Option<Vec<u8>>,
    ) -> Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
        socket.set_reuse_address(true)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.bind(&address.into())?;
        socket.listen(libc::SOMAXCONN)?;
        let events = EventFlags::IN | EventFlags::ET;
        let listener = signal.hub.watch(socket.into(), events, Arc::downgrade(signal) as Weak<Signal>)?;
        Ok(Self {
            listener,
            signal: signal.clone(),
            outgoing: outgoing.to_vec(),
            len,
            timeout,
            callers: VecDeque::new(),
            spare: refusal.as_ref().map(|_| spare_descriptor()).transpose()?,
            refusal,
        })
    }

    pub fn port(&self) -> Result<u16> {
        Ok(self.listener.file.local_addr()?.port())
    }

    /// When the oldest caller runs out of time.
    pub fn timer(&self) -> Option<Instant> {
        self.callers.front().and_then(|(_, deadline)| *deadline)
    }

    /// The next caller whose record is whole.
    pub fn next(&mut self, now: Instant) -> Result<Option<Swap>> {
        let mut index = 0;
        loop {
            if index == self.callers.len() {
                if !self.admit(now)? {
                    return Ok(None);
                }
                index = self.callers.len() - 1;
            }
            let (swap, deadline) = &mut self.callers[index];
            match swap.pump() {
                Ok(true) => return Ok(self.callers.remove(index).map(|(swap, _)| swap)),
                Ok(false) if deadline.is_none_or(|deadline| now < deadline) => index += 1,
                _ => {
                    log::debug!("dropping a caller: {swap}");
                    self.callers.remove(index);
                }
            }
        }
    }

    /// Adds one waiting caller, and says whether there was one.
    fn admit(&mut self, now: Instant) -> Result<bool> {
        loop {
            let cause = match self.accept() {
                Ok((socket, peer)) => {
                    let Some(peer) = peer.as_socket() else { continue };
                    let swap = Swap::new(socket, peer, &self.signal, &self.outgoing, self.len)?;
                    self.callers.drain(..usize::from(self.callers.len() == Self::MOST_CALLERS));
                    self.callers.push_back((swap, self.timeout.deadline(now)));
                    return Ok(true);
                }
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => continue,
                // The kernel looks for a descriptor before it looks for a caller.
                Err(_) if !self.has_caller() => return Ok(false),
                Err(cause) => Error::from(cause),
            };
            // Silent callers may be what holds the descriptors.
            if cause.kind() == ErrorKind::NoMemory {
                if self.callers.pop_front().is_some() {
                    continue;
                }
                self.refuse_one();
            }
            return Err(cause.during("accepting a TCP connection"));
        }
    }

    fn accept(&self) -> io::Result<(Socket, socket2::SockAddr)> {
        socket2::SockRef::from(&self.listener.file).accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)
    }

    fn has_caller(&self) -> bool {
        poll(&mut [PollFd::new(&self.listener.file, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
    }

    /// Gives up the spare descriptor for a moment, to tell the next caller why it is not served.
    fn refuse_one(&mut self) {
        let Some(refusal) = &self.refusal else { return };
        self.spare = None;
        let _ = self.accept().and_then(|(socket, _)| TcpStream::from(socket).write_all(refusal));
        self.spare = spare_descriptor().ok();
    }
}

fn spare_descriptor() -> rustix::io::Result<OwnedFd> {
    eventfd(0, EventfdFlags::CLOEXEC)
}

impl Drop for SwapListener {
    /// Frees the port now, even if a forked child still holds the socket.
    fn drop(&mut self) {
        let _ = socket2::SockRef::from(&self.listener.file).shutdown(std::net::Shutdown::Both);
    }
}
