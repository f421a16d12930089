//! A send request, as the program wrote it and as it is kept while it waits.

use std::time::Instant;

use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::address::Ah;
use super::packet::flag;
use crate::ffi::{Owned, copy};
use crate::mem::guarded::{Denied, Memory};
use crate::mem::keys::{Asker, Bind, Lookup, access, for_each_piece, total_len};
use crate::mem::span::Span;

/// A scatter-gather list that is kept. Almost all have one entry.
pub enum Buffers {
    One(ibv_sge),
    Many(Box<[ibv_sge]>),
}

impl Buffers {
    #[inline(always)]
    pub fn new(list: &[ibv_sge]) -> Self {
        if let [only] = list { Self::One(*only) } else { Self::Many(list.into()) }
    }

    #[inline(always)]
    pub fn list(&self) -> &[ibv_sge] {
        match self {
            Self::One(only) => std::slice::from_ref(only),
            Self::Many(list) => list,
        }
    }

    /// Calls `using` from two places, so that the compiler makes a version of it for one entry.
    #[inline(always)]
    pub fn with_list<T>(&self, using: impl FnOnce(&[ibv_sge]) -> T) -> T {
        match self {
            Self::One(only) => using(&[*only]),
            Self::Many(list) => using(list),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    wr: &'a ibv_send_wr,
    pub list: &'a [ibv_sge],
    /// A copy, which the compiler can keep as a constant.
    pub opcode: ibv_wr_opcode::Type,
    pub len: u64,
}

/// Reads a field of one of the request's unions.
macro_rules! field {
    ($(#[$doc:meta] $name:ident: $type:ty = $($path:ident).+;)*) => {$(
        #[$doc]
        #[inline(always)]
        pub fn $name(&self) -> $type {
            // SAFETY: every variant is plain data, and callers ask for the one that the opcode selects.
            unsafe { self.wr.$($path).+ }
        }
    )*};
}

impl<'a> Request<'a> {
    /// # Safety
    /// If the request is inline, the memory that `list` names is readable for `'a`. So are the address
    /// handle of a datagram, and the window and the region of a bind, unless they are null.
    #[inline(always)]
    pub unsafe fn new(wr: &'a ibv_send_wr, list: &'a [ibv_sge]) -> Self {
        Self { wr, list, opcode: wr.opcode, len: total_len(list) }
    }

    /// The same request, told to the compiler as one of this opcode and this many entries.
    #[inline(always)]
    pub fn narrowed<const OPCODE: u32, const ENTRIES: usize>(self) -> Narrow<'a, OPCODE, ENTRIES> {
        assert!(self.opcode == OPCODE);
        Narrow(self.wr, self.list.try_into().expect("the request has that many entries"))
    }

    #[inline(always)]
    pub fn wr_id(&self) -> u64 {
        self.wr.wr_id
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
        bind_mw: bind_mw_t = bind_mw_tso_union.bind_mw;
    }

    /// The address handle of a request that was posted to a UD queue pair.
    pub fn ah(&self) -> Option<&'a Ah> {
        // SAFETY: `new` was promised this, and each handle of this device is the start of an `Ah`.
        unsafe { self.ud().ah.cast::<Ah>().as_ref() }
    }

    fn bind(&self) -> Bind {
        let bind_mw_t { mw, rkey, bind_info: info } = self.bind_mw();
        // SAFETY: `new` was promised the window, and the region of a bind that is not empty.
        let (window, region) =
            unsafe { (mw.as_ref(), if info.length == 0 { None } else { info.mr.as_ref() }) };
        let (window, region) = (window.map_or(0, |mw| mw.rkey), region.map_or(0, |mr| mr.lkey));
        Bind {
            window,
            new_key: rkey,
            region,
            addr: info.addr,
            len: info.length,
            access: info.mw_access_flags,
        }
    }

    /// Whether it is executed by the requester itself.
    #[inline(always)]
    pub fn is_local(&self) -> bool {
        matches!(self.opcode, IBV_WR_BIND_MW | IBV_WR_LOCAL_INV)
    }

    #[inline(always)]
    pub fn has(&self, flag: ibv_send_flags) -> bool {
        self.wr.send_flags & flag.0 != 0
    }

    /// `ACK_REQUEST` if it is signalled, and `SOLICITED` if it is that.
    #[inline(always)]
    pub fn packet_flags(&self) -> u8 {
        const {
            assert!(ibv_send_flags::IBV_SEND_SIGNALED.0 == flag::ACK_REQUEST as u32);
            assert!(ibv_send_flags::IBV_SEND_SOLICITED.0 == flag::SOLICITED as u32);
        }
        self.wr.send_flags as u8 & (flag::ACK_REQUEST | flag::SOLICITED)
    }

    #[inline(always)]
    pub fn is_atomic(&self) -> bool {
        matches!(self.opcode, IBV_WR_ATOMIC_CMP_AND_SWP | IBV_WR_ATOMIC_FETCH_AND_ADD)
    }

    /// Whether the list is where an answer goes, and not what is sent.
    #[inline(always)]
    pub fn fetches(&self) -> bool {
        self.opcode == IBV_WR_RDMA_READ || self.is_atomic()
    }

    #[inline(always)]
    pub fn is_send(&self) -> bool {
        matches!(self.opcode, IBV_WR_SEND | IBV_WR_SEND_WITH_IMM | IBV_WR_SEND_WITH_INV)
    }

    #[inline(always)]
    pub fn is_inline(&self) -> bool {
        self.has(ibv_send_flags::IBV_SEND_INLINE)
    }

    /// The address and the key of the peer's memory, for an operation that has them.
    #[inline(always)]
    pub fn target(&self) -> (u64, u32) {
        (self.rdma().remote_addr, if self.is_atomic() { self.atomic().rkey } else { self.rdma().rkey })
    }

    #[inline(always)]
    pub fn completion_opcode(&self) -> u8 {
        use ibv_wc_opcode::*;
        (match self.opcode {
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
    pub fn gather(&self, keys: &Lookup<'_>, pd: u32, offset: usize, to: Span<'_>) -> Result<(), Denied> {
        for_each_piece(
            self.list,
            offset,
            to,
            #[inline(always)]
            |lkey, addr, piece| self.source(keys, pd, lkey, addr, piece.len())?.copy_to(piece),
        )
    }

    /// Like [`Self::gather`], with the last byte landing last.
    #[inline(always)]
    pub fn gather_in_order(
        &self,
        keys: &Lookup<'_>,
        pd: u32,
        offset: usize,
        to: Span<'_>,
    ) -> Result<(), Denied> {
        for_each_piece(
            self.list,
            offset,
            to,
            #[inline(always)]
            |lkey, addr, piece| self.source(keys, pd, lkey, addr, piece.len())?.copy_in_order_to(piece),
        )
    }

    #[inline(always)]
    fn source<'k>(
        &self,
        keys: &'k Lookup<'_>,
        pd: u32,
        lkey: u32,
        addr: u64,
        len: usize,
    ) -> Result<Memory<'k>, Denied> {
        if self.is_inline() {
            return Ok(Memory::new(self.inline(addr, len), false));
        }
        keys.reach(Asker::local(pd, access::LOCAL_READ), lkey, addr, len as u64)
    }

    /// Part of an entry of an inline request.
    #[inline(always)]
    fn inline<'k>(&self, addr: u64, len: usize) -> Span<'k> {
        // SAFETY: `new` was promised this.
        unsafe { Span::new(addr as *mut u8, len) }
    }

    /// Checks all of the list first, so that a request which moves in pieces does not fail half way.
    #[inline(always)]
    pub fn check_buffers(&self, keys: &Lookup<'_>, pd: u32, rights: u32) -> Result<(), Denied> {
        if self.is_inline() { Ok(()) } else { keys.check(Asker::local(pd, rights), self.list) }
    }
}

/// A request whose opcode and number of entries are constants.
pub struct Narrow<'a, const OPCODE: u32, const ENTRIES: usize>(&'a ibv_send_wr, &'a [ibv_sge; ENTRIES]);

impl<'a, const OPCODE: u32, const ENTRIES: usize> Narrow<'a, OPCODE, ENTRIES> {
    #[inline(always)]
    pub fn request(self) -> Request<'a> {
        Request { wr: self.0, list: self.1, opcode: OPCODE, len: total_len(self.1) }
    }
}

/// Opcodes that older headers lack.
pub const WR_ATOMIC_WRITE: ibv_wr_opcode::Type = 15;
const WC_ATOMIC_WRITE: ibv_wc_opcode::Type = 9;

/// A request that could not leave when it was posted, with copies of all that the program may now change.
pub struct Queued {
    wr: ibv_send_wr,
    buffers: Buffers,
    /// What `buffers` names, if the request is inline.
    _inline: Vec<u8>,
    /// What `wr` points to, if the request is a datagram.
    _ah: Option<Owned<Ah>>,
    pub bind: Option<Bind>,
    /// Injected faults.
    pub not_before: Option<Instant>,
    pub doomed: bool,
}

// SAFETY: the only pointers of `wr` that are followed lead into this value's own allocations.
unsafe impl Send for Queued {}

impl Queued {
    pub fn new(request: &Request<'_>, is_datagram: bool) -> Self {
        let (mut wr, mut buffers, mut inline) = (copy(request.wr), Buffers::new(request.list), Vec::new());
        if request.is_inline() {
            inline = request
                .list
                .iter()
                .flat_map(|sge| request.inline(sge.addr, sge.length as usize).to_vec())
                .collect();
            buffers =
                Buffers::One(ibv_sge { addr: inline.as_ptr() as u64, length: request.len as u32, lkey: 0 });
        }
        let ah = is_datagram.then(|| request.ah().copied().map(Owned::new)).flatten();
        if let Some(ah) = &ah {
            wr.wr.ud.ah = ah.as_ptr().cast();
        }
        let bind = (request.opcode == IBV_WR_BIND_MW).then(|| request.bind());
        Self { wr, buffers, _inline: inline, _ah: ah, bind, not_before: None, doomed: false }
    }

    pub fn request(&self) -> Request<'_> {
        // SAFETY: inline data and the address handle are in `self`, and a bind's pointers are not read again.
        unsafe { Request::new(&self.wr, self.buffers.list()) }
    }
}
