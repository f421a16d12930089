//! The start of a process's heap: its doorbells, and where each of its queue pairs takes requests.
//!
//! A writer stores its packet and then loads the reader's `watched` flag with no fence between. The reader
//! makes up for that: after clearing the flag it fences everyone and looks once more. Doorbells and attention
//! are ordered by `SeqCst` alone.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use crate::mem::mapping::Shareable;
use crate::numbers::MAX_QPS;
use crate::sync::{AtomicU8, AtomicU32, AtomicU64, Padded, light_fence};

const SOURCES: usize = 2 * MAX_QPS as usize;
const WORDS: usize = SOURCES / 64;

/// What has a doorbell: half of a queue pair, or a process's datagrams.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Source(u16);

impl Source {
    /// No queue pair has the index 0.
    pub const DATAGRAMS: Self = Self(0);

    pub fn responder(index: u32) -> Self {
        Self((2 * (index % MAX_QPS)) as u16)
    }

    pub fn requester(index: u32) -> Self {
        Self(Self::responder(index).0 + 1)
    }

    pub fn index(self) -> u32 {
        u32::from(self.0) / 2
    }

    #[inline(always)]
    pub fn is_requester(self) -> bool {
        self.0 % 2 == 1
    }
}

/// How soon a process will answer a doorbell without being woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attention {
    /// Never.
    Asleep = 0,
    /// At the program's next poll, which is soon if it expects a message. A one-sided request might wait.
    Polling = 1,
    /// At once, as far as can be told.
    Awake = 2,
}

/// A set of sources that any thread can add to, and that is tested for emptiness with one load.
#[repr(C)]
pub struct Doorbells {
    /// A bit for each run of `WORDS / 64` words.
    summary: Padded<AtomicU64>,
    words: [AtomicU64; WORDS],
}

impl Default for Doorbells {
    fn default() -> Self {
        Self { summary: Padded::default(), words: std::array::from_fn(|_| AtomicU64::default()) }
    }
}

impl Doorbells {
    /// False if it was ringing already.
    pub fn ring(&self, source: Source) -> bool {
        let (word, bit) = (usize::from(source.0) / 64, 1 << (source.0 % 64));
        let is_new = self.words[word].fetch_or(bit, SeqCst) & bit == 0;
        self.summary.0.fetch_or(1 << (word / (WORDS / 64)), SeqCst);
        is_new
    }

    #[inline(always)]
    pub fn any(&self) -> bool {
        self.summary.0.load(SeqCst) != 0
    }

    /// Clears each doorbell that rings, and calls `answer` for it.
    pub fn take(&self, mut answer: impl FnMut(Source)) {
        let bits = |word: &AtomicU64| {
            let taken = if word.load(SeqCst) == 0 { 0 } else { word.swap(0, SeqCst) };
            std::iter::successors(Some(taken), |rest| Some(rest & rest.wrapping_sub(1)))
                .take_while(|&rest| rest != 0)
                .map(|rest| rest.trailing_zeros() as usize)
        };
        for word in bits(&self.summary.0).flat_map(|run| run * (WORDS / 64)..(run + 1) * (WORDS / 64)) {
            bits(&self.words[word]).for_each(|bit| answer(Source((64 * word + bit) as u16)));
        }
    }
}

/// What a queue pair's entry holds when it has no channel. Any other value is a channel's place and flags.
pub mod entry {
    pub const NO_QP: u64 = 0;
    pub const NOT_READY: u64 = 1;
    pub const FAILED: u64 = 2;
    /// It is connected to a queue pair that it cannot reach, or takes only datagrams.
    pub const OTHER_PEER: u64 = 3;

    pub const CHANNEL: u64 = 1 << 4;
    pub const LARGE: u64 = 1 << 5;
    /// A requester has taken the channel. Each channel serves one, once.
    pub const ATTACHED: u64 = 1 << 6;
    /// Another requester has found it taken.
    pub const WANTED: u64 = 1 << 7;
    pub const PLACE: u64 = (1 << SERIAL_SHIFT) - (1 << 12);
    /// A count, so that a later channel at the same place is not taken for an earlier one.
    pub const SERIAL_SHIFT: u32 = 44;
}

#[repr(C)]
pub struct Directory {
    attention: Padded<AtomicU32>,
    /// Where the table of loans is: its place, plus the logarithm of its length. 0 before the first loan.
    pub loans: Padded<AtomicU64>,
    pub doorbells: Doorbells,
    /// Set for a source that a polling thread looks at by itself, so that nobody need ring for it.
    watched: [AtomicU8; SOURCES],
    entries: [AtomicU64; MAX_QPS as usize],
}

// SAFETY: it has only atomics.
unsafe impl Shareable for Directory {}

impl Directory {
    pub fn entry(&self, index: u32) -> &AtomicU64 {
        &self.entries[(index % MAX_QPS) as usize]
    }

    #[inline(always)]
    fn watched(&self, source: Source) -> &AtomicU8 {
        &self.watched[usize::from(source.0) % SOURCES]
    }

    /// Whether a writer must ring for what it has just stored, which needs this much attention.
    #[inline(always)]
    pub fn must_ring(&self, source: Source, needed: Attention) -> bool {
        light_fence();
        self.watched(source).load(Relaxed) == 0
            || needed == Attention::Awake && self.attention.0.load(Relaxed) < Attention::Awake as u32
    }

    /// Rings a doorbell. True if the process must also be woken.
    pub fn ring(&self, source: Source, needed: Attention) -> bool {
        // Whoever lowers the attention answers the doorbells that ring by then.
        let is_news = self.doorbells.ring(source) || needed == Attention::Awake;
        is_news && self.attention.0.load(SeqCst) < needed as u32
    }

    pub fn set_watched(&self, source: Source, watched: bool) {
        if self.watched(source).load(Acquire) != u8::from(watched) {
            self.watched(source).store(watched.into(), SeqCst);
        }
    }

    /// Only the progress thread raises the attention, so a peer that stops half way through ringing silences nobody.
    pub fn raise_attention(&self) {
        self.attention.0.store(Attention::Awake as u32, SeqCst);
    }

    /// The caller must then answer the doorbells.
    pub fn lower_attention(&self, to: Attention) {
        self.attention.0.fetch_min(to as u32, SeqCst);
    }
}
