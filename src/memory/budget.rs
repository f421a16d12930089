//! The process's limit on what its connections keep of unfinished messages.
//!
//! Each peer may send a large message that nobody is reading yet, so many could exhaust memory
//! together. Past the limit the largest holder pays, not the one that happened to cross it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::error::{Result, ensure};
use crate::verbs::PerProcess;
use crate::wait::Signal;

/// One connection's part of the limit, until it is dropped.
#[derive(Default)]
pub struct Claim {
    bytes: usize,
    holder: Option<Arc<Holder>>,
}

struct Holder {
    ledger: &'static Mutex<Ledger>,
    signal: Arc<Signal>,
    /// It is out of the ledger, and gives up its message once it is next advanced.
    is_evicted: AtomicBool,
}

#[derive(Default)]
struct Ledger {
    total: usize,
    holders: FxHashMap<usize, (usize, Arc<Holder>)>,
}

impl Claim {
    /// Notes that the connection keeps `bytes` now, and fails if it must give them up.
    /// `signal` is notified when another's call decides that.
    #[inline]
    pub fn hold(&mut self, bytes: usize, limit: usize, signal: &Arc<Signal>) -> Result<()> {
        if bytes == 0 && self.holder.is_none() { Ok(()) } else { self.update(bytes, limit, signal) }
    }

    #[cold]
    fn update(&mut self, bytes: usize, limit: usize, signal: &Arc<Signal>) -> Result<()> {
        static LEDGER: PerProcess<Mutex<Ledger>> = PerProcess::new();
        // The message that was claimed for has ended, and with it any eviction.
        if bytes < self.bytes {
            *self = Self::default();
        }
        if bytes == 0 {
            return Ok(());
        }
        let ledger = LEDGER.get_or_try_init(|| Ok(Mutex::default()))?;
        let holder = self.holder.get_or_insert_with(|| {
            Arc::new(Holder { ledger, signal: signal.clone(), is_evicted: false.into() })
        });
        if std::mem::replace(&mut self.bytes, bytes) != bytes {
            let evicted = ledger.lock().enter(holder, bytes, limit);
            evicted.iter().for_each(|holder| holder.signal.notify());
        }
        ensure!(
            !holder.is_evicted.load(SeqCst),
            NoMemory,
            "unfinished messages passed the {limit} bytes of options.gather_limit, and this peer's was \
             the largest, with {bytes}; raise that limit, or lower options.max_message"
        );
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(holder) = &self.holder {
            holder.ledger.lock().remove(holder);
        }
    }
}

impl Ledger {
    /// Returns the holders that this evicts, which may include `holder`.
    fn enter(&mut self, holder: &Arc<Holder>, bytes: usize, limit: usize) -> Vec<Arc<Holder>> {
        self.remove(holder);
        if !holder.is_evicted.load(SeqCst) {
            self.total += bytes;
            self.holders.insert(Arc::as_ptr(holder).addr(), (bytes, holder.clone()));
        }
        let mut evicted = Vec::new();
        while self.total > limit
            && let Some((_, largest)) = self.holders.values().max_by_key(|(bytes, _)| *bytes).cloned()
        {
            self.remove(&largest);
            largest.is_evicted.store(true, SeqCst);
            evicted.push(largest);
        }
        evicted
    }

    fn remove(&mut self, holder: &Arc<Holder>) {
        self.total -= self.holders.remove(&Arc::as_ptr(holder).addr()).map_or(0, |(bytes, _)| bytes);
    }
}
