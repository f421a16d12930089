//! The connector's entry, and what its two setups share.

use std::net::IpAddr;
use std::sync::Arc;

use super::by_cm::{self, CmCall};
use super::by_tcp::TcpCall;
use super::dialer::Dialer;
use super::offer::{Offer, Step};
use crate::address::Address;
use crate::conn::Conn;
use crate::device::Port;
use crate::error::{During, ErrorKind, Result};
use crate::options::{Options, Settings, Setup};
use crate::qp::{Endpoint, check_routable};
use crate::verbs::QpKind;
use crate::wait::Signal;

impl Conn {
    /// Connects to `"host:port"` or `"[IPv6]:port"`. While nothing listens there, it tries again
    /// until the connect timeout. A framed connection has carried a message each way by the time it returns.
    pub fn connect(address: &str, options: &Options) -> Result<Self> {
        let conn = Self::start_connect(address, options)?;
        conn.finish_handshake()?;
        Ok(conn)
    }

    /// Starts to connect, and blocks only to look up a host name. A poller then reports
    /// [`CONNECTED`](crate::Events::CONNECTED) or [`CLOSED`](crate::Events::CLOSED).
    pub fn start_connect(address: &str, options: &Options) -> Result<Self> {
        let parsed = Address::parse(address)?;
        let (settings, ports) = checked(options, Step::Connect)?;
        let (mut addresses, signal) = (parsed.to_connect()?, Signal::new()?);
        if settings.setup == Setup::Cm {
            addresses = by_cm::with_loopback_replaced(&settings, &ports, addresses)?;
        }
        let dialer = Dialer::new(address, addresses, settings.connect_timeout, {
            let (settings, signal) = (settings.clone(), signal.clone());
            move |peer| match settings.setup {
                Setup::Cm => Ok(Box::new(CmCall::start(&settings, &signal, peer)?)),
                Setup::Tcp => Ok(Box::new(TcpCall::start(&settings, &signal, peer)?)),
            }
        });
        Ok(Self::dialing(signal, &settings, Box::new(dialer)))
    }
}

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
            Setup::Cm => by_cm::check_options(settings),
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
