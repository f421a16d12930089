//! One connection's arrivals on a shared receive queue.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::device::Alerts;
use crate::error::{Error, Result, error};
use crate::memory::{Overflow, Received, Slot};
use crate::verbs::{Qp, Status};

/// What a receive completion brought.
pub enum Arrival {
    Data(Received),
    /// A write with immediate, and its length. Its buffer holds nothing.
    Immediate(u32, u32),
    Failed(Status),
}

impl Arrival {
    /// What it counts towards the backlog.
    #[inline]
    pub fn cost(&self) -> usize {
        size_of::<Self>() + if let Self::Data(bytes) = self { bytes.len() } else { 0 }
    }

    pub fn into_slot(self) -> Option<Slot> {
        if let Self::Data(bytes) = self { bytes.into_slot() } else { None }
    }
}

pub struct Mailbox {
    pub arrivals: VecDeque<Arrival>,
    /// The unread bytes here and, as last told, in the connection.
    pub backlog: usize,
    backlog_limit: usize,
    overflow: Overflow,
    /// Why it takes no more.
    pub failure: Option<Error>,
    /// Whether the connection sleeps until it is told of an arrival.
    pub asleep: bool,
    pub qp: Arc<Qp>,
    pub alerts: Arc<Alerts>,
}

impl Mailbox {
    pub fn new(qp: Arc<Qp>, alerts: Arc<Alerts>, backlog_limit: usize) -> Self {
        Self {
            arrivals: VecDeque::new(),
            backlog: 0,
            backlog_limit,
            overflow: Overflow::default(),
            failure: None,
            asleep: false,
            qp,
            alerts,
        }
    }

    /// An arrival that does not keep its buffer.
    pub fn copy(&mut self, bytes: &[u8]) -> Result<Arrival> {
        self.overflow.copy(bytes, self.backlog).map(Arrival::Data)
    }

    #[inline]
    pub fn put(&mut self, arrival: Result<Arrival>) {
        match arrival {
            Ok(arrival) => {
                self.backlog += arrival.cost();
                self.arrivals.push_back(arrival);
                if self.backlog > self.backlog_limit {
                    self.stop(error!(
                        Lost,
                        "the peer sent more than the backlog limit while nothing was read"
                    ));
                }
            }
            Err(cause) => self.stop(cause),
        }
        if std::mem::take(&mut self.asleep) {
            self.alerts.signal.notify();
        }
    }

    /// Stops the peer now, as the program may never look at this connection.
    #[cold]
    fn stop(&mut self, cause: Error) {
        self.failure = Some(cause);
        self.qp.halt();
        self.alerts.signal.notify();
    }
}
