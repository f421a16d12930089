//! Send-queue accounting: room, selective signalling, inline data and bounce buffers.
//!
//! A request's id is its number in the queue. Requests complete in order, so one completion frees
//! every slot before it. A full queue always holds a signalled request, so room always returns.

use std::collections::VecDeque;
use std::sync::Arc;

use rdma_sys::{ibv_send_flags, ibv_sge, ibv_wc_status};

use crate::error::{Error, Result};
use crate::memory::{Buffer, Pool, Span};
use crate::message::Header;
use crate::qp::Endpoint;
use crate::verbs::{Operation, Qp, SendChain, Status};

/// The most bounce buffers that one connection has in flight.
const MOST_HELD: usize = 16;

/// A bounce buffer in flight.
struct Held {
    request: u64,
    buffer: Buffer,
    /// Where a read's result goes.
    destination: Option<Span>,
}

/// Where the bytes of the next request will be.
pub enum Space {
    Inline,
    Buffer(Buffer),
}

pub struct SendQueue {
    chain: SendChain,
    pub pool: Arc<Pool>,
    held: VecDeque<Held>,
    pub inline: usize,
    depth: u64,
    signal_interval: u64,
    /// Counts of requests: staged, up to the last signalled, completed, and completed without error.
    pub staged: u64,
    signalled: u64,
    pub completed: u64,
    pub succeeded: u64,
    /// The count up to the last read or atomic, which later requests must not overtake.
    reads_until: u64,
    /// The count up to the last request that was fenced for that.
    fenced_until: u64,
    /// Whether something waits for the completion of what is staged.
    wants_completion: bool,
}

impl SendQueue {
    pub fn new(endpoint: &Endpoint, remote_srq: u32) -> Self {
        let depth = u64::from(endpoint.send_depth);
        Self {
            chain: SendChain::new(remote_srq),
            pool: endpoint.domain.pool(endpoint.payload as usize + Header::LEN),
            held: VecDeque::new(),
            inline: endpoint.machine.qp.inline.min(endpoint.settings.inline_size.unwrap_or(u32::MAX))
                as usize,
            depth,
            signal_interval: depth.div_ceil(4),
            staged: 0,
            signalled: 0,
            completed: 0,
            succeeded: 0,
            reads_until: 0,
            fenced_until: 0,
            wants_completion: false,
        }
    }

    /// Whether `count` requests of up to `len` bytes can be staged now.
    #[inline]
    pub fn has_room(&self, count: usize, len: usize) -> bool {
        self.staged - self.completed + count as u64 <= self.depth
            && (len <= self.inline || self.held.len() + count <= MOST_HELD)
    }

    /// How many requests of `len` bytes are sure to have room once the device has caught up.
    pub fn assured(&self, len: usize) -> usize {
        let slots = (self.depth + 1 - self.signal_interval) as usize;
        if len <= self.inline { slots } else { slots.min(MOST_HELD) }
    }

    /// Whether a completion is still to come.
    pub fn awaits_completion(&self) -> bool {
        self.completed < self.signalled
    }

    /// Whether a completion will come that covers the first `count` requests.
    pub fn will_confirm(&self, count: u64) -> bool {
        self.signalled >= count
    }

    /// Room for one request that copies `len` bytes, if there is any.
    #[inline(always)]
    pub fn space(&mut self, len: usize) -> Result<Option<Space>> {
        if len <= self.inline {
            return Ok(self.has_room(1, 0).then_some(Space::Inline));
        }
        Ok(self.buffer()?.map(Space::Buffer))
    }

    /// A bounce buffer and room for its request, if there are both.
    pub fn buffer(&mut self) -> Result<Option<Buffer>> {
        if !self.has_room(1, usize::MAX) {
            return Ok(None);
        }
        match self.pool.take() {
            // Short of locked memory, a transfer goes on with the buffers that it has.
            Err(_) if !self.held.is_empty() => Ok(None),
            taken => taken.map(Some),
        }
    }

    /// Stages a send or write of a copy of `header` and `data`. Inline data is read at the next ring.
    #[inline(always)]
    pub fn stage_copy(
        &mut self,
        space: Space,
        operation: Operation,
        header: Option<[u8; Header::LEN]>,
        data: Span,
    ) {
        match space {
            Space::Inline => self.stage(operation, header, data.gather(0), ibv_send_flags::IBV_SEND_INLINE.0),
            Space::Buffer(buffer) => {
                buffer.span().part(Header::LEN, data.len()).copy_from(data);
                self.stage_buffer(buffer, operation, header, data.len());
            }
        }
    }

    /// Stages a send or write of `len` bytes that stand in `buffer` after the room for a header.
    pub fn stage_buffer(
        &mut self,
        mut buffer: Buffer,
        operation: Operation,
        header: Option<[u8; Header::LEN]>,
        len: usize,
    ) {
        buffer[..Header::LEN].copy_from_slice(&header.unwrap_or_default());
        let start = if header.is_some() { 0 } else { Header::LEN };
        let data = buffer.span().part(start, Header::LEN + len - start);
        // Inline saves the device a fetch even here.
        let flags = if data.len() <= self.inline { ibv_send_flags::IBV_SEND_INLINE.0 } else { 0 };
        self.stage(operation, None, data.gather(buffer.lkey()), flags);
        self.hold(buffer, None);
    }

    /// Stages a read into `buffer`, which is copied to `destination` when it completes.
    pub fn stage_bounced_read(&mut self, buffer: Buffer, operation: Operation, destination: Span) {
        self.stage(operation, None, buffer.span().part(0, destination.len()).gather(buffer.lkey()), 0);
        self.hold(buffer, Some(destination));
    }

    /// Stages a request on registered memory, which the caller keeps until it completes.
    #[inline(always)]
    pub fn stage_direct(&mut self, operation: Operation, data: ibv_sge) {
        self.stage(operation, None, data, 0);
    }

    fn hold(&mut self, buffer: Buffer, destination: Option<Span>) {
        self.held.push_back(Held { request: self.staged - 1, buffer, destination });
        self.wants_completion = true;
    }

    #[inline(always)]
    fn stage(
        &mut self,
        operation: Operation,
        header: Option<[u8; Header::LEN]>,
        data: ibv_sge,
        mut flags: u32,
    ) {
        let id = self.staged;
        self.staged += 1;
        if operation.fetches() {
            self.reads_until = self.staged;
        } else if self.completed < self.reads_until {
            flags |= ibv_send_flags::IBV_SEND_FENCE.0;
            (self.fenced_until, self.wants_completion) = (self.staged, true);
        }
        if self.staged - self.signalled >= self.signal_interval {
            self.signalled = self.staged;
            flags |= ibv_send_flags::IBV_SEND_SIGNALED.0;
        }
        self.chain.push(id, operation, header, data, flags);
    }

    /// Asks for a completion that covers what is staged.
    #[inline]
    pub fn want_completion(&mut self) {
        self.wants_completion = true;
    }

    /// Whether one request that needs no buffer can be staged now. A read or an atomic waits for fenced
    /// requests to complete: Soft-RoCE would never retransmit one that has a read in flight behind it.
    #[inline(always)]
    pub fn admits(&self, operation: Operation) -> bool {
        self.has_room(1, 0) && !(operation.fetches() && self.completed < self.fenced_until)
    }

    /// Whether it can also go by itself.
    #[inline(always)]
    pub fn is_ready(&self, operation: Operation) -> bool {
        self.chain.is_empty() && self.admits(operation)
    }

    /// Whether [`ring`](Self::ring) must come before the next request is staged.
    #[inline]
    pub fn must_ring(&self) -> bool {
        self.chain.is_full()
    }

    /// Posts what is staged, behind one doorbell.
    #[inline(always)]
    pub fn ring(&mut self, qp: &Qp) -> Result<()> {
        if self.chain.is_empty() {
            return Ok(());
        }
        if std::mem::take(&mut self.wants_completion) {
            self.signalled = self.staged;
            self.chain.signal_last();
        }
        qp.post_send(&mut self.chain).map_err(|(cause, unposted)| self.take_back(cause, unposted))
    }

    #[cold]
    fn take_back(&mut self, cause: std::io::Error, unposted: usize) -> Error {
        self.staged -= unposted as u64;
        self.signalled = self.staged;
        Error::from(cause).during("posting to the send queue")
    }

    /// Takes the completion of request `id`, and so of all before it.
    #[inline(always)]
    pub fn complete(&mut self, id: u64, succeeded: bool) {
        self.completed = self.completed.max(id + 1).min(self.staged);
        if succeeded {
            self.succeeded = self.completed;
        }
        if !self.held.is_empty() {
            self.release_held(id, succeeded);
        }
    }

    /// Takes a failed completion. Unless it is a flush, which a device may skip for unsignalled
    /// requests, those before it have succeeded in silence.
    #[cold]
    pub fn complete_failed(&mut self, id: u64, status: Status) {
        if status.0 != ibv_wc_status::IBV_WC_WR_FLUSH_ERR
            && id > self.completed
            && self.succeeded == self.completed
        {
            self.complete(id - 1, true);
        }
        self.complete(id, false);
    }

    #[inline(never)]
    fn release_held(&mut self, id: u64, succeeded: bool) {
        while self.held.front().is_some_and(|held| held.request <= id)
            && let Some(held) = self.held.pop_front()
        {
            if let Some(destination) = held.destination.filter(|_| succeeded) {
                destination.copy_from(held.buffer.span().part(0, destination.len()));
            }
            self.pool.give(held.buffer);
        }
    }

    /// Forgets the requests of a queue pair that has been reset, which completes none of them.
    pub fn abandon(&mut self) {
        self.complete(u64::MAX - 1, false);
    }
}
