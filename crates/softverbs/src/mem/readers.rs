//! Tells deregistration when nobody can still be using a key that it has removed.
//!
//! A reader announces itself with plain stores to a line of its own, so lookups in different threads share
//! nothing that is written. Deregistration pays for that with a heavy fence.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::sync::{Mutex, wait_until};

#[derive(Default)]
#[repr(align(128))]
struct Presence {
    /// Odd while the reader is inside.
    steps: AtomicU32,
    listed: AtomicBool,
}

#[derive(Default)]
pub struct Readers {
    /// Those that have been inside since the last grace period. Idle queue pairs thus cost it nothing.
    recent: Mutex<Vec<Arc<Presence>>>,
    /// One grace period at a time, as each takes the list away.
    grace: Mutex<()>,
}

impl Readers {
    /// Returns once every reader that is inside now has left. The caller must not be inside.
    pub fn wait_for_all(&self) {
        let _grace = self.grace.lock();
        let recent = {
            let mut recent = self.recent.lock();
            recent.iter().for_each(|reader| reader.listed.store(false, Relaxed));
            std::mem::take(&mut *recent)
        };
        if !recent.is_empty() {
            biased_lock::heavy_fence();
        }
        for reader in recent {
            let seen = reader.steps.load(Acquire);
            wait_until(|| seen % 2 == 0 || reader.steps.load(Acquire) != seen);
        }
    }

    #[cold]
    fn list(&self, reader: &Arc<Presence>) {
        let mut recent = self.recent.lock();
        // Forgets the readers that are gone, seldom enough to cost a constant for each.
        if recent.len() == recent.capacity() {
            recent.retain(|reader| Arc::strong_count(reader) > 1);
            let len = recent.len();
            recent.reserve(len);
        }
        reader.listed.store(true, Relaxed);
        recent.push(reader.clone());
    }
}

/// One half of a queue pair, as a user of keys.
#[derive(Default)]
pub struct KeyReader(Arc<Presence>);

impl KeyReader {
    #[inline(always)]
    pub fn read(&mut self) -> Reading<'_> {
        Reading { presence: &self.0, is_inside: false.into() }
    }
}

/// From its first [`Self::enter`] until it is dropped, no deregistration returns.
pub struct Reading<'a> {
    presence: &'a Arc<Presence>,
    is_inside: Cell<bool>,
}

impl Reading<'_> {
    #[inline(always)]
    pub fn enter(&self, readers: &Readers) {
        if self.is_inside.replace(true) {
            return;
        }
        let Presence { steps, listed } = &**self.presence;
        steps.store(steps.load(Relaxed).wrapping_add(1), Relaxed);
        // Pairs with the heavy fence: either the key is seen to be gone, or this reader is seen inside.
        biased_lock::light_fence();
        if !listed.load(Relaxed) {
            readers.list(self.presence);
        }
    }
}

impl Drop for Reading<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_inside.get() {
            let steps = &self.presence.steps;
            steps.store(steps.load(Relaxed).wrapping_add(1), Release);
        }
    }
}
