//! One device and one protection domain.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::table::RegionTable;
use crate::device::Port;
use crate::error::{During, Result, ensure};
use crate::memory::{DomainId, Pool};
use crate::verbs::{Pd, Provider, ThisProcess};

/// Where regions live. Every peer connected in a domain can reach every region in it, within the
/// region's rights. Clones are the same domain, and whatever is made in it keeps it open.
#[derive(Clone)]
pub struct Domain(ThisProcess<Arc<DomainCore>>);

impl Domain {
    /// The name of its device.
    pub fn device(&self) -> Result<&str> {
        Ok(&self.core()?.port.device.name)
    }

    /// The verbs handle, for what the library does not cover.
    pub fn raw_pd(&self) -> Result<*mut rdma_sys::ibv_pd> {
        let core = self.core()?;
        core.check_raw_calls()?;
        Ok(core.pd.as_raw())
    }

    pub(crate) fn from_core(core: Arc<DomainCore>) -> Self {
        Self(ThisProcess::new(core))
    }

    pub(crate) fn core(&self) -> Result<&Arc<DomainCore>> {
        self.0.get()
    }
}

impl fmt::Debug for Domain {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Domain").field("device", &self.device().ok()).finish_non_exhaustive()
    }
}

pub(crate) struct DomainCore {
    pub id: DomainId,
    pub pd: Arc<Pd>,
    /// The port, and the peer, for which it was opened. Queue pairs made by hand follow them.
    pub port: Port,
    pub host: Option<IpAddr>,
    pub regions: RegionTable,
    pools: Mutex<Vec<Weak<Pool>>>,
}

impl DomainCore {
    pub fn new(port: Port, host: Option<IpAddr>) -> Result<Arc<Self>> {
        let pd = Pd::new(&port.device.context).during("creating a protection domain")?;
        let (id, regions) = (DomainId::random()?, RegionTable::default());
        Ok(Arc::new(Self { id, pd, port, host, regions, pools: Mutex::default() }))
    }

    /// The domain's pool of buffers of this size.
    pub fn pool(&self, size: usize) -> Arc<Pool> {
        let mut pools = self.pools.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        pools.iter().filter_map(Weak::upgrade).find(|pool| pool.size == size).unwrap_or_else(|| {
            let pool = Arc::new(Pool::new(&self.pd, size));
            pools.push(Arc::downgrade(&pool));
            pool
        })
    }

    /// A program's own verbs calls go to the system's libibverbs, which must know the handles.
    pub fn check_raw_calls(&self) -> Result<()> {
        ensure!(
            self.pd.context.provider == Provider::system(),
            NotSupported,
            "libibverbs does not know the embedded device's handles; start the program with `rdmakit run`"
        );
        Ok(())
    }
}
