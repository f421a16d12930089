//! Records of a fixed size over non-blocking TCP, for the built-in setup and for `exchange`.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::time::Instant;

use rustix::event::epoll::EventFlags;
use socket2::{Domain, Socket, Type};

use super::dialer::Progress;
use crate::address::canonical;
use crate::error::{During, Error, ErrorKind, Result, error};
use crate::wait::{Signal, Timeout, Watch};

/// A stream on which one record goes out and one comes in, in either order.
pub struct Swap {
    pub socket: Watch<TcpStream>,
    pub peer: SocketAddr,
    pub incoming: Vec<u8>,
    received: usize,
    outgoing: VecDeque<u8>,
    is_connected: bool,
}

impl Swap {
    fn new(
        socket: Socket,
        peer: SocketAddr,
        signal: &Arc<Signal>,
        outgoing: &[u8],
        len: usize,
    ) -> Result<Self> {
        socket.set_tcp_nodelay(true)?;
        let events = EventFlags::IN | EventFlags::OUT | EventFlags::ET;
        let socket = signal.hub.watch(socket.into(), events, Arc::downgrade(signal) as Weak<Signal>)?;
        let outgoing = outgoing.to_vec().into();
        Ok(Self {
            socket,
            peer: canonical(peer),
            incoming: vec![0; len],
            received: 0,
            outgoing,
            is_connected: false,
        })
    }

    /// Starts to connect, to send `outgoing` and to receive `len` bytes.
    pub fn connect(peer: SocketAddr, signal: &Arc<Signal>, outgoing: &[u8], len: usize) -> Result<Self> {
        let socket = Socket::new(Domain::for_address(peer), Type::STREAM.nonblocking(), None)
            .during("opening a socket")?;
        match socket.connect(&peer.into()) {
            Err(cause) if cause.raw_os_error() != Some(libc::EINPROGRESS) => Err(cause.into()),
            _ => Self::new(socket, peer, signal, outgoing, len),
        }
    }

    /// Advances a swap that [`connect`](Self::connect) began.
    pub fn call(&mut self) -> Result<Progress<()>> {
        let outcome = self.pump();
        // On loopback, a call to a free port can be given that very port, and so answer itself.
        let is_own_echo = self.socket.file.local_addr().is_ok_and(|local| canonical(local) == self.peer);
        match outcome {
            _ if is_own_echo => Ok(Progress::NobodyListens),
            Ok(true) => Ok(Progress::Done(())),
            Ok(false) => Ok(if self.is_connected { Progress::Talking } else { Progress::Ringing }),
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionRefused => Ok(Progress::NobodyListens),
            Err(cause) if self.is_connected || cause.kind() == io::ErrorKind::ConnectionReset => Err(error!(
                Refused,
                "the peer hung up after {} of {} bytes: it is closing, or it speaks another protocol",
                self.received,
                self.incoming.len()
            )),
            Err(cause) => Err(Error::from(cause).into_kind(ErrorKind::Unreachable)),
        }
    }

    /// Moves what bytes it can, and says whether both records are through.
    fn pump(&mut self) -> io::Result<bool> {
        let blocked = |outcome: io::Result<usize>| match outcome {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => Ok(None),
            outcome => outcome.map(Some),
        };
        while !self.outgoing.is_empty()
            && let Some(len) = blocked(self.socket.file.write(self.outgoing.as_slices().0))?
        {
            self.is_connected = true;
            self.outgoing.drain(..len);
        }
        while self.received < self.incoming.len()
            && let Some(len) = blocked(self.socket.file.read(&mut self.incoming[self.received..]))?
        {
            self.received += len;
        }
        Ok(self.outgoing.is_empty() && self.received == self.incoming.len())
    }

    /// Sends a few bytes, for which a fresh socket always has room.
    pub fn send_now(&mut self, bytes: &[u8]) -> Result<()> {
        self.socket
            .file
            .write_all(bytes)
            .map_err(|cause| error!(Refused, "the peer hung up during the setup: {cause}"))
    }
}

/// A TCP listener that takes records from many callers at once, so a silent one delays nobody.
pub struct Gate {
    listener: Watch<TcpListener>,
    signal: Arc<Signal>,
    /// What each caller is sent at once, and the length of the record that it owes.
    outgoing: Vec<u8>,
    len: usize,
    patience: Timeout,
    callers: VecDeque<(Swap, Option<Instant>)>,
}

impl Gate {
    /// Past this many unfinished callers, the oldest is dropped.
    const MOST_CALLERS: usize = 256;

    pub fn open(
        address: SocketAddr,
        signal: &Arc<Signal>,
        outgoing: &[u8],
        len: usize,
        patience: Timeout,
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
            patience,
            callers: VecDeque::new(),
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
                    log::debug!("dropping {}, which sent {} of {} bytes", swap.peer, swap.received, self.len);
                    self.callers.remove(index);
                }
            }
        }
    }

    /// Adds one waiting caller, and says whether there was one.
    fn admit(&mut self, now: Instant) -> Result<bool> {
        loop {
            let cause = match socket2::SockRef::from(&self.listener.file)
                .accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)
            {
                Ok((socket, peer)) => {
                    let Some(peer) = peer.as_socket() else { continue };
                    let swap = Swap::new(socket, peer, &self.signal, &self.outgoing, self.len)?;
                    self.callers.drain(..usize::from(self.callers.len() == Self::MOST_CALLERS));
                    self.callers.push_back((swap, self.patience.deadline(now)));
                    return Ok(true);
                }
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(cause) if cause.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(cause) => Error::from(cause),
            };
            // Silent callers may be what holds the descriptors.
            if cause.kind() != ErrorKind::NoMemory || self.callers.pop_front().is_none() {
                return Err(cause.during("accepting a TCP connection"));
            }
        }
    }
}

impl Drop for Gate {
    /// Frees the port now, even if a forked child still holds the socket.
    fn drop(&mut self) {
        let _ = socket2::SockRef::from(&self.listener.file).shutdown(std::net::Shutdown::Both);
    }
}
