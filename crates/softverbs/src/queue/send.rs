//! A send queue: which requests may be posted, which have left, and their completions.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_wc_status::*;
use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::attributes::{Service, Spec, opcodes};
use super::cq::Completion;
use super::fifo::Fifo;
use super::packet::Failure;
use super::request::{Buffers, Queued, Request, WR_ATOMIC_WRITE};
use super::round::Round;
use super::transitions::state_name;
use crate::error::{Error, Result, ensure, error};
use crate::ffi::zeroed;
use crate::mem::keys::Lookup;
use crate::mem::span::Span;
use crate::sync::Padded;

/// In `InFlight::end`: no ACK ends this request, only its response.
const NEEDS_RESPONSE: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct InFlight {
    wr_id: u64,
    /// The transport's position after the request's last packet.
    end: u64,
    len: u32,
    opcode: u8,
    signalled: bool,
}

pub struct SendQueue {
    pub spec: Spec,
    state: ibv_qp_state::Type,
    /// `max_send_wr`, or 0 in a state that takes no requests.
    slots: u32,
    /// A bit for each opcode that may be posted.
    opcodes: u32,
    /// Counts of requests: those posted, those that have ended, and those up to the last completion.
    posted: u32,
    ended: u32,
    reported: u32,
    /// The count of those whose slots are free again. Polling a completion sets it.
    freed: Box<Padded<AtomicU32>>,
    /// Requests that have left and are not yet known to be executed, and how many of them are signalled.
    in_flight: Fifo<InFlight>,
    signalled: u32,
    /// Where the responses to the reads and atomics among them go, and how much of the first has come.
    landings: VecDeque<Buffers>,
    landed: u32,
    /// Requests that have not left.
    pub queued: VecDeque<Queued>,
}

impl SendQueue {
    pub fn new(spec: Spec) -> Self {
        // Just below the wrap-around, so that every program crosses it early and not after hours.
        let start = 0_u32.wrapping_sub(100);
        Self {
            opcodes: opcodes(&spec.device, spec.kind).map(|opcode| 1 << opcode).sum(),
            spec,
            state: IBV_QPS_RESET,
            slots: 0,
            posted: start,
            ended: start,
            reported: start,
            freed: Box::new(Padded(start.into())),
            in_flight: Fifo::default(),
            signalled: 0,
            landings: VecDeque::new(),
            landed: 0,
            queued: VecDeque::new(),
        }
    }

    pub fn state(&self) -> ibv_qp_state::Type {
        self.state
    }

    pub fn set_state(&mut self, state: ibv_qp_state::Type) {
        (self.state, self.slots) = (state, if state >= IBV_QPS_RTS { self.spec.cap.max_send_wr } else { 0 });
    }

    /// Whether a request could be posted after `ahead` others.
    #[inline(always)]
    pub fn check(&self, request: &Request<'_>, service: Service, ahead: u32) -> Result {
        let (cap, limits, count, len) =
            (&self.spec.cap, &self.spec.device.limits, request.list.len(), request.len);
        if self.posted.wrapping_sub(self.freed.0.load(Relaxed)) + ahead >= self.slots {
            return Err(self.why_no_slot());
        }
        if self.opcodes.checked_shr(request.opcode).is_none_or(|allowed| allowed & 1 == 0) {
            return Err(self.why_no_opcode(request.opcode));
        }
        let fits = |most: u32| count <= 1 || count <= most as usize;
        ensure!(
            fits(cap.max_send_sge),
            EINVAL,
            "num_sge is {}, and max_send_sge is {}",
            { count },
            cap.max_send_sge
        );
        if request.is_inline() {
            ensure!(!request.fetches(), EINVAL, "a read or an atomic cannot be inline");
            let most = cap.max_inline_data;
            ensure!(len <= most.into(), EINVAL, "{} bytes are inline, and max_inline_data is {}", { len }, {
                most
            });
            let most = &limits.inline_sge;
            ensure!(fits(*most), EINVAL, "inline data comes from {} entries, and the limit is {most}", {
                count
            });
        }
        if request.is_atomic() || request.opcode == WR_ATOMIC_WRITE {
            ensure!(len == 8, EINVAL, "an atomic needs 8 bytes of buffer, not {}", { len });
        } else if request.fetches() {
            let most = self.spec.device.max_read_sge();
            ensure!(fits(most), EINVAL, "num_sge is {}, and max_sge_rd is {}", { count }, { most });
        }
        ensure!(
            !request.is_send() || service != Service::Ud || request.ah().is_some(),
            EINVAL,
            "the address handle is null"
        );
        Ok(())
    }

    #[cold]
    fn why_no_slot(&self) -> Error {
        if self.state < IBV_QPS_RTS {
            return error!(EINVAL, "the QP is in {}, and must reach RTS to send", state_name(self.state));
        }
        let remedy =
            if self.reported == self.freed.0.load(Relaxed) && self.signalled == 0 && self.queued.is_empty() {
                "of unsignalled requests: a slot is freed only when a later request's completion is polled"
            } else {
                "of requests whose completions have not been polled"
            };
        error!(ENOMEM, "the send queue (max_send_wr {}) is full {remedy}", self.slots)
    }

    #[cold]
    fn why_no_opcode(&self, opcode: ibv_wr_opcode::Type) -> Error {
        match opcode {
            IBV_WR_SEND_WITH_IMM | IBV_WR_RDMA_WRITE_WITH_IMM if self.spec.device.is_iwarp() => {
                error!(EINVAL, "iWARP has no immediate data")
            }
            IBV_WR_ATOMIC_CMP_AND_SWP | IBV_WR_ATOMIC_FETCH_AND_ADD if !self.spec.device.limits.atomics => {
                error!(EINVAL, "this device has no atomics")
            }
            _ => error!(EINVAL, "opcode {opcode} does not exist on a QP of this type"),
        }
    }

    #[inline(always)]
    pub fn take_slot(&mut self, request: &Request<'_>, service: Service) -> Result {
        self.check(request, service, 0)?;
        self.posted = self.posted.wrapping_add(1);
        Ok(())
    }

    #[inline(always)]
    fn signals(&self, request: &Request<'_>) -> bool {
        self.spec.signal_all | request.has(ibv_send_flags::IBV_SEND_SIGNALED)
    }

    /// Every request that has left has ended.
    #[inline(always)]
    pub fn is_drained(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Ends what an ACK up to `position` covers, and says whether that was every request that has left.
    #[inline(never)]
    pub fn is_drained_by(&mut self, position: u64, round: &mut Round<'_>) -> bool {
        self.retire(position, round);
        self.is_drained()
    }

    /// The program is waiting for something that needs the peer's ACK.
    #[inline(always)]
    pub fn awaits_ack(&self) -> bool {
        self.signalled > 0 || !self.landings.is_empty() || !self.queued.is_empty()
    }

    #[inline(always)]
    pub fn fetches_in_flight(&self) -> u32 {
        self.landings.len() as u32
    }

    /// The number of the oldest request that has not ended.
    pub fn oldest(&self) -> u32 {
        self.ended
    }

    #[inline(always)]
    fn summary(&self, request: &Request<'_>, end: u64) -> InFlight {
        let (opcode, signalled) = (request.completion_opcode(), self.signals(request));
        InFlight { wr_id: request.wr_id(), end, len: request.len as u32, opcode, signalled }
    }

    /// A request's last packet has left, and ends at this position.
    #[inline(always)]
    pub fn note_sent(&mut self, request: &Request<'_>, end: u64) {
        if request.fetches() {
            self.landings.push_back(Buffers::new(request.list));
        }
        let sent = self.summary(request, if request.fetches() { NEEDS_RESPONSE } else { end });
        self.signalled += u32::from(sent.signalled);
        self.in_flight.push(sent);
    }

    /// Ends a request that needs no ACK, and has none before it.
    #[inline(always)]
    pub fn note_executed(&mut self, request: &Request<'_>, round: &mut Round<'_>) {
        self.end(self.summary(request, 0), IBV_WC_SUCCESS, round);
    }

    #[inline(always)]
    fn end(&mut self, request: InFlight, status: ibv_wc_status::Type, round: &mut Round<'_>) {
        self.ended = self.ended.wrapping_add(1);
        if let (true, Some(cq)) = (request.signalled || status != IBV_WC_SUCCESS, &self.spec.send_cq) {
            self.reported = self.ended;
            // A failed completion has only the fields that verbs define for one.
            let (opcode, byte_len) =
                if status == IBV_WC_SUCCESS { (request.opcode.into(), request.len) } else { (0, 0) };
            let wc = ibv_wc {
                wr_id: request.wr_id,
                status,
                opcode,
                byte_len,
                qp_num: self.spec.number,
                ..zeroed()
            };
            // SAFETY: `drop` purges the CQ before `freed` goes.
            round.complete(cq, unsafe { Completion::of_send(wc, &self.freed.0, self.ended) }, false);
        }
    }

    /// Ends the oldest request, whether or not it has left, and gives its `wr_id`.
    pub fn end_oldest(&mut self, status: ibv_wc_status::Type, round: &mut Round<'_>) -> Option<u64> {
        let request = match self.in_flight.pop() {
            Some(sent) => {
                self.signalled -= u32::from(sent.signalled);
                if sent.end == NEEDS_RESPONSE {
                    (_, self.landed) = (self.landings.pop_front(), 0);
                }
                sent
            }
            None => self.queued.pop_front().map(|queued| self.summary(&queued.request(), 0))?,
        };
        self.end(request, status, round);
        Some(request.wr_id)
    }

    /// Ends the requests that an ACK up to `position` covers.
    #[inline(always)]
    pub fn retire(&mut self, position: u64, round: &mut Round<'_>) {
        let position = position.min(NEEDS_RESPONSE - 1);
        loop {
            let silent = self.in_flight.pop_while(|sent| sent.end <= position && !sent.signalled);
            self.ended = self.ended.wrapping_add(silent as u32);
            let Some(&sent) = self.in_flight.front().filter(|sent| sent.end <= position) else { break };
            self.in_flight.pop();
            self.signalled -= 1;
            self.end(sent, IBV_WC_SUCCESS, round);
        }
    }

    /// Puts a piece of a response in its buffer. It also acknowledges all that was sent before its request.
    pub fn land(
        &mut self,
        bytes: Span<'_>,
        keys: &Lookup<'_>,
        round: &mut Round<'_>,
    ) -> Result<(), Box<Failure>> {
        let unfit = || Failure::new(IBV_WC_BAD_RESP_ERR, "the peer's response does not fit the request");
        if self.landings.is_empty() {
            return Err(unfit());
        }
        self.retire(u64::MAX, round);
        let left = (self.in_flight.front().ok_or_else(unfit)?.len - self.landed)
            .checked_sub(bytes.len() as u32)
            .ok_or_else(unfit)?;
        keys.scatter(self.spec.pd, self.landings[0].list(), self.landed as usize, bytes)
            .map_err(Failure::of_local_key)?;
        self.landed += bytes.len() as u32;
        if left == 0 {
            self.end_oldest(IBV_WC_SUCCESS, round);
        }
        Ok(())
    }

    pub fn flush(&mut self, round: &mut Round<'_>) {
        while self.end_oldest(IBV_WC_WR_FLUSH_ERR, round).is_some() {}
    }
}

impl Drop for SendQueue {
    fn drop(&mut self) {
        if self.reported != self.freed.0.load(Acquire) {
            self.spec.send_cq.iter().for_each(|cq| cq.purge(self.spec.number));
        }
    }
}
