//! Shared receive queues, basic and XRC.

use std::io;
use std::sync::Arc;

use rdma_sys::*;

use super::context::extended;
use super::{Blank, Context, Cq, ObjectKey, Pd, Raw, RecvChain, destroyed, status};

/// A shared receive queue and the completion queue that its receives report to.
pub struct Srq {
    pub(super) raw: Raw<ibv_srq>,
    pub(super) xrcd: Option<Xrcd>,
    pub cq: Arc<Cq>,
    pd: Arc<Pd>,
}

impl Srq {
    pub fn new(pd: &Arc<Pd>, cq: Arc<Cq>, depth: u32, xrc: bool) -> io::Result<Arc<Self>> {
        let context = &pd.context;
        let xrcd = xrc.then(|| Xrcd::new(context)).transpose()?;
        let mut init = ibv_srq_init_attr_ex::blank();
        init.attr = ibv_srq_attr { max_wr: depth, max_sge: 1, srq_limit: 0 };
        let raw = if let Some(xrcd) = &xrcd {
            use ibv_srq_init_attr_mask as Mask;
            let mask = Mask::IBV_SRQ_INIT_ATTR_TYPE | Mask::IBV_SRQ_INIT_ATTR_PD;
            init.comp_mask = (mask | Mask::IBV_SRQ_INIT_ATTR_XRCD | Mask::IBV_SRQ_INIT_ATTR_CQ).0;
            init.srq_type = ibv_srq_type::IBV_SRQT_XRC;
            (init.pd, init.xrcd, init.cq) = (pd.raw.ptr(), xrcd.raw.ptr(), cq.raw.ptr());
            let create = extended!(context, create_srq_ex)?;
            // SAFETY: every object named is alive, and is kept so below.
            unsafe { create(context.raw.ptr(), &mut init) }
        } else {
            // SAFETY: a live domain; the extended struct starts with the basic one.
            unsafe { (context.provider.ibv_create_srq)(pd.raw.ptr(), (&raw mut init).cast()) }
        };
        Ok(Arc::new(Self { raw: Raw::created(raw)?, xrcd, cq, pd: pd.clone() }))
    }

    pub fn key(&self) -> ObjectKey {
        self.raw.key()
    }

    /// The number by which an XRC sender names this queue.
    pub fn number(&self) -> io::Result<u32> {
        let mut number = 0;
        let query = extended!(self.pd.context, get_srq_num)?;
        // SAFETY: a live queue and a value to fill.
        status(unsafe { query(self.raw.ptr(), &mut number) })?;
        Ok(number)
    }

    pub fn post(&self, chain: &mut RecvChain) -> io::Result<()> {
        let post = self.pd.context.ops().post_srq_recv.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: a live queue and a well-formed list; the device checks each buffer against its key.
        chain.submit(|first, bad| unsafe { post(self.raw.ptr(), first, bad) })
    }
}

impl Drop for Srq {
    fn drop(&mut self) {
        // SAFETY: every queue pair holds its SRQ, so none is left.
        destroyed("shared receive queue", unsafe {
            (self.pd.context.provider.ibv_destroy_srq)(self.raw.ptr())
        });
    }
}

/// An XRC domain. Each holds one SRQ, so a sender can reach no other.
pub(super) struct Xrcd {
    pub(super) raw: Raw<ibv_xrcd>,
    close: unsafe extern "C" fn(*mut ibv_xrcd) -> libc::c_int,
}

impl Xrcd {
    fn new(context: &Context) -> io::Result<Self> {
        use ibv_xrcd_init_attr_mask as Mask;
        let open = extended!(context, open_xrcd)?;
        let close = extended!(context, close_xrcd)?;
        let comp_mask = (Mask::IBV_XRCD_INIT_ATTR_FD | Mask::IBV_XRCD_INIT_ATTR_OFLAGS).0;
        let mut init = ibv_xrcd_init_attr { comp_mask, fd: -1, oflags: libc::O_CREAT };
        // SAFETY: a live context, which the SRQ that owns this domain keeps alive.
        Ok(Self { raw: Raw::created(unsafe { open(context.raw.ptr(), &mut init) })?, close })
    }
}

impl Drop for Xrcd {
    fn drop(&mut self) {
        // SAFETY: its SRQ, and so every queue pair in it, is gone.
        destroyed("XRC domain", unsafe { (self.close)(self.raw.ptr()) });
    }
}
