//! `rdmakit devices`: the library's survey, as tables.

use std::fmt::{self, Display, Formatter};
use std::net::{IpAddr, Ipv6Addr};

use rdmakit::survey::{Choice, Findings, PortFindings, Survey};
use rdmakit::{GidKind, LinkLayer, PortInfo};
use serde::Serialize;

use crate::connection::DeviceArgs;
use crate::failure::{Failure, NO_DEVICE, SUCCESS, in_command_terms};
use crate::output::{Format, table};
use crate::units;

#[derive(clap::Args)]
pub struct Devices {
    /// Choose as for a connection to this host; nothing is sent to it
    host: Option<String>,
    #[command(flatten)]
    device: DeviceArgs,
    /// Show limits, features and partition keys too
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Serialize)]
struct Report {
    embedded: bool,
    devices: Vec<Device>,
    unusable: Vec<Unusable>,
    chosen: Option<Chosen>,
    /// Why nothing would be chosen.
    error: Option<String>,
    #[serde(skip)]
    verbose: bool,
}

#[derive(Serialize)]
struct Unusable {
    name: String,
    problem: String,
}

#[derive(Serialize)]
struct Chosen {
    device: String,
    port: u8,
    reason: &'static str,
    gid_index: u32,
    gid_reason: &'static str,
}

#[derive(Serialize)]
struct Device {
    name: String,
    guid: String,
    firmware: String,
    max_qp: u32,
    max_queue_depth: u32,
    max_read_depth: u32,
    features: Vec<&'static str>,
    ports: Vec<Port>,
}

#[derive(Serialize)]
struct Port {
    number: u8,
    active: bool,
    problem: Option<String>,
    link: &'static str,
    gbit_per_s: Option<f64>,
    mtu: u32,
    max_mtu: u32,
    max_request: u32,
    lid: u16,
    interface: Option<String>,
    addresses: Vec<IpAddr>,
    pkeys: Vec<u16>,
    gids: Vec<Gid>,
}

#[derive(Serialize)]
struct Gid {
    index: u32,
    kind: &'static str,
    address: Ipv6Addr,
}

impl Devices {
    pub fn exec(&self) -> Result<u8, Failure> {
        let survey = Survey::take(self.host.as_deref(), &self.device.options())?;
        let (mut devices, mut unusable) = (Vec::new(), Vec::new());
        for (name, findings) in survey.devices {
            match findings {
                Ok(findings) => devices.push(Device::new(findings)),
                Err(problem) => unusable.push(Unusable { name, problem: problem.to_string() }),
            }
        }
        let chosen = match survey.choice.and_then(Chosen::new) {
            Err(cause) if devices.is_empty() && unusable.is_empty() => return Err(cause.into()),
            chosen => chosen,
        };
        let status = if chosen.is_ok() { SUCCESS } else { NO_DEVICE };
        self.format.print(&Report {
            embedded: survey.embedded,
            devices,
            unusable,
            error: chosen.as_ref().err().map(in_command_terms),
            chosen: chosen.ok(),
            verbose: self.verbose,
        })?;
        Ok(status)
    }
}

impl Chosen {
    fn new(Choice { device, port, reason, gid, .. }: Choice) -> rdmakit::Result<Self> {
        gid.map(|(gid, gid_reason)| Self { device, port, reason, gid_index: gid.index, gid_reason })
    }
}

impl Device {
    fn new(Findings { info, firmware, ports, .. }: Findings) -> Self {
        let features = [(info.atomics, "atomics"), (info.srq, "SRQ"), (info.xrc, "XRC")];
        Self {
            name: info.name,
            guid: [48, 32, 16, 0].map(|shift| format!("{:04x}", (info.guid >> shift) as u16)).join(":"),
            firmware,
            max_qp: info.max_qp,
            max_queue_depth: info.max_queue_depth,
            max_read_depth: info.max_read_depth,
            features: features.into_iter().filter_map(|(has, name)| has.then_some(name)).collect(),
            ports: info.ports.into_iter().zip(ports).map(Port::new).collect(),
        }
    }
}

pub fn link_name(link: LinkLayer) -> &'static str {
    match link {
        LinkLayer::InfiniBand => "InfiniBand",
        LinkLayer::Roce => "RoCE",
        LinkLayer::Iwarp => "iWARP",
        _ => "other",
    }
}

impl Port {
    fn new((info, findings): (PortInfo, PortFindings)) -> Self {
        let gid = |gid: &rdmakit::Gid| Gid {
            index: gid.index,
            address: gid.address,
            kind: match gid.kind {
                GidKind::InfiniBand => link_name(info.link),
                GidKind::RoceV1 => "RoCE v1",
                GidKind::RoceV2 => "RoCE v2",
                _ => "other",
            },
        };
        Self {
            number: info.number,
            active: info.active,
            problem: findings.state.err().map(|cause| cause.to_string()),
            link: link_name(info.link),
            gbit_per_s: findings.gbit_per_s,
            mtu: info.mtu,
            max_mtu: findings.max_mtu,
            max_request: info.max_request,
            lid: info.lid,
            interface: findings.interface,
            addresses: findings.addresses,
            gids: info.gids.iter().map(gid).collect(),
            pkeys: info.pkeys,
        }
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

impl Report {
    fn ports(&self) -> impl Iterator<Item = (&Device, &Port)> {
        self.devices.iter().flat_map(|device| device.ports.iter().map(move |port| (device, port)))
    }

    /// A port's name, with a star if it is chosen, and `gid` with it.
    fn label(&self, device: &Device, port: &Port, gid: Option<&Gid>) -> String {
        let is_chosen = self.chosen.as_ref().is_some_and(|chosen| {
            (&chosen.device, chosen.port) == (&device.name, port.number)
                && gid.is_none_or(|gid| gid.index == chosen.gid_index)
        });
        format!("{} {}:{}", if is_chosen { '*' } else { ' ' }, device.name, port.number)
    }

    fn port_table(&self) -> String {
        let rows = self.ports().map(|(device, port)| {
            [
                self.label(device, port, None),
                if port.active { "up" } else { "down" }.into(),
                port.link.into(),
                or_dash(port.gbit_per_s.filter(|_| port.active).map(|rate| format!("{rate} Gb/s"))),
                port.mtu.to_string(),
                or_dash((port.lid != 0).then_some(port.lid)),
                or_dash(port.interface.as_ref()),
                device.guid.clone(),
            ]
        });
        table(["  PORT", "STATE", "LINK", "RATE", "MTU", "LID", "INTERFACE", "GUID"], rows)
    }

    fn gid_table(&self) -> String {
        let rows = self.ports().flat_map(|(device, port)| {
            port.gids.iter().map(|gid| {
                [
                    self.label(device, port, Some(gid)),
                    gid.index.to_string(),
                    gid.kind.into(),
                    gid.address.to_string(),
                ]
            })
        });
        table(["  PORT", "GID", "TYPE", "ADDRESS"], rows)
    }

    fn limit_table(&self) -> String {
        let rows = self.ports().map(|(device, port)| {
            [
                self.label(device, port, None),
                or_dash(Some(&device.firmware)),
                device.max_qp.to_string(),
                device.max_queue_depth.to_string(),
                device.max_read_depth.to_string(),
                units::size(port.max_request.into()),
                or_dash(Some(device.features.join(","))),
                or_dash(Some(
                    port.pkeys.iter().map(|key| format!("{key:#06x}")).collect::<Vec<_>>().join(","),
                )),
            ]
        });
        table(["  PORT", "FIRMWARE", "QPS", "DEPTH", "READS", "REQUEST", "FEATURES", "P_KEYS"], rows)
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if !self.devices.is_empty() {
            writeln!(out, "{}\n\n{}\n", self.port_table(), self.gid_table())?;
            if self.verbose {
                writeln!(out, "{}\n", self.limit_table())?;
            }
        }
        if self.embedded {
            writeln!(out, "This is the embedded device, which reaches only this machine.")?;
        }
        let Some(Chosen { device, port, reason, gid_index, gid_reason }) = &self.chosen else {
            // The error lists each device with its problem.
            return write!(out, "Nothing would be chosen: {}.", or_dash(self.error.as_ref()));
        };
        for Unusable { name, problem } in &self.unusable {
            writeln!(out, "{name} is unusable: {problem}.")?;
        }
        for (device, port) in self.ports() {
            if let Some(problem) = &port.problem {
                writeln!(out, "{}:{} is unusable: {problem}.", device.name, port.number)?;
            }
        }
        writeln!(out, "* {device}:{port} would be chosen, because {reason}.")?;
        write!(out, "* GID {gid_index} would be chosen, because {gid_reason}.")
    }
}
