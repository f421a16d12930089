//! The extended CQ: `ibv_start_poll`, and the `ibv_wc_read_*` functions.

use std::ffi::c_int;

use rdma_sys::*;

use crate::error::{Result, ensure};
use crate::ffi::zeroed;
use crate::progress::watchlist::RawCq;
use crate::runtime::process::with;
use crate::verbs::cq::create_cq;

/// The fields from the byte length to the DLID path bits, which every device has.
const STANDARD_FIELDS: u64 = 0x7f;

pub fn create(context: *mut ibv_context, init: &ibv_cq_init_attr_ex) -> Result<*mut ibv_cq_ex> {
    let with_flags = ibv_cq_init_attr_mask::IBV_CQ_INIT_ATTR_MASK_FLAGS.0;
    let flags = if init.comp_mask & with_flags == 0 { 0 } else { init.flags };
    let plain = init.comp_mask & !with_flags == 0
        && flags & !ibv_create_cq_attr_flags::IBV_CREATE_CQ_ATTR_SINGLE_THREADED.0 == 0;
    ensure!(plain, EOPNOTSUPP, "this device has no parent domains, and does not ignore overruns");
    ensure!(
        init.wc_flags & !STANDARD_FIELDS == 0,
        EOPNOTSUPP,
        "this device has no timestamps, VLANs, flow tags or tag matching"
    );
    with(|cm| {
        let handle = create_cq(
            &mut cm.verbs,
            context,
            init.cqe as c_int,
            init.cq_context,
            init.channel,
            init.comp_vector as c_int,
        )?;
        // SAFETY: the CQ is an extended one, and nobody else has it yet.
        let cq = unsafe { &mut *handle.cast::<ibv_cq_ex>() };
        cq.start_poll = Some(start_poll);
        cq.next_poll = Some(next_poll);
        cq.end_poll = Some(end_poll);
        install_readers(cq);
        Ok(handle.cast())
    })
}

unsafe extern "C" fn start_poll(cq: *mut ibv_cq_ex, _attr: *mut ibv_poll_cq_attr) -> c_int {
    // SAFETY: passed on.
    unsafe { next_poll(cq) }
}

unsafe extern "C" fn next_poll(cq: *mut ibv_cq_ex) -> c_int {
    let mut wc = zeroed::<ibv_wc>();
    // SAFETY: the headers pass an extended CQ, which begins with a plain one and is followed by `current`.
    unsafe {
        match (*(*cq).context).ops.poll_cq.map_or(-libc::EINVAL, |poll_cq| poll_cq(cq.cast(), 1, &mut wc)) {
            0 => libc::ENOENT,
            1 => {
                ((*cq).wr_id, (*cq).status) = (wc.wr_id, wc.status);
                (*cq.cast::<RawCq>()).current = wc;
                0
            }
            error => -error,
        }
    }
}

unsafe extern "C" fn end_poll(_cq: *mut ibv_cq_ex) {}

macro_rules! readers {
    ($($name:ident -> $type:ty = $($field:ident).+;)*) => {
        fn install_readers(cq: &mut ibv_cq_ex) {$(
            unsafe extern "C" fn $name(cq: *mut ibv_cq_ex) -> $type {
                // SAFETY: every extended CQ of this device is the start of a `RawCq`.
                unsafe { (*cq.cast::<RawCq>()).current.$($field).+.into() }
            }
            cq.$name = Some($name);
        )*}
    };
}

readers! {
    read_opcode -> u32 = opcode;
    read_vendor_err -> u32 = vendor_err;
    read_byte_len -> u32 = byte_len;
    read_imm_data -> u32 = imm_data_invalidated_rkey_union.imm_data;
    read_qp_num -> u32 = qp_num;
    read_src_qp -> u32 = src_qp;
    read_wc_flags -> u32 = wc_flags;
    read_slid -> u32 = slid;
    read_sl -> u8 = sl;
    read_dlid_path_bits -> u8 = dlid_path_bits;
}
