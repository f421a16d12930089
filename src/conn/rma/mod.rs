//! Reads, writes, atomics and posted sends: one queue, in order, for posted work and blocking calls alike.
//!
//! A transfer leaves the queue only when the device has completed each of its WQEs, with or without an
//! error, or when the queue pair has been reset. After that nothing touches its memory.

mod cells;
mod rules;
mod transfer;

use std::collections::VecDeque;
use std::sync::Arc;

use self::cells::Cells;
use self::rules::Rules;
use self::transfer::{Touch, Transfer, Via};
use super::sq::SendQueue;
use super::tx::Tx;
use super::work::{Op, Outcome};
use crate::domain::{DomainCore, Lease, Local, RegionView};
use crate::error::{Error, Result};
use crate::memory::Span;
use crate::message::{Sender, shrink_drained};
use crate::qp::Endpoint;
use crate::verbs::Operation;

pub struct Rma {
    pub rules: Rules,
    cells: Cells,
    queue: VecDeque<Entry>,
    /// How many, from the back, are not posted whole.
    unposted: usize,
    /// No transfer in the queue has a later one.
    latest_touch: Touch,
    outcomes: VecDeque<Outcome>,
    /// How much more work may be posted before outcomes are polled.
    room: usize,
    /// Notices that came past the backlog limit, and so still hold their credits.
    withheld: u32,
    backlog_limit: usize,
    results: Vec<(Ticket, Result<u64>)>,
    tickets: u64,
    /// Whether posted work has failed, so that no flush can succeed.
    has_failed: bool,
    /// Reads, writes and atomics that have begun.
    pub count: u64,
    regions: RegionView,
    pub domain: Arc<DomainCore>,
}

/// By which a blocking call finds its transfer's result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ticket(u64);

struct Entry {
    // First, so that it is dropped before the memory that it uses.
    transfer: Transfer,
    owner: Owner,
}

/// Who learns of a transfer's result, and keeps its memory until then.
enum Owner {
    Call(Ticket),
    Posted { tag: u64, local: Option<Local>, lease: Option<Arc<Lease>> },
}

impl Rma {
    pub fn new(endpoint: &Endpoint, sq: &SendQueue) -> Self {
        Self {
            rules: Rules::new(endpoint, sq),
            cells: Cells::new(&endpoint.domain.pd, endpoint.send_depth),
            queue: VecDeque::new(),
            unposted: 0,
            latest_touch: Touch::default(),
            outcomes: VecDeque::new(),
            room: endpoint.send_depth as usize,
            withheld: 0,
            backlog_limit: endpoint.settings.backlog_limit,
            results: Vec::new(),
            tickets: 0,
            has_failed: false,
            count: 0,
            regions: RegionView::default(),
            domain: endpoint.domain.clone(),
        }
    }

    #[inline(always)]
    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty()
    }

    #[inline(always)]
    pub fn has_unposted(&self) -> bool {
        self.unposted > 0
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Posts a blocking call's operation now, if it is small and nothing is before it, and gives its WQE.
    /// Before the lock is released the call takes the result, or has the operation [queued](Self::queue_call).
    #[inline(always)]
    pub fn post_small(
        &mut self,
        sq: &mut SendQueue,
        operation: Operation,
        local: Span<'_>,
    ) -> Result<Option<u64>> {
        if self.is_busy() || !self.rules.is_small(operation, local.len()) || !sq.admits(operation) {
            return Ok(None);
        }
        self.cells.prepare(operation)?;
        let wqe = sq.posted();
        sq.post(
            #[inline(always)]
            |wqes| self.cells.push(wqes, operation, local),
        )?;
        self.count += 1;
        Ok(Some(wqe))
    }

    /// The result of a small operation whose WQE has succeeded.
    #[inline(always)]
    pub fn take_small(&self, wqe: u64, operation: Operation, local: Span<'_>) -> u64 {
        self.cells.take(wqe, operation, local)
    }

    /// Queues a blocking call's operation, which may have been posted as `wqe` already.
    ///
    /// # Safety
    /// `local` stays borrowed until the ticket's result is taken, or the queue pair's work is discarded.
    pub unsafe fn queue_call(
        &mut self,
        operation: Operation,
        local: Span<'_>,
        wqe: Option<u64>,
    ) -> Result<Ticket> {
        let via = self.fixed_via(operation, local)?.unwrap_or_else(|| {
            self.regions
                .lkey(&self.domain.regions, local, operation.fetches())
                .map_or(Via::Bounce, Via::Direct)
        });
        // SAFETY: the caller's promise, as a result is made only when the transfer leaves the queue.
        let mut transfer = unsafe { Transfer::new(operation, local, via) };
        transfer.until = wqe.map_or(0, |wqe| wqe + 1);
        self.tickets += 1;
        self.enqueue(transfer, Owner::Call(Ticket(self.tickets))).map(|()| Ticket(self.tickets))
    }

    #[inline]
    pub fn take_result(&mut self, ticket: Ticket) -> Option<Result<u64>> {
        let index = self.results.iter().position(|(owner, _)| *owner == ticket)?;
        Some(self.results.swap_remove(index).1)
    }

    /// Ends a call's transfer with `cause`. Returns false if any of it is posted, as verbs cannot cancel that.
    #[cold]
    pub fn withdraw(&mut self, ticket: Ticket, cause: &Error) -> bool {
        let is_it = |entry: &Entry| matches!(entry.owner, Owner::Call(owner) if owner == ticket);
        let Some(index) = self.queue.iter().position(is_it) else { return true };
        if self.queue[index].transfer.until > 0 {
            return false;
        }
        self.queue.remove(index);
        self.unposted -= 1;
        self.results.push((ticket, Err(cause.clone())));
        true
    }

    /// Queues tagged work from `next` as far as there is room, and returns how much,
    /// or `None` if there is no room. A bad operation is an error only if it is the first.
    #[inline(always)]
    pub fn queue_posted(
        &mut self,
        next: &mut impl FnMut() -> Option<Result<(u64, Op)>>,
        sender: &Sender,
    ) -> Result<Option<usize>> {
        let room = self.room;
        while self.room > 0
            && let Some(op) = next()
        {
            match op.and_then(|(tag, op)| self.queue_op(tag, op, sender)) {
                Ok(()) => self.room -= 1,
                Err(cause) if self.room == room => return Err(cause),
                Err(_) => break,
            }
        }
        Ok((room > 0).then_some(room - self.room))
    }

    #[inline(always)]
    fn queue_op(&mut self, tag: u64, op: Op, sender: &Sender) -> Result<()> {
        let (operation, span) = self.rules.check(op.work(), sender)?;
        // SAFETY: the `Local` goes into the entry, and keeps the memory wherever it is moved.
        let (span, local) = (unsafe { span.detach() }, op.into_local());
        let (via, is_read) = (self.fixed_via(operation, span)?, matches!(operation, Operation::Read(_)));
        let own = local.as_ref().map(Local::backing).transpose()?.flatten();
        // The work outlives this call, and so must a region that it uses. One that is only copied from can wait.
        let needs_lease = own.is_none() && (via.is_none() || is_read);
        let lease = if needs_lease { self.regions.lease(&self.domain.regions, span, is_read) } else { None };
        let via = via.unwrap_or_else(|| {
            let backing = own.or(lease.as_ref().map(|lease| &*lease.0));
            backing
                .and_then(|it| it.registered_in(&self.domain.pd))
                .map_or(Via::Bounce, |it| Via::Direct(it.mr.lkey))
        });
        // SAFETY: the owner, which is dropped after the transfer, keeps the memory.
        self.enqueue(unsafe { Transfer::new(operation, span, via) }, Owner::Posted { tag, local, lease })
    }

    /// Keeps the regions of those among the last `count` operations that have yet to be copied.
    pub fn lease_unposted(&mut self, count: usize) {
        for Entry { transfer, owner } in self.queue.iter_mut().rev().take(count.min(self.unposted)) {
            if let Owner::Posted { lease: lease @ None, .. } = owner
                && transfer.is_copied()
            {
                *lease = self.regions.lease(&self.domain.regions, transfer.local, false);
            }
        }
    }

    /// The way for an operation's bytes, unless that depends on whether they lie in a region.
    #[inline(always)]
    fn fixed_via(&mut self, operation: Operation, local: Span<'_>) -> Result<Option<Via>> {
        Ok(match operation {
            Operation::Send => Some(Via::Frames),
            _ if self.rules.is_small(operation, local.len()) => {
                self.cells.prepare(operation).map(|()| Some(Via::Small))?
            }
            _ if local.len() == 0 => Some(Via::Direct(0)),
            Operation::Read(_) if self.rules.quirks.answers_reads_by_write => Some(Via::Opened(None)),
            _ => None,
        })
    }

    #[inline(always)]
    fn enqueue(&mut self, transfer: Transfer, owner: Owner) -> Result<()> {
        let mut entry = Entry { transfer, owner };
        entry.transfer.prepare(&self.domain.pd)?;
        let touch = entry.transfer.touch;
        self.latest_touch = if self.is_busy() { touch.max(self.latest_touch) } else { touch };
        self.unposted += usize::from(entry.transfer.until == 0);
        self.queue.push_back(entry);
        Ok(())
    }

    /// Posts what there is room for. A failure ends the connection.
    pub fn post(&mut self, sq: &mut SendQueue, tx: &mut Tx) -> Result<()> {
        sq.post(|wqes| {
            while self.unposted > 0 {
                let index = self.queue.len() - self.unposted;
                let transfer = &self.queue[index].transfer;
                let is_new = transfer.until == 0;
                if is_new && transfer.touch < self.latest_touch && self.awaits_landing(index) {
                    break;
                }
                let transfer = &mut self.queue[index].transfer;
                let is_whole = transfer.push(wqes, tx, &self.rules, &self.cells, &self.domain.pd)?;
                self.count +=
                    u64::from(is_new && transfer.until > 0 && !matches!(transfer.operation, Operation::Send));
                if !is_whole {
                    break;
                }
                self.unposted -= 1;
            }
            Ok(())
        })
    }

    /// Whether a transfer would touch its memory before an earlier read has landed there.
    #[inline(never)]
    fn awaits_landing(&self, index: usize) -> bool {
        let Transfer { touch, local, .. } = &self.queue[index].transfer;
        self.queue
            .range(..index)
            .any(|read| *touch < read.transfer.touch && read.transfer.local.overlaps(*local))
    }

    /// Finishes the transfers that have succeeded. Once the connection has a `failure`, also those that
    /// the device has let go of.
    #[inline]
    pub fn finish(&mut self, sq: &SendQueue, failure: impl Fn() -> Option<Error>) {
        while let Some(Entry { transfer, .. }) = self.queue.front() {
            let is_posted = self.queue.len() > self.unposted;
            let result = if is_posted && sq.succeeded() >= transfer.until {
                Ok(transfer.result(&self.cells))
            } else if sq.completed() >= transfer.until.min(sq.posted())
                && let Some(cause) = failure()
            {
                self.unposted -= usize::from(!is_posted);
                Err(cause)
            } else {
                return;
            };
            let Some(Entry { transfer, owner }) = self.queue.pop_front() else { return };
            drop(transfer);
            match owner {
                Owner::Call(ticket) => self.results.push((ticket, result)),
                Owner::Posted { tag, local, .. } => {
                    self.has_failed |= result.is_err();
                    self.outcomes.push_back(match local.and_then(Local::into_buffer) {
                        Some(buffer) => Outcome::Returned { tag, result, buffer },
                        None => Outcome::Completed { tag, result },
                    });
                }
            }
        }
    }

    #[inline]
    pub fn has_outcomes(&self) -> bool {
        !self.outcomes.is_empty()
    }

    /// Hands over up to `limit` outcomes, and returns how many.
    #[inline(always)]
    pub fn poll(&mut self, limit: usize, mut take: impl FnMut(Outcome)) -> usize {
        let count = limit.min(self.outcomes.len());
        for outcome in self.outcomes.drain(..count) {
            self.room += usize::from(!matches!(outcome, Outcome::Notified { .. }));
            take(outcome);
        }
        count
    }

    /// The memory that unpolled outcomes take.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.outcomes.len() * size_of::<Outcome>()
    }

    /// Adds a peer's notice, and returns the credits that are free at once.
    pub fn add_notice(&mut self, immediate: u32, len: u32) -> u32 {
        self.outcomes.push_back(Outcome::Notified { immediate, len });
        let is_over = self.outcomes.len() > 1 && self.backlog() > self.backlog_limit;
        self.withheld += u32::from(is_over);
        u32::from(!is_over)
    }

    /// Whether the peer must be held up until the program polls.
    #[inline]
    pub fn withholds_credits(&self) -> bool {
        self.withheld > 0
    }

    /// Once all outcomes are polled, the credits that were withheld.
    #[inline]
    pub fn release_credits(&mut self) -> u32 {
        shrink_drained(&mut self.outcomes);
        if self.has_outcomes() { 0 } else { std::mem::take(&mut self.withheld) }
    }
}
