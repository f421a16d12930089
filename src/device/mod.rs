//! Devices and their ports: opening, describing and choosing.

mod channels;
mod choice;
mod diagnosis;
mod events;
mod info;
mod link;
mod port;
mod quirks;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use parking_lot::Mutex;
use rdma_sys::{ibv_atomic_cap, ibv_device_attr, ibv_device_cap_flags};

pub use self::channels::Channel;
use self::channels::Channels;
pub use self::choice::Selector;
pub use self::events::{Alerts, Event, Events, Route, Sink};
pub use self::info::{DeviceInfo, PortInfo, describe, devices};
pub use self::link::{Gid, GidKind, LinkLayer};
pub use self::port::{GidChoice, Mtu, Port};
use crate::error::{During, Result, ensure};
use crate::verbs::{Context, Cq, PerProcess, Provider};

/// An open device. A process opens each once and keeps it.
pub struct Device {
    pub name: String,
    pub context: Arc<Context>,
    pub limits: ibv_device_attr,
    pub events: Arc<Events>,
    /// The smallest inline size that the device has refused, which verbs has no query for.
    pub refused_inline: AtomicU32,
    breaks_fetch_add: bool,
    channels: Arc<Channels>,
}

impl Device {
    pub fn open(provider: &'static Provider, name: &str) -> Result<Arc<Self>> {
        static OPEN: PerProcess<Mutex<Vec<Arc<Device>>>> = PerProcess::new();
        let mut open = OPEN.get_or_try_init(|| Ok(Mutex::default()))?.lock();
        open.retain(|device| !device.events.is_fatal());
        if let Some(device) =
            open.iter().find(|device| device.context.provider == provider && device.name == name)
        {
            return Ok(device.clone());
        }
        let context = Context::open(provider, name).during("opening the device")?;
        let limits = context.query_device().during("querying the device")?;
        let events = Events::watch(&context)?;
        let device = Arc::new(Self {
            name: name.to_owned(),
            breaks_fetch_add: quirks::breaks_fetch_add(limits.vendor_id),
            limits,
            channels: Channels::new(&context, &events.routes),
            events,
            refused_inline: AtomicU32::new(u32::MAX),
            context,
        });
        open.push(device.clone());
        Ok(device)
    }

    /// A completion queue, and the channel that passes on its events for as long as it is kept.
    pub fn create_cq(&self, entries: u32) -> Result<(Arc<Cq>, Arc<Channel>)> {
        let channel = self.channels.for_new_queue()?;
        Ok((channel.create_cq(entries)?, channel))
    }

    pub fn has_atomics(&self) -> bool {
        self.limits.atomic_cap != ibv_atomic_cap::IBV_ATOMIC_NONE
    }

    pub fn has_srq(&self) -> bool {
        self.limits.max_srq > 0
    }

    pub fn has_xrc(&self) -> bool {
        self.limits.device_cap_flags & ibv_device_cap_flags::IBV_DEVICE_XRC.0 != 0
    }

    /// Refuses by name what the device lacks.
    #[inline(always)]
    pub fn require(&self, present: bool, feature: &str) -> Result<()> {
        ensure!(present, NotSupported, "device {} does not support {feature}", self.name);
        Ok(())
    }

    #[inline(always)]
    pub fn check_fetch_add(&self) -> Result<()> {
        ensure!(
            !self.breaks_fetch_add,
            NotSupported,
            "on device {}, fetch-add adds the wrong number before rdma-core 47; upgrade that, or use compare-swap",
            self.name
        );
        Ok(())
    }

    /// How many reads and atomics a queue pair serves at once, and how many it issues.
    pub fn read_depths(&self) -> (u8, u8) {
        let depth = |limit: i32| limit.clamp(0, 16) as u8;
        (depth(self.limits.max_qp_rd_atom), depth(self.limits.max_qp_init_rd_atom))
    }
}
