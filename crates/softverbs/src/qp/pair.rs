//! A queue pair as a whole: its halves' locks, and the changes of state that concern both.
//!
//! Locks nest in this order: `life`, a requester, a responder. A half that fails says so in its round's effects,
//! and the other half follows once no lock is held.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use biased_lock::Mutex;
use rdma_sys::ibv_qp_state::*;
use rdma_sys::*;

use super::host::Host;
use super::requester::{Requester, Route};
use super::responder::Responder;
use crate::error::Result;
use crate::ffi::{Handle, copy};
use crate::numbers::{self, index_of, node_of};
use crate::queue::attributes::{Attributes, Service, Spec};
use crate::queue::packet::Packet;
use crate::queue::retry::Stall;
use crate::queue::round::{Round, effect};
use crate::queue::transitions::mask;
use crate::shm::directory::{Attention, Source, entry};
use crate::shm::inlet::{Expected, Inlet};
use crate::shm::ring::prefetch;
use crate::sync::{self, Padded};

/// The effects that need more than the lock of the half that had them.
const TO_FOLLOW_UP: u8 = effect::FAILED | effect::FIRST_PACKET | effect::MORE;

/// A packet has come since the last post.
const JUST_HEARD: usize = 1;

struct Sending {
    requester: Requester,
    /// The peer, if it is in this process. Whoever sends to it also does its responder's work.
    neighbour: Option<Arc<Qp>>,
}

/// What came of serving one half.
#[derive(Clone, Copy, Default)]
pub struct Served {
    pub had_work: bool,
    /// The work was of a kind that no program polls for.
    pub was_unpolled: bool,
    /// The handle of the CQ whose polls should serve this half.
    pub cq: usize,
}

#[repr(C)]
pub struct Qp {
    pub raw: Handle<ibv_qp_ex>,
    pub spec: Spec,
    host: Arc<Host>,
    life: sync::Mutex<Attributes>,
    /// The address at which the responder expects its next packet, only to prefetch, plus [`JUST_HEARD`].
    next_packet: AtomicUsize,
    is_destroyed: AtomicBool,
    sending: Padded<Mutex<Sending>>,
    responder: Padded<Mutex<Responder>>,
}

impl Qp {
    pub fn new(raw: ibv_qp_ex, spec: Spec, host: Arc<Host>) -> Self {
        let qp = Self {
            raw: Handle::new(raw),
            life: sync::Mutex::new(Attributes::new(spec.cap)),
            next_packet: 0.into(),
            is_destroyed: false.into(),
            sending: Padded(Mutex::new(Sending {
                requester: Requester::new(spec.clone(), host.clone()),
                neighbour: None,
            })),
            responder: Padded(Mutex::new(Responder::new(spec.clone(), host.clone()))),
            spec,
            host,
        };
        qp.show(entry::NOT_READY);
        qp
    }

    pub fn handle(&self) -> *mut ibv_qp {
        self.raw.as_ptr().cast()
    }

    /// Tells requesters why there is no channel.
    fn show(&self, reason: u64) {
        self.host.node.directory.entry(self.spec.index()).store(reason, SeqCst);
    }

    /// Runs `work` under the requester's lock. What that sends within this process is executed before this returns, up to a piece.
    #[inline(always)]
    pub fn send<T>(
        &self,
        round: &mut Round<'_>,
        work: impl FnOnce(&mut Requester, &mut Round<'_>) -> T,
    ) -> T {
        self.send_locked(self.sending.0.lock(), round, work)
    }

    #[inline(always)]
    fn send_locked<T>(
        &self,
        mut sending: biased_lock::MutexGuard<'_, Sending>,
        round: &mut Round<'_>,
        work: impl FnOnce(&mut Requester, &mut Round<'_>) -> T,
    ) -> T {
        let next_packet = self.next_packet.load(Relaxed);
        if next_packet & JUST_HEARD != 0 {
            self.next_packet.store(next_packet & !JUST_HEARD, Relaxed);
            sending.requester.end_burst();
        }
        // So that the answer to a stream, such as its credits, is at hand when the program polls for it.
        prefetch::<u8, false>(std::ptr::without_provenance(next_packet));
        let result = work(&mut sending.requester, round);
        if round.effects & effect::PEER_HAS_NEWS != 0
            && let Some((neighbour, effects)) = sending.exchange(round)
        {
            drop(sending);
            neighbour.follow_up(Source::responder(neighbour.spec.index()), effects);
        } else {
            drop(sending);
        }
        if round.effects & TO_FOLLOW_UP != 0 {
            self.follow_up(Source::requester(self.spec.index()), round.effects);
        }
        result
    }

    /// Runs `work` under the responder's lock.
    #[inline(always)]
    pub fn receive<T>(
        &self,
        round: &mut Round<'_>,
        work: impl FnOnce(&mut Responder, &mut Round<'_>) -> T,
    ) -> T {
        self.receive_locked(self.responder.0.lock(), round, work)
    }

    #[inline(always)]
    fn receive_locked<T>(
        &self,
        mut responder: biased_lock::MutexGuard<'_, Responder>,
        round: &mut Round<'_>,
        work: impl FnOnce(&mut Responder, &mut Round<'_>) -> T,
    ) -> T {
        let result = work(&mut responder, round);
        if round.effects & effect::PEER_HAS_NEWS != 0 {
            responder.inlet.iter().for_each(Inlet::alert_requester);
        }
        drop(responder);
        if round.effects & TO_FOLLOW_UP != 0 {
            self.follow_up(Source::responder(self.spec.index()), round.effects);
        }
        result
    }

    /// Does what a poll can for one half, unless another thread is at it. False if there was nothing.
    #[inline(always)]
    pub fn poll(&self, half: Source, round: &mut Round<'_>) -> bool {
        round.effects = 0;
        if half.is_requester() {
            return self.sending.0.try_lock().is_some_and(
                #[inline(always)]
                |locked| self.send_locked(locked, round, Requester::poll),
            );
        }
        self.responder.0.try_lock().is_some_and(
            #[inline(always)]
            |locked| {
                self.receive_locked(
                    locked,
                    round,
                    #[inline(always)]
                    |responder, round| {
                        let had_work = responder.serve(round);
                        if let (true, Some(inlet)) = (had_work, &responder.inlet) {
                            self.next_packet.store(inlet.requests.next_cell() | JUST_HEARD, Relaxed);
                        }
                        had_work
                    },
                )
            },
        )
    }

    /// Does all that can be done for one half. None if another thread is at it, unless this `waits` for that.
    pub fn serve(&self, half: Source, waits: bool) -> Option<Served> {
        let mut round = Round::new();
        let (had_work, cq) = if half.is_requester() {
            let locked = if waits { self.sending.0.lock() } else { self.sending.0.try_lock()? };
            self.send_locked(locked, &mut round, |requester, round| {
                if let Route::Datagrams(outboxes) = &mut requester.route {
                    outboxes.prune();
                }
                let oldest = requester.sq.oldest();
                requester.advance(round);
                let had_work = requester.sq.oldest() != oldest || round.effects & effect::UNPOLLED != 0;
                // The neighbour may have been left with packets when the last round was cut short.
                round.effects |= effect::PEER_HAS_NEWS;
                (
                    had_work,
                    self.spec.send_cq.as_ref().filter(|_| requester.sq.queued.is_empty()).map(|cq| cq.handle),
                )
            })
        } else {
            let locked = if waits { self.responder.0.lock() } else { self.responder.0.try_lock()? };
            self.receive_locked(locked, &mut round, |responder, round| {
                let had_work = responder.serve_and_renew(round);
                if responder.inlet.is_none() {
                    self.host.node.free_channels(self.spec.index());
                }
                (had_work, responder.inlet.as_ref().and(responder.executor.cq.as_ref()).map(|cq| cq.handle))
            })
        };
        Some(Served { had_work, was_unpolled: round.effects & effect::UNPOLLED != 0, cq: cq.unwrap_or(0) })
    }

    /// Does the work that has arrived, which on a NIC would have been done by now.
    pub fn catch_up(&self) {
        let index = self.spec.index();
        // Two rounds take all that a ring holds.
        if self.serve(Source::responder(index), true).is_some_and(|served| served.had_work) {
            self.serve(Source::responder(index), true);
        }
        self.serve(Source::requester(index), true);
    }

    /// Has the rings that it writes give their memory back, if they are idle.
    pub fn trim(&self) {
        self.sending.0.lock().requester.trim();
        self.responder.0.lock().inlet.iter_mut().for_each(|inlet| inlet.responses.trim());
    }

    /// Delivers a datagram, and gives the handle of the CQ that it was for.
    pub fn receive_datagram(&self, packet: &Packet<'_>, round: &mut Round<'_>) -> usize {
        round.effects = 0;
        self.receive(round, |responder, round| responder.receive_datagram(packet, round));
        self.spec.recv_cq.as_ref().map_or(0, |cq| cq.handle)
    }

    #[cold]
    fn follow_up(&self, half: Source, effects: u8) {
        if effects & effect::FIRST_PACKET != 0 {
            if self.life.lock().0.qp_state == IBV_QPS_RTR {
                self.spec.raise(ibv_event_type::IBV_EVENT_COMM_EST);
            }
            if self.spec.device.is_iwarp() {
                self.set_mute(false);
            }
        }
        if effects & effect::FAILED != 0 {
            self.learn_state(&mut self.life.lock());
        }
        if effects & effect::MORE != 0 {
            self.host.node.fabric.loopback.ring(half, Attention::Polling);
        }
    }

    /// Holds requests back, or lets them go.
    pub fn set_mute(&self, is_mute: bool) {
        self.send(&mut Round::new(), |requester, round| {
            requester.is_mute = is_mute;
            requester.advance(round);
        });
    }

    /// Brings the state up to date with a half that has failed by itself.
    fn learn_state(&self, life: &mut Attributes) {
        let requester = self.sending.0.lock().requester.sq.state();
        if requester == IBV_QPS_ERR || self.responder.0.lock().has_failed() {
            self.enter_error(life);
        } else if requester == IBV_QPS_SQE {
            life.0.qp_state = IBV_QPS_SQE;
        }
    }

    /// Stops both directions, and flushes every request.
    fn enter_error(&self, life: &mut Attributes) {
        if std::mem::replace(&mut life.0.qp_state, IBV_QPS_ERR) == IBV_QPS_ERR {
            return;
        }
        let round = &mut Round::new();
        self.close_inlet(entry::FAILED);
        {
            let requester = &mut self.sending.0.lock().requester;
            if let Err(failure) = requester.collect(round) {
                requester.fail(&failure, round);
            }
            requester.stop(IBV_QPS_ERR, round);
        }
        self.responder.0.lock().start_flushing(round);
        if self.spec.srq.is_some() || self.spec.xrcd.is_some() {
            self.spec.raise(ibv_event_type::IBV_EVENT_QP_LAST_WQE_REACHED);
        }
    }

    /// When this returns, nothing more is executed, and the peer has left this process's memory.
    fn close_inlet(&self, reason: u64) {
        let inlet = {
            let mut responder = self.responder.0.lock();
            responder.fail(&mut Round::new());
            responder.inlet.take()
        };
        match inlet {
            Some(inlet) => inlet.close(&self.host.node, reason),
            None => self.show(reason),
        }
    }

    /// Enters the error state, with an event if no completion tells why.
    pub fn fail(&self, event: Option<ibv_event_type>) {
        let mut life = self.life.lock();
        if let Some(event) = event.filter(|_| life.0.qp_state != IBV_QPS_ERR) {
            self.spec.raise(event);
        }
        self.enter_error(&mut life);
    }

    /// Forgets every request and completion, and the connection.
    fn reset(&self, life: &mut Attributes, shown: u64) {
        self.close_inlet(shown);
        let requester = Requester::new(self.spec.clone(), self.host.clone());
        let old = std::mem::replace(&mut *self.sending.0.lock(), Sending { requester, neighbour: None });
        drop(old);
        *self.responder.0.lock() = Responder::new(self.spec.clone(), self.host.clone());
        self.spec.recv_cq.iter().for_each(|cq| cq.purge(self.spec.number));
        *life = Attributes::new(self.spec.cap);
    }

    pub fn destroy(&self) {
        if !self.is_destroyed.swap(true, Relaxed) {
            self.catch_up();
            self.reset(&mut self.life.lock(), entry::NO_QP);
        }
    }

    /// Waits for the peer's process to answer. Until it has, requests could not leave, and would die with this one.
    pub fn await_peer(&self) {
        let link = match &self.sending.0.lock().requester.route {
            Route::Shm { link, .. } => Arc::clone(link),
            _ => return,
        };
        link.await_greeting();
    }

    pub fn is_destroyed(&self) -> bool {
        self.is_destroyed.load(Relaxed)
    }

    pub fn attributes(&self) -> ibv_qp_attr {
        self.catch_up();
        let mut life = self.life.lock();
        self.learn_state(&mut life);
        let sq_draining = self.sending.0.lock().requester.draining.is_some().into();
        ibv_qp_attr { cur_qp_state: life.0.qp_state, sq_draining, ..copy(&life.0) }
    }

    /// `ibv_modify_qp`. `find` gives this process's queue pair with an index. Gives the new state.
    pub fn modify(
        &self,
        attr: &ibv_qp_attr,
        given: u32,
        find: impl FnOnce(u32) -> Option<Arc<Self>>,
    ) -> Result<ibv_qp_state::Type> {
        self.catch_up();
        let mut life = self.life.lock();
        self.learn_state(&mut life);
        let changed = life.changed(&self.spec, attr, given)?;
        let state = changed.0.qp_state;
        match state {
            IBV_QPS_RESET => self.reset(&mut life, entry::NOT_READY),
            IBV_QPS_ERR => self.enter_error(&mut life),
            _ => {
                if given & mask::DEST_QPN != 0 {
                    self.connect(&changed, find)?;
                } else if given & mask::AV != 0 {
                    let _ = self.spec.device.route(&attr.ah_attr)?;
                }
                self.configure(&changed);
                *life = changed;
                drop(life);
                self.catch_up();
            }
        }
        Ok(state)
    }

    fn configure(&self, attributes: &Attributes) {
        self.sending.0.lock().requester.configure(attributes);
        let allow = {
            let mut responder = self.responder.0.lock();
            responder.configure(attributes);
            responder.inlet.as_ref().map(|inlet| inlet.allow(responder.direct_rights()))
        };
        match allow {
            Some(allow) => allow(&self.host.node),
            None if self.spec.service == Service::Ud => self.show(entry::NO_QP),
            None => {}
        }
    }

    /// Chooses the route to the peer, and opens the channel by which that reaches this end.
    fn connect(&self, attributes: &Attributes, find: impl FnOnce(u32) -> Option<Arc<Self>>) -> Result {
        let (attr, spec, node) = (&attributes.0, &self.spec, &self.host.node);
        let destination = spec.device.route(&attr.ah_attr)?;
        let peer = numbers::address(destination.unwrap_or(spec.device.number), attr.dest_qp_num);
        let link = node.fabric.link_to_node(node_of(peer), spec.index())?;
        match &link {
            _ if spec.kind == ibv_qp_type::IBV_QPT_XRC_SEND => self.show(entry::NO_QP),
            Some(link) => {
                let expected = Expected {
                    requester: peer,
                    psn: attr.rq_psn,
                    is_limited: attributes.is_limited(&spec.device),
                };
                let inlet = Inlet::new(node, spec, link.clone(), expected)?;
                let mut responder = self.responder.0.lock();
                responder.configure(attributes);
                responder.open(inlet);
            }
            None => self.show(entry::OTHER_PEER),
        }
        let mut sending = self.sending.0.lock();
        sending.neighbour =
            link.as_ref().filter(|link| link.is_loopback()).and_then(|_| find(index_of(peer)));
        sending.requester.route = match (destination, link) {
            (Ok(_), Some(link)) => {
                Route::Shm { link, responder: peer, is_neighbour: sending.neighbour.is_some() }
            }
            (Ok(_), None) => Route::Lost(Stall::NO_QP),
            (Err(why), _) => Route::Lost(Stall::Unanswered(why)),
        };
        Ok(())
    }
}

impl Sending {
    /// Lets the neighbour, if there is one, and the requester take turns for as long as each has news for the
    /// other. Gives the neighbour's effects if they need following up.
    #[inline(always)]
    fn exchange(&mut self, round: &mut Round<'_>) -> Option<(Arc<Qp>, u8)> {
        /// Each moves a ring's worth at most.
        const ROUNDS: u32 = 4;
        let (neighbour, mut theirs) = (self.neighbour.as_ref()?, 0);
        for count in 1..=ROUNDS {
            let their_round = &mut Round::new();
            neighbour.responder.0.lock().serve(their_round);
            theirs |= their_round.effects;
            round.effects &= !effect::PEER_HAS_NEWS;
            if their_round.effects & effect::PEER_HAS_NEWS == 0 {
                break;
            }
            self.requester.advance(round);
            if round.effects & effect::PEER_HAS_NEWS == 0 || self.requester.is_stalled() {
                break;
            } else if count == ROUNDS {
                round.effects |= effect::MORE;
            }
        }
        (theirs & TO_FOLLOW_UP != 0).then(|| (neighbour.clone(), theirs))
    }
}
