//! The open regions of a domain, by address. It is no cache: it holds what the program holds.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::memory::{Access, Memory, RangeIndex, Registered, Span};
use crate::verbs::Pd;

/// What posted work keeps of a region: the memory, and a registration that no peer can use.
///
/// Verbs ends a registration's local and remote keys together. So posted work, which may outlive the
/// region, never uses the one that peers know, and closing a region can end that at once.
pub struct Backing {
    /// A region without remote rights starts with this. Another gets it when posted work first needs it.
    private: OnceCell<Option<Registered>>,
    memory: Arc<Memory>,
    is_writable: bool,
    pd: Arc<Pd>,
}

impl Backing {
    /// Returns the registration too if peers can use it.
    pub(super) fn new(
        pd: &Arc<Pd>,
        registered: Registered,
        access: Access,
    ) -> (Arc<Self>, Option<Registered>) {
        let (memory, is_writable) = (registered.memory.clone(), registered.span().is_writable());
        let (private, public) = match access.is_empty() {
            true => (OnceCell::with_value(Some(registered)), None),
            false => (OnceCell::new(), Some(registered)),
        };
        (Arc::new(Self { private, memory, is_writable, pd: pd.clone() }), public)
    }

    #[inline]
    pub fn span(&self) -> Span<'_> {
        if self.is_writable { self.memory.span() } else { self.memory.span().read_only() }
    }

    /// The registration for posted work in `pd`. Without one, that work is copied.
    #[inline]
    pub fn registered_in(&self, pd: &Arc<Pd>) -> Option<&Registered> {
        let register = || {
            let registered = Registered::new(pd, self.memory.clone(), Access::empty());
            registered.ok().filter(|it| it.span().is_writable() || !self.is_writable)
        };
        Arc::ptr_eq(pd, &self.pd).then(|| self.private.get_or_init(register).as_ref())?
    }
}

/// One connection's hold on a region's [`Backing`]. Its count has a cache line to itself, so connections
/// that post from one region do not write to the same.
#[repr(align(128))]
pub struct Lease(pub Arc<Backing>);

/// The leases of an open region. Connections know them only weakly, so an idle one keeps no memory.
pub(super) struct Leases {
    pub backing: Arc<Backing>,
    granted: Mutex<Vec<Arc<Lease>>>,
}

impl Leases {
    pub fn new(backing: Arc<Backing>) -> Arc<Self> {
        Arc::new(Self { backing, granted: Mutex::default() })
    }

    fn grant(&self) -> Arc<Lease> {
        let lease = Arc::new(Lease(self.backing.clone()));
        keep(&mut self.granted.lock(), lease.clone());
        lease
    }

    /// Whether anything but the region and its leases holds the backing.
    pub fn has_other_holders(&self) -> bool {
        let granted = self.granted.lock();
        let has_others = Arc::strong_count(&self.backing) > 1 + granted.len();
        // As `Arc::get_mut` does: what the last of them did to the memory comes before what follows.
        std::sync::atomic::fence(Ordering::Acquire);
        has_others
    }
}

/// Adds to a list of what connections know weakly. Before it grows, it drops what they have forgotten.
fn keep<T>(list: &mut Vec<Arc<T>>, new: Arc<T>) {
    if list.len() == list.capacity() {
        list.retain_mut(|kept| Arc::get_mut(kept).is_none());
        list.reserve(list.len());
    }
    list.push(new);
}

#[derive(Clone)]
struct Listing {
    id: u64,
    lkey: u32,
    leases: Weak<Leases>,
}

/// By preference. One that owns its memory comes first, as that is the one whose end would free it.
#[derive(Clone, Default)]
struct Indexes([RangeIndex<Listing>; 3]);

const ALLOCATED: usize = 0;
const WRITABLE: usize = 1;
const READ_ONLY: usize = 2;

impl Indexes {
    fn of(&mut self, backing: &Backing) -> &mut RangeIndex<Listing> {
        let other = if backing.is_writable { WRITABLE } else { READ_ONLY };
        &mut self.0[if backing.memory.is_allocated() { ALLOCATED } else { other }]
    }

    #[inline]
    fn find(&self, span: Span<'_>, to_write: bool) -> Option<&Listing> {
        let indexes = if to_write { &self.0[..READ_ONLY] } else { &self.0 };
        indexes.iter().filter(|_| span.len() > 0).find_map(|index| index.holder(&span.addresses()))
    }
}

#[derive(Default)]
pub struct RegionTable(Mutex<Table>);

#[derive(Default)]
struct Table {
    indexes: Indexes,
    last_id: u64,
    /// One for each connection that has searched since the last change. Connections know them only weakly, so
    /// a change ends them all, and none is left to free an outdated index in the middle of a transfer.
    snapshots: Vec<Arc<Snapshot>>,
}

/// Its count has a cache line to itself.
#[repr(align(128))]
struct Snapshot(Indexes);

impl RegionTable {
    /// Returns the id by which it is removed.
    pub(super) fn insert(&self, leases: &Arc<Leases>, lkey: u32) -> u64 {
        let (mut table, backing) = (self.0.lock(), &leases.backing);
        table.snapshots.clear();
        table.last_id += 1;
        let listing = Listing { id: table.last_id, lkey, leases: Arc::downgrade(leases) };
        table.indexes.of(backing).insert(backing.span().addresses(), listing.id, listing);
        table.last_id
    }

    pub(super) fn remove(&self, backing: &Backing, id: u64) {
        let mut table = self.0.lock();
        table.snapshots.clear();
        table.indexes.of(backing).remove(backing.span().addresses().start, id);
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        let mut table = self.0.lock();
        let snapshot = Arc::new(Snapshot(table.indexes.clone()));
        keep(&mut table.snapshots, snapshot.clone());
        snapshot
    }
}

/// One connection's view of a [`RegionTable`]. Until a region opens or closes, a search writes nothing shared.
#[derive(Default)]
pub struct RegionView {
    snapshot: Weak<Snapshot>,
    leases: FxHashMap<u64, Weak<Lease>>,
}

impl RegionView {
    /// The key of a region that holds all of `span`, for a call during which the region stays open.
    #[inline]
    pub fn lkey(&mut self, table: &RegionTable, span: Span<'_>, to_write: bool) -> Option<u32> {
        self.snapshot(table).0.find(span, to_write).map(|listing| listing.lkey)
    }

    /// A hold on a region that holds all of `span`, for work that may outlive the region.
    #[inline]
    pub fn lease(&mut self, table: &RegionTable, span: Span<'_>, to_write: bool) -> Option<Arc<Lease>> {
        let snapshot = self.snapshot(table);
        let listing = snapshot.0.find(span, to_write)?;
        self.leases.get(&listing.id).and_then(Weak::upgrade).or_else(|| {
            let lease = listing.leases.upgrade()?.grant();
            self.leases.insert(listing.id, Arc::downgrade(&lease));
            Some(lease)
        })
    }

    /// Only this view upgrades its snapshot, and not across calls, so one that the table has dropped is gone.
    #[inline(always)]
    fn snapshot(&mut self, table: &RegionTable) -> Arc<Snapshot> {
        self.snapshot.upgrade().unwrap_or_else(|| self.renew(table))
    }

    #[cold]
    fn renew(&mut self, table: &RegionTable) -> Arc<Snapshot> {
        let snapshot = table.snapshot();
        *self = Self { snapshot: Arc::downgrade(&snapshot), ..Self::default() };
        snapshot
    }
}
