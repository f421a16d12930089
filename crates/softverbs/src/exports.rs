//! The list of exported functions, written once for this crate and for the preload library.

/// Calls a macro with a line `name(arguments) -> type = implementation;` for each function of `abi`.
///
/// The types are those of `rdma_sys` and `std::ffi`, which the caller must have in scope.
#[macro_export]
macro_rules! for_each_export {
    ($then:ident) => {
        $then! {
            softverbs_alloc(len: usize) -> *mut c_void = pointer function unlocked::allocate;
            softverbs_free(ptr: *mut c_void, len: usize) -> () = nothing function unlocked::free;

            ibv_get_device_list(count: *mut c_int) -> *mut *mut ibv_device = pointer function queries::device_list;
            ibv_free_device_list(list: *mut *mut ibv_device) -> () = nothing function queries::free_list;
            ibv_get_device_guid(device: *mut ibv_device) -> u64 = or_zero verbs context::device_guid;
            ibv_get_device_index(device: *mut ibv_device) -> c_int = or_minus_one verbs context::device_index;
            ibv_open_device(device: *mut ibv_device) -> *mut ibv_context = pointer verbs context::open_device;
            ibv_close_device(context: *mut ibv_context) -> c_int = minus_one verbs context::close_device;
            ibv_query_device(context: *mut ibv_context, attr: *mut ibv_device_attr) -> c_int
                = errno verbs context::query_device;
            ibv_query_port(context: *mut ibv_context, port: u8, attr: *mut _compat_ibv_port_attr) -> c_int
                = errno function queries::old_port;
            ibv_query_gid(context: *mut ibv_context, port: u8, index: c_int, gid: *mut ibv_gid) -> c_int
                = minus_one verbs context::query_gid;
            ibv_query_gid_type(context: *mut ibv_context, port: u8, index: c_uint, kind: *mut c_uint) -> c_int
                = minus_one verbs context::query_gid_type;
            _ibv_query_gid_ex(context: *mut ibv_context, port: u32, index: u32, entry: *mut ibv_gid_entry,
                flags: u32, size: usize) -> c_int = errno function queries::gid_entry;
            _ibv_query_gid_table(context: *mut ibv_context, entries: *mut ibv_gid_entry, room: usize,
                flags: u32, size: usize) -> isize = count function queries::gid_table;
            ibv_query_pkey(context: *mut ibv_context, port: u8, index: c_int, pkey: *mut u16) -> c_int
                = minus_one verbs context::query_pkey;
            ibv_get_pkey_index(context: *mut ibv_context, port: u8, pkey: u16) -> c_int
                = or_minus_one verbs context::pkey_index;
            ibv_get_async_event(context: *mut ibv_context, event: *mut ibv_async_event) -> c_int
                = minus_one function compound::async_event;
            ibv_ack_async_event(event: *mut ibv_async_event) -> () = nothing verbs context::ack_async_event;
            ibv_fork_init() -> c_int = errno function queries::fork_init;
            ibv_is_fork_initialized() -> c_uint = or_zero function queries::fork_status;

            ibv_alloc_pd(context: *mut ibv_context) -> *mut ibv_pd = pointer verbs context::alloc_pd;
            ibv_dealloc_pd(pd: *mut ibv_pd) -> c_int = errno verbs context::dealloc_pd;
            ibv_reg_mr(pd: *mut ibv_pd, addr: *mut c_void, length: usize, access: c_int) -> *mut ibv_mr
                = pointer function unlocked::register;
            ibv_reg_mr_iova(pd: *mut ibv_pd, addr: *mut c_void, length: usize, iova: u64, access: c_int)
                -> *mut ibv_mr = pointer function unlocked::register_at_old;
            ibv_reg_mr_iova2(pd: *mut ibv_pd, addr: *mut c_void, length: usize, iova: u64, access: c_uint)
                -> *mut ibv_mr = pointer function unlocked::register_at;
            ibv_rereg_mr(mr: *mut ibv_mr, flags: c_int, pd: *mut ibv_pd, addr: *mut c_void, length: usize,
                access: c_int) -> c_int = minus_one verbs memory::rereg_mr;
            ibv_dereg_mr(mr: *mut ibv_mr) -> c_int = errno function unlocked::deregister;

            ibv_create_comp_channel(context: *mut ibv_context) -> *mut ibv_comp_channel
                = pointer verbs cq::create_channel;
            ibv_destroy_comp_channel(channel: *mut ibv_comp_channel) -> c_int = errno verbs cq::destroy_channel;
            ibv_create_cq(context: *mut ibv_context, cqe: c_int, cq_context: *mut c_void,
                channel: *mut ibv_comp_channel, vector: c_int) -> *mut ibv_cq = pointer verbs cq::create_cq;
            ibv_resize_cq(cq: *mut ibv_cq, cqe: c_int) -> c_int = errno verbs cq::resize_cq;
            ibv_destroy_cq(cq: *mut ibv_cq) -> c_int = errno verbs cq::destroy_cq;
            ibv_get_cq_event(channel: *mut ibv_comp_channel, cq: *mut *mut ibv_cq, cq_context: *mut *mut c_void)
                -> c_int = minus_one function compound::cq_event;
            ibv_ack_cq_events(cq: *mut ibv_cq, count: c_uint) -> () = nothing verbs cq::ack_cq_events;

            ibv_create_srq(pd: *mut ibv_pd, init: *mut ibv_srq_init_attr) -> *mut ibv_srq
                = pointer verbs srq::create_srq;
            ibv_modify_srq(srq: *mut ibv_srq, attr: *mut ibv_srq_attr, mask: c_int) -> c_int
                = errno verbs srq::modify_srq;
            ibv_query_srq(srq: *mut ibv_srq, attr: *mut ibv_srq_attr) -> c_int = errno verbs srq::query_srq;
            ibv_destroy_srq(srq: *mut ibv_srq) -> c_int = errno verbs srq::destroy_srq;

            ibv_create_qp(pd: *mut ibv_pd, init: *mut ibv_qp_init_attr) -> *mut ibv_qp = pointer verbs qp::create_qp;
            ibv_qp_to_qp_ex(qp: *mut ibv_qp) -> *mut ibv_qp_ex = pointer verbs qp::qp_to_qp_ex;
            ibv_modify_qp(qp: *mut ibv_qp, attr: *mut ibv_qp_attr, mask: c_int) -> c_int = errno function unlocked::modify_qp;
            ibv_query_qp(qp: *mut ibv_qp, attr: *mut ibv_qp_attr, mask: c_int, init: *mut ibv_qp_init_attr)
                -> c_int = errno function unlocked::query_qp;
            ibv_query_qp_data_in_order(qp: *mut ibv_qp, op: c_uint, flags: u32) -> c_int
                = or_zero function queries::data_in_order;
            ibv_destroy_qp(qp: *mut ibv_qp) -> c_int = errno function unlocked::destroy_qp;

            ibv_create_ah(pd: *mut ibv_pd, attr: *mut ibv_ah_attr) -> *mut ibv_ah = pointer verbs address::create_ah;
            ibv_init_ah_from_wc(context: *mut ibv_context, port: u8, wc: *mut ibv_wc, grh: *mut ibv_grh,
                attr: *mut ibv_ah_attr) -> c_int = minus_one verbs address::init_ah_from_wc;
            ibv_create_ah_from_wc(pd: *mut ibv_pd, wc: *mut ibv_wc, grh: *mut ibv_grh, port: u8) -> *mut ibv_ah
                = pointer verbs address::create_ah_from_wc;
            ibv_destroy_ah(ah: *mut ibv_ah) -> c_int = errno verbs address::destroy_ah;

            rdma_create_event_channel() -> *mut rdma_event_channel = pointer cm events::create_event_channel;
            rdma_destroy_event_channel(channel: *mut rdma_event_channel) -> ()
                = nothing cm events::destroy_event_channel;
            rdma_get_cm_event(channel: *mut rdma_event_channel, event: *mut *mut rdma_cm_event) -> c_int
                = minus_one function compound::cm_event;
            rdma_ack_cm_event(event: *mut rdma_cm_event) -> c_int = minus_one cm manager::Cm::ack_cm_event;
            rdma_create_id(channel: *mut rdma_event_channel, id: *mut *mut rdma_cm_id, context: *mut c_void,
                ps: c_uint) -> c_int = minus_one cm lifetime::create_id;
            rdma_destroy_id(id: *mut rdma_cm_id) -> c_int = minus_one cm lifetime::destroy_id;
            rdma_migrate_id(id: *mut rdma_cm_id, channel: *mut rdma_event_channel) -> c_int
                = minus_one cm events::migrate_id;
            rdma_set_option(id: *mut rdma_cm_id, level: c_int, name: c_int, value: *mut c_void, len: usize)
                -> c_int = minus_one function compound::set_option;
            rdma_get_devices(count: *mut c_int) -> *mut *mut ibv_context = pointer function queries::context_list;
            rdma_free_devices(list: *mut *mut ibv_context) -> () = nothing function queries::free_list;
            rdma_getaddrinfo(node: *const std::ffi::c_char, service: *const std::ffi::c_char,
                hints: *const rdma_addrinfo, list: *mut *mut rdma_addrinfo) -> c_int
                = or_minus_one function addrinfo::look_up;
            rdma_freeaddrinfo(list: *mut rdma_addrinfo) -> () = nothing function addrinfo::free;
            rdma_get_src_port(id: *mut rdma_cm_id) -> u16 = or_zero cm lifetime::source_port;
            rdma_get_dst_port(id: *mut rdma_cm_id) -> u16 = or_zero cm lifetime::destination_port;

            rdma_bind_addr(id: *mut rdma_cm_id, addr: *mut libc::sockaddr) -> c_int = minus_one cm address::bind_address;
            rdma_listen(id: *mut rdma_cm_id, backlog: c_int) -> c_int = minus_one cm address::listen;
            rdma_resolve_addr(id: *mut rdma_cm_id, src: *mut libc::sockaddr, dst: *mut libc::sockaddr, ms: c_int)
                -> c_int = minus_one awaited address::resolve_address;
            rdma_resolve_route(id: *mut rdma_cm_id, ms: c_int) -> c_int = minus_one awaited address::resolve_route;
            rdma_connect(id: *mut rdma_cm_id, param: *mut rdma_conn_param) -> c_int = minus_one awaited connect::connect;
            rdma_get_request(listener: *mut rdma_cm_id, id: *mut *mut rdma_cm_id) -> c_int
                = minus_one function compound::request;
            rdma_accept(id: *mut rdma_cm_id, param: *mut rdma_conn_param) -> c_int = minus_one awaited connect::accept;
            rdma_reject(id: *mut rdma_cm_id, data: *const c_void, len: u8) -> c_int
                = minus_one function compound::reject;
            rdma_reject_ece(id: *mut rdma_cm_id, data: *const c_void, len: u8) -> c_int
                = minus_one function compound::reject;
            rdma_establish(id: *mut rdma_cm_id) -> c_int = minus_one cm connect::establish;
            rdma_notify(id: *mut rdma_cm_id, event: c_uint) -> c_int = minus_one cm connect::notify;
            rdma_disconnect(id: *mut rdma_cm_id) -> c_int = minus_one awaited connect::disconnect;

            rdma_init_qp_attr(id: *mut rdma_cm_id, attr: *mut ibv_qp_attr, mask: *mut c_int) -> c_int
                = minus_one cm qp_moves::init_qp_attr;
            rdma_create_qp(id: *mut rdma_cm_id, pd: *mut ibv_pd, init: *mut ibv_qp_init_attr) -> c_int
                = minus_one cm endpoint::cm_create_qp;
            rdma_create_qp_ex(id: *mut rdma_cm_id, init: *mut ibv_qp_init_attr_ex) -> c_int
                = minus_one cm endpoint::cm_create_qp_ex;
            rdma_destroy_qp(id: *mut rdma_cm_id) -> () = nothing cm endpoint::cm_destroy_qp;
            rdma_create_srq(id: *mut rdma_cm_id, pd: *mut ibv_pd, init: *mut ibv_srq_init_attr) -> c_int
                = minus_one cm endpoint::cm_create_srq;
            rdma_create_srq_ex(id: *mut rdma_cm_id, init: *mut ibv_srq_init_attr_ex) -> c_int
                = minus_one cm endpoint::cm_create_srq_ex;
            rdma_destroy_srq(id: *mut rdma_cm_id) -> () = nothing cm endpoint::cm_destroy_srq;
            rdma_create_ep(id: *mut *mut rdma_cm_id, info: *mut rdma_addrinfo, pd: *mut ibv_pd,
                init: *mut ibv_qp_init_attr) -> c_int = minus_one function compound::endpoint;
            rdma_destroy_ep(id: *mut rdma_cm_id) -> () = nothing cm endpoint::destroy_endpoint;

            // What the device lacks. These read no argument, so they declare none, and suit any release.
            ibv_attach_mcast() -> c_int = errno refused EOPNOTSUPP;
            ibv_detach_mcast() -> c_int = errno refused EOPNOTSUPP;
            ibv_query_ece() -> c_int = errno refused EOPNOTSUPP;
            ibv_set_ece() -> c_int = errno refused EOPNOTSUPP;
            ibv_query_port_speed() -> c_int = errno refused EOPNOTSUPP;
            ibv_resolve_eth_l2_from_gid() -> c_int = minus_one refused EOPNOTSUPP;
            ibv_reg_dmabuf_mr() -> *mut c_void = pointer refused EOPNOTSUPP;
            ibv_reg_mr_ex() -> *mut c_void = pointer refused EOPNOTSUPP;
            ibv_reg_buf_mr() -> *mut c_void = pointer refused EOPNOTSUPP;
            ibv_alloc_buf() -> *mut c_void = pointer refused EOPNOTSUPP;
            ibv_free_buf() -> () = nothing refused EOPNOTSUPP;
            ibv_export_buf_dmabuf_fd() -> c_int = minus_one refused EOPNOTSUPP;
            ibv_alloc_dmah() -> *mut c_void = pointer refused EOPNOTSUPP;
            ibv_create_comp_cntr() -> *mut c_void = pointer refused EOPNOTSUPP;
            _ibv_query_comp_cntr_caps() -> c_int = errno refused EOPNOTSUPP;
            ibv_qp_attach_comp_cntr() -> c_int = errno refused EOPNOTSUPP;
            ibv_import_device() -> *mut c_void = pointer refused EOPNOTSUPP;
            ibv_import_pd() -> *mut c_void = pointer refused EOPNOTSUPP;
            ibv_import_mr() -> *mut c_void = pointer refused EOPNOTSUPP;
            ibv_import_dm() -> *mut c_void = pointer refused EOPNOTSUPP;
            ibv_unimport_pd() -> () = nothing refused EOPNOTSUPP;
            ibv_unimport_mr() -> () = nothing refused EOPNOTSUPP;
            ibv_unimport_dm() -> () = nothing refused EOPNOTSUPP;
            rdma_join_multicast() -> c_int = minus_one refused EOPNOTSUPP;
            rdma_join_multicast_ex() -> c_int = minus_one refused EOPNOTSUPP;
            rdma_leave_multicast() -> c_int = minus_one refused EOPNOTSUPP;
            rdma_set_local_ece() -> c_int = minus_one refused EOPNOTSUPP;
            rdma_get_remote_ece() -> c_int = minus_one refused EOPNOTSUPP;
            rdma_resolve_addrinfo() -> c_int = minus_one refused EOPNOTSUPP;
            rdma_query_addrinfo() -> c_int = minus_one refused EOPNOTSUPP;
            rdma_write_cm_event() -> c_int = minus_one refused EOPNOTSUPP;
            rsocket() -> c_int = minus_one refused EOPNOTSUPP;
        }
    };
}

macro_rules! names {
    ($($name:ident $arguments:tt -> $result:ty = $($implementation:ident)+ $(:: $more:ident)*;)*) => {
        /// The names of the exported functions.
        pub const EXPORTS: &[&str] = &[$(stringify!($name)),*];
    };
}

for_each_export!(names);

/// The other calls, which rdma-core's headers make through a context's tables.
pub const OPERATIONS: [&str; 15] = [
    "ibv_post_send",
    "ibv_post_recv",
    "ibv_post_srq_recv",
    "ibv_poll_cq",
    "ibv_req_notify_cq",
    "ibv_query_device_ex",
    "ibv_create_cq_ex",
    "ibv_create_qp_ex",
    "ibv_create_srq_ex",
    "ibv_get_srq_num",
    "ibv_open_xrcd",
    "ibv_close_xrcd",
    "ibv_alloc_mw",
    "ibv_bind_mw",
    "ibv_dealloc_mw",
];
