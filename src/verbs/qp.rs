//! Queue pairs.

use std::ffi::c_int;
use std::io;
use std::sync::Arc;

use rdma_sys::*;

use super::context::extended;
use super::{Blank, Cq, ObjectKey, Pd, Raw, RecvChain, SendList, Srq, destroyed, status};

/// The transport service of a queue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QpKind {
    Reliable,
    XrcSender,
    XrcReceiver,
}

/// What a queue pair is made of.
pub struct QpShape<'a> {
    pub kind: QpKind,
    pub cq: &'a Arc<Cq>,
    pub srq: Option<&'a Arc<Srq>>,
    pub send_depth: u32,
    pub recv_depth: u32,
    pub inline: u32,
}

/// A queue pair.
pub struct Qp {
    raw: Raw<ibv_qp>,
    post_send: unsafe extern "C" fn(*mut ibv_qp, *mut ibv_send_wr, *mut *mut ibv_send_wr) -> c_int,
    post_recv: unsafe extern "C" fn(*mut ibv_qp, *mut ibv_recv_wr, *mut *mut ibv_recv_wr) -> c_int,
    pub kind: QpKind,
    pub number: u32,
    /// The inline size that the device granted.
    pub inline: u32,
    _cq: Arc<Cq>,
    _srq: Option<Arc<Srq>>,
    pd: Arc<Pd>,
}

impl Qp {
    pub fn new(pd: &Arc<Pd>, shape: &QpShape<'_>) -> io::Result<Arc<Self>> {
        let context = &pd.context;
        let post_send = context.ops().post_send.ok_or(io::ErrorKind::Unsupported)?;
        let post_recv = context.ops().post_recv.ok_or(io::ErrorKind::Unsupported)?;
        let mut init = shape.attributes(pd);
        let raw = if shape.kind == QpKind::Reliable {
            // SAFETY: every object named is kept alive below; the extended struct starts with the basic one.
            unsafe { (context.provider.ibv_create_qp)(pd.raw.ptr(), (&raw mut init).cast()) }
        } else {
            let create = extended!(context, create_qp_ex)?;
            // SAFETY: every object named is kept alive below.
            unsafe { create(context.raw.ptr(), &mut init) }
        };
        let raw = Raw::created(raw)?;
        Ok(Arc::new(Self {
            // SAFETY: just created.
            number: unsafe { (*raw.ptr()).qp_num },
            raw,
            post_send,
            post_recv,
            kind: shape.kind,
            inline: init.cap.max_inline_data,
            _cq: shape.cq.clone(),
            _srq: shape.srq.cloned(),
            pd: pd.clone(),
        }))
    }

    pub fn key(&self) -> ObjectKey {
        self.raw.key()
    }

    pub fn as_raw(&self) -> *mut ibv_qp {
        self.raw.ptr()
    }

    pub fn modify(&self, mut attributes: ibv_qp_attr, mask: ibv_qp_attr_mask) -> io::Result<()> {
        // SAFETY: a live queue pair and plain attributes.
        status(unsafe {
            (self.pd.context.provider.ibv_modify_qp)(self.raw.ptr(), &mut attributes, mask.0 as c_int)
        })
    }

    /// Moves it to ERR, which any of its holders may do. One in RESET is still already.
    pub fn halt(&self) {
        if let Err(cause) = self.force(ibv_qp_state::IBV_QPS_ERR) {
            log::debug!("stopping queue pair {}: {cause}", self.number);
        }
    }

    /// Makes the device let go of all its work, without waiting for a flush. It does not log, as it also
    /// runs after a logger has panicked. A device that refuses RESET has at least stopped the queue pair.
    pub fn discard_work(&self) {
        let _ = self.force(ibv_qp_state::IBV_QPS_ERR);
        let _ = self.force(ibv_qp_state::IBV_QPS_RESET);
    }

    fn force(&self, qp_state: ibv_qp_state::Type) -> io::Result<()> {
        self.modify(ibv_qp_attr { qp_state, ..Blank::blank() }, ibv_qp_attr_mask::IBV_QP_STATE)
    }

    pub fn state(&self) -> io::Result<ibv_qp_state::Type> {
        let (mut attributes, mut init) = (ibv_qp_attr::blank(), ibv_qp_init_attr::blank());
        let mask = ibv_qp_attr_mask::IBV_QP_STATE.0 as c_int;
        // SAFETY: a live queue pair and structs to fill.
        status(unsafe {
            (self.pd.context.provider.ibv_query_qp)(self.raw.ptr(), &mut attributes, mask, &mut init)
        })?;
        Ok(attributes.qp_state)
    }

    /// Posts the first `len` entries, at least one. A failure comes with how many were not posted.
    ///
    /// # Safety
    /// Their inline data is valid now. The device may use their other memory until they complete.
    #[inline(always)]
    pub unsafe fn post_send(&self, list: &mut SendList, len: usize) -> Result<(), (io::Error, usize)> {
        // SAFETY: a live queue pair, a well-formed list, and the caller's promise.
        list.submit(len, |first, bad| unsafe { (self.post_send)(self.raw.ptr(), first, bad) })
    }

    #[inline(always)]
    pub fn post_recv(&self, chain: &mut RecvChain) -> io::Result<()> {
        // SAFETY: a live queue pair and a well-formed list; the device checks each buffer against its key.
        chain.submit(|first, bad| unsafe { (self.post_recv)(self.raw.ptr(), first, bad) })
    }
}

impl QpShape<'_> {
    fn attributes(&self, pd: &Pd) -> ibv_qp_init_attr_ex {
        let mut init = ibv_qp_init_attr_ex::blank();
        if self.kind == QpKind::XrcReceiver {
            // It has no queues of its own: senders name the SRQ.
            init.qp_type = ibv_qp_type::IBV_QPT_XRC_RECV;
            init.comp_mask = ibv_qp_init_attr_mask::IBV_QP_INIT_ATTR_XRCD.0;
            if let Some(xrcd) = self.srq.and_then(|srq| srq.xrcd.as_ref()) {
                init.xrcd = xrcd.raw.ptr();
            }
            return init;
        }
        init.comp_mask = ibv_qp_init_attr_mask::IBV_QP_INIT_ATTR_PD.0;
        init.pd = pd.raw.ptr();
        init.send_cq = self.cq.raw.ptr();
        init.cap.max_send_wr = self.send_depth;
        init.cap.max_send_sge = SendList::GATHER as u32;
        init.cap.max_inline_data = self.inline;
        init.qp_type = ibv_qp_type::IBV_QPT_RC;
        match (self.kind, self.srq) {
            (QpKind::XrcSender, _) => init.qp_type = ibv_qp_type::IBV_QPT_XRC_SEND,
            (_, Some(srq)) => (init.srq, init.recv_cq) = (srq.raw.ptr(), srq.cq.raw.ptr()),
            (_, None) => {
                (init.recv_cq, init.cap.max_recv_wr, init.cap.max_recv_sge) =
                    (init.send_cq, self.recv_depth, 1)
            }
        }
        init
    }
}

impl Drop for Qp {
    fn drop(&mut self) {
        // SAFETY: a live queue pair, destroyed once.
        destroyed("queue pair", unsafe { (self.pd.context.provider.ibv_destroy_qp)(self.raw.ptr()) });
    }
}
