//! The formats that processes share. Any change to them, or to `shm`'s layouts, needs a new [`VERSION`].

use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const VERSION: u32 = 1;

/// A queue pair's number is its process's node number followed by this many bits of index.
const INDEX_BITS: u32 = 14;
pub const MAX_QPS: u32 = 1 << INDEX_BITS;
pub const MAX_NODES: u32 = 1 << (24 - INDEX_BITS);
pub const MAX_KEYS: u32 = 1 << 18;
pub const QPN_MASK: u32 = 0xff_ffff;

pub fn number(node: u32, index: u32) -> u32 {
    node << INDEX_BITS | index
}

pub fn node_of(number: u32) -> u32 {
    (number & QPN_MASK) >> INDEX_BITS
}

#[inline(always)]
pub fn index_of(number: u32) -> u32 {
    number % MAX_QPS
}

/// An *address* is a queue pair's number with its device's number above it. The top four bits of a head's
/// addresses tell of the sender: its path MTU in `to`, and [`LIMITED`] in `from`.
pub fn address(device: u8, qpn: u32) -> u32 {
    u32::from(device) << 24 | qpn & QPN_MASK
}

pub const ADDRESS_MASK: u32 = 0x0fff_ffff;
pub const MTU_SHIFT: u32 = 28;
/// The sender is a limited member of its partition.
pub const LIMITED: u32 = 1 << 28;

/// The first message each way on a link's socket. Every later one only wakes its reader.
#[derive(Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Hello {
    pub version: u32,
    pub node: u32,
}

/// What a record is.
pub mod kind {
    // Requests, to a responder.
    pub const SEND: u8 = 0;
    /// A send whose bytes are already in the receive's buffer. `Extension::operand` has its ticket.
    pub const PLACED: u8 = 1;
    pub const WRITE: u8 = 2;
    pub const READ: u8 = 3;
    pub const FETCH_ADD: u8 = 4;
    pub const COMPARE_SWAP: u8 = 5;
    pub const ATOMIC_WRITE: u8 = 6;
    /// A GRH and a message. `Extension::key` has the Q_Key, `operand` the source LID, and `swap` the SL.
    pub const DATAGRAM: u8 = 7;
    /// The requester has given up on whatever the responder has parked.
    pub const CANCEL: u8 = 8;

    // Answers, to a requester. Success needs none: the ring's receipts tell of it.
    /// The next bytes of a read, or an atomic's old value.
    pub const REPLY: u8 = 9;
    /// Request `seq` and those after it are not executed, for the [`super::Pause`] in `imm`.
    pub const PAUSE: u8 = 10;
    pub const RESUME: u8 = 11;
    /// Request `seq` failed with the status in `imm`, for the reason in the payload.
    pub const NAK: u8 = 12;

    pub const CM: u8 = 13;
    /// Carries only its flags.
    pub const NOTHING: u8 = 14;
}

pub mod flag {
    pub const EXTENDED: u8 = 1;
    /// The writer waits for this record's receipt.
    pub const WAKE: u8 = 2;
    pub const SOLICITED: u8 = 4;
    pub const IMMEDIATE: u8 = 8;
    pub const INVALIDATE: u8 = 16;
    pub const NO_RNR_RETRY: u8 = 32;
    /// The two bits that name the transport service.
    pub const SERVICE: u8 = 0xc0;
    pub const RC: u8 = 0;
    pub const XRC: u8 = 0x40;
    pub const UC: u8 = 0x80;
    pub const UD: u8 = 0xc0;
    pub const UNRELIABLE: u8 = 0x80;
}

#[derive(Clone, Copy, Default)]
pub struct Head {
    pub to: u32,
    pub from: u32,
    /// Starts at the PSN, and counts messages.
    pub seq: u32,
    /// The bytes of payload in this record.
    pub len: u32,
    /// Immediate data, a key to invalidate, or for reads and atomics the number in flight.
    pub imm: u32,
    pub kind: u8,
    pub flags: u8,
}

impl Head {
    #[inline(always)]
    pub fn pack(&self, lap: u16) -> [u64; 3] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let rest = u32::from(self.kind) | u32::from(self.flags) << 8 | u32::from(lap) << 16;
        [pair(self.to, self.from), pair(self.seq, self.len), pair(self.imm, rest)]
    }

    #[inline(always)]
    pub fn unpack([first, second, last]: [u64; 3]) -> Self {
        Self {
            to: first as u32,
            from: (first >> 32) as u32,
            seq: second as u32,
            len: (second >> 32) as u32,
            imm: last as u32,
            kind: (last >> 32) as u8,
            flags: (last >> 40) as u8,
        }
    }

    #[inline(always)]
    pub fn lap(last: u64) -> u16 {
        (last >> 48) as u16
    }

    /// The head of an answer to this request.
    pub fn answer(&self, kind: u8, imm: u32) -> Self {
        let (to, from) = (self.from & ADDRESS_MASK, self.to & ADDRESS_MASK);
        Self { to, from, seq: self.seq, len: 0, imm, kind, flags: 0 }
    }
}

/// The rest of a request that is more than one whole send.
#[derive(Clone, Copy, Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Extension {
    pub addr: u64,
    pub operand: u64,
    pub swap: u64,
    pub key: u32,
    /// The length of the whole message, and this record's place in it.
    pub total: u32,
    pub offset: u32,
    pub srq: u32,
}

/// Why requests are not being executed. The first three can pass; after the others, the requests are lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// No receive is posted. Has the responder's `min_rnr_timer`.
    NoReceive(u8),
    /// The responder is still sending what earlier reads asked for.
    Busy,
    NotReady,
    NoQp,
    Failed,
    OtherPeer,
    Psn,
    Partition,
    Silence,
}

impl Pause {
    const PLAIN: [Self; 8] = {
        use Pause::*;
        [Busy, NotReady, NoQp, Failed, OtherPeer, Psn, Partition, Silence]
    };

    pub fn encode(self) -> u32 {
        match self {
            Self::NoReceive(timer) => timer.into(),
            _ => 32 + Self::PLAIN.iter().take_while(|&&other| other != self).count() as u32,
        }
    }

    pub fn decode(code: u32) -> Self {
        match code.checked_sub(32) {
            None => Self::NoReceive(code as u8),
            Some(index) => Self::PLAIN.get(index as usize).copied().unwrap_or(Self::Silence),
        }
    }

    pub fn can_pass(self) -> bool {
        matches!(self, Self::NoReceive(_) | Self::Busy | Self::NotReady)
    }

    pub fn why(self) -> &'static str {
        match self {
            Self::NoReceive(_) => "the peer has no receive posted",
            Self::Busy => "the peer is busy",
            Self::NotReady => "the peer's QP has not reached RTR",
            Self::NoQp => {
                "the device addressed has no QP of that number and type (destroyed, or its process gone?)"
            }
            Self::Failed => "the peer's QP is in the error state, or was reset or destroyed",
            Self::OtherPeer => "the peer's QP is connected to another QP: check its dest_qp_num and address",
            Self::Psn => "sq_psn differs from the peer's rq_psn",
            Self::Partition => "both QPs use a limited member's P_Key",
            Self::Silence => "the link is down or silent (an injected fault)",
        }
    }
}
