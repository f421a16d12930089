//! Address handles, and the routing header that a datagram carries.

use std::net::{Ipv4Addr, Ipv6Addr};

use rdma_sys::*;

use super::owned::{Owned, zeroed};
use super::table::Id;
use crate::abi::Out;
use crate::device::{Destination, Device, gid_from_raw, gid_to_raw};
use crate::engine::Engine;
use crate::error::{Result, ensure, error};

pub const GRH_LEN: usize = 40;
pub type Grh = [u8; GRH_LEN];
/// Where RoCE v2 puts an IPv4 header in a GRH's space, and the first byte of one.
const IPV4_HEADER: usize = 20;
const IPV4_START: u8 = 0x45;

pub struct Ah {
    _raw: Owned<ibv_ah>,
    pub pd: Id,
    pub destination: Destination,
    pub service_level: u8,
    pub grh: Option<Grh>,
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
fn reverse_grh(device: &Device, grh: &ibv_grh) -> Result<ibv_global_route> {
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

impl Engine {
    pub fn create_ah(&mut self, pd: *mut ibv_pd, attr: &ibv_ah_attr) -> Result<*mut ibv_ah> {
        let nic = &mut self.nic;
        let pd_id = nic.pds.id(pd)?;
        let device = nic.device_of(nic.pds[pd_id].context);
        ensure!(!device.is_iwarp(), EOPNOTSUPP, "iWARP has no address handles");
        let destination = device.route(attr)?;
        let grh = build_grh(device, &attr.grh).filter(|_| attr.is_global != 0);
        let raw = Owned::new(ibv_ah { context: nic.pds[pd_id].raw.context, pd, handle: nic.ahs.next_id()? });
        nic.pds[pd_id].users += 1;
        nic.ahs.insert(raw.as_ptr(), Ah { _raw: raw, pd: pd_id, destination, service_level: attr.sl, grh })
    }

    pub fn destroy_ah(&mut self, ah: *mut ibv_ah) -> Result {
        let ah = self.nic.ahs.remove(self.nic.ahs.id(ah)?);
        self.nic.pds[ah.pd].users -= 1;
        Ok(())
    }

    fn reply_address(
        &self,
        context: *mut ibv_context,
        port: u8,
        wc: &ibv_wc,
        grh: Option<&ibv_grh>,
    ) -> Result<ibv_ah_attr> {
        let device = self.port(context, port)?;
        let mut address = ibv_ah_attr { dlid: wc.slid, sl: wc.sl, port_num: port, ..zeroed() };
        if wc.wc_flags & ibv_wc_flags::IBV_WC_GRH.0 != 0 {
            let grh = grh.ok_or_else(|| error!(EINVAL, "the completion has IBV_WC_GRH, but grh is null"))?;
            (address.is_global, address.grh) = (1, reverse_grh(device, grh)?);
        }
        Ok(address)
    }

    pub fn init_ah_from_wc(
        &mut self,
        context: *mut ibv_context,
        port: u8,
        wc: &ibv_wc,
        grh: Option<ibv_grh>,
        out: Out<ibv_ah_attr>,
    ) -> Result {
        out.set(self.reply_address(context, port, wc, grh.as_ref())?);
        Ok(())
    }

    pub fn create_ah_from_wc(
        &mut self,
        pd: *mut ibv_pd,
        wc: &ibv_wc,
        grh: Option<ibv_grh>,
        port: u8,
    ) -> Result<*mut ibv_ah> {
        let context = self.nic.pds.find(pd)?.raw.context;
        let address = self.reply_address(context, port, wc, grh.as_ref())?;
        self.create_ah(pd, &address)
    }
}
