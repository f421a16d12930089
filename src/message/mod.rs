//! The framed wire: frames, credits and reassembly. Nothing here does I/O.

mod batch;
mod credits;
mod frame;
mod inbox;
#[cfg(test)]
mod tests;

pub use batch::Packing;
pub use credits::Credits;
pub use frame::{Greeting, Header, Kind, MAGIC, VERSION, check_version};
pub use inbox::{Inbox, Reader};
