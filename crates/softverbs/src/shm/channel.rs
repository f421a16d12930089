//! What one requester and one responder share: a page of state, a ring of requests and a ring of responses.

use std::cell::UnsafeCell;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rdma_sys::ibv_sge;
use rdma_sys::ibv_wc_status::*;

use super::directory::entry;
use super::ring::{Acks, Cursor, Size, prefetch};
use crate::mem::mapping::{Mapped, Shareable, View};
use crate::mem::span::Span;
use crate::queue::packet::Failure;
use crate::queue::retry::Stall;
use crate::sync::{AtomicU32, AtomicU64};

/// How many of a queue pair's receives can be on offer at once.
pub const OFFERS: u64 = 128;
/// A shorter message is quicker through the ring than by way of the receiver's offer.
pub const WORTH_PLACING: u32 = 1024;
const LARGE: Size = Size { cells: 512, bytes: 256 << 10 };
const SMALL: Size = Size { cells: 64, bytes: 32 << 10 };
const PAGE: u64 = 4096;
const NAK_TEXT: usize = 368;

/// What the owner sets. A requester reads it for every request, so nothing here changes often.
#[repr(C, align(128))]
pub struct Terms {
    pub is_open: AtomicU32,
    /// The rights with which the requester may reach lent memory by itself.
    pub rights: AtomicU32,
    /// The visit, as [`Guest::visit`] has it, whose end the owner has given up waiting for.
    pub evicted: AtomicU64,
    pub pd: AtomicU32,
    /// The addresses of the two queue pairs.
    pub responder: AtomicU32,
    pub requester: AtomicU32,
    pub service: AtomicU32,
    pub is_limited: AtomicU32,
    pub psn: AtomicU32,
}

/// What the other process sets.
#[repr(C, align(128))]
pub struct Guest {
    /// While it copies to or from lent memory: the key, and above that a count of visits. Otherwise 0.
    pub visit: AtomicU64,
    /// Where that copy starts.
    pub visit_place: AtomicU64,
    pub mtu: AtomicU32,
    /// It will not touch the channel again.
    pub has_left: AtomicU32,
}

#[repr(C)]
struct Offer {
    /// The receive's number, plus one.
    number: AtomicU64,
    addr: AtomicU64,
    length: AtomicU32,
    lkey: AtomicU32,
}

#[repr(C)]
pub struct State {
    pub terms: Terms,
    pub guest: Guest,
    request_acks: Acks,
    response_acks: Acks,
    /// A [`Verdict`]'s code, and above that the position of the request that it is about.
    verdict: AtomicU64,
    nak_len: AtomicU64,
    nak_text: UnsafeCell<[u8; NAK_TEXT]>,
    offers: [Offer; OFFERS as usize],
}

// SAFETY: it has only atomics, and bytes that are reached as a `Span`.
unsafe impl Shareable for State {}
const _: () = assert!(size_of::<State>() <= PAGE as usize);

/// Why the responder has not executed the oldest request in the ring.
pub enum Verdict {
    Stall(Stall),
    Nak(Box<Failure>),
}

/// The codes of verdicts. A timer or a status is added to those that have one.
const RNR: u64 = 1 << 8;
const SILENCE: u64 = 2 << 8;
const NAK: u64 = 3 << 8;

impl State {
    fn nak_text(&self) -> Span<'_> {
        // SAFETY: the text lies in the mapping.
        unsafe { Span::new(self.nak_text.get().cast(), NAK_TEXT) }
    }

    /// Says why the request at `position`, the oldest without an ACK, is not executed.
    /// False if the requester has been told this already.
    pub fn give_verdict(&self, position: u64, verdict: &Verdict) -> bool {
        let code = match verdict {
            Verdict::Stall(Stall::Rnr(timer)) => RNR | u64::from(*timer),
            Verdict::Stall(_) => SILENCE,
            Verdict::Nak(failure) => {
                let text = &failure.why.as_bytes()[..failure.why.len().min(NAK_TEXT)];
                self.nak_text().part(0, text.len()).copy_from(Span::of(text));
                self.nak_len.store(text.len() as u64, Relaxed);
                NAK | u64::from(failure.status)
            }
        };
        let is_new = self.verdict.load(Relaxed) != position << 16 | code;
        if is_new {
            self.verdict.store(position << 16 | code, Release);
        }
        is_new
    }

    /// The verdict on the request at `position`, if there is one.
    #[inline(always)]
    pub fn verdict(&self, position: u64) -> Option<Verdict> {
        let code = self.verdict.load(Acquire) ^ position << 16;
        (RNR..NAK + 256).contains(&code).then(|| self.decode(code))
    }

    #[cold]
    fn decode(&self, code: u64) -> Verdict {
        match (code & !0xff, code as u8) {
            (RNR, timer) => Verdict::Stall(Stall::Rnr(timer % 32)),
            (SILENCE, _) => Verdict::Stall(Stall::Silence),
            (_, status) => {
                let text =
                    self.nak_text().part(0, NAK_TEXT.min(self.nak_len.load(Relaxed) as usize)).to_vec();
                let why = String::from_utf8_lossy(&text).replace(char::is_control, " ");
                let known = matches!(status.into(), IBV_WC_REM_INV_REQ_ERR..=IBV_WC_RNR_RETRY_EXC_ERR);
                Verdict::Nak(Failure::new(
                    if known { status.into() } else { IBV_WC_BAD_RESP_ERR },
                    format!("at the peer, {why}"),
                ))
            }
        }
    }

    /// Offers a receive's buffer. The receive [`OFFERS`] before it must have been consumed.
    #[inline(always)]
    pub fn offer(&self, number: u64, buffer: &ibv_sge) {
        let offer = &self.offers[(number % OFFERS) as usize];
        offer.addr.store(buffer.addr, Relaxed);
        offer.length.store(buffer.length, Relaxed);
        offer.lkey.store(buffer.lkey, Relaxed);
        offer.number.store(number + 1, Release);
    }

    #[inline(always)]
    pub fn offered(&self, number: u64) -> Option<ibv_sge> {
        let offer = &self.offers[(number % OFFERS) as usize];
        prefetch::<_, false>(&self.offers[((number + 3) % OFFERS) as usize]);
        (offer.number.load(Acquire) == number + 1).then(|| ibv_sge {
            addr: offer.addr.load(Relaxed),
            length: offer.length.load(Relaxed),
            lkey: offer.lkey.load(Relaxed),
        })
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.terms.is_open.load(SeqCst) != 0
    }

    pub fn has_guest_left(&self) -> bool {
        self.guest.has_left.load(SeqCst) != 0
    }
}

/// A channel as either process sees it.
#[derive(Clone)]
pub struct Channel {
    state: Mapped<State>,
    /// Its directory entry, which says where it is and how large.
    pub entry: u64,
}

impl std::ops::Deref for Channel {
    type Target = State;

    #[inline(always)]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl Channel {
    fn size(entry: u64) -> Size {
        if entry & entry::LARGE == 0 { SMALL } else { LARGE }
    }

    /// The memory that a channel with these flags takes. Only what is used becomes resident.
    pub fn len(entry: u64) -> usize {
        (PAGE + 2 * Self::size(entry).len()) as usize
    }

    pub fn new(view: &Arc<View>, entry: u64) -> rustix::io::Result<Self> {
        view.span(entry & entry::PLACE, Self::len(entry))?;
        Ok(Self { state: Mapped::new(view, entry & entry::PLACE)?, entry })
    }

    pub fn view(&self) -> &Arc<View> {
        self.state.view()
    }

    /// Its first page, which holds the [`State`].
    pub fn page(&self) -> Span<'_> {
        self.view().span(self.entry & entry::PLACE, PAGE as usize).expect("`new` has checked the range")
    }

    fn ring(&self, number: u64, acks: usize) -> Cursor {
        let (place, size) = (self.entry & entry::PLACE, Self::size(self.entry));
        Cursor::new(self.view(), place + PAGE + number * size.len(), place + acks as u64, size)
            .expect("`new` has checked the range")
    }

    pub fn requests(&self) -> Cursor {
        self.ring(0, offset_of!(State, request_acks))
    }

    pub fn responses(&self) -> Cursor {
        self.ring(1, offset_of!(State, response_acks))
    }

    /// Makes a channel that nobody uses any more as new, if it was used so little that this is cheap.
    pub fn blank(&self) -> bool {
        let is_cheap = self.requests().blank() && self.responses().blank();
        if is_cheap {
            self.page().zero();
        }
        is_cheap
    }

    /// Called by the process that does not own the channel. True if the owner is waiting for this to free it.
    pub fn leave(&self) -> bool {
        // The memory may be reused as soon as the flag is set, and so this is only a hint.
        self.guest.has_left.store(1, SeqCst);
        !self.is_open()
    }
}
