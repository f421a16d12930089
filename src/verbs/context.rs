//! An open device: its queries and its asynchronous events.

use std::io;
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rdma_sys::*;

use super::data_path::DataPath;
use super::provider::device_name;
use super::{Blank, ObjectKey, Provider, Raw, destroyed, fetched, status};
use crate::cancel::Shield;

/// Fetches one of the provider's extended calls, or fails with "not supported".
macro_rules! extended {
    ($context:expr, $call:ident) => {
        $context
            .extension(std::mem::offset_of!(rdma_sys::verbs_context, $call))
            // SAFETY: `extension` has checked that the provider's struct reaches this field.
            .and_then(|table| unsafe { (*table).$call })
            .ok_or_else(|| std::io::Error::from_raw_os_error(libc::EOPNOTSUPP))
    };
}
pub(super) use extended;

/// An open device.
pub struct Context {
    pub(super) raw: Raw<ibv_context>,
    pub provider: &'static Provider,
    vendor: u32,
}

/// One filled slot of a device's GID tables.
pub struct GidEntry {
    pub port: u8,
    pub index: u32,
    pub gid: [u8; 16],
    pub kind: ibv_gid_type,
}

/// An asynchronous event, by what it means for the queues that it concerns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AsyncEvent {
    /// One QP, CQ or SRQ is broken, for the reason given.
    Broken(ObjectKey, &'static str),
    /// A QP in the error state will take no more buffers from its SRQ.
    Drained(ObjectKey),
    /// The whole device is broken.
    DeviceFatal,
    /// Nothing that a connection must act on.
    Other(u32),
}

impl Context {
    pub fn open(provider: &'static Provider, name: &str) -> io::Result<Arc<Self>> {
        let raw = provider.with_devices(|devices| {
            // SAFETY: the devices are alive while the list is.
            let device = devices.iter().find(|&&device| unsafe { device_name(device) } == name);
            let device = device.ok_or_else(|| io::Error::from_raw_os_error(libc::ENODEV))?;
            // SAFETY: as above; an open device outlives the list.
            Raw::created(unsafe { (provider.ibv_open_device)(*device) })
        })??;
        let mut context = Self { raw, provider, vendor: 0 };
        context.vendor = context.query_device()?.vendor_id;
        rustix::io::ioctl_fionbio(&context, true)?;
        Ok(Arc::new(context))
    }

    pub(super) fn ops(&self) -> DataPath {
        // SAFETY: the context is alive, and its provider has filled the table.
        DataPath::new(unsafe { &(*self.raw.ptr()).ops }, self.vendor)
    }

    /// The extended context around this one, if it reaches back to the field at `offset`.
    ///
    /// The wrappers in rdma-sys test for it wrongly on 64-bit machines. The struct grows at its front.
    pub(super) fn extension(&self, offset: usize) -> Option<*const verbs_context> {
        let table =
            self.raw.ptr().wrapping_byte_sub(offset_of!(verbs_context, context)).cast::<verbs_context>();
        // SAFETY: the marker says that an extended context, and so its size field, precedes this one.
        let reaches = unsafe {
            (*self.raw.ptr()).abi_compat.addr() == usize::MAX
                && (*table).sz >= size_of::<verbs_context>() - offset
        };
        reaches.then_some(table.cast_const())
    }

    pub fn is_iwarp(&self) -> bool {
        // SAFETY: a context keeps its device alive.
        unsafe { (*(*self.raw.ptr()).device).transport_type == ibv_transport_type::IBV_TRANSPORT_IWARP }
    }

    pub fn query_device(&self) -> io::Result<ibv_device_attr> {
        let mut attributes = ibv_device_attr::blank();
        // SAFETY: a live context and a struct to fill.
        status(unsafe { (self.provider.ibv_query_device)(self.raw.ptr(), &mut attributes) })?;
        Ok(attributes)
    }

    pub fn query_port(&self, port: u8) -> io::Result<ibv_port_attr> {
        let mut attributes = ibv_port_attr::blank();
        let query = extended!(self, query_port)?;
        let _shield = Shield::new();
        // SAFETY: a live context, and a struct of the size given.
        status(unsafe { query(self.raw.ptr(), port, &mut attributes, size_of::<ibv_port_attr>()) })?;
        Ok(attributes)
    }

    pub fn query_pkey(&self, port: u8, index: u16) -> io::Result<u16> {
        let mut key = 0;
        // SAFETY: a live context and a value to fill.
        status(unsafe { (self.provider.ibv_query_pkey)(self.raw.ptr(), port, index.into(), &mut key) })?;
        Ok(u16::from_be(key))
    }

    /// The filled slots of all ports' tables, which have `slots` between them.
    pub fn query_gids(&self, slots: usize) -> io::Result<Vec<GidEntry>> {
        let mut table = Vec::from_iter(std::iter::repeat_with(ibv_gid_entry::blank).take(slots.max(1)));
        // SAFETY: the table has the length and the entry size given.
        let count = unsafe {
            let query = self.provider._ibv_query_gid_table;
            query(self.raw.ptr(), table.as_mut_ptr(), table.len(), 0, size_of::<ibv_gid_entry>())
        };
        let count = usize::try_from(count).map_err(|_| io::Error::from_raw_os_error(-count as i32))?;
        let entries = table.iter().take(count).map(|entry| GidEntry {
            port: entry.port_num as u8,
            index: entry.gid_index,
            // SAFETY: both views of the union are plain bytes.
            gid: unsafe { entry.gid.raw },
            kind: entry.gid_type,
        });
        Ok(entries.collect())
    }

    /// Takes the next event, as `read` makes of it. That runs before the acknowledgement, while the
    /// event's object cannot be destroyed and so its key cannot have been reused.
    pub fn next_event<T>(&self, read: impl FnOnce(AsyncEvent) -> T) -> Option<T> {
        let mut event = MaybeUninit::<ibv_async_event>::zeroed();
        let event = event.as_mut_ptr();
        // SAFETY: a live context and a struct to fill.
        if !fetched(unsafe { (self.provider.ibv_get_async_event)(self.raw.ptr(), event) }) {
            return None;
        }
        // SAFETY: filled above. The type is read as a number, as a newer library may have more of them.
        let (kind, key) =
            unsafe { ((&raw const (*event).event_type).cast::<u32>().read(), (*event).element.qp.addr()) };
        let result = read(AsyncEvent::classify(kind, key));
        // SAFETY: the event fetched above, acknowledged once.
        unsafe { (self.provider.ibv_ack_async_event)(event) };
        Some(result)
    }
}

impl AsyncEvent {
    fn classify(kind: u32, key: ObjectKey) -> Self {
        use ibv_event_type::*;
        let broken = |reason| Self::Broken(key, reason);
        [
            (IBV_EVENT_CQ_ERR, broken("the completion queue overran")),
            (IBV_EVENT_QP_FATAL, broken("the device reported a fatal error on the queue pair")),
            (IBV_EVENT_QP_REQ_ERR, broken("the peer made an invalid request")),
            (IBV_EVENT_QP_ACCESS_ERR, broken("the peer tried to reach memory that is not shared with it")),
            (IBV_EVENT_SRQ_ERR, broken("the device reported a fatal error on the shared receive queue")),
            (IBV_EVENT_QP_LAST_WQE_REACHED, Self::Drained(key)),
            (IBV_EVENT_DEVICE_FATAL, Self::DeviceFatal),
        ]
        .into_iter()
        .find_map(|(known, event)| (known as u32 == kind).then_some(event))
        .unwrap_or(Self::Other(kind))
    }
}

/// Readable when `next_event` has one.
impl AsFd for Context {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: open for as long as the context is.
        unsafe { BorrowedFd::borrow_raw((*self.raw.ptr()).async_fd) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: every child holds this context, so none is left.
        destroyed("device context", unsafe { (self.provider.ibv_close_device)(self.raw.ptr()) });
    }
}
