//! Memory: the keys that guard the program's, and the heap that peers can map.

pub mod guarded;
pub mod heap;
pub mod keys;
pub mod mapping;
pub mod readers;
pub mod span;
