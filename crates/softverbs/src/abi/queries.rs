//! Queries whose results are lists, or structs of a size that the caller chooses.

use std::ffi::c_int;

use rdma_sys::*;

use crate::cm::lifetime;
use crate::device::PORT;
use crate::error::{Error, Result, ensure, error};
use crate::ffi::{Out, zeroed};
use crate::runtime::process::with;
use crate::verbs::context;

/// A null-terminated list, for [`free_list`].
fn list<T>(items: &[*mut T], count: Option<Out<c_int>>) -> Result<*mut *mut T> {
    // SAFETY: `calloc` has no precondition.
    let list = unsafe { libc::calloc(items.len() + 1, size_of::<*mut T>()) }.cast::<*mut T>();
    ensure!(!list.is_null(), ENOMEM, "there is no memory for the list");
    // SAFETY: the list has room for the items.
    unsafe { list.copy_from(items.as_ptr(), items.len()) };
    if let Some(count) = count {
        count.set(items.len() as c_int);
    }
    Ok(list)
}

pub fn device_list(count: Option<Out<c_int>>) -> Result<*mut *mut ibv_device> {
    with(|cm| list(&cm.verbs.devices.iter().map(|device| device.raw()).collect::<Vec<_>>(), count))
}

pub fn context_list(count: Option<Out<c_int>>) -> Result<*mut *mut ibv_context> {
    with(|cm| list(&lifetime::cm_contexts(cm)?, count))
}

pub unsafe fn free_list<T>(list: *mut *mut T) -> Result {
    // SAFETY: the list came from `calloc`.
    unsafe { libc::free(list.cast()) };
    Ok(())
}

/// Writes exactly `size` bytes: as much of `value` as fits, and zeros for fields newer than this build.
unsafe fn write_sized<T>(to: *mut T, size: usize, value: &T) -> Result {
    ensure!(!to.is_null(), EINVAL, "the place for the result is null");
    // SAFETY: the caller has `size` bytes there.
    unsafe {
        to.cast::<u8>().write_bytes(0, size);
        to.cast::<u8>().copy_from(std::ptr::from_ref(value).cast(), size.min(size_of::<T>()));
    }
    Ok(())
}

pub unsafe fn port(context: *mut ibv_context, port: u8, out: *mut ibv_port_attr, size: usize) -> Result {
    // SAFETY: the caller passed the size.
    with(|cm| unsafe { write_sized(out, size, &cm.verbs.port(context, port)?.port_attributes()) })
}

pub unsafe fn old_port(context: *mut ibv_context, number: u8, out: *mut _compat_ibv_port_attr) -> Result {
    // SAFETY: the old struct is the new one up to this field.
    unsafe { port(context, number, out.cast(), std::mem::offset_of!(ibv_port_attr, port_cap_flags2)) }
}

pub unsafe fn device(
    context: *mut ibv_context,
    _input: *const ibv_query_device_ex_input,
    out: *mut ibv_device_attr_ex,
    size: usize,
) -> Result {
    let orig_attr = with(|cm| Ok(cm.verbs.device_behind(context)?.attributes()))?;
    let device_cap_flags_ex = orig_attr.device_cap_flags.into();
    // SAFETY: the caller passed the size.
    unsafe {
        write_sized(
            out,
            size,
            &ibv_device_attr_ex { orig_attr, device_cap_flags_ex, phys_port_cnt_ex: 1, ..zeroed() },
        )
    }
}

pub unsafe fn gid_entry(
    context: *mut ibv_context,
    port: u32,
    index: u32,
    out: *mut ibv_gid_entry,
    flags: u32,
    size: usize,
) -> Result {
    ensure!(flags == 0, EINVAL, "flags must be 0");
    let entry = with(|cm| context::gid_entry(&cm.verbs, context, port, index))?
        .ok_or_else(|| Error::routine(libc::ENODATA))?;
    // SAFETY: the caller passed the size.
    unsafe { write_sized(out, size, &entry) }
}

pub unsafe fn gid_table(
    context: *mut ibv_context,
    out: *mut ibv_gid_entry,
    room: usize,
    flags: u32,
    size: usize,
) -> Result<usize> {
    ensure!(flags == 0, EINVAL, "flags must be 0");
    let entries = with(|cm| {
        let slots = 0..cm.verbs.device_behind(context)?.gid_table_len();
        slots
            .filter_map(|index| context::gid_entry(&cm.verbs, context, PORT.into(), index).transpose())
            .collect::<Result<Vec<_>>>()
    })?;
    if entries.len() > room {
        return Err(error!(EINVAL, "the table has {} entries, and there is room for {room}", entries.len()));
    }
    for (index, entry) in entries.iter().enumerate() {
        // SAFETY: the caller has `room` entries of `size` bytes.
        unsafe { write_sized(out.wrapping_byte_add(index * size), size, entry)? };
    }
    Ok(entries.len())
}

/// No page is pinned, so `fork` needs no preparation.
pub fn fork_init() -> Result {
    Ok(())
}

pub fn fork_status() -> Result<ibv_fork_status> {
    Ok(IBV_FORK_UNNEEDED)
}

/// Only a write's last byte is ordered, which is less than this call asks about.
pub fn data_in_order(qp: *mut ibv_qp, _opcode: u32, _flags: u32) -> Result<c_int> {
    with(|cm| cm.verbs.qps.id(qp).map(|_| 0))
}
