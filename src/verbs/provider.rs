//! The table of control calls, filled once from rdma-core and once from the embedded device.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::io;
use std::ptr::{self, NonNull};

use libc::sockaddr;
use once_cell::sync::Lazy;
use rdma_sys::*;
use rustix::mm::{MapFlags, ProtFlags};

use crate::error::{Error, error};

mod system {
    pub use rdma_sys::*;

    // rdma-sys binds no name that starts with an underscore.
    unsafe extern "C" {
        pub fn _ibv_query_gid_table(
            context: *mut ibv_context,
            entries: *mut ibv_gid_entry,
            max_entries: usize,
            flags: u32,
            entry_size: usize,
        ) -> isize;
    }
}

type Allocate = unsafe extern "C" fn(usize) -> *mut c_void;
type Free = unsafe extern "C" fn(*mut c_void, usize);

macro_rules! provider_table {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// One implementation of libibverbs and librdmacm.
        pub struct Provider {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// The provider's own source of memory, which its peers can reach faster.
            allocator: Option<(Allocate, Free)>,
        }

        static SYSTEM: Lazy<Provider> = Lazy::new(|| {
            protect_from_fork();
            Provider { $($name: system::$name,)* allocator: preloaded_allocator() }
        });

        static EMBEDDED: Provider = Provider {
            $($name: softverbs::abi::$name,)*
            allocator: Some((softverbs::abi::softverbs_alloc, softverbs::abi::softverbs_free)),
        };
    };
}

provider_table! {
    ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(*mut *mut ibv_device);
    ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    ibv_close_device(*mut ibv_context) -> c_int;
    ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    ibv_query_pkey(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
    _ibv_query_gid_table(*mut ibv_context, *mut ibv_gid_entry, usize, u32, usize) -> isize;
    ibv_get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    ibv_ack_async_event(*mut ibv_async_event);
    ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    ibv_dealloc_pd(*mut ibv_pd) -> c_int;
    ibv_reg_mr(*mut ibv_pd, *mut c_void, usize, c_int) -> *mut ibv_mr;
    ibv_dereg_mr(*mut ibv_mr) -> c_int;
    ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int) -> *mut ibv_cq;
    ibv_destroy_cq(*mut ibv_cq) -> c_int;
    ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    ibv_ack_cq_events(*mut ibv_cq, c_uint);
    ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_int) -> c_int;
    ibv_query_qp(*mut ibv_qp, *mut ibv_qp_attr, c_int, *mut ibv_qp_init_attr) -> c_int;
    ibv_destroy_qp(*mut ibv_qp) -> c_int;
    ibv_create_srq(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    ibv_destroy_srq(*mut ibv_srq) -> c_int;
    rdma_create_event_channel() -> *mut rdma_event_channel;
    rdma_destroy_event_channel(*mut rdma_event_channel);
    rdma_get_cm_event(*mut rdma_event_channel, *mut *mut rdma_cm_event) -> c_int;
    rdma_ack_cm_event(*mut rdma_cm_event) -> c_int;
    rdma_create_id(*mut rdma_event_channel, *mut *mut rdma_cm_id, *mut c_void, rdma_port_space::Type) -> c_int;
    rdma_create_ep(*mut *mut rdma_cm_id, *mut rdma_addrinfo, *mut ibv_pd, *mut ibv_qp_init_attr) -> c_int;
    rdma_migrate_id(*mut rdma_cm_id, *mut rdma_event_channel) -> c_int;
    rdma_destroy_id(*mut rdma_cm_id) -> c_int;
    rdma_set_option(*mut rdma_cm_id, c_int, c_int, *mut c_void, usize) -> c_int;
    rdma_bind_addr(*mut rdma_cm_id, *mut sockaddr) -> c_int;
    rdma_listen(*mut rdma_cm_id, c_int) -> c_int;
    rdma_resolve_addr(*mut rdma_cm_id, *mut sockaddr, *mut sockaddr, c_int) -> c_int;
    rdma_resolve_route(*mut rdma_cm_id, c_int) -> c_int;
    rdma_init_qp_attr(*mut rdma_cm_id, *mut ibv_qp_attr, *mut c_int) -> c_int;
    rdma_connect(*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
    rdma_establish(*mut rdma_cm_id) -> c_int;
    rdma_accept(*mut rdma_cm_id, *mut rdma_conn_param) -> c_int;
    rdma_reject(*mut rdma_cm_id, *const c_void, u8) -> c_int;
    rdma_disconnect(*mut rdma_cm_id) -> c_int;
}

impl Provider {
    /// Whatever answers to rdma-core's names: the kernel's devices, or a preloaded stand-in.
    pub fn system() -> &'static Self {
        &SYSTEM
    }

    /// The software device. Under `rdmakit run` that is the preloaded one, so that a process never holds two.
    pub fn embedded() -> &'static Self {
        if Self::is_preloaded() { &SYSTEM } else { &EMBEDDED }
    }

    /// Whether `rdmakit run` has put the software device under rdma-core's names.
    pub fn is_preloaded() -> bool {
        preloaded_allocator().is_some()
    }

    /// What is wrong with the `RDMAKIT_SOFT_*` variables, if anything.
    pub fn embedded_settings_error() -> Option<Error> {
        softverbs::settings::Settings::from_env().err().map(|cause| error!(Invalid, "{cause}"))
    }

    /// Maps `len` zeroed bytes, aligned to a page.
    pub fn allocate(&self, len: usize) -> io::Result<NonNull<u8>> {
        let start = match self.allocator {
            // SAFETY: takes only a length.
            Some((allocate, _)) => unsafe { allocate(len) },
            // SAFETY: a fresh anonymous mapping aliases nothing.
            None => unsafe {
                let rights = ProtFlags::READ | ProtFlags::WRITE;
                rustix::mm::mmap_anonymous(ptr::null_mut(), len, rights, MapFlags::PRIVATE)?
            },
        };
        NonNull::new(start.cast()).ok_or_else(io::Error::last_os_error)
    }

    /// # Safety
    /// `start` and `len` are from this provider's [`allocate`](Self::allocate), and the memory is not used again.
    pub unsafe fn free(&self, start: NonNull<u8>, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.allocator {
                Some((_, free)) => free(start.as_ptr().cast(), len),
                None => super::destroyed("mapping", libc::munmap(start.as_ptr().cast(), len)),
            }
        }
    }
}

impl PartialEq for Provider {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self, other)
    }
}

fn preloaded_allocator() -> Option<(Allocate, Free)> {
    // SAFETY: the name is a C string.
    let find = |name: &CStr| NonNull::new(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) });
    let symbols = (find(c"softverbs_alloc")?, find(c"softverbs_free")?);
    // SAFETY: the preload library exports these names with these signatures.
    Some(unsafe {
        (
            std::mem::transmute::<NonNull<c_void>, Allocate>(symbols.0),
            std::mem::transmute::<NonNull<c_void>, Free>(symbols.1),
        )
    })
}

/// On kernels that do not copy pinned pages at a fork, the parent would lose them to its child.
fn protect_from_fork() {
    // SAFETY: neither call takes an argument.
    if unsafe { ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0 } {
        log::info!("memory was registered before rdmakit started, so fork() is unsafe on this kernel");
    }
}
