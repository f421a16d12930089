//! The responder's bookkeeping: which requests it takes, parks or refuses, and the replies that it owes.

use std::collections::VecDeque;

use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_wc_status::*;
use rdma_sys::*;

use super::complete::status_name;
use super::execute::Inbound;
use super::{Failure, Qp};
use crate::engine::Nic;
use crate::fabric::link::Attention;
use crate::fabric::wire::{ADDRESS_MASK, Head, Pause, QPN_MASK, flag, kind};
use crate::fabric::{LOOPBACK, LinkId};
use crate::report::explain;
use crate::shm::Span;
use crate::shm::ring::{BODY, CHUNK, Record};
use crate::verbs::keys::Asker;

/// A requester stops when it reads the pause, so one that parks this much is broken.
const MAX_PARKED_BYTES: usize = 256 << 20;
/// More reads and atomics in flight than any `max_rd_atomic` allows.
const MAX_REPLIES: usize = 256;

#[derive(Default)]
pub struct Responder {
    /// The sequence number of the next request.
    pub seq: u32,
    /// The tickets of the first receive ever posted, and of the oldest that is posted now.
    pub first_ticket: u64,
    pub ticket: u64,
    pub gate_open: bool,
    /// The message whose first pieces have come.
    pub inbound: Option<Inbound>,
    pub has_heard: bool,
    parked: Option<Box<Parked>>,
    /// Replies that found the link full.
    pub replies: VecDeque<Reply>,
}

/// Requests of one sender that wait their turn: each a head, and a body followed by a payload.
struct Parked {
    link: LinkId,
    records: VecDeque<(Head, Vec<u8>)>,
    bytes: usize,
    /// What the sender was last told.
    told: (u32, Pause),
}

pub struct Reply {
    pub link: LinkId,
    pub head: Head,
    pub source: Source,
}

pub enum Source {
    Value(u64),
    /// What is left of a read. The key is checked anew for each piece.
    Memory {
        asker: Asker,
        key: u32,
        addr: u64,
        len: u32,
    },
}

pub enum Refusal {
    Pause(Pause),
    Fail(Box<Failure>),
}

impl From<Box<Failure>> for Refusal {
    fn from(failure: Box<Failure>) -> Self {
        Self::Fail(failure)
    }
}

impl Responder {
    /// No earlier request is unfinished.
    #[inline(always)]
    pub fn is_clear(&self) -> bool {
        self.parked.is_none() && self.inbound.is_none() && self.replies.is_empty()
    }

    pub fn uses(&self, link: LinkId) -> bool {
        self.parked.as_ref().is_some_and(|parked| parked.link == link)
            || self.replies.iter().any(|it| it.link == link)
    }

    pub fn forget(&mut self, link: LinkId) {
        self.parked.take_if(|parked| parked.link == link);
        self.replies.retain(|reply| reply.link != link);
    }
}

impl Parked {
    fn is_from(&self, link: LinkId, head: &Head) -> bool {
        self.link == link && self.records.front().is_some_and(|(first, _)| first.from == head.from)
    }

    fn push(&mut self, nic: &mut Nic, record: &Record<'_>) {
        let mut bytes = vec![0; BODY + record.payload.len()];
        Span::of_mut(&mut bytes[..BODY]).copy_from(record.body);
        Span::of_mut(&mut bytes[BODY..]).copy_from(record.payload);
        self.bytes += bytes.len();
        self.records.push_back((record.head, bytes));
        if self.bytes > MAX_PARKED_BYTES && self.link != LOOPBACK {
            (nic.fabric.links[self.link].broken, nic.chores) = (true, true);
        }
    }
}

/// Tells the sender of a request that it was not executed, or, if it would not listen, the user.
#[cold]
pub fn send_pause(nic: &mut Nic, link: LinkId, request: &Head, pause: Pause) {
    if request.flags & flag::UNRELIABLE == 0 {
        return nic.send_notice(link, request.answer(kind::PAUSE, pause.encode()), &[]);
    }
    let (from, to) = (request.from & QPN_MASK, request.to & QPN_MASK);
    explain!("QP {from:#x}: an unreliable message to QP {to:#x} is dropped: {}", pause.why());
}

impl Qp {
    #[inline(always)]
    pub fn on_request(&mut self, nic: &mut Nic, link: LinkId, record: &Record<'_>) {
        if let Some(cq) = self.recv_cq
            && let Some(completion) =
                self.inlet(&mut nic.srqs, &nic.keys).and_then(|mut inlet| inlet.take(record))
        {
            return nic.complete(cq, completion, false);
        }
        if let Some(parked) = &mut self.responder.parked
            && parked.is_from(link, &record.head)
        {
            return parked.push(nic, record);
        }
        if let Err(refusal) = self.execute(nic, link, record) {
            self.refuse_new(nic, link, record, refusal);
        }
    }

    #[cold]
    fn refuse_new(&mut self, nic: &mut Nic, link: LinkId, record: &Record<'_>, refusal: Refusal) {
        let Some(pause) = self.refuse(nic, link, &record.head, refusal) else { return };
        if self.responder.parked.is_some() {
            return send_pause(nic, link, &record.head, Pause::OtherPeer);
        }
        let mut parked = Parked { link, records: VecDeque::new(), bytes: 0, told: (record.head.seq, pause) };
        parked.push(nic, record);
        self.responder.parked = Some(Box::new(parked));
        send_pause(nic, link, &record.head, pause);
    }

    /// Turns a request down for good, or gives the reason for which it is to be parked.
    #[cold]
    fn refuse(&mut self, nic: &mut Nic, link: LinkId, head: &Head, refusal: Refusal) -> Option<Pause> {
        let reliable = head.flags & flag::UNRELIABLE == 0;
        let nak = |nic: &mut Nic, status, why: &str| {
            nic.send_notice(link, head.answer(kind::NAK, status), why.as_bytes())
        };
        let failure = match refusal {
            Refusal::Pause(Pause::NoReceive(_)) if nic.devices[usize::from(self.device)].is_iwarp() => {
                Failure::new(IBV_WC_REM_OP_ERR, "no receive is posted, which on iWARP ends the connection")
            }
            Refusal::Pause(Pause::NoReceive(_)) if reliable && head.flags & flag::NO_RNR_RETRY != 0 => {
                nak(nic, IBV_WC_RNR_RETRY_EXC_ERR, "no receive is posted, and rnr_retry is 0");
                return None;
            }
            Refusal::Pause(pause) if reliable && pause.can_pass() => return Some(pause),
            Refusal::Pause(pause) => {
                send_pause(nic, link, head, pause);
                return None;
            }
            // A failure must not overtake the replies to earlier reads.
            Refusal::Fail(_) if !self.responder.replies.is_empty() && self.responder.inbound.is_none() => {
                return Some(Pause::Busy);
            }
            Refusal::Fail(failure) => failure,
        };
        let (status, event) = match failure.status {
            IBV_WC_REM_ACCESS_ERR => (IBV_WC_REM_ACCESS_ERR, Some(ibv_event_type::IBV_EVENT_QP_ACCESS_ERR)),
            IBV_WC_REM_INV_REQ_ERR => (IBV_WC_REM_INV_REQ_ERR, Some(ibv_event_type::IBV_EVENT_QP_REQ_ERR)),
            IBV_WC_REM_OP_ERR => (IBV_WC_REM_OP_ERR, Some(ibv_event_type::IBV_EVENT_QP_FATAL)),
            IBV_WC_LOC_LEN_ERR => (IBV_WC_REM_INV_REQ_ERR, None),
            _ => (IBV_WC_REM_OP_ERR, None),
        };
        // Within one process the requester explains, unless it is this queue pair, about to be flushed.
        if link != LOOPBACK || !reliable || self.peer == self.address {
            let (name, from) = (status_name(failure.status), head.from & QPN_MASK);
            explain!(
                "QP {:#x}: a request from QP {from:#x} failed with {name}: {}",
                self.number,
                failure.why
            );
        }
        if reliable {
            nak(nic, status, &failure.why);
        }
        match event {
            // An unreliable responder drops a bad request, and only a bad receive is its own error.
            Some(_) if !reliable => {}
            Some(event) => self.die(nic, event),
            None => {
                self.fail_inbound(nic, failure.status);
                self.enter_error(nic);
            }
        }
        None
    }

    #[inline(always)]
    pub fn has_parked(&self) -> bool {
        self.responder.parked.is_some()
    }

    /// Executes parked requests for as long as they can be.
    #[cold]
    pub fn replay(&mut self, nic: &mut Nic) {
        let Some(mut parked) = self.responder.parked.take() else { return };
        while let Some((head, bytes)) = parked.records.pop_front() {
            let record = Record { head, body: Span::of(&bytes[..BODY]), payload: Span::of(&bytes[BODY..]) };
            if let Err(refusal) = self.execute(nic, parked.link, &record) {
                let Some(pause) = self.refuse(nic, parked.link, &head, refusal) else { return };
                if std::mem::replace(&mut parked.told, (head.seq, pause)) != parked.told {
                    send_pause(nic, parked.link, &head, pause);
                }
                parked.records.push_front((head, bytes));
                self.responder.parked = Some(parked);
                return;
            }
            parked.bytes -= bytes.len();
            if parked.records.is_empty() {
                nic.send_notice(parked.link, head.answer(kind::RESUME, 0), &[]);
            }
        }
    }

    pub fn on_cancel(&mut self, link: LinkId, head: &Head) {
        self.responder.parked.take_if(|parked| parked.is_from(link, head));
        if head.from & ADDRESS_MASK == self.peer {
            self.responder.replies.clear();
        }
    }

    /// Sends a reply, or what fits of it, after those that are owed already.
    #[inline(always)]
    pub(super) fn reply(&mut self, nic: &mut Nic, mut reply: Reply) {
        if !(self.responder.replies.is_empty() && self.write_reply(nic, &mut reply)) {
            self.responder.replies.push_back(reply);
            nic.fabric.links[self.responder.replies[0].link].broken |=
                self.responder.replies.len() > MAX_REPLIES;
        }
    }

    pub(super) fn send_replies(&mut self, nic: &mut Nic) {
        if self.responder.replies.is_empty() {
            return;
        }
        while let Some(mut reply) = self.responder.replies.pop_front() {
            if !self.write_reply(nic, &mut reply) {
                return self.responder.replies.push_front(reply);
            }
        }
        self.replay(nic);
    }

    /// False if the link filled up first.
    fn write_reply(&mut self, nic: &mut Nic, reply: &mut Reply) -> bool {
        loop {
            let len = match reply.source {
                Source::Value(_) => 8,
                Source::Memory { len, .. } => len.min(CHUNK as u32),
            };
            let written =
                nic.write(reply.link, Attention::Polling, Head { len, ..reply.head }, None, |keys, to| {
                    to.copy_from(match &reply.source {
                        Source::Value(value) => Span::of(value),
                        &Source::Memory { asker, key, addr, .. } => {
                            keys.reach(asker, key, addr, len.into())?
                        }
                    });
                    Ok::<_, Box<str>>(())
                });
            match written {
                Ok(Some(_)) => {}
                Ok(None) => {
                    self.wait_for(nic, reply.link);
                    return false;
                }
                Err(why) => {
                    nic.send_notice(
                        reply.link,
                        Head { kind: kind::NAK, imm: IBV_WC_REM_ACCESS_ERR, ..reply.head },
                        why.as_bytes(),
                    );
                    self.die(nic, ibv_event_type::IBV_EVENT_QP_ACCESS_ERR);
                    return true;
                }
            }
            nic.served += 1;
            match &mut reply.source {
                Source::Memory { addr, len: left, .. } if *left > len => {
                    (*addr, *left) = (*addr + u64::from(len), *left - len)
                }
                _ => return true,
            }
        }
    }

    /// Lets no request in any more, and tells the sender of those that are still waiting.
    pub(super) fn stop_responding(&mut self, nic: &mut Nic) {
        self.close_gate(nic);
        if let Some(reply) = std::mem::take(&mut self.responder.replies).pop_front() {
            nic.send_notice(
                reply.link,
                Head { kind: kind::PAUSE, imm: Pause::Failed.encode(), ..reply.head },
                &[],
            );
        }
        if let Some(parked) = self.responder.parked.take() {
            parked.records.front().inspect(|(head, _)| send_pause(nic, parked.link, head, Pause::Failed));
        }
    }

    /// Why this queue pair would not even look at a record.
    #[inline(always)]
    pub(super) fn admit(&self, nic: &Nic, head: &Head) -> Result<(), Pause> {
        if head.to & ADDRESS_MASK != self.address || head.flags & flag::SERVICE != self.service {
            Err(Pause::NoQp)
        } else if nic.faults.any() && nic.devices[usize::from(self.device)].cut_off {
            Err(Pause::Silence)
        } else if !self.can_receive() {
            Err(if self.state == IBV_QPS_ERR { Pause::Failed } else { Pause::NotReady })
        } else if head.from & self.limited != 0 {
            Err(Pause::Partition)
        } else if self.service != flag::UD && head.from & ADDRESS_MASK != self.peer {
            Err(Pause::OtherPeer)
        } else if self.is_reliable() && head.seq != self.responder.seq {
            Err(Pause::Psn)
        } else {
            Ok(())
        }
    }
}
