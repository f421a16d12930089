//! The state of one process's devices.

mod faults;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod process;
mod progress;
mod pump;

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use faults::Faults;

use crate::cm::Cm;
use crate::device::{Device, MAX_OBJECTS};
use crate::error::Result;
use crate::fabric::link::Attention;
use crate::fabric::wire::{Extension, Head, MAX_KEYS, MAX_QPS};
use crate::fabric::{Fabric, LOOPBACK, LinkId};
use crate::qp::Qp;
use crate::settings::{Profile, Settings};
use crate::shm::Span;
use crate::verbs::address::Ah;
use crate::verbs::context::{Context, Pd, Xrcd};
use crate::verbs::cq::{Channel, Cq};
use crate::verbs::keys::Key;
use crate::verbs::receive::Srq;
use crate::verbs::table::{Id, Table};

pub struct Engine {
    pub qps: Table<Qp>,
    pub nic: Nic,
    pub cm: Cm,
    started: bool,
    /// The count of polls when a CQ was last armed.
    polls_when_armed: u64,
    /// The polls in a row that have found nothing.
    pub empty_polls: u32,
}

// SAFETY: the raw pointers are to the program's memory and to the engine's own, neither tied to a thread,
// and no `Rc` has a clone outside the engine.
unsafe impl Send for Engine {}

/// Everything that a queue pair works with, apart so that both can be borrowed at once.
pub struct Nic {
    pub fabric: Fabric,
    pub devices: Vec<Device>,
    pub contexts: Table<Context>,
    pub pds: Table<Pd>,
    pub xrcds: Table<Xrcd>,
    pub ahs: Table<Ah>,
    pub channels: Table<Channel>,
    pub cqs: Table<Cq>,
    pub srqs: Table<Srq>,
    pub keys: Table<Key>,
    pub faults: Faults,
    /// The asynchronous events that the program holds, by the address of their object.
    pub unacknowledged: HashMap<usize, u32>,
    /// The bytes registered, in whole pages.
    pub locked: u64,
    /// The queue pairs that wait for a link's receipts.
    pub waiting: Vec<Id>,
    /// Counts the work that a program does not poll for: one-sided requests, and pieces of long messages.
    pub served: u64,
    /// The first ticket of the next queue pair to be initialised.
    pub next_ticket: u64,
    /// Something must be done before the lock is released.
    pub chores: bool,
    /// A CQ has overrun, and its queue pairs are yet to fail.
    pub overran: bool,
    /// An RDMA write may still be in this CPU's store buffer.
    pub has_written: Cell<bool>,
    timers: BTreeSet<(Instant, Timer)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Qp(Id),
    /// The position of a fault in the settings.
    Outage(usize),
    Accept,
    /// An id of rdma_cm.
    Redial(Id),
}

impl Engine {
    fn new(settings: Settings) -> Result<Self> {
        let Settings { fabric, profile, devices, faults, .. } = settings;
        let nic = Nic {
            // A shortcut would pass by the faults.
            fabric: Fabric::new(fabric, profile == Profile::None && faults.is_empty())?,
            devices: (0..)
                .zip(devices)
                .map(|(number, limits)| Device::new(number, profile, limits))
                .collect(),
            contexts: Table::new("context", MAX_OBJECTS),
            pds: Table::new("PD", MAX_OBJECTS),
            xrcds: Table::new("XRC domain", MAX_OBJECTS),
            ahs: Table::new("address handle", MAX_OBJECTS),
            channels: Table::new("completion channel", MAX_OBJECTS),
            cqs: Table::new("CQ", MAX_OBJECTS),
            srqs: Table::new("SRQ", MAX_QPS),
            keys: Table::new("memory key", MAX_KEYS),
            faults: Faults::new(faults),
            unacknowledged: HashMap::new(),
            locked: 0,
            waiting: Vec::new(),
            served: 0,
            next_ticket: 1,
            chores: false,
            overran: false,
            has_written: Cell::new(false),
            timers: BTreeSet::new(),
        };
        Ok(Self {
            qps: Table::new("QP", MAX_QPS),
            nic,
            cm: Cm::new(),
            started: false,
            polls_when_armed: 0,
            empty_polls: 0,
        })
    }

    /// Joins the fabric and starts the progress thread, which a program that only lists devices is spared.
    pub fn start(&mut self) -> Result {
        if !self.started {
            self.nic.fabric.join()?;
            progress::spawn(self.nic.fabric.epoll.clone())?;
            self.started = true;
            self.schedule_outages();
        }
        Ok(())
    }
}

impl Nic {
    /// Writes a record to a link, whose peer must pay it the attention `needed`. Gives the position after
    /// it, or None if there is no room.
    #[inline(always)]
    pub fn write<E>(
        &mut self,
        id: LinkId,
        needed: Attention,
        head: Head,
        extension: Option<&Extension>,
        fill: impl FnOnce(&Table<Key>, Span<'_>) -> Result<(), E>,
    ) -> Result<Option<u64>, E> {
        let link = &mut self.fabric.links[id];
        if id == LOOPBACK {
            self.chores = true;
        }
        let written = !link.has_backlog()
            && link.writer.write(
                head,
                extension,
                #[inline(always)]
                |span| fill(&self.keys, span),
            )?;
        if link.writer.burst % 4 == 3 {
            link.reader.glance();
        }
        Ok(written.then(|| link.writer.position()).inspect(|_| link.alert(needed)))
    }

    /// Comes before the copy of an RDMA read, which on a NIC passes no earlier read or write.
    #[inline(always)]
    pub fn order_read(&self) {
        // A full fence is dear, and only a write needs one.
        if self.has_written.take() { fence(Ordering::SeqCst) } else { fence(Ordering::Acquire) }
    }

    /// Sends a notice on a link, at once or when there is room.
    pub fn send_notice(&mut self, id: LinkId, head: Head, payload: &[u8]) {
        let link = &mut self.fabric.links[id];
        link.notify(head, payload);
        self.chores |= id == LOOPBACK || link.broken;
    }

    pub fn set_timer(&mut self, due: Instant, timer: Timer) {
        if self.timers.first().is_none_or(|first| due < first.0) {
            self.fabric.kick();
        }
        self.timers.insert((due, timer));
    }

    pub fn cancel_timer(&mut self, due: Instant, timer: Timer) {
        self.timers.remove(&(due, timer));
    }
}
