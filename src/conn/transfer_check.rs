//! Checks an operation before it is posted, because a device that refuses one ends the connection.

use super::session::Session;
use super::transfer::WORD;
use super::work::Op;
use crate::device::LinkLayer;
use crate::error::{Result, ensure};
use crate::memory::{Access, Remote, Span};
use crate::verbs::{Operation, Target};

impl Session {
    #[inline(always)]
    pub(super) fn check(&self, op: &Op) -> Result<(Operation, Span)> {
        Ok(match *op {
            Op::Send { ref data } => {
                self.check_size(data.span.len())?;
                (Operation::Send, data.span)
            }
            Op::Read { ref into, ref from, offset } => {
                ensure!(into.is_writable(), Invalid, "the destination of a read is read-only");
                self.check_reads()?;
                (Operation::Read(from.target(offset, into.span.len(), Access::READ)?), into.span)
            }
            Op::Write { ref data, ref to, offset, immediate } => {
                let target = to.target(offset, data.span.len(), Access::WRITE)?;
                self.endpoint
                    .machine
                    .port
                    .device
                    .require(immediate.is_none() || !self.is_iwarp(), "immediate data")?;
                (
                    immediate
                        .map_or(Operation::Write(target), |value| Operation::WriteImmediate(target, value)),
                    data.span,
                )
            }
            Op::FetchAdd { ref at, offset, add } => {
                self.endpoint.machine.port.device.check_fetch_add()?;
                (Operation::FetchAdd(self.atomic_target(at, offset)?, add), Span::EMPTY)
            }
            Op::CompareSwap { ref at, offset, expected, desired } => (
                Operation::CompareSwap { target: self.atomic_target(at, offset)?, expected, desired },
                Span::EMPTY,
            ),
        })
    }

    #[inline(always)]
    pub(super) fn serves_reads(&self) -> bool {
        self.endpoint.machine.path.as_ref().is_some_and(|path| path.reads_out > 0)
    }

    #[inline(always)]
    fn check_reads(&self) -> Result<()> {
        ensure!(
            self.serves_reads(),
            NotSupported,
            "the peer serves no reads or atomics: it connected with no responder resources"
        );
        Ok(())
    }

    #[inline(always)]
    fn atomic_target(&self, at: &Remote, offset: u64) -> Result<Target> {
        let device = &self.endpoint.machine.port.device;
        device.require(device.has_atomics(), "atomics")?;
        self.check_reads()?;
        let target = at.target(offset, WORD, Access::ATOMIC)?;
        ensure!(
            target.address % WORD as u64 == 0,
            Invalid,
            "an atomic needs 8-byte alignment, and offset {offset} lacks it"
        );
        Ok(target)
    }

    #[inline(always)]
    pub(super) fn is_iwarp(&self) -> bool {
        self.endpoint.machine.port.link == LinkLayer::Iwarp
    }
}
