//! Shared receive queues.

use std::ffi::c_int;
use std::sync::Arc;

use rdma_sys::*;

use super::registry::{SrqEntry, Verbs};
use super::table::Id;
use crate::error::{Result, ensure, error};
use crate::ffi::{Out, zeroed};
use crate::numbers;
use crate::queue::receive::{ReceiveQueue, Srq};

fn check_srq_size(verbs: &Verbs, context: Id, max_wr: u32) -> Result {
    let limit = verbs.device_of(context).limits.queue_depth;
    ensure!((1..=limit).contains(&max_wr), EINVAL, "max_wr is {max_wr}, and must be from 1 to {limit}");
    Ok(())
}

pub fn create_srq(verbs: &mut Verbs, pd: *mut ibv_pd, init: &mut ibv_srq_init_attr) -> Result<*mut ibv_srq> {
    let comp_mask = ibv_srq_init_attr_mask::IBV_SRQ_INIT_ATTR_PD.0;
    let mut extended =
        ibv_srq_init_attr_ex { srq_context: init.srq_context, attr: init.attr, comp_mask, pd, ..zeroed() };
    let context = verbs.pds.find(pd)?.raw.context;
    create_srq_ex(verbs, context, &mut extended).inspect(|_| init.attr = extended.attr)
}

pub fn create_srq_ex(
    verbs: &mut Verbs,
    context: *mut ibv_context,
    init: &mut ibv_srq_init_attr_ex,
) -> Result<*mut ibv_srq> {
    type Mask = ibv_srq_init_attr_mask;
    let has = |field: Mask| init.comp_mask & field.0 == field.0;
    let context_id = verbs.contexts.id(context)?;
    let limits = &verbs.device_of(context_id).limits;
    ensure!(limits.srq, EOPNOTSUPP, "this device has no shared receive queues");
    ensure!(has(Mask::IBV_SRQ_INIT_ATTR_PD), EINVAL, "comp_mask lacks IBV_SRQ_INIT_ATTR_PD");
    let ibv_srq_attr { max_wr, max_sge, .. } = init.attr;
    ensure!(max_sge <= limits.sge, EINVAL, "max_sge is {max_sge}, and the limit is {}", limits.sge);
    check_srq_size(verbs, context_id, max_wr)?;
    let pd = verbs.pds.id(init.pd)?;
    let xrc =
        match if has(Mask::IBV_SRQ_INIT_ATTR_TYPE) { init.srq_type } else { ibv_srq_type::IBV_SRQT_BASIC } {
            ibv_srq_type::IBV_SRQT_BASIC => None,
            ibv_srq_type::IBV_SRQT_XRC => {
                let complete = has(Mask::IBV_SRQ_INIT_ATTR_XRCD | Mask::IBV_SRQ_INIT_ATTR_CQ);
                ensure!(complete, EINVAL, "an XRC SRQ needs IBV_SRQ_INIT_ATTR_XRCD and IBV_SRQ_INIT_ATTR_CQ");
                Some((verbs.xrcds.id(init.xrcd)?, verbs.cqs.id(init.cq)?))
            }
            other => return Err(error!(EOPNOTSUPP, "this device has no SRQ of type {other}")),
        };
    let at_home =
        |(xrcd, cq): (Id, Id)| verbs.xrcds[xrcd].context == context_id && verbs.cqs[cq].context == context_id;
    ensure!(
        verbs.pds[pd].context == context_id && xrc.is_none_or(at_home),
        EINVAL,
        "the PD, CQ or XRC domain belongs to another context"
    );
    let handle = verbs.srqs.next_id()?;
    let raw = ibv_srq { context, srq_context: init.srq_context, pd: init.pd, handle, ..zeroed() };
    init.attr.max_sge = max_sge.max(1);
    let (number, queue) = (
        numbers::number(verbs.host.node.fabric.node(), handle),
        ReceiveQueue::new(max_wr, init.attr.max_sge),
    );
    let (cq, events) =
        (xrc.map(|(_, cq)| verbs.cqs[cq].cq.queue.clone()), verbs.contexts[context_id].events.clone());
    let srq = Arc::new(Srq::new(raw, (number, pd), cq, events, queue));
    verbs.pds[pd].users += 1;
    if let Some((xrcd, cq)) = xrc {
        verbs.xrcds[xrcd].users += 1;
        verbs.xrcds[xrcd].domain.lock().insert(number, srq.clone());
        verbs.cqs[cq].users += 1;
    }
    verbs.srqs.insert(srq.raw.as_ptr(), SrqEntry { srq, context: context_id, xrc, users: 0 })
}

pub fn modify_srq(verbs: &mut Verbs, srq: *mut ibv_srq, attr: &ibv_srq_attr, mask: c_int) -> Result {
    type Mask = ibv_srq_attr_mask;
    let entry = &verbs.srqs[verbs.srqs.id(srq)?];
    let given = |field: Mask, value| (mask as u32 & field.0 != 0).then_some(value);
    let max_wr = given(Mask::IBV_SRQ_MAX_WR, attr.max_wr);
    max_wr.map_or(Ok(()), |max_wr| check_srq_size(verbs, entry.context, max_wr))?;
    entry.srq.modify(max_wr, given(Mask::IBV_SRQ_LIMIT, attr.srq_limit))
}

pub fn query_srq(verbs: &mut Verbs, srq: *mut ibv_srq, out: Out<ibv_srq_attr>) -> Result {
    out.set(verbs.srqs.find(srq)?.srq.attributes());
    Ok(())
}

pub fn srq_number(verbs: &mut Verbs, srq: *mut ibv_srq, out: Out<u32>) -> Result {
    let entry = verbs.srqs.find(srq)?;
    ensure!(entry.xrc.is_some(), EOPNOTSUPP, "only an XRC SRQ has a number");
    out.set(entry.srq.number);
    Ok(())
}

pub fn destroy_srq(verbs: &mut Verbs, srq: *mut ibv_srq) -> Result {
    let id = verbs.srqs.id(srq)?;
    let users = verbs.srqs[id].users;
    ensure!(users == 0, EBUSY, "{users} QPs still use the SRQ");
    verbs.wait_for_event_acks(srq)?;
    remove(verbs, id);
    Ok(())
}

pub fn remove(verbs: &mut Verbs, id: Id) {
    let SrqEntry { srq, context, xrc, .. } = *verbs.srqs.remove(id);
    verbs.pds[srq.pd].users -= 1;
    if let Some((xrcd, cq)) = xrc {
        verbs.xrcds[xrcd].users -= 1;
        verbs.xrcds[xrcd].domain.lock().remove(&srq.number);
        verbs.cqs[cq].users -= 1;
    }
    srq.destroy();
    // XRC messages that waited for this queue now fail.
    verbs.dispatcher.feed_starved(&srq);
    verbs.retract_events(context, srq.raw.as_ptr());
}
