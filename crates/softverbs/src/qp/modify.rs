//! `ibv_modify_qp` and `ibv_query_qp`.

use std::ffi::c_int;

use rdma_sys::ibv_qp_state::*;
use rdma_sys::*;

use super::masks::{self, mask};
use super::respond::Responder;
use super::transmit::SendQueue;
use super::{Qp, state_name};
use crate::abi::Out;
use crate::device::{Device, PORT, mtu_bytes};
use crate::engine::{Engine, Nic};
use crate::error::{Result, ensure};
use crate::fabric::wire::{self, Pause, QPN_MASK};
use crate::verbs::owned::{copy, zeroed};
use crate::verbs::table::Id;

/// Far more receives than one queue pair can consume, so that the tickets of two never meet.
const TICKETS_PER_QP: u64 = 1 << 44;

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

impl Qp {
    pub fn modify(&mut self, nic: &mut Nic, attr: &ibv_qp_attr, given: u32) -> Result {
        let from = self.state;
        let to = if given & mask::STATE == 0 { from } else { attr.qp_state };
        masks::check(self.kind, from, to, given)?;
        let believed = attr.cur_qp_state;
        ensure!(
            given & mask::CUR_STATE == 0 || believed == from,
            EINVAL,
            "the QP is in {}, not {}",
            state_name(from),
            state_name(believed)
        );
        let device = &nic.devices[usize::from(self.device)];
        check_values(device, attr, given)?;
        if given & mask::AV != 0 {
            let destination = device.route(&attr.ah_attr)?;
            if given & mask::DEST_QPN != 0 {
                let link = nic.fabric.link_to_node(wire::node_of(attr.dest_qp_num))?;
                self.path = destination.and_then(|_| link.ok_or(Pause::NoQp.why()));
                self.peer = wire::address(destination.unwrap_or(self.device), attr.dest_qp_num);
            }
        }
        let regate = given & (mask::ACCESS_FLAGS | mask::MAX_DEST_RD_ATOMIC) != 0;
        if regate {
            self.close_gate(nic);
        }
        self.store(nic, attr, given);
        self.raw.qp_base.state = to;
        match to {
            IBV_QPS_RESET if from != IBV_QPS_RESET => self.reset(nic),
            IBV_QPS_ERR => self.enter_error(nic),
            _ => {
                self.state = to;
                self.attr.sq_draining =
                    u8::from(to == IBV_QPS_SQD && (from == IBV_QPS_RTS || self.attr.sq_draining != 0));
                if from == IBV_QPS_RESET {
                    (self.responder.first_ticket, self.responder.ticket) = (nic.next_ticket, nic.next_ticket);
                    nic.next_ticket = nic.next_ticket.wrapping_add(TICKETS_PER_QP + 1);
                }
                if !self.responder.gate_open {
                    self.open_gate(nic);
                }
                self.plan_lanes(nic);
                self.replay(nic);
                self.advance(nic);
            }
        }
        Ok(())
    }

    /// An iWARP queue pair begins in the state that verbs call INIT.
    pub(super) fn start_idle(&mut self, nic: &mut Nic) -> Result {
        let attr = ibv_qp_attr { qp_state: IBV_QPS_INIT, port_num: PORT, ..zeroed() };
        self.modify(nic, &attr, mask::STATE | mask::PORT | mask::PKEY_INDEX | mask::ACCESS_FLAGS)
    }

    fn store(&mut self, nic: &Nic, attr: &ibv_qp_attr, given: u32) {
        macro_rules! store {
            ($($bit:ident: $field:ident $(& $bits:expr)?),* $(,)?) => {
                $(if given & mask::$bit != 0 { self.attr.$field = attr.$field $(& $bits)?; })*
            };
        }
        store! {
            EN_SQD_ASYNC_NOTIFY: en_sqd_async_notify, ACCESS_FLAGS: qp_access_flags, PKEY_INDEX: pkey_index,
            PORT: port_num, QKEY: qkey, AV: ah_attr, PATH_MTU: path_mtu, TIMEOUT: timeout, RETRY_CNT: retry_cnt,
            RNR_RETRY: rnr_retry, RQ_PSN: rq_psn & QPN_MASK, SQ_PSN: sq_psn & QPN_MASK, DEST_QPN: dest_qp_num,
            MAX_QP_RD_ATOMIC: max_rd_atomic, MAX_DEST_RD_ATOMIC: max_dest_rd_atomic, MIN_RNR_TIMER: min_rnr_timer,
        }
        if given & mask::RQ_PSN != 0 {
            self.responder.seq = self.attr.rq_psn;
        }
        if given & mask::SQ_PSN != 0 {
            self.sq.seq = self.attr.sq_psn;
        }
        let pkey = nic.devices[usize::from(self.device)].pkeys()[usize::from(self.attr.pkey_index)];
        self.limited = if pkey & 0x8000 == 0 { wire::LIMITED } else { 0 };
    }

    /// Forgets every request and completion, and the connection.
    pub(super) fn reset(&mut self, nic: &mut Nic) {
        self.stop_responding(nic);
        self.stop_sending(nic);
        [self.send_cq, self.recv_cq].into_iter().flatten().for_each(|cq| nic.cqs[cq].purge(self.number));
        self.sq = SendQueue::new(self.sq.opcodes, self.sq.max_len);
        self.rq.clear();
        self.responder = Responder::default();
        self.attr = ibv_qp_attr { cap: self.attr.cap, ..zeroed() };
        (self.state, self.peer, self.path) = (IBV_QPS_RESET, 0, Err(Pause::NoQp.why()));
        self.plan_lanes(nic);
    }
}

impl Engine {
    pub fn modify_qp(&mut self, qp: *mut ibv_qp, attr: &ibv_qp_attr, given: c_int) -> Result {
        let (id, given) = (self.qps.id(qp)?, given as u32);
        if self.nic.device_of(self.qps[id].context).is_iwarp() {
            return self.modify_iwarp_qp(id, attr, given);
        }
        self.apply_attributes(id, attr, given)
    }

    pub fn apply_attributes(&mut self, id: Id, attr: &ibv_qp_attr, given: u32) -> Result {
        // What has arrived by now meets the old state, as it would have on a NIC.
        self.pump();
        self.qps[id].modify(&mut self.nic, attr, given)
    }

    /// On iWARP the program only starts and stops a queue pair. rdma_cm does the rest.
    fn modify_iwarp_qp(&mut self, id: Id, attr: &ibv_qp_attr, given: u32) -> Result {
        ensure!(given & (mask::AV | mask::DEST_QPN) == 0, EOPNOTSUPP, "iWARP connects only through rdma_cm");
        let error = ibv_qp_attr { qp_state: IBV_QPS_ERR, ..zeroed() };
        match (self.qps[id].state, attr.qp_state) {
            _ if given & mask::STATE == 0 => Ok(()),
            (_, IBV_QPS_RESET) => self.apply_attributes(id, attr, mask::STATE),
            (_, IBV_QPS_SQD | IBV_QPS_ERR) => self.apply_attributes(id, &error, mask::STATE),
            (IBV_QPS_RESET, _) => self.qps[id].start_idle(&mut self.nic),
            (_, asked) => {
                // libibverbs shows the state asked for, whatever the device made of it.
                self.qps[id].raw.qp_base.state = asked;
                Ok(())
            }
        }
    }

    pub fn query_qp(
        &mut self,
        qp: *mut ibv_qp,
        attr: Out<ibv_qp_attr>,
        _wanted: c_int,
        init: Out<ibv_qp_init_attr>,
    ) -> Result {
        self.pump();
        let qp = self.qps.find(qp)?;
        attr.set(ibv_qp_attr { qp_state: qp.state, cur_qp_state: qp.state, ..copy(&qp.attr) });
        let raw = &mut qp.raw.qp_base;
        raw.state = qp.state;
        init.set(ibv_qp_init_attr {
            qp_context: raw.qp_context,
            send_cq: raw.send_cq,
            recv_cq: raw.recv_cq,
            srq: raw.srq,
            cap: qp.attr.cap,
            qp_type: qp.kind,
            sq_sig_all: qp.signal_all.into(),
        });
        Ok(())
    }
}
