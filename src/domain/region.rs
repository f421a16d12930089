//! A program's registered memory: regions, which peers can reach, and buffers, which they cannot.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::{fmt, slice};

use super::table::{Backing, Leases};
use super::{Domain, DomainCore};
use crate::error::{Result, ensure};
use crate::memory::{Access, Memory, Registered, Remote, Span};
use crate::verbs::ThisProcess;

/// Memory that the peers of a domain can reach within its rights, and that local reads and writes use
/// without a copy. Once it is dropped no peer reaches it, whatever posted work still does.
///
/// A peer may write it at any time, so it is no slice:
///
/// ```compile_fail,E0308
/// fn peek(region: &rdmakit::Region) -> &[u8] {
///     region
/// }
/// ```
///
/// In place it is [`words`](Self::words), or if no peer may write it, [`bytes_mut`](Self::bytes_mut).
pub struct Region {
    open: ThisProcess<Open>,
    remote: Remote,
}

struct Open {
    /// The registration that peers use, if they have any right.
    public: Option<Registered>,
    access: Access,
    leases: Arc<Leases>,
    id: u64,
    domain: Arc<DomainCore>,
}

impl Domain {
    /// Allocates a zeroed region.
    pub fn alloc(&self, len: usize, access: Access) -> Result<Region> {
        let domain = self.core()?;
        Region::new(domain, len, access, || Memory::allocate(&domain.pd, len))
    }

    /// Allocates a zeroed buffer.
    pub fn buffer(&self, len: usize) -> Result<Buffer> {
        self.alloc(len, Access::empty()).map(|region| Buffer(Box::new(region)))
    }

    /// Makes a region of existing memory. Read-only memory can have only [`Access::READ`].
    ///
    /// # Safety
    /// The memory stays mapped until the region and every [`Local`] cut from it are dropped. Nothing else
    /// holds a reference into it while it may be written, or uses it while it is borrowed from the region.
    pub unsafe fn register(&self, start: *const u8, len: usize, access: Access) -> Result<Region> {
        // SAFETY: the caller's promise. Registering finds out whether it is writable.
        let span = unsafe { Span::from_raw(start.cast_mut(), len, true) };
        // SAFETY: the caller's promise.
        Region::new(self.core()?, span.len(), access, || Ok(unsafe { Memory::borrow(span) }))
    }
}

impl Region {
    fn new(
        domain: &Arc<DomainCore>,
        len: usize,
        access: Access,
        memory: impl FnOnce() -> Result<Arc<Memory>>,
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
        let registered = Registered::new(&domain.pd, memory()?, access)?;
        let (address, lkey) = (registered.span().addresses().start as u64, registered.mr.lkey);
        let remote =
            Remote::with_access(address, len as u64, registered.mr.rkey, access).in_domain(domain.id);
        let (backing, public) = Backing::new(&domain.pd, registered, access);
        let leases = Leases::new(backing);
        let id = domain.regions.insert(&leases, lkey);
        Ok(Self {
            open: ThisProcess::new(Open { public, access, leases, id, domain: domain.clone() }),
            remote,
        })
    }

    /// The name to give to peers.
    pub fn remote(&self) -> Remote {
        self.remote
    }

    /// Its first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.remote.parts().0 as usize)
    }

    /// Its length, which is never zero.
    pub fn size(&self) -> usize {
        self.remote.parts().1 as usize
    }

    /// Copies out of the region.
    pub fn read_at(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.part(offset, into.len())?.copy_to(into);
        Ok(())
    }

    /// Copies into the region.
    pub fn write_at(&mut self, offset: usize, from: &[u8]) -> Result<()> {
        self.check_writable()?;
        Span::from(from).copy_to(self.part(offset, from.len())?);
        Ok(())
    }

    /// The region in place, as whole 64-bit words. It must be writable and aligned, as an allocated one is.
    /// A peer's atomics are not atomic against these, and its writes may land in any order.
    pub fn words(&self) -> Result<&[AtomicU64]> {
        self.check_writable()?;
        let start = self.as_ptr().cast::<AtomicU64>();
        ensure!(start.is_aligned(), Invalid, "the region is not aligned to 8 bytes");
        // SAFETY: mapped, writable and aligned while the region is borrowed. Atomics allow other writers.
        Ok(unsafe { slice::from_raw_parts(start, self.size() / size_of::<u64>()) })
    }

    /// The region in place, if nothing else can write it: peers may at most read it, and it has no [`Local`].
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        self.check_writable()?;
        let open = self.open.get()?;
        ensure!(Access::READ.contains(open.access), Access, "peers may write the region; use its words");
        ensure!(
            !open.leases.has_other_holders(),
            Invalid,
            "a Local of the region exists, or is still posted"
        );
        // SAFETY: mapped and writable. Nothing else writes it, and the borrow keeps a `Local` from being cut.
        Ok(unsafe { slice::from_raw_parts_mut(self.as_ptr(), self.size()) })
    }

    /// A part of the region for posted work. It keeps the memory, though not peers' access, while it lives.
    pub fn local(&self, range: Range<usize>) -> Result<Local> {
        let (span, backing) = (self.part(range.start, range.len())?, self.backing()?.clone());
        // SAFETY: the backing keeps the memory, and keeps `bytes_mut` from lending it.
        Ok(Local { span: unsafe { span.detach() }, owner: Owner::Region(backing) })
    }

    /// The verbs handle, for what the library does not cover.
    pub fn raw_mr(&self) -> Result<*mut rdma_sys::ibv_mr> {
        let Open { public, leases, domain, .. } = self.open.get()?;
        domain.check_raw_calls()?;
        let registered = public.as_ref().or_else(|| leases.backing.registered_in(&domain.pd));
        Ok(registered.expect("a region has one of its two registrations from the start").mr.as_raw())
    }

    fn backing(&self) -> Result<&Arc<Backing>> {
        Ok(&self.open.get()?.leases.backing)
    }

    fn check_writable(&self) -> Result<()> {
        ensure!(self.backing()?.span().is_writable(), Access, "the region is read-only");
        Ok(())
    }

    fn part(&self, offset: usize, len: usize) -> Result<Span<'_>> {
        let size = self.size();
        ensure!(
            offset.checked_add(len).is_some_and(|end| end <= size),
            Invalid,
            "{len} bytes at offset {offset} pass the end of the {size}-byte region"
        );
        Ok(self.backing()?.span().part(offset, len))
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.domain.regions.remove(&self.leases.backing, self.id);
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Region").field("start", &self.as_ptr()).field("size", &self.size()).finish()
    }
}

/// Registered bytes that no peer can reach, and so an ordinary slice. Reads and writes do not copy them.
///
/// Posted work takes the buffer, and gives it back in [`Outcome::Returned`](crate::Outcome::Returned).
/// So it cannot be touched while the device has it:
///
/// ```compile_fail,E0382
/// # use rdmakit::*;
/// fn read(conn: &Conn, buffer: Buffer, from: Remote) -> Result<u8> {
///     conn.post([(0, Op::Read { into: buffer.into(), from, offset: 0 })])?;
///     Ok(buffer[0])
/// }
/// ```
///
/// A forked child does not have the memory, and panics if it uses the bytes.
#[derive(Debug)]
pub struct Buffer(Box<Region>);

impl Buffer {
    /// Gives a part of the buffer to posted work. All of it comes back.
    pub fn into_local(self, range: Range<usize>) -> Result<Local> {
        // SAFETY: the buffer is kept beside the span, and nothing can borrow it there.
        let span = unsafe { self.0.part(range.start, range.len())?.detach() };
        Ok(Local { span, owner: Owner::Buffer(self) })
    }

    fn span(&self) -> Span<'_> {
        self.0.backing().expect("a buffer belongs to the process that made it").span()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: zeroed memory that has no remote right, and that posted work has only by owning the buffer.
        unsafe { slice::from_raw_parts(self.span().as_ptr(), self.0.size()) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`.
        unsafe { slice::from_raw_parts_mut(self.span().as_ptr(), self.0.size()) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Buffer {}

/// The local memory of one posted operation, which it keeps until the work completes: a [`Buffer`], a part
/// of a [`Region`], or shared bytes to send or write. It has one owner:
///
/// ```compile_fail,E0599
/// fn twice(local: rdmakit::Local) -> [rdmakit::Local; 2] {
///     [local.clone(), local]
/// }
/// ```
///
/// A borrow cannot become one, as the work outlives the call:
///
/// ```compile_fail,E0277
/// fn lend(bytes: &mut [u8]) -> rdmakit::Local {
///     bytes.into()
/// }
/// ```
pub struct Local {
    span: Span<'static>,
    owner: Owner,
}

enum Owner {
    Caller,
    Region(Arc<Backing>),
    Buffer(Buffer),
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
        Self { span: unsafe { Span::from_raw(start, len, true) }, owner: Owner::Caller }
    }

    /// The buffer that it was made of, if any.
    pub fn into_buffer(self) -> Option<Buffer> {
        if let Owner::Buffer(buffer) = self.owner { Some(buffer) } else { None }
    }

    #[inline(always)]
    pub(crate) fn span(&self) -> Span<'_> {
        self.span
    }

    /// The region that it was cut from. Other memory may lie in one too.
    #[inline(always)]
    pub(crate) fn backing(&self) -> Result<Option<&Backing>> {
        Ok(match &self.owner {
            Owner::Region(backing) => Some(backing),
            Owner::Buffer(buffer) => Some(buffer.0.backing()?),
            Owner::Caller | Owner::Bytes(_) => None,
        })
    }
}

/// Bytes to send or write.
impl From<Arc<[u8]>> for Local {
    fn from(bytes: Arc<[u8]>) -> Self {
        // SAFETY: the bytes are kept beside the span, which is read-only.
        Self { span: unsafe { Span::from(&*bytes).detach() }, owner: Owner::Bytes(bytes) }
    }
}

impl From<Buffer> for Local {
    fn from(buffer: Buffer) -> Self {
        let all = 0..buffer.len();
        buffer.into_local(all).expect("a buffer holds all of itself")
    }
}

impl fmt::Debug for Local {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Local").field("start", &self.span.as_ptr()).field("len", &self.span.len()).finish()
    }
}
