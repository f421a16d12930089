//! Memory keys: the checks that stand between a request and memory.

use rdma_sys::{ibv_access_flags, ibv_mr, ibv_mw, ibv_sge};

use super::owned::Owned;
use super::table::{Id, Table};
use crate::report::bit_names;
use crate::shm::Span;

/// `ibv_access_flags`, as plain numbers.
pub mod access {
    use super::ibv_access_flags as Flags;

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

pub fn access_names(rights: u32) -> String {
    bit_names(
        rights,
        "IBV_ACCESS_",
        &["LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC", "MW_BIND"],
    )
}

/// A region or a window. Its key is its number in the table, followed by eight bits that change.
pub struct Key {
    pub key: u32,
    pub pd: Id,
    pub access: u32,
    /// The address by which requests name the first byte, which is at `start`.
    pub iova: u64,
    pub len: u64,
    pub start: *mut u8,
    pub kind: Kind,
}

pub enum Kind {
    Region {
        raw: Owned<ibv_mr>,
        windows: u32,
        lent: bool,
    },
    /// `qp` is the queue pair that a window of type 2 was bound through.
    Window {
        raw: Owned<ibv_mw>,
        region: Option<Id>,
        qp: Option<Id>,
    },
}

/// Who asks for memory: a queue of this process, or a peer through one of its queue pairs.
#[derive(Clone, Copy)]
pub struct Asker {
    pub pd: Id,
    pub rights: u32,
    pub through: Option<Id>,
}

impl Asker {
    #[inline(always)]
    pub fn local(pd: Id, rights: u32) -> Self {
        Self { pd, rights, through: None }
    }
}

/// Why an access is refused.
pub type Denied = Box<str>;

/// Where `addr..addr + len` starts within `iova..iova + size`, if it lies there.
#[inline(always)]
pub fn offset_within(iova: u64, size: u64, addr: u64, len: u64) -> Option<u64> {
    let offset = addr.checked_sub(iova)?;
    (offset <= size.checked_sub(len)?).then_some(offset)
}

impl Key {
    #[inline(always)]
    pub fn span(&self, addr: u64, len: u64) -> Option<Span<'_>> {
        let offset = offset_within(self.iova, self.len, addr, len)?;
        // SAFETY: the range lies in a region, which the program keeps mapped while it is registered.
        Some(unsafe { Span::new(self.start.wrapping_add(offset as usize), len as usize) })
    }

    #[inline(always)]
    fn serves(&self, asker: Asker) -> bool {
        match self.kind {
            Kind::Region { .. } => true,
            Kind::Window { region, qp, .. } => {
                region.is_some() && asker.through.is_some() && (qp.is_none() || qp == asker.through)
            }
        }
    }
}

impl Table<Key> {
    #[inline(always)]
    pub fn by_key(&self, key: u32) -> Option<&Key> {
        self.get(key >> 8).filter(|entry| entry.key == key)
    }

    /// The memory that a key gives to an asker. An empty range needs no key.
    #[inline(always)]
    pub fn reach(&self, asker: Asker, key: u32, addr: u64, len: u64) -> Result<Span<'_>, Denied> {
        match self.find_span(asker, key, addr, len) {
            Some(span) => Ok(span),
            None if len == 0 => Ok(Span::EMPTY),
            None => Err(self.why_denied(asker, key, addr, len).into()),
        }
    }

    #[inline(always)]
    pub fn find_span(&self, asker: Asker, key: u32, addr: u64, len: u64) -> Option<Span<'_>> {
        self.open_to(asker, key)?.span(addr, len)
    }

    #[inline(always)]
    pub fn open_to(&self, asker: Asker, key: u32) -> Option<&Key> {
        let entry = self.by_key(key)?;
        (entry.pd == asker.pd && entry.access & asker.rights == asker.rights && entry.serves(asker))
            .then_some(entry)
    }

    #[cold]
    fn why_denied(&self, asker: Asker, key: u32, addr: u64, len: u64) -> String {
        let name = format!("{} {key:#x}", if asker.through.is_some() { "rkey" } else { "lkey" });
        let Some(entry) = self.by_key(key) else {
            return format!("{name} names no region: never registered, or deregistered");
        };
        if entry.pd != asker.pd {
            return format!("{name} belongs to another protection domain than the queue");
        }
        if !entry.serves(asker) {
            return format!("{name} is a window that is not bound, or not for this use");
        }
        if entry.access & asker.rights != asker.rights {
            return format!("{name} lacks {}", access_names(asker.rights & !entry.access));
        }
        let region = format!("the region of {name} ({} bytes at {:#x})", entry.len, entry.iova);
        if addr < entry.iova {
            return format!("{len} bytes at {addr:#x} start {} bytes before {region}", entry.iova - addr);
        }
        let excess = u128::from(addr - entry.iova) + u128::from(len) - u128::from(entry.len);
        format!("{len} bytes at {addr:#x} reach {excess} bytes past the end of {region}")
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
    pub fn scatter(
        &self,
        asker: Asker,
        list: &[ibv_sge],
        offset: usize,
        bytes: Span<'_>,
    ) -> Result<(), Denied> {
        for_each_piece(
            list,
            offset,
            bytes,
            #[inline(always)]
            |lkey, addr, piece| {
                self.reach(asker, lkey, addr, piece.len() as u64).map(|memory| memory.copy_from(piece))
            },
        )
    }
}

#[inline(always)]
pub fn total_len(list: &[ibv_sge]) -> u64 {
    match list {
        [only] => only.length.into(),
        [first, second] => u64::from(first.length) + u64::from(second.length),
        // Out of line, because the compiler makes a long vector loop of it.
        _ => total_len_of_many(list),
    }
}

#[inline(never)]
fn total_len_of_many(list: &[ibv_sge]) -> u64 {
    list.iter().map(|sge| u64::from(sge.length)).sum()
}

/// Lays `bytes` along a list from its byte `offset` on, and calls `visit` with the key and the address that
/// each piece of them meets.
#[inline(always)]
pub fn for_each_piece<'a>(
    list: &[ibv_sge],
    mut offset: usize,
    mut bytes: Span<'a>,
    mut visit: impl FnMut(u32, u64, Span<'a>) -> Result<(), Denied>,
) -> Result<(), Denied> {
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
