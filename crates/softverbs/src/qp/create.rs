//! Creating and destroying queue pairs.

use rdma_sys::ibv_qp_type::*;
use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::Qp;
use super::lanes::Lanes;
use super::request::WR_ATOMIC_WRITE;
use super::respond::Responder;
use super::transmit::SendQueue;
use crate::device::Device;
use crate::engine::{Engine, Nic};
use crate::error::{Result, ensure, error};
use crate::fabric::wire::{self, Pause, flag};
use crate::verbs::context::Subject;
use crate::verbs::owned::{Owned, zeroed};
use crate::verbs::receive::ReceiveQueue;
use crate::verbs::table::Id;

/// Programs that never ask for inline data still use this much, because NICs always grant some.
const INLINE_UNASKED: u32 = 16;

/// The bit of an opcode in `send_ops_flags`.
pub fn send_op_of(opcode: ibv_wr_opcode::Type) -> u64 {
    1 << if opcode == WR_ATOMIC_WRITE { 12 } else { opcode }
}

/// The opcodes that a device has on queue pairs of one type.
fn opcodes(device: &Device, kind: ibv_qp_type::Type) -> impl Iterator<Item = ibv_wr_opcode::Type> {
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
fn grant(device: &Device, asked: &ibv_qp_cap, sends: bool, receives: bool) -> Result<ibv_qp_cap> {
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

fn service(device: &Device, kind: ibv_qp_type::Type) -> Result<u8> {
    match kind {
        IBV_QPT_RC => Ok(flag::RC),
        IBV_QPT_UC if !device.is_iwarp() => Ok(flag::UC),
        IBV_QPT_UD if !device.is_iwarp() => Ok(flag::UD),
        IBV_QPT_XRC_SEND | IBV_QPT_XRC_RECV if device.has_xrc() => Ok(flag::XRC),
        _ => Err(error!(EOPNOTSUPP, "this device has no QP of type {kind}")),
    }
}

/// The extended form of the attributes of `ibv_create_qp`.
pub fn extend(init: &ibv_qp_init_attr, pd: *mut ibv_pd) -> ibv_qp_init_attr_ex {
    let &ibv_qp_init_attr { qp_context, send_cq, recv_cq, srq, cap, qp_type, sq_sig_all } = init;
    let comp_mask = ibv_qp_init_attr_mask::IBV_QP_INIT_ATTR_PD.0;
    ibv_qp_init_attr_ex {
        qp_context,
        send_cq,
        recv_cq,
        srq,
        cap,
        qp_type,
        sq_sig_all,
        comp_mask,
        pd,
        ..zeroed()
    }
}

impl Qp {
    /// Changes the count of users of each object that this one holds.
    fn count_as_user(&self, nic: &mut Nic, change: i32) {
        let count = |users: &mut u32| *users = users.wrapping_add_signed(change);
        [self.send_cq, self.recv_cq].into_iter().flatten().for_each(|cq| count(&mut nic.cqs[cq].users));
        self.srq.inspect(|&srq| count(&mut nic.srqs[srq].users));
        count(match self.xrcd {
            Some(xrcd) => &mut nic.xrcds[xrcd].users,
            None => &mut nic.pds[self.pd].users,
        });
    }

    fn is_all_in_its_context(&self, nic: &Nic) -> bool {
        let cqs = [self.send_cq, self.recv_cq].into_iter().flatten().map(|cq| nic.cqs[cq].context);
        let domain = self.xrcd.map_or_else(|| nic.pds[self.pd].context, |xrcd| nic.xrcds[xrcd].context);
        cqs.chain(self.srq.map(|srq| nic.srqs[srq].context))
            .chain([domain])
            .all(|context| context == self.context)
    }
}

impl Engine {
    pub fn create_qp(&mut self, pd: *mut ibv_pd, init: &mut ibv_qp_init_attr) -> Result<*mut ibv_qp> {
        let (context, mut extended) = (self.nic.pds.find(pd)?.raw.context, extend(init, pd));
        self.create_qp_ex(context, &mut extended).inspect(|_| init.cap = extended.cap)
    }

    pub fn create_qp_ex(
        &mut self,
        context: *mut ibv_context,
        init: &mut ibv_qp_init_attr_ex,
    ) -> Result<*mut ibv_qp> {
        type Mask = ibv_qp_init_attr_mask;
        let nic = &mut self.nic;
        let (id, context_id, kind) = (self.qps.next_id()?, nic.contexts.id(context)?, init.qp_type);
        let device = nic.device_of(context_id);
        let has = |field: Mask| init.comp_mask & field.0 != 0;
        let known = Mask::IBV_QP_INIT_ATTR_PD
            | Mask::IBV_QP_INIT_ATTR_XRCD
            | Mask::IBV_QP_INIT_ATTR_CREATE_FLAGS
            | Mask::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        let flags = if has(Mask::IBV_QP_INIT_ATTR_CREATE_FLAGS) { init.create_flags } else { 0 };
        ensure!(
            init.comp_mask & !known.0 == 0 && flags == 0,
            EOPNOTSUPP,
            "this device has no TSO, RSS or create_flags"
        );

        let (sends, has_receiver) =
            (kind != IBV_QPT_XRC_RECV, !matches!(kind, IBV_QPT_XRC_SEND | IBV_QPT_XRC_RECV));
        let srq = if has_receiver { nic.srqs.optional_id(init.srq)? } else { None };
        ensure!(
            srq.is_none_or(|srq| nic.srqs[srq].xrc.is_none()),
            EINVAL,
            "an XRC SRQ cannot be attached to a QP"
        );
        let cap = grant(device, &init.cap, sends, has_receiver && srq.is_none())?;
        let service = service(device, kind)?;
        let send_ops = has(Mask::IBV_QP_INIT_ATTR_SEND_OPS_FLAGS).then_some(init.send_ops_flags);
        let lacking =
            opcodes(device, kind).fold(send_ops.unwrap_or(0), |asked, opcode| asked & !send_op_of(opcode));
        ensure!(
            lacking == 0,
            EOPNOTSUPP,
            "send_ops_flags {lacking:#x} do not exist on this device or type of QP"
        );
        let (pd, xrcd) = if sends {
            ensure!(has(Mask::IBV_QP_INIT_ATTR_PD), EINVAL, "comp_mask lacks IBV_QP_INIT_ATTR_PD");
            (nic.pds.id(init.pd)?, None)
        } else {
            ensure!(has(Mask::IBV_QP_INIT_ATTR_XRCD), EINVAL, "comp_mask lacks IBV_QP_INIT_ATTR_XRCD");
            (0, Some(nic.xrcds.id(init.xrcd)?))
        };

        let number = wire::number(nic.fabric.node, id);
        let mut raw = Owned::new(crate::abi::work_request_builders());
        let base = &mut raw.qp_base;
        (base.context, base.qp_context, base.handle, base.qp_num, base.qp_type) =
            (context, init.qp_context, id, number, kind);
        (base.send_cq, base.recv_cq, base.srq) = (init.send_cq, init.recv_cq, init.srq);
        base.pd = if has(Mask::IBV_QP_INIT_ATTR_PD) { init.pd } else { std::ptr::null_mut() };
        let max_len = if kind == IBV_QPT_UD { device.limits.mtu } else { device.limits.message };
        let iwarp = device.is_iwarp();
        let mut qp = Qp {
            id,
            number,
            context: context_id,
            device: device.number,
            send_cq: sends.then(|| nic.cqs.id(init.send_cq)).transpose()?,
            recv_cq: has_receiver.then(|| nic.cqs.id(init.recv_cq)).transpose()?,
            sq: SendQueue::new(opcodes(device, kind).map(|opcode| 1 << opcode).sum(), max_len),
            rq: ReceiveQueue::new(cap.max_recv_wr, cap.max_recv_sge),
            responder: Responder::default(),
            lanes: Lanes::default(),
            raw,
            kind,
            service,
            state: ibv_qp_state::IBV_QPS_RESET,
            attr: ibv_qp_attr { cap, ..zeroed() },
            pd,
            xrcd,
            srq,
            signal_all: init.sq_sig_all != 0,
            send_ops,
            address: wire::address(device.number, number),
            peer: 0,
            limited: 0,
            path: Err(Pause::NoQp.why()),
            listed: false,
            alarm: None,
        };
        ensure!(qp.is_all_in_its_context(nic), EINVAL, "the PD, a CQ or the SRQ belongs to another context");
        if iwarp {
            qp.start_idle(nic)?;
            // libibverbs shows this until the first query or change.
            qp.raw.qp_base.state = ibv_qp_state::IBV_QPS_RESET;
        }
        qp.count_as_user(nic, 1);
        init.cap = cap;
        self.qps.insert(qp.handle(), qp)
    }

    pub fn qp_to_qp_ex(&mut self, qp: *mut ibv_qp) -> Result<*mut ibv_qp_ex> {
        Ok(self.qps.find(qp)?.send_ops.map_or(std::ptr::null_mut(), |_| qp.cast()))
    }

    pub fn destroy_qp(&mut self, qp: *mut ibv_qp) -> Result {
        // The peer may be waiting to hear of requests that have arrived.
        self.pump();
        let id = self.qps.id(qp)?;
        self.nic.retract_events(self.qps[id].context, Subject::Qp(qp))?;
        self.remove_qp(id);
        Ok(())
    }

    pub fn remove_qp(&mut self, id: Id) {
        let mut qp = self.qps.remove(id);
        qp.reset(&mut self.nic);
        qp.count_as_user(&mut self.nic, -1);
    }
}
