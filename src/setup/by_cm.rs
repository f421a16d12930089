//! Setup through rdma_cm, which finds the device and the path from IP addresses.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use rdma_sys::ibv_qp_state;
use rdma_sys::rdma_cm_event_type::*;

use super::dialer::{Call, Progress};
use super::offer::{Offer, Step, decode_refusal};
use super::own_end::{connector_endpoint, own_offer};
use crate::address::canonical;
use crate::cm;
use crate::conn::{Connected, Ends, Link};
use crate::device::{GidChoice, LinkLayer, Port};
use crate::error::{During, Error, ErrorKind, Result, bail, error};
use crate::options::Settings;
use crate::qp::{Endpoint, Path, QpState};
use crate::verbs::{CmEvent, CmId, CmOption, CmParams};
use crate::wait::Signal;

const RESOLVE_LIMIT: Duration = Duration::from_secs(2);

/// InfiniBand's reasons for a rejection. iWARP gives a negative errno instead.
const NO_RESOURCES: i32 = 3;
const NO_SUCH_SERVICE: i32 = 8;
const REJECTED_BY_PROGRAM: i32 = 28;
const WRONG_VERSION: i32 = 31;

/// On RoCE rdma_cm does not connect to a loopback address, so this machine's own go first.
pub fn with_loopback_replaced(
    settings: &Settings,
    ports: &[Port],
    addresses: Vec<SocketAddr>,
) -> Result<Vec<SocketAddr>> {
    let is_loopback = |address: &SocketAddr| cm::is_plain_loopback(settings.selector.provider, address.ip());
    let Some(loopback) = addresses.iter().copied().find(is_loopback) else {
        return Ok(addresses);
    };
    let own = ports.iter().map(Port::addresses).collect::<Result<Vec<_>>>()?.concat();
    if own.is_empty() {
        return Ok(addresses);
    }
    let others = addresses.iter().copied().filter(|address| !is_loopback(address));
    Ok(own.into_iter().map(|ip| SocketAddr::new(ip, loopback.port())).chain(others).collect())
}

/// Moves a new queue pair to INIT, in the partition that rdma_cm has chosen.
pub(super) fn prepare(endpoint: &mut Endpoint, id: &CmId) -> Result<()> {
    let attributes =
        id.qp_attributes(ibv_qp_state::IBV_QPS_INIT).during("asking rdma_cm for the partition")?;
    endpoint.machine.pkey_index = attributes.pkey_index;
    endpoint.enter(QpState::Init)
}

pub(super) fn params(
    endpoint: &Endpoint,
    private_data: Vec<u8>,
    (reads_in, reads_out): (u8, u8),
) -> CmParams {
    let srq = endpoint.shared_queue().is_some();
    CmParams { private_data, reads_in, reads_out, qp_number: endpoint.machine.qp.number, srq }
}

/// Walks to RTS with the read depths that both ends have, and on the framed wire the smaller MTU.
pub(super) fn connect(endpoint: &mut Endpoint, id: &CmId, peer: &CmParams, offer: &Offer) -> Result<Path> {
    let port = &endpoint.machine.port;
    let mut path = Path::from_cm(id)?;
    let (reads_in, reads_out) = port.device.read_depths();
    // iWARP's drivers disagree on which of the two is which, and have set the queue pair's already.
    let served =
        if port.link == LinkLayer::Iwarp { peer.reads_out.max(peer.reads_in) } else { peer.reads_out };
    (path.reads_in, path.reads_out) = (reads_in.min(peer.reads_in), reads_out.min(served));
    if endpoint.settings.xrc && endpoint.settings.traffic_class != 0 {
        // An XRC id has resolved its route before it can be given an option.
        path.route.grh.traffic_class = endpoint.settings.traffic_class;
    }
    if port.link == LinkLayer::Iwarp {
        // rdma_cm gives none there, as TCP sizes the packets.
        path.mtu = port.mtu;
    } else if !endpoint.settings.plain {
        path.mtu = path.mtu.min(port.mtu).min(endpoint.settings.mtu).min(offer.mtu);
    }
    endpoint.connect(path).map(|()| path)
}

/// An id whose peer has left is in a state that takes no answer.
pub(super) fn answer_failed(cause: std::io::Error) -> Error {
    match Error::from(cause) {
        cause if cause.kind() == ErrorKind::Invalid => error!(Refused, "the peer hung up during the setup"),
        cause => cause.during("answering the peer"),
    }
}

pub(super) fn ends(id: &CmId) -> Ends {
    let route = id.route();
    Ends { address: route.peer.map(canonical), gid: route.peer_gid, own_gid: route.local_gid }
}

/// The connector's side.
pub struct CmCall {
    // Before the id, as a queue pair must not outlive its connection's identity.
    endpoint: Option<Endpoint>,
    id: Option<cm::Id>,
    settings: Arc<Settings>,
    signal: Arc<Signal>,
    peer: SocketAddr,
}

impl Drop for CmCall {
    /// On iWARP, destroying an id whose request is unanswered blocks until the driver gives up.
    fn drop(&mut self) {
        if let Some(endpoint) =
            self.endpoint.take_if(|endpoint| endpoint.machine.port.link == LinkLayer::Iwarp)
            && let Some(id) = self.id.take()
        {
            endpoint.machine.qp.halt();
            id.drop_when_answered(endpoint);
        }
    }
}

impl CmCall {
    pub fn start(settings: &Arc<Settings>, signal: &Arc<Signal>, peer: SocketAddr) -> Result<Self> {
        let local = source_on_named_device(settings, peer.ip())?.map(|ip| SocketAddr::new(ip, 0));
        let id = cm::Id::new(settings.selector.provider, signal, |channel| {
            if settings.xrc {
                return CmId::new_xrc(channel, local, Some(peer));
            }
            CmId::new(channel)
        });
        let mut call =
            Self { endpoint: None, id: None, settings: settings.clone(), signal: signal.clone(), peer };
        let id = id.map_err(|cause| call.unreachable(cause))?;
        if settings.xrc {
            call.request(&id)?;
        } else {
            set_traffic_class(&id, settings)?;
            id.resolve_address(local, peer, RESOLVE_LIMIT).map_err(|cause| call.unreachable(cause.into()))?;
        }
        call.id = Some(id);
        Ok(call)
    }

    fn unreachable(&self, cause: Error) -> Error {
        if matches!(cause.kind(), ErrorKind::NoMemory | ErrorKind::NoDevice | ErrorKind::Access) {
            return cause;
        }
        let reach = self.settings.selector.provider.limit_of_reach();
        let remedy = reach.unwrap_or("use an address on the RDMA network, or TCP setup");
        match self.other_route() {
            Some(other_route) => error!(Unreachable, "{cause}; {other_route}"),
            None => error!(Unreachable, "no RDMA device reaches {} ({cause}); {remedy}", self.peer.ip()),
        }
    }

    /// Says so if the call is tied to one device, and the routing table picks another.
    fn other_route(&self) -> Option<String> {
        let selector = &self.settings.selector;
        let route = selector.is_named().then(|| cm::route_towards(selector.provider, self.peer.ip()))??;
        selector.admit(&route).err().map(|cause| cause.to_string())
    }

    /// With the route known, creates the queue pair and asks the listener.
    fn request(&mut self, id: &CmId) -> Result<()> {
        let settings = &self.settings;
        let mut endpoint = connector_endpoint(settings, settings.selector.admit(&id.route())?, &self.signal)?;
        prepare(&mut endpoint, id)?;
        let private_data = own_offer(&endpoint, &settings.private_data)?.encode(settings, Step::Connect);
        let depths = endpoint.machine.port.device.read_depths();
        id.connect(&params(&endpoint, private_data, depths)).during("sending the connect request")?;
        self.endpoint = Some(endpoint);
        Ok(())
    }

    fn finish(&mut self, id: cm::Id, reply: &CmEvent) -> Result<Connected> {
        let mut endpoint =
            self.endpoint.take().ok_or_else(|| error!(Internal, "a reply came before the request"))?;
        let offer = Offer::decode(&self.settings, Step::Accept, &reply.params.private_data)?;
        connect(&mut endpoint, &id, &reply.params, &offer)?;
        // iWARP is established without being told.
        if reply.kind == RDMA_CM_EVENT_CONNECT_RESPONSE {
            id.establish().map_err(answer_failed)?;
        }
        let peer = offer.into_peer(ends(&id), false);
        Ok(Connected { endpoint, link: Link::Cm(id), peer })
    }
}

impl Call<Connected> for CmCall {
    fn advance(&mut self) -> Result<Progress<Connected>> {
        let id = self.id.take().ok_or_else(|| error!(Internal, "a finished call was advanced"))?;
        while let Some((event, _)) = id.next_event() {
            match (event.kind, event.status) {
                (RDMA_CM_EVENT_ADDR_RESOLVED, _) => {
                    id.resolve_route(RESOLVE_LIMIT).map_err(|cause| self.unreachable(cause.into()))?;
                }
                (RDMA_CM_EVENT_ROUTE_RESOLVED, _) => match self.request(&id) {
                    // Soft-iWARP makes its TCP connection within the call.
                    Err(cause) if cause.kind() == ErrorKind::Refused => return Ok(Progress::NobodyListens),
                    sent => sent?,
                },
                (RDMA_CM_EVENT_CONNECT_RESPONSE | RDMA_CM_EVENT_ESTABLISHED, _) => {
                    return self.finish(id, &event).map(Progress::Done);
                }
                (RDMA_CM_EVENT_ADDR_CHANGE, _) => {}
                (RDMA_CM_EVENT_REJECTED, status) => {
                    return rejection(status, &event.params.private_data)
                        .map_or(Ok(Progress::NobodyListens), Err);
                }
                (RDMA_CM_EVENT_DEVICE_REMOVAL, _) => bail!(NoDevice, "the device was removed"),
                (_, status) => {
                    return Err(
                        self.unreachable(std::io::Error::from_raw_os_error(status.saturating_abs()).into())
                    );
                }
            }
        }
        self.id = Some(id);
        Ok(Progress::AwaitingReply)
    }

    fn explain_silence(&self) -> String {
        let Some(Endpoint { machine, .. }) = &self.endpoint else {
            return "rdma_cm is still resolving the route".to_owned();
        };
        let doubt = "it may not have arrived, or the listener may not be accepting";
        format!("the request left by {}; {}", machine.port, self.other_route().as_deref().unwrap_or(doubt))
    }
}

/// The error for a rejection, or none if it means that nothing listens.
fn rejection(status: i32, private_data: &[u8]) -> Option<Error> {
    let is = |reason, errno: i32| status == reason || status == -errno;
    Some(if status == REJECTED_BY_PROGRAM || private_data.iter().any(|&byte| byte != 0) {
        decode_refusal(private_data)
    } else if is(NO_RESOURCES, libc::EMFILE) {
        error!(
            Refused,
            "the listener is out of descriptors or other resources; raise its `ulimit -n`, or try later"
        )
    } else if is(WRONG_VERSION, libc::EPROTO) {
        error!(Protocol, "the listener's device speaks another version; use one release on both ends")
    } else if status == NO_SUCH_SERVICE || status < 0 {
        return None;
    } else {
        error!(Refused, "the peer's connection manager refused, with reason {status}")
    })
}

/// rdma_cm picks the device by route, unless a source address pins it.
fn source_on_named_device(settings: &Settings, peer: IpAddr) -> Result<Option<IpAddr>> {
    if !settings.selector.is_named() {
        return Ok(None);
    }
    let port = settings.selector.port_towards(Some(peer))?;
    let source = port.choose_gid(GidChoice::Automatic, Some(peer)).ok().map(|gid| gid.address.to_canonical());
    let addresses = port.addresses()?;
    Ok(source.filter(|source| addresses.contains(source) && source.is_ipv4() == peer.is_ipv4()))
}

pub(super) fn set_traffic_class(id: &CmId, settings: &Settings) -> Result<()> {
    if settings.traffic_class == 0 {
        return Ok(());
    }
    id.set(CmOption::TrafficClass(settings.traffic_class)).during("setting the traffic class")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_each_reason_for_a_rejection() {
        for (statuses, kind, words) in [
            ([3, -libc::EMFILE], ErrorKind::Refused, "out of descriptors"),
            ([31, -libc::EPROTO], ErrorKind::Protocol, "another version"),
        ] {
            for cause in statuses.map(|status| rejection(status, &[0; 148]).unwrap()) {
                assert!(cause.kind() == kind && cause.to_string().contains(words), "{cause}");
            }
        }
        assert!(rejection(8, &[]).is_none() && rejection(-libc::ECONNREFUSED, &[]).is_none());
        assert!(rejection(-libc::ECONNREFUSED, b"full").unwrap().to_string().contains("full"));
    }
}
