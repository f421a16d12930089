//! Lists of work requests, linked once and refilled for each doorbell.

use std::ffi::c_int;
use std::io;
use std::ptr::{self, NonNull};

use rdma_sys::*;

use super::{Blank, status};
use crate::copy::copy_small;

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub address: u64,
    pub rkey: u32,
}

/// What a send-queue request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Send,
    Read(Target),
    Write(Target),
    WriteImmediate(Target, u32),
    FetchAdd(Target, u64),
    CompareSwap { target: Target, expected: u64, desired: u64 },
}

/// An array whose entries point into one another, so it is reached only through one raw pointer.
struct Linked<T>(NonNull<[T]>);

// SAFETY: it owns the array, and every pointer in there is to the array itself or is never followed here.
unsafe impl<T> Send for Linked<T> {}

impl<T> Linked<T> {
    fn new(len: usize, blank: impl FnMut() -> T) -> Self {
        let entries: Box<[T]> = std::iter::repeat_with(blank).take(len).collect();
        Self(NonNull::from(Box::leak(entries)))
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Option<*mut T> {
        (index < self.0.len()).then(|| self.0.as_ptr().cast::<T>().wrapping_add(index))
    }

    #[inline]
    fn at(&self, index: usize) -> *mut T {
        self.get(index).expect("an index within the array")
    }
}

impl<T> Drop for Linked<T> {
    fn drop(&mut self) {
        // SAFETY: leaked from a box in `new`.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

#[repr(C)]
struct SendEntry {
    request: ibv_send_wr,
    gather: [ibv_sge; SendChain::GATHER],
    joined: Joined,
}

/// A header and its payload, side by side. Older bnxt_re and irdma providers garble inline data that
/// comes in two pieces, and all that they take inline fits here.
struct Joined([u8; 8 + Self::ROOM]);

impl Joined {
    const ROOM: usize = u8::MAX as usize - 1;
    const EMPTY: Self = Self([0; 8 + Self::ROOM]);

    #[inline(always)]
    fn fill(&mut self, header: [u8; 8], payload: &[u8]) -> &[u8] {
        let (start, rest) = self.0.split_at_mut(header.len());
        start.copy_from_slice(&header);
        copy_small(rest, payload);
        &self.0[..header.len() + payload.len()]
    }
}

#[inline(always)]
fn inline(bytes: &[u8]) -> ibv_sge {
    ibv_sge { addr: bytes.as_ptr().expose_provenance() as u64, length: bytes.len() as u32, lkey: 0 }
}

/// Requests that say where their pieces are listed, and for an XRC sender where they go.
fn send_entries(count: usize, remote_srq: u32) -> Linked<SendEntry> {
    let entries = Linked::new(count, || {
        let mut request = ibv_send_wr::blank();
        request.qp_type.xrc = xrc_t { remote_srqn: remote_srq };
        (request.opcode, request.num_sge) = (ibv_wr_opcode::IBV_WR_SEND, 1);
        SendEntry { request, gather: [ibv_sge::blank(); SendChain::GATHER], joined: Joined::EMPTY }
    });
    for index in 0..count {
        let entry = entries.at(index);
        // SAFETY: an entry of the array, which nothing else refers to.
        unsafe { (*entry).request.sg_list = (&raw mut (*entry).gather).cast() };
    }
    entries
}

/// A request for small inline sends that go by themselves. It is built once, and only patched.
pub struct LoneSend(Linked<SendEntry>);

impl LoneSend {
    /// The longest payload.
    pub const ROOM: usize = Joined::ROOM;

    pub fn new(remote_srq: u32) -> Self {
        let entries = send_entries(1, remote_srq);
        // SAFETY: the array's one entry, which nothing else refers to.
        unsafe { (*entries.at(0)).gather[0] = inline(&(*entries.at(0)).joined.0) };
        Self(entries)
    }

    /// Either every request has a `header` before its payload, or none has, and then no payload is empty.
    #[inline(always)]
    pub(super) fn patch(
        &mut self,
        id: u64,
        header: Option<[u8; 8]>,
        payload: &[u8],
        flags: u32,
    ) -> *mut ibv_send_wr {
        let entry = self.0.0.as_ptr().cast::<SendEntry>();
        // SAFETY: the array's one entry, which nothing else refers to.
        unsafe {
            ((*entry).request.wr_id, (*entry).request.send_flags) = (id, flags);
            let piece = &mut (*entry).gather[0];
            match header {
                Some(header) => piece.length = (*entry).joined.fill(header, payload).len() as u32,
                None => *piece = inline(payload),
            }
        }
        entry.cast()
    }
}

/// Send-queue requests that wait for one doorbell.
pub struct SendChain {
    entries: Linked<SendEntry>,
    len: usize,
    lists_empty_reads: bool,
}

impl SendChain {
    /// A header and a payload.
    pub const GATHER: usize = 2;
    pub const CAPACITY: usize = 16;

    /// `remote_srq` is where an XRC sender's requests go; other queue pairs ignore it.
    pub fn new(remote_srq: u32, is_iwarp: bool) -> Self {
        // siw takes a read's length from its first piece, whether or not there is one.
        Self { entries: send_entries(Self::CAPACITY, remote_srq), len: 0, lists_empty_reads: is_iwarp }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len == Self::CAPACITY
    }

    /// Appends a request. Inline data must stay alive until the chain is posted.
    #[inline(always)]
    pub fn push(&mut self, id: u64, operation: Operation, data: ibv_sge, flags: u32) {
        // Some devices read a zero length as 2 GiB, so an empty piece is left out.
        let is_listed = data.length != 0 || matches!(operation, Operation::Read(_)) && self.lists_empty_reads;
        self.append(id, operation, flags, |gather, _| {
            gather[0] = data;
            is_listed.into()
        });
    }

    /// Appends an inline send of `header` and then `payload`, which must stay alive until the chain is posted.
    #[inline(always)]
    pub fn push_frame(&mut self, id: u64, header: [u8; 8], payload: &[u8], flags: u32) {
        self.append(id, Operation::Send, flags, |gather, joined| {
            if payload.len() <= Joined::ROOM {
                gather[0] = inline(joined.fill(header, payload));
                return 1;
            }
            *gather = [inline(joined.fill(header, &[])), inline(payload)];
            2
        });
    }

    /// `list` names the request's memory, and says in how many pieces.
    #[inline(always)]
    fn append(
        &mut self,
        id: u64,
        operation: Operation,
        flags: u32,
        list: impl FnOnce(&mut [ibv_sge; Self::GATHER], &mut Joined) -> c_int,
    ) {
        let entry = self.entries.at(self.len);
        // SAFETY: this entry and the one before it are in the array, which nothing else refers to.
        unsafe {
            if self.len > 0 {
                (*entry.sub(1)).request.next = &raw mut (*entry).request;
            }
            let request = &mut (*entry).request;
            (request.wr_id, request.next, request.send_flags) = (id, ptr::null_mut(), flags);
            operation.describe(request);
            request.num_sge = list(&mut (*entry).gather, &mut (*entry).joined);
        }
        self.len += 1;
    }

    /// Asks for a completion for the last request.
    #[inline]
    pub fn signal_last(&mut self) {
        let last = self.entries.at(self.len - 1);
        // SAFETY: an entry of the array, which nothing else refers to.
        unsafe { (*last).request.send_flags |= ibv_send_flags::IBV_SEND_SIGNALED.0 };
    }

    #[inline(always)]
    pub(super) fn submit(
        &mut self,
        post: impl FnOnce(*mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int,
    ) -> Result<(), (io::Error, usize)> {
        let len = std::mem::take(&mut self.len);
        assert!(len > 0);
        let first = self.entries.at(0).cast();
        let mut bad = first;
        status(post(first, &mut bad)).map_err(|cause| (cause, len - self.position(bad).min(len)))
    }

    #[cold]
    fn position(&self, request: *mut ibv_send_wr) -> usize {
        (0..Self::CAPACITY).position(|index| self.entries.at(index).cast() == request).unwrap_or(0)
    }
}

impl Operation {
    /// Whether the peer answers it with data.
    #[inline(always)]
    pub fn fetches(self) -> bool {
        matches!(self, Self::Read(_)) || self.is_atomic()
    }

    #[inline(always)]
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::FetchAdd(..) | Self::CompareSwap { .. })
    }

    /// The request for the part of a transfer that starts at `offset`. Only the last carries an immediate.
    #[inline]
    pub fn piece(self, offset: u64, is_last: bool) -> Self {
        let at = |target: Target| Target { address: target.address + offset, ..target };
        match self {
            Self::Read(target) => Self::Read(at(target)),
            Self::WriteImmediate(target, immediate) if is_last => Self::WriteImmediate(at(target), immediate),
            Self::Write(target) | Self::WriteImmediate(target, _) => Self::Write(at(target)),
            whole => whole,
        }
    }

    #[inline(always)]
    fn describe(self, request: &mut ibv_send_wr) {
        use ibv_wr_opcode::*;
        let rdma = |target: Target| wr_t { rdma: rdma_t { remote_addr: target.address, rkey: target.rkey } };
        let atomic = |target: Target, compare_add, swap| wr_t {
            atomic: atomic_t { remote_addr: target.address, compare_add, swap, rkey: target.rkey },
        };
        match self {
            Self::Send => request.opcode = IBV_WR_SEND,
            Self::Read(target) => (request.opcode, request.wr) = (IBV_WR_RDMA_READ, rdma(target)),
            Self::Write(target) => (request.opcode, request.wr) = (IBV_WR_RDMA_WRITE, rdma(target)),
            Self::WriteImmediate(target, immediate) => {
                (request.opcode, request.wr) = (IBV_WR_RDMA_WRITE_WITH_IMM, rdma(target));
                request.imm_data_invalidated_rkey_union.imm_data = immediate.to_be();
            }
            Self::FetchAdd(target, add) => {
                (request.opcode, request.wr) = (IBV_WR_ATOMIC_FETCH_AND_ADD, atomic(target, add, 0));
            }
            Self::CompareSwap { target, expected, desired } => {
                (request.opcode, request.wr) = (IBV_WR_ATOMIC_CMP_AND_SWP, atomic(target, expected, desired));
            }
        }
    }
}

#[repr(C)]
struct RecvEntry {
    request: ibv_recv_wr,
    buffer: ibv_sge,
}

/// One receive request for each buffer of a queue, and the list of those that wait to be posted.
pub struct RecvChain {
    entries: Linked<RecvEntry>,
    first: *mut ibv_recv_wr,
    len: u32,
}

// SAFETY: `first` points into the array that the chain owns.
unsafe impl Send for RecvChain {}

impl RecvChain {
    /// Marks the ids of receives, since a failed completion does not say which queue it is from.
    const RECEIVE: u64 = 1 << 63;

    pub fn new(buffers: impl ExactSizeIterator<Item = ibv_sge>) -> Self {
        let blank = || RecvEntry { request: ibv_recv_wr::blank(), buffer: ibv_sge::blank() };
        let entries = Linked::new(buffers.len(), blank);
        for (index, buffer) in buffers.enumerate() {
            let entry = entries.at(index);
            let wr_id = Self::RECEIVE | index as u64;
            // SAFETY: an entry of the array, which nothing else refers to.
            unsafe {
                let sg_list = &raw mut (*entry).buffer;
                *entry = RecvEntry {
                    request: ibv_recv_wr { wr_id, next: ptr::null_mut(), sg_list, num_sge: 1 },
                    buffer,
                };
            }
        }
        Self { entries, first: ptr::null_mut(), len: 0 }
    }

    /// The buffer that a completion's id names, if it is a receive's.
    #[inline]
    pub fn buffer_of(id: u64) -> Option<u32> {
        (id & Self::RECEIVE != 0).then_some(id as u32)
    }

    #[inline]
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Shows `read` what a completion says has arrived in a buffer, and lists the buffer if that takes it.
    #[inline(always)]
    pub fn take<T>(&mut self, buffer: u32, len: u32, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
        let entry = self.entries.get(buffer as usize)?;
        // SAFETY: an entry of the array.
        let ibv_sge { addr, length, .. } = unsafe { (*entry).buffer };
        // SAFETY: within the buffer, which is mapped as long as its queue, and which the device has let go of.
        let bytes = (len <= length).then(|| unsafe {
            std::slice::from_raw_parts(ptr::with_exposed_provenance(addr as usize), len as usize)
        })?;
        read(bytes).inspect(|_| self.list(entry))
    }

    /// Lists a buffer that is neither posted nor listed.
    #[inline]
    pub fn push(&mut self, buffer: u32) {
        self.list(self.entries.at(buffer as usize));
    }

    #[inline(always)]
    fn list(&mut self, entry: *mut RecvEntry) {
        let request = entry.cast::<ibv_recv_wr>();
        // SAFETY: an entry of the array, which starts with its request.
        unsafe { (*request).next = self.first };
        self.first = request;
        self.len += 1;
    }

    /// Lists every buffer, for a queue that holds none.
    pub fn fill(&mut self) {
        (self.first, self.len) = (ptr::null_mut(), 0);
        (0..self.entries.0.len() as u32).rev().for_each(|buffer| self.push(buffer));
    }

    pub(super) fn submit(
        &mut self,
        post: impl FnOnce(*mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int,
    ) -> io::Result<()> {
        if self.first.is_null() {
            return Ok(());
        }
        self.len = 0;
        status(post(std::mem::take(&mut self.first), &mut ptr::null_mut()))
    }
}
