//! The listener's side of a setup through rdma_cm.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use rdma_sys::rdma_cm_event_type::RDMA_CM_EVENT_DEVICE_REMOVAL;

use super::by_cm::{answer_failed, connect, ends, params, prepare, set_traffic_class};
use super::offer::{Offer, Step};
use crate::cm;
use crate::conn::Ends;
use crate::device::{LinkLayer, Port};
use crate::error::{During, ErrorKind, Result, ensure, error};
use crate::options::Settings;
use crate::qp::{Endpoint, Path};
use crate::verbs::{CmId, CmOption, CmParams, CmRoute, destination_gid};
use crate::wait::Signal;

pub struct CmListener {
    /// One, or one for each IP version.
    ids: Vec<cm::Id>,
    /// rdma_cm takes a loopback address for a wildcard, so other hosts are turned away here.
    only_this_machine: bool,
}

impl CmListener {
    pub fn open(
        settings: &Settings,
        ports: &[Port],
        mut address: SocketAddr,
        signal: &Arc<Signal>,
    ) -> Result<Self> {
        let has_link = |link| ports.iter().any(|port| port.link == link);
        let only_this_machine = cm::is_plain_loopback(settings.selector.provider, address.ip());
        // On RoCE this machine's callers come by a port's own address.
        if only_this_machine && has_link(LinkLayer::Roce) {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::UNSPECIFIED.into()
            } else {
                Ipv6Addr::UNSPECIFIED.into()
            });
        }
        // An iWARP driver may give an IPv6 wildcard no IPv4 caller, so each version gets an id.
        let is_split = address.ip() == Ipv6Addr::UNSPECIFIED && has_link(LinkLayer::Iwarp);
        let listen = |address| listen(settings, address, !is_split, signal);
        let first = if is_split { (Ipv4Addr::UNSPECIFIED, address.port()).into() } else { address };
        let mut listener = Self { ids: vec![listen(first)?], only_this_machine };
        if is_split {
            address.set_port(listener.port()?);
            match listen(address) {
                Err(cause) if cause.kind() == ErrorKind::Unreachable => log::debug!("without IPv6: {cause}"),
                second => listener.ids.push(second?),
            }
        }
        Ok(listener)
    }

    pub fn port(&self) -> Result<u16> {
        let local = self.ids[0].route().local;
        local.map(|local| local.port()).ok_or_else(|| error!(Internal, "rdma_cm bound no address"))
    }

    pub fn next(&mut self) -> Result<Option<CmRequest>> {
        // In turn, so that the callers of one version cannot keep the other's waiting.
        self.ids.rotate_left(1);
        while let Some((event, request)) = self.ids.iter().find_map(cm::Id::next_event) {
            ensure!(
                event.kind != RDMA_CM_EVENT_DEVICE_REMOVAL,
                NoDevice,
                "the listener's device was removed"
            );
            if let Some(id) = request {
                return Ok(Some(CmRequest {
                    id,
                    params: event.params,
                    only_this_machine: self.only_this_machine,
                }));
            }
        }
        Ok(None)
    }
}

fn listen(
    settings: &Settings,
    address: SocketAddr,
    dual_stack: bool,
    signal: &Arc<Signal>,
) -> Result<cm::Id> {
    const BACKLOG: u16 = 1024;
    let id = cm::Id::new(settings.selector.provider, signal, |channel| {
        if settings.xrc {
            return CmId::new_xrc(channel, Some(address), None);
        }
        let id = CmId::new(channel)?;
        id.set(CmOption::DualStack(dual_stack))?;
        id.bind(address).map(|()| id)
    });
    let id = id.map_err(|cause| match cause.kind() {
        ErrorKind::Unreachable => {
            error!(Unreachable, "no RDMA device has the address {} ({cause})", address.ip())
        }
        _ => cause,
    })?;
    set_traffic_class(&id, settings)?;
    id.listen(BACKLOG)?;
    Ok(id)
}

/// A connect request, until it is answered.
pub struct CmRequest {
    pub id: cm::Id,
    params: CmParams,
    only_this_machine: bool,
}

impl CmRequest {
    pub fn peer(&self) -> Option<SocketAddr> {
        ends(&self.id).address
    }

    /// The port to answer on and the caller's offer, or why it must be refused.
    pub fn read(&self, settings: &Settings) -> Result<(Port, Offer)> {
        let route = self.id.route();
        ensure!(self.id.next_event().is_none(), Refused, "the caller has given up");
        let port = settings.selector.admit(&route)?;
        ensure!(
            !self.only_this_machine || self.is_from_this_machine(&port, &route)?,
            Refused,
            "it serves only its own machine"
        );
        Ok((port, Offer::decode(settings, Step::Connect, &self.params.private_data)?))
    }

    /// Goes by where the packets will really go. But on iWARP, IP addresses are only the caller's
    /// word, and on RoCE so are the route's GIDs, which the kernel makes of them.
    fn is_from_this_machine(&self, port: &Port, route: &CmRoute) -> Result<bool> {
        Ok(match port.link {
            LinkLayer::InfiniBand => route.peer_gid == route.local_gid,
            LinkLayer::Roce => destination_gid(&Path::from_cm(&self.id)?.route) == route.local_gid,
            LinkLayer::Iwarp => route.peer.zip(route.local).is_some_and(|(peer, local)| {
                peer.ip() == local.ip() || peer.ip().to_canonical().is_loopback()
            }),
        })
    }

    /// Readies the queue pair and answers. After a failure the caller can still be refused.
    pub fn answer(&self, endpoint: &mut Endpoint, own: &Offer, theirs: &Offer) -> Result<Ends> {
        self.id.attach(&endpoint.alerts.signal);
        prepare(endpoint, &self.id)?;
        let path = connect(endpoint, &self.id, &self.params, theirs)?;
        let params =
            params(endpoint, own.encode(&endpoint.settings, Step::Accept), (path.reads_in, path.reads_out));
        self.id.accept(&params).map_err(answer_failed)?;
        Ok(ends(&self.id))
    }

    pub fn reject(self, private_data: &[u8]) -> Result<()> {
        self.id.reject(private_data).during("rejecting")
    }
}
