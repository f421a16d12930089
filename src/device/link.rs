//! The kinds of fabric, and their addresses.

use std::net::Ipv6Addr;

/// The kind of fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LinkLayer {
    /// InfiniBand.
    InfiniBand,
    /// RDMA over Converged Ethernet.
    Roce,
    /// RDMA over TCP.
    Iwarp,
}

/// One slot of a port's GID table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gid {
    /// The slot, which can change when addresses are added or removed.
    pub index: u32,
    /// The GID. On RoCE it is an IP address of the port's interface.
    pub address: Ipv6Addr,
    /// The protocol that it is for.
    pub kind: GidKind,
}

/// The protocol of a GID.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GidKind {
    /// InfiniBand.
    InfiniBand,
    /// RoCE v1, which does not cross routers.
    RoceV1,
    /// RoCE v2, over UDP.
    RoceV2,
}
