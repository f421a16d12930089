//! Small operations, which are one WQE each: inline writes, and reads and atomics whose result lands in a cell.

use std::sync::Arc;

use super::rules::{CELL, WORD};
use crate::conn::sq::{Space, Wqes};
use crate::error::Result;
use crate::memory::{Registered, Span};
use crate::verbs::{Operation, Pd};

/// A cell for each slot of the send queue. A result is taken out before its slot is used again.
pub struct Cells {
    /// Registered at the first need, so that a connection that only sends pins none.
    memory: Option<Registered>,
    len: usize,
    pd: Arc<Pd>,
}

impl Cells {
    pub fn new(pd: &Arc<Pd>, send_depth: u32) -> Self {
        Self { memory: None, len: send_depth.next_power_of_two() as usize * CELL, pd: pd.clone() }
    }

    /// Makes sure that a small operation can be added, while a failure costs only its call.
    #[inline(always)]
    pub fn prepare(&mut self, operation: Operation) -> Result<()> {
        if operation.fetches() && self.memory.is_none() { self.register() } else { Ok(()) }
    }

    #[cold]
    fn register(&mut self) -> Result<()> {
        self.memory = Some(Registered::allocate(&self.pd, self.len)?);
        Ok(())
    }

    /// The part of a WQE's cell that its result takes, and the key.
    #[inline(always)]
    fn of(&self, wqe: u64, operation: Operation, local: Span<'_>) -> (Span<'_>, u32) {
        let memory = self.memory.as_ref().expect("the operation was prepared");
        let len = if operation.is_atomic() { WORD } else { local.len() };
        (memory.span().part((wqe as usize).wrapping_mul(CELL) & (self.len - 1), len), memory.mr.lkey)
    }

    /// Adds a small operation that the queue admits.
    #[inline(always)]
    pub fn push<'a>(&self, wqes: &mut Wqes<'_, 'a>, operation: Operation, local: Span<'a>) -> Result<()> {
        if operation.fetches() {
            let (cell, lkey) = self.of(wqes.sq().posted(), operation, local);
            // SAFETY: the cell is read only after the completion, and its registration ends before it is freed.
            unsafe { wqes.push_direct(operation, cell, lkey) }?;
        } else {
            wqes.push_copy(Space::Inline, operation, None, local)?;
        }
        wqes.signal();
        Ok(())
    }

    /// Finishes the small operation that has succeeded as WQE `wqe`. Gives an atomic's old number, or the length.
    #[inline(always)]
    pub fn take(&self, wqe: u64, operation: Operation, local: Span<'_>) -> u64 {
        if operation.is_atomic() {
            let mut old = [0; WORD];
            self.of(wqe, operation, local).0.copy_to(&mut old[..]);
            return u64::from_ne_bytes(old);
        }
        if operation.fetches() {
            self.of(wqe, operation, local).0.copy_to(local);
        }
        local.len() as u64
    }
}
