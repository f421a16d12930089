//! A queue pair's attributes: those that it is made with, and those that `ibv_modify_qp` sets.

use std::sync::Arc;

use rdma_sys::ibv_qp_type::*;
use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::cq::CompletionQueue;
use super::events::AsyncEvents;
use super::receive::{Srq, XrcDomain};
use super::request::WR_ATOMIC_WRITE;
use super::transitions::{self, mask, state_name};
use crate::device::{Device, mtu_bytes};
use crate::error::{Result, ensure, error};
use crate::ffi::{copy, zeroed};
use crate::numbers::{self, QPN_MASK};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Rc,
    Xrc,
    Uc,
    Ud,
}

impl Service {
    pub fn of(device: &Device, kind: ibv_qp_type::Type) -> Result<Self> {
        match kind {
            IBV_QPT_RC => Ok(Self::Rc),
            IBV_QPT_UC if !device.is_iwarp() => Ok(Self::Uc),
            IBV_QPT_UD if !device.is_iwarp() => Ok(Self::Ud),
            IBV_QPT_XRC_SEND | IBV_QPT_XRC_RECV if device.has_xrc() => Ok(Self::Xrc),
            _ => Err(error!(EOPNOTSUPP, "this device has no QP of type {kind}")),
        }
    }

    #[inline(always)]
    pub fn is_reliable(self) -> bool {
        matches!(self, Self::Rc | Self::Xrc)
    }
}

/// What is fixed when a queue pair is made. Each half has its own copy.
#[derive(Clone)]
pub struct Spec {
    pub number: u32,
    pub kind: ibv_qp_type::Type,
    pub service: Service,
    pub device: Arc<Device>,
    /// 0 for an XRC responder, which has `xrcd` instead.
    pub pd: u32,
    pub xrcd: Option<Arc<XrcDomain>>,
    pub send_cq: Option<Arc<CompletionQueue>>,
    pub recv_cq: Option<Arc<CompletionQueue>>,
    pub srq: Option<Arc<Srq>>,
    pub cap: ibv_qp_cap,
    pub signal_all: bool,
    /// The operations that `ibv_wr_*` may post, if the queue pair was made for that.
    pub send_ops: Option<u64>,
    pub events: Arc<AsyncEvents>,
    /// The address by which the program knows the queue pair.
    pub handle: usize,
}

impl Spec {
    pub fn index(&self) -> u32 {
        numbers::index_of(self.number)
    }

    pub fn address(&self) -> u32 {
        numbers::address(self.device.number, self.number)
    }

    pub fn raise(&self, event: ibv_event_type) {
        self.events.push((event, self.handle));
    }
}

/// Programs that never ask for inline data still use this much, because NICs always grant some.
const INLINE_UNASKED: u32 = 16;

/// The bit of an opcode in `send_ops_flags`.
pub fn send_op_of(opcode: ibv_wr_opcode::Type) -> u64 {
    1 << if opcode == WR_ATOMIC_WRITE { 12 } else { opcode }
}

/// The opcodes that a device has on queue pairs of one type.
pub fn opcodes(device: &Device, kind: ibv_qp_type::Type) -> impl Iterator<Item = ibv_wr_opcode::Type> {
    let (sends, connected) = (kind != IBV_QPT_XRC_RECV, kind != IBV_QPT_UD);
    let (reliable, immediate) = (connected && kind != IBV_QPT_UC, !device.is_iwarp());
    (IBV_WR_RDMA_WRITE..=WR_ATOMIC_WRITE).filter(move |&opcode| {
        sends
            && match opcode {
                IBV_WR_SEND => true,
                IBV_WR_SEND_WITH_IMM => immediate,
                IBV_WR_RDMA_WRITE | IBV_WR_LOCAL_INV | IBV_WR_BIND_MW | IBV_WR_SEND_WITH_INV => connected,
                IBV_WR_RDMA_WRITE_WITH_IMM => connected && immediate,
                IBV_WR_RDMA_READ => reliable,
                IBV_WR_ATOMIC_CMP_AND_SWP | IBV_WR_ATOMIC_FETCH_AND_ADD | WR_ATOMIC_WRITE => {
                    reliable && device.limits.atomics
                }
                _ => false,
            }
    })
}

/// What is granted of the capacities asked for.
pub fn grant(device: &Device, asked: &ibv_qp_cap, sends: bool, receives: bool) -> Result<ibv_qp_cap> {
    let limits = &device.limits;
    let one = |used: bool, name: &str, asked: u32, least: u32, limit: u32| {
        ensure!(!used || asked <= limit, EINVAL, "{name} is {asked}, and the limit is {limit}");
        Ok(if used { asked.max(least).min(limit) } else { 0 })
    };
    Ok(ibv_qp_cap {
        max_send_wr: one(sends, "max_send_wr", asked.max_send_wr, 0, limits.queue_depth)?,
        max_send_sge: one(sends, "max_send_sge", asked.max_send_sge, 1, limits.sge)?,
        max_inline_data: one(sends, "max_inline_data", asked.max_inline_data, INLINE_UNASKED, limits.inline)?,
        max_recv_wr: one(receives, "max_recv_wr", asked.max_recv_wr, 0, limits.queue_depth)?,
        max_recv_sge: one(receives, "max_recv_sge", asked.max_recv_sge, 1, limits.sge)?,
    })
}

fn check_values(device: &Device, attr: &ibv_qp_attr, given: u32) -> Result {
    let depth = u32::from(device.limits.read_depth);
    ensure!(given & mask::ALT_PATH == 0, EOPNOTSUPP, "this device has no alternate paths");
    if given & mask::PORT != 0 {
        device.check_port(attr.port_num.into())?;
    }
    if given & mask::PATH_MTU != 0 {
        let known = (ibv_mtu::IBV_MTU_256..=ibv_mtu::IBV_MTU_4096).contains(&attr.path_mtu);
        ensure!(known, EINVAL, "path_mtu is {}, which is no enum ibv_mtu", attr.path_mtu);
        let (asked, active) = (mtu_bytes(attr.path_mtu), device.limits.mtu);
        ensure!(asked <= active, EINVAL, "path_mtu is {asked} bytes, and the port's active_mtu is {active}");
    }
    for (bit, name, value, limit) in [
        (mask::PKEY_INDEX, "pkey_index", attr.pkey_index.into(), device.pkeys().len() as u32 - 1),
        (mask::TIMEOUT, "timeout", attr.timeout.into(), 31),
        (mask::MIN_RNR_TIMER, "min_rnr_timer", attr.min_rnr_timer.into(), 31),
        (mask::RETRY_CNT, "retry_cnt", attr.retry_cnt.into(), 7),
        (mask::RNR_RETRY, "rnr_retry", attr.rnr_retry.into(), 7),
        (mask::MAX_QP_RD_ATOMIC, "max_rd_atomic", attr.max_rd_atomic.into(), depth),
        (mask::MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr.max_dest_rd_atomic.into(), depth),
        (mask::DEST_QPN, "dest_qp_num", attr.dest_qp_num, QPN_MASK),
    ] {
        ensure!(given & bit == 0 || value <= limit, EINVAL, "{name} is {value}, and the limit is {limit}");
    }
    Ok(())
}

/// What `ibv_modify_qp` has set, the state included.
pub struct Attributes(pub ibv_qp_attr);

impl Attributes {
    pub fn new(cap: ibv_qp_cap) -> Self {
        Self(ibv_qp_attr { cap, ..zeroed() })
    }

    /// The attributes after a change, if verbs allows that change.
    pub fn changed(&self, spec: &Spec, attr: &ibv_qp_attr, given: u32) -> Result<Self> {
        let from = self.0.qp_state;
        let to = if given & mask::STATE == 0 { from } else { attr.qp_state };
        transitions::check(spec.kind, from, to, given)?;
        let believed = if given & mask::CUR_STATE == 0 { from } else { attr.cur_qp_state };
        ensure!(believed == from, EINVAL, "the QP is in {}, not {}", state_name(from), state_name(believed));
        check_values(&spec.device, attr, given)?;
        let mut changed = Self(ibv_qp_attr { qp_state: to, ..copy(&self.0) });
        changed.store(attr, given);
        Ok(changed)
    }

    fn store(&mut self, attr: &ibv_qp_attr, given: u32) {
        macro_rules! store {
            ($($bit:ident: $field:ident $(& $bits:expr)?),* $(,)?) => {
                $(if given & mask::$bit != 0 { self.0.$field = attr.$field $(& $bits)?; })*
            };
        }
        store! {
            EN_SQD_ASYNC_NOTIFY: en_sqd_async_notify, ACCESS_FLAGS: qp_access_flags, PKEY_INDEX: pkey_index,
            PORT: port_num, QKEY: qkey, AV: ah_attr, PATH_MTU: path_mtu, TIMEOUT: timeout, RETRY_CNT: retry_cnt,
            RNR_RETRY: rnr_retry, RQ_PSN: rq_psn & QPN_MASK, SQ_PSN: sq_psn & QPN_MASK, DEST_QPN: dest_qp_num,
            MAX_QP_RD_ATOMIC: max_rd_atomic, MAX_DEST_RD_ATOMIC: max_dest_rd_atomic, MIN_RNR_TIMER: min_rnr_timer,
        }
    }

    /// Whether the queue pair is a limited member of its partition. Two such cannot talk.
    pub fn is_limited(&self, device: &Device) -> bool {
        device.pkeys()[usize::from(self.0.pkey_index)] & 0x8000 == 0
    }
}
