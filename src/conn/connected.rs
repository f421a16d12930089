//! What a setup hands over to make a connection.

use std::net::{Ipv6Addr, SocketAddr};
use std::time::Instant;

use super::link::Link;
use crate::error::Result;
use crate::qp::Endpoint;
use crate::wait::Attempt;

/// A queue pair in RTS, with what its setup has learnt.
pub struct Connected {
    pub endpoint: Endpoint,
    pub link: Link,
    pub peer: Peer,
}

/// A connect that has not been answered yet.
pub trait Dial: Send {
    fn advance(&mut self, now: Instant) -> Result<Attempt<Connected>>;

    /// When the connect times out, handshake included.
    fn deadline(&self) -> Option<Instant>;
}

/// The addresses of a connection.
pub struct Ends {
    pub address: Option<SocketAddr>,
    pub gid: Ipv6Addr,
    pub own_gid: Ipv6Addr,
}

/// The other end, as the setup knows it.
pub struct Peer {
    pub ends: Ends,
    /// Whether it called us, rather than we it or each the other.
    pub is_connector: bool,
    pub private_data: Vec<u8>,
    /// Where an XRC sender's messages go.
    pub srq_number: u32,
}
