//! Completion queues, and the channel that they share.

use std::ffi::{CStr, c_int};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::{fmt, io, ptr};

use rdma_sys::*;

use super::{Blank, Context, ObjectKey, Raw, destroyed, fetched, status};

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

    /// What comes next in `batch`, which is filled anew if it is used up.
    #[inline(always)]
    pub fn upcoming(&self, batch: &mut Completions) -> Upcoming {
        let entry = match batch.upcoming() {
            Some(entry) => entry,
            None => match self.poll(batch) {
                Ok(1..) => &batch.entries[0],
                Ok(0) => return Upcoming::Nothing,
                Err(_) => return Upcoming::Other,
            },
        };
        // Only a completion with success has an opcode.
        match (entry.status, entry.opcode) {
            (ibv_wc_status::IBV_WC_SUCCESS, ibv_wc_opcode::IBV_WC_RECV) => {
                Upcoming::Message { buffer: entry.wr_id as u32, len: entry.byte_len }
            }
            (ibv_wc_status::IBV_WC_SUCCESS, ..ibv_wc_opcode::IBV_WC_RECV) => Upcoming::Done(entry.wr_id),
            _ => Upcoming::Other,
        }
    }

    /// Replaces what is in `batch`, and returns how many it has.
    #[inline(always)]
    pub fn poll(&self, batch: &mut Completions) -> io::Result<usize> {
        // SAFETY: a live queue, and room for that many entries.
        let count =
            unsafe { (self.poll)(self.raw.ptr(), Completions::LEN as c_int, batch.entries.as_mut_ptr()) };
        (batch.next, batch.len) = (0, count);
        usize::try_from(count).map_err(|_| io::ErrorKind::Other.into())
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

/// The results of one poll that have not been taken yet.
pub struct Completions {
    entries: [ibv_wc; Self::LEN],
    next: c_int,
    len: c_int,
}

impl Completions {
    pub const LEN: usize = 16;

    pub fn new() -> Self {
        Self { entries: std::array::from_fn(|_| ibv_wc::blank()), next: 0, len: 0 }
    }

    #[inline(always)]
    fn upcoming(&self) -> Option<&ibv_wc> {
        (self.next < self.len).then(|| &self.entries[self.next as usize % Self::LEN])
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Completion> {
        let entry = self.upcoming()?;
        let outcome = if entry.status != ibv_wc_status::IBV_WC_SUCCESS {
            Err(Status(entry.status))
        } else {
            let notifies = entry.opcode == ibv_wc_opcode::IBV_WC_RECV_RDMA_WITH_IMM;
            // SAFETY: both views of the union are a plain number.
            let immediate = u32::from_be(unsafe { entry.imm_data_invalidated_rkey_union.imm_data });
            Ok((entry.byte_len, notifies.then_some(immediate)))
        };
        Some(Completion { id: entry.wr_id, qp_number: entry.qp_num, outcome })
    }

    /// Takes the one that was peeked at.
    #[inline(always)]
    pub fn skip(&mut self) {
        self.next += 1;
    }

    #[inline(always)]
    pub fn next(&mut self) -> Option<Completion> {
        self.peek().inspect(|_| self.skip())
    }
}

/// The usual kinds of completion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Upcoming {
    Nothing,
    /// A send has arrived.
    Message {
        buffer: u32,
        len: u32,
    },
    /// The send queue's request with this id has succeeded.
    Done(u64),
    Other,
}

/// A finished work request, with only the fields that verbs defines for its outcome.
#[derive(Clone, Copy)]
pub struct Completion {
    pub id: u64,
    pub qp_number: u32,
    /// For a receive: the length, and the immediate if it was a write that consumed the buffer.
    pub outcome: Result<(u32, Option<u32>), Status>,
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
