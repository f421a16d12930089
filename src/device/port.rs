//! A port as it is now, and the choice of its GID, partition key and MTU.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use rdma_sys::*;

use super::{Device, Gid, GidKind, LinkLayer};
use crate::address::source_towards;
use crate::error::{During, Result, bail, ensure, error};
use crate::verbs::CmRoute;

/// A snapshot of a port. Its tables are read at each use, as their entries move.
#[derive(Clone)]
pub struct Port {
    pub device: Arc<Device>,
    pub number: u8,
    pub link: LinkLayer,
    pub lid: u16,
    pub mtu: Mtu,
    pub max_request: u32,
    /// Whether every address needs a global route header.
    pub needs_grh: bool,
    state: ibv_port_state::Type,
    pkey_slots: u16,
}

impl Port {
    pub fn query(device: &Arc<Device>, number: u8) -> Result<Self> {
        const LINK_LAYER_ETHERNET: u8 = 2;
        const GRH_REQUIRED: u8 = 1;
        let port = device.context.query_port(number).during(format_args!("querying port {number}"))?;
        let link = match port.link_layer {
            _ if device.context.is_iwarp() => LinkLayer::Iwarp,
            LINK_LAYER_ETHERNET => LinkLayer::Roce,
            _ => LinkLayer::InfiniBand,
        };
        Ok(Self {
            device: device.clone(),
            number,
            link,
            lid: port.lid,
            mtu: Mtu::from_code(port.active_mtu),
            // Some drivers leave it zero. Lengths are 32-bit, and the top bit means other things to some.
            max_request: if port.max_msg_sz == 0 { 1 << 30 } else { port.max_msg_sz.min(1 << 30) },
            needs_grh: link == LinkLayer::Roce || port.flags & GRH_REQUIRED != 0,
            state: port.state,
            pkey_slots: port.pkey_tbl_len,
        })
    }

    pub fn check_active(&self) -> Result<()> {
        use ibv_port_state::*;
        match self.state {
            IBV_PORT_ACTIVE | IBV_PORT_ACTIVE_DEFER => Ok(()),
            IBV_PORT_INIT | IBV_PORT_ARMED => {
                bail!(NoDevice, "the port is not configured; start a subnet manager")
            }
            _ => bail!(NoDevice, "the port is down; check its cable, and that its network interface is up"),
        }
    }

    pub fn is_on(&self, route: &CmRoute) -> bool {
        route.device.as_ref() == Some(&self.device.name) && route.port == self.number
    }

    /// What to check when a setup has worked and yet no RDMA traffic passes.
    pub fn path_remedy(&self) -> &'static str {
        self.device.context.provider.limit_of_reach().unwrap_or(match self.link {
            LinkLayer::Roce => "check that both ends are on one RoCE network, which passes UDP port 4791",
            LinkLayer::InfiniBand => "check that both ends are on one InfiniBand fabric, in one partition",
            LinkLayer::Iwarp => "check that both ends are on one iWARP network",
        })
    }

    pub fn gids(&self) -> Result<Vec<Gid>> {
        let context = &self.device.context;
        let slots = (1..=self.device.limits.phys_port_cnt)
            .map(|port| Ok(context.query_port(port)?.gid_tbl_len as usize));
        let table = slots.sum::<std::io::Result<_>>().and_then(|slots| context.query_gids(slots));
        let ours =
            table.during("reading the GID table")?.into_iter().filter(|entry| entry.port == self.number);
        let gids = ours.map(|entry| Gid {
            index: entry.index,
            address: entry.gid.into(),
            kind: match entry.kind {
                IBV_GID_TYPE_ROCE_V1 => GidKind::RoceV1,
                IBV_GID_TYPE_ROCE_V2 => GidKind::RoceV2,
                _ => GidKind::InfiniBand,
            },
        });
        Ok(gids.collect())
    }

    /// The source GID for traffic to `peer`, which is a GID or an IP address.
    pub fn choose_gid(&self, choice: GidChoice, peer: Option<IpAddr>) -> Result<Gid> {
        self.gid_and_reason(choice, peer).map(|(gid, _)| gid)
    }

    /// The source GID for traffic to `peer`, and why it is that one.
    pub fn gid_and_reason(&self, choice: GidChoice, peer: Option<IpAddr>) -> Result<(Gid, &'static str)> {
        let peer =
            peer.filter(|peer| self.link == LinkLayer::Roce && !peer.is_loopback() && !peer.is_unspecified());
        let gids = self.gids()?;
        best_gid(&gids, choice, peer, peer.and_then(source_towards)).ok_or_else(|| match choice {
            GidChoice::Automatic => {
                error!(NoDevice, "{self} has no GID; give its network interface an address")
            }
            _ => {
                let known: Vec<_> =
                    gids.iter().map(|gid| format!("{} ({})", gid.index, gid.address)).collect();
                error!(Invalid, "options.gid names no GID of {self}, which has {}", known.join(", "))
            }
        })
    }

    /// The IP addresses by which rdma_cm reaches this port, best first. Only RoCE's GIDs tell them.
    pub fn addresses(&self) -> Result<Vec<IpAddr>> {
        let gids = if self.link == LinkLayer::Roce { self.gids()? } else { Vec::new() };
        let routable = gids.iter().filter(|gid| !gid.address.is_unicast_link_local());
        let mut addresses: Vec<_> = routable.map(|gid| gid.address.to_canonical()).collect();
        addresses.sort_by_key(IpAddr::is_ipv6);
        addresses.dedup();
        Ok(addresses)
    }

    pub fn pkeys(&self) -> impl Iterator<Item = Result<u16>> {
        (0..self.pkey_slots)
            .map(|index| self.device.context.query_pkey(self.number, index).during("reading a P_Key"))
    }

    /// A key without its membership bit. Zero marks an empty slot.
    pub fn partition(key: u16) -> u16 {
        key & 0x7fff
    }

    /// The slot of the partition wanted, else of any, with full membership before limited: two
    /// limited members cannot talk.
    pub fn choose_pkey_index(&self, wanted: Option<u16>) -> Result<u16> {
        let mut limited = None;
        for (index, key) in (0..).zip(self.pkeys()) {
            let (key, wanted) = (key?, wanted.map(Self::partition));
            let partition = Self::partition(key);
            if partition != 0 && wanted.is_none_or(|wanted| wanted == partition) {
                if key != partition {
                    return Ok(index);
                }
                limited = limited.or(Some(index));
            }
        }
        match (limited, wanted) {
            (None, Some(key)) => {
                bail!(Invalid, "options.pkey is {key:#06x}, and {self} is not in that partition")
            }
            _ => Ok(limited.unwrap_or(0)),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.device.name, self.number)
    }
}

/// Which source GID a program asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GidChoice {
    Automatic,
    Index(u32),
    Address(IpAddr),
}

impl GidChoice {
    pub fn parse(text: Option<&str>) -> Result<Self> {
        let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) else {
            return Ok(Self::Automatic);
        };
        let address = || text.parse().map(|address: IpAddr| Self::Address(address.to_canonical()));
        text.parse().map(Self::Index).or_else(|_| address()).map_err(|_| {
            error!(
                Invalid,
                r#"options.gid is {text:?}; write an index such as "3", or an address of the port"#
            )
        })
    }
}

/// Ranks by content, since the order of a table means nothing. The reason is what beat the runner-up.
fn best_gid(
    gids: &[Gid],
    choice: GidChoice,
    peer: Option<IpAddr>,
    source: Option<IpAddr>,
) -> Option<(Gid, &'static str)> {
    let as_gid = |ip| match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    };
    let family = |gid: Ipv6Addr| (gid.to_ipv4_mapped().is_some(), gid.is_unicast_link_local());
    let (peer, source) = (peer.map(as_gid), source.map(as_gid));
    let allowed = gids.iter().filter(|gid| match choice {
        GidChoice::Automatic => true,
        GidChoice::Index(index) => gid.index == index,
        GidChoice::Address(address) => gid.address == as_gid(address),
    });
    let merits = |gid: &Gid| -> [(u32, &'static str); 7] {
        let (is_ipv4, is_link_local) = family(gid.address);
        let shared_bits = |peer: Ipv6Addr| (peer.to_bits() ^ gid.address.to_bits()).leading_zeros();
        [
            (
                (peer.map(family) == Some((is_ipv4, is_link_local))).into(),
                "it is of the peer's address family",
            ),
            ((source == Some(gid.address)).into(), "the route to the peer starts from it"),
            ((!is_link_local).into(), "it is not link-local"),
            ((gid.kind == GidKind::RoceV2).into(), "RoCE v2 crosses routers, and v1 does not"),
            (peer.map_or(0, shared_bits), "it shares the longest prefix with the peer"),
            (is_ipv4.into(), "IPv4 goes before IPv6"),
            (u32::MAX - gid.index, "it is the first of its kind"),
        ]
    };
    let mut ranked: Vec<_> = allowed.map(|gid| (merits(gid), *gid)).collect();
    ranked.sort_by_key(|(merits, _)| merits.map(|(score, _)| score));
    let (best, gid) = ranked.pop()?;
    let lead = ranked.pop().and_then(|(next, _)| best.into_iter().zip(next).find(|(a, b)| a.0 != b.0));
    let alone = if choice == GidChoice::Automatic { "it is the only one" } else { "it was asked for" };
    Some((gid, lead.map_or(alone, |((_, reason), _)| reason)))
}

/// A path MTU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mtu(u8);

impl Mtu {
    pub const LARGEST: Self = Self(ibv_mtu::IBV_MTU_4096 as u8);

    pub fn from_code(code: ibv_mtu::Type) -> Self {
        Self(code.clamp(ibv_mtu::IBV_MTU_256, ibv_mtu::IBV_MTU_4096) as u8)
    }

    pub fn from_bytes(bytes: u32) -> Result<Self> {
        let mtu = Self::from_code(bytes.trailing_zeros().saturating_sub(7));
        ensure!(mtu.bytes() == bytes, Invalid, "the MTU is {bytes}; it must be 256, 512, 1024, 2048 or 4096");
        Ok(mtu)
    }

    pub fn code(self) -> u8 {
        self.0
    }

    pub fn bytes(self) -> u32 {
        128 << self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(choice: &str, peer: Option<&str>, source: Option<&str>) -> Option<u32> {
        let table = [
            (0, "fe80::1", GidKind::RoceV1),
            (1, "fe80::1", GidKind::RoceV2),
            (2, "::ffff:198.51.100.1", GidKind::RoceV1),
            (3, "::ffff:198.51.100.1", GidKind::RoceV2),
            (6, "2001:db8::1", GidKind::RoceV2),
            (9, "::ffff:203.0.113.1", GidKind::RoceV2),
        ]
        .map(|(index, address, kind)| Gid { index, address: address.parse().unwrap(), kind });
        let ip = |text: Option<&str>| text.map(|text| text.parse().unwrap());
        best_gid(&table, GidChoice::parse(Some(choice)).unwrap(), ip(peer), ip(source))
            .map(|(gid, _)| gid.index)
    }

    #[test]
    fn prefers_a_routable_v2_gid() {
        assert_eq!(choose("", None, None), Some(3));
    }

    #[test]
    fn follows_the_peer_and_the_route() {
        assert_eq!(choose("", Some("2001:db8::2"), None), Some(6));
        assert_eq!(choose("", Some("fe80::2"), None), Some(1));
        assert_eq!(choose("", Some("203.0.113.2"), None), Some(9));
        assert_eq!(choose("", Some("198.51.7.7"), Some("203.0.113.1")), Some(9));
    }

    #[test]
    fn obeys_an_override() {
        assert_eq!(choose(" 0 ", None, None), Some(0));
        assert_eq!(choose("198.51.100.1", Some("2001:db8::2"), None), Some(3));
        assert_eq!(choose("4", None, None), None);
    }

    #[test]
    fn takes_only_real_mtus() {
        let taken: Vec<_> = (0..10_000).filter(|&bytes| Mtu::from_bytes(bytes).is_ok()).collect();
        assert_eq!(taken, [256, 512, 1024, 2048, 4096]);
    }
}
