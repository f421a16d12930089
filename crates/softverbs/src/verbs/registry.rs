//! The objects that the program holds handles to, and who uses which. The data path never looks here.

use std::collections::HashMap;
use std::os::fd::RawFd;
use std::sync::{Arc, Weak};

use rdma_sys::*;

use super::table::{Id, Table};
use crate::device::{Device, MAX_OBJECTS};
use crate::error::{Result, wait_for_acks};
use crate::ffi::Owned;
use crate::mem::keys::Grant;
use crate::numbers::{MAX_KEYS, MAX_QPS};
use crate::progress::dispatcher::Dispatcher;
use crate::progress::watchlist::Cq;
use crate::qp::host::Host;
use crate::qp::pair::Qp;
use crate::queue::address::Ah;
use crate::queue::events::{AsyncEvents, Events};
use crate::queue::receive::{Srq, XrcDomain};
use crate::settings::Settings;

/// The tables of functions that the layer above wants in new objects.
#[derive(Clone, Copy)]
pub struct Templates {
    /// Is told whether calls are to be traced or counted.
    pub context: fn(bool) -> verbs_context,
    pub qp: fn() -> ibv_qp_ex,
    /// Makes every call through a context fail.
    pub disable: fn(&mut ibv_context),
}

pub struct Context {
    pub raw: Owned<verbs_context>,
    pub device: Arc<Device>,
    pub events: Arc<AsyncEvents>,
    pub async_fd: RawFd,
    /// rdma_cm has opened it, and keeps it.
    pub is_shared: bool,
}

impl Context {
    pub fn handle(&self) -> *mut ibv_context {
        self.raw.as_ptr().wrapping_byte_add(std::mem::offset_of!(verbs_context, context)).cast()
    }
}

pub struct Pd {
    pub raw: Owned<ibv_pd>,
    pub context: Id,
    pub users: u32,
}

pub struct Xrcd {
    pub raw: Owned<ibv_xrcd>,
    pub context: Id,
    pub domain: Arc<XrcDomain>,
    pub users: u32,
}

pub struct Channel {
    pub raw: Owned<ibv_comp_channel>,
    pub fd: RawFd,
    /// The handles of the CQs that have fired.
    pub events: Arc<Events<usize>>,
}

pub struct CqEntry {
    pub cq: Arc<Cq>,
    pub context: Id,
    pub channel: Option<Id>,
    pub users: u32,
    pub unacknowledged: u32,
}

pub struct SrqEntry {
    pub srq: Arc<Srq>,
    pub context: Id,
    /// The domain and the CQ of an XRC SRQ.
    pub xrc: Option<(Id, Id)>,
    pub users: u32,
}

pub struct QpEntry {
    pub qp: Arc<Qp>,
    pub context: Id,
    pub cqs: [Option<Id>; 2],
    pub srq: Option<Id>,
    pub xrcd: Option<Id>,
}

pub struct Verbs {
    pub host: Arc<Host>,
    pub dispatcher: Arc<Dispatcher>,
    pub devices: Vec<Arc<Device>>,
    pub contexts: Table<Context>,
    pub pds: Table<Pd>,
    pub xrcds: Table<Xrcd>,
    /// Handles that are opened on the same file, known by its device and inode, are one domain.
    pub xrc_files: HashMap<(u64, u64), Weak<XrcDomain>>,
    pub ahs: Table<Owned<Ah>>,
    pub channels: Table<Channel>,
    pub cqs: Table<CqEntry>,
    pub srqs: Table<SrqEntry>,
    pub qps: Table<QpEntry>,
    pub regions: Table<(Owned<ibv_mr>, Grant)>,
    /// Each with its key and its PD.
    pub windows: Table<(Owned<ibv_mw>, u32, Id)>,
    /// The bytes registered, in whole pages.
    pub locked: u64,
    /// The asynchronous events that the program holds, by the address of their object.
    pub unacknowledged: HashMap<usize, u32>,
    /// Waits that the current call has left for when the registry's lock is released.
    pub afterwards: Vec<Box<dyn FnOnce() + Send>>,
    pub templates: Templates,
    /// Starts the progress thread, which a program that only lists devices is spared.
    pub start: Option<fn() -> Result>,
}

impl Verbs {
    pub fn new(settings: &Settings, templates: Templates, start: fn() -> Result) -> Result<Self> {
        let host = Arc::new(Host::new(settings)?);
        let device = |(number, limits)| Arc::new(Device::new(number, settings.profile, limits));
        Ok(Self {
            dispatcher: Arc::new(Dispatcher::new(host.clone())),
            host,
            devices: (0..).zip(settings.devices.clone()).map(device).collect(),
            contexts: Table::new("context", MAX_OBJECTS),
            pds: Table::new("PD", MAX_OBJECTS),
            xrcds: Table::new("XRC domain", MAX_OBJECTS),
            xrc_files: HashMap::new(),
            ahs: Table::new("address handle", MAX_OBJECTS),
            channels: Table::new("completion channel", MAX_OBJECTS),
            cqs: Table::new("CQ", MAX_OBJECTS),
            srqs: Table::new("SRQ", MAX_QPS),
            qps: Table::new("QP", MAX_QPS),
            regions: Table::new("memory key", MAX_KEYS),
            windows: Table::new("window", MAX_KEYS),
            locked: 0,
            unacknowledged: HashMap::new(),
            afterwards: Vec::new(),
            templates,
            start: Some(start),
        })
    }

    pub fn device_of(&self, context: Id) -> &Arc<Device> {
        &self.contexts[context].device
    }

    pub fn device_behind(&self, context: *mut ibv_context) -> Result<&Device> {
        Ok(self.device_of(self.contexts.id(context)?))
    }

    pub fn port(&self, context: *mut ibv_context, port: impl Into<u32>) -> Result<&Device> {
        let device = self.device_behind(context)?;
        device.check_port(port.into()).map(|()| device)
    }

    /// Fails with "must wait" while the program holds events of an object that is to be destroyed.
    pub fn wait_for_event_acks<T>(&self, handle: *mut T) -> Result {
        wait_for_acks(self.unacknowledged.get(&handle.addr()).copied().unwrap_or(0), "ibv_ack_async_event")
    }

    /// Drops the events of a destroyed object that the program has not taken.
    pub fn retract_events<T>(&self, context: Id, handle: *mut T) {
        self.contexts[context].events.withdraw(|event| event.1 == handle.addr());
    }
}
