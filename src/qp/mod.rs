//! Queue pairs: their resources, their addresses and their state machine.

mod address;
mod endpoint;
mod machine;

pub use address::{Path, QpAddress};
pub use endpoint::{Alerts, Endpoint, Receives};
pub use machine::{Machine, QpState, check_routable, halt};
