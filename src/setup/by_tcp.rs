//! Setup over TCP: a record each way, with a queue pair's address and what rdma_cm would carry.

use std::net::{Ipv6Addr, SocketAddr};
use std::sync::{Arc, Weak};

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::dialer::{Call, Progress};
use super::offer::{ACCEPT_ROOM, Offer, Step, decode_refusal, encode_refusal};
use super::own_end::{connector_endpoint, own_offer, port_for_exchange};
use super::swap::Swap;
use crate::address::canonical;
use crate::conn::{Connected, Ends, Link};
use crate::device::{Gid, Port};
use crate::error::{Result, ensure, error};
use crate::message::{MAGIC, VERSION, check_version};
use crate::options::Settings;
use crate::qp::{Endpoint, QpAddress};
use crate::wait::Signal;

/// Every version keeps this length and the first five bytes, so that a mismatch can be named.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Record {
    magic: [u8; 4],
    version: u8,
    is_refusal: u8,
    is_xrc: u8,
    read_depth: u8,
    gid: [u8; 16],
    qpn: U32,
    psn: U32,
    lid: U16,
    mtu: U16,
    reserved: [u8; 23],
    private_len: u8,
    private_data: [u8; ACCEPT_ROOM],
}

impl Record {
    pub const LEN: usize = size_of::<Self>();

    /// Without an address, it is a refusal.
    fn new(settings: &Settings, address: Option<&QpAddress>, private_data: &[u8]) -> Self {
        let mut record =
            Self { magic: MAGIC, version: VERSION, is_xrc: settings.xrc.into(), ..Self::new_zeroed() };
        match address {
            Some(&QpAddress { gid, qpn, psn, lid, mtu, read_depth }) => {
                (record.gid, record.qpn, record.psn) = (gid, qpn.into(), psn.into());
                (record.lid, record.mtu, record.read_depth) = (lid.into(), mtu.into(), read_depth);
            }
            None => record.is_refusal = 1,
        }
        record.private_len = private_data.len() as u8;
        record.private_data[..private_data.len()].copy_from_slice(private_data);
        record
    }

    /// The record for a caller that the listener has no descriptor for.
    pub fn out_of_descriptors(settings: &Settings) -> Vec<u8> {
        let cause = error!(NoMemory, "it is out of descriptors; raise its `ulimit -n`, or try later");
        Self::new(settings, None, &encode_refusal(settings, &cause)).as_bytes().to_vec()
    }

    /// The peer's address and offer, or why there will be no connection.
    fn read(settings: &Settings, step: Step, bytes: &[u8]) -> Result<(QpAddress, Offer)> {
        let record = Self::read_from_bytes(bytes).ok().filter(|record| record.magic == MAGIC);
        let record = record.ok_or_else(|| error!(Protocol, "the peer does not speak rdmakit's TCP setup"))?;
        check_version(record.version)?;
        let private_data = &record.private_data[..ACCEPT_ROOM.min(record.private_len.into())];
        if record.is_refusal != 0 {
            return Err(decode_refusal(private_data));
        }
        ensure!(
            (record.is_xrc != 0) == settings.xrc,
            Protocol,
            "only one end asks for XRC; set options.xrc alike on both"
        );
        let Self { gid, qpn, psn, lid, mtu, read_depth, .. } = record;
        let address =
            QpAddress { gid, qpn: qpn.get(), psn: psn.get(), lid: lid.get(), mtu: mtu.get(), read_depth };
        Ok((address, Offer::decode(settings, step, private_data)?))
    }
}

/// The connector's side.
pub struct TcpCall {
    parts: Option<(Endpoint, Swap)>,
    address: QpAddress,
    gid: Gid,
}

impl TcpCall {
    pub fn start(settings: &Arc<Settings>, signal: &Arc<Signal>, peer: SocketAddr) -> Result<Self> {
        let mut endpoint =
            connector_endpoint(settings, port_for_exchange(settings, Some(peer.ip()))?, signal)?;
        let (address, gid) = endpoint.choose_address(Some(peer.ip()))?;
        let offer = own_offer(&endpoint, &settings.private_data)?.encode(settings, Step::Connect);
        let record = Record::new(settings, Some(&address), &offer);
        let swap = Swap::connect(peer, signal, record.as_bytes(), Record::LEN)?;
        Ok(Self { parts: Some((endpoint, swap)), address, gid })
    }
}

impl Call<Connected> for TcpCall {
    fn advance(&mut self) -> Result<Progress<Connected>> {
        let finished = || error!(Internal, "a finished call was advanced");
        self.parts.as_mut().ok_or_else(finished)?.1.call()?.then(|()| {
            let (mut endpoint, mut swap) = self.parts.take().ok_or_else(finished)?;
            let (peer, offer) = Record::read(&endpoint.settings, Step::Accept, &swap.incoming)?;
            endpoint.connect(endpoint.path_between(&self.address, self.gid, &peer)?)?;
            swap.send_now(&[1])?;
            let ends = Ends { address: Some(swap.peer), gid: peer.gid.into(), own_gid: self.gid.address };
            Ok(Connected { endpoint, link: Link::Tcp(swap.socket), peer: offer.into_peer(ends, false) })
        })
    }

    fn explain_silence(&self) -> String {
        self.parts.as_ref().map(|(_, swap)| swap.explain_silence()).unwrap_or_default()
    }
}

/// The listener's side, from a caller's record to the answer.
pub struct TcpRequest {
    pub swap: Swap,
    peer: QpAddress,
}

impl TcpRequest {
    pub fn new(swap: Swap) -> Self {
        Self { swap, peer: QpAddress::default() }
    }

    /// The port to answer on and the caller's offer, or why it must be refused.
    pub fn read(&mut self, settings: &Settings) -> Result<(Port, Offer)> {
        let (peer, offer) = Record::read(settings, Step::Connect, &self.swap.incoming)?;
        self.peer = peer;
        // Every caller on this machine has one source address, so there the address that it called tells more.
        let is_local = self.swap.peer.ip().is_loopback();
        let towards = if is_local { canonical(self.swap.socket.file.local_addr()?) } else { self.swap.peer };
        Ok((port_for_exchange(settings, Some(towards.ip()))?, offer))
    }

    /// Readies the queue pair and answers. After a failure the caller can still be refused.
    pub fn answer(&mut self, endpoint: &mut Endpoint, own: &Offer) -> Result<Ends> {
        self.swap.socket.redirect(Arc::downgrade(&endpoint.alerts.signal) as Weak<Signal>);
        let (address, gid) = endpoint.choose_address(Some(Ipv6Addr::from(self.peer.gid).to_canonical()))?;
        endpoint.connect(endpoint.path_between(&address, gid, &self.peer)?)?;
        let settings = &endpoint.settings;
        self.swap.send_now(
            Record::new(settings, Some(&address), &own.encode(settings, Step::Accept)).as_bytes(),
        )?;
        Ok(Ends { address: Some(self.swap.peer), gid: self.peer.gid.into(), own_gid: gid.address })
    }

    pub fn reject(mut self, settings: &Settings, private_data: &[u8]) -> Result<()> {
        self.swap.send_now(Record::new(settings, None, private_data).as_bytes())
    }
}
