//! Lists of work requests, built once and refilled for each doorbell.

use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use rdma_sys::*;

use super::{Blank, status};

/// A place in a peer's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub address: u64,
    /// Widened, because copying a half-written word with its padding stalls the CPU.
    pub rkey: u64,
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
    fn at(&self, index: usize) -> *mut T {
        assert!(index < self.0.len());
        self.0.as_ptr().cast::<T>().wrapping_add(index)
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
    gather: [ibv_sge; SendList::GATHER],
    scratch: [u8; SendList::SCRATCH],
}

/// Room for the send WQEs of one doorbell. Between doorbells no entry is linked to another.
pub struct SendList(Linked<SendEntry>);

impl SendList {
    /// A header and a payload.
    pub const GATHER: usize = 2;
    pub const CAPACITY: usize = 16;
    /// The bytes that each entry has for inline data: a header and a small message.
    pub const SCRATCH: usize = 8 + u8::MAX as usize;

    /// `remote_srq` is where an XRC sender's requests go; other queue pairs ignore it.
    pub fn new(remote_srq: u32) -> Self {
        let entries = Linked::new(Self::CAPACITY, || {
            let mut request = ibv_send_wr::blank();
            request.qp_type.xrc = xrc_t { remote_srqn: remote_srq };
            SendEntry { request, gather: [ibv_sge::blank(); Self::GATHER], scratch: [0; Self::SCRATCH] }
        });
        for index in 0..Self::CAPACITY {
            let entry = entries.at(index);
            // SAFETY: an entry of the array, which nothing else refers to.
            unsafe { (*entry).request.sg_list = (&raw mut (*entry).gather).cast() };
        }
        Self(entries)
    }

    #[inline(always)]
    fn entry(&self, index: usize) -> *mut SendEntry {
        assert!(index < Self::CAPACITY);
        self.0.0.as_ptr().cast::<SendEntry>().wrapping_add(index)
    }

    /// Writes entry `index`. `gather` names its memory, which may be its scratch, and says in how many pieces.
    #[inline(always)]
    pub fn set(
        &mut self,
        index: usize,
        (id, flags): (u64, u32),
        operation: Operation,
        gather: impl FnOnce(&mut [ibv_sge; Self::GATHER], &mut [u8; Self::SCRATCH]) -> c_int,
    ) {
        let entry = self.entry(index);
        // SAFETY: an entry of the array, which nothing else refers to.
        let (request, pieces, scratch) =
            unsafe { (&mut (*entry).request, &mut (*entry).gather, &mut (*entry).scratch) };
        (request.wr_id, request.send_flags) = (id, flags);
        operation.describe(request);
        request.num_sge = gather(pieces, scratch);
    }

    /// Asks for a completion for entry `index`.
    #[inline(always)]
    pub fn signal(&mut self, index: usize) {
        // SAFETY: an entry of the array, which nothing else refers to.
        unsafe { (*self.entry(index)).request.send_flags |= ibv_send_flags::IBV_SEND_SIGNALED.0 };
    }

    /// Hands the first `len` entries to `post` as a list. A failure comes with how many were not posted.
    #[inline(always)]
    pub(super) fn submit(
        &mut self,
        len: usize,
        post: impl FnOnce(*mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int,
    ) -> Result<(), (io::Error, usize)> {
        let link = |index: usize, next: *mut SendEntry| {
            // SAFETY: an entry of the array, which starts with its request.
            unsafe { (*self.entry(index - 1)).request.next = next.cast() }
        };
        if len == 1 {
            return status(post(self.entry(0).cast(), MaybeUninit::uninit().as_mut_ptr()))
                .map_err(|cause| (cause, 1));
        }
        (1..len).for_each(|index| link(index, self.entry(index)));
        let mut bad = ptr::null_mut();
        let code = post(self.entry(0).cast(), &mut bad);
        (1..len).for_each(|index| link(index, ptr::null_mut()));
        status(code).map_err(|cause| (cause, len - self.position(bad).min(len)))
    }

    #[cold]
    fn position(&self, request: *mut ibv_send_wr) -> usize {
        (0..Self::CAPACITY).position(|index| self.entry(index).cast() == request).unwrap_or(0)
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
        let rdma =
            |target: Target| wr_t { rdma: rdma_t { remote_addr: target.address, rkey: target.rkey as u32 } };
        let atomic = |target: Target, compare_add, swap| wr_t {
            atomic: atomic_t { remote_addr: target.address, compare_add, swap, rkey: target.rkey as u32 },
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

#[repr(C, align(64))]
struct RecvEntry {
    request: ibv_recv_wr,
    buffer: ibv_sge,
}

/// One receive request for each buffer of a queue, and the list of those that wait to be posted.
pub struct RecvChain {
    entries: Linked<RecvEntry>,
    first: *mut ibv_recv_wr,
}

// SAFETY: `first` points into the array that the chain owns.
unsafe impl Send for RecvChain {}

impl RecvChain {
    /// Marks the ids of receives, since a failed completion does not say which queue it is from.
    pub(super) const RECEIVE: u64 = 1 << 63;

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
        Self { entries, first: ptr::null_mut() }
    }

    /// The memory of a buffer.
    #[inline(always)]
    pub fn memory(&self, buffer: u32) -> ibv_sge {
        // SAFETY: an entry of the array.
        unsafe { (*self.entries.at(buffer as usize)).buffer }
    }

    #[inline(always)]
    pub fn entry(&mut self, buffer: u32) -> RecvWqe<'_> {
        RecvWqe { entry: self.entries.at(buffer as usize), chain: self }
    }

    pub fn clear(&mut self) {
        self.first = ptr::null_mut();
    }

    pub(super) fn submit(
        &mut self,
        post: impl FnOnce(*mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int,
    ) -> io::Result<()> {
        if self.first.is_null() {
            return Ok(());
        }
        status(post(std::mem::take(&mut self.first), &mut ptr::null_mut()))
    }
}

/// The request for one buffer.
pub struct RecvWqe<'a> {
    chain: &'a mut RecvChain,
    entry: *mut RecvEntry,
}

impl RecvWqe<'_> {
    #[inline(always)]
    pub fn memory(&self) -> ibv_sge {
        // SAFETY: an entry of the chain's array.
        unsafe { (*self.entry).buffer }
    }

    /// Lists a buffer that is neither posted nor listed.
    #[inline(always)]
    pub fn list(self) {
        // SAFETY: an entry of the chain's array, which starts with its request.
        unsafe { (*self.entry).request.next = self.chain.first };
        self.chain.first = self.entry.cast();
    }
}
