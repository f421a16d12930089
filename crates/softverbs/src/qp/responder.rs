//! The half of a queue pair that takes its peer's packets, has them executed, and answers or refuses them.

use std::sync::Arc;

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_wc_status::*;
use rdma_sys::*;

use super::host::Host;
use crate::error::{Result, ensure};
use crate::mem::keys::{Lookup, access};
use crate::mem::readers::KeyReader;
use crate::numbers::QPN_MASK;
use crate::queue::attributes::{Attributes, Service, Spec};
use crate::queue::executor::{Executor, Refusal};
use crate::queue::packet::{DatagramExtension, Failure, Header, Packet, flag, opcode};
use crate::queue::retry::Stall;
use crate::queue::round::{PIECE, Round, effect};
use crate::report::{explain, warning};
use crate::shm::channel::Verdict;
use crate::shm::directory::entry;
use crate::shm::inlet::{Expected, Inlet};
use crate::shm::ring::{Corrupt, SHORT_PAYLOAD, Writer};

/// What stands between a packet and its execution.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hindrance {
    None,
    /// No packet has come through this channel yet.
    Unheard,
    /// The oldest packet waits for a receive.
    Rnr,
    /// The requester has given up, or has been refused. What is left in the ring is never executed.
    Deaf,
}

pub struct Responder {
    pub executor: Executor,
    /// There from RTR on, unless the queue pair takes datagrams or its peer's process cannot be reached.
    pub inlet: Option<Inlet>,
    hindrance: Hindrance,
    state: ibv_qp_state::Type,
    /// In ERR, and no peer can write to a receive's buffer any more.
    is_flushing: bool,
    /// How many bytes of the oldest read's response have been written.
    responded: u32,
    first_psn: u32,
    min_rnr_timer: u8,
    is_limited: bool,
    reader: KeyReader,
    host: Arc<Host>,
}

impl Responder {
    pub fn new(spec: Spec, host: Arc<Host>) -> Self {
        Self {
            executor: Executor::new(spec),
            inlet: None,
            hindrance: Hindrance::Unheard,
            state: IBV_QPS_RESET,
            is_flushing: false,
            responded: 0,
            first_psn: 0,
            min_rnr_timer: 0,
            is_limited: false,
            reader: KeyReader::default(),
            host,
        }
    }

    pub fn has_failed(&self) -> bool {
        self.state == IBV_QPS_ERR
    }

    /// Takes on new attributes, with any state but RESET and ERR.
    pub fn configure(&mut self, attributes: &Attributes) {
        let attr = &attributes.0;
        self.executor.configure(attr);
        (self.first_psn, self.min_rnr_timer) = (attr.rq_psn, attr.min_rnr_timer);
        self.is_limited = attributes.is_limited(&self.executor.spec.device);
        if !self.has_failed() {
            self.state = attr.qp_state;
        }
    }

    /// The rights with which the requester may reach lent memory by itself. Writing a receive's buffer is one.
    pub fn direct_rights(&self) -> u32 {
        self.executor.usable_rights() | access::LOCAL_WRITE
    }

    /// Starts to take requests through a new channel.
    pub fn open(&mut self, inlet: Inlet) {
        for (ahead, receive) in (0..).zip(self.executor.rq.posted.iter()) {
            if let [buffer] = receive.buffers.list() {
                inlet.offer(0, ahead, buffer);
            }
        }
        inlet.allow(self.direct_rights())(&self.host.node);
        inlet.publish(&self.host.node);
        (self.inlet, self.hindrance, self.responded) = (Some(inlet), Hindrance::Unheard, 0);
    }

    /// [`Self::serve`], and then a new channel for a requester that has left this one and asks for another. What is
    /// still in the ring by then waits for a receive or for room that it would never get.
    pub fn serve_and_renew(&mut self, round: &mut Round<'_>) -> bool {
        let is_wanted = self.inlet.as_ref().is_some_and(|inlet| inlet.is_to_be_replaced(&self.host.node));
        let had_work = self.serve(round);
        if let Some(old) = self
            .inlet
            .take_if(|_| is_wanted && self.state != IBV_QPS_ERR && round.effects & effect::MORE == 0)
        {
            self.renew(old);
        }
        had_work
    }

    #[cold]
    fn renew(&mut self, old: Inlet) {
        let node = &self.host.node;
        let expected = Expected { psn: self.first_psn.wrapping_add(self.executor.executed), ..old.expected };
        let link = old.link().clone();
        // The requester has left, so this waits for nothing.
        old.close(node, entry::NOT_READY);
        self.executor.restart();
        match Inlet::new(node, &self.executor.spec, link, expected) {
            Ok(inlet) => self.open(inlet),
            Err(error) => warning(format_args!(
                "QP {:#x} takes no more requests: {}",
                self.executor.spec.number,
                error.why()
            )),
        }
    }

    #[inline(always)]
    pub fn post(&mut self, wr_id: u64, list: &[ibv_sge]) -> Result {
        ensure!(
            self.state != IBV_QPS_RESET,
            EINVAL,
            "the QP is in RESET, and must reach INIT to take receives"
        );
        let Executor { spec, rq, receives_taken, .. } = &mut self.executor;
        ensure!(spec.cap.max_recv_sge > 0, EINVAL, "the QP has no receive queue of its own: post to the SRQ");
        let ahead = rq.posted.len() as u64;
        rq.post(wr_id, list)?;
        if let (Some(inlet), [buffer]) = (&self.inlet, list) {
            inlet.offer(*receives_taken, ahead, buffer);
        }
        Ok(())
    }

    /// To be called after posting receives: flushes them in ERR, or gives one to the packet that waits for it.
    #[inline(always)]
    pub fn use_new_receives(&mut self, round: &mut Round<'_>) {
        if self.is_flushing {
            self.executor.flush(round);
        } else if self.hindrance == Hindrance::Rnr {
            self.serve(round);
        }
    }

    /// Executes the packets that have come. False if there were none.
    #[inline(always)]
    pub fn serve(&mut self, round: &mut Round<'_>) -> bool {
        let Some(inlet) = &self.inlet else { return false };
        if !inlet.requests.has_packet() {
            inlet.requests.anticipate();
            return false;
        }
        self.execute_packets(round);
        true
    }

    #[inline(never)]
    fn execute_packets(&mut self, round: &mut Round<'_>) {
        if (self.hindrance != Hindrance::None || self.executor.spec.device.is_cut_off())
            && !self.overcome_hindrance(round)
        {
            return;
        }
        let Some(inlet) = &mut self.inlet else { return };
        let (keys, mut budget) = (self.host.keys.lookup(&mut self.reader), PIECE as isize);
        while let Some((header, len)) = inlet.requests.header() {
            if budget <= 0 {
                round.effects |= effect::MORE;
                break;
            }
            budget -= len as isize + 256;
            let executed = if header.opcode == opcode::SEND
                && header.flags & !(flag::ACK_REQUEST | flag::NO_RNR_RETRY) == 0
            {
                // With a constant header, the compiler drops all that a plain send does not need.
                execute(&mut self.executor, inlet, (Header::default(), len), &keys, round)
            } else {
                execute_any(
                    &mut self.executor,
                    inlet,
                    (header, len),
                    (&mut self.responded, &mut budget),
                    &keys,
                    round,
                )
            };
            match executed {
                Ok(true) if header.flags & flag::ACK_REQUEST != 0 => round.effects |= effect::PEER_HAS_NEWS,
                Ok(true) => {}
                Ok(false) => break,
                Err(refusal) => {
                    drop(keys);
                    inlet.requests.publish();
                    return self.refuse(refusal, header.flags, round);
                }
            }
            if !inlet.requests.has_packet() || round.is_full() {
                break;
            } else if inlet.requests.position() % 4 == 2 {
                inlet.requests.read_ahead();
            }
        }
        inlet.requests.publish();
    }

    #[cold]
    fn overcome_hindrance(&mut self, round: &mut Round<'_>) -> bool {
        let Some(inlet) = &mut self.inlet else { return false };
        match self.hindrance {
            Hindrance::Deaf => return false,
            Hindrance::Rnr if inlet.has_requester_left() => {
                self.hindrance = Hindrance::Deaf;
                return false;
            }
            Hindrance::Unheard if !inlet.find_doorbell() => return false,
            _ => {}
        }
        if self.executor.spec.device.is_cut_off() {
            if self.executor.spec.service.is_reliable() {
                inlet.give_verdict(&Verdict::Stall(Stall::Silence));
            } else {
                round.effects |= effect::PEER_HAS_NEWS;
                while let Ok(Some((_, next))) = inlet.requests.peek() {
                    inlet.requests.ack(next);
                }
            }
            return false;
        }
        if self.hindrance == Hindrance::Unheard {
            self.executor.meet_requester(inlet.requesters_mtu());
            round.effects |= effect::FIRST_PACKET;
        }
        self.hindrance = Hindrance::None;
        true
    }

    /// Deals with the oldest packet, which could not be executed and has these flags.
    #[cold]
    fn refuse(&mut self, refusal: Refusal, flags: u8, round: &mut Round<'_>) {
        let (Some(inlet), spec) = (&mut self.inlet, &self.executor.spec) else { return };
        let requester = inlet.expected.requester;
        if !spec.service.is_reliable() {
            match inlet.requests.peek() {
                Ok(Some((_, next))) => inlet.requests.ack(next),
                _ => self.hindrance = Hindrance::Deaf,
            }
            round.effects |= effect::MORE | effect::PEER_HAS_NEWS;
            return self.drop_unreliable(refusal, requester, round);
        }
        round.effects |= effect::PEER_HAS_NEWS;
        let failure = match refusal {
            Refusal::Rnr if spec.device.is_iwarp() => {
                Failure::new(IBV_WC_REM_OP_ERR, "no receive is posted, which on iWARP ends the connection")
            }
            Refusal::Rnr if flags & flag::NO_RNR_RETRY != 0 => {
                self.hindrance = Hindrance::Deaf;
                let failure =
                    Failure::new(IBV_WC_RNR_RETRY_EXC_ERR, "no receive is posted, and rnr_retry is 0");
                return inlet.give_verdict(&Verdict::Nak(failure));
            }
            Refusal::Rnr => {
                self.hindrance = Hindrance::Rnr;
                return inlet.give_verdict(&Verdict::Stall(Stall::Rnr(self.min_rnr_timer)));
            }
            Refusal::Failed(failure) => failure,
        };
        let status = match failure.status {
            IBV_WC_REM_ACCESS_ERR => IBV_WC_REM_ACCESS_ERR,
            IBV_WC_REM_INV_REQ_ERR | IBV_WC_LOC_LEN_ERR => IBV_WC_REM_INV_REQ_ERR,
            _ => IBV_WC_REM_OP_ERR,
        };
        // The requester prints the reason too, and one process should print it once.
        if !inlet.link().is_loopback() {
            explain_failure(spec.number, requester, &failure);
        }
        let event = match failure.status {
            IBV_WC_REM_ACCESS_ERR => Some(ibv_event_type::IBV_EVENT_QP_ACCESS_ERR),
            IBV_WC_REM_INV_REQ_ERR => Some(ibv_event_type::IBV_EVENT_QP_REQ_ERR),
            IBV_WC_REM_OP_ERR => Some(ibv_event_type::IBV_EVENT_QP_FATAL),
            _ => None,
        };
        // First, as a program may exit as soon as it hears of the failure.
        inlet.give_verdict(&Verdict::Nak(Failure::new(status, failure.why)));
        match event {
            Some(event) => spec.raise(event),
            None => self.executor.fail_open_receive(failure.status, round),
        }
        self.fail(round);
    }

    /// An unreliable responder drops a bad request. Only a bad receive is its own error.
    #[cold]
    fn drop_unreliable(&mut self, refusal: Refusal, from: u32, round: &mut Round<'_>) {
        let number = self.executor.spec.number;
        let Refusal::Failed(failure) = refusal else { return explain_drop(from, number, Stall::Rnr(0)) };
        explain_failure(number, from, &failure);
        if matches!(failure.status, IBV_WC_LOC_LEN_ERR | IBV_WC_LOC_PROT_ERR) {
            self.executor.fail_open_receive(failure.status, round);
            self.fail(round);
        }
    }

    pub fn receive_datagram(&mut self, packet: &Packet<'_>, round: &mut Round<'_>) {
        let DatagramExtension { to, from, is_limited, .. } = zerocopy::transmute!(packet.extension);
        let spec = &self.executor.spec;
        let stall = match self.state {
            _ if spec.service != Service::Ud || to != spec.address() => Stall::NO_QP,
            _ if spec.device.is_cut_off() => Stall::Silence,
            IBV_QPS_RESET | IBV_QPS_INIT => Stall::NOT_READY,
            IBV_QPS_ERR => Stall::FAILED,
            _ if self.is_limited && is_limited != 0 => Stall::PARTITION,
            _ => {
                let received =
                    self.executor.receive_datagram(packet, &self.host.keys.lookup(&mut self.reader), round);
                return received.unwrap_or_else(|refusal| self.drop_unreliable(refusal, from, round));
            }
        };
        explain_drop(from, to, stall);
    }

    /// Executes nothing more.
    pub fn fail(&mut self, round: &mut Round<'_>) {
        (self.state, self.hindrance) = (IBV_QPS_ERR, Hindrance::Deaf);
        round.effects |= effect::FAILED;
    }

    /// Flushes the receives, now and from now on. The inlet must be closed, so that no peer writes to their buffers.
    pub fn start_flushing(&mut self, round: &mut Round<'_>) {
        self.is_flushing = true;
        self.executor.flush(round);
    }
}

fn corrupt(_: Corrupt) -> Box<Failure> {
    Failure::invalid("the requester has broken the protocol")
}

/// Executes and acknowledges the oldest packet, which is of a send or a write.
#[inline(always)]
fn execute(
    executor: &mut Executor,
    inlet: &mut Inlet,
    (header, len): (Header, usize),
    keys: &Lookup<'_>,
    round: &mut Round<'_>,
) -> Result<bool, Refusal> {
    let (packet, next) = inlet.requests.open(header, len).map_err(corrupt)?;
    let completion = executor.execute(&packet, keys, round)?;
    inlet.requests.advance(next);
    // A poll returns only after the ACK of its whole batch. The writer of a long message may be waiting for the room.
    if !round.is_poll() || len > SHORT_PAYLOAD as usize {
        inlet.requests.publish();
    }
    if let Some(wc) = completion {
        executor.complete(wc, header.flags, round);
    }
    Ok(true)
}

/// Executes and acknowledges the oldest packet, of any kind. False if it has a response that is not whole yet: of that, `responded` bytes are written,
/// and this round may write `budget` more.
#[inline(never)]
fn execute_any(
    executor: &mut Executor,
    inlet: &mut Inlet,
    (header, len): (Header, usize),
    (responded, budget): (&mut u32, &mut isize),
    keys: &Lookup<'_>,
    round: &mut Round<'_>,
) -> Result<bool, Refusal> {
    if !matches!(header.opcode, opcode::READ | opcode::FETCH_ADD | opcode::COMPARE_SWAP | opcode::NOP) {
        return execute(executor, inlet, (header, len), keys, round);
    }
    let (packet, next) = inlet.requests.open(header, len).map_err(corrupt)?;
    let is_done = header.opcode == opcode::NOP
        || respond(executor, &packet, (&mut inlet.responses, responded, budget), keys, round)?;
    if is_done {
        inlet.requests.ack(next);
    }
    Ok(is_done)
}

/// Writes what it can of the response to a read or an atomic.
fn respond(
    executor: &mut Executor,
    packet: &Packet<'_>,
    (responses, responded, budget): (&mut Writer, &mut u32, &mut isize),
    keys: &Lookup<'_>,
    round: &mut Round<'_>,
) -> Result<bool, Refusal> {
    let (header, total) = (Header { opcode: opcode::RESPONSE, ..Header::default() }, packet.extension.total);
    responses.burst = 0;
    loop {
        // The requester could change a request between two looks at it.
        let offset = total.min(*responded);
        let len = (total - offset).min(responses.chunk() as u32);
        if !responses.write(header, None, len as usize, |to| executor.respond(packet, offset, to, keys))? {
            return Ok(false);
        }
        round.effects |= effect::PEER_HAS_NEWS | effect::UNPOLLED;
        *budget -= len as isize;
        *responded = if offset + len == total { 0 } else { offset + len };
        if *responded == 0 {
            return Ok(true);
        } else if *budget <= 0 {
            round.effects |= effect::MORE;
            return Ok(false);
        }
    }
}

fn explain_failure(number: u32, from: u32, failure: &Failure) {
    explain!(
        "QP {number:#x}: a request from QP {:#x} failed with {}: {}",
        from & QPN_MASK,
        failure.status_name(),
        failure.why
    );
}

pub fn explain_drop(from: u32, to: u32, stall: Stall) {
    explain!(
        "QP {:#x}: an unreliable message to QP {:#x} is dropped: {}",
        from & QPN_MASK,
        to & QPN_MASK,
        stall.why()
    );
}
