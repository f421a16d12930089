//! How a poller hears of its cold members, and passes that on to its descriptor.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::descriptor::Descriptor;
use crate::error::{During, Result};
use crate::wait::Signal;

pub struct Wakeups {
    pub signal: Arc<Signal>,
    has_woken: AtomicBool,
    state: Mutex<State>,
    descriptor: OnceCell<Arc<Descriptor>>,
}

#[derive(Default)]
struct State {
    /// The members that have had news since the poller last looked.
    woken: FxHashSet<u64>,
    /// What the descriptor is set to.
    is_raised: bool,
    timer: Option<Instant>,
}

impl Wakeups {
    pub fn new() -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            signal: Signal::new()?,
            has_woken: false.into(),
            state: Mutex::default(),
            descriptor: OnceCell::new(),
        }))
    }

    pub fn wake(&self, member: u64) {
        let mut state = self.state.lock();
        state.woken.insert(member);
        self.has_woken.store(true, Ordering::SeqCst);
        self.raise(&mut state);
        drop(state);
        self.signal.notify();
    }

    /// Safe in a signal handler.
    pub fn interrupt(&self) {
        self.signal.interrupt();
        self.descriptor().inspect(|descriptor| descriptor.raise());
    }

    #[inline]
    pub fn has_woken(&self) -> bool {
        self.has_woken.load(Ordering::SeqCst)
    }

    pub fn take_woken(&self, mut take: impl FnMut(u64)) {
        let mut state = self.state.lock();
        self.has_woken.store(false, Ordering::SeqCst);
        // Draining costs by capacity, so a burst must not leave a large table behind.
        state.woken.drain().for_each(&mut take);
        state.woken.shrink_to(64);
    }

    /// The descriptor, if the program has asked for it.
    #[inline]
    pub fn descriptor(&self) -> Option<&Arc<Descriptor>> {
        self.descriptor.get()
    }

    /// Makes the descriptor if there is none, and raises it for the work that may be at hand.
    pub fn export(&self) -> Result<&Arc<Descriptor>> {
        let descriptor = self.descriptor.get_or_try_init(|| Descriptor::new(self.signal.hub));
        let descriptor = descriptor.during("creating the poller's descriptor")?;
        self.raise(&mut self.state.lock());
        Ok(descriptor)
    }

    /// Sets the descriptor to what a wait has left behind.
    pub fn publish(&self, has_work: bool, timed_out: bool, timer: Option<Instant>) -> Result<()> {
        let (Some(descriptor), mut state) = (self.descriptor(), self.state.lock()) else { return Ok(()) };
        if has_work || !state.woken.is_empty() {
            // After a timeout, an edge-triggered loop comes back only for a new edge.
            state.is_raised &= !timed_out;
            self.raise(&mut state);
            return Ok(());
        }
        if std::mem::take(&mut state.is_raised) {
            descriptor.lower();
        }
        if self.signal.is_interrupted() {
            descriptor.raise();
        }
        if std::mem::replace(&mut state.timer, timer) != timer {
            descriptor.raise_at(timer)?;
        }
        Ok(())
    }

    fn raise(&self, state: &mut State) {
        if let Some(descriptor) = self.descriptor()
            && !std::mem::replace(&mut state.is_raised, true)
        {
            descriptor.raise();
        }
    }
}
