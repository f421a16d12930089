//! What a connection can do, as decided at its setup. An operation is checked against that before it is
//! posted, because a device that refuses one ends the connection.

use std::sync::Arc;

use crate::conn::sq::SendQueue;
use crate::conn::work::Work;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::memory::{Access, DomainId, Remote, Span};
use crate::message::Sender;
use crate::qp::{Endpoint, Quirks};
use crate::verbs::{Operation, Target};

pub const WORD: usize = size_of::<u64>();
/// The largest read that comes through a cell.
pub const CELL: usize = 64;

pub struct Rules {
    pub peer_domain: DomainId,
    can_read: bool,
    /// Shorter writes go inline, and shorter reads through a cell, without a look for a region.
    small_write: usize,
    small_read: usize,
    /// The longest WQE on registered memory, and the longest through a bounce buffer.
    pub longest_direct: usize,
    pub longest_bounced: usize,
    pub quirks: Quirks,
    device: Arc<Device>,
}

impl Rules {
    pub fn new(endpoint: &Endpoint, sq: &SendQueue) -> Self {
        /// Where a probe is timed by our clock, only completions show that the transfer before it still moves.
        const SIGN_OF_LIFE: u32 = 1 << 20;
        let port = &endpoint.machine.port;
        let quirks = Quirks::of(port);
        Self {
            peer_domain: DomainId::default(),
            can_read: endpoint.machine.can_read(),
            small_write: sq.inline().min(256) + 1,
            small_read: if quirks.answers_reads_by_write { 0 } else { CELL + 1 },
            longest_direct: port.max_request.min(if sq.probes_by_read() { SIGN_OF_LIFE } else { u32::MAX })
                as usize,
            longest_bounced: endpoint.payload as usize,
            quirks,
            device: port.device.clone(),
        }
    }

    /// Whether it is one WQE, inline or through a cell, that takes no credit.
    #[inline(always)]
    pub fn is_small(&self, operation: Operation, len: usize) -> bool {
        match operation {
            Operation::Write(_) => len < self.small_write,
            Operation::Read(_) => len < self.small_read,
            Operation::FetchAdd(..) | Operation::CompareSwap { .. } => true,
            Operation::Send | Operation::WriteImmediate(..) => false,
        }
    }

    /// Gives the operation as verbs has it, and its local memory.
    #[inline(always)]
    pub fn check<'a>(&self, work: Work<'a>, sender: &Sender) -> Result<(Operation, Span<'a>)> {
        Ok(match work {
            Work::Send { data } => {
                sender.check_size(data.len())?;
                (Operation::Send, data)
            }
            Work::Read { into, from, offset } => {
                ensure!(into.is_writable(), Invalid, "the destination of a read is read-only");
                self.check_reads()?;
                (Operation::Read(self.target(from, offset, into.len(), Access::READ)?), into)
            }
            Work::Write { data, to, offset, immediate } => {
                let target = self.target(to, offset, data.len(), Access::WRITE)?;
                let Some(immediate) = immediate else { return Ok((Operation::Write(target), data)) };
                self.device.require(!self.quirks.lacks_immediates, "immediate data")?;
                (Operation::WriteImmediate(target, immediate), data)
            }
            Work::FetchAdd { at, offset, add } => {
                self.device.check_fetch_add()?;
                (Operation::FetchAdd(self.atomic_target(at, offset)?, add), Span::EMPTY)
            }
            Work::CompareSwap { at, offset, expected, desired } => (
                Operation::CompareSwap { target: self.atomic_target(at, offset)?, expected, desired },
                Span::EMPTY,
            ),
        })
    }

    #[inline(always)]
    fn target(&self, remote: &Remote, offset: u64, len: usize, right: Access) -> Result<Target> {
        let target = remote.target(offset, len, right)?;
        remote.check_domain(self.peer_domain).map(|()| target)
    }

    #[inline(always)]
    fn check_reads(&self) -> Result<()> {
        ensure!(
            self.can_read,
            NotSupported,
            "the peer serves no reads or atomics: it connected with no responder resources"
        );
        Ok(())
    }

    #[inline(always)]
    fn atomic_target(&self, at: &Remote, offset: u64) -> Result<Target> {
        self.device.require(self.device.has_atomics(), "atomics")?;
        self.check_reads()?;
        let target = self.target(at, offset, WORD, Access::ATOMIC)?;
        ensure!(
            target.address % WORD as u64 == 0,
            Invalid,
            "an atomic needs 8-byte alignment, and offset {offset} lacks it"
        );
        Ok(target)
    }
}
