//! Device contexts, their queries and asynchronous events, and the domains that they hold.

use std::ffi::c_int;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Instant;

use rdma_sys::*;

use super::registry::{Context, Pd, Verbs, Xrcd};
use super::{cq, memory, outage, qp, srq};
use crate::device::{COMP_VECTORS, Device, PORT, gid_to_raw};
use crate::error::{Error, Result, ensure, error};
use crate::ffi::{Out, Owned};
use crate::queue::events::{EventQueue, Events};
use crate::settings::{Fault, When};
use crate::timers::Timer;

pub fn device(verbs: &Verbs, device: *mut ibv_device) -> Result<&Arc<Device>> {
    let found = verbs.devices.iter().find(|it| it.raw() == device);
    found.ok_or_else(|| error!(ENODEV, "{device:?} is not from this process's ibv_get_device_list"))
}

pub fn device_guid(verbs: &mut Verbs, handle: *mut ibv_device) -> Result<u64> {
    Ok(device(verbs, handle)?.guid().to_be())
}

pub fn device_index(verbs: &mut Verbs, handle: *mut ibv_device) -> Result<c_int> {
    Ok(device(verbs, handle)?.number.into())
}

/// Joins the fabric and starts the progress thread, unless that has been done.
pub fn start(verbs: &mut Verbs) -> Result {
    let Some(start_thread) = verbs.start else { return Ok(()) };
    verbs.host.node.fabric.join()?;
    start_thread()?;
    verbs.start = None;
    for (position, fault) in verbs.host.faults.iter().enumerate() {
        match fault {
            Fault::Outage { when: When::After(delay), .. } => {
                verbs.host.timers.set(Timer::Outage(position), Instant::now() + *delay)
            }
            Fault::Outage { when: When::Requests(0), .. } => outage::begin(verbs, fault),
            _ => {}
        }
    }
    Ok(())
}

pub fn open_device(verbs: &mut Verbs, handle: *mut ibv_device) -> Result<*mut ibv_context> {
    let device = device(verbs, handle)?.clone();
    start(verbs)?;
    let events = EventQueue::new()?;
    let mut raw = Owned::new((verbs.templates.context)(verbs.host.faults.any() || crate::report::tracing()));
    raw.context.device = handle;
    raw.context.cmd_fd = -1;
    raw.context.async_fd = events.fd();
    raw.context.num_comp_vectors = COMP_VECTORS;
    let context = Context {
        raw,
        device,
        async_fd: events.fd(),
        events: Arc::new(Events::new(events)),
        is_shared: false,
    };
    verbs.contexts.insert(context.handle(), context)
}

/// Like the kernel, destroys whatever the context still holds.
pub fn close_device(verbs: &mut Verbs, context: *mut ibv_context) -> Result {
    let id = verbs.contexts.id(context)?;
    ensure!(!verbs.contexts[id].is_shared, EBUSY, "this context belongs to rdma_cm");
    verbs.qps.select(|qp| qp.context == id).into_iter().for_each(|qp| qp::remove(verbs, qp));
    verbs.srqs.select(|srq| srq.context == id).into_iter().for_each(|srq| srq::remove(verbs, srq));
    verbs.cqs.select(|cq| cq.context == id).into_iter().for_each(|cq| cq::remove(verbs, cq));
    for pd in verbs.pds.select(|pd| pd.context == id) {
        memory::remove_keys_of(verbs, pd)?;
        verbs.ahs.select(|ah| ah.pd == pd).into_iter().for_each(|ah| drop(verbs.ahs.remove(ah)));
        verbs.pds.remove(pd);
    }
    verbs.xrcds.select(|xrcd| xrcd.context == id).into_iter().for_each(|xrcd| drop(verbs.xrcds.remove(xrcd)));
    verbs.contexts.remove(id).events.close();
    Ok(())
}

pub fn query_device(verbs: &mut Verbs, context: *mut ibv_context, out: Out<ibv_device_attr>) -> Result {
    out.set(verbs.device_behind(context)?.attributes());
    Ok(())
}

/// A slot of the GID table, which may be empty.
pub fn gid_entry(
    verbs: &Verbs,
    context: *mut ibv_context,
    port: u32,
    index: u32,
) -> Result<Option<ibv_gid_entry>> {
    const LOOPBACK_INTERFACE: u32 = 1;
    let device = verbs.port(context, port)?;
    ensure!(index < device.gid_table_len(), EINVAL, "index {index} is beyond the GID table");
    let ndev_ifindex = if device.is_ethernet() { LOOPBACK_INTERFACE } else { 0 };
    Ok(device.gid(index).map(|(gid, gid_type)| ibv_gid_entry {
        gid: gid_to_raw(gid),
        gid_index: index,
        port_num: port,
        gid_type,
        ndev_ifindex,
    }))
}

pub fn query_gid(
    verbs: &mut Verbs,
    context: *mut ibv_context,
    port: u8,
    index: c_int,
    out: Out<ibv_gid>,
) -> Result {
    let entry = gid_entry(verbs, context, port.into(), index as u32)?;
    out.set(entry.map_or(ibv_gid { raw: [0; 16] }, |entry| entry.gid));
    Ok(())
}

/// Gives 1 for RoCE v2, and 0 for anything else.
pub fn query_gid_type(
    verbs: &mut Verbs,
    context: *mut ibv_context,
    port: u8,
    index: u32,
    out: Out<u32>,
) -> Result {
    let entry = gid_entry(verbs, context, port.into(), index)?;
    out.set(entry.is_some_and(|entry| entry.gid_type == IBV_GID_TYPE_ROCE_V2).into());
    Ok(())
}

pub fn query_pkey(
    verbs: &mut Verbs,
    context: *mut ibv_context,
    port: u8,
    index: c_int,
    out: Out<u16>,
) -> Result {
    let pkey = verbs.port(context, port)?.pkeys().get(index as usize);
    out.set(pkey.ok_or_else(|| error!(EINVAL, "index {index} is beyond the P_Key table"))?.to_be());
    Ok(())
}

pub fn pkey_index(verbs: &mut Verbs, context: *mut ibv_context, port: u8, pkey: u16) -> Result<c_int> {
    let index = verbs.port(context, port)?.pkeys().iter().position(|it| it.to_be() == pkey);
    Ok(index.ok_or_else(|| Error::routine(libc::ENOENT))? as c_int)
}

pub fn async_fd(verbs: &mut Verbs, context: *mut ibv_context) -> Result<RawFd> {
    Ok(verbs.contexts.find(context)?.async_fd)
}

pub fn take_async_event(verbs: &mut Verbs, context: *mut ibv_context) -> Result<Option<ibv_async_event>> {
    Ok(verbs.contexts.find(context)?.events.pop().map(|(event_type, queue)| {
        // Each kind of queue is a pointer in the union.
        let mut element = ibv_async_event_element_t { qp: std::ptr::with_exposed_provenance_mut(queue) };
        match queue {
            0 => element.port_num = PORT.into(),
            _ => *verbs.unacknowledged.entry(queue).or_default() += 1,
        }
        ibv_async_event { element, event_type }
    }))
}

pub fn ack_async_event(verbs: &mut Verbs, event: &ibv_async_event) -> Result {
    // SAFETY: `take_async_event` fills the whole union, and the pointer is not followed.
    let address = unsafe { event.element.qp }.addr();
    if let Some(held) = verbs.unacknowledged.remove(&address).filter(|&held| held > 1) {
        verbs.unacknowledged.insert(address, held - 1);
    }
    Ok(())
}

pub fn alloc_pd(verbs: &mut Verbs, context: *mut ibv_context) -> Result<*mut ibv_pd> {
    let raw = Owned::new(ibv_pd { context, handle: verbs.pds.next_id()? });
    verbs.pds.insert(raw.as_ptr(), Pd { raw, context: verbs.contexts.id(context)?, users: 0 })
}

pub fn dealloc_pd(verbs: &mut Verbs, pd: *mut ibv_pd) -> Result {
    let id = verbs.pds.id(pd)?;
    let users = verbs.pds[id].users;
    ensure!(users == 0, EBUSY, "{users} QPs, SRQs, regions, windows or address handles still use the PD");
    verbs.pds.remove(id);
    Ok(())
}

pub fn open_xrcd(
    verbs: &mut Verbs,
    context: *mut ibv_context,
    attr: &ibv_xrcd_init_attr,
) -> Result<*mut ibv_xrcd> {
    type Mask = ibv_xrcd_init_attr_mask;
    ensure!(verbs.device_behind(context)?.has_xrc(), EOPNOTSUPP, "this device has no XRC");
    let mask = Mask::IBV_XRCD_INIT_ATTR_FD | Mask::IBV_XRCD_INIT_ATTR_OFLAGS;
    ensure!(
        attr.comp_mask == mask.0,
        EINVAL,
        "comp_mask must be IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS"
    );
    // SAFETY: the descriptor is not -1, and `fstat` copes with one that is not open.
    let file =
        (attr.fd >= 0).then(|| rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(attr.fd) })).transpose();
    let file =
        file.map_err(|_| error!(EBADF, "fd {} is not open", attr.fd))?.map(|file| (file.st_dev, file.st_ino));
    let opened = |domain: &Arc<_>| verbs.xrcds.iter().any(|xrcd| Arc::ptr_eq(&xrcd.domain, domain));
    let domain = file.and_then(|file| verbs.xrc_files.get(&file)?.upgrade()).filter(opened);
    let exists = domain.is_some();
    ensure!(
        exists || attr.oflags & libc::O_CREAT != 0,
        EAGAIN,
        "there is no such domain, and oflags lacks O_CREAT"
    );
    ensure!(!exists || attr.oflags & libc::O_EXCL == 0, EINVAL, "the domain exists, and oflags has O_EXCL");
    let (raw, domain) = (Owned::new(ibv_xrcd { context }), domain.unwrap_or_default());
    verbs.xrc_files.retain(|_, domain| domain.strong_count() > 0);
    verbs.xrc_files.extend(file.map(|file| (file, Arc::downgrade(&domain))));
    let xrcd = Xrcd { raw, context: verbs.contexts.id(context)?, domain, users: 0 };
    verbs.xrcds.insert(xrcd.raw.as_ptr(), xrcd)
}

pub fn close_xrcd(verbs: &mut Verbs, xrcd: *mut ibv_xrcd) -> Result {
    let id = verbs.xrcds.id(xrcd)?;
    let users = verbs.xrcds[id].users;
    ensure!(users == 0, EBUSY, "{users} QPs or SRQs still use the XRC domain");
    verbs.xrcds.remove(id);
    Ok(())
}
