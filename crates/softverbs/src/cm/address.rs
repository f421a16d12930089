//! Addresses and ports: binding, listening and resolving.
//!
//! A port is a name on the fabric, one for each port space and IP version. No packet is ever sent to an IP
//! address: it only has to be this machine's.

use std::ffi::c_int;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use rdma_sys::rdma_cm_event_type::*;
use rdma_sys::*;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::id::State;
use super::manager::Cm;
use crate::device::{device_at, gid_to_raw};
use crate::error::{Error, Result, ensure, error};
use crate::ffi::{Owned, zeroed};
use crate::numbers::from_random_start;
use crate::report::explain;
use crate::sockaddr::to_storage;
use crate::verbs::table::Id;

const EPHEMERAL_PORTS: Range<u32> = 32768..61000;
const FULL_PKEY: u16 = 0xffff;

pub fn port_name(port_space: u32, ip: IpAddr, port: u16) -> String {
    format!("{port_space:x}/{}/{port}", if ip.to_canonical().is_ipv4() { 4 } else { 6 })
}

/// Whether an address is this machine's, which the kernel tells by letting a socket be bound to it.
fn is_local(mut address: SocketAddr) -> Result<bool> {
    let ip = address.ip().to_canonical();
    if ip.is_loopback() || ip.is_unspecified() || device_at(ip).is_some() {
        return Ok(true);
    }
    address.set_port(0);
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let probe = rustix::net::socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    Ok(!ip.is_multicast() && ip != Ipv4Addr::BROADCAST && rustix::net::bind(probe, &address).is_ok())
}

/// Shows the program an id's addresses.
pub fn publish_addresses(cm: &mut Cm, id: Id) {
    let id = &mut cm.ids[id];
    let shown = &mut id.raw.route.addr;
    shown.src_addr_union.src_storage = id.local.map_or(zeroed(), to_storage);
    shown.dst_addr_union.dst_storage = id.remote.map_or(zeroed(), to_storage);
    if let Some(device) = id.device.map(|device| &cm.verbs.devices[usize::from(device)]) {
        let (sgid, dgid) =
            (gid_to_raw(device.cm_gid_of(device.number)), gid_to_raw(device.cm_gid_of(id.theirs.device)));
        shown.addr.ibaddr = rdma_ib_addr { sgid, dgid, pkey: FULL_PKEY };
    }
}

/// Shows the program the path record of an id that has a device.
pub fn publish_path(cm: &mut Cm, id: Id) {
    const EXACTLY: u8 = 2;
    publish_addresses(cm, id);
    let id = &mut cm.ids[id];
    let device = &cm.verbs.devices[usize::from(id.device.unwrap_or(0))];
    if device.is_iwarp() {
        return;
    }
    let address = device.path_to(id.theirs.device);
    let path = id.path.insert(Owned::new(ibv_sa_path_rec {
        dgid: address.grh.dgid,
        sgid: gid_to_raw(device.cm_gid_of(device.number)),
        dlid: address.dlid.to_be(),
        slid: device.lid().to_be(),
        hop_limit: address.is_global * address.grh.hop_limit,
        traffic_class: id.options.tos,
        reversible: 1,
        numb_path: 1,
        pkey: FULL_PKEY,
        mtu_selector: EXACTLY,
        mtu: device.mtu() as u8,
        ..zeroed()
    }));
    (id.raw.route.path_rec, id.raw.route.num_paths) = (path.as_ptr(), 1);
}

/// Takes a port for an id. False if it is in use.
fn claim_port(cm: &mut Cm, id: Id, address: SocketAddr) -> Result<bool> {
    // Some iWARP drivers listen in one family, whatever the option says.
    let one_family = cm.ids[id].options.one_family || cm.device_of_id(id).is_iwarp();
    let both_families = address.ip() == Ipv6Addr::UNSPECIFIED && !one_family;
    for ip in [address.ip()].into_iter().chain(both_families.then_some(Ipv4Addr::UNSPECIFIED.into())) {
        let name = port_name(cm.ids[id].raw.ps, ip, address.port());
        let Some(claim) = cm.verbs.host.node.fabric.claim(&name).inspect_err(|_| cm.release_ports(id))?
        else {
            cm.release_ports(id);
            return Ok(false);
        };
        cm.ids[id].ports.push((name, claim));
    }
    Ok(true)
}

/// Takes the port of an address, or any free one for port 0, and gives the address as it then is.
fn claim_address(cm: &mut Cm, id: Id, mut address: SocketAddr) -> Result<SocketAddr> {
    if address.port() != 0 {
        ensure!(
            claim_port(cm, id, address)?,
            EADDRINUSE,
            "another id on this fabric has port {}",
            address.port()
        );
        return Ok(address);
    }
    for port in from_random_start(EPHEMERAL_PORTS) {
        address.set_port(port as u16);
        if claim_port(cm, id, address)? {
            return Ok(address);
        }
    }
    Err(error!(EADDRNOTAVAIL, "every ephemeral port is in use"))
}

/// Binds an id to a local address, and to its device unless it is a wildcard or plain loopback.
fn bind(cm: &mut Cm, id: Id, mut address: SocketAddr, claim: bool) -> Result {
    let ip = address.ip().to_canonical();
    cm.ids[id].expect(&[State::Idle], "needs an id that is not bound")?;
    ensure!(is_local(address)?, EADDRNOTAVAIL, "{ip} is not an address of this machine");
    if device_at(ip).is_some() || !(ip.is_unspecified() || ip.is_loopback()) {
        let device =
            cm.device_for(ip).ok_or_else(|| error!(ENODEV, "no device that is up has the address {ip}"))?;
        cm.attach(id, device)?;
    }
    // Ids that may share a port need it for themselves only once they listen.
    if claim && (address.port() == 0 || !cm.ids[id].options.reuse_address) {
        address = claim_address(cm, id, address)?;
    }
    (cm.ids[id].local, cm.ids[id].state) = (Some(address), State::Bound);
    publish_addresses(cm, id);
    Ok(())
}

pub fn bind_address(cm: &mut Cm, id: *mut rdma_cm_id, address: SocketAddr) -> Result {
    bind(cm, cm.ids.id(id)?, address, true)
}

pub fn listen(cm: &mut Cm, id: *mut rdma_cm_id, _backlog: c_int) -> Result {
    let id = cm.ids.id(id)?;
    if cm.ids[id].state == State::Idle {
        bind(cm, id, (Ipv4Addr::UNSPECIFIED, 0).into(), true)?;
    }
    cm.ids[id].expect(&[State::Bound], "needs an id that is only bound")?;
    if let (true, Some(address)) = (cm.ids[id].ports.is_empty(), cm.ids[id].local) {
        claim_address(cm, id, address)?;
    }
    for (name, claim) in &cm.ids[id].ports {
        cm.verbs.host.node.fabric.listen(claim)?;
        cm.listeners.insert(name.clone(), id);
    }
    cm.ids[id].state = State::Listening;
    Ok(())
}

pub fn resolve_address(
    cm: &mut Cm,
    id: *mut rdma_cm_id,
    source: Option<SocketAddr>,
    mut to: SocketAddr,
    _timeout: c_int,
) -> Result {
    let id = cm.ids.id(id)?;
    cm.ids[id].expect(&[State::Idle, State::Bound], "needs an id that is at most bound")?;
    if let (State::Idle, Some(source)) = (cm.ids[id].state, source) {
        bind(cm, id, source, source.port() != 0)?;
    }
    if to.ip().is_unspecified() {
        to.set_ip(if to.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let bound = cm.ids[id].local;
    ensure!(
        bound.is_none_or(|from| from.is_ipv4() == to.is_ipv4()),
        EINVAL,
        "the source and {to} are of different IP versions"
    );
    let device = match device_towards(cm, id, to) {
        Ok(device) => device,
        Err(error) => {
            explain!("RDMA_CM_EVENT_ADDR_ERROR: {}", error.why());
            cm.report(id, cm.ids[id].state, RDMA_CM_EVENT_ADDR_ERROR, -error.errno(), None);
            return Ok(());
        }
    };
    cm.attach(id, device)?;
    let mut from = bound.filter(|from| !from.ip().is_unspecified()).unwrap_or(to);
    from.set_port(bound.map(|from| from.port()).filter(|&port| port != 0).unwrap_or_else(|| {
        cm.next_port = cm.next_port.wrapping_add(1);
        (EPHEMERAL_PORTS.start + cm.next_port % EPHEMERAL_PORTS.len() as u32) as u16
    }));
    let resolved = &mut cm.ids[id];
    (resolved.local, resolved.remote) = (Some(from), Some(to));
    resolved.theirs.device = device_at(to.ip()).unwrap_or(device);
    publish_addresses(cm, id);
    cm.report(id, State::AddressResolved, RDMA_CM_EVENT_ADDR_RESOLVED, 0, None);
    Ok(())
}

fn device_towards(cm: &Cm, id: Id, to: SocketAddr) -> Result<u8, Error> {
    ensure!(
        is_local(to)?,
        EHOSTUNREACH,
        "{} is not this machine, and the embedded device reaches no other",
        to.ip()
    );
    let any = || cm.device_for(Ipv4Addr::LOCALHOST.into());
    let device = cm.ids[id].device.or_else(|| cm.device_for(to.ip())).or_else(any);
    device.ok_or_else(|| error!(ENODEV, "every port is down"))
}

pub fn resolve_route(cm: &mut Cm, id: *mut rdma_cm_id, _timeout: c_int) -> Result {
    let id = cm.ids.id(id)?;
    cm.ids[id].expect(&[State::AddressResolved], "must follow rdma_resolve_addr")?;
    publish_path(cm, id);
    cm.report(id, State::RouteResolved, RDMA_CM_EVENT_ROUTE_RESOLVED, 0, None);
    Ok(())
}
