//! The two wires: frames, credits, and each side's half of the protocol. Nothing here does I/O.

mod batch;
mod credits;
mod frame;
mod inbox;
mod receiver;
mod sender;
#[cfg(test)]
mod tests;
mod wire;

pub use batch::Packing;
pub use credits::Credits;
pub use frame::{Greeting, Header, Kind, MAGIC, VERSION, check_version};
pub use inbox::{Inbox, Reader, shrink_drained};
pub use receiver::{Accepted, Control, Receiver};
pub use sender::{Prefix, Sender};
pub use wire::Wire;
