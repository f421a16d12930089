//! Objects of one kind, found by number or by the pointer that the program holds.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::error::{Error, Result, ensure, error};

/// A number is reused only after this many others have been given up, so that traffic for a destroyed
/// object seldom finds a new one in its place.
const QUARANTINE: usize = 256;

pub type Id = u32;

struct Slot<T> {
    object: Option<Box<T>>,
    address: usize,
    generation: u32,
}

pub struct Table<T> {
    what: &'static str,
    capacity: u32,
    /// Slot 0 stays empty.
    slots: Vec<Slot<T>>,
    free: VecDeque<Id>,
    by_address: FxHashMap<usize, Id>,
}

#[cold]
fn unknown(what: &str, address: usize) -> Error {
    error!(EINVAL, "{address:#x} is no {what} of this process: destroyed, or inherited through fork?")
}

impl<T> Table<T> {
    pub fn new(what: &'static str, capacity: u32) -> Self {
        let slots = vec![Slot { object: None, address: 0, generation: 0 }];
        Self { what, capacity, slots, free: VecDeque::new(), by_address: FxHashMap::default() }
    }

    /// The number that the next [`Self::insert`] gives.
    pub fn next_id(&self) -> Result<Id> {
        let full = self.slots.len() == self.capacity as usize;
        match self.free.front() {
            Some(&id) if full || self.free.len() > QUARANTINE => Ok(id),
            _ => {
                ensure!(
                    !full,
                    ENOMEM,
                    "the process has {} {}s, which is the limit",
                    self.capacity - 1,
                    self.what
                );
                Ok(self.slots.len() as Id)
            }
        }
    }

    /// How many objects have had this number before.
    pub fn generation(&self, id: Id) -> u32 {
        self.slots.get(id as usize).map_or(0, |slot| slot.generation)
    }

    /// Adds an object that the program knows as `handle`, and gives that back.
    pub fn insert<C>(&mut self, handle: *mut C, object: T) -> Result<*mut C> {
        let id = self.next_id()?;
        let slot =
            Slot { object: Some(Box::new(object)), address: handle.addr(), generation: self.generation(id) };
        if id as usize == self.slots.len() {
            self.slots.push(slot);
        } else {
            self.free.pop_front();
            self.slots[id as usize] = slot;
        }
        self.by_address.insert(handle.addr(), id);
        Ok(handle)
    }

    pub fn remove(&mut self, id: Id) -> Box<T> {
        let slot = &mut self.slots[id as usize];
        slot.generation = slot.generation.wrapping_add(1);
        self.by_address.remove(&std::mem::take(&mut slot.address));
        self.free.push_back(id);
        slot.object.take().expect("only a live object is removed")
    }

    /// Looks a pointer up without following it, so any value is safe.
    pub fn id<C>(&self, handle: *mut C) -> Result<Id> {
        self.by_address.get(&handle.addr()).copied().ok_or_else(|| unknown(self.what, handle.addr()))
    }

    /// Like [`Self::id`], where null means none.
    pub fn optional_id<C>(&self, handle: *mut C) -> Result<Option<Id>> {
        (!handle.is_null()).then(|| self.id(handle)).transpose()
    }

    pub fn find<C>(&mut self, handle: *mut C) -> Result<&mut T> {
        let id = self.id(handle)?;
        Ok(&mut self[id])
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.slots.iter().filter_map(|slot| slot.object.as_deref())
    }

    pub fn get(&self, id: Id) -> Option<&T> {
        self.slots.get(id as usize)?.object.as_deref()
    }

    pub fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        self.slots.get_mut(id as usize)?.object.as_deref_mut()
    }

    /// The numbers of the objects that `wanted` picks.
    pub fn select(&self, wanted: impl Fn(&T) -> bool) -> Vec<Id> {
        (0..self.slots.len() as Id).filter(|&id| self.get(id).is_some_and(&wanted)).collect()
    }
}

impl<T> Index<Id> for Table<T> {
    type Output = T;

    fn index(&self, id: Id) -> &T {
        self.get(id).expect("an object outlives its users")
    }
}

impl<T> IndexMut<Id> for Table<T> {
    fn index_mut(&mut self, id: Id) -> &mut T {
        self.get_mut(id).expect("an object outlives its users")
    }
}
