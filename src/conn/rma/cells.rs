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
    /// One less than their number, which is a power of two.
    last: usize,
    pd: Arc<Pd>,
}

impl Cells {
    pub fn new(pd: &Arc<Pd>, send_depth: u32) -> Self {
        Self { memory: None, last: send_depth.next_power_of_two() as usize - 1, pd: pd.clone() }
    }

    /// Makes sure that a small operation can be added, while a failure costs only its call.
    #[inline(always)]
    pub fn prepare(&mut self, operation: Operation) -> Result<()> {
        if operation.fetches() && self.memory.is_none() { self.register() } else { Ok(()) }
    }

    #[cold]
    fn register(&mut self) -> Result<()> {
        self.memory = Some(Registered::allocate(&self.pd, (self.last + 1) * CELL)?);
        Ok(())
    }

    /// The start of a WQE's cell, the length of its result, and the key.
    #[inline(always)]
    fn of(&self, wqe: u64, operation: Operation, local: Span<'_>) -> (*mut u8, usize, u32) {
        let memory = self.memory.as_ref().expect("the operation was prepared");
        let len = if operation.is_atomic() { WORD } else { local.len().min(CELL) };
        (memory.span().as_ptr().wrapping_add((wqe as usize & self.last) * CELL), len, memory.mr.lkey)
    }

    /// Adds a small operation that the queue admits.
    #[inline(always)]
    pub fn push<'a>(&self, wqes: &mut Wqes<'_, 'a>, operation: Operation, local: Span<'a>) -> Result<()> {
        if operation.fetches() {
            let (cell, len, lkey) = self.of(wqes.sq().posted(), operation, local);
            // SAFETY: within a cell, which is read only after the completion, and deregistered before it is freed.
            unsafe { wqes.push_direct(operation, Span::from_raw(cell, len, true), lkey) }?;
        } else {
            wqes.push_copy(Space::Inline, operation, None, local)?;
        }
        wqes.signal();
        Ok(())
    }

    /// Finishes the small operation that has succeeded as WQE `wqe`. Gives an atomic's old number, or the length.
    #[inline(always)]
    pub fn take(&self, wqe: u64, operation: Operation, local: Span<'_>) -> u64 {
        if operation.fetches() {
            let (cell, len, _) = self.of(wqe, operation, local);
            // SAFETY: within a cell, which the device has let go of.
            let result = unsafe { std::slice::from_raw_parts(cell, len) };
            match result.first_chunk() {
                Some(old) if operation.is_atomic() => return u64::from_ne_bytes(*old),
                _ => Span::from(result).copy_to(local),
            }
        }
        local.len() as u64
    }
}
