//! Device contexts, their queries and asynchronous events, and the domains that they hold.

use std::ffi::c_int;
use std::os::fd::{BorrowedFd, RawFd};

use rdma_sys::*;

use super::events::EventQueue;
use super::owned::Owned;
use super::table::Id;
use crate::abi::Out;
use crate::device::{COMP_VECTORS, Device, PORT, gid_to_raw};
use crate::engine::{Engine, Nic};
use crate::error::{Error, Result, ensure, error, wait_for_acks};

pub struct Context {
    raw: Owned<verbs_context>,
    pub device: u8,
    events: EventQueue<(ibv_event_type, Subject)>,
}

impl Context {
    pub fn raw(&self) -> *mut ibv_context {
        self.raw.as_ptr().wrapping_byte_add(std::mem::offset_of!(verbs_context, context)).cast()
    }
}

/// What an asynchronous event is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Qp(*mut ibv_qp),
    Cq(*mut ibv_cq),
    Srq(*mut ibv_srq),
    Port,
}

impl Subject {
    fn address(self) -> usize {
        match self {
            Self::Qp(qp) => qp.addr(),
            Self::Cq(cq) => cq.addr(),
            Self::Srq(srq) => srq.addr(),
            Self::Port => 0,
        }
    }
}

pub struct Pd {
    pub raw: Owned<ibv_pd>,
    pub context: Id,
    pub users: u32,
}

pub struct Xrcd {
    raw: Owned<ibv_xrcd>,
    pub context: Id,
    /// Handles opened on the same file are one domain.
    pub identity: (u64, u64),
    pub users: u32,
}

impl Nic {
    pub fn device_of(&self, context: Id) -> &Device {
        &self.devices[usize::from(self.contexts[context].device)]
    }

    pub fn device_behind(&self, context: *mut ibv_context) -> Result<&Device> {
        Ok(self.device_of(self.contexts.id(context)?))
    }

    pub fn raise(&mut self, context: Id, event: ibv_event_type, subject: Subject) {
        self.contexts[context].events.push((event, subject));
    }

    /// Readies an object's destruction: waits for the events that the program has, and drops the others.
    pub fn retract_events(&mut self, context: Id, subject: Subject) -> Result {
        let held = self.unacknowledged.get(&subject.address()).copied().unwrap_or(0);
        wait_for_acks(held, "ibv_ack_async_event")?;
        self.contexts[context].events.withdraw(|event| event.1 == subject);
        Ok(())
    }
}

impl Engine {
    pub fn device(&self, device: *mut ibv_device) -> Result<&Device> {
        let found = self.nic.devices.iter().find(|it| it.raw() == device);
        found.ok_or_else(|| error!(ENODEV, "{device:?} is not from this process's ibv_get_device_list"))
    }

    pub fn device_guid(&mut self, device: *mut ibv_device) -> Result<u64> {
        Ok(self.device(device)?.guid().to_be())
    }

    pub fn device_index(&mut self, device: *mut ibv_device) -> Result<c_int> {
        Ok(self.device(device)?.number.into())
    }

    pub fn open_device(&mut self, device: *mut ibv_device) -> Result<*mut ibv_context> {
        let number = self.device(device)?.number;
        self.start()?;
        let events = EventQueue::new()?;
        let mut raw = Owned::new(crate::abi::operations());
        raw.context.device = device;
        raw.context.cmd_fd = -1;
        raw.context.async_fd = events.fd();
        raw.context.num_comp_vectors = COMP_VECTORS;
        let context = Context { raw, device: number, events };
        self.nic.contexts.insert(context.raw(), context)
    }

    /// Like the kernel, destroys whatever the context still holds.
    pub fn close_device(&mut self, context: *mut ibv_context) -> Result {
        let id = self.nic.contexts.id(context)?;
        ensure!(!self.cm.owns(context), EBUSY, "this context belongs to rdma_cm");
        self.qps.select(|qp| qp.context == id).into_iter().for_each(|qp| self.remove_qp(qp));
        let nic = &mut self.nic;
        nic.srqs.select(|srq| srq.context == id).into_iter().for_each(|srq| nic.remove_srq(srq));
        nic.cqs.select(|cq| cq.context == id).into_iter().for_each(|cq| nic.remove_cq(cq));
        for pd in nic.pds.select(|pd| pd.context == id) {
            nic.remove_keys_of(pd);
            nic.ahs.select(|ah| ah.pd == pd).into_iter().for_each(|ah| drop(nic.ahs.remove(ah)));
            nic.pds.remove(pd);
        }
        nic.xrcds.select(|xrcd| xrcd.context == id).into_iter().for_each(|xrcd| drop(nic.xrcds.remove(xrcd)));
        nic.contexts.remove(id);
        Ok(())
    }

    pub fn query_device(&mut self, context: *mut ibv_context, out: Out<ibv_device_attr>) -> Result {
        out.set(self.nic.device_behind(context)?.attributes());
        Ok(())
    }

    pub fn port(&self, context: *mut ibv_context, port: impl Into<u32>) -> Result<&Device> {
        let device = self.nic.device_behind(context)?;
        device.check_port(port.into()).map(|()| device)
    }

    /// A slot of the GID table, which may be empty.
    pub fn gid_entry(
        &self,
        context: *mut ibv_context,
        port: u32,
        index: u32,
    ) -> Result<Option<ibv_gid_entry>> {
        const LOOPBACK_INTERFACE: u32 = 1;
        let device = self.port(context, port)?;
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
        &mut self,
        context: *mut ibv_context,
        port: u8,
        index: c_int,
        out: Out<ibv_gid>,
    ) -> Result {
        let entry = self.gid_entry(context, port.into(), index as u32)?;
        out.set(entry.map_or(ibv_gid { raw: [0; 16] }, |entry| entry.gid));
        Ok(())
    }

    /// Gives 1 for RoCE v2, and 0 for anything else.
    pub fn query_gid_type(
        &mut self,
        context: *mut ibv_context,
        port: u8,
        index: u32,
        out: Out<u32>,
    ) -> Result {
        let entry = self.gid_entry(context, port.into(), index)?;
        out.set(entry.is_some_and(|entry| entry.gid_type == IBV_GID_TYPE_ROCE_V2).into());
        Ok(())
    }

    pub fn query_pkey(&mut self, context: *mut ibv_context, port: u8, index: c_int, out: Out<u16>) -> Result {
        let pkey = self.port(context, port)?.pkeys().get(index as usize);
        out.set(pkey.ok_or_else(|| error!(EINVAL, "index {index} is beyond the P_Key table"))?.to_be());
        Ok(())
    }

    pub fn pkey_index(&mut self, context: *mut ibv_context, port: u8, pkey: u16) -> Result<c_int> {
        let index = self.port(context, port)?.pkeys().iter().position(|it| it.to_be() == pkey);
        Ok(index.ok_or_else(|| Error::routine(libc::ENOENT))? as c_int)
    }

    pub fn async_fd(&mut self, context: *mut ibv_context) -> Result<RawFd> {
        Ok(self.nic.contexts.find(context)?.events.fd())
    }

    pub fn take_async_event(&mut self, context: *mut ibv_context) -> Result<Option<ibv_async_event>> {
        let Some((event_type, subject)) = self.nic.contexts.find(context)?.events.pop() else {
            return Ok(None);
        };
        if subject != Subject::Port {
            *self.nic.unacknowledged.entry(subject.address()).or_default() += 1;
        }
        let mut element = ibv_async_event_element_t { qp: std::ptr::null_mut() };
        match subject {
            Subject::Qp(qp) => element.qp = qp,
            Subject::Cq(cq) => element.cq = cq,
            Subject::Srq(srq) => element.srq = srq,
            Subject::Port => element.port_num = PORT.into(),
        }
        Ok(Some(ibv_async_event { element, event_type }))
    }

    pub fn ack_async_event(&mut self, event: &ibv_async_event) -> Result {
        // SAFETY: `take_async_event` fills the whole union, and the pointer is not followed.
        let address = unsafe { event.element.qp }.addr();
        if let Some(held) = self.nic.unacknowledged.remove(&address).filter(|&held| held > 1) {
            self.nic.unacknowledged.insert(address, held - 1);
        }
        Ok(())
    }

    pub fn alloc_pd(&mut self, context: *mut ibv_context) -> Result<*mut ibv_pd> {
        let raw = Owned::new(ibv_pd { context, handle: self.nic.pds.next_id()? });
        self.nic.pds.insert(raw.as_ptr(), Pd { raw, context: self.nic.contexts.id(context)?, users: 0 })
    }

    pub fn dealloc_pd(&mut self, pd: *mut ibv_pd) -> Result {
        let id = self.nic.pds.id(pd)?;
        let users = self.nic.pds[id].users;
        ensure!(users == 0, EBUSY, "{users} QPs, SRQs, regions, windows or address handles still use the PD");
        self.nic.pds.remove(id);
        Ok(())
    }

    pub fn open_xrcd(
        &mut self,
        context: *mut ibv_context,
        attr: &ibv_xrcd_init_attr,
    ) -> Result<*mut ibv_xrcd> {
        type Mask = ibv_xrcd_init_attr_mask;
        ensure!(self.nic.device_behind(context)?.has_xrc(), EOPNOTSUPP, "this device has no XRC");
        let mask = Mask::IBV_XRCD_INIT_ATTR_FD | Mask::IBV_XRCD_INIT_ATTR_OFLAGS;
        ensure!(
            attr.comp_mask == mask.0,
            EINVAL,
            "comp_mask must be IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS"
        );
        let raw = Owned::new(ibv_xrcd { context });
        let identity = if attr.fd < 0 {
            (u64::MAX, raw.as_ptr().addr() as u64)
        } else {
            // SAFETY: the descriptor is not -1, and `fstat` copes with one that is not open.
            let file = rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(attr.fd) });
            file.map(|file| (file.st_dev, file.st_ino))
                .map_err(|_| error!(EBADF, "fd {} is not open", attr.fd))?
        };
        let exists = self.nic.xrcds.any(|xrcd| xrcd.identity == identity);
        ensure!(
            exists || attr.oflags & libc::O_CREAT != 0,
            EAGAIN,
            "there is no such domain, and oflags lacks O_CREAT"
        );
        ensure!(
            !exists || attr.oflags & libc::O_EXCL == 0,
            EINVAL,
            "the domain exists, and oflags has O_EXCL"
        );
        let xrcd = Xrcd { raw, context: self.nic.contexts.id(context)?, identity, users: 0 };
        self.nic.xrcds.insert(xrcd.raw.as_ptr(), xrcd)
    }

    pub fn close_xrcd(&mut self, xrcd: *mut ibv_xrcd) -> Result {
        let id = self.nic.xrcds.id(xrcd)?;
        let users = self.nic.xrcds[id].users;
        ensure!(users == 0, EBUSY, "{users} QPs or SRQs still use the XRC domain");
        self.nic.xrcds.remove(id);
        Ok(())
    }
}
