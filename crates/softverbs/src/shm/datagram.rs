//! Datagrams. A UD queue pair has an outbox in its own heap for each process that it sends to, and that process
//! reads it as an inbox. So every ring has one writer, and a sender that stops holds nobody up.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::channel::Channel;
use super::directory::{Attention, Source};
use super::link::{Doorbell, Link, kind};
use super::node::{Node, OwnChannel};
use super::outlet::{Outcome, Progress};
use super::ring::{Reader, Writer};
use crate::mem::guarded::Denied;
use crate::mem::span::Span;
use crate::numbers::{index_of, node_of};
use crate::queue::packet::{DatagramExtension, Failure, Header, Packet, flag};
use crate::queue::retry::Stall;
use crate::sync::Mutex;

/// How long a receiver that takes nothing holds up the queue pair's other datagrams. Then its own are dropped.
pub const PATIENCE: Duration = Duration::from_secs(1);

struct Outbox {
    own: Arc<OwnChannel>,
    packets: Writer,
    /// The receiver's, once it has greeted and been told of the outbox.
    doorbell: Option<Doorbell>,
    blocked_since: Option<Instant>,
}

/// The outboxes of one queue pair, by node number.
pub struct Outboxes {
    node: Arc<Node>,
    inboxes: Arc<Inboxes>,
    by_node: FxHashMap<u32, Outbox>,
}

impl Outboxes {
    pub fn new(node: Arc<Node>, inboxes: Arc<Inboxes>) -> Self {
        Self { node, inboxes, by_node: FxHashMap::default() }
    }

    pub fn send(
        &mut self,
        header: Header,
        extension: DatagramExtension,
        len: usize,
        fill: impl FnOnce(Span<'_>) -> Result<(), Denied>,
    ) -> Outcome {
        let to = node_of(extension.to);
        if self.by_node.get(&to).is_none_or(|outbox| outbox.own.link.end().is_some()) {
            self.prune();
            let Some(outbox) = self.open(to, index_of(extension.from)) else {
                return Ok(Progress::Stalled(Stall::NO_QP));
            };
            self.by_node.insert(to, outbox);
        }
        let outbox = self.by_node.get_mut(&to).expect("it was just opened");
        if outbox.is_announced(&self.inboxes) && outbox.write(header, extension, len, fill)? {
            outbox.blocked_since = None;
            Ok(Progress::Executed)
        } else if outbox.blocked_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            Ok(Progress::Blocked)
        } else {
            Ok(Progress::Stalled(Stall::Unanswered("the peer's process has stopped taking datagrams")))
        }
    }

    fn open(&self, to: u32, index: u32) -> Option<Outbox> {
        let own = self.node.open_channel(index, self.node.fabric.link_to_node(to, index).ok()??).ok()?;
        own.channel.terms.requester.store(index, Relaxed);
        Some(Outbox {
            packets: self.node.writer(own.channel.requests(), index),
            own,
            doorbell: None,
            blocked_since: None,
        })
    }

    pub fn trim(&mut self) {
        self.by_node.values_mut().for_each(|outbox| outbox.packets.trim());
    }

    /// Closes the outboxes of the processes that are gone.
    pub fn prune(&mut self) {
        self.by_node
            .extract_if(|_, outbox| outbox.own.link.end().is_some())
            .for_each(|(_, outbox)| outbox.close(&self.node));
    }
}

impl Outbox {
    /// Tells the receiver of the outbox, once it has greeted.
    fn is_announced(&mut self, inboxes: &Inboxes) -> bool {
        let OwnChannel { link, channel, .. } = &*self.own;
        if self.doorbell.is_none() {
            self.doorbell = Doorbell::new(link, Source::DATAGRAMS);
            match self.doorbell {
                None => return false,
                Some(_) if link.is_loopback() => inboxes.add(link, channel.entry),
                Some(_) => link.send(kind::OUTBOX, &channel.entry.to_ne_bytes()),
            }
        }
        true
    }

    /// False if there is no room.
    fn write(
        &mut self,
        header: Header,
        extension: DatagramExtension,
        len: usize,
        fill: impl FnOnce(Span<'_>) -> Result<(), Denied>,
    ) -> Result<bool, Box<Failure>> {
        let written = self.packets.write(header, Some(zerocopy::transmute!(extension)), len, fill);
        if let Some(doorbell) = self.doorbell.as_ref().filter(|_| !self.own.link.is_loopback()) {
            doorbell.alert(Attention::Polling);
        }
        written.map_err(Failure::of_local_key)
    }

    /// The receiver still reads what is in it.
    fn close(self, node: &Node) {
        self.own.channel.terms.is_open.store(0, SeqCst);
        self.doorbell.iter().for_each(|doorbell| doorbell.ring(Attention::Polling));
        node.retire_channel(&self.own, self.doorbell.is_some());
    }
}

impl Drop for Outboxes {
    fn drop(&mut self) {
        self.by_node.drain().for_each(|(_, outbox)| outbox.close(&self.node));
    }
}

struct Inbox {
    link: Arc<Link>,
    channel: Channel,
    packets: Reader,
}

/// The outboxes that lead to this process.
#[derive(Default)]
pub struct Inboxes {
    open: biased_lock::Mutex<Vec<Inbox>>,
    /// Apart, because they are added under a requester's lock, and `open` is held while responders are locked.
    new: Mutex<Vec<Inbox>>,
}

impl Inboxes {
    pub fn add(&self, link: &Arc<Link>, entry: u64) {
        if let Some(channel) =
            link.peer.get().and_then(|peer| Channel::new(peer.directory.view(), entry).ok())
        {
            self.new.lock().push(Inbox {
                link: link.clone(),
                packets: Reader::new(channel.requests()),
                channel,
            });
        }
    }

    /// Hands datagrams to `deliver` until that says that it has had enough. True if some are left.
    /// A poll leaves new inboxes to whoever answers the doorbell that announces them.
    pub fn read(&self, is_poll: bool, mut deliver: impl FnMut(&Packet<'_>) -> bool) -> bool {
        /// More than a ring holds: all that were there at the start, and yet a bound.
        const AT_ONCE: usize = 1024;
        let mut open = self.open.lock();
        if !is_poll {
            open.append(&mut self.new.lock());
        }
        let mut has_more = false;
        open.retain_mut(|Inbox { link, channel, packets }| {
            let (is_over, mut flags) = (link.end().is_some() || !channel.is_open(), 0);
            for _ in 0..AT_ONCE {
                let Ok(Some((packet, next))) = packets.peek() else { break };
                let wants_more = deliver(&packet);
                flags |= packet.header.flags;
                packets.ack(next);
                if !wants_more {
                    break;
                }
            }
            let (sender, is_empty) =
                (channel.terms.requester.load(Relaxed), !matches!(packets.peek(), Ok(Some(_))));
            has_more |= !is_empty;
            if is_over && is_empty {
                channel.leave();
                link.ring(Source::responder(sender), Attention::Polling);
            } else if flags & flag::ACK_REQUEST != 0 {
                link.ring(Source::requester(sender), Attention::Polling);
            }
            !(is_over && is_empty)
        });
        has_more
    }
}
