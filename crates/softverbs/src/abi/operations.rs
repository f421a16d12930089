//! The calls that rdma-core's headers make through a context's tables of function pointers.

use std::ffi::{c_int, c_uint};

use rdma_sys::*;

use super::{builders, datapath, define, polling, queries};
use crate::verbs::owned::zeroed;

macro_rules! define_operations {
    ($($name:ident $arguments:tt -> $result:ty = $convention:ident $how:ident $($target:ident)::+;)*) => {
        define! { , $($name $arguments -> $result = $convention $how $($target)::+;)* }
        pub const NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}

define_operations! {
    ibv_query_port(context: *mut ibv_context, port: u8, attr: *mut ibv_port_attr, size: usize) -> c_int
        = errno function queries::port;
    ibv_query_device_ex(context: *mut ibv_context, input: *const ibv_query_device_ex_input,
        attr: *mut ibv_device_attr_ex, size: usize) -> c_int = errno function queries::device;
    ibv_create_cq_ex(context: *mut ibv_context, init: *mut ibv_cq_init_attr_ex) -> *mut ibv_cq_ex
        = pointer function polling::create;
    ibv_req_notify_cq(cq: *mut ibv_cq, solicited_only: c_int) -> c_int = errno method arm_cq;
    ibv_create_qp_ex(context: *mut ibv_context, init: *mut ibv_qp_init_attr_ex) -> *mut ibv_qp
        = pointer method create_qp_ex;
    ibv_create_srq_ex(context: *mut ibv_context, init: *mut ibv_srq_init_attr_ex) -> *mut ibv_srq
        = pointer method create_srq_ex;
    ibv_get_srq_num(srq: *mut ibv_srq, number: *mut u32) -> c_int = errno method srq_number;
    ibv_open_xrcd(context: *mut ibv_context, init: *mut ibv_xrcd_init_attr) -> *mut ibv_xrcd
        = pointer method open_xrcd;
    ibv_close_xrcd(xrcd: *mut ibv_xrcd) -> c_int = errno method close_xrcd;
    ibv_alloc_mw(pd: *mut ibv_pd, kind: c_uint) -> *mut ibv_mw = pointer method alloc_mw;
    ibv_bind_mw(qp: *mut ibv_qp, mw: *mut ibv_mw, bind: *mut ibv_mw_bind) -> c_int
        = errno function builders::bind_type_1;
    ibv_dealloc_mw(mw: *mut ibv_mw) -> c_int = errno method dealloc_mw;
}

/// A context with its tables filled in. The headers answer "not supported" for each entry left null.
pub fn operations() -> verbs_context {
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
    ops._compat_query_device = Some(super::ibv_query_device);
    ops._compat_query_port = Some(super::ibv_query_port);
    ops.alloc_mw = Some(ibv_alloc_mw);
    ops.bind_mw = Some(ibv_bind_mw);
    ops.dealloc_mw = Some(ibv_dealloc_mw);
    ops.req_notify_cq = Some(ibv_req_notify_cq);
    ops.poll_cq = Some(datapath::poll_cq);
    ops.post_send = Some(datapath::post_send);
    ops.post_recv = Some(datapath::post_recv);
    ops.post_srq_recv = Some(datapath::post_srq_recv);
    verbs
}
