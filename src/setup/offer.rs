//! What travels as private data, whichever setup carries it.
//!
//! On the plain wire that is the program's bytes alone. On the framed wire a preamble gives the
//! version, the MTU and the exact length, as rdma_cm pads what it carries.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::conn::{Ends, Peer};
use crate::device::Mtu;
use crate::error::{Error, ErrorKind, Result, bail, ensure, error};
use crate::message::{MAGIC, VERSION, check_version};
use crate::options::Settings;

/// What rdma_cm carries on InfiniBand and RoCE. TCP setup keeps to it, so a program runs on either.
const CONNECT_ROOM: usize = 56;
pub const ACCEPT_ROOM: usize = 196;
const REJECT_ROOM: usize = 148;

const SRQ_NUMBER: usize = size_of::<u32>();

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Preamble {
    magic: [u8; 4],
    version: u8,
    kind: u8,
    mtu: u8,
    len: u8,
}

const OFFER: u8 = 0;
const REFUSAL: u8 = 1;
const MISMATCH: u8 = 2;

impl Preamble {
    fn wrap(kind: u8, mtu: u8, body: &[u8]) -> Vec<u8> {
        [Self { magic: MAGIC, version: VERSION, kind, mtu, len: body.len() as u8 }.as_bytes(), body].concat()
    }

    fn unwrap(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (preamble, rest) =
            Self::read_from_prefix(bytes).ok().filter(|(preamble, _)| preamble.magic == MAGIC)?;
        let body = &rest[..rest.len().min(preamble.len.into())];
        Some((preamble, body))
    }
}

/// Which message of the setup an offer is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Connect,
    Accept,
}

/// One end's part of the setup.
#[derive(Clone)]
pub struct Offer {
    pub private_data: Vec<u8>,
    /// The largest MTU that it can use. A plain peer does not say.
    pub mtu: Mtu,
    /// An XRC acceptor's SRQ.
    pub srq_number: u32,
}

impl Offer {
    pub fn into_peer(self, ends: Ends, is_connector: bool) -> Peer {
        Peer { ends, is_connector, private_data: self.private_data, srq_number: self.srq_number }
    }

    pub fn check_len(settings: &Settings, step: Step, len: usize) -> Result<()> {
        let (room, name) =
            if step == Step::Connect { (CONNECT_ROOM, "a connect") } else { (ACCEPT_ROOM, "an accept") };
        let limit = match (settings.plain, settings.xrc && step == Step::Accept) {
            (false, _) => room - size_of::<Preamble>(),
            (true, true) => room - SRQ_NUMBER,
            (true, false) => room,
        };
        ensure!(
            len <= limit,
            Invalid,
            "private data of {len} bytes is too long: {name} carries {limit}; send it as a message"
        );
        Ok(())
    }

    pub fn encode(&self, settings: &Settings, step: Step) -> Vec<u8> {
        match (settings.plain, settings.xrc && step == Step::Accept) {
            (false, _) => Preamble::wrap(OFFER, self.mtu.code(), &self.private_data),
            (true, true) => [&self.srq_number.to_be_bytes()[..], &self.private_data].concat(),
            (true, false) => self.private_data.clone(),
        }
    }

    pub fn decode(settings: &Settings, step: Step, bytes: &[u8]) -> Result<Self> {
        let (mtu, srq_number, private_data) = match (Preamble::unwrap(bytes), settings.plain) {
            (Some((preamble, body)), false) => {
                check_version(preamble.version)?;
                (Mtu::from_code(preamble.mtu.into()), 0, body)
            }
            (None, true) if settings.xrc && step == Step::Accept => {
                let (number, rest) =
                    bytes.split_first_chunk().ok_or_else(|| error!(Protocol, "the accept names no SRQ"))?;
                (Mtu::LARGEST, u32::from_be_bytes(*number), rest)
            }
            (None, true) => (Mtu::LARGEST, 0, bytes),
            (preamble, _) => {
                let (connector, listener) = if preamble.is_some() == (step == Step::Connect) {
                    ("framed", "plain")
                } else {
                    ("plain", "framed")
                };
                bail!(
                    Protocol,
                    "the connector is {connector} and the listener is {listener}; set options.plain alike on both"
                )
            }
        };
        Ok(Self { private_data: private_data.to_vec(), mtu, srq_number })
    }
}

/// The private data of a rejection: its cause as text, cut to fit.
pub fn encode_refusal(settings: &Settings, cause: &Error) -> Vec<u8> {
    let text = cause.to_string();
    let cut = |room: usize| &text.as_bytes()[..text.len().min(room)];
    match cause.kind() {
        ErrorKind::Protocol => Preamble::wrap(MISMATCH, 0, cut(REJECT_ROOM - size_of::<Preamble>())),
        _ if settings.plain => cut(REJECT_ROOM).to_vec(),
        _ => Preamble::wrap(REFUSAL, 0, cut(REJECT_ROOM - size_of::<Preamble>())),
    }
}

/// The error for a rejection. The peer's words are quoted and escaped.
pub fn decode_refusal(bytes: &[u8]) -> Error {
    let (kind, text) = match Preamble::unwrap(bytes) {
        Some((preamble, body)) if preamble.kind == MISMATCH => (ErrorKind::Protocol, body),
        Some((_, body)) => (ErrorKind::Refused, body),
        None => (ErrorKind::Refused, bytes),
    };
    match String::from_utf8_lossy(text).trim_end_matches('\0') {
        "" => Error::new(kind, "the listener rejected the connection"),
        reason => Error::new(kind, format!("the listener rejected the connection: {reason:?}")),
    }
}
