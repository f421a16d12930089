//! The extended QP: `ibv_wr_*` build ordinary requests, which `ibv_wr_complete` posts all or none of.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ops::Range;

use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::convert::bytes;
use super::datapath::{entries, post_all};
use super::outcome::{self, reported};
use crate::error::{Result, error};
use crate::ffi::zeroed;
use crate::queue::request::{Request, WR_ATOMIC_WRITE};

/// The requests between one `ibv_wr_start` and its end.
#[derive(Default)]
struct Batch {
    /// The address of the queue pair, or 0 when the batch is free for another.
    qp: usize,
    /// Each with its part of `entries`.
    requests: Vec<(ibv_send_wr, Range<usize>)>,
    /// An inline request has one, whose address is an offset in `inline` until the batch is posted.
    entries: Vec<ibv_sge>,
    inline: Vec<u8>,
}

thread_local! {
    /// Each thread builds its own batches, which therefore need no lock.
    static BATCHES: RefCell<Vec<Batch>> = const { RefCell::new(Vec::new()) };
}

fn batch<T>(qp: *mut ibv_qp_ex, change: impl FnOnce(&mut Batch) -> T) -> Option<T> {
    BATCHES
        .try_with(|all| all.borrow_mut().iter_mut().find(|batch| batch.qp == qp.addr()).map(change))
        .ok()?
}

impl Batch {
    fn clear(&mut self) {
        self.qp = 0;
        self.requests.clear();
        self.entries.clear();
        self.inline.clear();
    }

    fn set_entries(&mut self, list: &[ibv_sge], inline: bool) {
        let Some((wr, range)) = self.requests.last_mut() else { return };
        *range = self.entries.len()..self.entries.len() + list.len();
        self.entries.extend_from_slice(list);
        wr.send_flags |= if inline { ibv_send_flags::IBV_SEND_INLINE.0 } else { 0 };
    }

    fn set_inline<'a>(&mut self, pieces: impl Iterator<Item = &'a [u8]>) {
        let start = self.inline.len();
        pieces.for_each(|piece| self.inline.extend_from_slice(piece));
        let length = (self.inline.len() - start).try_into().unwrap_or(u32::MAX);
        self.set_entries(&[ibv_sge { addr: start as u64, length, lkey: 0 }], true);
    }

    fn post(&mut self, qp: *mut ibv_qp) -> Result {
        for (_, range) in
            self.requests.iter().filter(|(wr, _)| wr.send_flags & ibv_send_flags::IBV_SEND_INLINE.0 != 0)
        {
            self.entries[range.clone()]
                .iter_mut()
                .for_each(|entry| entry.addr += self.inline.as_ptr() as u64);
        }

        // SAFETY: inline entries now point into `self.inline`, and the headers have followed `qp` to get here.
        unsafe {
            post_all(
                qp,
                self.requests.iter().map(|(wr, range)| Request::new(wr, &self.entries[range.clone()])),
                true,
            )
        }
    }
}

unsafe extern "C" fn wr_start(qp: *mut ibv_qp_ex) {
    batch(qp, Batch::clear);
    if batch(std::ptr::null_mut(), |free| free.qp = qp.addr()).is_none() {
        let _ = BATCHES.try_with(|all| all.borrow_mut().push(Batch { qp: qp.addr(), ..Batch::default() }));
    }
}

unsafe extern "C" fn wr_abort(qp: *mut ibv_qp_ex) {
    batch(qp, Batch::clear);
}

unsafe extern "C" fn wr_complete(qp: *mut ibv_qp_ex) -> c_int {
    let posted = batch(qp, |batch| {
        let result = batch.post(qp.cast());
        batch.clear();
        result
    });
    let result = posted.unwrap_or_else(|| Err(error!(EINVAL, "this thread has not called ibv_wr_start")));
    outcome::errno(reported("ibv_wr_complete", &[("qp", &qp)], result))
}

/// Defines the functions that begin a request (`new`), change the last one (`wr`) or give it data (`data`).
macro_rules! builders {
    ($($name:ident($($argument:ident: $type:ty),*) $(new $opcode:ident)? $(wr |$wr:ident| $set:block)? $(data |$batch:ident| $add:block)?;)*) => {
        /// An extended queue pair with its functions filled in.
        pub fn work_request_builders() -> ibv_qp_ex {
            $(
                #[allow(unused_unsafe)]
                unsafe extern "C" fn $name(qp: *mut ibv_qp_ex, $($argument: $type),*) {
                    // SAFETY: the caller vouches for the queue pair and for each pointer, as the manual asks.
                    batch(qp, |batch| unsafe {
                        $(
                            let send_flags = (*qp).wr_flags & !ibv_send_flags::IBV_SEND_INLINE.0;
                            batch.requests.push((ibv_send_wr { wr_id: (*qp).wr_id, opcode: $opcode, send_flags, ..zeroed() }, 0..0));
                        )?
                        $(if let Some(($wr, _)) = batch.requests.last_mut() $set)?
                        $(let $batch = batch; $add)?
                    });
                }
            )*
            ibv_qp_ex { $($name: Some($name),)* wr_start: Some(wr_start), wr_abort: Some(wr_abort), wr_complete: Some(wr_complete), ..zeroed() }
        }
    };
}

builders! {
    wr_send() new IBV_WR_SEND;
    wr_send_imm(imm: u32) new IBV_WR_SEND_WITH_IMM wr |wr| { wr.imm_data_invalidated_rkey_union.imm_data = imm; };
    wr_send_inv(key: u32) new IBV_WR_SEND_WITH_INV wr |wr| { wr.imm_data_invalidated_rkey_union.imm_data = key; };
    wr_local_inv(key: u32) new IBV_WR_LOCAL_INV wr |wr| { wr.imm_data_invalidated_rkey_union.imm_data = key; };
    wr_rdma_read(rkey: u32, remote_addr: u64) new IBV_WR_RDMA_READ wr |wr| {
        wr.wr.rdma = rdma_t { remote_addr, rkey };
    };
    wr_rdma_write(rkey: u32, remote_addr: u64) new IBV_WR_RDMA_WRITE wr |wr| {
        wr.wr.rdma = rdma_t { remote_addr, rkey };
    };
    wr_rdma_write_imm(rkey: u32, remote_addr: u64, imm: u32) new IBV_WR_RDMA_WRITE_WITH_IMM wr |wr| {
        (wr.wr.rdma, wr.imm_data_invalidated_rkey_union.imm_data) = (rdma_t { remote_addr, rkey }, imm);
    };
    wr_atomic_write(rkey: u32, remote_addr: u64, value: *const c_void) new WR_ATOMIC_WRITE wr |wr| {
        wr.wr.rdma = rdma_t { remote_addr, rkey };
    } data |batch| { batch.set_inline([bytes(value, 8)].into_iter()); };
    wr_atomic_cmp_swp(rkey: u32, remote_addr: u64, compare: u64, swap: u64) new IBV_WR_ATOMIC_CMP_AND_SWP wr |wr| {
        wr.wr.atomic = atomic_t { remote_addr, compare_add: compare, swap, rkey };
    };
    wr_atomic_fetch_add(rkey: u32, remote_addr: u64, add: u64) new IBV_WR_ATOMIC_FETCH_AND_ADD wr |wr| {
        wr.wr.atomic = atomic_t { remote_addr, compare_add: add, swap: 0, rkey };
    };
    wr_bind_mw(mw: *mut ibv_mw, rkey: u32, info: *const ibv_mw_bind_info) new IBV_WR_BIND_MW wr |wr| {
        wr.bind_mw_tso_union.bind_mw = bind_mw_t { mw, rkey, bind_info: *info };
    };
    wr_set_ud_addr(ah: *mut ibv_ah, remote_qpn: u32, remote_qkey: u32) wr |wr| {
        wr.wr.ud = ud_t { ah, remote_qpn, remote_qkey };
    };
    wr_set_xrc_srqn(remote_srqn: u32) wr |wr| { wr.qp_type.xrc = xrc_t { remote_srqn }; };
    wr_set_sge(lkey: u32, addr: u64, length: u32) data |batch| {
        batch.set_entries(&[ibv_sge { addr, length, lkey }], false);
    };
    wr_set_sge_list(count: usize, list: *const ibv_sge) data |batch| {
        batch.set_entries(entries(list, count as c_int).unwrap_or_default(), false);
    };
    wr_set_inline_data(addr: *mut c_void, len: usize) data |batch| {
        batch.set_inline([bytes(addr, len)].into_iter());
    };
    wr_set_inline_data_list(count: usize, list: *const ibv_data_buf) data |batch| {
        batch.set_inline((0..count).map(|index| *list.add(index)).map(|piece| bytes(piece.addr, piece.length)));
    };
}

/// `ibv_bind_mw`, which gives a window of type 1 its next key.
pub fn bind_type_1(qp: *mut ibv_qp, mw: &mut ibv_mw, bind: &ibv_mw_bind) -> Result {
    let rkey = mw.rkey & !0xff | mw.rkey.wrapping_add(1) & 0xff;
    let mut wr =
        ibv_send_wr { wr_id: bind.wr_id, opcode: IBV_WR_BIND_MW, send_flags: bind.send_flags, ..zeroed() };
    wr.bind_mw_tso_union.bind_mw = bind_mw_t { mw, rkey, bind_info: bind.bind_info };
    // SAFETY: the request has no data, and the caller vouches for the queue pair, the window and the region.
    unsafe { post_all(qp, [Request::new(&wr, &[])].into_iter(), false) }?;
    mw.rkey = rkey;
    Ok(())
}
