//! The half of a queue pair that sends its requests in order, and ends them as the peer acknowledges them.

use std::sync::Arc;
use std::time::Instant;

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_wc_status::*;
use rdma_sys::ibv_wr_opcode::*;
use rdma_sys::*;

use super::host::Host;
use crate::device::{lid_of, mtu_bytes};
use crate::error::Result;
use crate::mem::keys::access;
use crate::mem::readers::KeyReader;
use crate::mem::span::Span;
use crate::numbers::{self, node_of};
use crate::queue::attributes::{Attributes, Service, Spec};
use crate::queue::packet::{DatagramExtension, Failure, Header, flag, opcode};
use crate::queue::request::{Narrow, Queued, Request, WR_ATOMIC_WRITE};
use crate::queue::retry::{Retries, Stall};
use crate::queue::round::{PIECE, Round, effect};
use crate::queue::send::SendQueue;
use crate::report::explain;
use crate::shm::channel::Verdict;
use crate::shm::datagram::{Outboxes, PATIENCE};
use crate::shm::directory::{Attention, Source};
use crate::shm::link::Lease;
use crate::shm::outlet::{Credentials, Envelope, Outcome, Outlet, Progress};
use crate::shm::ring::Writer;
use crate::timers::Timer;

/// How requests travel, which is chosen at RTR.
pub enum Route {
    /// They get nowhere.
    Lost(Stall),
    /// Through the channel of the queue pair with this address.
    Shm {
        link: Lease,
        responder: u32,
        is_neighbour: bool,
    },
    Datagrams(Outboxes),
}

pub struct Requester {
    pub sq: SendQueue,
    /// A new request may leave at once: the state is RTS, and no request is queued or stalled.
    is_clear: bool,
    /// There while the peer's channel is held.
    outlet: Option<Outlet>,
    pub route: Route,
    /// The peer's ACKs, as last seen.
    acked: u64,
    /// The PSN of the next request that the responder will see.
    psn: u32,
    max_len: u32,
    read_depth: u32,
    /// The flags that every request's last packet has.
    flags: u8,
    mtu: u32,
    qkey: u32,
    is_limited: bool,
    /// iWARP's acceptor may not speak first.
    pub is_mute: bool,
    /// In SQD, until the queue has drained: whether an event is to tell of that.
    pub draining: Option<bool>,
    retries: Retries,
    reader: KeyReader,
    host: Arc<Host>,
}

impl Requester {
    pub fn new(spec: Spec, host: Arc<Host>) -> Self {
        let (limits, is_datagram) = (&spec.device.limits, spec.service == Service::Ud);
        Self {
            max_len: if is_datagram { limits.mtu } else { limits.message },
            route: match is_datagram {
                true => Route::Datagrams(Outboxes::new(host.node.clone(), host.inboxes.clone())),
                false => Route::Lost(Stall::NO_QP),
            },
            sq: SendQueue::new(spec),
            is_clear: false,
            outlet: None,
            acked: 0,
            psn: 0,
            read_depth: 1,
            flags: 0,
            mtu: 0,
            qkey: 0,
            is_limited: false,
            is_mute: false,
            draining: None,
            retries: Retries::default(),
            reader: KeyReader::default(),
            host,
        }
    }

    /// Takes on new attributes, with any state but RESET and ERR.
    pub fn configure(&mut self, attributes: &Attributes) {
        let (attr, before) = (&attributes.0, self.sq.state());
        if before == IBV_QPS_ERR {
            return;
        } else if before == IBV_QPS_RTR {
            self.psn = attr.sq_psn;
        }
        self.draining = match (before, attr.qp_state) {
            (IBV_QPS_RTS, IBV_QPS_SQD) => Some(attr.en_sqd_async_notify != 0),
            (_, to) => self.draining.filter(|_| to == IBV_QPS_SQD),
        };
        self.sq.set_state(attr.qp_state);
        self.retries.configure(attr);
        (self.read_depth, self.mtu, self.qkey) =
            (attr.max_rd_atomic.max(1).into(), mtu_bytes(attr.path_mtu), attr.qkey);
        self.flags = if attr.rnr_retry == 0 { flag::NO_RNR_RETRY } else { 0 };
        self.flags |= if self.sq.spec.signal_all { flag::ACK_REQUEST } else { 0 };
        (self.is_limited, self.is_clear) = (attributes.is_limited(&self.sq.spec.device), false);
    }

    /// The peer has spoken, so the next request is likely an answer and not part of a stream.
    #[inline(always)]
    pub fn end_burst(&mut self) {
        self.outlet.iter_mut().for_each(|outlet| outlet.requests.burst = 0);
    }

    /// Posts a request. There is one path, which is compiled once more for each of the commonest kinds on RC.
    #[inline(always)]
    pub fn post(&mut self, request: Request<'_>, round: &mut Round<'_>) -> Result {
        match (request.list.len(), request.opcode) {
            _ if self.sq.spec.service != Service::Rc => self.post_any(&{ request }, round),
            (1, IBV_WR_SEND) => {
                self.post_one(&request.narrowed::<IBV_WR_SEND, 1>().request(), Service::Rc, round)
            }
            (2, IBV_WR_SEND) => self.post_narrow(request.narrowed::<IBV_WR_SEND, 2>(), round),
            (1, IBV_WR_RDMA_READ) => self.post_narrow(request.narrowed::<IBV_WR_RDMA_READ, 1>(), round),
            (1, IBV_WR_RDMA_WRITE) => self.post_narrow(request.narrowed::<IBV_WR_RDMA_WRITE, 1>(), round),
            (1, IBV_WR_ATOMIC_FETCH_AND_ADD) => {
                self.post_narrow(request.narrowed::<IBV_WR_ATOMIC_FETCH_AND_ADD, 1>(), round)
            }
            (1, IBV_WR_ATOMIC_CMP_AND_SWP) => {
                self.post_narrow(request.narrowed::<IBV_WR_ATOMIC_CMP_AND_SWP, 1>(), round)
            }
            _ => self.post_any(&{ request }, round),
        }
    }

    /// Only on RC.
    #[inline(never)]
    fn post_narrow<const OPCODE: u32, const ENTRIES: usize>(
        &mut self,
        narrow: Narrow<'_, OPCODE, ENTRIES>,
        round: &mut Round<'_>,
    ) -> Result {
        self.post_one(&narrow.request(), Service::Rc, round)
    }

    #[inline(never)]
    fn post_any(&mut self, request: &Request<'_>, round: &mut Round<'_>) -> Result {
        self.post_one(request, self.sq.spec.service, round)
    }

    /// `service` is the queue pair's, here and below. It is an argument so that the compiler can keep it as a constant.
    #[inline(always)]
    fn post_one(&mut self, request: &Request<'_>, service: Service, round: &mut Round<'_>) -> Result {
        self.sq.take_slot(request, service)?;
        if !(self.is_clear
            && !request.is_local()
            && matches!(self.issue(request, service, round), Ok(Progress::Executed | Progress::Sent(_))))
        {
            self.enqueue(&{ *request }, round);
        }
        Ok(())
    }

    #[cold]
    fn enqueue(&mut self, request: &Request<'_>, round: &mut Round<'_>) {
        let mut queued = Queued::new(request, self.sq.spec.service == Service::Ud);
        queued.not_before = self.host.faults.delay().map(|delay| Instant::now() + delay);
        queued.doomed = self.host.faults.dooms_request();
        self.sq.queued.push_back(queued);
        self.is_clear = false;
        match self.sq.state() {
            IBV_QPS_ERR | IBV_QPS_SQE => self.sq.flush(round),
            _ if self.sq.queued.len() == 1 => self.advance(round),
            _ => {}
        }
    }

    /// The header of a request's last packet.
    #[inline(always)]
    fn header(&self, request: &Request<'_>, service: Service) -> Header {
        let (opcode, flags) = match request.opcode {
            IBV_WR_SEND_WITH_IMM => (opcode::SEND, flag::IMMEDIATE),
            IBV_WR_SEND_WITH_INV => (opcode::SEND, flag::INVALIDATE),
            IBV_WR_RDMA_WRITE => (opcode::WRITE, 0),
            IBV_WR_RDMA_WRITE_WITH_IMM => (opcode::WRITE, flag::IMMEDIATE),
            IBV_WR_RDMA_READ => (opcode::READ, 0),
            IBV_WR_ATOMIC_FETCH_AND_ADD => (opcode::FETCH_ADD, 0),
            IBV_WR_ATOMIC_CMP_AND_SWP => (opcode::COMPARE_SWAP, 0),
            WR_ATOMIC_WRITE => (opcode::ATOMIC_WRITE, 0),
            _ => (opcode::SEND, 0),
        };
        let imm = if request.fetches() {
            self.sq.fetches_in_flight() + 1
        } else if flags == 0 {
            0
        } else {
            request.imm()
        };
        let unwanted = if service.is_reliable() { 0 } else { flag::ACK_REQUEST };
        Header { opcode, flags: (self.flags | flags | request.packet_flags()) & !unwanted, imm }
    }

    /// Starts or goes on with the oldest request that has not left.
    #[inline(always)]
    fn issue(&mut self, request: &Request<'_>, service: Service, round: &mut Round<'_>) -> Outcome {
        if request.len > self.max_len.into() {
            return Err(self.why_too_long(request.len));
        }
        let fetches = self.sq.fetches_in_flight();
        if request.has(ibv_send_flags::IBV_SEND_FENCE) && fetches > 0
            || request.fetches() && fetches >= self.read_depth
        {
            return Ok(Progress::Blocked);
        }
        let header = self.header(request, service);
        let progress = match &mut self.outlet {
            Some(outlet) if outlet.is_open() => {
                let srq = (service == Service::Xrc).then(|| request.srq());
                let is_drained =
                    |ring: &Writer| self.sq.is_drained() || self.sq.is_drained_by(ring.acked(), round);
                outlet.transmit(
                    request,
                    Envelope { header, srq },
                    is_drained,
                    self.host.keys.lookup(&mut self.reader),
                )?
            }
            _ => self.issue_unconnected(&{ *request }, header, round)?,
        };
        self.account(request, service, &progress, round);
        Ok(progress)
    }

    #[inline(always)]
    fn account(
        &mut self,
        request: &Request<'_>,
        service: Service,
        progress: &Progress,
        round: &mut Round<'_>,
    ) {
        match *progress {
            Progress::Executed => self.sq.note_executed(request, round),
            Progress::Sent(end) => {
                self.psn = self.psn.wrapping_add(1);
                round.effects |= effect::PEER_HAS_NEWS;
                if service.is_reliable() {
                    self.sq.note_sent(request, end)
                } else {
                    self.sq.note_executed(request, round)
                }
            }
            _ => {}
        }
    }

    #[cold]
    fn why_too_long(&self, len: u64) -> Box<Failure> {
        let limit = if self.sq.spec.service == Service::Ud { "MTU" } else { "max_msg_sz" };
        Failure::new(
            IBV_WC_LOC_LEN_ERR,
            format!("the message has {len} bytes, and the port's {limit} is {}", self.max_len),
        )
    }

    /// A datagram, or a request that has no open channel to go through.
    #[inline(never)]
    fn issue_unconnected(&mut self, request: &Request<'_>, header: Header, round: &mut Round<'_>) -> Outcome {
        const USE_OWN_QKEY: u32 = 1 << 31;
        let (Route::Datagrams(outboxes), spec) = (&mut self.route, &self.sq.spec) else {
            return Ok(Progress::Blocked);
        };
        let (ud, keys) = (request.ud(), self.host.keys.lookup(&mut self.reader));
        let ah = request.ah().filter(|ah| ah.pd == spec.pd);
        let ah =
            ah.ok_or_else(|| Failure::new(IBV_WC_LOC_QP_OP_ERR, "the address handle is of another PD"))?;
        request.check_buffers(&keys, spec.pd, access::LOCAL_READ).map_err(Failure::of_local_key)?;
        let device = match ah.destination {
            Ok(device) => device,
            Err(why) => return Ok(Progress::Stalled(Stall::Unanswered(why))),
        };
        let (grh, len) = (ah.grh.as_ref().map_or(&[][..], |grh| grh), request.len as usize);
        let extension = DatagramExtension {
            to: numbers::address(device, ud.remote_qpn),
            from: spec.address(),
            qkey: if ud.remote_qkey & USE_OWN_QKEY == 0 { ud.remote_qkey } else { self.qkey },
            slid: if spec.device.is_ethernet() { 0 } else { lid_of(spec.device.number) },
            service_level: ah.service_level.into(),
            has_grh: ah.grh.is_some().into(),
            is_limited: self.is_limited.into(),
        };
        if node_of(ud.remote_qpn) == node_of(spec.number) {
            round.effects |= effect::LOCAL_DATAGRAM;
        }
        let progress = outboxes.send(
            Header { opcode: opcode::DATAGRAM, ..header },
            extension,
            grh.len() + len,
            |to| {
                to.part(0, grh.len()).copy_from(Span::of(grh));
                request.gather(&keys, spec.pd, 0, to.part(grh.len(), len))
            },
        )?;
        if matches!(progress, Progress::Blocked) {
            self.host.timers.set(Timer::Retry(spec.index()), Instant::now() + PATIENCE);
        }
        Ok(progress)
    }

    /// Does what a poll of the send CQ can. False if nothing had happened.
    #[inline(always)]
    pub fn poll(&mut self, round: &mut Round<'_>) -> bool {
        let Some(outlet) = self.outlet.as_mut().filter(|_| self.sq.awaits_ack()) else { return false };
        let has_news = outlet.has_news(self.acked);
        if has_news {
            self.advance(round);
        }
        has_news
    }

    /// Ends what the peer has executed, and sends what can leave.
    #[inline(never)]
    pub fn advance(&mut self, round: &mut Round<'_>) {
        if !self.sq.queued.is_empty() {
            // The program may be waiting on another CQ for the answer to what is queued, so the peer is to ring.
            self.host.node.directory.set_watched(Source::requester(self.sq.spec.index()), false);
        }
        let was_running = self.retries.is_running();
        let outcome = self.collect(round).and_then(|stall| Ok(stall.or(self.issue_queued(round)?)));
        let waited = outcome.and_then(|stall| match stall {
            Some(stall) => self.wait_out(stall, was_running),
            None => {
                self.retries.stop();
                Ok(())
            }
        });
        if let Err(failure) = waited {
            self.fail(&failure, round);
        }
        if round.effects & effect::LOCAL_DATAGRAM != 0 {
            // No call to post is there to deliver it.
            self.host.node.fabric.loopback.ring(Source::DATAGRAMS, Attention::Polling);
        }
        if self.draining.is_some()
            && !self.is_midway()
            && self.drain(round)
            && self.draining.take() == Some(true)
        {
            self.sq.spec.raise(ibv_event_type::IBV_EVENT_SQ_DRAINED);
        }
        self.is_clear = self.sq.state() == IBV_QPS_RTS
            && self.sq.queued.is_empty()
            && !(self.is_mute || self.retries.is_running() || self.host.faults.any())
            && self.outlet.as_ref().is_none_or(Outlet::is_ordinary);
    }

    /// Has the rings that it writes give their memory back, if they are idle.
    pub fn trim(&mut self) {
        self.outlet.iter_mut().for_each(|outlet| outlet.requests.trim());
        if let Route::Datagrams(outboxes) = &mut self.route {
            outboxes.trim();
        }
    }

    /// A retry timer runs.
    pub fn is_stalled(&self) -> bool {
        self.retries.is_running()
    }

    fn is_midway(&self) -> bool {
        self.outlet.as_ref().is_some_and(Outlet::is_midway)
    }

    /// Takes the peer's responses and ACKs. Gives what holds up the oldest request that has left, if anything.
    pub fn collect(&mut self, round: &mut Round<'_>) -> Result<Option<Stall>, Box<Failure>> {
        let Some(outlet) = &mut self.outlet else { return Ok(None) };
        // In this order: all that the responder did before it closed, or before its verdict, is then seen.
        let closure = outlet.closure();
        self.acked = outlet.requests.acked();
        let (verdict, mut budget) = (outlet.verdict(self.acked), PIECE);
        let corrupt = |_| Failure::new(IBV_WC_BAD_RESP_ERR, "the peer has broken the protocol");
        while let Some((packet, next)) = outlet.responses.peek().map_err(corrupt)? {
            self.sq.land(packet.payload, &self.host.keys.lookup(&mut self.reader), round)?;
            let (wants_ack, len) = (packet.header.flags & flag::ACK_REQUEST != 0, packet.payload.len());
            outlet.responses.ack(next);
            outlet.requests.burst = 0;
            if wants_ack {
                outlet.alert_responder(Attention::Awake);
                round.effects |= effect::PEER_HAS_NEWS | effect::UNPOLLED;
            }
            budget = budget.saturating_sub(len + 64);
            if budget == 0 {
                round.effects |= effect::MORE;
                return Ok(None);
            }
        }
        self.sq.retire(self.acked, round);
        if !self.sq.spec.service.is_reliable() || self.sq.is_drained() && !outlet.is_midway() {
            self.outlet.take_if(|_| closure.is_some());
            return Ok(None);
        }
        match verdict {
            Some(Verdict::Nak(failure)) => Err(failure),
            Some(Verdict::Stall(stall)) => Ok(closure.or(Some(stall))),
            None => Ok(closure),
        }
    }

    /// Sends the requests that wait, as far as it can. Gives what holds up the first of the rest, if anything.
    fn issue_queued(&mut self, round: &mut Round<'_>) -> Result<Option<Stall>, Box<Failure>> {
        let mut moved = 0;
        while !self.is_mute
            && (self.sq.state() == IBV_QPS_RTS || self.is_midway())
            && let Some(queued) = self.sq.queued.pop_front()
        {
            let request = queued.request();
            let outcome =
                if moved < PIECE as u64 { self.issue_in_turn(&queued, round) } else { Ok(Progress::Partly) };
            moved += request.len;
            match outcome {
                Ok(Progress::Executed | Progress::Sent(_)) => continue,
                Ok(Progress::Stalled(stall)) if self.is_lost(&request, stall) => {
                    explain!(
                        "QP {:#x}: request {} is lost: {}",
                        self.sq.spec.number,
                        request.wr_id(),
                        stall.why()
                    );
                    self.sq.note_executed(&request, round);
                    continue;
                }
                _ => self.sq.queued.push_front(queued),
            }
            if self.is_midway() {
                round.effects |= effect::PEER_HAS_NEWS | effect::UNPOLLED;
            }
            match outcome {
                Ok(Progress::Partly) => round.effects |= effect::MORE | effect::UNPOLLED,
                Ok(Progress::Stalled(stall)) if self.sq.is_drained() => return Ok(Some(stall)),
                Ok(Progress::NeedsDrain | Progress::Stalled(_)) => drop(self.drain(round)),
                // A failure is reported in its turn.
                Err(failure) if self.drain(round) => return Err(failure),
                _ => {}
            }
            break;
        }
        Ok(None)
    }

    fn issue_in_turn(&mut self, queued: &Queued, round: &mut Round<'_>) -> Outcome {
        let (request, spec) = (queued.request(), &self.sq.spec);
        if let Some(due) = queued.not_before.filter(|&due| Instant::now() < due) {
            self.host.timers.set(Timer::Retry(spec.index()), due);
            return Ok(Progress::Blocked);
        } else if queued.doomed {
            return Err(Failure::new(IBV_WC_GENERAL_ERR, "an injected fault"));
        } else if request.is_local() {
            return self.execute_locally(queued, round);
        } else if request.len > self.max_len.into() {
            return Err(self.why_too_long(request.len));
        } else if spec.device.is_cut_off() {
            return Ok(Progress::Stalled(Stall::Silence));
        }
        match (&self.route, &mut self.outlet) {
            (Route::Lost(stall), _) => return Ok(Progress::Stalled(*stall)),
            (Route::Shm { link, responder, is_neighbour }, outlet @ None) => {
                let (psn, mtu, is_limited, may_visit) =
                    (self.psn, self.mtu, self.is_limited, self.host.node.shortcuts);
                let ours = Credentials {
                    responder: *responder,
                    psn,
                    mtu,
                    is_limited,
                    may_visit,
                    is_neighbour: *is_neighbour,
                };
                match Outlet::attach(&self.host.node, link, spec, ours) {
                    Ok(attached) => (*outlet, self.acked) = (attached, 0),
                    Err(stall) => return Ok(Progress::Stalled(stall)),
                }
            }
            _ => {}
        }
        match &mut self.outlet {
            Some(outlet) if !outlet.is_ordinary() => {
                let progress = outlet.exception(&request)?;
                self.psn = self.psn.wrapping_add(matches!(progress, Progress::Executed).into());
                self.account(&request, self.sq.spec.service, &progress, round);
                Ok(progress)
            }
            Some(outlet) if let Some(stall) = outlet.closure() => Ok(Progress::Stalled(stall)),
            _ => self.issue(&request, self.sq.spec.service, round),
        }
    }

    /// Whether a request that gets nowhere completes with success all the same.
    fn is_lost(&self, request: &Request<'_>, stall: Stall) -> bool {
        // On iWARP a send or a write completes once TCP has taken it. Only a read needs the peer.
        let is_dead_path =
            matches!(stall, Stall::Silence | Stall::GONE) || matches!(self.route, Route::Lost(_));
        !self.sq.spec.service.is_reliable() && stall != Stall::RENEWING
            || self.sq.spec.device.is_iwarp() && is_dead_path && !request.fetches() && self.sq.is_drained()
    }

    fn execute_locally(&mut self, queued: &Queued, round: &mut Round<'_>) -> Outcome {
        let (request, keys, spec) = (queued.request(), &self.host.keys, &self.sq.spec);
        if !self.sq.is_drained() {
            return Ok(Progress::NeedsDrain);
        }
        match &queued.bind {
            Some(bind) => keys
                .bind_window(spec.number, spec.pd, bind)
                .map_err(|why| Failure::new(IBV_WC_MW_BIND_ERR, why))?,
            None => keys
                .invalidate_window(spec.pd, request.imm())
                .map_err(|why| Failure::new(IBV_WC_LOC_QP_OP_ERR, why))?,
        }
        // Another thread may be in a copy that the window allowed a moment ago.
        keys.wait_for_readers();
        self.sq.note_executed(&request, round);
        Ok(Progress::Executed)
    }

    /// Whether every request that has left has ended. If not, the peer will ring when it has executed them.
    fn drain(&mut self, round: &mut Round<'_>) -> bool {
        if let Some(outlet) = self.outlet.as_mut().filter(|_| !self.sq.is_drained()) {
            outlet.ask_for_ack();
            round.effects |= effect::PEER_HAS_NEWS;
        }
        self.sq.is_drained()
    }

    /// Waits for as long as a NIC would retry.
    #[cold]
    fn wait_out(&mut self, stall: Stall, was_waiting: bool) -> Result<(), Box<Failure>> {
        let (spec, can_pass) =
            (&self.sq.spec, matches!(stall, Stall::Rnr(_) | Stall::NOT_READY | Stall::RENEWING));
        if !was_waiting && !can_pass && self.retries.patience(stall).is_none() {
            explain!("QP {:#x} will retry for ever, as its timeout is 0: {}", spec.number, stall.why());
        }
        if let Some(due) = self.retries.note(stall, self.sq.oldest(), Instant::now())? {
            self.host.timers.set(Timer::Retry(spec.index()), due);
        }
        Ok(())
    }

    #[cold]
    pub fn fail(&mut self, failure: &Failure, round: &mut Round<'_>) {
        let (number, is_reliable) = (self.sq.spec.number, self.sq.spec.service.is_reliable());
        // First, so that a request which has failed here is not executed there when a receive is posted.
        self.outlet = None;
        if let Some(wr_id) = self.sq.end_oldest(failure.status, round) {
            explain!(
                "QP {number:#x}: send request {wr_id} failed with {}: {}",
                failure.status_name(),
                failure.why
            );
        }
        self.stop(if is_reliable { IBV_QPS_ERR } else { IBV_QPS_SQE }, round);
        round.effects |= if is_reliable { effect::FAILED } else { 0 };
    }

    /// Enters ERR or SQE, and flushes every request.
    pub fn stop(&mut self, state: ibv_qp_state::Type, round: &mut Round<'_>) {
        (self.outlet, self.is_clear, self.draining) = (None, false, None);
        self.retries.stop();
        self.sq.set_state(state);
        self.sq.flush(round);
    }
}
