//! The connection between two processes, which all their queue pairs share.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::net::SendFlags;

use super::wire::{Head, flag};
use crate::shm::Span;
use crate::shm::heap::HeapView;
use crate::shm::ring::{Reader, Record, Writer};
use crate::sync::light_fence;

/// How closely a process watches a ring. A writer rings the doorbell if that is less than its record needs.
///
/// The writer stores its record and then loads this word with no fence between. The reader makes up for
/// that: it sleeps without a timeout only after storing `Asleep`, fencing everyone, and looking once more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attention {
    /// Nobody looks.
    Asleep = 0,
    /// The program has been polling, so it will find a message. A request that it does not expect may wait.
    Polling = 1,
    /// Somebody is looking, or has been told to.
    Watching = 2,
}

/// A peer that lets this many notices pile up is not reading its ring.
const MAX_BACKLOG: usize = 1 << 18;

pub struct Link {
    pub writer: Writer,
    pub reader: Reader,
    /// The peer's heap, if both ends allow shortcuts.
    pub heap: Option<HeapView>,
    /// The number of this end's records that the peer has executed.
    settled: u64,
    /// The receipts that `has_news` last saw.
    known: (u64, u64),
    /// A queue pair waits for receipts.
    pub awaited: bool,
    /// Polls since the peer last did anything, while it was awaited.
    pub stalled: u32,
    /// The position after the last request that only the peer's progress thread may be there to execute.
    pub one_sided: u64,
    /// The peer asked to be woken for a receipt that has not been given yet.
    wake_owed: bool,
    /// The bytes of requests sent since the peer's ring was last read.
    pub sent_unheard: usize,
    pub broken: bool,
    /// None for a process's link to itself.
    pub(super) socket: Option<OwnedFd>,
    pub(super) pid: i32,
    /// Known once the peer has greeted.
    pub(super) node: Option<u32>,
    /// The node number by which this end reached the peer.
    pub(super) dialled: Option<u32>,
    /// Notices that found the ring full.
    backlog: VecDeque<(Head, Vec<u8>)>,
    /// The position after the last notice.
    notices: u64,
}

impl Link {
    pub(super) fn new((writer, reader): (Writer, Reader), socket: Option<OwnedFd>, pid: i32) -> Self {
        Self {
            writer,
            reader,
            heap: None,
            settled: 0,
            known: (0, 0),
            awaited: false,
            stalled: 0,
            one_sided: 0,
            wake_owed: false,
            sent_unheard: 0,
            broken: false,
            socket,
            pid,
            node: None,
            dialled: None,
            backlog: VecDeque::new(),
            notices: 0,
        }
    }

    #[inline(always)]
    pub fn is_loopback(&self) -> bool {
        self.socket.is_none()
    }

    pub fn has_greeted(&self) -> bool {
        self.node.is_some()
    }

    /// Whether the peer is gone, though the progress thread may not have seen that yet.
    pub fn has_hung_up(&self) -> bool {
        self.socket.as_ref().is_some_and(|socket| {
            let mut polled = [PollFd::new(socket, PollFlags::empty())];
            rustix::event::poll(&mut polled, Some(&Timespec::default())) == Ok(1)
        })
    }

    /// Wakes the peer unless it already pays the attention `needed`. Follows the stores that it is to see.
    #[inline(always)]
    pub fn alert(&self, needed: Attention) {
        light_fence();
        if self.writer.attention().load(Relaxed) < needed as u32 {
            self.ring();
        }
    }

    #[cold]
    pub fn ring(&self) {
        self.writer.attention().store(Attention::Watching as u32, SeqCst);
        if let Some(socket) = &self.socket {
            // A full socket has rung already, and a closed one is found by the progress thread.
            let _ = rustix::net::send(socket, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        }
    }

    pub fn pay(&self, attention: Attention) {
        if !self.is_loopback() && self.reader.attention().load(Relaxed) != attention as u32 {
            self.reader.attention().store(attention as u32, SeqCst);
        }
    }

    /// Sends a record that cannot wait for room with its queue pair. Notices keep their order.
    pub fn notify(&mut self, head: Head, payload: &[u8]) {
        self.backlog.push_back((Head { len: payload.len() as u32, ..head }, payload.to_vec()));
        self.broken |= self.backlog.len() > MAX_BACKLOG;
        self.flush_backlog();
    }

    /// While this holds, nothing else may be written: it would overtake the notices.
    #[inline(always)]
    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn flush_backlog(&mut self) {
        while let Some((head, payload)) = self.backlog.front() {
            let fill = |span: Span<'_>| {
                span.copy_from(Span::of(&payload[..]));
                Ok::<_, Infallible>(())
            };
            if self.writer.write(*head, None, fill) == Ok(false) {
                self.awaited = true;
                break;
            }
            self.notices = self.writer.position();
            self.backlog.pop_front();
        }
        self.alert(Attention::Polling);
    }

    /// Moves past a record that was peeked at.
    #[inline(always)]
    pub fn take(&mut self, record: &Record<'_>, end: u64) {
        self.reader.take(end);
        self.wake_owed |= record.head.flags & flag::WAKE != 0;
    }

    /// Tells the peer what has been read and, unless notices about it are still to be sent, executed.
    #[inline(always)]
    pub fn give_receipts(&mut self) {
        (self.stalled, self.sent_unheard, self.writer.burst) = (0, 0, 0);
        self.reader.free();
        if !self.has_backlog() {
            self.reader.settle(self.notices);
        }
        if self.wake_owed {
            self.wake_owed = self.has_backlog();
            self.alert(Attention::Polling);
        }
    }

    /// Learns how much the peer has executed.
    #[inline(always)]
    pub fn read_settled(&mut self) -> u64 {
        self.settled = self.writer.settled(&self.reader).unwrap_or(self.settled);
        self.settled
    }

    /// Whether the peer has executed or freed anything since this was last asked.
    #[inline(always)]
    pub fn has_news(&mut self) -> bool {
        let receipts = (self.read_settled(), self.writer.read_receipts());
        std::mem::replace(&mut self.known, receipts) != receipts
    }
}
