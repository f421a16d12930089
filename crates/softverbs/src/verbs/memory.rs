//! Memory regions and windows.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use rdma_sys::*;
use rustix::mm::Advice;

use super::keys::{Asker, Denied, Key, Kind, access};
use super::owned::Owned;
use super::table::Id;
use crate::engine::{Engine, Nic};
use crate::error::{Result, ensure, error};
use crate::report::explain;
use crate::shm::{self, board};

/// How long a peer that has stopped in the middle of a copy may hold up this process.
const PATIENCE: Duration = Duration::from_millis(500);
/// Flags that a device may ignore.
const OPTIONAL_ACCESS: u32 = 0x3ff0_0000 | ibv_access_flags::IBV_ACCESS_HUGETLB.0;

/// The whole pages that a range touches: their start and their length.
fn pages(start: *mut u8, len: u64) -> (*mut u8, u64) {
    let page = rustix::param::page_size();
    let lead = start.addr() % page;
    (start.wrapping_sub(lead), if len == 0 { 0 } else { (len + lead as u64).next_multiple_of(page as u64) })
}

/// Faults a range in, as pinning it would, which proves that it is mapped with the rights needed.
fn populate(start: *mut u8, len: u64, writable: bool) -> Result {
    let (first, len) = pages(start, len);
    let advice = if writable { Advice::LinuxPopulateWrite } else { Advice::LinuxPopulateRead };
    // SAFETY: this advice changes no byte, and fails on a range that is not mapped.
    let advise = |len| unsafe { rustix::mm::madvise(first.cast(), len, advice) };
    // Linux before 5.14 refuses the advice even for an empty range, and so cannot tell.
    let usable = advise(len as usize).is_ok() || advise(0).is_err();
    ensure!(
        usable,
        EFAULT,
        "the range at {start:?} is not all mapped{}",
        if writable { " writable" } else { "" }
    );
    Ok(())
}

fn check_access(rights: u32) -> Result {
    use access::*;
    ensure!(rights & ON_DEMAND == 0, EOPNOTSUPP, "this device has no on-demand paging");
    let unknown = rights & !(LOCAL_WRITE | REMOTE | MW_BIND | ZERO_BASED | OPTIONAL_ACCESS);
    ensure!(unknown == 0, EINVAL, "the access flags {unknown:#x} are unknown");
    let sound = rights & (REMOTE_WRITE | REMOTE_ATOMIC) == 0 || rights & LOCAL_WRITE != 0;
    ensure!(
        sound,
        EINVAL,
        "IBV_ACCESS_REMOTE_WRITE and IBV_ACCESS_REMOTE_ATOMIC need IBV_ACCESS_LOCAL_WRITE"
    );
    Ok(())
}

impl Nic {
    /// After something was withdrawn from the board: waits for the peers whose visit it `concerns`.
    pub fn see_visitors_out(&mut self, concerns: impl Fn(u64) -> bool) {
        if self.fabric.peers.is_empty() {
            return;
        }
        shm::fence_everyone();
        for link in self.fabric.peers.iter().map(|&id| &self.fabric.links[id]) {
            let mut deadline = None;
            while let visit = link.reader.visit().load(Acquire)
                && concerns(visit)
                && !link.has_hung_up()
            {
                if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + PATIENCE) {
                    explain!(
                        "a peer has stopped while it copies to or from this process: that memory is not reused"
                    );
                    self.keys.by_key(visit as u32).inspect(|key| self.fabric.heap.spoil(key.start.addr()));
                    break;
                }
                std::thread::yield_now();
            }
        }
    }

    fn next_key(&self) -> Result<u32> {
        let id = self.keys.next_id()?;
        Ok(id << 8 | self.keys.generation(id).wrapping_add(id.wrapping_mul(157)) & 0xff)
    }

    /// Checks a registration that takes the place of `replaced` locked bytes.
    fn check_region(&self, pd: Id, start: *mut u8, len: u64, rights: u32, replaced: u64) -> Result {
        check_access(rights)?;
        ensure!(
            len <= 1 << 47 && start.addr().checked_add(len as usize).is_some(),
            EINVAL,
            "{len} bytes are too many"
        );
        let limit = self.device_of(self.pds[pd].context).limits.locked_memory;
        let (needed, used) = (pages(start, len).1, self.locked - replaced);
        ensure!(
            used + needed <= limit,
            ENOMEM,
            "{needed} bytes on top of {used} exceed the locked-memory limit of {limit}"
        );
        if self.fabric.heap.locate(start.addr(), len as usize).is_none() {
            populate(start, len, rights & (access::LOCAL_WRITE | access::MW_BIND) != 0)?;
        }
        Ok(())
    }

    /// Counts a region's memory and its domain as used, and lends it to peers if it lies in the heap.
    fn activate_region(&mut self, id: Id) {
        let Key { key, pd, access, iova, len, start, ref mut kind } = self.keys[id];
        self.pds[pd].users += 1;
        self.locked += pages(start, len).1;
        let place = self.fabric.heap.locate(start.addr(), len as usize).filter(|_| self.fabric.shortcuts);
        if let Kind::Region { lent, .. } = kind {
            *lent = place.is_some();
        }
        if let Some(place) = place {
            self.fabric.heap.board().post_region(key, &board::Region { pd, access, iova, len, place });
        }
    }

    fn deactivate_region(&mut self, id: Id) {
        let Key { key, pd, len, start, .. } = self.keys[id];
        self.pds[pd].users -= 1;
        self.locked -= pages(start, len).1;
        if matches!(self.keys[id].kind, Kind::Region { lent: true, .. }) {
            self.fabric.heap.board().withdraw_region(key);
            self.see_visitors_out(|visit| visit as u32 == key);
        }
    }

    /// The number of a region that no window is bound to.
    fn unbound_region(&self, mr: *mut ibv_mr) -> Result<Id> {
        let id = self.keys.id(mr)?;
        let Kind::Region { windows, .. } = self.keys[id].kind else {
            return Err(error!(EINVAL, "that is a window"));
        };
        ensure!(windows == 0, EBUSY, "{windows} windows are still bound to the region");
        Ok(id)
    }

    pub fn remove_keys_of(&mut self, pd: Id) {
        for id in self.keys.select(|key| key.pd == pd) {
            if matches!(self.keys[id].kind, Kind::Region { .. }) {
                self.deactivate_region(id);
            }
            self.keys.remove(id);
        }
    }

    /// Points a window at a region, or at none.
    fn attach_window(&mut self, window: Id, to: Option<Id>, through: Option<Id>) {
        let Kind::Window { region, qp, .. } = &mut self.keys[window].kind else { return };
        *qp = through;
        for (region, change) in [(std::mem::replace(region, to), -1), (to, 1)] {
            if let Some(Kind::Region { windows, .. }) = region.map(|region| &mut self.keys[region].kind) {
                *windows = windows.wrapping_add_signed(change);
            }
        }
    }

    /// Executes a bind that was posted to queue pair `qp` of domain `pd`.
    pub fn bind_window(&mut self, qp: Id, pd: Id, bind: &bind_mw_t) -> Result<(), Denied> {
        let info = &bind.bind_info;
        let id = self.keys.id(bind.mw).map_err(|_| "the window does not exist")?;
        let Key { kind: Kind::Window { raw, region: bound, .. }, pd: window_pd, .. } = &self.keys[id] else {
            return Err("that is no window".into());
        };
        let type_2 = raw.type_ == ibv_mw_type::IBV_MW_TYPE_2;
        let zero_based = info.mw_access_flags & access::ZERO_BASED != 0;
        for (wrong, why) in [
            (*window_pd != pd, "the window belongs to another protection domain than the QP"),
            (type_2 && bound.is_some(), "a window of type 2 must be invalidated before it is bound again"),
            (type_2 && info.length == 0, "a window of type 2 cannot be empty"),
            (!type_2 && zero_based, "a window of type 1 cannot be zero-based"),
        ] {
            if wrong {
                return Err(why.into());
            }
        }
        let (mut region, mut start) = (None, std::ptr::null_mut());
        if info.length > 0 {
            let id = self.keys.id(info.mr).map_err(|_| "the region does not exist")?;
            let writes = info.mw_access_flags & (access::REMOTE_WRITE | access::REMOTE_ATOMIC) != 0;
            let asker = Asker::local(pd, access::MW_BIND | if writes { access::LOCAL_WRITE } else { 0 });
            (region, start) =
                (Some(id), self.keys.reach(asker, self.keys[id].key, info.addr, info.length)?.start());
        }
        self.attach_window(id, region, type_2.then_some(qp));
        let window = &mut self.keys[id];
        window.key = id << 8 | bind.rkey & 0xff;
        window.access = info.mw_access_flags & access::REMOTE;
        (window.iova, window.len, window.start) =
            (if zero_based { 0 } else { info.addr }, info.length, start);
        Ok(())
    }

    pub fn invalidate_window(&mut self, pd: Id, key: u32) -> Result<(), Denied> {
        match self.keys.by_key(key).filter(|entry| entry.pd == pd).map(|entry| &entry.kind) {
            Some(Kind::Window { raw, .. }) if raw.type_ == ibv_mw_type::IBV_MW_TYPE_2 => {
                self.attach_window(key >> 8, None, None);
                Ok(())
            }
            _ => Err(format!(
                "key {key:#x} is no window of type 2 in this domain, so it cannot be invalidated"
            )
            .into()),
        }
    }
}

impl Engine {
    pub fn reg_mr(
        &mut self,
        pd: *mut ibv_pd,
        addr: *mut c_void,
        len: usize,
        rights: c_int,
    ) -> Result<*mut ibv_mr> {
        self.reg_mr_iova(pd, addr, len, addr.addr() as u64, rights)
    }

    pub fn reg_mr_iova(
        &mut self,
        pd: *mut ibv_pd,
        addr: *mut c_void,
        len: usize,
        iova: u64,
        rights: c_int,
    ) -> Result<*mut ibv_mr> {
        self.reg_mr_iova2(pd, addr, len, iova, rights as u32)
    }

    pub fn reg_mr_iova2(
        &mut self,
        pd: *mut ibv_pd,
        addr: *mut c_void,
        length: usize,
        iova: u64,
        access: u32,
    ) -> Result<*mut ibv_mr> {
        let nic = &mut self.nic;
        let (pd_id, key, start, len) = (nic.pds.id(pd)?, nic.next_key()?, addr.cast(), length as u64);
        let in_step = (iova ^ addr.addr() as u64).is_multiple_of(rustix::param::page_size() as u64);
        ensure!(in_step, EINVAL, "addr {addr:?} and iova {iova:#x} differ in their offset within a page");
        nic.check_region(pd_id, start, len, access, 0)?;
        let context = nic.pds[pd_id].raw.context;
        let raw = Owned::new(ibv_mr { context, pd, addr, length, handle: key >> 8, lkey: key, rkey: key });
        let iova = if access & access::ZERO_BASED == 0 { iova } else { 0 };
        let handle = raw.as_ptr();
        let kind = Kind::Region { raw, windows: 0, lent: false };
        nic.keys.insert(handle, Key { key, pd: pd_id, access, iova, len, start, kind })?;
        nic.activate_region(key >> 8);
        Ok(handle)
    }

    pub fn rereg_mr(
        &mut self,
        mr: *mut ibv_mr,
        flags: c_int,
        pd: *mut ibv_pd,
        addr: *mut c_void,
        len: usize,
        rights: c_int,
    ) -> Result {
        type Flags = ibv_rereg_mr_flags;
        let nic = &mut self.nic;
        let id = nic.unbound_region(mr)?;
        ensure!(
            (1..=Flags::IBV_REREG_MR_FLAGS_SUPPORTED.0).contains(&(flags as u32)),
            EINVAL,
            "flags {flags:#x} are unknown"
        );
        let changes = |flag: Flags| flags as u32 & flag.0 != 0;
        let old = &nic.keys[id];
        let pd = if changes(Flags::IBV_REREG_MR_CHANGE_PD) { nic.pds.id(pd)? } else { old.pd };
        ensure!(
            nic.pds[pd].context == nic.pds[old.pd].context,
            EINVAL,
            "the new PD belongs to another context"
        );
        let rights = if changes(Flags::IBV_REREG_MR_CHANGE_ACCESS) { rights as u32 } else { old.access };
        let moves = changes(Flags::IBV_REREG_MR_CHANGE_TRANSLATION);
        let (start, len, iova) = if moves {
            (addr.cast(), len as u64, addr.addr() as u64)
        } else {
            (old.start, old.len, old.iova)
        };
        nic.check_region(pd, start, len, rights, pages(old.start, old.len).1)?;
        nic.deactivate_region(id);
        let key = &mut nic.keys[id];
        (key.pd, key.access, key.start, key.len, key.iova) = (pd, rights, start, len, iova);
        if let Kind::Region { raw, .. } = &mut key.kind {
            (raw.pd, raw.addr, raw.length) = (nic.pds[pd].raw.as_ptr(), start.cast(), len as usize);
        }
        nic.activate_region(id);
        Ok(())
    }

    pub fn dereg_mr(&mut self, mr: *mut ibv_mr) -> Result {
        // On a NIC, what has been sent by now would have landed by now.
        self.pump();
        let id = self.nic.unbound_region(mr)?;
        self.nic.deactivate_region(id);
        self.nic.keys.remove(id);
        Ok(())
    }

    pub fn alloc_mw(&mut self, pd: *mut ibv_pd, type_: ibv_mw_type::Type) -> Result<*mut ibv_mw> {
        let nic = &mut self.nic;
        let (pd_id, key) = (nic.pds.id(pd)?, nic.next_key()?);
        ensure!(
            matches!(type_, ibv_mw_type::IBV_MW_TYPE_1 | ibv_mw_type::IBV_MW_TYPE_2),
            EINVAL,
            "there is no window type {type_}"
        );
        let raw = Owned::new(ibv_mw {
            context: nic.pds[pd_id].raw.context,
            pd,
            rkey: key,
            handle: key >> 8,
            type_,
        });
        let handle = raw.as_ptr();
        let kind = Kind::Window { raw, region: None, qp: None };
        nic.pds[pd_id].users += 1;
        nic.keys.insert(
            handle,
            Key { key, pd: pd_id, access: 0, iova: 0, len: 0, start: std::ptr::null_mut(), kind },
        )
    }

    pub fn dealloc_mw(&mut self, mw: *mut ibv_mw) -> Result {
        let id = self.nic.keys.id(mw)?;
        self.nic.attach_window(id, None, None);
        let window = self.nic.keys.remove(id);
        self.nic.pds[window.pd].users -= 1;
        Ok(())
    }

    pub fn allocate(&mut self, len: usize) -> Result<*mut c_void> {
        Ok(self.nic.fabric.heap.allocate(len)?.cast())
    }

    pub fn free(&mut self, start: *mut c_void, _len: usize) -> Result {
        if start.is_null() { Ok(()) } else { self.nic.fabric.heap.free(start.addr()) }
    }
}
