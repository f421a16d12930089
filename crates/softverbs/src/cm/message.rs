//! What connection managers tell each other. It travels on the link's socket.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

pub const REQUEST: u8 = 1;
pub const REPLY: u8 = 2;
pub const READY: u8 = 3;
pub const REJECT: u8 = 4;
pub const DISCONNECT: u8 = 5;
/// The request met a port that is down or silent.
pub const TIMED_OUT: u8 = 6;

/// InfiniBand's reasons for a rejection.
pub const NO_RESOURCES: u8 = 3;
pub const NO_LISTENER: u8 = 8;
pub const BY_CONSUMER: u8 = 28;
pub const OTHER_VERSION: u8 = 31;

pub const MAX_PRIVATE_DATA: usize = 255;

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Address {
    ip: [u8; 16],
    port: u16,
    is_v4: u16,
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        let ip = match address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        Self { ip: ip.octets(), port: address.port(), is_v4: address.is_ipv4().into() }
    }
}

impl From<Address> for SocketAddr {
    fn from(address: Address) -> Self {
        let ip = IpAddr::from(Ipv6Addr::from(address.ip));
        Self::new(if address.is_v4 == 0 { ip } else { ip.to_canonical() }, address.port)
    }
}

/// What one end brings to a connection.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Terms {
    pub qp_num: u32,
    pub psn: u32,
    pub responder_resources: u8,
    pub initiator_depth: u8,
    pub retry_count: u8,
    pub rnr_retry_count: u8,
    pub flow_control: u8,
    pub srq: u8,
    pub device: u8,
    pub mtu: u8,
}

#[derive(Clone, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Message {
    /// The ids' tokens. `to` is 0 until the other end has answered.
    pub to: u64,
    pub from: u64,
    pub terms: Terms,
    pub source: Address,
    pub destination: Address,
    pub port_space: u32,
    pub qp_type: u8,
    pub tos: u8,
    pub kind: u8,
    pub reason: u8,
    pub private_len: u8,
    pub private_data: [u8; MAX_PRIVATE_DATA],
}

impl Message {
    pub fn new(kind: u8) -> Self {
        Self { kind, ..Self::new_zeroed() }
    }

    pub fn rejection(reason: u8) -> Self {
        Self { reason, ..Self::new(REJECT) }
    }
}
