//! The one device of a process: its creation, its control lock, its progress thread, and what `fork` does to it.

pub mod birth;
pub mod process;
pub mod thread;
