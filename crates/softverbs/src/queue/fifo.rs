//! A queue for the data path, which grows with its contents.
//!
//! `VecDeque::push_back` is a call that takes its value through the stack. Reading that back waits for every
//! earlier store, the one to the ring included, which costs a cache miss a message.

use std::mem::MaybeUninit;

pub struct Fifo<T> {
    /// Empty, or a power of two long. Those at the positions from `head` to `tail` hold values.
    slots: Box<[MaybeUninit<T>]>,
    head: usize,
    tail: usize,
}

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self { slots: Box::default(), head: 0, tail: 0 }
    }
}

impl<T> Fifo<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.tail - self.head
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.head == self.tail
    }

    #[inline(always)]
    fn slot(&self, position: usize) -> usize {
        position & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn push(&mut self, value: T) {
        if self.len() == self.slots.len() {
            self.grow();
        }
        let slot = self.slot(self.tail);
        // SAFETY: there are slots now, so the mask keeps the index among them.
        unsafe { self.slots.get_unchecked_mut(slot) }.write(value);
        self.tail += 1;
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: these positions hold values, so there are slots, and the mask keeps the index among them.
        (self.head..self.tail)
            .map(|position| unsafe { self.slots.get_unchecked(self.slot(position)).assume_init_ref() })
    }

    #[inline(always)]
    pub fn front(&self) -> Option<&T> {
        self.iter().next()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        // SAFETY: the value is not read again, as `head` moves past it.
        let value = unsafe { std::ptr::read(self.front()?) };
        self.head += 1;
        Some(value)
    }

    /// Drops values from the front for as long as `unwanted` picks them, and gives their number.
    #[inline(always)]
    pub fn pop_while(&mut self, unwanted: impl Fn(&T) -> bool) -> usize
    where
        T: Copy,
    {
        let count = self.iter().take_while(|value| unwanted(value)).count();
        self.head += count;
        count
    }

    pub fn retain(&mut self, wanted: impl Fn(&T) -> bool) {
        for _ in 0..self.len() {
            if let Some(value) = self.pop().filter(&wanted) {
                self.push(value);
            }
        }
    }

    pub fn push_front(&mut self, value: T) {
        let mut rest = std::mem::take(self);
        std::iter::once(value).chain(std::iter::from_fn(|| rest.pop())).for_each(|value| self.push(value));
    }

    #[cold]
    fn grow(&mut self) {
        let mut old = std::mem::replace(
            self,
            Self { slots: Box::new_uninit_slice((2 * self.len()).max(4)), head: 0, tail: 0 },
        );
        std::iter::from_fn(|| old.pop()).for_each(|value| self.push(value));
    }
}

impl<T> Drop for Fifo<T> {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_order_through_wrapping_growing_and_filtering() {
        let mut fifo = Fifo::default();
        for value in 0..100_u32 {
            fifo.push(Box::new(value));
            if value % 3 == 2 {
                assert_eq!(fifo.pop(), Some(Box::new(value / 3)));
            }
        }
        fifo.retain(|value| **value % 2 == 1);
        fifo.push_front(Box::new(31));
        assert!(fifo.iter().map(|value| **value).eq((31..100).step_by(2)));
    }
}
