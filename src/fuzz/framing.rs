//! A framed connection whose peer, a plain one, writes its frames by hand.

use std::collections::VecDeque;
use std::time::Duration;

use arbitrary::{Result, Unstructured};

use super::{check_error, mostly, options};
use crate::message::{Greeting, Header, Kind, Packing};
use crate::{Access, Conn, Domain, Op, Options, QpState, QueuePair, Remote, Srq, Timeout};

const FRAME: usize = 128;
const MAX_MESSAGE: usize = 1000;

/// Any hello, and any frames between any calls. What is received is what the frames spell, in order.
pub fn framing(input: &mut Unstructured<'_>) -> Result<()> {
    let mut framed = Options {
        recv_depth: Some(input.int_in_range(2..=12)?),
        buffer_size: FRAME as u32,
        max_message: MAX_MESSAGE as u64,
        backlog_limit: *input.choose(&[0, 500, 1 << 20])?,
        ..options()
    };
    if input.ratio(1, 4)? {
        framed.srq = Some(Srq::new(&Domain::open(None, &framed).unwrap(), &framed).unwrap());
    }
    let plain = Options { plain: true, buffer_size: 2 * FRAME as u32, ..options() };
    let (victim, raw) = (QueuePair::new(&framed).unwrap(), QueuePair::new(&plain).unwrap());
    let (to_victim, to_raw) = (victim.address().unwrap(), raw.address().unwrap());
    for state in [QpState::Init, QpState::Rtr, QpState::Rts] {
        victim.transition(state, Some(&to_raw)).unwrap();
    }
    let mut peer =
        Peer { conn: raw.connect(&to_victim).unwrap(), whole: VecDeque::new(), partial: None, owed: 0 };
    peer.greet(input)?;
    let Ok(victim) = victim.connect(&to_raw).inspect_err(check_error) else { return Ok(()) };

    let mut buffer = [0; MAX_MESSAGE];
    while !input.is_empty() {
        let timeout = *input.choose(&[Timeout::NOW, Duration::from_nanos(1).into()])?;
        let len = input.int_in_range(0..=MAX_MESSAGE)?;
        let outcome = match input.int_in_range(0..=13)? {
            0..=4 => Ok(peer.send_frame(input)?),
            5 => peer.notify(),
            6 => {
                peer.drain();
                Ok(())
            }
            7 | 8 => victim.recv(&mut buffer, timeout).map(|len| peer.expect(&buffer[..len])),
            9 => victim.recv(&mut buffer[..len], timeout).map(|len| peer.expect(&buffer[..len])),
            10 => victim.peek(timeout).map(|len| assert_eq!(Some(len), peer.whole.front().map(Vec::len))),
            11 => victim.borrow(1 + len % 4, timeout).map(|loan| loan.iter().for_each(|it| peer.expect(it))),
            12 => victim.send(&buffer[..len], timeout),
            _ => victim.poll(&mut Vec::new(), 2, timeout).map(drop),
        };
        let _ = outcome.inspect_err(check_error);
    }
    let _ = victim.close().inspect_err(check_error);
    Ok(())
}

/// The peer, with its own reading of the frames that it has sent.
struct Peer {
    conn: Conn,
    whole: VecDeque<Vec<u8>>,
    /// An unfinished message, and the length announced for it.
    partial: Option<(Vec<u8>, u64)>,
    /// The credits that it could return honestly.
    owed: u16,
}

impl Peer {
    fn greet(&self, input: &mut Unstructured<'_>) -> Result<()> {
        let (window, frame) = (input.int_in_range(2..=8)?, input.int_in_range(64..=200)?);
        let (window, frame) = (mostly(input, window)?, mostly(input, frame)?);
        let greeting = Greeting { window, frame, max_message: mostly(input, 600)? };
        let header = Header { kind: Kind::Hello, credits: 0, value: 0 }.to_bytes();
        let mut hello = [&mostly(input, header)?[..], &greeting.to_bytes()].concat();
        let place = input.choose_index(hello.len())?;
        hello[place] = mostly(input, hello[place])?;
        hello.truncate(mostly(input, u8::MAX)?.into());
        self.conn.send(&hello, Timeout::NOW).unwrap();
        Ok(())
    }

    fn send_frame(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let missing = self.partial.as_ref().map(|(bytes, len)| len - bytes.len() as u64);
        let mut payload: Vec<u8> = (input.arbitrary::<u8>()?..=u8::MAX).cycle().take(FRAME).collect();
        let (kind, value, len) = match (input.int_in_range(0..=31)?, missing) {
            (0..=19, Some(missing)) => (Kind::More, 0, missing),
            (0..=21, _) => {
                let len = if input.arbitrary()? { input.int_in_range(0..=MAX_MESSAGE as u64)? } else { 9 };
                (Kind::Message, len, len)
            }
            (22..=27, _) => {
                let messages: Vec<_> =
                    input.arbitrary::<[u8; 4]>()?.map(|it| vec![it; (it % 20).into()]).into();
                let packing = Packing::new(&messages, FRAME, MAX_MESSAGE);
                packing.write(&mut payload);
                payload[0] = mostly(input, payload[0])?;
                (Kind::Batch, packing.messages.len() as u64, packing.len as u64)
            }
            (28..=30, _) => (Kind::Credit, 0, 0),
            _ => (*input.choose(&[Kind::Close, Kind::Hello, Kind::More])?, input.int_in_range(0..=3)?, 0),
        };
        let (mut header, mut len) =
            (Header { kind, credits: self.owed, value }.to_bytes(), len.min(FRAME as u64));
        if input.ratio(1, 4)? {
            let place = input.choose_index(header.len())?;
            (header[place], len) = (mostly(input, header[place])?, mostly(input, len as u8)?.into());
        }
        payload.resize(len as usize, 1);
        let frame = [&header[..], &payload].concat();
        if self.conn.send(&frame[..frame.len().min(2 * FRAME)], Timeout::NOW).is_ok() {
            self.owed = 0;
            self.spell(header, payload);
        }
        Ok(())
    }

    /// Reads a frame as the wire format describes it, with no limit and no check.
    fn spell(&mut self, header: [u8; Header::LEN], payload: Vec<u8>) {
        let value = u64::from_le_bytes(header) >> 20;
        match (header[0] & 0xf, &mut self.partial) {
            (1, _) => self.partial = Some((payload, value)),
            (2, Some((bytes, _))) => bytes.extend(payload),
            (4, _) if value == Header::ABORT => self.partial = None,
            (3, _) => {
                let mut offset = (2 * value as usize).next_multiple_of(8);
                for entry in payload.as_chunks().0.iter().take(value as usize) {
                    let len = usize::from(u16::from_le_bytes(*entry));
                    self.whole.extend(payload.get(offset..offset + len).map(<[u8]>::to_vec));
                    offset += len.next_multiple_of(8);
                }
                self.partial = None;
            }
            _ => {}
        }
        let ended = self.partial.take_if(|(bytes, len)| bytes.len() as u64 >= *len);
        self.whole.extend(ended.filter(|(bytes, len)| bytes.len() as u64 == *len).map(|(bytes, _)| bytes));
    }

    fn expect(&mut self, message: &[u8]) {
        assert_eq!(Some(message), self.whole.pop_front().as_deref());
    }

    /// An empty write with immediate, which takes a buffer and needs no key.
    fn notify(&self) -> crate::Result<()> {
        let data = self.conn.domain()?.alloc(8, Access::empty())?.local(0..0)?;
        self.conn
            .post([(0, Op::Write { data, to: Remote::new(0, 0, 0), offset: 0, immediate: Some(1) })])
            .map(drop)
    }

    fn drain(&mut self) {
        let mut frame = [0; 2 * FRAME];
        while let Ok(len) = self.conn.recv(&mut frame, Timeout::NOW) {
            let kind = Header::split(&frame[..len]).expect("the victim keeps to the format").0.kind;
            self.owed += u16::from(matches!(kind, Kind::Message | Kind::More | Kind::Batch));
        }
    }
}
