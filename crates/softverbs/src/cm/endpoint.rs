//! The queue pairs, queues and endpoints that rdma_cm makes for the program.

use std::ffi::c_int;
use std::net::SocketAddr;
use std::ptr::null_mut;

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_qp_type::*;
use rdma_sys::*;

use super::address::bind_address;
use super::lifetime::destroy_id;
use super::manager::Cm;
use super::qp_moves::{connect_qp, move_qp};
use crate::error::{Result, ensure};
use crate::ffi::zeroed;
use crate::verbs::table::Id;
use crate::verbs::{context, cq, qp, srq};

/// The id, which must have a device.
fn attached(cm: &Cm, handle: *mut rdma_cm_id) -> Result<(Id, u8)> {
    let id = cm.ids.id(handle)?;
    Ok((id, cm.ids[id].attached_device()?))
}

fn shared_xrcd(cm: &mut Cm, device: u8) -> Result<*mut ibv_xrcd> {
    let mut shared = cm.shared(device)?;
    if shared.xrcd.is_null() {
        let comp_mask = (ibv_xrcd_init_attr_mask::IBV_XRCD_INIT_ATTR_FD
            | ibv_xrcd_init_attr_mask::IBV_XRCD_INIT_ATTR_OFLAGS)
            .0;
        shared.xrcd = context::open_xrcd(
            &mut cm.verbs,
            shared.context,
            &ibv_xrcd_init_attr { comp_mask, fd: -1, oflags: libc::O_CREAT },
        )?;
        cm.shared.insert(device, shared);
    }
    Ok(shared.xrcd)
}

/// The CQ of one direction: the one given, the id's own, or a new one of `size` with its channel.
fn cq_for(cm: &mut Cm, id: Id, given: *mut ibv_cq, size: u32, sending: bool) -> Result<*mut ibv_cq> {
    let raw = &cm.ids[id].raw;
    let (handle, context, own) = (raw.as_ptr(), raw.verbs, if sending { raw.send_cq } else { raw.recv_cq });
    ensure!(given.is_null() || own.is_null() || given == own, EINVAL, "the id has another CQ of its own");
    if !given.is_null() || !own.is_null() || size == 0 {
        return Ok(if given.is_null() { own } else { given });
    }
    let channel = cq::create_channel(&mut cm.verbs, context)?;
    let cq = cq::create_cq(&mut cm.verbs, context, size as c_int, handle.cast(), channel, 0)
        .inspect_err(|_| drop(cq::destroy_channel(&mut cm.verbs, channel)))?;
    let raw = &mut *cm.ids[id].raw;
    if sending {
        (raw.send_cq, raw.send_cq_channel) = (cq, channel);
    } else {
        (raw.recv_cq, raw.recv_cq_channel) = (cq, channel);
    }
    Ok(cq)
}

/// Destroys the CQs that an id made for itself, once nothing uses them.
fn destroy_own_cqs(cm: &mut Cm, id: Id) -> Result {
    for sending in [true, false] {
        let raw = &mut *cm.ids[id].raw;
        let (cq, channel) =
            if sending { (raw.send_cq, raw.send_cq_channel) } else { (raw.recv_cq, raw.recv_cq_channel) };
        if cm.verbs.cqs.find(cq).is_ok_and(|cq| cq.users == 0) {
            cq::destroy_cq(&mut cm.verbs, cq)?;
            let raw = &mut *cm.ids[id].raw;
            if sending {
                (raw.send_cq, raw.send_cq_channel) = (null_mut(), null_mut());
            } else {
                (raw.recv_cq, raw.recv_cq_channel) = (null_mut(), null_mut());
            }
            cq::destroy_channel(&mut cm.verbs, channel)?;
        }
    }
    Ok(())
}

pub fn cm_create_qp(
    cm: &mut Cm,
    id: *mut rdma_cm_id,
    pd: *mut ibv_pd,
    init: &mut ibv_qp_init_attr,
) -> Result {
    let mut extended = qp::extend(init, pd);
    cm_create_qp_ex(cm, id, &mut extended)?;
    (init.cap, init.send_cq, init.recv_cq, init.srq) =
        (extended.cap, extended.send_cq, extended.recv_cq, extended.srq);
    Ok(())
}

pub fn cm_create_qp_ex(cm: &mut Cm, handle: *mut rdma_cm_id, init: &mut ibv_qp_init_attr_ex) -> Result {
    type Mask = ibv_qp_init_attr_mask;
    let (id, device) = attached(cm, handle)?;
    let rdma_cm_id { verbs, qp, pd, srq, qp_type, .. } = *cm.ids[id].raw;
    ensure!(qp.is_null(), EINVAL, "the id has a QP already");
    if init.comp_mask & Mask::IBV_QP_INIT_ATTR_PD.0 == 0 || init.pd.is_null() {
        (init.comp_mask, init.pd) = (init.comp_mask | Mask::IBV_QP_INIT_ATTR_PD.0, pd);
    }
    ensure!(
        cm.verbs.pds.find(init.pd)?.raw.context == verbs,
        EINVAL,
        "the PD is not of the context in id->verbs"
    );
    if qp_type == IBV_QPT_XRC_RECV
        && (init.comp_mask & Mask::IBV_QP_INIT_ATTR_XRCD.0 == 0 || init.xrcd.is_null())
    {
        (init.comp_mask, init.xrcd) =
            (init.comp_mask | Mask::IBV_QP_INIT_ATTR_XRCD.0, shared_xrcd(cm, device)?);
    }
    if init.srq.is_null() {
        init.srq = srq;
    }
    let qp = start_qp(cm, id, init).inspect_err(|_| drop(destroy_own_cqs(cm, id)))?;
    let raw = &mut cm.ids[id].raw;
    (raw.qp, raw.pd) = (qp, init.pd);
    Ok(())
}

fn start_qp(cm: &mut Cm, id: Id, init: &mut ibv_qp_init_attr_ex) -> Result<*mut ibv_qp> {
    init.send_cq = cq_for(cm, id, init.send_cq, init.cap.max_send_wr, true)?;
    init.recv_cq = cq_for(cm, id, init.recv_cq, init.cap.max_recv_wr, false)?;
    let handle = qp::create_qp_ex(&mut cm.verbs, cm.ids[id].raw.verbs, init)?;
    let qp = cm.verbs.qps.id(handle)?;
    let started =
        if cm.ids[id].is_datagram() { connect_qp(cm, id, qp) } else { move_qp(cm, id, qp, &[IBV_QPS_INIT]) };
    started.inspect_err(|_| qp::remove(&mut cm.verbs, qp)).map(|()| handle)
}

pub fn cm_destroy_qp(cm: &mut Cm, handle: *mut rdma_cm_id) -> Result {
    let id = cm.ids.id(handle)?;
    if cm.verbs.qps.id(cm.ids[id].raw.qp).is_ok() {
        qp::destroy_qp(&mut cm.verbs, cm.ids[id].raw.qp)?;
    }
    cm.ids[id].raw.qp = null_mut();
    destroy_own_cqs(cm, id)
}

pub fn cm_create_srq(
    cm: &mut Cm,
    id: *mut rdma_cm_id,
    pd: *mut ibv_pd,
    init: &mut ibv_srq_init_attr,
) -> Result {
    let xrc = cm.ids.find(id)?.raw.qp_type == IBV_QPT_XRC_RECV;
    let mut extended = ibv_srq_init_attr_ex {
        srq_context: init.srq_context,
        attr: init.attr,
        comp_mask: (ibv_srq_init_attr_mask::IBV_SRQ_INIT_ATTR_TYPE
            | ibv_srq_init_attr_mask::IBV_SRQ_INIT_ATTR_PD)
            .0,
        srq_type: if xrc { ibv_srq_type::IBV_SRQT_XRC } else { ibv_srq_type::IBV_SRQT_BASIC },
        pd,
        ..zeroed()
    };
    cm_create_srq_ex(cm, id, &mut extended).inspect(|()| init.attr = extended.attr)
}

pub fn cm_create_srq_ex(cm: &mut Cm, handle: *mut rdma_cm_id, init: &mut ibv_srq_init_attr_ex) -> Result {
    type Mask = ibv_srq_init_attr_mask;
    let (id, device) = attached(cm, handle)?;
    let given = init.comp_mask;
    let has = |field: Mask| given & field.0 != 0;
    ensure!(has(Mask::IBV_SRQ_INIT_ATTR_TYPE), EINVAL, "comp_mask lacks IBV_SRQ_INIT_ATTR_TYPE");
    if !has(Mask::IBV_SRQ_INIT_ATTR_PD) || init.pd.is_null() {
        (init.comp_mask, init.pd) = (given | Mask::IBV_SRQ_INIT_ATTR_PD.0, cm.ids[id].raw.pd);
    }
    if init.srq_type == ibv_srq_type::IBV_SRQT_XRC {
        if !has(Mask::IBV_SRQ_INIT_ATTR_XRCD) || init.xrcd.is_null() {
            init.xrcd = shared_xrcd(cm, device)?;
        }
        init.cq = cq_for(
            cm,
            id,
            if has(Mask::IBV_SRQ_INIT_ATTR_CQ) { init.cq } else { null_mut() },
            init.attr.max_wr,
            false,
        )?;
        init.comp_mask |= (Mask::IBV_SRQ_INIT_ATTR_XRCD | Mask::IBV_SRQ_INIT_ATTR_CQ).0;
    }
    let srq = srq::create_srq_ex(&mut cm.verbs, cm.ids[id].raw.verbs, init)
        .inspect_err(|_| drop(destroy_own_cqs(cm, id)))?;
    cm.ids[id].raw.srq = srq;
    Ok(())
}

pub fn cm_destroy_srq(cm: &mut Cm, handle: *mut rdma_cm_id) -> Result {
    let id = cm.ids.id(handle)?;
    if cm.verbs.srqs.id(cm.ids[id].raw.srq).is_ok() {
        srq::destroy_srq(&mut cm.verbs, cm.ids[id].raw.srq)?;
    }
    cm.ids[id].raw.srq = null_mut();
    destroy_own_cqs(cm, id)
}

/// The synchronous id of `rdma_create_ep`.
pub fn new_endpoint(cm: &mut Cm, info: &rdma_addrinfo) -> Result<*mut rdma_cm_id> {
    let id = cm.new_id(None, info.ai_port_space as u32, info.ai_qp_type as u32)?;
    Ok(cm.ids[id].raw.as_ptr())
}

pub fn bind_endpoint(
    cm: &mut Cm,
    handle: *mut rdma_cm_id,
    address: SocketAddr,
    pd: *mut ibv_pd,
    template: Option<ibv_qp_init_attr>,
) -> Result {
    bind_address(cm, handle, address)?;
    let id = cm.ids.find(handle)?;
    id.qp_template = template;
    if !pd.is_null() {
        id.raw.pd = pd;
    }
    Ok(())
}

/// Gives a request's id the queue pair that its listener's template describes, if there is one.
pub fn furnish_request(cm: &mut Cm, listener: *mut rdma_cm_id, request: *mut rdma_cm_id) -> Result {
    let listener = cm.ids.find(listener)?;
    let pd = listener.raw.pd;
    listener.qp_template.map_or(Ok(()), |mut template| cm_create_qp(cm, request, pd, &mut template))
}

pub fn destroy_endpoint(cm: &mut Cm, id: *mut rdma_cm_id) -> Result {
    cm_destroy_qp(cm, id)?;
    cm_destroy_srq(cm, id)?;
    destroy_id(cm, id)
}
