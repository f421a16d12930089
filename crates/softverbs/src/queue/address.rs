//! Address handles, and the routing header that a datagram carries.

use std::net::{Ipv4Addr, Ipv6Addr};

use rdma_sys::*;

use crate::device::{Destination, Device, gid_from_raw, gid_to_raw};
use crate::error::{Result, error};

pub const GRH_LEN: usize = 40;
pub type Grh = [u8; GRH_LEN];
/// Where RoCE v2 puts an IPv4 header in a GRH's space, and the first byte of one.
const IPV4_HEADER: usize = 20;
const IPV4_START: u8 = 0x45;

/// An address handle. A request finds it through the program's pointer, with no lookup.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ah {
    pub raw: ibv_ah,
    pub pd: u32,
    pub destination: Destination,
    pub service_level: u8,
    pub grh: Option<Grh>,
}

impl Ah {
    pub fn new(raw: ibv_ah, pd: u32, device: &Device, attr: &ibv_ah_attr) -> Result<Self> {
        let (destination, grh) = (device.route(attr)?, build_grh(device, &attr.grh));
        Ok(Self { raw, pd, destination, service_level: attr.sl, grh: grh.filter(|_| attr.is_global != 0) })
    }
}

fn build_grh(device: &Device, route: &ibv_global_route) -> Option<Grh> {
    const UDP: u8 = 17;
    const IB_TRANSPORT: u8 = 0x1b;
    let ((sgid, kind), dgid) = (device.gid(route.sgid_index.into())?, gid_from_raw(route.dgid));
    let mut grh = [0; GRH_LEN];
    if let (IBV_GID_TYPE_ROCE_V2, Some(from), Some(to)) = (kind, sgid.to_ipv4_mapped(), dgid.to_ipv4_mapped())
    {
        let header = &mut grh[IPV4_HEADER..];
        (header[0], header[1], header[8], header[9]) =
            (IPV4_START, route.traffic_class, route.hop_limit, UDP);
        header[12..16].copy_from_slice(&from.octets());
        header[16..].copy_from_slice(&to.octets());
        let sum: u32 = header.chunks(2).map(|pair| u32::from(pair[0]) << 8 | u32::from(pair[1])).sum();
        header[10..12].copy_from_slice(&(!((sum % 0xffff) as u16)).to_be_bytes());
    } else {
        let first = 6 << 28 | u32::from(route.traffic_class) << 20 | route.flow_label & 0xf_ffff;
        grh[..4].copy_from_slice(&first.to_be_bytes());
        (grh[6], grh[7]) = (if kind == IBV_GID_TYPE_ROCE_V2 { UDP } else { IB_TRANSPORT }, route.hop_limit);
        grh[8..24].copy_from_slice(&sgid.octets());
        grh[24..].copy_from_slice(&dgid.octets());
    }
    Some(grh)
}

/// The route back to the sender of a GRH.
pub fn reverse_grh(device: &Device, grh: &ibv_grh) -> Result<ibv_global_route> {
    let first = u32::from_be(grh.version_tclass_flow);
    let (mut from, mut to) = (gid_from_raw(grh.sgid), gid_from_raw(grh.dgid));
    let (mut traffic_class, mut flow_label) = ((first >> 20) as u8, first & 0xf_ffff);
    let ipv4 = first >> 28 != 6;
    if ipv4 {
        let mapped = |bits: u128| -> Ipv6Addr { Ipv4Addr::from_bits(bits as u32).to_ipv6_mapped() };
        (traffic_class, flow_label) = (from.octets()[IPV4_HEADER + 1 - 8], 0);
        (from, to) = (mapped(to.to_bits() >> 32), mapped(to.to_bits()));
    }
    let v2 = device.is_ethernet() && (ipv4 || grh.next_hdr == libc::IPPROTO_UDP as u8);
    let matches = |(gid, kind)| gid == to && (kind == IBV_GID_TYPE_ROCE_V2) == v2;
    let index = (0..device.gid_table_len()).find(|&index| device.gid(index).is_some_and(matches));
    let index =
        index.ok_or_else(|| error!(EINVAL, "the GRH is addressed to {to}, which is no GID of this port"))?;
    Ok(ibv_global_route {
        dgid: gid_to_raw(from),
        flow_label,
        sgid_index: index as u8,
        hop_limit: 255,
        traffic_class,
    })
}
