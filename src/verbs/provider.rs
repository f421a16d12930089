//! The table of control calls, filled once from rdma-core and once from the embedded device.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::io;
use std::ptr::{self, NonNull};

use libc::sockaddr;
use once_cell::sync::Lazy;
use rdma_sys::*;
use rustix::mm::{MapFlags, ProtFlags};

use super::Raw;
use crate::cancel::Shield;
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

/// A provider reads, writes and closes through the C library, where a cancel would take effect. A data call gets
/// here too, when its connection fails.
macro_rules! shielded {
    ($function:path, ($($argument:ident: $type:ty),*) $(-> $result:ty)?) => {{
        unsafe extern "C" fn call($($argument: $type),*) $(-> $result)? {
            let _shield = Shield::new();
            // SAFETY: the caller keeps the same function's contract.
            unsafe { $function($($argument),*) }
        }
        call
    }};
}

macro_rules! provider_table {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {
        /// One implementation of libibverbs and librdmacm.
        pub struct Provider {
            $(pub(super) $name: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
            /// The provider's own source of memory, which its peers can reach faster.
            allocator: Option<(Allocate, Free)>,
        }

        static SYSTEM: Lazy<Provider> = Lazy::new(|| {
            protect_from_fork();
            Provider {
                $($name: shielded!(system::$name, ($($argument: $type),*) $(-> $result)?),)*
                allocator: preloaded_allocator(),
            }
        });

        static EMBEDDED: Provider = Provider {
            $($name: shielded!(softverbs::abi::$name, ($($argument: $type),*) $(-> $result)?),)*
            allocator: Some((softverbs::abi::softverbs_alloc, softverbs::abi::softverbs_free)),
        };
    };
}

provider_table! {
    ibv_get_device_list(a: *mut c_int) -> *mut *mut ibv_device;
    ibv_free_device_list(a: *mut *mut ibv_device);
    ibv_open_device(a: *mut ibv_device) -> *mut ibv_context;
    ibv_close_device(a: *mut ibv_context) -> c_int;
    ibv_query_device(a: *mut ibv_context, b: *mut ibv_device_attr) -> c_int;
    ibv_query_pkey(a: *mut ibv_context, b: u8, c: c_int, d: *mut u16) -> c_int;
    _ibv_query_gid_table(a: *mut ibv_context, b: *mut ibv_gid_entry, c: usize, d: u32, e: usize) -> isize;
    ibv_get_async_event(a: *mut ibv_context, b: *mut ibv_async_event) -> c_int;
    ibv_ack_async_event(a: *mut ibv_async_event);
    ibv_alloc_pd(a: *mut ibv_context) -> *mut ibv_pd;
    ibv_dealloc_pd(a: *mut ibv_pd) -> c_int;
    ibv_reg_mr(a: *mut ibv_pd, b: *mut c_void, c: usize, d: c_int) -> *mut ibv_mr;
    ibv_dereg_mr(a: *mut ibv_mr) -> c_int;
    ibv_create_comp_channel(a: *mut ibv_context) -> *mut ibv_comp_channel;
    ibv_destroy_comp_channel(a: *mut ibv_comp_channel) -> c_int;
    ibv_create_cq(a: *mut ibv_context, b: c_int, c: *mut c_void, d: *mut ibv_comp_channel, e: c_int) -> *mut ibv_cq;
    ibv_destroy_cq(a: *mut ibv_cq) -> c_int;
    ibv_get_cq_event(a: *mut ibv_comp_channel, b: *mut *mut ibv_cq, c: *mut *mut c_void) -> c_int;
    ibv_ack_cq_events(a: *mut ibv_cq, b: c_uint);
    ibv_create_qp(a: *mut ibv_pd, b: *mut ibv_qp_init_attr) -> *mut ibv_qp;
    ibv_modify_qp(a: *mut ibv_qp, b: *mut ibv_qp_attr, c: c_int) -> c_int;
    ibv_query_qp(a: *mut ibv_qp, b: *mut ibv_qp_attr, c: c_int, d: *mut ibv_qp_init_attr) -> c_int;
    ibv_destroy_qp(a: *mut ibv_qp) -> c_int;
    ibv_create_srq(a: *mut ibv_pd, b: *mut ibv_srq_init_attr) -> *mut ibv_srq;
    ibv_destroy_srq(a: *mut ibv_srq) -> c_int;
    rdma_create_event_channel() -> *mut rdma_event_channel;
    rdma_destroy_event_channel(a: *mut rdma_event_channel);
    rdma_get_cm_event(a: *mut rdma_event_channel, b: *mut *mut rdma_cm_event) -> c_int;
    rdma_ack_cm_event(a: *mut rdma_cm_event) -> c_int;
    rdma_create_id(a: *mut rdma_event_channel, b: *mut *mut rdma_cm_id, c: *mut c_void, d: rdma_port_space::Type) -> c_int;
    rdma_create_ep(a: *mut *mut rdma_cm_id, b: *mut rdma_addrinfo, c: *mut ibv_pd, d: *mut ibv_qp_init_attr) -> c_int;
    rdma_migrate_id(a: *mut rdma_cm_id, b: *mut rdma_event_channel) -> c_int;
    rdma_destroy_id(a: *mut rdma_cm_id) -> c_int;
    rdma_set_option(a: *mut rdma_cm_id, b: c_int, c: c_int, d: *mut c_void, e: usize) -> c_int;
    rdma_bind_addr(a: *mut rdma_cm_id, b: *mut sockaddr) -> c_int;
    rdma_listen(a: *mut rdma_cm_id, b: c_int) -> c_int;
    rdma_resolve_addr(a: *mut rdma_cm_id, b: *mut sockaddr, c: *mut sockaddr, d: c_int) -> c_int;
    rdma_resolve_route(a: *mut rdma_cm_id, b: c_int) -> c_int;
    rdma_init_qp_attr(a: *mut rdma_cm_id, b: *mut ibv_qp_attr, c: *mut c_int) -> c_int;
    rdma_connect(a: *mut rdma_cm_id, b: *mut rdma_conn_param) -> c_int;
    rdma_establish(a: *mut rdma_cm_id) -> c_int;
    rdma_accept(a: *mut rdma_cm_id, b: *mut rdma_conn_param) -> c_int;
    rdma_reject(a: *mut rdma_cm_id, b: *const c_void, c: u8) -> c_int;
    rdma_disconnect(a: *mut rdma_cm_id) -> c_int;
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

    /// Whom its devices can reach, if that is not a matter of the network.
    pub fn limit_of_reach(&self) -> Option<&'static str> {
        (self == Self::embedded()).then_some(
            "the embedded device reaches only this machine's processes with the same user, network namespace \
             and RDMAKIT_SOFT_FABRIC, and the same version of the device",
        )
    }

    /// The names of the provider's devices.
    pub fn device_names(&self) -> io::Result<Vec<String>> {
        // SAFETY: the devices are alive while the list is.
        self.with_devices(|devices| devices.iter().map(|&device| unsafe { device_name(device) }).collect())
    }

    pub(super) fn with_devices<T>(&self, read: impl FnOnce(&[*mut ibv_device]) -> T) -> io::Result<T> {
        let mut count = 0;
        // SAFETY: the list holds `count` devices, and is freed once, after its last use.
        unsafe {
            let list = Raw::created((self.ibv_get_device_list)(&mut count))?;
            let result = read(std::slice::from_raw_parts(list.ptr(), count as usize));
            (self.ibv_free_device_list)(list.ptr());
            Ok(result)
        }
    }

    /// Maps `len` zeroed bytes, aligned to a page.
    pub fn allocate(&self, len: usize) -> io::Result<NonNull<u8>> {
        let _shield = Shield::new();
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
        let _shield = Shield::new();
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

/// # Safety
/// `device` is alive.
pub(super) unsafe fn device_name(device: *const ibv_device) -> String {
    // SAFETY: a live device's name is a C string.
    unsafe { CStr::from_ptr((*device).name.as_ptr()) }.to_string_lossy().into_owned()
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
