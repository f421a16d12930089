//! Posting: the checks that make `ibv_post_send` and `ibv_post_recv` themselves fail.

use std::time::Instant;

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::request::{Queued, WR_ATOMIC_WRITE};
use super::{Qp, Request, state_name};
use crate::engine::Nic;
use crate::error::{Error, Result, ensure, error};
use crate::fabric::wire::flag;

impl Qp {
    #[inline(always)]
    pub fn post_send(&mut self, nic: &mut Nic, request: &Request<'_>) -> Result {
        if self.post_in_lane(nic, request) { Ok(()) } else { self.post_any(nic, &{ *request }) }
    }

    #[inline(never)]
    fn post_any(&mut self, nic: &mut Nic, request: &Request<'_>) -> Result {
        self.check_send(nic, request, 0)?;
        self.sq.posted = self.sq.posted.wrapping_add(1);
        if !(self.sq.is_clear()
            && self.can_send()
            && !nic.faults.any()
            && matches!(self.issue(nic, request), Ok(true)))
        {
            self.enqueue(nic, request);
        }
        Ok(())
    }

    #[cold]
    fn enqueue(&mut self, nic: &mut Nic, request: &Request<'_>) {
        let mut queued = Queued::new(request, &nic.keys);
        queued.not_before = nic.faults.delay().map(|delay| Instant::now() + delay);
        queued.doomed = nic.faults.dooms_request();
        self.sq.queued.push_back(queued);
        match self.state {
            IBV_QPS_ERR | IBV_QPS_SQE => self.flush_sends(nic),
            _ if self.sq.queued.len() == 1 => self.advance(nic),
            _ => {}
        }
    }

    /// Whether a request could be posted after `ahead` others.
    #[inline(always)]
    pub fn check_send(&self, nic: &Nic, request: &Request<'_>, ahead: u32) -> Result {
        let (cap, count) = (&self.attr.cap, request.list.len());
        ensure!(
            self.state >= IBV_QPS_RTS,
            EINVAL,
            "the QP is in {}, and must reach RTS to send",
            state_name(self.state)
        );
        if self.sq.used() + ahead >= cap.max_send_wr {
            return Err(self.why_full());
        }
        if self.sq.opcodes.checked_shr(request.wr.opcode).is_none_or(|allowed| allowed & 1 == 0) {
            return Err(self.why_no_opcode(nic, request.wr.opcode));
        }
        ensure!(
            count <= cap.max_send_sge as usize,
            EINVAL,
            "num_sge is {count}, and max_send_sge is {}",
            cap.max_send_sge
        );
        if request.is_inline() {
            ensure!(!request.fetches(), EINVAL, "a read or an atomic cannot be inline");
            let (len, max) = (request.len(), cap.max_inline_data);
            ensure!(len <= max.into(), EINVAL, "{len} bytes are inline, and max_inline_data is {max}");
            let max = nic.devices[usize::from(self.device)].limits.inline_sge;
            ensure!(
                count <= max as usize,
                EINVAL,
                "inline data comes from {count} entries, and the limit is {max}"
            );
        }
        if request.is_atomic() || request.wr.opcode == WR_ATOMIC_WRITE {
            ensure!(request.len() == 8, EINVAL, "an atomic needs 8 bytes of buffer, not {}", request.len());
        } else if request.fetches() && count > 1 {
            let max = nic.devices[usize::from(self.device)].max_read_sge();
            ensure!(count <= max as usize, EINVAL, "num_sge is {count}, and max_sge_rd is {max}");
        }
        if self.service == flag::UD {
            nic.ahs.id(request.ud().ah)?;
        }
        Ok(())
    }

    #[cold]
    fn why_full(&self) -> Error {
        let (max, unsignalled) = (self.attr.cap.max_send_wr, self.sq.ends_unsignalled());
        let remedy = if unsignalled {
            "of unsignalled requests: a slot is freed only when a later request's completion is polled"
        } else {
            "of requests whose completions have not been polled"
        };
        error!(ENOMEM, "the send queue (max_send_wr {max}) is full {remedy}")
    }

    #[cold]
    fn why_no_opcode(&self, nic: &Nic, opcode: ibv_wr_opcode::Type) -> Error {
        let device = &nic.devices[usize::from(self.device)];
        match opcode {
            IBV_WR_SEND_WITH_IMM | IBV_WR_RDMA_WRITE_WITH_IMM if device.is_iwarp() => {
                error!(EINVAL, "iWARP has no immediate data")
            }
            IBV_WR_ATOMIC_CMP_AND_SWP | IBV_WR_ATOMIC_FETCH_AND_ADD if !device.limits.atomics => {
                error!(EINVAL, "this device has no atomics")
            }
            _ => error!(EINVAL, "opcode {opcode} does not exist on a QP of this type"),
        }
    }

    #[inline(always)]
    pub fn post_receive(&mut self, nic: &mut Nic, wr_id: u64, list: &[ibv_sge]) -> Result {
        ensure!(
            self.state != IBV_QPS_RESET,
            EINVAL,
            "the QP is in RESET, and must reach INIT to take receives"
        );
        ensure!(self.rq.max_sge > 0, EINVAL, "the QP has no receive queue of its own: post to the SRQ");
        self.rq.post(wr_id, list)?;
        if self.state == IBV_QPS_ERR {
            self.flush_receives(nic);
        } else if let [buffer] = list {
            self.offer(self.board(nic), buffer);
        }
        Ok(())
    }
}
