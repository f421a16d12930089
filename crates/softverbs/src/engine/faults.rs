//! Carries out the injected faults.

use std::time::{Duration, Instant};

use rdma_sys::ibv_event_type;

use super::{Engine, Timer};
use crate::error::{Result, ensure};
use crate::report::explain;
use crate::settings::{Fault, Outage, When};
use crate::verbs::context::Subject;

/// The calls that `call=N` counts have one of these words in their names: they set something up.
const SETUP_WORDS: [&str; 12] = [
    "_open",
    "_alloc",
    "_reg_",
    "_create",
    "_modify",
    "_query",
    "_bind_addr",
    "_listen",
    "_resolve",
    "_connect",
    "_accept",
    "_establish",
];

pub struct Faults {
    /// Each fault, and the calls that it has counted.
    list: Vec<(Fault, u64)>,
    requests: u64,
}

impl Faults {
    pub fn new(list: Vec<Fault>) -> Self {
        Self { list: list.into_iter().map(|fault| (fault, 0)).collect(), requests: 0 }
    }

    #[inline(always)]
    pub fn any(&self) -> bool {
        !self.list.is_empty()
    }

    pub fn delay(&self) -> Option<Duration> {
        self.list
            .iter()
            .find_map(|(fault, _)| if let Fault::Delay(delay) = fault { Some(*delay) } else { None })
    }

    /// Whether the request that was counted last is to fail.
    pub fn dooms_request(&self) -> bool {
        self.list.iter().any(|(fault, _)| *fault == Fault::Request(self.requests))
    }

    /// Counts a call, and fails it if its turn has come.
    #[inline(always)]
    pub fn count_call(&mut self, function: &str) -> Result {
        if self.any() { self.count_against_each(function) } else { Ok(()) }
    }

    #[cold]
    fn count_against_each(&mut self, function: &str) -> Result {
        let mut fails = false;
        for (fault, count) in &mut self.list {
            let Fault::Call { name, nth } = fault else { continue };
            if name.as_ref().map_or_else(
                || SETUP_WORDS.iter().any(|word| function.contains(word)),
                |name| name == function,
            ) {
                *count += 1;
                fails |= count == nth;
            }
        }
        ensure!(!fails, ENOMEM, "an injected fault");
        Ok(())
    }
}

impl Engine {
    pub(super) fn schedule_outages(&mut self) {
        for index in 0..self.nic.faults.list.len() {
            if let Fault::Outage { when: When::After(delay), .. } = self.nic.faults.list[index].0 {
                self.nic.set_timer(Instant::now() + delay, Timer::Outage(index));
            }
        }
        self.begin_counted_outages();
    }

    /// Counts a send request that is about to be posted.
    #[cold]
    pub fn count_request(&mut self) {
        if self.nic.faults.requests > 0 {
            self.begin_counted_outages();
        }
        self.nic.faults.requests += 1;
    }

    fn begin_counted_outages(&mut self) {
        let now = When::Requests(self.nic.faults.requests);
        for index in 0..self.nic.faults.list.len() {
            if matches!(self.nic.faults.list[index].0, Fault::Outage { when, .. } if when == now) {
                self.begin_outage(index);
            }
        }
    }

    pub(super) fn begin_outage(&mut self, index: usize) {
        let Fault::Outage { kind, device: chosen, .. } = self.nic.faults.list[index].0 else { return };
        let affects = |device: u8| chosen.is_none_or(|chosen| chosen == usize::from(device));
        for device in self.nic.devices.iter_mut().filter(|device| affects(device.number)) {
            explain!("injected fault on soft{}: {kind:?}", device.number);
            device.cut_off = true;
            device.down |= kind != Outage::Silent;
        }
        let event = match kind {
            Outage::Silent => return,
            Outage::PortDown => ibv_event_type::IBV_EVENT_PORT_ERR,
            Outage::Fatal => ibv_event_type::IBV_EVENT_DEVICE_FATAL,
        };
        for context in self.nic.contexts.select(|context| affects(context.device)) {
            self.nic.raise(context, event, Subject::Port);
        }
        for id in self.qps.select(|qp| kind == Outage::Fatal && affects(qp.device)) {
            self.qps[id].enter_error(&mut self.nic);
        }
    }
}
