//! Completion queues, and the channel that they share.

use std::ffi::{CStr, c_int};
use std::hint::cold_path;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::{fmt, io, ptr};

use rdma_sys::*;

use super::{Blank, Context, ObjectKey, Raw, RecvChain, destroyed, fetched, status};

/// Tells which armed queues have had a completion.
pub struct CompletionChannel {
    raw: Raw<ibv_comp_channel>,
    context: Arc<Context>,
}

impl CompletionChannel {
    pub fn new(context: &Arc<Context>) -> io::Result<Arc<Self>> {
        // SAFETY: a live context.
        let raw = Raw::created(unsafe { (context.provider.ibv_create_comp_channel)(context.raw.ptr()) })?;
        let channel = Self { raw, context: context.clone() };
        rustix::io::ioctl_fionbio(&channel, true)?;
        Ok(Arc::new(channel))
    }

    /// Takes and acknowledges the next event. The key may be that of a queue destroyed since.
    pub fn next_event(&self) -> Option<ObjectKey> {
        let provider = self.context.provider;
        let (mut cq, mut cq_context) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: a live channel; a queue outlives its unacknowledged events.
        unsafe {
            fetched((provider.ibv_get_cq_event)(self.raw.ptr(), &mut cq, &mut cq_context)).then(|| {
                (provider.ibv_ack_cq_events)(cq, 1);
                cq.addr()
            })
        }
    }
}

/// Readable when `next_event` has one.
impl AsFd for CompletionChannel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: open for as long as the channel is.
        unsafe { BorrowedFd::borrow_raw((*self.raw.ptr()).fd) }
    }
}

impl Drop for CompletionChannel {
    fn drop(&mut self) {
        // SAFETY: every queue holds its channel, so none is left.
        destroyed("completion channel", unsafe {
            (self.context.provider.ibv_destroy_comp_channel)(self.raw.ptr())
        });
    }
}

type PollCq = unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int;

/// A completion queue.
pub struct Cq {
    pub(super) raw: Raw<ibv_cq>,
    poll: PollCq,
    channel: Arc<CompletionChannel>,
}

impl Cq {
    pub fn new(channel: &Arc<CompletionChannel>, entries: u32) -> io::Result<Arc<Self>> {
        let context = &channel.context;
        let poll = context.ops().poll_cq.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: a live context and its channel.
        let raw = Raw::created(unsafe {
            (context.provider.ibv_create_cq)(
                context.raw.ptr(),
                entries as c_int,
                ptr::null_mut(),
                channel.raw.ptr(),
                0,
            )
        })?;
        Ok(Arc::new(Self { raw, poll, channel: channel.clone() }))
    }

    pub fn key(&self) -> ObjectKey {
        self.raw.key()
    }

    /// Asks for one event on the channel at the next completion. Older completions raise none.
    pub fn arm(&self) -> io::Result<()> {
        let arm = self.channel.context.ops().req_notify_cq.ok_or(io::ErrorKind::Unsupported)?;
        // SAFETY: a live queue.
        status(unsafe { arm(self.raw.ptr(), 0) })
    }
}

impl Drop for Cq {
    fn drop(&mut self) {
        // SAFETY: every queue that reports here holds this one, so none is left.
        destroyed("completion queue", unsafe {
            (self.channel.context.provider.ibv_destroy_cq)(self.raw.ptr())
        });
    }
}

/// Reads a completion queue, one completion at a time and a batch for each `ibv_poll_cq`.
pub struct Completions {
    pub cq: Arc<Cq>,
    /// The queue's own, one load nearer.
    raw: Raw<ibv_cq>,
    poll: PollCq,
    entries: [ibv_wc; Self::BATCH],
    /// How many the last poll gave, and how many of those are not taken.
    len: u32,
    left: u32,
    is_broken: bool,
}

impl Completions {
    const BATCH: usize = 16;

    pub fn new(cq: Arc<Cq>) -> Self {
        let entries = std::array::from_fn(|_| ibv_wc::blank());
        Self { raw: Raw(cq.raw.0), poll: cq.poll, cq, entries, len: 0, left: 0, is_broken: false }
    }

    /// The next completion, which stays until it is taken. It polls if the last batch is used up.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<Upcoming<'_>> {
        let entry = if self.left > 0 {
            cold_path();
            self.entries.as_ptr().wrapping_add(self.taken())
        } else {
            // SAFETY: a live queue, and room for that many entries.
            let count =
                unsafe { (self.poll)(self.raw.ptr(), Self::BATCH as c_int, self.entries.as_mut_ptr()) };
            if count > 0 {
                (self.len, self.left) = (count as u32, count as u32);
            } else if count == 0 || !self.report_failure() {
                return None;
            }
            self.entries.as_ptr()
        };
        Some(Upcoming { entry, left: &mut self.left })
    }

    #[inline(always)]
    fn taken(&self) -> usize {
        (self.len - self.left) as usize
    }

    /// Puts the first failure of a poll where a completion would be.
    #[cold]
    #[inline(never)]
    fn report_failure(&mut self) -> bool {
        if std::mem::replace(&mut self.is_broken, true) {
            return false;
        }
        (self.len, self.left) = (1, 1);
        (self.entries[0].wr_id, self.entries[0].status) =
            (Completion::BROKEN, ibv_wc_status::IBV_WC_GENERAL_ERR);
        true
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<Completion> {
        self.peek().map(Upcoming::take)
    }

    /// Whether all of the last poll is taken, and that poll had emptied the queue.
    #[inline(always)]
    pub fn is_drained(&self) -> bool {
        self.left == 0 && self.len < Self::BATCH as u32
    }

    /// The queue pair of the completion that was taken last.
    #[inline]
    pub fn qp_number(&self) -> u32 {
        self.entries[self.taken().wrapping_sub(1) % Self::BATCH].qp_num
    }

    /// Drops all that is in the queue.
    pub fn clear(&mut self) {
        while self.next().is_some() {}
    }
}

/// A finished work request, with only the fields that verbs defines for its outcome.
pub enum Completion {
    /// The send queue's WQE with this id has succeeded, and so have all before it.
    Acked(u64),
    SendFailed(u64, Status),
    /// A peer's send has filled a buffer.
    Received(Filled),
    /// A peer's write with this immediate has used up a buffer. The length is the write's.
    Notified(Filled, u32),
    ReceiveFailed(Filled, Status),
    /// Polling has failed. It is reported once.
    QueueBroken,
}

/// The proof that the device has let go of a receive buffer. Only a poll makes one, and it is used once.
pub struct Filled {
    buffer: u32,
    len: u32,
}

impl Filled {
    #[inline(always)]
    pub fn buffer(&self) -> u32 {
        self.buffer
    }

    #[inline(always)]
    pub fn len(&self) -> u32 {
        self.len
    }
}

impl Completion {
    const BROKEN: u64 = u64::MAX;
}

/// A completion that has not been taken, and those after it in its batch.
pub struct Upcoming<'a> {
    /// The first of `left` entries, of which there is at least one.
    entry: *const ibv_wc,
    left: &'a mut u32,
}

impl Upcoming<'_> {
    #[inline(always)]
    fn entry(&self) -> &ibv_wc {
        // SAFETY: within the batch of the `Completions` that `left` borrows.
        unsafe { &*self.entry }
    }

    /// Only a completion with success has an opcode.
    #[inline(always)]
    fn opcode(&self) -> Option<ibv_wc_opcode::Type> {
        (self.entry().status == ibv_wc_status::IBV_WC_SUCCESS).then_some(self.entry().opcode)
    }

    #[inline(always)]
    fn filled(&self) -> Filled {
        Filled { buffer: self.entry().wr_id as u32, len: self.entry().byte_len }
    }

    /// The WQE's id, if it is [`Completion::Acked`].
    #[inline(always)]
    pub fn ack(&self) -> Option<u64> {
        matches!(self.opcode(), Some(..ibv_wc_opcode::IBV_WC_RECV)).then_some(self.entry().wr_id)
    }

    /// Takes it, and gives the next in the batch.
    #[inline(always)]
    pub fn skip(self) -> Option<Self> {
        *self.left -= 1;
        (*self.left > 0).then_some(Self { entry: self.entry.wrapping_add(1), left: self.left })
    }

    #[inline(always)]
    pub fn is_message(&self) -> bool {
        self.opcode() == Some(ibv_wc_opcode::IBV_WC_RECV)
    }

    /// Takes it if it is [`Completion::Received`], and `read` does not hand it back.
    #[inline(always)]
    pub fn take_message<T>(self, read: impl FnOnce(Filled) -> Result<T, Filled>) -> Option<T> {
        let value = read(self.is_message().then(|| self.filled())?).ok()?;
        self.skip();
        Some(value)
    }

    #[inline(always)]
    fn take(self) -> Completion {
        let (id, status) = (self.entry().wr_id, Status(self.entry().status));
        let completion = match self.opcode() {
            Some(..ibv_wc_opcode::IBV_WC_RECV) => Completion::Acked(id),
            Some(ibv_wc_opcode::IBV_WC_RECV) => Completion::Received(self.filled()),
            Some(_) => {
                // SAFETY: both views of the union are a plain number.
                let immediate = unsafe { self.entry().imm_data_invalidated_rkey_union.imm_data };
                Completion::Notified(self.filled(), u32::from_be(immediate))
            }
            None if id == Completion::BROKEN => Completion::QueueBroken,
            None if id & RecvChain::RECEIVE == 0 => Completion::SendFailed(id, status),
            None => Completion::ReceiveFailed(self.filled(), status),
        };
        self.skip();
        completion
    }
}

/// Why a work request failed: an `ibv_wc_status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status(pub ibv_wc_status::Type);

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: returns a static C string for any number.
        out.write_str(&unsafe { CStr::from_ptr(ibv_wc_status_str(self.0)) }.to_string_lossy())
    }
}
