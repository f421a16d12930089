//! Records of a fixed size over non-blocking TCP, for the built-in setup and for `exchange`.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Weak};

use rustix::event::epoll::EventFlags;
use socket2::{Domain, Socket, Type};

use super::dialer::{Call, Progress};
use crate::address::canonical;
use crate::error::{During, Error, ErrorKind, Result, error};
use crate::wait::{Signal, Watch};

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
    pub fn new(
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
            Ok(false) => Ok(if self.is_connected { Progress::AwaitingReply } else { Progress::Connecting }),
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
    pub fn pump(&mut self) -> io::Result<bool> {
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

impl Call<Vec<u8>> for Swap {
    fn advance(&mut self) -> Result<Progress<Vec<u8>>> {
        self.call()?.then(|()| Ok(std::mem::take(&mut self.incoming)))
    }

    fn explain_silence(&self) -> String {
        match self.is_connected {
            true => format!("TCP has connected, and {self}; is the listener accepting?"),
            false => format!("{} does not take the TCP connection", self.peer),
        }
    }
}

impl fmt::Display for Swap {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} has sent {} of {} bytes", self.peer, self.received, self.incoming.len())
    }
}
