//! Sends that are built in a buffer of the library's: batches and reserved space.

use super::send::Writer;
use super::send_queue::Space;
use super::session::Session;
use crate::error::{Result, bail, ensure};
use crate::memory::{Buffer, Span};
use crate::message::{Header, Kind, Packing};
use crate::verbs::{Operation, SendChain};

impl Session {
    /// Posts messages from `*done` on, as far as there is room, and says whether that was all.
    pub(super) fn try_send_batch<M: AsRef<[u8]>>(
        &mut self,
        messages: &[M],
        done: &mut usize,
        writer: &mut Writer,
        cannot_wait: bool,
    ) -> Result<bool> {
        while let Some(next) = messages.get(*done).map(|message| Span::of(message.as_ref())) {
            let rest = &messages[*done..];
            let count = if writer.sent > 0 || next.len() > self.sending.frame {
                self.try_send(next, writer, cannot_wait)?.into()
            } else if !self.has_turn()? {
                0
            } else if self.framed {
                self.post_packed(rest, writer)?
            } else {
                self.post_chained(rest)?
            };
            if count == 0 {
                return Ok(false);
            }
            *done += count;
        }
        Ok(true)
    }

    /// Posts the first message, with as many more as share its frame. Returns how many.
    fn post_packed<M: AsRef<[u8]>>(&mut self, messages: &[M], writer: &mut Writer) -> Result<usize> {
        if !self.has_credits(1) {
            return Ok(self.blocked().into());
        }
        let packing = Packing::new(messages, self.sending.frame, self.sending.max_message);
        let count = packing.messages.len();
        if count < 2 {
            return self.try_send(Span::of(messages[0].as_ref()), writer, false).map(usize::from);
        }
        let Some(mut buffer) = self.sends.buffer()? else { return Ok(self.blocked().into()) };
        packing.write(&mut buffer[Header::LEN..]);
        self.post_buffer(buffer, Kind::Batch, count, packing.len)?;
        self.count_sent(count, packing.bytes);
        Ok(count)
    }

    /// Posts plain messages behind one doorbell. Returns how many.
    fn post_chained<M: AsRef<[u8]>>(&mut self, messages: &[M]) -> Result<usize> {
        // Taken first: if the program's code panicked between staging and posting, the chain would dangle.
        let spans: [_; SendChain::CAPACITY] =
            std::array::from_fn(|index| messages.get(index).map(|it| Span::of(it.as_ref())));
        let (mut count, largest) = (0, self.sending.frame);
        for span in spans.into_iter().flatten().take_while(|span| span.len() <= largest) {
            // Some bnxt_re providers give an empty request the length of the one before it in its chain.
            if span.len() == 0 && count > 0 {
                break;
            }
            match self.stage_frame(Kind::Message, span.len(), span) {
                Ok(true) => self.count_sent(1, span.len()),
                Err(cause) if count == 0 => return Err(cause),
                _ => break,
            }
            count += 1;
        }
        self.ring().map(|()| count)
    }

    /// Sets aside a buffer for a message of up to `len` bytes, once there is room to send it.
    pub(super) fn try_reserve(&mut self, len: usize) -> Result<Option<Span>> {
        ensure!(
            self.sending.reserved.is_none(),
            Invalid,
            "space is reserved already; commit or cancel it first"
        );
        if !self.has_turn()? {
            return Ok(None);
        }
        let most = self.sending.frame.min(self.sending.max_message);
        ensure!(len <= most, MessageSize, "{len} bytes cannot be reserved, as a buffer takes {most}");
        let buffer = if self.has_credits(1) { self.sends.buffer()? } else { None };
        let Some(mut buffer) = buffer else { return Ok(self.blocked().then_some(Span::EMPTY)) };
        // The pool serves other peers too, and what the program leaves unwritten must not be theirs.
        buffer[Header::LEN..][..len].fill(0);
        let space = buffer.span().part(Header::LEN, len);
        self.sending.reserved = Some((buffer, len));
        Ok(Some(space))
    }

    /// Sends the first `len` bytes of the reserved space.
    pub(super) fn try_commit(&mut self, len: usize) -> Result<bool> {
        let Some((_, reserved)) = self.sending.reserved else { bail!(Invalid, "no space is reserved") };
        ensure!(len <= reserved, Invalid, "{len} bytes cannot be committed, as {reserved} were reserved");
        if !self.has_turn()? {
            return Ok(false);
        }
        if !(self.has_credits(1) && self.sends.has_room(1, 0)) {
            return Ok(self.blocked());
        }
        if let Some((buffer, _)) = self.sending.reserved.take() {
            self.post_buffer(buffer, Kind::Message, len, len)?;
            self.count_sent(1, len);
        }
        Ok(true)
    }

    pub(super) fn cancel_reservation(&mut self) {
        if let Some((buffer, _)) = self.sending.reserved.take() {
            self.sends.pool.give(buffer);
        }
    }

    /// Posts a frame whose payload has been built in `buffer`.
    fn post_buffer(&mut self, buffer: Buffer, kind: Kind, value: usize, len: usize) -> Result<()> {
        let header = self.data_header(kind, value);
        if len + self.endpoint.header > self.sends.inline {
            self.sends.stage_buffer(buffer, Operation::Send, header, len);
            return self.ring();
        }
        self.sends.stage_copy(Space::Inline, Operation::Send, header, buffer.span().part(Header::LEN, len));
        let outcome = self.ring();
        self.sends.pool.give(buffer);
        outcome
    }
}
