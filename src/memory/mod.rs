//! Memory that a device can reach: regions, the library's buffers, and views of a program's memory.

mod budget;
mod index;
mod pool;
mod registered;
mod remote;
mod slots;
mod span;

pub use budget::Claim;
pub use index::{Key, RangeIndex};
pub use pool::{Buffer, Pool};
pub use registered::Registered;
pub use remote::{Access, Remote};
pub use slots::{Received, Slots};
pub use span::Span;
