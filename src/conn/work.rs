//! Work that a program posts, and what comes of it.

use crate::domain::{Buffer, Local};
use crate::error::Result;
use crate::memory::{Remote, Span};

/// One operation for [`Conn::post`](crate::Conn::post).
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are those of the blocking calls of the same names")]
pub enum Op {
    /// Sends a message of any size.
    Send { data: Local },
    /// Reads from a peer's region.
    Read { into: Local, from: Remote, offset: u64 },
    /// Writes to a peer's region. With an `immediate`, the peer gets an [`Outcome::Notified`] once the bytes are there.
    Write { data: Local, to: Remote, offset: u64, immediate: Option<u32> },
    /// Adds to an aligned 64-bit number.
    FetchAdd { at: Remote, offset: u64, add: u64 },
    /// Replaces an aligned 64-bit number if it is as expected.
    CompareSwap { at: Remote, offset: u64, expected: u64, desired: u64 },
}

/// What [`Conn::poll`](crate::Conn::poll) reports.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Posted work has finished, and its memory is the program's again.
    Completed {
        /// The tag that it was posted with.
        tag: u64,
        /// For an atomic, the old number; else the length.
        result: Result<u64>,
    },
    /// Work that was given a [`Buffer`] has finished. The buffer comes back whatever the result.
    Returned {
        /// The tag that it was posted with.
        tag: u64,
        /// The length.
        result: Result<u64>,
        /// The whole buffer.
        buffer: Buffer,
    },
    /// A peer's write with immediate has landed.
    Notified {
        /// The peer's number.
        immediate: u32,
        /// The bytes that its last request wrote.
        len: u32,
    },
}

/// An operation whose memory is borrowed, from an [`Op`] or from the caller of a blocking call.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    Send { data: Span<'a> },
    Read { into: Span<'a>, from: &'a Remote, offset: u64 },
    Write { data: Span<'a>, to: &'a Remote, offset: u64, immediate: Option<u32> },
    FetchAdd { at: &'a Remote, offset: u64, add: u64 },
    CompareSwap { at: &'a Remote, offset: u64, expected: u64, desired: u64 },
}

impl Op {
    #[inline(always)]
    pub(super) fn work(&self) -> Work<'_> {
        match *self {
            Self::Send { ref data } => Work::Send { data: data.span() },
            Self::Read { ref into, ref from, offset } => Work::Read { into: into.span(), from, offset },
            Self::Write { ref data, ref to, offset, immediate } => {
                Work::Write { data: data.span(), to, offset, immediate }
            }
            Self::FetchAdd { ref at, offset, add } => Work::FetchAdd { at, offset, add },
            Self::CompareSwap { ref at, offset, expected, desired } => {
                Work::CompareSwap { at, offset, expected, desired }
            }
        }
    }

    /// Its local memory, if it has any.
    #[inline(always)]
    pub fn into_local(self) -> Option<Local> {
        match self {
            Self::Send { data } | Self::Write { data, .. } | Self::Read { into: data, .. } => Some(data),
            Self::FetchAdd { .. } | Self::CompareSwap { .. } => None,
        }
    }
}

/// Messages and their bytes, for the counters.
#[derive(Default)]
#[repr(C)]
pub struct Tally {
    pub messages: u64,
    /// Side by side, the two would be added to with vector instructions, which take three times as many.
    gap: u64,
    pub bytes: u64,
}

impl Tally {
    #[inline(always)]
    pub fn add(&mut self, messages: usize, bytes: usize) {
        self.messages += messages as u64;
        self.bytes += bytes as u64;
    }
}
