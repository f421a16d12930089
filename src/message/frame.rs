//! The header of every frame, and the payload of the first.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::error::{Result, bail, ensure, error};

/// Opens everything that rdmakit says during setup. It is no text, so no text is taken for it.
pub const MAGIC: [u8; 4] = *b"\x89RDK";
/// The version of the handshake and the framing.
pub const VERSION: u8 = 1;

pub fn check_version(version: u8) -> Result<()> {
    ensure!(
        version == VERSION,
        Protocol,
        "one end speaks version {version} of the rdmakit wire, the other {VERSION}"
    );
    Ok(())
}

/// What a frame is, and what its header's value means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Starts a message whose whole length is the value. An unfinished one before it is dropped.
    Message = 1,
    /// Continues a message.
    More,
    /// Holds as many whole messages as the value says.
    Batch,
    /// Returns credits. With [`Header::ABORT`] as its value it also drops an unfinished message.
    Credit,
    /// The first frame, which holds a [`Greeting`]. The value is the id of its sender's domain, or zero.
    Hello,
    /// The last frame. The value counts the frames that its sender has received for credits.
    Close,
}

/// Eight little-endian bytes: 4 bits of kind, 16 of credits returned, 44 of value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: Kind,
    pub credits: u16,
    pub value: u64,
}

impl Header {
    pub const LEN: usize = 8;
    pub const MAX_VALUE: u64 = (1 << 44) - 1;
    pub const ABORT: u64 = 1;

    #[inline]
    pub fn to_bytes(self) -> [u8; Self::LEN] {
        (self.kind as u64 | u64::from(self.credits) << 4 | self.value << 20).to_le_bytes()
    }

    /// The header of a frame that holds one whole message and returns no credits.
    #[inline(always)]
    pub fn of_whole(len: usize) -> [u8; Self::LEN] {
        Self { kind: Kind::Message, credits: 0, value: len as u64 }.to_bytes()
    }

    /// The credits that such a header returns, if they are all that it differs in.
    #[inline(always)]
    pub fn credits_of_whole(header: [u8; Self::LEN], len: usize) -> Option<u16> {
        (u64::from_le_bytes(header) ^ u64::from_le_bytes(Self::of_whole(len))).rotate_right(4).try_into().ok()
    }

    /// A frame's header and its payload.
    #[inline(always)]
    pub fn split(frame: &[u8]) -> Result<(Self, &[u8])> {
        let Some((bytes, payload)) = frame.split_first_chunk() else {
            bail!(Protocol, "a frame is too short for its header")
        };
        let word = u64::from_le_bytes(*bytes);
        let kind = match word & 0xf {
            1 => Kind::Message,
            2 => Kind::More,
            3 => Kind::Batch,
            4 => Kind::Credit,
            5 => Kind::Hello,
            6 => Kind::Close,
            _ => bail!(Protocol, "a frame is of no known kind"),
        };
        Ok((Self { kind, credits: (word >> 4) as u16, value: word >> 20 }, payload))
    }
}

/// What an end can receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// Frames that may be sent before a credit returns.
    pub window: u32,
    /// The largest payload of a frame.
    pub frame: u32,
    pub max_message: u64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct GreetingBytes {
    magic: [u8; 4],
    version: u8,
    reserved: [u8; 3],
    window: U32,
    frame: U32,
    max_message: U64,
}

impl Greeting {
    /// Every frame has room for a greeting.
    pub const SMALLEST_FRAME: u32 = 64;
    pub const WINDOWS: std::ops::RangeInclusive<u32> = 2..=u16::MAX as u32;

    pub fn to_bytes(self) -> [u8; size_of::<GreetingBytes>()] {
        let (window, frame, max_message) = (self.window.into(), self.frame.into(), self.max_message.into());
        zerocopy::transmute!(GreetingBytes {
            magic: MAGIC,
            version: VERSION,
            reserved: [0; 3],
            window,
            frame,
            max_message
        })
    }

    /// Reads a peer's first frame, header included.
    pub fn parse(frame: &[u8]) -> Result<Self> {
        let hello = Header::split(frame).ok().filter(|(header, _)| header.kind == Kind::Hello);
        let bytes = hello.and_then(|(_, payload)| GreetingBytes::read_from_prefix(payload).ok());
        let (bytes, _) = bytes.filter(|(bytes, _)| bytes.magic == MAGIC).ok_or_else(|| {
            error!(Protocol, "this end is framed and the peer is plain; set options.plain alike on both")
        })?;
        check_version(bytes.version)?;
        let greeting = Self {
            window: bytes.window.get(),
            frame: bytes.frame.get(),
            max_message: bytes.max_message.get(),
        };
        ensure!(
            Self::WINDOWS.contains(&greeting.window) && greeting.frame >= Self::SMALLEST_FRAME,
            Protocol,
            "the peer's window or buffer size is impossible"
        );
        Ok(greeting)
    }
}
