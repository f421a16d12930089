//! Queue pairs for programs that exchange addresses themselves.

use std::fmt;

use parking_lot::Mutex;

use super::own_end::port_for_exchange;
use crate::conn::{Conn, Connected, Ends, Link, Peer};
use crate::device::Gid;
use crate::domain::Domain;
use crate::error::{Result, ensure, error};
use crate::options::{Options, Settings};
use crate::qp::{Endpoint, Path, QpAddress, QpState};
use crate::verbs::{QpKind, ThisProcess};
use crate::wait::Signal;

/// A queue pair that is not connected yet. Give its [`address`](Self::address) to the peer by any
/// means, and [`connect`](Self::connect) it to the peer's.
pub struct QueuePair(ThisProcess<Unconnected>);

struct Unconnected {
    domain: Domain,
    gid: Gid,
    /// Taken by the connection.
    state: Mutex<Option<(Endpoint, QpAddress)>>,
}

impl QueuePair {
    /// Creates one in RESET, in the options' domain or in one of its own.
    pub fn new(options: &Options) -> Result<Self> {
        let settings = Settings::new(options)?;
        ensure!(
            !settings.xrc,
            NotSupported,
            "XRC needs a connector and a listener, not a queue pair made by hand"
        );
        ensure!(settings.private_data.is_empty(), Invalid, "private data needs a connector and a listener");
        let port = port_for_exchange(&settings, settings.domain.as_ref().and_then(|domain| domain.host))?;
        let domain = settings.domain_on(&port)?;
        let mut endpoint = Endpoint::new(&settings, domain.clone(), port, QpKind::Reliable, &Signal::new()?)?;
        let (address, gid) = endpoint.choose_address(domain.host)?;
        let state = Mutex::new(Some((endpoint, address)));
        Ok(Self(ThisProcess::new(Unconnected { domain: Domain::from_core(domain), gid, state })))
    }

    fn with<T>(&self, act: impl FnOnce(&mut Endpoint, &mut QpAddress, Gid) -> Result<T>) -> Result<T> {
        let unconnected = self.0.get()?;
        let mut state = unconnected.state.lock();
        let (endpoint, address) =
            state.as_mut().ok_or_else(|| error!(Internal, "the queue pair is connected"))?;
        act(endpoint, address, unconnected.gid)
    }

    /// The domain whose regions the peer will be able to reach.
    pub fn domain(&self) -> Result<&Domain> {
        Ok(&self.0.get()?.domain)
    }

    /// What the peer needs to know.
    pub fn address(&self) -> Result<QpAddress> {
        self.with(|_, address, _| Ok(*address))
    }

    /// Replaces the random first sequence number, for a peer that expects a fixed one.
    pub fn set_psn(&self, psn: u32) -> Result<()> {
        self.with(|endpoint, address, _| {
            ensure!(
                psn <= Path::NUMBER_MASK,
                Invalid,
                "a packet sequence number has 24 bits, and {psn:#x} has more"
            );
            ensure!(
                endpoint.machine.state != QpState::Rts,
                Invalid,
                "the sequence number is fixed once in RTS"
            );
            address.psn = psn;
            endpoint.machine.path.iter_mut().for_each(|path| path.own_psn = psn);
            Ok(())
        })
    }

    /// Its state, as the device has it.
    pub fn state(&self) -> Result<QpState> {
        self.with(|endpoint, _, _| endpoint.machine.current_state())
    }

    /// Takes one step: RESET, INIT, RTR, RTS, or from INIT on to ERR or RESET. Only RTR needs `peer`.
    pub fn transition(&self, to: QpState, peer: Option<&QpAddress>) -> Result<()> {
        self.with(|endpoint, address, gid| {
            if (endpoint.machine.state, to) == (QpState::Init, QpState::Rtr) {
                endpoint.machine.path =
                    peer.map(|peer| endpoint.path_between(address, gid, peer)).transpose()?;
            }
            endpoint.enter(to)
        })
    }

    /// Takes the steps that are left to RTS. A framed connection then waits for the peer's hello,
    /// for at most the connect timeout.
    pub fn connect(self, peer: &QpAddress) -> Result<Conn> {
        self.with(|endpoint, address, gid| {
            let (machine, path) = (&endpoint.machine, endpoint.path_between(address, gid, peer)?);
            let earlier = machine.path.filter(|_| matches!(machine.state, QpState::Rtr | QpState::Rts));
            ensure!(
                earlier.is_none_or(|earlier| earlier.peer_qpn == path.peer_qpn),
                Invalid,
                "the queue pair went to RTR with another peer; go back to RESET first"
            );
            endpoint.connect(earlier.unwrap_or(path))
        })?;
        let unconnected = self.0.get()?;
        let (endpoint, _) =
            unconnected.state.lock().take().ok_or_else(|| error!(Internal, "connected twice"))?;
        let ends = Ends { address: None, gid: peer.gid.into(), own_gid: unconnected.gid.address };
        let peer = Peer { ends, is_connector: false, private_data: Vec::new(), srq_number: 0 };
        let conn = Conn::new(Connected { endpoint, link: Link::Manual, peer });
        conn.finish_handshake()?;
        Ok(conn)
    }
}

impl fmt::Debug for QueuePair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("QueuePair").field("address", &self.address().ok()).finish_non_exhaustive()
    }
}
