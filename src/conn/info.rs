//! What a connection tells about itself.

use std::net::{Ipv6Addr, SocketAddr};

use super::api::Conn;
use super::session::Session;
use crate::error::Result;

/// The choices that a connection ended up with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConnInfo {
    /// The device's name.
    pub device: String,
    /// The device's port.
    pub port: u8,
    /// The source GID.
    pub gid: Ipv6Addr,
    /// The peer's GID, which is zero if it gave only a LID.
    pub peer_gid: Ipv6Addr,
    /// The peer's IP address and port, unless it was connected by hand.
    pub peer: Option<SocketAddr>,
    /// The queue pair's number.
    pub qpn: u32,
    /// The path MTU in bytes.
    pub mtu: u32,
    /// The most bytes that go inline.
    pub inline_size: u32,
    /// The largest message that fits one buffer, and so the most that can be reserved.
    pub buffer_size: u32,
    /// The largest message that can be sent.
    pub max_message: u64,
    /// Whether it is on the plain wire.
    pub plain: bool,
}

/// What a connection has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Messages that the device has taken whole.
    pub messages_sent: u64,
    /// Messages that the program has received.
    pub messages_received: u64,
    /// The bytes in the messages sent.
    pub bytes_sent: u64,
    /// The bytes in the messages received.
    pub bytes_received: u64,
    /// Reads, writes and atomics posted.
    pub transfers: u64,
    /// Requests posted to the send queue, the library's own included.
    pub work_requests: u64,
    /// Times that a send had to wait for credits or for room.
    pub send_stalls: u64,
    /// Keepalive probes sent.
    pub probes: u64,
}

impl Conn {
    /// The device, path and limits in use.
    pub fn info(&self) -> Result<ConnInfo> {
        self.driver()?.with(|Session { machine, sq, tx, life, .. }| ConnInfo {
            device: machine.port.device.name.clone(),
            port: machine.port.number,
            gid: life.peer.ends.own_gid,
            peer_gid: life.peer.ends.gid,
            peer: life.peer.ends.address,
            qpn: machine.qp.number,
            mtu: machine.path.map_or(machine.port.mtu, |path| path.mtu).bytes(),
            inline_size: sq.inline() as u32,
            buffer_size: tx.sender.frame() as u32,
            max_message: tx.sender.max_message() as u64,
            plain: !tx.sender.is_framed(),
        })
    }

    /// What it has done so far.
    pub fn counters(&self) -> Result<Counters> {
        self.driver()?.with(|Session { sq, tx, rx, rma, life, .. }| Counters {
            messages_sent: tx.sent.messages,
            messages_received: rx.received.messages,
            bytes_sent: tx.sent.bytes,
            bytes_received: rx.received.bytes,
            transfers: rma.count,
            work_requests: sq.posted(),
            send_stalls: tx.stalls,
            probes: life.keepalive.probes,
        })
    }

    /// The verbs handle, to query and tune. Posting to it would upset the library's accounting.
    pub fn raw_qp(&self) -> Result<*mut rdma_sys::ibv_qp> {
        self.driver()?
            .with(|session| session.rma.domain.check_raw_calls().map(|()| session.machine.qp.as_raw()))?
    }
}
