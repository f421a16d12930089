//! What every setup decides about its own end: the port, the queue pair and the offer.

use std::net::IpAddr;
use std::sync::Arc;

use super::offer::{Offer, Step};
use crate::device::{GidChoice, Mtu, Port};
use crate::error::{During, ErrorKind, Result, ensure};
use crate::options::{Options, Settings, Setup};
use crate::qp::{Endpoint, check_routable};
use crate::verbs::QpKind;
use crate::wait::Signal;

/// The settings of a connector or a listener and its usable ports, with every refusal that needs no peer.
pub fn checked(options: &Options, step: Step) -> Result<(Arc<Settings>, Vec<Port>)> {
    let settings = Settings::new(options)?;
    Offer::check_len(&settings, step, settings.private_data.len())?;
    let ports = suitable_ports(&settings, settings.setup)?;
    Ok((settings, ports))
}

/// The port for a queue pair whose address is exchanged outside rdma_cm.
pub fn port_for_exchange(settings: &Settings, peer: Option<IpAddr>) -> Result<Port> {
    Ok(settings.selector.best_of(suitable_ports(settings, Setup::Tcp)?, peer).0)
}

/// The allowed ports that can do what the settings ask. If there is none, gives the last one's reason.
fn suitable_ports(settings: &Settings, setup: Setup) -> Result<Vec<Port>> {
    let suits = |port: &Port| {
        port.device.require(!settings.xrc || port.device.has_xrc(), "XRC")?;
        match setup {
            Setup::Cm => check_cm_options(settings),
            Setup::Tcp => check_routable(port).and_then(|()| {
                port.choose_gid(settings.gid, None)?;
                port.choose_pkey_index(settings.pkey).map(drop)
            }),
        }
    };
    let (mut ports, mut refusal) = (settings.selector.ports()?, None);
    ports.retain(|port| suits(port).map_err(|cause| refusal = Some(cause)).is_ok());
    refusal.filter(|cause| ports.is_empty() || cause.kind() == ErrorKind::NoMemory).map_or(Ok(ports), Err)
}

/// Refuses the options that rdma_cm leaves no room for.
fn check_cm_options(settings: &Settings) -> Result<()> {
    ensure!(
        settings.gid == GidChoice::Automatic && settings.pkey.is_none(),
        Invalid,
        "rdma_cm takes the GID and the P_Key from the IP address; connect to another address, or use TCP setup"
    );
    ensure!(
        !settings.plain || settings.mtu == Mtu::LARGEST,
        Invalid,
        "a plain peer cannot be told options.mtu through rdma_cm; set the interface's MTU, or use TCP setup"
    );
    Ok(())
}

pub fn connector_endpoint(settings: &Arc<Settings>, port: Port, signal: &Arc<Signal>) -> Result<Endpoint> {
    let kind = if settings.xrc { QpKind::XrcSender } else { QpKind::Reliable };
    Endpoint::new(settings, settings.domain_on(&port)?, port, kind, signal)
}

pub fn own_offer(endpoint: &Endpoint, private_data: &[u8]) -> Result<Offer> {
    let srq_number = match endpoint.shared_queue() {
        Some(queue) if queue.xrc => queue.srq.number().during("asking for the SRQ's number")?,
        _ => 0,
    };
    Ok(Offer {
        private_data: private_data.to_vec(),
        mtu: endpoint.machine.port.mtu.min(endpoint.settings.mtu),
        srq_number,
    })
}
