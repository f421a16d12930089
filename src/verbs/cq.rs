//! Completion queues, and the channel that they share.

use std::ffi::{CStr, c_int};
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

/// A completion queue.
pub struct Cq {
    pub(super) raw: Raw<ibv_cq>,
    poll: unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int,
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
    entries: [ibv_wc; Self::BATCH],
    next: usize,
    len: usize,
    is_broken: bool,
}

impl Completions {
    const BATCH: usize = 16;

    pub fn new(cq: Arc<Cq>) -> Self {
        Self { cq, entries: std::array::from_fn(|_| ibv_wc::blank()), next: 0, len: 0, is_broken: false }
    }

    /// Takes the next completion, and polls if the last batch is used up.
    #[inline(always)]
    pub fn next(&mut self) -> Option<Completion> {
        let mut index = self.next;
        if index == self.len {
            // SAFETY: a live queue, and room for that many entries.
            let count =
                unsafe { (self.cq.poll)(self.cq.raw.ptr(), Self::BATCH as c_int, self.entries.as_mut_ptr()) };
            if count <= 0 {
                let has_broken = count < 0 && !std::mem::replace(&mut self.is_broken, true);
                return has_broken.then_some(Completion::QueueBroken);
            }
            (index, self.len) = (0, count as usize);
        }
        self.next = index + 1;
        Some(Completion::of(&self.entries[index % Self::BATCH]))
    }

    /// Whether all of the last poll is taken, and that poll had emptied the queue.
    #[inline(always)]
    pub fn is_drained(&self) -> bool {
        self.next == self.len && self.len < Self::BATCH
    }

    /// The queue pair of the completion that was taken last.
    #[inline]
    pub fn qp_number(&self) -> u32 {
        self.entries[self.next.wrapping_sub(1) % Self::BATCH].qp_num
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
    #[inline(always)]
    fn of(entry: &ibv_wc) -> Self {
        use ibv_wc_opcode::IBV_WC_RECV;
        let (id, filled) = (entry.wr_id, || Filled { buffer: entry.wr_id as u32, len: entry.byte_len });
        // Only a completion with success has an opcode.
        match (entry.status, entry.opcode) {
            (ibv_wc_status::IBV_WC_SUCCESS, IBV_WC_RECV) => Self::Received(filled()),
            (ibv_wc_status::IBV_WC_SUCCESS, ..IBV_WC_RECV) => Self::Acked(id),
            (ibv_wc_status::IBV_WC_SUCCESS, _) => {
                // SAFETY: both views of the union are a plain number.
                Self::Notified(
                    filled(),
                    u32::from_be(unsafe { entry.imm_data_invalidated_rkey_union.imm_data }),
                )
            }
            (status, _) if id & RecvChain::RECEIVE == 0 => Self::SendFailed(id, Status(status)),
            (status, _) => Self::ReceiveFailed(filled(), Status(status)),
        }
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
