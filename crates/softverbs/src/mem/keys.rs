//! Memory keys: the checks that stand between a request and memory.
//!
//! The data path finds a region in a table that it only reads. Windows, and the reasons for a refusal, are
//! looked up under the lock that changes take.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use rdma_sys::ibv_sge;
use rustc_hash::FxHashMap;

use super::guarded::{Denied, Memory, cannot_fault};
use super::readers::{KeyReader, Readers, Reading};
use super::span::Span;
use crate::error::{Result, ensure};
use crate::numbers::{MAX_KEYS, random};
use crate::report::bit_names;
use crate::sync::{Mutex, Padded};

/// `ibv_access_flags`, as plain numbers.
pub mod access {
    use rdma_sys::ibv_access_flags as Flags;

    /// Local reads need no right.
    pub const LOCAL_READ: u32 = 0;
    pub const LOCAL_WRITE: u32 = Flags::IBV_ACCESS_LOCAL_WRITE.0;
    pub const REMOTE_WRITE: u32 = Flags::IBV_ACCESS_REMOTE_WRITE.0;
    pub const REMOTE_READ: u32 = Flags::IBV_ACCESS_REMOTE_READ.0;
    pub const REMOTE_ATOMIC: u32 = Flags::IBV_ACCESS_REMOTE_ATOMIC.0;
    pub const MW_BIND: u32 = Flags::IBV_ACCESS_MW_BIND.0;
    pub const ZERO_BASED: u32 = Flags::IBV_ACCESS_ZERO_BASED.0;
    pub const ON_DEMAND: u32 = Flags::IBV_ACCESS_ON_DEMAND.0;
    pub const REMOTE: u32 = REMOTE_WRITE | REMOTE_READ | REMOTE_ATOMIC;
}

/// Among a region's rights: its memory is known not to fault.
const SOLID: u32 = 1 << 31;
/// Finding that out costs as much as having the kernel copy this many bytes, counting each copy as a page more.
const WORTH_FINDING_OUT: u64 = 128 << 10;

pub fn access_names(rights: u32) -> String {
    bit_names(
        rights,
        "IBV_ACCESS_",
        &["LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC", "MW_BIND"],
    )
}

/// What a key grants: `len` bytes at `start`, which requests know as `iova`.
#[derive(Clone, Copy, Default)]
pub struct Grant {
    pub key: u32,
    pub pd: u32,
    pub access: u32,
    pub iova: u64,
    pub len: u64,
    pub start: usize,
}

impl Grant {
    /// Where a range starts within the grant, if it lies there.
    #[inline(always)]
    pub fn offset_of(&self, addr: u64, len: u64) -> Option<usize> {
        let offset = addr.checked_sub(self.iova)?;
        (offset <= self.len.checked_sub(len)?).then_some(offset as usize)
    }

    fn check(&self, asker: Asker, addr: u64, len: u64) -> Result<usize, String> {
        let name = || asker.name_of(self.key);
        if self.pd != asker.pd {
            return Err(format!("{} belongs to another protection domain than the queue", name()));
        }
        if self.access & asker.rights != asker.rights {
            return Err(format!("{} lacks {}", name(), access_names(asker.rights & !self.access)));
        }
        self.offset_of(addr, len).ok_or_else(|| {
            let region = format!("the region of {} ({} bytes at {:#x})", name(), self.len, self.iova);
            if addr < self.iova {
                return format!("{len} bytes at {addr:#x} start {} bytes before {region}", self.iova - addr);
            }
            let excess = u128::from(addr - self.iova) + u128::from(len) - u128::from(self.len);
            format!("{len} bytes at {addr:#x} reach {excess} bytes past the end of {region}")
        })
    }
}

/// Who asks for memory: a queue of this process, or a peer `through` the queue pair with that number.
#[derive(Clone, Copy)]
pub struct Asker {
    pub pd: u32,
    pub rights: u32,
    pub through: Option<u32>,
}

impl Asker {
    #[inline(always)]
    pub fn local(pd: u32, rights: u32) -> Self {
        Self { pd, rights, through: None }
    }

    fn name_of(self, key: u32) -> String {
        format!("{} {key:#x}", if self.through.is_some() { "rkey" } else { "lkey" })
    }
}

/// A region as the data path finds it. Its memory must outlive every reader that may have found it.
pub struct Region {
    grant: Grant,
    /// The grant's, and [`SOLID`].
    rights: AtomicU32,
    copied_by_kernel: AtomicU64,
}

impl Region {
    fn may_fault(&self, len: u64) -> bool {
        if self.rights.load(Relaxed) & SOLID == 0 {
            let before = self.copied_by_kernel.fetch_add(len + 4096, Relaxed);
            let is_time = before < WORTH_FINDING_OUT && before + len + 4096 >= WORTH_FINDING_OUT;
            if is_time && cannot_fault(self.grant.start, self.grant.len as usize) {
                self.rights.fetch_or(SOLID, Relaxed);
            }
        }
        self.rights.load(Relaxed) & SOLID == 0
    }
}

struct Window {
    grant: Grant,
    is_type_2: bool,
    /// The region that it is bound to, and for type 2 the queue pair that it was bound through.
    binding: Option<(Arc<Region>, Option<u32>)>,
}

/// A request to bind a window.
pub struct Bind {
    /// The window's key as it was, and as it is to be.
    pub window: u32,
    pub new_key: u32,
    pub region: u32,
    pub addr: u64,
    pub len: u64,
    pub access: u32,
}

/// Regions and windows are filed by a key's upper 24 bits, since a bind changes the rest.
struct Ledger {
    regions: FxHashMap<u32, Arc<Region>>,
    windows: FxHashMap<u32, Window>,
    /// The last is current. A reader may still be looking at the others.
    tables: Vec<Box<[AtomicPtr<Region>]>>,
    secret: u64,
    issued: u32,
}

impl Ledger {
    fn slot(&self, key: u32) -> &AtomicPtr<Region> {
        let table = self.tables.last().expect("there is always a table");
        &table[(key >> 8) as usize % table.len()]
    }

    /// A count, shuffled by a Feistel network: no key can be guessed, and none returns before 2^32 others.
    fn next_key(&mut self) -> Result<u32> {
        let count = self.regions.len() + self.windows.len();
        ensure!(
            count < MAX_KEYS as usize - 1,
            ENOMEM,
            "the process has {count} memory keys, which is the limit"
        );
        loop {
            self.issued = self.issued.wrapping_add(1);
            let mix = |half: u32, round: u32| {
                BuildHasherDefault::<DefaultHasher>::new()
                    .hash_one(self.secret ^ u64::from(round << 16 | half)) as u32
            };
            let key = (0..4)
                .fold(self.issued, |key, round| key << 16 | (key >> 16 ^ mix(key & 0xffff, round)) & 0xffff);
            if key >> 8 != 0
                && self.slot(key).load(Relaxed).is_null()
                && !self.windows.contains_key(&(key >> 8))
            {
                return Ok(key);
            }
        }
    }
}

pub struct Keys {
    /// The current table of the ledger, and its length less one.
    table: Padded<(AtomicPtr<AtomicPtr<Region>>, AtomicU32)>,
    readers: Readers,
    ledger: Mutex<Ledger>,
}

impl Keys {
    pub fn new() -> Self {
        let ledger = Ledger {
            regions: FxHashMap::default(),
            windows: FxHashMap::default(),
            tables: Vec::new(),
            secret: random(),
            issued: 0,
        };
        let keys = Self { table: Padded::default(), readers: Readers::default(), ledger: Mutex::new(ledger) };
        keys.grow(&mut keys.ledger.lock(), 64);
        keys
    }

    /// Keys that had a slot to themselves still have one in a table of twice the length.
    fn grow(&self, ledger: &mut Ledger, len: usize) {
        ledger.tables.push((0..len).map(|_| AtomicPtr::default()).collect());
        for region in ledger.regions.values() {
            ledger.slot(region.grant.key).store(Arc::as_ptr(region).cast_mut(), Relaxed);
        }
        self.table.0.0.store(ledger.tables[ledger.tables.len() - 1].as_ptr().cast_mut(), Release);
        self.table.0.1.store(len as u32 - 1, Release);
    }

    /// The length of a table in which no two regions' keys share the slot `(key >> 8) % len`.
    pub fn table_len(&self) -> usize {
        self.table.0.1.load(Relaxed) as usize + 1
    }

    /// Adds a region, with a new key unless the grant has that of one which was just removed.
    ///
    /// # Safety
    /// Until the region is removed, its memory is for the device to use. If `solid`, it cannot fault.
    pub unsafe fn add_region(&self, mut grant: Grant, solid: bool) -> Result<Grant> {
        let mut ledger = self.ledger.lock();
        if 4 * ledger.regions.len() >= self.table_len() {
            self.grow(&mut ledger, 2 * self.table_len());
        }
        if grant.key == 0 {
            grant.key = ledger.next_key()?;
        }
        let rights = (grant.access & !SOLID | if solid { SOLID } else { 0 }).into();
        let region = Arc::new(Region { grant, rights, copied_by_kernel: 0.into() });
        ledger.slot(grant.key).store(Arc::as_ptr(&region).cast_mut(), Release);
        ledger.regions.insert(grant.key >> 8, region);
        Ok(grant)
    }

    /// Makes a region's key invalid. Its memory is in use until the result has been [`Self::release`]d.
    pub fn remove_region(&self, key: u32) -> Result<Removed> {
        let mut ledger = self.ledger.lock();
        let windows = Arc::strong_count(&ledger.regions[&(key >> 8)]) - 1;
        ensure!(windows == 0, EBUSY, "{windows} windows are still bound to the region");
        ledger.slot(key).store(std::ptr::null_mut(), Relaxed);
        Ok(Removed(std::mem::ManuallyDrop::new(ledger.regions.remove(&(key >> 8)))))
    }

    /// Waits until no thread of this process is using a region that was removed.
    pub fn release(&self, removed: Removed) {
        self.wait_for_readers();
        drop(std::mem::ManuallyDrop::into_inner(removed.0));
    }

    /// Waits for the accesses that have begun. The caller must hold no [`Lookup`].
    pub fn wait_for_readers(&self) {
        self.readers.wait_for_all();
    }

    pub fn add_window(&self, pd: u32, is_type_2: bool) -> Result<u32> {
        let mut ledger = self.ledger.lock();
        let key = ledger.next_key()?;
        ledger.windows.insert(
            key >> 8,
            Window { grant: Grant { key, pd, ..Grant::default() }, is_type_2, binding: None },
        );
        Ok(key)
    }

    pub fn remove_window(&self, key: u32) {
        self.ledger.lock().windows.remove(&(key >> 8));
    }

    /// Executes a bind that was posted to queue pair `qp` of domain `pd`.
    pub fn bind_window(&self, qp: u32, pd: u32, bind: &Bind) -> Result<(), Denied> {
        let Ledger { regions, windows, .. } = &mut *self.ledger.lock();
        let window = windows.get_mut(&(bind.window >> 8)).ok_or("the window does not exist")?;
        let (type_2, zero_based) = (window.is_type_2, bind.access & access::ZERO_BASED != 0);
        let mistakes = [
            (window.grant.pd != pd, "the window belongs to another protection domain than the QP"),
            (
                type_2 && window.binding.is_some(),
                "a window of type 2 must be invalidated before it is bound again",
            ),
            (type_2 && bind.len == 0, "a window of type 2 cannot be empty"),
            (!type_2 && zero_based, "a window of type 1 cannot be zero-based"),
        ];
        if let Some((_, why)) = mistakes.into_iter().find(|mistake| mistake.0) {
            return Err(why.into());
        }
        let (mut binding, mut start) = (None, 0);
        if bind.len > 0 {
            let region = regions.get(&(bind.region >> 8)).ok_or("the region does not exist")?;
            let writes = bind.access & (access::REMOTE_WRITE | access::REMOTE_ATOMIC) != 0;
            let asker = Asker::local(pd, access::MW_BIND | if writes { access::LOCAL_WRITE } else { 0 });
            start = region.grant.start + region.grant.check(asker, bind.addr, bind.len)?;
            binding = Some((region.clone(), type_2.then_some(qp)));
        }
        let (key, iova) = (bind.window & !0xff | bind.new_key & 0xff, if zero_based { 0 } else { bind.addr });
        window.grant = Grant { key, pd, access: bind.access & access::REMOTE, iova, len: bind.len, start };
        window.binding = binding;
        Ok(())
    }

    pub fn invalidate_window(&self, pd: u32, key: u32) -> Result<(), Denied> {
        let mut ledger = self.ledger.lock();
        let window = ledger.windows.get_mut(&(key >> 8));
        let window =
            window.filter(|window| window.is_type_2 && (window.grant.key, window.grant.pd) == (key, pd));
        let why =
            || format!("key {key:#x} is no window of type 2 in this domain, so it cannot be invalidated");
        window.ok_or_else(why)?.binding = None;
        Ok(())
    }

    #[inline(always)]
    pub fn lookup<'a>(&'a self, reader: &'a mut KeyReader) -> Lookup<'a> {
        Lookup { keys: self, reading: reader.read() }
    }

    /// The address of a range, and whether it may fault. The caller is inside, as a reader.
    #[cold]
    fn find_in_ledger(&self, asker: Asker, key: u32, addr: u64, len: u64) -> Result<(usize, bool), String> {
        let ledger = self.ledger.lock();
        let region = ledger.regions.get(&(key >> 8)).filter(|region| region.grant.key == key);
        let window = ledger.windows.get(&(key >> 8)).filter(|window| window.grant.key == key);
        let (grant, region) = match (region, window) {
            (Some(region), _) => (region.grant, Arc::as_ptr(region)),
            (_, Some(Window { grant, binding: Some((region, qp)), .. }))
                if asker.through.is_some() && (qp.is_none() || *qp == asker.through) =>
            {
                (*grant, Arc::as_ptr(region))
            }
            (_, Some(_)) => {
                return Err(format!(
                    "{} is a window that is not bound, or not for this use",
                    asker.name_of(key)
                ));
            }
            _ => {
                return Err(format!(
                    "{} names no region: never registered, or deregistered",
                    asker.name_of(key)
                ));
            }
        };
        drop(ledger);
        // SAFETY: a region is freed only after the readers that were inside when it was removed have left.
        Ok((grant.start + grant.check(asker, addr, len)?, unsafe { &*region }.may_fault(len)))
    }
}

/// A region whose key is no longer valid. Dropping this leaks it, which is safe.
#[must_use]
pub struct Removed(std::mem::ManuallyDrop<Option<Arc<Region>>>);

/// The right to turn keys into memory. Once it is used, deregistration waits for it, so it is held for one short copy.
pub struct Lookup<'a> {
    pub keys: &'a Keys,
    reading: Reading<'a>,
}

impl Lookup<'_> {
    /// The memory that a key gives to an asker. An empty range needs no key.
    #[inline(always)]
    pub fn reach(&self, asker: Asker, key: u32, addr: u64, len: u64) -> Result<Memory<'_>, Denied> {
        self.reading.enter(&self.keys.readers);
        let (table, mask) = &self.keys.table.0;
        let slot = (key >> 8 & mask.load(Acquire)) as usize;
        // SAFETY: a table is published before its mask and never freed, and this reader keeps the region alive.
        let region = unsafe { (*table.load(Acquire).add(slot)).load(Acquire).as_ref() };
        let needed = asker.rights | SOLID;
        let (start, may_fault) = if let Some(Region { grant, rights, .. }) = region
            && (grant.key, grant.pd, rights.load(Relaxed) & needed) == (key, asker.pd, needed)
            && let Some(offset) = grant.offset_of(addr, len)
        {
            (grant.start + offset, false)
        } else if len == 0 {
            return Ok(Memory::new(Span::EMPTY, false));
        } else {
            self.keys.find_in_ledger(asker, key, addr, len)?
        };
        // SAFETY: the range lies in a region, which `add_region` was promised and which this reader keeps.
        Ok(Memory::new(
            unsafe { Span::new(std::ptr::with_exposed_provenance_mut(start), len as usize) },
            may_fault,
        ))
    }

    /// Checks every entry of a list.
    #[inline(always)]
    pub fn check(&self, asker: Asker, list: &[ibv_sge]) -> Result<(), Denied> {
        for sge in list {
            self.reach(asker, sge.lkey, sge.addr, sge.length.into())?;
        }
        Ok(())
    }

    /// Copies `bytes` into a list, from its byte `offset` on. The list must be long enough.
    #[inline(always)]
    pub fn scatter(&self, pd: u32, list: &[ibv_sge], offset: usize, bytes: Span<'_>) -> Result<(), Denied> {
        for_each_piece(
            list,
            offset,
            bytes,
            #[inline(always)]
            |lkey, addr, piece| {
                self.reach(Asker::local(pd, access::LOCAL_WRITE), lkey, addr, piece.len() as u64)?
                    .copy_from(piece)
            },
        )
    }
}

#[inline(always)]
pub fn total_len(list: &[ibv_sge]) -> u64 {
    /// Out of line, because the compiler makes a long vector loop of it.
    #[inline(never)]
    fn sum(list: &[ibv_sge]) -> u64 {
        list.iter().map(|sge| u64::from(sge.length)).sum()
    }
    match list {
        [only] => only.length.into(),
        [first, second] => u64::from(first.length) + u64::from(second.length),
        _ => sum(list),
    }
}

/// Lays `bytes` along a list from its byte `offset` on, and calls `visit` with the key and the address that
/// each piece of them meets. The list must be long enough.
#[inline(always)]
pub fn for_each_piece<'a>(
    list: &[ibv_sge],
    mut offset: usize,
    mut bytes: Span<'a>,
    mut visit: impl FnMut(u32, u64, Span<'a>) -> Result<(), Denied>,
) -> Result<(), Denied> {
    if let [only] = list {
        return visit(only.lkey, only.addr.wrapping_add(offset as u64), bytes);
    }
    for sge in list {
        let skipped = offset.min(sge.length as usize);
        let len = (sge.length as usize - skipped).min(bytes.len());
        offset -= skipped;
        if len > 0 {
            visit(sge.lkey, sge.addr.wrapping_add(skipped as u64), bytes.part(0, len))?;
            bytes = bytes.part(len, bytes.len() - len);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn some_keys(count: usize) -> Vec<u32> {
        let keys = Keys::new();
        let cycle = |_| {
            // SAFETY: the region is empty.
            let key = unsafe { keys.add_region(Grant::default(), true) }.unwrap().key;
            keys.release(keys.remove_region(key).unwrap());
            key
        };
        (0..count).map(cycle).collect()
    }

    #[test]
    fn a_key_does_not_return_and_differs_between_processes() {
        let keys = some_keys(200_000);
        assert_eq!(keys.iter().collect::<HashSet<_>>().len(), keys.len());
        assert_ne!(keys[..4], some_keys(4));
    }
}
