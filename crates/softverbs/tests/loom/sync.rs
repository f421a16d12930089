//! loom's atomics, for code that finds its atomics in a mapped file.
//!
//! A word of the file holds no value here, but the number of a loom atomic, which it gets on first use.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering;

use loom::sync::atomic::fence;

type Word = Rc<loom::sync::atomic::AtomicU64>;

// loom runs all of a model's threads on the one that started it.
thread_local! {
    static WORDS: RefCell<Vec<Word>> = const { RefCell::new(Vec::new()) };
    static USED: Cell<u32> = const { Cell::new(0) };
}

/// Makes the atomics of one execution. That comes first, or loom would take their making for a race.
pub fn provide(count: usize) {
    WORDS.set((0..count).map(|_| Word::default()).collect());
    USED.set(0);
}

macro_rules! atomic {
    ($name:ident, $type:ty) => {
        #[repr(transparent)]
        pub struct $name(Cell<$type>);

        impl $name {
            fn word(&self) -> Word {
                if self.0.get() == 0 {
                    USED.set(USED.get() + 1);
                    self.0.set(USED.get().into());
                }
                WORDS.with_borrow(|words| words[self.0.get() as usize - 1].clone())
            }

            pub fn load(&self, order: Ordering) -> $type {
                self.word().load(order) as $type
            }

            pub fn store(&self, value: $type, order: Ordering) {
                self.word().store(value.into(), order);
            }
        }
    };
}

atomic!(AtomicU32, u32);
atomic!(AtomicU64, u64);

/// `membarrier` promises that the pair of fences acts as two full ones.
pub fn light_fence() {
    fence(Ordering::SeqCst);
}

pub use light_fence as fence_everyone;
