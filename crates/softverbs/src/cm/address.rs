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

use super::State;
use crate::abi::sockaddr::to_storage;
use crate::device::{PORT, device_at, gid_to_raw};
use crate::engine::Engine;
use crate::error::{Error, Result, ensure, error};
use crate::fabric::from_random_start;
use crate::report::explain;
use crate::verbs::owned::{Owned, zeroed};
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

impl Engine {
    /// The device that has an address, or for one of the machine's own, the first that is up.
    pub(super) fn device_for(&self, ip: IpAddr) -> Option<u8> {
        let mut up = self.nic.devices.iter().filter(|device| !device.down).map(|device| device.number);
        up.find(|&device| device_at(ip).is_none_or(|owner| owner == device))
    }

    pub(super) fn attach(&mut self, id: Id, device: u8) -> Result {
        let shared = self.shared(device)?;
        let id = &mut self.cm.ids[id];
        id.device = Some(device);
        (id.raw.verbs, id.raw.pd, id.raw.port_num) = (shared.context, shared.pd, PORT);
        Ok(())
    }

    /// Shows the program an id's addresses.
    pub(super) fn publish_addresses(&mut self, id: Id) {
        let id = &mut self.cm.ids[id];
        let shown = &mut id.raw.route.addr;
        shown.src_addr_union.src_storage = id.local.map_or(zeroed(), to_storage);
        shown.dst_addr_union.dst_storage = id.remote.map_or(zeroed(), to_storage);
        if let Some(device) = id.device.map(|device| &self.nic.devices[usize::from(device)]) {
            let (sgid, dgid) =
                (gid_to_raw(device.cm_gid_of(device.number)), gid_to_raw(device.cm_gid_of(id.theirs.device)));
            shown.addr.ibaddr = rdma_ib_addr { sgid, dgid, pkey: FULL_PKEY };
        }
    }

    /// Shows the program the path record of an id that has a device.
    pub(super) fn publish_path(&mut self, id: Id) {
        const EXACTLY: u8 = 2;
        self.publish_addresses(id);
        let id = &mut self.cm.ids[id];
        let device = &self.nic.devices[usize::from(id.device.unwrap_or(0))];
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
    fn claim_port(&mut self, id: Id, address: SocketAddr) -> Result<bool> {
        // Some iWARP drivers listen in one family, whatever the option says.
        let one_family = self.cm.ids[id].options.one_family || self.device_of_id(id).is_iwarp();
        let both_families = address.ip() == Ipv6Addr::UNSPECIFIED && !one_family;
        for ip in [address.ip()].into_iter().chain(both_families.then_some(Ipv4Addr::UNSPECIFIED.into())) {
            let name = port_name(self.cm.ids[id].raw.ps, ip, address.port());
            let Some(claim) = self.nic.fabric.claim(&name).inspect_err(|_| self.release_ports(id))? else {
                self.release_ports(id);
                return Ok(false);
            };
            self.cm.ids[id].ports.push((name, claim));
        }
        Ok(true)
    }

    /// Takes the port of an address, or any free one for port 0, and gives the address as it then is.
    fn claim_address(&mut self, id: Id, mut address: SocketAddr) -> Result<SocketAddr> {
        if address.port() != 0 {
            ensure!(
                self.claim_port(id, address)?,
                EADDRINUSE,
                "another id on this fabric has port {}",
                address.port()
            );
            return Ok(address);
        }
        for port in from_random_start(EPHEMERAL_PORTS) {
            address.set_port(port as u16);
            if self.claim_port(id, address)? {
                return Ok(address);
            }
        }
        Err(error!(EADDRNOTAVAIL, "every ephemeral port is in use"))
    }

    pub(super) fn release_ports(&mut self, id: Id) {
        for (name, claim) in std::mem::take(&mut self.cm.ids[id].ports) {
            self.cm.listeners.remove(&name);
            self.nic.fabric.release(claim);
        }
    }

    /// Binds an id to a local address, and to its device unless it is a wildcard or plain loopback.
    fn bind(&mut self, id: Id, mut address: SocketAddr, claim: bool) -> Result {
        let ip = address.ip().to_canonical();
        self.cm.ids[id].expect(&[State::Idle], "needs an id that is not bound")?;
        ensure!(is_local(address)?, EADDRNOTAVAIL, "{ip} is not an address of this machine");
        if device_at(ip).is_some() || !(ip.is_unspecified() || ip.is_loopback()) {
            let device = self
                .device_for(ip)
                .ok_or_else(|| error!(ENODEV, "no device that is up has the address {ip}"))?;
            self.attach(id, device)?;
        }
        // Ids that may share a port need it for themselves only once they listen.
        if claim && (address.port() == 0 || !self.cm.ids[id].options.reuse_address) {
            address = self.claim_address(id, address)?;
        }
        (self.cm.ids[id].local, self.cm.ids[id].state) = (Some(address), State::Bound);
        self.publish_addresses(id);
        Ok(())
    }

    pub fn bind_address(&mut self, id: *mut rdma_cm_id, address: SocketAddr) -> Result {
        self.bind(self.cm.ids.id(id)?, address, true)
    }

    pub fn listen(&mut self, id: *mut rdma_cm_id, _backlog: c_int) -> Result {
        let id = self.cm.ids.id(id)?;
        if self.cm.ids[id].state == State::Idle {
            self.bind(id, (Ipv4Addr::UNSPECIFIED, 0).into(), true)?;
        }
        self.cm.ids[id].expect(&[State::Bound], "needs an id that is only bound")?;
        if let (true, Some(address)) = (self.cm.ids[id].ports.is_empty(), self.cm.ids[id].local) {
            self.claim_address(id, address)?;
        }
        for (name, claim) in &self.cm.ids[id].ports {
            self.nic.fabric.listen(claim)?;
            self.cm.listeners.insert(name.clone(), id);
        }
        self.cm.ids[id].state = State::Listening;
        Ok(())
    }

    pub fn resolve_address(
        &mut self,
        id: *mut rdma_cm_id,
        source: Option<SocketAddr>,
        mut to: SocketAddr,
        _timeout: c_int,
    ) -> Result {
        let id = self.cm.ids.id(id)?;
        self.cm.ids[id].expect(&[State::Idle, State::Bound], "needs an id that is at most bound")?;
        if let (State::Idle, Some(source)) = (self.cm.ids[id].state, source) {
            self.bind(id, source, source.port() != 0)?;
        }
        if to.ip().is_unspecified() {
            to.set_ip(if to.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let bound = self.cm.ids[id].local;
        ensure!(
            bound.is_none_or(|from| from.is_ipv4() == to.is_ipv4()),
            EINVAL,
            "the source and {to} are of different IP versions"
        );
        let device = match self.device_towards(id, to) {
            Ok(device) => device,
            Err(error) => {
                explain!("RDMA_CM_EVENT_ADDR_ERROR: {}", error.why());
                self.cm.report(id, self.cm.ids[id].state, RDMA_CM_EVENT_ADDR_ERROR, -error.errno(), None);
                return Ok(());
            }
        };
        self.attach(id, device)?;
        let mut from = bound.filter(|from| !from.ip().is_unspecified()).unwrap_or(to);
        from.set_port(bound.map(|from| from.port()).filter(|&port| port != 0).unwrap_or_else(|| {
            self.cm.next_port = self.cm.next_port.wrapping_add(1);
            (EPHEMERAL_PORTS.start + self.cm.next_port % EPHEMERAL_PORTS.len() as u32) as u16
        }));
        let resolved = &mut self.cm.ids[id];
        (resolved.local, resolved.remote) = (Some(from), Some(to));
        resolved.theirs.device = device_at(to.ip()).unwrap_or(device);
        self.publish_addresses(id);
        self.cm.report(id, State::AddressResolved, RDMA_CM_EVENT_ADDR_RESOLVED, 0, None);
        Ok(())
    }

    fn device_towards(&self, id: Id, to: SocketAddr) -> Result<u8, Error> {
        ensure!(
            is_local(to)?,
            EHOSTUNREACH,
            "{} is not this machine, and the embedded device reaches no other",
            to.ip()
        );
        let any = || self.device_for(Ipv4Addr::LOCALHOST.into());
        let device = self.cm.ids[id].device.or_else(|| self.device_for(to.ip())).or_else(any);
        device.ok_or_else(|| error!(ENODEV, "every port is down"))
    }

    pub fn resolve_route(&mut self, id: *mut rdma_cm_id, _timeout: c_int) -> Result {
        let id = self.cm.ids.id(id)?;
        self.cm.ids[id].expect(&[State::AddressResolved], "must follow rdma_resolve_addr")?;
        self.publish_path(id);
        self.cm.report(id, State::RouteResolved, RDMA_CM_EVENT_ROUTE_RESOLVED, 0, None);
        Ok(())
    }
}
