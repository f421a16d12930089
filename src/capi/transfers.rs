//! Reads, writes and atomics, blocking and posted.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use libc::ssize_t;

use super::connect::{conn_of, rdk_conn};
use super::errors::record;
use super::ffi;
use super::regions::{rdk_remote, remote_of};
use crate::conn::Work;
use crate::error::Result;
use crate::memory::Span;
use crate::{Local, Op, Outcome};

/// No slice, as it may lie in a region that peers write.
#[inline(always)]
unsafe fn span<'a>(start: *const c_void, len: usize, name: &str) -> Result<Span<'a>> {
    // SAFETY: not null, so valid for the call by the caller's contract.
    Ok(unsafe { Span::from_raw(ffi::range(start.cast(), len, name)?, len, true) })
}

/// Reads from a peer's region. A read is no snapshot: if the target changes the bytes meanwhile, it can
/// give a mix of old and new.
///
/// Verbs cannot cancel, so a deadline or a shutdown that comes after posting ends the connection.
///
/// - Errors: `RDK_EINVAL` for timeout 0; `RDK_EACCESS` if the name's bounds, rights or domain forbid it, or
///   if the peer refuses, which ends the connection; `RDK_ETIMEDOUT` if the deadline passes before posting,
///   and `RDK_ELOST` after; `RDK_ENOTSUP` if the peer serves no reads, and on an XRC acceptor;
///   `RDK_ECLOSED`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: `to` is any memory; inside a region it is not copied. Once the call has returned, with any
///   result, the device no longer touches it.
/// - Threads: any, at once. Their operations run in the order in which they were queued.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_read(
    conn: *mut rdk_conn,
    to: *mut c_void,
    len: usize,
    from: *const rdk_remote,
    offset: u64,
    timeout_ms: c_int,
) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe {
        let (conn, into) = (conn_of(conn)?, span(to, len, "to")?);
        let work = Work::Read { into, from: remote_of(from, "from")?, offset };
        conn.transfer(work, ffi::timeout(timeout_ms)?).map(drop)
    })
}

/// Writes to a peer's region, under the rules of `rdk_read`. The bytes are visible to a peer that receives
/// a later message.
///
/// - Errors: those of `rdk_read`.
/// - Buffers: `from` is any memory; inside a region it is not copied. Once the call has returned, with any
///   result, the device no longer touches it.
/// - Threads: any, at once. Their operations run in the order in which they were queued.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_write(
    conn: *mut rdk_conn,
    from: *const c_void,
    len: usize,
    to: *const rdk_remote,
    offset: u64,
    timeout_ms: c_int,
) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe {
        let (conn, data) = (conn_of(conn)?, span(from, len, "from")?.read_only());
        let work = Work::Write { data, to: remote_of(to, "to")?, offset, immediate: None };
        conn.transfer(work, ffi::timeout(timeout_ms)?).map(drop)
    })
}

/// Adds to a 64-bit number in a peer's region, under the rules of `rdk_read`. It gives the old number
/// unless `old` is NULL.
///
/// - Errors: `RDK_EINVAL` without 8-byte alignment; `RDK_ENOTSUP` if the device has no atomics; the others
///   of `rdk_read`.
/// - Buffers: none is kept.
/// - Threads: any, at once. It is atomic against other peers of the target's device, but not against its
///   CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_fetch_add(
    conn: *mut rdk_conn,
    at: *const rdk_remote,
    offset: u64,
    add: u64,
    old: *mut u64,
    timeout_ms: c_int,
) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe {
        conn_of(conn)?
            .fetch_add(remote_of(at, "at")?, offset, add, ffi::timeout(timeout_ms)?)
            .map(|value| ffi::put(old, value))
    })
}

/// Replaces a 64-bit number by `desired` if it is `expected`, under the rules of `rdk_fetch_add`. It was
/// replaced if `*old` is `expected`.
///
/// - Errors: those of `rdk_fetch_add`.
/// - Buffers: none is kept.
/// - Threads: any, at once. It is atomic against other peers of the target's device, but not against its
///   CPU.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_compare_swap(
    conn: *mut rdk_conn,
    at: *const rdk_remote,
    offset: u64,
    expected: u64,
    desired: u64,
    old: *mut u64,
    timeout_ms: c_int,
) -> c_int {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe {
        let (at, timeout) = (remote_of(at, "at")?, ffi::timeout(timeout_ms)?);
        conn_of(conn)?.compare_swap(at, offset, expected, desired, timeout).map(|value| ffi::put(old, value))
    })
}

/// What a posted operation does, and the fields of `rdk_op` that it uses.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum rdk_op_kind {
    /// Sends `len` bytes of `data` as a message of any size.
    RDK_OP_SEND,
    /// Reads `len` bytes at `offset` of `remote` into `buffer`.
    RDK_OP_READ,
    /// Writes `len` bytes of `data` at `offset` of `remote`.
    RDK_OP_WRITE,
    /// Writes, and once the bytes are there gives `immediate` to the peer's `rdk_poll`.
    RDK_OP_WRITE_IMMEDIATE,
    /// Adds `value` at `offset` of `remote`.
    RDK_OP_FETCH_ADD,
    /// Puts `value` at `offset` of `remote` if `expected` is there.
    RDK_OP_COMPARE_SWAP,
}

/// One operation to post. It is copied, with `*remote`; the memory of `data` and `buffer` is the
/// library's until the completion is polled or the connection closed.
#[repr(C)]
pub struct rdk_op {
    pub kind: MaybeUninit<rdk_op_kind>,
    pub immediate: u32,
    /// Comes back in the completion.
    pub tag: u64,
    pub data: *const c_void,
    pub buffer: *mut c_void,
    pub len: usize,
    pub remote: *const rdk_remote,
    pub offset: u64,
    pub value: u64,
    pub expected: u64,
}

/// The end of a posted operation, or a peer's write with immediate.
#[repr(C)]
pub struct rdk_completion {
    /// The operation's tag, or the peer's immediate.
    pub tag: u64,
    /// For an atomic, the old number; else the length. Of a peer's write, only the last request counts.
    pub value: u64,
    /// 0, or the code of the failure that ended the connection; `rdk_last_error` has its cause.
    pub status: c_int,
    /// Whether this is a peer's write with immediate.
    pub from_peer: bool,
}

impl rdk_op {
    #[inline(always)]
    unsafe fn read(&self) -> Result<(u64, Op)> {
        use rdk_op_kind::*;
        const KINDS: [rdk_op_kind; 6] = [
            RDK_OP_SEND,
            RDK_OP_READ,
            RDK_OP_WRITE,
            RDK_OP_WRITE_IMMEDIATE,
            RDK_OP_FETCH_ADD,
            RDK_OP_COMPARE_SWAP,
        ];
        let local = |start: *const c_void, name| -> Result<Local> {
            // SAFETY: the program leaves the memory to the library until the completion.
            Ok(unsafe { Local::from_raw(ffi::range(start.cast(), self.len, name)?, self.len) })
        };
        // SAFETY: the caller's contract.
        let remote = || unsafe { remote_of(self.remote, "op.remote") };
        let (data, offset) = (|| local(self.data, "op.data"), self.offset);
        let op = match ffi::choice(&self.kind, &KINDS, "op.kind")? {
            RDK_OP_SEND => Op::Send { data: data()? },
            RDK_OP_READ => Op::Read { into: local(self.buffer, "op.buffer")?, from: *remote()?, offset },
            RDK_OP_WRITE => Op::Write { data: data()?, to: *remote()?, offset, immediate: None },
            RDK_OP_WRITE_IMMEDIATE => {
                Op::Write { data: data()?, to: *remote()?, offset, immediate: Some(self.immediate) }
            }
            RDK_OP_FETCH_ADD => Op::FetchAdd { at: *remote()?, offset, add: self.value },
            RDK_OP_COMPARE_SWAP => {
                Op::CompareSwap { at: *remote()?, offset, expected: self.expected, desired: self.value }
            }
        };
        Ok((self.tag, op))
    }
}

/// Posts operations without blocking, and returns how many were taken, from the first on. Up to 16 go
/// behind one doorbell. They run and complete in order, before later sends, and advance in any call that
/// waits on the connection, or in its poller.
///
/// - Errors: only if none was taken. `RDK_ETIMEDOUT` with `send_depth` operations not yet polled, or before
///   the handshake is over; `RDK_EINVAL`, `RDK_EMSGSIZE`, `RDK_EACCESS` or `RDK_ENOTSUP` as from the
///   blocking call; `RDK_ECLOSED`, `RDK_ELOST`, `RDK_ESHUTDOWN`, `RDK_ENOMEM`.
/// - Buffers: `ops` and each `*remote` are copied. The memory of `data` and `buffer` is the library's until
///   the completion is polled or the connection closed; inside a region, reads and writes do not copy it.
/// - Threads: any, at once. The operations of one call stay together.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_post(conn: *mut rdk_conn, ops: *const rdk_op, count: usize) -> ssize_t {
    // SAFETY: the module's contract.
    ffi::count(|| unsafe {
        let (conn, mut ops) = (conn_of(conn)?, ffi::array(ops, count, "ops")?.iter());
        if count == 0 {
            return Ok(0);
        }
        conn.post_each(
            #[inline(always)]
            || Some(ops.next()?.read()),
        )
    })
}

/// Takes up to `count` completions, and returns how many. Each posted operation gives exactly one, also
/// when the connection ends, so check its `status`.
///
/// - Errors: `RDK_ETIMEDOUT`, `RDK_ESHUTDOWN`; `RDK_ECLOSED` or `RDK_ELOST` after the last completion.
/// - Buffers: the memory of each completed operation is the program's again.
/// - Threads: any, at once. Each completion goes to one of them, whichever thread posted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_poll(
    conn: *mut rdk_conn,
    completions: *mut rdk_completion,
    count: usize,
    timeout_ms: c_int,
) -> ssize_t {
    ffi::count(|| {
        // SAFETY: the module's contract.
        let (conn, mut fill) = unsafe { (conn_of(conn)?, ffi::filler(completions, count, "completions")?) };
        conn.poll_each(count, ffi::timeout(timeout_ms)?, |outcome| {
            fill(match outcome {
                Outcome::Completed { tag, result: Ok(value) }
                | Outcome::Returned { tag, result: Ok(value), .. } => {
                    rdk_completion { tag, value, status: 0, from_peer: false }
                }
                Outcome::Completed { tag, result: Err(cause) }
                | Outcome::Returned { tag, result: Err(cause), .. } => {
                    rdk_completion { tag, value: 0, status: record(cause), from_peer: false }
                }
                Outcome::Notified { immediate, len } => {
                    rdk_completion { tag: immediate.into(), value: len.into(), status: 0, from_peer: true }
                }
            });
        })
    })
}
