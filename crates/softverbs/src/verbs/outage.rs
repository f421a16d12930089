//! Failures that concern many queue pairs at once: injected outages, and the overrun of a CQ.

use rdma_sys::ibv_event_type;

use super::registry::Verbs;
use crate::report::explain;
use crate::settings::{Fault, Outage};

pub fn begin(verbs: &Verbs, fault: &Fault) {
    let &Fault::Outage { kind, device: chosen, .. } = fault else { return };
    let affects = |device: u8| chosen.is_none_or(|chosen| chosen == usize::from(device));
    for device in verbs.devices.iter().filter(|device| affects(device.number)) {
        explain!("injected fault on soft{}: {kind:?}", device.number);
        device.cut_off(kind == Outage::Silent);
    }
    let event = match kind {
        Outage::Silent => return,
        Outage::PortDown => ibv_event_type::IBV_EVENT_PORT_ERR,
        Outage::Fatal => ibv_event_type::IBV_EVENT_DEVICE_FATAL,
    };
    for context in verbs.contexts.iter().filter(|context| affects(context.device.number)) {
        context.events.push((event, 0));
    }
    for entry in
        verbs.qps.iter().filter(|entry| kind == Outage::Fatal && affects(entry.qp.spec.device.number))
    {
        entry.qp.fail(None);
    }
}

/// Fails a queue pair if one of its CQs has overrun.
pub fn fail_if_overrun(qp: &crate::qp::pair::Qp) {
    if [&qp.spec.send_cq, &qp.spec.recv_cq].into_iter().flatten().any(|cq| cq.has_overrun()) {
        qp.fail(Some(ibv_event_type::IBV_EVENT_QP_FATAL));
    }
}
