//! Work that a program posts, and what comes of it.

use crate::domain::Local;
use crate::error::Result;
use crate::memory::Remote;

/// One operation for [`Conn::post`](crate::Conn::post).
#[derive(Clone)]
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Posted work has finished, and its memory is the program's again.
    Completed {
        /// The tag that it was posted with.
        tag: u64,
        /// For an atomic, the old number; else the length.
        result: Result<u64>,
    },
    /// A peer's write with immediate has landed.
    Notified {
        /// The peer's number.
        immediate: u32,
        /// The bytes that its last request wrote.
        len: u32,
    },
}
