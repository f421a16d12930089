//! The states that rdma_cm takes a queue pair through, and their attributes.

use std::ffi::c_int;

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_qp_type::*;
use rdma_sys::*;

use super::id::State;
use super::manager::Cm;
use crate::error::{Result, error};
use crate::ffi::{Out, zeroed};
use crate::mem::keys::access;
use crate::queue::transitions::mask;
use crate::verbs::qp::apply;
use crate::verbs::table::Id;

pub const UDP_QKEY: u32 = 0x0123_4567;
/// About 67 ms a try.
const ACK_TIMEOUT: u8 = 14;

/// The attributes, and their mask, that take a queue pair of an id to a state.
fn attributes(cm: &Cm, id: Id, qp_state: ibv_qp_state::Type) -> Result<(ibv_qp_attr, u32)> {
    use mask::*;
    let (device, id) = (cm.device_of_id(id), &cm.ids[id]);
    id.attached_device()?;
    let (ours, theirs, qp_type) = (&id.ours, &id.theirs, id.raw.qp_type);
    let met = !matches!(
        id.state,
        State::Bound | State::Listening | State::AddressResolved | State::RouteResolved | State::Connecting
    );
    let fetches = if ours.responder_resources > 0 { access::REMOTE_READ | access::REMOTE_ATOMIC } else { 0 };
    let mut attr = ibv_qp_attr {
        qp_state,
        port_num: crate::device::PORT,
        pkey_index: device.full_pkey_index(),
        qkey: UDP_QKEY,
        qp_access_flags: if met { access::REMOTE_WRITE | fetches } else { 0 },
        ah_attr: device.path_to(theirs.device),
        path_mtu: device.mtu().min(theirs.mtu.into()),
        dest_qp_num: theirs.qp_num,
        rq_psn: theirs.psn,
        sq_psn: ours.psn,
        max_dest_rd_atomic: ours.responder_resources,
        max_rd_atomic: ours.initiator_depth,
        retry_cnt: ours.retry_count,
        rnr_retry: theirs.rnr_retry_count,
        timeout: id.options.ack_timeout.unwrap_or(ACK_TIMEOUT),
        ..zeroed()
    };
    attr.ah_attr.grh.traffic_class = id.options.tos;
    let only = |kinds: [ibv_qp_type::Type; 2], bits| if kinds.contains(&qp_type) { bits } else { 0 };
    let given = match (qp_state, id.is_datagram()) {
        (IBV_QPS_INIT, true) => PKEY_INDEX | PORT | QKEY,
        (IBV_QPS_RTR, true) => 0,
        (IBV_QPS_RTS, true) => SQ_PSN,
        (IBV_QPS_INIT, false) => PKEY_INDEX | PORT | ACCESS_FLAGS,
        (IBV_QPS_RTR | IBV_QPS_RTS, false) if !met => {
            return Err(error!(EINVAL, "the other end has not been heard from yet"));
        }
        (IBV_QPS_RTR, false) => {
            AV | PATH_MTU
                | DEST_QPN
                | RQ_PSN
                | only([IBV_QPT_RC, IBV_QPT_XRC_RECV], MAX_DEST_RD_ATOMIC | MIN_RNR_TIMER)
        }
        (IBV_QPS_RTS, false) => {
            let retries = only([IBV_QPT_RC, IBV_QPT_XRC_SEND], RETRY_CNT | RNR_RETRY | MAX_QP_RD_ATOMIC);
            SQ_PSN | retries | if qp_type == IBV_QPT_UC { 0 } else { TIMEOUT }
        }
        _ => return Err(error!(EINVAL, "qp_state must be INIT, RTR or RTS")),
    };
    Ok((attr, STATE | given))
}

pub fn init_qp_attr(cm: &mut Cm, id: *mut rdma_cm_id, attr: &mut ibv_qp_attr, given: Out<c_int>) -> Result {
    let (id, qp_state) = (cm.ids.id(id)?, attr.qp_state);
    let found = if cm.device_of_id(id).is_iwarp() {
        let qp_access_flags = access::REMOTE_WRITE | access::REMOTE_READ;
        let given = if qp_state == IBV_QPS_RTS { 0 } else { mask::STATE | mask::ACCESS_FLAGS };
        (
            ibv_qp_attr { qp_state, qp_access_flags, port_num: crate::device::PORT, ..zeroed() },
            given | mask::PORT,
        )
    } else {
        attributes(cm, id, qp_state)?
    };
    *attr = found.0;
    given.set(found.1 as c_int);
    Ok(())
}

pub fn move_qp(cm: &mut Cm, id: Id, qp: Id, states: &[ibv_qp_state::Type]) -> Result {
    states.iter().try_for_each(|&state| {
        let (attr, given) = attributes(cm, id, state)?;
        apply(&cm.verbs.dispatcher, &cm.verbs.qps[qp].qp, &attr, given)
    })
}

pub fn connect_qp(cm: &mut Cm, id: Id, qp: Id) -> Result {
    move_qp(cm, id, qp, &[IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS])
}

/// Puts the queue pair that rdma_cm looks after, if there is one, in the error state.
pub fn stop_qp(cm: &mut Cm, id: Id) {
    let external = cm.qp_by_number(cm.ids[id].ours.qp_num).ok().filter(|_| cm.device_of_id(id).is_iwarp());
    if let Some(qp) = cm.verbs.qps.id(cm.ids[id].raw.qp).ok().or(external) {
        let _ = apply(
            &cm.verbs.dispatcher,
            &cm.verbs.qps[qp].qp,
            &ibv_qp_attr { qp_state: IBV_QPS_ERR, ..zeroed() },
            mask::STATE,
        );
    }
}
