//! The send queue: room, selective signalling, fences, inline data and bounce buffers.
//!
//! A WQE's id is its number in the queue, and each position here is a count of WQEs from the start. They
//! complete in order, so one completion frees every slot before it. A full queue always holds a signalled
//! WQE, so room always returns.

use std::collections::VecDeque;
use std::hint::cold_path;
use std::marker::PhantomData;
use std::sync::Arc;

use rdma_sys::{ibv_send_flags, ibv_sge, ibv_wc_status};

use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Bounce, Pool, Span};
use crate::message::{Header, Prefix};
use crate::qp::{Endpoint, Quirks};
use crate::verbs::{Operation, Qp, SendList, Status, Target};

/// The most bounce buffers that one connection has in flight.
const MOST_HELD: usize = 16;
const INLINE: u32 = ibv_send_flags::IBV_SEND_INLINE.0;

/// A bounce buffer in flight.
struct Held {
    wqe: u64,
    buffer: Bounce,
    /// Where a read's result goes.
    destination: Option<Span<'static>>,
}

/// Where the bytes of the next WQE will be.
pub enum Space {
    Inline,
    Bounce(Bounce),
}

pub struct SendQueue {
    // First, so that the queue pair is destroyed before the buffers in it.
    qp: Arc<Qp>,
    list: SendList,
    pool: Arc<Pool>,
    held: VecDeque<Held>,
    inline: usize,
    depth: u64,
    signal_interval: u64,
    /// The position by which the next WQE must be signalled.
    signal_at: u64,
    /// Up to this position a send or write has room, and needs neither a signal nor a fence. It may lag.
    routine_until: u64,
    posted: u64,
    completed: u64,
    /// Completed without an error.
    succeeded: u64,
    /// The last read or atomic, which later WQEs must not overtake, and the last read, which an atomic could.
    fetches_until: u64,
    reads_until: u64,
    /// The last WQE that was fenced behind those.
    fenced_until: u64,
    /// The last write of the program's.
    writes_until: u64,
    /// Where empty reads stand in for ACKs: the last of them, and the one before, which has completed.
    read_probes: Option<(u64, u64)>,
    lists_empty_reads: bool,
    /// Nothing of the library's own may follow the close frame, or the stop of the queue pair.
    is_sealed: bool,
    has_failed: bool,
}

impl SendQueue {
    pub fn new(endpoint: &Endpoint, remote_srq: u32) -> Self {
        let (machine, depth) = (&endpoint.machine, u64::from(endpoint.send_depth));
        let quirks = Quirks::of(&machine.port);
        let probes_by_read = quirks.completes_without_ack
            && endpoint.settings.wire.has_control_traffic()
            && machine.can_read();
        Self {
            qp: machine.qp.clone(),
            list: SendList::new(remote_srq),
            pool: endpoint.domain.pool(endpoint.payload as usize + Header::LEN),
            held: VecDeque::new(),
            inline: machine.qp.inline.min(endpoint.settings.inline_size.unwrap_or(u32::MAX)) as usize,
            depth,
            signal_interval: depth.div_ceil(4),
            signal_at: depth.div_ceil(4),
            routine_until: 0,
            posted: 0,
            completed: 0,
            succeeded: 0,
            fetches_until: 0,
            reads_until: 0,
            fenced_until: 0,
            writes_until: 0,
            read_probes: probes_by_read.then_some((0, 0)),
            lists_empty_reads: quirks.lists_empty_reads,
            is_sealed: false,
            has_failed: false,
        }
    }

    pub fn inline(&self) -> usize {
        self.inline
    }

    #[inline(always)]
    pub fn posted(&self) -> u64 {
        self.posted
    }

    #[inline(always)]
    pub fn completed(&self) -> u64 {
        self.completed
    }

    #[inline(always)]
    pub fn succeeded(&self) -> u64 {
        self.succeeded
    }

    /// Whether a completion is still to come.
    pub fn awaits_completion(&self) -> bool {
        self.completed < self.signalled()
    }

    fn signalled(&self) -> u64 {
        self.signal_at - self.signal_interval
    }

    /// Whether `count` WQEs that each copy up to `len` bytes can be posted now.
    #[inline(always)]
    pub fn has_room(&self, count: usize, len: usize) -> bool {
        self.posted - self.completed + count as u64 <= self.depth
            && (len <= self.inline || self.held.len() + count <= MOST_HELD)
    }

    /// How many WQEs of `len` bytes are sure to have room once the device has caught up.
    pub fn assured(&self, len: usize) -> usize {
        let slots = (self.depth + 1 - self.signal_interval) as usize;
        if len <= self.inline { slots } else { slots.min(MOST_HELD) }
    }

    /// Whether one WQE that needs no buffer can be posted now. A read or an atomic waits for fenced
    /// WQEs to complete: Soft-RoCE would never retransmit one that has a read in flight behind it.
    /// For that reason an atomic is not fenced behind a read either, but waits for it here.
    #[inline(always)]
    pub fn admits(&self, operation: Operation) -> bool {
        let after = match operation {
            Operation::Read(_) => self.fenced_until,
            _ if operation.is_atomic() => self.fenced_until.max(self.reads_until),
            _ if self.posted < self.routine_until => return true,
            _ => {
                cold_path();
                0
            }
        };
        self.posted - self.completed < self.depth && self.completed >= after
    }

    /// Room for one send or write that copies `len` bytes, if there is any.
    #[inline(always)]
    pub fn space(&self, len: usize) -> Result<Option<Space>> {
        if len <= self.inline {
            return Ok(self.admits(Operation::Send).then_some(Space::Inline));
        }
        Ok(self.bounce()?.map(Space::Bounce))
    }

    /// A bounce buffer and room for its WQE, if there are both.
    #[inline(never)]
    pub fn bounce(&self) -> Result<Option<Bounce>> {
        if !self.has_room(1, usize::MAX) {
            return Ok(None);
        }
        match self.pool.take() {
            // Short of locked memory, the connection goes on with the buffers that it has.
            Err(_) if !self.held.is_empty() => Ok(None),
            taken => taken.map(Some),
        }
    }

    pub fn give_back(&self, buffer: Bounce) {
        self.pool.give(buffer);
    }

    /// Lets `fill` add WQEs, and rings the doorbell for them, also if it then fails.
    #[inline(always)]
    pub fn post<'a, T>(&mut self, fill: impl FnOnce(&mut Wqes<'_, 'a>) -> Result<T>) -> Result<T> {
        let mut wqes = Wqes { sq: self, len: 0, is_signalled: false, inline_data: PhantomData };
        let filled = fill(&mut wqes);
        wqes.ring()?;
        filled
    }

    /// Whether the device has refused a WQE, which ends the connection.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    #[cold]
    fn take_back(&mut self, cause: std::io::Error, unposted: usize) -> Error {
        (self.posted, self.has_failed) = (self.posted - unposted as u64, true);
        self.signal_at = self.posted + self.signal_interval;
        self.held.retain(|held| held.wqe < self.posted);
        Error::from(cause).into_kind(ErrorKind::Lost).during("posting to the send queue")
    }

    pub fn seal(&mut self) {
        self.is_sealed = true;
    }

    pub fn is_sealed(&self) -> bool {
        self.is_sealed
    }

    /// Whether only an empty read shows what has arrived, and no retry timer finds a dead path.
    pub fn probes_by_read(&self) -> bool {
        self.read_probes.is_some()
    }

    /// Posts an empty write or read, if there is room. It needs no key, no credit and no call by the peer,
    /// and fails if the peer's device does not answer. A write's success is reported only if it `is_awaited`.
    pub fn probe(&mut self, is_awaited: bool) -> Result<()> {
        let operation = match self.read_probes {
            Some((last, _)) if self.succeeded < last => return Ok(()),
            // No key is checked for an empty read, but zero is a reserved one on iWARP.
            Some(_) => Operation::Read(Target { address: 0, rkey: 1 }),
            None => Operation::Write(Target { address: 0, rkey: 0 }),
        };
        if self.is_sealed || !self.admits(operation) {
            return Ok(());
        }
        self.read_probes = self.read_probes.map(|(last, _)| (self.posted + 1, last));
        self.post(|wqes| {
            wqes.is_signalled = is_awaited || operation.fetches();
            wqes.push_piece(operation, Span::EMPTY.gather(0), 0)
        })
    }

    /// Makes sure that a completion will show whether the WQEs up to `position` have arrived.
    pub fn request_ack(&mut self, position: u64) -> Result<()> {
        if self.probes_by_read() || self.signalled() < position { self.probe(true) } else { Ok(()) }
    }

    /// Whether the peer's device is known to hold the frames up to `position`, and each write that has
    /// completed. `has_frames` means that the peer's close frame has confirmed those frames already.
    pub fn has_delivered(&self, position: u64, has_frames: bool) -> bool {
        let (arrived, writes_until) = match self.read_probes {
            None => (self.succeeded, 0),
            Some((last, previous)) => {
                (if self.succeeded >= last { last } else { previous }, self.writes_until)
            }
        };
        arrived.max(if has_frames { position } else { 0 }) >= position.max(writes_until)
    }

    /// Takes the success of WQE `id`, and so of all before it.
    #[inline(always)]
    pub fn complete(&mut self, id: u64) {
        self.succeeded = id + 1;
        self.retire(id + 1);
    }

    /// Takes a failed completion. Unless it is a flush, which a device may skip for unsignalled
    /// WQEs, those before it have succeeded in silence.
    #[cold]
    pub fn complete_failed(&mut self, id: u64, status: Status) {
        let is_first = self.succeeded == self.completed && status.0 != ibv_wc_status::IBV_WC_WR_FLUSH_ERR;
        if is_first && (self.completed..self.posted).contains(&id) {
            self.succeeded = id;
        }
        self.retire(id.saturating_add(1).clamp(self.completed, self.posted));
    }

    /// Forgets the WQEs of a queue pair that has been reset, which completes none of them.
    pub fn abandon(&mut self) {
        self.retire(self.posted);
    }

    #[inline(always)]
    fn retire(&mut self, position: u64) {
        self.completed = position;
        if !self.held.is_empty() {
            cold_path();
            self.release_held();
        }
    }

    #[inline(never)]
    fn release_held(&mut self) {
        while self.held.front().is_some_and(|held| held.wqe < self.completed)
            && let Some(Held { wqe, buffer, destination }) = self.held.pop_front()
        {
            if let Some(destination) = destination.filter(|_| wqe < self.succeeded) {
                buffer.span().part(0, destination.len()).copy_to(destination);
            }
            self.pool.give(buffer);
        }
    }

    /// Keeps a buffer until the WQE that was added last completes.
    #[inline(never)]
    fn hold(&mut self, buffer: Bounce, destination: Option<Span<'static>>) {
        self.held.push_back(Held { wqe: self.posted - 1, buffer, destination });
    }

    /// Counts the next WQE. Gives its id, and its `flags` with those that its place in the queue demands.
    #[inline(always)]
    fn count(&mut self, operation: Operation, mut flags: u32) -> (u64, u32) {
        let id = self.posted;
        self.posted += 1;
        if operation.fetches() {
            (self.fetches_until, self.routine_until) = (self.posted, 0);
            if matches!(operation, Operation::Read(_)) {
                self.reads_until = self.posted;
            }
        } else if id < self.routine_until {
            return (id, flags);
        } else if self.completed < self.fetches_until {
            cold_path();
            flags |= ibv_send_flags::IBV_SEND_FENCE.0 | self.signal();
            self.fenced_until = self.posted;
        } else {
            cold_path();
            self.routine_until = (self.signal_at - 1).min(self.completed + self.depth);
        }
        if self.posted >= self.signal_at {
            cold_path();
            flags |= self.signal();
        }
        (id, flags)
    }

    /// Counts the last WQE as signalled, and gives the flag for that.
    #[inline(always)]
    fn signal(&mut self) -> u32 {
        self.signal_at = self.posted + self.signal_interval;
        ibv_send_flags::IBV_SEND_SIGNALED.0
    }
}

/// The WQEs that wait for one doorbell. The device reads their inline data then, so that lives for `'a`.
///
/// The caller has checked that there is room for each. A push fails only if it must first post the earlier
/// ones, as when the list is full, and the device refuses them.
pub struct Wqes<'q, 'a> {
    sq: &'q mut SendQueue,
    len: usize,
    /// Whether something waits for the completion of the last.
    is_signalled: bool,
    inline_data: PhantomData<Span<'a>>,
}

impl<'a> Wqes<'_, 'a> {
    #[inline(always)]
    pub fn sq(&self) -> &SendQueue {
        self.sq
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Asks for a completion for the last WQE before the next doorbell.
    #[inline(always)]
    pub fn signal(&mut self) {
        self.is_signalled = true;
    }

    /// Adds a send or write of a copy of `prefix` and `data`.
    #[inline(always)]
    pub fn push_copy(
        &mut self,
        space: Space,
        operation: Operation,
        prefix: Prefix,
        data: Span<'a>,
    ) -> Result<()> {
        match (space, prefix) {
            (Space::Bounce(buffer), _) => {
                data.copy_to(buffer.span().part(Header::LEN, data.len()));
                self.push_built(buffer, operation, prefix, data.len())
            }
            (Space::Inline, None) => {
                self.push_piece(operation, data.gather(0), INLINE).map(|()| self.note(operation))
            }
            (Space::Inline, Some(header)) => self.push(
                operation,
                INLINE,
                false,
                #[inline(always)]
                |pieces, scratch| {
                    // Older bnxt_re and irdma providers garble inline data in two pieces. All that they take fits here.
                    let (start, rest) = scratch.split_at_mut(Header::LEN);
                    start.copy_from_slice(&header);
                    let is_joined = data.len() <= rest.len();
                    if is_joined {
                        data.copy_to(rest);
                    } else {
                        pieces[1] = data.gather(0);
                    }
                    let len = Header::LEN + if is_joined { data.len() } else { 0 };
                    (pieces[0].addr, pieces[0].length) =
                        (scratch.as_ptr().expose_provenance() as u64, len as u32);
                    if is_joined { 1 } else { 2 }
                },
            ),
        }
    }

    /// Adds a send or write of `len` bytes that stand in `buffer` after the room for a header.
    #[inline(always)]
    pub fn push_built(
        &mut self,
        mut buffer: Bounce,
        operation: Operation,
        prefix: Prefix,
        len: usize,
    ) -> Result<()> {
        buffer.bytes_mut()[..Header::LEN].copy_from_slice(&prefix.unwrap_or_default());
        let start = if prefix.is_some() { 0 } else { Header::LEN };
        self.push_piece(
            operation,
            buffer.span().part(start, Header::LEN + len - start).gather(buffer.lkey()),
            0,
        )?;
        self.note(operation);
        self.sq.hold(buffer, None);
        self.signal();
        Ok(())
    }

    /// Adds a read into `buffer`, which is copied to `destination` when it completes.
    ///
    /// # Safety
    /// As for [`push_direct`](Self::push_direct).
    pub unsafe fn push_bounced_read(
        &mut self,
        buffer: Bounce,
        operation: Operation,
        destination: Span<'_>,
    ) -> Result<()> {
        self.push_piece(operation, buffer.span().part(0, destination.len()).gather(buffer.lkey()), 0)?;
        // SAFETY: the caller's promise.
        self.sq.hold(buffer, Some(unsafe { destination.detach() }));
        self.signal();
        Ok(())
    }

    /// Adds a WQE that the device carries out on registered memory.
    ///
    /// # Safety
    /// The memory is left to the device until the WQE has completed or the queue pair is reset or destroyed.
    #[inline(always)]
    pub unsafe fn push_direct(&mut self, operation: Operation, data: Span<'_>, lkey: u32) -> Result<()> {
        self.push_piece(operation, data.gather(lkey), 0).map(|()| self.note(operation))
    }

    #[inline(always)]
    fn note(&mut self, operation: Operation) {
        if matches!(operation, Operation::Write(_) | Operation::WriteImmediate(..)) {
            self.sq.writes_until = self.sq.posted;
        }
    }

    #[inline(always)]
    fn push_piece(&mut self, operation: Operation, piece: ibv_sge, flags: u32) -> Result<()> {
        // Some devices read a zero length as 2 GiB, so an empty piece is left out.
        let is_listed = piece.length != 0 || {
            cold_path();
            matches!(operation, Operation::Read(_)) && self.sq.lists_empty_reads
        };
        self.push(operation, flags, piece.length == 0, |pieces, _| {
            pieces[0] = piece;
            is_listed.into()
        })
    }

    #[inline(always)]
    fn push(
        &mut self,
        operation: Operation,
        flags: u32,
        is_empty: bool,
        gather: impl FnOnce(&mut [ibv_sge; SendList::GATHER], &mut [u8; SendList::SCRATCH]) -> i32,
    ) -> Result<()> {
        // Some bnxt_re providers give an empty WQE the length of the one before it in its list.
        if self.len == SendList::CAPACITY || is_empty {
            let is_signalled = self.is_signalled;
            self.ring()?;
            self.is_signalled = is_signalled;
        }
        let head = self.sq.count(operation, flags);
        self.sq.list.set(self.len, head, operation, gather);
        self.len += 1;
        Ok(())
    }

    /// Posts what has been added.
    #[inline(always)]
    pub fn ring(&mut self) -> Result<()> {
        let (sq, len) = (&mut *self.sq, std::mem::take(&mut self.len));
        if len == 0 {
            return Ok(());
        }
        if std::mem::take(&mut self.is_signalled) {
            sq.signal();
            sq.list.signal(len - 1);
        }
        // SAFETY: inline data is borrowed for `'a` or lies in the list, the queue holds the bounce buffers, and
        // the callers of `push_direct` have vouched for the rest.
        unsafe { sq.qp.post_send(&mut sq.list, len) }
            .map_err(|(cause, unposted)| sq.take_back(cause, unposted))
    }
}
