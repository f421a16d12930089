//! The requester's end of a channel: turns requests into packets, or carries them out in lent memory.

use std::cell::Cell;
use std::convert::Infallible;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;

use rdma_sys::ibv_wc_status::IBV_WC_REM_ACCESS_ERR;
use rdma_sys::ibv_wr_opcode::*;

use super::channel::{Channel, Verdict, WORTH_PLACING};
use super::directory::{Attention, Source, entry};
use super::link::{Doorbell, Lease};
use super::node::Node;
use super::ring::{Reader, Writer};
use super::visitor::{Target, Visited, Visitor};
use crate::mem::keys::{Asker, Lookup, access};
use crate::mem::span::Span;
use crate::numbers::{QPN_MASK, index_of};
use crate::queue::attributes::{Service, Spec};
use crate::queue::executor::apply_atomic;
use crate::queue::packet::{Extension, Failure, Header, flag, opcode};
use crate::queue::request::Request;
use crate::queue::retry::Stall;
use crate::queue::round::PIECE;

thread_local! {
    /// A write to lent memory may still be in the store buffer of this thread's CPU.
    static HAS_WRITTEN: Cell<bool> = const { Cell::new(false) };
}

/// How far a request has come.
#[repr(u8)]
pub enum Progress {
    /// It has been carried out.
    Executed,
    /// Its last packet has been written, and ends at this position.
    Sent(u64),
    /// A piece of it has moved.
    Partly,
    /// It waits for the peer, which will ring.
    Blocked,
    /// It can be carried out here once those before it have ended.
    NeedsDrain,
    Stalled(Stall),
}

pub type Outcome = Result<Progress, Box<Failure>>;

/// What a requester presents to a responder.
#[derive(Clone, Copy)]
pub struct Credentials {
    pub responder: u32,
    pub psn: u32,
    pub mtu: u32,
    pub is_limited: bool,
    pub may_visit: bool,
    /// The caller serves the responder by itself, so that needs no doorbell.
    pub is_neighbour: bool,
}

/// What a request's packets carry besides its own fields.
#[derive(Clone, Copy)]
pub struct Envelope {
    /// That of its last packet.
    pub header: Header,
    /// Only on XRC.
    pub srq: Option<u32>,
}

pub struct Outlet {
    pub requests: Writer,
    pub responses: Reader,
    channel: Channel,
    doorbell: Doorbell,
    is_neighbour: bool,
    visitor: Option<Visitor>,
    pd: u32,
    /// The rights that the buffers of a read need.
    landing_rights: u32,
    /// How many bytes of the current request have gone as packets, or else have been copied directly.
    sent: u32,
    copied: u32,
    /// How many of the peer's receives have been used.
    receives_used: u64,
    /// The position after the last packet that was written only to get an ACK.
    asked_at: u64,
    /// The next request has the PSN of the one that the responder executed last.
    is_repeat: bool,
    /// An atomic may or may not have been applied, so it must not be tried again.
    was_evicted: bool,
    last_was_one_sided: bool,
    polls_in_vain: u32,
}

impl Outlet {
    /// Takes the responder's channel, after the checks that a NIC makes of each packet. None if its process has
    /// not greeted yet.
    #[cold]
    pub fn attach(node: &Node, link: &Lease, spec: &Spec, ours: Credentials) -> Result<Option<Self>, Stall> {
        let index = index_of(ours.responder);
        let (None, doorbell) = (link.end(), Doorbell::new(link, Source::responder(index))) else {
            return Err(Stall::GONE);
        };
        let (Some(peer), Some(doorbell)) = (link.peer.get(), doorbell) else { return Ok(None) };
        let slot = peer.directory.entry(index);
        let found = match slot.load(SeqCst) {
            entry::NOT_READY => return Err(Stall::NOT_READY),
            entry::FAILED => return Err(Stall::FAILED),
            entry::OTHER_PEER => return Err(Stall::OTHER_PEER),
            found if found & entry::CHANNEL == 0 => return Err(Stall::NO_QP),
            found => found,
        };
        let channel = Channel::new(peer.directory.view(), found)
            .map_err(|_| Stall::Unanswered("the peer's memory cannot be mapped"))?;
        // The channel may be freed while it is read. Then the exchange below fails.
        let terms = &channel.terms;
        let behind = terms.psn.load(Relaxed).wrapping_sub(ours.psn) & QPN_MASK;
        if (terms.responder.load(Relaxed), terms.service.load(Relaxed))
            != (ours.responder, spec.service as u32)
        {
            return Err(Stall::NO_QP);
        } else if ours.is_limited && terms.is_limited.load(Relaxed) != 0 {
            return Err(Stall::PARTITION);
        } else if terms.requester.load(Relaxed) != spec.address() {
            return Err(Stall::OTHER_PEER);
        } else if found & entry::ATTACHED != 0 {
            // This queue pair had the channel before it was reset.
            let _ = slot.compare_exchange(found, found | entry::WANTED, SeqCst, SeqCst);
            doorbell.ring(Attention::Awake);
            return Err(Stall::RENEWING);
        } else if spec.service.is_reliable() && behind > 1 {
            return Err(Stall::PSN);
        }
        slot.compare_exchange(found, found | entry::ATTACHED, SeqCst, SeqCst)
            .map_err(|_| Stall::NOT_READY)?;
        channel.guest.mtu.store(ours.mtu, Relaxed);
        let is_repeat = spec.service.is_reliable() && behind == 1;
        let visits = ours.may_visit && spec.service == Service::Rc && !is_repeat;
        Ok(Some(Self {
            requests: node.writer(channel.requests(), spec.index()),
            responses: Reader::new(channel.responses()),
            visitor: visits.then(|| Visitor::new(channel.clone(), peer.directory.clone(), index)),
            channel,
            doorbell,
            is_neighbour: ours.is_neighbour,
            pd: spec.pd,
            // On iWARP the peer writes a read's data, so it needs the right to.
            landing_rights: access::LOCAL_WRITE
                | if spec.device.is_iwarp() { access::REMOTE_WRITE } else { 0 },
            sent: 0,
            copied: 0,
            receives_used: 0,
            asked_at: 0,
            is_repeat,
            was_evicted: false,
            last_was_one_sided: false,
            polls_in_vain: 0,
        }))
    }

    /// Why no request would be executed any more, if that is so.
    #[inline(always)]
    pub fn closure(&self) -> Option<Stall> {
        if self.doorbell.link.end().is_some() {
            Some(Stall::GONE)
        } else {
            (!self.channel.is_open()).then_some(Stall::FAILED)
        }
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.channel.is_open()
    }

    pub fn is_ordinary(&self) -> bool {
        !self.is_repeat && !self.was_evicted
    }

    /// What becomes of the next request if the channel is not [ordinary](Self::is_ordinary).
    #[cold]
    pub fn exception(&mut self, request: &Request<'_>) -> Outcome {
        if self.was_evicted {
            return Err(eviction());
        }
        // A NIC acknowledges a repeat of the send that it has just taken, and drops it.
        self.is_repeat = !request.is_send();
        Ok(if self.is_repeat { Progress::Stalled(Stall::PSN) } else { Progress::Executed })
    }

    /// Part of a request has moved.
    pub fn is_midway(&self) -> bool {
        self.sent > 0 || self.copied > 0
    }

    /// The responder's verdict on the oldest packet that it has not acknowledged, given its ACKs.
    #[inline(always)]
    pub fn verdict(&self, acked: u64) -> Option<Verdict> {
        self.channel.verdict(acked)
    }

    #[inline(always)]
    pub fn alert_responder(&self, needed: Attention) {
        if !self.is_neighbour {
            self.doorbell.alert(needed);
        }
    }

    /// Whether a packet has been acknowledged or answered since the ACKs stood at `acked`. If not for many polls, the
    /// responder's program is polling another CQ, or has stopped polling.
    #[inline(always)]
    pub fn has_news(&mut self, acked: u64) -> bool {
        if self.responses.has_packet() || self.requests.acked() != acked {
            self.polls_in_vain = 0;
            return true;
        }
        self.polls_in_vain = self.polls_in_vain.saturating_add(1);
        if self.polls_in_vain.is_power_of_two() {
            self.remind();
        }
        false
    }

    #[cold]
    fn remind(&self) {
        // A program that expects a message is given longer than one that is not involved.
        let gives_up = self.polls_in_vain == if self.last_was_one_sided { 1 << 8 } else { 1 << 13 };
        if gives_up || self.polls_in_vain == 1 << 6 {
            self.doorbell.ring(Attention::Polling);
        }
        if gives_up {
            self.doorbell.link.wake();
        }
    }

    /// Has the responder ring once it has executed all that was sent. A full ring asks for that by itself.
    pub fn ask_for_ack(&mut self) {
        let header = Header { opcode: opcode::NOP, flags: flag::ACK_REQUEST, imm: 0 };
        if self.asked_at != self.requests.position()
            && self.requests.write(header, None, 0, |_| Ok::<_, Infallible>(())) == Ok(true)
        {
            self.asked_at = self.requests.position();
            self.alert_responder(Attention::Polling);
        }
    }

    /// Starts or goes on with a request. `is_drained` says whether all before it have ended, given the ACKs of the ring.
    #[inline(always)]
    pub fn transmit(
        &mut self,
        request: &Request<'_>,
        envelope: Envelope,
        is_drained: impl FnOnce(&Writer) -> bool,
        keys: Lookup<'_>,
    ) -> Outcome {
        let (addr, key) = request.target();
        let right = match request.opcode {
            IBV_WR_RDMA_READ => access::REMOTE_READ,
            IBV_WR_RDMA_WRITE => access::REMOTE_WRITE,
            _ if request.is_atomic() && addr % 8 == 0 && request.list.len() == 1 => access::REMOTE_ATOMIC,
            _ if request.is_send() && request.len >= WORTH_PLACING.into() => {
                return self.send_long(&{ *request }, &{ envelope }, &{ keys });
            }
            _ => return self.write_packets(request, &envelope, &keys),
        };
        if let Some(target) = self.find(key, right, addr, request.len) {
            if !is_drained(&self.requests) {
                return Ok(Progress::NeedsDrain);
            }
            if let Some(is_whole) = self.copy_piece(request, target, &keys)? {
                return Ok(if is_whole { Progress::Executed } else { Progress::Partly });
            }
        }
        self.write_packets_apart(&{ *request }, &{ envelope }, &{ keys })
    }

    #[inline(always)]
    fn find(&mut self, key: u32, right: u32, addr: u64, len: u64) -> Option<Target> {
        self.visitor.as_mut().filter(|_| self.sent == 0 && len > 0)?.find(key, right, addr, len)
    }

    /// Carries out the next piece of a request in the peer's memory. Says whether that was the last, or gives None
    /// if the memory is not lent after all.
    #[inline(always)]
    fn copy_piece(
        &mut self,
        request: &Request<'_>,
        target: Target,
        keys: &Lookup<'_>,
    ) -> Result<Option<bool>, Box<Failure>> {
        let (pd, skipped) = (self.pd, std::mem::take(&mut self.copied) as usize);
        let len = (request.len as usize - skipped).min(PIECE);
        if (request.list.len() > 1 || request.len > PIECE as u64) && skipped == 0 {
            let rights = if request.fetches() { access::LOCAL_WRITE } else { access::LOCAL_READ };
            request.check_buffers(keys, pd, rights).map_err(Failure::of_local_key)?;
        }
        let mut is_aligned = true;
        let Some(visitor) = &mut self.visitor else { return Ok(None) };
        let visited = visitor.visit(
            target,
            skipped,
            len,
            #[inline(always)]
            |memory| {
                let copied = if request.opcode == IBV_WR_RDMA_READ {
                    // On a NIC a read passes no earlier read or write. A full fence is dear, and only a write needs one.
                    if HAS_WRITTEN.take() {
                        fence(SeqCst)
                    } else {
                        fence(Acquire)
                    }
                    keys.scatter(pd, request.list, skipped, memory)
                } else if request.opcode == IBV_WR_RDMA_WRITE {
                    HAS_WRITTEN.set(true);
                    request.gather_in_order(keys, pd, skipped, memory)
                } else if request.is_send() {
                    request.gather(keys, pd, skipped, memory)
                } else if let Some(word) = memory.word() {
                    let (operands, swaps) = (request.atomic(), request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP);
                    // The buffer is checked first, so that a request which fails has changed nothing.
                    let (asker, buffer) = (Asker::local(pd, access::LOCAL_WRITE), request.list[0]);
                    let landing =
                        keys.reach(asker, buffer.lkey, buffer.addr, 8).map_err(Failure::of_local_key)?;
                    landing.copy_from(Span::of(&apply_atomic(
                        word,
                        swaps,
                        [operands.compare_add, operands.swap],
                    )))
                } else {
                    is_aligned = false;
                    Ok(())
                };
                copied.map_err(Failure::of_local_key)
            },
        );
        match visited {
            Visited::Copied(copied) if is_aligned => copied?,
            // Anything else can be done again through the ring, which also finds out whether it is still allowed.
            Visited::Evicted if request.is_atomic() => {
                self.was_evicted = true;
                return Err(eviction());
            }
            _ => return Ok(None),
        }
        let is_whole = skipped + len == request.len as usize;
        if !is_whole {
            self.copied = (skipped + len) as u32;
        }
        Ok(Some(is_whole))
    }

    /// Copies a message into the receive that it is bound to consume, if that is on offer, and sends only word of it.
    #[inline(never)]
    fn send_long(&mut self, request: &Request<'_>, envelope: &Envelope, keys: &Lookup<'_>) -> Outcome {
        let (number, total) = (self.receives_used, request.len as u32);
        if self.copied != total {
            let buffer = self
                .visitor
                .as_ref()
                .and_then(|_| self.channel.offered(number))
                .filter(|buffer| total <= buffer.length);
            let target = buffer
                .and_then(|buffer| self.find(buffer.lkey, access::LOCAL_WRITE, buffer.addr, request.len));
            match target.map_or(Ok(None), |target| self.copy_piece(request, target, keys))? {
                Some(true) => self.copied = total,
                Some(false) => return Ok(Progress::Partly),
                None => return self.write_packets_apart(request, envelope, keys),
            }
        }
        let (header, extension) = (
            Header { opcode: opcode::PLACED, ..envelope.header },
            Extension { addr: number, total, ..Extension::default() },
        );
        if self.requests.write(header, Some(extension), 0, |_| Ok::<_, Infallible>(())) != Ok(true) {
            return Ok(Progress::Blocked);
        }
        self.alert_responder(Attention::Polling);
        (self.copied, self.receives_used) = (0, number + 1);
        Ok(Progress::Sent(self.requests.position()))
    }

    /// [`Self::write_packets`] for all that is not a short send, which so keeps its own code short.
    #[inline(never)]
    fn write_packets_apart(
        &mut self,
        request: &Request<'_>,
        envelope: &Envelope,
        keys: &Lookup<'_>,
    ) -> Outcome {
        self.copied = 0;
        self.write_packets(request, envelope, keys)
    }

    #[inline(always)]
    fn write_packets(&mut self, request: &Request<'_>, envelope: &Envelope, keys: &Lookup<'_>) -> Outcome {
        let (pd, total, Envelope { header: last, srq }) = (self.pd, request.len as u32, *envelope);
        // Any chunk holds a send that is too short to be placed.
        let is_whole = request.len < WORTH_PLACING.into() || request.len <= self.requests.chunk() as u64;
        let mut extension = Extension { total, srq: srq.unwrap_or(0), ..Extension::default() };
        if !request.is_send() {
            (extension.addr, extension.key) = request.target();
        }
        let needed = if request.is_send() { Attention::Polling } else { Attention::Awake };
        self.last_was_one_sided = !request.is_send();
        if request.fetches() {
            request.check_buffers(keys, pd, self.landing_rights).map_err(Failure::of_local_key)?;
            let operands = [request.atomic().compare_add, request.atomic().swap];
            let operands = Span::of(&operands).part(0, if request.is_atomic() { 16 } else { 0 });
            let fill = |to: Span<'_>| {
                to.copy_from(operands);
                Ok::<_, Box<Failure>>(())
            };
            if !self.requests.write(last, Some(extension), operands.len(), fill)? {
                return Ok(Progress::Blocked);
            }
        } else {
            if !is_whole && self.sent == 0 {
                request.check_buffers(keys, pd, access::LOCAL_READ).map_err(Failure::of_local_key)?;
            }
            let (is_extended, start) = (!request.is_send() || !is_whole || srq.is_some(), self.sent);
            loop {
                extension.offset = if is_whole { 0 } else { self.sent };
                let len = if is_whole {
                    total
                } else {
                    (total - extension.offset).min(self.requests.chunk() as u32)
                };
                let is_last = extension.offset + len == total;
                let header = if is_last {
                    last
                } else {
                    Header { flags: last.flags & flag::NO_RNR_RETRY, imm: 0, ..last }
                };
                let offset = extension.offset as usize;
                let written = self.requests.write(
                    header,
                    is_extended.then_some(extension),
                    len as usize,
                    #[inline(always)]
                    |to| request.gather(keys, pd, offset, to),
                );
                if !written.map_err(Failure::of_local_key)? {
                    return Ok(Progress::Blocked);
                } else if is_last {
                    break;
                }
                self.sent += len;
                self.alert_responder(needed);
                if (self.sent - start) as usize >= PIECE {
                    return Ok(Progress::Partly);
                }
            }
            self.sent = 0;
            self.receives_used += u64::from(request.is_send() || last.flags & flag::IMMEDIATE != 0);
        }
        self.alert_responder(needed);
        Ok(Progress::Sent(self.requests.position()))
    }
}

#[cold]
fn eviction() -> Box<Failure> {
    Failure::new(
        IBV_WC_REM_ACCESS_ERR,
        "the peer took its memory back while this process was stopped in the atomic",
    )
}

impl Drop for Outlet {
    /// The responder executes what it can of the packets that are left, and drops the rest.
    fn drop(&mut self) {
        if self.channel.leave() {
            self.doorbell.ring(Attention::Polling);
        }
    }
}
