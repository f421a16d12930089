//! Both ends of the jobs that read and write.

use rdmakit::Timeout::Forever;
use rdmakit::{Access, Conn, Op, Outcome, Region, Remote};

use super::clock::Steps;
use super::messages::until_closed;
use super::payload;
use crate::failure::Failure;

/// The server's end: shares a payload, and sleeps until the client closes.
pub fn be_target(conn: &Conn, size: usize) -> Result<(), Failure> {
    let mut region = conn.domain()?.alloc(size.max(1), Access::READ | Access::WRITE)?;
    region.write_at(0, &payload::new(size)?)?;
    conn.send(&region.remote().to_bytes(), Forever)?;
    until_closed(conn.peek(Forever))?.map_or(Ok(()), |_| Err(Failure::failed("the target got a message")))
}

/// Reads or writes the target's payload, one at a time or with some posted.
pub struct Initiator<'a> {
    conn: &'a Conn,
    remote: Remote,
    region: Region,
    size: usize,
    writes: bool,
    /// The number that the target's payload has by now.
    at_target: u64,
    depth: usize,
    in_flight: usize,
    outcomes: Vec<Outcome>,
}

impl<'a> Initiator<'a> {
    pub fn new(conn: &'a Conn, size: usize, writes: bool, depth: u16) -> Result<Self, Failure> {
        let mut region = conn.domain()?.alloc(size.max(1), Access::empty())?;
        payload::fill(&mut region.bytes_mut()?[..size]);
        let mut name = [0; 32];
        conn.recv(&mut name, Forever)?;
        let (remote, depth, outcomes) = (Remote::from_bytes(name), depth.into(), Vec::new());
        Ok(Self { conn, remote, region, size, writes, at_target: 0, depth, in_flight: 0, outcomes })
    }

    /// Only while nothing is posted.
    fn payload(&mut self) -> Result<&mut [u8], Failure> {
        Ok(&mut self.region.bytes_mut()?[..self.size])
    }

    /// Gives a write a new number, and a read a wrong one to replace.
    fn restamp(&mut self) -> Result<(), Failure> {
        self.at_target += u64::from(self.writes);
        let number = if self.writes { self.at_target } else { !self.at_target };
        self.payload().map(|payload| payload::stamp(payload, number))
    }

    fn transfer_and_wait(&mut self) -> Result<(), Failure> {
        self.restamp()?;
        let (conn, remote, writes) = (self.conn, self.remote, self.writes);
        let payload = self.payload()?;
        if writes {
            conn.write(payload, &remote, 0, Forever)
        } else {
            conn.read(payload, &remote, 0, Forever)
        }?;
        self.settle()
    }

    fn post(&mut self) -> Result<(), Failure> {
        if self.in_flight == self.depth {
            self.reap()?;
        }
        let (local, remote) = (self.region.local(0..self.size)?, self.remote);
        let op = match self.writes {
            true => Op::Write { data: local, to: remote, offset: 0, immediate: None },
            false => Op::Read { into: local, from: remote, offset: 0 },
        };
        self.in_flight += self.conn.post([(0, op)])?;
        Ok(())
    }

    fn reap(&mut self) -> Result<(), Failure> {
        self.conn.poll(&mut self.outcomes, self.depth, Forever)?;
        for outcome in self.outcomes.drain(..) {
            let Outcome::Completed { result, .. } = outcome else {
                return Err(Failure::failed("the target wrote to the client"));
            };
            result?;
            self.in_flight -= 1;
        }
        Ok(())
    }
}

impl Steps for Initiator<'_> {
    fn run(&mut self, count: u64) -> Result<(), Failure> {
        if self.depth == 0 {
            return (0..count).try_for_each(|_| self.transfer_and_wait());
        }
        // The operations in flight share the payload.
        if self.in_flight == 0 {
            self.restamp()?;
        }
        (0..count).try_for_each(|_| self.post())
    }

    fn settle(&mut self) -> Result<(), Failure> {
        while self.in_flight > 0 {
            self.reap()?;
        }
        let (size, number) = (self.size, self.at_target);
        payload::check_ends(self.payload()?, size, number)
    }

    /// Reads all of the target's payload back.
    fn finish(&mut self) -> Result<(), Failure> {
        self.writes = false;
        self.payload()?.fill(0);
        self.transfer_and_wait()?;
        payload::check_middle(self.payload()?)
    }
}
