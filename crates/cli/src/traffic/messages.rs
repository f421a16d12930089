//! Both ends of the jobs that send messages.

use rdmakit::Timeout::Forever;
use rdmakit::{Conn, ErrorKind};

use super::clock::Steps;
use super::payload;
use crate::failure::Failure;

/// About as many of the smallest messages as fill a receive buffer.
const BATCH: usize = 1024;

/// Sends numbered messages, one a call.
pub struct Sender<'a> {
    conn: &'a Conn,
    payload: Vec<u8>,
    sent: u64,
}

impl<'a> Sender<'a> {
    pub fn new(conn: &'a Conn, size: usize) -> Result<Self, Failure> {
        Ok(Self { conn, payload: payload::new(size)?, sent: 0 })
    }

    #[inline]
    fn send(&mut self) -> Result<(), Failure> {
        payload::stamp(&mut self.payload, self.sent);
        self.sent += 1;
        Ok(self.conn.send(&self.payload, Forever)?)
    }
}

impl Steps for Sender<'_> {
    fn run(&mut self, count: u64) -> Result<(), Failure> {
        (0..count).try_for_each(|_| self.send())
    }

    fn settle(&mut self) -> Result<(), Failure> {
        Ok(self.conn.flush(Forever)?)
    }
}

/// Checks each message's length and number, and every byte of the first.
struct Checker {
    size: usize,
    received: u64,
}

impl Checker {
    #[inline]
    fn check(&mut self, message: &[u8]) -> Result<(), Failure> {
        payload::check_ends(message, self.size, self.received)?;
        self.received += 1;
        if self.received == 1 { payload::check_middle(message) } else { Ok(()) }
    }
}

/// Sends a message and waits for its answer.
pub struct RoundTrips<'a> {
    sender: Sender<'a>,
    checker: Checker,
    incoming: Vec<u8>,
}

impl<'a> RoundTrips<'a> {
    pub fn new(conn: &'a Conn, size: usize) -> Result<Self, Failure> {
        let checker = Checker { size, received: 0 };
        Ok(Self { sender: Sender::new(conn, size)?, checker, incoming: payload::room(size)? })
    }
}

impl Steps for RoundTrips<'_> {
    fn run(&mut self, count: u64) -> Result<(), Failure> {
        (0..count).try_for_each(|_| {
            self.sender.send()?;
            let len = self.sender.conn.recv(&mut self.incoming, Forever)?;
            self.checker.check(&self.incoming[..len])
        })
    }

    fn settle(&mut self) -> Result<(), Failure> {
        self.sender.settle()
    }
}

/// Sends numbered messages, [`BATCH`] a call.
pub struct Batches<'a> {
    conn: &'a Conn,
    payloads: Vec<Vec<u8>>,
    sent: u64,
}

impl<'a> Batches<'a> {
    pub fn new(conn: &'a Conn, size: usize) -> Result<Self, Failure> {
        Ok(Self {
            conn,
            payloads: (0..BATCH).map(|_| payload::new(size)).collect::<Result<_, _>>()?,
            sent: 0,
        })
    }
}

impl Steps for Batches<'_> {
    const OPERATIONS_PER_STEP: u64 = BATCH as u64;

    fn run(&mut self, count: u64) -> Result<(), Failure> {
        for _ in 0..count {
            self.payloads.iter_mut().zip(self.sent..).for_each(|(it, number)| payload::stamp(it, number));
            self.sent += BATCH as u64;
            let mut left = &self.payloads[..];
            while !left.is_empty() {
                left = &left[self.conn.send_batch(left, Forever)?..];
            }
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<(), Failure> {
        Ok(self.conn.flush(Forever)?)
    }
}

/// Gives nothing once the client has closed.
#[inline]
pub fn until_closed<T>(result: rdmakit::Result<T>) -> Result<Option<T>, Failure> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::Closed => Ok(None),
        result => Ok(Some(result?)),
    }
}

/// The server's end of a [`Sender`], or with `answers` of [`RoundTrips`].
pub fn receive(conn: &Conn, size: usize, answers: bool) -> Result<(), Failure> {
    let (mut checker, mut incoming) = (Checker { size, received: 0 }, payload::room(size)?);
    let mut sender = answers.then(|| Sender::new(conn, size)).transpose()?;
    while let Some(len) = until_closed(conn.recv(&mut incoming, Forever))? {
        checker.check(&incoming[..len])?;
        sender.as_mut().map_or(Ok(()), Sender::send)?;
    }
    Ok(())
}

/// The server's end of [`Batches`].
pub fn receive_in_place(conn: &Conn, size: usize) -> Result<(), Failure> {
    let mut checker = Checker { size, received: 0 };
    while let Some(loan) = until_closed(conn.borrow(BATCH, Forever))? {
        loan.iter().try_for_each(|message| checker.check(message))?;
    }
    Ok(())
}
