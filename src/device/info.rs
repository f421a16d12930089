//! Describes devices, ports, GIDs and partition keys to a program.

use super::{Device, Gid, LinkLayer, Port, Selector};
use crate::error::{During, Result};

/// A device and its limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name that [`Options::device`](crate::Options::device) takes.
    pub name: String,
    /// The node GUID.
    pub guid: u64,
    /// The most queue pairs.
    pub max_qp: u32,
    /// The most requests in one queue.
    pub max_queue_depth: u32,
    /// The most reads and atomics that one queue pair serves at once.
    pub max_read_depth: u32,
    /// The largest region.
    pub max_region: u64,
    /// Whether it has fetch-add and compare-swap.
    pub atomics: bool,
    /// Whether it has shared receive queues.
    pub srq: bool,
    /// Whether it has the XRC transport.
    pub xrc: bool,
    /// Its ports.
    pub ports: Vec<PortInfo>,
}

/// A port and its tables.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PortInfo {
    /// Its number, from 1.
    pub number: u8,
    /// Whether it can carry traffic.
    pub active: bool,
    /// The fabric that it is on.
    pub link: LinkLayer,
    /// Its local identifier, on InfiniBand.
    pub lid: u16,
    /// Its MTU, in bytes.
    pub mtu: u32,
    /// The largest request, in bytes. Larger transfers are split.
    pub max_request: u32,
    /// The filled slots of its GID table.
    pub gids: Vec<Gid>,
    /// Its partition keys, without the empty slots at the end.
    pub pkeys: Vec<u16>,
}

/// Lists the devices that a value of [`Options::device`](crate::Options::device) stands for,
/// with ports that are down too.
pub fn devices(device: Option<&str>) -> Result<Vec<DeviceInfo>> {
    Selector::new(device)?.devices()?.iter().map(|device| describe(device).during(&device.name)).collect()
}

pub fn describe(device: &std::sync::Arc<Device>) -> Result<DeviceInfo> {
    let limits = &device.limits;
    let ports = (1..=limits.phys_port_cnt).map(|number| {
        let port = Port::query(device, number)?;
        let mut pkeys = port.pkeys().collect::<Result<Vec<_>>>()?;
        pkeys.truncate(pkeys.iter().rposition(|&key| Port::partition(key) != 0).map_or(0, |last| last + 1));
        Ok(PortInfo {
            number,
            active: port.check_active().is_ok(),
            link: port.link,
            lid: port.lid,
            mtu: port.mtu.bytes(),
            max_request: port.max_request,
            gids: port.gids()?,
            pkeys,
        })
    });
    Ok(DeviceInfo {
        name: device.name.clone(),
        guid: u64::from_be(limits.node_guid),
        max_qp: limits.max_qp as u32,
        max_queue_depth: limits.max_qp_wr as u32,
        max_read_depth: limits.max_qp_rd_atom as u32,
        max_region: limits.max_mr_size,
        atomics: device.has_atomics(),
        srq: device.has_srq(),
        xrc: device.has_xrc(),
        ports: ports.collect::<Result<_>>()?,
    })
}
