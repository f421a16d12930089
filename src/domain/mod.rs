//! Protection domains, and the program's memory in them.

mod handle;
#[allow(unsafe_code)]
mod region;
mod table;

pub use handle::Domain;
pub(crate) use handle::DomainCore;
pub use region::{Buffer, Local, Region};
pub use table::{Lease, RegionView};
