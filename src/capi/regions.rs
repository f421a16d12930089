//! Domains, regions, and the names of regions.

use std::ffi::{c_char, c_int, c_uint, c_void};

use super::ffi;
use super::options::{self, rdk_options};
use super::shared::rdk_domain;
use crate::error::{Result, error};
use crate::{Access, Domain, Region, Remote};

/// Memory that peers can reach, and that reads and writes use without a copy.
pub struct rdk_region(pub(super) Region);

/// Names a region to a peer. Send it as bytes: it reads the same on any byte order.
#[repr(C)]
pub struct rdk_remote {
    pub bytes: [u8; 32],
}

/// What peers may do to a region. Combine them with `|`.
#[repr(C)]
#[allow(dead_code, reason = "only C makes the values")]
pub enum rdk_access {
    RDK_REMOTE_READ = 1,
    RDK_REMOTE_WRITE = 2,
    RDK_REMOTE_ATOMIC = 4,
}

#[inline(always)]
pub(super) unsafe fn remote_of<'a>(remote: *const rdk_remote, name: &str) -> Result<&'a Remote> {
    // SAFETY: the caller's contract.
    Ok(zerocopy::transmute_ref!(&unsafe { ffi::borrow(remote, name) }?.bytes))
}

fn rights(access: c_uint) -> Result<Access> {
    let rights = access.try_into().ok().and_then(Access::from_bits);
    rights.ok_or_else(|| error!(Invalid, "access is {access:#x}; it must be 0 or RDK_REMOTE_* flags"))
}

/// Opens a domain on the device that `options` names, else on the one that reaches `host`, which may be
/// NULL.
///
/// - Errors: `RDK_EUNREACHABLE` if the name does not resolve; `RDK_ENODEV`, `RDK_ENOMEM`.
/// - Buffers: `host` and `options` are copied.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_domain_open(
    host: *const c_char,
    options: *const rdk_options,
    domain: *mut *mut rdk_domain,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::create(domain, "domain", || {
            let domain = Domain::open(ffi::optional_text(host, "host")?, &options::read(options)?)?;
            Ok(rdk_domain { domain, is_lent: false })
        })
    }
}

/// Frees a domain's handle. What was made in the domain keeps working, and a borrowed handle is left alone.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, once no other call uses the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_domain_close(domain: *mut rdk_domain) {
    // SAFETY: the module's contract; only a handle that is not lent came from `create`.
    unsafe {
        if domain.as_ref().is_some_and(|domain| !domain.is_lent) {
            ffi::destroy(domain);
        }
    }
}

/// Allocates a zeroed, page-aligned region with these `RDK_REMOTE_*` rights.
///
/// - Errors: `RDK_EINVAL` if `len` is 0; `RDK_ENOMEM`, also at the locked-memory limit; `RDK_ENOTSUP` for a
///   right that the device lacks.
/// - Buffers: the memory lasts until `rdk_region_close`.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_region_alloc(
    domain: *mut rdk_domain,
    len: usize,
    access: c_uint,
    region: *mut *mut rdk_region,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        ffi::create(region, "region", || {
            ffi::borrow(domain, "domain")?.domain.alloc(len, rights(access)?).map(rdk_region)
        })
    }
}

/// Makes a region of the program's memory. A read-only mapping registers too, with access 0 or
/// `RDK_REMOTE_READ`.
///
/// - Errors: `RDK_EINVAL` if the memory is not mapped, or is read-only and would be written; the others of
///   `rdk_region_alloc`.
/// - Buffers: `data` must stay mapped until `rdk_region_close`, and until posted work that uses it has
///   completed.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_region_register(
    domain: *mut rdk_domain,
    data: *const c_void,
    len: usize,
    access: c_uint,
    region: *mut *mut rdk_region,
) -> c_int {
    // SAFETY: the module's contract, and the program's promise to keep the memory mapped.
    unsafe {
        ffi::create(region, "region", || {
            let start = ffi::range(data.cast::<u8>(), len, "data")?;
            ffi::borrow(domain, "domain")?.domain.register(start, len, rights(access)?).map(rdk_region)
        })
    }
}

/// Returns a region's first byte.
///
/// - Errors: NULL, if `region` is NULL.
/// - Buffers: the memory lasts until `rdk_region_close`.
/// - Threads: any, at once. Peers with the right can change the bytes at any time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_region_data(region: *const rdk_region) -> *mut c_void {
    // SAFETY: the module's contract.
    ffi::pointer(|| Ok(unsafe { ffi::borrow(region, "region") }?.0.as_ptr().cast_const().cast()))
}

/// Returns the name to give to peers.
///
/// - Errors: all zeros, which names nothing, if `region` is NULL.
/// - Buffers: the name is a value, and works until `rdk_region_close`.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_region_remote(region: *const rdk_region) -> rdk_remote {
    // SAFETY: the module's contract.
    let name = || Ok(unsafe { ffi::borrow(region, "region") }?.0.remote().to_bytes());
    rdk_remote { bytes: ffi::guard_or(|_| [0; 32], name) }
}

/// Ends a region. Once it returns no peer reaches the memory: a later access gets `RDK_EACCESS` and ends that
/// peer's connection. Work that this program has posted on the memory still completes, and is not waited for.
///
/// - Errors: none.
/// - Buffers: memory from `rdk_region_alloc` is freed, and registered memory is the program's again, once that
///   work has completed.
/// - Threads: any, once no other call uses the handle or the memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_region_close(region: *mut rdk_region) {
    // SAFETY: the module's contract.
    unsafe { ffi::destroy(region) }
}

/// Returns a name for a peer that passes its own address and key. It has all rights; `len` UINT64_MAX means
/// unknown.
///
/// - Errors: none.
/// - Buffers: none.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub extern "C" fn rdk_remote_make(address: u64, len: u64, rkey: u32) -> rdk_remote {
    rdk_remote { bytes: Remote::new(address, len, rkey).to_bytes() }
}

/// Gives the parts of a name, for peers that want their own format. Any of the three may be NULL.
///
/// - Errors: none. If `remote` is NULL, nothing is written.
/// - Buffers: none is kept.
/// - Threads: any, at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn rdk_remote_parts(
    remote: *const rdk_remote,
    address: *mut u64,
    len: *mut u64,
    rkey: *mut u32,
) {
    // SAFETY: the module's contract.
    ffi::status(|| unsafe {
        let parts = remote_of(remote, "remote")?.parts();
        ffi::put(address, parts.0);
        ffi::put(len, parts.1);
        ffi::put(rkey, parts.2);
        Ok(())
    });
}
