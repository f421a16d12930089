//! Network addresses, as people type them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};

use crate::error::{Error, ErrorKind, Result, bail, ensure, error};

const FORMS: &str = r#"write "host:port", "[IPv6]:port" or ":port""#;

/// A host, or none for every address of this machine, and a port.
#[derive(Debug, PartialEq, Eq)]
pub struct Address {
    host: Option<String>,
    port: u16,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let rest = without_scheme(text)?;
        let Some((host, port)) = rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) else {
            bail!(Invalid, "address {text:?} has no port; {FORMS}");
        };
        let host = host.trim();
        ensure!(
            !host.contains(':') || unbracket(host) != host,
            Invalid,
            r#"address {text:?} is ambiguous: put an IPv6 address in brackets and add the port, as in "[::1]:7471""#
        );
        let Ok(port) = port.trim().parse() else {
            bail!(Invalid, "address {text:?} needs a port from 0 to 65535; {FORMS}");
        };
        let host = unbracket(host);
        ensure!(
            !host.contains(|c: char| c.is_whitespace() || c.is_control() || "[]/".contains(c)),
            Invalid,
            "address {text:?} has a malformed host; {FORMS}"
        );
        Ok(Self { host: (!matches!(host, "" | "*")).then(|| host.to_owned()), port })
    }

    /// The addresses to try listening on, best first.
    pub fn to_listen(&self) -> Result<Vec<SocketAddr>> {
        self.resolve([Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()])
    }

    /// The addresses to try connecting to, best first. No host, or a wildcard, means this machine.
    pub fn to_connect(&self) -> Result<Vec<SocketAddr>> {
        ensure!(
            self.port != 0,
            Invalid,
            "cannot connect to port 0; a listener tells the port that it was given"
        );
        let mut addresses = self.resolve([Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])?;
        for address in addresses.iter_mut().filter(|address| address.ip().is_unspecified()) {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Ok(addresses)
    }

    fn resolve(&self, without_host: [IpAddr; 2]) -> Result<Vec<SocketAddr>> {
        match &self.host {
            Some(host) => resolve(host, self.port),
            None => Ok(without_host.map(|ip| SocketAddr::new(ip, self.port)).into()),
        }
    }
}

fn without_scheme(text: &str) -> Result<&str> {
    let Some((scheme, rest)) = text.trim().split_once("://") else { return Ok(text.trim()) };
    ensure!(scheme.eq_ignore_ascii_case("rdma"), Invalid, "address {text:?} has an unknown scheme; {FORMS}");
    Ok(rest.strip_suffix('/').unwrap_or(rest))
}

fn unbracket(host: &str) -> &str {
    host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(host)
}

/// A host's addresses, IPv4 first, so that a listener and a connector given one name agree.
fn resolve(host: &str, port: u16) -> Result<Vec<SocketAddr>> {
    let found =
        (host, port).to_socket_addrs().map_err(|cause| error!(Unreachable, "host {host:?}: {cause}"))?;
    let mut addresses: Vec<_> = found.map(canonical).collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    addresses.dedup();
    Ok(addresses)
}

/// The best address of a host, given with or without a port.
pub fn host_address(text: &str) -> Result<Option<IpAddr>> {
    let bare = unbracket(without_scheme(text)?);
    let host = Address::parse(text).map_or_else(|_| Some(bare.to_owned()), |address| address.host);
    let Some(host) = host.filter(|host| !matches!(host.as_str(), "" | "*")) else { return Ok(None) };
    Ok(resolve(&host, 0)?.first().map(SocketAddr::ip))
}

/// The same address, with an IPv4 address that is dressed as IPv6 undressed.
pub fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}

/// The local address that the routing table picks for a peer. Connecting a UDP socket sends nothing.
pub fn source_towards(peer: IpAddr) -> Option<IpAddr> {
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((peer, 1)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// Listens on the first of a name's addresses that this machine has.
pub fn bind_first<T>(
    name: &str,
    addresses: Vec<SocketAddr>,
    bind: impl Fn(SocketAddr) -> Result<T>,
) -> Result<T> {
    let mut outcome = Err(error!(Unreachable, "the name has no address"));
    for local in addresses {
        outcome = bind(local);
        if !outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Unreachable) {
            break;
        }
    }
    outcome.map_err(|cause: Error| cause.during(format_args!("listening on {:?}", name.trim())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_addresses_as_people_type_them() {
        for (text, host) in [
            ("node7:7471", Some("node7")),
            ("  node7 : 7471\r\n", Some("node7")),
            ("RDMA://node7:7471/", Some("node7")),
            ("[::1]:7471", Some("::1")),
            ("rdma://[fe80::1%eth0]:7471", Some("fe80::1%eth0")),
            (":7471", None),
            ("*:7471", None),
        ] {
            assert_eq!(
                Address::parse(text),
                Ok(Address { host: host.map(String::from), port: 7471 }),
                "{text:?}"
            );
        }
    }

    #[test]
    fn shows_the_right_form_for_the_rest() {
        for text in
            ["", "node7", "7471", "node7:", "node7:65536", "node7:-1", "[::1]", "tcp://a:1", "a b:1", "[a:1"]
        {
            let error = Address::parse(text).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid, "{text:?}");
            assert!(error.to_string().contains("]:"), "{error}");
        }
        for text in ["::1", "::1:7471", "fe80::1"] {
            assert!(Address::parse(text).unwrap_err().to_string().contains("brackets"), "{text:?}");
        }
    }

    #[test]
    fn connects_to_this_machine_for_a_wildcard() {
        for text in [":7", "0.0.0.0:7", "LOCALHOST:7", "[::ffff:127.0.0.1]:7"] {
            assert_eq!(
                Address::parse(text).unwrap().to_connect().unwrap()[0],
                "127.0.0.1:7".parse().unwrap()
            );
        }
    }

    #[test]
    fn a_host_may_come_with_a_port() {
        for text in ["::1", "[::1]", "[::1]:7471", " rdma://[::1]\n"] {
            assert_eq!(host_address(text), Ok(Some(Ipv6Addr::LOCALHOST.into())));
        }
        for text in ["", "*", ":7471"] {
            assert_eq!(host_address(text), Ok(None));
        }
    }
}
