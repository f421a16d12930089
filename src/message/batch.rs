//! Many small messages in one frame: a table of 16-bit lengths, then the messages. The table and
//! each message are padded with zeros to eight bytes, so a borrowed message is aligned.

use crate::error::{Result, ensure};
use crate::memory::Span;

const ALIGN: usize = 8;
/// A larger message gains little from sharing a frame, and would pay a copy for it.
const LARGEST: usize = 2048;

#[inline]
fn padded(len: usize) -> usize {
    (len + ALIGN - 1) & !(ALIGN - 1)
}

#[inline]
fn table_len(count: usize) -> usize {
    padded(count * size_of::<u16>())
}

/// The messages at the start of a list that fit one frame.
pub struct Packing<'a, M> {
    pub messages: &'a [M],
    /// The sum of their lengths.
    pub bytes: usize,
    /// The length of the payload.
    pub len: usize,
}

impl<'a, M: AsRef<[u8]>> Packing<'a, M> {
    pub fn new(messages: &'a [M], capacity: usize, max_message: usize) -> Self {
        let largest = LARGEST.min(max_message);
        let (mut count, mut bytes, mut body) = (0, 0, 0);
        for len in messages.iter().map(|message| message.as_ref().len()) {
            if len > largest || table_len(count + 1) + body + padded(len) > capacity {
                break;
            }
            (count, bytes, body) = (count + 1, bytes + len, body + padded(len));
        }
        Self { messages: &messages[..count], bytes, len: table_len(count) + body }
    }

    pub fn write(&self, payload: &mut [u8]) {
        // One pass over the whole is cheaper than one for each gap.
        payload[..self.len].fill(0);
        let (table, body) = payload.split_at_mut(table_len(self.messages.len()));
        let mut offset = 0;
        for (entry, message) in table.as_chunks_mut().0.iter_mut().zip(self.messages) {
            let message = message.as_ref();
            *entry = (message.len() as u16).to_le_bytes();
            Span::from(message).copy_to(&mut body[offset..offset + message.len()]);
            offset += padded(message.len());
        }
    }
}

/// A reader's place in a batch's payload.
#[derive(Clone, Copy)]
pub struct Cursor {
    next: u32,
    count: u32,
    offset: u32,
}

impl Cursor {
    /// Checks a peer's payload, after which no read can be out of bounds.
    pub fn new(payload: &[u8], count: u64, max_message: u64) -> Result<Self> {
        ensure!((1..=payload.len() as u64 / 2).contains(&count), Protocol, "a batch has an impossible count");
        let lens = payload.as_chunks().0[..count as usize].iter().map(|entry| u16::from_le_bytes(*entry));
        let (body, longest) =
            lens.fold((0, 0), |(body, longest), len| (body + padded(len.into()), len.max(longest)));
        let offset = table_len(count as usize);
        ensure!(offset + body == payload.len(), Protocol, "a batch's lengths do not add up");
        ensure!(u64::from(longest) <= max_message, Protocol, "a batch holds a message above the limit");
        Ok(Self { next: 0, count: count as u32, offset: offset as u32 })
    }

    #[inline]
    pub fn peek<'a>(&self, payload: &'a [u8]) -> &'a [u8] {
        let len = u16::from_le_bytes(payload.as_chunks().0[self.next as usize]);
        &payload[self.offset as usize..][..len.into()]
    }

    /// Steps over up to `most` messages, which it shows. Gives how many, and whether they were the last.
    #[inline]
    pub fn take(&mut self, payload: &[u8], most: usize, mut show: impl FnMut(&[u8])) -> (usize, bool) {
        let (mut cursor, count) = (*self, most.min((self.count - self.next) as usize));
        for _ in 0..count {
            let message = cursor.peek(payload);
            show(message);
            cursor.advance(message.len());
        }
        *self = cursor;
        (count, self.next == self.count)
    }

    /// Steps over a message of this length, and says whether it was the last.
    #[inline]
    pub fn advance(&mut self, len: usize) -> bool {
        self.next += 1;
        self.offset += padded(len) as u32;
        self.next == self.count
    }
}
