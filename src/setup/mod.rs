//! The three ways to connect: rdma_cm, a TCP exchange, and by hand. Each ends in the same session.

mod by_cm;
mod by_hand;
mod by_tcp;
mod cm_gate;
mod connect;
mod dialer;
mod exchange;
mod link;
mod listener;
mod offer;
mod records;
mod request;

pub use by_hand::QueuePair;
pub use dialer::Dialer;
pub use exchange::{Side, exchange};
pub use link::Link;
pub use listener::Listener;
pub use request::Request;
