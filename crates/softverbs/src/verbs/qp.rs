//! Queue pairs.

use std::sync::{Arc, Weak};

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_qp_type::*;
use rdma_sys::*;

use super::outage::fail_if_overrun;
use super::registry::{QpEntry, Verbs};
use super::table::Id;
use crate::device::PORT;
use crate::error::{Result, ensure};
use crate::ffi::{Out, zeroed};
use crate::numbers;
use crate::progress::dispatcher::Dispatcher;
use crate::qp::pair::Qp;
use crate::queue::attributes::{Service, Spec, grant, opcodes, send_op_of};
use crate::queue::transitions::mask;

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

pub fn create_qp(verbs: &mut Verbs, pd: *mut ibv_pd, init: &mut ibv_qp_init_attr) -> Result<*mut ibv_qp> {
    let (context, mut extended) = (verbs.pds.find(pd)?.raw.context, extend(init, pd));
    create_qp_ex(verbs, context, &mut extended).inspect(|_| init.cap = extended.cap)
}

pub fn create_qp_ex(
    verbs: &mut Verbs,
    context: *mut ibv_context,
    init: &mut ibv_qp_init_attr_ex,
) -> Result<*mut ibv_qp> {
    type Mask = ibv_qp_init_attr_mask;
    let (id, context_id, kind) = (verbs.qps.next_id()?, verbs.contexts.id(context)?, init.qp_type);
    let device = verbs.device_of(context_id);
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
    let srq = if has_receiver { verbs.srqs.optional_id(init.srq)? } else { None };
    ensure!(
        srq.is_none_or(|srq| verbs.srqs[srq].xrc.is_none()),
        EINVAL,
        "an XRC SRQ cannot be attached to a QP"
    );
    let cap = grant(device, &init.cap, sends, has_receiver && srq.is_none())?;
    let service = Service::of(device, kind)?;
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
        (verbs.pds.id(init.pd)?, None)
    } else {
        ensure!(has(Mask::IBV_QP_INIT_ATTR_XRCD), EINVAL, "comp_mask lacks IBV_QP_INIT_ATTR_XRCD");
        (0, Some(verbs.xrcds.id(init.xrcd)?))
    };

    let cq = |is_used: bool, cq| is_used.then(|| verbs.cqs.id(cq)).transpose();
    let cqs = [cq(sends, init.send_cq)?, cq(has_receiver, init.recv_cq)?];
    let domain = xrcd.map_or_else(|| verbs.pds[pd].context, |xrcd| verbs.xrcds[xrcd].context);
    let mut contexts =
        cqs.iter().flatten().map(|&cq| verbs.cqs[cq].context).chain(srq.map(|srq| verbs.srqs[srq].context));
    ensure!(
        domain == context_id && contexts.all(|context| context == context_id),
        EINVAL,
        "the PD, a CQ or the SRQ belongs to another context"
    );

    let (number, mut raw) = (numbers::number(verbs.host.node.fabric.node(), id), (verbs.templates.qp)());
    let base = &mut raw.qp_base;
    (base.context, base.qp_context, base.handle, base.qp_num, base.qp_type) =
        (context, init.qp_context, id, number, kind);
    (base.send_cq, base.recv_cq, base.srq) = (init.send_cq, init.recv_cq, init.srq);
    base.pd = if has(Mask::IBV_QP_INIT_ATTR_PD) { init.pd } else { std::ptr::null_mut() };
    let [send_cq, recv_cq] = cqs.map(|cq| cq.map(|cq| verbs.cqs[cq].cq.queue.clone()));
    let qp = Arc::new_cyclic(|this: &Weak<Qp>| {
        let spec = Spec {
            number,
            kind,
            service,
            device: device.clone(),
            pd,
            xrcd: xrcd.map(|xrcd| verbs.xrcds[xrcd].domain.clone()),
            send_cq,
            recv_cq,
            srq: srq.map(|srq| verbs.srqs[srq].srq.clone()),
            cap,
            signal_all: init.sq_sig_all != 0,
            send_ops,
            events: verbs.contexts[context_id].events.clone(),
            handle: this.as_ptr().expose_provenance(),
        };
        Qp::new(raw, spec, verbs.host.clone())
    });
    if device.is_iwarp() {
        // libibverbs shows RESET until the first query or change.
        start_idle(&qp)?;
    }
    verbs.dispatcher.add_qp(qp.clone());
    let entry = QpEntry { qp, context: context_id, cqs, srq, xrcd };
    count_as_user(verbs, &entry, 1);
    init.cap = cap;
    verbs.qps.insert(entry.qp.handle(), entry)
}

/// Changes the count of users of each object that a queue pair holds.
fn count_as_user(verbs: &mut Verbs, entry: &QpEntry, change: i32) {
    let count = |users: &mut u32| *users = users.wrapping_add_signed(change);
    entry.cqs.into_iter().flatten().for_each(|cq| count(&mut verbs.cqs[cq].users));
    entry.srq.inspect(|&srq| count(&mut verbs.srqs[srq].users));
    count(match entry.xrcd {
        Some(xrcd) => &mut verbs.xrcds[xrcd].users,
        None => &mut verbs.pds[entry.qp.spec.pd].users,
    });
}

/// An iWARP queue pair begins in the state that verbs call INIT.
fn start_idle(qp: &Qp) -> Result<ibv_qp_state::Type> {
    let attr = ibv_qp_attr { qp_state: IBV_QPS_INIT, port_num: PORT, ..zeroed() };
    qp.modify(&attr, mask::STATE | mask::PORT | mask::PKEY_INDEX | mask::ACCESS_FLAGS, |_| None)
}

pub fn qp_to_qp_ex(verbs: &mut Verbs, qp: *mut ibv_qp) -> Result<*mut ibv_qp_ex> {
    Ok(verbs.qps.find(qp)?.qp.spec.send_ops.map_or(std::ptr::null_mut(), |_| qp.cast()))
}

pub fn destroy_qp(verbs: &mut Verbs, qp: *mut ibv_qp) -> Result {
    let id = verbs.qps.id(qp)?;
    verbs.wait_for_event_acks(qp)?;
    remove(verbs, id);
    Ok(())
}

pub fn remove(verbs: &mut Verbs, id: Id) {
    let entry = verbs.qps.remove(id);
    entry.qp.destroy();
    verbs.dispatcher.remove_qp(id);
    for cq in entry.cqs.into_iter().flatten() {
        verbs.cqs[cq].cq.unwatch(|half| half.source.index() == id);
    }
    verbs.retract_events(entry.context, entry.qp.handle());
    count_as_user(verbs, &entry, -1);
}

/// Sets the state that the program sees in the queue pair's struct.
fn show_state(qp: &Qp, state: ibv_qp_state::Type) {
    // SAFETY: the struct is the queue pair's own, and the field is the provider's.
    unsafe { (*qp.handle()).state = state };
}

/// Changes a queue pair as InfiniBand does, which on iWARP only rdma_cm may.
pub fn apply(dispatcher: &Dispatcher, qp: &Qp, attr: &ibv_qp_attr, given: u32) -> Result {
    fail_if_overrun(qp);
    qp.modify(attr, given, |index| dispatcher.qp(index)).map(|state| show_state(qp, state))
}

pub fn modify_qp(dispatcher: &Dispatcher, qp: &Qp, attr: &ibv_qp_attr, given: u32) -> Result {
    if !qp.spec.device.is_iwarp() {
        return apply(dispatcher, qp, attr, given);
    }
    // On iWARP the program only starts and stops a queue pair.
    ensure!(given & (mask::AV | mask::DEST_QPN) == 0, EOPNOTSUPP, "iWARP connects only through rdma_cm");
    match (qp.attributes().qp_state, attr.qp_state) {
        _ if given & mask::STATE == 0 => {}
        (_, IBV_QPS_RESET) => apply(dispatcher, qp, attr, mask::STATE)?,
        (_, IBV_QPS_SQD | IBV_QPS_ERR) => {
            apply(dispatcher, qp, &ibv_qp_attr { qp_state: IBV_QPS_ERR, ..zeroed() }, mask::STATE)?
        }
        (IBV_QPS_RESET, _) => show_state(qp, start_idle(qp)?),
        // libibverbs shows the state asked for, whatever the device made of it.
        (_, asked) => show_state(qp, asked),
    }
    Ok(())
}

pub fn query_qp(qp: &Qp, attr: Out<ibv_qp_attr>, init: Out<ibv_qp_init_attr>) -> Result {
    fail_if_overrun(qp);
    let found = qp.attributes();
    show_state(qp, found.qp_state);
    attr.set(found);
    // SAFETY: the queue pair is alive.
    let ibv_qp { qp_context, send_cq, recv_cq, srq, .. } = unsafe { *qp.handle() };
    let Spec { cap, kind: qp_type, signal_all, .. } = qp.spec;
    init.set(ibv_qp_init_attr {
        qp_context,
        send_cq,
        recv_cq,
        srq,
        cap,
        qp_type,
        sq_sig_all: signal_all.into(),
    });
    Ok(())
}
