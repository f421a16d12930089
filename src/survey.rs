//! What the choice of a device sees and decides, with its reasons, for tools that explain it to people.

use std::net::IpAddr;
use std::sync::Arc;

use crate::address::host_address;
use crate::device::{Device, DeviceInfo, Gid, GidChoice, Mtu, Port, Selector, describe};
use crate::error::Result;
use crate::options::Options;
use crate::verbs::Provider;

/// The devices that some options allow, usable or not, and the choice among them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// Whether these are embedded devices rather than the kernel's.
    pub embedded: bool,
    /// Each device's name, with its description or what prevents its use.
    pub devices: Vec<(String, Result<Findings>)>,
    /// What a connection would use, or the error that it would get.
    pub choice: Result<Choice>,
}

/// A device that opens.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Findings {
    /// Its limits and ports.
    pub info: DeviceInfo,
    /// The version of its firmware, which may be empty.
    pub firmware: String,
    /// More about each of `info.ports`, in the same order.
    pub ports: Vec<PortFindings>,
}

/// What helps to diagnose a port.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PortFindings {
    /// Why it cannot carry traffic, if it cannot.
    pub state: Result<()>,
    /// The largest MTU that it could have, in bytes.
    pub max_mtu: u32,
    /// The link's nominal rate, in Gbit/s, if it reports a known one.
    pub gbit_per_s: Option<f64>,
    /// The network interface of its first GID, on Ethernet.
    pub interface: Option<String>,
    /// The IP addresses by which rdma_cm reaches it, best first. Only a RoCE port tells them.
    pub addresses: Vec<IpAddr>,
}

/// The port and the GID that a connection would use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Choice {
    /// The device's name.
    pub device: String,
    /// The port's number.
    pub port: u8,
    /// Why that port, as a clause that can follow "because".
    pub reason: &'static str,
    /// The source GID, and likewise why. Through rdma_cm the kernel's route has the last word.
    pub gid: Result<(Gid, &'static str)>,
}

impl Survey {
    /// Looks at the devices that `options.device` allows, and chooses as for a connection to `host`.
    pub fn take(host: Option<&str>, options: &Options) -> Result<Self> {
        let selector = Selector::new(options.device.as_deref())?;
        let wanted = GidChoice::parse(options.gid.as_deref())?;
        let peer = host.map(host_address).transpose()?.flatten();
        let (opened, _) = selector.open_each()?;
        Ok(Self {
            embedded: selector.provider == Provider::embedded(),
            devices: opened.into_iter().map(|(name, device)| (name, device.and_then(examine))).collect(),
            choice: selector.port_and_reason(peer).map(|(port, reason)| Choice {
                device: port.device.name.clone(),
                port: port.number,
                reason,
                gid: port.gid_and_reason(wanted, peer),
            }),
        })
    }
}

fn examine(device: Arc<Device>) -> Result<Findings> {
    let info = describe(&device)?;
    let ports = info.ports.iter().map(|described| {
        let port = Port::query(&device, described.number)?;
        let attributes = device.context.query_port(port.number)?;
        Ok(PortFindings {
            state: port.check_active(),
            max_mtu: Mtu::from_code(attributes.max_mtu).bytes(),
            gbit_per_s: link_rate(attributes.active_width, attributes.active_speed),
            interface: described.gids.first().and_then(|gid| interface_of(&port, gid)),
            addresses: port.addresses()?,
        })
    });
    let firmware = device.limits.fw_ver.iter().take_while(|&&byte| byte != 0);
    Ok(Findings {
        firmware: firmware.map(|byte| char::from(byte.to_ne_bytes()[0])).collect(),
        ports: ports.collect::<Result<_>>()?,
        info,
    })
}

/// Verbs gives the number of lanes and the speed of each as one bit of a mask.
fn link_rate(width: u8, speed: u8) -> Option<f64> {
    const LANES: [f64; 5] = [1.0, 4.0, 8.0, 12.0, 2.0];
    const GBIT_PER_LANE: [f64; 8] = [2.5, 5.0, 10.0, 10.0, 14.0, 25.0, 50.0, 100.0];
    Some(LANES.get(width.trailing_zeros() as usize)? * GBIT_PER_LANE.get(speed.trailing_zeros() as usize)?)
}

fn interface_of(port: &Port, gid: &Gid) -> Option<String> {
    let (device, number, index) = (&port.device.name, port.number, gid.index);
    let name = std::fs::read_to_string(format!(
        "/sys/class/infiniband/{device}/ports/{number}/gid_attrs/ndevs/{index}"
    ));
    Some(name.ok()?.trim().to_owned())
}
