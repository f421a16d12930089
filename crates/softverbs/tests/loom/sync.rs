//! loom's atomics, for code that finds its atomics in a mapped file.
//!
//! A word of the file holds no value here. Its address stands for a loom atomic, which it gets on first use.

#[path = "../../src/sync.rs"]
mod real;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::{self, SeqCst};

use loom::sync::atomic::fence;
pub use real::{Mutex, Padded, accept_fences, wait_until};

type Word = Rc<loom::sync::atomic::AtomicU64>;

// loom runs all of a model's threads on the one that started it.
thread_local! {
    static UNUSED: RefCell<Vec<Word>> = RefCell::default();
    static BY_ADDRESS: RefCell<HashMap<usize, Word>> = RefCell::default();
}

/// Makes the atomics of one execution. That comes first, or loom would take their making for a race.
pub fn provide(count: usize) {
    UNUSED.set((0..count).map(|_| Word::default()).collect());
    BY_ADDRESS.take();
}

/// loom takes a `SeqCst` access for a weaker one, but does model the fence.
fn access<W, T>(word: &W, order: Ordering, access: impl FnOnce(&Word) -> T) -> T {
    let fresh = || UNUSED.with_borrow_mut(Vec::pop).expect("the model provides enough words");
    let word = BY_ADDRESS
        .with_borrow_mut(|all| all.entry(std::ptr::from_ref(word).addr()).or_insert_with(fresh).clone());
    if order == SeqCst {
        fence(SeqCst);
    }
    access(&word)
}

macro_rules! atomic {
    ($name:ident, $type:ty, $($update:ident),*) => {
        #[derive(Default)]
        #[repr(transparent)]
        pub struct $name($type);

        impl $name {
            pub fn load(&self, order: Ordering) -> $type {
                access(self, order, |word| word.load(order)) as $type
            }

            pub fn store(&self, value: $type, order: Ordering) {
                access(self, order, |word| word.store(value.into(), order));
            }

            pub fn compare_exchange(&self, old: $type, new: $type, order: Ordering, failure: Ordering) -> Result<u64, u64> {
                access(self, order, |word| word.compare_exchange(old.into(), new.into(), order, failure))
            }

            $(pub fn $update(&self, value: $type, order: Ordering) -> $type {
                access(self, order, |word| word.$update(value.into(), order)) as $type
            })*
        }
    };
}

atomic!(AtomicU8, u8, swap);
atomic!(AtomicU32, u32, swap, fetch_min);
atomic!(AtomicU64, u64, swap, fetch_or);

/// `membarrier` promises that the pair of fences acts as two full ones.
pub fn light_fence() {
    fence(SeqCst);
}

pub use light_fence as fence_everyone;
