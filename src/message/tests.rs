//! Two ends of the framed wire, stepped by hand in seeded random orders.

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::error::ErrorKind;
use crate::memory::{DomainId, Received};

const FRAME: usize = Greeting::SMALLEST_FRAME as usize;

fn config() -> Config {
    Config { rng_seed: RngSeed::Fixed(7471), failure_persistence: None, ..Config::default() }
}

fn message(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|index| (number * 31 + index) as u8).collect()
}

/// One end, with a count of posted buffers where a device would be.
struct End {
    sender: Sender,
    receiver: Receiver,
    posted: u32,
    /// Frames that have taken a buffer and have not been polled.
    arrived: VecDeque<Vec<u8>>,
    outbox: VecDeque<Vec<u8>>,
    sent_bytes: usize,
    sent: Vec<Vec<u8>>,
    received: Vec<Vec<u8>>,
    buffer: Vec<u8>,
    reader: Reader,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Send,
    SendBatch,
    GiveUpSending,
    Poll,
    PollToRead,
    Read,
    GiveUpReading,
    Borrow,
    Release,
    Spill,
}

impl End {
    fn new(window: u32, peer_window: u32, lens: &[usize]) -> Self {
        let (mut sender, mut receiver) =
            (Sender::new(Wire::Framed, window, FRAME), Receiver::new(Wire::Framed, window, u64::MAX));
        sender
            .open(Greeting { window: peer_window, frame: FRAME as u32, max_message: u64::MAX }, DomainId(1));
        receiver.open(FRAME as u32);
        Self {
            sender,
            receiver,
            // Less the one for the close.
            posted: window + Credits::spare_buffers(window) - 1,
            arrived: VecDeque::new(),
            outbox: lens.iter().enumerate().map(|(number, &len)| message(number, len)).collect(),
            sent_bytes: 0,
            sent: Vec::new(),
            received: Vec::new(),
            buffer: vec![0; 1000],
            reader: Reader::default(),
        }
    }

    fn arrive(&mut self, prefix: Prefix, payload: &[u8]) {
        self.posted = self.posted.checked_sub(1).expect("a frame found no buffer");
        self.arrived.push_back([&prefix.unwrap(), payload].concat());
    }

    fn send(&mut self, peer: &mut Self) {
        let Some(next) = self.outbox.front() else { return };
        let (len, start) = (next.len(), self.sent_bytes);
        let end = start + self.sender.cut(next[..].into(), start).len();
        peer.arrive(self.sender.data(len, start), &next[start..end]);
        self.sent_bytes = if end == len { 0 } else { end };
        self.sent.extend(self.outbox.drain(..usize::from(end == len)));
    }

    fn send_batch(&mut self, peer: &mut Self) {
        let packing = self.sender.pack(self.outbox.make_contiguous()).filter(|_| self.sent_bytes == 0);
        let Some(packing) = packing else { return };
        let (count, mut payload) = (packing.messages.len(), [0xff; FRAME]);
        packing.write(&mut payload);
        peer.arrive(self.sender.batch(count), &payload[..packing.len]);
        self.sent.extend(self.outbox.drain(..count));
    }

    fn give_up_sending(&mut self, peer: &mut Self) {
        self.outbox.pop_front();
        self.sender.give_up(std::mem::take(&mut self.sent_bytes));
        if self.sender.owes_abort() {
            peer.arrive(Some(self.sender.header(Kind::Credit, Header::ABORT)), &[]);
            self.sender.aborted();
        }
    }

    /// Takes the next frame, for a reader if one `waits` for it.
    fn poll(&mut self, waits: bool) {
        let Some(frame) = self.arrived.pop_front() else { return };
        let (receiver, credits) = (&mut self.receiver, &mut self.sender.credits);
        if waits
            && receiver.inbox.is_empty()
            && let Some(len) = receiver.deliver(&frame, credits, false, &mut self.buffer)
        {
            return self.received.push(self.buffer[..len].to_vec());
        }
        match receiver.accept(&frame, credits).unwrap() {
            Accepted::Data(header) => self.receiver.keep(header, frame.into(), true).unwrap(),
            Accepted::Control(_) => self.posted += 1,
        }
    }

    fn step(&mut self, step: Step, peer: &mut Self) {
        let inbox = &mut self.receiver.inbox;
        match step {
            Step::Send if self.sender.has_credits(1) => self.send(peer),
            Step::SendBatch if self.sender.has_credits(1) => self.send_batch(peer),
            Step::GiveUpSending if self.sent_bytes > 0 => self.give_up_sending(peer),
            Step::Poll => self.poll(false),
            Step::PollToRead => self.poll(true),
            Step::Read => {
                let len = inbox.read(&mut self.buffer, &mut self.reader, true).unwrap();
                if let Some(len) = len {
                    std::mem::take(&mut self.reader).finish(&mut self.buffer);
                    self.received.push(self.buffer[..len].to_vec());
                }
                inbox.collect(&self.sender.credits).unwrap();
            }
            Step::GiveUpReading if self.reader.has_turn() => {
                inbox.stop_reading(&self.buffer, &mut self.reader).unwrap()
            }
            Step::Borrow if !inbox.has_loan() => {
                inbox.lend(3, |message| self.received.push(message.to_vec())).unwrap();
                inbox.collect(&self.sender.credits).unwrap();
            }
            Step::Release => inbox.release(),
            Step::Spill => inbox.spill(usize::MAX).unwrap(),
            _ => {}
        }
        if self.sender.credits.is_due(self.receiver.inbox.freed_credits) {
            let freed = std::mem::take(&mut self.receiver.inbox.freed_credits);
            self.posted += freed;
            assert!(self.sender.owe(freed));
            peer.arrive(Some(self.sender.header(Kind::Credit, 0)), &[]);
        }
    }
}

fn lens() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![0..20usize, 0..1000usize], 0..30)
}

fn steps() -> impl Strategy<Value = Vec<(bool, Step)>> {
    use Step::*;
    let steps = vec![
        Send,
        Send,
        Send,
        SendBatch,
        GiveUpSending,
        Poll,
        Poll,
        PollToRead,
        Read,
        Read,
        GiveUpReading,
        Borrow,
        Release,
        Spill,
    ];
    prop::collection::vec((any::<bool>(), prop::sample::select(steps)), 0..600)
}

fn run(a: &mut End, b: &mut End, steps: impl IntoIterator<Item = (bool, Step)>) {
    steps.into_iter().for_each(|(is_a, step)| if is_a { a.step(step, b) } else { b.step(step, a) });
}

fn repeated(steps: &[Step]) -> impl Iterator<Item = (bool, Step)> {
    steps.iter().flat_map(|&step| [(true, step), (false, step)]).cycle().take(steps.len() * 3000)
}

proptest! {
    #![proptest_config(config())]

    /// Loans are never released at the end, so this also shows that a loan cannot stall a peer.
    #[test]
    fn each_message_arrives_whole_once_and_in_order(windows in (2..9u32, 2..9u32), lens in (lens(), lens()), steps in steps()) {
        let (mut a, mut b) = (End::new(windows.0, windows.1, &lens.0), End::new(windows.1, windows.0, &lens.1));
        run(&mut a, &mut b, steps);
        run(&mut a, &mut b, repeated(&[Step::Send, Step::Poll, Step::Read]));
        prop_assert!(a.outbox.is_empty() && b.outbox.is_empty(), "deadlock");
        prop_assert_eq!((&a.received, &b.received), (&b.sent, &a.sent));
    }

    #[test]
    fn both_ends_can_send_everything_before_reading(windows in (2..9u32, 2..9u32), lens in (lens(), lens())) {
        let (mut a, mut b) = (End::new(windows.0, windows.1, &lens.0), End::new(windows.1, windows.0, &lens.1));
        run(&mut a, &mut b, repeated(&[Step::Send, Step::Poll, Step::Spill]));
        prop_assert_eq!((a.sent.len(), b.sent.len()), (lens.0.len(), lens.1.len()));
        run(&mut a, &mut b, repeated(&[Step::Read, Step::Poll]));
        prop_assert_eq!((a.receiver.inbox.backlog(), b.receiver.inbox.backlog()), (0, 0));
        let (a, b) = (a.sender, b.sender);
        prop_assert!(a.credits.available() >= a.credits.assured() && b.credits.available() >= b.credits.assured());
    }

    #[test]
    fn any_frames_give_messages_or_a_protocol_error(
        frames in prop::collection::vec((1..4u8, 0..200u64, prop::collection::vec(0..9u8, 0..80)), 0..20),
    ) {
        let (mut inbox, mut buffer) = (Inbox::new(32, 150), [0; 150]);
        for (kind, value, payload) in frames {
            let kind = [Kind::Message, Kind::More, Kind::Batch][usize::from(kind - 1)];
            let value = if kind == Kind::Batch { value % 4 } else { value };
            if let Err(error) = inbox.push_frame(Header { kind, credits: 0, value }, payload.into()) {
                prop_assert_eq!(error.kind(), ErrorKind::Protocol);
                break;
            }
        }
        while let Some(len) = inbox.peek() {
            prop_assert_eq!(inbox.read(&mut buffer, &mut Reader::default(), false), Ok(Some(len)));
        }
    }
}

#[test]
fn the_wire_format_is_fixed() {
    let header = Header { kind: Kind::Message, credits: 0x1234, value: 0x56789 };
    assert_eq!(header.to_bytes(), [0x41, 0x23, 0x91, 0x78, 0x56, 0, 0, 0]);
    let greeting = Greeting { window: 32, frame: 0x4000, max_message: 1 << 33 };
    assert_eq!(&greeting.to_bytes(), b"\x89RDK\x01\0\0\0\x20\0\0\0\0\x40\0\0\0\0\0\0\x02\0\0\0");
    let mut payload = [0xff; 24];
    Packing::new(&[&b"abc"[..], b"", b"d"], 24, usize::MAX).write(&mut payload);
    assert_eq!(&payload, b"\x03\0\0\0\x01\0\0\0abc\0\0\0\0\0d\0\0\0\0\0\0\0");
}

#[test]
fn a_length_is_told_only_for_a_whole_message() {
    let mut inbox = Inbox::new(32, u64::MAX);
    let start = |value| Header { kind: Kind::Message, credits: 0, value };
    inbox.push_frame(start(1 << 40), Received::from(vec![1; FRAME])).unwrap();
    assert_eq!(inbox.peek(), None);
    assert_eq!(inbox.read(&mut [0; 8], &mut Reader::default(), true), Ok(None));
    inbox.push_frame(start(2), Received::from(vec![2, 2])).unwrap();
    assert_eq!(inbox.peek(), Some(2));
}

#[test]
fn another_version_is_named() {
    let mut frame = Header { kind: Kind::Hello, credits: 0, value: 0 }.to_bytes().to_vec();
    frame.extend(Greeting { window: 2, frame: 64, max_message: 0 }.to_bytes());
    assert!(Greeting::parse(&frame).is_ok());
    frame[Header::LEN + MAGIC.len()] = 9;
    assert!(Greeting::parse(&frame).unwrap_err().message().contains("version 9"));
}
