//! Queue pairs: their resources, their addresses and their state machine.

mod address;
mod endpoint;
mod machine;
mod quirks;

pub use address::{Path, QpAddress};
pub use endpoint::{Endpoint, Receives};
pub use machine::{Machine, QpState, check_routable};
pub use quirks::Quirks;
