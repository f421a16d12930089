//! Memory that a device can reach: registrations, the library's buffers, and views of a program's memory.

mod budget;
mod index;
mod pool;
mod received;
mod registered;
mod remote;
mod slots;
mod span;

pub use budget::Claim;
pub use index::RangeIndex;
pub use pool::{Bounce, Pool};
pub use received::{Overflow, Received, Slot};
pub use registered::{Memory, Registered};
pub use remote::{Access, DomainId, Remote};
pub use slots::Slots;
pub use span::Span;
