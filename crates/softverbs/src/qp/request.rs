//! A send request, as the program wrote it and as it is kept while it waits.

use std::time::Instant;

use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use crate::shm::Span;
use crate::verbs::keys::{Asker, Denied, Key, access, for_each_piece, total_len};
use crate::verbs::owned::copy;
use crate::verbs::receive::{SgeList, copy_list};
use crate::verbs::table::{Id, Table};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(super) wr: &'a ibv_send_wr,
    pub(super) list: &'a [ibv_sge],
}

/// Reads a field of one of the request's unions.
macro_rules! field {
    ($(#[$doc:meta] $name:ident: $type:ty = $($path:ident).+;)*) => {$(
        #[$doc]
        #[inline(always)]
        pub(super) fn $name(&self) -> $type {
            // SAFETY: every variant is plain data, and callers ask for the one that the opcode selects.
            unsafe { self.wr.$($path).+ }
        }
    )*};
}

impl<'a> Request<'a> {
    /// # Safety
    /// If the request is inline, the memory that `list` names is readable for `'a`.
    #[inline(always)]
    pub unsafe fn new(wr: &'a ibv_send_wr, list: &'a [ibv_sge]) -> Self {
        Self { wr, list }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> u64 {
        total_len(self.list)
    }

    field! {
        /// The immediate data, or the key to invalidate.
        imm: u32 = imm_data_invalidated_rkey_union.imm_data;
        /// The target of a read or a write.
        rdma: rdma_t = wr.rdma;
        /// The target and operands of an atomic.
        atomic: atomic_t = wr.atomic;
        /// The destination of a datagram.
        ud: ud_t = wr.ud;
        /// The SRQ that an XRC request is for.
        srq: u32 = qp_type.xrc.remote_srqn;
        /// The window to bind, and how.
        bind: bind_mw_t = bind_mw_tso_union.bind_mw;
    }

    #[inline(always)]
    pub(super) fn has(&self, flag: ibv_send_flags) -> bool {
        self.wr.send_flags & flag.0 != 0
    }

    #[inline(always)]
    pub(super) fn is_atomic(&self) -> bool {
        matches!(self.wr.opcode, IBV_WR_ATOMIC_CMP_AND_SWP | IBV_WR_ATOMIC_FETCH_AND_ADD)
    }

    /// Whether the list is where an answer goes, and not what is sent.
    #[inline(always)]
    pub(super) fn fetches(&self) -> bool {
        self.wr.opcode == IBV_WR_RDMA_READ || self.is_atomic()
    }

    #[inline(always)]
    pub(super) fn is_send(&self) -> bool {
        matches!(self.wr.opcode, IBV_WR_SEND | IBV_WR_SEND_WITH_IMM | IBV_WR_SEND_WITH_INV)
    }

    #[inline(always)]
    pub(super) fn is_inline(&self) -> bool {
        self.has(ibv_send_flags::IBV_SEND_INLINE)
    }

    /// The address and the key of the peer's memory, for an operation that has them.
    #[inline(always)]
    pub(super) fn target(&self) -> (u64, u32) {
        (self.rdma().remote_addr, if self.is_atomic() { self.atomic().rkey } else { self.rdma().rkey })
    }

    #[inline(always)]
    pub(super) fn completion_opcode(&self) -> u8 {
        use ibv_wc_opcode::*;
        (match self.wr.opcode {
            IBV_WR_RDMA_WRITE | IBV_WR_RDMA_WRITE_WITH_IMM => IBV_WC_RDMA_WRITE,
            IBV_WR_RDMA_READ => IBV_WC_RDMA_READ,
            IBV_WR_ATOMIC_CMP_AND_SWP => IBV_WC_COMP_SWAP,
            IBV_WR_ATOMIC_FETCH_AND_ADD => IBV_WC_FETCH_ADD,
            IBV_WR_LOCAL_INV => IBV_WC_LOCAL_INV,
            IBV_WR_BIND_MW => IBV_WC_BIND_MW,
            WR_ATOMIC_WRITE => WC_ATOMIC_WRITE,
            _ => IBV_WC_SEND,
        }) as u8
    }

    /// Fills `to` with the request's bytes from `offset` on.
    #[inline(always)]
    pub(super) fn gather(
        &self,
        keys: &Table<Key>,
        pd: Id,
        offset: usize,
        to: Span<'_>,
    ) -> Result<(), Denied> {
        for_each_piece(
            self.list,
            offset,
            to,
            #[inline(always)]
            |lkey, addr, piece| {
                piece.copy_from(self.source(keys, pd, lkey, addr, piece.len())?);
                Ok(())
            },
        )
    }

    #[inline(always)]
    fn source<'k>(
        &self,
        keys: &'k Table<Key>,
        pd: Id,
        lkey: u32,
        addr: u64,
        len: usize,
    ) -> Result<Span<'k>, Denied> {
        if self.is_inline() {
            return Ok(self.inline(addr, len));
        }
        keys.reach(Asker::local(pd, access::LOCAL_READ), lkey, addr, len as u64)
    }

    /// Part of an entry of an inline request.
    #[inline(always)]
    fn inline<'k>(&self, addr: u64, len: usize) -> Span<'k> {
        // SAFETY: `new` was promised this.
        unsafe { Span::new(addr as *mut u8, len) }
    }

    /// [`Self::gather`] of all the bytes, for the lanes: None on any failure.
    #[inline(always)]
    pub(super) fn gather_whole(&self, keys: &Table<Key>, pd: Id, to: Span<'_>) -> Option<()> {
        let mut offset = 0;
        for &ibv_sge { addr, length, lkey } in self.list {
            let asker = Asker::local(pd, access::LOCAL_READ);
            let from = if self.is_inline() {
                self.inline(addr, length as usize)
            } else {
                keys.find_span(asker, lkey, addr, length.into())?
            };
            to.get(offset, length as usize)?.copy_from(from);
            offset += length as usize;
        }
        Some(())
    }

    /// Like [`Self::gather`] of all the bytes, with the last of them landing last.
    #[inline(always)]
    pub(super) fn gather_in_order(&self, keys: &Table<Key>, pd: Id, to: Span<'_>) -> Result<(), Denied> {
        self.check_source(keys, pd)?;
        for_each_piece(
            self.list,
            0,
            to,
            #[inline(always)]
            |lkey, addr, piece| {
                piece.copy_in_order(self.source(keys, pd, lkey, addr, piece.len())?);
                Ok(())
            },
        )
    }

    /// Makes sure that a request which leaves in pieces cannot fail half way.
    #[inline(always)]
    pub(super) fn check_source(&self, keys: &Table<Key>, pd: Id) -> Result<(), Denied> {
        if self.is_inline() { Ok(()) } else { keys.check(Asker::local(pd, access::LOCAL_READ), self.list) }
    }
}

/// Opcodes that older headers lack.
pub const WR_ATOMIC_WRITE: ibv_wr_opcode::Type = 15;
const WC_ATOMIC_WRITE: ibv_wc_opcode::Type = 9;

/// A request that could not leave when it was posted.
pub struct Queued {
    wr: ibv_send_wr,
    list: SgeList,
    /// A copy of inline data, which `list` then names.
    _inline: Vec<u8>,
    /// Injected faults.
    pub not_before: Option<Instant>,
    pub doomed: bool,
}

impl Queued {
    pub fn new(request: &Request<'_>, keys: &Table<Key>) -> Self {
        let (mut list, mut inline) = (copy_list(request.list), Vec::new());
        if request.is_inline() {
            inline.resize(request.len() as usize, 0);
            request.gather(keys, 0, 0, Span::of_mut(&mut inline)).expect("inline data needs no key");
            list =
                copy_list(&[ibv_sge { addr: inline.as_ptr() as u64, length: request.len() as u32, lkey: 0 }]);
        }
        Self { wr: copy(request.wr), list, _inline: inline, not_before: None, doomed: false }
    }

    pub fn request(&self) -> Request<'_> {
        // SAFETY: inline data is in `self`.
        unsafe { Request::new(&self.wr, &self.list) }
    }
}
