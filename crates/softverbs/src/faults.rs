//! Counts calls and requests towards the faults that are to be injected.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::error::{Result, ensure};
use crate::settings::{Fault, When};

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
    list: Vec<(Fault, AtomicU64)>,
    requests: AtomicU64,
}

impl Faults {
    pub fn new(list: Vec<Fault>) -> Self {
        Self { list: list.into_iter().map(|fault| (fault, 0.into())).collect(), requests: 0.into() }
    }

    pub fn any(&self) -> bool {
        !self.list.is_empty()
    }

    /// The faults, in the order of the settings.
    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.list.iter().map(|(fault, _)| fault)
    }

    pub fn delay(&self) -> Option<Duration> {
        self.iter().find_map(|fault| if let Fault::Delay(delay) = fault { Some(*delay) } else { None })
    }

    /// The outages that begin after this many requests.
    pub fn outages_after(&self, requests: u64) -> impl Iterator<Item = &Fault> {
        self.iter().filter(
            move |fault| matches!(fault, Fault::Outage { when, .. } if *when == When::Requests(requests)),
        )
    }

    /// Counts a send request that is about to be posted, and gives the number of those before it.
    pub fn count_request(&self) -> u64 {
        self.requests.fetch_add(1, Relaxed)
    }

    /// Whether the request that was counted last is to fail.
    pub fn dooms_request(&self) -> bool {
        self.iter().any(|fault| *fault == Fault::Request(self.requests.load(Relaxed)))
    }

    /// Counts a call, and fails it if its turn has come.
    #[inline(always)]
    pub fn count_call(&self, function: &str) -> Result {
        if self.any() { self.count_against_each(function) } else { Ok(()) }
    }

    #[cold]
    fn count_against_each(&self, function: &str) -> Result {
        let mut fails = false;
        for (fault, count) in &self.list {
            let Fault::Call { name, nth } = fault else { continue };
            let sets_up = || SETUP_WORDS.iter().any(|word| function.contains(word));
            if name.as_ref().map_or_else(sets_up, |name| name == function) {
                fails |= count.fetch_add(1, Relaxed) + 1 == *nth;
            }
        }
        ensure!(!fails, ENOMEM, "an injected fault");
        Ok(())
    }
}
