//! What a requester and a responder tell each other, whatever carries it.

use rdma_sys::ibv_wc_status::{self, *};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::mem::guarded::Denied;
use crate::mem::span::Span;

pub mod opcode {
    pub const SEND: u8 = 0;
    /// A send whose bytes are already in the receive's buffer. `Extension::addr` has the receive's number.
    pub const PLACED: u8 = 1;
    pub const WRITE: u8 = 2;
    pub const ATOMIC_WRITE: u8 = 3;
    /// For these three `Header::imm` counts those in flight. An atomic's payload is its two operands.
    pub const READ: u8 = 4;
    pub const FETCH_ADD: u8 = 5;
    pub const COMPARE_SWAP: u8 = 6;
    /// The next bytes of a read, or an atomic's old value.
    pub const RESPONSE: u8 = 7;
    /// A GRH, if there is one, and a message. Its extension is a [`super::DatagramExtension`].
    pub const DATAGRAM: u8 = 8;
    /// Carries only its flags.
    pub const NOP: u8 = 9;
}

pub mod flag {
    pub const EXTENDED: u8 = 1;
    /// The writer wants to be woken for this packet's ACK.
    pub const ACK_REQUEST: u8 = 2;
    pub const SOLICITED: u8 = 4;
    pub const IMMEDIATE: u8 = 8;
    pub const INVALIDATE: u8 = 16;
    pub const NO_RNR_RETRY: u8 = 32;
}

#[derive(Clone, Copy, Default)]
pub struct Header {
    pub opcode: u8,
    pub flags: u8,
    /// Immediate data, or a key to invalidate.
    pub imm: u32,
}

/// The rest of a request that is more than one whole send.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Extension {
    pub addr: u64,
    pub key: u32,
    /// The length of the whole message, and this packet's place in it.
    pub total: u32,
    pub offset: u32,
    pub srq: u32,
}

#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct DatagramExtension {
    /// The addresses of the two queue pairs.
    pub to: u32,
    pub from: u32,
    pub qkey: u32,
    pub slid: u16,
    pub service_level: u16,
    pub has_grh: u32,
    pub is_limited: u32,
}

/// A packet as its receiver sees it. Only the payload is still where the sender could change it.
#[derive(Clone, Copy)]
pub struct Packet<'a> {
    pub header: Header,
    pub extension: Extension,
    pub payload: Span<'a>,
}

/// Why a work request fails.
pub struct Failure {
    pub status: ibv_wc_status::Type,
    pub why: Box<str>,
}

impl Failure {
    #[cold]
    pub fn new(status: ibv_wc_status::Type, why: impl Into<Box<str>>) -> Box<Self> {
        Box::new(Self { status, why: why.into() })
    }

    pub fn of_local_key(why: Denied) -> Box<Self> {
        Self::new(IBV_WC_LOC_PROT_ERR, why)
    }

    pub fn of_remote_key(why: Denied) -> Box<Self> {
        Self::new(IBV_WC_REM_ACCESS_ERR, why)
    }

    pub fn invalid(why: impl Into<Box<str>>) -> Box<Self> {
        Self::new(IBV_WC_REM_INV_REQ_ERR, why)
    }

    pub fn status_name(&self) -> &'static str {
        match self.status {
            IBV_WC_LOC_LEN_ERR => "IBV_WC_LOC_LEN_ERR",
            IBV_WC_LOC_QP_OP_ERR => "IBV_WC_LOC_QP_OP_ERR",
            IBV_WC_LOC_PROT_ERR => "IBV_WC_LOC_PROT_ERR",
            IBV_WC_MW_BIND_ERR => "IBV_WC_MW_BIND_ERR",
            IBV_WC_BAD_RESP_ERR => "IBV_WC_BAD_RESP_ERR",
            IBV_WC_REM_INV_REQ_ERR => "IBV_WC_REM_INV_REQ_ERR",
            IBV_WC_REM_ACCESS_ERR => "IBV_WC_REM_ACCESS_ERR",
            IBV_WC_REM_OP_ERR => "IBV_WC_REM_OP_ERR",
            IBV_WC_RETRY_EXC_ERR => "IBV_WC_RETRY_EXC_ERR",
            IBV_WC_RNR_RETRY_EXC_ERR => "IBV_WC_RNR_RETRY_EXC_ERR",
            _ => "IBV_WC_GENERAL_ERR",
        }
    }
}
