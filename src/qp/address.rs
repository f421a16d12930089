//! What two queue pairs must know of each other, and the path that follows from it.

use std::net::Ipv6Addr;

use rdma_sys::{ibv_ah_attr, ibv_gid, ibv_qp_attr, ibv_qp_state};

use crate::device::{LinkLayer, Mtu, Port};
use crate::error::{During, Result, ensure};
use crate::verbs::{Blank, CmId};

/// What a peer needs to reach a queue pair. Numbers are in host byte order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QpAddress {
    /// The port's GID. RoCE needs it; on InfiniBand it may be zero.
    pub gid: [u8; 16],
    /// The queue pair's number.
    pub qpn: u32,
    /// The first packet sequence number that it sends.
    pub psn: u32,
    /// The port's LID. On InfiniBand it may be zero if the GID is not.
    pub lid: u16,
    /// Its MTU in bytes; the smaller end's is used. Zero means the same as ours.
    pub mtu: u16,
    /// How many reads and atomics it serves at once. Zero means one.
    pub read_depth: u8,
}

/// Everything about a peer that the steps to RTR and RTS need.
#[derive(Clone, Copy)]
pub struct Path {
    pub route: ibv_ah_attr,
    pub mtu: Mtu,
    pub peer_qpn: u32,
    pub peer_psn: u32,
    pub own_psn: u32,
    pub reads_in: u8,
    pub reads_out: u8,
}

impl Path {
    /// Queue pair and packet sequence numbers have 24 bits.
    pub const NUMBER_MASK: u32 = (1 << 24) - 1;

    /// From two addresses that were exchanged outside rdma_cm.
    pub fn between(
        port: &Port,
        own: &QpAddress,
        gid_index: u32,
        peer: &QpAddress,
        traffic_class: u8,
    ) -> Result<Self> {
        ensure!(
            (1..=Self::NUMBER_MASK).contains(&peer.qpn),
            Invalid,
            "the peer's queue pair number {} is impossible; check the byte order of the exchange",
            peer.qpn
        );
        let (own_gid, peer_gid) = (Ipv6Addr::from(own.gid), Ipv6Addr::from(peer.gid));
        let has_gid = !peer_gid.is_unspecified();
        let other_subnet = has_gid && peer.gid[..8] != own.gid[..8];
        let global = port.needs_grh || peer.lid == 0 || other_subnet;
        ensure!(
            has_gid || !global,
            Invalid,
            "the peer's address has no GID, and {port} cannot reach it without one"
        );
        ensure!(
            port.link != LinkLayer::Roce
                || own_gid.to_ipv4_mapped().is_some() == peer_gid.to_ipv4_mapped().is_some(),
            Unreachable,
            "GID {own_gid} cannot reach the peer's {peer_gid}, as only one is IPv4; choose another with options.gid"
        );
        let mut route = ibv_ah_attr { port_num: port.number, is_global: global.into(), ..Blank::blank() };
        if port.link == LinkLayer::InfiniBand {
            route.dlid = peer.lid;
        }
        if global {
            ensure!(gid_index <= u8::MAX.into(), NotSupported, "verbs cannot address GID index {gid_index}");
            route.grh.dgid = ibv_gid { raw: peer.gid };
            (route.grh.sgid_index, route.grh.hop_limit, route.grh.traffic_class) =
                (gid_index as u8, 255, traffic_class);
        }
        let (reads_in, reads_out) = port.device.read_depths();
        let peer_mtu = Mtu::from_bytes(if peer.mtu == 0 { own.mtu } else { peer.mtu }.into())?;
        Ok(Self {
            route,
            mtu: Mtu::from_bytes(own.mtu.into())?.min(peer_mtu),
            peer_qpn: peer.qpn,
            peer_psn: peer.psn & Self::NUMBER_MASK,
            own_psn: own.psn,
            reads_in,
            reads_out: reads_out.min(peer.read_depth.max(1)),
        })
    }

    /// From rdma_cm, once it has heard from the peer.
    pub fn from_cm(id: &CmId) -> Result<Self> {
        let query =
            |state| -> Result<ibv_qp_attr> { id.qp_attributes(state).during("asking rdma_cm for the path") };
        let (receive, send) = (query(ibv_qp_state::IBV_QPS_RTR)?, query(ibv_qp_state::IBV_QPS_RTS)?);
        Ok(Self {
            route: receive.ah_attr,
            mtu: Mtu::from_code(receive.path_mtu),
            peer_qpn: receive.dest_qp_num,
            peer_psn: receive.rq_psn,
            own_psn: send.sq_psn,
            reads_in: receive.max_dest_rd_atomic,
            reads_out: send.max_rd_atomic,
        })
    }
}
