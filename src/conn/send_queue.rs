//! Send-queue accounting: room, selective signalling, inline data and bounce buffers.
//!
//! A request's id is its number in the queue. Requests complete in order, so one completion frees
//! every slot before it. A full queue always holds a signalled request, so room always returns.

use std::collections::VecDeque;
use std::sync::Arc;

use rdma_sys::{ibv_send_flags, ibv_sge, ibv_wc_status};

use crate::device::LinkLayer;
use crate::error::{Error, Result};
use crate::memory::{Buffer, Pool, Span};
use crate::message::Header;
use crate::qp::Endpoint;
use crate::verbs::{LoneSend, Operation, Qp, SendChain, Status};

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
    lone: LoneSend,
    pub pool: Arc<Pool>,
    held: VecDeque<Held>,
    pub inline: usize,
    depth: u64,
    signal_interval: u64,
    /// Counts of requests: staged, up to the next that must be signalled, completed, and completed without error.
    pub staged: u64,
    signal_at: u64,
    pub completed: u64,
    pub succeeded: u64,
    /// The count up to the last read or atomic, which later requests must not overtake.
    fetches_until: u64,
    /// The same for reads alone, which an atomic could overtake.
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
            chain: SendChain::new(remote_srq, endpoint.machine.port.link == LinkLayer::Iwarp),
            lone: LoneSend::new(remote_srq),
            pool: endpoint.domain.pool(endpoint.payload as usize + Header::LEN),
            held: VecDeque::new(),
            inline: endpoint.machine.qp.inline.min(endpoint.settings.inline_size.unwrap_or(u32::MAX))
                as usize,
            depth,
            signal_interval: depth.div_ceil(4),
            staged: 0,
            signal_at: depth.div_ceil(4),
            completed: 0,
            succeeded: 0,
            fetches_until: 0,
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
        self.completed < self.signalled()
    }

    /// Whether a completion will come that covers the first `count` requests.
    pub fn will_confirm(&self, count: u64) -> bool {
        self.signalled() >= count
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
            Space::Inline => {
                let (id, flags) = self.count(operation, ibv_send_flags::IBV_SEND_INLINE.0);
                match header {
                    Some(header) => self.chain.push_frame(id, header, data.view(&()), flags),
                    None => self.chain.push(id, operation, data.gather(0), flags),
                }
            }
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
        self.stage(operation, data.gather(buffer.lkey()), flags);
        self.hold(buffer, None);
    }

    /// Stages a read into `buffer`, which is copied to `destination` when it completes.
    pub fn stage_bounced_read(&mut self, buffer: Buffer, operation: Operation, destination: Span) {
        self.stage(operation, buffer.span().part(0, destination.len()).gather(buffer.lkey()), 0);
        self.hold(buffer, Some(destination));
    }

    /// Stages a request on registered memory, which the caller keeps until it completes.
    #[inline(always)]
    pub fn stage_direct(&mut self, operation: Operation, data: ibv_sge) {
        self.stage(operation, data, 0);
    }

    fn hold(&mut self, buffer: Buffer, destination: Option<Span>) {
        self.held.push_back(Held { request: self.staged - 1, buffer, destination });
        self.wants_completion = true;
    }

    #[inline(always)]
    fn stage(&mut self, operation: Operation, data: ibv_sge, flags: u32) {
        let (id, flags) = self.count(operation, flags);
        self.chain.push(id, operation, data, flags);
    }

    /// Accounts for the next request. Gives its id, and `flags` with what its place in the queue demands.
    #[inline(always)]
    fn count(&mut self, operation: Operation, flags: u32) -> (u64, u32) {
        let (id, mut flags) = self.count_slot(flags);
        if operation.fetches() {
            self.fetches_until = self.staged;
            if matches!(operation, Operation::Read(_)) {
                self.reads_until = self.staged;
            }
        } else if self.completed < self.fetches_until {
            flags |= ibv_send_flags::IBV_SEND_FENCE.0;
            (self.fenced_until, self.wants_completion) = (self.staged, true);
        }
        (id, flags)
    }

    #[inline(always)]
    fn count_slot(&mut self, mut flags: u32) -> (u64, u32) {
        let id = self.staged;
        self.staged += 1;
        if self.staged >= self.signal_at {
            flags |= self.signal();
        }
        (id, flags)
    }

    /// Asks for a completion that covers what is staged.
    #[inline]
    pub fn want_completion(&mut self) {
        self.wants_completion = true;
    }

    /// Whether one request that needs no buffer can be staged now. A read or an atomic waits for fenced
    /// requests to complete: Soft-RoCE would never retransmit one that has a read in flight behind it.
    /// For that reason an atomic is not fenced behind a read either, but waits for it here.
    #[inline(always)]
    pub fn admits(&self, operation: Operation) -> bool {
        let after = match operation {
            Operation::Read(_) => self.fenced_until,
            _ if operation.is_atomic() => self.fenced_until.max(self.reads_until),
            _ => 0,
        };
        self.staged - self.completed < self.depth && self.completed >= after
    }

    /// Whether a request would go by itself, and with no fence or completion on others' behalf.
    #[inline(always)]
    pub fn is_calm(&self) -> bool {
        self.chain.is_empty() && !self.wants_completion && self.completed >= self.fetches_until
    }

    /// Posts a small inline send to a [calm](Self::is_calm) queue that admits it. A plain one is signalled.
    #[inline(always)]
    pub fn post_alone(&mut self, qp: &Qp, header: Option<[u8; Header::LEN]>, payload: &[u8]) -> Result<()> {
        let mut request = self.count_slot(ibv_send_flags::IBV_SEND_INLINE.0);
        if header.is_none() {
            request.1 |= self.signal();
        }
        qp.post_alone(&mut self.lone, request, header, payload).map_err(|cause| self.take_back(cause, 1))
    }

    /// Counts the last request staged as signalled, and gives the flag for that.
    #[inline(always)]
    fn signal(&mut self) -> u32 {
        self.signal_at = self.staged + self.signal_interval;
        ibv_send_flags::IBV_SEND_SIGNALED.0
    }

    /// The count up to the last request that was signalled.
    #[inline]
    fn signalled(&self) -> u64 {
        self.signal_at - self.signal_interval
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
            self.signal();
            self.chain.signal_last();
        }
        qp.post_send(&mut self.chain).map_err(|(cause, unposted)| self.take_back(cause, unposted))
    }

    #[cold]
    fn take_back(&mut self, cause: std::io::Error, unposted: usize) -> Error {
        self.staged -= unposted as u64;
        self.signal();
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

    #[cold]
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
