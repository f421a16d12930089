//! Reads, writes, atomics and posted sends: one queue, in order, for posted and blocking calls alike.
//!
//! A transfer is cut into requests as room allows, and finishes only when the device has completed
//! every one of them, with or without an error. After that nothing touches its memory.

use std::collections::VecDeque;
use std::sync::Arc;

use once_cell::unsync::OnceCell;

use super::express::Gate;
use super::session::Session;
use super::work::{Op, Outcome};
use crate::domain::Local;
use crate::error::{Error, ErrorKind, Result, error};
use crate::memory::Registered;
use crate::verbs::{Operation, Upcoming};

pub const WORD: usize = size_of::<u64>();

/// How far a transfer got in the call that started it.
pub enum Started {
    Finished(u64),
    Ticket(u64),
}

/// Who learns of a transfer's result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    /// The program, by polling.
    Tag(u64),
    /// A call that waits.
    Ticket(u64),
}

/// When a transfer touches its local memory. Work with an earlier time could overtake work with a later one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    /// Anything but a read, as its bytes may be copied then.
    #[default]
    WhenPosted,
    /// A read into registered memory.
    InItsTurn,
    /// A read through a bounce buffer.
    WhenCompleted,
    /// A read through a cell.
    WhenFinished,
}

pub struct Transfer {
    pub touch: Touch,
    owner: Owner,
    pub operation: Operation,
    pub local: Local,
    /// The registration of the local memory, if it has one. Otherwise it is copied.
    /// That of a read on iWARP may cover only the part that is under way.
    pub memory: Option<Arc<Registered>>,
    /// The bytes posted, and the count of requests up to its last so far; zero before its first.
    pub posted: usize,
    pub until: u64,
}

#[derive(Default)]
pub struct Transfers {
    pub queue: VecDeque<Transfer>,
    /// How many, from the front, are posted whole.
    pub posted: usize,
    /// No transfer in the queue has a later one.
    pub latest_touch: Touch,
    outcomes: VecDeque<Outcome>,
    /// Tagged work whose outcome the program has not polled.
    unreported: usize,
    /// Notices that came past the backlog limit, and so still hold their credits.
    withheld: u32,
    results: Vec<(u64, Result<u64>)>,
    tickets: u64,
    /// Where atomics and small reads put their results: a cell for each slot of the send queue.
    pub cells: OnceCell<Registered>,
    /// Whether posted work has failed, so that no flush can succeed.
    pub has_failed: bool,
    /// The count of requests up to the last write.
    pub written_until: u64,
}

impl Transfers {
    #[inline]
    pub fn is_busy(&self) -> bool {
        !self.queue.is_empty()
    }

    #[inline]
    pub fn has_unposted(&self) -> bool {
        self.posted < self.queue.len()
    }

    pub fn has_outcomes(&self) -> bool {
        !self.outcomes.is_empty()
    }

    #[inline]
    pub fn notice_backlog(&self) -> usize {
        self.outcomes.len() * size_of::<Outcome>()
    }

    /// Whether a plain peer must be held up until the program polls. Credits do that to a framed one.
    pub fn withholds_buffers(&self, framed: bool) -> bool {
        self.withheld > 0 && !framed
    }

    /// Adds a peer's notice, and returns the credits that are free at once.
    pub fn add_notice(&mut self, immediate: u32, len: u32, backlog_limit: usize) -> u32 {
        self.outcomes.push_back(Outcome::Notified { immediate, len });
        let is_over = self.outcomes.len() > 1 && self.notice_backlog() > backlog_limit;
        self.withheld += u32::from(is_over);
        u32::from(!is_over)
    }
}

impl Session {
    /// Queues tagged work from the start of `ops` as far as there is room, and returns how much,
    /// or `None` if there is no room.
    /// A bad operation is an error only if it is the first.
    pub(super) fn try_post(
        &mut self,
        ops: &mut impl Iterator<Item = Result<(u64, Op)>>,
    ) -> Result<Option<usize>> {
        if !self.check_sendable()? {
            return Ok(self.blocked().then_some(0));
        }
        let room = self.endpoint.send_depth as usize - self.transfers.unreported;
        let (mut count, mut recent) = (0, None);
        for op in ops.take(room) {
            match op.and_then(|(tag, op)| self.enqueue(Owner::Tag(tag), op, &mut recent)) {
                Ok(()) => (count, self.transfers.unreported) = (count + 1, self.transfers.unreported + 1),
                Err(cause) if count == 0 => return Err(cause),
                Err(_) => break,
            }
        }
        self.advance_transfers();
        // What has yet to be copied outlives this call, and so must a region that it lies in.
        let Transfers { queue, posted, .. } = &mut self.transfers;
        for transfer in queue.range_mut(*posted..).rev().take(count).filter(|it| it.memory.is_none()) {
            transfer.local.keep(self.endpoint.domain.regions.find_near(
                &mut recent,
                transfer.local.span,
                false,
            ));
        }
        if self.sending.wanted > 0 {
            // Held up by the peer, it may cause no completion that would wake its poller.
            self.signal().tell_observer();
        }
        Ok((room > 0).then_some(count))
    }

    /// Hands over up to `limit` outcomes.
    pub(super) fn try_poll(&mut self, limit: usize, mut take: impl FnMut(Outcome)) -> Result<Option<usize>> {
        let transfers = &mut self.transfers;
        let count = limit.min(transfers.outcomes.len());
        for outcome in transfers.outcomes.drain(..count) {
            transfers.unreported -= usize::from(matches!(outcome, Outcome::Completed { .. }));
            take(outcome);
        }
        if transfers.withheld > 0 && transfers.outcomes.is_empty() {
            self.inbox.freed_credits += std::mem::take(&mut transfers.withheld);
            self.restock();
        }
        if count == 0 && self.end.is_some() && !self.transfers.is_busy() {
            self.is_established()?;
            return Err(self.ended());
        }
        Ok((count > 0).then_some(count))
    }

    /// The usual case of [`start_transfer`](Self::start_transfer): a small operation with nothing
    /// before it. If the device is done by the first poll, it is never queued.
    #[inline(always)]
    pub(super) fn transfer_at_once(&mut self, op: &Op) -> Option<Started> {
        let (operation, span) = self.check(op).ok()?;
        if !(self.gate.is_open && self.is_small(operation, span) && self.sends.admits(operation)) {
            return None;
        }
        self.stage_small(operation, span).ok()?;
        self.ring().ok()?;
        let until = self.sends.staged;
        if self.endpoint.cq.upcoming(&mut self.completions) == Upcoming::Done(until - 1) {
            self.completions.skip();
            self.sends.complete(until - 1, true);
            return Some(Started::Finished(self.result(operation, span, until)));
        }
        self.gate = Gate::CLOSED;
        let transfers = &mut self.transfers;
        transfers.tickets += 1;
        let (owner, local) = (Owner::Ticket(transfers.tickets), Local::borrowed(span));
        transfers.queue.push_back(Transfer {
            // The call holds its memory until it returns, so no later work names that.
            touch: Touch::default(),
            owner,
            operation,
            local,
            memory: None,
            posted: span.len(),
            until,
        });
        transfers.posted += 1;
        Some(Started::Ticket(transfers.tickets))
    }

    /// Queues work for a call that waits, and returns its ticket.
    #[inline]
    pub(super) fn start_transfer(&mut self, op: Op) -> Result<u64> {
        self.transfers.tickets += 1;
        self.enqueue(Owner::Ticket(self.transfers.tickets), op, &mut None)?;
        self.advance_transfers();
        Ok(self.transfers.tickets)
    }

    #[inline]
    pub(super) fn take_result(&mut self, ticket: u64) -> Option<Result<u64>> {
        let index = self.transfers.results.iter().position(|(owner, _)| *owner == ticket)?;
        Some(self.transfers.results.swap_remove(index).1)
    }

    /// Gives up a transfer for `cause`. Verbs cannot cancel, so once any of it is posted that ends
    /// the connection, and its result comes with the flush.
    #[cold]
    pub(super) fn abandon_transfer(&mut self, ticket: u64, cause: Error) {
        let transfers = &mut self.transfers;
        let Some(index) = transfers.queue.iter().position(|transfer| transfer.owner == Owner::Ticket(ticket))
        else {
            return;
        };
        if transfers.queue[index].until == 0 {
            transfers.queue.remove(index);
            transfers.results.push((ticket, Err(cause)));
        } else {
            self.fail(error!(Lost, "a transfer was given up in flight, which ends its connection: {cause}"));
        }
        self.advance_transfers();
    }

    /// `recent` is the region that the call's last operation lay in.
    #[inline(always)]
    fn enqueue(&mut self, owner: Owner, op: Op, recent: &mut Option<Arc<Registered>>) -> Result<()> {
        let (operation, span) = self.check(&op)?;
        let mut local = match op {
            Op::Send { data } | Op::Write { data, .. } | Op::Read { into: data, .. } => data,
            Op::FetchAdd { .. } | Op::CompareSwap { .. } => Local::borrowed(span),
        };
        if self.is_small(operation, span) && operation.fetches() {
            // Now, while a failure costs only this call.
            self.cells()?;
        }
        let domain = &self.endpoint.domain;
        let is_copied = operation == Operation::Send || span.len() == 0 || self.is_small(operation, span);
        let is_read = matches!(operation, Operation::Read(_));
        // A posted read outlives its call, so even a region that it is only copied to must stay.
        let needs_region = !is_copied || is_read && matches!(owner, Owner::Tag(_));
        let region = needs_region.then(|| domain.regions.find_near(recent, span, is_read)).flatten();
        let memory = match region {
            region if is_copied || (is_read && self.is_iwarp()) => {
                local.keep(region);
                (!is_copied).then(|| self.open_for_answer(span)).transpose()?
            }
            region => region,
        };
        let touch = match &memory {
            _ if !is_read => Touch::WhenPosted,
            Some(_) => Touch::InItsTurn,
            None if is_copied => Touch::WhenFinished,
            None => Touch::WhenCompleted,
        };
        let Transfers { queue, latest_touch, .. } = &mut self.transfers;
        *latest_touch = if queue.is_empty() { touch } else { touch.max(*latest_touch) };
        queue.push_back(Transfer { touch, owner, operation, local, memory, posted: 0, until: 0 });
        Ok(())
    }

    /// Finishes the transfers that the device is done with, and posts what there is room for.
    pub(super) fn advance_transfers(&mut self) {
        self.finish_transfers();
        if !self.transfers.has_unposted() {
            return;
        }
        while self.transfers.has_unposted() && self.end.is_none() && self.post_next() {
            self.transfers.posted += 1;
        }
        if self.ring().is_err() || self.end.is_some() {
            self.finish_transfers();
        }
    }

    #[inline]
    fn finish_transfers(&mut self) {
        while let Some(transfer) = self.transfers.queue.front() {
            let result = match &self.end {
                _ if self.transfers.posted > 0 && self.sends.succeeded >= transfer.until => {
                    Ok(self.result(transfer.operation, transfer.local.span, transfer.until))
                }
                Some(cause) if self.sends.completed >= transfer.until.min(self.sends.staged) => {
                    Err(if cause.kind() == ErrorKind::Access { cause.clone() } else { self.ended() })
                }
                _ => return,
            };
            let (owner, transfers) = (transfer.owner, &mut self.transfers);
            match owner {
                Owner::Tag(tag) => {
                    transfers.has_failed |= result.is_err();
                    transfers.outcomes.push_back(Outcome::Completed { tag, result });
                }
                Owner::Ticket(ticket) => transfers.results.push((ticket, result)),
            }
            transfers.queue.pop_front();
            transfers.posted = transfers.posted.saturating_sub(1);
        }
    }
}
