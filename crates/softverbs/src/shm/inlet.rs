//! The responder's end of a channel.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rdma_sys::ibv_sge;

use super::channel::{Channel, OFFERS, Verdict, WORTH_PLACING};
use super::directory::{Attention, Source, entry};
use super::link::{Doorbell, Lease};
use super::node::{Node, OwnChannel};
use super::ring::{Reader, Writer};
use crate::error::Result;
use crate::numbers::index_of;
use crate::queue::attributes::{Service, Spec};

/// Whom a responder takes requests from.
#[derive(Clone, Copy)]
pub struct Expected {
    pub requester: u32,
    pub psn: u32,
    pub is_limited: bool,
}

pub struct Inlet {
    pub requests: Reader,
    pub responses: Writer,
    channel: Channel,
    own: Arc<OwnChannel>,
    /// The requester's, once its process has greeted.
    doorbell: Option<Doorbell>,
    pub expected: Expected,
    /// The requester may reach lent memory by itself.
    lends: bool,
}

impl Inlet {
    /// Makes a channel, which [`Self::publish`] then shows to the requester.
    pub fn new(node: &Node, spec: &Spec, link: Lease, expected: Expected) -> Result<Self> {
        let own = node.open_channel(spec.index(), link)?;
        let channel = own.channel.clone();
        let terms = &channel.terms;
        terms.pd.store(spec.pd, Relaxed);
        terms.responder.store(spec.address(), Relaxed);
        terms.requester.store(expected.requester, Relaxed);
        terms.service.store(spec.service as u32, Relaxed);
        terms.is_limited.store(expected.is_limited.into(), Relaxed);
        terms.psn.store(expected.psn, Relaxed);
        let (requests, responses) =
            (Reader::new(channel.requests()), node.writer(channel.responses(), spec.index()));
        let lends = node.shortcuts && spec.service == Service::Rc;
        Ok(Self { requests, responses, channel, own, doorbell: None, expected, lends })
    }

    pub fn publish(&self, node: &Node) {
        node.directory.entry(self.own.index).store(self.channel.entry, SeqCst);
    }

    pub fn link(&self) -> &Lease {
        &self.own.link
    }

    /// Says which rights the requester has by itself. The result must be run with no lock of the responder held.
    pub fn allow(&self, rights: u32) -> impl FnOnce(&Node) + use<> {
        let (own, rights) = (self.own.clone(), if self.lends { rights } else { 0 });
        move |node| node.restrict(&own, rights)
    }

    /// Lets the requester copy a message straight into a receive that has `ahead` others before it.
    #[inline(always)]
    pub fn offer(&self, oldest: u64, ahead: u64, buffer: &ibv_sge) {
        if buffer.length >= WORTH_PLACING && ahead < OFFERS && self.lends {
            self.channel.offer(oldest + ahead, buffer);
        }
    }

    pub fn requesters_mtu(&self) -> u32 {
        self.channel.guest.mtu.load(Relaxed)
    }

    pub fn has_requester_left(&self) -> bool {
        self.channel.has_guest_left()
    }

    /// The requester has left, and would like a new channel.
    pub fn is_to_be_replaced(&self, node: &Node) -> bool {
        node.directory.entry(self.own.index).load(SeqCst) & entry::WANTED != 0 && self.has_requester_left()
    }

    /// Says why the oldest request is not executed.
    pub fn give_verdict(&self, verdict: &Verdict) {
        if self.channel.give_verdict(self.requests.position(), verdict) {
            self.doorbell.iter().for_each(|doorbell| doorbell.ring(Attention::Polling));
        }
    }

    /// Whether the requester can be rung, which must be so before anything is executed.
    pub fn find_doorbell(&mut self) -> bool {
        self.doorbell = Doorbell::new(&self.own.link, self.requester());
        self.doorbell.is_some()
    }

    #[inline(always)]
    pub fn alert_requester(&self) {
        self.doorbell.iter().for_each(|doorbell| doorbell.alert(Attention::Polling));
    }

    fn requester(&self) -> Source {
        Source::requester(index_of(self.expected.requester))
    }

    /// Takes no more requests, and shows `reason` to whoever looks for a channel. When this returns, the requester
    /// no longer touches this process's memory.
    pub fn close(self, node: &Node, reason: u64) {
        self.channel.terms.is_open.store(0, SeqCst);
        let was_attached = node.directory.entry(self.own.index).swap(reason, SeqCst) & entry::ATTACHED != 0;
        if was_attached && !self.has_requester_left() {
            self.own.link.ring(self.requester(), Attention::Polling);
        }
        node.retire_channel(&self.own, was_attached);
    }
}
