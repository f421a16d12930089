//! Memory regions and windows.

use std::ffi::{c_int, c_void};

use rdma_sys::*;

use super::registry::Verbs;
use super::table::Id;
use crate::error::{Result, ensure, error};
use crate::ffi::Owned;
use crate::mem::guarded::{pages, populate};
use crate::mem::keys::{Grant, access};
use crate::mem::span::{Span, page_size};
use crate::qp::host::Host;

/// Flags that a device may ignore.
const OPTIONAL_ACCESS: u32 = 0x3ff0_0000 | ibv_access_flags::IBV_ACCESS_HUGETLB.0;

fn check_access(rights: u32) -> Result {
    use access::*;
    ensure!(rights & ON_DEMAND == 0, EOPNOTSUPP, "this device has no on-demand paging");
    let unknown = rights & !(LOCAL_WRITE | REMOTE | MW_BIND | ZERO_BASED | OPTIONAL_ACCESS);
    ensure!(unknown == 0, EINVAL, "the access flags {unknown:#x} are unknown");
    let sound = rights & (REMOTE_WRITE | REMOTE_ATOMIC) == 0 || rights & LOCAL_WRITE != 0;
    ensure!(
        sound,
        EINVAL,
        "IBV_ACCESS_REMOTE_WRITE and IBV_ACCESS_REMOTE_ATOMIC need IBV_ACCESS_LOCAL_WRITE"
    );
    Ok(())
}

fn locked_bytes(grant: &Grant) -> u64 {
    pages(grant.start, grant.len as usize).1 as u64
}

/// Checks a registration that takes the place of `replaced` locked bytes.
fn check_region(verbs: &Verbs, grant: &Grant, replaced: u64) -> Result {
    let Grant { len, start, .. } = *grant;
    check_access(grant.access)?;
    ensure!(len <= 1 << 47 && start.checked_add(len as usize).is_some(), EINVAL, "{len} bytes are too many");
    let limit = verbs.device_of(verbs.pds[grant.pd].context).limits.locked_memory;
    let (needed, used) = (locked_bytes(grant), verbs.locked - replaced);
    ensure!(
        used + needed <= limit,
        ENOMEM,
        "{needed} bytes on top of {used} exceed the locked-memory limit of {limit}"
    );
    Ok(())
}

/// Faults a region in, which takes long and so is done with no lock held. True if it lies in the heap.
pub fn pin(host: &Host, grant: &Grant) -> Result<bool> {
    let (start, len) = (std::ptr::with_exposed_provenance_mut(grant.start), grant.len as usize);
    let (in_heap, writable) = (
        host.node.heap.contains(grant.start, len),
        grant.access & (access::LOCAL_WRITE | access::MW_BIND) != 0,
    );
    // SAFETY: only the kernel looks at the range, and fails if it is not mapped.
    let is_usable = in_heap || populate(unsafe { Span::new(start, len) }, writable).is_ok();
    ensure!(
        is_usable,
        EFAULT,
        "the range at {start:?} is not all mapped{}",
        if writable { " writable" } else { "" }
    );
    Ok(in_heap)
}

/// What `ibv_reg_mr` is asked for, if that is allowed.
pub fn plan(
    verbs: &Verbs,
    pd: *mut ibv_pd,
    addr: *mut c_void,
    len: usize,
    iova: u64,
    access: u32,
) -> Result<Grant> {
    let (pd, start) = (verbs.pds.id(pd)?, addr.expose_provenance());
    let in_step = (iova ^ start as u64).is_multiple_of(page_size() as u64);
    ensure!(in_step, EINVAL, "addr {addr:?} and iova {iova:#x} differ in their offset within a page");
    let iova = if access & access::ZERO_BASED == 0 { iova } else { 0 };
    let grant = Grant { key: 0, pd, access, iova, len: len as u64, start };
    check_region(verbs, &grant, 0).map(|()| grant)
}

/// Makes a key valid, lends its region if that is `in_heap`, and gives the struct that shows it to the program.
fn activate(verbs: &mut Verbs, grant: Grant, in_heap: bool) -> Result<(ibv_mr, Grant)> {
    // SAFETY: the program gives the memory to the device by registering it, and the heap cannot shrink.
    let grant = unsafe { verbs.host.keys.add_region(grant, in_heap) }?;
    if in_heap {
        verbs.host.node.lend(grant, verbs.host.keys.table_len());
    }
    verbs.locked += locked_bytes(&grant);
    let (pd, key) = (&mut verbs.pds[grant.pd], grant.key);
    pd.users += 1;
    let (addr, length) = (std::ptr::with_exposed_provenance_mut(grant.start), grant.len as usize);
    Ok((
        ibv_mr {
            context: pd.raw.context,
            pd: pd.raw.as_ptr(),
            addr,
            length,
            handle: key >> 8,
            lkey: key,
            rkey: key,
        },
        grant,
    ))
}

/// Makes a key invalid. Before the call returns, whoever was using it has finished.
fn deactivate(verbs: &mut Verbs, grant: &Grant) -> Result {
    let (host, key) = (verbs.host.clone(), grant.key);
    let (removed, visitors) = (host.keys.remove_region(key)?, host.node.withdraw(key));
    verbs.locked -= locked_bytes(grant);
    verbs.pds[grant.pd].users -= 1;
    verbs.afterwards.push(Box::new(move || {
        host.keys.release(removed);
        host.node.see_visitors_out(key, visitors);
    }));
    Ok(())
}

/// Registers what [`plan`] gave and [`pin`] has faulted in.
pub fn register(verbs: &mut Verbs, pd: *mut ibv_pd, grant: Grant, in_heap: bool) -> Result<*mut ibv_mr> {
    let grant = Grant { pd: verbs.pds.id(pd)?, ..grant };
    check_region(verbs, &grant, 0)?;
    verbs.regions.next_id()?;
    let (raw, grant) = activate(verbs, grant, in_heap)?;
    let raw = Owned::new(raw);
    verbs.regions.insert(raw.as_ptr(), (raw, grant))
}

pub fn rereg_mr(
    verbs: &mut Verbs,
    mr: *mut ibv_mr,
    flags: c_int,
    pd: *mut ibv_pd,
    addr: *mut c_void,
    len: usize,
    rights: c_int,
) -> Result {
    type Flags = ibv_rereg_mr_flags;
    let id = verbs.regions.id(mr)?;
    ensure!(
        (1..=Flags::IBV_REREG_MR_FLAGS_SUPPORTED.0).contains(&(flags as u32)),
        EINVAL,
        "flags {flags:#x} are unknown"
    );
    let changes = |flag: Flags| flags as u32 & flag.0 != 0;
    let old = verbs.regions[id].1;
    let mut new = old;
    if changes(Flags::IBV_REREG_MR_CHANGE_PD) {
        new.pd = verbs.pds.id(pd)?;
        ensure!(
            verbs.pds[new.pd].context == verbs.pds[old.pd].context,
            EINVAL,
            "the new PD belongs to another context"
        );
    }
    if changes(Flags::IBV_REREG_MR_CHANGE_ACCESS) {
        new.access = rights as u32;
    }
    if changes(Flags::IBV_REREG_MR_CHANGE_TRANSLATION) {
        (new.start, new.len, new.iova) = (addr.expose_provenance(), len as u64, addr.addr() as u64);
    }
    check_region(verbs, &new, locked_bytes(&old))?;
    let in_heap = pin(&verbs.host, &new)?;
    deactivate(verbs, &old)?;
    let shown = activate(verbs, new, in_heap)?;
    let (raw, grant) = &mut verbs.regions[id];
    (**raw, *grant) = shown;
    Ok(())
}

pub fn dereg_mr(verbs: &mut Verbs, mr: *mut ibv_mr) -> Result {
    remove_region(verbs, verbs.regions.id(mr)?)
}

fn remove_region(verbs: &mut Verbs, id: Id) -> Result {
    deactivate(verbs, &{ verbs.regions[id].1 })?;
    verbs.regions.remove(id);
    Ok(())
}

pub fn alloc_mw(verbs: &mut Verbs, pd: *mut ibv_pd, type_: ibv_mw_type::Type) -> Result<*mut ibv_mw> {
    let (id, handle) = (verbs.pds.id(pd)?, verbs.windows.next_id()?);
    let rkey = match type_ {
        ibv_mw_type::IBV_MW_TYPE_1 | ibv_mw_type::IBV_MW_TYPE_2 => {
            verbs.host.keys.add_window(id, type_ == ibv_mw_type::IBV_MW_TYPE_2)?
        }
        _ => return Err(error!(EINVAL, "there is no window type {type_}")),
    };
    let raw = Owned::new(ibv_mw { context: verbs.pds[id].raw.context, pd, rkey, handle, type_ });
    verbs.pds[id].users += 1;
    verbs.windows.insert(raw.as_ptr(), (raw, rkey, id))
}

pub fn dealloc_mw(verbs: &mut Verbs, mw: *mut ibv_mw) -> Result {
    remove_window(verbs, verbs.windows.id(mw)?);
    Ok(())
}

fn remove_window(verbs: &mut Verbs, id: Id) {
    let ((_, key, pd), host) = (*verbs.windows.remove(id), verbs.host.clone());
    verbs.pds[pd].users -= 1;
    host.keys.remove_window(key);
    verbs.afterwards.push(Box::new(move || host.keys.wait_for_readers()));
}

pub fn remove_keys_of(verbs: &mut Verbs, pd: Id) -> Result {
    verbs.windows.select(|window| window.2 == pd).into_iter().for_each(|window| remove_window(verbs, window));
    verbs
        .regions
        .select(|region| region.1.pd == pd)
        .into_iter()
        .try_for_each(|region| remove_region(verbs, region))
}
