//! A queue for the data path, which grows with its contents.
//!
//! `VecDeque::push_back` is a call that takes its value through the stack. Reading that back waits for every
//! earlier store, the one to the ring included, which costs a cache miss a message.

#[derive(Default)]
pub struct Fifo<T> {
    /// Empty, or a power of two long.
    slots: Box<[T]>,
    head: usize,
    tail: usize,
}

impl<T: Copy + Default> Fifo<T> {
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
        self.slots[self.slot(self.tail)] = value;
        self.tail += 1;
    }

    #[inline(always)]
    pub fn front(&self) -> Option<&T> {
        (!self.is_empty()).then(|| &self.slots[self.slot(self.head)])
    }

    pub fn back(&self) -> Option<&T> {
        (!self.is_empty()).then(|| &self.slots[self.slot(self.tail - 1)])
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<T> {
        self.front().copied().inspect(|_| self.head += 1)
    }

    /// Drops the front, which is there.
    #[inline(always)]
    pub fn skip(&mut self) {
        self.head += 1;
    }

    /// Pops for as long as `unwanted` holds, and gives how many that was.
    #[inline(always)]
    pub fn skip_while(&mut self, unwanted: impl Fn(&T) -> bool) -> usize {
        let count = (self.head..self.tail).take_while(|&at| unwanted(&self.slots[self.slot(at)])).count();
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

    #[cold]
    fn grow(&mut self) {
        let len = self.len();
        let mut slots: Vec<T> = std::iter::from_fn(|| self.pop()).collect();
        slots.resize((2 * len).max(4), T::default());
        *self = Self { slots: slots.into(), head: 0, tail: len };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_order_through_wrapping_growing_and_filtering() {
        let mut fifo = Fifo::default();
        for value in 0..100_u32 {
            fifo.push(value);
            if value % 3 == 2 {
                assert_eq!(fifo.pop(), Some(value / 3));
            }
        }
        fifo.retain(|value| value % 2 == 1);
        assert_eq!(fifo.back(), Some(&99));
        assert!(std::iter::from_fn(|| fifo.pop()).eq((33..100).step_by(2)));
    }
}
