//! A program's regions, and the local memory of posted work.

use std::ops::Range;
use std::sync::Arc;

use super::{Domain, DomainCore};
use crate::error::{Result, ensure};
use crate::memory::{Access, Key, RangeIndex, Registered, Remote, Span};
use crate::verbs::ThisProcess;
use biased_lock::Mutex;

/// Memory that the peers of a domain can reach within its rights, and that local reads and writes
/// use without a copy. Peers can change it at any time, so it is copied in and out, never borrowed.
pub struct Region {
    listed: ThisProcess<Listed>,
    span: Span,
    remote: Remote,
}

/// A region's place in its domain's table.
struct Listed {
    memory: Arc<Registered>,
    domain: Arc<DomainCore>,
}

impl Domain {
    /// Allocates a zeroed region.
    pub fn alloc(&self, len: usize, access: Access) -> Result<Region> {
        Region::new(self.core()?, len, access, |domain| Registered::allocate(&domain.pd, len, access))
    }

    /// Makes a region of existing memory. Read-only memory can have only [`Access::READ`].
    ///
    /// # Safety
    /// The memory stays mapped until the region and every [`Local`] cut from it are dropped, and
    /// nothing holds a reference into it while it may be written.
    pub unsafe fn register(&self, start: *const u8, len: usize, access: Access) -> Result<Region> {
        // SAFETY: the caller's promise.
        let span = unsafe { Span::from_raw(start.cast_mut(), len) };
        Region::new(self.core()?, span.len(), access, |domain| Registered::borrow(&domain.pd, span, access))
    }
}

impl Region {
    fn new(
        domain: &Arc<DomainCore>,
        len: usize,
        access: Access,
        register: impl FnOnce(&DomainCore) -> Result<Registered>,
    ) -> Result<Self> {
        let device = &domain.port.device;
        let limit = device.limits.max_mr_size.min(isize::MAX as u64);
        ensure!(len > 0, Invalid, "a region needs at least one byte");
        ensure!(
            len as u64 <= limit,
            NoMemory,
            "a region of {len} bytes is above the device's limit of {limit}"
        );
        device.require(device.has_atomics() || !access.contains(Access::ATOMIC), "atomics")?;
        let memory = Arc::new(register(domain)?);
        let span = memory.span;
        let remote = Remote::with_access(span.address() as u64, len as u64, memory.mr.rkey, access);
        domain.regions.0.lock().insert(key_of(&memory), memory.clone());
        Ok(Self { listed: ThisProcess::new(Listed { memory, domain: domain.clone() }), span, remote })
    }

    /// The name to give to peers.
    pub fn remote(&self) -> Remote {
        self.remote
    }

    /// Its first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        self.span.as_ptr()
    }

    /// Its length, which is never zero.
    pub fn size(&self) -> usize {
        self.span.len()
    }

    /// Copies out of the region.
    pub fn read_at(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        let from = self.part(offset, into.len())?;
        Span::of_mut(into).copy_from(from);
        Ok(())
    }

    /// Copies into the region.
    pub fn write_at(&mut self, offset: usize, from: &[u8]) -> Result<()> {
        ensure!(self.listed.get()?.memory.writable, Access, "the region is read-only");
        self.part(offset, from.len())?.copy_from(Span::of(from));
        Ok(())
    }

    /// A part of the region for posted work. It keeps the whole region registered while it lives.
    pub fn local(&self, range: Range<usize>) -> Result<Local> {
        let span = self.part(range.start, range.len())?;
        Ok(Local { span, owner: Owner::Region(self.listed.get()?.memory.clone()) })
    }

    /// The verbs handle, for what the library does not cover.
    pub fn raw_mr(&self) -> Result<*mut rdma_sys::ibv_mr> {
        let listed = self.listed.get()?;
        listed.domain.check_raw_calls()?;
        Ok(listed.memory.mr.as_raw())
    }

    fn part(&self, offset: usize, len: usize) -> Result<Span> {
        let size = self.listed.get()?.memory.span.len();
        ensure!(
            offset.checked_add(len).is_some_and(|end| end <= size),
            Invalid,
            "{len} bytes at offset {offset} pass the end of the {size}-byte region"
        );
        Ok(self.span.part(offset, len))
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.domain.regions.0.lock().remove(key_of(&self.memory));
    }
}

/// The open regions of a domain, by address. It is no cache: it holds what the program holds.
#[derive(Default)]
pub struct RegionTable(Mutex<RangeIndex<Arc<Registered>>>);

impl RegionTable {
    /// A region that holds all of `span`; for an empty one, none is looked for. One call's operations
    /// mostly share one, so `recent` has the last that the call found.
    #[inline(always)]
    pub fn find_near(
        &self,
        recent: &mut Option<Arc<Registered>>,
        span: Span,
        to_write: bool,
    ) -> Option<Arc<Registered>> {
        if !recent.as_deref().is_some_and(|memory| holds(memory, span, to_write)) {
            *recent = if span.len() == 0 { None } else { self.find(span, to_write) };
        }
        recent.clone()
    }

    /// Of several, one that owns the memory goes first, as that is the one whose end would free it.
    fn find(&self, span: Span, to_write: bool) -> Option<Arc<Registered>> {
        let index = self.0.lock();
        let candidates = index.candidates(span.address(), span.len());
        let holders = candidates.filter(|memory| holds(memory, span, to_write));
        holders.max_by_key(|memory| memory.owns_memory()).cloned()
    }
}

#[inline(always)]
fn holds(memory: &Registered, span: Span, to_write: bool) -> bool {
    memory.span.contains(span) && (memory.writable || !to_write)
}

fn key_of(memory: &Registered) -> Key {
    Key::new(memory.span.address(), memory.span.len(), memory.mr.lkey)
}

/// The local memory of posted work, which it keeps alive until the work completes.
#[derive(Clone)]
pub struct Local {
    pub(crate) span: Span,
    owner: Owner,
}

#[derive(Clone)]
enum Owner {
    Caller,
    Region(Arc<Registered>),
    Bytes(#[expect(dead_code, reason = "keeps the span alive")] Arc<[u8]>),
}

impl Local {
    /// Any memory.
    ///
    /// # Safety
    /// It stays valid, and is not otherwise written, until the work has completed or its
    /// connection is closed. As the destination of a read it is writable and not otherwise used.
    #[inline]
    pub unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        // SAFETY: the caller's promise.
        Self::borrowed(unsafe { Span::from_raw(start, len) })
    }

    #[inline]
    pub(crate) fn borrowed(span: Span) -> Self {
        Self { span, owner: Owner::Caller }
    }

    /// Keeps the region that the program's memory lies in alive too.
    pub(crate) fn keep(&mut self, region: Option<Arc<Registered>>) {
        if let (Owner::Caller, Some(region)) = (&self.owner, region) {
            self.owner = Owner::Region(region);
        }
    }

    #[inline(always)]
    pub(crate) fn is_writable(&self) -> bool {
        match &self.owner {
            Owner::Caller => true,
            Owner::Region(memory) => memory.writable,
            Owner::Bytes(_) => false,
        }
    }
}

/// Bytes to send or write.
impl From<Arc<[u8]>> for Local {
    fn from(bytes: Arc<[u8]>) -> Self {
        Self { span: Span::of(&bytes), owner: Owner::Bytes(bytes) }
    }
}
