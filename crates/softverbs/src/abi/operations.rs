//! The calls that rdma-core's headers make through a context's tables of function pointers.

use std::ffi::{c_int, c_uint};

use rdma_sys::*;

use super::convert::argument;
use super::define::define;
use super::{builders, datapath, outcome, polling, queries};
use crate::ffi::zeroed;
use crate::runtime::process;
use crate::verbs::registry::Templates;

pub const TEMPLATES: Templates =
    Templates { context: operations, qp: builders::work_request_builders, disable: datapath::disable };

define! { , process::current(),
    ibv_query_device(context: *mut ibv_context, attr: *mut ibv_device_attr) -> c_int = errno verbs context::query_device;
    old_query_port(context: *mut ibv_context, port: u8, attr: *mut _compat_ibv_port_attr) -> c_int
        = errno function queries::old_port;
    ibv_query_port(context: *mut ibv_context, port: u8, attr: *mut ibv_port_attr, size: usize) -> c_int
        = errno function queries::port;
    ibv_query_device_ex(context: *mut ibv_context, input: *const ibv_query_device_ex_input,
        attr: *mut ibv_device_attr_ex, size: usize) -> c_int = errno function queries::device;
    ibv_create_cq_ex(context: *mut ibv_context, init: *mut ibv_cq_init_attr_ex) -> *mut ibv_cq_ex
        = pointer function polling::create;
    ibv_req_notify_cq(cq: *mut ibv_cq, solicited_only: c_int) -> c_int = errno function datapath::arm;
    ibv_create_qp_ex(context: *mut ibv_context, init: *mut ibv_qp_init_attr_ex) -> *mut ibv_qp
        = pointer verbs qp::create_qp_ex;
    ibv_create_srq_ex(context: *mut ibv_context, init: *mut ibv_srq_init_attr_ex) -> *mut ibv_srq
        = pointer verbs srq::create_srq_ex;
    ibv_get_srq_num(srq: *mut ibv_srq, number: *mut u32) -> c_int = errno verbs srq::srq_number;
    ibv_open_xrcd(context: *mut ibv_context, init: *mut ibv_xrcd_init_attr) -> *mut ibv_xrcd
        = pointer verbs context::open_xrcd;
    ibv_close_xrcd(xrcd: *mut ibv_xrcd) -> c_int = errno verbs context::close_xrcd;
    ibv_alloc_mw(pd: *mut ibv_pd, kind: c_uint) -> *mut ibv_mw = pointer verbs memory::alloc_mw;
    ibv_bind_mw(qp: *mut ibv_qp, mw: *mut ibv_mw, bind: *mut ibv_mw_bind) -> c_int
        = errno function builders::bind_type_1;
    ibv_dealloc_mw(mw: *mut ibv_mw) -> c_int = errno verbs memory::dealloc_mw;
}

/// A context with its tables filled in. The headers answer "not supported" for each entry left null.
fn operations(is_observed: bool) -> verbs_context {
    let mut verbs = verbs_context {
        query_port: Some(ibv_query_port),
        query_device_ex: Some(ibv_query_device_ex),
        create_cq_ex: Some(ibv_create_cq_ex),
        create_qp_ex: Some(ibv_create_qp_ex),
        create_srq_ex: Some(ibv_create_srq_ex),
        get_srq_num: Some(ibv_get_srq_num),
        open_xrcd: Some(ibv_open_xrcd),
        close_xrcd: Some(ibv_close_xrcd),
        sz: size_of::<verbs_context>(),
        ..zeroed()
    };
    verbs.context.abi_compat = std::ptr::without_provenance_mut(usize::MAX);
    let ops = &mut verbs.context.ops;
    ops._compat_query_device = Some(ibv_query_device);
    ops._compat_query_port = Some(old_query_port);
    ops.alloc_mw = Some(ibv_alloc_mw);
    ops.bind_mw = Some(ibv_bind_mw);
    ops.dealloc_mw = Some(ibv_dealloc_mw);
    ops.req_notify_cq = Some(ibv_req_notify_cq);
    if is_observed {
        datapath::install::<true>(ops)
    } else {
        datapath::install::<false>(ops)
    }
    verbs
}
