//! The three ways to connect: rdma_cm, a TCP exchange, and by hand. Each ends in the same session.

mod by_cm;
mod by_hand;
mod by_tcp;
mod cm_listener;
mod connect;
mod dialer;
mod exchange;
mod handshakes;
mod listener;
mod offer;
mod own_end;
mod request;
mod swap;
mod swap_listener;

pub use by_hand::QueuePair;
pub use exchange::{Side, exchange};
pub use listener::Listener;
pub use request::Request;
